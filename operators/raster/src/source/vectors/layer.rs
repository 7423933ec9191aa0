//! The features of one layer of a vector file, as GDAL reads them.

use gdal::GdalOpenFlags;
use gdal::spatial_ref::SpatialRef;
use gdal::vector::{Feature, Geometry, Layer, LayerAccess, OGRwkbGeometryType as Kind};
use swathflow_kernels::regions::Figure;

use super::Accepted;
use super::placement::Placement;
use crate::opening::{file_list, open, open_with};
use crate::prelude::*;
use crate::source::GeoGrid;
use crate::source::folders::{extension, stem};

/// The extensions of files that are always taken for vectors.
const EXTENSIONS: [&str; 8] = ["shp", "geojson", "json", "fgb", "kml", "kmz", "gml", "csv"];

/// The names of the columns that place the rows of a table without geometries, in degrees.
const DEGREES: [&[&str]; 2] = [&["longitude", "lon", "long", "lng"], &["latitude", "lat"]];

/// Tells whether `path` names a vector file, or a layer of one as in `farm.gpkg:fields`.
pub fn is_vector_file(path: &Path) -> bool {
    let (file, layer) = split_layer(path);
    if layer.is_some() || EXTENSIONS.contains(&&*extension(&file)) {
        return true;
    }
    let is_no_raster = open(path)
        .is_err_and(|error| extension(path) == "gpkg" || error.to_string().contains("recognized"));
    is_no_raster && open_vectors(path).is_ok_and(|dataset| dataset.layer_count() > 0)
}

/// Returns the name of the layer that `path` names, or else of its file.
pub(in crate::source) fn name_of(path: &Path) -> String {
    let (file, layer) = split_layer(path);
    layer.unwrap_or(stem(&file))
}

/// Lists the files that make up the `dataset` of `file`, which comes first.
pub(super) fn files_of(dataset: &Dataset, file: &Path) -> Vec<PathBuf> {
    let others = file_list(dataset).into_iter().filter(|other| other != file);
    [file.to_owned()].into_iter().chain(others).filter(|it| !vsi::is_folder(it)).collect()
}

/// Splits `FILE:LAYER` into its parts.
pub(super) fn split_layer(path: &Path) -> (PathBuf, Option<String>) {
    let has_layers = |file: &str| {
        ["gpkg", "gdb", "sqlite", "zip", "kml", "kmz", "gml"].contains(&&*extension(file.as_ref()))
    };
    match path.to_str().and_then(|text| text.rsplit_once(':')) {
        Some((file, layer)) if has_layers(file) && !file.starts_with("GPKG:") => {
            (file.into(), Some(layer.to_owned()))
        }
        _ => (path.to_owned(), None),
    }
}

pub(super) fn open_vectors(path: &Path) -> Result<Dataset> {
    open_with(path, path, GdalOpenFlags::GDAL_OF_VECTOR, None)
}

/// One feature, on a grid.
pub(super) struct VectorFeature {
    /// The value of its column, if it has one there, or else its number.
    pub key: Option<String>,
    /// Its polygons and points, less any that lie far from the grid.
    pub figures: Vec<Figure>,
}

/// The features of a layer, in the file's order.
pub(super) struct VectorLayer {
    pub files: Vec<PathBuf>,
    pub features: Vec<VectorFeature>,
}

impl VectorLayer {
    /// Reads the layer that `path` names. Without a `column`, a feature's key is its id where the file
    /// stores one, as a GeoPackage does, and else its place from 1.
    pub fn read(
        path: &Path,
        grid: &GeoGrid,
        column: Option<&str>,
        accepted: Accepted,
    ) -> Result<Self> {
        let (file, name) = split_layer(path);
        let dataset = open_vectors(&file)?;
        let mut layer = choose_layer(&dataset, &file, name.as_deref())?;
        let columns = Vec::from_iter(layer.defn().fields().map(|field| field.name()));
        let find = |name: &str| columns.iter().position(|it| it.eq_ignore_ascii_case(name));
        // SAFETY: the layer is open, and owns the name, which is copied at once.
        let id = unsafe { crate::gdal_calls::text(gdal_sys::OGR_L_GetFIDColumn(layer.c_layer())) };
        let field = match column.map(|name| (name, find(name))) {
            Some((name, None)) if !name.eq_ignore_ascii_case(&id) => {
                refuse!(path, "has no column `{name}`; it has {}", listed(&columns))
            }
            Some((_, field)) => field,
            None if accepted == Accepted::Polygons => None,
            None if columns.len() == 1 => Some(0),
            None if find("class").is_some() => find("class"),
            None => refuse!(path, "needs --class-column; its columns are {}", listed(&columns)),
        };
        let [lon, lat] = DEGREES.map(|names| names.iter().find_map(|name| find(name)));
        let degrees = lon.zip(lat).filter(|_| !has_geometries(&layer));
        if !has_geometries(&layer) && degrees.is_none() {
            refuse!(path, "has no geometries, and no columns `lon` and `lat`");
        }
        let crs = degrees.map_or(layer.spatial_ref(), |_| SpatialRef::from_epsg(4326).ok());
        let placement = Placement::new(path, crs, grid)?;
        let mut features = Vec::new();
        let read_all = || {
            for (place, feature) in (1..).zip(layer.features()) {
                let number = feature.fid().filter(|_| !id.is_empty()).unwrap_or(place);
                let key = match field {
                    Some(field) => feature.field_as_string(field)?.as_deref().and_then(plain_value),
                    None => Some(number.to_string()),
                };
                let figures = figures_of(&feature, degrees, accepted)
                    .map_err(|cause| format!("feature {number} {cause}"))?;
                features.push(VectorFeature { key, figures });
            }
            Ok(())
        };
        catch_gdal_errors(read_all)
            .context_in(path, || format!("cannot use {}", path.display()))?;
        if features.is_empty() {
            refuse!(path, "has no features");
        }
        for feature in &mut features {
            feature.figures = placement.place(std::mem::take(&mut feature.figures))?;
        }
        Ok(Self { files: files_of(&dataset, &file), features })
    }
}

fn has_geometries(layer: &Layer) -> bool {
    layer.defn().geom_fields().next().is_some()
}

pub(super) fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// Chooses the layer called `name`, or else the only one with geometries.
pub(super) fn choose_layer<'a>(
    dataset: &'a Dataset,
    file: &Path,
    name: Option<&str>,
) -> Result<Layer<'a>> {
    let is_alone = dataset.layer_count() == 1;
    let mut layers = Vec::from_iter(dataset.layers().filter(|it| is_alone || has_geometries(it)));
    let names = Vec::from_iter(layers.iter().map(Layer::name));
    match (name, &names[..]) {
        (Some(name), _) => match names.iter().position(|it| it == name) {
            Some(at) => Ok(layers.swap_remove(at)),
            None => refuse!(file, "has no layer `{name}`; it has {}", listed(&names)),
        },
        (None, []) => refuse!(file, "has no layer with geometries"),
        (None, [_]) => Ok(layers.swap_remove(0)),
        (None, [first, ..]) => {
            let example = format!("{}:{first}", file.display());
            refuse!(file, "has the layers {}; name one, as in {example}", listed(&names))
        }
    }
}

/// Trims a field, and drops the zero decimals of a whole number. An empty field has no value.
fn plain_value(field: &str) -> Option<String> {
    let field = field.trim();
    let is_whole = |(whole, decimals): &(&str, &str)| {
        whole.parse::<i64>().is_ok() && decimals.bytes().all(|digit| digit == b'0')
    };
    let value = field.split_once('.').filter(is_whole).map_or(field, |(whole, _)| whole);
    (!value.is_empty()).then(|| value.to_owned())
}

/// Returns the figures of `feature` as (x, y), from its geometry or from its columns of `degrees`.
fn figures_of(
    feature: &Feature,
    degrees: Option<(usize, usize)>,
    accepted: Accepted,
) -> Result<Vec<Figure>, String> {
    let mut figures = Vec::new();
    if let Some((lon, lat)) = degrees {
        let number =
            |field| feature.field_as_string(field).ok()??.trim().replace(',', ".").parse().ok();
        let (x, y) = number(lon).zip(number(lat)).ok_or("has no longitude and latitude")?;
        figures.push(Figure::Point([x, y]));
    } else {
        // SAFETY: the feature is alive, and the copy without curves is null or ours to free.
        unsafe {
            let own = gdal_sys::OGR_F_GetGeometryRef(feature.c_feature());
            if own.is_null() {
                return Ok(figures);
            }
            let straight = gdal_sys::OGR_G_GetLinearGeometry(own, 0.0, std::ptr::null_mut());
            let geometry = Geometry::lazy_feature_geometry();
            geometry.set_c_geometry(if straight.is_null() { own } else { straight });
            let added = add_figures(&geometry, &mut figures);
            gdal_sys::OGR_G_DestroyGeometry(straight);
            added?;
        }
    }
    let has_points = figures.iter().any(|figure| matches!(figure, Figure::Point(_)));
    if has_points && accepted == Accepted::Polygons {
        return Err("is a point, and polygons are needed; buffer it".to_owned());
    }
    Ok(figures)
}

fn add_figures(geometry: &Geometry, figures: &mut Vec<Figure>) -> Result<(), String> {
    let members = || (0..geometry.geometry_count()).map(|at| geometry.get_geometry(at));
    let vertices = |line: &Geometry| {
        let all = (0..line.point_count()).map(|at| line.get_point(at as i32));
        Vec::from_iter(all.map(|(x, y, _)| [x, y]))
    };
    match gdal::vector::geometry_type_flatten(geometry.geometry_type()) {
        _ if geometry.is_empty() => {}
        Kind::wkbPoint => figures.push(Figure::Point(vertices(geometry)[0])),
        Kind::wkbPolygon => {
            figures.push(Figure::Polygon(members().map(|ring| vertices(&ring)).collect()))
        }
        Kind::wkbMultiPoint | Kind::wkbMultiPolygon => {
            members().try_for_each(|member| add_figures(&member, figures))?
        }
        Kind::wkbGeometryCollection => {
            // Clipping or mending a polygon leaves stray lines and points beside it.
            let is_surface = |member: &Geometry| member.area() > 0.0;
            let has_surfaces = members().any(|member| is_surface(&member));
            let mut kept = members().filter(|member| !has_surfaces || is_surface(member));
            kept.try_for_each(|member| add_figures(&member, figures))?
        }
        _ => return Err(format!("is a {}, and not a polygon", geometry.geometry_name())),
    }
    Ok(())
}

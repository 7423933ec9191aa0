//! `geocode`: a result's layers on a map grid.

mod pass;
pub(super) mod styles;

use swathflow_formats::tags::{REFERENCE_PIXEL, parse_pixel};
use swathflow_formats::{FinishedResult, GEOMETRY};
use swathflow_raster::output::{Format, resolved};
use swathflow_raster::source::{GeoGrid, Geometry, Plane};
use swathflow_raster::vsi;

use crate::prelude::*;
pub(super) use pass::{Geocoding, plan_map};
pub(super) use styles::open_band;
use swathflow_tiles::text::metres;

/// The options that choose the grid of a map.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Map")]
pub struct MapOptions {
    /// The coordinate system: EPSG:CODE, a +proj= text or WKT [default: the input's, or its UTM zone]
    #[arg(long, value_name = "CRS")]
    pub crs: Option<String>,
    /// The size of the map's pixels, such as 30, or 10x5 down and across [default: about the input's; 10x5 for raw products]
    #[arg(long, value_name = "METRES")]
    pub spacing: Option<Spacing>,
}

/// The size of a map's pixels down and across, in metres.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spacing(pub [f64; 2]);

impl std::str::FromStr for Spacing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (down, across) = text.split_once(['x', 'X']).unwrap_or((text, text));
        Ok(Self([metres(down)?, metres(across)?]))
    }
}

impl Serialize for Spacing {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            [down, across] if down == across => serializer.serialize_f64(down),
            [down, across] => serializer.collect_str(&format_args!("{down}x{across}")),
        }
    }
}

impl MapOptions {
    /// Returns the map over the ground of `geometry`.
    pub(crate) fn over(&self, geometry: &Geometry) -> Result<GeoGrid> {
        geometry.map(self.crs.as_deref(), self.spacing.map(|it| it.0))
    }
}

/// Put a result's layers on a map grid, ready for a GIS
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct GeocodeJob {
    /// A folder of rasters on one grid, such as any command writes
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The map.
    #[command(flatten)]
    #[serde(flatten)]
    pub map: MapOptions,
}

/// Tells whether the layer `name` is worth geocoding, as all but the coordinates are.
pub(super) fn is_mapped(name: &str) -> bool {
    let stem = Path::new(name).with_extension("");
    !["longitude", "latitude"].iter().any(|own| stem == Path::new(GEOMETRY).join(own))
}

impl GeocodeJob {
    /// Lists the rasters to geocode, by their paths within the folder.
    fn names(&self, finished: Option<&FinishedResult>) -> Result<Vec<String>> {
        let shown = self.folder.display();
        let file_name = |path: &PathBuf| Some(path.file_name()?.to_str()?.to_owned());
        let mut names = match finished {
            Some(result) => Vec::from_iter(result.manifest.files.keys().cloned()),
            None if vsi::is_file(&self.folder) => bail!("{shown} is a file; give its folder"),
            None => vsi::list(&self.folder)?.iter().filter_map(file_name).collect(),
        };
        names.retain(|name| Format::is_raster(name) && is_mapped(name));
        if names.is_empty() {
            bail!("{shown} holds no raster to geocode");
        }
        Ok(names)
    }
}

impl Job for GeocodeJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if resolved(&self.folder) == resolved(&self.output) {
            bail!(
                "{} holds the layers themselves; write the map to another folder",
                self.output.display()
            );
        }
        let finished = FinishedResult::open(&self.folder)?;
        let names = self.names(finished.as_ref())?;
        let planes = names.iter().map(|name| Plane::open(&self.folder.join(name)));
        let planes = planes.collect::<Result<Vec<_>>>()?;
        let frame = &planes[0].frame;
        planes.iter().try_for_each(|plane| plane.frame.check_same_grid(frame))?;
        let geometry = match &finished {
            Some(result) => options.geometry_of_result(result, frame)?,
            None => options.geometry_of(frame)?,
        };
        geometry.check_placed("`geocode`")?;
        let part = geometry.on(&frame.part(options.part_of(&geometry)?, Shape::square(1)))?;
        let map = self.map.over(&part)?;

        let layer = |(plane, name): (&Plane, &String)| {
            plane.as_layer(&Path::new(name).with_extension("tif").to_string_lossy())
        };
        let mut layers = Vec::from_iter(planes.iter().zip(&names).map(layer));
        let reference = layers.iter().find_map(|layer| parse_pixel(layer.tagged(REFERENCE_PIXEL)?));
        layers.iter_mut().for_each(|layer| layer.tags.retain(|(key, _)| key != REFERENCE_PIXEL));
        let mut inputs = Vec::from_iter(planes.iter().flat_map(|plane| &plane.file.files).cloned());
        let more = Vec::from_iter(geometry.files().into_iter().filter(|it| !inputs.contains(it)));
        inputs.extend(more);
        let mut manifest = manifest("geocode", self, options, &inputs);
        manifest.dates = finished.map(|result| result.manifest.dates).unwrap_or_default();
        let folder = Destination::Folder(self.output.clone());
        let (geocoding, output) =
            Geocoding::plan(geometry, map, layers, Vec::new(), folder, resources)?;
        let facts = geocoding.facts();
        let memory = geocoding.memory();
        let work = move |run: &mut Run| geocoding.run(run, 0, planes, reference);
        Ok(Step { facts, ..Step::new(manifest, output, memory, work) })
    }
}

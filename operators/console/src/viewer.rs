//! The viewer: a raster's description, its tiles, and one pixel through time.

use ndarray::{Array2, s};
use swathflow_formats::{geometry_in, image_at};
use swathflow_raster::output::Format;
use swathflow_raster::source::{Date, Geometry, LonLat, Preview};
use swathflow_report::picture::{self, NO_DATA};

use crate::prelude::*;
use crate::state::{ApiError, Console, Pending, Reply, Shared, blocking, refuse};
use crate::style::Style;

const TILE: usize = 256;
/// The most bands whose values are given for a pixel.
const MAX_BANDS: usize = 64;
/// The most files that are searched for labels.
const MAX_FILES: usize = 300;

#[derive(Deserialize)]
pub(super) struct View {
    path: String,
    style: Option<Style>,
    band: Option<u16>,
    /// The zoom level. A tile shows every `2^level`th pixel.
    #[serde(default)]
    level: u8,
    /// The row of a tile, or of a pixel.
    #[serde(default)]
    row: u32,
    #[serde(default)]
    col: u32,
    low: Option<f64>,
    high: Option<f64>,
}

/// The raster that a request names, with the style and the band to show.
pub(super) struct Shown<'a> {
    console: &'a Console,
    view: &'a View,
    raster: &'a Preview,
    style: Style,
    band: usize,
}

/// Makes the handler that opens a request's raster for `work`, once a render slot is free.
pub(super) fn handler<T: Send + 'static>(
    work: fn(Shown) -> Reply<T>,
) -> impl Fn(Shared, Query<View>) -> Pending<T> + Clone {
    move |State(console), Query(view)| Box::pin(with_raster(console, view, work))
}

async fn with_raster<T: Send + 'static>(
    console: Arc<Console>,
    view: View,
    work: fn(Shown) -> Reply<T>,
) -> Reply<T> {
    let _turn = console.render_slots.acquire().await;
    blocking(Arc::clone(&console), move |console| {
        let raster = Preview::open(image_at(&console.existing(&view.path)?.0))?;
        let style = view.style.unwrap_or_else(|| Style::all_for(&raster)[0]);
        let band = view.band.map_or(raster.usual_band(), usize::from);
        if !(1..=raster.file.bands).contains(&band) {
            refuse!(BAD_REQUEST, "{} has no band {band}", view.path);
        }
        work(Shown { console, view: &view, raster: &raster, style, band })
    })
    .await
}

fn outside(View { path, row, col, .. }: &View) -> ApiError {
    ApiError(StatusCode::BAD_REQUEST, format!("row {row}, column {col} is outside {path}"))
}

pub(super) fn describe(Shown { console, view, raster, style, band }: Shown) -> Reply<Json<Value>> {
    let path = Path::new(&view.path);
    let in_geo = |folder: &Path| Some(folder.join("geo").join(path.strip_prefix(folder).ok()?));
    let mapped = path.ancestors().skip(1).take(2).filter_map(in_geo);
    let mut mapped = mapped.filter(|_| !raster.frame().is_on_map());
    let mapped = mapped.find(|it| console.existing(&it.to_string_lossy()).is_ok());
    let file = &raster.file;
    let stops = (0..=16).filter_map(|stop| style.at(f64::from(stop) / 16.0));
    Ok(Json(json!({
        "rows": file.size.rows,
        "cols": file.size.cols,
        "bands": file.bands,
        "band": band,
        "crs": raster.frame().georeferencing.crs_name,
        "mapped": mapped,
        "type": file.sample_type.name(),
        "description": raster.tag("DESCRIPTION"),
        "sign": raster.tag("SIGN"),
        "units": if style == Style::Phase { Some("radians".to_owned()) } else { raster.tag("UNITS") },
        "reference": raster.tag("REFERENCE_PIXEL"),
        "styles": Style::all_for(raster),
        "style": style,
        "range": style.range(raster, band)?,
        "colours": Vec::from_iter(stops),
        "coarse": raster.is_coarse(file.size, Shape::square(TILE)),
    })))
}

/// Lists the label rasters on a raster's grid: in its folder, in those within that, and in those beside it.
pub(super) fn labels(Shown { console, raster, .. }: Shown) -> Reply<Json<Vec<String>>> {
    let (path, frame) = (&raster.file.path, raster.frame());
    let around = path.ancestors().skip(1).take(2).filter(|it| it.starts_with(&console.root));
    let entries = Vec::from_iter(around.flat_map(vsi::list).flatten());
    let folders = entries.iter().filter(|it| !path.starts_with(it) && vsi::is_folder(it));
    let inner = folders.flat_map(|folder| vsi::list(folder)).flatten();
    let is_raster = |it: &std::path::PathBuf| it != path && Format::is_raster(it);
    let mut files = Vec::from_iter(entries.iter().cloned().chain(inner).filter(is_raster));
    files.sort_by_key(|it| it.file_name() != path.file_name());
    let suits = |it: Preview| {
        Style::all_for(&it)[0] == Style::Labels && it.frame().check_same_grid(&frame).is_ok()
    };
    let found =
        files.iter().take(MAX_FILES).filter(|it| Preview::open(image_at(it)).is_ok_and(suits));
    Ok(Json(found.map(|it| console.relative(&it.to_string_lossy())).collect()))
}

pub(super) fn tile(Shown { view, raster, style, band, .. }: Shown) -> Reply<Response> {
    let step = 1_usize << view.level.min(20);
    let whole = Rect::pixel(view.row as usize, view.col as usize).times(Shape::square(TILE * step));
    let window = whole.intersect(&Rect::whole(raster.file.size)).ok_or_else(|| outside(view))?;
    let size = Shape::new(window.shape().rows.div_ceil(step), window.shape().cols.div_ceil(step));
    let given = view.low.zip(view.high);
    let range = given.map_or_else(|| style.range(raster, band), |ends| Ok(ends.into()))?;
    let mut pixels = Array2::from_elem((TILE, TILE), NO_DATA);
    let painted = style.paint(raster, band, window, size, range)?;
    pixels.slice_mut(s![..size.rows, ..size.cols]).assign(&painted);
    let png = picture::encode(pixels.view()).context(|| "cannot make a picture")?;
    Ok(([(header::CONTENT_TYPE, "image/png")], png).into_response())
}

/// Returns a pixel's values and place, with its time series if a `timeseries` folder lies beside the raster or
/// holds it.
pub(super) fn pixel(Shown { view, raster, style, band, .. }: Shown) -> Reply<Json<Value>> {
    let pixel = Rect::pixel(view.row as usize, view.col as usize);
    pixel.intersect(&Rect::whole(raster.file.size)).ok_or_else(|| outside(view))?;
    let value = |raster: &Preview, style: Style, band| {
        style.values(raster, band, pixel, pixel.shape()).map(|it| it[(0, 0)])
    };
    let own = raster.file.path.with_file_name("");
    let folder = if own.ends_with("timeseries") { own } else { own.join("timeseries") };
    let mut series = Vec::new();
    let mut units = None;
    for path in vsi::list(&folder).unwrap_or_default() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_suffix(".tif").or(name.strip_suffix(".img"));
        let date = stem.and_then(|stem| stem.parse::<Date>().ok());
        let Some(Date { day, time }) = date else { continue };
        let dated = Preview::open(image_at(&path))?;
        if dated.file.size == raster.file.size {
            let time = format!("{}Z", day.to_datetime(time.unwrap_or_default()));
            series.push(json!({ "time": time, "value": value(&dated, Style::Rising, 1)? }));
            units = dated.tag("UNITS");
        }
    }
    let bands = (1..=raster.file.bands.min(MAX_BANDS)).map(|band| value(raster, style, band));
    let bands = bands.collect::<Result<Vec<_>, _>>()?;
    let frame = raster.frame();
    let result = folder.with_file_name("geometry");
    let geometry = geometry_in(&result, &frame).unwrap_or(Geometry::of(&frame));
    let place = geometry.place_of((pixel.top, pixel.left)).ok().flatten();
    let place = place.map(|LonLat(lon, lat)| [lon, lat]);
    let value = value(raster, style, band)?;
    Ok(Json(json!({
        "value": value, "bands": bands, "place": place, "series": series, "units": units,
    })))
}

//! The viewer: a raster's description, and its tiles.

use std::f64::consts::PI;

use ndarray::{Array2, s};
use swathflow_formats::image_at;
use swathflow_raster::output::Format;
use swathflow_raster::source::{Picture, Preview};
use swathflow_report::picture::{self, NO_DATA};

use crate::pixels::geometry_of;
use crate::prelude::*;
use crate::series::{dates_beside, time_of};
use crate::shown::{Pixel, Shown};
use crate::state::Reply;
use crate::style::Style;

const TILE: usize = 256;
/// The most files that are searched for labels.
const MAX_FILES: usize = 300;
/// The time that may go into the sample for the ends of a scale.
const RANGE_SECONDS: f64 = 0.15;

fn range(shown: Shown) -> Reply<[f64; 2]> {
    if !shown.style.has_range() {
        return Ok([-PI, PI]);
    }
    let size = shown.raster.file.size;
    let (window, size) = (Rect::whole(size), size.within(Shape::square(TILE)));
    let (numbers, _) = shown.read(window, size, Some(RANGE_SECONDS), |it| it.samples().clone())?;
    Ok(shown.style.range(numbers - shown.origin().unwrap_or(0.0)))
}

pub(super) fn describe(shown: Shown) -> Reply<Json<Value>> {
    let Shown { console, view, raster, style, band, .. } = shown;
    let path = Path::new(&view.path);
    let in_geo = |folder: &Path| Some(folder.join("geo").join(path.strip_prefix(folder).ok()?));
    let mapped = path.ancestors().skip(1).take(2).filter_map(in_geo);
    let mut mapped = mapped.filter(|_| !raster.frame().is_on_map());
    let mapped = mapped.find(|it| console.existing(&it.to_string_lossy()).is_ok());
    let file = &raster.file;
    let stops = style
        .scale(raster)
        .map(|scale| Vec::from_iter((0..=16).map(|stop| scale(f64::from(stop) / 16.0))));
    let dates = dates_beside(raster)
        .into_iter()
        .map(|(date, path)| json!({ "time": time_of(date), "path": console.relative(&path.to_string_lossy()) }));
    Ok(Json(json!({
        "rows": file.size.rows,
        "cols": file.size.cols,
        "bands": file.bands,
        "band": band,
        "crs": raster.frame().georeferencing.crs_name,
        "spacing": geometry_of(raster).spacing().ok(),
        "mapped": mapped,
        "type": raster.type_name(),
        "description": raster.tag("DESCRIPTION"),
        "classes": raster.tag("CLASSES"),
        "sign": raster.tag("SIGN"),
        "motion": shown.is_motion(),
        "units": if style == Style::Phase { Some("radians".to_owned()) } else { raster.tag("UNITS") },
        "reference": raster.tag("REFERENCE_PIXEL"),
        "styles": Style::all_for(raster),
        "style": style,
        "range": range(shown)?,
        "colours": stops.unwrap_or_default(),
        "dates": Vec::from_iter(dates),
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

pub(super) fn tile(shown: Shown) -> Reply<Response> {
    let Shown { view, raster, style, .. } = shown;
    let step = 1_usize << view.level.min(20);
    let whole = Rect::pixel(view.row as usize, view.col as usize).times(Shape::square(TILE * step));
    shown.window_of(Pixel(whole.top, whole.left))?;
    // With one more row and column, a border along the tile's edge shows.
    let more = if style == Style::Borders { step } else { 0 };
    let window = Rect { bottom: whole.bottom + more, right: whole.right + more, ..whole }
        .clip(raster.file.size);
    let size = Shape::new(window.shape().rows.div_ceil(step), window.shape().cols.div_ceil(step));
    let range = view.low.zip(view.high).map_or_else(|| range(shown), |ends| Ok(ends.into()))?;
    let (numbers, is_whole) = shown.read(window, size, view.seconds, Picture::draft)?;
    let numbers = numbers - shown.origin()?;

    let mut pixels = Array2::from_elem((TILE, TILE), NO_DATA);
    // The cells of a draft have borders that the labels lack.
    if is_whole || style != Style::Borders {
        let part = s![..size.rows.min(TILE), ..size.cols.min(TILE)];
        pixels.slice_mut(part).assign(&style.paint(raster, &numbers, range).slice(part));
    }
    let png = picture::encode(pixels.view()).context(|| "cannot make a picture")?;
    let draft = (!is_whole).then_some([("swathflow-draft", "true")]);
    Ok((draft, [(header::CONTENT_TYPE, "image/png")], png).into_response())
}

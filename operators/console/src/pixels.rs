//! The viewer's answers about single pixels: their values, their series, and a profile along a line.

use swathflow_formats::{GEOMETRY, geometry_in};
use swathflow_raster::source::{Geometry, LonLat, Preview};

use crate::prelude::*;
use crate::series::{Series, result_folder, time_of};
use crate::shown::{Pixel, Shown};
use crate::state::{Reply, refuse};

/// The most bands whose values are given for a pixel.
const MAX_BANDS: usize = 64;
/// The most pixels whose series are given at once.
const MAX_PIXELS: usize = 100;
/// The most samples along a profile.
const MAX_SAMPLES: usize = 600;

/// Returns the geometry of the result that `raster` belongs to, or else of its own grid.
pub(super) fn geometry_of(raster: &Preview) -> Geometry {
    let frame = raster.frame();
    geometry_in(&result_folder(raster).join(GEOMETRY), &frame).unwrap_or(Geometry::of(&frame))
}

/// Returns the request's `pixels`, which must lie on the raster.
fn listed(shown: Shown) -> Reply<Vec<Pixel>> {
    let given = shown.view.pixels.as_deref().unwrap_or_default().split(';');
    let pixels = given.map(|text| Pixel::try_from(text.to_owned())).collect::<Result<Vec<_>, _>>();
    let Some(pixels) = pixels.ok().filter(|all| all.len() <= MAX_PIXELS) else {
        refuse!(BAD_REQUEST, "`pixels` is up to {MAX_PIXELS} of ROW,COL, with `;` between them")
    };
    pixels.iter().try_for_each(|&pixel| shown.window_of(pixel).map(drop))?;
    Ok(pixels)
}

/// Returns a pixel's values and place, with any time series.
pub(super) fn pixel(shown: Shown) -> Reply<Json<Value>> {
    let Shown { view, raster, band, .. } = shown;
    let pixel @ Pixel(row, col) = Pixel(view.row as usize, view.col as usize);
    let bands = (1..=raster.file.bands.min(MAX_BANDS)).map(|band| shown.value(band, pixel));
    let bands = bands.collect::<Reply<Vec<_>>>()?;
    let value = bands.get(band - 1).map_or_else(|| shown.value(band, pixel), |&read| Ok(read))?;
    let place = geometry_of(raster).place_of((row, col)).ok().flatten();
    let found =
        if view.series == Some(false) { Series::default() } else { Series::read(shown, &[pixel])? };
    let series = found.curves.iter().flat_map(|(_, values, _)| found.dates.iter().zip(values));
    let series = series.map(|(&date, value)| json!({ "time": time_of(date), "value": value }));
    Ok(Json(json!({
        "value": value - shown.origin()?,
        "bands": bands,
        "place": place.map(|LonLat(lon, lat)| [lon, lat]),
        "series": Vec::from_iter(series),
        "units": found.units,
    })))
}

/// Returns the series of several pixels with their fitted function, as JSON or as a CSV file.
pub(super) fn series(shown: Shown) -> Reply<Response> {
    let series = Series::read(shown, &listed(shown)?)?;
    if shown.view.csv {
        let headers = [
            (header::CONTENT_TYPE, "text/csv"),
            (header::CONTENT_DISPOSITION, "attachment; filename=\"series.csv\""),
        ];
        return Ok((headers, series.to_csv()).into_response());
    }
    let curves = series
        .curves
        .iter()
        .map(|(_, values, fitted)| json!({ "values": values, "fitted": fitted }));
    let all = json!({
        "times": Vec::from_iter(series.dates.iter().copied().map(time_of)),
        "units": series.units,
        "model": series.model(),
        "curves": Vec::from_iter(curves),
    });
    Ok(Json(all).into_response())
}

/// Returns the values along the line between two pixels, with their distances from the first.
pub(super) fn profile(shown: Shown) -> Reply<Json<Value>> {
    let [from, to] = listed(shown)?[..] else {
        refuse!(BAD_REQUEST, "a profile needs two `pixels`")
    };
    let steps = from.0.abs_diff(to.0).max(from.1.abs_diff(to.1)).clamp(1, MAX_SAMPLES - 1);
    let spacing = geometry_of(shown.raster).spacing().ok();
    let [down, across] = spacing.unwrap_or([1.0; 2]);
    let (rows, cols) = (to.0 as f64 - from.0 as f64, to.1 as f64 - from.1 as f64);
    let shares = Vec::from_iter((0..=steps).map(|step| step as f64 / steps as f64));
    let origin = shown.origin()?;
    let value = |share: &f64| {
        shown.check_awaited()?;
        let along = |start: usize, length: f64| (start as f64 + share * length).round() as usize;
        Ok(shown.value(shown.band, Pixel(along(from.0, rows), along(from.1, cols)))? - origin)
    };
    let length = (rows * down).hypot(cols * across);
    Ok(Json(json!({
        "distances": Vec::from_iter(shares.iter().map(|share| share * length)),
        "unit": if spacing.is_some() { "m" } else { "pixels" },
        "values": shares.iter().map(value).collect::<Reply<Vec<_>>>()?,
    })))
}

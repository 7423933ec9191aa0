//! A GeoPackage with a point for each pixel that has a velocity.

use swathflow_raster::output::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS, point_to_wkb,
};

use super::format::*;
use crate::prelude::*;
use crate::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL};

pub const FORMAT: ExportFormat = ExportFormat {
    name: "points",
    help: "A GeoPackage with a point and its series for each pixel that has a velocity",
    uses_lonlat: true,
    plan,
    write,
};

const LONLAT: [&str; 2] = ["longitude", "latitude"];
/// The first of [`TimeSeries::layers`], which the connection and the dates follow.
const MEASURES: [&str; 3] = ["velocity", "velocity_std", "temporal_coherence"];

fn plan(series: &TimeSeries) -> Result<(ExportFiles, usize)> {
    let dates = series.dates.len();
    let room = MAX_FEATURE_COLUMNS - LONLAT.len() - MEASURES.len();
    if dates > room {
        let folder = series.folder.display();
        bail!("{folder} has {dates} dates, and a GeoPackage has room for {room}");
    }
    // Before 3.8, GDAL queues the spatial index's entries faster than it stores them.
    let index = (series.crop.area() * 24).min(256 << 20);
    let bytes = TimeSeries::WINDOW.area() * (dates + 24) * 4 + (96 << 20) + index;
    Ok((ExportFiles::Single("gpkg"), bytes))
}

fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    let grid = series.velocity.frame();
    let is_placed = series.geometry.is_placed();
    let is_in_degrees = is_placed && !grid.is_on_map();
    let crs = if is_in_degrees { &Georeferencing::in_degrees() } else { &grid.georeferencing };
    let transform = crs.transform.unwrap_or(PIXEL_GRID);
    let names = LONLAT.into_iter().filter(|_| is_placed).chain(MEASURES).map(str::to_owned);
    let dates = series.dates.iter().map(|(date, _)| format!("D{date}"));
    let inherited = ["UNITS", "SIGN", REFERENCE_PIXEL, REFERENCE_LONLAT, "WAVELENGTH_METRES"]
        .map(|key| Some((key.to_owned(), tagged(&series.velocity.file().path, key)?)));
    let features = Features {
        layer: "points",
        shapes: GeometryType::Points,
        counts: &["row", "col", "connection"],
        columns: &Vec::from_iter(names.chain(dates)),
        tags: &Vec::from_iter(target.tags.iter().cloned().chain(inherited.into_iter().flatten())),
    };
    let mut writer =
        FeatureWriter::create(&target.staging.other_file()?, target.shown, crs, &features)?;
    let mut geometry = series.geometry.reader();
    let mut count = 0;
    for window in series.windows(TimeSeries::WINDOW) {
        target.status.check()?;
        let planes = series.layers().map(|layer| layer.reader()?.read(window));
        let mut planes = planes.collect::<Result<Vec<_>>>()?;
        let connection = planes.remove(MEASURES.len());
        let places = geometry.places(window)?;
        for (at, velocity) in planes[0].indexed_iter() {
            if !velocity.is_finite() || is_in_degrees && !places[at].is_known() {
                continue;
            }
            let (row, col) = (window.top + at.0, window.left + at.1);
            let LonLat(lon, lat) = places[at];
            let centre = transform.apply(col as f64 + 0.5, row as f64 + 0.5);
            let values = planes.iter().map(|plane| f64::from(plane[at]));
            let values = [lon, lat].into_iter().filter(|_| is_placed).chain(values);
            let (x, y) = if is_in_degrees { (lon, lat) } else { centre };
            count += 1;
            writer.append(&FeatureRecord {
                id: count as i64,
                counts: &[row as i64, col as i64, connection[at] as i64],
                values: &Vec::from_iter(values.map(|value| value.is_finite().then_some(value))),
                bounds: [x, y, x, y],
                geometry: &point_to_wkb((x, y)),
            })?;
        }
    }
    writer.finish()?;
    Ok(ExportSummary { count: ("points".to_owned(), count), warning: None })
}

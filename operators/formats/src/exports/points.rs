//! A GeoPackage or a CSV file, with a point for each pixel that has a velocity.

use std::fs::File;
use std::io::{BufWriter, Write};

use ndarray::Array2;
use swathflow_raster::output::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS, point_to_wkb,
};

use super::format::*;
use crate::prelude::*;
use crate::{ResultLayer, TimeSeries};

pub const FORMAT: ExportFormat = ExportFormat {
    name: "points",
    help: "A GeoPackage or a CSV file, with a point and its series for each pixel that has a velocity",
    has_viewing: false,
    has_empty_dates: true,
    plan,
    write,
};

const PIXEL: [&str; 2] = ["row", "col"];
const LONLAT: [&str; 2] = ["longitude", "latitude"];

/// The layers that are columns, and the coordinates of the points.
struct Columns<'a> {
    series: &'a TimeSeries,
    /// The layers of whole numbers, with the connection first.
    counts: Vec<&'a ResultLayer>,
    /// The other layers, with the velocity first, and then the dates.
    values: Vec<(String, &'a ResultLayer)>,
    is_placed: bool,
    /// Whether x and y are the longitude and the latitude, for want of a map.
    is_in_degrees: bool,
}

/// One pixel that has a velocity. No data is NaN, and 0 in the counts.
struct Point<'a> {
    position: (f64, f64),
    lonlat: Option<[f64; 2]>,
    /// The row, the column and the layers of whole numbers.
    counts: &'a [i64],
    values: &'a [f32],
}

impl<'a> Columns<'a> {
    fn of(series: &'a TimeSeries) -> Self {
        // Every point has the same status.
        let layers = series.layers.iter().filter(|layer| layer.name != "velocity_status");
        let (mut counts, values): (Vec<_>, Vec<_>) = layers.partition(|layer| layer.is_count());
        counts.sort_by_key(|layer| layer.name != "connection");
        let values = values.into_iter().map(|layer| (layer.name.clone(), layer));
        let dates = series.dates.iter().map(|(date, layer)| (format!("D{date}"), layer));
        let is_placed = series.geometry.is_placed();
        let is_in_degrees = is_placed && !series.grid().is_on_map();
        Self { series, counts, values: values.chain(dates).collect(), is_placed, is_in_degrees }
    }

    fn count_names(&self) -> Vec<&str> {
        PIXEL.into_iter().chain(self.counts.iter().map(|layer| &layer.name[..])).collect()
    }

    fn value_names(&self) -> impl Iterator<Item = &str> {
        let lonlat = LONLAT.into_iter().filter(|_| self.is_placed);
        lonlat.chain(self.values.iter().map(|(name, _)| &name[..]))
    }

    /// Calls `visit` for each point, window by window, and returns their number.
    fn for_each_point(
        &self,
        target: &ExportTarget,
        mut visit: impl FnMut(&Point) -> Result<()>,
    ) -> Result<usize> {
        let series = self.series;
        let transform = series.grid().georeferencing.transform.unwrap_or(PIXEL_GRID);
        let (mut geometry, mut total) = (series.geometry.reader(), 0);
        let (mut counts, mut values) = (Vec::new(), Vec::new());
        for window in series.windows(TimeSeries::WINDOW) {
            target.status.check()?;
            let velocity = series.velocity().raster.reader()?.read(window)?;
            if velocity.iter().all(|it| it.is_nan()) {
                continue;
            }
            let whole = self.counts.iter().map(|it| it.raster.reader()?.read_f64(window));
            let whole: Vec<Array2<f64>> = whole.collect::<Result<_>>()?;
            let real = self.values.iter().map(|it| it.1.raster.reader()?.read(window));
            let real: Vec<Array2<f32>> = real.collect::<Result<_>>()?;
            for (at, &place @ LonLat(lon, lat)) in geometry.places(window)?.indexed_iter() {
                if velocity[at].is_nan() || self.is_in_degrees && !place.is_known() {
                    continue;
                }
                let (row, col) = (window.top + at.0, window.left + at.1);
                let centre = transform.apply(col as f64 + 0.5, row as f64 + 0.5);
                counts.clear();
                counts.extend([row as i64, col as i64]);
                counts.extend(whole.iter().map(|plane| plane[at] as i64));
                values.clear();
                values.extend(real.iter().map(|plane| plane[at]));
                total += 1;
                visit(&Point {
                    position: if self.is_in_degrees { (lon, lat) } else { centre },
                    lonlat: self.is_placed.then_some([lon, lat]),
                    counts: &counts,
                    values: &values,
                })?;
            }
        }
        Ok(total)
    }
}

fn is_csv(output: &Path) -> bool {
    extension(output) == "csv"
}

fn plan(series: &TimeSeries, output: &Path) -> Result<ExportPlan> {
    if !["", "csv", "gpkg"].contains(&&*extension(output)) {
        let output = output.display();
        return Err(Error::usage(format!("{output} must name a file that ends in .gpkg or .csv")));
    }
    let (dates, others) = (series.dates.len(), series.layers.len() + LONLAT.len());
    let windows = TimeSeries::WINDOW.area() * (dates + 2 * others + 16) * 4;
    let warnings = Vec::from_iter(coordinates_warning(series));
    if is_csv(output) {
        return Ok(ExportPlan {
            files: ExportFiles::Single("csv"),
            bytes: windows + (8 << 20),
            warnings,
        });
    }
    let room = MAX_FEATURE_COLUMNS - others;
    if dates > room {
        let folder = series.folder.display();
        bail!("{folder} has {dates} dates, and a GeoPackage has room for {room}; write a .csv");
    }
    // Before 3.8, GDAL queues the spatial index's entries faster than it stores them.
    let index = (series.crop.area() * 24).min(256 << 20);
    Ok(ExportPlan {
        files: ExportFiles::Single("gpkg"),
        bytes: windows + (96 << 20) + index,
        warnings,
    })
}

fn write(series: &TimeSeries, target: &ExportTarget) -> Result<ExportSummary> {
    let write = if is_csv(target.shown) { write_csv } else { write_geopackage };
    let count = write(&Columns::of(series), target)?;
    Ok(ExportSummary { count: ("points".to_owned(), count), warning: None })
}

fn write_geopackage(columns: &Columns, target: &ExportTarget) -> Result<usize> {
    let series = columns.series;
    let own = &series.grid().georeferencing;
    let crs = if columns.is_in_degrees { &Georeferencing::in_degrees() } else { own };
    let mut tags = result_tags(series, target);
    tags.extend(series.velocity().tag("UNITS").map(|units| ("UNITS".to_owned(), units)));
    let features = Features {
        kinds: &[],
        layer: "points",
        shapes: GeometryType::Points,
        counts: &columns.count_names(),
        columns: &Vec::from_iter(columns.value_names().map(str::to_owned)),
        tags: &tags,
    };
    let mut writer =
        FeatureWriter::create(&target.staging.other_file()?, target.shown, crs, &features)?;
    let mut id = 0;
    let count = columns.for_each_point(target, |point| {
        let (x, y) = point.position;
        let values =
            point.lonlat.into_iter().flatten().chain(point.values.iter().map(|&it| it.into()));
        id += 1;
        writer.append(&FeatureRecord {
            id,
            counts: point.counts,
            values: &Vec::from_iter(values.map(|value| value.is_finite().then_some(value))),
            bounds: [x, y, x, y],
            geometry: &point_to_wkb((x, y)),
        })
    })?;
    writer.finish().map(|()| count)
}

/// Writes the GeoPackage's columns, after `x` and `y` unless those are the longitude and the latitude. Every field is a
/// number or a plain name, so nothing needs quotes.
fn write_csv(columns: &Columns, target: &ExportTarget) -> Result<usize> {
    let cannot_write = || format!("cannot write {}", target.shown.display());
    let file = File::create(target.staging.other_file()?).context(cannot_write)?;
    let mut file = BufWriter::with_capacity(1 << 20, file);
    let has_xy =
        !columns.is_in_degrees && columns.series.grid().georeferencing.epsg() != Some(4326);
    let xy = ["x", "y"].into_iter().filter(|_| has_xy);
    let header = Vec::from_iter(xy.chain(columns.count_names()).chain(columns.value_names()));
    writeln!(file, "{}", header.join(",")).context(cannot_write)?;
    let (mut line, mut whole, mut real) = (Vec::new(), itoa::Buffer::new(), zmij::Buffer::new());
    let count = columns.for_each_point(target, |point| {
        line.clear();
        let mut push = |field: &str| {
            line.extend_from_slice(field.as_bytes());
            line.push(b',');
        };
        for coordinate in <[f64; 2]>::from(point.position).into_iter().filter(|_| has_xy) {
            push(real.format(coordinate));
        }
        point.counts.iter().for_each(|&count| push(whole.format(count)));
        for degrees in point.lonlat.into_iter().flatten() {
            // A millimetre on the ground.
            push(if degrees.is_nan() { "" } else { real.format((degrees * 1e8).round() / 1e8) });
        }
        for &value in point.values {
            push(if value.is_nan() { "" } else { real.format_finite(value) });
        }
        line.pop();
        line.push(b'\n');
        file.write_all(&line).context(cannot_write)
    })?;
    file.flush().context(cannot_write).map(|()| count)
}

//! A GeoPackage with a point for each pixel that has a velocity.

use swathflow_raster::Georeferencing;
use swathflow_raster::output::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS, point_to_wkb,
};
use swathflow_raster::source::{LonLat, tagged};
use swathflow_tiles::{Result, Shape, bail};

use super::{Motion, PIXEL_GRID, WINDOW};
use crate::Run;
use swathflow_formats::tags::REFERENCE_LONLAT;
use swathflow_formats::tags::REFERENCE_PIXEL;

const PLACE: [&str; 2] = ["longitude", "latitude"];
const MEASURES: [&str; 3] = ["velocity", "velocity_std", "temporal_coherence"];

pub fn check(motion: &Motion) -> Result<()> {
    if motion.dates.len() + PLACE.len() + MEASURES.len() > MAX_FEATURE_COLUMNS {
        bail!(
            "{} has {} dates, and a GeoPackage has room for {}",
            motion.folder.display(),
            motion.dates.len(),
            MAX_FEATURE_COLUMNS - PLACE.len() - MEASURES.len()
        );
    }
    Ok(())
}

/// Before 3.8, GDAL queues the spatial index's entries faster than it stores them.
pub fn index_bytes(size: Shape) -> usize {
    (size.area() * 24).min(256 << 20)
}

fn centre_of(row: usize, col: usize, t: &[f64; 6]) -> (f64, f64) {
    let (row, col) = (row as f64 + 0.5, col as f64 + 0.5);
    (t[0] + col * t[1] + row * t[2], t[3] + col * t[4] + row * t[5])
}

pub fn write(run: &mut Run, motion: &Motion) -> Result<()> {
    let (placed, velocity) =
        (&motion.velocity.frame().georeferencing, &motion.velocity.file().path);
    let (is_placed, degrees) = (motion.geometry.is_placed(), Georeferencing::in_degrees());
    let is_in_degrees = is_placed && !motion.velocity.frame().is_on_map();
    let (placed, names) =
        (if is_in_degrees { &degrees } else { placed }, PLACE.into_iter().filter(|_| is_placed));
    let dates = motion.dates.iter().map(|(date, _)| format!("D{date}"));
    let inherited = ["UNITS", "SIGN", REFERENCE_PIXEL, REFERENCE_LONLAT, "WAVELENGTH_METRES"]
        .map(|key| Some((key.to_owned(), tagged(velocity, key)?)));
    let features = Features {
        layer: "points",
        shapes: GeometryType::Points,
        counts: &["row", "col", "connection"],
        columns: &Vec::from_iter(names.chain(MEASURES).map(str::to_owned).chain(dates)),
        tags: &Vec::from_iter(run.tags.iter().cloned().chain(inherited.into_iter().flatten())),
    };
    let writer =
        run.create(Some(0), |path, shown| FeatureWriter::create(path, shown, placed, &features))?;
    let count = run.cluster.share(|| {
        let (mut writer, mut count) = (writer.expect("process 0 has it"), 0);
        let mut geometry = motion.geometry.reader();
        for window in motion.windows(WINDOW) {
            run.cluster.status().check()?;
            let planes = motion
                .layers()
                .map(|layer| layer.reader()?.read(window))
                .collect::<Result<Vec<_>>>()?;
            let places = geometry.places(window)?;
            for (at, _) in planes[0]
                .indexed_iter()
                .filter(|(at, it)| it.is_finite() && (!is_in_degrees || places[*at].is_known()))
            {
                let (row, col) = (window.top + at.0, window.left + at.1);
                let values = planes[..MEASURES.len()]
                    .iter()
                    .chain(&planes[MEASURES.len() + 1..])
                    .map(|plane| f64::from(plane[at]));
                let (LonLat(lon, lat), transform) =
                    (places[at], placed.transform.map_or(PIXEL_GRID, |it| it.0));
                let values = [lon, lat].into_iter().filter(|_| is_placed).chain(values);
                count += 1;
                writer.append(&FeatureRecord {
                    id: count,
                    counts: &[row as i64, col as i64, planes[MEASURES.len()][at] as i64],
                    values: &Vec::from_iter(values.map(|value| value.is_finite().then_some(value))),
                    geometry: &point_to_wkb(if is_in_degrees {
                        (lon, lat)
                    } else {
                        centre_of(row, col, &transform)
                    }),
                })?;
            }
        }
        writer.finish().map(|()| count)
    })?;
    run.fact("points", count);
    Ok(())
}

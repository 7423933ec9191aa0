//! A GeoPackage with a point for each pixel that has a velocity.

use swathflow_raster::output::{
    FeatureRecord, FeatureWriter, Features, MAX_FEATURE_COLUMNS, Shapes, point_to_wkb,
};
use swathflow_raster::source::tagged;
use swathflow_tiles::{Result, Shape, bail};

use super::{Motion, PIXEL_GRID, WINDOW};
use crate::jobs::Run;

const MEASURES: [&str; 3] = ["velocity", "velocity_std", "temporal_coherence"];

pub fn check(motion: &Motion) -> Result<()> {
    if motion.dates.len() + MEASURES.len() > MAX_FEATURE_COLUMNS {
        bail!(
            "{} has {} dates, and a GeoPackage has room for {}",
            motion.folder.display(),
            motion.dates.len(),
            MAX_FEATURE_COLUMNS - MEASURES.len()
        );
    }
    Ok(())
}

/// Before 3.8, GDAL queues the spatial index's entries faster than it stores them.
pub fn index_bytes(size: Shape) -> usize {
    (size.area() * 24).min(256 << 20)
}

pub fn write(run: &mut Run, motion: &Motion) -> Result<()> {
    let (placed, velocity) =
        (&motion.velocity.frame().georeferencing, &motion.velocity.file().path);
    let dates = motion.dates.iter().map(|(date, _)| format!("D{date}"));
    let inherited = ["UNITS", "SIGN", "REFERENCE_PIXEL", "WAVELENGTH_METRES"]
        .map(|key| Some((key.to_owned(), tagged(velocity, key)?)));
    let features = Features {
        layer: "points",
        shapes: Shapes::Points,
        counts: &["row", "col", "connection"],
        columns: &Vec::from_iter(MEASURES.map(str::to_owned).into_iter().chain(dates)),
        tags: &Vec::from_iter(run.tags.iter().cloned().chain(inherited.into_iter().flatten())),
    };
    let writer =
        run.create(Some(0), |path, shown| FeatureWriter::create(path, shown, placed, &features))?;
    let count = run.cluster.share(|| {
        let (mut writer, mut count) = (writer.expect("process 0 has it"), 0);
        for window in motion.windows(WINDOW) {
            run.cluster.status().check()?;
            let planes = motion
                .layers()
                .map(|layer| layer.reader()?.read(window))
                .collect::<Result<Vec<_>>>()?;
            for (at, _) in planes[0].indexed_iter().filter(|(_, velocity)| velocity.is_finite()) {
                let (row, col) = (window.top + at.0, window.left + at.1);
                let values = planes[..MEASURES.len()]
                    .iter()
                    .chain(&planes[MEASURES.len() + 1..])
                    .map(|plane| f64::from(plane[at]));
                count += 1;
                writer.append(&FeatureRecord {
                    id: count,
                    counts: &[row as i64, col as i64, planes[MEASURES.len()][at] as i64],
                    values: &Vec::from_iter(values.map(|value| value.is_finite().then_some(value))),
                    geometry: &point_to_wkb(row, col, &placed.transform.unwrap_or(PIXEL_GRID)),
                })?;
            }
        }
        writer.finish().map(|()| count)
    })?;
    run.fact("points", count);
    Ok(())
}

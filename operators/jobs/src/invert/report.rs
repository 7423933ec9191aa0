//! Collects what `report.html` shows.

use std::collections::BTreeMap;

use swathflow_insar::Outcome;
use swathflow_raster::source::Geometry;
use swathflow_report::{GeocodedVelocity, Report};

use super::mapping::MAP;
use super::{Coverage, Model};
use crate::geocode::{Geocoding, open_band};
use crate::prelude::*;

/// Renders the page from the staged layers of `run`, and `more` files by their names. Only process 0 can.
pub fn page(
    run: &Run,
    model: &Model,
    coverage: &Coverage,
    reference: (usize, usize),
    more: &[(&str, PathBuf)],
    geocoding: Option<&Geocoding>,
) -> Result<String> {
    let stem = |name: &str| Path::new(name).with_extension("").to_string_lossy().into_owned();
    let mut layers = BTreeMap::new();
    for (at, layer) in run.outputs[0].rasters()[0].layers.iter().enumerate() {
        layers.insert(stem(&layer.name), open_band(&run.sealed(0, at)?)?);
    }
    for (name, path) in more {
        layers.insert(stem(name), open_band(path)?);
    }
    let series = model.dates.iter().map(|date| layers[&format!("timeseries/{date}")].clone());
    let parameters =
        run.summary.parameters.iter().map(|(name, value)| {
            (format!("--{name}"), value.to_string().replace(['"', '[', ']'], ""))
        });
    let report = Report {
        series: series.collect(),
        layers,
        dates: model.dates.iter().map(|date| date.day.to_string()).collect(),
        years: model.inversion.network.years(),
        pairs: model.pairs(),
        baselines: model.baselines.as_deref(),
        wavelength: model.wavelength,
        reference,
        share_with_velocity: coverage.share(Outcome::Solved),
        share_with_full_series: coverage.share_with_full_series(),
        shares_without_velocity: coverage.reasons().collect(),
        min_temporal_coherence: model.least_coherence,
        command: &run.summary.command,
        parameters: parameters.collect(),
        warnings: &run.summary.warnings,
        geocoded: geocoding.map(|geocoding| geocoded(run, model, geocoding)).transpose()?,
    };
    report.html()
}

fn geocoded<'a>(
    run: &Run,
    model: &Model,
    geocoding: &'a Geocoding,
) -> Result<GeocodedVelocity<'a>> {
    let (map, ground) = (&geocoding.map, Geometry::of(&geocoding.map));
    let [down, across] = ground.spacing()?;
    let caption = format!(
        "{:.1} by {:.1} km around {:.3}, in {}. The layers are in geo/.",
        across * map.size.cols as f64 / 1000.0,
        down * map.size.rows as f64 / 1000.0,
        ground.bounds()?.centre(),
        map.georeferencing.crs_name.as_deref().unwrap_or("the map's coordinates"),
    );
    Ok(GeocodedVelocity {
        velocity: open_band(&run.sealed(MAP, Model::VELOCITY)?)?,
        caption,
        is_from_radar_grid: !model.ground.geometry.frame().is_on_map(),
        locate: Box::new(|pixel| geocoding.on_map(pixel)),
    })
}

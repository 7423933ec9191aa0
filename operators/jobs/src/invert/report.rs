//! Tells the user how much of a result has a velocity, in the summary and in `report.html`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use swathflow_insar::{Outcome, TimeSeriesModel};
use swathflow_kernels::series::Coverage;
use swathflow_raster::source::{Date, Geometry};
use swathflow_report::{Diagnostics, GeocodedVelocity, Report};

use crate::geocode::{Geocoding, open_band};
use crate::prelude::*;
use crate::side_by_side::side_by_side;

/// The page's name.
pub const PAGE: &str = "report.html";
/// The place of `geo/` among the step's outputs.
pub const MAP: usize = 1;
/// A loss of more than this share of the ground, which the user can do something about, gets a warning.
const NOTABLE: f64 = 0.05;

/// Adds the shares to the summary, and warns of what the user can regain.
pub fn summarise(run: &mut Run, model: &TimeSeriesModel, coverage: &Coverage) {
    run.fact("share_with_velocity", coverage.share(Outcome::Solved));
    run.fact("share_with_full_series", coverage.share_with_full_series());
    let reasons = coverage
        .reasons()
        .map(|(reason, share)| (reason.name().replace(' ', "_"), Value::from(share)));
    run.fact("shares_without_velocity", Map::from_iter(reasons));
    let notable = |share: f64| (share > NOTABLE).then_some((100.0 * share).round());
    if let Some(share) =
        notable(coverage.share(Outcome::Unconnected)).filter(|_| !model.options.bridge)
    {
        let connection = run.name_of("connection.tif");
        run.warn(format!("unwrapping could not connect {share}% of the ground to the reference pixel, so it has no velocity; see {connection} and --bridge"));
    }
    if let Some(share) = notable(coverage.share(Outcome::Broken)) {
        let status = run.name_of("velocity_status.tif");
        run.warn(format!("{share}% of the ground has a break in time that no pair crosses, so it has no velocity; see {status}"));
    }
    if let Some(share) = notable(coverage.share_lacking_first_date()) {
        let first = &model.stack.names[0];
        run.warn(format!("{share}% of the ground has a velocity and no series, since it lacks the first date; consider --exclude {first}, with any bad dates right after it"));
    }
}

/// Attaches the page, made from the sealed layers of `run` and `more` files by their names.
pub fn attach_page(
    run: &Run,
    (model, dates): (&TimeSeriesModel, &[Date]),
    (coverage, diagnostics): (&Coverage, &Diagnostics),
    reference: (usize, usize),
    more: &[(&str, PathBuf)],
    geocoded: Option<GeocodedVelocity>,
) -> Result<()> {
    let stem = |name: &str| Path::new(name).with_extension("").to_string_lossy().into_owned();
    let mut layers = BTreeMap::new();
    for (at, layer) in run.outputs[0].rasters()[0].layers.iter().enumerate() {
        layers.insert(stem(&layer.name), open_band(&run.sealed(0, at)?)?);
    }
    for (name, path) in more {
        layers.insert(stem(name), open_band(path)?);
    }
    let series = dates.iter().map(|date| layers[&format!("timeseries/{date}")].clone());
    let parameters =
        run.summary.parameters.iter().map(|(name, value)| {
            (format!("--{name}"), value.to_string().replace(['"', '[', ']'], ""))
        });
    let report = Report {
        series: series.collect(),
        layers,
        dates: dates.iter().map(|date| date.day.to_string()).collect(),
        years: &model.stack.years,
        pairs: model.pairs(),
        baselines: model.stack.baselines.as_deref(),
        wavelength: model.stack.wavelength,
        reference,
        share_with_velocity: coverage.share(Outcome::Solved),
        share_with_full_series: coverage.share_with_full_series(),
        shares_without_velocity: coverage.reasons().collect(),
        min_temporal_coherence: model.least_coherence,
        command: &run.summary.command,
        parameters: parameters.collect(),
        warnings: &run.summary.warnings,
        geocoded,
        diagnostics,
    };
    let (scratch, name) = (run.stagings[0].scratch(), |number| format!("report-{number}"));
    let make = |number, _: &_| scratch.put(&name(number), report.part(number)?);
    side_by_side(run.cluster, Report::PARTS, make)?.into_iter().collect::<Result<()>>()?;
    run.attach(PAGE, |path| {
        let page = report.html(|number| scratch.get(&name(number)))?;
        std::fs::write(path, page).context(|| format!("cannot write {PAGE}"))
    })
}

/// Describes the velocity in `geo/`, which was resampled from a grid with `geometry`.
pub fn geocoded<'a>(
    run: &Run,
    geometry: &Geometry,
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
        velocity: open_band(&run.sealed(MAP, 0)?)?,
        caption,
        is_from_radar_grid: !geometry.frame().is_on_map(),
        locate: Box::new(|pixel| geocoding.on_map(pixel)),
    })
}

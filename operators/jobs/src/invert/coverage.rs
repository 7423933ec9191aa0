//! Tells the user how much of a result has a velocity.

use serde_json::{Map, Value};
use swathflow_insar::{Outcome, TimeSeriesModel};
use swathflow_kernels::series::Coverage;

use crate::prelude::*;

/// A loss of more than this share of the ground, which the user can do something about, gets a warning.
const NOTABLE: f64 = 0.05;

/// Counts the pixels of the sealed layers of `run`, which a resumed run has all rows of too, and adds their shares to the
/// summary.
pub fn count(run: &mut Run, model: &TimeSeriesModel) -> Result<Coverage> {
    let coverage = run.cluster.share(|| model.count_coverage(&run.sealed_layers(0)?))?;
    run.fact("share_with_velocity", coverage.share(Outcome::Solved));
    run.fact("share_with_full_series", coverage.share_with_full_series());
    let reasons = coverage
        .reasons()
        .map(|(reason, share)| (reason.name().replace(' ', "_"), Value::from(share)));
    run.fact("shares_without_velocity", Map::from_iter(reasons));
    Ok(coverage)
}

/// Warns of the ground that the user can regain.
pub fn warn(run: &mut Run, model: &TimeSeriesModel, coverage: &Coverage) {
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
    if let Some(share) = notable(coverage.share_without_series()) {
        let first = &model.stack.names[0];
        run.warn(format!("{share}% of the ground has a velocity and no series, since it lacks the first date; consider --exclude {first}, with any bad dates right after it"));
    }
}

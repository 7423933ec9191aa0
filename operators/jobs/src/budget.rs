//! From `--memory` to a split of the work that fits in it.

use swathflow_raster::set_cache_bytes;
use swathflow_runner::Cluster;
use swathflow_tiles::{Error, ErrorKind, Result};

use super::Resources;

/// `resources` with the smallest budget of any process, since all must split the work alike.
pub(super) fn common_to_all(resources: &Resources, cluster: &Cluster) -> Result<Resources> {
    let memory = cluster.gather(resources.memory)?.into_iter().min().unwrap_or(resources.memory);
    Ok(Resources { memory, ..*resources })
}

/// What `plan` gives. A plan has several passes, and some take a share of the budget, so a refusal is
/// tried with more until it can name a budget that is enough for all of it.
pub(super) fn within_budget<P>(
    resources: &Resources,
    plan: impl Fn(&Resources) -> Result<P>,
) -> Result<P> {
    // Planning samples whole files, and GDAL's own limit follows the host's memory.
    set_cache_bytes((resources.memory / 16).clamp(8 << 20, 64 << 20));
    let mut refusal = match plan(resources) {
        Err(refusal) => refusal,
        outcome => return outcome,
    };
    while let &ErrorKind::OverBudget { needed, .. } = refusal.kind() {
        match plan(&Resources { memory: needed.next_multiple_of(1 << 20), ..*resources }) {
            Err(next) => refusal = next,
            Ok(_) => break,
        }
    }
    Err(refusal)
}

/// Rewords a refusal of the budget to name `--memory`, and the `remedy` that makes the job need less.
pub(super) fn advise(error: Error, remedy: &str) -> Error {
    let ErrorKind::OverBudget { work, needed } = error.kind() else {
        let message = with_options(&error.to_string());
        return error.reworded(message);
    };
    let least = needed.div_ceil(1 << 20);
    let message = format!(
        "--memory is too little for {work}: give at least {least}M, or use {remedy} or fewer workers"
    );
    error.reworded(message)
}

/// Turns the parameters that the operators' crates name in backquotes into the program's options.
pub(super) fn with_options(message: &str) -> String {
    let parameters = "window exclude dem_error reference_pixel min_temporal_coherence atmosphere_window atmosphere_days";
    parameters.split(' ').fold(message.to_owned(), |message, name| {
        message.replace(&format!("`{name}`"), &format!("--{}", name.replace('_', "-")))
    })
}

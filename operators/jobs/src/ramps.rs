//! `interfere --remove-ramp`: the pass that finds each pair's ramp, before the interferograms are formed.

use std::sync::OnceLock;

use serde_json::json;
use swathflow_insar::{Ramps, SlcSource};
use swathflow_kernels::ramp::WORKSPACE_BYTES;
use swathflow_raster::source::{Flattening, Stack};

use crate::prelude::*;

/// Puts the pass that fills `ramps` before `step`, which writes an interferogram and then a coherence for
/// each of the sorted `pairs`.
pub(super) fn find_first(
    step: Step,
    stack: Stack,
    pairs: Vec<(usize, usize)>,
    ramps: Arc<OnceLock<Ramps>>,
    resources: Resources,
) -> Result<Step> {
    let of_date = |date| {
        let image = stack.only(date);
        SlcSource { extent: image.extent, samples: image.source(2 * resources.workers) }
    };
    let (images, budget) =
        (Vec::from_iter((0..stack.files.len()).map(of_date)), resources.budget());
    let pass = SlcSource::plan_estimates(&images, pairs.len(), WORKSPACE_BYTES, &budget)?;
    let (memory, then) = (step.memory.max(budget.needed(&pass.footprint)), step.work);
    Ok(Step {
        memory,
        work: Box::new(move |run| {
            let found = SlcSource::find_ramps(&images, &pairs, &pass, run)?;
            let (mut removed, mut reports) = (Ramps::new(), Vec::new());
            for (at, (pair, ramp)) in found.into_iter().enumerate() {
                let name = format!("{}_{}", stack.dates[pair.0], stack.dates[pair.1]);
                let Some(ramp) = ramp else {
                    run.warn(format!("no fringes stand out from the noise in {name}, so no ramp was removed from it"));
                    continue;
                };
                let [down, across] = ramp.cycles;
                for layer in [at, pairs.len() + at] {
                    run.tag_layer(layer, "RAMP_CYCLES_PER_ROW", down);
                    run.tag_layer(layer, "RAMP_CYCLES_PER_COLUMN", across);
                    if stack.flattening != Some(Flattening::Yes) {
                        run.tag_layer(layer, Flattening::TAG, Flattening::Ramp);
                    }
                }
                reports.push(
                    json!({ "pair": name, "cycles_per_row": down, "cycles_per_column": across }),
                );
                removed.insert(pair, ramp);
            }
            run.fact("ramps", reports);
            ramps.get_or_init(|| removed);
            then(run)
        }),
        ..step
    })
}

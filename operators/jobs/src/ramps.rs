//! `interfere --remove-ramp`: the pass that finds each pair's ramp, before the interferograms are formed.

use std::sync::{Arc, OnceLock};

use serde_json::json;
use swathflow_insar::{FindRamps, Ramps};
use swathflow_kernels::ramp::WORKSPACE_BYTES;
use swathflow_raster::source::{Flattening, Stack};
use swathflow_tiles::Result;

use super::estimates::{Estimates, slc};
use super::{Resources, Step};

/// `step`, which writes an interferogram and then a coherence for each of `pairs`, with the pass before
/// it. That fills `ramps`.
pub(super) fn find_first(
    step: Step,
    stack: Stack,
    pairs: Vec<(usize, usize)>,
    ramps: Arc<OnceLock<Ramps>>,
    resources: Resources,
) -> Result<Step> {
    let extents = (0..stack.files.len()).map(|date| stack.only(date).extent);
    let pass = Estimates::plan(pairs.len(), WORKSPACE_BYTES, extents, &resources)?;
    let (memory, then) = (step.memory.max(pass.footprint.total(&resources)), step.work);
    let (stack, pairs) = (Arc::new(stack), Arc::<[_]>::from(pairs));
    Ok(Step {
        memory,
        work: Box::new(move |run| {
            let shared = (Arc::clone(&stack), Arc::clone(&pairs));
            let found = pass.run(run, "finding ramps", resources, move |numbers, status| {
                let (stack, pairs) = shared.clone();
                numbers.find_ramps(status, move |&at| {
                    Ok(<[_; 2]>::from(pairs[at]).map(|date| slc(stack.only(date), &resources)))
                })
            })?;
            let (mut removed, mut reports) = (Ramps::new(), Vec::new());
            for (at, (&pair, ramp)) in pairs.iter().zip(found).enumerate() {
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

//! `--flatten`: takes a processor's simulated phase out of a stack.

use std::path::Path;
use std::sync::Arc;

use swathflow_insar::Slc;
use swathflow_kernels::ramp::find_ramp;
use swathflow_raster::source::{Flattening, SimulatedPhase, Stack, StackReader};
use swathflow_tiles::{Error, Result, bail};

/// A baseline of ten metres gives about these cycles for each pixel of Sentinel-1.
const LEAST_FRINGE_RATE: f64 = 1e-3;
/// The atmosphere and the orbits' errors may leave so many cycles across an image.
const MOST_CYCLES_LEFT: f64 = 2.0;

/// Has `stack` read less the simulated phase in `folder`. Returns what the user should know of that.
pub(super) fn flatten(stack: &mut Stack, folder: &Path) -> Result<Option<String>> {
    if let Some(flat) = stack.files.iter().find(|file| file.flattening == Some(Flattening::Yes)) {
        bail!(
            "{} is flattened already, by its tags or its format; leave out --flatten",
            flat.path.display()
        );
    }
    let phase = SimulatedPhase::open(folder, stack)?;
    let assumed = stack.dates.iter().position(|date| Some(*date) == phase.assumed_reference);
    stack.simulated_phase = Some(phase);
    let Some(at) = assumed else { return Ok(None) };
    let (shown, date) = (folder.display(), stack.dates[at]);
    if keeps_fringes(stack, at)? {
        bail!(
            "{} keeps flat-earth fringes, since {shown} has no simulated phase for {date}; add it (zeros, if it is the reference), or use --exclude {date}",
            stack.files[at].path.display()
        );
    }
    Ok(Some(format!(
        "{shown} has no simulated phase for {date}, which is taken to be its reference date"
    )))
}

/// Tells whether the date `at` has a ramp of phase against its neighbour in time.
fn keeps_fringes(stack: &Stack, at: usize) -> Result<bool> {
    let (size, neighbour) = (stack.extent.size(), at.checked_sub(1).unwrap_or(1));
    if neighbour >= stack.dates.len() {
        return Ok(false);
    }
    let mut pair = [at, neighbour].map(|date| {
        let mut reader = StackReader::new(&Arc::new(stack.only(date)), 2);
        Slc::<Error>::new(size, move |rect| Ok(reader.read(rect)?.plane_view(0).to_owned()))
    });
    let is_dense = |(rate, pixels): (f64, usize)| {
        rate.abs() > LEAST_FRINGE_RATE.max(MOST_CYCLES_LEFT / pixels as f64)
    };
    let ramp = find_ramp(&mut pair)?;
    Ok(ramp.is_some_and(|it| it.cycles.into_iter().zip([size.rows, size.cols]).any(is_dense)))
}

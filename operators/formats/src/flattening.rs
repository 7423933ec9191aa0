//! `--flatten`: takes a processor's simulated phase out of a stack.

use swathflow_insar::{SlcSource, has_flat_earth_fringes};
use swathflow_raster::source::{Flattening, SimulatedPhase, Stack};

use std::path::Path;
use swathflow_tiles::{Result, bail};

/// Makes reads of `stack` subtract the simulated phase in `folder`. Returns any warning for the user.
///
/// # Errors
///
/// Fails if the stack is flattened already, or if the folder lacks a date that keeps fringes.
pub fn flatten(stack: &mut Stack, folder: &Path) -> Result<Option<String>> {
    if let Some(flat) = stack.files.iter().find(|file| file.flattening == Some(Flattening::Yes)) {
        bail!(
        in &flat.path,
                   "{} is flattened already, by its tags or its format; leave out --flatten",
                   flat.path.display()
               );
    }
    let phase = SimulatedPhase::open(folder, stack)?;
    let assumed = stack.dates.iter().position(|date| Some(*date) == phase.assumed_reference);
    stack.simulated_phase = Some(phase);
    let Some(at) = assumed else { return Ok(None) };
    let shown = folder.display();
    let date = stack.dates[at];
    let slc = |date| {
        let image = stack.only(date);
        SlcSource { extent: image.extent, samples: image.source(2) }.slc()
    };
    let neighbour = at.checked_sub(1).unwrap_or(1);
    if neighbour < stack.dates.len() && has_flat_earth_fringes(&mut [at, neighbour].map(slc))? {
        bail!(
        in &stack.files[at].path,
                   "{} keeps flat-earth fringes, since {shown} has no simulated phase for {date}; add it (zeros, if it is the reference), or use --exclude {date}",
                   stack.files[at].path.display()
               );
    }
    Ok(Some(format!(
        "{shown} has no simulated phase for {date}, which is taken to be its reference date"
    )))
}

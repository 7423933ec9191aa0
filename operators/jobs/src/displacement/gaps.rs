//! The pass that finds which longer pairs the gaps in a stack call for.

use std::sync::Arc;

use ndarray::{Array3, Axis};
use swathflow_insar::{GapPairs, Membership};
use swathflow_tiles::{Grid, Result, Shape, Work};

use crate::estimates::Estimates;
use crate::memberships::MembershipFile;
use crate::{Resources, Run};

const WINDOW: Shape = Shape::square(256);

/// Plans it for so many `dates` of `size` pixels.
pub fn plan(size: Shape, dates: usize, resources: &Resources) -> Result<Estimates> {
    let (windows, bytes) = (
        Grid::new(size, WINDOW).ids().len(),
        WINDOW.within(size).area() * dates * size_of::<Membership>(),
    );
    Estimates::sharing(windows, bytes, 0, resources, &format!("the gaps in {dates} dates"))
}

/// Returns the pairs to add, given each date's groups.
pub fn find(
    run: &mut Run,
    files: &[MembershipFile],
    size: Shape,
    resources: Resources,
) -> Result<Vec<(usize, usize)>> {
    let (candidates, files) = (Arc::new(GapPairs::new(files.len())), Arc::<[_]>::from(files));
    let (pass, own) = (plan(size, files.len(), &resources)?, Arc::clone(&candidates));
    let counts = pass.run(run, "finding gaps", resources, move |places, status| {
        let (candidates, files) = (Arc::clone(&own), Arc::clone(&files));
        places.work("Gaps", status, move |at| {
            let rect = Grid::new(size, WINDOW).rect(at);
            let mut memberships =
                Array3::default((files.len(), rect.shape().rows, rect.shape().cols));
            for (mut plane, file) in memberships.axis_iter_mut(Axis(0)).zip(&*files) {
                plane.assign(&file.read(rect)?);
            }
            Ok((at, candidates.count_uses(rect, memberships.view())))
        })
    })?;
    let uses = (0..candidates.candidates().len())
        .map(|pair| counts.iter().map(|window: &Vec<u64>| window[pair]).sum());
    Ok(candidates.choose(&Vec::from_iter(uses), size))
}

//! Reads the windows in which the reference pixel is sought.

use swathflow_kernels::series::{ReferenceCandidates, ReferenceSearch};
use swathflow_tiles::{Grid, Rect, Result, Shape, TileId};

pub use swathflow_kernels::series::{ReferenceChoice as Choice, choose_reference as choose};

use super::Model;
use super::ties::Reader;

/// The windows that are searched. They follow no split, so neither does the choice.
pub const WINDOW: Shape = Shape::square(128);
/// The windows along each axis in the first search.
const SAMPLED: usize = 5;

/// Picks a lattice of the windows of `grid`.
pub fn sample(grid: &Grid) -> Vec<TileId> {
    let spread = |count: usize| {
        (0..count.min(SAMPLED)).map(move |at| (2 * at + 1) * count / (2 * count.min(SAMPLED)))
    };
    let Shape { rows, cols } = grid.shape();
    spread(rows).flat_map(|row| spread(cols).map(move |col| row * cols + col)).collect()
}

/// Finds up to `most` candidates in `rect`.
pub fn search(
    reader: &mut Reader,
    model: &Model,
    rect: Rect,
    most: usize,
) -> Result<ReferenceCandidates> {
    // A narrow window at the image's edge would see little of the ground around, and so look flat.
    let (top, left) =
        (rect.bottom.saturating_sub(WINDOW.rows), rect.right.saturating_sub(WINDOW.cols));
    let rect = Rect { top, left, ..rect };
    let years = model.inversion.network.years();
    let spans = model.pairs().iter().map(|&(first, second)| (years[second] - years[first]) as f32);
    let mut search = ReferenceSearch::new(rect, spans.collect());
    reader.read(rect, |pair, window| {
        let components = window.components.as_ref().map(|labels| labels.plane_view(0));
        let coherence = window.coherence.as_ref().map(|coherence| coherence.view());
        search.add(pair, window.phase.view(), components, coherence);
    })?;
    let linked = reader.quality(rect)?;
    Ok(search.finish(linked.as_ref().map(|linked| linked.view()), model.least_coherence, most))
}

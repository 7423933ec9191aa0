use std::sync::Arc;

use swathflow_geometry::Rect;

use crate::{Grid, TileId};

/// A flow-control window: the limit on how far a source may run ahead of a later point in a dataflow.
///
/// It always admits the source tiles that the first unfinished tile depends on, so it cannot deadlock. The pixels that
/// this puts in flight are known before the run. [`Flow`](crate::Flow) has an example.
#[derive(Clone, Debug)]
pub struct Window {
    pub(crate) source: Grid,
    pub(crate) finished: Grid,
    /// The number of source tiles that are admitted while each tile of `finished` is the first unfinished one.
    pub(crate) limits: Arc<[usize]>,
    pub(crate) slack: usize,
}

impl Window {
    /// Creates a window that admits enough tiles of `source` for the first unfinished tile of `finished`, and for
    /// `slack` more to keep other workers busy.
    ///
    /// `needs` maps a rectangle of `finished` to the source pixels that it depends on. Only the bottom and right edges
    /// of its result matter.
    pub fn new(source: &Grid, finished: &Grid, slack: usize, needs: impl Fn(Rect) -> Rect) -> Self {
        let mut limit = 0;
        let mut limits: Vec<_> = (finished.ids())
            .map(|id| {
                let needed = needs(finished.rect(id));
                limit = limit.max(source.tile_at(needed.bottom - 1, needed.right - 1) + 1);
                limit
            })
            .collect();
        limits.extend(std::iter::repeat_n(source.ids().len(), slack));
        Self {
            source: source.clone(),
            finished: finished.clone(),
            limits: limits[slack..].into(),
            slack,
        }
    }

    /// Returns the most pixels that are admitted and not finished at any one time.
    pub fn pixels_ahead(&self) -> usize {
        self.peak(|id| pixels_before(&self.finished, id))
    }

    /// Returns the most pixels in memory at any one time, if a whole source tile is held until all of it is finished.
    pub fn pixels_held(&self) -> usize {
        self.peak(|id| {
            let rect = self.finished.rect(id);
            let mut first = self.source.tile_at(rect.top, rect.left);
            if rect.bottom < self.source.size().rows {
                first = first.min(self.source.tile_at(rect.bottom, 0));
            }
            pixels_before(&self.source, first)
        })
    }

    fn peak(&self, released: impl Fn(TileId) -> usize) -> usize {
        let in_flight =
            |id| pixels_before(&self.source, self.limits[id]).saturating_sub(released(id));
        self.finished.ids().map(in_flight).max().unwrap_or(0)
    }
}

/// Returns the number of pixels that come before tile `id`, which may be one past the last.
pub(crate) fn pixels_before(grid: &Grid, id: TileId) -> usize {
    let extent = grid.extent();
    if id == grid.ids().end {
        return extent.area();
    }
    let rect = grid.rect(id).relative_to(&extent);
    rect.top * extent.shape().cols + rect.shape().rows * rect.left
}

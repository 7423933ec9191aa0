//! The summary that each block contributes to the solution of the whole image.

use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::traces::TracePoint;
use super::votes::Vote;

/// The rows and columns between the samples of a [`RegionMap`].
pub(super) const STRIDE: usize = 4;

/// One block's regions, votes, border pixels and rupture points: the input of
/// [`solve_cycle_offsets`](super::solve_cycle_offsets). It is typically a few kilobytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockSummary {
    /// The caller's number for the image, 0 unless the caller sets it.
    pub image: usize,
    /// The block's pixels.
    pub rect: Rect,
    /// Each region's number of trusted pixels, and the sum of their cycles.
    pub(super) regions: Vec<(u64, i64)>,
    /// The votes between trusted parts of regions.
    pub(super) trusted_votes: Vec<Vote>,
    /// All votes between regions.
    pub(super) votes: Vec<Vote>,
    /// The block's first column and first row.
    pub(super) first: [Vec<Pixel>; 2],
    /// The next blocks' first column and row as this block unwrapped them, each pixel with its edge's weight.
    pub(super) beyond: [Vec<(Pixel, f32)>; 2],
    /// The steps of the phase that may lie on a rupture.
    pub(super) trace_points: Vec<TracePoint>,
    /// A coarse map of the regions.
    pub(super) map: RegionMap,
}

/// A pixel's cycles (the top 18 bits), region (13 bits) and trust (the lowest bit). No region is smaller than a
/// component, so a block has under 5,000.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pixel(i32);

impl Pixel {
    #[inline(always)]
    pub fn new(cycles: i32, region: u32, is_trusted: bool) -> Self {
        Self(cycles << 14 | (region as i32) << 1 | i32::from(is_trusted))
    }

    /// Returns the whole cycles that unwrap the input within its region.
    #[inline(always)]
    pub fn cycles(self) -> i32 {
        self.0 >> 14
    }

    #[inline(always)]
    pub fn region(self) -> u32 {
        (self.0 as u32 & 0x3fff) >> 1
    }

    #[inline(always)]
    pub fn is_trusted(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A coarse, run-length encoded map of the trusted parts of a block's regions, over all of its window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RegionMap {
    pub window: Rect,
    /// Row by row, each run's first sample and its region.
    runs: Vec<(u16, u16)>,
}

impl RegionMap {
    const NONE: u16 = u16::MAX;

    /// Samples `region_at`, which takes a row and a column of the `window`.
    pub fn new(window: Rect, region_at: impl Fn(usize, usize) -> Option<u32>) -> Self {
        let mut runs: Vec<(u16, u16)> = Vec::new();
        for (at, (row, col)) in Rect::whole(window.shape()).cells(STRIDE).positions().enumerate() {
            let region =
                region_at(row * STRIDE, col * STRIDE).map_or(Self::NONE, |region| region as u16);
            if runs.last().is_none_or(|last| last.1 != region) {
                runs.push((at as u16, region));
            }
        }
        runs.shrink_to_fit();
        Self { window, runs }
    }

    /// Returns the region at a pixel of the image that lies in the window.
    pub fn region_at(&self, (row, col): (usize, usize)) -> Option<u32> {
        let Rect { top, left, right, .. } = self.window;
        let at = (row - top) / STRIDE * (right - left).div_ceil(STRIDE) + (col - left) / STRIDE;
        let (_, region) = self.runs[self.runs.partition_point(|run| usize::from(run.0) <= at) - 1];
        (region != Self::NONE).then_some(region.into())
    }
}

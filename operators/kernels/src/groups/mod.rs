//! Date groups: the dates that linking has really tied together at each pixel.
//!
//! Linking gives every date a smooth phase, even a date of snow, and even on water beside land. The SLCs tell
//! the two apart: turned back by their linked phases, the dates of one group agree with each other. A pair of
//! dates is data only within a group.
//!
//! Arrays have the axes (date, row, column). A ministack's groups depend on no later date.

mod agreement;
mod clustering;
mod gaps;
mod residuals;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView3, s};
use swathflow_geometry::{Rect, Shape};

pub use gaps::GapPairs;
pub use residuals::Residuals;

use crate::InstructionSet;
use crate::stack::definition::Ministack;
use agreement::Agreement;
use clustering::Clustering;
use residuals::{MORE_PLANES, Packed};

/// A ministack's dates are compared with so many before them, which is the longest gap that can be crossed.
const MEMORY: usize = 32;

/// Dates are judged together for cells of at least this edge, in input pixels.
const CELL: usize = 4;

/// Linking fits this much temporal coherence to pairs of noise.
const COHERENCE_OF_NOISE: f32 = 0.25;

/// One pixel on one date: its group, and how far its own phase lies from the linked one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Membership(pub u32);

impl Membership {
    /// The group of a date that agrees with no other.
    pub const NONE: u16 = 0;
    /// The group of a pixel that keeps its own phase.
    pub const OWN_PHASE: u16 = u16::MAX;
    /// The group of such a pixel on a date without its echo.
    pub const VANISHED: u16 = u16::MAX - 1;

    /// Packs a `group` with a `residual` in 256ths of a cycle.
    pub fn new(group: u16, residual: u8) -> Self {
        Self(u32::from(group) << 8 | u32::from(residual))
    }

    /// Returns one more than the index of the group's first date, or one of the constants above.
    #[inline(always)]
    pub fn group(self) -> u16 {
        (self.0 >> 8) as u16
    }

    /// Returns the pixel's own phase less its linked phase, in 256ths of a cycle.
    #[inline(always)]
    pub fn residual(self) -> u8 {
        self.0 as u8
    }

    /// Tells whether the pair of this date and `other` is data.
    #[inline(always)]
    pub fn joins(self, other: Self) -> bool {
        (self.group() == other.group()) & is_usable(self.group())
    }
}

#[inline(always)]
fn is_usable(group: u16) -> bool {
    (group != Membership::NONE) & (group != Membership::VANISHED)
}

/// Tells whether `group` is one of a distributed scatterer.
#[inline(always)]
pub(crate) fn is_distributed(group: u16) -> bool {
    (1..Membership::VANISHED).contains(&group)
}

/// How the dates of one ministack are grouped.
#[derive(Clone, Debug, PartialEq)]
pub struct DateGrouping {
    /// The ministack's dates, by their index in the stack.
    pub own: Range<usize>,
    /// The input pixels in one linked pixel.
    pub stride: Shape,
    /// The largest window of linking, in input pixels.
    pub window: Shape,
}

/// The groups of one ministack's own dates.
#[derive(Clone, Debug, PartialEq)]
pub struct DateGroups {
    /// A plane for each date.
    pub memberships: Array3<Membership>,
    /// The temporal coherence of linking, over only the pairs that are data. NaN without data.
    pub temporal_coherence: Array2<f32>,
}

impl DateGrouping {
    /// Returns the ministack's dates, with those before that they are compared with.
    pub fn seen(&self) -> Range<usize> {
        self.own.start.saturating_sub(MEMORY)..self.own.end
    }

    /// Returns the linked pixels that are judged together.
    fn cell(&self) -> Shape {
        Shape::new(CELL.div_ceil(self.stride.rows), CELL.div_ceil(self.stride.cols))
    }

    /// Returns how many cells to each side are summed: about the window of linking.
    fn reach(&self) -> Shape {
        let cell = self.cell().times(self.stride);
        let along =
            |window: usize, least: usize, cell: usize| (window.max(least) / 2 / cell).max(1);
        Shape::new(along(self.window.rows, 15, cell.rows), along(self.window.cols, 21, cell.cols))
    }

    /// Returns how far the pixels that a result depends on reach, in input pixels.
    pub fn halo(&self) -> Shape {
        let (cell, reach) = (self.cell(), self.reach());
        Shape::new((reach.rows + 1) * cell.rows - 1, (reach.cols + 1) * cell.cols - 1)
            .times(self.stride)
    }

    /// Returns the planes of packed [`Residuals`].
    pub fn planes(&self) -> usize {
        self.seen().len() + MORE_PLANES
    }

    /// Returns the memory that [`group`](Self::group) needs for a part of so many input columns.
    pub fn workspace_bytes(&self, cols: usize) -> usize {
        let (dates, cell) = (self.seen().len(), self.cell().times(self.stride));
        let row_of_cells = cols.div_ceil(cell.cols) * dates * dates.next_multiple_of(16);
        4 * ((2 * self.reach().rows + 3) * row_of_cells + (2 * dates + 10) * cell.rows * cols)
    }

    /// Groups the ministack's dates at each linked pixel of `core`.
    ///
    /// `residuals` are the packed [`Residuals`] of `rect`, which is `core` with its [`halo`](Self::halo).
    /// Both rectangles are in input pixels, and are made of whole strides.
    ///
    /// # Panics
    ///
    /// If `residuals` has another shape, or rows that are not contiguous.
    pub fn group(
        &self,
        simd: InstructionSet,
        residuals: ArrayView3<u32>,
        rect: Rect,
        core: Rect,
    ) -> DateGroups {
        assert_eq!(residuals.dim(), (self.planes(), rect.shape().rows, rect.shape().cols));
        let part = Packed { planes: residuals, stride: self.stride, rect: rect.over(self.stride) };
        let (seen, core) = (self.seen(), core.over(self.stride));
        let (known, Shape { rows, cols }) = (self.own.start - seen.start, core.shape());
        let mut found = DateGroups {
            memberships: Array3::default((self.own.len(), rows, cols)),
            temporal_coherence: Array2::from_elem((rows, cols), f32::NAN),
        };
        let mut agreement = Agreement::new(self, part, core);
        let (mut clustering, cell) = (Clustering::new(seen.clone(), known), self.cell());
        let linked_together = Ministack::new(self.own.clone()).uncompressed().len().min(seen.len());
        let cells = core.touched_cells(cell);
        for cell_row in cells.rows() {
            dispatch!(simd.level, _ => agreement.advance_to(cell_row));
            for cell_col in cells.cols() {
                let pixels = Rect::pixel(cell_row, cell_col).times(cell).intersect(&part.rect);
                let pixels = pixels.expect("it touches the core");
                let window = dispatch!(simd.level, _ => agreement.window(cell_col));
                let earlier = (0..known).map(|date| group_of_cell(&part, date, pixels));
                let groups = clustering.group(&window, earlier);
                let share = share_joined(&groups[groups.len() - linked_together..]);
                for (row, col) in pixels.intersect(&core).iter().flat_map(Rect::positions) {
                    let at = (row - part.rect.top, col - part.rect.left);
                    let (in_core, chosen) = ((row - core.top, col - core.left), part.chosen(at));
                    let is_linked = part.looks(at) > 1.0 && agreement.has_own_signal(at, &window);
                    let dates = found.memberships.slice_mut(s![.., in_core.0, in_core.1]);
                    for (date, own) in (known..).zip(dates) {
                        let group = if is_linked { groups[date] } else { part.group(date, at) };
                        let residual = Membership(residuals[(date, chosen.0, chosen.1)]).residual();
                        *own = Membership::new(group, residual);
                    }
                    let coherence = part.temporal_coherence(at);
                    found.temporal_coherence[in_core] =
                        if is_linked { over_joined_pairs(coherence, share) } else { coherence };
                }
            }
        }
        found
    }
}

/// Returns the group of an earlier date in one cell. Its distributed scatterers share it, or have none.
fn group_of_cell(part: &Packed, date: usize, cell: Rect) -> u16 {
    let mut groups = cell.relative_to(&part.rect).positions().map(|pixel| part.group(date, pixel));
    groups.find(|&group| is_distributed(group)).unwrap_or(Membership::NONE)
}

/// Returns the share of all pairs of dates that lie within one group. Where no group has a third of the dates,
/// the ground has not lost a few of them but is poor throughout, and all pairs count.
fn share_joined(groups: &[u16]) -> f32 {
    let earlier = |(later, group): (usize, &u16)| {
        groups[..later].iter().filter(|&other| other == group && is_usable(*group)).count()
    };
    let (joined, most) = groups
        .iter()
        .enumerate()
        .map(earlier)
        .fold((0, 0), |(sum, most), own| (sum + own, own.max(most)));
    if 3 * (most + 1) < groups.len() {
        1.0
    } else {
        (2 * joined) as f32 / (groups.len() * (groups.len() - 1)) as f32
    }
}

/// Takes the pairs of noise out of a temporal coherence, of whose pairs only `share` are data.
fn over_joined_pairs(coherence: f32, share: f32) -> f32 {
    ((coherence - COHERENCE_OF_NOISE * (1.0 - share)) / share.max(0.15)).min(1.0).max(coherence)
}

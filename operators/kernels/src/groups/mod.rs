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

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

pub use gaps::GapPairs;

use crate::InstructionSet;
use crate::angle::phase_byte;
use crate::stack::definition::Ministack;
use agreement::Agreement;
use clustering::Clustering;

/// A ministack's dates are compared with so many before them, which is the longest gap that can be crossed.
const MEMORY: usize = 32;

/// Dates are judged together for cells of at least this edge, in input pixels.
const CELL: usize = 4;

/// A point target has vanished, as under snow, when its power falls to this share of its median.
const VANISHED: f32 = 0.12;

/// Linking fits this much temporal coherence to pairs of noise.
const COHERENCE_OF_NOISE: f32 = 0.15;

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

/// A part of a linked stack on the [dates that a ministack sees](DateGrouping::seen), with its halo.
#[derive(Clone, Copy)]
pub struct LinkedPart<'a> {
    /// Where it lies, in linked pixels. Anything beyond counts as outside the image.
    pub rect: Rect,
    /// The SLCs that were linked, with `stride` pixels for each of the others'. Rows are contiguous.
    pub slcs: ArrayView3<'a, Complex32>,
    /// The linked SLCs.
    pub linked: ArrayView3<'a, Complex32>,
    /// The results for the dates before the ministack's own.
    pub earlier: ArrayView3<'a, Membership>,
    /// The ministack's independent looks: 1 where a pixel keeps its own phase, and NaN without data.
    pub looks: ArrayView2<'a, f32>,
    /// The ministack's temporal coherence.
    pub temporal_coherence: ArrayView2<'a, f32>,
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
        let along = |window: usize, least: usize, cell: usize| (window.max(least) / 2 / cell).max(1);
        Shape::new(along(self.window.rows, 15, cell.rows), along(self.window.cols, 21, cell.cols))
    }

    /// Returns how far the pixels that a result depends on reach, in linked pixels.
    pub fn halo(&self) -> Shape {
        let (cell, reach) = (self.cell(), self.reach());
        Shape::new((reach.rows + 1) * cell.rows - 1, (reach.cols + 1) * cell.cols - 1)
    }

    /// Returns the memory that [`group`](Self::group) needs for each input pixel, with the linked planes.
    pub fn bytes_per_pixel(&self) -> usize {
        let dates = self.seen().len();
        let sums = 4 * dates * dates.next_multiple_of(16) / self.cell().times(self.stride).area();
        let for_linked = (dates * (size_of::<Complex32>() + size_of::<Membership>()) + 48)
            .div_ceil(self.stride.area());
        // Only a few rows of cells are held at once.
        for_linked + (sums + 8 * dates) / 4
    }

    /// Groups the ministack's dates at each pixel of `core`, which has [`halo`](Self::halo) around it in `part`.
    ///
    /// # Panics
    ///
    /// If the arrays of `part` lack a date, or do not cover its rectangle.
    pub fn group(&self, simd: InstructionSet, part: &LinkedPart, core: Rect) -> DateGroups {
        let (seen, Shape { rows, cols }) = (self.seen(), core.shape());
        let known = self.own.start - seen.start;
        assert_eq!((part.slcs.dim().0, part.earlier.dim().0), (seen.len(), known));
        let mut found = DateGroups {
            memberships: Array3::default((self.own.len(), rows, cols)),
            temporal_coherence: Array2::from_elem((rows, cols), f32::NAN),
        };
        let in_part = core.relative_to(&part.rect);
        dispatch!(simd.level, _ => self.write_residuals(part, in_part, &mut found.memberships));

        let mut agreement = Agreement::new(self, part, core);
        let (mut clustering, cell) = (Clustering::new(seen.clone(), known), self.cell());
        let carried = Ministack::new(self.own.clone()).uncompressed().len().min(seen.len());
        for cell_row in core.top / cell.rows..core.bottom.div_ceil(cell.rows) {
            dispatch!(simd.level, _ => agreement.advance_to(cell_row));
            for cell_col in core.left / cell.cols..core.right.div_ceil(cell.cols) {
                let whole = Rect::pixel(cell_row, cell_col).times(cell);
                let window = dispatch!(simd.level, _ => agreement.window(cell_col));
                let pixels = whole.intersect(&part.rect).expect("it touches the core");
                let groups = clustering.group(&window, earlier_groups(part, pixels));
                let share = share_joined(&groups[groups.len() - carried..]);
                for (row, col) in whole.intersect(&core).iter().flat_map(Rect::positions) {
                    let at = (row - part.rect.top, col - part.rect.left);
                    let in_core = (row - core.top, col - core.left);
                    let mut dates = found.memberships.slice_mut(s![.., in_core.0, in_core.1]);
                    let mut assign = |group_of: &dyn Fn(usize) -> u16| {
                        for (date, own) in (known..).zip(&mut dates) {
                            *own = Membership::new(group_of(date), own.residual());
                        }
                    };
                    let mut coherence = part.temporal_coherence[at];
                    if part.looks[at] == 1.0 {
                        let powers = part.linked.slice(s![.., at.0, at.1]).map(Complex32::norm_sqr);
                        let least = VANISHED * median(powers.to_vec());
                        assign(&|date| match powers[date] < least {
                            true => Membership::VANISHED,
                            false => Membership::OWN_PHASE,
                        });
                    } else if part.looks[at] > 1.0 && agreement.has_own_signal(at, &window) {
                        assign(&|date| groups[date]);
                        coherence = over_joined_pairs(coherence, share);
                    }
                    found.temporal_coherence[in_core] = coherence;
                }
            }
        }
        found
    }

    /// Starts each membership with the residual of the input pixel that linking chose.
    #[inline(always)]
    fn write_residuals(&self, part: &LinkedPart, core: Rect, memberships: &mut Array3<Membership>) {
        let (known, last) = (part.earlier.dim().0, part.slcs.dim().0 - 1);
        // A linked pixel keeps the amplitude of the input pixel that it stands for.
        let chosen = |(row, col): (usize, usize)| {
            let power = part.linked[(last, row, col)].norm_sqr();
            let misfit = |&(row, col): &(usize, usize)| {
                (part.slcs[(last, row, col)].norm_sqr() - power).abs().to_bits()
            };
            let cell = Rect::pixel(row, col).times(self.stride);
            cell.positions().min_by_key(misfit).expect("a cell has a pixel")
        };
        let mut samples = vec![Complex32::ZERO; core.shape().cols];
        for (in_core, row) in core.rows().enumerate() {
            let pixels = Vec::from_iter(core.cols().map(|col| chosen((row, col))));
            for (date, mut plane) in (known..).zip(memberships.outer_iter_mut()) {
                let slc = part.slcs.slice(s![date, .., ..]);
                samples.iter_mut().zip(&pixels).for_each(|(sample, &pixel)| *sample = slc[pixel]);
                let linked = part.linked.slice(s![date, row, core.cols()]);
                let linked = linked.to_slice().expect("rows are contiguous");
                let line = plane.row_mut(in_core).into_slice().expect("standard layout");
                for ((own, sample), linked) in line.iter_mut().zip(&samples).zip(linked) {
                    let residual = sample * linked.conj();
                    *own = Membership::new(Membership::NONE, phase_byte(residual.re, residual.im));
                }
            }
        }
    }
}

/// Returns the group of each earlier date in one cell. Its distributed scatterers share it, or have none.
fn earlier_groups<'a>(part: &'a LinkedPart, cell: Rect) -> impl Iterator<Item = u16> + 'a {
    let cell = cell.relative_to(&part.rect);
    (0..part.earlier.dim().0).map(move |date| {
        let mut groups = cell.positions().map(|(row, col)| part.earlier[(date, row, col)].group());
        groups.find(|&group| is_distributed(group)).unwrap_or(Membership::NONE)
    })
}

/// Returns the share of all pairs of dates that lie within one group.
fn share_joined(groups: &[u16]) -> f32 {
    let joined = |(later, group): (usize, &u16)| {
        groups[..later].iter().filter(|&other| other == group && is_usable(*group)).count()
    };
    let pairs = groups.len() * (groups.len() - 1) / 2;
    groups.iter().enumerate().map(joined).sum::<usize>() as f32 / pairs.max(1) as f32
}

/// Takes the pairs of noise out of a temporal coherence, of whose pairs only `share` are data.
fn over_joined_pairs(coherence: f32, share: f32) -> f32 {
    ((coherence - COHERENCE_OF_NOISE * (1.0 - share)) / share.max(0.2)).clamp(coherence, 1.0)
}

fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

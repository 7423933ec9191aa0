//! Date groups: the sets of dates that are really coherent with each other at a pixel.
//!
//! Linking gives every date a smooth phase, even a date of snow, and even on water beside land. The
//! SLCs show the difference: once their linked phases are removed, the dates of one group agree
//! with each other. A pair of dates is data only within a group.
//!
//! Arrays have the axes (date, row, column). A ministack's groups depend on no later date. A
//! *linked pixel* is a pixel of linking's result, and covers one stride of *input pixels*.

mod agreement;
mod clustering;
mod gaps;
mod grouping;
mod linked_pair;
mod membership;
mod residuals;

use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView3, Axis, s};
use swathflow_geometry::{Rect, Shape};

pub use gaps::GapPairs;
pub use grouping::DateGrouping;
pub(crate) use linked_pair::byte_of_rounded;
pub use linked_pair::{
    MOST_COHERENCE, NO_COARSE_PHASE, clamp_coherence, coarsen_phase, form_linked_pair,
    rebuild_phase, round_phase,
};
pub use membership::Membership;
pub(crate) use membership::is_distributed;
pub use residuals::{Residuals, residual_phases};

use crate::InstructionSet;
use crate::stack::definition::Ministack;
use agreement::AgreementSums;
use clustering::Clustering;
use membership::is_usable;
use residuals::PackedResiduals;

/// The temporal coherence that linking reaches on pairs of pure noise.
const COHERENCE_OF_NOISE: f32 = 0.25;

/// The groups of one ministack's own dates.
#[derive(Clone, Debug, PartialEq)]
pub struct DateGroups {
    /// The memberships by (date, row, column).
    pub memberships: Array3<Membership>,
    /// The [rounded](round_phase) linked phases by (date, row, column).
    pub phases: Array3<u16>,
    /// The temporal coherence of linking, corrected to cover only the pairs that are data. NaN
    /// without data.
    pub temporal_coherence: Array2<f32>,
}

impl DateGrouping {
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
        let rect = rect.over(self.stride);
        let (residuals, phases) = residuals.split_at(Axis(0), self.planes() - self.phase_planes());
        let part = PackedResiduals { planes: residuals, stride: self.stride, rect };
        let (compared, core) = (self.compared_dates(), core.over(self.stride));
        let known = self.own.start - compared.start;
        let Shape { rows, cols } = core.shape();
        let memberships = Array3::default((self.own.len(), rows, cols));
        let temporal_coherence = Array2::from_elem((rows, cols), f32::NAN);
        let phases = self.unpack_phases(phases, core.relative_to(&rect));
        let mut found = DateGroups { memberships, phases, temporal_coherence };
        let mut agreement = AgreementSums::new(self, part, core);
        let mut clustering = Clustering::new(compared.clone(), known);
        let cell = self.cell();
        let linked_together =
            Ministack::new(self.own.clone()).uncompressed().len().min(compared.len());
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
                    let in_core = (row - core.top, col - core.left);
                    let chosen = part.chosen(at);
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

    /// Takes the phases of the linked pixels `core` from their `planes`, which hold two dates each.
    fn unpack_phases(&self, planes: ArrayView3<u32>, core: Rect) -> Array3<u16> {
        let (stride, inputs) = (self.stride, core.times(self.stride));
        let mut phases = Array3::zeros((self.own.len(), core.shape().rows, core.shape().cols));
        for (date, mut phases) in phases.outer_iter_mut().enumerate() {
            let words = s![date / 2, inputs.rows(); stride.rows, inputs.cols(); stride.cols];
            let shift = 16 * (date % 2);
            phases
                .zip_mut_with(&planes.slice(words), |phase, word| *phase = (word >> shift) as u16);
        }
        phases
    }
}

/// Returns the group of an earlier date in one cell. The cell's distributed scatterers all have
/// that group, or none.
fn group_of_cell(part: &PackedResiduals, date: usize, cell: Rect) -> u16 {
    let mut groups = cell.relative_to(&part.rect).positions().map(|pixel| part.group(date, pixel));
    groups.find(|&group| is_distributed(group)).unwrap_or(Membership::NONE)
}

/// Returns the share of all pairs of dates that lie within one group.
///
/// If no group has a third of the dates, the ground is poor throughout rather than on a few dates,
/// and the share is 1.
fn share_joined(groups: &[u16]) -> f32 {
    let earlier = |(later, group): (usize, &u16)| {
        groups[..later].iter().filter(|&other| other == group && is_usable(*group)).count()
    };
    let counts = groups.iter().enumerate().map(earlier);
    let (joined, most) = counts.fold((0, 0), |(sum, most), own| (sum + own, own.max(most)));
    let share = (2 * joined) as f32 / (groups.len() * groups.len().saturating_sub(1)) as f32;
    if 3 * (most + 1) < groups.len() { 1.0 } else { share }
}

/// Removes the contribution of the noise pairs from a temporal coherence, of whose pairs only
/// `share` are data.
fn over_joined_pairs(coherence: f32, share: f32) -> f32 {
    ((coherence - COHERENCE_OF_NOISE * (1.0 - share)) / share.max(0.15)).min(1.0).max(coherence)
}

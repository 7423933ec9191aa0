//! One block's dates, reduced to the few bytes a pixel that a network needs.

use ndarray::{Array2, Array3, ArrayView2, Axis, Zip, s};
use swathflow_geometry::Rect;

use super::nearest::Pixel;
use super::{BAD_DATE, Sample};
use crate::InstructionSet;
use crate::groups::{Membership, byte_of_rounded, is_distributed};

/// The linked dates of one [`BLOCK`](super::BLOCK), which are added one at a time.
pub struct BlockStack {
    pub(super) simd: InstructionSet,
    pub(super) rect: Rect,
    /// The amplitude dispersion over all dates, or NaN without data.
    pub(super) dispersion: Array2<f32>,
    /// The linked phases by (date, row, column), in 256ths of a cycle.
    linked: Array3<u8>,
    /// The pixels' own phases by (date, row, column), in 256ths of a cycle.
    pub(super) own: Array3<u8>,
    groups: Array3<u16>,
    /// The weighted sum of the dates' temporal coherences, and the sum of the weights.
    coherence_sums: Array2<[f32; 2]>,
    taken: usize,
}

/// A summary of one pixel's date groups.
#[derive(Clone, Copy, Default)]
pub(super) struct PixelStats {
    /// The largest group that the pixel has as a distributed scatterer.
    pub group: u16,
    /// The number of dates in that group.
    pub dates: usize,
    /// The number of dates in all such groups.
    pub grouped_dates: usize,
    /// The number of such groups.
    pub groups: usize,
    /// A flag for a pixel that kept its own phase in any ministack.
    pub keeps_own_phase: bool,
    pub temporal_coherence: f32,
}

impl BlockStack {
    /// Starts the block `rect` of a stack with so many `dates`. `dispersion` is the amplitude
    /// dispersion of each pixel of the block, or NaN without data.
    pub fn new(simd: InstructionSet, rect: Rect, dates: usize, dispersion: Array2<f32>) -> Self {
        let dim = (dates, rect.shape().rows, rect.shape().cols);
        let (linked, own, groups) = (Array3::zeros(dim), Array3::zeros(dim), Array3::zeros(dim));
        let coherence_sums = Array2::from_elem(rect.shape().dim(), [0.0; 2]);
        Self { simd, rect, dispersion, linked, own, groups, coherence_sums, taken: 0 }
    }

    /// Adds the next date: its [rounded](crate::groups::round_phase) linked phases, its memberships, and its
    /// ministack's temporal coherence.
    ///
    /// # Panics
    ///
    /// If a plane has another shape than the block, or all dates have been added.
    pub fn push(
        &mut self,
        linked: ArrayView2<u16>,
        memberships: ArrayView2<Membership>,
        temporal_coherence: ArrayView2<f32>,
    ) {
        let date = s![self.taken, .., ..];
        let (mut phases, mut own) = (self.linked.slice_mut(date), self.own.slice_mut(date));
        phases.zip_mut_with(&linked, |byte, &rounded| *byte = byte_of_rounded(rounded));
        Zip::from(&mut own)
            .and(&phases)
            .and(memberships)
            .for_each(|own, phase, membership| *own = phase.wrapping_add(membership.residual()));
        self.groups.slice_mut(date).zip_mut_with(&memberships, |group, own| *group = own.group());
        Zip::from(&mut self.coherence_sums).and(memberships).and(temporal_coherence).for_each(
            |[sum, weights], membership, coherence| {
                // Dates without a group count only where there are no others.
                let weight = if membership.joins(*membership) { 1.0 } else { 1e-4 };
                (*sum, *weights) = (*sum + weight * coherence, *weights + weight);
            },
        );
        self.taken += 1;
    }

    /// Returns the block's position in the image.
    pub fn rect(&self) -> Rect {
        self.rect
    }

    /// Returns the number of dates.
    pub fn dates(&self) -> usize {
        self.groups.len_of(Axis(0))
    }

    /// Summarises each pixel's date groups.
    pub(super) fn stats(&self) -> Array2<PixelStats> {
        let mut all = self.coherence_sums.map(|[sum, weights]| PixelStats {
            temporal_coherence: sum / weights,
            ..PixelStats::default()
        });
        // The Boyer-Moore majority vote finds any group that has most of the grouped dates.
        let mut leads = Array2::from_elem(all.dim(), (0u16, 0u16));
        for plane in self.groups.outer_iter() {
            Zip::from(&mut all).and(&mut leads).and(plane).for_each(
                |stats, (lead, youngest), &group| {
                    stats.keeps_own_phase |= group >= Membership::VANISHED;
                    if is_distributed(group) {
                        stats.grouped_dates += 1;
                        stats.groups += usize::from(group > *youngest);
                        *youngest = group.max(*youngest);
                        stats.group = if *lead == 0 { group } else { stats.group };
                        *lead = if stats.group == group { *lead + 1 } else { *lead - 1 };
                    }
                },
            );
        }
        for plane in self.groups.outer_iter() {
            all.zip_mut_with(&plane, |stats, &group| {
                stats.dates += usize::from(group == stats.group && is_distributed(group))
            });
        }
        all
    }

    /// Returns the pixel's own phases.
    pub(super) fn own_series(&self, (row, col): Pixel) -> impl Iterator<Item = Sample> {
        (0..self.dates()).map(move |date| match self.groups[(date, row, col)] {
            Membership::VANISHED => BAD_DATE,
            _ => self.own[(date, row, col)].into(),
        })
    }

    /// Returns the pixel's linked phases on the dates of `group`, and [`BAD_DATE`] on the others.
    pub(super) fn linked_series(
        &self,
        (row, col): Pixel,
        group: u16,
    ) -> impl Iterator<Item = Sample> {
        (0..self.dates()).map(move |date| match self.groups[(date, row, col)] == group {
            true => self.linked[(date, row, col)].into(),
            false => BAD_DATE,
        })
    }
}

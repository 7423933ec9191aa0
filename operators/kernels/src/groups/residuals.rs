//! What is left of the SLCs' phases once the linked ones are taken out.

use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::{DateGrouping, Membership};
use crate::InstructionSet;
use crate::angle::phase_byte;

/// A point target has vanished, as under snow, when its power falls to this share of its median.
const VANISHED: f32 = 0.12;

/// The planes after the dates. Each holds the bits of a float.
const LOOKS: usize = 0;
const TEMPORAL_COHERENCE: usize = 1;
const MISFIT: usize = 2;
pub(super) const MORE_PLANES: usize = 3;

/// Packs all that [`DateGrouping::group`] needs of a part of a stack, one date at a time.
///
/// Each input pixel's values depend on that pixel alone, so parts can be cut and joined as tiles are.
pub struct Residuals {
    simd: InstructionSet,
    stride: Shape,
    /// For each date a [`Membership`] with the input pixel's residual, and then the planes above.
    planes: Array3<u32>,
    taken: usize,
    known: usize,
    /// How far each input pixel's power lies from its linked pixel's. It is least for the one that linking chose.
    misfits: Array2<f32>,
    /// The linked pixels that keep their own phase, each with its power on each date.
    own_phase: Vec<((usize, usize), Vec<f32>)>,
}

impl Residuals {
    /// Starts from the ministack's `looks` and `temporal_coherence`, as linking gave them.
    pub fn new(
        simd: InstructionSet,
        grouping: &DateGrouping,
        looks: ArrayView2<f32>,
        temporal_coherence: ArrayView2<f32>,
    ) -> Self {
        let (seen, stride) = (grouping.seen(), grouping.stride);
        let dim = (looks.nrows() * stride.rows, looks.ncols() * stride.cols);
        let mut planes = Array3::zeros((seen.len() + MORE_PLANES, dim.0, dim.1));
        for (plane, values) in [(LOOKS, looks), (TEMPORAL_COHERENCE, temporal_coherence)] {
            for (row, col) in Rect::whole(stride).positions() {
                let look = s![seen.len() + plane, row..; stride.rows, col..; stride.cols];
                planes.slice_mut(look).zip_mut_with(&values, |bits, value| *bits = value.to_bits());
            }
        }
        let own_phase = looks.indexed_iter().filter(|it| *it.1 == 1.0).map(|it| (it.0, Vec::new()));
        Self {
            simd,
            stride,
            planes,
            taken: 0,
            known: grouping.own.start - seen.start,
            misfits: Array2::zeros(dim),
            own_phase: own_phase.collect(),
        }
    }

    /// Takes the next of the dates seen: its `slc`, its `linked` SLC and, before the ministack's own
    /// dates, the `earlier` result.
    ///
    /// # Panics
    ///
    /// If a plane has another shape, or rows that are not contiguous.
    pub fn push(
        &mut self,
        slc: ArrayView2<Complex32>,
        linked: ArrayView2<Complex32>,
        earlier: Option<ArrayView2<Membership>>,
    ) {
        assert_eq!(slc.dim(), self.misfits.dim(), "the SLC has a stride for each linked pixel");
        let (stride, mut plane) = (self.stride, self.planes.index_axis_mut(Axis(0), self.taken));
        let (mut phases, mut groups) = (Vec::new(), vec![Membership::default(); slc.ncols()]);
        for (row, (line, misfits)) in
            plane.outer_iter_mut().zip(self.misfits.outer_iter_mut()).enumerate()
        {
            if row % stride.rows == 0 {
                repeat(linked, row / stride.rows, stride.cols, &mut phases);
                earlier.inspect(|all| repeat(*all, row / stride.rows, stride.cols, &mut groups));
            }
            let samples = slc.index_axis(Axis(0), row).to_slice().expect("rows are contiguous");
            let results = line.into_slice().zip(misfits.into_slice()).expect("standard layout");
            dispatch!(self.simd.level, _ => subtract(samples, &phases, &groups, results));
        }
        self.own_phase
            .iter_mut()
            .for_each(|(pixel, powers)| powers.push(linked[*pixel].norm_sqr()));
        self.taken += 1;
    }

    /// Returns the packed planes, on the input's pixels.
    pub fn finish(mut self) -> Array3<u32> {
        for ((row, col), powers) in &self.own_phase {
            let mut sorted = powers.clone();
            let least =
                VANISHED * *sorted.select_nth_unstable_by(powers.len() / 2, f32::total_cmp).1;
            for (date, &power) in powers.iter().enumerate().skip(self.known) {
                let group =
                    if power < least { Membership::VANISHED } else { Membership::OWN_PHASE };
                let own = &mut self.planes[(date, row * self.stride.rows, col * self.stride.cols)];
                *own = Membership::new(group, Membership(*own).residual()).0;
            }
        }
        let mut misfits = self.planes.index_axis_mut(Axis(0), self.taken + MISFIT);
        misfits.zip_mut_with(&self.misfits, |bits, misfit| *bits = misfit.to_bits());
        self.planes
    }
}

/// Fills `line` with each value of one `row` so many `times`.
fn repeat<T: Copy>(plane: ArrayView2<T>, row: usize, times: usize, line: &mut Vec<T>) {
    let values = plane.index_axis(Axis(0), row).to_slice().expect("rows are contiguous");
    line.clear();
    match times {
        1 => line.extend_from_slice(values),
        _ => line.extend(values.iter().flat_map(|&value| std::iter::repeat_n(value, times))),
    }
}

#[inline(always)]
fn subtract(
    samples: &[Complex32],
    linked: &[Complex32],
    groups: &[Membership],
    (line, misfits): (&mut [u32], &mut [f32]),
) {
    for (((own, misfit), group), (sample, linked)) in
        line.iter_mut().zip(misfits).zip(groups).zip(samples.iter().zip(linked))
    {
        let residual = sample * linked.conj();
        *own = Membership::new(group.group(), phase_byte(residual.re, residual.im)).0;
        *misfit += (sample.norm_sqr() - linked.norm_sqr()).abs();
    }
}

/// A view of packed [`Residuals`]. Its pixels are linked ones, and count from its own corner.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    pub planes: ArrayView3<'a, u32>,
    pub stride: Shape,
    /// Where it lies, in linked pixels.
    pub rect: Rect,
}

impl Packed<'_> {
    #[inline(always)]
    pub fn dates(&self) -> usize {
        self.planes.len_of(Axis(0)) - MORE_PLANES
    }

    #[inline(always)]
    fn at(&self, plane: usize, (row, col): (usize, usize)) -> u32 {
        self.planes[(plane, row * self.stride.rows, col * self.stride.cols)]
    }

    /// Returns the group of an earlier date or, on an own one, any mark of a pixel that keeps its own phase.
    #[inline(always)]
    pub fn group(&self, date: usize, pixel: (usize, usize)) -> u16 {
        Membership(self.at(date, pixel)).group()
    }

    #[inline(always)]
    pub fn looks(&self, pixel: (usize, usize)) -> f32 {
        f32::from_bits(self.at(self.dates() + LOOKS, pixel))
    }

    pub fn temporal_coherence(&self, pixel: (usize, usize)) -> f32 {
        f32::from_bits(self.at(self.dates() + TEMPORAL_COHERENCE, pixel))
    }

    /// Returns the input pixel that stands for `pixel`, which has its amplitude.
    pub fn chosen(&self, (row, col): (usize, usize)) -> (usize, usize) {
        // No data is not a number, whose bits sort last.
        let misfit = |&(row, col): &(usize, usize)| self.planes[(self.dates() + MISFIT, row, col)];
        Rect::pixel(row, col)
            .times(self.stride)
            .positions()
            .min_by_key(misfit)
            .expect("a stride has a pixel")
    }
}

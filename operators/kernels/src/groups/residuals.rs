//! The residual phases of the SLCs, once the linked phases are removed.

use fearless_simd::dispatch;
use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3, Axis, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::grouping::{DateGrouping, EXTRA_PLANES};
use super::linked_pair::round_phase;
use super::membership::Membership;
use crate::InstructionSet;
use crate::angle::phase_byte;

/// The share of its median power under which a point target has vanished, as under snow.
const VANISHED: f32 = 0.12;

/// The indices of the planes after the dates. Each holds the bits of an `f32`.
const LOOKS: usize = 0;
const TEMPORAL_COHERENCE: usize = 1;
const MISFIT: usize = 2;

/// A builder of the input of [`DateGrouping::group`] for one tile, which takes one date at a time.
///
/// Each input pixel's values depend on that pixel alone, so the result can be cut and joined as any
/// tile can.
pub struct Residuals {
    simd: InstructionSet,
    stride: Shape,
    /// A plane of [`Membership`] for each date, with each input pixel's residual; the planes
    /// [`LOOKS`], [`TEMPORAL_COHERENCE`] and [`MISFIT`]; and the own dates' rounded phases, two to a word.
    planes: Array3<u32>,
    first_of_phases: usize,
    taken: usize,
    known: usize,
    /// The summed difference between each input pixel's power and its linked pixel's. It is
    /// smallest for the pixel that linking chose to represent the stride.
    misfits: Array2<f32>,
    /// The linked pixels that keep their own phase, each with its power on each date.
    own_phase: Vec<((usize, usize), Vec<f32>)>,
}

impl Residuals {
    /// Starts from the ministack's `looks` and `temporal_coherence`, on the grid of linked pixels.
    pub fn new(
        simd: InstructionSet,
        grouping: &DateGrouping,
        looks: ArrayView2<f32>,
        temporal_coherence: ArrayView2<f32>,
    ) -> Self {
        let (compared, stride) = (grouping.compared_dates(), grouping.stride);
        let dim = (looks.nrows() * stride.rows, looks.ncols() * stride.cols);
        let mut planes = Array3::zeros((grouping.planes(), dim.0, dim.1));
        for (plane, values) in [(LOOKS, looks), (TEMPORAL_COHERENCE, temporal_coherence)] {
            for (row, col) in Rect::whole(stride).positions() {
                let look = s![compared.len() + plane, row..; stride.rows, col..; stride.cols];
                planes.slice_mut(look).zip_mut_with(&values, |bits, value| *bits = value.to_bits());
            }
        }
        let own_phase = looks.indexed_iter().filter(|(_, looks)| **looks == 1.0);
        let own_phase = own_phase.map(|(pixel, _)| (pixel, Vec::new())).collect();
        let known = grouping.own.start - compared.start;
        let first_of_phases = compared.len() + EXTRA_PLANES;
        let misfits = Array2::zeros(dim);
        Self { simd, stride, planes, first_of_phases, taken: 0, known, misfits, own_phase }
    }

    /// Adds the next of the dates in [`DateGrouping::compared_dates`]: its `slc`, its `linked` SLC and, for a
    /// date of an earlier ministack, its `earlier` memberships.
    ///
    /// # Panics
    ///
    /// If a plane has the wrong shape, or rows that are not contiguous.
    pub fn push(
        &mut self,
        slc: ArrayView2<Complex32>,
        linked: ArrayView2<Complex32>,
        earlier: Option<ArrayView2<Membership>>,
    ) {
        assert_eq!(slc.dim(), self.misfits.dim(), "the SLC has a stride for each linked pixel");
        let stride = self.stride;
        let mut plane = self.planes.index_axis_mut(Axis(0), self.taken);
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
        self.add_linked(linked);
    }

    /// Adds the next date as [`push`](Self::push) does, with its [`residual_phases`] in place of its SLC.
    ///
    /// # Panics
    ///
    /// If the stride has several pixels, or if a plane has the wrong shape or rows that are not contiguous.
    pub fn push_residuals(
        &mut self,
        residuals: ArrayView2<u8>,
        linked: ArrayView2<Complex32>,
        earlier: Option<ArrayView2<Membership>>,
    ) {
        assert_eq!(self.stride.area(), 1, "only the SLCs show which pixel of a stride was linked");
        let mut plane = self.planes.index_axis_mut(Axis(0), self.taken);
        plane.zip_mut_with(&residuals, |own, &residual| *own = Membership::new(0, residual).0);
        if let Some(earlier) = earlier {
            plane.zip_mut_with(&earlier, |own, known| *own |= Membership::new(known.group(), 0).0);
        }
        self.add_linked(linked);
    }

    /// Ends the present date with its `linked` SLC.
    fn add_linked(&mut self, linked: ArrayView2<Complex32>) {
        if let Some(date) = self.taken.checked_sub(self.known) {
            self.add_phases(date, linked);
        }
        self.own_phase
            .iter_mut()
            .for_each(|(pixel, powers)| powers.push(linked[*pixel].norm_sqr()));
        self.taken += 1;
    }

    /// Adds the phases of the ministack's own `date`, at the first input pixel of each stride.
    fn add_phases(&mut self, date: usize, linked: ArrayView2<Complex32>) {
        let (stride, shift) = (self.stride, 16 * (date % 2));
        let plane = s![self.first_of_phases + date / 2, ..; stride.rows, ..; stride.cols];
        let mut rounded = Array1::zeros(linked.ncols());
        for (mut words, line) in self.planes.slice_mut(plane).outer_iter_mut().zip(linked.rows()) {
            let lines = line.to_slice().zip(rounded.as_slice_mut()).expect("rows are contiguous");
            dispatch!(self.simd.level, _ => round_phases(lines.0, lines.1));
            words.zip_mut_with(&rounded, |word, &phase| *word |= u32::from(phase) << shift);
        }
    }

    /// Returns the packed planes as (plane, row, column), on the grid of input pixels.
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

/// Returns the phases of one date's `slc` less those of its `linked` SLC, which has no stride, in 256ths of a cycle.
///
/// # Panics
///
/// If their rows are not contiguous.
pub fn residual_phases(
    simd: InstructionSet,
    slc: ArrayView2<Complex32>,
    linked: ArrayView2<Complex32>,
) -> Array2<u8> {
    let mut residuals = Array2::zeros(linked.dim());
    for ((line, samples), linked) in residuals.outer_iter_mut().zip(slc.rows()).zip(linked.rows()) {
        let line = line.into_slice().expect("standard layout");
        let both = samples.to_slice().zip(linked.to_slice()).expect("rows are contiguous");
        dispatch!(simd.level, _ => find_residuals(both.0, both.1, line));
    }
    residuals
}

#[inline(always)]
fn residual_of(sample: &Complex32, linked: &Complex32) -> u8 {
    let residual = sample * linked.conj();
    phase_byte(residual.re, residual.im)
}

#[inline(always)]
fn find_residuals(samples: &[Complex32], linked: &[Complex32], line: &mut [u8]) {
    for (own, (sample, linked)) in line.iter_mut().zip(samples.iter().zip(linked)) {
        *own = residual_of(sample, linked);
    }
}

/// Fills `line` with one `row` of `plane`, each value repeated so many `times`.
fn repeat<T: Copy>(plane: ArrayView2<T>, row: usize, times: usize, line: &mut Vec<T>) {
    let values = plane.index_axis(Axis(0), row).to_slice().expect("rows are contiguous");
    line.clear();
    match times {
        1 => line.extend_from_slice(values),
        _ => line.extend(values.iter().flat_map(|&value| std::iter::repeat_n(value, times))),
    }
}

#[inline(always)]
fn round_phases(samples: &[Complex32], phases: &mut [u16]) {
    for (phase, &sample) in phases.iter_mut().zip(samples) {
        *phase = round_phase(sample);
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
        *own = Membership::new(group.group(), residual_of(sample, linked)).0;
        *misfit += (sample.norm_sqr() - linked.norm_sqr()).abs();
    }
}

/// A view of packed [`Residuals`] without their phases. It is addressed in linked pixels, from its own corner.
#[derive(Clone, Copy)]
pub(super) struct PackedResiduals<'a> {
    pub planes: ArrayView3<'a, u32>,
    pub stride: Shape,
    /// The view's position in the image, in linked pixels.
    pub rect: Rect,
}

impl PackedResiduals<'_> {
    #[inline(always)]
    pub fn dates(&self) -> usize {
        self.planes.len_of(Axis(0)) - EXTRA_PLANES
    }

    #[inline(always)]
    fn at(&self, plane: usize, (row, col): (usize, usize)) -> u32 {
        self.planes[(plane, row * self.stride.rows, col * self.stride.cols)]
    }

    /// Returns the group of an earlier date. On the ministack's own dates it is `NONE`, unless the
    /// pixel keeps its own phase.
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

    /// Returns the input pixel that linking chose for `pixel`, which is the one with the same
    /// amplitudes.
    pub fn chosen(&self, (row, col): (usize, usize)) -> (usize, usize) {
        // No data is NaN, whose bits sort last.
        let misfit = |&(row, col): &(usize, usize)| self.planes[(self.dates() + MISFIT, row, col)];
        let pixels = Rect::pixel(row, col).times(self.stride).positions();
        pixels.min_by_key(misfit).expect("a stride has a pixel")
    }
}

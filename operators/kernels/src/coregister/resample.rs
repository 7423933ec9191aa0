//! Band-limited resampling in two passes: along the source's rows, and then down the result's columns.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::sinc::{STEPS, Sinc};
use super::{DopplerCentroid, Offsets};
use crate::InstructionSet;
use crate::fourier::phasor;
use crate::slc::or_zero;

/// Vectors run past the end of their pixels by at most this many samples.
const SLACK: usize = 32;

/// The parameters that resample a secondary image onto the reference's grid. The default copies it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warp {
    /// The offsets, which must change by much less than a pixel from one pixel to the next.
    pub offsets: Offsets,
    /// The Doppler centroid of the secondary.
    pub centre: DopplerCentroid,
    /// The kernel's length down the columns and along the rows, rounded up to 8, 12, 16, 24, 32 or 48.
    pub taps: [usize; 2],
}

impl Warp {
    /// Returns the pixels of a secondary of `size` that `rect` of the result depends on. If those lie off the image, it
    /// returns the nearest.
    pub fn source_of(&self, rect: Rect, size: Shape) -> Rect {
        let [rows, cols] = self.spans(rect);
        let within = |span: Range<isize>, length: usize| {
            let last = length as isize - 1;
            (span.start.clamp(0, last) as usize, span.end.clamp(1, last + 1) as usize)
        };
        let ((top, bottom), (left, right)) = (within(rows, size.rows), within(cols, size.cols));
        Rect { top, left, bottom, right }
    }

    /// Returns how many rows and columns any part of `rect` reaches beyond itself for its source.
    pub fn reach(&self, rect: Rect) -> Shape {
        let [rows, cols] =
            self.offsets_reached(rect).map(|span| span.start.abs().max(span.end.abs()));
        Shape::new(rows as usize + 1, cols as usize + 1)
    }

    fn is_copy(&self) -> bool {
        *self == Self::default()
    }

    fn offsets_reached(&self, rect: Rect) -> [Range<isize>; 2] {
        if self.is_copy() {
            return [0..0, 0..0];
        }
        let halves = self.taps.map(|taps| Sinc::new(taps).taps as isize / 2);
        let bounds = self.offsets.bounds(rect, 2.0 * halves[0] as f64);
        [0, 1].map(|axis| {
            let [low, high] = bounds[axis];
            low.floor() as isize - halves[axis]..high.ceil() as isize + halves[axis] + 1
        })
    }

    fn spans(&self, rect: Rect) -> [Range<isize>; 2] {
        let [down, across] = self.offsets_reached(rect);
        [(rect.rows(), down), (rect.cols(), across)]
            .map(|(own, more)| own.start as isize + more.start..own.end as isize + more.end)
    }
}

/// Resamples the pixels `rect` of the reference's grid from `source`, which holds `source_rect` of the secondary.
///
/// A pixel is 0, for no data, if the nearest source pixel is no data. No data counts as 0 in its neighbours' kernels.
/// The bits do not depend on `rect`, provided that `source` holds all of [`Warp::source_of`].
///
/// # Panics
///
/// Panics if the rows of `source` are not contiguous.
pub fn resample(
    simd: InstructionSet,
    warp: &Warp,
    source: ArrayView2<Complex32>,
    source_rect: Rect,
    rect: Rect,
) -> Array2<Complex32> {
    match warp.is_copy() {
        true => shaped(padded(source, source_rect, &warp.spans(rect)), rect),
        false => resample_by(simd, warp, warp.taps.map(Sinc::new), source, source_rect, rect),
    }
}

/// Resamples like [`resample`], with the given `kernels` of the warp's lengths.
pub(super) fn resample_by(
    simd: InstructionSet,
    warp: &Warp,
    kernels: [Sinc; 2],
    source: ArrayView2<Complex32>,
    source_rect: Rect,
    rect: Rect,
) -> Array2<Complex32> {
    let samples =
        dispatch!(simd.level, simd => both_passes(simd, warp, kernels, source, source_rect, rect));
    shaped(samples, rect)
}

fn shaped(mut samples: Vec<Complex32>, rect: Rect) -> Array2<Complex32> {
    samples.truncate(rect.area());
    Array2::from_shape_vec(rect.shape().dim(), samples).expect("sized to fit")
}

/// Copies the given rows and columns of `source`, row by row and followed by [`SLACK`], with 0 for no data.
#[inline(always)]
pub(super) fn padded(
    source: ArrayView2<Complex32>,
    rect: Rect,
    [rows, cols]: &[Range<isize>; 2],
) -> Vec<Complex32> {
    let mut samples = bytemuck::zeroed_vec(rows.len() * cols.len() + SLACK);
    let left = cols.start.max(rect.left as isize);
    for (row, line) in rect.rows().zip(source.rows()) {
        let line = line.to_slice().expect("rows are contiguous");
        if rows.contains(&(row as isize)) && left < cols.end.min(rect.right as isize) {
            let to =
                &mut samples[(row as isize - rows.start) as usize * cols.len()..][..cols.len()];
            let pairs = to[(left - cols.start) as usize..]
                .iter_mut()
                .zip(&line[left as usize - rect.left..]);
            pairs.for_each(|(to, &from)| *to = or_zero(from));
        }
    }
    samples
}

#[simd]
fn both_passes<S: Simd>(
    simd: S,
    warp: &Warp,
    [down, across]: [Sinc; 2],
    source: ArrayView2<Complex32>,
    source_rect: Rect,
    rect: Rect,
) -> Vec<Complex32> {
    let (Warp { offsets, centre, .. }, spans) = (warp, warp.spans(rect));
    let [rows, cols] = &spans;
    let (pitch, width) = (cols.len(), rect.shape().cols);
    let mut samples = padded(source, source_rect, &spans);
    let mut has_data = vec![false; samples.len()];
    has_data.iter_mut().zip(&samples).for_each(|(has, s)| *has = (s.re != 0.0) | (s.im != 0.0));
    let carrier = Vec::from_iter(cols.clone().map(|col| centre.across(col as f64)));
    if !centre.is_zero() {
        for (row, line) in rows.clone().zip(samples.chunks_exact_mut(pitch)) {
            let turn = centre.down(row as f64);
            line.iter_mut().zip(&carrier).for_each(|(s, across)| *s *= (turn * across).conj());
        }
    }

    let columns = Vec::from_iter(rect.cols().map(|col| col as f64));
    let mut steps = vec![0; width];
    let mut between = bytemuck::zeroed_vec::<Complex32>(rows.len() * width + SLACK);
    let mut between_has_data = vec![false; rows.len() * width];
    let first_col = rect.left as isize - cols.start;
    for (line, row) in rows.clone().enumerate() {
        let (row, usual) = (row as f64, offsets.coefficients[0][0]);
        for (step, &col) in steps.iter_mut().zip(&columns) {
            // The offset is that of the result's row which lands on this one.
            *step = in_steps(offsets.along(1, row - offsets.along(0, row - usual, col), col));
        }
        let mut at = 0;
        for run in steps.chunk_by(|one, other| one == other) {
            let (whole, step) = split(run[0]);
            // Only pixels that the second pass does not use can lie further out.
            let limits = (across.before() as isize, (pitch - across.taps / 2 - run.len()) as isize);
            let col = (first_col + at as isize + whole).clamp(limits.0, limits.1) as usize;
            let (from, to) = (line * pitch + col, line * width + at);
            interpolate(simd, &samples, from, 1, across, step, &mut between[to..], run.len());
            between_has_data[to..][..run.len()]
                .copy_from_slice(&has_data[from + 2 * step / STEPS..][..run.len()]);
            if centre.cols != 0.0 {
                let turn = phasor(centre.cols * step as f64 / STEPS as f64);
                let pairs = between[to..][..run.len()].iter_mut().zip(&carrier[col..]);
                pairs.for_each(|(sample, carrier)| *sample *= turn * carrier);
            }
            at += run.len();
        }
    }

    let mut result = bytemuck::zeroed_vec::<Complex32>(rect.area() + SLACK);
    for (line, row) in rect.rows().enumerate() {
        for (step, &col) in steps.iter_mut().zip(&columns) {
            *step = in_steps(offsets.along(0, row as f64, col));
        }
        let mut at = 0;
        for run in steps.chunk_by(|one, other| one == other) {
            let (whole, step) = split(run[0]);
            let from = (row as isize + whole - rows.start) as usize * width + at;
            let result = &mut result[line * width + at..];
            interpolate(simd, &between, from, width, down, step, result, run.len());
            let result = &mut result[..run.len()];
            if !centre.rows.is_empty() {
                let turn = centre.down(row as f64 + f64::from(run[0]) / STEPS as f64);
                result.iter_mut().for_each(|sample| *sample *= turn);
            }
            let nearest = &between_has_data[from + 2 * step / STEPS * width..];
            let pairs = result.iter_mut().zip(nearest);
            pairs.for_each(|(sample, &has)| *sample = if has { *sample } else { Complex32::ZERO });
            at += run.len();
        }
    }
    result
}

/// Rounds `offset` to whole [`STEPS`] by an addition, which every instruction set can vectorise.
#[inline(always)]
fn in_steps(offset: f64) -> i32 {
    (offset * STEPS as f64 + (3_u64 << 51) as f64).to_bits() as i32
}

/// Splits `steps` into whole pixels and the remainder.
#[inline(always)]
fn split(steps: i32) -> (isize, usize) {
    (steps.div_euclid(STEPS as i32) as isize, steps.rem_euclid(STEPS as i32) as usize)
}

/// Interpolates `count` adjacent samples from `from` on, each `step` steps toward the one `stride` later.
/// It may overwrite the [`SLACK`] after them.
#[inline(always)]
#[expect(clippy::too_many_arguments, reason = "it is the inner loop of both passes")]
fn interpolate<S: Simd>(
    simd: S,
    samples: &[Complex32],
    from: usize,
    stride: usize,
    sinc: Sinc,
    step: usize,
    result: &mut [Complex32],
    count: usize,
) {
    if step == 0 && sinc.keeps_samples {
        return result[..count].copy_from_slice(&samples[from..][..count]);
    }
    let floats: &[f32] = cast_slice(&samples[from - sinc.before() * stride..]);
    let (result, weights, lanes) = (cast_slice_mut(result), sinc.weights(step), S::f32s::LEN);
    let mut at = 0;
    while at < 2 * count {
        let (floats, result) = (&floats[at..], &mut result[at..]);
        at += match 2 * count - at > lanes {
            true => weighted_sums::<S, 4>(simd, floats, 2 * stride, weights, result),
            false => weighted_sums::<S, 1>(simd, floats, 2 * stride, weights, result),
        };
    }
}

/// Fills `N` vectors of `result`, and returns how many floats that is.
#[inline(always)]
fn weighted_sums<S: Simd, const N: usize>(
    simd: S,
    floats: &[f32],
    stride: usize,
    weights: &[f32],
    result: &mut [f32],
) -> usize {
    let lanes = S::f32s::LEN;
    // Even and odd taps apart, so that each addition need not wait for the last.
    let mut sums = [[S::f32s::splat(simd, 0.0); N]; 2];
    for (pair, weights) in weights.chunks_exact(2).enumerate() {
        for odd in 0..2 {
            let floats = &floats[(2 * pair + odd) * stride..][..N * lanes];
            for vector in 0..N {
                sums[odd][vector] +=
                    S::f32s::from_slice(simd, &floats[vector * lanes..][..lanes]) * weights[odd];
            }
        }
    }
    for vector in 0..N {
        (sums[0][vector] + sums[1][vector]).store_slice(&mut result[vector * lanes..][..lanes]);
    }
    N * lanes
}

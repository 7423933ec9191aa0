//! Filters an interferogram along its local fringes, and estimates the quality of the result.

use std::f32::consts::TAU;

use ndarray::ArrayView2;
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::image::IfgSample;
use super::plane::{ComplexPlane, Direction, NARROW, Plane, WIDE, clamp, fill, linear_step};
use crate::angle::angle;
use crate::stack::is_data;

const TINY: f32 = 1e-12;
/// The coherence assumed where none is given. The consistency of the phase then decides the quality.
const DEFAULT_COHERENCE: f32 = 0.6;

/// The filtered phase of one window, with the workspace that computes it.
#[derive(Default)]
pub(super) struct Filtered {
    /// The input's phase in radians, or NaN.
    pub wrapped: Plane,
    /// The filtered phase, in cycles. It extends a few pixels into the no-data.
    pub smooth: Plane,
    /// The quality from 0 to 1: about the root of the coherence, times how well the phase follows one fringe.
    pub quality: Plane,
    /// The local fringe, as the unit phasor from each pixel to the next on the right and below.
    pub fringes: [ComplexPlane; 2],
    mean_coherence: Plane,
    signal: ComplexPlane,
    spare: [ComplexPlane; 2],
}

#[inline(always)]
fn parts(value: Complex32) -> [f32; 2] {
    [value.re, value.im]
}

#[inline(always)]
fn modulus(value: Complex32) -> f32 {
    value.norm_sqr().sqrt()
}

/// Returns a pixel's weight. It is never 0, since steep fringes lower the measured coherence of good phase.
#[inline(always)]
fn weight_of(coherence: f32) -> f32 {
    0.1 + 0.9 * coherence
}

#[inline(always)]
fn coherence_of(sample: IfgSample) -> f32 {
    if sample.coherence.is_nan() { DEFAULT_COHERENCE } else { clamp(sample.coherence, 0.0, 1.0) }
}

impl Filtered {
    /// Filters `input`, whose coherence was estimated from `looks` independent looks if that is known.
    #[inline(always)]
    pub fn compute(&mut self, input: ArrayView2<IfgSample>, looks: Option<f32>) {
        let shape = Shape::from(input.dim());
        for plane in
            [&mut self.wrapped, &mut self.smooth, &mut self.quality, &mut self.mean_coherence]
        {
            plane.reshape(shape);
        }
        for field in self.fringes.iter_mut().chain(&mut self.spare).chain([&mut self.signal]) {
            field.reshape(shape);
        }
        self.weigh(input);
        self.find_fringes();
        self.filter(looks);
    }

    /// Returns a substitute for a pixel's coherence, from 0 to 1, for an input that has none.
    pub fn consistency(&self, row: usize, col: usize) -> f32 {
        (self.quality.row(row)[col] / weight_of(DEFAULT_COHERENCE).sqrt()).min(1.0)
    }

    /// Sets the signal to the phasors, weighted by coherence and by amplitude relative to the neighbours'.
    #[inline(always)]
    fn weigh(&mut self, input: ArrayView2<IfgSample>) {
        let cols = input.ncols();
        let lines = || {
            input
                .rows()
                .into_iter()
                .map(|line| &line.to_slice().expect("rows are contiguous")[..cols])
                .enumerate()
        };
        let [ComplexPlane { re: amplitude, im: coherence }, ComplexPlane { re: valid, im: spare }] =
            &mut self.spare;
        for (row, line) in lines() {
            let results = [
                self.wrapped.row_mut(row),
                amplitude.row_mut(row),
                coherence.row_mut(row),
                valid.row_mut(row),
            ];
            fill!(cols, results, |col| {
                let value = line[col].value;
                let own = [angle(value.re, value.im), modulus(value), coherence_of(line[col]), 1.0];
                if is_data(value) { own } else { [f32::NAN, 0.0, 0.0, 0.0] }
            });
        }
        for plane in [&mut *amplitude, coherence, valid] {
            plane.blur(NARROW, spare);
        }
        for (row, line) in lines() {
            let (amplitude, coherence, valid) =
                (amplitude.row(row), coherence.row(row), valid.row(row));
            let [re, im] = self.signal.row_mut(row);
            fill!(cols, [re, im, self.mean_coherence.row_mut(row)], |col| {
                let (value, own) = (line[col].value, modulus(line[col].value));
                let brightness = clamp(own * valid[col] / amplitude[col], 0.25, 2.0);
                let weighted =
                    value * ((brightness * weight_of(coherence_of(line[col]))).sqrt() / own);
                let weighted = if is_data(value) { weighted } else { Complex32::ZERO };
                [weighted.re, weighted.im, coherence[col] / (valid[col] + TINY)]
            });
        }
    }

    /// Estimates the mean phase difference between adjacent pixels. Where it is no clearer than noise, it is set to 0.
    #[inline(always)]
    fn find_fringes(&mut self) {
        let Shape { rows, cols } = self.wrapped.shape;
        let (power, spare) = (&mut self.quality, &mut self.smooth);
        for row in 0..rows {
            let here = self.signal.row(row);
            fill!(cols, [power.row_mut(row)], |col| [here.at(col).norm_sqr()]);
        }
        power.blur(WIDE, spare);
        for (sums, step) in self.spare.iter_mut().zip(Direction::BOTH) {
            for row in 0..rows {
                let (here, next) = (self.signal.row(row), self.signal.shifted(row, step, 1));
                fill!(cols, sums.row_mut(row), |col| parts(next.at(col) * here.at(col).conj()));
            }
            sums.re.blur(WIDE, spare);
            sums.im.blur(WIDE, spare);
        }
        let [fringes_right, fringes_down] = &mut self.fringes;
        for row in 0..rows {
            let (right, down, power) =
                (self.spare[0].row(row), self.spare[1].row(row), power.row(row));
            let ([a, b], [c, d]) = (fringes_right.row_mut(row), fringes_down.row_mut(row));
            fill!(cols, [a, b, c, d], |col| {
                let scale = 1.0 / (power[col] + TINY);
                let (right, down) = (right.at(col) * scale, down.at(col) * scale);
                let clarity =
                    linear_step((0.5 * (right.norm_sqr() + down.norm_sqr())).sqrt(), 0.07, 0.27);
                let flat = (1.0 - clarity) * 0.13 + 1e-6;
                let (right, down) = (right * clarity + flat, down * clarity + flat);
                let (right, down) = (
                    right * (1.0 / (modulus(right) + TINY)),
                    down * (1.0 / (modulus(down) + TINY)),
                );
                [right.re, right.im, down.re, down.im]
            });
        }
    }

    /// Smooths along the fringes: in one pass where the signal is strong, to keep its detail, and in three where it is
    /// weak.
    #[inline(always)]
    fn filter(&mut self, looks: Option<f32>) {
        let (Shape { rows, cols }, [right, down]) = (self.wrapped.shape, &self.fringes);
        let (coarse, [fine, between]) = (&mut self.signal, &mut self.spare);
        // Each half of a pass follows the last by two rows, so that all find theirs in the cache.
        for front in 0..rows + 10 {
            for half in 0..6 {
                let Some(row) = front.checked_sub(2 * half).filter(|&row| row < rows) else {
                    continue;
                };
                let (signal, result) = match half {
                    0 | 4 => (&*coarse, &mut *between),
                    1 => (&*between, &mut *fine),
                    2 => (&*fine, &mut *between),
                    _ => (&*between, &mut *coarse),
                };
                steer(signal, [right, down][half % 2], Direction::BOTH[half % 2], row, result);
            }
        }
        // The coherence of pure noise. If the looks are unknown, phase far smoother than its coherence allows
        // must have been averaged over overlapping windows, which smooths noise too.
        let (noise, if_smooth) =
            looks.map_or((0.05, 0.2), |looks| ((0.886 / looks.sqrt()).min(0.4), 0.0));
        for row in 0..rows {
            let (fine, coarse, coherence) =
                (fine.row(row), coarse.row(row), self.mean_coherence.row(row));
            fill!(cols, [self.smooth.row_mut(row), self.quality.row_mut(row)], |col| {
                let (fine, coarse) = (fine.at(col), coarse.at(col));
                let share = linear_step(modulus(fine), 0.3, 0.7);
                let blend = fine * share + coarse * (1.0 - share);
                let quality =
                    clamp((fine * blend.conj()).re / (modulus(blend) + TINY), 0.0, modulus(blend));
                let noise =
                    clamp(if_smooth * coarse.norm_sqr() / weight_of(coherence[col]), noise, 1.0);
                let above_noise = clamp(1.5 * coherence[col] / noise - 0.75, 0.1, 1.0);
                [angle(blend.re, blend.im) * (1.0 / TAU), quality * above_noise]
            });
        }
    }
}

/// Applies a 1-2-1 filter along `step` to one `row`, with each neighbour rotated by the fringe between it and the pixel.
#[inline(always)]
fn steer(
    signal: &ComplexPlane,
    fringes: &ComplexPlane,
    step: Direction,
    row: usize,
    result: &mut ComplexPlane,
) {
    let (before, here, after) =
        (signal.shifted(row, step, -1), signal.row(row), signal.shifted(row, step, 1));
    let (from_before, to_after) = (fringes.shifted(row, step, -1), fringes.row(row));
    fill!(signal.re.shape.cols, result.row_mut(row), |col| {
        let sides = before.at(col) * from_before.at(col) + after.at(col) * to_after.at(col).conj();
        parts(here.at(col) * 0.5 + sides * 0.25)
    });
}

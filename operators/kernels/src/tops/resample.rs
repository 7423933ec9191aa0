//! The inner loops of geocoding: deramping, interpolation, and one rotation that reramps and flattens.

use std::f32::consts::TAU;

use bytemuck::{cast_slice, zeroed_vec};
use fearless_simd::{Simd, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2};
use num_complex::{Complex, Complex32};

use super::cubic::{evaluate, scaled, sum_of_six};
use super::taps::{LINES, SAMPLES, STEP_BITS, STEPS};
use super::{BlockLookup, Taps};
use crate::InstructionSet;
use crate::angle::nearest;
use crate::lanes::phasor;

/// A sample as the product stores it.
pub type RawSample = Complex<i16>;

pub(super) fn resample(
    simd: InstructionSet,
    lookup: &BlockLookup,
    taps: &Taps,
    samples: ArrayView2<RawSample>,
) -> Array2<Complex32> {
    let deramped = dispatch!(simd.level, simd => deramp(simd, lookup, samples));
    let pixels = dispatch!(simd.level, simd => interpolate(simd, lookup, taps, &deramped));
    Array2::from_shape_vec(lookup.heights.dim(), pixels).expect("there is one for each height")
}

/// Returns what is left of `cycles` after the nearest whole number, by additions that vectorise everywhere.
#[inline(always)]
fn fraction(cycles: f64) -> f32 {
    const SHIFT: f64 = (3_u64 << 51) as f64;
    (cycles - ((cycles + SHIFT) - SHIFT)) as f32
}

#[simd]
fn deramp<S: Simd>(_: S, lookup: &BlockLookup, samples: ArrayView2<RawSample>) -> Vec<Complex32> {
    let (window, cols) = (lookup.window, samples.ncols());
    // From the middle line, and less whole cycles, single precision holds the carrier to 1e-4 radians.
    let middle = (window.top + window.bottom) / 2;
    let mut terms = [(); 3].map(|()| Vec::with_capacity(cols));
    for carrier in window.cols().map(|sample| lookup.burst.carrier(sample as f64)) {
        terms[0].push(-fraction(carrier.cycles(middle as f64)));
        terms[1].push(-fraction(carrier.frequency(middle as f64)));
        terms[2].push(-0.5 * carrier.rate as f32);
    }
    let [constant, linear, square] = terms.each_ref().map(|terms| &terms[..cols]);
    let mut deramped = Vec::with_capacity(window.area());
    let mut line_buffer = zeroed_vec::<Complex32>(cols);
    for (line, raw) in window.rows().zip(samples.rows()) {
        let (raw, to) =
            (&raw.to_slice().expect("rows are contiguous")[..cols], &mut line_buffer[..cols]);
        let lines = line as f32 - middle as f32;
        for col in 0..cols {
            let cycles = (square[col] * lines + linear[col]) * lines + constant[col];
            let [cos, sin] = phasor(TAU * cycles);
            to[col] =
                Complex32::new(raw[col].re.into(), raw[col].im.into()) * Complex32::new(cos, sin);
        }
        deramped.extend_from_slice(to);
    }
    deramped
}

/// Returns, for each line of the window as a kernel's first, the first column at which a kernel has data, and for
/// how many it has.
fn valid_starts(lookup: &BlockLookup) -> Vec<[u32; 2]> {
    let window = lookup.window;
    let mut spans = vec![[0, 0]; window.shape().rows];
    for part in lookup.burst.valid.iter().filter_map(|part| part.intersect(&window)) {
        let part = part.relative_to(&window);
        spans[part.rows()].fill([part.left, part.right]);
    }
    let shared = |lines: &[[usize; 2]]| {
        let [left, right] =
            lines.iter().fold([0, usize::MAX], |all, own| [all[0].max(own[0]), all[1].min(own[1])]);
        [left, (right + 1).saturating_sub(left + SAMPLES)].map(|count| count as u32)
    };
    spans.windows(LINES).map(shared).collect()
}

#[simd]
fn interpolate<S: Simd>(
    simd: S,
    lookup: &BlockLookup,
    taps: &Taps,
    deramped: &[Complex32],
) -> Vec<Complex32> {
    let ((rows, cols), pitch) = (lookup.heights.dim(), 2 * lookup.window.shape().cols);
    let (floats, valid): (&[f32], _) = (cast_slice(deramped), valid_starts(lookup));
    let across = Vec::from_iter((0..cols).map(|col| scaled(col, cols)));
    let (middle, scale) =
        (f64::from(lookup.height_range.middle), f64::from(lookup.height_range.half).recip());
    let (mut lines, mut samples, mut cycles) =
        (vec![0_u32; cols], vec![0_u32; cols], vec![0.0; cols]);
    let (mut sums, mut row_buffer) = (vec![[0.0; 4]; cols], zeroed_vec::<Complex32>(cols));
    let (mut cosines, mut sines) = (vec![0.0; cols], vec![0.0; cols]);
    let mut pixels = Vec::with_capacity(rows * cols);
    for (row, heights) in lookup.heights.rows().into_iter().enumerate() {
        let (down, heights) =
            (scaled(row, rows), &heights.to_slice().expect("rows are contiguous")[..cols]);
        let (across, lines, samples) = (&across[..cols], &mut lines[..cols], &mut samples[..cols]);
        let (cycles, sums, to) = (&mut cycles[..cols], &mut sums[..cols], &mut row_buffer[..cols]);
        let [line, sample] = lookup.first_tap.each_ref().map(|volume| volume.roughly_along(down));
        for col in 0..cols {
            let (x, height) = (across[col] as f32, (heights[col] - middle as f32) * scale as f32);
            // A negative step, or one that is too large to round, wraps to far beyond the window.
            let step = nearest(evaluate(&line, x, height)) as u32;
            lines[col] = if height.is_nan() { u32::MAX } else { step };
            samples[col] = nearest(evaluate(&sample, x, height)) as u32;
        }
        let rotation = lookup.rotation.along(down);
        for col in 0..cols {
            cycles[col] = fraction(evaluate(
                &rotation,
                across[col],
                (f64::from(heights[col]) - middle) * scale,
            ));
        }
        for col in 0..cols {
            let (line, sample) = ((lines[col] >> STEP_BITS) as usize, samples[col] >> STEP_BITS);
            if valid.get(line).is_none_or(|&[first, count]| sample.wrapping_sub(first) >= count) {
                (sums[col], cycles[col]) = ([0.0; 4], 0.0);
                continue;
            }
            let kernel = &floats[line * pitch + 2 * sample as usize..];
            let down = &taps.azimuth[lines[col] as usize % STEPS];
            let across = &taps.range[samples[col] as usize % STEPS].0;
            let mut halves = [[f32x16::splat(simd, 0.0); LINES]; 2];
            for tap in 0..LINES {
                let (near, far) = kernel[tap * pitch..][..2 * SAMPLES].split_at(SAMPLES);
                halves[0][tap] = f32x16::from_slice(simd, near) * down[tap];
                halves[1][tap] = f32x16::from_slice(simd, far) * down[tap];
            }
            let near = sum_of_six(halves[0]) * f32x16::from_slice(simd, &across[..SAMPLES]);
            let far = sum_of_six(halves[1]) * f32x16::from_slice(simd, &across[SAMPLES..]);
            let (near, far) = (near + far).split();
            let (near, far) = (near + far).split();
            (near + far).store_slice(&mut sums[col]);
        }
        // Apart, these two loops vectorise.
        let (cosines, sines) = (&mut cosines[..cols], &mut sines[..cols]);
        for col in 0..cols {
            [cosines[col], sines[col]] = phasor(TAU * cycles[col]);
        }
        for col in 0..cols {
            let [re, im, more_re, more_im] = sums[col];
            to[col] = Complex32::new(re + more_re, im + more_im)
                * Complex32::new(cosines[col], sines[col]);
        }
        pixels.extend_from_slice(to);
    }
    pixels
}

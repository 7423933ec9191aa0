//! Offsets at which patches are most coherent. Each trial resamples the patch as the image will be.

use std::f64::consts::PI;

use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;

use super::fit::Measurement;
use super::patches::Patch;
use super::resample::resample_by;
use super::sinc::{SEARCH_TAPS, STEPS, Sinc};
use super::spectrum::powers;
use super::{DopplerCentroid, Offsets, Warp};
use crate::InstructionSet;
use crate::fourier::{Fourier, parabola_peak, peak_frequency};
use crate::ramp::{Ramp, phase_difference};

/// The edge, in pixels, of the blocks within which the phase must be constant. Fringes may curve between them.
const BLOCK: usize = 16;
/// The distance to each side at which the coherence is tried, in pixels.
const PROBE: f64 = 0.25;
/// The distance, in pixels, of the first side lobes of a full band's correlation.
const SIDE_LOBE: f64 = 1.4;
/// The least power of a patch's fringe, in units of that of noise.
const SIGNIFICANT: f32 = 18.0;

/// The use that a peak is measured for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Fitting the offsets: the patch must be coherent, and the kernel is unbiased.
    Fit,
    /// Choosing the patches that compare centroids: the patch must be coherent, and the kernel passes the whole band.
    Qualify,
    /// Comparing centroids: the patch need not be coherent, and the kernel passes the whole band.
    Compare,
}

/// The offset at which a patch is most coherent.
pub(super) struct Peak {
    pub measurement: Measurement,
    /// The fringe frequency of `reference x conj(secondary)`, in cycles per row and per column.
    pub fringe: [f64; 2],
}

pub(super) struct Matcher<'a> {
    simd: InstructionSet,
    /// The number of pixels for each independent sample.
    oversampling: f64,
    pub fourier: &'a mut Fourier,
}

impl<'a> Matcher<'a> {
    pub fn new(
        simd: InstructionSet,
        patches: &[Patch],
        centre: &DopplerCentroid,
        fourier: &'a mut Fourier,
    ) -> Self {
        let narrowness = |power: &Vec<f64>| {
            power.len() as f64 * power.iter().map(|share| share * share).sum::<f64>()
        };
        let oversampling = powers(patches, centre, fourier).iter().map(narrowness).product();
        Self { simd, oversampling, fourier }
    }

    /// Returns the coherence peak nearest to `offsets`, or `None` if the patch has too little data or, where `purpose`
    /// needs one, no fringe that stands out from noise.
    pub fn peak(
        &mut self,
        patch: &Patch,
        offsets: &Offsets,
        centre: &DopplerCentroid,
        purpose: Purpose,
    ) -> Option<Peak> {
        let (simd, expected) = (self.simd, offsets.at(patch.place()));
        let usual = Sinc::new(SEARCH_TAPS);
        let searching = if purpose == Purpose::Fit { Sinc::unbiased() } else { usual };
        let warped = |offset: [f64; 2], sinc| {
            let offsets = offsets.shifted([offset[0] - expected[0], offset[1] - expected[1]]);
            let warp = Warp { offsets, centre: centre.clone(), taps: [SEARCH_TAPS; 2] };
            resample_by(simd, &warp, [sinc; 2], patch.secondary.view(), patch.window, patch.core)
        };
        let fringes = phase_difference(patch.core_samples(), warped(expected, usual).view());
        let pixels = fringes.iter().filter(|&&sample| sample != Complex32::ZERO).count();
        let (cycles, power) = peak_frequency(&self.fourier.power(fringes.view(), (96, 96)));
        let is_coherent = power > SIGNIFICANT * self.oversampling as f32 * pixels as f32;
        if 4 * pixels < patch.core.area() || purpose != Purpose::Compare && !is_coherent {
            return None;
        }
        let flat = Ramp { cycles }.opposite().added_to(patch.core_samples(), patch.core);
        let coherence_at = |offset| coherence(flat.view(), &warped(offset, searching));
        let (mut offset, mut best) = climb(expected, coherence_at);
        if is_coherent && best < 0.25 {
            let beside = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
                .map(|way: [f64; 2]| [0, 1].map(|axis| offset[axis] + SIDE_LOBE * way[axis]));
            if let Some(start) = beside.into_iter().find(|&start| coherence_at(start) > 1.5 * best)
            {
                (offset, best) = climb(start, coherence_at);
            }
        }
        if purpose == Purpose::Fit {
            best = coherence(flat.view(), &warped(offset, usual));
        }
        // The Cramer-Rao bound, and a floor for the errors that no number of samples removes.
        let samples = pixels as f64 / self.oversampling.powi(2);
        let variance = 1.5 / samples * (1.0 - best * best).max(0.0) / (PI * best).powi(2);
        let (place, error) = (patch.place(), variance.sqrt().hypot(0.01));
        let measurement = Measurement { place, offset, error, correlation: best };
        Some(Peak { measurement, fringe: cycles })
    }
}

/// Climbs from `offset` to the nearest maximum of `height`, and returns its place and value.
fn climb(mut offset: [f64; 2], height: impl Fn([f64; 2]) -> f64) -> ([f64; 2], f64) {
    for _ in 0..4 {
        // The resampler rounds likewise.
        offset = offset.map(|offset| (offset * STEPS as f64).round() / STEPS as f64);
        let middle = height(offset);
        let steps = [0, 1].map(|axis| {
            let [before, after] = [-PROBE, PROBE].map(|change| {
                let mut tried = offset;
                tried[axis] += change;
                height(tried)
            });
            PROBE * parabola_peak([before, middle, after], 1.5)
        });
        offset = [offset[0] + steps[0], offset[1] + steps[1]];
        if steps.iter().all(|step| step.abs() < 0.04) {
            return (offset, middle);
        }
    }
    (offset, height(offset))
}

/// Returns the coherence over the pixels with data in both images, with each block's phase left free.
fn coherence(first: ArrayView2<Complex32>, second: &Array2<Complex32>) -> f64 {
    let (rows, cols) = first.dim();
    let [down, across] = [rows, cols].map(|length| length.div_ceil(length.div_ceil(BLOCK)));
    let lines = [first.to_slice(), second.as_slice()].map(|all| all.expect("they are contiguous"));
    let (mut cross, mut powers) = (0.0, [0.0; 2]);
    for (first, second) in lines[0].chunks(down * cols).zip(lines[1].chunks(down * cols)) {
        let mut sums: [Vec<f32>; 4] = std::array::from_fn(|_| vec![0.0; cols]);
        let [re, im, one, other] = sums.each_mut().map(|sums| &mut sums[..cols]);
        for (first, second) in first.chunks_exact(cols).zip(second.chunks_exact(cols)) {
            for col in 0..cols {
                let product = first[col] * second[col].conj();
                let own = [first[col], second[col]].map(|sample| sample.norm_sqr());
                re[col] += product.re;
                im[col] += product.im;
                one[col] += if own[1] > 0.0 { own[0] } else { 0.0 };
                other[col] += if own[0] > 0.0 { own[1] } else { 0.0 };
            }
        }
        let total = |sums: &[f32]| sums.iter().map(|&sum| f64::from(sum)).sum::<f64>();
        let blocks = re.chunks(across).zip(im.chunks(across));
        cross += blocks.map(|(re, im)| (total(re).powi(2) + total(im).powi(2)).sqrt()).sum::<f64>();
        powers = [powers[0] + total(one), powers[1] + total(other)];
    }
    cross / (powers[0] * powers[1]).sqrt().max(f64::MIN_POSITIVE)
}

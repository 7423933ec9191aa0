//! Offsets at which patches are most coherent. Each trial resamples the patch as the image will be.

use std::f64::consts::PI;

use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;

use super::fit::Measurement;
use super::patches::Patch;
use super::sinc::{MAX_TAPS, STEPS, taps_for};
use super::spectrum::powers;
use super::{Centre, Offsets, Warp, resample};
use crate::InstructionSet;
use crate::fourier::{Fourier, strongest, vertex};
use crate::ramp::{Ramp, phase_difference};

/// The phase need be even only within blocks of this edge, so fringes may curve.
const BLOCK: usize = 16;
/// How far to each side the coherence is tried, in pixels.
const PROBE: f64 = 0.25;
/// Where a full band's correlation has its first side lobes.
const SIDE_LOBE: f64 = 1.4;
/// The least power of a patch's fringe, in units of that of noise.
const SIGNIFICANT: f32 = 18.0;
/// How many patches judge between centres of the spectrum.
const JUDGES: usize = 16;
/// The least change in a centre that is tried, in cycles for each pixel.
const FINEST: f64 = 1.0 / 64.0;

pub(super) struct Matcher<'a> {
    simd: InstructionSet,
    /// The pixels for each independent sample.
    oversampling: f64,
    fourier: &'a mut Fourier,
}

impl<'a> Matcher<'a> {
    pub fn new(
        simd: InstructionSet,
        patches: &[Patch],
        centre: &Centre,
        fourier: &'a mut Fourier,
    ) -> Self {
        let narrowness = |power: &Vec<f64>| {
            power.len() as f64 * power.iter().map(|share| share * share).sum::<f64>()
        };
        let oversampling = powers(patches, centre, fourier).iter().map(narrowness).product();
        Self { simd, oversampling, fourier }
    }

    /// The patch's offset, starting from `offsets`, if it is coherent.
    pub fn measure(
        &mut self,
        patch: &Patch,
        offsets: &Offsets,
        centre: &Centre,
    ) -> Option<Measurement> {
        let (simd, expected) = (self.simd, offsets.at(patch.place()));
        let warped = |offset: [f64; 2]| {
            let offsets = offsets.shifted([offset[0] - expected[0], offset[1] - expected[1]]);
            let warp = Warp { offsets, centre: centre.clone(), taps: [32; 2] };
            resample(simd, &warp, patch.secondary.view(), patch.window, patch.core)
        };
        let fringes = phase_difference(patch.core_samples(), warped(expected).view());
        let pixels = fringes.iter().filter(|&&sample| sample != Complex32::ZERO).count();
        let (cycles, power) = strongest(&self.fourier.power(fringes.view(), (96, 96)));
        if 4 * pixels < patch.core.area()
            || power < SIGNIFICANT * self.oversampling as f32 * pixels as f32
        {
            return None;
        }
        let flat = Ramp { cycles }.opposite().added_to(patch.core_samples(), patch.core);
        let coherence_at = |offset| coherence(flat.view(), &warped(offset));
        let (mut offset, mut best) = climb(expected, coherence_at)?;
        if best < 0.25 {
            let beside = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
                .map(|way: [f64; 2]| [0, 1].map(|axis| offset[axis] + SIDE_LOBE * way[axis]));
            if let Some(start) = beside.into_iter().find(|&start| coherence_at(start) > 1.5 * best)
            {
                (offset, best) = climb(start, coherence_at)?;
            }
        }
        // The Cramer-Rao bound, and a floor for the errors that no number of samples removes.
        let samples = pixels as f64 / self.oversampling.powi(2);
        let variance = 1.5 / samples * (1.0 - best * best).max(0.0) / (PI * best).powi(2);
        Some(Measurement {
            place: patch.place(),
            offset,
            error: variance.sqrt().hypot(0.004),
            correlation: best,
        })
    }

    /// The centre that leaves the pair most coherent: `measured`, unless another is clearly better.
    ///
    /// An image that was once interpolated around 0 must be so again, wherever its power lies. And a full
    /// band shows its edge only by the coherence that is lost when it is cut elsewhere.
    pub fn best_centre(
        &mut self,
        patches: &[Patch],
        offsets: &Offsets,
        measured: Centre,
    ) -> Centre {
        // A stride that shares no factor with the grid's spreads the judges over it.
        let spread = (0..patches.len()).map(|at| &patches[at * 37 % patches.len()]);
        let judged = spread.filter_map(|patch| {
            Some((patch, self.measure(patch, offsets, &measured)?.correlation))
        });
        let (mut judges, mut best) = (Vec::from_iter(judged.take(JUDGES)), measured);
        for axis in 0..2 {
            let zero = best.zeroed(axis);
            if zero != best && self.improves(&mut judges, offsets, &zero) {
                best = zero;
            }
        }
        let full = powers(patches, &best, self.fourier).map(|power| taps_for(&power) == MAX_TAPS);
        for axis in (0..2).filter(|&axis| full[axis]) {
            let mut step = FINEST;
            while step >= FINEST {
                let mut tried = [step, -step].into_iter().map(|step| best.moved(axis, step));
                match tried.find(|centre| self.improves(&mut judges, offsets, centre)) {
                    Some(better) => (best, step) = (better, (2.0 * step).min(0.25)),
                    None => step /= 2.0,
                }
            }
        }
        best
    }

    /// Whether `centre` raises the judges' coherences by more than chance would. If so, they are updated.
    fn improves(
        &mut self,
        judges: &mut Vec<(&Patch, f64)>,
        offsets: &Offsets,
        centre: &Centre,
    ) -> bool {
        let tried = Vec::from_iter(judges.iter().map(|&(patch, _)| {
            (patch, self.measure(patch, offsets, centre).map_or(0.0, |found| found.correlation))
        }));
        let gains = Vec::from_iter(tried.iter().zip(&*judges).map(|(new, old)| new.1 - old.1));
        let count = gains.len() as f64;
        let mean = gains.iter().sum::<f64>() / count;
        let variance = gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let is_better = mean > 0.002 && mean > 2.0 * (variance / count).sqrt();
        if is_better {
            *judges = tried;
        }
        is_better
    }
}

/// The top of the hill that `offset` is on, and its height.
fn climb(mut offset: [f64; 2], height: impl Fn([f64; 2]) -> f64) -> Option<([f64; 2], f64)> {
    for _ in 0..6 {
        // The resampler rounds likewise.
        offset = offset.map(|offset| (offset * STEPS as f64).round() / STEPS as f64);
        let middle = height(offset);
        let steps = [0, 1].map(|axis| {
            let [before, after] = [-PROBE, PROBE].map(|change| {
                let mut tried = offset;
                tried[axis] += change;
                height(tried)
            });
            PROBE * vertex([before, middle, after], 1.5)
        });
        offset = [offset[0] + steps[0], offset[1] + steps[1]];
        if steps.iter().all(|step| step.abs() < 0.04) {
            return Some((offset, middle));
        }
    }
    None
}

/// Over the pixels with data in both, with each block's phase left free.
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
                let (product, own) = (
                    first[col] * second[col].conj(),
                    [first[col], second[col]].map(|s| s.norm_sqr()),
                );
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

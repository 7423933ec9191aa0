//! The preparation of radar images, whose speckle is as strong as their contrasts.

use std::mem::take;

use fearless_simd::dispatch;
use ndarray::{Array3, ArrayView2, ArrayView3, ArrayViewMut3, s};
use swathflow_geometry::{Rect, Shape};

use crate::InstructionSet;

/// The edge of the patches in which [`speckle_votes`] looks.
const PATCH: usize = 8;

/// Power of up to about ten looks, and amplitude of one, has more than this deviation over its mean, and more skew.
const LEAST_VARIATION: f64 = 0.25;
const LEAST_SKEW: f64 = 0.2;

/// The widths of the two Gaussians of [`despeckle`], in units of the smoothing.
const GUIDE_WIDTH: f64 = 0.6;
const BILATERAL_WIDTH: f64 = 1.5;

/// Levels that are this far apart lie on two sides of an edge.
const SIMILAR_DECIBELS: f32 = 4.0;

/// Converts powers to decibels. What is not above 0 becomes NaN.
pub fn to_decibels(mut values: ArrayViewMut3<f32>) {
    values.mapv_inplace(|power| if power > 0.0 { 10.0 * power.log10() } else { f32::NAN });
}

/// Returns the pixels around its own that [`smooth`] reads.
pub fn smoothing_reach(sigma: f64) -> usize {
    (3.0 * sigma).ceil() as usize
}

/// Smooths the part `core` of `values` (band, row, column) with a Gaussian of `sigma` pixels.
///
/// They cover `window`, which reaches the [`smoothing_reach`] beyond `core`, or to the image's edge. What is not
/// finite has no weight, and becomes NaN. The result does not depend on how the image is cut.
///
/// # Panics
///
/// Panics if `core` is not within `window`, or if the rows are not contiguous in memory.
pub fn smooth(
    simd: InstructionSet,
    values: ArrayView3<f32>,
    [core, window]: [Rect; 2],
    sigma: f64,
) -> Array3<f32> {
    let taps = gaussian(sigma, smoothing_reach(sigma));
    let mut smoothed = Vec::with_capacity(values.dim().0 * core.area());
    for band in values.outer_iter() {
        dispatch!(simd.level, _ => smooth_band(band, core.relative_to(&window), &taps, &mut smoothed));
    }
    let dim = (values.dim().0, core.shape().rows, core.shape().cols);
    Array3::from_shape_vec(dim, smoothed).expect("one for each band and pixel")
}

fn gaussian(sigma: f64, reach: usize) -> Vec<f32> {
    let weight =
        |at: i32| if at == 0 { 1.0 } else { (-0.5 * (f64::from(at) / sigma).powi(2)).exp() };
    (-(reach as i32)..=reach as i32).map(|at| weight(at) as f32).collect()
}

#[inline(always)]
fn smooth_band(band: ArrayView2<f32>, core: Rect, taps: &[f32], smoothed: &mut Vec<f32>) {
    let (reach, cols) = (taps.len() / 2, core.shape().cols);
    let line = |row: usize| band.row(row).to_slice().expect("rows are contiguous");
    // The weighted values and the weights: down each column, padded with zeros, and then along the row.
    let [mut sums, mut weights] = [(); 2].map(|()| vec![0.0; band.ncols() + 2 * reach]);
    let [mut total, mut weight] = [(); 2].map(|()| vec![0.0; cols]);
    for row in core.rows() {
        [&mut sums, &mut weights, &mut total, &mut weight].into_iter().for_each(|it| it.fill(0.0));
        for other in row.saturating_sub(reach)..band.nrows().min(row + reach + 1) {
            let tap = taps[other + reach - row];
            let both = sums[reach..].iter_mut().zip(&mut weights[reach..]);
            for ((sum, weight), value) in both.zip(line(other)) {
                *sum += if value.is_finite() { tap * value } else { 0.0 };
                *weight += if value.is_finite() { tap } else { 0.0 };
            }
        }
        for (at, tap) in taps.iter().enumerate() {
            for (to, from) in [(&mut total, &sums), (&mut weight, &weights)] {
                to.iter_mut().zip(&from[core.left + at..]).for_each(|(to, from)| *to += tap * from);
            }
        }
        let all = total.iter().zip(&weight).zip(&line(row)[core.cols()]);
        smoothed.extend(all.map(|((total, weight), own)| match own.is_finite() {
            true => total / weight,
            false => f32::NAN,
        }));
    }
}

/// Returns the pixels around its own that [`despeckle`] reads.
pub fn despeckling_reach(sigma: f64) -> usize {
    smoothing_reach(GUIDE_WIDTH * sigma) + smoothing_reach(sigma)
}

/// Smooths `decibels` about as much as [`smooth`] would, and keeps their edges. `window` needs the [`despeckling_reach`].
///
/// A narrow Gaussian of the amplitudes comes first, since speckle's dark tail rules a mean of decibels. A wide one
/// then takes only neighbours of a similar level, or each edge would become a ramp with segments of its own.
///
/// # Panics
///
/// Panics if `core` is not within `window`, or if the rows are not contiguous in memory.
pub fn despeckle(
    simd: InstructionSet,
    decibels: ArrayView3<f32>,
    [core, window]: [Rect; 2],
    sigma: f64,
) -> Array3<f32> {
    const OCTAVES_IN_DECIBEL: f32 = std::f32::consts::LOG2_10 / 20.0;
    let reach = smoothing_reach(sigma);
    let around = core.grow(Shape::square(reach)).intersect(&window).expect("it holds the core");
    let amplitudes = decibels.mapv(|value| (value * OCTAVES_IN_DECIBEL).exp2());
    let guide = smooth(simd, amplitudes.view(), [around, window], GUIDE_WIDTH * sigma)
        .mapv_into(|amplitude| amplitude.log2() / OCTAVES_IN_DECIBEL);
    let (taps, own) = (gaussian(BILATERAL_WIDTH * sigma, reach), core.relative_to(&around));
    let mut smoothed = Vec::with_capacity(guide.dim().0 * core.area());
    for band in guide.outer_iter() {
        dispatch!(simd.level, _ => bilateral_band(band, own, &taps, &mut smoothed));
    }
    let dim = (guide.dim().0, core.shape().rows, core.shape().cols);
    Array3::from_shape_vec(dim, smoothed).expect("one for each band and pixel")
}

/// Weighted sums of the neighbours of a line of pixels.
struct SimilarSums([Vec<f32>; 2]);

impl SimilarSums {
    /// Adds `values`, each by how near its level in `theirs` is to that in `ours`.
    #[inline(always)]
    fn add(&mut self, tap: f32, values: &[f32], [theirs, ours]: [&[f32]; 2]) {
        let [sums, weights] = &mut self.0;
        let lines = values.iter().zip(theirs).zip(ours);
        for ((sum, total), ((value, their), our)) in sums.iter_mut().zip(weights).zip(lines) {
            let gap = (their - our) * (1.0 / SIMILAR_DECIBELS);
            let likeness = 1.0 - gap * gap;
            let weight = tap * likeness * likeness;
            // No data compares false.
            *sum += if likeness > 0.0 { weight * value } else { 0.0 };
            *total += if likeness > 0.0 { weight } else { 0.0 };
        }
    }

    /// Returns the means, which are NaN without data, and starts again.
    #[inline(always)]
    fn take_means(&mut self) -> impl Iterator<Item = f32> {
        let [sums, weights] = &mut self.0;
        sums.iter_mut().zip(weights).map(|(sum, weight)| take(sum) / take(weight))
    }
}

#[inline(always)]
fn bilateral_band(band: ArrayView2<f32>, core: Rect, taps: &[f32], smoothed: &mut Vec<f32>) {
    let (reach, cols) = (taps.len() / 2, band.ncols());
    let line = |row: usize| band.row(row).to_slice().expect("rows are contiguous");
    let [mut down, mut along] =
        [cols, core.shape().cols].map(|count| SimilarSums([vec![0.0; count], vec![0.0; count]]));
    let [mut means, mut levels] = [(); 2].map(|()| vec![f32::NAN; cols + 2 * reach]);
    for row in core.rows() {
        for other in row.saturating_sub(reach)..band.nrows().min(row + reach + 1) {
            down.add(taps[other + reach - row], line(other), [line(other), line(row)]);
        }
        means[reach..].iter_mut().zip(down.take_means()).for_each(|(to, mean)| *to = mean);
        levels[reach..][..cols].copy_from_slice(line(row));
        for (at, &tap) in (core.left..).zip(taps) {
            along.add(tap, &means[at..], [&levels[at..], &line(row)[core.cols()]]);
        }
        smoothed.extend(along.take_means());
    }
}

/// Counts the patches of `values` (band, row, column) that have data throughout, and those of them that are speckled:
/// not negative, varying by a good share of their mean, and with a tail toward the bright.
pub fn speckle_votes(values: ArrayView3<f64>) -> [usize; 2] {
    let mut votes = [0; 2];
    let (_, rows, cols) = values.dim();
    let whole = values.slice(s![.., ..rows / PATCH * PATCH, ..cols / PATCH * PATCH]);
    for patch in whole.exact_chunks((1, PATCH, PATCH)) {
        let mean = patch.mean().unwrap_or_default();
        let moment = |power| patch.fold(0.0, |sum, it| sum + (it / mean - 1.0).powi(power));
        let [variance, third] = [2, 3].map(|power| moment(power) / patch.len() as f64);
        // No data and fills say nothing.
        if variance.is_finite() && variance > 0.0 {
            let is_speckled = patch.iter().all(|value| *value >= 0.0)
                && variance.sqrt() > LEAST_VARIATION
                && third > LEAST_SKEW * variance.powf(1.5);
            votes = [votes[0] + 1, votes[1] + usize::from(is_speckled)];
        }
    }
    votes
}

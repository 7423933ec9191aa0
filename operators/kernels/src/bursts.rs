//! Joining the linked bursts of a TOPS acquisition into one mosaic.
//!
//! Each pixel takes all its dates from one burst, so pairs that are formed from the mosaic are mosaics of the
//! bursts' interferograms, and SLCs are never averaged. Arrays are indexed by (row, column).

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Zip, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

/// Counts the pixels with data in the window of `halo` around each pixel of the part `core` of `shp_count`.
///
/// A pixel has data where its count is above 0. One without data gets 0.
pub fn window_fullness(shp_count: ArrayView2<f64>, core: Rect, halo: Shape) -> Array2<u32> {
    let mut sums = Array2::<u32>::zeros((shp_count.nrows() + 1, shp_count.ncols() + 1));
    sums.slice_mut(s![1.., 1..])
        .zip_mut_with(&shp_count, |sum, &count| *sum = (count > 0.0).into());
    for axis in [0, 1] {
        sums.accumulate_axis_inplace(Axis(axis), |before, sum| *sum += before);
    }
    Array2::from_shape_fn(core.shape().dim(), |(row, col)| {
        let (row, col) = (core.top + row, core.left + col);
        let Rect { top, left, bottom, right } =
            Rect::pixel(row, col).grow(halo).clip(shp_count.dim().into());
        let count =
            sums[(bottom, right)] + sums[(top, left)] - sums[(top, right)] - sums[(bottom, left)];
        u32::from(shp_count[(row, col)] > 0.0) * count
    })
}

/// Keeps the [`window_fullness`] of the pixels where two bursts have the same, and gives the others 0.
///
/// The others' windows lean to one side in one of the bursts, so their phases are not comparable.
pub fn equal_fullness(first: ArrayView2<u32>, second: ArrayView2<u32>) -> Array2<u32> {
    Zip::from(first).and(second).map_collect(|first, second| first * u32::from(first == second))
}

/// Adds 1 to `counts` wherever `slc` is not 0.
pub fn count_date(counts: &mut Array2<u32>, slc: ArrayView2<Complex32>) {
    counts.zip_mut_with(&slc, |count, &sample| *count += u32::from(sample != Complex32::ZERO));
}

/// The burst that each pixel of a rectangle of the mosaic comes from.
///
/// Of the bursts that have most of its dates, that is the first in which its window is fullest. So no pixel
/// comes from a burst's edge where another burst has its whole window.
pub struct BurstChoice {
    rect: Rect,
    /// The best (dates, fullness) so far, and the burst that has it.
    best: Array2<((u32, u32), usize)>,
}

impl BurstChoice {
    /// Creates the choice for `rect`, in which no pixel has a burst yet.
    pub fn new(rect: Rect) -> Self {
        Self { rect, best: Array2::from_elem(rect.shape().dim(), ((0, 0), usize::MAX)) }
    }

    /// Considers `burst`, which covers `part` of the rectangle with these counts of dates and this
    /// [`window_fullness`].
    pub fn offer(
        &mut self,
        burst: usize,
        part: Rect,
        dates: ArrayView2<u32>,
        fullness: ArrayView2<u32>,
    ) {
        let part = part.relative_to(&self.rect);
        let best = self.best.slice_mut(s![part.rows(), part.cols()]);
        Zip::from(best).and(dates).and(fullness).for_each(|best, &dates, &fullness| {
            if fullness > 0 && (dates, fullness) > best.0 {
                *best = ((dates, fullness), burst);
            }
        });
    }

    /// Tells whether any pixel comes from `burst`.
    pub fn uses(&self, burst: usize) -> bool {
        self.best.iter().any(|(_, chosen)| *chosen == burst)
    }

    /// Sets the pixels of `mosaic` that come from `burst` to its `values` at `part`, passed through `adjust`.
    pub fn copy<P: Copy>(
        &self,
        burst: usize,
        part: Rect,
        values: ArrayView2<P>,
        mut mosaic: ArrayViewMut2<P>,
        adjust: impl Fn(P) -> P,
    ) {
        let part = part.relative_to(&self.rect);
        let part = s![part.rows(), part.cols()];
        Zip::from(self.best.slice(part)).and(mosaic.slice_mut(part)).and(values).for_each(
            |best, pixel, &value| *pixel = if best.1 == burst { adjust(value) } else { *pixel },
        );
    }
}

fn unit_phasor(sample: Complex32) -> Complex32 {
    if sample == Complex32::ZERO { sample } else { sample / sample.norm() }
}

/// Returns the mean over a patch of the unit phasors of `first x conj(second)`.
///
/// Pixels whose `fullness` is 0 count as 0.
pub fn mean_phase_difference(
    first: ArrayView2<Complex32>,
    second: ArrayView2<Complex32>,
    fullness: ArrayView2<u32>,
) -> Complex32 {
    let comparable = first.iter().zip(second).zip(fullness).filter(|(_, fullness)| **fullness > 0);
    let differences =
        comparable.map(|((&first, &second), _)| unit_phasor(first) * unit_phasor(second).conj());
    differences.sum::<Complex32>() / first.len() as f32
}

/// Estimates the phase step between two bursts in radians, from each patch's [`mean_phase_difference`].
///
/// It is 0 unless three or more patches give a step of over three standard errors, so that no noise is added
/// where there is no step.
pub fn phase_step(patches: &[Complex32]) -> f32 {
    let sum: Complex32 = patches.iter().sum();
    let deviations = patches.iter().map(|patch| (patch * unit_phasor(sum).conj()).im.powi(2));
    let std = deviations.sum::<f32>().sqrt() / sum.norm();
    let is_significant =
        patches.len() >= 3 && std < 0.25 && sum.arg().abs() > (3.0 * std).max(1e-3);
    if is_significant { sum.arg() } else { 0.0 }
}

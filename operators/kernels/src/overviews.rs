//! Overviews and statistics of a layer, from its blocks. A value that is NaN or `nodata` counts for nothing.

use fearless_simd::dispatch;
use ndarray::{ArrayView2, ArrayViewMut2, s};

use crate::InstructionSet;
use crate::lanes::LANES;

/// Writes the mean of each 2 x 2 `pixels` that have data to `half`, or NaN. The rows must be contiguous.
///
/// # Panics
///
/// Panics unless `pixels` is twice as large each way.
pub fn halve_by_mean<T: Copy + Into<f64>>(
    simd: InstructionSet,
    pixels: ArrayView2<T>,
    mut half: ArrayViewMut2<T>,
    nodata: f64,
    narrow: impl Fn(f64) -> T,
) {
    assert_eq!(pixels.dim(), (2 * half.nrows(), 2 * half.ncols()));
    for (row, half) in half.outer_iter_mut().enumerate() {
        let [upper, lower] = [2 * row, 2 * row + 1]
            .map(|row| pixels.row(row).to_slice().expect("rows are contiguous").as_chunks::<2>().0);
        let half = half.into_slice().expect("rows are contiguous");
        dispatch!(simd.level, _ => for ((mean, &[a, b]), &[c, d]) in half.iter_mut().zip(upper).zip(lower) {
            let (mut sum, mut count) = (0.0, 0.0);
            for value in [a.into(), b.into(), c.into(), d.into()] {
                let is_data = !value.is_nan() & (value != nodata);
                sum += if is_data { value } else { 0.0 };
                count += if is_data { 1.0 } else { 0.0 };
            }
            *mean = narrow(if count > 0.0 { sum / count } else { nodata });
        });
    }
}

/// Writes the first of each 2 x 2 `pixels` to `half`, for values that cannot be averaged.
pub fn halve_by_choice<T: Copy>(pixels: ArrayView2<T>, mut half: ArrayViewMut2<T>) {
    half.assign(&pixels.slice(s![..;2, ..;2]));
}

/// The statistics that a GIS stretches a layer by.
#[derive(Clone, Copy, Debug)]
pub struct LayerStatistics {
    /// The number of values.
    pub count: f64,
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// The first value, from which the sums count so that an offset costs no digits.
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Default for LayerStatistics {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { count: 0.0, min, max, origin: 0.0, sum: 0.0, squares: 0.0 }
    }
}

impl LayerStatistics {
    /// Adds `values`.
    pub fn add<T: Copy + Into<f64>>(&mut self, simd: InstructionSet, values: &[T], nodata: f64) {
        dispatch!(simd.level, _ => self.add_in_lanes(values, nodata))
    }

    #[inline(always)]
    fn add_in_lanes<T: Copy + Into<f64>>(&mut self, values: &[T], nodata: f64) {
        let is_data = |value: f64| !value.is_nan() & (value != nodata);
        if self.count == 0.0 {
            let Some(first) = values.iter().map(|&it| it.into()).find(|&it| is_data(it)) else {
                return;
            };
            self.origin = first;
        }
        let (origin, [mut counts, mut sums, mut squares]) = (self.origin, [[0.0; LANES]; 3]);
        let (mut lows, mut highs) = ([self.min; LANES], [self.max; LANES]);
        for chunk in values.chunks(LANES) {
            let mut wide = [f64::NAN; LANES];
            match chunk.first_chunk::<LANES>() {
                Some(whole) => wide.iter_mut().zip(whole).for_each(|(to, &it)| *to = it.into()),
                None => wide.iter_mut().zip(chunk).for_each(|(to, &it)| *to = it.into()),
            }
            for lane in 0..LANES {
                let counts_in = is_data(wide[lane]);
                let value = if counts_in { wide[lane] } else { origin };
                let (low, high) = (lows[lane], highs[lane]);
                counts[lane] += if counts_in { 1.0 } else { 0.0 };
                sums[lane] += value - origin;
                squares[lane] += (value - origin) * (value - origin);
                lows[lane] = if value < low { value } else { low };
                highs[lane] = if value > high { value } else { high };
            }
        }
        self.count += counts.iter().sum::<f64>();
        self.sum += sums.iter().sum::<f64>();
        self.squares += squares.iter().sum::<f64>();
        self.min = lows.into_iter().fold(self.min, f64::min);
        self.max = highs.into_iter().fold(self.max, f64::max);
    }

    /// Returns the mean.
    pub fn mean(&self) -> f64 {
        self.origin + self.sum / self.count
    }

    /// Returns the standard deviation about the mean, over the count.
    pub fn deviation(&self) -> f64 {
        (self.squares / self.count - (self.sum / self.count).powi(2)).max(0.0).sqrt()
    }
}

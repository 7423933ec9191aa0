//! Amplitude cross-correlation, which fringes do not disturb.

use ndarray::{Array2, ArrayView2, Zip, s};
use num_complex::Complex32;

use super::fit::Measurement;
use super::offsets::centre_of;
use super::patches::Patch;
use super::resample::padded;
use crate::fourier::{Fourier, argmax, subsample_peak};

/// The search radius around a patch's expected offset, in pixels.
const SEARCH: usize = 16;
/// The least height of a patch's peak, in standard deviations of its surface.
const SIGNIFICANT: f64 = 5.0;

/// Returns the amplitudes at half-pixel spacing. Detection doubles the bandwidth, and would otherwise alias.
pub(super) fn oversampled(samples: ArrayView2<Complex32>, fourier: &mut Fourier) -> Array2<f32> {
    let (rows, cols) = samples.dim();
    let peak = samples.iter().map(|sample| sample.l1_norm()).fold(f32::MIN_POSITIVE, f32::max);
    let spectrum = fourier.forward(Array2::from_shape_fn((rows, cols), |at| samples[at] / peak));
    let mut wider = Array2::zeros((2 * rows, 2 * cols));
    let place = |bin: usize, length: usize| if 2 * bin < length { bin } else { bin + length };
    for ((row, col), &bin) in spectrum.indexed_iter() {
        wider[(place(row, rows), place(col, cols))] = bin;
    }
    let mut amplitudes = fourier.inverse(wider).mapv(|sample| sample.norm_sqr().sqrt());
    for ((row, col), _) in samples.indexed_iter().filter(|(_, sample)| **sample == Complex32::ZERO)
    {
        amplitudes.slice_mut(s![2 * row..2 * row + 2, 2 * col..2 * col + 2]).fill(0.0);
    }
    amplitudes
}

/// Returns each amplitude's relative departure from the mean within `radius`, limited so that no bright target decides
/// alone. No data is 0 in both arrays, so its outline correlates with nothing.
pub(super) fn texture(amplitudes: &Array2<f32>, radius: usize) -> Array2<f32> {
    let (rows, cols) = amplitudes.dim();
    let mut sums = vec![[0.0; 2]; (rows + 1) * (cols + 1)];
    let at = |row: usize, col: usize| row * (cols + 1) + col;
    for (row, line) in amplitudes.rows().into_iter().enumerate() {
        let mut along = [0.0; 2];
        for (col, &amplitude) in line.iter().enumerate() {
            along = [along[0] + f64::from(amplitude), along[1] + f64::from(amplitude > 0.0)];
            let above = sums[at(row, col + 1)];
            sums[at(row + 1, col + 1)] = [above[0] + along[0], above[1] + along[1]];
        }
    }
    Array2::from_shape_fn((rows, cols), |(row, col)| {
        let (top, bottom) = (row.saturating_sub(radius), (row + radius + 1).min(rows));
        let (left, right) = (col.saturating_sub(radius), (col + radius + 1).min(cols));
        let boxed = |kind: usize| {
            let sum = |row, col| sums[at(row, col)][kind];
            (sum(bottom, right) - sum(top, right) - sum(bottom, left) + sum(top, left)) as f32
        };
        let amplitude = amplitudes[(row, col)];
        if amplitude > 0.0 { (amplitude * boxed(1) / boxed(0).abs()).min(3.0) - 1.0 } else { 0.0 }
    })
}

/// Returns the circular cross-correlation, the sum of `first(x) second(x + lag)`, on a surface of `rows` by `cols`.
pub(super) fn correlate(
    [first, second]: [&Array2<f32>; 2],
    (rows, cols): (usize, usize),
    fourier: &mut Fourier,
) -> Array2<f32> {
    // Both are real, so one transform does for the two.
    let mut both = Array2::<Complex32>::zeros((rows, cols));
    let mut corner = both.slice_mut(s![..first.nrows(), ..first.ncols()]);
    corner.zip_mut_with(first, |both, &first| both.re = first);
    let mut corner = both.slice_mut(s![..second.nrows(), ..second.ncols()]);
    corner.zip_mut_with(second, |both, &second| both.im = second);
    let both = fourier.forward(both);
    let mirror = |bin: usize, length: usize| if bin == 0 { 0 } else { length - bin };
    let scale = Complex32::new(0.0, -0.25 / (rows * cols) as f32);
    let product = Array2::from_shape_fn((rows, cols), |(row, col)| {
        let (own, other) = (both[(row, col)], both[(mirror(row, rows), mirror(col, cols))].conj());
        (own + other).conj() * (own - other) * scale
    });
    drop(both);
    fourier.inverse(product).mapv(|sum| sum.re)
}

/// Returns the root mean square of the non-zero `values`.
pub(super) fn root_mean_square<'a>(values: impl IntoIterator<Item = &'a f32>) -> f64 {
    let add =
        |(sum, count), &value| (sum + f64::from(value * value), count + f64::from(value != 0.0));
    let (sum, count): (f64, f64) = values.into_iter().fold((0.0, 0.0), add);
    (sum / count).sqrt()
}

/// Measures the patch's offset to about a tenth of a pixel, if its correlation has a clear peak.
pub(super) fn measure(patch: &Patch, fourier: &mut Fourier) -> Option<Measurement> {
    let spans = [(patch.rect.rows(), patch.shift[0]), (patch.rect.cols(), patch.shift[1])].map(
        |(span, shift)| {
            span.start as isize + shift - SEARCH as isize
                ..span.end as isize + shift + SEARCH as isize
        },
    );
    let window = padded(patch.secondary.view(), patch.window, &spans);
    let window = ArrayView2::from_shape((spans[0].len(), spans[1].len()), &window).ok()?;
    let [first, second] =
        [patch.reference.view(), window].map(|samples| texture(&oversampled(samples, fourier), 10));
    let surface = correlate([&first, &second], second.dim(), fourier);
    let sought = surface.slice(s![..=4 * SEARCH, ..=4 * SEARCH]);
    let peak @ (row, col) = argmax(sought);
    let height = f64::from(surface[peak]) / root_mean_square(sought);
    let matched = second.slice(s![row..row + first.nrows(), col..col + first.ncols()]);
    let powers = Zip::from(&first).and(matched).fold([0.0; 2], |[one, other], first, second| {
        [one + first * first, other + second * second]
    });
    let lag = subsample_peak(surface.view(), peak);
    let is_inside = [row, col].iter().all(|lag| (1..4 * SEARCH).contains(lag));
    (height > SIGNIFICANT && is_inside).then(|| Measurement {
        place: centre_of(patch.rect),
        offset: [0, 1].map(|axis| (patch.shift[axis] - SEARCH as isize) as f64 + lag[axis] / 2.0),
        error: 0.02 + 0.5 / height,
        correlation: (surface[peak] / (powers[0] * powers[1]).sqrt()).into(),
    })
}

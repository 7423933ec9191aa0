//! Fourier transforms, and the peaks in them.

use std::f64::consts::TAU;

use ndarray::{Array2, ArrayView2, s};
use num_complex::Complex32;
use rustfft::{FftDirection, FftPlannerScalar};

/// A cache of FFT plans. They are scalar, since rustfft's vector paths round differently on each processor.
pub(crate) struct Fourier(FftPlannerScalar<f32>);

impl Fourier {
    pub fn new() -> Self {
        Self(FftPlannerScalar::new())
    }

    pub fn forward(&mut self, samples: Array2<Complex32>) -> Array2<Complex32> {
        self.both_axes(samples, FftDirection::Forward)
    }

    /// Returns the inverse transform, not divided by the number of samples.
    pub fn inverse(&mut self, spectrum: Array2<Complex32>) -> Array2<Complex32> {
        self.both_axes(spectrum, FftDirection::Inverse)
    }

    /// Transforms each run of `length` samples.
    pub fn lines(&mut self, samples: &mut [Complex32], length: usize, direction: FftDirection) {
        self.0.plan_fft(length, direction).process(samples);
    }

    /// Returns the power spectrum of `samples`, zero-padded to `dim`.
    pub fn power(&mut self, samples: ArrayView2<Complex32>, dim: (usize, usize)) -> Array2<f32> {
        let mut padded = Array2::zeros(dim);
        padded.slice_mut(s![..samples.nrows(), ..samples.ncols()]).assign(&samples);
        self.forward(padded).mapv(|bin| bin.norm_sqr())
    }

    fn both_axes(&mut self, samples: Array2<Complex32>, way: FftDirection) -> Array2<Complex32> {
        (0..2).fold(samples, |mut samples, _| {
            let (rows, cols) = samples.dim();
            let lines = samples.as_slice_mut().expect("it is in standard layout");
            self.lines(lines, cols, way);
            let mut transposed = vec![Complex32::ZERO; lines.len()];
            // A few rows at a time, so that both sides stay in the cache.
            for (band, lines) in lines.chunks(8 * cols).enumerate() {
                for (col, transposed) in transposed.chunks_exact_mut(rows).enumerate() {
                    let column = lines[col..].iter().step_by(cols);
                    transposed[8 * band..]
                        .iter_mut()
                        .zip(column)
                        .for_each(|(to, from)| *to = *from);
                }
            }
            Array2::from_shape_vec((cols, rows), transposed).expect("sized to fit")
        })
    }
}

/// Returns `exp(2 pi i cycles)`.
pub(crate) fn phasor(cycles: f64) -> Complex32 {
    let (sin, cos) = (TAU * (cycles - cycles.round())).sin_cos();
    Complex32::new(cos as f32, sin as f32)
}

/// Returns the peak of the parabola through three equally spaced values, in steps from the middle one. If there is none
/// within `limit`, it returns that limit on the uphill side.
pub(crate) fn parabola_peak([before, middle, after]: [f64; 3], limit: f64) -> f64 {
    let bend = (2.0 * middle - before - after).max(f64::MIN_POSITIVE);
    ((after - before) / (2.0 * bend)).clamp(-limit, limit)
}

/// Returns the (row, column) of the highest value.
pub(crate) fn argmax(surface: ArrayView2<f32>) -> (usize, usize) {
    let higher = |best: (_, f32), (at, &value)| if value > best.1 { (at, value) } else { best };
    surface.indexed_iter().fold(((0, 0), f32::MIN), higher).0
}

/// Refines the peak at `(row, col)` of a periodic surface to a fraction of a sample.
pub(crate) fn subsample_peak(surface: ArrayView2<f32>, (row, col): (usize, usize)) -> [f64; 2] {
    let (rows, cols) = surface.dim();
    let down = [rows - 1, 0, 1].map(|step| surface[((row + step) % rows, col)].into());
    let across = [cols - 1, 0, 1].map(|step| surface[(row, (col + step) % cols)].into());
    [row as f64 + parabola_peak(down, 0.5), col as f64 + parabola_peak(across, 0.5)]
}

/// Returns the frequency of a power spectrum's peak, in cycles per row and per column, and the power there.
pub(crate) fn peak_frequency(power: &Array2<f32>) -> ([f64; 2], f32) {
    let peak = argmax(power.view());
    let [row, col] = subsample_peak(power.mapv(f32::sqrt).view(), peak);
    let cycles = [row / power.nrows() as f64, col / power.ncols() as f64];
    (cycles.map(|cycles| cycles - cycles.round()), power[peak])
}

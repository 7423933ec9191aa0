//! The multilooked interferogram of two SLCs, and its boxcar coherence.

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use crate::InstructionSet;
use crate::angle::angle;
use crate::stack::is_data;

/// The looks of an interferogram, and the window of its coherence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multilook {
    /// The input pixels in one output pixel.
    pub looks: Shape,
    /// The window of output pixels that coherence is measured over. Both edges are odd.
    pub window: Shape,
}

impl Multilook {
    /// Returns the input pixels that the coherence window needs on each side of an output pixel.
    pub fn halo(&self) -> Shape {
        self.window.halo().times(self.looks)
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// Returns a message if an edge of the window is even, or there are no looks.
    pub fn validate(&self) -> Result<(), String> {
        match self.window.area() % 2 == 1 && self.looks.area() > 0 {
            true => Ok(()),
            false => Err(format!("the coherence window's edges must be odd, not {}", self.window)),
        }
    }
}

/// Returns the mean of `first x conj(second)` in each output pixel of `core`, and the coherence around it.
///
/// All arrays have the axes (row, column). The SLCs hold whole output pixels, and `core` counts those from their
/// corner. Windows are clipped at the SLCs' edge. An input pixel is no data if it is so in either SLC. An output pixel
/// whose inputs are all no data is 0, with a coherence of NaN.
///
/// # Panics
///
/// Panics if the SLCs' rows are not contiguous.
pub fn interfere(
    simd: InstructionSet,
    slcs: [ArrayView2<Complex32>; 2],
    core: Rect,
    multilook: &Multilook,
) -> (Array2<Complex32>, Array2<f32>) {
    dispatch!(simd.level, _ => interfere_with_simd(slcs, core, multilook))
}

/// The planes of sums, in order.
const RE: usize = 0;
const IM: usize = 1;
const POWERS: [usize; 2] = [2, 3];
const COUNT: usize = 4;

/// The number of columns whose sums stay in registers. A row's last chunk reads past its end.
const CHUNK: usize = 32;

#[inline(always)]
fn interfere_with_simd(
    slcs: [ArrayView2<Complex32>; 2],
    core: Rect,
    multilook: &Multilook,
) -> (Array2<Complex32>, Array2<f32>) {
    let Multilook { looks, window } = *multilook;
    let (size, shape) = (Shape::from(slcs[0].dim()).over(looks), core.shape());
    // Padded with zeros, which leave a sum's bits alone, so that every window is whole.
    let pitch = size.cols + window.cols - 1;
    let mut sums: [Vec<f32>; 5] =
        std::array::from_fn(|_| vec![0.0; (size.rows + window.rows - 1) * pitch + 2 * CHUNK]);
    let mut products: [Vec<f32>; 5] = std::array::from_fn(|_| vec![0.0; slcs[0].ncols()]);
    for (row, (first, second)) in slcs[0].rows().into_iter().zip(slcs[1].rows()).enumerate() {
        multiply(
            first.to_slice().expect("rows are contiguous"),
            second.to_slice().expect("rows are contiguous"),
            &mut products,
        );
        let start = (row / looks.rows + window.rows / 2) * pitch + window.cols / 2;
        for (sums, products) in sums.iter_mut().zip(&products) {
            let sums = &mut sums[start..][..size.cols];
            match looks.cols {
                1 => add(sums, products),
                cols => sums
                    .iter_mut()
                    .zip(products.chunks_exact(cols))
                    .for_each(|(sum, looks)| *sum += looks.iter().sum::<f32>()),
            }
        }
    }

    let dim = shape.dim();
    let (mut means, mut coherence) = (Array2::zeros(dim), Array2::zeros(dim));
    let wide = shape.cols.next_multiple_of(CHUNK);
    let mut columns = vec![0.0; (wide + window.cols - 1).next_multiple_of(CHUNK)];
    let mut boxed: [Vec<f32>; 4] = std::array::from_fn(|_| vec![0.0; wide]);
    for ((row, means), coherence) in core.rows().zip(means.rows_mut()).zip(coherence.rows_mut()) {
        for (boxed, sums) in boxed.iter_mut().zip(&sums) {
            add_shifted(&mut columns, &sums[row * pitch + core.left..], window.rows, pitch);
            add_shifted(boxed, &columns, window.cols, 1);
        }
        let centre = (row + window.rows / 2) * pitch + core.left + window.cols / 2;
        let [re, im, counts] = [RE, IM, COUNT].map(|plane| &sums[plane][centre..][..shape.cols]);
        for (col, mean) in
            means.into_slice().expect("standard layout")[..shape.cols].iter_mut().enumerate()
        {
            *mean = Complex32::new(re[col], im[col]) / counts[col].max(1.0);
        }
        let [re, im, first, second] =
            [RE, IM, POWERS[0], POWERS[1]].map(|plane| &boxed[plane][..shape.cols]);
        for (col, to) in
            coherence.into_slice().expect("standard layout")[..shape.cols].iter_mut().enumerate()
        {
            let norm = first[col].sqrt() * second[col].sqrt();
            let measured = (Complex32::new(re[col], im[col]) / norm).norm_sqr().sqrt();
            *to = if counts[col] > 0.0 { measured.min(1.0) } else { f32::NAN };
        }
    }
    (means, coherence)
}

/// Sets the whole chunks of `sums` to the sum of `count` runs of `values`, which start `step` apart.
#[inline(always)]
fn add_shifted(sums: &mut [f32], values: &[f32], count: usize, step: usize) {
    for (start, sums) in (0..).step_by(CHUNK).zip(sums.as_chunks_mut::<CHUNK>().0) {
        let mut totals = [0.0; CHUNK];
        for run in 0..count {
            add(&mut totals, &values[start + run * step..][..CHUNK]);
        }
        *sums = totals;
    }
}

#[inline(always)]
fn multiply(first: &[Complex32], second: &[Complex32], products: &mut [Vec<f32>; 5]) {
    let [re, im, first_power, second_power, count] = products;
    let planes = re.iter_mut().zip(im).zip(first_power.iter_mut().zip(second_power)).zip(count);
    for ((((re, im), (first_power, second_power)), count), (&first, &second)) in
        planes.zip(first.iter().zip(second))
    {
        let has_data = is_data(first) & is_data(second);
        let (first, second) = if has_data { (first, second) } else { Default::default() };
        Complex32 { re: *re, im: *im } = first * second.conj();
        (*first_power, *second_power, *count) =
            (first.norm_sqr(), second.norm_sqr(), u8::from(has_data).into());
    }
}

#[inline(always)]
fn add(sums: &mut [f32], more: &[f32]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

/// Returns the phase of each sample in radians, from -pi to pi, or NaN without data.
#[expect(clippy::missing_panics_doc, reason = "both arrays are in standard layout")]
pub fn phases(simd: InstructionSet, samples: ArrayView2<Complex32>) -> Array2<f32> {
    let (samples, mut phases) = (samples.as_standard_layout(), Array2::zeros(samples.dim()));
    let (from, to) = samples.as_slice().zip(phases.as_slice_mut()).expect("standard layout");
    dispatch!(simd.level, _ => {
        for (phase, &sample) in to.iter_mut().zip(from) {
            *phase = if is_data(sample) { angle(sample.re, sample.im) } else { f32::NAN };
        }
    });
    phases
}

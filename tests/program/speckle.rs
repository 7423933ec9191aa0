//! Speckle with known offsets, by sums of Fourier series that owe nothing to the program's resampler.

use std::f64::consts::TAU;

use swathflow::kernels::simulate::Stack;
use swathflow::tiles::{Rect, Shape};

use crate::prelude::*;

pub type Image = Array2<Complex32>;

/// An axis' offset at the image's centre, and its change from one end to the other.
pub type Offset = (f64, f64);

/// The width and the centre of an axis' spectrum, in cycles for each pixel.
pub type Band = (f64, f64);

pub const FULL: [Band; 2] = [(1.0, 0.0); 2];

pub fn cis(cycles: f64) -> Complex32 {
    Complex32::cis((TAU * cycles.fract()) as f32)
}

/// White, with modulus 1.
pub fn white(rows: usize, cols: usize, seed: u64) -> Image {
    let size = Shape::new(rows, cols);
    let samples = Stack { size, dates: 1, seed }.samples(Rect::whole(size));
    samples.index_axis_move(Axis(0), 0).mapv(|sample| sample / sample.norm())
}

pub fn speckle(rows: usize, cols: usize, bands: [Band; 2], seed: u64) -> Image {
    let sum = (0..4)
        .fold(Image::zeros((rows, cols)), |sum, part| sum + white(rows, cols, 4 * seed + part));
    moved(&sum, [(0.0, 0.0); 2], bands)
}

/// Returns the image in which each pixel of `image`, limited to `bands`, lies at its offset. It wraps around.
pub fn moved(image: &Image, offsets: [Offset; 2], bands: [Band; 2]) -> Image {
    (0..2).fold(image.clone(), |image, axis| {
        let ((shift, change), (width, centre), count) = (offsets[axis], bands[axis], image.nrows());
        let (length, bins) = (count as f64, (width * count as f64) as usize);
        let cycles = |bin: usize| (((centre - width / 2.0) * length).round() + bin as f64) / length;
        let source = |at: usize| {
            let middle = (length - 1.0) / 2.0;
            middle + (at as f64 - middle - shift) / (1.0 + change / length)
        };
        let analysis =
            Array2::from_shape_fn((bins, count), |(bin, at)| cis(-cycles(bin) * at as f64));
        let synthesis =
            Array2::from_shape_fn((count, bins), |(at, bin)| cis(cycles(bin) * source(at)));
        (synthesis.dot(&analysis.dot(&image)) / count as f32).reversed_axes()
    })
}

/// Mixes `noise` into `image`, to a coherence of 0.5.
pub fn half_coherent(image: &Image, noise: &Image) -> Image {
    let power = |image: &Image| image.iter().map(|sample| sample.norm_sqr()).sum::<f32>();
    image * 0.5 + noise * (0.75 * power(image) / power(noise)).sqrt()
}

/// Adds the phase of `cycles(row, col)` to `image`.
pub fn turned(image: &Image, cycles: impl Fn(f64, f64) -> f64) -> Image {
    Zip::indexed(image)
        .map_collect(|(row, col), sample| sample * cis(cycles(row as f64, col as f64)))
}

/// Returns the normalised sum of `first x conj(second)`, where `second` has data.
pub fn correlation(first: &Image, second: &Image) -> Complex32 {
    let both = || first.iter().zip(second).filter(|(_, second)| **second != Complex32::ZERO);
    let powers = [
        both().map(|(first, _)| first.norm_sqr()).sum::<f32>(),
        both().map(|(_, second)| second.norm_sqr()).sum(),
    ];
    both().map(|(first, second)| first * second.conj()).sum::<Complex32>()
        / (powers[0].sqrt() * powers[1].sqrt())
}

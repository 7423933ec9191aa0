//! Pilots: interferograms multilooked over 3x3 pixels, in units of their own noise.
//!
//! Each pixel is first divided by the root of its power over the dates, so that no bright one
//! dominates.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::layout::{PATCH, PILOT, margin, region};
use super::pairs::PilotPairs;
use crate::stack::Padded;
use crate::stack::lanes::{Complex, MAX_LANES, Real, splat};
use crate::stack::scatterers::Scatterers;

/// The number of pixels in a pilot.
const LOOKS: usize = PILOT * PILOT;

/// The share of a pilot's coherent power that does not count as noise. The rest keeps the noise of
/// a perfectly coherent pilot above 0.
pub const COHERENT_SHARE: f32 = 0.7;

/// The samples and the pairs that pilots are formed from.
pub struct PilotInput<'a> {
    pub stack: Padded<'a>,
    pub scatterers: &'a Scatterers,
    pub pairs: &'a PilotPairs,
}

impl PilotInput<'_> {
    /// Fills `gains` with the factors that normalise the pixels of the image from `(row, left)`
    /// rightward. They are 0 without data.
    #[inline(always)]
    pub fn gains(&self, (row, left): (isize, isize), gains: &mut [f32]) {
        for (gain, col) in gains.iter_mut().zip(left..) {
            let pixel = (row as usize, col as usize);
            let is_present =
                self.stack.rect.contains(pixel.0, pixel.1) && self.scatterers.has_data_at(pixel);
            *gain = if is_present { self.scatterers.power(pixel).sqrt().recip() } else { 0.0 };
        }
    }

    /// Calls `visit` with the index in `gains` and the normalised sample of each pixel from
    /// `(row, left)` rightward, on one of the pairs' dates. Pixels outside the image are skipped.
    #[inline(always)]
    pub fn for_each_sample(
        &self,
        date: usize,
        (row, left): (isize, isize),
        gains: &[f32],
        mut visit: impl FnMut(usize, Complex32),
    ) {
        let rect = self.stack.rect;
        if !rect.rows().contains(&(row as usize)) {
            return;
        }
        let line = self.stack.line(self.pairs.dates[date], row as usize - rect.top);
        let before = ((rect.left as isize - left).max(0) as usize).min(gains.len());
        let skipped = ((left - rect.left as isize).max(0) as usize).min(line.len());
        for (at, (&sample, &gain)) in (before..).zip(line[skipped..].iter().zip(&gains[before..])) {
            visit(at, if gain > 0.0 { sample * gain } else { Complex32::ZERO });
        }
    }
}

/// Forms a vector of pilots of `pair`.
///
/// In `parts`, each date has a real and an imaginary plane of `plane` samples. `starts` are the
/// indices of the first pilot's pixels in a plane. For incoherent and independent pixels, each part
/// of a pilot has a variance of about 1.
#[inline(always)]
pub fn multilook<S: Simd>(
    simd: S,
    parts: &[f32],
    plane: usize,
    pair: (usize, usize),
    starts: [usize; LOOKS],
) -> Complex<S> {
    let (mut sum, mut power) = (Complex::real(simd, 0.0), splat(simd, 0.0));
    for start in starts {
        let earlier = Complex::load(simd, parts, 2 * pair.0 * plane + start, plane);
        let later = Complex::load(simd, parts, 2 * pair.1 * plane + start, plane);
        let product = later.mul(earlier.conj());
        (sum, power) = (sum.add(product), power + product.norm_sqr());
    }
    let variance = (power - sum.norm_sqr() * (COHERENT_SHARE / LOOKS as f32)) * 0.5;
    sum.scale(variance.simd_gt(f32::MIN_POSITIVE).select(variance.sqrt().recip(), splat(simd, 0.0)))
}

/// The pilots of the regions of some patches. They are 0 where they have no data.
pub struct Pilots {
    /// The first pixel of the first patch.
    corner: (usize, usize),
    /// The first pixel of the first pilot, which may lie outside the image.
    origin: (isize, isize),
    region: Shape,
    pub shape: Shape,
    pub pitch: usize,
    pairs: usize,
    /// The pilots by row, then pair, then real or imaginary part, then column, padded so that a
    /// vector can be loaded at any pilot.
    parts: Vec<f32>,
    /// A flag for each pilot with data, by row and then column.
    has_data: Vec<bool>,
}

impl Pilots {
    /// Makes the pilots for `patches`, which count from the image's corner.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, source: &PilotInput, patches: Rect, window: Shape) -> Self {
        let pixels = patches.times(Shape::square(PATCH));
        let margin = margin(window);
        let Shape { rows, cols } = pixels.shape();
        let shape = Shape::new((rows + 2 * margin.rows) / PILOT, (cols + 2 * margin.cols) / PILOT);
        let pitch = shape.cols.next_multiple_of(MAX_LANES);
        let pairs = source.pairs.pairs.len();
        let mut pilots = Self {
            corner: (pixels.top, pixels.left),
            origin: (
                pixels.top as isize - margin.rows as isize,
                pixels.left as isize - margin.cols as isize,
            ),
            region: region(window),
            shape,
            pitch,
            pairs,
            parts: vec![0.0; shape.rows * 2 * pairs * pitch + MAX_LANES],
            has_data: vec![false; shape.area()],
        };
        fill(simd, source, &mut pilots);
        pilots
    }

    /// Returns the region, in pilots, of a patch that is given in pixels of the image.
    pub fn region(&self, patch: Rect) -> Rect {
        let (top, left) = (patch.top - self.corner.0, patch.left - self.corner.1);
        Rect::at(top / PILOT, left / PILOT, self.region)
    }

    /// Returns the first pixel of a pilot, as (row, column) of the image.
    pub fn first_pixel(&self, row: usize, col: usize) -> (isize, isize) {
        (self.origin.0 + (row * PILOT) as isize, self.origin.1 + (col * PILOT) as isize)
    }

    /// Returns the values from the real parts of one row of `pair` onward.
    #[inline(always)]
    pub fn line(&self, row: usize, pair: usize) -> &[f32] {
        &self.parts[2 * (row * self.pairs + pair) * self.pitch..]
    }

    #[inline(always)]
    pub fn has_data(&self, row: usize, col: usize) -> bool {
        self.has_data[row * self.shape.cols + col]
    }
}

#[simd]
fn fill<S: Simd>(simd: S, source: &PilotInput, pilots: &mut Pilots) {
    let (Shape { rows, cols }, pitch) = (pilots.shape, pilots.pitch);
    let (dates, plane) = (source.pairs.dates.len(), LOOKS * pitch);
    // Each of a pilot's nine pixels gets a row of its own, so that a lane holds a pilot.
    let mut samples = vec![0.0; 2 * dates * plane];
    let (mut gains, mut line) = (vec![0.0; PILOT * cols], vec![Complex32::ZERO; PILOT * cols]);
    for row in 0..rows {
        let (top, left) = pilots.first_pixel(row, 0);
        for down in 0..PILOT {
            let start = (top + down as isize, left);
            source.gains(start, &mut gains);
            for (has_data, gains) in
                pilots.has_data[row * cols..].iter_mut().zip(gains.chunks(PILOT))
            {
                *has_data |= gains.iter().any(|&gain| gain > 0.0);
            }
            line.fill(Complex32::ZERO);
            for (date, planes) in samples.chunks_exact_mut(2 * plane).enumerate() {
                source.for_each_sample(date, start, &gains, |at, sample| line[at] = sample);
                let (re, im) = planes.split_at_mut(plane);
                for across in 0..PILOT {
                    let at = (down * PILOT + across) * pitch;
                    let parts = re[at..].iter_mut().zip(&mut im[at..]);
                    for ((re, im), pixels) in parts.zip(line.as_chunks::<PILOT>().0) {
                        (*re, *im) = (pixels[across].re, pixels[across].im);
                    }
                }
            }
        }
        for col in (0..cols).step_by(Real::<S>::LEN) {
            let starts = std::array::from_fn(|pixel| pixel * pitch + col);
            for (number, &pair) in source.pairs.pairs.iter().enumerate() {
                let at = 2 * (row * pilots.pairs + number) * pitch + col;
                multilook(simd, &samples, plane, pair, starts).store(&mut pilots.parts, at, pitch);
            }
        }
    }
}

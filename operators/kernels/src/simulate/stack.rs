use std::f32::consts::{FRAC_1_SQRT_2, PI};

use ndarray::{Array2, Array3};
use num_complex::Complex32;
use rand::RngExt;
use swathflow_geometry::{Rect, Shape};

use super::fields::fields;
use super::random::{Purpose, generator, normal};

/// Coherence between dates d days apart is `(0.7 - g) exp(-d / 48) + g`, with g set for each field.
const SHORT_TERM_COHERENCE: f32 = 0.7;
const DECAY_DAYS: f32 = 48.0;
const POINT_TARGET_SHARE: f32 = 0.002;

/// A single-look stack of fields that differ in brightness, lasting coherence and motion, with point
/// targets and a subsidence bowl in the middle.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// The whole image's size.
    pub size: Shape,
    /// The number of dates.
    pub dates: usize,
    /// The random seed of the fields and the speckle.
    pub seed: u64,
}

struct Cover {
    amplitude: f32,
    lasting_coherence: f32,
    velocity: f32,
}

impl Stack {
    /// The days between consecutive dates.
    pub const REPEAT_DAYS: u32 = 12;

    /// The radar wavelength in metres: Sentinel-1's C band.
    pub const WAVELENGTH: f64 = 0.05546576;

    fn cover(&self, field: (usize, usize)) -> Cover {
        let mut random = generator(self.seed, Purpose::Cover, field);
        Cover {
            amplitude: 100.0 * random.random_range(-1.5..1.5f32).exp2(),
            lasting_coherence: random.random_range(0.05..0.5),
            velocity: random.random_range(-0.008..0.008),
        }
    }

    /// Returns the true velocity of the pixels `rect`, by (row, column), in metres a year and positive toward the
    /// sensor.
    pub fn velocity(&self, rect: Rect) -> Array2<f32> {
        let Shape { rows, cols } = self.size;
        let width = (rows.min(cols) as f32 / 5.0).max(40.0);
        let fields = fields(self.seed, rect);
        Array2::from_shape_fn(fields.dim(), |(row, col)| {
            let down = (rect.top + row) as f32 - rows as f32 / 2.0;
            let across = (rect.left + col) as f32 - cols as f32 / 2.0;
            self.cover(fields[(row, col)]).velocity
                - 0.05 * (-0.5 * (down.hypot(across) / width).powi(2)).exp()
        })
    }

    /// Returns the true unwrapped phase of `date x conj(first date)`, in radians, for a `velocity` in metres a year.
    pub fn phase(velocity: f32, date: usize) -> f32 {
        let years = (date as u32 * Self::REPEAT_DAYS) as f32 / 365.25;
        4.0 * PI / Self::WAVELENGTH as f32 * velocity * years
    }

    /// Returns the complex samples of the pixels `rect`, by (date, row, column).
    pub fn samples(&self, rect: Rect) -> Array3<Complex32> {
        let mut samples = Array3::zeros((self.dates, rect.shape().rows, rect.shape().cols));
        let velocity = self.velocity(rect);
        let memory = (-(Self::REPEAT_DAYS as f32) / DECAY_DAYS).exp();
        for ((row, col), &field) in fields(self.seed, rect).indexed_iter() {
            let Cover { amplitude, lasting_coherence, .. } = self.cover(field);
            let mut random =
                generator(self.seed, Purpose::Pixel, (rect.top + row, rect.left + col));
            let target = random
                .random_bool(POINT_TARGET_SHARE.into())
                .then(|| Complex32::from_polar(10.0, random.random_range(-PI..PI)));
            let mut speckle =
                || Complex32::new(normal(&mut random), normal(&mut random)) * FRAC_1_SQRT_2;
            let lasting = speckle() * lasting_coherence.sqrt() + target.unwrap_or_default();
            let (mut fading, mut turn) = (speckle(), Complex32::ONE);
            let turn_per_date = Complex32::cis(Self::phase(velocity[(row, col)], 1));
            for date in 0..self.dates {
                let echo = lasting
                    + fading * (SHORT_TERM_COHERENCE - lasting_coherence).sqrt()
                    + speckle() * (1.0 - SHORT_TERM_COHERENCE).sqrt();
                samples[[date, row, col]] = echo * turn * amplitude;
                fading = fading * memory + speckle() * (1.0 - memory * memory).sqrt();
                turn *= turn_per_date;
            }
        }
        samples
    }
}

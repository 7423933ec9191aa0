use std::f64::consts::PI;

use ndarray::{Array2, Array3, Axis};
use num_complex::Complex32;
use swathflow_geometry::Rect;

use super::{Atmosphere, Stack};

impl Stack {
    /// Returns the samples of `rect` seen through an atmosphere and their true unwrapped phases, both as
    /// (date, row, column), and the true [`velocity`](Self::velocity).
    ///
    /// `deviation` is the standard deviation of each date's delay, in metres. A true phase is that of
    /// `date x conj(first date)`, from motion and atmosphere, in radians.
    pub fn observe(
        &self,
        rect: Rect,
        deviation: f64,
    ) -> (Array3<Complex32>, Array3<f32>, Array2<f32>) {
        let deviation = (4.0 * PI / Self::WAVELENGTH * deviation) as f32;
        let atmosphere = Atmosphere { deviation, seed: self.seed };
        let velocity = self.velocity(rect);
        let first = atmosphere.delay(0, rect);
        let mut samples = self.samples(rect);
        let mut phases = Array3::zeros(samples.dim());
        for (date, mut samples) in samples.outer_iter_mut().enumerate() {
            let delay = atmosphere.delay(date, rect);
            samples.zip_mut_with(&delay, |sample, &delay| *sample *= Complex32::cis(-delay));
            let motion = velocity.mapv(|velocity| Self::phase(velocity, date));
            phases.index_axis_mut(Axis(0), date).assign(&(motion - (delay - &first)));
        }
        (samples, phases, velocity)
    }
}

//! The scalar reference for the local amplitude statistics.

use num_complex::Complex64;
use swathflow_geometry::{Rect, Shape};

use super::{DateSubset, Pixel};
use crate::stack::scatterers::{
    DISPERSION_RATIO, LOCAL_RADIUS, MAX_CORRELATION, MAX_DISPERSION, MIN_DISPERSION,
    MIN_STEADY_DATES, POWER_RATIO,
};

impl DateSubset<'_> {
    fn dispersion(&self, pixel: Pixel) -> f64 {
        let amplitudes = ndarray::Array1::from_iter(self.series(pixel).iter().map(|z| z.norm()));
        (amplitudes.std(0.0) / amplitudes.mean().expect("there are dates"))
            .max(MIN_DISPERSION.into())
    }

    pub(super) fn is_target(&self, pixel: Pixel) -> bool {
        let (power, dispersion) = (self.power(pixel), self.dispersion(pixel));
        if dispersion >= MAX_DISPERSION.into() {
            return false;
        }
        let mut others = self.present(pixel, Shape::square(LOCAL_RADIUS));
        others.retain(|&other| other != pixel);
        let share = |holds: &dyn Fn(Pixel) -> bool| {
            others.iter().filter(|&&other| holds(other)).count() as f64 / others.len() as f64
        };
        let is_bright = share(&|other| self.power(other) * f64::from(POWER_RATIO) < power) >= 0.75
            && share(&|other| self.dispersion(other) >= dispersion) >= 0.5;
        let is_steady = self.dates.len() >= MIN_STEADY_DATES
            && share(&|other| self.dispersion(other) * f64::from(DISPERSION_RATIO) > dispersion)
                >= 0.75;
        is_bright || is_steady
    }

    pub(super) fn background(&self, pixel: Pixel) -> f64 {
        let around = self.present(pixel, Shape::square(1));
        let mut powers = Vec::from_iter(around.into_iter().map(|other| self.power(other)));
        powers.resize(9, self.power(pixel));
        powers.sort_by(f64::total_cmp);
        powers[4]
    }

    pub(super) fn pixels_per_look(&self, pixel: Pixel) -> f64 {
        let around = self.around(pixel, Shape::square(LOCAL_RADIUS));
        let firsts = Rect { bottom: around.bottom - 1, right: around.right - 1, ..around };
        let correlation = |(one, other): (Pixel, Pixel)| {
            let products = self.series(one).into_iter().zip(self.series(other));
            products.map(|(one, other)| one * other.conj()).sum::<Complex64>()
                / (self.dates.len() as f64 * (self.power(one) * self.power(other)).sqrt())
        };
        let along = |(down, across): Pixel| {
            let pairs =
                firsts.positions().map(|(row, col)| ((row, col), (row + down, col + across)));
            let with_data =
                pairs.filter(|&(one, other)| self.has_data(one) && self.has_data(other));
            let each = Vec::from_iter(with_data.map(correlation));
            let mean = each.iter().sum::<Complex64>() / each.len().max(1) as f64;
            let next = mean.norm_sqr().min(MAX_CORRELATION.into());
            1.0 + 2.0 * (next + next.powi(4))
        };
        along((0, 1)) * along((1, 0))
    }
}

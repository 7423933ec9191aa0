//! Complex arithmetic with one arc in each lane.

use crate::angle::angle;
use crate::lanes::{LANES, Lanes, lanes};

#[derive(Clone, Copy)]
pub(super) struct Phasors {
    pub re: Lanes,
    pub im: Lanes,
}

impl Phasors {
    pub const ZERO: Self = Self { re: [0.0; LANES], im: [0.0; LANES] };

    #[inline(always)]
    pub fn of(value: impl Fn(usize) -> [f32; 2]) -> Self {
        let mut all = Self::ZERO;
        for lane in 0..LANES {
            [all.re[lane], all.im[lane]] = value(lane);
        }
        all
    }

    #[inline(always)]
    pub fn plus(&self, other: &Self) -> Self {
        Self::of(
            #[inline(always)]
            |lane| [self.re[lane] + other.re[lane], self.im[lane] + other.im[lane]],
        )
    }

    #[inline(always)]
    pub fn times_conjugate(&self, other: &Self) -> Self {
        Self::of(
            #[inline(always)]
            |lane| {
                let (a, b, c, d) = (self.re[lane], self.im[lane], other.re[lane], other.im[lane]);
                [a * c + b * d, b * c - a * d]
            },
        )
    }

    #[inline(always)]
    pub fn angles(&self) -> Lanes {
        lanes!(|lane| angle(self.re[lane], self.im[lane]))
    }

    #[inline(always)]
    pub fn moduli(&self) -> Lanes {
        lanes!(|lane| (self.re[lane] * self.re[lane] + self.im[lane] * self.im[lane]).sqrt())
    }
}

/// Returns the sum of `values`, each multiplied by its unit phasor in `rotations`.
#[inline(always)]
pub(super) fn rotated_sum(values: &[Phasors], rotations: &[[f32; 2]]) -> Phasors {
    let mut sum = Phasors::ZERO;
    for (value, &[cos, sin]) in values.iter().zip(rotations) {
        sum = sum.plus(&Phasors::of(
            #[inline(always)]
            |lane| {
                let (re, im) = (value.re[lane], value.im[lane]);
                [re * cos - im * sin, re * sin + im * cos]
            },
        ));
    }
    sum
}

//! Turbulence: an atmosphere so rough that a large window smooths away more of it than it does noise.
//!
//! A plane is fitted to each pair's pilots. Slopes that change from one short pair to the next are the
//! atmosphere's, and what a window misses of it grows with them and with the window's size. The long pairs
//! tell the noise of linking, which falls with the window's area. The sum of both errors is least for an ellipse.

use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};
use fearless_simd_macros::simd;
use swathflow_geometry::Rect;

use super::edges::Edges;
use super::fringes::{RIM_PHASE, Tensor};
use super::pairs::PilotPairs;
use super::pilots::{PILOT, Pilots};
use crate::stack::lanes::MAX_LANES;

/// Fewer pairs of successive dates cannot tell the atmosphere from motion.
pub const LEAST_PAIRS: usize = 8;

/// The slopes' variance counts from this many of its standard deviations above that of noise.
pub const SIGNIFICANT: f32 = 2.0;

/// Scales the ellipse to the least error under Kolmogorov's spectrum.
pub const BALANCE: f32 = 1.1;

/// Neither axis is taken to be smoother than this share of the other, in variance.
pub const LEAST_SHARE: f32 = 0.25;

/// A plane through the phases of one pair's pilots, in units of the pilots.
#[derive(Clone, Copy)]
struct Plane {
    /// The mean pilot.
    signal: f32,
    /// Down and across. Each has the variance `noise` where the phase is flat.
    slopes: [f32; 2],
    /// The variance of the pilots about the plane.
    noise: f32,
}

/// The state of one region at a time.
pub struct Turbulence<'a> {
    pairs: &'a PilotPairs,
    /// Down and across: each pilot's place from the middle of those with data, as a vector of length 1.
    ramps: [Vec<f32>; 2],
    planes: Vec<Plane>,
}

impl<'a> Turbulence<'a> {
    pub fn new(pairs: &'a PilotPairs, pilots: usize) -> Self {
        let ramp = vec![0.0; pilots.next_multiple_of(MAX_LANES)];
        Self { pairs, ramps: [ramp.clone(), ramp], planes: Vec::new() }
    }

    /// Returns the gradients that would narrow a window as the atmosphere in `region` should, if it is
    /// significant. `edges` holds the region's pilots.
    #[inline(always)]
    pub fn measure<S: Simd>(
        &mut self,
        simd: S,
        pilots: &Pilots,
        region: Rect,
        edges: &Edges,
    ) -> Option<Tensor> {
        let (short, long) = (self.pairs.lags[0].clone(), self.pairs.longest_lag());
        let count = edges.pilots_with_data().filter(|_| short.len() >= LEAST_PAIRS)?;
        let spreads = [0, 1].map(|axis| draw_ramp(pilots, region, axis, &mut self.ramps[axis]));
        if spreads.contains(&0.0) {
            return None;
        }
        fit_planes(simd, edges, short, count, self);
        let variances = [0, 1].map(|axis| slope_variance(&self.planes, axis) / spreads[axis]);
        let floor = LEAST_SHARE * variances[0].max(variances[1]);
        if floor <= 0.0 {
            return None;
        }
        let [down, across] = variances.map(|variance| variance.max(floor));
        fit_planes(simd, edges, long, count, self);
        let noise = sum(&self.planes, |it| it.noise) / sum(&self.planes, |it| it.signal.powi(2));
        let rim = BALANCE * (noise * (down * across).sqrt()).sqrt();
        let factor = (RIM_PHASE / PILOT as f32).powi(2) / rim;
        factor.is_normal().then_some([factor * down, 0.0, factor * across])
    }
}

/// Fills `ramp` along `axis`, of which 0 is down, and returns its squared length before it was scaled.
fn draw_ramp(pilots: &Pilots, region: Rect, axis: usize, ramp: &mut [f32]) -> f32 {
    let places = || {
        region.positions().map(|(row, col)| {
            let place = [row - region.top, col - region.left][axis];
            pilots.has_data(row, col).then_some(place as f32)
        })
    };
    let middle = places().flatten().sum::<f32>() / places().flatten().count() as f32;
    let spread: f32 = places().flatten().map(|place| (place - middle).powi(2)).sum();
    let scale = spread.sqrt().recip();
    for (weight, place) in ramp.iter_mut().zip(places()) {
        *weight = place.map_or(0.0, |place| (place - middle) * scale);
    }
    spread
}

#[simd]
fn fit_planes<S: Simd>(
    simd: S,
    edges: &Edges,
    pairs: Range<usize>,
    count: usize,
    turbulence: &mut Turbulence,
) {
    let Turbulence { ramps: [down, across], planes, .. } = turbulence;
    planes.clear();
    for pair in pairs {
        let ([re, im], mut sums) = (edges.turned(pair), [f32x16::splat(simd, 0.0); 4]);
        // Sixteen at a time on every instruction set, so that the sums have one order.
        for first in (0..down.len()).step_by(MAX_LANES) {
            let piece = |values: &[f32]| f32x16::from_slice(simd, &values[first..][..MAX_LANES]);
            let phases = piece(im);
            sums[0] += piece(re);
            sums[1] += phases * piece(down);
            sums[2] += phases * piece(across);
            sums[3] += phases * phases;
        }
        let slopes = [sums[1].reduce_sum(), sums[2].reduce_sum()];
        let left = sums[3].reduce_sum() - slopes[0].powi(2) - slopes[1].powi(2);
        planes.push(Plane {
            signal: sums[0].reduce_sum() / count as f32,
            slopes,
            noise: left.max(0.0) / (count - 3) as f32,
        });
    }
}

fn sum(planes: &[Plane], term: impl Fn(&Plane) -> f32) -> f32 {
    planes.iter().map(term).sum()
}

/// Returns the variance of the slopes along `axis` in square radians, beyond what noise gives them.
///
/// Their mean is steady motion, and the largest of the rest may be a step. Both are left to the fringes.
fn slope_variance(planes: &[Plane], axis: usize) -> f32 {
    let power = sum(planes, |it| it.signal.powi(2));
    let steady = sum(planes, |it| it.slopes[axis] * it.signal) / power;
    let square = |it: &Plane| (it.slopes[axis] - steady * it.signal).powi(2);
    let squares = sum(planes, square) - planes.iter().map(square).fold(0.0, f32::max);
    let pairs = planes.len() as f32;
    let of_noise = sum(planes, |it| it.noise) * (pairs - 2.0) / pairs;
    (squares - of_noise * (1.0 + SIGNIFICANT * (2.0 / (pairs - 2.0)).sqrt())) / power
}

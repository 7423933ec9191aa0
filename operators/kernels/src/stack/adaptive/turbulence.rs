//! Turbulence: an atmosphere so rough that a large window loses more of it than it removes of
//! noise.
//!
//! A plane is fitted to each pair's pilots. Slopes that change from one short pair to the next are
//! atmospheric, and the error of smoothing over them grows with the window. The long pairs give the
//! noise of linking, which falls with the window's area. The window becomes the ellipse that
//! minimises the sum of both errors.

use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};
use fearless_simd_macros::simd;
use swathflow_geometry::Rect;

use super::edges::Edges;
use super::fringes::{BOUNDARY_PHASE, Tensor};
use super::layout::PILOT;
use super::pairs::PilotPairs;
use super::pilots::Pilots;
use crate::stack::lanes::MAX_LANES;

/// The minimum number of pairs of successive dates. Fewer cannot tell the atmosphere from motion.
pub const MIN_PAIRS: usize = 8;

/// The standard deviations by which the slopes' variance must exceed that of noise.
pub const SLOPE_SIGMAS: f32 = 2.0;

/// The scale of the ellipse that minimises the error under Kolmogorov's spectrum.
pub const BALANCE: f32 = 1.1;

/// The floor on one axis's slope variance, as a share of the other's.
pub const MIN_SHARE: f32 = 0.25;

/// A plane through the phases of one pair's pilots, in units of the pilots.
#[derive(Clone, Copy)]
struct Plane {
    /// The mean pilot.
    signal: f32,
    /// The slopes down and across. Each has the variance `noise` where the phase is flat.
    slopes: [f32; 2],
    /// The variance of the pilots about the plane.
    noise: f32,
}

/// The turbulence test, with scratch space for one region at a time.
pub struct Turbulence<'a> {
    pairs: &'a PilotPairs,
    /// The regressors down and across: each pilot's offset from the centroid of those with data,
    /// normalised to unit length.
    ramps: [Vec<f32>; 2],
    planes: Vec<Plane>,
}

impl<'a> Turbulence<'a> {
    pub fn new(pairs: &'a PilotPairs, pilots: usize) -> Self {
        let ramp = vec![0.0; pilots.next_multiple_of(MAX_LANES)];
        Self { pairs, ramps: [ramp.clone(), ramp], planes: Vec::new() }
    }

    /// Returns the structure tensor that narrows a window to suit the atmosphere in `region`, if
    /// that is significant. `edges` must hold the region's pilots.
    #[inline(always)]
    pub fn measure<S: Simd>(
        &mut self,
        simd: S,
        pilots: &Pilots,
        region: Rect,
        edges: &Edges,
    ) -> Option<Tensor> {
        let (short, long) = (self.pairs.lags[0].clone(), self.pairs.longest_lag());
        let count = edges.pilots_with_data().filter(|_| short.len() >= MIN_PAIRS)?;
        let spreads = [0, 1].map(|axis| draw_ramp(pilots, region, axis, &mut self.ramps[axis]));
        if spreads.contains(&0.0) {
            return None;
        }
        fit_planes(simd, edges, short, count, self);
        let variances = [0, 1].map(|axis| slope_variance(&self.planes, axis) / spreads[axis]);
        let floor = MIN_SHARE * variances[0].max(variances[1]);
        if floor <= 0.0 {
            return None;
        }
        let [down, across] = variances.map(|variance| variance.max(floor));
        fit_planes(simd, edges, long, count, self);
        let noise =
            sum(&self.planes, |fit| fit.noise) / sum(&self.planes, |fit| fit.signal.powi(2));
        let boundary = BALANCE * (noise * (down * across).sqrt()).sqrt();
        let factor = (BOUNDARY_PHASE / PILOT as f32).powi(2) / boundary;
        factor.is_normal().then_some([factor * down, 0.0, factor * across])
    }
}

/// Fills the regressor `ramp` for `axis`, where 0 is down, and returns its squared length from
/// before it was normalised.
fn draw_ramp(pilots: &Pilots, region: Rect, axis: usize, ramp: &mut [f32]) -> f32 {
    let indices = || {
        region.positions().map(|(row, col)| {
            let index = [row - region.top, col - region.left][axis];
            pilots.has_data(row, col).then_some(index as f32)
        })
    };
    let middle = indices().flatten().sum::<f32>() / indices().flatten().count() as f32;
    let spread: f32 = indices().flatten().map(|index| (index - middle).powi(2)).sum();
    let scale = spread.sqrt().recip();
    for (weight, index) in ramp.iter_mut().zip(indices()) {
        *weight = index.map_or(0.0, |index| (index - middle) * scale);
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
        let [re, im] = edges.rotated(pair);
        let mut sums = [f32x16::splat(simd, 0.0); 4];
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
    let power = sum(planes, |fit| fit.signal.powi(2));
    let steady = sum(planes, |fit| fit.slopes[axis] * fit.signal) / power;
    let square = |fit: &Plane| (fit.slopes[axis] - steady * fit.signal).powi(2);
    let squares = sum(planes, square) - planes.iter().map(square).fold(0.0, f32::max);
    let pairs = planes.len() as f32;
    let of_noise = sum(planes, |fit| fit.noise) * (pairs - 2.0) / pairs;
    (squares - of_noise * (1.0 + SLOPE_SIGMAS * (2.0 / (pairs - 2.0)).sqrt())) / power
}

//! Fringes: smooth gradients of phase, which narrow a window to an ellipse along them.
//!
//! A gradient is the phase of the products of adjacent pilots, summed over a pool of pairs and over a
//! quarter of the region. The four quarters' gradients give a structure tensor, so fringes that curve, and
//! the bottom of a bowl, narrow the window both ways. The ellipse is centred, so a plane leaves no bias.

use std::f32::consts::{PI, TAU};

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::layout::{PILOT, around_centre};
use super::pairs::{PilotPairs, Pool};
use super::pilots::{PilotInput, Pilots};
use crate::angle::angle;
use crate::set_bits;
use crate::stack::lanes::{Complex, MAX_LANES, Real, splat, transpose};

/// The chi-square that the quarters' sums must reach for a pool to count as coherent.
pub const MIN_COHERENT: f32 = 48.0;
/// The chi-square of the departure from zero phase that is significant over the whole region.
pub const MIN_WHOLE: f32 = 23.0;
/// The chi-square of that departure that is significant quarter by quarter.
pub const MIN_QUARTERS: f32 = 33.0;

/// The minimum number of products of adjacent pilots in a region that is tested.
pub const MIN_PRODUCTS: usize = 24;

/// The degrees of freedom that the noise estimate loses: 16 for the quarters' means, and the rest
/// because few products can understate the noise.
pub const LOST_FREEDOM: usize = 36;

/// The floor on the scatter, as a share of the products' power, so that rounding never passes for
/// the noise level.
pub const MIN_SCATTER: f32 = 1e-4;

/// The phase at the ellipse's boundary, in radians from that at its centre.
pub const BOUNDARY_PHASE: f32 = 1.3;

/// The minimum area of an ellipse, in pixels. Below it, speckle costs more than fringes do.
pub const MIN_AREA: f32 = 32.0;

/// The share of the squared gradient that counts in every direction. It bounds an ellipse's length.
pub const ISOTROPIC_SHARE: f32 = 0.05;

/// The phase between adjacent pilots, in radians, from which aliasing is suspected. The gradient is
/// then also measured between adjacent pixels.
pub const SUSPECT_PHASE: f32 = 1.0;
/// The opposite phase between adjacent pixels, in radians, that confirms aliasing.
pub const CONTRARY_PHASE: f32 = 0.5;

/// A structure tensor: the mean outer product of gradients in radians a pixel, as `down^2`,
/// `down across` and `across^2`.
pub type Tensor = [f32; 3];

/// The offsets `(down, across)` with `tensor . (down^2, 2 down across, across^2) <= limit`.
#[derive(Clone, Copy)]
pub struct Ellipse {
    tensor: Tensor,
    limit: f32,
}

impl Ellipse {
    /// Fits an ellipse to the sum of `tensors`. Without any, it holds every offset.
    pub fn new(tensors: impl Iterator<Item = Tensor>) -> Self {
        let [down, both, across] =
            tensors.fold([0.0; 3], |sum, tensor| std::array::from_fn(|at| sum[at] + tensor[at]));
        let isotropic = ISOTROPIC_SHARE * (down + across);
        let tensor = [down + isotropic, both, across + isotropic];
        let determinant = (tensor[0] * tensor[2] - both * both).max(0.0);
        Self { tensor, limit: (MIN_AREA / PI * determinant.sqrt()).max(BOUNDARY_PHASE.powi(2)) }
    }

    /// Sets the bits of the `rows` of `window` that are inside, or in the centre's own pilot.
    #[inline(always)]
    pub fn draw(&self, window: Shape, rows: &mut [u64]) {
        let [down, both, across] = self.tensor;
        for (row, bits) in rows.iter_mut().enumerate() {
            let y = row as f32 - (window.rows / 2) as f32;
            *bits = around_centre(window, PILOT / 2, row);
            for col in 0..window.cols {
                let x = col as f32 - (window.cols / 2) as f32;
                let is_inside = down * y * y + 2.0 * both * y * x + across * x * x <= self.limit;
                *bits |= u64::from(is_inside) << col;
            }
        }
    }
}

/// Returns the four quarters of the pilots of `region` that have a next one along `axis`, where 0
/// is down and 1 is across.
pub fn quarters(region: Rect, axis: usize) -> [Rect; 4] {
    let Rect { top, left, .. } = region;
    let (bottom, right) = (region.bottom + axis - 1, region.right - axis);
    let (middle, centre) = ((top + bottom) / 2, (left + right) / 2);
    let row_of_two = |top, bottom| {
        [(left, centre), (centre, right)].map(|(left, right)| Rect { top, left, bottom, right })
    };
    let ([a, b], [c, d]) = (row_of_two(top, middle), row_of_two(middle, bottom));
    [a, b, c, d]
}

/// The products `next x conj(pilot)`, summed over each pool.
pub struct Gradients {
    cols: usize,
    /// The number of pools, padded to whole vectors.
    width: usize,
    /// The products by pilot, then axis, then real or imaginary part, then pool.
    parts: Vec<f32>,
}

impl Gradients {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, pilots: &Pilots, pairs: &PilotPairs) -> Self {
        let width = pairs.pools.len().next_multiple_of(MAX_LANES);
        let parts = vec![0.0; pilots.shape.area() * 4 * width];
        let mut gradients = Self { cols: pilots.shape.cols, width, parts };
        fill(simd, pilots, pairs, &mut gradients);
        gradients
    }

    #[inline(always)]
    fn start(&self, row: usize, col: usize, axis: usize) -> usize {
        ((row * self.cols + col) * 2 + axis) * 2 * self.width
    }

    /// Returns the structure tensor of the steepest pool with significant fringes in `region`, if
    /// any.
    #[inline(always)]
    pub fn fringes<S: Simd>(
        &self,
        simd: S,
        source: &PilotInput,
        pilots: &Pilots,
        region: Rect,
    ) -> Option<Tensor> {
        let (pool, mut phases) = steepest(simd, self, pilots, &source.pairs.pools, region)?;
        if phases.iter().any(|axis| mean(*axis).abs() > SUSPECT_PHASE) && pool.scale == 1.0 {
            let between_pixels = pixel_gradient(source, pool, pilots, region);
            for (axis, hint) in phases.iter_mut().zip(between_pixels) {
                let measured = mean(*axis);
                if measured.abs() > SUSPECT_PHASE && hint * measured.signum() < -CONTRARY_PHASE {
                    *axis = axis.map(|phase| phase - TAU * measured.signum());
                }
            }
        }
        Some(tensor(phases, pool.scale))
    }
}

/// The phase from one pilot to the next in radians, by axis and then quarter.
type Phases = [[f32; 4]; 2];

#[inline(always)]
fn mean([a, b, c, d]: [f32; 4]) -> f32 {
    (a + b + c + d) / 4.0
}

#[inline(always)]
fn tensor([down, across]: Phases, scale: f32) -> Tensor {
    let factor = (scale / PILOT as f32).powi(2);
    [(down, down), (down, across), (across, across)]
        .map(|(one, other)| factor * mean(std::array::from_fn(|at| one[at] * other[at])))
}

#[simd]
fn fill<S: Simd>(simd: S, pilots: &Pilots, pairs: &PilotPairs, gradients: &mut Gradients) {
    let Shape { rows, cols } = pilots.shape;
    let lanes = Real::<S>::LEN;
    let width = gradients.width;
    let zero = Complex::real(simd, 0.0);
    let mut products = vec![zero; pairs.pairs.len()];
    for (row, axis) in (0..rows).flat_map(|row| [(row, 0), (row, 1)]) {
        let next_row = row + 1 - axis;
        for col in (0..cols).step_by(lanes).filter(|_| next_row < rows) {
            for (pair, product) in products.iter_mut().enumerate() {
                let own = Complex::load(simd, pilots.line(row, pair), col, pilots.pitch);
                let next =
                    Complex::load(simd, pilots.line(next_row, pair), col + axis, pilots.pitch);
                *product = next.mul(own.conj());
            }
            for (first, pools) in (0..).step_by(lanes).zip(pairs.pools.chunks(lanes)) {
                let (mut re, mut im) = ([zero.re; MAX_LANES], [zero.im; MAX_LANES]);
                for (at, pool) in pools.iter().enumerate() {
                    let mut sum = zero;
                    for &pair in &pool.pairs {
                        sum = sum.add(products[pair]);
                    }
                    (re[at], im[at]) = (sum.re, sum.im);
                }
                let (re, im) = (transpose::<S>(re), transpose::<S>(im));
                for lane in 0..lanes.min(cols - col) {
                    let at = gradients.start(row, col + lane, axis) + first;
                    let sums = Complex::<S> { re: re[lane], im: im[lane] };
                    sums.store(&mut gradients.parts, at, width);
                }
            }
        }
    }
}

/// Returns the squared distance from the positive real axis.
#[inline(always)]
fn departure<S: Simd>(sum: Complex<S>) -> Real<S> {
    Complex::<S> { re: sum.re.min(0.0), im: sum.im }.norm_sqr()
}

/// Tests each pool for fringes in `region`, and returns the steepest that passes, with its phases.
#[simd]
fn steepest<'a, S: Simd>(
    simd: S,
    gradients: &Gradients,
    pilots: &Pilots,
    pools: &'a [Pool],
    region: Rect,
) -> Option<(&'a Pool, Phases)> {
    let zero = Complex::real(simd, 0.0);
    let lanes = Real::<S>::LEN;
    let quarters = [quarters(region, 0), quarters(region, 1)];
    let counts: [[usize; 4]; 2] = std::array::from_fn(|axis| {
        let has_product = |&(row, col): &(usize, usize)| {
            pilots.has_data(row, col) && pilots.has_data(row + 1 - axis, col + axis)
        };
        quarters[axis].map(|quarter| quarter.positions().filter(has_product).count())
    });
    let products: usize = counts.as_flattened().iter().sum();
    if products < MIN_PRODUCTS {
        return None;
    }
    let (mut found, mut steepest) = (None, 0.0);
    for (first, pools) in (0..).step_by(lanes).zip(pools.chunks(lanes)) {
        let (mut sums, mut totals) = ([[zero; 4]; 2], [zero; 2]);
        let [mut power, mut coherent, mut of_whole] = [zero.re; 3];
        for axis in 0..2 {
            for (at, quarter) in quarters[axis].iter().enumerate() {
                let mut sum = zero;
                for row in quarter.rows() {
                    for col in quarter.cols() {
                        let start = gradients.start(row, col, axis) + first;
                        let product = Complex::load(simd, &gradients.parts, start, gradients.width);
                        (sum, power) = (sum.add(product), power + product.norm_sqr());
                    }
                }
                coherent += sum.norm_sqr() / counts[axis][at].max(1) as f32;
                (sums[axis][at], totals[axis]) = (sum, totals[axis].add(sum));
            }
            of_whole += departure(totals[axis]) / counts[axis].iter().sum::<usize>().max(1) as f32;
        }
        // The scatter within the eight quarters is the noise.
        let scatter = (power - coherent).max(power * MIN_SCATTER);
        let variance = scatter / (2 * products - LOST_FREEDOM) as f32;
        let mut of_quarters = zero.re;
        for (sum, &count) in sums.as_flattened().iter().zip(counts.as_flattened()) {
            // Noise gives half of all sums a negative real part, so that counts only beyond one
            // deviation.
            let count = count.max(1) as f32;
            of_quarters +=
                departure(Complex::<S> { re: sum.re + (variance * count).sqrt(), ..*sum }) / count;
        }
        let significance = (of_whole / MIN_WHOLE).max(of_quarters / MIN_QUARTERS) / variance;
        let passes =
            coherent.simd_gt(variance * MIN_COHERENT) & significance.simd_gt(splat(simd, 1.0));
        for lane in set_bits(passes.to_bitmask()) {
            let at_lane =
                |sum: Complex<S>| Complex32::new(sum.re.as_slice()[lane], sum.im.as_slice()[lane]);
            let phases: Phases = std::array::from_fn(|axis| {
                let total = at_lane(totals[axis]);
                let relative = sums[axis].map(|sum| at_lane(sum) * total.conj());
                relative.map(|z| angle(total.re, total.im) + angle(z.re, z.im))
            });
            let [down, _, across] = tensor(phases, pools[lane].scale);
            // A pool that only just passes owes some of its gradient to noise.
            let steepness = (down + across) * (1.0 - 0.5 / significance.as_slice()[lane]);
            if steepness > steepest {
                (found, steepest) = (Some((&pools[lane], phases)), steepness);
            }
        }
    }
    found
}

/// Measures the phase from one pixel of `region` to the next in `pool`'s pairs: down and across, in
/// radians.
fn pixel_gradient(source: &PilotInput, pool: &Pool, pilots: &Pilots, region: Rect) -> [f32; 2] {
    let (top, left) = pilots.first_pixel(region.top, region.left);
    let Shape { rows, cols } = region.shape().times(Shape::square(PILOT));
    let mut gains = vec![0.0; rows * cols];
    for (row, gains) in (top..).zip(gains.chunks_exact_mut(cols)) {
        source.gains((row, left), gains);
    }
    let (mut sums, mut products) = ([Complex32::ZERO; 2], vec![Complex32::ZERO; rows * cols]);
    for &(earlier, later) in pool.pairs.iter().map(|&pair| &source.pairs.pairs[pair]) {
        for ((row, gains), line) in (top..).zip(gains.chunks(cols)).zip(products.chunks_mut(cols)) {
            source.for_each_sample(later, (row, left), gains, |at, sample| line[at] = sample);
            source.for_each_sample(earlier, (row, left), gains, |at, z| line[at] *= z.conj());
        }
        for (above, line) in products.chunks(cols).zip(products.chunks(cols).skip(1)) {
            for col in 1..cols {
                sums[0] += line[col] * above[col].conj();
                sums[1] += line[col] * line[col - 1].conj();
            }
        }
    }
    sums.map(|sum| angle(sum.re, sum.im))
}

//! The compressed SLC of the sequential estimator (Ansari et al. 2017): the mean of earlier dates,
//! each with its linked phase removed.
//!
//! A pixel compresses its whole window with its own phases. So it needs no neighbour's result, and
//! the halo is the same for any number of ministacks.

use fearless_simd::{Simd, f32x16, mask32x16, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Complex, MAX_LANES, Real, splat};
use super::pixel_vector::PixelVector;

/// The real and imaginary parts of sixteen pixels of a window's row. The width is the same on every
/// instruction set, so that sums have one order.
type Piece<S> = [f32x16<S>; 2];

/// The compressed SLC's row of the covariance matrix, for one vector of pixels.
pub(super) struct Compressed<S: Simd> {
    /// The compressed SLC's power, summed over each pixel's mask.
    pub power: Real<S>,
    /// The sum of `date x conj(compressed)`, for each of the block's dates that is not compressed.
    pub products: Vec<Complex<S>>,
    /// Scratch space for one compressed window, with each piece's index in the block's `parts`.
    window: Vec<(usize, Piece<S>)>,
}

impl<S: Simd> Compressed<S> {
    pub fn new(simd: S, dates: usize) -> Self {
        let products = vec![Complex::real(simd, 0.0); dates];
        Self { power: splat(simd, 0.0), products, window: Vec::new() }
    }
}

/// The sum of `one x conj(other)`, in four independent accumulators.
struct Products<S: Simd>([f32x16<S>; 4]);

impl<S: Simd> Products<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([f32x16::splat(simd, 0.0); 4])
    }

    #[inline(always)]
    fn add(&mut self, one: Piece<S>, other: Piece<S>) {
        for (at, sum) in self.0.iter_mut().enumerate() {
            *sum = one[at / 2].mul_add_precise(other[at % 2], *sum);
        }
    }

    #[inline(always)]
    fn total(self) -> Piece<S> {
        [self.0[0] + self.0[3], self.0[2] - self.0[1]]
    }
}

/// Loads the samples whose real parts start at `at`.
#[inline(always)]
fn piece<S: Simd>(simd: S, parts: &[f32], at: usize, pitch: usize) -> Piece<S> {
    let both = &parts[at..at + pitch + MAX_LANES];
    [f32x16::from_slice(simd, &both[..MAX_LANES]), f32x16::from_slice(simd, &both[pitch..])]
}

/// Compresses the block's first dates, whose linked `phases` at `pixels` are known, and sums the
/// result's products with the other dates.
#[simd]
pub(super) fn compress<S: Simd>(
    simd: S,
    pixels: &PixelVector<S>,
    phases: &[Complex<S>],
    compressed: &mut Compressed<S>,
) {
    let Compressed { power, products, window } = compressed;
    let block = pixels.block;
    let zero = f32x16::splat(simd, 0.0);
    let parts = &block.parts[..];
    let pitch = block.pitch;
    let share = (phases.len() as f32).recip();
    for (lane, cell) in (pixels.first..).take(pixels.indices.len()).enumerate() {
        let (top, left) = block.corners[cell];
        let mut powers = Products::new(simd);
        window.clear();
        for (row, mask) in (top..).zip(pixels.neighbours.mask(cell)) {
            for col in (0..u64::BITS as usize).step_by(MAX_LANES) {
                let bits = mask >> col & 0xffff;
                let start = block.index_of(row, left + col);
                if bits == 0 {
                    continue;
                }
                let mut sum = Products::new(simd);
                for (date, phase) in phases.iter().enumerate() {
                    let (re, im) = (phase.re.as_slice()[lane], phase.im.as_slice()[lane]);
                    let phase = [f32x16::splat(simd, re), f32x16::splat(simd, im)];
                    sum.add(piece(simd, parts, start + 2 * date * pitch, pitch), phase);
                }
                let kept = mask32x16::from_bitmask(simd, bits);
                let [re, im] = sum.total();
                let mean = [kept.select(re * share, zero), kept.select(im * share, zero)];
                powers.add(mean, mean);
                window.push((start, mean));
            }
        }
        power.as_mut_slice()[lane] = powers.total()[0].reduce_sum();
        for (date, product) in (phases.len()..).zip(products.iter_mut()) {
            let mut sum = Products::new(simd);
            for &(start, mean) in window.iter() {
                sum.add(piece(simd, parts, start + 2 * date * pitch, pitch), mean);
            }
            let [re, im] = sum.total();
            product.re.as_mut_slice()[lane] = re.reduce_sum();
            product.im.as_mut_slice()[lane] = im.reduce_sum();
        }
    }
}

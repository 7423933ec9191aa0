//! Edges: discontinuities of motion within a window, as across a fault or beside a landslide.
//!
//! Each pair's common phase is removed from a region's pilots. Each pair is then a *channel*, and
//! so is the sum over the pairs of each lag, in which steady motion adds up. A channel is
//! significant if its phases scatter by more than noise. In those channels, each pixel compares its
//! own pilot with every pilot of the region.

use fearless_simd::{Simd, f32x16, prelude::*};
use fearless_simd_macros::simd;
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::layout::{PATCH, PILOT, margin, region};
use super::pairs::PilotPairs;
use super::pilots::{PilotInput, Pilots, multilook};
use crate::stack::lanes::{Complex, MAX_LANES, Real, load, splat};

/// The minimum number of pilots with data in a region that is tested.
pub const MIN_PILOTS: usize = 12;

/// The share of its pixels' correlation with all their neighbours that falls within a pilot.
pub const CORRELATED_SHARE: f32 = 0.6;

/// The distance below zero, in noise deviations, from which a pilot's real part adds to the
/// scatter.
pub const OPPOSED: f32 = 0.5;

/// The variance of phase, in square radians, that is tolerated like noise. Every window spans so
/// much atmosphere.
pub const TOLERANCE: f32 = 0.1;

/// The scatter above noise, in standard deviations, from which a channel is significant.
pub const SCATTER_SIGMAS: f32 = 3.0;
/// The excess over [`SCATTER_SIGMAS`] at which a channel gets half the full weight.
pub const HALF_WEIGHT: f32 = 4.0;
/// The sum of the channels' excesses from which a region has edges.
pub const MIN_EXCESS: f32 = 4.0;

/// The difference from a pixel's own pilot, in standard deviations, from which a pilot is cut off.
pub const CUT_SIGMAS: f32 = 2.5;

/// The edge, in pixels, of a patch with the margin that the pilots centred on its pixels cover.
const SIDE: usize = PATCH + PILOT - 1;
/// The length of a plane of such pilots: rows of [`SIDE`], padded to whole vectors.
const OWN: usize = (PATCH * SIDE).next_multiple_of(MAX_LANES);
/// The length of a plane of their samples.
const OWN_PLANE: usize = OWN + (PILOT - 1) * (SIDE + 1);

/// The spread of one channel's pilots about their common phase, in units of a pilot's noise.
#[derive(Clone, Copy, Default)]
struct Scatter {
    measured: f32,
    /// The variance that [`TOLERANCE`] allows on top of noise.
    tolerated: f32,
}

/// The edge test, with scratch space for one region at a time.
pub struct Edges<'a> {
    pairs: &'a PilotPairs,
    window: Shape,
    region: Shape,
    /// The number of pilots in a region, padded to whole vectors.
    width: usize,
    /// The number of pilots with data.
    count: usize,
    /// The pilots by channel, then real or imaginary part, then pilot. The pairs come before the
    /// lags.
    channels: Vec<f32>,
    /// The unit phasor that removes each pair's common phase.
    rotations: Vec<Complex32>,
    /// The spread of each channel's pilots.
    scatters: Vec<Scatter>,
    /// The significant channels, each with its weight divided by its variance.
    significant: Vec<(usize, f32)>,
    /// The weighted distance at which a pilot is cut off.
    limit: f32,
    /// The samples around the patch, by date and then real or imaginary part.
    samples: Vec<f32>,
    /// The pilots that are centred on the patch's pixels, laid out like `channels`.
    own: Vec<f32>,
    /// A flag for each pilot that the current pixel keeps.
    kept: Vec<bool>,
}

impl<'a> Edges<'a> {
    pub fn new(pairs: &'a PilotPairs, window: Shape) -> Self {
        let region = region(window);
        let channels = pairs.pairs.len() + pairs.lags.len();
        let width = region.area().next_multiple_of(MAX_LANES);
        Self {
            pairs,
            window,
            region,
            width,
            count: 0,
            channels: vec![0.0; 2 * channels * width + MAX_LANES],
            rotations: vec![Complex32::ZERO; pairs.pairs.len()],
            scatters: vec![Scatter::default(); channels],
            significant: Vec::new(),
            limit: 0.0,
            samples: vec![0.0; 2 * pairs.dates.len() * OWN_PLANE],
            own: vec![0.0; 2 * channels * OWN],
            kept: vec![true; width],
        }
    }

    /// Loads the pilots of `region`, and tells whether they show edges.
    #[inline(always)]
    pub fn detect<S: Simd>(
        &mut self,
        simd: S,
        pilots: &Pilots,
        region: Rect,
        pixels_per_look: f32,
    ) -> bool {
        self.count = region.positions().filter(|&(row, col)| pilots.has_data(row, col)).count();
        let Some(count) = self.pilots_with_data() else { return false };
        measure(simd, pilots, region, count as f32, self);
        // The shortest pairs give the noise level. The largest is left out, as it may hold a step.
        let shortest = self.scatters[self.pairs.lags[0].clone()].iter().map(|pair| pair.measured);
        let others = (shortest.len() - 1).max(1) as f32;
        let measured = (shortest.clone().sum::<f32>() - shortest.fold(0.0, f32::max)) / others;
        let noise = measured.max(1.0 + CORRELATED_SHARE * (pixels_per_look - 1.0));
        let deviations = ((count - 1) as f32 / 2.0).sqrt();
        let [mut excesses, mut weights, mut squares] = [0.0; 3];
        self.significant.clear();
        for (channel, &Scatter { measured, tolerated }) in self.scatters.iter().enumerate() {
            let excess = (measured / (noise + tolerated) - 1.0) * deviations - SCATTER_SIGMAS;
            if excess > 0.0 {
                let weight = excess / (excess + HALF_WEIGHT);
                (excesses, weights) = (excesses + excess, weights + weight);
                squares += weight * weight;
                self.significant.push((channel, weight / (noise + tolerated)));
            }
        }
        self.limit = weights + CUT_SIGMAS * (2.0 * squares).sqrt();
        excesses > MIN_EXCESS
    }

    /// Returns the number of the region's pilots with data, if they are enough for a test.
    pub fn pilots_with_data(&self) -> Option<usize> {
        Some(self.count).filter(|&count| count >= MIN_PILOTS)
    }

    /// Returns the real and imaginary parts of the region's pilots of `pair`, less their common
    /// phase.
    #[inline(always)]
    pub fn rotated(&self, pair: usize) -> [&[f32]; 2] {
        [0, 1].map(|part| &self.channels[(2 * pair + part) * self.width..][..self.width])
    }

    /// Makes the pilots that are centred on the pixels of `patch`, whose region has edges.
    #[inline(always)]
    pub fn load_own_pilots<S: Simd>(&mut self, simd: S, source: &PilotInput, patch: Rect) {
        load_own_pilots(simd, source, patch, self);
    }

    /// Clears the bits of the window's `rows` whose pilots differ from that of a `pixel` of the patch.
    /// Pixels beyond the region go with the nearest pilot.
    #[inline(always)]
    pub fn cut<S: Simd>(&mut self, simd: S, pixel: (usize, usize), rows: &mut [u64]) {
        compare(simd, pixel.0 * SIDE + pixel.1, self);
        let (window, region, margin) = (self.window, self.region, margin(self.window));
        // Rows and columns count from two pilots before the region, where no window reaches.
        let top = PATCH + margin.rows + pixel.0 - window.rows / 2;
        let left = PATCH + margin.cols + pixel.1 - window.cols / 2;
        let mut drawn = usize::MAX;
        let mut bits = 0;
        for (row, mask) in (top..).zip(rows) {
            let pilot_row = (row.saturating_sub(PATCH) / PILOT).min(region.rows - 1);
            if std::mem::replace(&mut drawn, pilot_row) != pilot_row {
                let kept = &self.kept[pilot_row * region.cols..][..region.cols];
                let mut wide = if kept[region.cols - 1] { u128::MAX } else { 0 };
                for &is_kept in kept.iter().rev().chain([&kept[0]; PATCH / PILOT]) {
                    wide = wide << PILOT | (u128::from(is_kept) * ((1 << PILOT) - 1));
                }
                bits = (wide >> left) as u64;
            }
            *mask &= bits;
        }
    }
}

/// Sums `values` sixteen at a time on every instruction set, so that sums have one order.
#[inline(always)]
fn total<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for piece in values.chunks_exact(MAX_LANES) {
        sum += f32x16::from_slice(simd, piece);
    }
    sum.reduce_sum()
}

/// Sums the squared distances of a channel's pilots from the positive real axis.
#[inline(always)]
fn scatter<S: Simd>(simd: S, re: &[f32], im: &[f32]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (re, im) in re.chunks_exact(MAX_LANES).zip(im.chunks_exact(MAX_LANES)) {
        let behind = (f32x16::from_slice(simd, re) + OPPOSED).min(0.0);
        let across = f32x16::from_slice(simd, im);
        sum += across * across + behind * behind;
    }
    sum.reduce_sum()
}

#[inline(always)]
fn splat_complex<S: Simd>(simd: S, value: Complex32) -> Complex<S> {
    Complex { re: splat(simd, value.re), im: splat(simd, value.im) }
}

/// Removes the common phase from each pair's channel, and sums the pairs into the lags' channels.
/// Each channel has a real and an imaginary plane of `width` values.
#[inline(always)]
fn rotate_and_sum<S: Simd>(
    simd: S,
    pairs: &PilotPairs,
    rotations: &[Complex32],
    channels: &mut [f32],
    width: usize,
) {
    for (channel, lag) in (rotations.len()..).zip(&pairs.lags) {
        for first in (0..width).step_by(Real::<S>::LEN) {
            let mut sum = Complex::real(simd, 0.0);
            for pair in lag.clone() {
                let at = 2 * pair * width + first;
                let rotated = Complex::load(simd, channels, at, width)
                    .mul(splat_complex(simd, rotations[pair]));
                rotated.store(channels, at, width);
                sum = sum.add(rotated);
            }
            let scaled = sum.scale(splat(simd, (lag.len() as f32).sqrt().recip()));
            scaled.store(channels, 2 * channel * width + first, width);
        }
    }
}

/// Fills the channels from the pilots of `region`, of which `count` have data, and measures their
/// scatter.
#[simd]
fn measure<S: Simd>(simd: S, pilots: &Pilots, region: Rect, count: f32, edges: &mut Edges) {
    let Edges { pairs, width, channels, rotations, scatters, .. } = edges;
    let width = *width;
    let cols = region.shape().cols;
    let lanes = Real::<S>::LEN;
    for pair in 0..rotations.len() {
        for part in 0..2 {
            // Whole vectors are copied. The next row overwrites what spills past the end of this
            // one.
            let plane = &mut channels[(2 * pair + part) * width..];
            for (start, row) in (0..).step_by(cols).zip(region.rows()) {
                let line = &pilots.line(row, pair)[part * pilots.pitch + region.left..];
                for col in (0..cols).step_by(lanes) {
                    load(simd, line, col).store_slice(&mut plane[start + col..][..lanes]);
                }
            }
            plane[region.area()..width].iter_mut().for_each(|padding| *padding = 0.0);
        }
    }
    for ((rotation, planes), to) in
        rotations.iter_mut().zip(channels.chunks(2 * width)).zip(&mut *scatters)
    {
        let sum = Complex32::new(total(simd, &planes[..width]), total(simd, &planes[width..]));
        let power = sum.norm_sqr();
        *rotation = if power.is_normal() { sum.conj() / power.sqrt() } else { Complex32::ONE };
        to.tolerated = TOLERANCE * power / (count * count);
    }
    rotate_and_sum(simd, pairs, rotations, channels, width);
    for (channel, (planes, to)) in channels.chunks(2 * width).zip(scatters).enumerate() {
        let (re, im) = planes.split_at(width);
        to.measured = scatter(simd, re, im) / (count - 1.0);
        if let Some(lag) = channel.checked_sub(rotations.len()) {
            let mean = total(simd, re) / count;
            to.tolerated = TOLERANCE * mean * mean / pairs.lags[lag].len() as f32;
        }
    }
}

#[simd]
fn load_own_pilots<S: Simd>(simd: S, source: &PilotInput, patch: Rect, edges: &mut Edges) {
    let Edges { pairs, rotations, samples, own, .. } = edges;
    samples.fill(0.0);
    for row in 0..SIDE {
        let start = ((patch.top + row) as isize - 1, patch.left as isize - 1);
        let mut gains = [0.0; SIDE];
        source.gains(start, &mut gains);
        for (date, planes) in samples.chunks_exact_mut(2 * OWN_PLANE).enumerate() {
            let (re, im) = planes[row * SIDE..].split_at_mut(OWN_PLANE);
            source.for_each_sample(date, start, &gains, |at, z| (re[at], im[at]) = (z.re, z.im));
        }
    }
    for (number, &pair) in pairs.pairs.iter().enumerate() {
        for first in (0..OWN).step_by(Real::<S>::LEN) {
            let starts = std::array::from_fn(|pixel| first + pixel / PILOT * SIDE + pixel % PILOT);
            let pilots = multilook(simd, samples, OWN_PLANE, pair, starts);
            pilots.store(own, 2 * number * OWN + first, OWN);
        }
    }
    rotate_and_sum(simd, pairs, rotations, own, OWN);
}

/// Marks the region's pilots that agree with the one centred on the pixel at `index`.
///
/// The distance between two pilots is their least squared distance from one ray. For equal phases
/// it is about 1 at any coherence, so pure noise is never cut off. Opposed pilots get an extra
/// penalty.
#[simd]
fn compare<S: Simd>(simd: S, index: usize, edges: &mut Edges) {
    let Edges { width, channels, significant, limit, own, kept, .. } = edges;
    for (first, kept) in (0..).step_by(Real::<S>::LEN).zip(kept.chunks_exact_mut(Real::<S>::LEN)) {
        let mut sum = splat(simd, 0.0);
        for &(channel, weight) in significant.iter() {
            let at = 2 * channel * OWN + index;
            let ours = splat_complex(simd, Complex32::new(own[at], own[at + OWN]));
            let theirs = Complex::load(simd, channels, 2 * channel * *width + first, *width);
            let (one, other, along) =
                (ours.norm_sqr(), theirs.norm_sqr(), ours.mul(theirs.conj()).re);
            let spread =
                Complex::<S> { re: one - other, im: along.max(0.0) * 2.0 }.norm_sqr().sqrt();
            sum += (one + other - spread - along.min(0.0)) * (0.5 * weight);
        }
        let bits = sum.simd_lt(*limit).to_bitmask();
        kept.iter_mut().enumerate().for_each(|(lane, kept)| *kept = bits >> lane & 1 == 1);
    }
}

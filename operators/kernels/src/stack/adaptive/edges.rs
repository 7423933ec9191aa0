//! Edges: ground within a window that moves otherwise, as across a fault or beside a landslide.
//!
//! A region's pilots are turned back by their common phase. Each pair is then a channel, and so is the sum
//! over the pairs of each lag, in which steady motion adds up. Channels whose phases scatter by more than
//! noise are telling, and in those each pixel compares its own pilot with every pilot of the region.

use fearless_simd::{Simd, f32x16, prelude::*};
use fearless_simd_macros::simd;
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::pairs::PilotPairs;
use super::pilots::{PILOT, Pilots, Source, load_complex, multilook, store_complex};
use super::{PATCH, margin, region};
use crate::stack::lanes::{Complex, MAX_LANES, Real, load, splat};

/// A region needs this many pilots with data.
pub const LEAST_PILOTS: usize = 12;

/// A pilot holds this share of the correlation that its pixels have with all their neighbours.
pub const CORRELATED_SHARE: f32 = 0.6;

/// A pilot counts as opposed to the common phase from this far behind zero.
pub const OPPOSED: f32 = 0.5;

/// A variance of phase that counts as noise, in square radians. Every window bears so much atmosphere.
pub const TOLERANCE: f32 = 0.1;

/// A channel is telling from this many standard deviations of scatter on. Its excess over those gives it
/// a weight, which is a half at `HALF_WEIGHT`. A region has edges if the excesses add up to `LEAST_EXCESS`.
pub const TELLING: f32 = 3.0;
pub const HALF_WEIGHT: f32 = 4.0;
pub const LEAST_EXCESS: f32 = 4.0;

/// A pilot is cut off if it differs from a pixel's own by this many standard deviations.
pub const CUT: f32 = 2.5;

/// The edge of a patch with the pixels around it that its own pilots hold, and the places in such rows
/// that cover the patch.
const SIDE: usize = PATCH + PILOT - 1;
const OWN: usize = (PATCH * SIDE).next_multiple_of(MAX_LANES);
const OWN_PLANE: usize = OWN + (PILOT - 1) * (SIDE + 1);

/// The state of one region at a time.
pub struct Edges<'a> {
    pairs: &'a PilotPairs,
    window: Shape,
    region: Shape,
    /// The pilots of a region, in whole vectors.
    width: usize,
    /// Those with data.
    count: usize,
    /// By channel, then real or imaginary part, then pilot. The pairs come first, and then the lags.
    channels: Vec<f32>,
    /// For each pair, what turns it back by its common phase.
    turns: Vec<Complex32>,
    /// For each channel, the scatter across its common phase, and the variance that is tolerated.
    scatters: Vec<(f32, f32)>,
    /// The telling channels, each with its weight over its variance.
    telling: Vec<(usize, f32)>,
    /// The weighted distance at which a pilot is cut off.
    limit: f32,
    /// The samples around the patch, and the pilots centred on its pixels, as `channels` are.
    samples: Vec<f32>,
    own: Vec<f32>,
    /// For each pilot, whether the pixel at hand keeps it.
    kept: Vec<bool>,
}

impl<'a> Edges<'a> {
    pub fn new(pairs: &'a PilotPairs, window: Shape) -> Self {
        let (region, channels) = (region(window), pairs.pairs.len() + pairs.lags.len());
        let width = region.area().next_multiple_of(MAX_LANES);
        Self {
            pairs,
            window,
            region,
            width,
            count: 0,
            channels: vec![0.0; 2 * channels * width + MAX_LANES],
            turns: vec![Complex32::ZERO; pairs.pairs.len()],
            scatters: vec![(0.0, 0.0); channels],
            telling: Vec::new(),
            limit: 0.0,
            samples: vec![0.0; 2 * pairs.dates.len() * OWN_PLANE],
            own: vec![0.0; 2 * channels * OWN],
            kept: vec![true; width],
        }
    }

    /// Takes the pilots of `region`, and says whether they show edges.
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
        // The shortest pairs tell the noise, but for the one that may hold a step.
        let shortest = self.scatters[self.pairs.lags[0].clone()].iter().map(|it| it.0);
        let others = (shortest.len() - 1).max(1) as f32;
        let measured = (shortest.clone().sum::<f32>() - shortest.fold(0.0, f32::max)) / others;
        let noise = measured.max(1.0 + CORRELATED_SHARE * (pixels_per_look - 1.0));
        let deviations = ((count - 1) as f32 / 2.0).sqrt();
        let [mut excesses, mut weights, mut squares] = [0.0; 3];
        self.telling.clear();
        for (channel, &(scatter, tolerated)) in self.scatters.iter().enumerate() {
            let excess = (scatter / (noise + tolerated) - 1.0) * deviations - TELLING;
            if excess > 0.0 {
                let weight = excess / (excess + HALF_WEIGHT);
                (excesses, weights) = (excesses + excess, weights + weight);
                squares += weight * weight;
                self.telling.push((channel, weight / (noise + tolerated)));
            }
        }
        self.limit = weights + CUT * (2.0 * squares).sqrt();
        excesses > LEAST_EXCESS
    }

    /// Counts the region's pilots with data, if they are enough.
    pub fn pilots_with_data(&self) -> Option<usize> {
        Some(self.count).filter(|&count| count >= LEAST_PILOTS)
    }

    /// Returns the real and imaginary parts of the region's pilots of `pair`, turned back by their common phase.
    #[inline(always)]
    pub fn turned(&self, pair: usize) -> [&[f32]; 2] {
        [0, 1].map(|part| &self.channels[(2 * pair + part) * self.width..][..self.width])
    }

    /// Makes the pilots that are centred on the pixels of `patch`, whose region has edges.
    #[inline(always)]
    pub fn load_own_pilots<S: Simd>(&mut self, simd: S, source: &Source, patch: Rect) {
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
        let (mut drawn, mut bits) = (usize::MAX, 0);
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

/// Turns each pair's two planes of `width` back by its common phase, and sums them into those of the lags.
#[inline(always)]
fn turn_and_sum<S: Simd>(
    simd: S,
    pairs: &PilotPairs,
    turns: &[Complex32],
    channels: &mut [f32],
    width: usize,
) {
    for (channel, lag) in (turns.len()..).zip(&pairs.lags) {
        for first in (0..width).step_by(Real::<S>::LEN) {
            let mut sum = Complex::real(simd, 0.0);
            for pair in lag.clone() {
                let at = 2 * pair * width + first;
                let turned =
                    load_complex(simd, channels, at, width).mul(splat_complex(simd, turns[pair]));
                store_complex(turned, channels, at, width);
                sum = sum.add(turned);
            }
            let scaled = sum.scale(splat(simd, (lag.len() as f32).sqrt().recip()));
            store_complex(scaled, channels, 2 * channel * width + first, width);
        }
    }
}

#[simd]
fn measure<S: Simd>(simd: S, pilots: &Pilots, region: Rect, count: f32, edges: &mut Edges) {
    let Edges { pairs, width, channels, turns, scatters, .. } = edges;
    let (width, cols, lanes) = (*width, region.shape().cols, Real::<S>::LEN);
    for pair in 0..turns.len() {
        for part in 0..2 {
            // Whole vectors are copied, and what one writes beyond its row the next overwrites.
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
    for ((turn, planes), to) in turns.iter_mut().zip(channels.chunks(2 * width)).zip(&mut *scatters)
    {
        let sum = Complex32::new(total(simd, &planes[..width]), total(simd, &planes[width..]));
        let power = sum.norm_sqr();
        *turn = if power.is_normal() { sum.conj() / power.sqrt() } else { Complex32::ONE };
        to.1 = TOLERANCE * power / (count * count);
    }
    turn_and_sum(simd, pairs, turns, channels, width);
    for (channel, (planes, to)) in channels.chunks(2 * width).zip(scatters).enumerate() {
        let (re, im) = planes.split_at(width);
        to.0 = scatter(simd, re, im) / (count - 1.0);
        if let Some(lag) = channel.checked_sub(turns.len()) {
            let mean = total(simd, re) / count;
            to.1 = TOLERANCE * mean * mean / pairs.lags[lag].len() as f32;
        }
    }
}

#[simd]
fn load_own_pilots<S: Simd>(simd: S, source: &Source, patch: Rect, edges: &mut Edges) {
    let Edges { pairs, turns, samples, own, .. } = edges;
    samples.fill(0.0);
    for row in 0..SIDE {
        let (start, mut gains) =
            (((patch.top + row) as isize - 1, patch.left as isize - 1), [0.0; SIDE]);
        source.gains(start, &mut gains);
        for (date, planes) in samples.chunks_exact_mut(2 * OWN_PLANE).enumerate() {
            let (re, im) = planes[row * SIDE..].split_at_mut(OWN_PLANE);
            source.for_each_sample(date, start, &gains, |at, it| (re[at], im[at]) = (it.re, it.im));
        }
    }
    for (number, &pair) in pairs.pairs.iter().enumerate() {
        for first in (0..OWN).step_by(Real::<S>::LEN) {
            let starts = std::array::from_fn(|pixel| first + pixel / PILOT * SIDE + pixel % PILOT);
            let pilots = multilook(simd, samples, OWN_PLANE, pair, starts);
            store_complex(pilots, own, 2 * number * OWN + first, OWN);
        }
    }
    turn_and_sum(simd, pairs, turns, own, OWN);
}

/// Finds which pilots are like the own pilot at `place`.
///
/// The distance between two is their least squared distance from one ray. It is about 1 for the same
/// phase whatever the coherence, so noise is cut off from nothing. Opposed pilots are further still.
#[simd]
fn compare<S: Simd>(simd: S, place: usize, edges: &mut Edges) {
    let Edges { width, channels, telling, limit, own, kept, .. } = edges;
    for (first, kept) in (0..).step_by(Real::<S>::LEN).zip(kept.chunks_exact_mut(Real::<S>::LEN)) {
        let mut sum = splat(simd, 0.0);
        for &(channel, weight) in telling.iter() {
            let at = 2 * channel * OWN + place;
            let ours = splat_complex(simd, Complex32::new(own[at], own[at + OWN]));
            let theirs = load_complex(simd, channels, 2 * channel * *width + first, *width);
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

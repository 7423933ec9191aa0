//! Estimates the Doppler centroid from the phase between adjacent samples (Madsen 1989), and the power spectrum around
//! it.

use std::f64::consts::{PI, TAU};

use ndarray::{Axis, s};
use num_complex::Complex32;
use rustfft::FftDirection;
use serde::{Deserialize, Serialize};

use super::patches::Patch;
use crate::fourier::{Fourier, phasor};
use crate::slc::unit;

/// A centre this close to 0 is not worth following.
const NEGLIGIBLE: f64 = 0.015;
/// The bins of a power spectrum.
const BINS: usize = 64;

/// The centre of an image's spectrum, in cycles per pixel. The default is 0 in both directions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DopplerCentroid {
    /// The azimuth centroid, as `[row, centroid]` at ascending rows: linear between them, constant beyond, and not
    /// wrapped. Empty for 0.
    pub rows: Vec<[f64; 2]>,
    /// The centre of the range spectrum.
    pub cols: f64,
}

impl DopplerCentroid {
    pub(super) fn is_zero(&self) -> bool {
        self.rows.is_empty() && self.cols == 0.0
    }

    /// Tells whether the azimuth centroid changes by over a cycle, as in TOPS.
    pub(super) fn sweeps(&self) -> bool {
        matches!(self.rows[..], [first, .., last] if (first[1] - last[1]).abs() > 1.0)
    }

    /// Returns the azimuth carrier at `row`, whose phase is the integral of the centroid.
    pub(super) fn down(&self, row: f64) -> Complex32 {
        let Some(&[mut from, mut centre]) = self.rows.first() else { return Complex32::ONE };
        let mut cycles = 0.0;
        for &[next, then] in &self.rows[1..] {
            let end = row.clamp(from, next);
            let reached = centre + (then - centre) * (end - from) / (next - from);
            cycles += (end - from) * (centre + reached) / 2.0;
            (from, centre) = (end, reached);
            if end < next {
                break;
            }
        }
        phasor(cycles + (row - from) * centre)
    }

    /// Returns the range carrier at `col`.
    pub(super) fn across(&self, col: f64) -> Complex32 {
        if self.cols == 0.0 { Complex32::ONE } else { phasor(self.cols * col) }
    }

    pub(super) fn with_axis_of(&self, other: &Self, axis: usize) -> Self {
        let [down, across] = if axis == 0 { [other, self] } else { [self, other] };
        Self { rows: down.rows.clone(), cols: across.cols }
    }

    pub(super) fn zeroed(&self, axis: usize) -> Self {
        self.with_axis_of(&Self::default(), axis)
    }

    /// Removes the whole cycles at the middle of the image, since those cannot be measured.
    fn wrapped(mut self) -> Self {
        let cycles = self.rows.get(self.rows.len() / 2).map_or(0.0, |[_, centre]| centre.round());
        self.rows.iter_mut().for_each(|[_, centre]| *centre -= cycles);
        Self { cols: self.cols - self.cols.round(), ..self }
    }

    pub(super) fn moved(&self, axis: usize, cycles: f64) -> Self {
        let mut moved = self.clone();
        match axis {
            0 if moved.rows.is_empty() => moved.rows.push([0.0, cycles]),
            0 => moved.rows.iter_mut().for_each(|[_, centre]| *centre += cycles),
            _ => moved.cols += cycles,
        }
        moved.wrapped()
    }

    /// Estimates the centroid of the patches' secondary image. It is 0 where the band is too full to show one.
    pub(super) fn measure(patches: &[Patch]) -> Self {
        let (mut across, mut lags) = (Lag::default(), Vec::new());
        for patch in patches {
            let phases = patch.secondary.mapv(unit);
            let lines = Vec::from_iter(phases.rows().into_iter().flat_map(|line| line.to_slice()));
            lines
                .iter()
                .for_each(|line| across.add(Lag::between(line, &line[1..]), Complex32::ONE));
            lags.push(Vec::from_iter(lines.windows(2).map(|two| Lag::between(two[0], two[1]))));
        }
        let (rate, mut rows) = (rate_of_change(&lags), Vec::<[f64; 2]>::new());
        let all = Vec::from_iter(patches.iter().zip(&lags));
        for band in all.chunk_by(|one, other| one.0.core.top == other.0.core.top) {
            let (first, mut down) = (band[0].0.window, Lag::default());
            let middle = (first.top + first.bottom) as f64 / 2.0;
            for (patch, lags) in band {
                for (row, &lag) in patch.window.rows().zip(*lags) {
                    down.add(lag, phasor(rate * (middle - row as f64 - 0.5)));
                }
            }
            let last = rows.last().copied();
            let is_further_down = last.is_none_or(|last| last[0] < middle);
            if let Some(centre) = down.centre().filter(|_| is_further_down) {
                let expected = last.map_or(centre, |[row, centre]| centre + rate * (middle - row));
                rows.push([middle, centre + (expected - centre).round()]);
            }
        }
        if rows.iter().all(|[_, centre]| centre.abs() < NEGLIGIBLE) {
            rows.clear();
        }
        if let (Some(&first), Some(&last)) = (rows.first(), rows.last()) {
            let far = 4096.0;
            rows.insert(0, [first[0] - far, first[1] - rate * far]);
            rows.push([last[0] + far, last[1] + rate * far]);
        }
        let cols = across.centre().filter(|centre| centre.abs() >= NEGLIGIBLE).unwrap_or(0.0);
        Self { rows, cols }.wrapped()
    }
}

/// The sum of the phase steps between adjacent samples, and their number.
#[derive(Clone, Copy, Default)]
struct Lag(Complex32, usize);

impl Lag {
    fn between(before: &[Complex32], after: &[Complex32]) -> Self {
        let steps = before.iter().zip(after).map(|(before, after)| after * before.conj());
        steps.fold(Self::default(), |Self(sum, count), step| {
            Self(sum + step, count + usize::from(step != Complex32::ZERO))
        })
    }

    fn add(&mut self, other: Self, turn: Complex32) {
        *self = Self(self.0 + other.0 * turn, self.1 + other.1);
    }

    /// Returns the mean phase step in cycles, unless noise could have made it.
    fn centre(self) -> Option<f64> {
        let count = self.1 as f32;
        (self.0.norm() > (6.0 * count.sqrt()).max(0.02 * count)).then(|| phase_in_cycles(self.0))
    }
}

fn phase_in_cycles(sample: Complex32) -> f64 {
    f64::from(sample.im).atan2(sample.re.into()) / TAU
}

/// Returns the centroid's change from row to row within patches, or 0 unless it is significant. This resolves the whole
/// cycles between one row of patches and the next.
fn rate_of_change(lags: &[Vec<Lag>]) -> f64 {
    [4, 32].into_iter().fold(0.0, |rate, apart: usize| {
        let pairs = lags.iter().flat_map(|lags| lags.iter().zip(lags.iter().skip(apart)));
        let (sum, power) = pairs.fold((Complex32::ZERO, 0.0), |(sum, power), (before, after)| {
            let change = after.0 * before.0.conj();
            (sum + change, power + change.norm_sqr())
        });
        let rest = sum * phasor(-rate * apart as f64);
        let is_clear = (rest - rest.norm()).norm_sqr() > 25.0 * power;
        if is_clear || rate != 0.0 { rate + phase_in_cycles(rest) / apart as f64 } else { 0.0 }
    })
}

/// Returns, for each axis, the share of the secondary's power at each frequency relative to `centre`.
pub(super) fn powers(
    patches: &[Patch],
    centre: &DopplerCentroid,
    fourier: &mut Fourier,
) -> [Vec<f64>; 2] {
    [0, 1].map(|axis| {
        let mut total = vec![0.0; BINS];
        for patch in patches {
            let length = patch.secondary.len_of(Axis(axis)).min(BINS);
            let skipped = (patch.secondary.len_of(Axis(axis)) - length) / 2;
            let weights = Vec::from_iter((0..length).map(|at| {
                let carrier = match axis {
                    0 => centre.down((patch.window.top + skipped + at) as f64),
                    _ => centre.across(at as f64),
                };
                carrier.conj() * (PI * (at as f64 + 0.5) / length as f64).sin().powi(2) as f32
            }));
            let mut lines = Vec::new();
            for line in patch.secondary.lanes(Axis(axis)).into_iter().step_by(8) {
                lines.extend(line.slice(s![skipped..]).iter().zip(&weights).map(|(s, w)| s * w));
                lines.resize(lines.len().next_multiple_of(BINS), Complex32::ZERO);
            }
            fourier.lines(&mut lines, BINS, FftDirection::Forward);
            let power = |bin: &Complex32| f64::from(bin.norm_sqr());
            let sum = lines.iter().map(power).sum::<f64>().max(f64::MIN_POSITIVE);
            lines.iter().enumerate().for_each(|(at, bin)| total[at % BINS] += power(bin) / sum);
        }
        let sum = total.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        total.into_iter().map(|power| power / sum).collect()
    })
}

//! Recognises wrapped phase: it spans one cycle, and jumps by one where it is otherwise smooth.

use std::f64::consts::TAU;

use swathflow_kernels::fills::BandSample;

use super::RealRaster;
use super::fills::is_sentinel;
use crate::prelude::*;

/// One cycle, in each unit that wrapped phase is stored in. Radians come first.
const CYCLES: [(f64, &str); 10] = [
    (TAU, "radians"),
    (1.0, "cycles"),
    (2.0, "half cycles"),
    (27.733, "millimetres at C band"),
    (256.0, "256ths of a cycle"),
    (360.0, "degrees"),
    (100.0 * TAU, "hundredths of a radian"),
    (1e3 * TAU, "milliradians"),
    (1e4 * TAU, "10,000ths of a radian"),
    (65_536.0, "65,536ths of a cycle"),
];
const ROUNDING: f64 = 1.001;

/// Counts of the steps between adjacent pixels, for one length of a cycle.
#[derive(Clone, Copy, Default)]
struct Steps {
    all: usize,
    /// The steps of over half a cycle.
    jumps: usize,
    /// The jumps with smooth phase on both sides.
    isolated: usize,
    /// The isolated jumps that taking a cycle away makes as smooth.
    wraps: usize,
    /// The jumps that make up a cycle with a step beside them, as interpolation leaves a wrap.
    spread: usize,
}

impl Steps {
    fn add(&mut self, run: [f64; 6], cycle: f64) {
        self.all += 1;
        if (run[3] - run[2]).abs() > cycle / 2.0 {
            let step = |at: usize| {
                let size = (run[at + 1] - run[at]).abs();
                size.min((cycle - size).abs())
            };
            let around = [0, 1, 3, 4].map(step).into_iter().fold(0.0, f64::max);
            let smooth = cycle / 8.0;
            let is_isolated = around > 0.0 && around < smooth;
            let (jump, with_sides) = ((run[3] - run[2]).abs(), (run[4] - run[1]).abs());
            let is_spread =
                with_sides > (0.75 * cycle).max(jump + smooth) && step(0).max(step(4)) < smooth;
            self.spread += usize::from(is_spread);
            self.jumps += 1;
            self.isolated += usize::from(is_isolated);
            self.wraps += usize::from(is_isolated && step(2) <= smooth.min(2.0 * around));
        }
    }

    /// Tells whether the phase is wrapped. A fault leaves isolated jumps that are no wraps, and
    /// noise makes a few wraps by chance.
    fn show_wraps(&self) -> bool {
        self.wraps >= 3 && 3 * self.wraps >= self.isolated && 200 * self.wraps >= self.jumps
    }
}

/// Fails if a sample of `phase` shows that it is wrapped in another unit than radians.
pub(super) fn check_cycle_is_two_pi(phase: &RealRaster) -> Result<()> {
    let (reader, mut evidence) = (phase.reader()?, WrapEvidence::new());
    let windows = BandSample::windows(phase.file().size).into_iter().map(|it| reader.read_f64(it));
    evidence.add(
        &BandSample(windows.collect::<Result<_>>()?).without(|it| it == 0.0 || is_sentinel(it)),
    );
    // Noise alone could span any range, so only clear wraps count.
    match (1..CYCLES.len()).find(|&unit| evidence.fits(unit) && evidence.steps[unit].show_wraps()) {
        Some(unit) => refuse!(
            phase.file().path,
            "is wrapped in {}, and must be in radians; give the band a scale of {}",
            CYCLES[unit].1,
            (TAU / CYCLES[unit].0) as f32
        ),
        None => Ok(()),
    }
}

/// The signs of wrapping that were seen in one pair.
#[derive(Clone)]
pub(super) struct WrapEvidence {
    range: [f64; 2],
    steps: [Steps; CYCLES.len()],
}

impl WrapEvidence {
    pub fn new() -> Self {
        Self { range: [f64::INFINITY, f64::NEG_INFINITY], steps: Default::default() }
    }

    /// Adds phases that are free of fills.
    pub fn add(&mut self, phases: &BandSample) {
        self.range =
            phases.values().fold(self.range, |[low, high], it| [low.min(it), high.max(it)]);
        for (unit, (cycle, _)) in CYCLES.into_iter().enumerate() {
            // Within half a cycle nothing jumps.
            if self.fits(unit) && self.span() > cycle / 2.0 {
                phases.for_each_run(|run| self.steps[unit].add(run, cycle));
            }
        }
    }

    fn span(&self) -> f64 {
        self.range[1] - self.range[0]
    }

    fn fits(&self, unit: usize) -> bool {
        self.span() <= ROUNDING * CYCLES[unit].0
    }

    /// Tells whether all that was seen lies within 2 pi.
    pub fn is_within_a_cycle(&self) -> bool {
        self.fits(0)
    }

    /// Finds a pair that is wrapped, and names its unit. One such pair in radians is enough, since no
    /// unwrapper leaves any; in another unit, all must lie within a cycle.
    pub fn find_wrapped(pairs: &[Self]) -> Option<(usize, &'static str)> {
        CYCLES.into_iter().enumerate().find_map(|(unit, (cycle, name))| {
            let all_fit = pairs.iter().all(|pair| pair.fits(unit));
            let has_wraps = |pair: &Self| pair.fits(unit) && pair.steps[unit].show_wraps();
            // Dense fringes and strong noise leave nothing smooth.
            let is_rough = |pair: &Self| {
                pair.span() > 0.8 * cycle && 10 * pair.steps[unit].jumps > pair.steps[unit].all
            };
            let are_rough =
                all_fit && 2 * pairs.iter().filter(|it| is_rough(it)).count() > pairs.len();
            // An interpolated fault looks the same, but is not in pair after pair.
            let is_resampled = |pair: &Self| {
                let Steps { spread, jumps, .. } = pair.steps[unit];
                all_fit && pair.span() > 0.9 * cycle && spread >= 3.max(jumps / 10)
            };
            let are_resampled =
                pairs.iter().filter(|it| is_resampled(it)).count() >= 3.max(pairs.len() / 2);
            let resampled = pairs.iter().position(is_resampled).filter(|_| are_resampled);
            let smooth = pairs.iter().position(has_wraps).filter(|_| all_fit || unit == 0);
            let rough = pairs.iter().position(is_rough).filter(|_| are_rough);
            smooth.or(rough).or(resampled).map(|pair| (pair, name))
        })
    }
}

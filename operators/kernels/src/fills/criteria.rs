//! Judges by a sample of a file which values can be fills in it.

use super::{BandSample, LARGEST_CORE, median};

/// A band with no more different values holds classes, or plateaus.
const FEW_LEVELS: usize = 12;
/// The core of a patch in phase, where even two exact zeros seldom meet by chance.
const PHASE_CORE: usize = 2;

/// The kind of data in a file, which decides where 0 is natural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Any scene.
    Imagery,
    /// Wrapped or unwrapped phase.
    Phase,
    /// A pair of a network whose phase is known to have noise.
    NoisyPhase,
    /// A pair of a network without noise, most of whose pairs have zeros. Those are still ground.
    SimulatedPhase,
}

/// The criteria for fills that the sample of one file gives.
#[derive(Clone, Copy, Debug)]
pub struct FillCriteria {
    /// The core of a patch of zeros, or `None` if zeros are data.
    pub zero_core: Option<usize>,
    /// The least and the greatest value, sentinels aside. They include 0.
    range: [f64; 2],
    /// Whether the brightest value of its type sets in at a step, where a cloud would fade in.
    pub has_abrupt_white: bool,
}

impl FillCriteria {
    /// Judges `samples` of some of a file's bands. They have no sentinels other than `white`, which is the
    /// largest value of their type.
    pub fn of(samples: &[BandSample], content: Content, white: f64) -> Self {
        let first = &samples[0];
        let values = samples.iter().flat_map(BandSample::values).filter(|&it| it != white);
        let range = values.fold([0.0_f64; 2], |[low, high], it| [low.min(it), high.max(it)]);
        let is_one_band = samples.len() == 1;
        let zero_core = match content {
            Content::Imagery if is_one_band && zero_is_a_level(first) => None,
            Content::Imagery => Some(LARGEST_CORE),
            Content::SimulatedPhase => None,
            Content::Phase if !first.is_noisy() && zero_is_still_ground(first) => None,
            Content::Phase | Content::NoisyPhase => zero_core_of_phase(first),
        };
        let rims = first.rims(white);
        let steps = rims.iter().filter(|[next, _]| *next < 0.9 * white).count();
        let has_abrupt_white = first.has_more_levels_than(FEW_LEVELS) && 2 * steps >= rims.len();
        Self { zero_core, range, has_abrupt_white }
    }

    /// Tells whether the data reach less than half of the way to `value`.
    pub fn is_far_from(&self, value: f64) -> bool {
        let [low, high] = self.range;
        value < 2.0 * low || value > 2.0 * high
    }
}

fn magnitudes(sample: &BandSample) -> impl Iterator<Item = f64> {
    sample.values().filter(|&it| it != 0.0).map(f64::abs)
}

/// Tells whether 0 is data. In one band, 0 is a class among classes, or the floor that a quantity
/// such as rain runs down to.
fn zero_is_a_level(sample: &BandSample) -> bool {
    let (mut equal, mut all) = (0, 0);
    sample.for_each_run(|[one, other]| {
        if one != 0.0 && other != 0.0 {
            equal += usize::from(one == other);
            all += 1;
        }
    });
    let at_rim = median(sample.rims(0.0).into_iter().map(|[next, _]| next.abs()));
    let fades =
        at_rim.zip(median(magnitudes(sample))).is_some_and(|(rim, usual)| rim <= usual / 4.0);
    let [low, high] = magnitudes(sample)
        .fold([f64::INFINITY, 0.0], |[low, high], it| [low.min(it), high.max(it)]);
    let are_codes = !sample.has_more_levels_than(FEW_LEVELS) && 2.0 * low <= high;
    are_codes || 5 * equal >= 4 * all || fades
}

/// Tells whether 0 is data. In phase without noise, zeros are still ground if motion fades into
/// them, if blocks move as a whole, or if they are most of the image.
fn zero_is_still_ground(sample: &BandSample) -> bool {
    let usual = median(magnitudes(sample)).unwrap_or_default();
    let rims = sample.rims(0.0);
    let fades = |&&[next, beyond]: &&[f64; 2]| {
        next.abs() <= (2.0 * (beyond - next).abs()).max(usual / 10.0)
    };
    !sample.has_more_levels_than(FEW_LEVELS)
        || 2 * rims.iter().filter(fades).count() >= rims.len()
        || 2 * magnitudes(sample).count() <= sample.values().count()
}

/// Returns the core that a patch of zeros needs. Phase that was rounded to steps is 0 by chance
/// about as often as it is one step.
fn zero_core_of_phase(sample: &BandSample) -> Option<usize> {
    let step = magnitudes(sample).fold(f64::INFINITY, f64::min);
    let at_one_step = magnitudes(sample).filter(|&it| it == step).count();
    let zeros = sample.values().filter(|&it| it == 0.0).count();
    let is_common = 50 * at_one_step >= sample.values().count() && 4 * at_one_step >= zeros;
    let is_multiple = |value: f64| (value / step - (value / step).round()).abs() < 0.01;
    match at_one_step >= 16 && magnitudes(sample).all(is_multiple) {
        true => (!is_common).then_some(LARGEST_CORE),
        false => Some(PHASE_CORE),
    }
}

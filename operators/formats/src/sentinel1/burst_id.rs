//! ESA's numbers for the bursts of the twelve-day cycle, which name the same ground on every date.

use std::fmt;

use crate::prelude::*;
use crate::processors::opera;

const TRACKS: u32 = 175;
/// The seconds of one orbit.
pub(super) const PERIOD: f64 = 12.0 * 86_400.0 / TRACKS as f64;
/// The seconds in which the beam visits all three swaths.
pub(super) const BURST_CYCLE: f64 = 2.758_273;
/// The seconds from the first track's ascending node to the first cycle.
const PREAMBLE: f64 = 2.299_849;
const LAST: u32 = 375_887;
/// The seconds from the start of each swath's sensing to the middle of the cycle.
const TO_MIDDLE: [f64; 3] = [1.371, 0.539, -0.539];

/// One burst's place in the repeat cycle. Those of a swath come in order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BurstId {
    /// The swath, from 1 to 3.
    pub swath: u8,
    /// The number of the burst cycle, from 1.
    pub number: u32,
}

impl BurstId {
    /// Finds the id of a burst of `swath` whose sensing began so many `seconds` after the ascending node of `track`.
    ///
    /// Also returns how far that is from a burst's usual time, as a share of a cycle.
    pub(super) fn sensed(swath: u8, track: u32, seconds: f64) -> (Self, f64) {
        let since_first =
            seconds + TO_MIDDLE[usize::from(swath) - 1] + (f64::from(track) - 1.0) * PERIOD
                - PREAMBLE;
        let cycles = (since_first + BURST_CYCLE / 2.0).rem_euclid(f64::from(TRACKS) * PERIOD)
            / BURST_CYCLE
            - 0.5;
        (
            Self { swath, number: (cycles.floor() as i64 + 1).clamp(1, LAST.into()) as u32 },
            cycles - cycles.floor() - 0.5,
        )
    }

    /// Returns the seconds from the first track's node to the start of its cycle.
    fn start(self) -> f64 {
        (f64::from(self.number) - 0.5) * BURST_CYCLE + PREAMBLE - TO_MIDDLE[0]
    }

    /// Finds an id such as `t052_110431_iw1` in `text`, if its track suits its number.
    pub fn named(text: &str) -> Option<Self> {
        let name = opera::burst_in(text)?;
        let id = Self { swath: name[14..].parse().ok()?, number: name[5..11].parse().ok()? };
        ((1..=3).contains(&id.swath) && name[1..4].parse() == Ok(id.track())).then_some(id)
    }

    /// Returns the relative orbit.
    pub fn track(self) -> u32 {
        (self.start() / PERIOD) as u32 % TRACKS + 1
    }

    /// Returns the number of its pass from pole to pole. An ascending one changes its track at the equator.
    pub fn half_orbit(self) -> u32 {
        (2.0 * self.start() / PERIOD + 0.5) as u32 % (2 * TRACKS)
    }

    /// Returns the burst before it in its swath.
    pub(super) fn previous(self) -> Self {
        Self { number: (self.number + LAST - 2) % LAST + 1, ..self }
    }

    /// Returns the next burst of its swath.
    pub(super) fn next(self) -> Self {
        Self { number: self.number % LAST + 1, ..self }
    }
}

impl fmt::Display for BurstId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{:03}_{:06}_iw{}", self.track(), self.number, self.swath)
    }
}

/// Gives `slcs` one track if all are of one pass, as bursts on both sides of the equator can be.
pub(crate) fn join_tracks_at_node(slcs: &mut [(Slc, bool)], wanted: Option<&String>) {
    let id = |(slc, _): &(Slc, bool)| BurstId::named(slc.burst.as_ref()?);
    let Some(ids) = Option::<Vec<_>>::from_iter(slcs.iter().map(id)) else { return };
    let tracks = BTreeSet::from_iter(ids.iter().map(|id| id.track().to_string()));
    if tracks.len() > 1 && ids.iter().all(|id| id.half_orbit() == ids[0].half_orbit()) {
        let track = wanted.filter(|track| tracks.contains(*track)).or(tracks.first());
        slcs.iter_mut().for_each(|(slc, _)| slc.track = track.cloned());
    }
}

//! Samples the pairs that a user gave, to refuse wrapped phase and to choose the rule for fills.

use std::cmp::Reverse;

use swathflow_kernels::fills::BandSample;

use super::coverage::on_threads;
use super::fills::{Content, is_sentinel};
use super::folders::lower_name;
use super::wrapping::WrapEvidence;
use super::{FillSearch, RealRaster, UnwrappedPairs};
use crate::prelude::*;

/// If no sample leaves one cycle, so many of the longest pairs are read whole.
const MOST_READ_WHOLE: usize = 4;
/// The number of pairs that are sampled in full, to find wraps in other units. The rest need only
/// leave 2 pi.
const THOROUGH: usize = 6;
/// After so many noisy windows of a pair, no more are judged.
const ENOUGH_NOISY: usize = 2;
const WINDOW: Shape = Shape::square(512);

/// The findings from some windows of one pair.
struct Survey {
    wrapping: WrapEvidence,
    is_noisy: bool,
    /// Whether it has more zeros than the one at a reference pixel.
    has_zeros: bool,
}

impl Survey {
    fn of(
        phase: &RealRaster,
        windows: impl Iterator<Item = Rect>,
        nodata: Option<f64>,
        is_thorough: bool,
    ) -> Result<Self> {
        let (reader, mut wrapping) = (phase.reader()?, WrapEvidence::new());
        let (mut zeros, mut noisy, mut with_data) = (0, 0, 0);
        for window in windows {
            let all = BandSample(vec![reader.read_f64(window)?]);
            zeros += all.values().filter(|&value| value == 0.0).count();
            let phases = all.without(|it| it == 0.0 || is_sentinel(it) || Some(it) == nodata);
            wrapping.add(&phases);
            if noisy < ENOUGH_NOISY {
                noisy += usize::from(phases.is_noisy());
                with_data += usize::from(phases.values().next().is_some());
            }
            if !is_thorough && noisy > 0 && !wrapping.is_within_a_cycle() {
                break;
            }
        }
        Ok(Self { wrapping, is_noisy: 2 * noisy > with_data, has_zeros: zeros > 1 })
    }
}

impl UnwrappedPairs {
    /// Samples the pairs, and from then on reads their untagged fills as no data, which `search` collects.
    ///
    /// # Errors
    ///
    /// Fails if a pair is wrapped.
    pub fn survey(&mut self, search: &FillSearch, threads: usize) -> Result<()> {
        let sample = |pair: usize, windows: &mut dyn Iterator<Item = Rect>| {
            let is_thorough = pair.is_multiple_of(self.pairs.len().div_ceil(THOROUGH));
            Survey::of(&self.files[pair].phase, windows, search.given(), is_thorough)
        };
        let size = |pair: usize| self.files[pair].phase.file().size;
        let mut surveys = on_threads(self.pairs.len(), threads, |pair| {
            sample(pair, &mut BandSample::windows(size(pair)).into_iter())
        })?;
        let most = |is_so: fn(&Survey) -> bool| {
            2 * surveys.iter().filter(|it| is_so(it)).count() > surveys.len()
        };
        let content = match (most(|it| it.is_noisy), most(|it| it.has_zeros)) {
            (true, _) => Content::NoisyPhase,
            (false, true) => Content::SimulatedPhase,
            (false, false) => Content::Phase,
        };
        self.refuse_wrapped(&surveys)?;
        if surveys.iter().all(|it| it.wrapping.is_within_a_cycle()) {
            // The sample may have missed the one place that moves.
            let mut longest = Vec::from_iter(0..self.pairs.len());
            longest.sort_by_key(|&pair| Reverse(self.pairs[pair].1 - self.pairs[pair].0));
            longest.truncate(MOST_READ_WHOLE);
            let whole = on_threads(longest.len(), threads, |at| {
                sample(longest[at], &mut Grid::new(size(longest[at]), WINDOW).rects())
            })?;
            longest.into_iter().zip(whole).for_each(|(pair, whole)| surveys[pair] = whole);
            self.refuse_wrapped(&surveys)?;
        }
        self.files.iter_mut().for_each(|files| files.phase.search_fills(content, search));
        Ok(())
    }

    fn refuse_wrapped(&self, surveys: &[Survey]) -> Result<()> {
        let evidence = Vec::from_iter(surveys.iter().map(|it| it.wrapping.clone()));
        let Some((pair, unit)) = WrapEvidence::find_wrapped(&evidence) else { return Ok(()) };
        let path = &self.files[pair].phase.file().path;
        let renamed =
            if lower_name(path).contains(".unw") { " and named without .unw" } else { "" };
        refuse!(
            path,
            "is wrapped phase, in {unit}: it stays within one cycle, and jumps by one; run `unwrap` first, on phase in radians within one cycle of 0{renamed}"
        )
    }
}

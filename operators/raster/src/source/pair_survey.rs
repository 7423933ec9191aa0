//! Samples the pairs that a user gave, to refuse wrapped phase and to choose the rule for fills.

use std::cmp::Reverse;

use swathflow_tiles::{Grid, Result, Shape, bail};

use super::band_sample::BandSample;
use super::coverage::on_threads;
use super::fills::{Content, is_sentinel};
use super::folders::lower_name;
use super::wrapping::WrapEvidence;
use super::{FillSearch, UnwrappedPairs};

/// If no sample leaves one cycle, so many of the longest pairs are read whole.
const MOST_READ_WHOLE: usize = 4;
const WINDOW: Shape = Shape::square(512);

impl UnwrappedPairs {
    /// Has the pairs read with their untagged fills as no data, which `search` then collects.
    ///
    /// # Errors
    /// Fails if a pair is wrapped.
    pub fn survey(&mut self, search: &FillSearch, threads: usize) -> Result<()> {
        let is_fill =
            |value: f64| value == 0.0 || is_sentinel(value) || Some(value) == search.given();
        let sample = |pair: usize, windows: &mut dyn Iterator<Item = _>| {
            let reader = self.files[pair].phase.reader()?;
            let (mut evidence, mut noisy, mut all) = (WrapEvidence::new(), 0, 0);
            for window in windows {
                let phases = BandSample(vec![reader.read_f64(window)?]).without(is_fill);
                evidence.add(&phases);
                noisy += usize::from(phases.is_noisy());
                all += usize::from(phases.values().next().is_some());
            }
            Ok((evidence, 2 * noisy > all))
        };
        let size = |pair: usize| self.files[pair].phase.file().size;
        let sampled = on_threads(self.pairs.len(), threads, |pair| {
            sample(pair, &mut BandSample::windows(size(pair)).into_iter())
        })?;
        let (mut evidence, noisy): (Vec<_>, Vec<_>) = sampled.into_iter().unzip();
        self.refuse_wrapped(&evidence)?;
        if evidence.iter().all(WrapEvidence::is_within_a_cycle) {
            // The sample may have missed the one place that moves.
            let mut longest = Vec::from_iter(0..self.pairs.len());
            longest.sort_by_key(|&pair| Reverse(self.pairs[pair].1 - self.pairs[pair].0));
            longest.truncate(MOST_READ_WHOLE);
            let whole = on_threads(longest.len(), threads, |at| {
                sample(longest[at], &mut Grid::new(size(longest[at]), WINDOW).rects())
            })?;
            longest.into_iter().zip(whole).for_each(|(pair, whole)| evidence[pair] = whole.0);
            self.refuse_wrapped(&evidence)?;
        }
        let is_noisy = 2 * noisy.iter().filter(|&&it| it).count() > noisy.len();
        let content = if is_noisy { Content::NoisyPhase } else { Content::Phase };
        self.files.iter_mut().for_each(|files| files.phase.search_fills(content, search));
        Ok(())
    }

    fn refuse_wrapped(&self, evidence: &[WrapEvidence]) -> Result<()> {
        let Some((pair, unit)) = WrapEvidence::find_wrapped(evidence) else { return Ok(()) };
        let path = &self.files[pair].phase.file().path;
        let renamed =
            if lower_name(path).contains(".unw") { " and named without .unw" } else { "" };
        bail!(
            "{} is wrapped phase, in {unit}: it stays within one cycle, and jumps by one; run `unwrap` first, on phase in radians within one cycle of 0{renamed}",
            path.display()
        )
    }
}

use swathflow_tiles::{Rect, Result};

use super::sampling::{Sample, Samplers, points, probes};
use super::{DateCoverage, judge};
use crate::source::UnwrappedPairs;

impl UnwrappedPairs {
    /// Samples the pairs, and returns a warning if much ground lacks a date.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or if a date's pairs together have less than the share
    /// `least` of the ground that most other dates have.
    pub fn check_coverage(&self, least: f64, samplers: &Samplers) -> Result<Option<String>> {
        if least == 0.0 {
            return Ok(None);
        }
        let pairs = probes(&self.extent, |probes| {
            samplers.sample(self.pairs.len(), |pair| Ok(vec![self.sample(pair, probes)?]))
        })?;
        let covered = |date: usize| {
            let has_date = |&at: &usize| self.pairs[at].0 == date || self.pairs[at].1 == date;
            let own = Vec::from_iter((0..pairs.len()).filter(has_date));
            // One pair may well be 0 throughout, but not all of several.
            let mut with_data = Vec::from_iter(own.iter().map(|&at| &pairs[at]));
            with_data.retain(|it| own.len() == 1 || !it.is_all_zero);
            let is_valid = |at: usize| with_data.iter().any(|it| it.is_valid(at));
            let file = self.files[own[0]].phase.file().path.clone();
            DateCoverage {
                name: format!("the date {} of {}", self.dates[date], file.display()),
                file,
                date: Some(self.dates[date]),
                valid: (0..pairs[0].points).map(is_valid).collect(),
                extent: 1.0,
                is_spared: false,
            }
        };
        judge(&Vec::from_iter((0..self.dates.len()).map(covered)), least)
    }

    fn sample(&self, pair: usize, probes: &[Rect]) -> Result<Sample> {
        let (reader, mut values) = (self.files[pair].phase.reader()?, Vec::new());
        for &probe in probes {
            let mut row = vec![f32::NAN; probe.area()];
            if let Some((in_file, place)) = self.part_of_pair(pair, self.extent.in_file(probe)) {
                row.splice(place.cols(), reader.read(in_file)?);
            }
            values.extend(points(row.into_iter()));
        }
        Ok(Sample::new(
            values.iter().map(|value| !value.is_nan()),
            values.iter().all(|&value| value == 0.0),
        ))
    }
}

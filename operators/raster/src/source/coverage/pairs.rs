use swathflow_tiles::Result;

use super::{DateCoverage, judge, on_threads, points, probes};
use crate::source::UnwrappedPairs;

impl UnwrappedPairs {
    /// Samples the pairs on `threads` threads, and returns a warning if much ground lacks a date.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or if a date's pairs together have less than the share
    /// `least` of the ground that most other dates have.
    pub fn check_coverage(&self, least: f64, threads: usize) -> Result<Option<String>> {
        if least == 0.0 {
            return Ok(None);
        }
        let pairs = on_threads(self.pairs.len(), threads, |pair| self.sample(pair))?;
        let covered = |date: usize| {
            let has_date = |&at: &usize| self.pairs[at].0 == date || self.pairs[at].1 == date;
            let own = Vec::from_iter((0..pairs.len()).filter(has_date));
            // One pair may well be 0 throughout, but not all of several.
            let mut with_data = Vec::from_iter(own.iter().map(|&at| &pairs[at]));
            with_data.retain(|it| own.len() == 1 || it.iter().any(|&value| value != 0.0));
            let is_valid = |at: usize| with_data.iter().any(|it| !it[at].is_nan());
            let file = self.files[own[0]].phase.file().path.clone();
            DateCoverage {
                name: format!("the date {} of {}", self.dates[date], file.display()),
                file,
                date: Some(self.dates[date]),
                valid: (0..pairs[0].len()).map(is_valid).collect(),
                extent: 1.0,
                is_spared: false,
            }
        };
        judge(&Vec::from_iter((0..self.dates.len()).map(covered)), least)
    }

    fn sample(&self, pair: usize) -> Result<Vec<f32>> {
        let (reader, mut values) = (self.files[pair].phase.reader()?, Vec::new());
        for probe in probes(&self.extent) {
            let mut row = vec![f32::NAN; probe.area()];
            if let Some((in_file, place)) = self.part_of_pair(pair, self.extent.in_file(probe)) {
                row.splice(place.cols(), reader.read(in_file)?);
            }
            values.extend(points(row.into_iter()));
        }
        Ok(values)
    }
}

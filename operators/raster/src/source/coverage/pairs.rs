use std::f32::consts::PI;

use swathflow_tiles::Result;

use super::{Covered, UNREMARKED_LOSS, judge, on_threads, points, probes};
use crate::source::UnwrappedPairs;

/// One pair's part of the sample.
struct Sampled {
    values: Vec<f32>,
    /// Whether adjacent values are over half a cycle apart.
    jumps: bool,
}

impl Sampled {
    fn zeros(&self) -> usize {
        self.values.iter().filter(|it| **it == 0.0).count()
    }
}

impl UnwrappedPairs {
    /// Fails if a date's pairs together have less than the share `least` of the ground that most other dates
    /// have. Otherwise it warns of what the sample shows.
    pub fn check_coverage(&self, least: f64, threads: usize) -> Result<Vec<String>> {
        if least == 0.0 {
            return Ok(Vec::new());
        }
        let pairs = on_threads(self.pairs.len(), threads, |pair| self.sample(pair))?;
        let name = |pair: usize| self.files[pair].phase.file().path.display();
        let covered = |date: usize| {
            let own = Vec::from_iter(
                (0..pairs.len()).filter(|&at| self.pairs[at].0 == date || self.pairs[at].1 == date),
            );
            // One pair may well be 0 throughout, but not all of several.
            let with_data = Vec::from_iter(
                own.iter()
                    .map(|&at| &pairs[at])
                    .filter(|it| own.len() == 1 || it.zeros() < it.values.len()),
            );
            let is_whole = self.extent.size() == self.frame.size;
            Covered {
                name: format!("the date {} of {}", self.dates[date], name(own[0])),
                date: Some(self.dates[date]),
                valid: (0..pairs[0].values.len())
                    .map(|at| with_data.iter().any(|it| !it.values[at].is_nan()))
                    .collect(),
                extent: own
                    .iter()
                    .map(|&at| if is_whole { self.overlap.shares[at] } else { 1.0 })
                    .fold(0.0, f64::max),
            }
        };
        let mut warnings =
            Vec::from_iter(judge(&Vec::from_iter((0..self.dates.len()).map(covered)), least)?);
        let zeros = |pair: &usize| pairs[*pair].zeros() as f64 / pairs[*pair].values.len() as f64;
        let emptiest = (0..pairs.len()).max_by_key(|&pair| pairs[pair].zeros());
        warnings.extend(emptiest.filter(|pair| zeros(pair) > UNREMARKED_LOSS).map(|pair| {
            format!(
                "about {:.0}% of {} is exactly 0, which counts as data; if it is a fill, give the files 0 as their no-data value",
                100.0 * zeros(&pair),
                name(pair)
            )
        }));
        let is_within_a_cycle = |pair: &Sampled| !pair.values.iter().any(|it| it.abs() > PI + 1e-3);
        if pairs.iter().all(is_within_a_cycle) && pairs.iter().any(|pair| pair.jumps) {
            warnings.push(format!(
                "{} and the others lie within one cycle and jump, as wrapped phase does",
                name(0)
            ));
        }
        Ok(warnings)
    }

    fn sample(&self, pair: usize) -> Result<Sampled> {
        let (reader, mut sampled) =
            (self.files[pair].phase.reader()?, Sampled { values: Vec::new(), jumps: false });
        for probe in probes(&self.extent) {
            let row = Vec::from_iter(
                reader.read(self.overlap.in_file(pair, self.extent.in_file(probe)))?,
            );
            sampled.jumps |= row.windows(2).any(|two| (two[0] - two[1]).abs() > PI);
            sampled.values.extend(points(row.into_iter()));
        }
        Ok(sampled)
    }
}

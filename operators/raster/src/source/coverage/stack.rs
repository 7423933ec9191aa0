use std::ops::Range;

use swathflow_kernels::fills::median;

use super::sampling::{Sample, Samplers, points, probes, thorough_probes};
use super::{DateCoverage, judge, refuse_short};
use crate::prelude::*;
use crate::source::{Stack, StackReader};

impl Stack {
    /// Samples the dates, and returns a warning if much ground lacks a date.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or if a date has less than the share `least` of the ground
    /// that most others have, and is one of the [`needed_dates`](Self::needed_dates) or crops the
    /// stack.
    pub fn check_coverage(&self, least: f64, samplers: &Samplers) -> Result<Option<String>> {
        let (count, threads) = (self.files.len(), samplers.threads);
        if count < 2 || least == 0.0 {
            return Ok(None);
        }
        // The dates in one file are decoded together.
        let is_one_file = self.files[0].address.shares_dataset(&self.files[1].address);
        let each = if is_one_file { count.div_ceil(threads * samplers.processes) } else { 1 };
        let samples = probes(&self.extent, |probes| {
            samplers.sample(count.div_ceil(each), |at| {
                self.sample(at * each..count.min((at + 1) * each), probes, threads)
            })
        })?;
        judge(
            &Vec::from_iter(
                samples.iter().enumerate().map(|(date, sample)| self.coverage(date, sample)),
            ),
            least,
        )
    }

    /// Compares the share of valid pixels in `images`, which are stacks of one date that need not
    /// share a grid.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or if an image has less than `least` times the median share.
    pub fn check_coverage_apart(
        images: &[Self],
        least: f64,
        samplers: &Samplers,
    ) -> Result<Option<String>> {
        if least == 0.0 {
            return Ok(None);
        }
        let threads = samplers.threads;
        let sample =
            |at: usize| images[at].sample(0..1, &thorough_probes(&images[at].extent), threads);
        let samples = samplers.sample(images.len(), sample)?;
        let dates = Vec::from_iter(
            images.iter().zip(&samples).map(|(image, sample)| image.coverage(0, sample)),
        );
        let own =
            Vec::from_iter(dates.iter().map(|date| date.count() as f64 / date.valid.len() as f64));
        let usual = median(own.iter().copied()).unwrap_or(1.0);
        let shares = Vec::from_iter(own.iter().map(|share| share / usual));
        refuse_short(&dates, &shares, least).map(|()| None)
    }

    fn sample(&self, dates: Range<usize>, probes: &[Rect], readers: usize) -> Result<Vec<Sample>> {
        let mut reader = StackReader::new(&Arc::new(self.part(dates.clone())), readers);
        let tiles = probes.iter().map(|&probe| reader.read(probe));
        let tiles = tiles.collect::<Result<Vec<_>>>()?;
        let covered = |(plane, date): (usize, usize)| {
            let rows = tiles.iter().map(|tile| points(tile.plane_view(plane).into_iter().copied()));
            let samples = Vec::from_iter(rows.flatten());
            let name = self.files[date].address.to_string();
            let is_data = |it: &Complex32| it.is_finite() && *it != Complex32::ZERO;
            // A fill is the same in both parts, or has only one.
            let is_absurd =
                |it: &&Complex32| it.im != 0.0 && it.im != it.re && !it.norm_sqr().is_normal();
            let data = Vec::from_iter(samples.iter().filter(|it| is_data(it)));
            if 5 * data.iter().copied().filter(is_absurd).count() > data.len() {
                bail!(
                    in self.files[date].path,
                    "{name} holds values that no SLC has; check its byte order and its type"
                );
            }
            Ok(Sample::new(samples.iter().map(is_data), false))
        };
        dates.enumerate().map(covered).collect()
    }

    fn coverage(&self, date: usize, sample: &Sample) -> DateCoverage {
        DateCoverage {
            name: self.files[date].address.to_string(),
            file: self.files[date].path.clone(),
            date: self.dates.get(date).copied(),
            valid: sample.valid().collect(),
            // With a crop, no ground that was asked for is lost to the files' extents.
            extent: if self.extent.size() == self.frame.size {
                self.overlap.shares[date]
            } else {
                1.0
            },
            is_spared: date >= self.needed_dates,
        }
    }
}

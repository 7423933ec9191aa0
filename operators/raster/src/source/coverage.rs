//! How much of a stack's ground each date has, by a sample that is quick to read.

use std::sync::Arc;

use num_complex::Complex32;
use swathflow_tiles::{Rect, Result, Shape, bail};

use super::{Stack, StackReader};

/// So much of the ground may be missing on some date without a word.
const UNREMARKED_LOSS: f64 = 0.05;

impl Stack {
    /// The share that [`check_coverage`](Self::check_coverage) usually asks for.
    pub const LEAST_COVERAGE: f64 = 0.7;

    /// Fails if a date has less than the share `least` of the ground that most others have. Otherwise it
    /// warns if much ground lacks a date.
    pub fn check_coverage(&self, least: f64, threads: usize) -> Result<Option<String>> {
        let count = self.files.len();
        if count < 2 || least == 0.0 {
            return Ok(None);
        }
        let valid = self.sample(threads)?;
        let dates_at =
            Vec::from_iter((0..valid[0].len()).map(|at| valid.iter().filter(|it| it[at]).count()));
        // With a crop, no ground is lost to the files' extents that was asked for.
        let is_whole = self.extent.size() == self.frame.size;
        let share = |date: usize| {
            let is_ground =
                |(own, all): &(&bool, &usize)| 2 * (**all - usize::from(**own)) >= count - 1;
            let ground = Vec::from_iter(valid[date].iter().zip(&dates_at).filter(is_ground));
            let sampled =
                ground.iter().filter(|(own, _)| **own).count() as f64 / ground.len() as f64;
            (if ground.is_empty() { 1.0 } else { sampled })
                * if is_whole { self.overlap.shares[date] } else { 1.0 }
        };
        let shares = Vec::from_iter((0..count).map(share));
        let worst =
            (0..count).min_by(|&one, &other| shares[one].total_cmp(&shares[other])).unwrap_or(0);
        let (name, short) =
            (&self.files[worst].address, (0..count).filter(|&date| shares[date] < least));
        let way_out =
            match Vec::from_iter(short.filter_map(|at| Some(self.dates.get(at)?.to_string()))) {
                dates if dates.is_empty() => "move it out of its folder".to_owned(),
                dates => format!("use --exclude {}", dates.join(",")),
            };
        match shares[worst] {
            0.0 => bail!("{name} has no data where the other dates have; {way_out}"),
            share if share < least => bail!(
                "{name} has data on only {:.0}% of the ground that the other dates have, and the rest would be lost; {way_out}, or a lower --min-coverage",
                100.0 * share
            ),
            _ => {}
        }
        let points_with =
            |dates: usize| dates_at.iter().filter(|&&all| all >= dates).count() as f64;
        let lost = 1.0 - points_with(count) / points_with(1);
        let emptiest = (0..count).min_by_key(|&date| valid[date].iter().filter(|it| **it).count());
        Ok(emptiest.filter(|_| lost > UNREMARKED_LOSS).map(|date| {
            format!(
                "about {:.0}% of the ground has no data on some date, and so none in the results that need that date; {} lacks the most",
                100.0 * lost,
                self.files[date].address
            )
        }))
    }

    /// Runs along rows, each within a block. They lie on a Fibonacci lattice, so no two share a row or a column.
    fn probes(&self) -> Vec<Rect> {
        let (size, block) = (self.extent.size(), self.extent.block);
        let (count, step) = if self.extent.striped && block.rows > 8 { (13, 8) } else { (55, 34) };
        let length = if self.extent.striped { size.cols } else { block.cols.min(size.cols) };
        let probe = |at: usize| {
            let along = |at: usize, extent: usize| (2 * at + 1) * extent / (2 * count);
            let left = along(at * step % count, size.cols) / length * length;
            Rect::at(along(at, size.rows), left, Shape::new(1, length)).clip(size)
        };
        let mut probes = Vec::from_iter((0..count).map(probe));
        probes.dedup();
        probes
    }

    /// For each date, whether it has data at each of some thousand points.
    fn sample(&self, threads: usize) -> Result<Vec<Vec<bool>>> {
        let (probes, dates) = (self.probes(), self.files.len());
        let of_dates = |range: std::ops::Range<usize>| {
            let mut valid = vec![Vec::new(); range.len()];
            let mut reader = StackReader::new(&Arc::new(self.part(range)), threads);
            for &probe in &probes {
                let samples = reader.read(probe)?;
                for (date, valid) in valid.iter_mut().enumerate() {
                    let (row, step) = (samples.plane_view(date), probe.area().div_ceil(64));
                    valid.extend(
                        row.iter().step_by(step).map(|&it| it.is_finite() && it != Complex32::ZERO),
                    );
                }
            }
            Ok(valid)
        };
        // A few dates at a time keep their files open, and those in one file are decoded together.
        let each = if self.files[0].address.shares_dataset(&self.files[1].address) {
            dates.div_ceil(threads)
        } else {
            1
        };
        let share = dates.div_ceil(threads);
        let sampled: Vec<Result<Vec<_>>> = std::thread::scope(|scope| {
            let start = |first: usize| {
                let (end, of_dates) = (dates.min(first + share), &of_dates);
                scope.spawn(move || {
                    (first..end).step_by(each).map(|at| of_dates(at..end.min(at + each))).collect()
                })
            };
            let running = Vec::from_iter((0..dates).step_by(share).map(start));
            running
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        Ok(sampled.into_iter().collect::<Result<Vec<_>>>()?.concat().concat())
    }
}

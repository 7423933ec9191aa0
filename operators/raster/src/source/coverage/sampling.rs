//! Where the dates are sampled, and by whom.

use serde::{Deserialize, Serialize};

use crate::prelude::*;
use crate::source::Extent;

/// The sizes of Fibonacci lattices, each with its step.
const LATTICES: [(usize, usize); 6] = [(55, 34), (34, 21), (21, 13), (13, 8), (8, 5), (5, 3)];

/// The threads and the processes that share out the dates of a sample. All processes make the same calls.
pub struct Samplers<'a> {
    /// The threads of this process.
    pub threads: usize,
    /// The number of this process.
    pub process: usize,
    /// The number of processes.
    pub processes: usize,
    /// A function that returns what each process has given it, in their order.
    pub gather: &'a dyn Fn(Vec<Sample>) -> Result<Vec<Vec<Sample>>>,
}

impl Samplers<'_> {
    /// Creates the samplers that are `threads` of this process alone.
    pub fn alone(threads: usize) -> Self {
        Self { threads, process: 0, processes: 1, gather: &|own| Ok(vec![own]) }
    }

    /// Calls `sample` somewhere for each number below `count`, and returns all results in order.
    pub(super) fn sample(
        &self,
        count: usize,
        sample: impl Fn(usize) -> Result<Vec<Sample>> + Sync,
    ) -> Result<Vec<Sample>> {
        let [first, end] =
            [self.process, self.process + 1].map(|process| process * count / self.processes);
        let own = on_threads(end - first, self.threads, |at| sample(first + at))?;
        Ok((self.gather)(own.concat())?.concat())
    }
}

/// The points of the probes at which one image has data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    bits: Vec<u64>,
    pub(super) points: usize,
    pub(super) is_all_zero: bool,
}

impl Sample {
    pub(super) fn new(valid: impl ExactSizeIterator<Item = bool>, is_all_zero: bool) -> Self {
        let (points, mut bits) = (valid.len(), vec![0; valid.len().div_ceil(64)]);
        valid
            .enumerate()
            .for_each(|(at, is_valid)| bits[at / 64] |= u64::from(is_valid) << (at % 64));
        Self { bits, points, is_all_zero }
    }

    pub(super) fn is_valid(&self, point: usize) -> bool {
        self.bits[point / 64] >> (point % 64) & 1 == 1
    }

    pub(super) fn valid(&self) -> impl Iterator<Item = bool> {
        (0..self.points).map(|point| self.is_valid(point))
    }
}

/// Has `sample` look at the images of `extent`, and returns what it has found.
///
/// A probe costs a whole block. So a first look takes at most about a quarter of the blocks, and it is the only
/// one if all images have data at the same points.
pub(super) fn probes(
    extent: &Extent,
    sample: impl Fn(&[Rect]) -> Result<Vec<Sample>>,
) -> Result<Vec<Sample>> {
    let (thorough, blocks) =
        (thorough_probes(extent), Grid::of_crop(extent.crop, extent.block).ids().len());
    let size = LATTICES.into_iter().find(|(count, _)| 4 * count <= blocks).unwrap_or(LATTICES[5]);
    let first = lattice(extent, size);
    if first.len() < thorough.len() && extent.size().area() >= 1 << 20 {
        let samples = sample(&first)?;
        let agrees = |it: &Sample| it.bits == samples[0].bits && !it.is_all_zero;
        if samples.iter().all(agrees) && samples[0].valid().any(|is_valid| is_valid) {
            return Ok(samples);
        }
    }
    sample(&thorough)
}

pub(super) fn thorough_probes(extent: &Extent) -> Vec<Rect> {
    lattice(extent, LATTICES[if extent.striped && extent.block.rows > 8 { 3 } else { 0 }])
}

/// Lists `count` probes, which are runs along rows, each within a block. No two share a row or a column.
fn lattice(extent: &Extent, (count, step): (usize, usize)) -> Vec<Rect> {
    let (size, block) = (extent.size(), extent.block);
    let length = if extent.striped { size.cols } else { block.cols.min(size.cols) };
    let probe = |at: usize| {
        let along = |at: usize, extent: usize| (2 * at + 1) * extent / (2 * count);
        let left = along(at * step % count, size.cols) / length * length;
        Rect::at(along(at, size.rows), left, Shape::new(1, length)).clip(size)
    };
    let mut probes = Vec::from_iter((0..count).map(probe));
    probes.dedup();
    probes
}

/// Picks the samples of a probe that count as its points.
pub(super) fn points<T>(row: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = T> {
    let step = row.len().div_ceil(64);
    row.step_by(step)
}

/// Calls `sample` on `threads` threads for each number below `count`, and returns the results in order.
pub fn on_threads<R: Send>(
    count: usize,
    threads: usize,
    sample: impl Fn(usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let share = count.div_ceil(threads).max(1);
    let (sample, job) = (&sample, &crate::vsi::JobIo::current());
    let parts: Vec<Vec<_>> = std::thread::scope(|scope| {
        let start = |first: usize| {
            scope.spawn(move || {
                job.enter();
                (first..count.min(first + share)).map(sample).collect()
            })
        };
        let running = Vec::from_iter((0..count).step_by(share).map(start));
        let joined = running.into_iter().map(|thread| thread.join());
        joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    parts.into_iter().flatten().collect()
}

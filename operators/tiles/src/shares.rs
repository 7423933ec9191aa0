//! The division of a workload among processes, as they ask for it.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use crate::Grid;

/// The part of its share that a process gets first. One that is four times slower than the others then ends with them.
const FIRST_PART: f64 = 0.25;
/// The part of its share of the remaining tiles that a process gets once its pace is known. Fewer regions would
/// read less halo, but tiles differ in cost.
const LATER_PART: f64 = 0.6;

/// Tiles that any process can work on, in any order.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The tiles, which are never cut.
    pub tiles: Grid,
    /// The rectangles to work on. No tile may lie in two of them.
    pub wanted: Vec<Rect>,
    /// Whether shares are cut between rows where they can be, as suits a file that is stored in strips.
    pub by_rows: bool,
    /// Whether single tiles are granted in their order, to whoever asks, and no process has a share.
    pub in_order: bool,
    /// The most workers of each process that take tiles from a [`Dispatch`](crate::Dispatch).
    pub workers: usize,
}

impl Workload {
    /// Creates the workload that is all of `tiles`.
    pub fn all(tiles: &Grid) -> Self {
        Self {
            tiles: tiles.clone(),
            wanted: vec![tiles.extent()],
            by_rows: false,
            in_order: false,
            workers: usize::MAX,
        }
    }

    /// Creates the workload of `count` tasks. Task `n` is the pixel in row `n` of an image of one column.
    ///
    /// # Panics
    ///
    /// Panics if there is no task.
    pub fn tasks(count: usize) -> Self {
        Self::all(&Grid::new(Shape::new(count, 1), Shape::square(1)))
    }

    /// Creates the workload of `count` [`tasks`](Self::tasks) that are granted one at a time, in order.
    ///
    /// # Panics
    ///
    /// Panics if there is no task.
    pub fn queue(count: usize) -> Self {
        Self { in_order: true, ..Self::tasks(count) }
    }

    /// Creates the workload of those of `tiles` that overlap any of `wanted`.
    pub fn of(tiles: &Grid, wanted: impl IntoIterator<Item = Rect>) -> Self {
        let mut is_wanted = vec![false; tiles.ids().len()];
        wanted
            .into_iter()
            .flat_map(|rect| tiles.overlapping(rect))
            .for_each(|id| is_wanted[id] = true);
        Self { wanted: tiles.rectangles_of(|id| is_wanted[id]), ..Self::all(tiles) }
    }

    /// Cuts the work into bands of at most `cols` columns, or else of one tile, to bound a region's memory.
    pub fn no_wider_than(mut self, cols: usize) -> Self {
        let most = (cols / self.tiles.tile().cols).max(1);
        let bands = self.wanted.iter().map(|&rect| self.tiles.in_tiles(rect)).flat_map(|rect| {
            let (width, count) = (rect.shape().cols, rect.shape().cols.div_ceil(most));
            let edge = move |band: usize| rect.left + band * width / count;
            (0..count).map(move |band| Rect { left: edge(band), right: edge(band + 1), ..rect })
        });
        self.wanted = bands.map(|band| self.tiles.in_pixels(band)).collect();
        self
    }
}

/// A rectangle of whole tiles that one process is to work on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// The pixels.
    pub region: Rect,
    /// The progress of the whole workload, from 0 to 1, at about the start and the end of this work.
    pub progress: [f64; 2],
}

/// The part of a [`Workload`] that has not been granted yet.
///
/// Each process starts with a compact share, and works down it in grants that shrink toward the end. When its
/// share is gone, it takes the far half of the largest that is left.
#[derive(Clone, Debug)]
pub struct Shares {
    workload: Workload,
    workers: Vec<usize>,
    /// Each process's rectangles, in units of tiles and in the order of work.
    queues: Vec<Queue>,
    paces: Vec<Pace>,
    total: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    granted: usize,
    /// The tiles that the process had finished in each second when it last asked, if it had finished any.
    measured: Option<f64>,
}

type Queue = VecDeque<Rect>;

fn area(queue: &Queue) -> usize {
    queue.iter().map(Rect::area).sum()
}

impl Shares {
    /// Divides `workload` among processes that have so many `workers`.
    pub fn new(workload: &Workload, workers: &[usize]) -> Self {
        let all =
            Queue::from_iter(workload.wanted.iter().map(|&rect| workload.tiles.in_tiles(rect)));
        let peers = workers.len();
        let workers = Vec::from_iter(workers.iter().map(|&count| count.min(workload.workers)));
        let mut shares = Self {
            workload: workload.clone(),
            workers,
            queues: Vec::new(),
            paces: vec![Pace::default(); peers],
            total: area(&all),
        };
        shares.queues =
            if workload.in_order { vec![all] } else { shares.bisect(all, &shares.workers) };
        shares
    }

    /// Returns the regions of `process` if all keep the same pace, for a cluster that has no way to ask.
    pub fn fixed_share(mut self, process: usize) -> Vec<Rect> {
        if self.workload.in_order {
            let peers = self.workers.len();
            let all = std::iter::from_fn(|| {
                self.grant(process, Duration::ZERO).map(|grant| grant.region)
            });
            return all.skip(process).step_by(peers).collect();
        }
        self.queues[process].iter().map(|&rect| self.workload.tiles.in_pixels(rect)).collect()
    }

    /// Grants `process` its next region, unless all have been granted. The work began `elapsed` ago.
    pub fn grant(&mut self, process: usize, elapsed: Duration) -> Option<Grant> {
        let left: usize = self.queues.iter().map(area).sum();
        let (own, all) = (self.workers[process], self.workers.iter().sum::<usize>());
        let process = if self.workload.in_order { 0 } else { process };
        if self.queues[process].is_empty() {
            let load = |other: usize| area(&self.queues[other]) * 1024 / self.workers[other];
            let busiest = (0..self.queues.len()).max_by_key(|&other| load(other))?;
            let mut kept = std::mem::take(&mut self.queues[busiest]);
            let theirs = self.workers[busiest];
            let count = area(&kept) * theirs / (theirs + own);
            self.queues[process] = self.split_off(&mut kept, count, true);
            self.queues[busiest].append(&mut kept);
        }
        let count = match own == all {
            _ if self.workload.in_order => 1,
            true => left,
            false => ((left as f64 * self.part_for(process, elapsed)).round() as usize).max(own),
        };
        let queue = &mut self.queues[process];
        let next = queue.pop_front()?;
        let Shape { rows, cols } = next.shape();
        let (mut region, below) = cut_rows(next, ((count + cols / 3) / cols).clamp(1, rows));
        queue.insert(0, below);
        if count + cols / 3 < cols {
            let beside;
            (region, beside) = cut_cols(region, count);
            queue.push_front(beside);
        }
        queue.retain(|rect| rect.area() > 0);
        self.paces[process].granted += region.area();
        let left = [left, left.saturating_sub(region.area() * all / own)];
        let progress = left.map(|left| 1.0 - left as f64 / self.total as f64);
        Some(Grant { region: self.workload.tiles.in_pixels(region), progress })
    }

    /// Returns the part of the remaining tiles to grant `process`, which has finished all that it had.
    fn part_for(&mut self, process: usize, elapsed: Duration) -> f64 {
        let by_workers = self.workers[process] as f64 / self.workers.iter().sum::<usize>() as f64;
        if self.paces[process].granted == 0 {
            return FIRST_PART * by_workers;
        }
        let at_most = |pace: &Pace| pace.granted as f64 / elapsed.as_secs_f64().max(1e-6);
        let own = at_most(&self.paces[process]);
        self.paces[process].measured = Some(own);
        let rate = |pace: &Pace| at_most(pace).min(pace.measured.unwrap_or(f64::MAX));
        // A process may only seem fast, as over the sea, so none gets more than its workers' share.
        LATER_PART * by_workers.min(own / self.paces.iter().map(rate).sum::<f64>())
    }

    fn bisect(&self, mut all: Queue, workers: &[usize]) -> Vec<Queue> {
        let (first, second) = workers.split_at(workers.len() / 2);
        if first.is_empty() {
            return vec![all];
        }
        let count = area(&all) * first.iter().sum::<usize>() / workers.iter().sum::<usize>();
        let rest = self.split_off(&mut all, count, false);
        [self.bisect(all, first), self.bisect(rest, second)].concat()
    }

    /// Leaves about `count` tiles in `queue`, and returns the rest. The cut is the shortest one, or between
    /// rows if the rectangle `is_begun`, since its owner has the pixels above its whole width at hand.
    fn split_off(&self, queue: &mut Queue, mut count: usize, is_begun: bool) -> Queue {
        let mut whole = 0;
        while let Some(rect) = queue.get(whole).filter(|rect| rect.area() <= count) {
            count -= rect.area();
            whole += 1;
        }
        let mut rest = queue.split_off(whole);
        if let Some(rect) = rest.pop_front() {
            let Shape { rows, cols } = rect.shape();
            let pixels = self.workload.tiles.in_pixels(rect).shape();
            let between_rows =
                rows > 1 && (self.workload.by_rows || is_begun || pixels.rows >= pixels.cols);
            let (kept, given) = match between_rows {
                true => cut_rows(rect, ((count + cols / 2) / cols).min(rows - 1)),
                false => cut_cols(rect, ((count + rows / 2) / rows).min(cols - 1)),
            };
            queue.extend(Some(kept).filter(|rect| rect.area() > 0));
            rest.push_front(given);
        }
        rest
    }
}

fn cut_rows(rect: Rect, rows: usize) -> (Rect, Rect) {
    (Rect { bottom: rect.top + rows, ..rect }, Rect { top: rect.top + rows, ..rect })
}

fn cut_cols(rect: Rect, cols: usize) -> (Rect, Rect) {
    (Rect { right: rect.left + cols, ..rect }, Rect { left: rect.left + cols, ..rect })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each process's regions, and when the last one ends, if a tile takes it so many `ticks`.
    fn simulate(
        workload: &Workload,
        ticks: &[usize],
        cost: impl Fn(Rect) -> usize,
    ) -> (Vec<Vec<Rect>>, usize) {
        let mut shares = Shares::new(workload, &vec![1; ticks.len()]);
        let (mut clocks, mut regions) = (vec![0; ticks.len()], vec![Vec::new(); ticks.len()]);
        loop {
            let process = (0..ticks.len()).min_by_key(|&process| clocks[process]).unwrap();
            let Some(Grant { region, .. }) =
                shares.grant(process, Duration::from_millis(clocks[process] as u64))
            else {
                return (regions, clocks.into_iter().max().unwrap());
            };
            let tiles = workload.tiles.overlapping(region);
            clocks[process] +=
                ticks[process] * tiles.map(|id| cost(workload.tiles.rect(id))).sum::<usize>();
            regions[process].push(region);
        }
    }

    #[test]
    fn each_wanted_tile_is_granted_once() {
        for seed in 1..300usize {
            let tiles =
                Grid::new(Shape::new(1 + seed * 7 % 190, 1 + seed * 13 % 170), Shape::new(10, 7));
            let is_wanted = |id: usize| seed % 3 == 0 || (id / 3 * seed) % 7 > 1;
            let wanted = tiles.ids().filter(|&id| is_wanted(id)).map(|id| tiles.rect(id));
            let workload = Workload { by_rows: seed % 2 == 0, ..Workload::of(&tiles, wanted) };
            let ticks = Vec::from_iter((0..1 + seed % 11).map(|process| 1 + process * seed % 5));
            let (regions, _) = simulate(&workload.no_wider_than(seed), &ticks, |_| 1);
            let regions = regions.concat();
            assert!(
                regions
                    .iter()
                    .all(|&rect| tiles.cover(rect) == rect && rect.shape().cols <= seed.max(7))
            );
            let mut granted =
                Vec::from_iter(regions.iter().flat_map(|&rect| tiles.overlapping(rect)));
            granted.sort();
            assert_eq!(granted, Vec::from_iter(tiles.ids().filter(|&id| is_wanted(id))), "{seed}");
        }
    }

    #[test]
    fn neither_a_slow_process_nor_a_sea_holds_the_others_up() {
        let workload = Workload::all(&Grid::new(Shape::square(36), Shape::square(1)));
        for slow in 0..8 {
            let ticks = Vec::from_iter((0..8).map(|process| if process == slow { 4 } else { 1 }));
            assert!(simulate(&workload, &ticks, |_| 1).1 as f64 <= 1.03 * 1296.0 / 7.25);
        }
        let on_land = |tile: Rect| if tile.left < 18 { 1 } else { 20 };
        assert!(simulate(&workload, &[1; 8], on_land).1 as f64 <= 1.03 * 648.0 * 21.0 / 8.0);
    }

    #[test]
    fn a_process_alone_gets_all_at_once_and_equal_ones_keep_to_their_shares() {
        let workload = Workload::all(&Grid::new(Shape::square(40), Shape::square(1)));
        assert_eq!(simulate(&workload, &[1], |_| 1).0, [&workload.wanted[..]]);
        for regions in simulate(&workload, &[1; 8], |_| 1).0 {
            assert_eq!(regions.into_iter().reduce(Rect::join).unwrap().area(), 200);
        }
    }
}

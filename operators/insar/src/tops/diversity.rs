//! Spectral diversity over a network in which each date is paired with the few before it or, if that ties it to nothing, with
//! the last few that have an offset.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ndarray::s;
use swathflow_kernels::tops::{PairOffset, SeamPhase};
use swathflow_tiles::prelude::*;

use super::{AzimuthOffset, Seam};
use crate::Complex32;

/// The earlier dates that each is paired with.
const NEIGHBOURS: usize = 3;
/// The dates of one task. It reads the neighbours of its first again.
const DATES_IN_TASK: usize = 12;

/// The images of one seam on the dates that have it.
#[derive(Clone)]
pub struct SeamStack {
    /// The number of its swath.
    pub swath: u8,
    /// Its patches.
    pub seam: Arc<Seam>,
    /// The images, by the index of their date.
    pub images: BTreeMap<usize, Source<Tile<Complex32>>>,
}

/// The pass that finds each date's azimuth offset in each swath.
#[derive(Clone, Copy, Debug)]
pub struct DiversityPass {
    tasks: Tasks,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

/// The index of a seam, and the later and the earlier date of a pair.
type SeamPair = [usize; 3];
/// One date's offsets, by swath.
type DateOffsets = BTreeMap<u8, AzimuthOffset>;

impl DiversityPass {
    /// Plans for seams whose images have at most so many `pixels`.
    ///
    /// # Errors
    ///
    /// Fails if not even one worker fits the budget.
    pub fn plan(pixels: usize, budget: &Budget) -> Result<Self> {
        let workspace = (NEIGHBOURS + 2) * pixels * size_of::<Complex32>();
        let tasks = super::plan_tasks(workspace, 1 << 20, budget, "spectral diversity")?;
        Ok(Self { tasks, footprint: tasks.footprint })
    }

    /// Returns the offsets by swath for each of so many `dates`, to every member of the cluster.
    ///
    /// The first date has none. A swath that cannot be measured on a date, or has no seam, gets the mean of the others
    /// under the key 0. A date on which none can be measured has no entry.
    ///
    /// # Errors
    ///
    /// Fails if an image cannot be read.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        seams: Arc<[SeamStack]>,
        dates: usize,
    ) -> Result<Vec<DateOffsets>> {
        let (mut tried, mut measured) = (BTreeSet::new(), BTreeMap::new());
        let neighbours = |(at, seam): (usize, &SeamStack)| {
            let of_date = |&later: &usize| {
                seam.dates_before(later, |_| true).into_iter().map(move |it| [at, later, it])
            };
            Vec::from_iter(seam.images.keys().flat_map(of_date))
        };
        let mut wanted = Vec::from_iter(seams.iter().enumerate().flat_map(neighbours));
        loop {
            wanted.sort_unstable();
            tried.extend(wanted.iter().copied());
            measured.extend(self.measure(executor, &seams, &wanted)?);
            let offsets;
            (offsets, wanted) = solve(&seams, &measured, dates);
            wanted.retain(|pair| !tried.contains(pair));
            if wanted.is_empty() {
                return Ok(offsets);
            }
        }
    }

    /// Measures `pairs`, which are in order, and returns those that are coherent.
    fn measure(
        &self,
        executor: &mut impl Executor,
        seams: &Arc<[SeamStack]>,
        pairs: &[SeamPair],
    ) -> Result<Vec<(SeamPair, PairOffset)>> {
        let tasks = pairs.chunk_by(|one, other| {
            (one[0], one[1] / DATES_IN_TASK) == (other[0], other[1] / DATES_IN_TASK)
        });
        let (tasks, shared) = (tasks.map(<[_]>::to_vec).collect(), Arc::clone(seams));
        self.tasks.run(executor, "measuring seams", tasks, move |tasks, status| {
            let seams = Arc::clone(&shared);
            let measure = move |pairs: Vec<SeamPair>| seams[pairs[0][0]].measure(&pairs);
            tasks.work("SpectralDiversity", status, measure).flat_map(|all| all)
        })
    }

    /// Picks the offset for `swath` from one date's `offsets`.
    pub fn offset_in(offsets: &DateOffsets, swath: u8) -> Option<AzimuthOffset> {
        offsets.get(&swath).or(offsets.get(&0)).copied()
    }
}

/// Returns each date's offsets from the pairs that are `measured`, and the pairs that would reach across incoherent
/// dates, such as a winter's.
fn solve(
    seams: &[SeamStack],
    measured: &BTreeMap<SeamPair, PairOffset>,
    dates: usize,
) -> (Vec<DateOffsets>, Vec<SeamPair>) {
    let swaths = BTreeSet::from_iter(seams.iter().map(|seam| seam.swath));
    let (mut offsets, mut wanted) =
        (vec![DateOffsets::from([(0, Default::default())])], Vec::new());
    for date in 1..dates {
        let (mut own, mut is_tied) = (DateOffsets::new(), false);
        for &swath in &swaths {
            let mut pairs = BTreeMap::<_, Vec<_>>::new();
            for seam in (0..seams.len()).filter(|&seam| seams[seam].swath == swath) {
                for (&[.., earlier], &offset) in measured.range([seam, date, 0]..[seam, date, date])
                {
                    pairs.entry(earlier).or_default().push(offset);
                }
            }
            let known = |(earlier, seams): (usize, _)| {
                (DiversityPass::offset_in(&offsets[earlier], swath), seams)
            };
            let pairs = Vec::from_iter(pairs.into_iter().map(known));
            is_tied |= pairs.iter().any(|(earlier, _)| earlier.is_some());
            own.extend(AzimuthOffset::from_pairs(pairs).map(|offset| (swath, offset)));
        }
        for (at, seam) in seams.iter().enumerate().filter(|_| !is_tied) {
            let earlier = seam.dates_before(date, |earlier| !offsets[earlier].is_empty());
            wanted.extend(earlier.into_iter().map(|earlier| [at, date, earlier]));
        }
        let mean = AzimuthOffset::mean(&Vec::from_iter(own.values().copied()));
        own.extend(mean.map(|mean| (0, mean)));
        offsets.push(own);
    }
    (offsets, wanted)
}

impl SeamStack {
    /// Lists the last few dates before `later` that are `usable`, if the seam has that date.
    fn dates_before(&self, later: usize, usable: impl Fn(usize) -> bool) -> Vec<usize> {
        let before = self.images.range(..later).rev().map(|(&date, _)| date);
        let before = before.filter(|&date| self.images.contains_key(&later) && usable(date));
        before.take(NEIGHBOURS).collect()
    }

    /// Measures `pairs`, which are in order, and keeps each image for as long as the next date needs it.
    fn measure(&self, pairs: &[SeamPair]) -> Result<Vec<(SeamPair, PairOffset)>> {
        let (mut images, mut measured) = (BTreeMap::<usize, Tile<Complex32>>::new(), Vec::new());
        for of_date in pairs.chunk_by(|one, other| one[1] == other[1]) {
            let needed = BTreeSet::from_iter(of_date.iter().flat_map(|pair| [pair[1], pair[2]]));
            images.retain(|date, _| needed.contains(date));
            for date in needed {
                if let Entry::Vacant(entry) = images.entry(date) {
                    entry.insert(self.images[&date].read(Rect::whole(self.seam.size()))?);
                }
            }
            for &pair @ [_, later, earlier] in of_date {
                let offset = self.phase(&images[&earlier], &images[&later]).offset();
                measured.extend(offset.map(|offset| (pair, offset)));
            }
        }
        Ok(measured)
    }

    fn phase(&self, first: &Tile<Complex32>, later: &Tile<Complex32>) -> SeamPhase {
        let (Shape { rows, cols }, mut phase) = (Seam::PATCH, SeamPhase::default());
        for (patch, &separation) in self.seam.separations.iter().enumerate() {
            let [first, later] = [first, later].map(|image| {
                let part = |side: usize| {
                    s![patch * rows..(patch + 1) * rows, side * cols..(side + 1) * cols]
                };
                [0, 1].map(|side| image.plane_view(0).slice_move(part(side)))
            });
            phase.add(first, later, separation);
        }
        phase
    }
}

//! Spectral diversity over a network in which each date is paired with the few before it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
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
    /// The index of each date, in order, with its image.
    pub images: Vec<(usize, Source<Tile<Complex32>>)>,
}

/// The pass that finds each date's azimuth offset in each swath.
#[derive(Clone, Copy, Debug)]
pub struct DiversityPass {
    tasks: Tasks,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

/// What one seam says of one pair: the seam's index, the later date and the earlier.
type Measured = ([usize; 3], PairOffset);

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
    ) -> Result<Vec<BTreeMap<u8, AzimuthOffset>>> {
        let starts = |(at, seam): (usize, &SeamStack)| {
            (1..seam.images.len()).step_by(DATES_IN_TASK).map(move |start| (at, start))
        };
        let (tasks, shared) =
            (seams.iter().enumerate().flat_map(starts).collect(), Arc::clone(&seams));
        let mut measured =
            self.tasks.run(executor, "measuring seams", tasks, move |tasks, status| {
                let seams = Arc::clone(&shared);
                tasks
                    .work("SpectralDiversity", status, move |(at, start)| {
                        seams[at].measure(at, start)
                    })
                    .flat_map(|all| all)
            })?;
        measured.sort_by_key(|(key, _)| *key);
        let mut pairs = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for ([seam, later, earlier], offset) in measured {
            pairs
                .entry((later, seams[seam].swath))
                .or_default()
                .entry(earlier)
                .or_default()
                .push(offset);
        }
        let swaths = BTreeSet::from_iter(seams.iter().map(|seam| seam.swath));
        let mut offsets = vec![BTreeMap::from([(0, AzimuthOffset::default())])];
        for date in 1..dates {
            let of_swath = |&swath: &u8| {
                let known = |(earlier, seams): (usize, _)| {
                    (Self::offset_in(&offsets[earlier], swath), seams)
                };
                Some((
                    swath,
                    AzimuthOffset::from_pairs(
                        pairs.remove(&(date, swath))?.into_iter().map(known),
                    )?,
                ))
            };
            let mut own = BTreeMap::from_iter(swaths.iter().filter_map(of_swath));
            own.extend(
                AzimuthOffset::mean(&Vec::from_iter(own.values().copied())).map(|mean| (0, mean)),
            );
            offsets.push(own);
        }
        Ok(offsets)
    }

    /// Picks the offset for `swath` from one date's `offsets`.
    pub fn offset_in(offsets: &BTreeMap<u8, AzimuthOffset>, swath: u8) -> Option<AzimuthOffset> {
        offsets.get(&swath).or(offsets.get(&0)).copied()
    }
}

impl SeamStack {
    /// Measures the pairs whose later date is one of a task's images, from `start` on.
    fn measure(&self, seam: usize, start: usize) -> Result<Vec<Measured>> {
        let (mut earlier, mut measured) = (VecDeque::<(usize, Tile<Complex32>)>::new(), Vec::new());
        let all = self.images.iter().enumerate().take(start + DATES_IN_TASK);
        for (at, (date, source)) in all.skip(start.saturating_sub(NEIGHBOURS)) {
            let image = source.read(Rect::whole(self.seam.size()))?;
            for (first_date, first) in earlier.iter().filter(|_| at >= start) {
                measured.extend(
                    self.phase(first, &image).offset().map(|it| ([seam, *date, *first_date], it)),
                );
            }
            earlier.push_front((*date, image));
            earlier.truncate(NEIGHBOURS);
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

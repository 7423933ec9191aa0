use swathflow_kernels::groups::Membership;
use swathflow_tiles::ndarray::Array3;
use swathflow_tiles::prelude::*;

use crate::gaps::FindGapPairs;
use crate::layers::GROUPS;

const WINDOW: Shape = Shape::square(256);

/// The pass that [finds the pairs](FindGapPairs::find_gap_pairs) which the gaps in a stack call for.
#[derive(Clone, Debug)]
pub struct GapPass {
    /// The split and the memory.
    pub tasks: Tasks,
    windows: Grid,
    dates: usize,
}

impl GapPass {
    /// Plans it for `dates` images of `size`.
    ///
    /// # Errors
    ///
    /// Fails if it does not fit the budget.
    pub fn plan(size: Shape, dates: usize, budget: &Budget) -> Result<Self> {
        let (windows, work) = (Grid::new(size, WINDOW), format!("the gaps in {dates} dates"));
        let bytes = WINDOW.within(size).area() * dates * size_of::<Membership>();
        Ok(Self {
            tasks: Tasks::plan(windows.ids().len(), bytes, 0, budget, &work)?,
            windows,
            dates,
        })
    }

    /// Returns the pairs to add, from the layers [`GROUPS`] of `store`.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        store: &impl LayerStore,
    ) -> Result<Vec<(usize, usize)>> {
        let (dates, size) = (self.dates, self.windows.size());
        let layers = Vec::from_iter((0..dates).map(|date| store.plane::<u16>(GROUPS.at(date))));
        let groups = Source::new(move || {
            let mut readers = Vec::from_iter(layers.iter().map(Source::reader));
            Ok(move |rect: Rect| {
                let mut all = Array3::default((dates, rect.shape().rows, rect.shape().cols));
                for (mut plane, read) in all.outer_iter_mut().zip(&mut readers) {
                    plane.zip_mut_with(&read(rect)?, |own, &it| *own = Membership::new(it, 0));
                }
                Ok(Tile::new(rect, all))
            })
        });
        let windows = self.windows.rects().collect();
        let found = self.tasks.run(executor, "finding gaps", windows, move |windows, status| {
            windows.work("Read", status, groups.reader()).find_gap_pairs(dates, size, status)
        });
        Ok(found?.concat())
    }
}

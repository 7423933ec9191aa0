use swathflow_tiles::prelude::*;

use crate::{Complex32, FindRamps, Ramp, Slc};

/// The numbers of an earlier and a later image.
type Pair = (usize, usize);

/// The height of a row of an estimator's patches, and the width of one patch.
const PATCH: usize = 128;

/// One SLC that any worker can read in windows.
#[derive(Clone)]
pub struct SlcSource {
    /// The image's size, and the blocks in which it is stored.
    pub extent: Extent,
    /// The samples, in one plane. 0 is no data.
    pub samples: Source<Tile<Complex32>>,
}

impl SlcSource {
    /// Returns a reader for the calling thread, as the estimators of offsets and ramps take it.
    pub fn slc(&self) -> Slc<Error> {
        let read = self.samples.map(|tile| tile.plane_view(0).to_owned()).reader();
        Slc::new(self.extent.size(), read)
    }

    /// Plans `count` estimates, each of which reads patches of two of `images` and needs `workspace` bytes.
    ///
    /// # Errors
    ///
    /// Fails if not even one estimate fits the budget.
    pub fn plan_estimates(
        images: &[Self],
        count: usize,
        workspace: usize,
        budget: &Budget,
    ) -> Result<Tasks> {
        // A striped file is decoded once if the strips under a row of patches stay in the cache.
        let cached_pixels = |Self { extent: Extent { block, striped, .. }, .. }: &Self| {
            (PATCH + block.rows) * if *striped { block.cols } else { PATCH + 2 * block.cols }
        };
        let cache =
            2 * images.iter().map(cached_pixels).max().unwrap_or(0) * size_of::<Complex32>();
        Tasks::plan(count, workspace, cache, budget, "a grid of patches")
    }

    /// Estimates the ramp of each of `pairs` of `images` as `tasks`, and returns them in order of pair.
    ///
    /// # Errors
    ///
    /// Fails if an image cannot be read.
    pub fn find_ramps(
        images: &[Self],
        pairs: &[Pair],
        tasks: &Tasks,
        executor: &mut impl Executor,
    ) -> Result<Vec<(Pair, Option<Ramp>)>> {
        let images = images.to_vec();
        let mut found =
            tasks.run(executor, "finding ramps", pairs.to_vec(), move |pairs, status| {
                let images = images.clone();
                pairs.find_ramps(status, move |&(first, second)| {
                    Ok([images[first].slc(), images[second].slc()])
                })
            })?;
        found.sort_by_key(|(pair, _)| *pair);
        Ok(found)
    }
}

impl From<Tile<Complex32>> for SlcSource {
    fn from(image: Tile<Complex32>) -> Self {
        Self {
            extent: Extent::stored(image.rect().shape(), Shape::square(PATCH)),
            samples: image.into(),
        }
    }
}

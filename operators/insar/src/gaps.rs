use swathflow_kernels::groups::{GapPairs, Membership};
use swathflow_tiles::collect_records;
use swathflow_tiles::prelude::*;

/// The search for the longer pairs that carry time series across runs of bad dates.
pub trait FindGapPairs<'scope, T: ImageTime> {
    /// Chooses the [`GapPairs`] that enough pixels need, from tiles with a plane for each date's groups.
    ///
    /// Each tile is counted where it is. Worker 0 gives the pairs once the image of `size` is complete.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::Membership;
    ///
    /// // Snow covers the dates from 4 to 6.
    /// let group = |(date, _, _)| Membership::new(u16::from(!(4..=6).contains(&date)), 0);
    /// let groups = Tile::whole(ndarray::Array3::from_shape_fn((10, 32, 32), group));
    /// let found = run_locally(1, move |scope, status| {
    ///     [groups.clone()].to_stream(scope).find_gap_pairs(10, Shape::square(32), status)
    /// })?;
    /// assert_eq!(found, [[(0, 7), (0, 8), (1, 8), (2, 9)]]);
    /// # Ok::<(), Error>(())
    /// ```
    fn find_gap_pairs(
        self,
        dates: usize,
        size: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<(usize, usize)>>;
}

impl<'scope, T: ImageTime> FindGapPairs<'scope, T> for StreamVec<'scope, T, Tile<Membership>> {
    fn find_gap_pairs(
        self,
        dates: usize,
        size: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<(usize, usize)>> {
        let (counter, candidates) = (GapPairs::new(dates), GapPairs::new(dates));
        let uses = self.work("Gaps", status, move |groups| {
            if groups.planes() != dates {
                bail!("the tile of {} has not the groups of {dates} dates", groups.rect());
            }
            Ok(counter.count_uses(groups.rect(), groups.view()))
        });
        collect_records(uses, status).map(move |tiles| {
            let total = |pair| tiles.iter().map(|uses| uses[pair]).sum();
            candidates.choose(&Vec::from_iter((0..tiles[0].len()).map(total)), size)
        })
    }
}

use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::groups::{DateGrouping, Membership};
use swathflow_tiles::prelude::*;

/// One tile of a ministack's date groups, on the linked pixels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupsTile {
    /// The groups, with a plane for each of the ministack's dates. A pair is data where its two [join](Membership::joins).
    pub memberships: Tile<Membership>,
    /// The linked phases of the same dates, [rounded](swathflow_kernels::groups::round_phase) to two bytes.
    pub phases: Tile<u16>,
    /// The temporal coherence of linking over the pairs that are data, or NaN without data.
    pub temporal_coherence: Tile<f32>,
}

/// The search for the dates whose phases linking has truly related at each pixel, which leaves out dates of noise.
pub trait GroupDates<'scope, T: ImageTime> {
    /// Groups one ministack's dates. It takes the partitions of packed [`Residuals`](crate::Residuals), in an
    /// image of `size` input pixels. They need [`DateGrouping::halo`], and edges that are multiples of the stride's.
    ///
    /// It works on each partition where it is, and holds nothing.
    ///
    /// ```
    /// use ndarray::{Array2, Array3, Axis, s};
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::{DateGrouping, Residuals};
    ///
    /// // Eight dates of still ground, of which the fourth is noise.
    /// let (size, simd) = (Shape::square(24), InstructionSet::default());
    /// let linked = Array3::from_elem((8, 24, 24), Complex32::ONE);
    /// let mut slcs = linked.clone();
    /// let noise = |(row, col): (usize, usize)| Complex32::cis((row * row + 3 * col * col * col) as f32);
    /// slcs.index_axis_mut(Axis(0), 3).assign(&Array2::from_shape_fn((24, 24), noise));
    ///
    /// let grouping = DateGrouping { own: 0..8, stride: Shape::square(1), window: Shape::new(15, 21) };
    /// let [looks, coherence] = [300.0, 0.8].map(|value| Array2::from_elem((24, 24), value));
    /// let mut residuals = Residuals::new(simd, &grouping, looks.view(), coherence.view());
    /// slcs.outer_iter().zip(linked.outer_iter()).for_each(|(slc, linked)| residuals.push(slc, linked, None));
    /// let (image, grid) = (Tile::whole(residuals.finish()), Grid::new(size, Shape::square(12)));
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, grouping.halo(), status)
    ///         .group_dates(&grouping, size, simd, status)
    /// })?;
    /// let groups = tiles[0].memberships.view().slice(s![.., 5, 5]).map(|date| date.group());
    /// assert_eq!(groups.to_vec(), [1, 1, 1, 0, 1, 1, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    fn group_dates(
        self,
        grouping: &DateGrouping,
        size: Shape,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, GroupsTile>;
}

impl<'scope, T: ImageTime> GroupDates<'scope, T> for StreamVec<'scope, T, Partition<u32>> {
    fn group_dates(
        self,
        grouping: &DateGrouping,
        size: Shape,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, GroupsTile> {
        let grouping = grouping.clone();
        self.work("Group", status, move |partition| {
            let (core, tile, stride) = (partition.core, partition.assemble(), grouping.stride);
            drop(partition);
            let is_whole = core.over(stride).times(stride) == core && tile.planes() == grouping.planes();
            if !is_whole || tile.rect() != core.grow(grouping.halo()).clip(size) {
                bail!("the partition of {core} is not the residuals of whole {stride} strides, with their halo");
            }
            let found = grouping.group(simd, tile.view(), tile.rect(), core);
            Ok(GroupsTile {
                memberships: Tile::new(core.over(stride), found.memberships),
                phases: Tile::new(core.over(stride), found.phases),
                temporal_coherence: Tile::from_plane(core.over(stride), found.temporal_coherence),
            })
        })
    }
}

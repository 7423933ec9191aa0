use std::collections::HashMap;
use std::rc::Rc;

use swathflow_tiles::prelude::*;
use swathflow_tiles::{Sample, fold};
use timely::dataflow::channels::pact::Pipeline;

use super::LabelledTile;
use crate::with_summary::with_summary;

/// The step from a stream of labels to [`describe_regions`](super::DescribeRegions::describe_regions), which has an example.
pub trait AttachImage<'scope, T: ImageTime> {
    /// Cuts the labels and `image` into the tiles of `grid`, and joins each tile's on its owner. Both may
    /// arrive in any tiles that cover them once.
    ///
    /// It waits for the whole of `image`, and holds that until the last labels have passed.
    fn attach_image<P: Sample>(
        self,
        image: StreamVec<'scope, T, Tile<P>>,
        grid: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, T, LabelledTile>
    where
        ImageTile: From<Tile<P>>;
}

impl<'scope, T: ImageTime> AttachImage<'scope, T> for StreamVec<'scope, T, Tile<u32>> {
    fn attach_image<P: Sample>(
        self,
        image: StreamVec<'scope, T, Tile<P>>,
        grid: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, T, LabelledTile>
    where
        ImageTile: From<Tile<P>>,
    {
        let image = image.exchange_halo(grid, Shape::default(), status);
        let own_tiles = fold(image, Pipeline, HashMap::new(), status, |all, tile| {
            all.insert(tile.id, ImageTile::from(tile.assemble()));
            Ok(())
        });
        with_summary(self.exchange_halo(grid, Shape::square(1), status), own_tiles.map(Rc::new))
            .flat_map(|(all, labels)| all.get(&labels.id).map(|tile| (labels, vec![tile.clone()])))
    }
}

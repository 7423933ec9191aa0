use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use swathflow_kernels::coregister::{Warp, resample};
use swathflow_tiles::{
    Fork, Gathering, Grid, ImageTime, Rect, Result, Shape, Status, Tile, TileId, Work, bail, gather,
};
use timely::dataflow::StreamVec;

use crate::{Complex32, InstructionSet};

/// One image to resample, and the tiles that are wanted of it.
#[derive(Clone, Debug)]
pub struct Resampling {
    /// The mapping from the reference's pixels to the image's.
    pub warp: Arc<Warp>,
    /// The image's size.
    pub size: Shape,
    /// The result's tiles.
    pub grid: Grid,
    /// The row and column of the reference at which the result starts.
    pub corner: (usize, usize),
}

impl Resampling {
    /// Returns the image's pixels that the tile `id` depends on. There is always at least one.
    pub fn source_of(&self, id: TileId) -> Rect {
        self.warp.source_of(self.in_reference(self.grid.rect(id)), self.size)
    }

    /// Lists the tiles that depend on the image's pixels `rect`, in order.
    pub fn users_of(&self, rect: Rect) -> impl Iterator<Item = TileId> {
        let wanted = self.in_reference(self.grid.extent());
        let mut near = rect.grow(self.warp.reach(wanted));
        // Tiles that lie beyond the image depend on its edge.
        if rect.bottom == self.size.rows {
            near.bottom = near.bottom.max(wanted.bottom);
        }
        if rect.right == self.size.cols {
            near.right = near.right.max(wanted.right);
        }
        let all = self.in_reference(Rect::whole(self.grid.size()));
        let near = near.intersect(&all).map_or(Rect::default(), |near| near.relative_to(&all));
        self.grid.overlapping(near).filter(move |&id| self.source_of(id).intersect(&rect).is_some())
    }

    fn in_reference(&self, rect: Rect) -> Rect {
        Rect::at(rect.top + self.corner.0, rect.left + self.corner.1, rect.shape())
    }
}

/// The resampling of SLCs to a reference's grid.
pub trait Resample<'scope, T: ImageTime> {
    /// Resamples each image through its warp, with a band-limited kernel. 0 is no data.
    ///
    /// Takes (index in `images`, tile of that image), and gives (that index, tile of its result). An image may
    /// arrive in any tiles of one plane that cover, once, the pixels that its result depends on.
    ///
    /// Each piece goes to the owners of the tiles that need it, which hold it until those are complete. It does
    /// not wait for the whole image.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use swathflow_insar::{Offsets, Resampling, Warp};
    /// use swathflow_insar::prelude::*;
    ///
    /// let (size, wave) = (Shape::new(4, 60), |col: f32| Complex32::cis(0.7 * col));
    /// let image = Tile::whole(ndarray::Array3::from_shape_fn((1, 4, 60), |(.., col)| wave(col as f32)));
    /// let offsets = Offsets::constant(Rect::whole(size), [0.0, 20.25]);
    /// let warp = Arc::new(Warp { offsets, taps: [16; 2], ..Warp::default() });
    /// let grid = Grid::new(size, Shape::square(7));
    /// let moved = run_locally(2, move |scope, status| {
    ///     let images = Arc::new([Resampling { warp: warp.clone(), size, grid: grid.clone(), corner: (0, 0) }]);
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .map(|tile| (0, tile))
    ///         .resample(images, InstructionSet::default(), status)
    ///         .map(|(_, tile)| tile)
    ///         .collect_image(size, status)
    /// })?;
    /// assert!((moved[0][(0, 2, 10)] - wave(30.25)).norm() < 0.01);
    /// assert_eq!(moved[0][(0, 2, 40)], Complex32::ZERO);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn resample(self, images: Arc<[Resampling]>, simd: InstructionSet, status: &Status) -> Self;
}

impl<'scope, T: ImageTime> Resample<'scope, T> for StreamVec<'scope, T, (usize, Tile<Complex32>)> {
    fn resample(self, images: Arc<[Resampling]>, simd: InstructionSet, status: &Status) -> Self {
        let peers = self.scope().peers();
        let routes = Arc::clone(&images);
        let wanted = Arc::clone(&images);
        let (nothing, pieces) = self.fork(move |(index, tile)| {
            let image = &routes[index];
            let cut = |id| {
                let source = image.source_of(id);
                let piece = tile.crop(source)?;
                // A sliver that waits for the next row of tiles must not keep all of this one alive.
                let is_sliver = source.bottom > tile.rect().bottom
                    && 2 * piece.rect().shape().rows < tile.rect().shape().rows;
                let piece = if is_sliver { piece.detach() } else { piece };
                Some((image.grid.owner(id, peers), (index, id, piece)))
            };
            (None, image.users_of(tile.rect()).filter_map(cut).collect::<Vec<_>>())
        });
        let begin = move || PendingTiles { images: Arc::clone(&wanted), open: HashMap::new() };
        gather("Sources", nothing, pieces, status, begin).work(
            "Resample",
            status,
            move |(index, id, pieces)| {
                let (image, rect) = (&images[index], images[index].grid.rect(id));
                let source = Tile::mosaic(image.source_of(id), &pieces);
                let samples = resample(
                    simd,
                    &image.warp,
                    source.plane_view(0),
                    source.rect(),
                    image.in_reference(rect),
                );
                Ok((index, Tile::from_plane(rect, samples)))
            },
        )
    }
}

type Pieces = Vec<Tile<Complex32>>;

/// The output tiles whose input has partly arrived.
struct PendingTiles {
    images: Arc<[Resampling]>,
    /// The pieces so far and the number of missing pixels, by image and tile.
    open: HashMap<(usize, TileId), (Pieces, usize)>,
}

impl Gathering for PendingTiles {
    type Local = Infallible;
    type Message = (usize, TileId, Tile<Complex32>);
    type Output = (usize, TileId, Pieces);

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(
        &mut self,
        (index, id, piece): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        let (pieces, missing) = self
            .open
            .entry((index, id))
            .or_insert_with(|| (Vec::new(), self.images[index].source_of(id).area()));
        if let Some(both) =
            pieces.iter().find_map(|earlier| earlier.rect().intersect(&piece.rect()))
        {
            bail!("two tiles of one image both hold {both}");
        }
        *missing -= piece.rect().area();
        pieces.push(piece);
        if *missing == 0 {
            ready.extend(self.open.remove(&(index, id)).map(|(pieces, _)| (index, id, pieces)));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().min().map(|&(index, id)| self.images[index].source_of(id).to_string())
    }
}

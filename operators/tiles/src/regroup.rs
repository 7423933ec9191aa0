use std::collections::HashMap;
use std::convert::Infallible;

use swathflow_geometry::{Rect, Shape};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::{
    Error, Fork, Gathering, Grid, ImageTime, Placed, Result, Sample, Status, Tile, TileId, bail,
    gather,
};

/// One tile of a grid with its halo, still in the pieces that it arrived in.
#[derive(Clone, Debug)]
pub struct Partition<P> {
    /// The layer, as given to [`Regroup::regroup`]. It is 0 after [`ExchangeHalo::exchange_halo`].
    pub layer: usize,
    /// The tile's number.
    pub id: TileId,
    /// The tile's own pixels.
    pub core: Rect,
    /// The core and its halo, clipped to the image.
    pub window: Rect,
    /// The pieces that together cover `window`, in any order.
    pub pieces: Vec<Tile<P>>,
}

impl<P: Sample> Partition<P> {
    /// Joins the pieces into one tile that covers `window`. A single piece is not copied.
    pub fn assemble(&self) -> Tile<P> {
        match &self.pieces[..] {
            [only] => only.clone(),
            pieces => Tile::mosaic(self.window, pieces),
        }
    }
}

impl<P> Placed for Partition<P> {
    fn rect(&self) -> Rect {
        self.core
    }
}

/// Halo exchange: gives each tile the pixels around it.
pub trait ExchangeHalo<'scope, T: ImageTime, P> {
    /// Cuts an image, which may arrive in any tiles that cover it once, into the tiles of `grid`
    /// with `halo` more pixels on each side.
    ///
    /// Each piece goes to its tile's owner, which holds it until that tile is complete. It does not
    /// wait for the whole image.
    ///
    /// ```
    /// use ndarray::Array3;
    /// use swathflow_tiles::prelude::*;
    ///
    /// let image = Tile::whole(Array3::from_shape_fn((1, 1, 6), |(_, _, col)| col as u8));
    /// let grid = Grid::new(Shape::new(1, 6), Shape::new(1, 2));
    /// let mut windows = run_locally(2, move |scope, status| {
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, Shape::new(0, 1), status)
    ///         .map(|partition| partition.assemble().view().flatten().to_vec())
    /// })?;
    /// windows.sort();
    /// assert_eq!(windows, [&[0, 1, 2][..], &[1, 2, 3, 4], &[3, 4, 5]]);
    /// # Ok::<(), Error>(())
    /// ```
    fn exchange_halo(
        self,
        grid: &Grid,
        halo: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Partition<P>>;
}

impl<'scope, T: ImageTime, P: Sample> ExchangeHalo<'scope, T, P> for StreamVec<'scope, T, Tile<P>> {
    fn exchange_halo(
        self,
        grid: &Grid,
        halo: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Partition<P>> {
        self.map(|tile| (0, tile)).regroup(grid, halo, status)
    }
}

/// [`ExchangeHalo`] for several rasters at once.
pub trait Regroup<'scope, T: ImageTime, P> {
    /// Cuts each layer of a stream of (layer, tile) into the tiles of `grid`, with `halo` more pixels on each side.
    ///
    /// Each piece goes to its tile's owner, which holds it until that tile of that layer is complete. Layers do not
    /// wait for each other. Missing, overlapping and stray tiles are errors in `status`.
    ///
    /// # Examples
    ///
    /// ```
    /// use ndarray::Array3;
    /// use swathflow_tiles::prelude::*;
    ///
    /// let pixel = |col| Tile::new(Rect::pixel(0, col), Array3::from_elem((1, 1, 1), col as u8));
    /// let grid = Grid::new(Shape::new(1, 2), Shape::new(1, 2));
    /// let mut rows = run_locally(1, move |scope, status| {
    ///     ([(0, pixel(0)), (1, pixel(1)), (1, pixel(0)), (0, pixel(1))].to_stream(scope))
    ///         .regroup(&grid, Shape::default(), status)
    ///         .map(|partition| (partition.layer, partition.assemble().view().flatten().to_vec()))
    /// })?;
    /// rows.sort();
    /// assert_eq!(rows, [(0, vec![0, 1]), (1, vec![0, 1])]);
    /// # Ok::<(), Error>(())
    /// ```
    fn regroup(
        self,
        grid: &Grid,
        halo: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Partition<P>>;
}

impl<'scope, T: ImageTime, P: Sample> Regroup<'scope, T, P>
    for StreamVec<'scope, T, (usize, Tile<P>)>
{
    fn regroup(
        self,
        grid: &Grid,
        halo: Shape,
        status: &Status,
    ) -> StreamVec<'scope, T, Partition<P>> {
        let peers = self.scope().peers();
        let (targets, errors) = (grid.clone(), status.clone());
        let (nothing, pieces) = self.fork(move |(layer, tile)| {
            let (rect, size) = (tile.rect(), targets.size());
            if rect.bottom > size.rows || rect.right > size.cols {
                errors.fail(Error::failed(format!(
                    "a tile of {rect} lies outside the image of {size}"
                )));
            }
            let cut = |id| {
                let window = targets.rect(id).grow(halo).clip(size);
                let piece = tile.crop(window)?;
                // A sliver that waits for the next row of tiles must not keep all of this one alive.
                let sliver = window.bottom > rect.bottom
                    && 2 * piece.rect().shape().rows < rect.shape().rows;
                let piece = if sliver { piece.detach() } else { piece };
                Some((targets.owner(id, peers), (layer, id, piece)))
            };
            (None, targets.overlapping(rect.grow(halo)).filter_map(cut).collect::<Vec<_>>())
        });
        let grid = grid.clone();
        let begin = move || Assembly { grid: grid.clone(), halo, open: HashMap::new() };
        gather("Regroup", nothing, pieces, status, begin)
    }
}

struct Assembly<P> {
    grid: Grid,
    halo: Shape,
    /// The incomplete partitions by layer and tile, each with its number of missing pixels.
    open: HashMap<(usize, TileId), (Partition<P>, usize)>,
}

impl<P: Sample> Gathering for Assembly<P> {
    type Local = Infallible;
    type Message = (usize, TileId, Tile<P>);
    type Output = Partition<P>;

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(
        &mut self,
        (layer, id, piece): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        let (partition, missing) = self.open.entry((layer, id)).or_insert_with(|| {
            let core = self.grid.rect(id);
            let window = core.grow(self.halo).clip(self.grid.size());
            (Partition { layer, id, core, window, pieces: Vec::new() }, window.area())
        });
        for earlier in &partition.pieces {
            if let Some(both) = earlier.rect().intersect(&piece.rect()) {
                bail!("two tiles of one image both hold {both}");
            }
            if earlier.planes() != piece.planes() {
                bail!("tiles of one image have {} and {} planes", earlier.planes(), piece.planes());
            }
        }
        *missing -= piece.rect().area();
        partition.pieces.push(piece);
        if *missing == 0 {
            ready.extend(self.open.remove(&(layer, id)).map(|(partition, _)| partition));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.values().map(|(partition, _)| partition.window).min().map(|rect| rect.to_string())
    }
}

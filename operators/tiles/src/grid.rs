use std::ops::Range;
use std::sync::Arc;

use swathflow_geometry::{Rect, Shape};

use crate::{Sample, Tile};

/// A tile's number in its grid, counting row by row.
pub type TileId = usize;

/// A division of an image into tiles, and their assignment to workers. Clones are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    size: Shape,
    tile: Shape,
    /// Tiles that start within one rectangle of this size go to one worker.
    placement: Shape,
    /// The edges of each process's band of columns, if tiles are placed so.
    bands: Option<Arc<[usize]>>,
    row_edges: Arc<[usize]>,
    col_edges: Arc<[usize]>,
}

impl Grid {
    /// Cuts an image of `size` into tiles of `tile`. The last row and column of tiles may be smaller.
    ///
    /// # Panics
    ///
    /// Panics if the image or the tile is empty.
    pub fn new(size: Shape, tile: Shape) -> Self {
        Self::of_crop(Rect::whole(size), tile)
    }

    /// Cuts the part `crop` of a larger image along that image's tile edges. Positions count from the crop's corner.
    ///
    /// # Panics
    ///
    /// Panics if the crop or the tile is empty.
    pub fn of_crop(crop: Rect, tile: Shape) -> Self {
        assert!(
            crop.area() > 0 && tile.rows > 0 && tile.cols > 0,
            "neither an image nor a tile can be empty"
        );
        let edges = |span: Range<usize>, edge: usize| {
            let inner = ((span.start + 1).next_multiple_of(edge)..span.end).step_by(edge);
            let all = [span.start].into_iter().chain(inner).chain([span.end]);
            all.map(|at| at - span.start).collect()
        };
        let (row_edges, col_edges) = (edges(crop.rows(), tile.rows), edges(crop.cols(), tile.cols));
        Self { size: crop.shape(), tile, placement: tile, bands: None, row_edges, col_edges }
    }

    /// Leaves out the pixels above `row`, as when a run resumes.
    ///
    /// # Panics
    ///
    /// Panics if `row` is not a row of the image.
    pub fn from_row(self, row: usize) -> Self {
        let rest = Rect { top: row, ..self.extent() };
        self.within(rest)
    }

    /// Leaves out the pixels outside `rect`. Positions still count from the image's corner.
    ///
    /// # Panics
    ///
    /// Panics if `rect` has no pixel of the image.
    pub fn within(mut self, rect: Rect) -> Self {
        let rect = rect.intersect(&Rect::whole(self.size)).expect("no pixels would be left");
        let cut = |edges: &[usize], span: Range<usize>| {
            let inner = edges.iter().copied().filter(|&edge| span.start < edge && edge < span.end);
            [span.start].into_iter().chain(inner).chain([span.end]).collect()
        };
        self.row_edges = cut(&self.row_edges, rect.rows());
        self.col_edges = cut(&self.col_edges, rect.cols());
        self
    }

    /// Leaves out the pixels beyond the `halo` of `region`. A thin halo is joined to the tiles beside it, since
    /// a read has a cost of its own.
    ///
    /// # Panics
    ///
    /// Panics if `region` has no pixel of the image.
    pub fn around(self, region: Rect, halo: Shape) -> Self {
        let (mut grid, tile) = (self.clone().within(region.grow(halo)), self.tile);
        let join = |edges: &mut Arc<[usize]>, span: Range<usize>, is_thin: bool| {
            let ends = [edges[0], edges[edges.len() - 1]];
            let stays =
                |edge: &usize| ends.contains(edge) || (span.start + 1..span.end).contains(edge);
            *edges = edges.iter().copied().filter(|edge| !is_thin || stays(edge)).collect();
        };
        join(&mut grid.row_edges, region.rows(), 4 * halo.rows <= tile.rows);
        join(&mut grid.col_edges, region.cols(), 4 * halo.cols <= tile.cols);
        grid
    }

    /// Gives each process one band of columns, between two of `edges`, so that only borders cross between processes.
    ///
    /// A tile belongs to the band that holds its middle, and goes to any worker of that band's process. The number
    /// of workers must be a multiple of the number of bands. A band may be empty.
    ///
    /// # Panics
    ///
    /// Panics unless `edges` go in order from 0 to the image's width.
    pub fn in_bands(self, edges: &[usize]) -> Self {
        self.check_columns(edges);
        Self { bands: Some(edges.into()), ..self }
    }

    /// Returns the edges that [`in_bands`](Self::in_bands) has set, if any.
    pub fn bands(&self) -> Option<&[usize]> {
        self.bands.as_deref()
    }

    /// Returns the columns at which tiles begin, and then the one at which the last ends.
    pub fn columns(&self) -> &[usize] {
        &self.col_edges
    }

    /// Replaces the [`columns`](Self::columns) with `edges`, which may be uneven. A full tile becomes the widest.
    ///
    /// # Panics
    ///
    /// Panics unless `edges` go in order from 0 to the image's width.
    pub fn with_columns(mut self, edges: &[usize]) -> Self {
        self.check_columns(edges);
        self.col_edges = edges.chunk_by(usize::eq).map(|same| same[0]).collect();
        self.tile.cols = edges.windows(2).map(|pair| pair[1] - pair[0]).fold(1, usize::max);
        self
    }

    /// Cuts the tiles that cross one of `edges`, and places all [`in_bands`](Self::in_bands) between those.
    ///
    /// # Panics
    ///
    /// Panics unless `edges` go in order from 0 to the image's width.
    pub fn cut_into_bands(self, edges: &[usize]) -> Self {
        let mut columns = [self.columns(), edges].concat();
        columns.sort_unstable();
        self.in_bands(edges).with_columns(&columns)
    }

    fn check_columns(&self, edges: &[usize]) {
        let spans = edges.first() == Some(&0) && edges.last() == Some(&self.size.cols);
        assert!(spans && edges.is_sorted(), "{edges:?} do not divide {} columns", self.size.cols);
    }

    /// Assigns each tile to the worker that owns the same place in `other`, so that pixels stay on their worker from
    /// one grid to the next. Tiles larger than those of `other` are still spread over all workers. If `other`
    /// has bands, pixels stay in their process instead.
    pub fn placed_like(mut self, other: &Self) -> Self {
        self.bands = other.bands.clone();
        self.placement = Shape::new(
            other.placement.rows.max(self.tile.rows),
            other.placement.cols.max(self.tile.cols),
        );
        self
    }

    /// Returns the image's size, in pixels.
    pub fn size(&self) -> Shape {
        self.size
    }

    /// Returns the size of a full tile, in pixels.
    pub fn tile(&self) -> Shape {
        self.tile
    }

    /// Returns the pixels that the tiles cover.
    pub fn extent(&self) -> Rect {
        self.in_pixels(Rect::whole(self.shape()))
    }

    /// Returns the number of tiles down and across.
    pub fn shape(&self) -> Shape {
        Shape::new(self.row_edges.len() - 1, self.col_edges.len() - 1)
    }

    /// Returns the numbers of all tiles.
    pub fn ids(&self) -> Range<TileId> {
        0..self.shape().area()
    }

    /// Lists the pixels of every tile, in order.
    pub fn rects(&self) -> impl Iterator<Item = Rect> + '_ {
        self.ids().map(|id| self.rect(id))
    }

    /// Returns a tile's row and column among the tiles.
    pub fn position(&self, id: TileId) -> (usize, usize) {
        (id / self.shape().cols, id % self.shape().cols)
    }

    /// Returns a tile's pixels.
    ///
    /// # Panics
    ///
    /// Panics if there is no such tile.
    pub fn rect(&self, id: TileId) -> Rect {
        let (row, col) = self.position(id);
        self.in_pixels(Rect::pixel(row, col))
    }

    /// Converts rows and columns of tiles to their pixels.
    pub(crate) fn in_pixels(&self, tiles: Rect) -> Rect {
        Rect {
            top: self.row_edges[tiles.top],
            left: self.col_edges[tiles.left],
            bottom: self.row_edges[tiles.bottom],
            right: self.col_edges[tiles.right],
        }
    }

    /// Returns the rows and columns of the tiles that overlap `rect`.
    pub(crate) fn in_tiles(&self, rect: Rect) -> Rect {
        rect.intersect(&self.extent()).map_or(Rect::default(), |rect| {
            let (top, left) = self.position(self.tile_at(rect.top, rect.left));
            let (bottom, right) = self.position(self.tile_at(rect.bottom - 1, rect.right - 1));
            Rect { top, left, bottom: bottom + 1, right: right + 1 }
        })
    }

    /// Joins the tiles that are `chosen` into disjoint rectangles, from the top down. A run of tiles in a row
    /// joins an equal run above it.
    pub fn rectangles_of(&self, chosen: impl Fn(TileId) -> bool) -> Vec<Rect> {
        let (mut all, mut open) = (Vec::<Rect>::new(), std::collections::HashMap::new());
        for row in Vec::from_iter(self.ids()).chunks(self.shape().cols) {
            let runs = row.chunk_by(|&one, &next| chosen(one) == chosen(next));
            for run in runs.filter(|run| chosen(run[0])) {
                let run = self.rect(run[0]).join(self.rect(run[run.len() - 1]));
                let place = open.remove(&(run.top, run.cols())).unwrap_or_else(|| {
                    all.push(run);
                    all.len() - 1
                });
                all[place].bottom = run.bottom;
                open.insert((run.bottom, run.cols()), place);
            }
        }
        all
    }

    /// Returns the tile that holds a pixel, or else the nearest.
    pub fn tile_at(&self, row: usize, col: usize) -> TileId {
        let index =
            |edges: &[usize], at| edges[1..edges.len() - 1].partition_point(|&edge| edge <= at);
        index(&self.row_edges, row) * self.shape().cols + index(&self.col_edges, col)
    }

    /// Lists the tiles that overlap `rect`, in order.
    pub fn overlapping(&self, rect: Rect) -> impl Iterator<Item = TileId> + use<> {
        let across = self.shape().cols;
        self.in_tiles(rect).positions().map(move |(row, col)| row * across + col)
    }

    /// Returns the smallest rectangle of whole tiles that holds the part of `rect` within the grid.
    pub fn cover(&self, rect: Rect) -> Rect {
        let first = self.rect(self.tile_at(rect.top, rect.left));
        let last = self.rect(self.tile_at(rect.bottom - 1, rect.right - 1));
        Rect { bottom: last.bottom, right: last.right, ..first }
    }

    /// Lists the up to eight tiles around `id`, in order.
    pub fn neighbours(&self, id: TileId) -> impl Iterator<Item = TileId> + use<> {
        self.overlapping(self.rect(id).grow(Shape::square(1))).filter(move |&other| other != id)
    }

    /// Returns the index of the worker, among `peers`, that owns the tile.
    ///
    /// Tiles are assigned round-robin, and each round starts at another worker. So no worker gets only certain columns,
    /// which may be all sea.
    pub fn owner(&self, id: TileId, peers: usize) -> usize {
        if let Some(bands) = &self.bands {
            let team = self.team(id, peers);
            let band = team.start / team.len();
            let (row, col) = self.position(id);
            let edge = |band: usize| self.col_edges.partition_point(|&edge| edge < bands[band]);
            let across = (edge(band + 1) - edge(band)).max(1);
            return team.start + deal(row * across + col, across, team.len());
        }
        let (place, across) = match self.placement == self.tile {
            true => {
                let across = self.shape().cols;
                (id + self.row_edges[0] / self.tile.rows * across, across)
            }
            false => {
                let (rect, across) = (self.rect(id), self.size.cols.div_ceil(self.placement.cols));
                (rect.top / self.placement.rows * across + rect.left / self.placement.cols, across)
            }
        };
        deal(place, across, peers)
    }

    /// Returns the workers, among `peers`, that share the tile's band. Without bands those are all.
    ///
    /// # Panics
    ///
    /// Panics if the bands cannot have equal numbers of workers.
    pub fn team(&self, id: TileId, peers: usize) -> Range<usize> {
        let Some(bands) = &self.bands else { return 0..peers };
        let count = bands.len() - 1;
        assert!(peers.is_multiple_of(count), "{peers} workers cannot share {count} bands");
        let rect = self.rect(id);
        let band = bands[1..].partition_point(|&edge| edge <= rect.left.midpoint(rect.right));
        band * peers / count..(band + 1) * peers / count
    }

    /// Lists the tiles that worker `index` of `peers` owns.
    pub fn owned_by(&self, index: usize, peers: usize) -> impl Iterator<Item = TileId> + use<> {
        let grid = self.clone();
        self.ids().filter(move |&id| grid.owner(id, peers) == index)
    }

    /// Returns the tiles of `image` that worker `index` of `peers` owns, to feed to a dataflow. No pixel is copied.
    pub fn split<P: Sample>(&self, image: &Tile<P>, index: usize, peers: usize) -> Vec<Tile<P>> {
        self.owned_by(index, peers).filter_map(|id| image.crop(self.rect(id))).collect()
    }
}

/// Returns the one of `workers` that gets the tile at `place`, in rows of `across` tiles.
fn deal(place: usize, across: usize, workers: usize) -> usize {
    /// 2^32 over the golden ratio, whose multiples spread most evenly.
    const GOLDEN: u32 = 0x9e37_79b9;
    // Without a shift, a worker would meet only every so many columns.
    let stride = greatest_common_divisor(across, workers);
    let shift = (u64::from(((place / workers) as u32).wrapping_mul(GOLDEN)) * stride as u64) >> 32;
    (place + shift as usize) % workers
}

fn greatest_common_divisor(one: usize, other: usize) -> usize {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crop_keeps_the_tile_edges_of_the_larger_image() {
        let grid = Grid::of_crop(Rect::at(7, 10, Shape::new(20, 15)), Shape::square(10));
        assert_eq!(
            (&grid.row_edges[..], &grid.col_edges[..]),
            (&[0, 3, 13, 20][..], &[0, 10, 15][..])
        );
        let rest = grid.from_row(5);
        assert_eq!(rest.rect(0), Rect { top: 5, left: 0, bottom: 13, right: 10 });
        assert_eq!(rest.overlapping(Rect::at(0, 0, Shape::new(5, 15))).count(), 0);
        assert_eq!(rest.neighbours(0).collect::<Vec<_>>(), [1, 2, 3]);
    }

    #[test]
    fn workers_get_about_equal_shares_of_a_scene_that_is_half_sea() {
        let coasts: [fn(usize, usize, Shape) -> bool; 3] = [
            |_, col, tiles| 2 * col < tiles.cols,
            |row, _, tiles| 2 * row < tiles.rows,
            |row, col, tiles| col * tiles.rows < row * tiles.cols,
        ];
        for (across, peers) in
            [(2, 2), (2, 4), (4, 8), (8, 16), (16, 16), (17, 16), (12, 24), (92, 16)]
        {
            // Thirty-two tiles of land for each worker.
            let grid = Grid::new(Shape::new(64 * peers / across, across), Shape::square(1));
            for is_land in coasts {
                let on_land = |&id: &TileId| is_land(id / across, id % across, grid.shape());
                let loads = Vec::from_iter(
                    (0..peers).map(|index| grid.owned_by(index, peers).filter(on_land).count()),
                );
                let (most, all) = (loads.iter().max().unwrap(), loads.iter().sum::<usize>());
                assert!(4 * most * peers < 5 * all, "{across} across: {loads:?}");
            }
        }
    }

    #[test]
    fn a_band_s_tiles_are_shared_by_the_workers_of_its_process() {
        let grid =
            Grid::new(Shape::new(600, 70), Shape::square(10)).cut_into_bands(&[0, 25, 25, 70]);
        assert_eq!(grid.columns(), [0, 10, 20, 25, 30, 40, 50, 60, 70]);
        let loads = Vec::from_iter((0..6).map(|index| grid.owned_by(index, 6).count()));
        assert_eq!(loads, [90, 90, 0, 0, 150, 150]);
        assert!(grid.ids().all(|id| (grid.owner(id, 6) < 2) == (grid.rect(id).right <= 25)));
    }

    #[test]
    fn workers_get_equal_shares() {
        for (across, peers) in [(1, 4), (3, 4), (4, 4), (8, 2), (7, 3)] {
            let grid = Grid::new(Shape::new(120, 10 * across), Shape::square(10));
            assert!(
                (0..peers).all(|index| grid.owned_by(index, peers).count() == 12 * across / peers)
            );
        }
    }
}

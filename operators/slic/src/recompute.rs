use std::collections::{BTreeMap, BTreeSet, HashMap};

use ndarray::{Array2, Axis, Zip, s};
use serde::{Deserialize, Serialize};
use swathflow_kernels::slic::{NO_DATA, SegmentKey};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{ShareWithNeighbours, TileId};

use crate::Slic;
use crate::levels::{Labels, Levels};
use crate::number::{Unlabelled, number};
use crate::one_tile::{paint_numbers, segment_alone};

/// The operator for SLIC on each tile, and again along their borders.
pub trait SlicRecompute<'scope, T: ImageTime> {
    /// Labels each of `tiles` on its owner. Their edges must be multiples of the step.
    ///
    /// Each tile is segmented by itself. The segments that touch another tile are then given up, and
    /// their pixels go to the buffer of the nearest corner of tiles, which the tile above and left of
    /// that corner segments from fresh seeds and sends back. It does not wait for the whole image.
    ///
    /// ```
    /// use swathflow_slic::kernels::simulate::Scene;
    /// use swathflow_slic::prelude::*;
    ///
    /// let size = Shape::new(60, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let (slic, grid) = (Slic::for_image(&image.clone().into(), 10), Grid::new(size, Shape::square(60)));
    /// let labels = run_locally(2, move |scope, status| {
    ///     let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     tiles.slic_recompute(&grid, &slic, status).collect_image(size, status)
    /// })?;
    /// assert!((0..60).any(|row| labels[0][[0, row, 59]] == labels[0][[0, row, 60]]));
    /// # Ok::<(), Error>(())
    /// ```
    fn slic_recompute(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicRecompute<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_recompute(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T> {
        label(Levels::new(self, tiles, slic, status))
    }
}

pub(crate) fn label<'scope, T: ImageTime>(levels: Levels<'_, 'scope, T>) -> Labels<'scope, T> {
    let Levels { stream, units: tiles, slic, status } = levels;
    let grid = tiles.clone();
    let patches = stream
        .work("Tile", status, move |(slic, tile)| {
            Ok((tile.id, (first_pass(&slic, &grid, &tile), slic)))
        })
        .share_with_neighbours(tiles, status, |((_, given_up), _), to| {
            given_up.get(&to).cloned().unwrap_or_default()
        })
        .work("Buffer", status, |(id, ((kept, mut given_up), slic), others)| {
            let pieces = Vec::from_iter(given_up.remove(&id).into_iter().chain(others).flatten());
            Ok((id, (kept, second_pass(&slic, &pieces))))
        });
    let (grid, step) = (tiles.clone(), slic.metric.step());
    let segments = patches
        .share_with_neighbours(tiles, status, move |(_, patch), to| patch.within(grid.rect(to)))
        .work("Patch", status, move |(id, (mut kept, own), others)| {
            for patch in [own.within(kept.rect)].into_iter().chain(others) {
                kept.add(patch, step);
            }
            kept.owned.sort_unstable();
            Ok((id, kept))
        });
    number(segments, tiles, slic, status)
}

/// A tile's segments, in which each pixel has its segment's index in `keys` plus 1.
struct Patchwork {
    rect: Rect,
    numbers: Array2<u32>,
    keys: Vec<SegmentKey>,
    owned: Vec<SegmentKey>,
}

/// Some cells of a buffer's segments, with the key of each number.
#[derive(Default, Serialize, Deserialize)]
struct Patch {
    cells: Vec<Tile<u32>>,
    keys: BTreeMap<u32, SegmentKey>,
}

/// Segments one tile. Returns the segments that are kept, and for each buffer the cells of levels that
/// are given up to it.
fn first_pass(
    slic: &Slic,
    grid: &Grid,
    tile: &Partition<u16>,
) -> (Patchwork, HashMap<TileId, Vec<Tile<u16>>>) {
    let (step, rect, size) = (slic.metric.step(), tile.core, grid.size());
    let (segments, _) = segment_alone(slic, rect, &tile.pieces, 0);
    let mut numbers = paint_numbers(&segments);
    let (last_row, last_col) = (numbers.nrows() - 1, numbers.ncols() - 1);
    let borders = [
        (rect.top > 0, 0, 0),
        (rect.bottom < size.rows, 0, last_row),
        (rect.left > 0, 1, 0),
        (rect.right < size.cols, 1, last_col),
    ];
    let mut buffer_of = vec![None; segments.keys().len() + 1];
    for (_, axis, index) in borders.into_iter().filter(|(inner, ..)| *inner) {
        for &number in numbers.index_axis(Axis(axis), index).iter().filter(|&&number| number > 0) {
            let (row, col) = segments.keys()[number as usize - 1].cell;
            let half_back = |cell: usize, edge: usize| (cell * step).saturating_sub(edge / 2);
            let (row, col) = (half_back(row, grid.tile().rows), half_back(col, grid.tile().cols));
            buffer_of[number as usize] = Some(grid.tile_at(row, col));
        }
    }

    let levels = tile.assemble();
    let mut given_up = HashMap::<_, Vec<_>>::new();
    for (row, col) in rect.cells(step).positions() {
        let cell = levels.crop(Rect::pixel(row, col).times(Shape::square(step)));
        let cell = cell.expect("the cell is in the tile");
        let place = cell.rect().relative_to(&rect);
        let buffers =
            numbers.slice(s![place.rows(), place.cols()]).mapv(|number| buffer_of[number as usize]);
        let mut found: Vec<_> = buffers.iter().flatten().copied().collect();
        found.dedup();
        for buffer in BTreeSet::from_iter(found) {
            let mut pixels = cell.view().to_owned();
            Zip::from(pixels.index_axis_mut(Axis(0), 0))
                .and(&buffers)
                .for_each(|level, &to| *level = if to == Some(buffer) { *level } else { NO_DATA });
            given_up.entry(buffer).or_default().push(Tile::new(cell.rect(), pixels));
        }
    }

    let (mut keys, mut renumbered) = (Vec::new(), vec![0; buffer_of.len()]);
    let numbered = (1..).zip(segments.keys());
    for (number, key) in numbered.filter(|&(number, _)| buffer_of[number].is_none()) {
        keys.push(*key);
        renumbered[number] = keys.len() as u32;
    }
    numbers.mapv_inplace(|number| renumbered[number as usize]);
    (Patchwork { rect, numbers, owned: keys.clone(), keys }, given_up)
}

/// Segments the cells that tiles have given up to one buffer, from fresh seeds.
fn second_pass(slic: &Slic, cells: &[Tile<u16>]) -> Patch {
    let bounds = cells.iter().map(Tile::rect).reduce(Rect::join);
    let Some(rect) = bounds else { return Patch::default() };
    // A cell that is mostly a kept segment's gets no seed of its own.
    let step = slic.metric.step();
    let (segments, _) = segment_alone(slic, rect, cells, step * step / 2);
    let numbers = paint_numbers(&segments);
    // A kept segment may have this one's cell, so its first pixel names it.
    let mut keys = BTreeMap::new();
    let mut last = 0;
    for ((row, col), &number) in rect.positions().zip(&numbers) {
        if number != std::mem::replace(&mut last, number) && number > 0 {
            keys.entry(number)
                .or_insert(SegmentKey { cell: (row / step, col / step), orphan: Some((row, col)) });
        }
    }
    let numbers = Tile::from_plane(rect, numbers);
    let cells = cells.iter().filter_map(|cell| Some(numbers.crop(cell.rect())?.detach()));
    Patch { cells: cells.collect(), keys }
}

impl Patch {
    fn within(&self, tile: Rect) -> Self {
        let cells: Vec<_> = self.cells.iter().filter_map(|cell| cell.crop(tile)).collect();
        let runs = cells.iter().flat_map(Tile::lines).flat_map(|line| line.chunk_by(u32::eq));
        let mut keys = BTreeMap::new();
        keys.extend(runs.filter_map(|run| Some((run[0], *self.keys.get(&run[0])?))));
        Self { cells, keys }
    }
}

impl Patchwork {
    fn add(&mut self, patch: Patch, step: usize) {
        let mut renumbered =
            vec![0; patch.keys.last_key_value().map_or(0, |(&number, _)| number as usize) + 1];
        for (number, key) in patch.keys {
            self.keys.push(key);
            self.owned
                .extend(self.rect.cells(step).contains(key.cell.0, key.cell.1).then_some(key));
            renumbered[number as usize] = self.keys.len() as u32;
        }
        for cell in patch.cells {
            let place = cell.rect().relative_to(&self.rect);
            let numbers = self.numbers.slice_mut(s![place.rows(), place.cols()]);
            Zip::from(numbers)
                .and(cell.plane_view(0))
                .for_each(|ours, &theirs| *ours |= renumbered[theirs as usize]);
        }
    }
}

impl Unlabelled for Patchwork {
    fn keys(&self) -> &[SegmentKey] {
        &self.keys
    }

    fn owned(&self) -> &[SegmentKey] {
        &self.owned
    }

    fn paint(&self, labels: &[u32]) -> Array2<u32> {
        self.numbers.mapv(|number| number.checked_sub(1).map_or(0, |at| labels[at as usize]))
    }
}

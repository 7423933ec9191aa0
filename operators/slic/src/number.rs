//! Labels from 1 without gaps, in the order of the segments' cells.
//!
//! Every segment is owned by one tile. Tiles count those that they own in each row of cells, which places
//! each tile's among the labels, and tell their neighbours which they are. The counts of a row of tiles meet on
//! one worker, which sends them to all.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use ndarray::Array2;
use swathflow_kernels::slic::{SegmentKey, Segments};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, ShareWithNeighbours, TileId, gather};

use crate::{Labels, SegmentCounts, Slic};

/// The name of the [`Status`] total that counts the segments made.
pub const SEGMENTS: &str = "segments";

/// A tile's finished segments. [`Segments`] says what each method means.
pub(crate) trait Unlabelled: 'static {
    fn keys(&self) -> &[SegmentKey];
    fn owned(&self) -> &[SegmentKey];
    fn paint(&self, labels: &[u32]) -> Array2<u32>;
}

impl Unlabelled for Segments {
    fn keys(&self) -> &[SegmentKey] {
        self.keys()
    }

    fn owned(&self) -> &[SegmentKey] {
        self.owned()
    }

    fn paint(&self, labels: &[u32]) -> Array2<u32> {
        self.paint(labels)
    }
}

pub(crate) fn number<'scope, T: ImageTime, S: Unlabelled>(
    tiles: StreamVec<'scope, T, (TileId, S)>,
    grid: &Grid,
    slic: &Slic,
    status: &Status,
) -> Labels<'scope, T> {
    let (step, known) = (slic.metric.step(), slic.counts.clone());
    let peers = tiles.scope().peers();
    let (counted, totals) = (grid.clone(), status.clone());
    let (tiles, counts) = tiles.fork(move |(id, segments)| {
        let cells = counted.rect(id).cells(step);
        let mut counts = vec![0u64; cells.shape().rows];
        segments.owned().iter().for_each(|key| counts[key.cell.0 - cells.top] += 1);
        totals.count(SEGMENTS, segments.owned().len() as u64);
        // In turn, the owners of the tiles along the row.
        let (row, col) = counted.position(id);
        let collector = counted.owner(id - col + row % counted.shape().cols, peers);
        (Some((id, segments)), Some((collector, (id, counts))))
    });
    let (nothing, counts) = counts.fork(|counts| (None, Some(counts)));
    let rows = grid.clone();
    let begin = move || RowCounts { grid: rows.clone(), open: HashMap::new() };
    let counts = gather("CountRows", nothing, counts, status, begin)
        .flat_map(move |row| (0..peers).map(move |worker| (worker, row.clone())));
    let tiles = tiles.share_with_neighbours(grid, status, |segments, _| segments.owned().to_vec());
    let (numbered, painted) = (grid.clone(), grid.clone());
    let labelled = gather("Number", tiles, counts, status, move || Numbering {
        grid: numbered.clone(),
        step,
        counts: HashMap::new(),
        complete_rows: 0,
        total: 0,
        known: known.clone(),
        offsets: Vec::new(),
        waiting: BTreeMap::new(),
    });
    labelled.work("Paint", status, move |(id, segments, labels)| {
        Ok(Tile::from_plane(painted.rect(id), segments.paint(&labels)))
    })
}

/// A row of tiles, and the number of segments in each row of cells of each of them.
type Row = (usize, Vec<Vec<u64>>);

/// The counts of the tiles whose row of tiles is not complete.
struct RowCounts {
    grid: Grid,
    open: HashMap<usize, BTreeMap<TileId, Vec<u64>>>,
}

impl Gathering for RowCounts {
    type Local = Infallible;
    type Message = (TileId, Vec<u64>);
    type Output = Row;

    fn keep(&mut self, local: Infallible, _: &mut Vec<Row>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, (id, counts): Self::Message, ready: &mut Vec<Row>) -> Result<()> {
        let (row, _) = self.grid.position(id);
        let tiles = self.open.entry(row).or_default();
        tiles.insert(id, counts);
        if tiles.len() == self.grid.shape().cols {
            ready.extend(self.open.remove(&row).map(|tiles| (row, tiles.into_values().collect())));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().min().map(|row| format!("row {row} of the tiles"))
    }
}

struct Numbering<S> {
    grid: Grid,
    step: usize,
    /// The [`Row`]s that have come before an earlier one.
    counts: HashMap<usize, Vec<Vec<u64>>>,
    complete_rows: usize,
    total: u64,
    known: Option<SegmentCounts>,
    /// A segment's label less its index among those that its tile owns, by row of cells and column of
    /// tiles.
    offsets: Vec<u64>,
    waiting: BTreeMap<TileId, (S, Vec<Vec<SegmentKey>>)>,
}

impl<S: Unlabelled> Numbering<S> {
    fn place_complete_rows(&mut self) {
        let across = self.grid.shape().cols;
        while let Some(counts) = self.counts.remove(&self.complete_rows) {
            let mut in_rows_above = vec![0; across];
            for cell_row in 0..counts[0].len() {
                for (counts, above) in counts.iter().zip(&mut in_rows_above) {
                    self.offsets.push(1 + self.total - *above);
                    self.total += counts[cell_row];
                    *above += counts[cell_row];
                }
            }
            if let Some(known) = &self.known {
                let skipped = self.grid.extent().top / self.grid.tile().rows;
                self.total = known.settle(skipped + self.complete_rows, self.total);
            }
            self.complete_rows += 1;
        }
    }

    fn release(&mut self, ready: &mut Vec<<Self as Gathering>::Output>) -> Result<()> {
        let (grid, first_cell_row) = (&self.grid, self.grid.extent().top / self.step);
        let placed =
            |id: TileId| self.complete_rows >= (grid.position(id).0 + 2).min(grid.shape().rows);
        while let Some(tile) = self.waiting.first_entry().filter(|tile| placed(*tile.key())) {
            let (id, (segments, around)) = tile.remove_entry();
            let mut owned: Vec<_> =
                grid.neighbours(id).zip(around.iter().map(Vec::as_slice)).collect();
            owned.insert(0, (id, segments.owned()));
            let label = |key: &SegmentKey| {
                let owner = grid.tile_at(key.cell.0 * self.step, key.cell.1 * self.step);
                let of_owner = owned.iter().find(|(id, _)| *id == owner);
                let (_, keys) = of_owner.expect("segments reach only into neighbours");
                let place = keys.binary_search(key).expect("its owner knows every segment");
                let cell =
                    (key.cell.0 - first_cell_row) * grid.shape().cols + grid.position(owner).1;
                u32::try_from(self.offsets[cell] + place as u64).map_err(|_| {
                    Error::failed("there are too many segments for 32-bit labels; raise the step")
                })
            };
            let labels = segments.keys().iter().map(label).collect::<Result<_>>()?;
            ready.push((id, segments, labels));
        }
        Ok(())
    }
}

impl<S: Unlabelled> Gathering for Numbering<S> {
    type Local = (TileId, S, Vec<Vec<SegmentKey>>);
    type Message = Row;
    type Output = (TileId, S, Vec<u32>);

    fn keep(&mut self, local: Self::Local, ready: &mut Vec<Self::Output>) -> Result<()> {
        let (id, segments, around) = local;
        self.waiting.insert(id, (segments, around));
        self.release(ready)
    }

    fn receive(&mut self, message: Self::Message, ready: &mut Vec<Self::Output>) -> Result<()> {
        let (row, counts) = message;
        self.counts.insert(row, counts);
        self.place_complete_rows();
        self.release(ready)
    }

    fn waiting(&self) -> Option<String> {
        self.waiting.keys().next().map(|&id| format!("the labels of {}", self.grid.rect(id)))
    }
}

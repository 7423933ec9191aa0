//! SLIC within one tile, which the strategies that are bound to their tiles share.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use swathflow_kernels::slic::{
    Centres, Clustering, Fragments, MERGE_ROUNDS, NO_CENTRE, OrphanMerger, Segments,
};
use swathflow_tiles::prelude::*;

use crate::Slic;

/// The message from a finished tile to one beside it that is to extend its segments.
#[derive(Serialize, Deserialize)]
pub(crate) struct Border {
    /// The levels along the border, one cell deep. The border segments may go deeper, but no pixel there
    /// can choose a centre of the other tile.
    pub strip: Tile<u16>,
    /// The centres of the segments on the border.
    pub centres: Centres,
    /// The segment of each pixel on the border, as its centre's code.
    pub line: Tile<u8>,
}

/// Returns the tile's pixels, with `i + 1` for the segment `keys()[i]` and 0 for no data.
pub(crate) fn paint_numbers(segments: &Segments) -> Array2<u32> {
    segments.paint(&Vec::from_iter(1..=segments.keys().len() as u32))
}

/// Segments `pieces` as if they were all of an image at `rect`. A cell with fewer than `min_seed`
/// pixels starts without a centre.
pub(crate) fn segment_alone(
    slic: &Slic,
    rect: Rect,
    pieces: &[Tile<u16>],
    min_seed: usize,
) -> (Segments, Centres) {
    let mut clustering = Clustering::new(slic.simd, slic.cell_pixels(rect, pieces));
    iterate(slic, &mut clustering, rect, min_seed);
    let codes = Tile::from_plane(rect, clustering.codes());
    (enforce_connectivity(slic, rect, &codes, &clustering.centres), clustering.centres)
}

/// Segments one tile of an image of `size`, beside the finished `borders`.
pub(crate) fn segment_beside(
    slic: &Slic,
    size: Shape,
    tile: &Partition<u16>,
    borders: &[Border],
) -> Segments {
    let [rect, window] =
        [slic.metric.step(), 1].map(|depth| tile.core.grow(Shape::square(depth)).clip(size));
    let pieces = tile.pieces.iter().chain(borders.iter().map(|border| &border.strip));
    let mut clustering = Clustering::new(slic.simd, slic.cell_pixels(rect, pieces));
    borders.iter().for_each(|border| clustering.centres.paste(&border.centres));
    iterate(slic, &mut clustering, tile.core, 0);

    let nothing = Array2::from_elem(window.shape().dim(), NO_CENTRE);
    let mut layers = vec![Tile::from_plane(window, nothing)];
    layers.extend(Tile::from_plane(rect, clustering.codes()).crop(tile.core));
    layers.extend(borders.iter().map(|border| border.line.clone()));
    enforce_connectivity(slic, tile.core, &Tile::mosaic(window, &layers), &clustering.centres)
}

/// Moves the centres of the cells of `own`, and leaves the others frozen.
fn iterate(slic: &Slic, clustering: &mut Clustering, own: Rect, min_seed: usize) {
    for round in 0..slic.iterations {
        let mut sums = clustering.sums(round).part(own.cells(slic.metric.step()));
        sums.drop_below(if round == 0 { min_seed as u64 } else { 0 });
        let before = clustering.centres.clone();
        clustering.centres.move_to(&sums);
        let movement = || slic.metric.distance_of(clustering.centres.movement_since(&before));
        if round > 0 && movement() < slic.tolerance {
            return;
        }
    }
}

fn enforce_connectivity(slic: &Slic, tile: Rect, codes: &Tile<u8>, centres: &Centres) -> Segments {
    let fragments =
        Fragments::find(slic.simd, slic.metric.step(), tile, codes.rect(), codes.plane_view(0));
    let mut merger = OrphanMerger::isolated(fragments, centres);
    for _ in 0..MERGE_ROUNDS {
        merger.propose();
        merger.merge([]);
    }
    merger.finish()
}

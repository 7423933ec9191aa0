//! SLIC on a whole image, written to be read. The tiled and vectorised code gives the same labels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ndarray::{Array2, ArrayView3, Axis};
use swathflow_geometry::{Rect, Shape};

use super::cell_table::NOTHING_IN_COMMON;
use super::metric::{MISSING, Metric, NO_DATA, WALL_BITS, row_stride};
use super::texture::Texture;
use super::{Cell, MERGE_REACH, MERGE_ROUNDS, SegmentKey, around};
use crate::walls::{WALL_ABOVE, WALL_LEFT};

type Pixel = (usize, usize);

/// Each cell's centre, if it has one: its row, column and the bands that it has, in levels.
type Centres = Array2<Option<Vec<Option<i64>>>>;

/// Segments the image with `levels` (band, row, column), and returns its labels from 1. No data gets 0.
pub fn segment(metric: &Metric, iterations: usize, levels: ArrayView3<u16>) -> Array2<u32> {
    let (assigned, centres) = cluster(metric, iterations, levels);
    let walls = levels.index_axis(Axis(0), 0).mapv(|level| ((level & WALL_BITS) >> 8) as u8);
    enforce_connectivity((&assigned, &walls), &centres, metric.step())
}

/// Lists the squared differences in the features that both have.
fn squares(one: &[Option<i64>], other: &[Option<i64>]) -> Vec<i64> {
    one.iter().zip(other).filter_map(|(&a, &b)| Some((a? - b?).pow(2))).collect()
}

/// Returns each pixel's centre, and the centres.
fn cluster(
    metric: &Metric,
    iterations: usize,
    levels: ArrayView3<u16>,
) -> (Array2<Option<Cell>>, Centres) {
    let (bands, rows, cols) = levels.dim();
    let step = metric.step();
    let stride = row_stride(step);
    let position = |at: usize| {
        (at / step) as i64 * i64::from(metric.span()) + i64::from(metric.position(at % step))
    };
    let features = |(row, col): Pixel| -> Vec<Option<i64>> {
        let colour = (0..bands).map(|band| levels[[band, row, col]] & !WALL_BITS);
        let colour = colour.map(|level| (level != MISSING).then_some(level.into()));
        [position(row), position(col)].map(Some).into_iter().chain(colour).collect()
    };
    let has_data = |&(row, col): &Pixel| levels[[0, row, col]] != NO_DATA;
    let own_cell = |(row, col): Pixel| (row / step, col / step);
    let cells = (rows.div_ceil(step), cols.div_ceil(step));
    let textures = Array2::from_shape_fn(cells, |(top, left)| {
        Texture::of(metric, |band, row, col| {
            let pixel = (top * step + row, left * step + col);
            let exists = pixel.0 < rows && pixel.1 < cols && has_data(&pixel);
            exists.then(|| features(pixel)[2 + band])?.map(|level| level as u16)
        })
    });
    let nearest = |centres: &Centres, pixel: Pixel| {
        let features = features(pixel);
        let own = centres[own_cell(pixel)].as_ref().expect("its own cell has a centre");
        let distance = |cell: Cell| {
            let centre = centres.get(cell)?.as_ref()?.iter().zip(own);
            let centre = Vec::from_iter(centre.map(|(level, own)| level.or(*own)));
            let squares = squares(&centre, &features);
            let spatial =
                (squares[0] + squares[1]) * i64::from(textures[own_cell(pixel)].stiffness).pow(2);
            Some((spatial + squares[2..].iter().sum::<i64>(), cell))
        };
        let candidates = around(own_cell(pixel), 1).positions().filter_map(distance);
        candidates.min().expect("its own cell has a centre").1
    };

    let mut centres = Centres::default(cells);
    for round in 0..iterations {
        let mut sums = Array2::from_elem(centres.dim(), vec![(0, 0); 2 + bands]);
        for pixel in Rect::whole(Shape::new(rows, cols)).positions().filter(has_data) {
            let cell = match round {
                0 => own_cell(pixel),
                _ if pixel.0 % step % stride == round % stride => nearest(&centres, pixel),
                _ => continue,
            };
            let mut features = features(pixel);
            let seed = textures[cell].seed.iter().flatten().filter(|_| round == 0);
            for (level, median) in features[2..].iter_mut().zip(seed) {
                *level = level.map(|own| median.map_or(own, i64::from));
            }
            for ((count, sum), level) in sums[cell].iter_mut().zip(features) {
                (*count, *sum) = (*count + i64::from(level.is_some()), *sum + level.unwrap_or(0));
            }
        }
        for (centre, sums) in centres.iter_mut().zip(sums).filter(|(_, sums)| sums[0].0 > 0) {
            let levels = centre.get_or_insert(vec![None; 2 + bands]).iter_mut().zip(sums);
            for (level, (count, sum)) in levels.filter(|(_, (count, _))| *count > 0) {
                *level = Some((2 * sum + count) / (2 * count));
            }
        }
    }
    let assigned = Array2::from_shape_fn((rows, cols), |pixel| {
        has_data(&pixel).then(|| nearest(&centres, pixel))
    });
    (assigned, centres)
}

struct Piece {
    centre: Cell,
    first: Pixel,
    size: usize,
    touches: BTreeSet<usize>,
}

/// Returns the 4-connected pieces of each centre, and each pixel's piece.
fn find_pieces(
    assigned: &Array2<Option<Cell>>,
    walls: &Array2<u8>,
) -> (Vec<Piece>, Array2<Option<usize>>) {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut piece_of = Array2::from_elem(assigned.dim(), None::<usize>);
    for (first, &centre) in assigned.indexed_iter() {
        let (Some(centre), None) = (centre, piece_of[first]) else { continue };
        let mut piece = Piece { centre, first, size: 0, touches: BTreeSet::new() };
        let index = pieces.len();
        let mut pending = vec![first];
        piece_of[first] = Some(index);
        while let Some((row, col)) = pending.pop() {
            piece.size += 1;
            let (above, left) = (row.wrapping_sub(1), col.wrapping_sub(1));
            for next in [(above, col), (row, left), (row, col + 1), (row + 1, col)] {
                let wall = if next.0 == row { WALL_LEFT } else { WALL_ABOVE };
                match piece_of.get(next) {
                    Some(_) if walls[next.max((row, col))] & wall != 0 => {}
                    Some(None) if assigned[next] == Some(centre) => {
                        piece_of[next] = Some(index);
                        pending.push(next);
                    }
                    Some(&Some(other)) if other != index => {
                        piece.touches.insert(other);
                        pieces[other].touches.insert(index);
                    }
                    _ => {}
                }
            }
        }
        pieces.push(piece);
    }
    (pieces, piece_of)
}

fn enforce_connectivity(
    (assigned, walls): (&Array2<Option<Cell>>, &Array2<u8>),
    centres: &Centres,
    step: usize,
) -> Array2<u32> {
    let (pieces, piece_of) = find_pieces(assigned, walls);
    let mut by_size: Vec<_> = (0..pieces.len()).collect();
    by_size.sort_by_key(|&index| Reverse(pieces[index].size));
    let mut segments: Vec<Option<Cell>> = vec![None; pieces.len()];
    let mut taken = BTreeSet::new();
    for index in by_size {
        segments[index] = Some(pieces[index].centre).filter(|&centre| taken.insert(centre));
    }

    let colour = |cell: Cell| &centres[cell].as_ref().expect("a pixel chose it")[2..];
    let colour_gap = |one: Cell, other: Cell| match &squares(colour(one), colour(other))[..] {
        [] => NOTHING_IN_COMMON.into(),
        common => common.iter().sum::<i64>() * colour(one).len() as i64 / common.len() as i64,
    };
    for _ in 0..MERGE_ROUNDS {
        let nearest_segment = |orphan: &Piece| {
            (orphan.touches.iter().filter_map(|&other| segments[other]))
                .filter(|&(row, col)| around(orphan.centre, MERGE_REACH).contains(row, col))
                .min_by_key(|&segment| (colour_gap(segment, orphan.centre), segment))
        };
        let before = pieces.iter().zip(&segments);
        segments = before.map(|(piece, own)| own.or_else(|| nearest_segment(piece))).collect();
    }

    let key = |(&Piece { first, .. }, segment): (&Piece, Option<Cell>)| match segment {
        Some(cell) => SegmentKey { cell, orphan: None },
        None => SegmentKey { cell: (first.0 / step, first.1 / step), orphan: Some(first) },
    };
    let keys: Vec<_> = pieces.iter().zip(segments).map(key).collect();
    let labels: BTreeMap<_, u32> = BTreeSet::from_iter(&keys).into_iter().zip(1..).collect();
    piece_of.mapv(|piece| piece.map_or(0, |piece| labels[&keys[piece]]))
}

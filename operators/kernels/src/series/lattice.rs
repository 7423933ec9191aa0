//! Samples an image on a coarse lattice, for the bridges and the ramps that all its pixels share.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, ArrayView3, Axis};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::{Inversion, QualityMasks, UnwrappedPair};
use crate::InstructionSet;
use crate::unwrap::{ComponentSample, bridge};

/// The most cells along a side.
const MOST_CELLS: usize = 64;

/// Square cells over an image.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    edge: usize,
    cells: Rect,
}

/// The first good pixel of one connected component in one cell of a [`Lattice`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CellSample {
    pixel: (u32, u32),
    sample: ComponentSample,
}

/// A pixel of the image, and its displacement on each date.
pub type PixelSeries = ((usize, usize), Vec<f32>);

impl Lattice {
    /// Creates the lattice with at most 64 cells along the longer side of an image of `size`.
    pub fn new(size: Shape) -> Self {
        Self::with_edge(size, size.rows.max(size.cols).div_ceil(MOST_CELLS))
    }

    /// Creates the lattice with cells of `edge` pixels.
    pub fn with_edge(size: Shape, edge: usize) -> Self {
        Self { edge, cells: Rect::whole(size).cells(edge) }
    }

    /// Creates the finest lattice with at most `most` cells, and at least one.
    pub fn with_cells(size: Shape, most: usize) -> Self {
        let mut lattice = Self::with_edge(size, (size.area() / most.max(1)).isqrt().max(1));
        while lattice.cell_count() > most.max(1) {
            lattice = Self::with_edge(size, lattice.edge + 1);
        }
        lattice
    }

    /// Lists the cells' first pixels that lie in `rect`, row by row.
    pub fn pixels(&self, rect: Rect) -> impl Iterator<Item = (usize, usize)> + use<> {
        let edge = self.edge;
        let along = move |from: usize, to| (from.next_multiple_of(edge)..to).step_by(edge);
        let row = move |row| along(rect.left, rect.right).map(move |col| (row, col));
        along(rect.top, rect.bottom).flat_map(row)
    }

    /// Returns the pixels along a cell's side.
    pub fn edge(&self) -> usize {
        self.edge
    }

    /// Returns the number of cells.
    pub fn cell_count(&self) -> usize {
        self.cells.area()
    }

    /// Finds, in the window `rect` of `pair`, each component's first trusted pixel in each cell.
    ///
    /// `is_good` can refuse a pixel, which it gets by its (row, column) in the window.
    pub fn sample_components(
        &self,
        rect: Rect,
        pair: &UnwrappedPair,
        is_good: impl Fn((usize, usize)) -> bool,
    ) -> Vec<CellSample> {
        let (mut samples, mut last) = (BTreeMap::new(), None);
        for (own, &component) in pair.components.iter().flat_map(|all| all.indexed_iter()) {
            let (row, col) = (rect.top + own.0, rect.left + own.1);
            let cell = self.cells.index_of(row / self.edge, col / self.edge) as u32;
            let key = (cell, component);
            if pair.is_trusted(own) && is_good(own) && last.replace(key) != Some(key) {
                let sample = ComponentSample { cell, component, phase: pair.phase[own] };
                let pixel = (row as u32, col as u32);
                samples.entry(key).or_insert(CellSample { pixel, sample });
            }
        }
        samples.into_values().collect()
    }

    /// Guesses the cycles that make each component continue the component `home`, from the `samples` of
    /// all windows of one pair.
    pub fn bridge(&self, mut samples: Vec<CellSample>, home: u32) -> BTreeMap<u32, i32> {
        let key = |found: &CellSample| (found.sample.cell, found.sample.component);
        samples.sort_by_key(|found| (key(found), found.pixel));
        samples.dedup_by_key(|found| key(found));
        bridge(&Vec::from_iter(samples.iter().map(|found| found.sample)), self.cells.shape(), home)
    }

    /// Inverts only the first pixel of each cell within `rect`, whose pairs have `phases` and any
    /// `coherence` by (pair, row, column). Pixels that `masks` reject have NaN.
    pub fn sample_series(
        &self,
        simd: InstructionSet,
        inversion: &Inversion,
        rect: Rect,
        (phases, coherence): (ArrayView3<f32>, Option<ArrayView3<f32>>),
        masks: &QualityMasks,
        least_coherence: f32,
    ) -> Vec<PixelSeries> {
        let pixels = Vec::from_iter(self.pixels(rect));
        let own = Vec::from_iter(pixels.iter().map(|(row, col)| (row - rect.top, col - rect.left)));
        let in_a_row = |all: ArrayView3<f32>| {
            let dim = (all.len_of(Axis(0)), 1, own.len());
            Array3::from_shape_fn(dim, |(pair, _, at)| all[(pair, own[at].0, own[at].1)])
        };
        let masks = QualityMasks {
            connection: pick(&masks.connection, &own),
            has_pairs: pick(&masks.has_pairs, &own),
            temporal_coherence: masks.temporal_coherence.as_ref().map(|all| pick(all, &own)),
            roles: None,
        };
        let (row, coherence) = (Rect::whole(Shape::new(1, own.len())), coherence.map(in_a_row));
        let coherence = coherence.as_ref().map(|all| all.view());
        let mut series = inversion.invert(simd, row, in_a_row(phases).view(), coherence);
        masks.apply(&mut series, least_coherence);
        let each = series.dates.axis_iter(Axis(2)).map(|dates| dates.iter().copied().collect());
        pixels.into_iter().zip(each).collect()
    }
}

/// Copies `pixels` of `plane` into one row.
fn pick<P: Copy>(plane: &Array2<P>, pixels: &[(usize, usize)]) -> Array2<P> {
    Array2::from_shape_fn((1, pixels.len()), |(_, at)| plane[pixels[at]])
}

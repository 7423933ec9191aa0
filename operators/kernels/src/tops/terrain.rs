//! The heights of a patch's cells, interpolated in a DEM.
//!
//! A millimetre of height turns a flattened pixel by 0.2 radians on all dates alike. So two geocoders' pixels can be
//! paired only if they interpolate alike, and this one does as isce3 does: by a natural cubic spline through the
//! samples from one before a position's own to four after it.

use fearless_simd::{Simd, dispatch, f32x8, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2};
use swathflow_geometry::Shape;

use super::cubic::{Surface, horner, scaled, sum_of_six};
use crate::InstructionSet;
use crate::angle::nearest;
use crate::linear::solve;
use crate::sampling::Position;

const KNOTS: usize = 6;
/// The samples that one vector holds: the knots, and two of no weight.
const LOADED: usize = 8;

/// Returns the weight of each knot as a cubic in the fraction between the second knot and the third.
fn spline_weights() -> [[f32; LOADED]; 4] {
    let matrix = [0, 1, 2, 3]
        .map(|row: usize| [0, 1, 2, 3].map(|col| [4.0, 1.0, 0.0, 0.0][row.abs_diff(col)]));
    let mut weights = [[0.0; LOADED]; 4];
    for knot in 0..KNOTS {
        let value = |at: usize| f64::from(at == knot);
        let [start, end, ..] = solve(
            matrix,
            [1, 2, 3, 4].map(|at| 6.0 * (value(at - 1) - 2.0 * value(at) + value(at + 1))),
        );
        let terms = [
            value(1),
            value(2) - value(1) - start / 3.0 - end / 6.0,
            start / 2.0,
            (end - start) / 6.0,
        ];
        weights.iter_mut().zip(terms).for_each(|(power, term)| power[knot] = term as f32);
    }
    weights
}

/// The positions of a patch's cells in a DEM.
pub struct DemLookup {
    /// The row and the column of the first sample of the DEM that is needed, which may lie outside it.
    pub corner: [i64; 2],
    /// The samples that are needed from there on.
    pub window: Shape,
    /// The row and the column of a cell's first knot, from that corner.
    first_knot: [Surface; 2],
    shape: Shape,
}

impl DemLookup {
    /// Creates the lookup of a patch of `shape` whose [nodes](super::Patch::nodes) lie at these `positions` of a DEM.
    ///
    /// # Panics
    ///
    /// Panics unless there are sixteen positions.
    pub fn new(positions: &[Position], shape: Shape) -> Self {
        let ends = [0, 1].map(|axis| {
            let all = || positions.iter().map(|position| position[axis] - 1.5);
            let (low, high) =
                (all().fold(f64::INFINITY, f64::min), all().fold(f64::NEG_INFINITY, f64::max));
            // An edge may bulge between its nodes.
            let margin = 1.0 + (high - low) / 200.0;
            [(low - margin).floor() as i64, (high + margin).ceil() as i64 + LOADED as i64]
        });
        let ([rows, cols], corner) =
            (ends.map(|[start, end]| (end - start) as usize), ends.map(|ends| ends[0]));
        let first_knot = [0, 1]
            .map(|axis| Surface::new(|node| positions[node][axis] - 1.5 - corner[axis] as f64));
        Self { corner, window: Shape::new(rows, cols), first_knot, shape }
    }

    /// Interpolates the `samples` of its window at each cell. One near a sample of NaN gets NaN.
    ///
    /// # Panics
    ///
    /// Panics if `samples` has another shape.
    pub fn heights(&self, simd: InstructionSet, samples: ArrayView2<f32>) -> Array2<f32> {
        assert_eq!(samples.dim(), self.window.dim(), "the samples are not the window's");
        // Sums of differences from a nearby height keep a few hundredths of a millimetre.
        let base =
            samples.iter().find(|height| !height.is_nan()).map_or(0.0, |height| height.round());
        let relative = Vec::from_iter(samples.iter().map(|height| height - base));
        let heights = dispatch!(simd.level, simd => spline(simd, self, &relative, base));
        Array2::from_shape_vec(self.shape.dim(), heights).expect("there is one for each cell")
    }
}

#[simd]
fn spline<S: Simd>(simd: S, lookup: &DemLookup, samples: &[f32], base: f32) -> Vec<f32> {
    let (Shape { rows, cols }, pitch) = (lookup.shape, lookup.window.cols);
    let mut terms = [f32x8::splat(simd, 0.0); 4];
    for (vector, weights) in terms.iter_mut().zip(spline_weights()) {
        *vector = f32x8::from_slice(simd, &weights);
    }
    let across = Vec::from_iter((0..cols).map(|col| scaled(col, cols)));
    let (mut starts, mut fractions) =
        ([vec![0; cols], vec![0; cols]], [vec![0.0; cols], vec![0.0; cols]]);
    let (mut weights, mut sums) = (vec![[0.0; LOADED]; cols], vec![[0.0; 4]; cols]);
    let mut heights = vec![0.0; rows * cols];
    for (row, heights) in heights.chunks_exact_mut(cols).enumerate() {
        for axis in 0..2 {
            let along = lookup.first_knot[axis].along(scaled(row, rows));
            for ((start, fraction), &x) in
                starts[axis].iter_mut().zip(&mut fractions[axis]).zip(&across)
            {
                let position = horner(along, x);
                *start = nearest(position as f32 - 0.5);
                *fraction = (position - f64::from(*start)) as f32;
            }
        }
        for (weights, &fraction) in weights.iter_mut().zip(&fractions[0]) {
            horner(terms, f32x8::splat(simd, fraction)).store_slice(weights);
        }
        let (tops, lefts, fractions) =
            (&starts[0][..cols], &starts[1][..cols], &fractions[1][..cols]);
        let (weights, sums) = (&weights[..cols], &mut sums[..cols]);
        for col in 0..cols {
            let knots = &samples[tops[col] as usize * pitch + lefts[col] as usize..]
                [..(KNOTS - 1) * pitch + LOADED];
            let mut parts = [f32x8::splat(simd, 0.0); KNOTS];
            for knot in 0..KNOTS {
                parts[knot] =
                    f32x8::from_slice(simd, &knots[knot * pitch..][..LOADED]) * weights[col][knot];
            }
            let (near, far) =
                (sum_of_six(parts) * horner(terms, f32x8::splat(simd, fractions[col]))).split();
            (near + far).store_slice(&mut sums[col]);
        }
        for (height, sums) in heights.iter_mut().zip(sums) {
            *height = (sums[0] + sums[2]) + (sums[1] + sums[3]) + base;
        }
    }
    heights
}

/// Adds the geoid to the `heights` of a patch, from its `undulations` at the [nodes](super::Patch::nodes).
///
/// # Panics
///
/// Panics unless there are sixteen undulations.
pub fn add_geoid(heights: &mut Array2<f32>, undulations: &[f64]) {
    let ((rows, cols), geoid) = (heights.dim(), Surface::new(|node| undulations[node]));
    let across = Vec::from_iter((0..cols).map(|col| scaled(col, cols) as f32));
    for (row, mut heights) in heights.rows_mut().into_iter().enumerate() {
        let along = geoid.along(scaled(row, rows)).map(|term| term as f32);
        heights.zip_mut_with(&ndarray::aview1(&across), |height, &x| *height += horner(along, x));
    }
}

//! The regression of displacement on height, in the differences between neighbouring cells.
//!
//! Turbulence and motion are wide, so their differences are small, and a bowl spoils only the cells that it covers.

use ndarray::Array2;
use swathflow_geometry::{Rect, Shape};

use super::height_cells::CellMeans;
use crate::linear::solve;

/// The terms: the height, its square, and a ramp down and across, such as an orbit's error leaves.
const TERMS: usize = 4;
/// The terms' prior deviations, in millimetres and kilometres. They matter only where the heights say little.
const PRIORS: [f64; TERMS] = [100.0, 0.4, 1e4, 1e4];
/// The rounds of reweighting. In the first half, the delay is a straight line in height, which cannot bend to a bowl.
const ROUNDS: usize = 12;
/// The quantile of the misfit that is taken for that of still ground.
const STILL_SHARE: f64 = 0.4;
/// A cell loses half of its weight where the trend's misfit is this many times the usual.
const MOVING: f64 = 2.0;
/// The share of the delay that a parabola may miss. Without it, a steep peak would pass for moving ground.
const MODEL_ERROR: f64 = 0.1;
/// On one date, a cell loses half of its weight where the misfit is this many times the usual.
const OUTLYING: f64 = 9.0;
/// The cells around a misfit that lose their weight with it, since a bowl's rim is too faint to see.
const RIM: Shape = Shape::square(2);
/// The least misfit, in square millimetres.
const LEAST_MISFIT: f64 = 1e-4;

/// A kind of difference along a row or a column.
#[derive(Clone, Copy)]
pub(super) struct Stencil {
    taps: &'static [f64],
    /// The difference of height, in kilometres, at which a cell has half its weight, since less may be a DEM's noise.
    noise: f64,
}

/// First differences, which any relief has.
pub(super) const SLOPES: Stencil = Stencil { taps: &[-1.0, 1.0], noise: 0.01 };
/// Fourth differences, which see ridges and valleys, and not the smooth swelling of a whole mountain. A noisy DEM shows
/// in their gain.
pub(super) const RIDGES: Stencil = Stencil { taps: &[1.0, -4.0, 6.0, -4.0, 1.0], noise: 0.0 };

/// The coefficients of the height and its square, in millimetres and kilometres.
pub(super) type Profile = [f64; 2];

/// Each cell's differences down and across: those of the terms, and last that of the displacement.
pub(super) struct Differences {
    noise: f64,
    cells: Array2<[Option<[f64; TERMS + 1]>; 2]>,
}

impl Differences {
    /// Takes the differences of `means`, with heights counted from `middle`.
    pub fn new(means: &CellMeans, middle: f64, Stencil { taps, noise }: Stencil) -> Self {
        let values = |cell: (usize, usize)| {
            let (height, squared) = (*means.height.get(cell)?, means.height_squared[cell]);
            let (row, col) = (cell.0 as f64, cell.1 as f64);
            Some([height, squared - 2.0 * middle * height, row, col, means.millimetres[cell]])
        };
        let difference = |(row, col): (usize, usize), (down, across): (usize, usize)| {
            let (mut all, back) = ([0.0; TERMS + 1], (taps.len() - 1) / 2);
            let (top, left) = (row.checked_sub(back * down)?, col.checked_sub(back * across)?);
            for (at, tap) in taps.iter().enumerate() {
                let own = values((top + at * down, left + at * across))?;
                all.iter_mut().zip(own).for_each(|(sum, value)| *sum += tap * value);
            }
            all.iter().all(|it| it.is_finite()).then_some(all)
        };
        let both = |cell| [(1, 0), (0, 1)].map(|step| difference(cell, step));
        Self { noise, cells: Array2::from_shape_fn(means.height.dim(), both) }
    }

    /// Returns each cell's weight, by how well these differences of the trend follow height around it.
    pub fn still_ground(&self) -> Array2<f64> {
        let relief = self.local_mean(|all| all[0] * all[0]);
        let trust = relief.mapv(|square| square / (square + self.noise.powi(2)));
        // A wide plain says nothing of the delay, and must not set the standard for a lone mountain.
        let votes = relief.mapv(f64::sqrt) * &trust;
        let mut weights = &trust / LEAST_MISFIT;
        for round in 0..ROUNDS {
            let coefficients = self.solve(&weights, 2 * round >= ROUNDS);
            let misfit = self.misfit(coefficients);
            let usual = quantile(&misfit, &votes, STILL_SHARE);
            let expected = &relief * (MODEL_ERROR * coefficients[0]).powi(2) + usual;
            // A cell's two differences share their noise with its neighbours', and count as one.
            let weight = |excess: f64| 0.5 / usual / (1.0 + (excess / MOVING).powi(4));
            weights = local_maximum(&(misfit / expected)).mapv_into(weight) * &trust;
        }
        weights
    }

    /// Fits one date on the `still` ground, less the date's own outliers.
    pub fn fit(&self, still: &Array2<f64>) -> Profile {
        let votes = self.local_mean(|all| all[0].abs()) * still;
        let mut coefficients = self.solve(still, true);
        for _ in 0..2 {
            let misfit = self.misfit(coefficients);
            let limit = OUTLYING * quantile(&misfit, &votes, 0.5);
            let weights = still / misfit.mapv(|misfit| 1.0 + (misfit / limit).powi(2));
            coefficients = self.solve(&weights, true);
        }
        [coefficients[0], coefficients[1]]
    }

    /// Returns the terms' coefficients by weighted least squares.
    fn solve(&self, weights: &Array2<f64>, may_bend: bool) -> [f64; TERMS] {
        let (mut normal, mut right) = ([[0.0; TERMS]; TERMS], [0.0; TERMS]);
        for (term, prior) in PRIORS.into_iter().enumerate() {
            normal[term][term] = if term == 1 && !may_bend { 1e18 } else { prior.powi(-2) };
        }
        for (both, weight) in self.cells.iter().zip(weights).filter(|(_, weight)| **weight > 0.0) {
            for all in both.iter().flatten() {
                for term in 0..TERMS {
                    (0..TERMS)
                        .for_each(|other| normal[term][other] += weight * all[term] * all[other]);
                    right[term] += weight * all[term] * all[TERMS];
                }
            }
        }
        solve(normal, right)
    }

    /// Returns the mean square of the residuals around each cell.
    fn misfit(&self, coefficients: [f64; TERMS]) -> Array2<f64> {
        let fitted = |all: &[f64]| coefficients.iter().zip(all).map(|it| it.0 * it.1).sum::<f64>();
        self.local_mean(|all| (all[TERMS] - fitted(all)).powi(2)) + LEAST_MISFIT
    }

    /// Averages `value` of the differences over 7 x 7 cells, with a tent's weights. It is NaN far from any.
    fn local_mean(&self, value: impl Fn(&[f64]) -> f64) -> Array2<f64> {
        let sums = self.cells.map(|both| both.iter().flatten().map(|all| value(all)).sum::<f64>());
        let counts = self.cells.map(|both| both.iter().flatten().count() as f64);
        let [sums, counts] = [sums, counts].map(|plane| tent(&tent(&plane)));
        sums / counts
    }
}

/// Sums each row's values with the weights 1, 2, 3, 4, 3, 2, 1, and transposes the result.
fn tent(plane: &Array2<f64>) -> Array2<f64> {
    let (rows, cols) = plane.dim();
    Array2::from_shape_fn((cols, rows), |(col, row)| {
        let near = col.saturating_sub(3)..cols.min(col + 4);
        near.map(|other| (4 - col.abs_diff(other)) as f64 * plane[(row, other)]).sum()
    })
}

fn local_maximum(plane: &Array2<f64>) -> Array2<f64> {
    let size = Shape::new(plane.nrows(), plane.ncols());
    Array2::from_shape_fn(plane.dim(), |(row, col)| {
        let around = Rect::pixel(row, col).grow(RIM).clip(size);
        around.positions().map(|cell| plane[cell]).fold(f64::NAN, f64::max)
    })
}

/// Returns the value under which lies `share` of the `votes`, or NaN if there is no vote.
fn quantile(values: &Array2<f64>, votes: &Array2<f64>, share: f64) -> f64 {
    let mut all = Vec::from_iter(values.iter().zip(votes).filter(|(_, votes)| **votes > 0.0));
    all.sort_by(|one, other| one.0.total_cmp(other.0));
    let mut left = share * all.iter().map(|it| it.1).sum::<f64>();
    let is_reached = |(_, votes): &(&f64, &f64)| {
        left -= *votes;
        left <= 0.0
    };
    all.into_iter().find(is_reached).map_or(f64::NAN, |it| *it.0)
}

//! The regression of displacement on height, in the differences between neighbouring cells.
//!
//! Turbulence and motion are wide, so their differences are small, and a bowl spoils only the cells that it covers.

use ndarray::{Array2, Zip};
use swathflow_geometry::{Rect, Shape};

use super::height_cells::CellMeans;
use crate::linear::solve;

/// The terms: the height, its square, and a ramp down and across, such as an orbit's error leaves.
const TERMS: usize = 4;
/// The terms' prior deviations, in millimetres and kilometres. They matter only where the heights say little.
const PRIORS: [f64; TERMS] = [30.0, 1.0, 1e4, 1e4];
/// The rounds of reweighting. In the first half, the delay is a straight line in height, which cannot bend to a bowl.
const ROUNDS: usize = 12;
/// The quantile of the misfit that is taken for that of still ground.
const STILL_SHARE: f64 = 0.35;
/// A cell loses half of its weight where the trend's misfit is this many times the usual.
const MOVING: f64 = 2.0;
/// On one date, a cell loses half of its weight where the misfit is this many times the usual.
const OUTLYING: f64 = 9.0;
/// The cells around a misfit that lose their weight with it, since a bowl's rim is too faint to see.
const RIM: Shape = Shape::square(2);
/// Second differences of height under this, in kilometres, may be a DEM's noise.
const DEM_NOISE: f64 = 0.01;
/// The least misfit, in square millimetres.
const LEAST_MISFIT: f64 = 1e-4;

/// The differences that are regressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Slopes, which any relief has.
    First,
    /// Curvatures, which see ridges and valleys, and hardly the smooth swelling of a whole mountain.
    Second,
}

/// The coefficients of the height and its square, in millimetres and kilometres.
pub(super) type Profile = [f64; 2];

/// Each cell's differences down and across: those of the terms, and last that of the displacement.
pub(super) struct Differences {
    order: Order,
    cells: Array2<[Option<[f64; TERMS + 1]>; 2]>,
}

/// The fit to the trend of all dates, which shows moving ground best.
pub(super) struct TrendFit {
    pub profile: Profile,
    /// The variance of the coefficient of the height.
    pub variance: f64,
    weights: Array2<f64>,
}

impl Differences {
    /// Takes the differences of `means`, with heights counted from `middle`.
    pub fn new(means: &CellMeans, middle: f64, order: Order) -> Self {
        let values = |cell: (usize, usize)| {
            let (height, squared) = (*means.height.get(cell)?, means.height_squared[cell]);
            let (row, col) = (cell.0 as f64, cell.1 as f64);
            Some([height, squared - 2.0 * middle * height, row, col, means.millimetres[cell]])
        };
        let difference = |(row, col): (usize, usize), (down, across): (usize, usize)| {
            let (own, next) = (values((row, col))?, values((row + down, col + across))?);
            let last = match order {
                Order::First => own,
                Order::Second => values((row.checked_sub(down)?, col.checked_sub(across)?))?,
            };
            let all: [f64; TERMS + 1] =
                std::array::from_fn(|at| next[at] - 2.0 * own[at] + last[at]);
            all.iter().all(|it| it.is_finite()).then_some(all)
        };
        let both = |cell| [(1, 0), (0, 1)].map(|step| difference(cell, step));
        Self { order, cells: Array2::from_shape_fn(means.height.dim(), both) }
    }

    /// Finds the ground on which the trend follows height, by iterative reweighting, and fits it.
    pub fn fit_trend(&self) -> TrendFit {
        let relief = self.local_mean(|all| all[0] * all[0]);
        let trust = relief.mapv(|square| match self.order {
            Order::First => 0.5,
            Order::Second => 0.5 * (1.0 - DEM_NOISE * DEM_NOISE / square).max(0.0),
        });
        // A wide plain says nothing of the delay, and must not set the standard for a lone mountain.
        let votes = relief.mapv(f64::sqrt) * &trust;
        let mut weights = &trust * 100.0;
        for round in 0..ROUNDS {
            let misfit = self.misfit(self.solve(&weights, 2 * round >= ROUNDS).0);
            let usual = quantile(&misfit, &votes, STILL_SHARE);
            weights =
                Zip::from(&local_maximum(&misfit)).and(&trust).map_collect(|misfit, trust| {
                    trust / usual / (1.0 + (misfit / usual / MOVING).powi(4))
                });
        }
        let ([slope, curvature, ..], variance) = self.solve(&weights, true);
        TrendFit { profile: [slope, curvature], variance, weights }
    }

    /// Fits one date on the ground that `trend` trusts, less the date's own outliers.
    pub fn fit_date(&self, trend: &TrendFit) -> Profile {
        let mut coefficients = self.solve(&trend.weights, true).0;
        for _ in 0..2 {
            let misfit = self.misfit(coefficients);
            let votes = self.local_mean(|all| all[0].abs()) * &trend.weights;
            let limit = OUTLYING * quantile(&misfit, &votes, 0.5);
            let weights = &trend.weights / misfit.mapv(|misfit| 1.0 + (misfit / limit).powi(2));
            coefficients = self.solve(&weights, true).0;
        }
        [coefficients[0], coefficients[1]]
    }

    /// Returns the terms' coefficients by weighted least squares, and the variance of the first.
    fn solve(&self, weights: &Array2<f64>, may_bend: bool) -> ([f64; TERMS], f64) {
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
        (solve(normal, right), solve(normal, [1.0, 0.0, 0.0, 0.0])[0])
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

//! The robust fit: least median of squares (Rousseeuw 1984) finds the patches that agree, and weighted
//! least squares fits them with as few terms as they call for.

use swathflow_geometry::Rect;

use super::Offsets;
use crate::scramble;

/// The sets of [`TERMS`](super::TERMS) that a polynomial may have.
const MODELS: [&[usize]; 8] = [
    &[0],
    &[0, 1],
    &[0, 2],
    &[0, 1, 2],
    &[0, 1, 2, 3],
    &[0, 1, 2, 4],
    &[0, 1, 2, 5],
    &[0, 1, 2, 3, 4, 5],
];
/// The drop in chi-squared that each term must earn. Quadratic terms need more, since they extrapolate badly.
const PENALTIES: [f64; 6] = [0.0, 7.0, 7.0, 20.0, 20.0, 20.0];
/// A curvature that explains less than this at each patch, in pixels, may be only the interpolator's bias.
const LEAST_CURVE: f64 = 0.02;
/// A patch this many standard deviations from the fit is left out.
const OUTLIER: f64 = 4.0;
const TRIALS: u64 = 200;
/// Offsets that change by more than this share of the image's edge are not those of one scene.
const MAX_STRETCH: f64 = 0.1;

/// One patch's offset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Measurement {
    pub place: [f64; 2],
    pub offset: [f64; 2],
    /// The standard deviation expected of each axis, in pixels.
    pub error: f64,
    pub correlation: f64,
}

pub(super) struct Fitted {
    pub offsets: Offsets,
    pub used: usize,
    pub residual: f64,
    pub correlation: f64,
}

/// A measurement, with the terms' values at its place.
#[derive(Clone, Copy)]
struct Point<'a>(&'a Measurement, [f64; 6]);

impl Point<'_> {
    /// Returns the distance from the polynomial along `axis`, in units of the measurement's error.
    fn residual(&self, axis: usize, coefficients: &[f64; 6]) -> f64 {
        let fitted: f64 = self.1.iter().zip(coefficients).map(|(term, c)| term * c).sum();
        (self.0.offset[axis] - fitted) / self.0.error
    }

    fn distance(&self, both: &[[f64; 6]; 2]) -> f64 {
        self.residual(0, &both[0]).abs().max(self.residual(1, &both[1]).abs())
    }
}

/// Fits polynomials over `area` to the measurements, or returns `None` if no plausible fit exists.
pub(super) fn fit(measurements: &[Measurement], area: Rect) -> Option<Fitted> {
    let mut offsets = Offsets::constant(area, [0.0; 2]);
    let edges = [area.shape().rows, area.shape().cols].map(|edge| edge as f64);
    let terms = |[y, x]: [f64; 2]| [1.0, y, x, y * y, y * x, x * x];
    let points = Vec::from_iter(measurements.iter().map(|found| {
        let place = [0, 1].map(|axis| (found.place[axis] - offsets.origin[axis]) / edges[axis]);
        Point(found, terms(place))
    }));
    let (mut both, mut kept) = (consensus(&points)?, Vec::new());
    for _ in 0..5 {
        // For normal errors, the median of the larger of two is about one standard deviation.
        let limit = OUTLIER * median_distance(&points, &both).max(1.0);
        kept = points.iter().copied().filter(|point| point.distance(&both) <= limit).collect();
        both = [simplest(&kept, 0)?, simplest(&kept, 1)?];
    }
    let scales = terms(edges);
    offsets.coefficients = both.map(|axis| std::array::from_fn(|term| axis[term] / scales[term]));
    let mean = |of: &dyn Fn(&Point) -> f64| kept.iter().map(of).sum::<f64>() / kept.len() as f64;
    let squared = |point: &Point| {
        (0..2).map(|axis| (point.residual(axis, &both[axis]) * point.0.error).powi(2)).sum()
    };
    let longest = edges[0].max(edges[1]);
    let is_plausible =
        offsets.bounds(area, 0.0).iter().all(|[low, high]| high - low < MAX_STRETCH * longest);
    let residual = mean(&squared).sqrt();
    let correlation = mean(&|point| point.0.correlation);
    is_plausible.then_some(Fitted { offsets, used: kept.len(), residual, correlation })
}

fn median_distance(points: &[Point], both: &[[f64; 6]; 2]) -> f64 {
    let mut distances = Vec::from_iter(points.iter().map(|point| point.distance(both)));
    // A little past the middle, since a trial's own points lie exactly on it.
    let middle = (points.len() / 2 + 1).min(points.len() - 1);
    *distances.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// Returns the constant, line or plane through a few of the points that is closest to most of them.
fn consensus(points: &[Point]) -> Option<[[f64; 6]; 2]> {
    let trials = (0..TRIALS).filter(|_| !points.is_empty()).filter_map(|trial| {
        let model = MODELS[(trial as usize % 8).min(3)];
        let pick = |at| points[scramble(3 * trial + at) as usize % points.len()];
        let few = Vec::from_iter((0..model.len() as u64).map(pick));
        let both = [solve(&few, 0, model)?, solve(&few, 1, model)?];
        Some((median_distance(points, &both), both))
    });
    trials.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, both)| both)
}

/// Returns the polynomial for `axis` with the least penalised chi-squared.
fn simplest(points: &[Point], axis: usize) -> Option<[f64; 6]> {
    let is_supported = |model: &&&[usize]| points.len() >= [1, 3, 4, 10, 12, 14][model.len() - 1];
    let fits = Vec::from_iter(MODELS.iter().filter(is_supported).filter_map(|model| {
        let coefficients = solve(points, axis, model)?;
        let squares: f64 =
            points.iter().map(|point| point.residual(axis, &coefficients).powi(2)).sum();
        Some((model, coefficients, squares))
    }));
    // Patches that scatter more than their errors say are believed that much less.
    let scatters =
        fits.iter().map(|(model, _, squares)| squares / (points.len() - model.len()).max(1) as f64);
    let scatter = scatters.fold(f64::INFINITY, f64::min).max(1.0);
    let curve_penalty: f64 = points.iter().map(|point| (LEAST_CURVE / point.0.error).powi(2)).sum();
    let costs = fits.into_iter().map(|(model, coefficients, squares)| {
        let squares = squares + if model.len() > 3 { curve_penalty } else { 0.0 };
        (squares / scatter + model.iter().map(|&term| PENALTIES[term]).sum::<f64>(), coefficients)
    });
    costs.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, coefficients)| coefficients)
}

/// Solves by weighted least squares, or returns `None` if the points leave a term of `model` undetermined.
fn solve(points: &[Point], axis: usize, model: &[usize]) -> Option<[f64; 6]> {
    let mut rows = [[0.0; 7]; 6];
    for Point(found, terms) in points {
        let weight = found.error.powi(-2);
        for &row in model {
            model.iter().for_each(|&col| rows[row][col] += weight * terms[row] * terms[col]);
            rows[row][6] += weight * terms[row] * found.offset[axis];
        }
    }
    let least = 1e-7 * rows[0][0];
    for &pivot in model {
        if rows[pivot][pivot] <= least {
            return None;
        }
        let scaled = rows[pivot].map(|value| value / rows[pivot][pivot]);
        rows = rows.map(|row| std::array::from_fn(|col| row[col] - row[pivot] * scaled[col]));
        rows[pivot] = scaled;
    }
    Some(rows.map(|row| row[6]))
}

//! The scalar reference for one pixel's adaptive window.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;
use swathflow_geometry::{Rect, Shape};

use super::{DateSubset, Pixel, widen};
use crate::stack::adaptive::edges::{
    CORRELATED_SHARE, CUT_SIGMAS, HALF_WEIGHT, MIN_EXCESS, MIN_PILOTS, OPPOSED, SCATTER_SIGMAS,
    TOLERANCE,
};
use crate::stack::adaptive::fringes::{
    BOUNDARY_PHASE, CONTRARY_PHASE, ISOTROPIC_SHARE, LOST_FREEDOM, MIN_AREA, MIN_COHERENT,
    MIN_PRODUCTS, MIN_QUARTERS, MIN_SCATTER, MIN_WHOLE, SUSPECT_PHASE, quarters,
};
use crate::stack::adaptive::layout::{NEAR_AREA, NEAR_RADIUS, PATCH, PILOT, margin, region};
use crate::stack::adaptive::pairs::{PilotPairs, Pool};
use crate::stack::adaptive::pilots::COHERENT_SHARE;
use crate::stack::adaptive::turbulence::{BALANCE, MIN_PAIRS, MIN_SHARE, SLOPE_SIGMAS};
use crate::stack::ministacks::Ministack;

/// A row and column that may lie outside the image.
type Position = (isize, isize);

/// A plane through the phases of one pair's pilots.
struct Plane {
    /// The mean pilot.
    signal: f64,
    slopes: [f64; 2],
    /// The variance of the pilots about the plane.
    noise: f64,
}

/// The pilots that one patch is tested on.
struct Region<'a, 's> {
    subset: &'a DateSubset<'s>,
    pairs: PilotPairs,
    /// The region's first pixel.
    corner: Position,
    rect: Rect,
    /// The pilots row by row, each with a value for each pair, or `None` without data.
    pilots: Vec<Option<Vec<Complex64>>>,
}

/// Lists the pixels with data that `pixel` keeps of its `window`.
pub(super) fn adapted(
    subset: &DateSubset,
    ministack: &Ministack,
    window: Shape,
    pixel: Pixel,
) -> Vec<Pixel> {
    let half = window.halo();
    if window.area() <= NEAR_AREA {
        return subset.present(pixel, half);
    }
    let patch = (pixel.0 / PATCH * PATCH, pixel.1 / PATCH * PATCH);
    let region = Region::new(subset, ministack, window, patch);
    let (_, rows, cols) = subset.stack.dim();
    let middle = ((patch.0 + PILOT).min(rows - 1), (patch.1 + PILOT).min(cols - 1));
    let centre = (pixel.0 as isize, pixel.1 as isize);
    let similar = region.similar(centre, subset.pixels_per_look(middle));

    let (fringes, turbulence) = (region.steepest(), region.turbulence());
    let [down, both, across] =
        [0, 1, 2].map(|at| fringes.iter().chain(&turbulence).map(|tensor| tensor[at]).sum::<f64>());
    let isotropic = f64::from(ISOTROPIC_SHARE) * (down + across);
    let (down, across) = (down + isotropic, across + isotropic);
    let limit = (f64::from(MIN_AREA) / PI * (down * across - both * both).sqrt())
        .max(f64::from(BOUNDARY_PHASE).powi(2));
    let is_near = |(y, x): Position, reach: usize| y.unsigned_abs().max(x.unsigned_abs()) <= reach;
    let offset =
        |(row, col): Pixel| (row as isize - half.rows as isize, col as isize - half.cols as isize);
    let is_inside = |&(y, x): &Position| {
        let squared = down * (y * y) as f64 + both * (2 * y * x) as f64 + across * (x * x) as f64;
        squared <= limit || is_near((y, x), PILOT / 2)
    };
    let ellipse = Vec::from_iter(Rect::whole(window).positions().map(offset).filter(is_inside));
    let is_kept = |(y, x): Position| similar[region.nearest_pilot((centre.0 + y, centre.1 + x))];
    let area = ellipse.iter().filter(|&&offset| is_kept(offset)).count();
    let reach = if area < NEAR_AREA { NEAR_RADIUS } else { PILOT / 2 };
    (ellipse.into_iter().filter(|&offset| is_kept(offset) || is_near(offset, reach)))
        .filter_map(|(y, x)| region.with_data((centre.0 + y, centre.1 + x)))
        .collect()
}

fn departure(value: Complex64) -> f64 {
    value.im.powi(2) + value.re.min(0.0).powi(2)
}

/// Sums `one x conj(other)` over the pairs of `pool`.
fn pooled_product(pool: &Pool, one: &[Complex64], other: &[Complex64]) -> Complex64 {
    pool.pairs.iter().map(|&pair| one[pair] * other[pair].conj()).sum()
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

fn mean(values: [f64; 4]) -> f64 {
    values.iter().sum::<f64>() / 4.0
}

fn tensor([down, across]: [[f64; 4]; 2], pool: &Pool) -> [f64; 3] {
    let factor = (f64::from(pool.scale) / PILOT as f64).powi(2);
    [(down, down), (down, across), (across, across)]
        .map(|(one, other)| factor * mean(std::array::from_fn(|at| one[at] * other[at])))
}

impl<'a, 's> Region<'a, 's> {
    fn new(subset: &'a DateSubset<'s>, ministack: &Ministack, window: Shape, patch: Pixel) -> Self {
        let margin = margin(window);
        let rect = Rect::whole(region(window));
        let top = patch.0 as isize - margin.rows as isize;
        let left = patch.1 as isize - margin.cols as isize;
        let pairs = PilotPairs::new(ministack);
        let mut region = Self { subset, pairs, corner: (top, left), rect, pilots: Vec::new() };
        let corner = |(row, col)| (top + (PILOT * row) as isize, left + (PILOT * col) as isize);
        region.pilots = rect.positions().map(|pilot| region.pilot(corner(pilot))).collect();
        region
    }

    fn with_data(&self, (row, col): Position) -> Option<Pixel> {
        let pixel = (row as usize, col as usize);
        let (_, rows, cols) = self.subset.stack.dim();
        (pixel.0 < rows && pixel.1 < cols && self.subset.has_data(pixel)).then_some(pixel)
    }

    fn nearest_pilot(&self, (row, col): Position) -> usize {
        let along = |offset: isize, count: usize| (offset.max(0) as usize / PILOT).min(count - 1);
        let row = along(row - self.corner.0, self.rect.bottom);
        self.rect.index_of(row, along(col - self.corner.1, self.rect.right))
    }

    /// Forms each pair's interferogram at one pixel, divided by the pixel's power.
    fn interferograms(&self, index: Position) -> Option<Vec<Complex64>> {
        let (row, col) = self.with_data(index)?;
        let power = self.subset.power((row, col));
        let stack = self.subset.stack;
        let sample = |at: usize| widen(stack[(self.pairs.dates[at], row, col)]);
        let product =
            |&(earlier, later): &(usize, usize)| sample(later) * sample(earlier).conj() / power;
        Some(self.pairs.pairs.iter().map(product).collect())
    }

    fn pilot(&self, (top, left): Position) -> Option<Vec<Complex64>> {
        let at = |(row, col)| self.interferograms((top + row as isize, left + col as isize));
        let pixels = Vec::from_iter(Rect::whole(Shape::square(PILOT)).positions().filter_map(at));
        let of_pair = |pair: usize| {
            let sum: Complex64 = pixels.iter().map(|pixel| pixel[pair]).sum();
            let power: f64 = pixels.iter().map(|pixel| pixel[pair].norm_sqr()).sum();
            let coherent = f64::from(COHERENT_SHARE) * sum.norm_sqr() / (PILOT * PILOT) as f64;
            sum / ((power - coherent) / 2.0).sqrt()
        };
        (!pixels.is_empty()).then(|| (0..self.pairs.pairs.len()).map(of_pair).collect())
    }

    /// Finds the structure tensor of the steepest pool with significant fringes.
    fn steepest(&self) -> Option<[f64; 3]> {
        let (_, pool, mut phases) = (self.pairs.pools.iter().rev())
            .filter_map(|pool| {
                let (significance, phases) = self.gradients(pool)?;
                let [down, _, across] = tensor(phases, pool);
                Some(((down + across) * (1.0 - 0.5 / significance), pool, phases))
            })
            .max_by(|one, other| one.0.total_cmp(&other.0))?;
        for (axis, phases) in phases.iter_mut().enumerate() {
            let measured = mean(*phases);
            if pool.scale == 1.0
                && measured.abs() > SUSPECT_PHASE.into()
                && self.pixel_gradient(pool, axis as isize) * measured.signum()
                    < (-CONTRARY_PHASE).into()
            {
                *phases = phases.map(|phase| phase - TAU * measured.signum());
            }
        }
        Some(tensor(phases, pool))
    }

    /// Measures the phases between adjacent pilots by axis and quarter, if they are significant.
    fn gradients(&self, pool: &Pool) -> Option<(f64, [[f64; 4]; 2])> {
        let pilot = |row, col| self.pilots[self.rect.index_of(row, col)].as_ref();
        let products = [0, 1].map(|axis| {
            quarters(self.rect, axis).map(|quarter| {
                Vec::<Complex64>::from_iter(quarter.positions().filter_map(|(row, col)| {
                    let (own, next) = (pilot(row, col)?, pilot(row + 1 - axis, col + axis)?);
                    Some(pooled_product(pool, next, own))
                }))
            })
        });
        let (quarters, axes) =
            (products.as_flattened(), products.each_ref().map(|axis| axis.concat()));
        let total = |sets: &[Vec<Complex64>], measure: &dyn Fn(Complex64) -> f64| -> f64 {
            let scaled_sum = |set: &Vec<Complex64>| {
                set.iter().sum::<Complex64>() / (set.len().max(1) as f64).sqrt()
            };
            sets.iter().map(scaled_sum).map(measure).sum()
        };
        let all = axes.concat();
        if all.len() < MIN_PRODUCTS {
            return None;
        }
        let power: f64 = all.iter().map(Complex64::norm_sqr).sum();
        let coherent = total(quarters, &|sum| sum.norm_sqr());
        let scatter = (power - coherent).max(power * f64::from(MIN_SCATTER));
        let variance = scatter / (2 * all.len() - LOST_FREEDOM) as f64;
        let of_whole = total(&axes, &departure) / f64::from(MIN_WHOLE);
        let of_quarters = total(quarters, &|sum| departure(sum + variance.sqrt()));
        let significance = of_whole.max(of_quarters / f64::from(MIN_QUARTERS)) / variance;
        let phases = [0, 1].map(|axis| {
            let whole: Complex64 = axes[axis].iter().sum();
            products[axis].each_ref().map(|quarter| {
                let relative = quarter.iter().sum::<Complex64>() * whole.conj();
                whole.arg() + if quarter.is_empty() { 0.0 } else { relative.arg() }
            })
        });
        (coherent > variance * f64::from(MIN_COHERENT) && significance > 1.0)
            .then_some((significance, phases))
    }

    fn pixel_gradient(&self, pool: &Pool, axis: isize) -> f64 {
        let pixels = Rect { top: 1, left: 1, ..self.rect.times(Shape::square(PILOT)) };
        let products = pixels.positions().filter_map(|(row, col)| {
            let (row, col) = (self.corner.0 + row as isize, self.corner.1 + col as isize);
            let own = self.interferograms((row, col))?;
            let before = self.interferograms((row + axis - 1, col - axis))?;
            Some(pooled_product(pool, &own, &before))
        });
        products.sum::<Complex64>().arg()
    }

    /// Fits a plane to the phases of `pair`.
    fn plane(&self, pair: usize, ramps: &[Vec<f64>; 2]) -> Plane {
        let pilots = Vec::from_iter(self.pilots.iter().flatten().map(|pilot| pilot[pair]));
        let (sum, count) = (pilots.iter().sum::<Complex64>(), pilots.len() as f64);
        let phases = Vec::from_iter(pilots.iter().map(|z| (z * Complex64::cis(-sum.arg())).im));
        let slopes = ramps.each_ref().map(|ramp| dot(ramp, &phases) / dot(ramp, ramp).sqrt());
        let left = dot(&phases, &phases) - dot(&slopes, &slopes);
        Plane { signal: sum.norm() / count, slopes, noise: left.max(0.0) / (count - 3.0) }
    }

    /// Finds the structure tensor that stands for a significantly rough atmosphere.
    fn turbulence(&self) -> Option<[f64; 3]> {
        let present = self.rect.positions().zip(&self.pilots).filter(|(_, pilot)| pilot.is_some());
        let indices = Vec::from_iter(present.map(|((row, col), _)| [row as f64, col as f64]));
        if indices.len() < MIN_PILOTS || self.pairs.lags[0].len() < MIN_PAIRS {
            return None;
        }
        let ramps = [0, 1].map(|axis| {
            let middle =
                indices.iter().map(|index| index[axis]).sum::<f64>() / indices.len() as f64;
            Vec::from_iter(indices.iter().map(|index| index[axis] - middle))
        });
        let [short, long] = [self.pairs.lags[0].clone(), self.pairs.longest_lag()]
            .map(|lag| Vec::from_iter(lag.map(|pair| self.plane(pair, &ramps))));
        let [signals, long_signals] =
            [&short, &long].map(|of| Vec::from_iter(of.iter().map(|fit| fit.signal)));
        let [noise, long_noise] =
            [&short, &long].map(|of| of.iter().map(|fit| fit.noise).sum::<f64>());
        let power = dot(&signals, &signals);
        let freedom = short.len() as f64 - 2.0;
        let [down, across] = [0, 1].map(|axis| {
            let slopes = Vec::from_iter(short.iter().map(|fit| fit.slopes[axis]));
            let steady = dot(&slopes, &signals) / power;
            let square = |(slope, by): (&f64, &f64)| (slope - steady * by).powi(2);
            let mut squares = Vec::from_iter(slopes.iter().zip(&signals).map(square));
            squares.sort_by(f64::total_cmp);
            squares.pop();
            let expected = freedom + f64::from(SLOPE_SIGMAS) * (2.0 * freedom).sqrt();
            let excess = squares.iter().sum::<f64>() - expected * noise / short.len() as f64;
            excess / power / dot(&ramps[axis], &ramps[axis])
        });
        let floor = f64::from(MIN_SHARE) * down.max(across);
        let (down, across) = (down.max(floor), across.max(floor));
        let noise = long_noise / dot(&long_signals, &long_signals);
        let boundary = f64::from(BALANCE) * (noise * (down * across).sqrt()).sqrt();
        let factor = (f64::from(BOUNDARY_PHASE) / PILOT as f64).powi(2) / boundary;
        (floor > 0.0 && factor.is_normal()).then_some([factor * down, 0.0, factor * across])
    }

    /// Tells for each pilot whether it agrees with the one that is centred on `centre`.
    fn similar(&self, centre: Position, pixels_per_look: f64) -> Vec<bool> {
        let PilotPairs { pairs, lags, .. } = &self.pairs;
        let all = vec![true; self.pilots.len()];
        let present = Vec::from_iter(self.pilots.iter().flatten());
        if present.len() < MIN_PILOTS {
            return all;
        }
        let sum = |pair: usize| present.iter().map(|pilot| pilot[pair]).sum::<Complex64>();
        let common = Vec::from_iter((0..pairs.len()).map(|pair| sum(pair).arg()));
        let channels = |pilot: &Vec<Complex64>| {
            let rotated =
                Vec::from_iter(pilot.iter().zip(&common).map(|(z, by)| z * Complex64::cis(-by)));
            let sums = (lags.iter()).map(|lag| {
                rotated[lag.clone()].iter().sum::<Complex64>() / (lag.len() as f64).sqrt()
            });
            Vec::from_iter(rotated.iter().copied().chain(sums))
        };
        let rotated = Vec::from_iter(present.iter().map(|pilot| channels(pilot)));
        let count = present.len() as f64;
        let scatter = |channel: usize| {
            rotated.iter().map(|pilot| departure(pilot[channel] + f64::from(OPPOSED))).sum::<f64>()
                / (count - 1.0)
        };
        let mut shortest = Vec::from_iter(lags[0].clone().map(scatter));
        shortest.sort_by(f64::total_cmp);
        shortest.pop();
        let noise = (shortest.iter().sum::<f64>() / shortest.len().max(1) as f64)
            .max(1.0 + f64::from(CORRELATED_SHARE) * (pixels_per_look - 1.0));
        let mut excesses = 0.0;
        let mut significant = Vec::new();
        for channel in 0..pairs.len() + lags.len() {
            let summed = channel.checked_sub(pairs.len()).map_or(1, |lag| lags[lag].len());
            let signal = rotated.iter().map(|pilot| pilot[channel].re).sum::<f64>() / count;
            let variance = noise + f64::from(TOLERANCE) * signal.powi(2) / summed as f64;
            let deviations = (scatter(channel) / variance - 1.0) * ((count - 1.0) / 2.0).sqrt();
            let excess = (deviations - f64::from(SCATTER_SIGMAS)).max(0.0);
            excesses += excess;
            significant.push((excess / (excess + f64::from(HALF_WEIGHT)), variance));
        }
        if excesses <= MIN_EXCESS.into() {
            return all;
        }
        let own = channels(&self.pilot((centre.0 - 1, centre.1 - 1)).expect("the centre has data"));
        let deviation =
            (2.0 * significant.iter().map(|(weight, _)| weight * weight).sum::<f64>()).sqrt();
        let is_similar = |pilot: &Vec<Complex64>| {
            let each = own.iter().zip(channels(pilot)).zip(&significant);
            let beyond_noise = each.map(|((&ours, theirs), (weight, variance))| {
                weight * (distance(ours, theirs) / variance - 1.0)
            });
            beyond_noise.sum::<f64>() < f64::from(CUT_SIGMAS) * deviation
        };
        self.pilots.iter().map(|pilot| pilot.as_ref().is_none_or(is_similar)).collect()
    }
}

/// Measures the least squared distance of two pilots from one ray, and adds to it if they are opposed.
fn distance(one: Complex64, other: Complex64) -> f64 {
    match (one * other.conj()).re {
        along @ ..0.0 => one.norm_sqr().min(other.norm_sqr()) - along / 2.0,
        _ => (one.norm_sqr() + other.norm_sqr() - (one * one + other * other).norm()) / 2.0,
    }
}

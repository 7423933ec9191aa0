//! The scalar reference for phase linking.

use ndarray::{Array1, Array2, ArrayView2, ArrayView3, Axis, s};
use num_complex::{Complex32, Complex64};
use swathflow_geometry::Shape;

use super::adaptive::adapted;
use super::matrices::{greatest_eigenvector, positive_inverse};
use super::{DateSubset, Pixel, coherence_of, sums_of};
use crate::stack::adaptive::layout::{MIN_SHPS, NEAR_RADIUS};
use crate::stack::emi::{FIRST_SHARE, MAX_WEIGHT, SHARE_DECAY};
use crate::stack::lanes::row_start;
use crate::stack::ministacks::Ministack;
use crate::stack::pta::SWEEPS;
use crate::stack::scatterers::BACKGROUND_RATIO;
use crate::stack::taper::{MIN_TAPER, pools};
use crate::stack::{Class, Linking, Method, Shp};

/// One pixel's linked phases, by the scalar reference. The lists end with the last ministack in
/// which the pixel has data.
#[derive(Clone, Debug, Default)]
pub struct LinkedPixel {
    /// A unit phasor for each date.
    pub phases: Vec<Complex64>,
    /// The temporal coherence of each ministack.
    pub coherence: Vec<f64>,
    /// The independent looks behind each ministack's phases.
    pub looks: Vec<f64>,
    /// The class in each ministack.
    pub classes: Vec<Class>,
}

impl LinkedPixel {
    /// Links `pixel` (row, column) of a whole `stack` (date, row, column). The stride is ignored.
    pub fn of(stack: ArrayView3<Complex32>, shp: &Shp, linking: &Linking, pixel: Pixel) -> Self {
        let mut linked = Self::default();
        let mut estimates = vec![Complex64::ONE];
        for ministack in linking.ministacks().map(Ministack::new) {
            let subset = DateSubset { stack, dates: ministack.used.clone() };
            if !subset.has_data(pixel) {
                break;
            }
            let window = match linking.fixed_window {
                true => subset.present(pixel, shp.halo()),
                false => adapted(&subset, &ministack, shp.window, pixel),
            };
            let (class, summed) = classify(&subset, shp, pixel, &window);
            let (compressed, extra) = (ministack.compressed, ministack.extra_rows());
            let known: Vec<_> =
                subset.dates[..ministack.known].iter().map(|&date| estimates[date]).collect();
            let series = summed.iter().map(|&other| {
                let z = subset.series(other);
                let sum =
                    z.iter().zip(&known[..compressed]).map(|(z, phase)| z * phase.conj()).sum();
                [&[sum][..extra], &z[compressed..]].concat()
            });
            let days = ministack.days(&linking.days);
            let coherence = coherence_of(&sums_of(extra + days.len(), series));
            let noise = (subset.pixels_per_look(pixel) / summed.len() as f64).min(0.5);
            let matrix = match linking.method {
                Method::Evd => -&coherence,
                Method::Emi | Method::Pta => emi_matrix(&coherence, &pools(extra, &days), noise),
            };
            let given = [&[Complex64::ONE][..extra], &known[compressed..]].concat();
            estimates.extend(minimise(&matrix, &given, linking.method));

            let own = subset.series(pixel);
            let dates = coherence.slice(s![extra.., extra..]);
            let is_linked = class == Class::Distributed;
            let phases: Vec<_> = match is_linked {
                true => estimates[estimates.len() - days.len()..].to_vec(),
                false => own[compressed..].iter().map(|z| unit(z * own[0].conj())).collect(),
            };
            let fit = if is_linked { fit_of_linked } else { fit_of_own };
            linked.coherence.push(fit(dates, &phases));
            linked.phases.extend(&phases[days.len() - ministack.own.len()..]);
            linked.looks.push(if is_linked { noise.recip() } else { 1.0 });
            linked.classes.push(class);
        }
        linked
    }
}

fn unit(value: Complex64) -> Complex64 {
    value / value.norm().max(f64::MIN_POSITIVE)
}

/// Returns the class of `pixel`, and the pixels of its `window` that its matrix is summed over.
fn classify(subset: &DateSubset, shp: &Shp, pixel: Pixel, window: &[Pixel]) -> (Class, Vec<Pixel>) {
    let (mut shps, mut others) = (subset.shps(shp, pixel), window.to_vec());
    others.retain(|&other| other != pixel);
    if subset.is_target(pixel) {
        return (Class::Persistent, others);
    }
    if shps.len() < shp.min_count {
        shps = subset.shps(&Shp { connected: false, ..*shp }, pixel);
    }
    if shps.len() < shp.min_count {
        others.retain(|&other| !subset.is_target(other));
        return (Class::Isolated, others);
    }
    let own = subset.background(pixel);
    let mut same = shps.clone();
    same.retain(|&other| {
        (subset.background(other) / own).ln().abs() <= f64::from(BACKGROUND_RATIO).ln()
    });
    if shp.alpha.is_some() && same.len() >= shp.min_count {
        shps = same;
    }
    shps.retain(|other| window.contains(other));
    if shps.len() < MIN_SHPS.min(shp.min_count) {
        let mut near = subset.present(pixel, Shape::square(NEAR_RADIUS));
        near.retain(|other| window.contains(other) && !shps.contains(other));
        shps.extend(near);
    }
    shps.retain(|&other| !subset.is_target(other));
    (Class::Distributed, shps)
}

/// Returns the regularised matrix whose smallest eigenvector is EMI's answer.
fn emi_matrix(coherence: &Array2<Complex64>, pools: &[usize], noise: f64) -> Array2<Complex64> {
    let magnitudes = coherence.mapv(Complex64::norm);
    let pool = |(one, other): Pixel| pools[row_start(one.max(other)) + one.min(other)];
    let mut squares = vec![Vec::new(); pools.len()];
    magnitudes.indexed_iter().for_each(|(at, magnitude)| squares[pool(at)].push(magnitude.powi(2)));
    let tapered = Array2::from_shape_fn(magnitudes.dim(), |at| {
        let mean = squares[pool(at)].iter().sum::<f64>() / squares[pool(at)].len() as f64;
        let signal = ((mean - noise) / (1.0 - noise)).max(0.0);
        magnitudes[at] * (signal / (signal + 2.0 * noise)).powi(2).max(MIN_TAPER.into())
    });
    let mut share = f64::from(FIRST_SHARE);
    let weights = loop {
        let mut shrunk = &tapered * share;
        shrunk.diag_mut().fill(1.0);
        match positive_inverse(shrunk) {
            Some(inverse) if inverse.diag().iter().all(|&entry| entry <= MAX_WEIGHT.into()) => {
                break inverse;
            }
            _ => share *= f64::from(SHARE_DECAY),
        }
    };
    coherence * &weights - Array2::from_diag(&(&weights * &magnitudes).sum_axis(Axis(1)))
}

/// Returns the phases, after those `given`, that minimise the quadratic form of `matrix`.
fn minimise(matrix: &Array2<Complex64>, given: &[Complex64], method: Method) -> Vec<Complex64> {
    let size = matrix.nrows();
    let known = given.len();
    let root = (given.len() as f64).sqrt();
    let basis = Array2::from_shape_fn((size, 1 + size - known), |(row, col)| match col {
        0 => given.get(row).map_or(Complex64::ZERO, |phase| phase / root),
        _ => Complex64::from(f64::from(row + 1 == known + col)),
    });
    let mut merged = basis.t().mapv(|entry| entry.conj()).dot(matrix).dot(&basis);
    let modulus = |row: usize| if row == 0 { root } else { 1.0 };
    let vector = greatest_eigenvector(-&merged).into_iter().enumerate();
    let mut vector = Array1::from_iter(vector.map(|(row, entry)| unit(entry) * modulus(row)));
    merged.diag_mut().fill(Complex64::ZERO);
    for _ in 0..if method == Method::Pta { SWEEPS } else { 0 } {
        for row in 0..vector.len() {
            vector[row] = -unit(merged.row(row).dot(&vector)) * modulus(row);
        }
    }
    vector.iter().skip(1).map(|entry| unit(entry * vector[0].conj())).collect()
}

fn fit_of_linked(coherence: ArrayView2<Complex64>, phases: &[Complex64]) -> f64 {
    let residuals: Vec<_> = (coherence.indexed_iter().filter(|((one, other), _)| one > other))
        .map(|((one, other), &observed)| unit(observed) * phases[one].conj() * phases[other])
        .collect();
    match residuals.len() {
        1 => coherence[(1, 0)].norm(),
        pairs => residuals.iter().sum::<Complex64>().norm() / pairs as f64,
    }
}

fn fit_of_own(coherence: ArrayView2<Complex64>, phases: &[Complex64]) -> f64 {
    let step = |later: usize| phases[later] * phases[later - 1].conj();
    let relative = |later: usize| step(later) * unit(coherence[(later - 1, later)]);
    if phases.len() == 2 {
        return relative(1).re.max(0.0);
    }
    let steps = (phases.len() - 1) as f64;
    let similar = |each: &dyn Fn(usize) -> Complex64| {
        ((1..phases.len()).map(each).sum::<Complex64>().norm_sqr() - steps)
            / (steps * (steps - 1.0))
    };
    similar(&step).max(similar(&relative)).max(0.0).sqrt()
}

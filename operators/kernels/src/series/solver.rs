//! Checks, weights and repairs the pairs of several pixels at once, with one pixel in each SIMD lane.

use std::f32::consts::{PI, TAU};

use ndarray::ArrayView2;

use super::Network;
use super::laplacian::Laplacian;
use crate::angle::nearest;
use crate::lanes::{LANES, Lanes, accumulate, each, lanes, lanes_of, phasor, select};

/// The residual, in radians, above which least squares may have spread out an error of a whole cycle.
const SUSPECT: f32 = 1.0;
/// The residual, in radians, above which a pair is overruled: it loses half of its weight, or a cycle.
const OVERRULED: f32 = 1.5;
/// A date is dropped if its pairs that still disagree after the repair outnumber the others by this many.
const UNDECIDED: f32 = 2.0;
/// The residual below which each round of reweighting treats all pairs alike.
const TOLERANCES: [f32; 7] = [1.0, 0.5, 0.25, 0.12, 0.1, 0.1, 0.1];

/// The number of pairs and the quality measures of each lane's pixel.
pub(super) struct Checks {
    pub pairs: Lanes,
    pub closure: Lanes,
    pub temporal_coherence: Lanes,
    /// The number of pairs that the robust solution overruled.
    pub overruled: Lanes,
}

pub(super) struct Solver<'a> {
    network: &'a Network,
    pub laplacian: Laplacian<'a>,
    tiers: &'a [u8],
    /// The earliest date that each date is known to be connected with.
    joined: Vec<Lanes>,
    /// The margin by which each date's pairs that lie between two cycles outnumber its others.
    undecided: Vec<Lanes>,
    /// Each pair's length in years.
    spans: Vec<f32>,
    /// Each pair's phase. Like both weights, it is 0 without data.
    phases: Vec<Lanes>,
    weights: Vec<Lanes>,
    reweighted: Vec<Lanes>,
    /// The eighth root of each weight, during a repair.
    roots: Vec<Lanes>,
}

impl<'a> Solver<'a> {
    pub fn bytes(network: &Network) -> usize {
        let links: usize = network.earlier.iter().map(Vec::len).sum();
        (4 * network.pairs().len() + 2 * links + 4 * network.years().len()) * size_of::<Lanes>()
    }

    pub fn new(network: &'a Network, tiers: &'a [u8]) -> Self {
        let span = |&(first, second): &(usize, usize)| {
            (network.years()[second] - network.years()[first]) as f32
        };
        let [phases, weights, reweighted, roots] =
            [(); 4].map(|()| vec![[0.0; LANES]; network.pairs().len()]);
        let [joined, undecided] = [(); 2].map(|()| vec![[0.0; LANES]; network.years().len()]);
        let laplacian = Laplacian::new(network);
        let spans = network.pairs().iter().map(span).collect();
        Self {
            network,
            laplacian,
            tiers,
            undecided,
            joined,
            spans,
            phases,
            weights,
            reweighted,
            roots,
        }
    }

    /// Solves arrays with the axes (pair, lane). Returns `None` if no lane has data.
    #[inline(always)]
    pub fn solve(
        &mut self,
        phases: ArrayView2<f32>,
        coherence: Option<ArrayView2<f32>>,
        robust: bool,
    ) -> Option<Checks> {
        let mut pairs = self.load(phases, coherence);
        self.drop_needless_pairs(&mut pairs);
        if pairs == [0.0; LANES] {
            return None;
        }
        let closure = self.closure();
        self.reweighted.copy_from_slice(&self.weights);
        self.least_squares();
        let overruled = if robust { self.repair() } else { [0.0; LANES] };
        self.laplacian.find_groups();
        let [mut re, mut im] = [[0.0; LANES]; 2];
        for (pair, weight) in self.weights.iter().enumerate() {
            let residual = self.residual(pair);
            accumulate!(&mut re, |lane| select(weight[lane] > 0.0, phasor(residual[lane])[0], 0.0));
            accumulate!(&mut im, |lane| phasor(residual[lane])[1]);
        }
        let temporal_coherence = each(|lane| {
            ((re[lane] * re[lane] + im[lane] * im[lane]).sqrt() / pairs[lane]).min(1.0)
        });
        Some(Checks { pairs, closure, temporal_coherence, overruled })
    }

    /// Loads the pairs, each weighted by the inverse of its phase variance within limits, and returns their number.
    #[inline(always)]
    fn load(&mut self, phases: ArrayView2<f32>, coherence: Option<ArrayView2<f32>>) -> Lanes {
        let mut count = [0.0; LANES];
        for pair in 0..self.phases.len() {
            let phase = lanes_of(&phases, pair);
            let coherence = match &coherence {
                Some(coherence) => lanes_of(coherence, pair),
                None => [0.5; LANES],
            };
            self.phases[pair] =
                lanes!(|lane| if phase[lane].is_finite() { phase[lane] } else { 0.0 });
            self.weights[pair] = lanes!(|lane| {
                let square = coherence[lane] * coherence[lane];
                let square =
                    if square > 0.01 { if square < 0.95 { square } else { 0.95 } } else { 0.01 };
                if phase[lane].is_finite() { square / (1.0 - square) } else { 0.0 }
            });
            accumulate!(&mut count, |lane| f32::from(phase[lane].is_finite()));
        }
        count
    }

    /// Drops each pair whose dates are connected by pairs of lower tiers, and lowers `count` to match.
    #[inline(always)]
    fn drop_needless_pairs(&mut self, count: &mut Lanes) {
        let Self { network, tiers, joined, phases, weights, .. } = self;
        joined.iter_mut().enumerate().for_each(|(date, joined)| *joined = [date as f32; LANES]);
        for tier in 1..=tiers.iter().copied().max().unwrap_or(0) {
            // Three sweeps find nearly every path, and a pair that is kept needlessly does little harm.
            let all = 0..tiers.len();
            let sweeps = all.clone().chain(all.clone().rev()).chain(all.clone());
            for pair in sweeps.filter(|&pair| tiers[pair] < tier) {
                let ((first, second), weight) = (network.pairs()[pair], &weights[pair]);
                let both = [joined[first], joined[second]];
                for (date, own) in [first, second].into_iter().zip(both) {
                    joined[date] = lanes!(|lane| {
                        if weight[lane] > 0.0 {
                            both[0][lane].min(both[1][lane])
                        } else {
                            own[lane]
                        }
                    });
                }
            }
            for pair in all.filter(|&pair| tiers[pair] == tier) {
                let (first, second) = network.pairs()[pair];
                for lane in 0..LANES {
                    let kept = f32::from(joined[first][lane] != joined[second][lane]);
                    count[lane] -= (1.0 - kept) * f32::from(weights[pair][lane] > 0.0);
                    (phases[pair][lane], weights[pair][lane]) =
                        (phases[pair][lane] * kept, weights[pair][lane] * kept);
                }
            }
        }
    }

    /// Returns the share of complete triplets whose closure phase exceeds half a cycle.
    #[inline(always)]
    fn closure(&self) -> Lanes {
        let [mut whole, mut missing] = [[0.0; LANES]; 2];
        for &[first, second, both] in &self.network.triangles {
            let (first, second, both) = (first as usize, second as usize, both as usize);
            let (u, v, w) = (&self.weights[first], &self.weights[second], &self.weights[both]);
            let (a, b, c) = (&self.phases[first], &self.phases[second], &self.phases[both]);
            let is_whole = lanes!(|lane| f32::from(u[lane] * v[lane] * w[lane] > 0.0));
            accumulate!(&mut whole, |lane| is_whole[lane]);
            accumulate!(&mut missing, |lane| select(
                (a[lane] + b[lane] - c[lane]).abs() > PI,
                is_whole[lane],
                0.0
            ));
        }
        each(|lane| missing[lane] / whole[lane])
    }

    /// Returns a pair's residual in radians, or 0 without data.
    #[inline(always)]
    fn residual(&self, pair: usize) -> Lanes {
        let (pair, phase, weight) =
            (self.network.pairs()[pair], &self.phases[pair], &self.weights[pair]);
        residual(&self.laplacian.solution, pair, phase, weight)
    }

    /// Weights each pair by the inverse of its residual, which counts as at least `tolerance`. `time` sums the squared spans
    /// of the pairs with data.
    #[inline(always)]
    fn reweight(&mut self, tolerance: f32, time: &Lanes) {
        let (solution, mut moved) = (&self.laplacian.solution[..], [0.0; LANES]);
        let pairs =
            self.network.pairs().iter().zip(&self.spans).zip(self.phases.iter().zip(&self.weights));
        for (((&pair, &years), (phase, weight)), size) in pairs.zip(&mut self.reweighted) {
            let residual = residual(solution, pair, phase, weight);
            accumulate!(&mut moved, |lane| (phase[lane] - residual[lane]) * years);
            *size = lanes!(|lane| select(
                residual[lane].abs() > tolerance,
                residual[lane].abs(),
                tolerance
            ));
        }
        // The constant rate nearest to the solution, in radians a year.
        let rate = lanes!(|lane| moved[lane] / (time[lane] + f32::MIN_POSITIVE));
        let pairs = self.spans.iter().zip(self.phases.iter().zip(&self.roots));
        for ((&years, (phase, root)), weight) in pairs.zip(&mut self.reweighted) {
            let size = *weight;
            *weight = lanes!(|lane| {
                // Of two pairs that contradict each other, the one nearer to steady motion wins. It never
                // outweighs two, and a cycle is nearly as likely to be wrong in a good pair as in a fair one.
                let departure = (phase[lane] - rate[lane] * years) * (1.0 / PI);
                let credit = 1.2 + 1.0 / (1.0 + departure * departure * departure * departure);
                credit * root[lane] / size[lane]
            });
        }
    }

    /// Repairs unwrapping errors, and returns the number of pairs overruled.
    ///
    /// Iterative reweighting approaches least absolute residuals, which leave a wrong pair all of its error. Its whole
    /// cycles are then removed, and a pair that still disagrees gets little weight. A lane with no suspect pair ends as
    /// it began, so no lane depends on another.
    #[inline(always)]
    fn repair(&mut self) -> Lanes {
        let [mut suspects, mut overruled] = [[0.0; LANES]; 2];
        for pair in 0..self.phases.len() {
            let residual = self.residual(pair);
            accumulate!(&mut suspects, |lane| f32::from(residual[lane].abs() > SUSPECT));
        }
        if suspects == [0.0; LANES] {
            return overruled;
        }
        let mut time = [0.0; LANES];
        for ((root, weight), years) in self.roots.iter_mut().zip(&self.weights).zip(&self.spans) {
            *root = lanes!(|lane| weight[lane].sqrt().sqrt().sqrt());
            accumulate!(&mut time, |lane| if weight[lane] > 0.0 { years * years } else { 0.0 });
        }
        for tolerance in TOLERANCES {
            self.reweight(tolerance, &time);
            self.least_squares();
        }
        self.undecided.fill([0.0; LANES]);
        for (pair, &(first, second)) in self.network.pairs().iter().enumerate() {
            let (residual, weight) = (self.residual(pair), &self.weights[pair]);
            let residual = lanes!(|lane| select(suspects[lane] > 0.0, residual[lane], 0.0));
            accumulate!(&mut overruled, |lane| f32::from(residual[lane].abs() > OVERRULED));
            let cycles = lanes!(|lane| TAU * nearest(residual[lane] * (1.0 / TAU)) as f32);
            accumulate!(&mut self.phases[pair], |lane| -cycles[lane]);
            self.reweighted[pair] = lanes!(|lane| {
                let left = (residual[lane] - cycles[lane]) * (1.0 / OVERRULED);
                weight[lane] / (1.0 + left * left * left * left)
            });
            let vote = lanes!(|lane| {
                let is_between = (residual[lane] - cycles[lane]).abs() > OVERRULED;
                select(is_between, 1.0, -f32::from(weight[lane] > 0.0))
            });
            for date in [first, second] {
                accumulate!(&mut self.undecided[date], |lane| vote[lane]);
            }
        }
        self.drop_undecided_dates();
        self.least_squares();
        overruled
    }

    /// Takes out each date whose pairs are split over its cycle. Their compromise would leave a step in the series.
    #[inline(always)]
    fn drop_undecided_dates(&mut self) {
        if !self.undecided.as_flattened().iter().fold(false, |any, &it| any | (it >= UNDECIDED)) {
            return;
        }
        for (pair, &(first, second)) in self.network.pairs().iter().enumerate() {
            let kept = each(|lane| {
                f32::from(self.undecided[first][lane].max(self.undecided[second][lane]) < UNDECIDED)
            });
            for values in [&mut self.phases, &mut self.weights, &mut self.reweighted] {
                values[pair] = each(|lane| values[pair][lane] * kept[lane]);
            }
        }
    }

    #[inline(always)]
    fn least_squares(&mut self) {
        self.laplacian.solve(&self.phases, &self.reweighted);
    }
}

/// Returns the residual in radians of the pair of the dates `first` and `second`, or 0 without data.
#[inline(always)]
fn residual(
    solution: &[Lanes],
    (first, second): (usize, usize),
    phase: &Lanes,
    weight: &Lanes,
) -> Lanes {
    let (first, second) = (&solution[first], &solution[second]);
    lanes!(|lane| select(weight[lane] > 0.0, phase[lane] - (second[lane] - first[lane]), 0.0))
}

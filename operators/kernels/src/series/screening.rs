//! Judges whole pairs by their coherence and their closure, and drops the bad ones from a network.

use std::f32::consts::PI;

use super::{Network, PairSamples};
use crate::disjoint_sets::DisjointSets;

/// The limits that a pair must be within.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PairLimits {
    /// The least [`PairQuality::coherence`].
    pub coherence: Option<f64>,
    /// The most [`PairQuality::closure`].
    pub closure: Option<f64>,
}

/// Whether a pair stays in the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The pair is within the limits.
    Kept,
    /// The pair has too little coherence, but the network would fall apart without it.
    Needed,
    /// The pair is dropped for its coherence.
    Incoherent,
    /// The pair is dropped for its closure.
    Unclosed,
}

impl Verdict {
    /// Tells whether the pair stays.
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Kept | Self::Needed)
    }
}

/// The quality of one pair over the whole image. NaN is unknown.
#[derive(Clone, Copy, Debug)]
pub struct PairQuality {
    /// The mean coherence.
    pub coherence: f64,
    /// The share of the ground on which every triplet of pairs with this one is off by a cycle.
    pub closure: f64,
    /// Whether the pair stays.
    pub verdict: Verdict,
}

/// The closure phases of a network's triplets.
struct Triplets<'a> {
    network: &'a Network,
    phases: Vec<Vec<f32>>,
    /// Each triplet's median closure phase, which stands in for a reference pixel.
    medians: Vec<f32>,
    /// The triplets that each pair is in.
    of_pair: Vec<Vec<usize>>,
}

impl<'a> Triplets<'a> {
    fn new(network: &'a Network, samples: &PairSamples) -> Self {
        let count = network.pairs().len();
        let phases = (0..count).map(|pair| samples.connected_phases(pair)).collect();
        let mut all =
            Self { network, phases, medians: Vec::new(), of_pair: vec![Vec::new(); count] };
        for (triplet, pairs) in network.triangles.iter().enumerate() {
            let mut known = Vec::from_iter(all.closures(triplet).filter(|it| it.is_finite()));
            let middle = known.len() / 2;
            let median = (!known.is_empty())
                .then(|| *known.select_nth_unstable_by(middle, f32::total_cmp).1);
            all.medians.push(median.unwrap_or(f32::NAN));
            pairs.iter().for_each(|&pair| all.of_pair[pair as usize].push(triplet));
        }
        all
    }

    fn pairs(&self, triplet: usize) -> [usize; 3] {
        self.network.triangles[triplet].map(|pair| pair as usize)
    }

    fn closures(&self, triplet: usize) -> impl Iterator<Item = f32> {
        let [first, second, both] = self.pairs(triplet).map(|pair| &self.phases[pair]);
        first.iter().zip(second).zip(both).map(|((first, second), both)| first + second - both)
    }

    /// Returns the [closure](PairQuality::closure) of `pair` among the pairs that are kept, and the number of failed
    /// triplets that it rests on.
    fn blame(&self, pair: usize, verdicts: &[Verdict]) -> (f64, u32) {
        // The triplets that each pixel has, and those that fail.
        let mut counts = vec![[0_u32; 2]; self.phases[pair].len()];
        let is_whole = |it: &&usize| self.pairs(**it).iter().all(|&it| verdicts[it].is_kept());
        for &triplet in self.of_pair[pair].iter().filter(is_whole) {
            for ([all, failed], closure) in counts.iter_mut().zip(self.closures(triplet)) {
                *all += u32::from(closure.is_finite());
                *failed += u32::from((closure - self.medians[triplet]).abs() > PI);
            }
        }
        counts.retain(|[all, _]| *all > 0);
        let blamed = || counts.iter().filter(|[all, failed]| all == failed);
        (blamed().count() as f64 / counts.len() as f64, blamed().map(|it| it[0]).sum())
    }
}

impl PairLimits {
    /// Judges each pair of `network` by its `samples`. The pairs that are kept connect the same dates as all do.
    pub fn screen(&self, network: &Network, samples: &PairSamples) -> Vec<PairQuality> {
        let pairs = 0..network.pairs().len();
        let coherence = Vec::from_iter(pairs.clone().map(|pair| samples.mean_coherence(pair)));
        let mut verdicts = self.by_coherence(network, &coherence);
        let triplets = Triplets::new(network, samples);
        let mut blames = Vec::from_iter(pairs.clone().map(|pair| triplets.blame(pair, &verdicts)));
        // A wrong pair spoils its neighbours' triplets too, so the worst goes first and they are judged again. A pair in
        // a whole triplet is never the only link between its dates.
        while let Some(limit) = self.closure
            && let Some(worst) = (pairs.clone())
                .filter(|&pair| verdicts[pair].is_kept() && blames[pair].0 > limit)
                .max_by_key(|&pair| {
                    (blames[pair].1, network.pairs()[pair].1 - network.pairs()[pair].0)
                })
        {
            verdicts[worst] = Verdict::Unclosed;
            for pair in triplets.of_pair[worst].iter().flat_map(|&it| triplets.pairs(it)) {
                if verdicts[pair].is_kept() {
                    blames[pair] = triplets.blame(pair, &verdicts);
                }
            }
        }
        let quality = |pair: usize| PairQuality {
            coherence: coherence[pair],
            closure: blames[pair].0,
            verdict: verdicts[pair],
        };
        pairs.map(quality).collect()
    }

    /// Drops the incoherent pairs but for the best that join what the others leave apart.
    fn by_coherence(&self, network: &Network, coherence: &[f64]) -> Vec<Verdict> {
        let is_low = |pair: &usize| self.coherence.is_some_and(|least| coherence[*pair] < least);
        let (mut low, good): (Vec<_>, Vec<_>) = (0..coherence.len()).partition(is_low);
        low.sort_by(|&one, &other| coherence[other].total_cmp(&coherence[one]));
        let mut groups = DisjointSets::new(network.years().len());
        let mut verdicts = vec![Verdict::Kept; coherence.len()];
        for pair in good.into_iter().chain(low) {
            let [first, second] = <[_; 2]>::from(network.pairs()[pair]).map(|date| date as u32);
            if is_low(&pair) {
                let is_joined = groups.root(first) == groups.root(second);
                verdicts[pair] = if is_joined { Verdict::Incoherent } else { Verdict::Needed };
            }
            groups.join(first, second);
        }
        verdicts
    }
}

//! Weighted least squares on a network, with one pixel in each lane.
//!
//! The normal matrix is a graph's Laplacian, so a date is eliminated by adding weights to the links
//! between its neighbours. Nothing is subtracted, and a date that has no earlier link shows as an exact 0.

use super::Network;
use crate::lanes::{LANES, Lanes, accumulate, lanes, select};

/// The normal equations of a network, and their solution by sparse elimination.
pub(super) struct Laplacian<'a> {
    network: &'a Network,
    /// The index in `links` of each date's first link to an earlier date.
    starts: Vec<usize>,
    link_of_pair: Vec<usize>,
    links: Vec<Lanes>,
    /// For each link, the index at which its earlier date's links to the dates of the links before it start, if they lie in
    /// one run. They do where each date is paired with its nearest.
    runs: Vec<Option<usize>>,
    /// Each date's phase, relative to the first date of its connected group.
    pub solution: Vec<Lanes>,
    inverse_pivots: Vec<Lanes>,
    /// The first date of each date's connected group.
    pub groups: Vec<Lanes>,
}

impl<'a> Laplacian<'a> {
    pub fn new(network: &'a Network) -> Self {
        let mut starts = vec![0];
        for earlier in &network.earlier {
            starts.push(starts[starts.len() - 1] + earlier.len());
        }
        let link = |&(first, second): &(usize, usize)| {
            starts[second] + network.earlier[second].partition_point(|&date| date < first)
        };
        let dates = network.years().len();
        let [solution, inverse_pivots, groups] = [(); 3].map(|()| vec![[0.0; LANES]; dates]);
        let link_of_pair = network.pairs().iter().map(link).collect();
        let links = vec![[0.0; LANES]; starts[dates]];
        let run = |earlier: &[usize], place: usize| {
            let theirs = &network.earlier[earlier[place]];
            let first = theirs.partition_point(|&date| date < earlier[0]);
            let last = theirs.get((first + place).wrapping_sub(1));
            (place == 0 || last == Some(&earlier[place - 1]))
                .then_some(starts[earlier[place]] + first)
        };
        let runs = network
            .earlier
            .iter()
            .flat_map(|it| (0..it.len()).map(|place| run(it, place)))
            .collect();
        Self { network, starts, link_of_pair, runs, links, solution, inverse_pivots, groups }
    }

    /// Solves for the dates, given each pair's phase and weight. Both are 0 without data.
    #[inline(always)]
    pub fn solve(&mut self, phases: &[Lanes], weights: &[Lanes]) {
        let (network, starts, runs) = (self.network, &self.starts[..], &self.runs[..]);
        let (links, solution) = (&mut self.links[..], &mut self.solution[..]);
        let inverse_pivots = &mut self.inverse_pivots[..];
        if links.len() > phases.len() {
            links.fill([0.0; LANES]);
        }
        solution.fill([0.0; LANES]);
        let pairs = network.pairs().iter().zip(&self.link_of_pair);
        for ((&(first, second), &link), (phase, weight)) in pairs.zip(phases.iter().zip(weights)) {
            let pull = lanes!(|lane| weight[lane] * phase[lane]);
            links[link] = *weight;
            accumulate!(&mut solution[first], |lane| -pull[lane]);
            accumulate!(&mut solution[second], |lane| pull[lane]);
        }
        for (date, earlier) in network.earlier.iter().enumerate().rev() {
            let (others, own) = links[..starts[date + 1]].split_at_mut(starts[date]);
            let (mut pivot, pull) = ([0.0; LANES], solution[date]);
            for link in &*own {
                accumulate!(&mut pivot, |lane| link[lane]);
            }
            let inverse = lanes!(|lane| select(pivot[lane] > 0.0, 1.0 / pivot[lane], 0.0));
            inverse_pivots[date] = inverse;
            for (place, &neighbour) in earlier.iter().enumerate() {
                let share = lanes!(|lane| own[place][lane] * inverse[lane]);
                accumulate!(&mut solution[neighbour], |lane| share[lane] * pull[lane]);
                if let Some(first) = runs[starts[date] + place] {
                    for (theirs, link) in others[first..first + place].iter_mut().zip(&*own) {
                        accumulate!(theirs, |lane| share[lane] * link[lane]);
                    }
                    continue;
                }
                // The neighbour's links include those before it here, in the same order.
                let (theirs, mut at) = (&network.earlier[neighbour], 0);
                for (link, &other) in own.iter().zip(&earlier[..place]) {
                    while theirs[at] != other {
                        at += 1;
                    }
                    accumulate!(&mut others[starts[neighbour] + at], |lane| share[lane]
                        * link[lane]);
                }
            }
        }
        for (date, earlier) in network.earlier.iter().enumerate() {
            let mut sum = solution[date];
            for (link, &neighbour) in links[starts[date]..].iter().zip(earlier) {
                let known = &solution[neighbour];
                accumulate!(&mut sum, |lane| link[lane] * known[lane]);
            }
            let inverse = &inverse_pivots[date];
            solution[date] = lanes!(|lane| sum[lane] * inverse[lane]);
        }
    }

    /// Finds the connected groups of dates in the last system that was solved.
    #[inline(always)]
    pub fn find_groups(&mut self) {
        for (date, earlier) in self.network.earlier.iter().enumerate() {
            let mut group = [date as f32; LANES];
            for (link, &neighbour) in self.links[self.starts[date]..].iter().zip(earlier) {
                let theirs = &self.groups[neighbour];
                group = lanes!(|lane| select(link[lane] > 0.0, theirs[lane], group[lane]));
            }
            self.groups[date] = group;
        }
    }
}

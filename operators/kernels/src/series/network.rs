use std::collections::{BTreeMap, BTreeSet};

use crate::disjoint_sets::DisjointSets;

/// Dates, and the pairs between them.
#[derive(Clone, Debug)]
pub struct Network {
    years: Vec<f64>,
    pairs: Vec<(usize, usize)>,
    /// The pairs (a, b), (b, c) and (a, c).
    pub(super) triangles: Vec<[u32; 3]>,
    /// Dates are eliminated from the last, which links those that each was linked with. These are the
    /// earlier dates that each then has.
    pub(super) earlier: Vec<Vec<usize>>,
}

impl Network {
    /// `years` has each date's time, rising. `pairs` are distinct, and have the earlier date first.
    pub fn new(years: Vec<f64>, pairs: Vec<(usize, usize)>) -> Self {
        assert!(pairs.iter().all(|&(first, second)| first < second && second < years.len()));
        let places: BTreeMap<_, u32> = pairs.iter().copied().zip(0..).collect();
        let mut triangles = Vec::new();
        for (&(a, b), &first) in &places {
            let closing = |(&(_, c), &second)| Some([first, second, *places.get(&(a, c))?]);
            triangles.extend(places.range((b, 0)..(b + 1, 0)).filter_map(closing));
        }
        let mut earlier = vec![BTreeSet::new(); years.len()];
        for &(first, second) in &pairs {
            earlier[second].insert(first);
        }
        // The latest of a date's links inherits the others, and passes them on in its turn.
        for date in (0..years.len()).rev() {
            let mut links = earlier[date].clone();
            if let Some(latest) = links.pop_last() {
                earlier[latest].append(&mut links);
            }
        }
        Self { years, pairs, triangles, earlier: earlier.into_iter().map(Vec::from_iter).collect() }
    }

    /// Each date's time.
    pub fn years(&self) -> &[f64] {
        &self.years
    }

    /// The dates of each pair.
    pub fn pairs(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// The sets of dates that pairs lead between, in order of time.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let mut sets = DisjointSets::new(self.years.len());
        self.pairs.iter().for_each(|&(first, second)| sets.join(first as u32, second as u32));
        sets.groups()
    }
}

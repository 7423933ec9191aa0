use std::collections::{BTreeMap, BTreeSet};

use crate::disjoint_sets::DisjointSets;

/// The dates of a stack, and the pairs between them.
#[derive(Clone, Debug)]
pub struct Network {
    years: Vec<f64>,
    pairs: Vec<(usize, usize)>,
    /// The indices of each triplet of pairs (a, b), (b, c) and (a, c).
    pub(super) triangles: Vec<[u32; 3]>,
    /// The earlier dates that each date is linked with when it is eliminated. Elimination runs from the last date, and
    /// links each one's neighbours with each other.
    pub(super) earlier: Vec<Vec<usize>>,
}

impl Network {
    /// Creates a network from each date's time in `years`, ascending, and distinct `pairs` of date indices.
    ///
    /// # Panics
    ///
    /// Panics unless each pair has the earlier date first and both dates exist.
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

    /// Returns each date's time, in years.
    pub fn years(&self) -> &[f64] {
        &self.years
    }

    /// Returns each pair's date indices, the earlier first.
    pub fn pairs(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// Returns the connected groups of dates, in order of time. A connected network has one.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let mut sets = DisjointSets::new(self.years.len());
        self.pairs.iter().for_each(|&(first, second)| sets.join(first as u32, second as u32));
        sets.groups()
    }
}

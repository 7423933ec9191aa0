use serde::{Deserialize, Serialize};

/// The wanted pairs (first, second) of indices, sorted and without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PairTable {
    pairs: Vec<(usize, usize)>,
    /// The pairs as (second, first), sorted.
    reversed: Vec<(usize, usize)>,
}

impl FromIterator<(usize, usize)> for PairTable {
    fn from_iter<I: IntoIterator<Item = (usize, usize)>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_unstable();
        pairs.dedup();
        let mut reversed: Vec<_> = pairs.iter().map(|&(first, second)| (second, first)).collect();
        reversed.sort_unstable();
        Self { pairs, reversed }
    }
}

impl PairTable {
    /// Returns the pairs, sorted.
    pub fn pairs(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// Tells whether the pair is in the table.
    pub fn contains(&self, first: usize, second: usize) -> bool {
        self.pairs.binary_search(&(first, second)).is_ok()
    }

    /// Lists the pairs that have `index` as their first or second item.
    pub fn involving(&self, index: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
        let as_second =
            starting_with(&self.reversed, index).filter(move |&(_, first)| first != index);
        starting_with(&self.pairs, index).chain(as_second.map(|(second, first)| (first, second)))
    }

    /// Returns the worker that forms the pairs with this `second`. Runs of adjacent indices, with about equal numbers
    /// of pairs, share a worker, so an item paired with near ones seldom goes to two.
    pub(crate) fn owner(&self, second: usize, part: usize, peers: usize) -> usize {
        let before = self.reversed.partition_point(|&(other, _)| other < second);
        (before * peers / self.pairs.len() + part % peers) % peers
    }
}

fn starting_with(sorted: &[(usize, usize)], index: usize) -> impl Iterator<Item = (usize, usize)> {
    let start = sorted.partition_point(|&(other, _)| other < index);
    sorted[start..].iter().copied().take_while(move |&(other, _)| other == index)
}

use serde::{Deserialize, Serialize};
use swathflow_tiles::Result;

use crate::util::random_bytes;

/// One try at a run, with one list of processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// A random number that all attempts at one run share.
    pub run: u64,
    /// The number of this attempt, which is higher than that of any earlier one of its processes.
    pub number: u32,
}

impl Attempt {
    /// Returns the attempt that follows all `earlier` ones or, without any, the first of a new run.
    pub(crate) fn after(earlier: impl IntoIterator<Item = Self>) -> Result<Self> {
        Ok(match earlier.into_iter().max_by_key(|attempt| attempt.number) {
            Some(Self { run, number }) => Self { run, number: number + 1 },
            None => Self { run: u64::from_le_bytes(random_bytes()?), number: 0 },
        })
    }
}

/// The processes of one attempt.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub attempt: Attempt,
    /// Each process's place in the list of all addresses, in rising order. The first leads.
    pub ranks: Vec<usize>,
}

impl Membership {
    /// Returns the number that the member of this `rank` has in the attempt.
    pub fn process_of(&self, rank: usize) -> usize {
        self.ranks.partition_point(|&member| member < rank)
    }
}

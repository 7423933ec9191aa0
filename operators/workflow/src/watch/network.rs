//! The long-lived dataflow of a watch. It holds only dates and pairs, and each arrival is a timestamp.

use std::cell::RefCell;
use std::rc::Rc;

use differential_dataflow::input::{Input, InputSession};
use swathflow_pairs::{Acquisition, Network, PairNetwork, PairTable};
use timely::WorkerConfig;
use timely::communication::Allocator;
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;

use crate::prelude::*;
use crate::snapshot::FileVersion;

/// One version of one date. They sort in order of time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Arrival {
    pub date: String,
    version: Option<FileVersion>,
    day: i64,
    baseline_bits: Option<u64>,
}

impl Arrival {
    pub fn new(
        date: String,
        version: Option<FileVersion>,
        Acquisition { day, baseline }: Acquisition,
    ) -> Self {
        Self { date, version, day, baseline_bits: baseline.map(f64::to_bits) }
    }
}

/// The changes to the network at one timestamp. A replaced date, and each of its pairs, is both removed and
/// added.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Changes {
    /// The dates that were added.
    pub added: Vec<String>,
    /// The dates that were removed.
    pub removed: Vec<String>,
    /// The number of pairs that were added.
    pub pairs_added: usize,
    /// The number of pairs that were removed.
    pub pairs_removed: usize,
}

type Pair = (Arrival, Arrival);

/// The pairs among a changing set of dates, kept by a differential dataflow on the calling thread.
pub struct LiveNetwork {
    worker: Worker,
    input: InputSession<u64, ((), Arrival), isize>,
    probe: ProbeHandle<u64>,
    updates: Rc<RefCell<Vec<(Pair, isize)>>>,
    dates: BTreeSet<Arrival>,
    pairs: BTreeSet<Pair>,
}

impl LiveNetwork {
    pub fn new(limits: Network) -> Self {
        let mut worker =
            Worker::new(WorkerConfig::default(), Allocator::Thread(Default::default()), None);
        let probe = ProbeHandle::new();
        let updates = Rc::<RefCell<Vec<_>>>::default();
        let input = worker.dataflow(|scope| {
            let (input, dates) = scope.new_collection();
            let updates = Rc::clone(&updates);
            let describe = |it: &Arrival| Acquisition {
                day: it.day,
                baseline: it.baseline_bits.map(f64::from_bits),
            };
            (dates.pair_network(limits, describe))
                .inspect(move |(((), pair), _, change)| {
                    updates.borrow_mut().push((pair.clone(), *change))
                })
                .probe_with(&probe);
            input
        });
        Self { worker, input, probe, updates, dates: BTreeSet::new(), pairs: BTreeSet::new() }
    }

    /// Makes `dates` the stack, and returns what that changes.
    pub fn advance(&mut self, dates: BTreeSet<Arrival>) -> Changes {
        let mut changes = Changes::default();
        for date in self.dates.symmetric_difference(&dates) {
            let is_added = dates.contains(date);
            let names = if is_added { &mut changes.added } else { &mut changes.removed };
            names.push(date.date.clone());
            self.input.update(((), date.clone()), if is_added { 1 } else { -1 });
        }
        self.dates = dates;
        self.input.advance_to(self.input.time() + 1);
        self.input.flush();
        while self.probe.less_than(self.input.time()) {
            self.worker.step();
        }
        for (pair, change) in self.updates.take() {
            match change > 0 {
                true => changes.pairs_added += usize::from(self.pairs.insert(pair)),
                false => changes.pairs_removed += usize::from(self.pairs.remove(&pair)),
            }
        }
        changes
    }

    /// Returns the pairs that the changes so far add up to, by the indices of their dates.
    pub fn table(&self) -> PairTable {
        let dates = Vec::from_iter(&self.dates);
        let index = |date: &Arrival| dates.partition_point(|earlier| *earlier < date);
        self.pairs.iter().map(|(first, second)| (index(first), index(second))).collect()
    }
}

impl Drop for LiveNetwork {
    fn drop(&mut self) {
        self.worker.installed_dataflows().into_iter().for_each(|id| self.worker.drop_dataflow(id));
    }
}

//! The join against the cartesian product and a plain loop.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_pairs::{Acquisition, CartesianPairs, Indexed, Network, SelectPairs};
use timely::dataflow::InputHandle;
use timely::dataflow::operators::capture::{Capture, Extract};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Probe, ToStream};

/// The (index, part) of the items that come, and the table.
type Round = (BTreeSet<(usize, usize)>, Vec<(usize, usize)>);

fn run(rounds: Vec<Round>, workers: usize, cartesian: bool) -> Vec<(usize, usize, usize, usize)> {
    let run = timely::execute(timely::Config::process(workers), move |worker| {
        let (mut items, mut table) = (InputHandle::new(), InputHandle::new());
        let found = worker.dataflow::<usize, _, _>(|scope| {
            let (items, table) = (items.to_stream(scope), table.to_stream(scope));
            let pairs =
                if cartesian { items.cartesian_pairs(table) } else { items.select_pairs(table) };
            let checked = pairs.map(|(first, second): (Indexed<usize>, _)| {
                assert_eq!((first.part, first.value), (second.part, second.value));
                (first.value, first.index, second.index, first.part)
            });
            checked.capture()
        });
        for (round, (present, pairs)) in rounds.iter().enumerate() {
            for &(index, part) in present.iter().skip(worker.index()).step_by(workers) {
                items.send(Indexed { index, part, value: round });
            }
            items.advance_to(round + 1);
            worker.step();
            pairs.iter().skip(worker.index()).step_by(workers).for_each(|&pair| table.send(pair));
            table.advance_to(round + 1);
        }
        found
    });
    let captures = run.unwrap().join().into_iter();
    let mut found: Vec<_> =
        captures.flat_map(|found| found.unwrap().extract()).flat_map(|(_, pairs)| pairs).collect();
    found.sort_unstable();
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_operators_give_each_wanted_pair_once(
        rounds in vec((btree_set((0..12usize, 0..3usize), 0..30), vec((0..12usize, 0..12usize), 0..40)), 1..4),
        workers in 1..5usize,
    ) {
        let mut expected = BTreeSet::new();
        for (round, (present, pairs)) in rounds.iter().enumerate() {
            for (&(first, second), part) in pairs.iter().flat_map(|pair| (0..3).map(move |part| (pair, part))) {
                if present.contains(&(first, part)) && present.contains(&(second, part)) {
                    expected.insert((round, first, second, part));
                }
            }
        }
        let expected = Vec::from_iter(expected);
        prop_assert_eq!(&run(rounds.clone(), workers, false), &expected);
        prop_assert_eq!(&run(rounds, workers, true), &expected);
    }
}

#[test]
fn an_item_is_freed_with_its_last_pair_while_more_are_to_come() {
    timely::execute_directly(|worker| {
        let mut items = InputHandle::new();
        worker.dataflow::<u8, _, _>(|scope| {
            let table = [(0, 1), (1, 2)].to_stream(scope);
            drop(items.to_stream(scope).select_pairs(table).map(drop).probe())
        });
        let values = [Arc::new(0), Arc::new(1)];
        for (index, value) in values.iter().enumerate() {
            items.send(Indexed { index, part: 0, value: Arc::clone(value) });
        }
        items.flush();
        (0..10).for_each(|_| assert!(worker.step()));
        assert_eq!(values.each_ref().map(Arc::strong_count), [1, 2]);
    });
}

#[test]
fn limits_are_inclusive_and_all_apply() {
    let dates = [(0, 0.1), (12, 100.4), (24, 250.0), (36, 30.0)]
        .map(|(day, baseline)| Acquisition { day, baseline: Some(baseline) });
    let pairs = |network: Network| network.table(&dates).pairs().to_vec();
    assert_eq!(pairs(Network::default()).len(), 6);
    assert_eq!(
        pairs(Network { max_baseline: Some(100.3), ..Network::default() }),
        [(0, 1), (0, 3), (1, 3)]
    );
    assert_eq!(
        pairs(Network { max_baseline: Some(100.3), max_days: Some(24), nearest: None }),
        [(0, 1), (1, 3)]
    );
}

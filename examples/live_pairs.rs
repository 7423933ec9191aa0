//! Keeps the pairs of a stack current as dates arrive, come late and are withdrawn, and prints what each
//! change does to them.
//!
//! Takes timely's flags: `cargo run --release --example live_pairs -- -w 2`.

use std::sync::mpsc::channel;

use swathflow_pairs::differential_dataflow::input::Input;
use swathflow_pairs::prelude::*;
use swathflow_pairs::{Acquisition, Network};
use timely::Config;

/// A day, and whether it comes or goes.
const CHANGES: [(i64, isize); 6] = [(0, 1), (12, 1), (36, 1), (48, 1), (24, 1), (12, -1)];

fn main() -> Result<(), String> {
    for (time, (first, second), change) in run(Config::from_args(std::env::args())?)? {
        println!("change {time}: {change:+} for the pair of days {first} and {second}");
    }
    Ok(())
}

type Update = (usize, (i64, i64), isize);

/// The updates that this process sees.
fn run(config: Config) -> Result<Vec<Update>, String> {
    let (sender, updates) = channel();
    timely::execute(config, move |worker| {
        let (sender, network) =
            (sender.clone(), Network { nearest: Some(1), ..Network::default() });
        let mut days = worker.dataflow::<usize, _, _>(|scope| {
            let (input, days) = scope.new_collection();
            (days.pair_network(network, |&day| Acquisition { day, baseline: None }))
                .inspect(move |&(((), pair), time, change)| _ = sender.send((time, pair, change)));
            input
        });
        for (time, (day, change)) in CHANGES.into_iter().enumerate().filter(|_| worker.index() == 0)
        {
            days.advance_to(time);
            days.update(((), day), change);
        }
    })?;
    let mut updates = Vec::from_iter(updates.try_iter());
    updates.sort();
    Ok(updates)
}

#[test]
fn a_late_or_withdrawn_date_touches_three_pairs() {
    let updates = run(Config::process(3)).unwrap();
    let late = [(4, (12, 24), 1), (4, (12, 36), -1), (4, (24, 36), 1)];
    let withdrawn = [(5, (0, 12), -1), (5, (0, 24), 1), (5, (12, 24), -1)];
    assert_eq!(updates[3..], [late, withdrawn].concat());
}

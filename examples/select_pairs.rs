//! Pairs each of 300 frames with the next three, by a broadcast table and by a cartesian product, and
//! checks that both give the same.
//!
//! Takes timely's flags: `cargo run --release --example select_pairs -- -w 4`.

use std::sync::Arc;
use std::time::Instant;

use swathflow_pairs::prelude::*;
use timely::Config;
use timely::dataflow::operators::capture::{Capture, Extract};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange, ToStream};
use timely::worker::Worker;

const FRAMES: usize = 300;

fn wanted() -> impl Iterator<Item = (usize, usize)> {
    (0..FRAMES).flat_map(|first| (first + 1..FRAMES).take(3).map(move |second| (first, second)))
}

fn main() -> Result<(), String> {
    run(Config::from_args(std::env::args())?)
}

fn run(config: Config) -> Result<(), String> {
    let workers = timely::execute(config, |worker| {
        for (name, cartesian) in [("broadcast table", false), ("cartesian product", true)] {
            let started = Instant::now();
            let found = pairs(worker, cartesian);
            if worker.index() == 0 {
                println!("{name}: {} pairs in {:.1?}", found.len(), started.elapsed());
                assert_eq!(found, Vec::from_iter(wanted()));
            }
        }
    })?;
    workers.join().into_iter().collect()
}

/// The first pixels of each pair of frames, on worker 0. A frame is filled with its index.
fn pairs(worker: &mut Worker, cartesian: bool) -> Vec<(usize, usize)> {
    let (index, peers) = (worker.index(), worker.peers());
    let found = worker.dataflow::<u64, _, _>(|scope| {
        let frame = |index| Indexed { index, part: 0, value: Arc::new(vec![index; 1000]) };
        let frames = (index..FRAMES).step_by(peers).map(frame).to_stream(scope);
        let table = wanted().filter(move |_| index == 0).to_stream(scope);
        let pairs =
            if cartesian { frames.cartesian_pairs(table) } else { frames.select_pairs(table) };
        pairs.map(|(first, second)| (first.value[0], second.value[0])).exchange(|_| 0).capture()
    });
    while worker.step_or_park(None) {}
    found.extract().into_iter().flat_map(|(_, pairs)| pairs).collect()
}

#[test]
fn runs_on_three_workers() {
    assert_eq!(run(Config::process(3)), Ok(()));
}

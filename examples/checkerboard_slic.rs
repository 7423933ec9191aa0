//! Segments a simulated scene in two phases, and checks that the segments follow its fields.
//!
//! Takes timely's flags: `cargo run --release --example checkerboard_slic -- -w 4`, or
//! `-n 2 -p 0` and `-n 2 -p 1` in two terminals.

use std::collections::HashMap;

use swathflow_slic::kernels::simulate::Scene;
use swathflow_slic::prelude::*;
use timely::Config;
use timely::dataflow::operators::{Inspect, ToStream};

const SCENE: Scene = Scene { size: Shape::new(600, 800), bands: 3, seed: 1 };
const STEP: usize = 20;

fn main() -> Result<(), String> {
    run(Config::from_args(std::env::args())?)
}

fn run(config: Config) -> Result<(), String> {
    let image = Tile::whole(SCENE.pixels(Rect::whole(SCENE.size)));
    let slic = Slic::for_image(&image.clone().into(), STEP);
    let (grid, status) = (Grid::new(SCENE.size, Shape::square(10 * STEP)), Status::default());
    let errors = status.clone();
    let workers = timely::execute(config, move |worker| {
        let tiles = grid.split(&image, worker.index(), worker.peers());
        worker.dataflow::<u64, _, _>(|scope| {
            (tiles.to_stream(scope).slic_checkerboard(&grid, &slic, &status))
                .collect_image(SCENE.size, &status)
                .inspect(|labels| check(labels.as_slice().expect("a whole image is contiguous")));
        });
    })?;
    workers.join().into_iter().collect::<Result<(), _>>()?;
    errors.check().map_err(|error| error.to_string())
}

/// Nearly every pixel must lie in the field that most of its segment lies in.
fn check(labels: &[u32]) {
    let mut overlaps = HashMap::<u32, HashMap<u32, usize>>::new();
    for (&label, field) in labels.iter().zip(SCENE.fields(Rect::whole(SCENE.size))) {
        *overlaps.entry(label).or_default().entry(field).or_default() += 1;
    }
    let inside: usize = overlaps.values().filter_map(|fields| fields.values().max()).sum();
    let share = 100.0 * inside as f64 / labels.len() as f64;
    println!(
        "{} segments, with {share:.2} % of the pixels in their segment's field",
        overlaps.len()
    );
    assert!(share > 98.0);
}

#[test]
fn runs_on_three_workers() {
    assert_eq!(run(Config::process(3)), Ok(()));
}

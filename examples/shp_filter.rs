//! Filters a simulated interferogram over statistically homogeneous pixels, and checks it against the
//! true phase.
//!
//! Takes timely's flags: `cargo run --release --example shp_filter -- -w 4`.

use swathflow_insar::kernels::simulate::Stack;
use swathflow_insar::ndarray::{ArrayView2, Axis};
use swathflow_insar::prelude::*;
use timely::Config;

const STACK: Stack = Stack { size: Shape::new(192, 256), dates: 20, seed: 1 };
const SECOND: usize = 3;

fn main() -> Result<(), String> {
    run(Config::from_args(std::env::args())?)
}

fn run(config: Config) -> Result<(), String> {
    let settings = Neighbourhoods::new(&Grid::new(STACK.size, Shape::square(64)), Shp::default());
    let (pairs, status) = (PairTable::from_iter([(0, SECOND)]), Status::default());
    let errors = status.clone();
    let workers = timely::execute(config, move |worker| {
        // Each worker simulates only its own tiles, and gets the rest of their windows from the others.
        let own =
            settings.grid.owned_by(worker.index(), worker.peers()).map(|id| settings.grid.rect(id));
        let tiles: Vec<_> = own.map(|rect| Tile::new(rect, STACK.samples(rect))).collect();
        worker.dataflow::<u64, _, _>(|scope| {
            (tiles.to_stream(scope).exchange_halo(&settings.grid, settings.shp.halo(), &status))
                .filter_interferograms(&settings, &pairs, &status)
                .map(|tile| tile.interferograms)
                .collect_image(STACK.size, &status)
                .inspect(|filtered| check(filtered.index_axis(Axis(0), 0)));
        });
    })?;
    workers.join().into_iter().collect::<Result<(), _>>()?;
    errors.check().map_err(|error| error.to_string())
}

fn check(filtered: ArrayView2<Complex32>) {
    let whole = Rect::whole(STACK.size);
    let (samples, velocity) = (STACK.samples(whole), STACK.velocity(whole));
    let raw =
        &samples.index_axis(Axis(0), 0) * &samples.index_axis(Axis(0), SECOND).mapv(|z| z.conj());
    let error = |interferogram: ArrayView2<Complex32>| {
        let residuals = &interferogram
            * &velocity.mapv(|velocity| Complex32::cis(Stack::phase(velocity, SECOND)));
        residuals.mapv(|residual| residual.arg().powi(2)).mean().unwrap_or_default().sqrt()
    };
    let (before, after) = (error(raw.view()), error(filtered));
    println!("phase error: {before:.2} rad before filtering, {after:.2} rad after");
    assert!(after < before / 3.0);
}

#[test]
fn runs_on_three_workers() {
    assert_eq!(run(Config::process(3)), Ok(()));
}

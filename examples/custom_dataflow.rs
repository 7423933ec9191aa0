//! Two of swathflow's operators and one of our own, in a plain timely dataflow over arrays in memory.
//!
//! Two images go through in succession, each under its own timestamp. They are smoothed by our own
//! operator, which gets its halo from `exchange_halo`, and then segmented by `slic_seamless`.
//!
//! Takes timely's flags: `cargo run --release --example custom_dataflow -- -w 4`.

use std::cell::RefCell;
use std::rc::Rc;

use swathflow_slic::kernels::simulate::Scene;
use swathflow_slic::ndarray::{Array3, Axis};
use swathflow_slic::prelude::*;
use timely::Config;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{Inspect, Operator, Probe};
use timely::dataflow::{InputHandle, StreamVec};
use timely::worker::Worker;

const SIZE: Shape = Shape::new(300, 400);
const HALO: Shape = Shape::square(1);

/// Our own operator: the mean of each pixel's 3x3 window.
trait Smooth<'scope, T: ImageTime> {
    fn smooth(self) -> StreamVec<'scope, T, Tile<f32>>;
}

impl<'scope, T: ImageTime> Smooth<'scope, T> for StreamVec<'scope, T, Partition<u8>> {
    fn smooth(self) -> StreamVec<'scope, T, Tile<f32>> {
        self.unary(Pipeline, "Smooth", |_, _| {
            |input, output| {
                input.for_each(|time, partitions| {
                    let smoothed = partitions
                        .drain(..)
                        .map(|partition| mean(&partition.assemble(), partition.core));
                    output.session(&time).give_iterator(smoothed);
                });
            }
        })
    }
}

fn mean(padded: &Tile<u8>, core: Rect) -> Tile<f32> {
    let (pixels, shape) = (padded.view(), core.shape());
    let means =
        Array3::from_shape_fn((padded.planes(), shape.rows, shape.cols), |(band, row, col)| {
            let window = Rect::pixel(core.top + row, core.left + col).grow(HALO).clip(SIZE);
            let values = window
                .relative_to(&padded.rect())
                .positions()
                .map(|(row, col)| f32::from(pixels[[band, row, col]]));
            values.sum::<f32>() / window.area() as f32
        });
    Tile::new(core, means)
}

fn main() -> Result<(), String> {
    run(Config::from_args(std::env::args())?)
}

fn run(config: Config) -> Result<(), String> {
    let outcomes = timely::execute(config, segment_two_images)?.join();
    outcomes.into_iter().try_for_each(|outcome| outcome?.map_err(|error| error.to_string()))
}

fn segment_two_images(worker: &mut Worker) -> Result<(), Error> {
    let whole = Rect::whole(SIZE);
    let images = [1, 2].map(|seed| Tile::whole(Scene { size: SIZE, bands: 3, seed }.pixels(whole)));
    let slic = Slic::for_image(&images[0].clone().into(), 20);
    let (grid, status) = (Grid::new(SIZE, Shape::square(100)), Status::default());

    let (mut input, results) = (InputHandle::new(), Rc::new(RefCell::new(Vec::new())));
    let probe = worker.dataflow::<usize, _, _>(|scope| {
        let results = Rc::clone(&results);
        (input.to_stream(scope).exchange_halo(&grid, HALO, &status))
            .smooth()
            .slic_seamless(&grid, &slic, &status)
            .collect_image(SIZE, &status)
            .inspect(move |labels| {
                results.borrow_mut().push(labels.index_axis(Axis(0), 0).to_owned())
            })
            .probe()
            .0
    });

    for (time, image) in images.iter().enumerate() {
        input.send_batch(&mut grid.split(image, worker.index(), worker.peers()));
        input.advance_to(time + 1);
        worker.step_or_park_while(None, || probe.less_than(input.time()));
        // A frontier also passes when an operator has failed.
        status.check()?;
        if worker.index() == 0 {
            let labels = &results.borrow()[time];
            assert_eq!(labels, slic.reference(&mean(image, whole).into())?);
            println!(
                "image {time}: {} segments, as without tiles",
                labels.iter().max().unwrap_or(&0)
            );
        }
    }
    Ok(())
}

#[test]
fn runs_on_three_workers() {
    assert_eq!(run(Config::process(3)), Ok(()));
}

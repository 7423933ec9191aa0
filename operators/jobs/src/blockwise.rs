//! The pass of a step that makes each storage block of its files by itself, from files that it reads as it likes.

use std::sync::Arc;

use swathflow_raster::output::{Encoder, Rasters};
use swathflow_raster::source::{Values, read_tiles};
use swathflow_tiles::{Error, Flow, FlowControl, Rect, Result, Window};
use timely::dataflow::operators::vec::Map;

use super::budget::{Footprint, first_that_fits};
use super::sink::discard;
use super::{Resources, Run};

/// Takes one layer of a block, by the layer's place.
pub(super) type Put<'a> = &'a mut dyn FnMut(usize, Values) -> Result<()>;

#[derive(Clone, Copy)]
pub(super) struct Blockwise {
    /// How many more blocks are in work than the first that is unfinished.
    spare: usize,
    pub footprint: Footprint,
}

impl Blockwise {
    /// For a worker that needs `working` bytes beside its results.
    pub fn plan(rasters: &Rasters, working: usize, resources: &Resources) -> Result<Self> {
        let (peers, block) = (resources.peers(), rasters.block.area() * rasters.bytes_per_pixel());
        let splits = [2 * peers, peers - 1, 0].map(|spare| {
            let in_flight = (spare + 1) * block;
            (
                spare,
                Footprint {
                    in_flight,
                    working,
                    cache: (8 + 8 * resources.workers) << 20,
                    fixed: 0,
                },
            )
        });
        let work = format!("blocks of {} files", rasters.layers.len());
        first_that_fits(splits, resources, &work)
            .map(|(spare, footprint)| Self { spare, footprint })
    }

    /// Fills `output`. Each worker calls `start`, and then what that gives for each of its blocks.
    pub fn run<W: FnMut(Rect, Put) -> Result<()> + 'static>(
        self,
        run: &mut Run,
        output: usize,
        stage: &'static str,
        start: impl Fn() -> Result<W> + Send + Sync + 'static,
    ) -> Result<()> {
        let sink = run.open(output, &run.outputs[output].rasters()[0].blocks())?;
        let window = Window::new(&sink.blocks, &sink.blocks, self.spare, |rect| rect);
        let finished = run.dataflow(stage, self.footprint.cache, move |scope, status| {
            let (flow, rasters) = (Flow::new(&sink.blocks, status), Arc::clone(&sink.rasters));
            let (mut worker, mut encoder) = (start(), Encoder::default());
            let make = move |rect| {
                let (fill, mut blocks) =
                    (worker.as_mut().map_err(|it| Error::clone(it))?, Vec::new());
                fill(rect, &mut |layer, values| {
                    encoder
                        .encode_values(&rasters, layer, rect, values)
                        .map(|own| blocks.extend(own))
                })?;
                Ok(blocks)
            };
            let blocks =
                read_tiles(scope, &sink.blocks, &flow, status, make).flat_map(|blocks| blocks);
            discard(sink.store(blocks, status).report(&flow, &window, sink.layers()))
        });
        finished.map(drop)
    }
}

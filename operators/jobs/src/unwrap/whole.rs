//! Many images side by side, each whole on one worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use swathflow_insar::UnwrappedTile;
use swathflow_kernels::Device;
use swathflow_kernels::unwrap::{GROW_BYTES, Merger};
use swathflow_raster::output::Encoder;
use swathflow_raster::source::{WrappedReader, read_tiles};
use swathflow_tiles::{Error, Flow, FlowControl, Grid, Rect, Result, Shape, Window, Work};
use timely::dataflow::operators::vec::Map;

use super::{Image, UnwrapMethod, VALID};
use crate::budget::Footprint;
use crate::sink::discard;
use crate::{Resources, Run};

/// For each pixel: the input as it is read, or later the input, the blocks and the result.
const MERGE_BYTES: usize = 36;
const INPUT_BYTES: usize = 12;
const COMPRESSED_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Whole {
    method: UnwrapMethod,
    /// How many more images are in work than the first that is unfinished.
    spare: usize,
}

impl Whole {
    /// From fastest to smallest.
    pub fn splits(
        sizes: &[Shape],
        method: UnwrapMethod,
        resources: &Resources,
    ) -> Vec<(Self, Footprint)> {
        let (pixels, count) =
            (sizes.iter().copied().map(Shape::area).max().unwrap_or(0), sizes.len());
        let bytes =
            if method == UnwrapMethod::Grow { INPUT_BYTES + GROW_BYTES } else { MERGE_BYTES };
        let each = pixels * bytes + sizes.iter().copied().map(Merger::bytes).max().unwrap_or(0);
        let workers = resources.workers;
        [2 * resources.peers()]
            .into_iter()
            .chain((1..=workers).rev())
            .map(move |at_once| {
                let fixed = (each * at_once.min(workers).min(count)
                    + pixels * COMPRESSED_BYTES * at_once.min(count))
                    * 9
                    / 8;
                (
                    Self { method, spare: at_once - 1 },
                    Footprint { fixed, cache: (4 + 4 * workers) << 20, ..Footprint::default() },
                )
            })
            .collect()
    }

    /// The most images that are in work together.
    pub fn at_once(&self) -> usize {
        self.spare + 1
    }

    /// Returns the totals.
    pub fn run(
        self,
        run: &mut Run,
        images: &[Image],
        cache: usize,
        device: Arc<dyn Device>,
    ) -> Result<BTreeMap<String, u64>> {
        // Flow control knows only tiles, so each image stands in as one row of a column.
        let (images, queue) = (
            Arc::<[Image]>::from(images),
            Grid::new(Shape::new(images.len(), 1), Shape::square(1)),
        );
        let window = Window::new(&queue, &queue, self.spare, |rect| rect);
        let finished = run.dataflow("unwrapping", cache, move |scope, status| {
            let (flow, own, totals) =
                (Flow::new(&queue, status), Arc::clone(&images), status.clone());
            let (mut encoder, device) = (Encoder::default(), Arc::clone(&device));
            let mut merger = Merger::new(images[0].on.simd, images[0].on.looks);
            let blocks = read_tiles(scope, &queue, &flow, status, Ok).work(
                "Unwrap",
                status,
                move |place: Rect| {
                    let image = &own[place.top];
                    let (input, valid) = image
                        .read(&mut WrappedReader::new(&image.input)?, Rect::whole(image.on.size))?;
                    image.check_has_data(valid)?;
                    totals.count(&image.total(VALID), valid);
                    let unwrapped = match self.method {
                        UnwrapMethod::Merge => merger.unwrap(input.plane_view(0)),
                        UnwrapMethod::Grow => {
                            device.grow(&mut merger, input.plane_view(0)).map_err(Error::failed)?
                        }
                    };
                    image.encode(
                        &mut encoder,
                        &UnwrappedTile::new(input.rect(), unwrapped),
                        &totals,
                    )
                },
            );
            // An image's blocks come in order from one worker, so its last one ends it.
            let own = Arc::clone(&images);
            let ended = images[0].sink.store(blocks.flat_map(|blocks| blocks), status).flat_map(
                move |(layer, rect)| {
                    let at = own.partition_point(|image| image.sink.first_layer <= layer) - 1;
                    let (sink, corner) = (&own[at].sink, Shape::new(rect.bottom, rect.right));
                    let is_last = layer + 1 == sink.first_layer + sink.rasters.layers.len()
                        && corner == sink.rasters.size;
                    is_last.then(|| queue_place(at))
                },
            );
            discard(ended.report(&flow, &window, 1))
        });
        Ok(finished?.totals)
    }
}

fn queue_place(image: usize) -> Rect {
    Rect::pixel(image, 0)
}

mod blocks;
mod image;

use std::collections::HashMap;
use std::sync::Arc;

use swathflow_kernels::unwrap::{GROW_BYTES, Merger};
use swathflow_kernels::{Device, InstructionSet};
use swathflow_tiles::prelude::*;

pub use image::{PixelCounts, WrappedImage};

use crate::options::UnwrapMethod;
use crate::unwrap::{UnwrappedTile, Unwrapping};
use blocks::{BlockSplit, InBlocks};

#[derive(Clone, Copy, Debug)]
enum Split {
    /// Many images side by side, each whole on one worker, and so many at once.
    Whole { at_once: usize },
    /// One image at a time, in blocks over all workers.
    Blocks(BlockSplit),
}

/// The pass that unwraps any number of images into the layers [`UNWRAPPED`](crate::layers::UNWRAPPED) and
/// [`COMPONENTS`](crate::layers::COMPONENTS).
#[derive(Clone, Copy, Debug)]
pub struct UnwrappingPass {
    /// The independent looks behind the coherence, if they are known.
    pub looks: Option<f32>,
    /// The metres of height in one cycle, to write the layer [`HEIGHT`](crate::layers::HEIGHT) too.
    pub height_of_ambiguity: Option<f32>,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
    method: UnwrapMethod,
    split: Split,
    cache: usize,
}

impl UnwrappingPass {
    /// Lists the splits from the fastest to the smallest, for images with these extents and
    /// [extra caches](WrappedImage::extra_cache). There are none without an image.
    pub fn splits(
        images: &[(Extent, usize)],
        method: UnwrapMethod,
        budget: &Budget,
    ) -> Vec<(Self, Footprint)> {
        let sizes = || images.iter().map(|(extent, _)| extent.size());
        let Some(largest) = sizes().max_by_key(|size| size.area()) else { return Vec::new() };
        let (workers, peers, pixels) = (budget.workers, budget.peers(), largest.area());
        // For each pixel: the input as it is read, or later the input, the blocks and the result.
        let pixel_bytes = if method == UnwrapMethod::Grow { 12 + GROW_BYTES } else { 36 };
        let each = pixels * pixel_bytes + sizes().map(Merger::bytes).max().unwrap_or(0);
        let whole = [2 * peers].into_iter().chain((1..=workers).rev()).map(|at_once| {
            let busy = at_once.min(images.len());
            let fixed = (each * busy.min(workers) + pixels * 8 * busy) * 9 / 8;
            let footprint =
                Footprint { fixed, cache: (4 + 4 * workers) << 20, ..Footprint::default() };
            (Split::Whole { at_once }, footprint)
        });
        let choices = [(true, 2 * peers, 1), (false, 2 * peers, 1), (false, peers - 1, 1)];
        let choices = choices.into_iter().chain([1, 4, 16].map(|parts| (false, 0, parts)));
        let in_blocks = choices.filter_map(|(keeps_blocks, spare, parts)| {
            let split = BlockSplit { keeps_blocks, spare, parts };
            let footprints = images.iter().map(|(extent, extra)| {
                let own = blocks::footprint(extent, split, workers);
                Footprint { cache: own.cache + workers * extra, ..own }
            });
            Some((Split::Blocks(split), footprints.max_by_key(|it| budget.needed(it))?))
        });
        // Whole images need no exchange, and are best when there are enough of them for the workers.
        let blocks = Unwrapping::new(largest).blocks().ids().len();
        let side_by_side = blocks <= 8 * peers && images.len() >= peers.min(blocks);
        let splits: Vec<_> = match method {
            UnwrapMethod::Grow => whole.collect(),
            UnwrapMethod::Merge => whole.take(side_by_side.into()).chain(in_blocks).collect(),
        };
        let pass = |(split, footprint): (_, Footprint)| {
            let (looks, height_of_ambiguity, simd) = Default::default();
            (
                Self { looks, height_of_ambiguity, simd, method, split, cache: footprint.cache },
                footprint,
            )
        };
        splits.into_iter().map(pass).collect()
    }

    /// Returns how many images are in work at once, if each is whole on one worker.
    pub fn whole_images_at_once(&self) -> Option<usize> {
        if let Split::Whole { at_once } = self.split { Some(at_once) } else { None }
    }

    /// Unwraps `images`, and returns the counts of each. Regions are grown on `device`.
    ///
    /// # Errors
    ///
    /// Fails if an image is blank and may not be, or if a source, the device or the sink fails.
    pub fn run(
        self,
        executor: &mut impl Executor,
        images: Vec<WrappedImage>,
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Vec<PixelCounts>> {
        match self.split {
            _ if images.is_empty() => Ok(Vec::new()),
            Split::Whole { at_once } => {
                self.run_whole(executor, images.into(), at_once, sink, device)
            }
            Split::Blocks(split) => {
                let Self { looks, simd, height_of_ambiguity, cache, .. } = self;
                let in_blocks = |image: WrappedImage| {
                    let settings = Unwrapping { size: image.extent.size(), looks, simd };
                    let (sink, shelves) = (Arc::clone(&sink), Arc::default());
                    InBlocks { image, settings, split, height_of_ambiguity, sink, shelves }
                        .run(executor, cache)
                };
                images.into_iter().map(in_blocks).collect()
            }
        }
    }

    fn run_whole(
        self,
        executor: &mut impl Executor,
        images: Arc<[WrappedImage]>,
        at_once: usize,
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Vec<PixelCounts>> {
        // Flow control knows only tiles, so each image stands in as one row of a column.
        let queue = Grid::new(Shape::new(images.len(), 1), Shape::square(1));
        let (window, all) =
            (Window::new(&queue, &queue, at_once - 1, |rect| rect), Arc::clone(&images));
        let output = executor.dataflow_to_end("unwrapping", self.cache, move |scope, status| {
            let ends =
                images.iter().enumerate().map(|(row, it)| (it.index, (row, it.extent.size())));
            let ends = HashMap::<_, _>::from_iter(ends);
            let (images, device, totals) =
                (Arc::clone(&images), Arc::clone(&device), status.clone());
            let (flow, mut merger) =
                (Flow::new(&queue, status), Merger::new(self.simd, self.looks));
            let layers =
                read_tiles(scope, &queue, &flow, status, Ok).work("Unwrap", status, move |place| {
                    let image = &images[place.top];
                    let input = image.source.read(Rect::whole(image.extent.size()))?;
                    image.check_has_data(image.count_valid(&input, &totals))?;
                    let unwrapped = match self.method {
                        UnwrapMethod::Merge => merger.unwrap(input.plane_view(0)),
                        UnwrapMethod::Grow => {
                            device.grow(&mut merger, input.plane_view(0)).map_err(Error::failed)?
                        }
                    };
                    let tile = UnwrappedTile::new(input.rect(), unwrapped);
                    Ok(image.layers(tile, self.height_of_ambiguity, &totals))
                });
            // A layer's blocks come in order from one worker, so the one in the far corner ends it.
            let ended = sink.write(layers, &sink.blocks(), status).flat_map(move |block| {
                let (row, size) = ends[&block.layer.index];
                (Shape::new(block.rect.bottom, block.rect.right) == size)
                    .then(|| Rect::pixel(row, 0))
            });
            discard::<_, ()>(ended.report(&flow, &window, sink.layer_count()))
        })?;
        Ok(all.iter().map(|image| image.counts(&output.totals)).collect())
    }
}

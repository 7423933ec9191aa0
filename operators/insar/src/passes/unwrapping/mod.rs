mod blocks;
mod holder;
mod image;
mod reader;
mod schedule;
mod splits;
mod turns;

use std::sync::Arc;

use swathflow_kernels::unwrap::Merger;
use swathflow_kernels::{Device, InstructionSet};
use swathflow_tiles::Totals;
use swathflow_tiles::prelude::*;

pub use image::{PixelCounts, UnwrappedLayers, WrappedImage};

use crate::options::UnwrapMethod;
use blocks::InBlocks;
use reader::ImageReader;
use splits::Split;

/// The pass that unwraps any number of images into the layers [`UNWRAPPED`](crate::layers::UNWRAPPED) and
/// [`COMPONENTS`](crate::layers::COMPONENTS).
///
/// Whoever is free takes the next blocks or, to grow regions, the next image. It reads them with their halo and stores
/// their results, so only summaries pass between workers.
#[derive(Clone, Copy, Debug)]
pub struct UnwrappingPass {
    /// The independent looks behind the coherence, if they are known.
    pub looks: Option<f32>,
    /// The choice of the layers.
    pub layers: UnwrappedLayers,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
    split: Split,
    cache: usize,
}

impl UnwrappingPass {
    /// Lists the splits for `images`, from the fastest to the smallest. There are none without an image.
    pub fn splits(
        images: &[WrappedImage],
        method: UnwrapMethod,
        budget: &Budget,
    ) -> Vec<(Self, Footprint)> {
        let splits = match method {
            _ if images.is_empty() => Vec::new(),
            UnwrapMethod::Grow => splits::whole(images, budget),
            UnwrapMethod::Merge => splits::in_blocks(images, budget),
        };
        let pass = |(split, footprint): (_, Footprint)| {
            let (looks, layers, simd) = Default::default();
            (Self { looks, layers, simd, split, cache: footprint.cache }, footprint)
        };
        splits.into_iter().map(pass).collect()
    }

    /// Returns how many images each process has in work at once, if each is whole on one worker.
    pub fn whole_images_at_once(&self) -> Option<usize> {
        if let Split::Whole { workers } = self.split { Some(workers) } else { None }
    }

    /// Unwraps `images`, and returns the counts of each. Regions are grown on `device`.
    ///
    /// # Errors
    ///
    /// Fails if an image is blank and may not be, or if a source, the device or the sink fails.
    pub fn run(
        self,
        executor: &mut impl Executor,
        images: &[WrappedImage],
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Vec<PixelCounts>> {
        // Neighbours then share most of their dates.
        let mut sorted = images.to_vec();
        sorted.sort_by_key(|image| image.linked_dates().map(|(first, second)| (second, first)));
        let totals = match self.split {
            _ if images.is_empty() => Totals::new(),
            Split::Whole { workers } => {
                self.grow(executor, sorted.into(), workers, sink, device)?
            }
            Split::Blocks(schedule, room) => {
                let Self { looks, layers, simd, cache, .. } = self;
                let (units, images) = (Arc::<[_]>::from(schedule.units(&sorted)), sorted.into());
                let dispatcher = executor.dispatcher(&Workload::queue(units.len()))?;
                let own = InBlocks { images, units, dispatcher, room, looks, simd, layers, sink };
                executor
                    .dataflow_to_end("unwrapping", cache, move |scope, status| {
                        own.build(scope, status)
                    })?
                    .totals
            }
        };
        Ok(images.iter().map(|image| image.counts(&totals)).collect())
    }

    fn grow(
        self,
        executor: &mut impl Executor,
        images: Arc<[WrappedImage]>,
        workers: usize,
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Totals> {
        let dispatcher =
            executor.dispatcher(&Workload { workers, ..Workload::queue(images.len()) })?;
        let output = executor.dataflow_to_end("unwrapping", self.cache, move |scope, status| {
            let (numbers, dispatch) = Dispatch::new(scope, &dispatcher, 1, status);
            let (images, device, totals) =
                (Arc::clone(&images), Arc::clone(&device), status.clone());
            let mut reader = ImageReader::new(Arc::clone(&images));
            let mut merger = Merger::new(self.simd, self.looks);
            let results = numbers.work("Unwrap", status, move |Rect { top: at, .. }| {
                let (image, rect) = (&images[at], Rect::whole(images[at].extent.size()));
                let input = reader.read(at, &(at..at + 1), rect)?;
                image.check_has_data(image.count_valid(input.plane_view(0), &totals))?;
                let grown = device.grow(&mut merger, input.plane_view(0)).map_err(Error::failed)?;
                Ok((rect, image.layers(rect, grown, self.layers, &totals)?))
            });
            turns::store(results, &*sink, status, move || dispatch.release_one())
        });
        Ok(output?.totals)
    }
}

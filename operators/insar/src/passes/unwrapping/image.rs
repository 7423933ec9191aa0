use std::f32::consts::TAU;

use swathflow_kernels::groups::coarsen_phase;
use swathflow_kernels::stack::is_data;
use swathflow_kernels::unwrap::{IfgSample, Unwrapped};
use swathflow_tiles::Totals;
use swathflow_tiles::ndarray::{Array2, ArrayView2};
use swathflow_tiles::prelude::*;

use crate::layers::{self, pair_index};

/// One image to unwrap.
#[derive(Clone)]
pub struct WrappedImage {
    /// The index of its layers.
    pub index: usize,
    /// The size, and the blocks in which it is stored.
    pub extent: Extent,
    pub(super) pixels: Pixels,
}

/// The origin of an image's wrapped phase and coherence.
#[derive(Clone)]
pub(super) enum Pixels {
    Own { source: Source<Tile<IfgSample>>, if_blank: Option<Error> },
    Linked(LinkedPair),
}

/// A layer that several pairs read, with its source.
pub(super) type SharedLayer<P> = (LayerId, Source<Array2<P>>);

/// The layers from which the interferogram of two linked dates is formed.
#[derive(Clone)]
pub(super) struct LinkedPair {
    pub dates: (usize, usize),
    pub phases: [SharedLayer<u16>; 2],
    pub groups: [SharedLayer<u16>; 2],
    pub coherence: SharedLayer<f32>,
}

/// The layers that are made of each image, beside its components.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnwrappedLayers {
    /// Whether [`COARSE_PHASE`](layers::COARSE_PHASE) takes the place of [`UNWRAPPED`](layers::UNWRAPPED),
    /// which suits only [pairs of linked dates](WrappedImage::of_linked).
    pub is_coarse: bool,
    /// The metres of height in one cycle, to write the layer [`HEIGHT`](layers::HEIGHT) too.
    pub height_of_ambiguity: Option<f32>,
}

impl WrappedImage {
    /// Linked noise has about the coherence of noise at so many looks.
    pub const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

    /// Describes an image that `source` reads. With `if_blank`, that is the error if it has no data.
    pub fn new(
        index: usize,
        extent: Extent,
        source: Source<Tile<IfgSample>>,
        if_blank: Option<Error>,
    ) -> Self {
        Self { index, extent, pixels: Pixels::Own { source, if_blank } }
    }

    /// Describes the interferogram of a `pair` of linked dates, which is formed from the layers of grouping
    /// in `store` as it is read. It has data only where the two dates are of one group.
    pub fn of_linked(
        store: &impl LayerStore,
        pair: (usize, usize),
        ministack: usize,
        extent: Extent,
    ) -> Self {
        let [phases, groups] = [layers::PHASE, layers::GROUPS]
            .map(|id| [pair.0, pair.1].map(|date| (id.at(date), store.plane(id.at(date)))));
        // The coherence is from the later date's ministack, so that no later ministack changes a pair.
        let coherence = layers::GROUPED_COHERENCE.at(pair.1 / ministack);
        let coherence = (coherence, store.plane(coherence));
        let pixels = Pixels::Linked(LinkedPair { dates: pair, phases, groups, coherence });
        Self { index: pair_index(pair), extent, pixels }
    }

    /// Returns the earlier and the later date, if it is a pair of linked dates.
    pub fn linked_dates(&self) -> Option<(usize, usize)> {
        if let Pixels::Linked(pair) = &self.pixels { Some(pair.dates) } else { None }
    }

    /// Names the total of its pixels of one `kind`.
    fn total(&self, kind: &str) -> String {
        format!("{kind} pixels of image {}", self.index)
    }

    pub(super) fn counts(&self, totals: &Totals) -> PixelCounts {
        let [valid, trusted] =
            [VALID, TRUSTED].map(|kind| totals.get(&self.total(kind)).map_or(0, |it| *it));
        PixelCounts { valid, trusted }
    }

    /// Tells whether any of `samples` is data, and adds those that are to the totals.
    pub(super) fn count_valid(&self, samples: ArrayView2<IfgSample>, status: &Status) -> bool {
        let valid = samples.fold(0, |count, sample| count + u64::from(is_data(sample.value)));
        status.count(&self.total(VALID), valid);
        valid > 0
    }

    /// Names the `wanted` layers of the unwrapped pixels `rect`, and adds the trusted ones to the totals.
    pub(super) fn layers(
        &self,
        rect: Rect,
        Unwrapped { phase, components }: Unwrapped,
        wanted: UnwrappedLayers,
        status: &Status,
    ) -> Result<Layers> {
        let trusted = components.fold(0, |count, &label| count + u64::from(label > 0));
        status.count(&self.total(TRUSTED), trusted);
        let to_heights = |metres| Tile::from_plane(rect, &phase * (metres / TAU));
        let heights = wanted.height_of_ambiguity.map(to_heights);
        let all = Layers::default().with_any(layers::HEIGHT.at(self.index), heights);
        let all = if wanted.is_coarse {
            let Some(coarse) = coarsen_phase(phase.view()) else {
                bail!(
                    "the unwrapped phase of a pair passes 16,000 cycles; is the stack flattened?"
                );
            };
            all.with(layers::COARSE_PHASE.at(self.index), Tile::from_plane(rect, coarse))
        } else {
            all.with(layers::UNWRAPPED.at(self.index), Tile::from_plane(rect, phase))
        };
        Ok(all.with(layers::COMPONENTS.at(self.index), Tile::from_plane(rect, components)))
    }

    /// Fails if the image must have data, unless it `has_data`.
    pub(super) fn check_has_data(&self, has_data: bool) -> Result<()> {
        match &self.pixels {
            Pixels::Own { if_blank: Some(error), .. } if !has_data => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

const VALID: &str = "valid";
const TRUSTED: &str = "trusted";

/// The numbers of one unwrapped image's pixels.
#[derive(Clone, Copy, Debug)]
pub struct PixelCounts {
    /// The pixels with data.
    pub valid: u64,
    /// The pixels in a connected component.
    pub trusted: u64,
}

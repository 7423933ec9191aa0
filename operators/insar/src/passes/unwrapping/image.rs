use std::f32::consts::TAU;

use swathflow_kernels::groups::{Membership, form_linked_pair};
use swathflow_kernels::stack::is_data;
use swathflow_kernels::unwrap::IfgSample;
use swathflow_tiles::Totals;
use swathflow_tiles::prelude::*;

use crate::layers::{self, pair_index};
use crate::unwrap::UnwrappedTile;

/// One image to unwrap.
#[derive(Clone)]
pub struct WrappedImage {
    /// The index of its layers.
    pub index: usize,
    /// The size, and the blocks in which it is stored.
    pub extent: Extent,
    /// The wrapped phase and its coherence.
    pub source: Source<Tile<IfgSample>>,
    /// The bytes that a reader decodes beyond the blocks of a window.
    pub extra_cache: usize,
    /// The error if the image has no data, unless it may have none.
    pub if_blank: Option<Error>,
}

impl WrappedImage {
    /// Linked noise has about the coherence of noise at so many looks.
    pub const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

    /// Describes the interferogram of a `pair` of linked dates, which is formed from the layers of `store`
    /// as it is read. It has data only where the two dates are of one group.
    pub fn of_linked(
        store: &impl LayerStore,
        pair: (usize, usize),
        ministack: usize,
        extent: Extent,
    ) -> Self {
        let linked = [pair.0, pair.1].map(|date| store.plane(layers::LINKED.at(date)));
        let groups = [pair.0, pair.1].map(|date| store.plane(layers::GROUPS.at(date)));
        // The coherence is from the later date's ministack, so that no later ministack changes a pair.
        let coherence = store.plane(layers::GROUPED_COHERENCE.at(pair.1 / ministack));
        let source = Source::new(move || {
            let [mut first, mut second] = linked.each_ref().map(Source::reader);
            let mut groups =
                groups.each_ref().map(|all| all.map(|it| it.mapv(Membership)).reader());
            let mut coherence = coherence.reader();
            Ok(move |rect| {
                let (linked, groups) =
                    ([first(rect)?, second(rect)?], [groups[0](rect)?, groups[1](rect)?]);
                let (linked, groups) =
                    (linked.each_ref().map(|it| it.view()), groups.each_ref().map(|it| it.view()));
                Ok(Tile::from_plane(
                    rect,
                    form_linked_pair(linked, groups, coherence(rect)?.view()),
                ))
            })
        });
        Self { index: pair_index(pair), extent, source, extra_cache: 0, if_blank: None }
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

    /// Returns the number of pixels with data in `tile`, which it adds to the totals.
    pub(super) fn count_valid(&self, tile: &Tile<IfgSample>, status: &Status) -> u64 {
        let valid = tile.lines().flatten().filter(|sample| is_data(sample.value)).count() as u64;
        status.count(&self.total(VALID), valid);
        valid
    }

    /// Names the layers of one unwrapped `tile`, whose trusted pixels it adds to the totals.
    pub(super) fn layers(
        &self,
        tile: UnwrappedTile,
        height_of_ambiguity: Option<f32>,
        status: &Status,
    ) -> Layers {
        let trusted = tile.components.view().fold(0, |count, &label| count + u64::from(label > 0));
        status.count(&self.total(TRUSTED), trusted);
        let to_heights = |metres| Tile::new(tile.phase.rect(), &tile.phase.view() * (metres / TAU));
        Layers::default()
            .with_any(layers::HEIGHT.at(self.index), height_of_ambiguity.map(to_heights))
            .with(layers::UNWRAPPED.at(self.index), tile.phase)
            .with(layers::COMPONENTS.at(self.index), tile.components)
    }

    pub(super) fn check_has_data(&self, valid: u64) -> Result<()> {
        self.if_blank.clone().filter(|_| valid == 0).map_or(Ok(()), Err)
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

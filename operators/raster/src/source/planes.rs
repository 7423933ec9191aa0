//! The bands of one window as they were read, with their masks.

use swathflow_tiles::{ImageTile, Samples, with_samples};

use crate::prelude::*;

/// Bands with a mask each, which is `None` where all is valid.
pub(super) struct Planes {
    pub samples: Samples,
    pub masks: Vec<Option<Tile<u8>>>,
    /// The patches of zeros that are not masked yet.
    pub zeros: Option<Array2<bool>>,
}

impl Planes {
    pub fn band(&self, band: usize) -> ImageTile {
        ImageTile { samples: self.samples.plane(band), mask: self.masks[band].clone() }
    }

    /// Masks the `dropped` pixels of every band, and returns whether there are any.
    pub fn drop_in_all_bands(&mut self, dropped: &Array2<bool>) -> bool {
        self.drop_in(0..self.masks.len(), dropped)
    }

    /// Masks the `dropped` pixels of `bands`, and returns whether there are any.
    pub fn drop_in(&mut self, bands: std::ops::Range<usize>, dropped: &Array2<bool>) -> bool {
        let has_any = dropped.iter().any(|&it| it);
        if has_any {
            let rect = with_samples!(&self.samples, tile => tile.rect());
            let kept = Tile::from_plane(rect, dropped.mapv(|it| u8::from(!it)));
            for mask in &mut self.masks[bands] {
                *mask = all_valid([mask.take(), Some(kept.clone())]);
            }
        }
        has_any
    }
}

/// Combines `masks` of 0 and 1 into one that is valid where all are.
pub(super) fn all_valid(masks: impl IntoIterator<Item = Option<Tile<u8>>>) -> Option<Tile<u8>> {
    let masks = masks.into_iter().flatten();
    masks.reduce(|one, other| Tile::new(one.rect(), &one.view() & &other.view()))
}

/// Widens a sample of any real type.
pub(super) fn widened(value: impl Into<f64>) -> f64 {
    value.into()
}

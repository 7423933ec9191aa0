use ndarray::ArrayView2;
use swathflow_geometry::Rect;

use crate::{Placed, Tile};

/// A tile of real values, in the type that they were stored in.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant is named after its type")]
pub enum Samples {
    U8(Tile<u8>),
    U16(Tile<u16>),
    I16(Tile<i16>),
    F32(Tile<f32>),
    F64(Tile<f64>),
}

/// Evaluates `$body` with `$tile` bound to the typed tile within a [`Samples`].
#[macro_export]
macro_rules! with_samples {
    ($samples:expr, $tile:ident => $body:expr) => {
        match $samples {
            $crate::Samples::U8($tile) => $body,
            $crate::Samples::U16($tile) => $body,
            $crate::Samples::I16($tile) => $body,
            $crate::Samples::F32($tile) => $body,
            $crate::Samples::F64($tile) => $body,
        }
    };
}

/// A tile of an image of any real type, with its no-data mask.
///
/// A pixel is no data where the mask is 0, and where any band is not finite.
#[derive(Clone, Debug)]
pub struct ImageTile {
    /// One plane for each band.
    pub samples: Samples,
    /// One plane over the same rectangle.
    pub mask: Option<Tile<u8>>,
}

impl ImageTile {
    /// The number of bands.
    pub fn bands(&self) -> usize {
        with_samples!(&self.samples, tile => tile.planes())
    }

    /// The mask's pixels.
    pub fn mask_view(&self) -> Option<ArrayView2<'_, u8>> {
        self.mask.as_ref().map(|mask| mask.plane_view(0))
    }
}

impl Placed for ImageTile {
    fn rect(&self) -> Rect {
        with_samples!(&self.samples, tile => tile.rect())
    }
}

macro_rules! unmasked {
    ($($variant:ident $sample:ty),*) => {$(
        impl From<Tile<$sample>> for ImageTile {
            fn from(tile: Tile<$sample>) -> Self {
                Self { samples: Samples::$variant(tile), mask: None }
            }
        }
    )*};
}

unmasked!(U8 u8, U16 u16, I16 i16, F32 f32, F64 f64);

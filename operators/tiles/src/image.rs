use ndarray::{Array3, ArrayView2};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use crate::{Placed, Sample, Tile};

/// A tile of real values, in the type that they were stored in.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl Samples {
    /// Returns one plane, sharing its pixels.
    pub fn plane(&self, plane: usize) -> Self {
        with_samples!(self, tile => ImageTile::from(tile.plane(plane)).samples)
    }

    /// Converts the values to `f64`, by (plane, row, column).
    pub fn to_f64(&self) -> Array3<f64> {
        with_samples!(self, tile => tile.view().mapv(Into::into))
    }

    /// Concatenates the planes of `parts`, in a type that holds all their values.
    ///
    /// # Panics
    ///
    /// Panics if `parts` is empty. All must cover the same rectangle.
    pub fn stack(parts: &[Self]) -> Self {
        fn widen(value: impl Into<f64>) -> f64 {
            value.into()
        }
        fn stack_as<P: Sample>(parts: &[Samples], convert: impl Fn(f64) -> P) -> Tile<P> {
            let (rect, mut values) = (with_samples!(&parts[0], tile => tile.rect()), Vec::new());
            for part in parts {
                with_samples!(part, tile => tile.lines().for_each(|line| values.extend(line.iter().map(|&value| convert(widen(value))))));
            }
            let dim = (values.len() / rect.area(), rect.shape().rows, rect.shape().cols);
            let pixels = Array3::from_shape_vec(dim, values);
            Tile::new(rect, pixels.expect("the parts cover one rectangle"))
        }
        if parts.iter().all(|part| matches!(part, Self::U8(_))) {
            Self::U8(stack_as(parts, |value| value as u8))
        } else if parts.iter().all(|part| matches!(part, Self::U8(_) | Self::U16(_))) {
            Self::U16(stack_as(parts, |value| value as u16))
        } else if parts.iter().any(|part| matches!(part, Self::F64(_))) {
            Self::F64(stack_as(parts, |value| value))
        } else {
            Self::F32(stack_as(parts, |value| value as f32))
        }
    }
}

/// A tile of an image of any real type, with its no-data mask.
///
/// All bands are no data where the mask is 0. So is any one value that is not finite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageTile {
    /// The values, with one plane for each band.
    pub samples: Samples,
    /// The mask, if there is one: a single plane over the same rectangle, 0 for no data.
    pub mask: Option<Tile<u8>>,
}

impl ImageTile {
    /// Returns the number of bands.
    pub fn bands(&self) -> usize {
        with_samples!(&self.samples, tile => tile.planes())
    }

    /// Returns the bytes of its values, and of a mask.
    pub fn bytes(&self) -> usize {
        let sample =
            with_samples!(&self.samples, tile => tile.view().first().map_or(0, size_of_val));
        self.rect().area() * (self.bands() * sample + 1)
    }

    /// Returns the part within `rect` of the image, sharing its pixels, or `None` if there is none.
    pub fn crop(&self, rect: Rect) -> Option<Self> {
        let Self { samples, .. } = with_samples!(&self.samples, tile => tile.crop(rect)?.into());
        Some(Self { samples, mask: self.mask.as_ref().and_then(|mask| mask.crop(rect)) })
    }

    /// Converts the values to `f64`, by (band, row, column), with NaN where the mask is 0.
    pub fn to_f64(&self) -> Array3<f64> {
        self.masked(self.samples.to_f64(), f64::NAN)
    }

    /// Rounds the values to `f32`, by (band, row, column), with NaN where the mask is 0.
    pub fn to_f32(&self) -> Array3<f32> {
        fn narrow(value: impl Into<f64>) -> f32 {
            value.into() as f32
        }
        self.masked(with_samples!(&self.samples, tile => tile.view().mapv(narrow)), f32::NAN)
    }

    fn masked<P: Copy>(&self, mut values: Array3<P>, gap: P) -> Array3<P> {
        if let Some(mask) = self.mask_view() {
            values.zip_mut_with(&mask, |value, &valid| {
                *value = if valid == 0 { gap } else { *value }
            });
        }
        values
    }

    /// Returns the mask, by (row, column), if there is one.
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

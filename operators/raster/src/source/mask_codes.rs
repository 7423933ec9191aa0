//! The meaning of a mask's values.

use super::decoding::Decoding;
use super::image::Image;
use crate::prelude::*;

/// Fill, dilated cloud, cirrus, cloud and cloud shadow in Landsat Collection 2's `QA_PIXEL`.
const LANDSAT_UNUSABLE: u16 = 0b1_1111;
/// No data, defective, cloud shadow, cloud of medium and of high probability, and cirrus in Sentinel-2's `SCL`.
const SENTINEL_UNUSABLE: [f64; 6] = [0.0, 1.0, 3.0, 8.0, 9.0, 10.0];
const LAST_SENTINEL_CLASS: f64 = 11.0;

/// The values that a mask drops.
#[derive(Clone, Debug)]
pub(super) enum MaskRule {
    Classes(Vec<f64>),
    /// The values with any of these bits.
    Bits(u16),
}

impl MaskRule {
    /// Recognises a product's quality layer by its name and its values. Any other mask drops 0.
    pub fn by_default(image: &Image, dataset: &Dataset) -> Result<Self> {
        let stem = image.file.path.file_stem().unwrap_or_default().to_string_lossy();
        let names = format!("_{stem}_{}_", image.bands[0].name.as_deref().unwrap_or_default());
        let words = names.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let (is_landsat, is_sentinel) = (words.contains("_QA_PIXEL_"), words.contains("_SCL_"));
        if is_landsat || is_sentinel {
            let sample = image.stored(dataset).sample(image.bands[0].number)?;
            let highest = sample.values().fold(0.0, f64::max);
            // A plain mask that was made from such a layer often keeps its name.
            let is_binary = highest == 1.0 && sample.values().any(|it| it == 0.0);
            if is_landsat && image.decoding != Decoding::U8 && !is_binary {
                return Ok(Self::Bits(LANDSAT_UNUSABLE));
            }
            let has_classes = sample.values().any(|it| (2.0..=LAST_SENTINEL_CLASS).contains(&it));
            if is_sentinel && (has_classes || highest == 0.0) {
                return Ok(Self::Classes(SENTINEL_UNUSABLE.into()));
            }
        }
        Ok(Self::Classes(vec![0.0]))
    }

    pub fn contains(&self, value: f64) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(&value),
            Self::Bits(bits) => value as u16 & bits != 0,
        }
    }
}

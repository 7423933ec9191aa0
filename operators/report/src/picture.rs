//! Small pictures, as PNG files.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ndarray::ArrayView2;
use swathflow_tiles::Context;

/// A colour as red, green, blue and opacity.
pub type Colour = [u8; 4];

/// The colour of pixels without data, which is transparent.
pub const NO_DATA: Colour = [0; 4];

/// The colour of a segment's border.
pub const BORDER: Colour = [255, 255, 0, 255];

/// Returns the colour of `gradient` at `position`, which is clamped to 0 to 1. NaN gives [`NO_DATA`].
pub fn colour(gradient: colorous::Gradient, position: f64) -> Colour {
    let [red, green, blue] = gradient.eval_continuous(position.clamp(0.0, 1.0)).into_array();
    if position.is_nan() { NO_DATA } else { [red, green, blue, u8::MAX] }
}

/// Writes `pixels` (row, column) to `path` as a PNG file.
///
/// # Errors
///
/// Fails if the picture is empty, or the file cannot be written.
pub fn write(path: &Path, pixels: ArrayView2<Colour>) -> Result<(), String> {
    std::fs::write(path, encode(pixels)?).map_err(|cause| cause.to_string())
}

/// Encodes `pixels` (row, column) as a PNG file.
///
/// # Errors
///
/// Fails if the picture is empty.
pub fn encode(pixels: ArrayView2<Colour>) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, pixels.ncols() as u32, pixels.nrows() as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let pixels: Vec<_> = pixels.iter().copied().collect();
    let write = |mut writer: png::Writer<_>| writer.write_image_data(pixels.as_flattened());
    encoder.write_header().and_then(write).map_err(|cause| cause.to_string())?;
    Ok(bytes)
}

/// Encodes `pixels` (row, column) as an address that holds them.
pub(crate) fn inline(pixels: ArrayView2<Colour>) -> swathflow_tiles::Result<String> {
    let png = encode(pixels).context(|| "cannot draw the report")?;
    Ok(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png)))
}

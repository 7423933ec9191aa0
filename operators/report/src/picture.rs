//! Small pictures, as PNG files.

use std::path::Path;

use ndarray::ArrayView2;

/// Red, green, blue and opacity.
pub type Colour = [u8; 4];

/// Transparent.
pub const NO_DATA: Colour = [0; 4];

/// The border of a segment.
pub const BORDER: Colour = [255, 255, 0, 255];

/// The colour at `position`, from 0 to 1. NaN is no data.
pub fn colour(gradient: colorous::Gradient, position: f64) -> Colour {
    let [red, green, blue] = gradient.eval_continuous(position.clamp(0.0, 1.0)).into_array();
    if position.is_nan() { NO_DATA } else { [red, green, blue, u8::MAX] }
}

/// Writes `pixels` to `path`.
pub fn write(path: &Path, pixels: ArrayView2<Colour>) -> Result<(), String> {
    std::fs::write(path, encode(pixels)?).map_err(|cause| cause.to_string())
}

/// The bytes of a PNG file.
pub fn encode(pixels: ArrayView2<Colour>) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, pixels.ncols() as u32, pixels.nrows() as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let pixels: Vec<_> = pixels.iter().copied().collect();
    encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(pixels.as_flattened()))
        .map_err(|cause| cause.to_string())?;
    Ok(bytes)
}

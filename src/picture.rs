//! Small pictures, as PNG files.

use std::path::Path;

use ndarray::ArrayView2;

/// Red, green, blue and opacity.
pub type Colour = [u8; 4];

/// Transparent.
pub const NO_DATA: Colour = [0; 4];

/// The border of a segment.
pub const BORDER: Colour = [255, 255, 0, 255];

/// Writes `pixels` to `path`.
pub fn write(path: &Path, pixels: ArrayView2<Colour>) -> Result<(), String> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, pixels.ncols() as u32, pixels.nrows() as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let pixels: Vec<_> = pixels.iter().copied().collect();
    encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(pixels.as_flattened()))
        .map_err(|cause| cause.to_string())?;
    std::fs::write(path, bytes).map_err(|cause| cause.to_string())
}

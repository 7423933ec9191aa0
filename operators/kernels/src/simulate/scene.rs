use ndarray::{Array2, Array3};
use rand::RngExt;
use swathflow_geometry::{Rect, Shape};

use super::fields::{SPACING, fields};
use super::random::{Purpose, generator, normal};

/// An 8-bit image of fields with sharp edges, each of one colour under Gaussian noise.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// The whole image's size.
    pub size: Shape,
    /// The number of bands.
    pub bands: usize,
    /// The random seed of the fields and the noise.
    pub seed: u64,
}

impl Scene {
    /// Returns the pixels `rect`, by (band, row, column).
    pub fn pixels(&self, rect: Rect) -> Array3<u8> {
        let mut pixels = Array3::zeros((self.bands, rect.shape().rows, rect.shape().cols));
        for ((row, col), &field) in fields(self.seed, rect).indexed_iter() {
            let mut cover = generator(self.seed, Purpose::Cover, field);
            let mut noise = generator(self.seed, Purpose::Pixel, (rect.top + row, rect.left + col));
            let brightness = cover.random_range(70.0..180.0f32);
            for band in 0..self.bands {
                let colour = brightness + cover.random_range(-45.0..45.0f32);
                pixels[[band, row, col]] = (colour + 6.0 * normal(&mut noise)).round() as u8;
            }
        }
        pixels
    }

    /// Returns the true segmentation of `rect`, by (row, column): a label above 0 for each field.
    pub fn fields(&self, rect: Rect) -> Array2<u32> {
        let across = self.size.cols.div_ceil(SPACING) + 1;
        fields(self.seed, rect).mapv(|(row, col)| (1 + row * across + col) as u32)
    }
}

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
            let mut noise = generator(self.seed, Purpose::Pixel, (rect.top + row, rect.left + col));
            for (band, colour) in self.colour(field).enumerate() {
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

    /// Returns the class of one field in four, and 0 elsewhere, by (row, column). A field's class is the number, from
    /// 1, of the brightest of its first three bands.
    pub fn visits(&self, rect: Rect) -> Array2<u8> {
        fields(self.seed, rect).mapv(|field| {
            let brightest = self.colour(field).take(3).zip(1..).max_by(|a, b| a.0.total_cmp(&b.0));
            brightest.filter(|_| field.0 % 2 == 0 && field.1 % 2 == 0).map_or(0, |it| it.1)
        })
    }

    /// Returns a field's mean in each band.
    fn colour(&self, field: (usize, usize)) -> impl Iterator<Item = f32> {
        let mut cover = generator(self.seed, Purpose::Cover, field);
        let brightness = cover.random_range(70.0..180.0f32);
        (0..self.bands).map(move |_| brightness + cover.random_range(-45.0..45.0f32))
    }
}

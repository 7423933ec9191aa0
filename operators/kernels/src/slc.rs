use ndarray::{ArcArray2, Array2, s};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use crate::stack::is_data;

type Read<E> = Box<dyn FnMut(Rect) -> Result<Array2<Complex32>, E>>;

/// A single-look complex image that is read on demand, so that an estimator loads only the windows that it needs. `E`
/// is the error of a read.
pub struct Slc<E> {
    size: Shape,
    read: Read<E>,
}

impl<E> Slc<E> {
    /// Creates an image of `size`. `read` returns the samples of any rectangle within it, by (row, column).
    pub fn new(
        size: Shape,
        read: impl FnMut(Rect) -> Result<Array2<Complex32>, E> + 'static,
    ) -> Self {
        Self { size, read: Box::new(read) }
    }

    /// Wraps an image in memory, by (row, column).
    pub fn of(samples: impl Into<ArcArray2<Complex32>>) -> Self {
        let samples = samples.into();
        Self::new(Shape::from(samples.dim()), move |rect| {
            Ok(samples.slice(s![rect.rows(), rect.cols()]).as_standard_layout().into_owned())
        })
    }

    /// Returns the size in pixels.
    pub fn size(&self) -> Shape {
        self.size
    }

    /// Reads `rect`, with 0 for no data.
    pub(crate) fn read(&mut self, rect: Rect) -> Result<Array2<Complex32>, E> {
        Ok((self.read)(rect)?.mapv_into(or_zero))
    }
}

/// Returns `sample`, or 0 if it is no data.
#[inline(always)]
pub(crate) fn or_zero(sample: Complex32) -> Complex32 {
    if is_data(sample) { sample } else { Complex32::ZERO }
}

/// Scales `sample` to modulus 1, so that no bright target outweighs the rest. No data stays 0.
#[inline(always)]
pub(crate) fn unit(sample: Complex32) -> Complex32 {
    sample * sample.norm_sqr().max(f32::MIN_POSITIVE).sqrt().recip()
}

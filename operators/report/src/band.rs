//! Rasters to draw, and their thumbnails.

use ndarray::{Array2, s};
use swathflow_tiles::{Grid, Rect, Result, Shape, Source};

use crate::examples::{Example, VelocityMaps};

/// The longest edge of a thumbnail that fills the page's width, and of one that fills half, in pixels.
pub const LARGE: usize = 1000;
pub const SMALL: usize = 480;

/// One band of real values to draw, with NaN for no data.
#[derive(Clone)]
pub struct Band {
    /// The rows and columns of the whole band.
    pub size: Shape,
    /// The values of any rectangle, as (row, column).
    pub source: Source<Array2<f32>>,
}

impl Band {
    /// Subsamples the band to at most `edge` pixels a side, and multiplies it by `factor`.
    pub(crate) fn thumbnail(&self, edge: usize, factor: f32) -> Result<Thumbnail> {
        let mut read = self.source.reader();
        let step = self.size.rows.max(self.size.cols).div_ceil(edge);
        let mut values =
            Array2::zeros((self.size.rows.div_ceil(step), self.size.cols.div_ceil(step)));
        for rect in Grid::new(self.size, Shape::new(128, 2048)).rects() {
            let rows = rect.top.div_ceil(step)..rect.bottom.div_ceil(step);
            let cols = rect.left.div_ceil(step)..rect.right.div_ceil(step);
            if !rows.is_empty() && !cols.is_empty() {
                let sampled =
                    s![rows.start * step - rect.top..; step, cols.start * step - rect.left..; step];
                values.slice_mut(s![rows, cols]).assign(&read(rect)?.slice(sampled));
            }
        }
        Ok(Thumbnail { values: values * factor, step })
    }

    /// Reads the values at `pixels`, times `factor`.
    pub(crate) fn values_at(
        &self,
        pixels: impl Iterator<Item = (usize, usize)>,
        factor: f32,
    ) -> Result<Vec<f32>> {
        let mut read = self.source.reader();
        pixels.map(|(row, col)| Ok(read(Rect::pixel(row, col))?[(0, 0)] * factor)).collect()
    }
}

/// Every `step`th pixel of a raster.
pub struct Thumbnail {
    pub values: Array2<f32>,
    pub step: usize,
}

impl Thumbnail {
    /// Returns the quantiles at these thousandths, unless no pixel has data.
    pub fn quantiles<const N: usize>(&self, thousandths: [usize; N]) -> Option<[f32; N]> {
        let mut known = Vec::from_iter(self.values.iter().copied().filter(|it| it.is_finite()));
        let last = known.len().checked_sub(1)?;
        Some(thousandths.map(|rank| {
            *known.select_nth_unstable_by(last.min(rank * (last + 1) / 1000), f32::total_cmp).1
        }))
    }

    /// Chooses the pixels whose series are shown, from this velocity and two thumbnails of the same size.
    pub fn examples(&self, std: &Self, coherence: &Self) -> Vec<Example> {
        let [velocity, std, coherence] = [self, std, coherence].map(|map| map.values.view());
        let mut examples = VelocityMaps { velocity, std, coherence }.examples();
        for Example { pixel, .. } in &mut examples {
            *pixel = (pixel.0 * self.step, pixel.1 * self.step);
        }
        examples
    }

    /// Returns the largest magnitude, leaving out the lowest and the highest 0.5% of the values unless the rest are 0.
    pub fn robust_limit(&self) -> f32 {
        let [least, low, high, most] =
            self.quantiles([0, 5, 995, 1000]).unwrap_or_default().map(f32::abs);
        if low.max(high) > 0.0 { low.max(high) } else { least.max(most) }
    }
}

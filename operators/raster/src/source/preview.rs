//! Any part of a raster at any scale, for looking at, without reading much more than is shown.

use gdal::raster::ColorInterpretation;

use super::gaps::read_with_gaps;
use super::{Address, GeoGrid, RasterFile};
use crate::prelude::*;

/// The most pixels that are decoded for one picture.
const BUDGET: usize = 16 << 20;

/// An open raster.
pub struct Preview {
    /// The file's metadata.
    pub file: RasterFile,
    dataset: Dataset,
}

impl Preview {
    /// Opens `address`.
    ///
    /// # Errors
    ///
    /// Fails if the raster cannot be opened.
    pub fn open(address: Address) -> Result<Self> {
        RasterFile::open(address).map(|(file, dataset)| Self { file, dataset })
    }

    /// Returns the grid of the pixels.
    pub fn frame(&self) -> GeoGrid {
        GeoGrid::of(&self.file, &self.dataset)
    }

    /// Returns the band that is meant, from 1.
    pub fn usual_band(&self) -> usize {
        self.file.band()
    }

    /// Returns the tag `key`.
    pub fn tag(&self, key: &str) -> Option<String> {
        tag(&self.dataset, key)
    }

    /// Returns the bands for red, green and blue, from 1, if the raster has three.
    pub fn colour_bands(&self) -> Option<[usize; 3]> {
        use ColorInterpretation::{BlueBand, GreenBand, RedBand};
        let shown_as = |colour: ColorInterpretation| {
            let mut bands = self.dataset.rasterbands().flatten();
            bands.position(|it| it.color_interpretation() == colour).map(|at| at + 1)
        };
        match [RedBand, GreenBand, BlueBand].map(shown_as) {
            [Some(red), Some(green), Some(blue)] => Some([red, green, blue]),
            _ => (self.file.bands >= 3 && !self.file.sample_type.is_complex()).then_some([1, 2, 3]),
        }
    }

    /// Tells whether a picture of `window` at `size` is made from only some of the storage blocks.
    pub fn is_coarse(&self, window: Shape, size: Shape) -> bool {
        self.cells(window, size).area() > 1
    }

    /// Returns the cells that a picture is cut into, of which each shows one block.
    fn cells(&self, window: Shape, size: Shape) -> Shape {
        let block = self.file.block;
        let mut cells =
            Shape::new(window.rows.div_ceil(block.rows), window.cols.div_ceil(block.cols))
                .within(size);
        let overviews = self.dataset.rasterband(1).and_then(|band| band.overview_count());
        let has_overviews = overviews.is_ok_and(|count| count > 0);
        if has_overviews || cells.area() * block.area() <= BUDGET {
            return Shape::square(1);
        }
        while cells.area() > 4 && cells.area() * block.area() > BUDGET {
            cells = Shape::new(cells.rows.div_ceil(2), cells.cols.div_ceil(2));
        }
        cells
    }

    /// Reads the physical values of `band`, from 1, for `window` in `size` pixels. No data is NaN.
    ///
    /// # Errors
    ///
    /// Fails if the band does not exist, or cannot be read.
    pub fn sample(&self, band: usize, window: Rect, size: Shape) -> Result<Array2<Complex64>> {
        let (cells, mut values) = (self.cells(window.shape(), size), Array2::zeros(size.dim()));
        let part = Shape::new(size.rows.div_ceil(cells.rows), size.cols.div_ceil(cells.cols));
        let parts = Grid::new(size, part);
        let sampled = catch_gdal_errors(|| {
            let stored = self.dataset.rasterband(band)?;
            let Address { fill, scale, .. } = self.file.address;
            let (scale, offset) =
                (scale.or(stored.scale()).unwrap_or(1.0), stored.offset().unwrap_or(0.0));
            let physical = |it: Complex64| match fill.is_some_and(|fill| it == fill.into()) {
                true => f64::NAN.into(),
                false => it * scale + offset,
            };
            for part in parts.rects() {
                let row =
                    window.top + (part.top + part.bottom) * window.shape().rows / (2 * size.rows);
                let col =
                    window.left + (part.left + part.right) * window.shape().cols / (2 * size.cols);
                let block = Rect::pixel(row / self.file.block.rows, col / self.file.block.cols);
                let source =
                    block.times(self.file.block).intersect(&window).filter(|_| cells.area() > 1);
                let own =
                    read_with_gaps(&self.dataset, band, source.unwrap_or(window), part.shape())?;
                values.slice_mut(s![part.rows(), part.cols()]).assign(&own.mapv(physical));
            }
            Ok(values)
        });
        sampled.map_err(|cause| self.file.cannot_read(cause))
    }
}

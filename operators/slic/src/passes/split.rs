//! The division of the labelling pass into windows and units, and the memory that follows from it.

use swathflow_kernels::slic::{CellPixels, Survey};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Lookahead, slack};

use super::bands::{band_edges, tile_edges};
use super::image::{BLOCK, ImageSource};
use crate::settings::strip_rows;
use crate::{Parameters, Strategy, needs};

const READ_WINDOW: Shape = Shape::new(256, 1024);

/// The bytes that a pixel takes once it has a centre and until it has a label, in a scene with much texture.
const RUN_BYTES: f64 = 4.0;

#[derive(Clone)]
pub(super) struct Split {
    pub parameters: Parameters,
    /// The rectangles that are read.
    pub windows: Grid,
    pub tiles: Grid,
    /// The tiles or strips in which the labels come.
    pub units: Grid,
    spare: Spare,
}

/// The work in flight beyond what must be.
#[derive(Clone, Copy)]
pub(super) enum Spare {
    /// So many units, which keep the workers busy.
    Units(usize),
    /// So many rows of pixels, which keep all bands busy while their messages are on the way.
    Rows(usize),
}

impl Split {
    /// Creates the split that reads each block of the image in `parts`.
    pub fn new(
        image: &ImageSource,
        parameters: Parameters,
        tiles: &Grid,
        (parts, spare): (usize, Spare),
    ) -> Self {
        // A window of many bands need not be wide to be worth reading.
        let wanted = Shape::new(READ_WINDOW.rows, READ_WINDOW.cols / image.bands.div_ceil(16));
        let windows = image.extent.windows(wanted, parts).placed_like(tiles);
        let units = parameters.strategy.units(tiles, parameters.step as usize);
        Self { parameters, windows, tiles: tiles.clone(), units, spare }
    }

    /// Returns the split with one band of columns for each process, in proportion to its speed, if the image is
    /// wide enough.
    ///
    /// Bands end at storage blocks, so each process reads and stores its own. A striped image is still read
    /// in whole strips, by all workers in turn.
    pub fn in_bands(&self, extent: &Extent, speeds: &[f64]) -> Self {
        let step = self.parameters.step as usize;
        let is_seamless = self.parameters.strategy == Strategy::Seamless;
        let unit = match is_seamless {
            true => (strip_rows(step) + step).next_multiple_of(BLOCK.cols),
            false => self.tiles.tile().cols,
        };
        let Some(edges) = band_edges(extent.size().cols, unit, speeds) else { return self.clone() };
        let mut tiles = self.tiles.clone().in_bands(&edges);
        if is_seamless {
            let widest = self.units.tile().cols.max(2 * strip_rows(step));
            tiles = tiles.with_columns(&tile_edges(&edges, step, widest));
        }
        let windows = match extent.striped {
            true => Grid::of_crop(extent.crop, self.windows.tile()),
            false => self.windows.clone().cut_into_bands(&edges),
        };
        let units = self.parameters.strategy.units(&tiles, step);
        Self { windows, tiles, units, ..*self }
    }

    /// Returns the number of units in work beyond those that must be.
    fn spare(&self) -> usize {
        match self.spare {
            Spare::Units(count) => count,
            Spare::Rows(rows) => rows.div_ceil(self.units.tile().rows) * self.units.shape().cols,
        }
    }

    /// Returns the split without the rows above `row`.
    pub fn starting_at(&self, row: usize) -> Self {
        let [windows, tiles, units] =
            [&self.windows, &self.tiles, &self.units].map(|grid| grid.clone().from_row(row));
        Self { windows, tiles, units, ..*self }
    }

    pub fn rounds(&self) -> usize {
        self.parameters.strategy.rounds(self.parameters.iterations as usize)
    }

    /// Returns the pixels that the labels of `rect` depend on.
    fn needs(&self, rect: Rect) -> Rect {
        match self.parameters.strategy {
            Strategy::Seamless => self.clustering_needs(needs::connect(&self.units, rect)),
            _ => needs::tile_bound(&self.units, self.rounds(), rect),
        }
    }

    fn clustering_needs(&self, rect: Rect) -> Rect {
        needs::cluster(&self.units, self.parameters.iterations as usize, rect)
    }

    /// Returns how far reading may run ahead of the strips that are clustered, for the seamless strategy.
    pub fn clustered(&self) -> Option<Lookahead<'_, impl Fn(Rect) -> Rect>> {
        let needs = |rect| self.clustering_needs(rect);
        (self.parameters.strategy == Strategy::Seamless)
            .then(|| Lookahead::new(&self.windows, &self.units, self.spare(), needs))
    }

    /// Returns how far reading may run ahead of the labels.
    pub fn labelled(&self) -> Window {
        Window::new(&self.windows, &self.units, self.spare(), |rect| self.needs(rect))
    }

    /// Returns how far reading may run ahead of the `blocks` that are stored.
    pub fn stored<'a>(&'a self, blocks: &'a Grid) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        let slack = match self.spare {
            Spare::Units(count) => slack(blocks, &self.units, count),
            // Connectivity has as many rounds of messages again as clustering.
            Spare::Rows(rows) => (2 * rows).div_ceil(blocks.tile().rows) * blocks.shape().cols,
        };
        Lookahead::new(&self.windows, blocks, slack, |rect| self.needs(rect))
    }

    /// Estimates the memory, for pixels of `colour_bytes` once they are converted.
    pub fn footprint(&self, image: &ImageSource, colour_bytes: usize, workers: usize) -> Footprint {
        let (size, bands) = (image.extent.size(), image.bands);
        let step = self.parameters.step as usize;
        let [cell, unit, window] = [Shape::square(step), self.units.tile(), self.windows.tile()]
            .map(|edge| edge.within(size));
        // A cell's pixels, and then its centre and sums, which neighbours hold copies of.
        let cell_bytes = CellPixels::bytes_per_cell(step, cell, bands) + 24 * (bands + 3);
        let pixel_bytes = cell_bytes as f64 / cell.area() as f64;
        // A compactness that the user chose may be low, and shatter the centres' pixels into more runs.
        let shattering = if self.parameters.compactness.is_some() { 1.5 } else { 1.0 };
        let run_bytes = RUN_BYTES * shattering + 400.0 / cell.area() as f64;
        let unstored = self.stored(&Grid::new(size, BLOCK)).pixels_ahead();
        let as_pixels = self.clustered().map_or(unstored, |clustered| clustered.pixels_ahead());
        let as_runs = unstored.saturating_sub(as_pixels);
        let as_labels = (2 * unit.rows + BLOCK.rows).min(size.rows) * size.cols;
        let unlabelled = as_pixels as f64 * pixel_bytes + as_runs as f64 * run_bytes;
        Footprint {
            in_flight: unlabelled as usize + 4 * as_labels,
            working: (image.reading_bytes)(window.area())
                + 2 * window.area() * (colour_bytes + 2 * bands)
                + unit.area() * (48 + 3 * pixel_bytes as usize)
                + Survey::new(step, bands).max_bytes(),
            cache: image.extent.cache_bytes(&self.windows, image.bytes_per_pixel, workers),
            fixed: 0,
        }
    }
}

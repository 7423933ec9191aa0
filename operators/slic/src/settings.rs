use swathflow_kernels::InstructionSet;
use swathflow_kernels::slic::{self, CellPixels, MERGE_REACH, Metric, Survey, plain};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, Samples, with_samples};

use crate::{SegmentCounts, survey_tile};

pub(crate) const ITERATIONS: u32 = 10;

/// The settings of the SLIC operators. They hold for every image that goes through one operator.
#[derive(Clone, Debug)]
pub struct Slic {
    /// The step, the compactness and the scale of the values.
    pub metric: Metric,
    /// The number of times that pixels are assigned to their nearest centre. At least 1.
    pub iterations: usize,
    /// The movement of all its centres together, in the units of the compactness, below which a tile stops
    /// iterating. [`SlicSeamless`](crate::SlicSeamless) has no tiles that could stop alone, and ignores it.
    pub tolerance: f64,
    /// The kernels' instruction set. The labels are the same with any.
    pub simd: InstructionSet,
    /// The counts with which a stopped run can be continued. They serve one image only.
    pub counts: Option<SegmentCounts>,
    /// True if the tiles' masks also hold [walls](swathflow_kernels::walls), which no segment of
    /// [`SlicSeamless`](crate::SlicSeamless) crosses. The other strategies take none.
    pub has_walls: bool,
}

impl Slic {
    /// Creates the settings for ten iterations on the fastest instruction set.
    pub fn new(metric: Metric) -> Self {
        let iterations = ITERATIONS as usize;
        let simd = InstructionSet::default();
        Self { metric, iterations, tolerance: 0.0, simd, counts: None, has_walls: false }
    }

    /// Surveys an `image` in memory, and creates settings with the compactness that suits its texture.
    pub fn for_image(image: &ImageTile, step: usize) -> Self {
        let mut survey = Survey::new(step, image.bands());
        survey_tile(&mut survey, image);
        Self::new(survey.metric(None))
    }

    /// Returns the labels (row, column) of a whole image by the scalar reference, which is slow.
    ///
    /// # Errors
    ///
    /// Fails if the metric was made for another number of bands.
    pub fn reference(&self, image: &ImageTile) -> Result<ndarray::Array2<u32>> {
        Ok(plain::segment(&self.metric, self.iterations, self.quantise(image)?.view()))
    }

    /// Quantises a tile to the integer levels between which distances are measured.
    ///
    /// # Errors
    ///
    /// Fails if the metric was made for another number of bands.
    pub fn quantise(&self, image: &ImageTile) -> Result<Tile<u16>> {
        let bands = self.metric.bands();
        if image.bands() != bands {
            bail!("a tile has {} bands, and SLIC was set up for {bands}", image.bands());
        }
        let mask = image.mask_view();
        let mut levels = with_samples!(&image.samples, tile => self.metric.quantise(self.simd, tile.view(), mask));
        if let Some(walls) = mask.filter(|_| self.has_walls) {
            slic::add_walls(&mut levels, walls);
        }
        Ok(Tile::new(image.rect(), levels))
    }

    pub(crate) fn cell_pixels<'a>(
        &self,
        rect: Rect,
        pieces: impl IntoIterator<Item = &'a Tile<u16>>,
    ) -> CellPixels {
        let mut pixels = CellPixels::new(&self.metric, rect);
        for piece in pieces {
            pixels.paste(piece.rect().top, piece.rect().left, piece.view());
        }
        pixels
    }
}

/// Returns the strips in which [`SlicSeamless`](crate::SlicSeamless) works, and gives its labels.
///
/// They are as wide as the tiles of `tiles` and stay with those tiles' workers, but are only a few
/// cells high, since each round of the wavefront lags by one row of them.
pub fn strips(tiles: &Grid, step: usize) -> Grid {
    let rows = strip_rows(step);
    let cols = tiles.tile().cols.max(rows).next_multiple_of(step);
    let mut strips = Grid::new(tiles.size(), Shape::new(rows, cols));
    let starts = &tiles.columns()[..tiles.shape().cols];
    let is_wide = |pair: &[usize]| pair[1] - pair[0] >= rows && pair[1].is_multiple_of(step);
    if tiles.bands().is_some() && starts.windows(2).all(is_wide) {
        strips = strips.with_columns(tiles.columns());
    }
    strips.placed_like(tiles).from_row(tiles.extent().top)
}

/// Returns the height of the [`strips`], which is also their least width.
pub(crate) fn strip_rows(step: usize) -> usize {
    // Four cells keep every centre and segment that a strip meets within its neighbours.
    (4 * step).max(32).next_multiple_of(step)
}

/// Returns the most rows or columns that one segment spans before any merging, in any strategy.
pub fn largest_extent(step: usize) -> usize {
    (2 * (MERGE_REACH + 1) + 1) * step
}

/// Converts an sRGB tile, in which `white` is full brightness, to CIELAB.
///
/// # Errors
///
/// Fails unless the tile has three bands.
pub fn to_lab(image: &ImageTile, white: f64) -> Result<ImageTile> {
    if image.bands() != 3 {
        bail!("`lab` needs red, green and blue, and a tile has {} band(s)", image.bands());
    }
    let lab = with_samples!(&image.samples, tile => slic::to_lab(tile.view(), white));
    Ok(ImageTile { samples: Samples::F32(Tile::new(image.rect(), lab)), mask: image.mask.clone() })
}

/// Returns full brightness for the type of `image`: an integer's largest value, and 1 in floats.
pub(crate) fn white_of(image: &ImageTile) -> f64 {
    match image.samples {
        Samples::U8(_) => u8::MAX.into(),
        Samples::U16(_) => u16::MAX.into(),
        Samples::I16(_) => i16::MAX.into(),
        Samples::F32(_) | Samples::F64(_) => 1.0,
    }
}

//! SLIC superpixels as timely dataflow operators.
//!
//! [`SurveyImage`] fixes the [`Metric`] in a first pass. Then [`SlicSeamless`] gives the labels of
//! [`plain::segment`] whatever the tiling. [`SlicCheckerboard`], [`SlicIndependent`] and
//! [`SlicRecompute`] are the strategies of the paper, and depend on their tiles.
//! Labels run from 1 without gaps, each is one 4-connected region, and 0 is no data.
//! [`regions`] describes, merges and compares the segments of any labels.

mod checkerboard;
mod connect;
mod counts;
mod independent;
mod number;
mod one_tile;
mod phases;
mod recompute;
pub mod regions;
mod seamless;
mod survey;

pub use checkerboard::SlicCheckerboard;
pub use connect::{Clustered, Connect};
pub use counts::SegmentCounts;
pub use independent::SlicIndependent;
pub use number::SEGMENTS;
pub use phases::InTwoPhases;
pub use recompute::SlicRecompute;
pub use seamless::SlicSeamless;
pub use survey::{SurveyImage, survey_tile};
pub use swathflow_kernels::InstructionSet;
pub use swathflow_kernels::slic::{Metric, NO_DATA, Survey, plain};

use swathflow_kernels::slic::{ADOPTION_REACH, ADOPTION_ROUNDS, CellPixels};
use swathflow_tiles::{
    Grid, ImageTile, Placed, Rect, Result, Samples, Shape, Tile, bail, with_samples,
};

/// The settings of a segmentation. They hold for every image that goes through one operator.
#[derive(Clone, Debug)]
pub struct Slic {
    /// The step, the compactness and the scale of the values.
    pub metric: Metric,
    /// How many times pixels choose their nearest centre. At least 1.
    pub iterations: usize,
    /// A tile stops iterating once its centres together have moved by less than this, in the units of
    /// the compactness. [`SlicSeamless`] has no tiles that could stop by themselves, and ignores it.
    pub tolerance: f64,
    /// The labels are the same with any.
    pub simd: InstructionSet,
    /// With these a run can be continued. They serve one image only.
    pub counts: Option<SegmentCounts>,
}

impl Slic {
    /// Ten iterations on the fastest instruction set.
    pub fn new(metric: Metric) -> Self {
        Self {
            metric,
            iterations: 10,
            tolerance: 0.0,
            simd: InstructionSet::default(),
            counts: None,
        }
    }

    /// Suits `image`, which is in memory, with the default compactness.
    pub fn for_image(image: &ImageTile, step: usize) -> Self {
        let mut survey = Survey::new(step, image.bands());
        survey_tile(&mut survey, image);
        Self::new(survey.metric(None))
    }

    /// The labels of a whole image by the plain definition, which is slow.
    pub fn reference(&self, image: &ImageTile) -> Result<ndarray::Array2<u32>> {
        Ok(plain::segment(&self.metric, self.iterations, self.quantise(image)?.view()))
    }

    /// The levels between which distances are measured.
    pub fn quantise(&self, image: &ImageTile) -> Result<Tile<u16>> {
        if image.bands() != self.metric.bands() {
            bail!(
                "a tile has {} bands, and SLIC was set up for {}",
                image.bands(),
                self.metric.bands()
            );
        }
        let levels = with_samples!(&image.samples, tile => self.metric.quantise(self.simd, tile.view(), image.mask_view()));
        Ok(Tile::new(image.rect(), levels))
    }

    fn cell_pixels<'a>(
        &self,
        rect: Rect,
        pieces: impl IntoIterator<Item = &'a Tile<u16>>,
    ) -> CellPixels {
        let mut pixels = CellPixels::new(&self.metric, rect);
        pieces
            .into_iter()
            .for_each(|piece| pixels.paste(piece.rect().top, piece.rect().left, piece.view()));
        pixels
    }
}

/// The strips in which [`SlicSeamless`] works, and gives its labels.
///
/// They are as wide as the tiles of `tiles` and stay with those tiles' workers, but are only a few
/// cells high, since each round of the wavefront lags by one row of them.
pub fn strips(tiles: &Grid, step: usize) -> Grid {
    // Four cells keep every centre and segment that a strip meets within its neighbours.
    let rows = (4 * step).max(32).next_multiple_of(step);
    Grid::new(tiles.size(), Shape::new(rows, tiles.tile().cols.max(rows).next_multiple_of(step)))
        .placed_like(tiles)
        .from_row(tiles.extent().top)
}

/// The pixels that an operator's output depends on, for flow control.
pub mod needs {
    use super::*;

    const CONNECT_ROUNDS: usize = 2 + ADOPTION_ROUNDS;

    fn after_rounds(grid: &Grid, rect: Rect, rounds: usize) -> Rect {
        grid.cover(
            grid.cover(rect).grow(Shape::new(rounds * grid.tile().rows, rounds * grid.tile().cols)),
        )
    }

    /// Labels are numbered row by row, so a tile waits for all of the next row of tiles.
    fn numbered(grid: &Grid, rect: Rect) -> Rect {
        Rect { right: grid.size().cols, ..after_rounds(grid, rect, 1) }
    }

    /// The rounds of messages between strips in [`SlicSeamless`].
    pub fn seamless_rounds(iterations: usize) -> usize {
        iterations + CONNECT_ROUNDS
    }

    /// For [`SlicSeamless::cluster`].
    pub fn cluster(strips: &Grid, iterations: usize, rect: Rect) -> Rect {
        after_rounds(strips, rect, iterations)
    }

    /// For [`Connect::connect`].
    pub fn connect(strips: &Grid, rect: Rect) -> Rect {
        after_rounds(strips, numbered(strips, rect), CONNECT_ROUNDS)
    }

    /// For the strategies that are bound to `tiles`, by their rounds of messages: none for
    /// [`SlicIndependent`], one for [`SlicCheckerboard`] and two for [`SlicRecompute`].
    pub fn tile_bound(tiles: &Grid, rounds: usize, rect: Rect) -> Rect {
        after_rounds(tiles, numbered(tiles, rect), rounds)
    }
}

/// The most rows or columns that one segment spans, in any strategy.
pub fn largest_extent(step: usize) -> usize {
    (2 * (ADOPTION_REACH + 1) + 1) * step
}

/// An sRGB tile, in which `white` is full brightness, in CIELAB.
pub fn to_lab(image: &ImageTile, white: f64) -> Result<ImageTile> {
    if image.bands() != 3 {
        bail!("CIELAB needs red, green and blue, and a tile has {} band(s)", image.bands());
    }
    let lab =
        with_samples!(&image.samples, tile => swathflow_kernels::slic::to_lab(tile.view(), white));
    Ok(ImageTile { samples: Samples::F32(Tile::new(image.rect(), lab)), mask: image.mask.clone() })
}

//! Scenes, labels and radar stacks, described once and then read in windows by each worker.

mod address;
mod band_sample;
mod calibration;
mod completeness;
mod coverage;
mod dates;
mod file;
mod fills;
mod flattening;
pub mod folders;
mod frame;
pub(crate) mod gaps;
mod ground;
pub mod headers;
mod image;
mod labels;
mod longitudes;
mod mask;
mod mask_codes;
mod netcdf_length;
mod overlap;
mod overlay;
mod pair_extents;
mod pair_layer;
mod pair_reader;
mod pair_survey;
mod plane;
mod preview;
mod real;
mod sampling;
mod scene;
mod scene_tiles;
mod shp_masks;
mod simulated_phase;
mod slc;
mod spellings;
mod stack;
mod stack_reader;
mod text;
mod unwrapped;
mod wrapped;
mod wrapping;

pub use address::{Access, Address, RawLayout, checked_size};
pub use calibration::Calibration;
pub use coverage::{ANY_COVERAGE, LEAST_COVERAGE};
pub use dates::Date;
pub use file::{Fact, LOOK_SIDE, MAX_EDGE, MAX_FILE_BANDS, RasterFile, number_tagged, tagged};
pub use fills::{FillSearch, FillsFound, Nodata};
pub use flattening::Flattening;
pub use frame::Frame;
pub use ground::{
    Bbox, Delays, Draped, Geometry, GeometryFiles, GeometryKind, GeometryReader, LonLat, Lookup,
    Quantity,
};
pub use labels::{LabelReader, Labels};
pub use mask::Mask;
pub use pair_layer::{BASELINE, PairLayer, Role, dated_baselines};
pub use pair_reader::{PairReader, PairWindow};
pub use plane::{Plane, Values};
pub use preview::Preview;
pub use real::{RealRaster, RealReader};
pub use sampling::{Between, Position, centres};
pub use scene::{MAX_BANDS, Scene, SceneBand, SceneReader, Selection};
pub use shp_masks::ShpMasks;
pub use simulated_phase::SimulatedPhase;
pub use slc::{Alignment, DatedSlc, Doubt, Parts, Slc};
pub use stack::{MAX_DATES, Stack};
pub use stack_reader::StackReader;
pub use text::{Keys, read_text};
pub use unwrapped::{MAX_PAIRS, PairFiles, UnwrappedPairs};
pub use wrapped::{Wrapped, WrappedReader};

use swathflow_tiles::{
    Flow, FlowControl, Grid, ImageTime, Rect, Result, Shape, Status, Work, bail,
};
use timely::dataflow::operators::ToStream;
use timely::dataflow::{Scope, StreamVec};

/// The part of a raster that is worked on, and how the file stores it.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The part, in the file's pixels. Tiles count from its corner.
    pub crop: Rect,
    /// The unit in which the file is decoded.
    pub block: Shape,
    /// Whether a block is as wide as the file.
    pub striped: bool,
}

impl Extent {
    /// The part `crop` of `frame`, or all, for a file that is stored in `block`s.
    pub fn new(frame: &Frame, block: Shape, crop: Option<Rect>) -> Result<Self> {
        let whole = Rect::whole(frame.size);
        let crop = crop.unwrap_or(whole);
        if crop.intersect(&whole) != Some(crop) {
            bail!("--crop asks for {crop}, but {} has only {} pixels", frame.name, frame.size);
        }
        Ok(Self { crop, ..Self::stored(frame.size, block) })
    }

    /// All of a file of `size` that is stored in `block`s, and may be yet to be written.
    pub fn stored(size: Shape, block: Shape) -> Self {
        Self { crop: Rect::whole(size), block, striped: block.cols >= size.cols }
    }

    /// The size of the part.
    pub fn size(&self) -> Shape {
        self.crop.shape()
    }

    /// Windows of about `wanted` that follow the file's blocks, so that each is decoded once. With
    /// `split` above 1, a block's rows are read in that many parts, to save memory at a cost in time.
    pub fn windows(&self, wanted: Shape, split: usize) -> Grid {
        let blocks = |length: usize, block: usize| (length / block).max(1) * block;
        let window = match self.striped {
            true => Shape::new(
                blocks(wanted.area() / self.size().cols, self.block.rows),
                self.crop.right,
            ),
            false => Shape::new(
                blocks(wanted.rows, self.block.rows),
                blocks(wanted.cols, self.block.cols),
            ),
        };
        Grid::of_crop(self.crop, Shape::new(window.rows.div_ceil(split), window.cols))
    }

    /// The same pixels, counted from the file's corner.
    pub fn in_file(&self, rect: Rect) -> Rect {
        Rect::at(self.crop.top + rect.top, self.crop.left + rect.left, rect.shape())
    }
}

/// A source: each worker makes its tiles of `grid` with `read`, in order, as `flow` admits them. The
/// image has the first timestamp. A [`Grid::from_row`] leaves out what is no longer wanted.
pub fn read_tiles<'scope, T: ImageTime, D: 'static>(
    scope: Scope<'scope, T>,
    grid: &Grid,
    flow: &Flow<T>,
    status: &Status,
    mut read: impl FnMut(Rect) -> Result<D> + 'static,
) -> StreamVec<'scope, T, D> {
    let rects: Vec<_> =
        grid.owned_by(scope.index(), scope.peers()).map(|id| grid.rect(id)).collect();
    let meter = status.meter(rects.len());
    rects
        .to_stream(scope)
        .admit(flow)
        .work("Read", status, move |rect| read(rect).inspect(|_| meter.tick()))
}

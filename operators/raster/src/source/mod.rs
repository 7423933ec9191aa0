//! Scenes, labels and radar stacks, described once and then read in windows by each worker.

mod address;
mod band_sample;
mod calibration;
mod completeness;
mod coverage;
mod dates;
mod decoding;
mod file;
mod fills;
mod flattening;
pub mod folders;
pub(crate) mod gaps;
mod geo_grid;
mod ground;
pub mod headers;
mod image;
mod labels;
mod layer_files;
mod longitudes;
mod mask;
mod mask_codes;
mod measurement;
mod netcdf_length;
mod overlap;
mod overlay;
mod pair_extents;
mod pair_layer;
mod pair_reader;
mod pair_survey;
mod plane;
mod planes;
mod preview;
mod real;
mod scene;
mod scene_tiles;
mod shp_masks;
mod simulated_phase;
mod slc;
mod sourced;
mod spellings;

mod stack;
mod stack_reader;
mod text;
mod unwrapped;
mod wrapped;
mod wrapping;

pub use address::{Access, Address, RawLayout, checked_size};
pub use calibration::Calibration;
pub use coverage::{ANY_COVERAGE, LEAST_COVERAGE, Samplers};
pub use dates::Date;
pub use file::{LOOK_SIDE, RasterFile, number_tagged, tagged};
pub use fills::{FillSearch, FillsFound, Nodata};
pub use flattening::Flattening;
pub use geo_grid::GeoGrid;
pub use ground::{
    Bbox, Delays, Dem, DemReader, Geometry, GeometryFiles, GeometryKind, GeometryReader, LonLat,
    Lookup, Quantity, ResampledRaster, VerticalDatum,
};
pub use labels::{LabelReader, Labels};
pub use layer_files::LayerFiles;
pub use mask::Mask;
pub use measurement::MeasurementFile;
pub use pair_layer::{BASELINE, PairLayer, Role, dated_baselines};
pub use plane::Plane;
pub use preview::Preview;
pub use real::{RealRaster, RealReader};
pub use scene::{MAX_BANDS, Scene, SceneBand, SceneReader, Selection};
pub use shp_masks::ShpMasks;
pub use simulated_phase::SimulatedPhase;
pub use slc::{Alignment, DatedSlc, Parts, Slc, SlcDefect};
pub use sourced::Sourced;
pub use stack::{MAX_DATES, Stack};
pub use stack_reader::StackReader;
pub use text::KeyValues;
pub use unwrapped::{FoundPairs, MAX_PAIRS, PairFiles, UnwrappedPairs};
pub use wrapped::{Wrapped, WrappedReader};

pub use crate::opening::{MAX_EDGE, MAX_FILE_BANDS};
pub use crate::vsi::read_text;
use swathflow_kernels::sampling;
pub use swathflow_kernels::sampling::{Interpolation, Position, centres};
pub use swathflow_tiles::{Extent, read_tiles};

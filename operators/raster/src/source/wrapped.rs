//! Interferograms to unwrap, each with its coherence.

use std::f32::consts::TAU;

use swathflow_tiles::Sample;

use super::mask::MaskReader;
use super::pair_layer::BASELINE;
use super::{
    Extent, GeoGrid, Mask, PairLayer, RasterFile, RealRaster, RealReader, Slc, Stack, StackReader,
};
use crate::prelude::*;

/// The tags of an interferogram that hold for its unwrapped phase too.
const INHERITED: [&str; 4] = ["FIRST_DATE", "SECOND_DATE", "SIGN", "FLATTENED"];

#[derive(Debug)]
enum Phase {
    Complex(Arc<Stack>),
    Radians(RealRaster),
}

/// A complex interferogram or a wrapped phase in radians.
#[derive(Debug)]
pub struct Wrapped {
    /// The name that results get: `NAME`, for `NAME.int.tif` and `NAME.tif`.
    pub name: String,
    /// The file's metadata.
    pub file: RasterFile,
    /// The grid, before any crop.
    pub frame: GeoGrid,
    /// The part that is read.
    pub extent: Extent,
    /// The tags for the dates, sign, flattening and baseline, as far as they are known.
    pub tags: BTreeMap<String, String>,
    /// The coherence, on the same grid.
    pub coherence: Option<RealRaster>,
    phase: Phase,
    mask: Option<Mask>,
}

impl Wrapped {
    /// Describes `layer`, whose results are to have `name`.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened or is on another grid, or if a real phase is not in
    /// radians.
    pub fn open(
        layer: PairLayer,
        name: String,
        mask: Option<&Path>,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let (mut file, dataset) = RasterFile::open(layer.address.clone())?;
        let tag = |key: &str| crate::gdal_calls::tag(&dataset, key);
        let phase = match file.sample_type.is_complex() && file.bands == 1 {
            true => Phase::Complex(Arc::new(Stack::of_one(&Slc::named("", layer.address), None)?)),
            false => {
                file.check_radians("a wrapped phase")?;
                let raster = RealRaster::at(layer.address, "an interferogram or a wrapped phase")?;
                super::wrapping::check_cycle_is_two_pi(&raster)?;
                Phase::Radians(raster)
            }
        };
        file.wavelength = file.wavelength.or(layer.wavelength);
        file.looks_left |= layer.looks_left;
        let grid = GeoGrid::of(&file, &dataset);
        let coherence = layer.coherence.map(|it| RealRaster::at(it, "a coherence")).transpose()?;
        coherence.iter().try_for_each(|coherence| coherence.frame().check_same_grid(&grid))?;
        let inherited = INHERITED.iter().filter_map(|&key| Some((key.to_owned(), tag(key)?)));
        let baseline = layer.baseline.map(|it| (BASELINE.to_owned(), it.value.to_string()));
        Ok(Self {
            name,
            extent: grid.extent(file.block, crop)?,
            tags: inherited.chain(baseline).collect(),
            mask: mask.map(|mask| Mask::open(mask, &[], &grid)).transpose()?,
            file,
            frame: grid,
            coherence,
            phase,
        })
    }

    /// Lists every file that the interferogram depends on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let coherence = self.coherence.iter().flat_map(|coherence| &coherence.file().files);
        self.file.files.iter().chain(coherence).chain(self.mask.iter().flat_map(Mask::files))
    }

    /// Returns the extent with the largest storage blocks of the phase and its coherence, which are read together.
    pub fn extent_with_coherence(&self) -> Extent {
        let Some(other) = self.coherence.as_ref().map(RealRaster::file) else { return self.extent };
        let Extent { crop, block, striped } = self.extent;
        let block = Shape::new(block.rows.max(other.block.rows), block.cols.max(other.block.cols));
        Extent { crop, block, striped: striped || other.is_striped() }
    }

    /// Treats untagged fills as no data, as far as `search` allows.
    pub fn search_fills(&mut self, search: &super::FillSearch) {
        match &mut self.phase {
            Phase::Complex(stack) => Arc::make_mut(stack).fills = search.clone(),
            Phase::Radians(raster) => raster.search_fills(super::fills::Content::Phase, search),
        }
    }
}

enum PhaseReader {
    Complex(Box<StackReader>),
    Radians(RealReader),
}

/// A reader of windows of a [`Wrapped`]. Each worker needs its own.
pub struct WrappedReader {
    wrapped: Arc<Wrapped>,
    phase: PhaseReader,
    coherence: Option<RealReader>,
    mask: Option<MaskReader>,
}

impl WrappedReader {
    /// Creates a reader, and opens the files.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened.
    pub fn new(wrapped: &Arc<Wrapped>) -> Result<Self> {
        Ok(Self {
            wrapped: Arc::clone(wrapped),
            phase: match &wrapped.phase {
                Phase::Complex(stack) => PhaseReader::Complex(Box::new(StackReader::new(stack, 1))),
                Phase::Radians(raster) => PhaseReader::Radians(raster.reader()?),
            },
            coherence: wrapped.coherence.as_ref().map(RealRaster::reader).transpose()?,
            mask: wrapped.mask.as_ref().map(Mask::reader),
        })
    }

    /// Reads `rect` of the crop, and applies `pixel` to each sample and its coherence. No data is a
    /// sample of 0. The coherence is 0 where its file has no data, and NaN if there is no file.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or if a phase or a coherence is out of range.
    pub fn read<P: Sample>(
        &mut self,
        rect: Rect,
        pixel: impl Fn(Complex32, f32) -> P,
    ) -> Result<Tile<P>> {
        let window = self.wrapped.extent.in_file(rect);
        let mut samples = match &mut self.phase {
            PhaseReader::Complex(reader) => reader.read(window)?,
            PhaseReader::Radians(reader) => {
                let rule = "a wrapped phase in radians lies within one cycle of 0";
                let phasor =
                    |it: f32| if it.is_nan() { Complex32::ZERO } else { Complex32::cis(it) };
                Tile::from_plane(window, reader.read_within(window, -TAU, TAU, rule)?.mapv(phasor))
            }
        };
        if let Some(mask) = &mut self.mask {
            let kept = mask.read(window, rect)?;
            let both = ndarray::Zip::from(samples.view()).and(kept.view());
            let masked =
                both.map_collect(|&it, &kept| if kept == 0 { Complex32::ZERO } else { it });
            samples = Tile::new(window, masked);
        }
        let samples = samples.plane_view(0);
        let Some(reader) = &self.coherence else {
            return Ok(Tile::from_plane(rect, samples.mapv(|sample| pixel(sample, f32::NAN))));
        };
        let coherence = reader.read_coherence(window)?;
        let both = ndarray::Zip::from(samples).and(&coherence);
        Ok(Tile::from_plane(rect, both.map_collect(|&sample, &coherence| pixel(sample, coherence))))
    }
}

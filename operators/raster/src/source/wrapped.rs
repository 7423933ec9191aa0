//! Interferograms to unwrap, each with its coherence.

use std::collections::BTreeMap;
use std::f32::consts::TAU;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use num_complex::Complex32;
use swathflow_tiles::{Rect, Result, Sample, Tile};

use super::mask::MaskReader;
use super::pair_layer::BASELINE;
use super::{
    DatedSlc, Extent, GeoGrid, Mask, PairLayer, RasterFile, RealRaster, RealReader, Slc, Stack,
    StackReader,
};

/// What an interferogram's tags say of its unwrapped phase too.
const INHERITED: [&str; 4] = ["FIRST_DATE", "SECOND_DATE", "SIGN", "FLATTENED"];

#[derive(Debug)]
enum Phase {
    Complex(Arc<Stack>),
    /// The phase alone, of `first x conj(second)`.
    OfPair(Arc<Stack>),
    Radians(RealRaster),
}

/// A complex interferogram or a wrapped phase in radians.
#[derive(Debug)]
pub struct Wrapped {
    /// `NAME`, for `NAME.int.tif` and `NAME.tif`.
    pub name: String,
    /// What the file says of itself.
    pub file: RasterFile,
    /// Its grid, before any crop.
    pub frame: GeoGrid,
    /// The part that is read.
    pub extent: Extent,
    /// Its dates, sign and flattening, as far as it has them.
    pub tags: BTreeMap<String, String>,
    /// On the same grid.
    pub coherence: Option<RealRaster>,
    phase: Phase,
    mask: Option<Mask>,
}

impl Wrapped {
    /// Describes `layer`, whose results are to have `name`.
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
        let frame = GeoGrid::of(&file, &dataset);
        let coherence = layer.coherence.map(|it| RealRaster::at(it, "a coherence")).transpose()?;
        coherence.iter().try_for_each(|coherence| coherence.frame().check_same_grid(&frame))?;
        let inherited = INHERITED.iter().filter_map(|&key| Some((key.to_owned(), tag(key)?)));
        Ok(Self {
            name,
            extent: frame.extent(file.block, crop)?,
            tags: inherited
                .chain(layer.baseline.map(|it| (BASELINE.to_owned(), it.value.to_string())))
                .collect(),
            mask: mask.map(|mask| Mask::open(mask, &[], &frame)).transpose()?,
            file,
            frame,
            coherence,
            phase,
        })
    }

    /// The interferogram of two SLCs, which is formed as it is read.
    pub fn of_pair(slcs: &[DatedSlc; 2], coherence: &Path) -> Result<Self> {
        let (stack, [first, second]) =
            (Stack::open(slcs, None)?, slcs.each_ref().map(|slc| slc.date));
        let tags =
            [first.to_string(), second.to_string(), "first date x conj(second date)".to_owned()];
        Ok(Self {
            name: format!("{first}_{second}"),
            file: stack.files[1].clone(),
            frame: stack.frame.clone(),
            extent: stack.extent,
            tags: INHERITED.map(str::to_owned).into_iter().zip(tags).collect(),
            coherence: Some(RealRaster::open(coherence, "a coherence")?),
            phase: Phase::OfPair(Arc::new(stack)),
            mask: None,
        })
    }

    /// Every file that it depends on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let first =
            if let Phase::OfPair(stack) = &self.phase { &stack.files[0].files[..] } else { &[] };
        let coherence = self.coherence.iter().flat_map(|coherence| &coherence.file().files);
        first
            .iter()
            .chain(&self.file.files)
            .chain(coherence)
            .chain(self.mask.iter().flat_map(Mask::files))
    }

    /// What GDAL decodes to read one row of its coherence's blocks, if windows cannot follow those.
    pub fn mismatched_bytes(&self) -> usize {
        let other = self
            .coherence
            .as_ref()
            .map(RealRaster::file)
            .filter(|other| other.block != self.file.block);
        other.map_or(0, |other| {
            other.block.rows.max(self.file.block.rows) * other.size.cols * other.sample_type.bytes()
        })
    }
}

impl Wrapped {
    /// Has its untagged fills read as no data, as far as `search` allows.
    pub fn search_fills(&mut self, search: &super::FillSearch) {
        match &mut self.phase {
            Phase::Complex(stack) | Phase::OfPair(stack) => {
                Arc::make_mut(stack).fills = search.clone()
            }
            Phase::Radians(raster) => raster.search_fills(super::fills::Content::Phase, search),
        }
    }
}

enum PhaseReader {
    Complex(Box<StackReader>),
    Radians(RealReader),
}

/// Reads windows of a [`Wrapped`]. Each worker needs its own.
pub struct WrappedReader {
    wrapped: Arc<Wrapped>,
    phase: PhaseReader,
    coherence: Option<RealReader>,
    mask: Option<MaskReader>,
}

impl WrappedReader {
    /// Opens its files.
    pub fn new(wrapped: &Arc<Wrapped>) -> Result<Self> {
        Ok(Self {
            wrapped: Arc::clone(wrapped),
            phase: match &wrapped.phase {
                Phase::Complex(stack) | Phase::OfPair(stack) => {
                    PhaseReader::Complex(Box::new(StackReader::new(stack, 1)))
                }
                Phase::Radians(raster) => PhaseReader::Radians(raster.reader()?),
            },
            coherence: wrapped.coherence.as_ref().map(RealRaster::reader).transpose()?,
            mask: wrapped.mask.as_ref().map(Mask::reader),
        })
    }

    /// What `pixel` makes of each sample and its coherence, for `rect` of the crop. No data is a sample of
    /// 0. The coherence is 0 where its file has no data, and NaN if there is no file.
    pub fn read<P: Sample>(
        &mut self,
        rect: Rect,
        pixel: impl Fn(Complex32, f32) -> P,
    ) -> Result<Tile<P>> {
        let window = self.wrapped.extent.in_file(rect);
        let mut samples = match &mut self.phase {
            PhaseReader::Complex(reader) => reader.read(window)?,
            PhaseReader::Radians(reader) => {
                let phases = reader.read_within(
                    window,
                    -TAU,
                    TAU,
                    "a wrapped phase in radians lies within one cycle of 0",
                )?;
                Tile::from_plane(
                    window,
                    phases.mapv(|phase| {
                        if phase.is_nan() { Complex32::ZERO } else { Complex32::cis(phase) }
                    }),
                )
            }
        };
        if samples.planes() == 2 {
            let unit = |sample: Complex32| sample / sample.norm_sqr().sqrt();
            let both = ndarray::Zip::from(samples.plane_view(0)).and(samples.plane_view(1));
            samples = Tile::from_plane(
                window,
                both.map_collect(|&first, &second| unit(first) * unit(second).conj()),
            );
        }
        if let Some(mask) = &mut self.mask {
            let kept = mask.read(window, rect)?;
            let both = ndarray::Zip::from(samples.view()).and(kept.view());
            samples = Tile::new(
                window,
                both.map_collect(|&sample, &kept| if kept == 0 { Complex32::ZERO } else { sample }),
            );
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

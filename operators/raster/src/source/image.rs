use std::path::Path;
use std::sync::Arc;

use gdal::raster::{ColorInterpretation, RasterBand};
use gdal::{Dataset, Metadata};
use ndarray::{Array2, Array3};
use swathflow_tiles::{Context, ImageTile, Rect, Result, Samples, Tile, bail, with_samples};

use super::file::georeferencing;
use super::{Extent, RasterFile};
use crate::gdal_calls::{open, read, read_mask};
use crate::{Georeferencing, SampleType, Stored};

/// The narrowest of our types that holds every value of the file's.
#[derive(Clone, Debug, PartialEq)]
enum Decoding {
    U8,
    /// Before 3.7, GDAL calls these unsigned.
    SignedBytes,
    U16,
    I16,
    F32,
    F64,
    /// Indices into these colours, with alpha.
    Palette(Vec<[u8; 4]>),
}

/// An image of real values.
///
/// A pixel is no data where any band has its no-data value or is not finite, and where an alpha band
/// or the file's mask is 0. A paletted image is read as its colours.
#[derive(Clone, Debug)]
pub struct Image {
    /// The file.
    pub file: RasterFile,
    /// The part that is read.
    pub extent: Extent,
    /// That of the part.
    pub georeferencing: Georeferencing,
    decoding: Decoding,
    /// The bands that hold values, counting from 1, and their no-data values.
    bands: Vec<usize>,
    nodata: Vec<Option<f64>>,
    alpha_bands: Vec<usize>,
    /// The bands whose mask is stored apart.
    masked_bands: Vec<usize>,
}

impl Image {
    /// Describes the image at `path`, or the part `crop` of it.
    pub fn open(path: &Path, crop: Option<Rect>) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        let all =
            dataset.rasterbands().collect::<Result<Vec<_>, _>>().context(|| path.display())?;
        let is_alpha = |&band: &usize| {
            all.len() > 1 && all[band - 1].color_interpretation() == ColorInterpretation::AlphaBand
        };
        let (alpha_bands, bands): (Vec<_>, Vec<_>) = (1..=all.len()).partition(is_alpha);
        let types: Vec<_> = bands.iter().map(|&band| SampleType::of_band(&dataset, band)).collect();
        if types.is_empty() || types.iter().any(|sample_type| sample_type.is_complex()) {
            bail!(
                "{} holds no real values ({}); for a radar image, segment its amplitude",
                path.display(),
                file.sample_type.name()
            );
        }
        let (mut masked_bands, mut shared_mask) = (Vec::new(), false);
        for &band in &bands {
            let flags = all[band - 1].mask_flags().context(|| path.display())?;
            if !(flags.is_all_valid()
                || flags.is_alpha()
                || shared_mask
                || flags.is_nodata() && !flags.is_per_dataset())
            {
                masked_bands.push(band);
                shared_mask = flags.is_per_dataset();
            }
        }
        let extent = Extent::of(&file, crop)?;
        Ok(Self {
            georeferencing: georeferencing(&dataset).cropped(extent.crop),
            decoding: decoding(&all[bands[0] - 1], &types),
            nodata: bands
                .iter()
                .zip(&types)
                .map(|(&band, &stored)| nodata(&all[band - 1], stored))
                .collect(),
            file,
            extent,
            bands,
            alpha_bands,
            masked_bands,
        })
    }

    /// The number of planes in a tile.
    pub fn bands(&self) -> usize {
        if matches!(self.decoding, Decoding::Palette(_)) { 3 } else { self.bands.len() }
    }

    /// The size of a pixel in a tile, with its mask.
    pub fn bytes_per_pixel(&self) -> usize {
        let sample = match self.decoding {
            Decoding::U8 | Decoding::Palette(_) => 1,
            Decoding::SignedBytes | Decoding::U16 | Decoding::I16 => 2,
            Decoding::F32 => 4,
            Decoding::F64 => 8,
        };
        self.bands() * sample + 1
    }
}

fn decoding(first: &RasterBand, types: &[SampleType]) -> Decoding {
    let within =
        |allowed: &[SampleType]| types.iter().all(|sample_type| allowed.contains(sample_type));
    if let (Some(table), true) =
        (first.color_table(), types.len() == 1 && within(&[u8::TYPE, u16::TYPE]))
    {
        let colour = |index| {
            table
                .entry_as_rgb(index)
                .map_or([0; 4], |entry| [entry.r, entry.g, entry.b, entry.a].map(|part| part as u8))
        };
        return Decoding::Palette((0..table.entry_count()).map(colour).collect());
    }
    let signed = first
        .metadata_item("PIXELTYPE", "IMAGE_STRUCTURE")
        .is_some_and(|kind| kind == "SIGNEDBYTE");
    let choices = [
        (signed && within(&[u8::TYPE]), Decoding::SignedBytes),
        (within(&[u8::TYPE]), Decoding::U8),
        (within(&[u8::TYPE, u16::TYPE]), Decoding::U16),
        (within(&[u8::TYPE, i16::TYPE]), Decoding::I16),
        (within(&[u8::TYPE, u16::TYPE, i16::TYPE, f32::TYPE]), Decoding::F32),
    ];
    choices
        .into_iter()
        .find_map(|(fits, decoding)| fits.then_some(decoding))
        .unwrap_or(Decoding::F64)
}

/// The tag is decimal text, and may not be exactly the `f32` that the pixels hold.
fn nodata(band: &RasterBand, stored: SampleType) -> Option<f64> {
    let tagged = band.no_data_value().filter(|value| value.is_finite())?;
    Some(if stored == f32::TYPE {
        f64::from(tagged.clamp(f32::MIN.into(), f32::MAX.into()) as f32)
    } else {
        tagged
    })
}

/// Reads windows of an [`Image`]. Each worker needs its own.
pub struct ImageReader {
    image: Arc<Image>,
    dataset: Option<Dataset>,
}

impl ImageReader {
    /// The file is opened at the first read.
    pub fn new(image: &Arc<Image>) -> Self {
        Self { image: Arc::clone(image), dataset: None }
    }

    /// The pixels of `rect`, which counts from the crop's corner.
    pub fn read(&mut self, rect: Rect) -> Result<ImageTile> {
        let path = &self.image.file.path;
        let dataset = match &mut self.dataset {
            Some(dataset) => dataset,
            closed => closed.insert(open(path)?),
        };
        read_window(&self.image, dataset, rect)
            .context(|| format!("cannot read {}", path.display()))
    }
}

fn read_window(image: &Image, dataset: &Dataset, rect: Rect) -> Result<ImageTile, String> {
    let (window, bands) = (image.extent.in_file(rect), &image.bands[..]);
    let mut samples = match image.decoding {
        Decoding::U8 => Samples::U8(Tile::new(rect, read(dataset, bands, window)?)),
        Decoding::SignedBytes => Samples::I16(Tile::new(
            rect,
            read::<u8>(dataset, bands, window)?.mapv(|byte| (byte as i8).into()),
        )),
        Decoding::U16 | Decoding::Palette(_) => {
            Samples::U16(Tile::new(rect, read(dataset, bands, window)?))
        }
        Decoding::I16 => Samples::I16(Tile::new(rect, read(dataset, bands, window)?)),
        Decoding::F32 => Samples::F32(Tile::new(rect, read(dataset, bands, window)?)),
        Decoding::F64 => Samples::F64(Tile::new(rect, read(dataset, bands, window)?)),
    };
    let mut mask = Mask { valid: Vec::new(), area: rect.area() };
    for (plane, nodata) in image.nodata.iter().enumerate() {
        if let Some(nodata) = *nodata {
            with_samples!(&samples, tile => mask.drop_value(tile.plane_view(plane).as_slice().expect("just read"), nodata));
        }
    }
    for &band in &image.alpha_bands {
        mask.drop_value(read::<f32>(dataset, &[band], window)?.as_slice().expect("just read"), 0.0);
    }
    for &band in &image.masked_bands {
        mask.drop_value(&read_mask(dataset, band, window)?, 0.0);
    }
    if let (Decoding::Palette(colours), Samples::U16(indices)) = (&image.decoding, &samples) {
        let colours = indices
            .plane_view(0)
            .mapv(|index| colours.get(index as usize).copied().unwrap_or_default());
        mask.drop_value(&colours.iter().map(|colour| colour[3]).collect::<Vec<_>>(), 0.0);
        let planes =
            Array3::from_shape_fn((3, colours.nrows(), colours.ncols()), |(band, row, col)| {
                colours[[row, col]][band]
            });
        samples = Samples::U8(Tile::new(rect, planes));
    }
    let valid = Array2::from_shape_vec((rect.shape().rows, rect.shape().cols), mask.valid).ok();
    Ok(ImageTile { samples, mask: valid.map(|valid| Tile::from_plane(rect, valid)) })
}

struct Mask {
    /// Empty for as long as every pixel is valid.
    valid: Vec<u8>,
    area: usize,
}

impl Mask {
    fn drop_value<P: Copy + Into<f64>>(&mut self, plane: &[P], nodata: f64) {
        if plane.iter().fold(false, |found, &value| found | (value.into() == nodata)) {
            self.valid.resize(self.area, 1);
            self.valid
                .iter_mut()
                .zip(plane)
                .for_each(|(valid, &value)| *valid &= u8::from(value.into() != nodata));
        }
    }
}

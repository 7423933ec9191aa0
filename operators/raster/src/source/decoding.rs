//! The types in which real bands are read, and their values before any masking.

use gdal::raster::RasterBand;
use swathflow_kernels::fills::BandSample;

use super::RasterFile;
use super::gaps::fills;
use crate::prelude::*;

/// The narrowest of our types that holds every value of the file's.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Decoding {
    U8,
    /// Signed bytes. Before 3.7, GDAL calls these unsigned.
    SignedBytes,
    U16,
    I16,
    F32,
    F64,
    /// Complex samples, as their amplitude in decibels.
    Decibels,
    /// Indices into these colours, with alpha.
    Palette(Vec<[u8; 4]>),
}

impl Decoding {
    /// Tells whether the values that are read are those that are stored.
    pub fn keeps_values(&self) -> bool {
        !matches!(self, Self::Palette(_) | Self::Decibels)
    }

    /// Returns the largest value of an integer type, and infinity for floats.
    pub fn largest(&self) -> f64 {
        match self {
            Self::U8 | Self::Palette(_) => u8::MAX.into(),
            Self::SignedBytes => i8::MAX.into(),
            Self::U16 => u16::MAX.into(),
            Self::I16 => i16::MAX.into(),
            Self::F32 | Self::F64 | Self::Decibels => f64::INFINITY,
        }
    }
}

pub(super) fn decoding(first: &RasterBand, types: &[SampleType], colours: bool) -> Decoding {
    let within =
        |allowed: &[SampleType]| types.iter().all(|sample_type| allowed.contains(sample_type));
    if types.iter().any(|sample_type| sample_type.is_complex()) {
        return Decoding::Decibels;
    }
    let may_have_palette = colours && types.len() == 1 && within(&[u8::TYPE, u16::TYPE]);
    if let Some(table) = first.color_table().filter(|_| may_have_palette) {
        let colour = |index| {
            let entry = table.entry_as_rgb(index);
            entry.map_or([0; 4], |it| [it.r, it.g, it.b, it.a].map(|part| part as u8))
        };
        return Decoding::Palette((0..table.entry_count()).map(colour).collect());
    }
    let kind = first.metadata_item("PIXELTYPE", "IMAGE_STRUCTURE");
    let signed = kind.is_some_and(|kind| kind == "SIGNEDBYTE");
    let choices = [
        (signed && within(&[u8::TYPE]), Decoding::SignedBytes),
        (within(&[u8::TYPE]), Decoding::U8),
        (within(&[u8::TYPE, u16::TYPE]), Decoding::U16),
        (within(&[u8::TYPE, i16::TYPE]), Decoding::I16),
        (within(&[u8::TYPE, u16::TYPE, i16::TYPE, f32::TYPE]), Decoding::F32),
    ];
    choices.into_iter().find(|(fits, _)| *fits).map_or(Decoding::F64, |(_, decoding)| decoding)
}

/// The bands of an open file as they are stored.
pub(super) struct StoredBands<'a> {
    pub file: &'a RasterFile,
    pub decoding: &'a Decoding,
    pub dataset: &'a Dataset,
    /// The value that the user named as no data.
    pub given: Option<f64>,
}

impl StoredBands<'_> {
    /// Reads the fixed sample of `band`, without its no-data value.
    pub fn sample(&self, band: usize) -> Result<BandSample> {
        let read = |rect| Ok(self.read(&[band], rect)?.index_axis_move(Axis(0), 0));
        let windows = BandSample::windows(self.file.size).into_iter().map(read);
        let band = self.dataset.rasterband(band).map_err(|cause| self.file.cannot_read(cause))?;
        let stated = band.no_data_value().into_iter().chain(self.given);
        let nodata =
            Vec::from_iter(stated.flat_map(|it| fills(it, *self.decoding == Decoding::F32)));
        Ok(BandSample(windows.collect::<Result<_>>()?).without(|value| nodata.contains(&value)))
    }

    /// Reads `window` of `bands`, with nothing masked.
    pub fn read(&self, bands: &[usize], window: Rect) -> Result<Array3<f64>> {
        let stored = self.file.read::<f64>(self.dataset, bands, window)?;
        Ok(match self.decoding {
            Decoding::SignedBytes => stored.mapv_into(|byte| (byte as u8 as i8).into()),
            _ => stored,
        })
    }
}

use gdal::raster::ColorInterpretation;
use swathflow_kernels::slic::to_decibels;
use swathflow_tiles::{Samples, with_samples};

use super::band_dates::date_of_band;
use super::calibration::{Calibration, calibrate};
use super::decoding::{Decoding, StoredBands, decoding};
use super::fills::{Content, FillFinder};
use super::gaps::fills;
use super::planes::{Planes, all_valid};
use super::{Date, FillSearch, GeoGrid, RasterFile};
use crate::gdal_calls::{read, read_mask};
use crate::prelude::*;

/// One band of an image.
#[derive(Clone, Debug)]
pub struct Band {
    /// The name, from the file's name or the band's description.
    pub name: Option<String>,
    /// The day on which the band was taken, if that is known.
    pub date: Option<Date>,
    /// The conversion from stored to physical values.
    pub calibration: Calibration,
    /// The band's place in the file, from 1. For a palette, 1 to 3 are red, green and blue.
    pub(super) number: usize,
    pub(super) is_alpha: bool,
    /// The values that mark no data.
    pub(super) nodata: Vec<f64>,
    /// The one of them that the file is tagged with. The others follow from its product or format.
    pub(super) tagged: Option<f64>,
    /// The band whose mask, stored apart, holds for this one.
    pub(super) masked_by: Option<usize>,
}

/// One file of real values, and the bands that are read from it.
///
/// A band is no data where it has its no-data value or is not finite, and where an alpha band or the
/// file's mask is 0. After [`search_fills`](Self::search_fills), so are its untagged fills.
#[derive(Clone, Debug)]
pub(super) struct Image {
    pub file: RasterFile,
    pub frame: GeoGrid,
    pub decoding: Decoding,
    /// The bands that are read: at first all, alpha included.
    pub bands: Vec<Band>,
    /// Whether this program wrote the file.
    pub is_own: bool,
    /// Whether its patches of zeros are left in [`Planes::zeros`], for other files to confirm.
    pub defers_zeros: bool,
    alpha_bands: Vec<usize>,
    fills: Option<Arc<FillFinder>>,
}

impl Image {
    /// Opens `path`. With `colours`, a palette is read as its colours and not as its indices, and complex
    /// samples as decibels.
    pub fn open(path: &Path, colours: bool) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        Self::of(file, &dataset, colours)
    }

    /// Describes an open file. If its address means one band, the image has only that.
    pub fn of(mut file: RasterFile, dataset: &Dataset, colours: bool) -> Result<Self> {
        let (path, fill_of_format) = (file.path.clone(), file.address.fill);
        let all = dataset.rasterbands().collect::<Result<Vec<_>, _>>();
        let all = all.context_in(&path, || path.display())?;
        let types: Vec<_> =
            (1..=all.len()).map(|band| SampleType::of_band(dataset, band)).collect();
        if !colours && types.iter().any(|sample_type| sample_type.is_complex()) {
            bail!(
                in path,
                "{} holds complex values ({}); for a radar image, use its amplitude, as DERIVED_SUBDATASET:AMPLITUDE:{0}",
                path.display(),
                file.sample_type.name()
            );
        }
        let mut bands = Vec::new();
        for (number, band) in (1..).zip(&all) {
            let flags = band.mask_flags().context_in(&path, || path.display())?;
            let stored_apart = !(flags.is_all_valid()
                || flags.is_alpha()
                || flags.is_nodata() && !flags.is_per_dataset());
            let (name, calibration, fill) = calibrate(&mut file, dataset, band);
            let nodata = [band.no_data_value(), fill, fill_of_format];
            bands.push(Band {
                date: date_of_band(&file, dataset, band, name.as_deref()),
                name,
                calibration,
                number,
                is_alpha: all.len() > 1
                    && band.color_interpretation() == ColorInterpretation::AlphaBand,
                nodata: nodata.into_iter().flatten().collect(),
                tagged: band.no_data_value(),
                masked_by: stored_apart.then_some(if flags.is_per_dataset() { 1 } else { number }),
            });
        }
        bands.retain(|band| file.address.band.is_none_or(|meant| band.number == meant));
        let decoding = decoding(&all[0], &types, colours);
        if let Decoding::Palette(_) = decoding {
            let colour = |(number, name): (usize, &str)| Band {
                number,
                name: Some(name.to_owned()),
                ..bands[0].clone()
            };
            bands = (1..).zip(["red", "green", "blue"]).map(colour).collect();
        }
        let mut image = Self {
            frame: GeoGrid::of(&file, dataset),
            is_own: tag(dataset, "SWATHFLOW_FORMAT").is_some(),
            defers_zeros: false,
            alpha_bands: Vec::new(),
            fills: None,
            file,
            decoding,
            bands,
        };
        for at in 0..image.bands.len() {
            let Band { number, is_alpha, .. } = image.bands[at];
            image.bands[at].is_alpha = is_alpha && !image.holds_imagery(dataset, number)?;
            image.alpha_bands.extend(image.bands[at].is_alpha.then_some(number));
        }
        Ok(image)
    }

    /// Tells whether an alpha band is imagery. GDAL tags any fourth band of bytes as alpha. A true
    /// one is opaque on most of what it shows.
    fn holds_imagery(&self, dataset: &Dataset, band: usize) -> Result<bool> {
        let sample = self.stored(dataset).sample(band)?.without(|value| value == 0.0);
        let opaque = match self.decoding {
            Decoding::U8 => self.decoding.largest(),
            _ => sample.values().fold(0.0, f64::max),
        };
        let opaque_pixels = sample.values().filter(|&value| value == opaque).count();
        Ok(sample.has_more_levels_than(1) && 2 * opaque_pixels < sample.values().count())
    }

    /// Treats untagged fills as no data, as far as `search` allows. Call it before choosing bands.
    pub fn search_fills(&mut self, content: Content, search: &FillSearch) {
        for band in &mut self.bands {
            band.nodata.retain(|&value| search.is_on() || Some(value) == band.tagged);
            band.nodata.extend(search.given());
        }
        let is_searched = search.is_on() && self.decoding.keeps_values();
        let marks = |band: &Band| !band.nodata.is_empty() || band.masked_by.is_some();
        let is_trusted = match content {
            Content::Imagery => !self.alpha_bands.is_empty() || self.bands.iter().any(marks),
            // Processors tag one value, and their unwrappers write another.
            _ => self.is_own || self.bands[0].nodata.contains(&0.0),
        };
        let data =
            self.bands.iter().filter(|band| !band.is_alpha).map(|band| band.number).collect();
        self.fills =
            is_searched.then(|| Arc::new(FillFinder::new(data, is_trusted, content, search)));
    }

    /// Returns the bands of the open `dataset` as they are stored.
    pub fn stored<'a>(&'a self, dataset: &'a Dataset) -> StoredBands<'a> {
        let given = self.fills.as_ref().and_then(|finder| finder.search.given());
        StoredBands { file: &self.file, decoding: &self.decoding, dataset, given }
    }

    /// Keeps only `bands`. An alpha band among them is data, and masks nothing.
    pub fn select(&mut self, bands: Vec<Band>) {
        self.alpha_bands.retain(|&alpha| bands.iter().all(|band| band.number != alpha));
        self.bands = bands;
    }

    /// Returns the bytes of one sample once it is read.
    pub fn sample_bytes(&self) -> usize {
        match self.decoding {
            Decoding::U8 | Decoding::Palette(_) => 1,
            Decoding::SignedBytes | Decoding::U16 | Decoding::I16 => 2,
            Decoding::F32 | Decoding::Decibels => 4,
            Decoding::F64 => 8,
        }
    }

    /// Reads `window` of the file, as a tile at `rect`.
    pub fn read(&self, dataset: &Dataset, window: Rect, rect: Rect) -> Result<Planes> {
        let mut planes =
            self.decode(dataset, window, rect).map_err(|cause| self.file.cannot_read(cause))?;
        if let Some(finder) = &self.fills {
            let read = Vec::from_iter(self.bands.iter().map(|band| band.number));
            planes.zeros = finder.apply(self.stored(dataset), &read, window, &mut planes)?;
        }
        if !self.defers_zeros {
            self.drop_zeros(&mut planes);
        }
        Ok(planes)
    }

    /// Masks [`Planes::zeros`].
    pub fn drop_zeros(&self, planes: &mut Planes) {
        if let Some((zeros, finder)) = planes.zeros.take().zip(self.fills.as_ref())
            && planes.drop_in_all_bands(&zeros)
        {
            finder.search.record(0.0, &self.file.path);
        }
    }

    fn decode(&self, dataset: &Dataset, window: Rect, rect: Rect) -> Result<Planes, String> {
        let numbers: Vec<_> = self.bands.iter().map(|band| band.number).collect();
        let mut shared = Mask { rect, valid: None };
        let samples = match &self.decoding {
            Decoding::U8 => Samples::U8(Tile::new(rect, read(dataset, &numbers, window)?)),
            Decoding::SignedBytes => {
                let bytes = read::<u8>(dataset, &numbers, window)?;
                Samples::I16(Tile::new(rect, bytes.mapv(|byte| (byte as i8).into())))
            }
            Decoding::U16 => Samples::U16(Tile::new(rect, read(dataset, &numbers, window)?)),
            Decoding::I16 => Samples::I16(Tile::new(rect, read(dataset, &numbers, window)?)),
            Decoding::F32 => Samples::F32(Tile::new(rect, read(dataset, &numbers, window)?)),
            Decoding::F64 => Samples::F64(Tile::new(rect, read(dataset, &numbers, window)?)),
            Decoding::Decibels => {
                let samples = read::<Complex32>(dataset, &numbers, window)?;
                let is_fill = |it: Complex32| {
                    it.im == 0.0 && self.bands[0].nodata.iter().any(|&fill| fill as f32 == it.re)
                };
                let mut power = samples.mapv(|it| if is_fill(it) { 0.0 } else { it.norm_sqr() });
                to_decibels(power.view_mut());
                Samples::F32(Tile::new(rect, power))
            }
            Decoding::Palette(palette) => {
                let indices = read::<u16>(dataset, &[1], window)?;
                self.bands[0].nodata.iter().for_each(|&nodata| {
                    shared.drop_value(indices.as_slice().expect("just read"), nodata)
                });
                let colours =
                    indices.mapv(|index| palette.get(index as usize).copied().unwrap_or_default());
                shared.drop_value(&colours.iter().map(|colour| colour[3]).collect::<Vec<_>>(), 0.0);
                let colour =
                    |(band, row, col): (usize, _, _)| colours[[0, row, col]][numbers[band] - 1];
                let dim = (numbers.len(), rect.shape().rows, rect.shape().cols);
                Samples::U8(Tile::new(rect, Array3::from_shape_fn(dim, colour)))
            }
        };
        for &band in &self.alpha_bands {
            let alpha = read::<f32>(dataset, &[band], window)?;
            shared.drop_value(alpha.as_slice().expect("just read"), 0.0);
        }
        let (mut masks, mut stored) = (Vec::new(), (None, shared.clone()));
        for (plane, band) in self.bands.iter().enumerate() {
            if stored.0 != band.masked_by {
                stored = (band.masked_by, shared.clone());
                if let Some(number) = band.masked_by {
                    stored.1.drop_value(&read_mask(dataset, number, window, window.shape())?, 0.0);
                }
            }
            let mut mask = stored.1.clone();
            let tagged = band.nodata.iter().filter(|_| self.decoding.keeps_values());
            for nodata in tagged.flat_map(|&it| fills(it, self.decoding == Decoding::F32)) {
                with_samples!(&samples, tile => mask.drop_value(tile.plane_view(plane).as_slice().expect("just read"), nodata));
            }
            masks.push(mask.valid);
        }
        Ok(Planes { samples, masks, zeros: None })
    }
}

#[derive(Clone)]
struct Mask {
    rect: Rect,
    valid: Option<Tile<u8>>,
}

impl Mask {
    fn drop_value<P: Copy + Into<f64>>(&mut self, plane: &[P], nodata: f64) {
        if !nodata.is_nan()
            && plane.iter().fold(false, |found, &value| found | (value.into() == nodata))
        {
            let valid = plane.iter().map(|&value| u8::from(value.into() != nodata)).collect();
            let valid =
                Array2::from_shape_vec(self.rect.shape().dim(), valid).expect("one for each pixel");
            self.valid = all_valid([self.valid.take(), Some(Tile::from_plane(self.rect, valid))]);
        }
    }
}

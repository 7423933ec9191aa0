//! Any part of a raster at any scale, for looking at.

use gdal::raster::ColorInterpretation;

use super::address::Access;
use super::decoding::{Decoding, decoding};
use super::gaps::read_with_gaps;
use super::picture::Picture;
use super::{Address, GeoGrid, RasterFile};
use crate::hdf5_library::chunk_of;
use crate::prelude::*;

/// The least part of an array that is worth a call.
const LEAST_PART: usize = 256;

/// An open raster.
pub struct Preview {
    /// The file's metadata.
    pub file: RasterFile,
    dataset: Dataset,
}

impl Preview {
    /// Opens `address`.
    ///
    /// # Errors
    ///
    /// Fails if the raster cannot be opened.
    pub fn open(address: Address) -> Result<Self> {
        RasterFile::open(address).map(|(file, dataset)| Self { file, dataset })
    }

    /// Returns the grid of the pixels.
    pub fn frame(&self) -> GeoGrid {
        GeoGrid::of(&self.file, &self.dataset)
    }

    /// Returns the band that is meant, from 1.
    pub fn usual_band(&self) -> usize {
        self.file.band()
    }

    /// Returns the tag `key`.
    pub fn tag(&self, key: &str) -> Option<String> {
        tag(&self.dataset, key)
    }

    /// Returns the bands for red, green and blue, from 1, if the raster has three.
    pub fn colour_bands(&self) -> Option<[usize; 3]> {
        use ColorInterpretation::{BlueBand, GreenBand, RedBand};
        let shown_as = |colour: ColorInterpretation| {
            let mut bands = self.dataset.rasterbands().flatten();
            bands.position(|it| it.color_interpretation() == colour).map(|at| at + 1)
        };
        match [RedBand, GreenBand, BlueBand].map(shown_as) {
            [Some(red), Some(green), Some(blue)] => Some([red, green, blue]),
            _ => (self.file.bands >= 3 && !self.file.sample_type.is_complex()).then_some([1, 2, 3]),
        }
    }

    /// Returns the name of the samples' type, as GDAL has it from 3.7 on.
    pub fn type_name(&self) -> String {
        if self.has_signed_bytes() { "Int8".to_owned() } else { self.file.sample_type.name() }
    }

    fn has_signed_bytes(&self) -> bool {
        let first = self.dataset.rasterband(1);
        first.is_ok_and(|first| {
            decoding(&first, &[self.file.sample_type], false) == Decoding::SignedBytes
        })
    }

    /// Returns the colour table, as red, green, blue and opacity, if the raster has one.
    pub fn palette(&self) -> Option<Vec<[u8; 4]>> {
        let types = vec![self.file.sample_type; self.file.bands];
        match decoding(&self.dataset.rasterband(1).ok()?, &types, true) {
            Decoding::Palette(colours) => Some(colours),
            _ => None,
        }
    }

    /// Plans a picture of `window` in `size` pixels, for `bands` that count from 1. Overviews may hold means, so
    /// they serve only if the values `are_continuous`.
    pub fn plan(
        &self,
        bands: &[usize],
        window: Rect,
        size: Shape,
        are_continuous: bool,
    ) -> Picture {
        let from_overviews = size != window.shape() && self.has_overviews(are_continuous);
        // These can only be decoded from their start.
        let is_sequential = ["PNG", "JPEG"].contains(&&*self.file.driver);
        let block = match from_overviews || is_sequential {
            true => self.file.size,
            false if self.is_array() && size.area() > 1 => self.chunks(),
            false => self.file.block,
        };
        Picture::new(bands, window, size, block, from_overviews)
    }

    /// Reads the physical values of `band`, from 1, at `size` pixels spread over `window`. No data is NaN.
    ///
    /// # Errors
    ///
    /// Fails if the band does not exist, or cannot be read.
    pub fn sample(&self, band: usize, window: Rect, size: Shape) -> Result<Array2<Complex64>> {
        let mut picture = self.plan(&[band], window, size, false);
        picture.advance(self, || true)?;
        Ok(picture.draft().index_axis_move(Axis(0), 0))
    }

    fn is_array(&self) -> bool {
        matches!(self.file.address.access, Access::Array(..) | Access::Plane(..))
    }

    /// Returns the whole chunks of an array that are read at once. GDAL 3.6 gives a row for its block.
    fn chunks(&self) -> Shape {
        let lengths = match &self.file.address.access {
            Access::Array(name, axis) => {
                chunk_of(&self.file.path, name).map(|all| all[*axis..].to_vec())
            }
            Access::Plane(name, _) => chunk_of(&self.file.path, name).map(|all| all[1..].to_vec()),
            _ => None,
        };
        let [rows, cols] = lengths.and_then(|all| all.first_chunk().copied()).unwrap_or([1, 1]);
        let grown = |length: usize| length * (LEAST_PART / length).max(1);
        Shape::new(grown(rows), grown(cols))
    }

    /// Tells whether the raster has overviews that can be trusted. A file of them may be of an earlier raster.
    fn has_overviews(&self, are_continuous: bool) -> bool {
        let count = self.dataset.rasterband(1).and_then(|band| band.overview_count());
        let modified = |path: &PathBuf| vsi::stat(path).map(|it| it.modified);
        let apart =
            self.file.files.iter().find(|it| it.extension().is_some_and(|end| end == "ovr"));
        count.is_ok_and(|count| count > 0)
            && match apart {
                Some(apart) => are_continuous && modified(apart) >= modified(&self.file.path),
                None => are_continuous || self.tag("SWATHFLOW_FORMAT").is_some(),
            }
    }

    /// Reads `window` of `band` as GDAL reduces it to `size`.
    pub(super) fn reduced(
        &self,
        band: usize,
        window: Rect,
        size: Shape,
    ) -> Result<Array2<Complex64>> {
        self.physical(band, || read_with_gaps(&self.dataset, band, window, size))
    }

    /// Reads the pixels of `band` at these `rows` and `cols`, which rise.
    pub(super) fn pick(
        &self,
        band: usize,
        rows: &[usize],
        cols: &[usize],
    ) -> Result<Array2<Complex64>> {
        let (top, left) = (rows[0], cols[0]);
        let bounds =
            Rect { top, left, bottom: rows[rows.len() - 1] + 1, right: cols[cols.len() - 1] + 1 };
        let dim = (rows.len(), cols.len());
        let read = |rect: Rect| read_with_gaps(&self.dataset, band, rect, rect.shape());
        self.physical(band, || {
            if self.is_array() && self.file.sample_type == Complex32::TYPE {
                // GDAL widens an array's samples one by one, which takes longer than decoding them.
                let all = crate::gdal_calls::read::<Complex32>(&self.dataset, &[band], bounds)?;
                return Ok(Array2::from_shape_fn(dim, |(row, col)| {
                    let it = all[(0, rows[row] - top, cols[col] - left)];
                    let is_data = it.is_finite() && it != Complex32::ZERO && !self.file.is_fill(it);
                    if is_data {
                        Complex64::new(it.re.into(), it.im.into())
                    } else {
                        f64::NAN.into()
                    }
                }));
            }
            // GDAL keeps no chunk of an array, so it would decode each again for every row.
            if self.is_array() || bounds.shape().rows == rows.len() {
                let all = read(bounds)?;
                return Ok(Array2::from_shape_fn(dim, |(row, col)| {
                    all[(rows[row] - top, cols[col] - left)]
                }));
            }
            let mut picked = Array2::zeros(dim);
            for (mut own, &row) in picked.outer_iter_mut().zip(rows) {
                let line = read(Rect { top: row, bottom: row + 1, ..bounds })?;
                own.iter_mut().zip(cols).for_each(|(to, col)| *to = line[(0, col - left)]);
            }
            Ok(picked)
        })
    }

    /// Converts the stored values of `band` that `read` gives.
    fn physical(
        &self,
        band: usize,
        read: impl FnOnce() -> Fallible<Array2<Complex64>>,
    ) -> Result<Array2<Complex64>> {
        let converted = catch_gdal_errors(|| {
            let stored = self.dataset.rasterband(band)?;
            let Address { fill, scale, .. } = self.file.address;
            let scale = scale.or(stored.scale()).unwrap_or(1.0);
            let offset = stored.offset().unwrap_or(0.0);
            let is_signed = self.has_signed_bytes();
            let fills = [fill, stored.no_data_value()].map(|fill| fill.map(Complex64::from));
            Ok(read()?.mapv_into(|value| {
                let value = if is_signed && value.re > 127.0 { value - 256.0 } else { value };
                if fills.contains(&Some(value)) { f64::NAN.into() } else { value * scale + offset }
            }))
        });
        converted.map_err(|cause| self.file.cannot_read(cause))
    }
}

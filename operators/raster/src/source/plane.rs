//! One band of any type, for the commands that move a result's layers without knowing what they hold.

use swathflow_tiles::AnyTile;

use super::ground::as_window;
use super::sampling::{BilinearWeights, Interpolation, nearest, sample};
use super::{GeoGrid, RasterFile, RealRaster};
use crate::gdal_calls::metadata_items;
use crate::layer::Layer;
use crate::prelude::*;
use crate::source_window::SourceWindow;

/// A raster of one band. It is opened for each read, since a result can have thousands.
#[derive(Clone, Debug)]
pub struct Plane {
    /// The file's format, sample type and tags.
    pub file: RasterFile,
    /// The raster's grid.
    pub frame: GeoGrid,
    real: Option<RealRaster>,
    tags: Vec<(String, String)>,
}

impl Plane {
    /// Reads the description of `path`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, or has several bands.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        if !file.is_one_band() {
            refuse!(path, "has {} bands, and a layer of a result has one", file.bands);
        }
        let is_of_the_file = |key: &str| {
            key.starts_with("SWATHFLOW_")
                || key.starts_with("Band_")
                || ["AREA_OR_POINT", SourceWindow::TAG].contains(&key)
        };
        let mut tags = metadata_items(&dataset, "");
        tags.retain(|(key, _)| !is_of_the_file(key));
        let real = (!file.sample_type.is_complex())
            .then(|| RealRaster::of(file.clone(), &dataset, "a layer"));
        Ok(Self { real: real.transpose()?, frame: GeoGrid::of(&file, &dataset), file, tags })
    }

    /// Describes an output `name` that can hold this raster's values, with its tags.
    pub fn as_layer(&self, name: &str) -> Layer {
        let (stored, tags) = (self.file.sample_type, self.tags.clone());
        let is_count =
            [u8::TYPE, u16::TYPE, i16::TYPE, u32::TYPE].contains(&stored) && self.is_as_stored();
        match self.file.nodata.filter(|_| is_count) {
            nodata @ Some(_) => {
                Layer { sample_type: stored, nodata, tags, ..Layer::new::<u8>(name, "") }
            }
            // Every value of its own type may be data.
            None if is_count => {
                Layer { tags, ..Layer::new::<f32>(name, "") }.tag("CLASSES", "whole numbers")
            }
            None if stored.is_complex() => Layer { tags, ..Layer::new::<Complex32>(name, "") },
            None if stored == f64::TYPE => Layer { tags, ..Layer::new::<f64>(name, "") },
            None => Layer { tags, ..Layer::new::<f32>(name, "") },
        }
    }

    /// Tells whether the values are real, and have no scale or offset.
    pub fn is_as_stored(&self) -> bool {
        self.real.as_ref().is_some_and(RealRaster::is_as_stored)
    }

    /// Tells whether the samples are complex.
    pub fn is_complex(&self) -> bool {
        self.real.is_none()
    }

    /// Returns the raster of its real values.
    ///
    /// # Errors
    ///
    /// Fails if the samples are complex.
    pub fn into_real(self) -> Result<RealRaster> {
        let Some(real) = self.real else { refuse!(self.file.path, "is complex") };
        Ok(real)
    }

    /// Returns the source of the real values, with NaN for no data. Reads of a complex raster fail.
    pub fn real_source(&self) -> Source<Tile<f64>> {
        let plane = self.clone();
        Source::from_fn(move |rect| Ok(Tile::from_plane(rect, plane.read_real(rect)?)))
    }

    /// Returns the source of the samples as complex numbers, with 0 for no data.
    pub fn complex_source(&self) -> Source<Tile<Complex32>> {
        let plane = self.clone();
        Source::from_fn(move |rect| Ok(Tile::from_plane(rect, plane.read_complex(rect)?)))
    }

    fn read_real(&self, window: Rect) -> Result<Array2<f64>> {
        let Some(real) = &self.real else { refuse!(self.file.path, "is complex") };
        real.reader()?.read_f64(window)
    }

    /// Reads the samples of `window` as complex numbers, with 0 for no data.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn read_complex(&self, window: Rect) -> Result<Array2<Complex32>> {
        let samples = self.file.read(&self.file.dataset()?, &[1], window)?;
        let cleaned = |it: Complex32| {
            if it.is_finite() && !self.file.is_fill(it) { it } else { Complex32::ZERO }
        };
        Ok(samples.index_axis_move(Axis(0), 0).mapv_into(cleaned))
    }

    /// Interpolates the tile at `rect` from the values at the positions of `weights`. Of complex samples the nearest is taken.
    pub(super) fn at(
        &self,
        weights: &BilinearWeights,
        rect: Rect,
        method: Interpolation,
    ) -> Result<AnyTile> {
        let (image, positions) = ((self.file.size, 0.0), weights.positions());
        let single =
            self.real.as_ref().filter(|it| it.is_as_stored() && self.file.sample_type == f32::TYPE);
        Ok(if let (Some(real), Interpolation::Bilinear) = (single, method) {
            let values = weights.apply(|window| real.reader()?.read(window))?;
            AnyTile::F32(Tile::from_plane(rect, as_window(values, rect)))
        } else if self.is_complex() {
            let mut read = |window| self.read_complex(window);
            let values = sample(image, positions, Complex32::ZERO, &mut read, nearest)?;
            AnyTile::C32(Tile::from_plane(rect, as_window(values, rect)))
        } else {
            let pick = |pixels: &_, position| method.pick(pixels, position);
            let values =
                sample(image, positions, f64::NAN, &mut |window| self.read_real(window), pick)?;
            AnyTile::F64(Tile::from_plane(rect, as_window(values, rect)))
        })
    }
}

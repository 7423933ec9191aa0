//! One band of any type, for the commands that move a result's layers without knowing what they hold.

use std::path::Path;

use gdal::Metadata;
use ndarray::{Array2, Axis};
use num_complex::Complex32;
use swathflow_tiles::{AnyTile, LayerSample, Rect, Result, Shape, Tile, bail};

use super::sampling::{Interpolation, Position, nearest, sample};
use super::{GeoGrid, RasterFile, RealRaster};
use crate::Stored;
use crate::gdal_calls::read;
use crate::layer::Layer;
use crate::source_window::SourceWindow;

/// Pixels in a type that holds any file's.
pub enum Values {
    /// NaN is no data.
    Real(Array2<f64>),
    /// 0 is no data.
    Complex(Array2<Complex32>),
}

impl Values {
    /// Converts the values at `rect` to the type of `layer`, with its mark for no data.
    pub fn into_tile_of(self, layer: &Layer, rect: Rect) -> AnyTile {
        let values = match self {
            Self::Complex(values) => return AnyTile::C32(Tile::from_plane(rect, values)),
            Self::Real(values) => {
                values.mapv_into(|it| layer.nodata.filter(|_| it.is_nan()).unwrap_or(it))
            }
        };
        macro_rules! narrowed {
            ($($stored:ty),*) => {$(
                if layer.sample_type == <$stored>::TYPE {
                    return <$stored>::erase(Tile::from_plane(rect, values.mapv(|it| it as $stored)));
                }
            )*};
        }
        narrowed!(u8, u16, i16, u32, f32);
        AnyTile::F64(Tile::from_plane(rect, values))
    }
}

/// A raster of one band. It is opened for each read, since a result can have thousands.
#[derive(Clone, Debug)]
pub struct Plane {
    /// What it says of itself.
    pub file: RasterFile,
    /// Its grid.
    pub frame: GeoGrid,
    real: Option<RealRaster>,
    tags: Vec<(String, String)>,
}

impl Plane {
    /// Describes `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        if !file.is_one_band() {
            bail!(
                in path,
                "{} has {} bands, and a layer of a result has one",
                path.display(),
                file.bands
            );
        }
        let is_of_the_file = |key: &str| {
            key.starts_with("SWATHFLOW_")
                || key.starts_with("Band_")
                || ["AREA_OR_POINT", SourceWindow::TAG].contains(&key)
        };
        let entries = dataset.metadata_domain("").unwrap_or_default();
        let tags =
            entries.iter().filter_map(|it| it.split_once('=')).filter(|it| !is_of_the_file(it.0));
        Ok(Self {
            tags: tags.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            real: (!file.sample_type.is_complex())
                .then(|| RealRaster::open(path, "a layer"))
                .transpose()?,
            frame: GeoGrid::of(&file, &dataset),
            file,
        })
    }

    /// The output `name` that holds the same, with its tags.
    pub fn as_layer(&self, name: &str) -> Layer {
        let (stored, tags) = (self.file.sample_type, self.tags.clone());
        let is_count = [u8::TYPE, u16::TYPE, i16::TYPE, u32::TYPE].contains(&stored)
            && self.real.as_ref().is_some_and(RealRaster::is_as_stored);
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

    /// Its pixels `window`.
    pub fn read(&self, window: Rect) -> Result<Values> {
        match &self.real {
            Some(real) => real.reader()?.read_f64(window).map(Values::Real),
            None => self.read_complex(window).map(Values::Complex),
        }
    }

    fn read_complex(&self, window: Rect) -> Result<Array2<Complex32>> {
        let samples = read::<Complex32>(&self.file.dataset()?, &[1], window)
            .map_err(|cause| self.file.cannot_read(cause))?;
        let cleaned = |it: Complex32| {
            if it.is_finite() && !self.file.is_fill(it) { it } else { Complex32::ZERO }
        };
        Ok(samples.index_axis_move(Axis(0), 0).mapv_into(cleaned))
    }

    /// Its values at `positions`, which fill `shape`. Of complex ones the nearest is taken.
    pub fn at(
        &self,
        positions: &[Position],
        shape: Shape,
        method: Interpolation,
    ) -> Result<Values> {
        let (image, dim) = ((self.file.size, 0.0), (shape.rows, shape.cols));
        let Some(real) = &self.real else {
            let mut values = vec![Complex32::ZERO; shape.area()];
            sample(image, positions, &mut values, &|window| self.read_complex(window), &nearest)?;
            return Ok(Values::Complex(Array2::from_shape_vec(dim, values).expect("they fill it")));
        };
        let (mut values, read) =
            (vec![f64::NAN; shape.area()], |window| real.reader()?.read_f64(window));
        sample(image, positions, &mut values, &read, &|pixels, at| method.pick(pixels, at))?;
        Ok(Values::Real(Array2::from_shape_vec(dim, values).expect("they fill it")))
    }
}

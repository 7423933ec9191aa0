//! Reads a grid's geometry, and whatever else is laid over it.

use std::collections::HashMap;

use ndarray::Zip;

use super::files::{BurstLayers, Kind};
use super::places::Projection;
use super::rim::read_without_strays;
use super::{Geometry, LonLat, ResampledRaster};
use crate::prelude::*;
use crate::source::sampling::{Interpolation, Position, centres, sample, wrapped};
use crate::source::{GeoGrid, RealReader};

/// The most files that stay open. The rest are opened for each read.
const MOST_OPEN: usize = 12;

/// A quantity that geometry gives for a pixel, beside its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// The height in metres.
    Height,
    /// The east component of the unit vector from the ground to the sensor.
    East,
    /// The north component of the unit vector from the ground to the sensor.
    North,
    /// The vertical component of that unit vector, which is the cosine of the incidence angle.
    Up,
    /// The distance to the sensor in metres.
    SlantRange,
    /// A mask in which 0 is neither, 1 shadow, 2 layover and 3 both.
    LayoverShadow,
    /// A mask in which 0 is water.
    Land,
}

impl Quantity {
    fn kind(self) -> Kind {
        match self {
            Self::Height => Kind::Height,
            Self::East | Self::Up => Kind::East,
            Self::North => Kind::North,
            Self::SlantRange => Kind::SlantRange,
            Self::LayoverShadow => Kind::LayoverShadow,
            Self::Land => Kind::Land,
        }
    }

    fn is_line_of_sight(self) -> bool {
        matches!(self, Self::East | Self::North | Self::Up)
    }
}

impl Geometry {
    /// Tells whether the files give `quantity`.
    pub fn has(&self, quantity: Quantity) -> bool {
        let has_angles = self.has_layer(Kind::Incidence)
            && (quantity == Quantity::Up || self.has_layer(Kind::Azimuth));
        self.has_layer(quantity.kind()) || quantity.is_line_of_sight() && has_angles
    }

    /// Creates a reader. Each worker needs its own.
    pub fn reader(&self) -> GeometryReader {
        GeometryReader {
            geometry: self.clone(),
            open: HashMap::new(),
            maps: Vec::new(),
            last: None,
        }
    }
}

/// A reader of windows of a [`Geometry`].
pub struct GeometryReader {
    pub(super) geometry: Geometry,
    open: HashMap<String, RealReader>,
    maps: Vec<(GeoGrid, Projection)>,
    /// The positions of a window on one of those maps, which the next raster mostly shares.
    last: Option<((Rect, usize), Vec<Position>)>,
}

pub(in crate::source) fn as_window<T>(values: Vec<T>, rect: Rect) -> Array2<T> {
    Array2::from_shape_vec(rect.shape().dim(), values).expect("they fill it")
}

impl GeometryReader {
    fn map(&mut self, grid: &GeoGrid) -> Result<usize> {
        let is_it = |(known, _): &(GeoGrid, _)| {
            (known.size, known.georeferencing.transform)
                == (grid.size, grid.georeferencing.transform)
                && known.georeferencing.has_crs_of(&grid.georeferencing)
        };
        if let Some(at) = self.maps.iter().position(is_it) {
            return Ok(at);
        }
        if self.maps.len() > MOST_OPEN {
            (self.maps, self.last) = (Vec::new(), None);
        }
        self.maps.push((grid.clone(), Projection::of(grid)?));
        Ok(self.maps.len() - 1)
    }

    /// Projects `places` to positions on `map`, or to NaN where it does not reach.
    ///
    /// # Errors
    ///
    /// Fails if `map` has no usable coordinate system or geotransform.
    pub fn positions_on(&mut self, map: &GeoGrid, places: &[LonLat]) -> Result<Vec<Position>> {
        self.map(map).map(|at| self.maps[at].1.positions(places))
    }

    pub(super) fn places_on(
        &mut self,
        map: &GeoGrid,
        positions: &[Position],
    ) -> Result<Vec<LonLat>> {
        self.map(map).map(|at| self.maps[at].1.places(positions))
    }

    /// Returns the longitude and latitude of `positions` in the grid, or NaN where they are unknown.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn places_at(&mut self, positions: &[Position]) -> Result<Vec<LonLat>> {
        let geometry = self.geometry.clone();
        if geometry.frame().is_on_map() {
            return self.places_on(geometry.frame(), positions);
        }
        self.read_places(positions.len(), |own, layer| {
            own.at(layer, positions, Interpolation::Coordinates)
        })
    }

    /// Joins so many longitudes and latitudes, which `read` takes from their rasters.
    fn read_places(
        &mut self,
        count: usize,
        read: impl Fn(&mut Self, &ResampledRaster) -> Result<Vec<f64>>,
    ) -> Result<Vec<LonLat>> {
        let geometry = self.geometry.clone();
        let mut pieces = geometry.0.pieces.iter().map(|piece| &piece.layers);
        let Some(layers) = pieces.find(|layers| layers.contains_key(&Kind::Longitude)) else {
            return Ok(vec![LonLat(f64::NAN, f64::NAN); count]);
        };
        let mut read = |kind: Kind| match layers[&kind].affine {
            Some(_) => read(self, &layers[&kind]),
            None => {
                let path = &layers[&kind].raster.file().path;
                refuse!(path, "is on a map, and {} is not", geometry.frame().name)
            }
        };
        let both = read(Kind::Longitude)?.into_iter().zip(read(Kind::Latitude)?);
        Ok(both.map(|(lon, lat)| LonLat(wrapped(lon), lat)).collect())
    }

    /// Returns the longitude and latitude of the pixels of `rect`, or NaN where they are unknown.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn places(&mut self, rect: Rect) -> Result<Array2<LonLat>> {
        let read = |own: &mut Self, layer: &_| {
            Ok(own.sample(layer, rect, Interpolation::Coordinates)?.into_raw_vec_and_offset().0)
        };
        let places = match self.geometry.frame().is_on_map() {
            true => self.places_at(&centres(rect)),
            false => self.read_places(rect.area(), read),
        };
        Ok(as_window(places?, rect))
    }

    pub(super) fn positions_in(
        &mut self,
        resampled: &ResampledRaster,
        positions: &[Position],
    ) -> Result<Vec<Position>> {
        let Some(affine) = resampled.affine else {
            let places = self.places_at(positions)?;
            return self.positions_on(resampled.raster.frame(), &places);
        };
        let moved = positions.iter().map(|&[row, col]| affine.apply(col, row));
        Ok(moved.map(|(col, row)| [row, col]).collect())
    }

    pub(super) fn at(
        &mut self,
        resampled: &ResampledRaster,
        positions: &[Position],
        method: Interpolation,
    ) -> Result<Vec<f64>> {
        let own = self.positions_in(resampled, positions)?;
        self.at_own(resampled, &own, method)
    }

    fn at_own(
        &mut self,
        resampled: &ResampledRaster,
        positions: &[Position],
        method: Interpolation,
    ) -> Result<Vec<f64>> {
        let file = resampled.raster.file();
        let image = (file.size, resampled.beyond());
        let mut read = |window| self.window(resampled, window, method);
        sample(image, positions, f64::NAN, &mut read, |pixels, at| method.pick(pixels, at))
    }

    /// Reads `window` of the raster's own pixels, for interpolation by `method`.
    fn window(
        &mut self,
        ResampledRaster { raster, .. }: &ResampledRaster,
        window: Rect,
        method: Interpolation,
    ) -> Result<Array2<f64>> {
        let key = raster.file().address().to_string();
        let reader = self.open.remove(&key).map_or_else(|| raster.reader(), Ok)?;
        let values = match method {
            Interpolation::Coordinates => read_without_strays(&reader, window, raster.file().size),
            _ => reader.read_f64(window),
        };
        if self.open.len() < MOST_OPEN {
            self.open.insert(key, reader);
        }
        values
    }

    /// Interpolates `resampled` at the pixels of `rect`, as (row, column). No data is NaN.
    ///
    /// # Errors
    ///
    /// Fails if the raster or the geometry cannot be read.
    pub fn sample(
        &mut self,
        resampled: &ResampledRaster,
        rect: Rect,
        method: Interpolation,
    ) -> Result<Array2<f64>> {
        let is_within = rect.area() > 0 && rect.clip(resampled.raster.file().size) == rect;
        if is_within && resampled.affine == Some(GeoTransform::IDENTITY) {
            return self.window(resampled, rect, method);
        }
        if resampled.affine.is_some() {
            return Ok(as_window(self.at(resampled, &centres(rect), method)?, rect));
        }
        let key = (rect, self.map(resampled.raster.frame())?);
        let positions = match self.last.take().filter(|last| last.0 == key) {
            Some((_, known)) => known,
            None => self.positions_in(resampled, &centres(rect))?,
        };
        let values = self.at_own(resampled, &positions, method)?;
        self.last = Some(((rect, self.map(resampled.raster.frame())?), positions));
        Ok(as_window(values, rect))
    }

    /// Reads `quantity` for the pixels of `rect`, as (row, column). No data is NaN.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn read(&mut self, quantity: Quantity, rect: Rect) -> Result<Array2<f64>> {
        let (geometry, mut all) =
            (self.geometry.clone(), as_window(vec![f64::NAN; rect.area()], rect));
        for piece in &geometry.0.pieces {
            let Some(mut own) = self.of_piece(piece, quantity, rect)? else { continue };
            // A burst's layers are filled out to a rectangle, and only this one says where.
            if let Some(east) = piece.layers.get(&Kind::East) {
                own += &(self.sample(east, rect, Interpolation::Nearest)? * 0.0);
            }
            all.zip_mut_with(&own, |all, &own| *all = if all.is_nan() { own } else { *all });
            if !all.iter().any(|it| it.is_nan()) {
                break;
            }
        }
        Ok(all)
    }

    fn of_piece(
        &mut self,
        piece: &BurstLayers,
        quantity: Quantity,
        rect: Rect,
    ) -> Result<Option<Array2<f64>>> {
        let mut layer = |kind: Kind| {
            let is_smooth = matches!(kind, Kind::Height | Kind::Incidence | Kind::SlantRange);
            let method = if is_smooth { Interpolation::Bilinear } else { Interpolation::Nearest };
            piece.layers.get(&kind).map(|it| self.sample(it, rect, method)).transpose()
        };
        if quantity.is_line_of_sight() && !piece.layers.contains_key(&Kind::East) {
            if quantity == Quantity::Up {
                return Ok(layer(Kind::Incidence)?.map(|all| all.mapv(|it| it.to_radians().cos())));
            }
            let Some((incidence, azimuth)) = layer(Kind::Incidence)?.zip(layer(Kind::Azimuth)?)
            else {
                return Ok(None);
            };
            let component = |incidence: &f64, azimuth: &f64| match quantity {
                Quantity::East => -incidence.to_radians().sin() * azimuth.to_radians().sin(),
                _ => incidence.to_radians().sin() * azimuth.to_radians().cos(),
            };
            return Ok(Some(Zip::from(&incidence).and(&azimuth).map_collect(component)));
        }
        let own = layer(quantity.kind())?;
        if quantity != Quantity::Up {
            return Ok(own);
        }
        let up = |east: &f64, north: &f64| (1.0 - east * east - north * north).sqrt();
        let both = own.zip(layer(Kind::North)?);
        Ok(both.map(|(east, north)| Zip::from(&east).and(&north).map_collect(up)))
    }
}

//! The angles, the range and the time of day at which a result's ground was seen.

use jiff::civil;
use ndarray::{Array2, Zip};
use swathflow_kernels::look_angles;
use swathflow_kernels::series::Orbit;

use crate::prelude::*;
use crate::tags::{HEADING, INCIDENCE, SLANT_RANGE, start_time_of};

/// The viewing geometry of a result. What a user gives replaces what the result has, and the rest stays unknown.
#[derive(Clone)]
pub struct Viewing {
    geometry: Geometry,
    /// One incidence for all pixels in degrees, in place of the geometry's.
    pub incidence: Option<f64>,
    /// One heading for all pixels in degrees clockwise from north, in place of the geometry's.
    pub heading: Option<f64>,
    /// The slant range in the middle of the scene in metres, in place of the geometry's.
    pub slant_range: Option<f64>,
    /// The time of day of the acquisitions, in UTC.
    pub time: Option<civil::Time>,
    /// Whether the radar looks to the left.
    pub looks_left: bool,
}

impl Viewing {
    /// Takes what `geometry` has, and the rest from the tags of `file`.
    pub(crate) fn of(geometry: &Geometry, file: &RasterFile) -> Self {
        let lacking =
            |quantity, key| (!geometry.has(quantity)).then(|| number_tagged(&file.path, key))?;
        Self {
            geometry: geometry.clone(),
            incidence: lacking(Quantity::Up, INCIDENCE),
            heading: lacking(Quantity::East, HEADING),
            slant_range: lacking(Quantity::SlantRange, SLANT_RANGE),
            time: start_time_of(&file.path),
            looks_left: file.looks_left,
        }
    }

    /// Tells whether the incidence is known.
    pub fn has_incidence(&self) -> bool {
        self.incidence.is_some() || self.geometry.has(Quantity::Up)
    }

    /// Tells whether the azimuth of the line of sight is known.
    pub fn has_azimuth(&self) -> bool {
        self.heading.is_some() || self.geometry.has(Quantity::East)
    }

    /// Reads the incidence at `rect` in degrees, with NaN where it is unknown.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn incidences(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<f64>> {
        Ok(match self.incidence {
            Some(degrees) => Array2::from_elem(rect.shape().dim(), degrees),
            None => reader.read(Quantity::Up, rect)?.mapv_into(look_angles::incidence),
        })
    }

    /// Reads the cosine of the incidence at `rect`, with NaN where it is unknown.
    pub(crate) fn ups(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<f64>> {
        Ok(self.incidences(reader, rect)?.mapv_into(|degrees| degrees.to_radians().cos()))
    }

    /// Reads the [azimuth](look_angles) at `rect` in degrees, with NaN where it is unknown.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
    pub fn azimuths(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<f64>> {
        if let Some(heading) = self.heading {
            let azimuth = look_angles::swap_heading_and_azimuth(heading, self.looks_left);
            return Ok(Array2::from_elem(rect.shape().dim(), azimuth));
        }
        let (east, north) =
            (reader.read(Quantity::East, rect)?, reader.read(Quantity::North, rect)?);
        Ok(Zip::from(&east)
            .and(&north)
            .map_collect(|&east, &north| look_angles::azimuth(east, north)))
    }

    /// Returns the cosine of the incidence in the middle of the scene, if it is known.
    pub(crate) fn typical_up(&self) -> Result<Option<f64>> {
        let given = self.incidence.map(|degrees| degrees.to_radians().cos());
        given.map_or_else(|| self.geometry.typical(Quantity::Up), |up| Ok(Some(up)))
    }

    /// Returns the heading in the middle of the scene, if it is known.
    pub(crate) fn typical_heading(&self) -> Result<Option<f64>> {
        let [east, north] = [Quantity::East, Quantity::North].map(|it| self.geometry.typical(it));
        let azimuth = east?.zip(north?).map(|(east, north)| look_angles::azimuth(east, north));
        let own = azimuth.map(|it| look_angles::swap_heading_and_azimuth(it, self.looks_left));
        Ok(self.heading.or(own))
    }

    /// Finds the slant ranges of a radar of `wavelength` metres, if they and the incidence are known.
    pub(crate) fn ranges(&self, wavelength: f64) -> Result<Option<SlantRanges>> {
        let Some(up) = self.typical_up()? else { return Ok(None) };
        let stored = self.geometry.typical(Quantity::SlantRange)?;
        let candidates = [
            (self.slant_range, RangeSource::Middle),
            (stored, RangeSource::Geometry),
            (Orbit::sentinel_1_range(wavelength, up), RangeSource::Altitude),
        ];
        let found = candidates.into_iter().find_map(|(range, source)| Some((range?, source)));
        Ok(found.map(|(range, source)| SlantRanges { orbit: Orbit::new(range, up), up, source }))
    }
}

/// The origin of a result's slant ranges.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RangeSource {
    /// The geometry has each pixel's.
    Geometry,
    /// That in the middle of the scene is known.
    Middle,
    /// They follow from Sentinel-1's usual altitude.
    Altitude,
}

/// The distance of each pixel to the sensor.
#[derive(Clone, Copy)]
pub(crate) struct SlantRanges {
    pub orbit: Orbit,
    /// The cosine of the incidence in the middle of the scene.
    pub up: f64,
    pub source: RangeSource,
}

impl SlantRanges {
    /// Reads the ranges at `rect`, in metres.
    pub fn read(
        self,
        viewing: &Viewing,
        reader: &mut GeometryReader,
        rect: Rect,
    ) -> Result<Array2<f64>> {
        match self.source {
            RangeSource::Geometry => reader.read(Quantity::SlantRange, rect),
            _ => Ok(self.orbit.ranges(&viewing.ups(reader, rect)?)),
        }
    }
}

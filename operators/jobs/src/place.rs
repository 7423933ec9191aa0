//! The options that speak of the ground, and not of pixels.

use std::path::Path;

use swathflow_formats::{FinishedResult, geometry_beside, geometry_in};
use swathflow_raster::source::{Bbox, Extent, GeoGrid, Geometry, Labels};
use swathflow_tiles::{Context, Error, Rect, Result, bail};

use super::Options;

impl Options {
    /// What is known of the ground of `frame`.
    pub fn geometry_of(&self, frame: &GeoGrid) -> Result<Geometry> {
        match &self.geometry {
            _ if self.no_geometry => Ok(Geometry::of(frame)),
            Some(folder) => geometry_in(folder, frame),
            None => geometry_beside(frame).context(|| "the geometry beside the input cannot be used; mend it, or give --geometry DIR or --no-geometry"),
        }
    }

    /// Opens the geometry that `result` has for its `frame`, unless the options give another.
    pub(super) fn geometry_of_result(
        &self,
        result: &FinishedResult,
        frame: &GeoGrid,
    ) -> Result<Geometry> {
        let is_overridden = self.geometry.is_some() || self.no_geometry;
        let own = if is_overridden { None } else { result.geometry(frame)? };
        own.map_or_else(|| self.geometry_of(frame), Ok)
    }

    /// Enough of that to place its pixels. A map needs no files.
    pub(super) fn places_of(&self, frame: &GeoGrid) -> Result<Geometry> {
        if frame.is_on_map() { Ok(Geometry::of(frame)) } else { self.geometry_of(frame) }
    }

    /// The pixels of `geometry` that are to be worked on.
    pub(super) fn part_of(&self, geometry: &Geometry) -> Result<Rect> {
        let frame = geometry.frame();
        match self.bbox {
            Some(bbox) => pixels_in(&bbox, geometry),
            None => Ok(frame.extent(frame.size, self.crop)?.crop),
        }
    }

    /// Applies any `--bbox` to an `extent` of `frame` that was opened with `--crop`.
    pub(super) fn narrow(&self, extent: &mut Extent, frame: &GeoGrid) -> Result<()> {
        if let Some(bbox) = self.bbox {
            extent.crop = pixels_in(&bbox, &self.places_of(frame)?)?;
        }
        Ok(())
    }

    /// For a stage that works on `crop` of its input, or on all.
    pub(super) fn with_crop(&self, crop: Option<Rect>) -> Self {
        Self { crop, bbox: None, ..self.clone() }
    }
}

fn pixels_in(bbox: &Bbox, geometry: &Geometry) -> Result<Rect> {
    geometry.check_placed("--bbox")?;
    match geometry.within(bbox)? {
        Some(pixels) => Ok(pixels),
        None => bail!(
            "--bbox {bbox} has no pixel of {}, which spans about {:.4}",
            geometry.frame().name,
            geometry.bounds()?
        ),
    }
}

/// Fails unless `degrees` can be an incidence. Radians are the likely slip.
pub(super) fn check_incidence(degrees: f64) -> Result<f64> {
    match (5.0..85.0).contains(&degrees) {
        true => Ok(degrees),
        false => {
            Err(Error::failed(format!("--incidence is in degrees, and {degrees} does not look so")))
        }
    }
}

/// The part of the labels at `path` that `options` ask for.
pub(super) fn open_labels(path: &Path, options: &Options) -> Result<Labels> {
    let mut labels = Labels::open(path, options.crop)?.with_zero_as_segment();
    let frame = labels.frame().clone();
    options.narrow(&mut labels.extent, &frame).map(|()| labels)
}

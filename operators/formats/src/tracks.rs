//! One track's finished velocity on a map, as an input of the decomposition into east and up.

use ndarray::Array2;
use swathflow_kernels::decompose::LosVelocity;
use swathflow_raster::output::{InputFile, MANIFEST};
use swathflow_tiles::Source;

use crate::prelude::*;
use crate::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL, parse_pixel};
use crate::{FinishedResult, GEO, geometry_beside};

/// A finished velocity in metres per year, on a map.
pub struct Track {
    result: FinishedResult,
    /// The line-of-sight velocity.
    pub velocity: RealRaster,
    /// The standard error of the velocity.
    pub std: RealRaster,
    /// The grid of both, with any look angles.
    pub geometry: Geometry,
}

impl Track {
    /// Opens the result in `folder` or, if that is in radar coordinates, its geocoded layers.
    ///
    /// # Errors
    ///
    /// Fails if `folder` has no finished velocity that is on a map and in metres.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut result = FinishedResult::open_time_series(folder)?;
        if !result.layer("velocity.tif")?.frame().is_on_map() {
            if !vsi::is_file(&folder.join(GEO).join(MANIFEST)) {
                bail!(
                in folder,
                                   "{0} is on no map; give --geometry DIR to `displacement` or `invert`, or run `geocode {0} --geometry DIR -o {0}/{GEO}`",
                                   folder.display()
                               );
            }
            result = FinishedResult::open_time_series(&folder.join(GEO))?;
        }
        let velocity = result.layer("velocity.tif")?;
        let std = result.layer("velocity_std.tif")?;
        if tagged(&velocity.file().path, "UNITS").as_deref() != Some("m/yr") {
            refuse!(folder, "is not in metres; make it with --wavelength");
        }
        let unusable = || "the geometry beside the input cannot be used";
        let beside = || geometry_beside(velocity.frame()).context(unusable);
        let geometry = result.geometry(velocity.frame())?.map_or_else(beside, Ok)?;
        Ok(Self { result, velocity, std, geometry })
    }

    /// Lists every file that the track is read from.
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.geometry.files()[..], &self.velocity.file().files, &self.std.file().files].concat()
    }

    /// Lists the files that the result was made from, looking through any `geocode`.
    fn inputs(&self) -> Vec<InputFile> {
        let manifest = &self.result.manifest;
        let mut geocoded = manifest.inputs.iter().filter(|_| manifest.command == "geocode");
        let source = geocoded.find_map(|input| {
            let layer = vsi::path_of(input.path.as_ref()).ok()?;
            FinishedResult::open_time_series(layer.parent()?).ok()
        });
        source.map_or(manifest.inputs.clone(), |source| source.manifest.inputs)
    }

    /// Tells whether both were made from mostly the same files, or from copies of all. Two different tracks
    /// may share a mask or a DEM.
    pub fn has_inputs_of(&self, other: &Self) -> bool {
        let both = [self, other].map(Self::inputs);
        let [ours, theirs] = both.each_ref().map(|all| all.iter().map(|it| (&it.path, &it.sample)));
        let [ours, theirs] = [ours, theirs].map(BTreeSet::from_iter);
        let contents = |all: Vec<InputFile>| all.into_iter().map(|it| it.sample).collect();
        let [our_contents, their_contents]: [Option<BTreeSet<_>>; 2] = both.clone().map(contents);
        2 * ours.intersection(&theirs).count() > ours.len().min(theirs.len())
            || our_contents.is_some() && our_contents == their_contents
    }

    /// Tells whether the two time series overlap for under half of the time that they span together.
    pub fn differs_in_period_from(&self, other: &Self) -> bool {
        let period = |track: &Self| {
            let dates = track.result.dates();
            Some([dates.first()?, dates.last()?].map(|(date, _)| date.day_number()))
        };
        period(self).zip(period(other)).is_some_and(|([start, end], [other_start, other_end])| {
            let overlap = end.min(other_end) - start.max(other_start);
            2 * overlap < end.max(other_end) - start.min(other_start)
        })
    }

    /// Finds where the track's reference lies. A result that was made without geometry has only its pixel.
    pub fn reference(&self) -> Option<LonLat> {
        let tag = |key| tagged(&self.velocity.file().path, key);
        let of_pixel = || self.geometry.place_of(parse_pixel(&tag(REFERENCE_PIXEL)?)?).ok()?;
        tag(REFERENCE_LONLAT).and_then(|text| text.parse().ok()).or_else(of_pixel)
    }

    /// Lays the track over the grid of `ground`. A `line_of_sight` (east, up) replaces its own look angles.
    ///
    /// # Errors
    ///
    /// Fails if the two grids cannot be related.
    pub fn on(&self, ground: &Geometry, line_of_sight: Option<[f64; 2]>) -> Result<ResampledTrack> {
        Ok(ResampledTrack {
            geometry: self.geometry.on(ground.frame())?,
            velocity: ground.resample(self.velocity.clone())?,
            std: ground.resample(self.std.clone())?,
            line_of_sight,
        })
    }
}

/// A [`Track`] that is interpolated bilinearly on another grid.
#[derive(Clone)]
pub struct ResampledTrack {
    geometry: Geometry,
    velocity: ResampledRaster,
    std: ResampledRaster,
    line_of_sight: Option<[f64; 2]>,
}

impl ResampledTrack {
    /// Reads only the velocity at `rect`, with NaN for no data.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn velocity(&self, rect: Rect) -> Result<Array2<f64>> {
        self.geometry.reader().sample(&self.velocity, rect, Interpolation::Bilinear)
    }

    /// Returns the source of the velocity, its standard error and the line of sight.
    pub fn source(&self) -> Source<LosVelocity> {
        let track = self.clone();
        Source::new(move || {
            let Self { geometry, velocity, std, line_of_sight } = track.clone();
            let mut reader = geometry.reader();
            Ok(move |rect: Rect| {
                let velocity = reader.sample(&velocity, rect, Interpolation::Bilinear)?;
                let std = reader.sample(&std, rect, Interpolation::Bilinear)?;
                let [east, up] = match line_of_sight {
                    Some(both) => both.map(|value| Array2::from_elem(rect.shape().dim(), value)),
                    None => [reader.read(Quantity::East, rect)?, reader.read(Quantity::Up, rect)?],
                };
                Ok(LosVelocity { velocity, std, east, up })
            })
        })
    }
}

//! A folder that an earlier command wrote, as the input of another.

use std::path::{Path, PathBuf};

use swathflow_formats::geometry_in;
use swathflow_raster::output::{Format, MANIFEST, Manifest};
use swathflow_raster::source::{Date, GeoGrid, Geometry, RealRaster};
use swathflow_tiles::{Result, bail};

use super::Options;

/// Where a result keeps the geometry of its own pixels, and its layers on a map.
pub(super) const GEOMETRY: &str = "geometry";
pub(super) const GEO: &str = "geo";

pub(super) struct Finished {
    pub folder: PathBuf,
    pub made: Manifest,
    pub format: Format,
}

impl Finished {
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        Ok(Manifest::read(&folder.join(MANIFEST))?.map(|made| {
            let format =
                made.parameters.get("format").and_then(|format| format.as_str()?.parse().ok());
            Self { folder: folder.to_owned(), format: format.unwrap_or_default(), made }
        }))
    }

    /// Fails unless `folder` has time series and their velocity.
    pub fn of_motion(folder: &Path) -> Result<Self> {
        match Self::open(folder)?
            .filter(|it| it.made.files.contains_key(&it.format.rename("velocity.tif")))
        {
            Some(found) => Ok(found),
            None => {
                bail!("{} is not a finished result of `displacement` or `invert`", folder.display())
            }
        }
    }

    /// The dates of its series, each with its file.
    pub fn dates(&self) -> Vec<(Date, &str)> {
        let date_of = |name: &str| {
            let (date, extension) = name.strip_prefix("timeseries/")?.split_once('.')?;
            date.parse::<Date>().ok().filter(|_| extension == self.format.extension())
        };
        self.made.files.keys().filter_map(|name| Some((date_of(name)?, &name[..]))).collect()
    }

    /// The layer that is `name` as a GeoTIFF.
    pub fn layer(&self, name: &str) -> Result<RealRaster> {
        RealRaster::open(&self.folder.join(self.format.rename(name)), "a result")
    }

    /// Its own geometry for its `frame`, unless the options give another.
    pub fn geometry(&self, frame: &GeoGrid, options: &Options) -> Result<Geometry> {
        let has_own = self.made.files.keys().any(|name| Path::new(name).starts_with(GEOMETRY));
        match has_own && options.geometry.is_none() && !options.no_geometry {
            true => geometry_in(&self.folder.join(GEOMETRY), frame),
            false => options.geometry_of(frame),
        }
    }
}

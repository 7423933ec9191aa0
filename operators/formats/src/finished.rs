//! A folder that an earlier command wrote, as the input of another.

use swathflow_raster::output::{Format, MANIFEST, Manifest};

use crate::geometry_in;
use crate::prelude::*;

/// The subfolder in which a result keeps the geometry of its own pixels.
pub const GEOMETRY: &str = "geometry";

/// The subfolder in which a result keeps its geocoded layers.
pub const GEO: &str = "geo";

/// A folder that one of swathflow's commands has finished writing.
pub struct FinishedResult {
    /// The folder.
    pub folder: PathBuf,
    /// The record of its command, inputs and files.
    pub manifest: Manifest,
    format: Format,
}

impl FinishedResult {
    /// Opens `folder`, or returns `None` if it has no manifest.
    ///
    /// # Errors
    ///
    /// Fails if the manifest cannot be read.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        Ok(Manifest::read(&folder.join(MANIFEST))?.map(|manifest| {
            let format = manifest.parameters.get("format").and_then(|it| it.as_str()?.parse().ok());
            Self { folder: folder.to_owned(), format: format.unwrap_or_default(), manifest }
        }))
    }

    /// Opens a `folder` of time series and their velocity.
    ///
    /// # Errors
    ///
    /// Fails if it is no finished result, or has no velocity.
    pub fn open_time_series(folder: &Path) -> Result<Self> {
        let Some(result) = Self::open(folder)?.filter(|it| it.has("velocity.tif")) else {
            refuse!(folder, "is not a finished result of `displacement` or `invert`")
        };
        Ok(result)
    }

    /// Lists the dates of the time series in order, each with the name of its file.
    pub fn dates(&self) -> Vec<(Date, &str)> {
        let date_of = |name: &str| {
            let (date, extension) = name.strip_prefix("timeseries/")?.split_once('.')?;
            date.parse::<Date>().ok().filter(|_| extension == self.format.extension())
        };
        self.manifest.files.keys().filter_map(|name| Some((date_of(name)?, &name[..]))).collect()
    }

    /// Lists the [`dates`](Self::dates) of a result that must have a series.
    pub(crate) fn series(&self) -> Result<Vec<(Date, &str)>> {
        let dates = self.dates();
        if dates.len() < 2 {
            refuse!(
                self.folder,
                "has no time series; give the result that it was made from, or run `fit` with --series"
            );
        }
        Ok(dates)
    }

    /// Lists the rasters that lie directly in the subfolder `folder`, or for "" beside the manifest.
    pub fn rasters_in(&self, folder: &str) -> impl Iterator<Item = &str> {
        let names = self.manifest.files.keys().map(String::as_str);
        names.filter(move |name| {
            Format::is_raster(name) && Path::new(name).parent() == Some(folder.as_ref())
        })
    }

    /// Opens a layer by the `name` that it has as a GeoTIFF, whatever the result's format.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, or is not one real band.
    pub fn layer(&self, name: &str) -> Result<RealRaster> {
        RealRaster::open(&self.path_of(name), "a result")
    }

    /// Tells whether it has the layer that would be `name` as a GeoTIFF.
    pub fn has(&self, name: &str) -> bool {
        self.manifest.files.contains_key(&self.format.rename(name))
    }

    /// Returns the path of the layer that would be `name` as a GeoTIFF.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(self.format.rename(name))
    }

    /// Opens the geometry that was written with the layers on `grid`, if there is any.
    ///
    /// # Errors
    ///
    /// Fails if its files cannot be opened, or do not suit `grid`.
    pub fn geometry(&self, grid: &GeoGrid) -> Result<Option<Geometry>> {
        let has_own = self.manifest.files.keys().any(|name| Path::new(name).starts_with(GEOMETRY));
        has_own.then(|| geometry_in(&self.folder.join(GEOMETRY), grid)).transpose()
    }
}

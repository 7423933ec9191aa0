//! The interface of an export format, and the time series that it is given.

use serde::{Deserialize, Serialize};
use swathflow_raster::output::Staging;
use swathflow_tiles::{Grid, Status};

use crate::FinishedResult;
use crate::prelude::*;

/// The transform of a result that is not on a map: columns to the right, and negative rows.
pub(super) const PIXEL_GRID: GeoTransform = GeoTransform([0.0, 1.0, 0.0, 0.0, 0.0, -1.0]);

/// One format that a result can be exported to. It is serialised as its name.
#[derive(Debug)]
pub struct ExportFormat {
    /// The name by which users choose it.
    pub name: &'static str,
    /// The line that describes it in the help.
    pub help: &'static str,
    /// Whether it takes coordinates from the geometry where the result is not on a map.
    pub uses_lonlat: bool,
    /// The check that a result suits the format. It also returns the files and the bytes of memory it needs.
    pub plan: fn(&TimeSeries) -> Result<(ExportFiles, usize)>,
    /// The writer, which runs on one thread.
    pub write: fn(&TimeSeries, &ExportTarget) -> Result<ExportSummary>,
}

impl Serialize for ExportFormat {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

/// The files that an export writes.
pub enum ExportFiles {
    /// One file with this extension, to be made at [`Staging::other_file`].
    Single(&'static str),
    /// A folder of files with these names, each to be made at [`Staging::attach`].
    Folder(Vec<String>),
}

/// The place that an export writes to.
pub struct ExportTarget<'a> {
    /// The hidden folder from which the files are published.
    pub staging: &'a Staging,
    /// The path that the user gave, for messages.
    pub shown: &'a Path,
    /// The run's metadata, for formats that hold any.
    pub tags: &'a [(String, String)],
    /// The run's status. A writer checks it for each window, so that it can be interrupted.
    pub status: &'a Status,
}

/// The outcome of an export.
#[derive(Serialize, Deserialize)]
pub struct ExportSummary {
    /// The plural name of the items that were written, and their number.
    pub count: (String, usize),
    /// A loss that the user should know of.
    pub warning: Option<String>,
}

/// The layers of a finished result that are exported. They share a grid.
pub struct TimeSeries {
    pub(super) folder: PathBuf,
    /// The part that is exported.
    pub crop: Rect,
    pub(super) geometry: Geometry,
    pub(super) velocity: RealRaster,
    velocity_std: RealRaster,
    pub(super) temporal_coherence: RealRaster,
    connection: RealRaster,
    /// The displacement on each date.
    pub dates: Vec<(Date, RealRaster)>,
}

impl TimeSeries {
    /// The size of the windows to read: the height of a storage block, and the width of several.
    pub const WINDOW: Shape = Shape::new(128, 256);

    /// Opens the part `crop` of `result`, whose grid has `geometry`.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be opened, or is on another grid than the velocity.
    pub fn open(result: &FinishedResult, geometry: Geometry, crop: Rect) -> Result<Self> {
        let dates = result.dates().into_iter().map(|(date, name)| Ok((date, result.layer(name)?)));
        let series = Self {
            folder: result.folder.clone(),
            crop,
            geometry,
            dates: dates.collect::<Result<_>>()?,
            velocity: result.layer("velocity.tif")?,
            velocity_std: result.layer("velocity_std.tif")?,
            temporal_coherence: result.layer("temporal_coherence.tif")?,
            connection: result.layer("connection.tif")?,
        };
        let grid = series.velocity.frame();
        series.layers().try_for_each(|layer| layer.frame().check_same_grid(grid))?;
        Ok(series)
    }

    /// Lists every file that the export depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        let own = self.layers().flat_map(|layer| layer.file().files.clone());
        own.chain(self.geometry.files()).collect()
    }

    /// Returns a warning if `format` will have pixels for coordinates.
    pub fn coordinates_warning(&self, format: &ExportFormat) -> Option<String> {
        let is_placed = self.geometry.is_placed();
        let has_transform = self.velocity.frame().georeferencing.transform.is_some();
        let advice = if is_placed { "; its geo/ is on one" } else { "" };
        let folder = self.folder.display();
        (!(has_transform || is_placed && format.uses_lonlat)).then(|| {
            format!(
                "{folder} is not on a map, so the coordinates are columns and negative rows{advice}"
            )
        })
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = &RealRaster> {
        let single =
            [&self.velocity, &self.velocity_std, &self.temporal_coherence, &self.connection];
        single.into_iter().chain(self.dates.iter().map(|(_, raster)| raster))
    }

    /// Cuts the crop into windows of `shape`, in the files' pixels.
    pub(super) fn windows(&self, shape: Shape) -> Vec<Rect> {
        let Rect { top, left, .. } = self.crop;
        let in_file = |rect: Rect| Rect::at(top + rect.top, left + rect.left, rect.shape());
        Grid::of_crop(self.crop, shape).rects().map(in_file).collect()
    }
}

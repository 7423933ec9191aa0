//! The interface of an export format.

use serde::{Deserialize, Serialize};
use swathflow_raster::output::Staging;
use swathflow_tiles::Status;

use crate::TimeSeries;
use crate::prelude::*;
use crate::tags::{CORRECTIONS, GNSS_TIE, REFERENCE_LONLAT, REFERENCE_PIXEL, START_TIME};

/// The transform of a result that is not on a map: columns to the right, and negative rows.
pub(super) const PIXEL_GRID: GeoTransform = GeoTransform([0.0, 1.0, 0.0, 0.0, 0.0, -1.0]);

/// One format that a result can be exported to. It is serialised as its name.
#[derive(Debug)]
pub struct ExportFormat {
    /// The name by which users choose it.
    pub name: &'static str,
    /// The line that describes it in the help.
    pub help: &'static str,
    /// Whether it holds look angles, the range and the time of day.
    pub has_viewing: bool,
    /// Whether its readers can bear a date without any data. If not, such dates are left out.
    pub has_empty_dates: bool,
    /// The check that a result suits the format, and an output of that name.
    pub plan: fn(&TimeSeries, &Path) -> Result<ExportPlan>,
    /// The writer, which runs on one thread.
    pub write: fn(&TimeSeries, &ExportTarget) -> Result<ExportSummary>,
}

impl Serialize for ExportFormat {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

/// All that is known of an export before it is written.
pub struct ExportPlan {
    /// The files that it writes.
    pub files: ExportFiles,
    /// The memory that it needs.
    pub bytes: usize,
    /// What it will lack.
    pub warnings: Vec<String>,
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

/// Returns a warning if nothing tells where the pixels of `series` lie.
pub(super) fn coordinates_warning(series: &TimeSeries) -> Option<String> {
    let has_transform = series.grid().georeferencing.transform.is_some();
    let folder = series.folder.display();
    (!has_transform && !series.geometry.is_placed()).then(|| {
        format!("{folder} is not on a map, so the coordinates are columns and negative rows")
    })
}

/// Lists the tags of the velocity that hold for all of the result, after those of the run.
pub(super) fn result_tags(series: &TimeSeries, target: &ExportTarget) -> Vec<(String, String)> {
    let own = [
        "SIGN",
        REFERENCE_PIXEL,
        REFERENCE_LONLAT,
        GNSS_TIE,
        "WAVELENGTH_METRES",
        START_TIME,
        CORRECTIONS,
    ]
    .map(|key| Some((key.to_owned(), series.velocity().tag(key)?)));
    target.tags.iter().cloned().chain(own.into_iter().flatten()).collect()
}

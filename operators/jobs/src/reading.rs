//! What the commands that read a finished time series share: opening it, and the angles that a user may add.

use swathflow_formats::{FinishedResult, TimeSeries, Viewing};

use crate::options::{check_incidence, heading};
use crate::prelude::*;

/// The decoded blocks that such a command keeps.
pub const CACHE: usize = 16 << 20;

/// The look angles of a result that has no geometry.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
pub struct LookOptions {
    /// One incidence for all pixels [default: from the result]
    #[arg(long, value_name = "DEGREES")]
    pub incidence: Option<f64>,
    /// The direction of flight, clockwise from north: about -12 or -168 for Sentinel-1 [default: from the result]
    #[arg(long, value_name = "DEGREES", value_parser = heading, allow_hyphen_values = true)]
    pub heading: Option<f64>,
}

impl LookOptions {
    /// Puts the angles that are given in place of those of `viewing`.
    pub(crate) fn apply(&self, viewing: &mut Viewing) -> Result<()> {
        viewing.incidence = self.incidence.map(check_incidence).transpose()?.or(viewing.incidence);
        viewing.heading = self.heading.or(viewing.heading);
        Ok(())
    }
}

/// Opens the part of the time series in `folder` that `options` ask for.
pub fn open_series(folder: &Path, options: &Options) -> Result<(FinishedResult, TimeSeries)> {
    let result = FinishedResult::open_time_series(folder)?;
    let geometry = options.geometry_of_result(&result, result.layer("velocity.tif")?.frame())?;
    let crop = options.part_of(&geometry)?;
    TimeSeries::open(&result, geometry, crop).map(|series| (result, series))
}

/// Fails if `options` ask `command`, which reads at places, for a part of its input.
pub fn refuse_part(command: &str, options: &Options) -> Result<()> {
    match options.crop.is_some() || options.bbox.is_some() {
        true => Err(Error::usage(format!(
            "`{command}` reads at its places, and takes no --crop or --bbox"
        ))),
        false => Ok(()),
    }
}

/// Says where `series` lies, for a message about a place that it lacks.
pub fn extent_of(series: &TimeSeries) -> String {
    let (folder, size) = (series.folder.display(), series.grid().size);
    let bounds = series.geometry.is_placed().then(|| series.geometry.bounds().ok()).flatten();
    let bounds = bounds.map(|bounds| format!(" and spans about {bounds:.4}")).unwrap_or_default();
    format!("{folder}, which has {size} pixels{bounds}")
}

/// Joins the first few of `names`, and counts the rest.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const SHOWN: usize = 5;
    let names = Vec::from_iter(names.into_iter().map(|name| name.replace(char::is_control, " ")));
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => {
            Some(format!("{} and {} more", first.join(", "), rest.len()))
        }
        _ => names.first().map(|_| names.join(", ")),
    }
}

/// Creates a step in which process 0 writes `outputs` whole from `series`, with `bytes` of memory beside the [`CACHE`].
pub fn step_on_leader(
    series: &TimeSeries,
    manifest: swathflow_raster::output::Manifest,
    outputs: Vec<Output>,
    (bytes, resources): (usize, &Resources),
    work: impl FnOnce(&mut Run) -> Result<()> + 'static,
) -> Result<Step> {
    Ok(Step {
        manifest,
        outputs,
        tiles: Grid::new(series.crop.shape(), TimeSeries::WINDOW),
        memory: memory_for(series, bytes, resources)?,
        resumable: false,
        facts: [("dates".to_owned(), series.dates.len().into())].into(),
        warnings: Vec::new(),
        checks: Vec::new(),
        prepares: None,
        work: Box::new(|run| {
            swathflow_raster::set_cache_bytes(CACHE);
            work(run)
        }),
    })
}

/// Returns the memory of a process that reads `series` with `bytes` beside the [`CACHE`], if the budget has it.
pub fn memory_for(series: &TimeSeries, bytes: usize, resources: &Resources) -> Result<usize> {
    let footprint = Footprint { fixed: bytes, cache: CACHE, ..Footprint::default() };
    let work = format!("{} pixels of {} dates", series.crop.shape(), series.dates.len());
    resources.budget().first_that_fits([((), footprint)], &work)?;
    Ok(resources.budget().needed(&footprint))
}

/// Fails if `options` have creation options, for a `command` that writes no GeoTIFF.
pub fn refuse_creation_options(command: &str, options: &Options) -> Result<()> {
    match options.creation_options.is_empty() {
        true => Ok(()),
        false => Err(Error::usage(format!("--co is for GeoTIFFs, and `{command}` writes none"))),
    }
}

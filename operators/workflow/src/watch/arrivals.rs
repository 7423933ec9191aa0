//! The dates that a watched folder holds.

use std::path::PathBuf;

use swathflow_formats::Listing;
use swathflow_jobs::{DisplacementJob, Options, Resources, own_baselines};
use swathflow_raster::source::Date;
use swathflow_tiles::{Result, bail};

pub(super) struct Arrived {
    pub date: Date,
    /// One of its files, whose change shows that the date was replaced.
    pub file: PathBuf,
    pub baseline: Option<f64>,
}

/// Lists the dates of the stack or the raw products of `job`.
pub(super) fn list(
    job: &DisplacementJob,
    options: &Options,
    resources: &Resources,
) -> Result<Vec<Arrived>> {
    if let Some(dates) = job.raw_dates(options, resources)? {
        return Ok(dates
            .into_iter()
            .map(|(date, file, metres)| Arrived { date, file, baseline: Some(metres) })
            .collect());
    }
    let listing = job.link.common.stack.list()?;
    refuse_stray_burst(&listing)?;
    let slcs = listing.passes()?.swap_remove(0);
    let each = slcs.iter().zip(own_baselines(&slcs));
    Ok(each
        .map(|(slc, baseline)| Arrived { date: slc.date, file: slc.path().to_owned(), baseline })
        .collect())
}

/// Refuses a file of a burst that has far fewer dates than another. Waiting for that burst would hold back
/// every other date.
fn refuse_stray_burst(listing: &Listing) -> Result<()> {
    let most = listing.bursts.iter().map(Vec::len).max().unwrap_or(0);
    match listing.bursts.iter().find(|burst| 3 * burst.len() <= most) {
        Some(few) => bail!(
            in few[0].path(),
            "{} is of a burst with {} date(s), where another has {most}",
            few[0].path().display(),
            few.len()
        ),
        None => Ok(()),
    }
}

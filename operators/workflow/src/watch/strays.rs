//! The files in a watched folder that belong to another stack.

use swathflow_formats::Listing;
use swathflow_tiles::{Result, bail};

/// Refuses a file of a burst that has far fewer dates than another. Waiting for that burst would hold back
/// every other date.
pub(super) fn refuse_stray_burst(listing: &Listing) -> Result<()> {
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

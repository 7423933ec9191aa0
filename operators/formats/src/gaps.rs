//! The dates that some bursts of a geocoded stack lack, since Sentinel-1's frames slide along the track.

use crate::prelude::*;

/// The bursts of a stack that `coregister` has geocoded, each with all dates.
pub(crate) struct FilledBursts {
    /// The images of each burst that is kept. One that stands for a missing date is absent.
    pub bursts: Vec<Vec<DatedSlc>>,
    pub warnings: Vec<String>,
}

/// Keeps the `bursts` that have at least half as many dates as any, and fills their gaps.
///
/// Returns `None` for another processor's bursts, where a missing file is more likely a slip.
pub(crate) fn fill_gaps(bursts: &[Vec<DatedSlc>]) -> Option<FilledBursts> {
    let most = bursts.iter().map(Vec::len).max()?;
    if !bursts.iter().flatten().all(|dated| dated.slc.format == crate::processors::geocoded::FORMAT)
    {
        return None;
    }
    let (kept, rare): (Vec<_>, Vec<_>) =
        bursts.iter().partition(|burst| 2 * burst.len() >= most && burst.len() >= most.min(2));
    let by_date =
        BTreeMap::from_iter(kept.iter().copied().flatten().map(|dated| (dated.date, &dated.slc)));
    let label = |burst: &[DatedSlc]| burst[0].slc.burst.clone().unwrap_or_default();
    let (mut filled, mut warnings) = (Vec::new(), Vec::new());
    for burst in kept {
        let image = |(&date, other): (&Date, &&Slc)| {
            let absent = || DatedSlc {
                date,
                slc: Slc {
                    is_absent: true,
                    baseline: other.baseline.clone(),
                    ..burst[0].slc.clone()
                },
            };
            burst.iter().find(|own| own.date == date).cloned().unwrap_or_else(absent)
        };
        let all = Vec::from_iter(by_date.iter().map(image));
        let missing =
            Vec::from_iter(all.iter().filter(|it| it.slc.is_absent).map(|it| it.date.to_string()))
                .join(",");
        warnings.extend(
            (!missing.is_empty())
                .then(|| format!("the burst {} has no data on {missing}", label(burst))),
        );
        filled.push(all);
    }
    if !rare.is_empty() {
        let names = Vec::from_iter(rare.iter().map(|burst| label(burst))).join(", ");
        warnings.push(format!("left out the burst(s) {names}, which too few dates have"));
    }
    Some(FilledBursts { bursts: filled, warnings })
}

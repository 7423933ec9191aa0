//! The dates that some bursts of a geocoded stack lack, since Sentinel-1's frames slide along the track.

use crate::prelude::*;

/// The bursts of a stack that `coregister` has geocoded, each with all dates.
pub(crate) struct FilledBursts {
    /// The images of each burst that is kept. One that stands for a missing date is absent.
    pub bursts: Vec<Vec<DatedSlc>>,
    pub warnings: Vec<String>,
}

/// Keeps the `bursts` that have at least half as many dates as any, and the first date of those, which linking needs.
/// Fills their gaps.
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
    let first = kept.iter().map(|burst| burst[0].date).min()?;
    let (kept, late): (Vec<_>, Vec<_>) = kept.into_iter().partition(|burst| burst[0].date == first);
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
    let without_first = format!("which lack the first date; --exclude {first} to start later");
    for (left_out, why) in [(rare, "which too few dates have"), (late, &without_first)] {
        let names = Vec::from_iter(left_out.iter().map(|burst| label(burst))).join(", ");
        warnings
            .extend((!names.is_empty()).then(|| format!("left out the burst(s) {names}, {why}")));
    }
    Some(FilledBursts { bursts: filled, warnings })
}

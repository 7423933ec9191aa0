//! Finds each date's raster of simulated phase in a folder.

use super::{PhaseRaster, SimulatedPhase};
use crate::prelude::*;
use crate::source::folders::{Folders, name, names_a_pair};
use crate::source::headers::par;
use crate::source::{Date, Stack};

impl SimulatedPhase {
    /// Finds in `folder` a raster for each date of `stack`, on its grid.
    ///
    /// One named after a date `D` holds the phase of `D x conj(reference)`. One named `D1_D2` holds that of
    /// `D1 x conj(D2)`, and all of those share the reference.
    ///
    /// # Errors
    ///
    /// Fails if a date other than the reference has no raster, if one has two, or if a raster
    /// cannot be opened or is on another grid.
    pub fn open(folder: &Path, stack: &Stack) -> Result<Self> {
        let (named, shown) = (list(folder)?, folder.display());
        let (pairs, singles): (Vec<_>, Vec<_>) =
            named.iter().partition(|(dates, _)| dates.len() == 2);
        let (mut reference, mut files) = (None, Vec::new());
        if singles.is_empty() {
            let Some((first, _)) = pairs.first() else {
                refuse!(
                    folder,
                    "holds no raster of simulated phase with a date in its name, such as 20180106.tif"
                )
            };
            let in_all = |date: &&Date| {
                pairs.iter().all(|(dates, _)| dates.iter().any(|other| other.matches(date)))
            };
            let Some(&shared) = first.iter().find(in_all) else {
                bail!(
                    in folder,
                    "the pairs in {shown} do not share one date; keep only those of one reference date"
                )
            };
            reference = Some(shared);
            files.extend(pairs.iter().map(|(dates, path)| match dates[0].matches(&shared) {
                true => (dates[1], path, -1.0),
                false => (dates[0], path, 1.0),
            }));
        }
        files.extend(singles.iter().map(|(dates, path)| (dates[0], path, 1.0)));
        let of = |date: &Date| Vec::from_iter(files.iter().filter(|file| file.0.matches(date)));
        let open = |date: &Date| match of(date)[..] {
            [] => Ok(None),
            [&(_, path, sign)] => {
                PhaseRaster::open(path, sign, &stack.files, &stack.frame).map(Some)
            }
            [one, other, ..] => {
                refuse!(one.1, "and {} are both for {date}; keep one", other.1.display())
            }
        };
        let rasters = stack.dates.iter().map(open).collect::<Result<Vec<_>>>()?;

        let mut reference = reference.or(stack.files.iter().find_map(|file| file.reference_date));
        let without = stack.dates.iter().zip(&rasters).filter(|(_, raster)| raster.is_none());
        let without = Vec::from_iter(without.map(|(&date, _)| date));
        let mut assumed_reference = None;
        if let (None, [only]) = (reference, &without[..]) {
            // A raster of zeros is the reference's own, and then no date may lack one.
            let zeros =
                rasters.iter().flatten().map(PhaseRaster::is_zero).collect::<Result<Vec<_>>>()?;
            assumed_reference = Some(*only).filter(|_| !zeros.contains(&true));
            reference = assumed_reference;
        }
        let missing = without.iter().filter(|date| reference.is_none_or(|it| !it.matches(date)));
        let missing = Vec::from_iter(missing.map(Date::to_string));
        if !missing.is_empty() {
            refuse!(
                folder,
                "has no simulated phase for {}; only the reference date may have none",
                missing.join(", ")
            );
        }
        Ok(Self { rasters, assumed_reference })
    }
}

/// Lists the rasters of `folder` that are named after a date or a pair.
fn list(folder: &Path) -> Result<Vec<(Vec<Date>, PathBuf)>> {
    let (folders, mut named) = (Folders::default(), Vec::new());
    let of_pairs = folders.matching(folder, |name| names_a_pair(name).is_some());
    let inner = of_pairs.iter().flat_map(|it| folders.list(it)).flatten();
    for path in folders.list(folder)?.into_iter().chain(inner) {
        let name = name(&path);
        let mut dates = Vec::from_iter(Date::find_all(&name).map(|(date, _)| date).take(2));
        // The start and the end of one acquisition, or the reference paired with itself.
        dates.dedup_by_key(|date| date.day);
        let is_own_pair = dates.len() == 1
            && Date::find_all(&name).filter(|(date, _)| *date == dates[0]).count() > 1;
        let is_phase = folders.is_raster(&path) && !folders.is_vrt_header(&path)
            || par::is_simulated_phase(&path);
        if is_phase && !dates.is_empty() && !is_own_pair {
            named.push((dates, path));
        }
    }
    named.sort();
    Ok(named)
}

//! One module for each radar processor, which knows the meaning of its files.

use crate::prelude::*;

mod aria;
mod aria_delays;
mod cosmo;
mod doris;
mod gamma;
pub(crate) mod geocoded;
mod gmtsar;
mod hyp3;
pub(crate) mod isce;
mod licsar;
mod licsbas;
mod mintpy;
mod multiband;
mod nisar;
pub(crate) mod opera;
mod opera_delays;
pub(crate) mod plain;
mod roi_pac;
mod sarscape;
mod snap;
pub(crate) mod tops;

/// Every processor, in the order in which they are asked. The first that recognises a file describes it.
pub(crate) const PROCESSORS: &[&dyn Processor] = &[
    &aria::Aria,
    &cosmo::Cosmo,
    &doris::Doris,
    &geocoded::Geocoded,
    &gmtsar::Gmtsar,
    &hyp3::Hyp3,
    &licsar::Licsar,
    &licsbas::Licsbas,
    &mintpy::Mintpy,
    &nisar::Nisar,
    &opera::Opera,
    &snap::Snap,
    // These put headers beside raw files, and MintPy adds ROI_PAC's to anybody's.
    &gamma::Gamma,
    &isce::Isce,
    &roi_pac::RoiPac,
];

/// Returns the first processor's answer that is not `None`.
pub(crate) fn ask<T>(question: impl Fn(&dyn Processor) -> Result<Option<T>>) -> Result<Option<T>> {
    PROCESSORS.iter().find_map(|&processor| question(processor).transpose()).transpose()
}

/// Returns the first processor's list that is not empty.
pub(crate) fn gather<T>(question: impl Fn(&dyn Processor) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let found = ask(|processor| Ok(Some(question(processor)?).filter(|all| !all.is_empty())))?;
    Ok(found.unwrap_or_default())
}

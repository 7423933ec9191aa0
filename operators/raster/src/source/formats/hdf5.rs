//! What the products in HDF5 files share.

use std::path::Path;

use super::{Claim, Search, cosmo, multiband, nisar, opera};
use crate::Georeferencing;
use crate::hdf5::Container;
use crate::source::folders::{extension, name};
use crate::source::slc::Doubt;
use crate::source::{Date, Fact, Slc};

pub(super) const POLARISATIONS: [&str; 6] = ["VV", "VH", "HH", "HV", "RH", "RV"];

pub(super) fn claim(path: &Path, search: &Search) -> Claim {
    if !["h5", "hdf5", "he5"].contains(&&*extension(path)) {
        return Ok(None);
    }
    if opera::is_no_date(&name(path)) {
        return Ok(Some(Vec::new()));
    }
    let container = match Container::open(path) {
        Ok(container) => container,
        Err(error) => {
            let slc =
                Slc { doubt: Some(Doubt::Unreadable(error)), ..Slc::named("HDF5", path.into()) };
            return Ok(Some(vec![opera::with_burst(slc, &name(path))]));
        }
    };
    let products = [opera::slcs, nisar::slcs, cosmo::slcs].into_iter();
    match products.map(|slcs| slcs(path, &container)).find(|slcs| !slcs.is_empty()) {
        Some(slcs) => Ok(Some(slcs)),
        None => multiband::of_miaplpy(path, &container, search),
    }
}

/// The first stamp in its name or, where that has no time, the start that is `stored` under `key`.
pub(super) fn add_start(slc: &mut Slc, stored: Option<String>, key: &str) {
    let Some(start) = stored.and_then(|stamp| Date::from_stamp(&stamp)) else { return };
    if slc.taken.as_ref().is_none_or(|it| it.value.time.is_none() && it.value.day == start.day) {
        slc.taken = Some(Fact::new(start, key, &slc.address.path));
    }
}

/// From the arrays of `group` that hold the pixels' centres, their spacing and the EPSG code.
pub(super) fn map_grid(
    container: &Container,
    group: &str,
    [x, y]: [[&str; 2]; 2],
) -> Option<Georeferencing> {
    let axis = |[centres, spacing]: [&str; 2]| match container
        .numbers(&format!("{group}/{centres}"))?[..]
    {
        [] => None,
        [only] => {
            container.number(&format!("{group}/{spacing}")).map(|step| (only - step / 2.0, step))
        }
        ref all @ [first, .., last] => {
            let step = (last - first) / (all.len() - 1) as f64;
            Some((first - step / 2.0, step))
        }
    };
    let ((left, width), (top, height), projection) =
        (axis(x)?, axis(y)?, format!("{group}/projection"));
    let coded = container.attribute_of(&projection, "epsg_code").and_then(|code| code.parse().ok());
    let epsg = coded.or_else(|| Some(container.number(&projection)? as u32));
    Georeferencing::on_map([left, width, 0.0, top, 0.0, height], epsg)
}

//! Our own geocoded bursts: `BURST/D.slc.tif`, with `geometry/` beside the bursts' folders.

use super::opera;
use crate::GEOMETRY;
use crate::prelude::*;
use crate::sentinel1::{BURST_TAG, POLARISATION_TAG};

pub(crate) const FORMAT: &str = "geocoded Sentinel-1 burst";

pub(super) struct Geocoded;

impl Processor for Geocoded {
    fn named_geometry(&self, image: &Path, _: &GeoGrid, search: &Search) -> Vec<PathBuf> {
        let is_burst =
            opera::burst_in(&parent_name(image)).is_some() && tagged(image, BURST_TAG).is_some();
        let folder = search.folders.beside(&parent(image), GEOMETRY).filter(|_| is_burst);
        folder.map(|folder| files_below(&folder, 1, &search.folders)).unwrap_or_default()
    }
}

/// Adds what the tags of `dataset` say, if it is one of our bursts.
pub(super) fn with_tags(slc: Slc, dataset: &Dataset) -> Slc {
    let Some(burst) = tag(dataset, BURST_TAG).filter(|it| opera::burst_in(it).is_some()) else {
        return slc;
    };
    let metres = tag(dataset, BASELINE).and_then(|it| it.parse().ok());
    let baseline =
        metres.map(|it| Sourced::new(it, &format!("the tag {BASELINE}"), &slc.address.path));
    Slc {
        format: FORMAT,
        baseline,
        polarisation: tag(dataset, POLARISATION_TAG),
        ..opera::with_burst(slc, &burst)
    }
}

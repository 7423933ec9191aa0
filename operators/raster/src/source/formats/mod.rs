//! What each processor's files mean. A format has one module, which turns a file into [`Slc`]s.

mod cosmo;
mod doris;
pub(super) mod envi;
pub(super) mod gamma;
mod hdf5;
pub(super) mod isce;
mod multiband;
mod nisar;
pub(super) mod opera;
mod plain;
pub(super) mod roi_pac;
mod snap;
pub(super) mod tops;

use std::path::Path;

use swathflow_tiles::Result;

use super::folders::{Folders, name};
use super::{Date, Parts, Slc};

/// What a search for SLCs has to go by.
pub(super) struct Search<'a> {
    pub folders: Folders,
    /// The user's dates for the bands of one file.
    pub band_dates: Option<&'a [Date]>,
    /// What the user says that two real bands are.
    pub parts: Option<Parts>,
}

/// The SLCs of a file, which may be none, or `None` if it is not of the format.
type Claim = Result<Option<Vec<Slc>>>;

impl Search<'_> {
    /// Asks each format in turn. A file that the user `named` is a raster, whatever its name.
    pub fn claim(&self, path: &Path, named: bool) -> Claim {
        for format in [snap::claim, doris::claim, hdf5::claim, gamma::claim, isce::claim] {
            if let Some(slcs) = format(path, self)? {
                return Ok(Some(slcs));
            }
        }
        let own = name(path);
        if opera::is_no_date(&own) {
            return Ok(Some(Vec::new()));
        }
        let slcs =
            (named || self.folders.is_raster(path)).then(|| plain::slcs(path, self)).transpose()?;
        Ok(slcs.map(|all| all.into_iter().map(|slc| opera::with_burst(slc, &own)).collect()))
    }
}

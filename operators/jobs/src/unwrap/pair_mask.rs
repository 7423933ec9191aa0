//! Where a pair of linked dates is data.

use std::path::PathBuf;

use ndarray::Zip;
use swathflow_insar::{Complex32, IfgSample};
use swathflow_tiles::{Result, Tile};

use crate::memberships::MembershipFile;

/// The groups of a pair's two dates.
#[derive(Clone)]
pub struct PairMask(pub [MembershipFile; 2]);

impl PairMask {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().flat_map(MembershipFile::files)
    }

    /// Returns `pair` with no data wherever its dates are not of one group.
    pub fn apply(&self, pair: &Tile<IfgSample>) -> Result<Tile<IfgSample>> {
        let [first, second] = [self.0[0].read(pair.rect())?, self.0[1].read(pair.rect())?];
        let kept = Zip::from(pair.plane_view(0)).and(&first).and(&second).map_collect(
            |&fringe, first, &second| match first.joins(second) {
                true => fringe,
                false => IfgSample { value: Complex32::ZERO, ..fringe },
            },
        );
        Ok(Tile::from_plane(pair.rect(), kept))
    }
}

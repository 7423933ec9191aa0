//! The hidden files that hold each date's groups.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Array2;
use swathflow_insar::Membership;
use swathflow_raster::source::{Date, LabelReader, Labels};
use swathflow_tiles::{Rect, Result};

/// One date's file. It is opened for each read, since a stack can have thousands.
#[derive(Clone)]
pub(super) struct MembershipFile(Arc<Labels>);

impl MembershipFile {
    pub fn name(date: Date) -> String {
        format!("{date}.group.tif")
    }

    pub fn open(path: &Path) -> Result<Self> {
        Labels::open(path, None).map(Arc::new).map(Self)
    }

    pub fn files(&self) -> &[PathBuf] {
        self.0.files()
    }

    pub fn read(&self, rect: Rect) -> Result<Array2<Membership>> {
        Ok(LabelReader::new(&self.0).read(rect)?.plane_view(0).mapv(Membership))
    }
}

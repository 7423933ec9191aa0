//! The headers of raw files that GDAL does not know, or misreads.

pub(super) mod envi;
pub mod par;
pub mod rsc;

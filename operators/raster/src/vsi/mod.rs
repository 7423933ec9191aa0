//! Files and folders wherever GDAL reaches: on disk, in archives and on object stores.
//!
//! The paths that [`path_of`] gives for a store lead GDAL through a file system of ours, in which a failed
//! request is repeated or fails, and never passes for an absent file or the end of one.

mod catalogue;
mod checked;
pub(crate) mod confined;
mod connection;
mod files;
mod handle;
mod hdfs;
mod install;
mod job;
mod names;
mod network;
mod object;
mod plugin;
mod reader;
mod s3;
mod stamps;
pub mod store;
mod vrt;

pub use catalogue::forget;
pub(crate) use checked::{checked, safe_to_open, unchecked};
pub(crate) use connection::Connection;
pub use files::*;
pub(crate) use handle::Handle;
pub(crate) use install::{install, translated};
pub use install::{path_of, store_bytes};
pub use job::{JobIo, begin, check_io_errors, has_met_change};
pub(crate) use names::tidied;
pub use names::{is_on_s3, is_on_store, shown};
pub use object::Stat;
pub use stamps::Stamps;
pub(crate) use vrt::{VrtSource, vrt_sources};

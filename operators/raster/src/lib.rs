//! Everything that touches raster files: sources that read windows through GDAL, and an output
//! that is written block by block, by every process, and published whole.
#![expect(unsafe_code, reason = "GDAL and HDF5 are C libraries")]

mod archive;
mod confinement;
mod gdal_calls;
mod georeferencing;
mod hdf5;
mod hdf5_library;
mod layer;
mod opening;
pub mod output;
mod prelude;
mod row_reads;
mod sidecars;
pub mod source;
mod source_window;
mod stored_blocks;
mod tiff;
pub mod vsi;

pub use archive::{Archive, Member};
pub use confinement::confine;
pub use gdal_calls::{SampleType, Stored, set_cache_bytes, silence_gdal, tag};
pub use georeferencing::Georeferencing;
pub use hdf5::Hdf5File;
pub use vsi::confined::check_inside;

/// Returns early with an error that blames a file, and whose message starts with the file's name.
///
/// The rest of the message is formatted as by `format!`.
#[macro_export]
macro_rules! refuse {
    ($file:expr, $($format:tt)*) => {
        swathflow_tiles::bail!(in $file, "{} {}", $file.display(), format_args!($($format)*))
    };
}

/// Locks `mutex` even if it is poisoned. A thread that panics must not keep the others from cleaning up.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

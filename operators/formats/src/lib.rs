//! Finds the SLCs, pairs and geometry in the folders and files of radar processors, and the metadata
//! that goes with them. The results are described in `swathflow-raster`'s terms, which reads them.
//!
//! Each processor has one module under `processors`, and one line in that module's list.
#![forbid(unsafe_code)]

mod complex_pairs;
mod dated_file;
pub mod exports;
mod finished;
mod finished_series;
mod flattening;
mod gaps;
mod geometry;
pub mod gnss;
mod ground;
mod hdf5;
mod interferograms;
mod layer;
pub mod layers;
pub mod lists;
mod names;
mod networks;
mod offsets;
mod overpass;
mod pair_facts;
mod prelude;
mod processor;
mod processors;
mod product_delays;
mod search;
pub mod sentinel1;
mod sites;
mod slc_search;
mod stack_checks;
mod stacks;
pub mod tables;
pub mod tags;
mod time_series;
mod tracks;
mod viewing;

pub use complex_pairs::list_interferograms;
pub use dated_file::DatedFile;
pub use finished::{FinishedResult, GEO, GEOMETRY};
pub use finished_series::FinishedSeries;
pub use flattening::flatten;
pub use geometry::{geometry_beside, geometry_in};
pub use ground::{Ground, Look};
pub use interferograms::{WrappedFile, list_wrapped};
pub use layer::image_at;
pub use networks::{has_pairs, open_chosen_pairs, open_pairs};
pub use offsets::{DateOffsets, OffsetsFile};
pub use pair_facts::PairFacts;
pub use product_delays::ProductDelay;
pub use sites::Site;
pub use stack_checks::{check_flattened, check_listed, refuse_blank_dates, wavelength_warning};
pub use stacks::{Listing, StackSelection, find_slc, list_stack};
pub use time_series::{ResultLayer, TimeSeries};
pub use tracks::{ResampledTrack, Track};
pub use viewing::Viewing;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

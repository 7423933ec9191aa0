//! Each stage's parameters as users give them, with their defaults.
//!
//! They serialise with the names of the program's options. With the cargo feature `clap` they are those
//! options, so their doc comments are also the program's help.

mod interferogram;
mod link;
mod series;
mod shp;
mod terms;

pub use interferogram::InterferogramOptions;
pub use link::{LinkMethod, LinkOptions};
pub use series::{InvertMethod, SeriesOptions, UnwrapMethod};
pub use shp::{Connectivity, ShpOptions, ShpTest, ShpWindow};
pub use terms::{Day, Decay, TermOptions};

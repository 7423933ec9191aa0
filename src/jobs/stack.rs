use std::path::PathBuf;

use serde::Serialize;
use swathflow_raster::source::{Date, Listing, list_stack};
use swathflow_tiles::Result;

use super::step::positive;

/// Which stack, and what is known of it.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct StackOptions {
    /// A folder, or a list, of complex GeoTIFF or ENVI files with dates in their names
    #[arg(value_name = "STACK", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// Leave these dates out
    #[arg(long, value_name = "D,...", value_delimiter = ',', help_heading = "Stack")]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_set")]
    pub exclude: Vec<Date>,
    /// The radar's wavelength, for the outputs' metadata [default: from the files' tags]
    #[arg(long, value_name = "METRES", value_parser = positive, help_heading = "Stack")]
    pub wavelength: Option<f64>,
    /// A list with a date and its perpendicular baseline in metres on each line
    #[arg(long, value_name = "FILE", help_heading = "Stack")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// Keep only the pixels where this raster is not 0
    #[arg(long, value_name = "FILE", help_heading = "Stack")]
    #[serde(serialize_with = "super::step::as_flag")]
    pub mask: Option<PathBuf>,
}

fn as_set<S: serde::Serializer>(dates: &[Date], serializer: S) -> Result<S::Ok, S::Error> {
    std::collections::BTreeSet::from_iter(dates).serialize(serializer)
}

impl StackOptions {
    /// The stack's files, in order of time.
    pub fn list(&self) -> Result<Listing> {
        list_stack(&self.inputs, &self.exclude)
    }
}

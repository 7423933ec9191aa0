//! The options that choose among the images of a stack.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use swathflow_formats::{Listing, StackSelection, list_stack};
use swathflow_raster::source::{Date, Parts};
use swathflow_tiles::Result;

use swathflow_formats::lists::read_dates;

/// The options that choose one image of a file.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ImageChoice {
    /// The polarisation to use, such as VV, if there are several
    #[arg(long, visible_alias = "polarization", value_name = "P", help_heading = "Stack")]
    pub polarisation: Option<String>,
    /// What the two real bands of each file hold
    #[arg(long, value_name = "PARTS", value_parser = parts(), help_heading = "Stack")]
    pub two_bands: Option<Parts>,
}

fn parts() -> impl TypedValueParser<Value = Parts> {
    let values = [
        PossibleValue::new("iq").help("The real and the imaginary part"),
        PossibleValue::new("amplitude-phase").help("The amplitude, and the phase in radians"),
    ];
    PossibleValuesParser::new(values)
        .map(|name| if name == "iq" { Parts::Iq } else { Parts::AmplitudePhase })
}

impl ImageChoice {
    pub(super) fn wanted(&self) -> StackSelection {
        StackSelection {
            polarisation: self.polarisation.clone(),
            parts: self.two_bands,
            ..StackSelection::default()
        }
    }
}

/// The treatment of several files of one acquisition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Duplicates {
    /// Stop, and name them
    #[default]
    Refuse,
    /// Take the one that was made last
    Newest,
}

/// The options that choose the images of a stack. One that only picks files is no parameter, since the files are recorded.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct StackChoice {
    /// Leave these dates out
    #[arg(long, value_name = "D,...", value_delimiter = ',', help_heading = "Stack")]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_set")]
    pub exclude: Vec<Date>,
    /// The track to use, by its number, if there are several
    #[arg(long, value_name = "N", help_heading = "Stack")]
    #[serde(skip)]
    pub track: Option<String>,
    /// The burst, swath or frame to use, if there are several
    #[arg(long, value_name = "ID", help_heading = "Stack")]
    #[serde(skip)]
    pub burst: Option<String>,
    /// What to do with an acquisition that was processed twice
    #[arg(long, value_enum, default_value_t, help_heading = "Stack")]
    #[serde(skip)]
    pub duplicates: Duplicates,
    /// A list with the date of each band, for one file that holds the whole stack
    #[arg(long, value_name = "FILE", help_heading = "Stack")]
    #[serde(skip)]
    pub dates: Option<PathBuf>,
    /// The files that do not count, in a folder that is watched.
    #[arg(skip)]
    #[serde(skip)]
    pub set_aside: Option<BTreeSet<PathBuf>>,
    /// The choice of one image of each file.
    #[command(flatten)]
    #[serde(flatten)]
    pub image: ImageChoice,
}

pub(super) fn as_set<S: serde::Serializer>(
    dates: &[Date],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    BTreeSet::from_iter(dates).serialize(serializer)
}

impl StackChoice {
    /// Lists the stack that `inputs` hold.
    ///
    /// # Errors
    ///
    /// Fails if they hold no stack, or cannot be read.
    pub fn list(&self, inputs: &[PathBuf]) -> Result<Listing> {
        list_stack(inputs, &self.wanted()?)
    }

    pub(super) fn wanted(&self) -> Result<StackSelection> {
        Ok(StackSelection {
            exclude: self.exclude.clone(),
            track: self.track.clone(),
            burst: self.burst.clone(),
            newest: self.duplicates == Duplicates::Newest,
            band_dates: self.dates.as_deref().map(read_dates).transpose()?,
            set_aside: self.set_aside.clone(),
            ..self.image.wanted()
        })
    }
}

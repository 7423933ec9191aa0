use std::fmt;

use crate::prelude::*;

/// The state of the flat-earth and topographic phase in a raster. The least flat comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flattening {
    /// Neither has been removed.
    No,
    /// A plane of phase was estimated from it and removed.
    Ramp,
    /// Both were removed.
    Yes,
}

impl Flattening {
    /// The tag that holds the state. A raster of which nothing is known has none.
    pub const TAG: &str = "FLATTENED";

    pub(super) fn of(dataset: &Dataset) -> Option<Self> {
        let value = tag(dataset, Self::TAG)?;
        [Self::No, Self::Ramp, Self::Yes]
            .into_iter()
            .find(|known| known.to_string().eq_ignore_ascii_case(value.trim()))
    }
}

impl fmt::Display for Flattening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::No => "NO",
            Self::Ramp => "RAMP",
            Self::Yes => "YES",
        })
    }
}

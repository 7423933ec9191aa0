//! The user's no-data setting, and the record of the fills that were found.

use std::str::FromStr;
use std::sync::Mutex;

use crate::prelude::*;

/// The argument of `--nodata`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nodata {
    /// No value beyond what a file tags or masks.
    OnlyTagged,
    /// A value that is no data, beside what a file tags or masks.
    Value(f64),
}

impl FromStr for Nodata {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.eq_ignore_ascii_case("none") {
            true => Ok(Self::OnlyTagged),
            false => text.parse().map(Self::Value).map_err(|_| "expected a number, or none"),
        }
    }
}

impl serde::Serialize for Nodata {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::OnlyTagged => serializer.serialize_str("none"),
            Self::Value(value) => serializer.serialize_f64(value),
        }
    }
}

/// Each untagged fill value, as text, with the files that have it.
pub type FillsFound = BTreeMap<String, BTreeSet<String>>;

/// One step's search for untagged fills. Clones share what is found.
#[derive(Clone, Debug, Default)]
pub struct FillSearch {
    nodata: Option<Nodata>,
    found: Arc<Mutex<FillsFound>>,
}

impl FillSearch {
    /// Starts a search that obeys `--nodata`.
    pub fn new(nodata: Option<Nodata>) -> Self {
        Self { nodata, found: Arc::default() }
    }

    /// Returns the fills that this process has met so far.
    pub fn found(&self) -> FillsFound {
        crate::lock(&self.found).clone()
    }

    pub(in crate::source) fn is_on(&self) -> bool {
        self.nodata != Some(Nodata::OnlyTagged)
    }

    /// Returns the value that the user named as no data.
    pub(in crate::source) fn given(&self) -> Option<f64> {
        if let Some(Nodata::Value(value)) = self.nodata { Some(value) } else { None }
    }

    pub(in crate::source) fn record(&self, value: f64, file: &Path) {
        let text = if value.abs() < 1e10 { value.to_string() } else { format!("{value:.4e}") };
        let mut found = crate::lock(&self.found);
        found.entry(text).or_default().insert(file.display().to_string());
    }
}

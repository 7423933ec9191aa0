use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use swathflow_raster::output::resolved;
use swathflow_raster::source::{Date, Listing, Mask, Stack, list_stack};
use swathflow_tiles::{Result, bail};

use super::Options;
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

    /// Opens the stack for `command`, which pairs its dates and writes the folder `output`.
    pub(super) fn open(
        &self,
        command: &str,
        output: &Path,
        options: &Options,
    ) -> Result<OpenStack> {
        let listing = self.list()?;
        if let [only] = &listing.files[..] {
            bail!(
                "`{command}` needs at least two dates, and the stack has only {}",
                only.path.display()
            );
        }
        let mut stack = Stack::open(&listing.files, options.crop)?;
        stack.mask =
            self.mask.as_ref().map(|mask| Mask::open(mask, &[], &stack.frame)).transpose()?;
        // Dated results beside the inputs would be taken for part of the stack next time.
        let holds_stack = |output: PathBuf| {
            listing.files.iter().any(|file| resolved(&file.path).parent() == Some(&output))
        };
        if output.canonicalize().is_ok_and(holds_stack) {
            bail!(
                "{} holds the stack itself; write the results to another folder",
                output.display()
            );
        }
        let opened = OpenStack::new(stack);
        Ok(OpenStack {
            wavelength: self.wavelength.or(opened.wavelength),
            warnings: Vec::from_iter(listing.warning()),
            facts: [("dates".to_owned(), listing.files.len().into())].into(),
            ..opened
        })
    }
}

/// A stack that is open for one command.
pub(super) struct OpenStack {
    pub stack: Stack,
    /// Every file that the result depends on.
    pub inputs: Vec<PathBuf>,
    pub wavelength: Option<f64>,
    pub warnings: Vec<String>,
    pub facts: BTreeMap<String, Value>,
}

impl OpenStack {
    pub fn new(stack: Stack) -> Self {
        let files = stack
            .files
            .iter()
            .flat_map(|file| &file.files)
            .chain(stack.mask.iter().flat_map(Mask::files));
        let wavelength = stack.file_with_wavelength().and_then(|file| Some(file.wavelength?.0));
        Self {
            inputs: files.cloned().collect(),
            wavelength,
            warnings: Vec::new(),
            facts: BTreeMap::new(),
            stack,
        }
    }
}

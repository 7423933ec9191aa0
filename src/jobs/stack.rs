use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use swathflow_raster::output::resolved;
use swathflow_raster::source::{
    Date, Flattening, Listing, Mask, RasterFile, SimulatedPhase, Stack, list_stack, refuse_raw_tops,
};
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
    /// Subtract the simulated flat-earth and topographic phase in this folder: a raster for each date
    #[arg(long, value_name = "DIR", help_heading = "Stack")]
    #[serde(serialize_with = "super::step::as_flag")]
    pub flatten: Option<PathBuf>,
    /// The stack holds no flat-earth or topographic phase, whatever its tags say
    #[arg(long, conflicts_with = "flatten", help_heading = "Stack")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flattened: bool,
}

pub(super) fn as_set<S: serde::Serializer>(
    dates: &[Date],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    BTreeSet::from_iter(dates).serialize(serializer)
}

impl StackOptions {
    /// The stack's files, in order of time.
    pub fn list(&self) -> Result<Listing> {
        self.inputs.iter().try_for_each(|input| refuse_raw_tops(input))?;
        let listing = list_stack(&self.inputs, &self.exclude).or_else(|error| {
            // A folder of raw products is no stack, and that is the cause to name.
            let entries = self.inputs.iter().flat_map(|input| input.read_dir()).flatten().flatten();
            let paths = BTreeSet::from_iter(entries.map(|entry| entry.path()));
            paths.iter().try_for_each(|path| refuse_raw_tops(path)).and(Err(error))
        })?;
        listing.files.iter().try_for_each(|file| refuse_raw_tops(&file.path))?;
        Ok(listing)
    }

    /// The same for `command`, which pairs the dates and writes the folder `output`.
    pub(super) fn list_for(&self, command: &str, output: &Path) -> Result<Listing> {
        let listing = self.list()?;
        // Before the grids are compared, since those of raw products differ.
        for file in &listing.files {
            RasterFile::describe(&file.path)?.0.refuse_raw_tops()?;
        }
        if let [only] = &listing.files[..] {
            bail!(
                "`{command}` needs at least two dates, and the stack has only {}",
                only.path.display()
            );
        }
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
        Ok(listing)
    }

    pub(super) fn mask_on(&self, stack: &Stack) -> Result<Option<Mask>> {
        self.mask.as_ref().map(|mask| Mask::open(mask, &[], &stack.frame)).transpose()
    }

    /// Opens the stack that [`list_for`](Self::list_for) finds.
    pub(super) fn open(
        &self,
        command: &str,
        output: &Path,
        options: &Options,
    ) -> Result<OpenStack> {
        let listing = self.list_for(command, output)?;
        let mut stack = Stack::open(&listing.files, options.crop)?;
        let mut warnings = Vec::from_iter(listing.warning());
        stack.mask = self.mask_on(&stack)?;
        if let Some(folder) = &self.flatten {
            if let Some(flat) =
                stack.files.iter().find(|file| file.flattening == Some(Flattening::Yes))
            {
                bail!(
                    "{} is tagged as flattened already; leave out --flatten",
                    flat.path.display()
                );
            }
            let phase = SimulatedPhase::open(folder, &stack)?;
            warnings.extend(phase.assumed_reference.map(|date| {
                format!(
                    "{} has no simulated phase for {date}, which is taken to be its reference date",
                    folder.display()
                )
            }));
            stack.simulated_phase = Some(phase);
        }
        if self.flatten.is_some() || self.flattened {
            stack.flattening = Some(Flattening::Yes);
        }
        let opened = OpenStack::new(stack);
        Ok(OpenStack {
            wavelength: self.wavelength.or(opened.wavelength),
            warnings,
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
            .chain(stack.mask.iter().flat_map(Mask::files))
            .chain(stack.simulated_phase.iter().flat_map(SimulatedPhase::files));
        let wavelength = stack.file_with_wavelength().and_then(|file| Some(file.wavelength?.0));
        Self {
            inputs: files.cloned().collect(),
            wavelength,
            warnings: Vec::new(),
            facts: BTreeMap::new(),
            stack,
        }
    }

    /// Fails if the stack is known to hold fringes, which the windows of `command` would average away.
    pub fn check_flattened(&self, command: &str) -> Result<()> {
        let unflattened =
            self.stack.files.iter().find(|file| file.flattening == Some(Flattening::No));
        match unflattened.filter(|_| self.stack.flattening == Some(Flattening::No)) {
            Some(file) => bail!(
                "{} is tagged as not flattened, and `{command}` would average across its flat-earth and topographic fringes; give --flatten DIR, or --flattened if it has none",
                file.path.display()
            ),
            None => Ok(()),
        }
    }
}

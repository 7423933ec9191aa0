use std::collections::BTreeMap;

use serde_json::Value;
use swathflow_formats::{Listing, check_listed, wavelength_warning};
use swathflow_raster::source::{DatedSlc, Flattening, LEAST_COVERAGE, Stack};
use swathflow_tiles::text::share;

use crate::choice::StackChoice;
use crate::masking::MaskOptions;
use crate::prelude::*;
use swathflow_tiles::text::wavelength;

/// The options that name a stack, and add to what its files say.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(mut_arg("mask", |arg| arg.help_heading("Stack")), mut_arg("nodata", |arg| arg.help_heading("Stack")))]
pub struct StackOptions {
    /// The folder that a processor wrote, a list of SLCs, or one file with a band for each date
    #[arg(value_name = "STACK", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The choice among its images.
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: StackChoice,
    /// Refuse a date with data on less than this share of the others' ground; 0 skips the check [default: 0.7, for a date whose gaps cost the others too]
    #[arg(long, value_name = "SHARE", value_parser = share, help_heading = "Stack")]
    #[serde(skip)]
    pub min_coverage: Option<f64>,
    /// The radar's wavelength, for the outputs' metadata [default: from the files]
    #[arg(long, value_name = "METRES", value_parser = wavelength, help_heading = "Stack")]
    pub wavelength: Option<f64>,
    /// A list with a date and its perpendicular baseline in metres on each line [default: any that the processor wrote, for --max-baseline]
    #[arg(long, value_name = "FILE", help_heading = "Stack")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// The pixels to leave out.
    #[command(flatten)]
    #[serde(flatten)]
    pub masking: MaskOptions,
    /// Subtract the simulated flat-earth and topographic phase in this folder: a raster for each date
    #[arg(long, value_name = "DIR", help_heading = "Stack")]
    #[serde(serialize_with = "as_flag")]
    pub flatten: Option<PathBuf>,
    /// The stack holds no flat-earth or topographic phase, whatever its tags say
    #[arg(long, conflicts_with = "flatten", help_heading = "Stack")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flattened: bool,
}

impl StackOptions {
    /// Lists the images that the inputs hold.
    ///
    /// # Errors
    ///
    /// Fails if they hold no stack, or cannot be read.
    pub fn list(&self) -> Result<Listing> {
        self.choice.list(&self.inputs)
    }

    /// Returns its images in order of time, and the warnings about them, for a `command` that pairs the
    /// dates and writes the folder `output`.
    pub(super) fn list_for(
        &self,
        command: &str,
        output: &Path,
    ) -> Result<(Vec<DatedSlc>, Vec<String>)> {
        let listing = self.list()?;
        let slcs = listing.slcs()?;
        check_listed(slcs, &self.inputs, command, output)
            .map(|()| (slcs.to_vec(), listing.warnings()))
    }

    /// Lets the dates of `stack` from `first` on lack ground, unless `--min-coverage` is given.
    pub(super) fn spare_dates_from(&self, first: usize, stack: &mut Stack) {
        if self.min_coverage.is_none() {
            stack.needed_dates = first;
        }
    }

    /// Opens the stack that [`list_for`](Self::list_for) finds.
    pub(super) fn open(
        &self,
        command: &str,
        output: &Path,
        options: &Options,
    ) -> Result<OpenStack> {
        let (slcs, warnings) = self.list_for(command, output)?;
        self.open_listed(&slcs, warnings, options)
    }

    pub(super) fn open_listed(
        &self,
        slcs: &[DatedSlc],
        mut warnings: Vec<String>,
        options: &Options,
    ) -> Result<OpenStack> {
        let mut stack = Stack::open(slcs, options.crop)?;
        options.narrow(&mut stack.extent, &stack.frame)?;
        stack.mask = self.masking.open(&stack.frame)?;
        stack.fills = self.masking.fills.search();
        if let Some(folder) = &self.flatten {
            warnings.extend(swathflow_formats::flatten(&mut stack, folder)?);
        }
        if self.flatten.is_some() || self.flattened {
            stack.flattening = Some(Flattening::Yes);
        }
        warnings.extend(wavelength_warning(self.wavelength, stack.wavelength()));
        let opened = OpenStack::new(stack);
        Ok(OpenStack {
            wavelength: self.wavelength.or(opened.wavelength),
            warnings: [warnings, opened.warnings].concat(),
            facts: [("dates".to_owned(), slcs.len().into())].into(),
            inputs: [opened.inputs, Vec::from_iter(self.choice.dates.clone())].concat(),
            baselines: own_baselines(slcs),
            least_coverage: self.min_coverage.unwrap_or(LEAST_COVERAGE),
            ..opened
        })
    }
}

/// Returns the perpendicular baseline that the processor wrote for each of `slcs`, in metres.
pub fn own_baselines(slcs: &[DatedSlc]) -> Vec<Option<f64>> {
    slcs.iter().map(|dated| Some(dated.slc.baseline.as_ref()?.value)).collect()
}

/// A stack that is open for one command.
#[derive(Clone)]
pub(super) struct OpenStack {
    pub stack: Stack,
    /// Every file that the result depends on.
    pub inputs: Vec<PathBuf>,
    pub wavelength: Option<f64>,
    /// The baselines that the processor wrote.
    pub baselines: Vec<Option<f64>>,
    pub least_coverage: f64,
    /// The stack whose coverage is checked, if that is more than the part that is worked on.
    pub sampled: Option<Stack>,
    /// Whether its crop may have no data.
    pub may_be_blank: bool,
    /// The dates in a ministack, if it is to be linked. Missing samples then get stand-ins.
    pub ministack: Option<usize>,
    pub warnings: Vec<String>,
    pub facts: BTreeMap<String, Value>,
}

impl OpenStack {
    pub fn new(stack: Stack) -> Self {
        Self {
            inputs: stack.inputs(),
            wavelength: stack.wavelength().map(|it| it.value),
            baselines: Vec::new(),
            least_coverage: LEAST_COVERAGE,
            sampled: None,
            may_be_blank: false,
            ministack: None,
            warnings: Vec::from_iter(stack.warning()),
            facts: BTreeMap::new(),
            stack,
        }
    }
}

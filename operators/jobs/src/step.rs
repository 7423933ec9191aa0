use std::collections::BTreeMap;

use serde_json::Value;
use swathflow_raster::output::{Destination, Format, Manifest, Output};
use swathflow_raster::source::Samplers;
use swathflow_tiles::{Error, Grid, Result};

use crate::options::{Options, Resources};
use crate::run::Run;

/// The parameters of one command.
pub trait Job {
    /// Opens and checks the inputs, and writes nothing.
    ///
    /// # Errors
    ///
    /// Fails if the inputs or the parameters are bad, or if no split fits the memory.
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step>;

    /// Names the options that make the job need less memory, for a refusal of the budget.
    fn memory_remedy(&self) -> &'static str {
        "a narrower --crop, a smaller --tile"
    }
}

impl<F: Fn(&Options, &Resources) -> Result<Step>> Job for F {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self(options, resources)
    }
}

/// A job that is ready to run.
pub struct Step {
    /// The command, parameters and inputs.
    pub manifest: Manifest,
    /// The places that it writes to, the main result first.
    pub outputs: Vec<Output>,
    /// The split of the work.
    pub tiles: Grid,
    /// The most memory that a process should need.
    pub memory: usize,
    /// Whether it can start at any row, and so continue an unfinished run.
    pub resumable: bool,
    /// More entries for its summary.
    pub facts: BTreeMap<String, Value>,
    /// The warnings that planning has found.
    pub warnings: Vec<String>,
    /// The checks that read samples of the inputs. The processes share them out before any work.
    pub checks: Vec<Check>,
    /// The result that this step only makes a hidden input of, if it does. Its job is planned again once it has run.
    pub prepares: Option<(Destination, Manifest)>,
    /// The function that runs its dataflows, on every process.
    pub work: Work,
}

/// A check that fails, or may give a warning.
pub(super) type Check = Box<dyn FnOnce(&Samplers) -> Result<Option<String>>>;

pub(super) type Work = Box<dyn FnOnce(&mut Run) -> Result<()>>;

impl Step {
    /// Creates a resumable step with one output, which is split into that output's storage blocks.
    ///
    /// # Panics
    ///
    /// Panics if `output` has no rasters.
    pub fn new(
        manifest: Manifest,
        output: Output,
        memory: usize,
        work: impl FnOnce(&mut Run) -> Result<()> + 'static,
    ) -> Self {
        Self {
            manifest,
            tiles: output.rasters()[0].blocks(),
            outputs: vec![output],
            memory,
            resumable: true,
            facts: BTreeMap::new(),
            warnings: Vec::new(),
            checks: Vec::new(),
            prepares: None,
            work: Box::new(work),
        }
    }

    /// Adds `key` to what its summary says.
    pub fn with_fact(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.facts.insert(key.to_owned(), value.into());
        self
    }

    /// Adds one to its [`checks`](Self::checks).
    pub(crate) fn checking(
        mut self,
        check: impl FnOnce(&Samplers) -> Result<Option<String>> + 'static,
    ) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Makes its checks, and takes over their warnings.
    pub(crate) fn checked(mut self, samplers: &Samplers) -> Result<Self> {
        for check in std::mem::take(&mut self.checks) {
            let warning = swathflow_raster::vsi::check_io_errors(check(samplers))?;
            self.warnings.extend(warning.filter(|warning| !self.warnings.contains(warning)));
        }
        Ok(self)
    }

    /// Gives its rasters, which are planned as GeoTIFFs, the names of the format in `options`, and leaves out those
    /// that an earlier run has made.
    pub(crate) fn in_format(mut self, options: &Options) -> Result<Self> {
        if self.prepares.is_some() {
            return Ok(self);
        }
        let (format, command) = (options.format, &self.manifest.command);
        if format != Format::GeoTiff && !options.creation_options.is_empty() {
            return Err(Error::usage(format!(
                "--co is for GeoTIFFs, and --format is {}",
                format.name()
            )));
        }
        if format != Format::GeoTiff
            && self.outputs.iter().all(|output| output.rasters().is_empty())
        {
            return Err(Error::usage(format!(
                "`{command}` writes no raster for --format to apply to"
            )));
        }
        self.outputs.iter_mut().try_for_each(|output| output.rename_for(format))?;
        self.outputs[0].keep_unchanged(&mut self.manifest, !options.overwrite).map(|()| self)
    }

    /// Returns a checksum that two runs share exactly when their blocks may be mixed, if it can resume at all.
    pub(crate) fn fingerprint(&self) -> Option<String> {
        let manifest = serde_json::to_vec(&self.manifest).expect("a manifest is plain data");
        (self.resumable && self.manifest.can_tell_changes())
            .then(|| blake3::hash(&manifest).to_string())
    }

    /// Describes all that the processes of a run must agree on. Paths and file times may differ between hosts.
    pub(super) fn outline(&self) -> String {
        let names: Vec<_> = self.outputs.iter().flat_map(Output::names).collect();
        let inputs: Vec<_> =
            self.manifest.inputs.iter().map(|input| (input.bytes, &input.sample)).collect();
        let files =
            blake3::hash(format!("{names:?}{inputs:?}{:?}", self.facts).as_bytes()).to_hex();
        let parameters = serde_json::json!(self.manifest.parameters);
        format!(
            "`{} {parameters}` on {} in tiles of {} (checksum of its files {})",
            self.manifest.command,
            self.tiles.size(),
            self.tiles.tile(),
            &files[..8]
        )
    }
}

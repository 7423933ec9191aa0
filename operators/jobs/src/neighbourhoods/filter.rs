use serde_json::json;
use swathflow_formats::layers::{amplitude_layers, pair_layers};
use swathflow_formats::list_interferograms;
use swathflow_insar::passes::StackPass;
use swathflow_insar::{FilterInterferograms, FilterWithMasks, Shp};
use swathflow_raster::source::{Flattening, ShpMasks, Stack};

use super::shp::{ShpJob, test_warning, window_warning};
use crate::network::NetworkOptions;
use crate::prelude::*;
use crate::stack::OpenStack;

const FILTERED: &str = "interferogram, averaged over homogeneous pixels";

/// The options that have no meaning without a stack.
const OF_STACKS: &str = "inputs exclude baselines flatten window test alpha connectivity nearest max_days max_baseline all pairs amplitude";

/// Form interferograms, and average them over statistically homogeneous pixels
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("inputs", |stack| stack.required(false).required_unless_present_any(["interferograms", "masks"])))]
pub struct FilterJob {
    /// Also write each date's despeckled amplitude
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub amplitude: bool,
    /// In place of a stack, filter the interferograms in this folder; needs --shp
    #[arg(long, value_name = "DIR", requires = "masks", conflicts_with_all = OF_STACKS.split(' '))]
    #[serde(skip)]
    pub interferograms: Option<PathBuf>,
    /// The SHPs of --interferograms, as `shp --neighbours` saved them
    #[arg(
        long = "shp",
        value_name = "FILE",
        requires = "interferograms",
        conflicts_with = "inputs"
    )]
    #[serde(skip)]
    pub masks: Option<PathBuf>,
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub common: ShpJob,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
}

impl FilterJob {
    /// Creates the job that filters the default pairs of the stack of `common`.
    pub fn new(common: ShpJob) -> Self {
        let (amplitude, interferograms, masks, network) = Default::default();
        Self { amplitude, interferograms, masks, common, network }
    }

    fn plan_stack(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.common.stack.open("filter", &self.common.output, options)?;
        swathflow_formats::check_flattened(&input.stack, "filter")?;
        let (table, mut layers) =
            self.network.pair_layers(&self.common.stack, &mut input, FILTERED)?;
        let (shp, dates) = (self.common.settings(&input.stack.frame, options)?, &input.stack.dates);
        layers.extend(amplitude_layers(dates).filter(|_| self.amplitude));
        input
            .warnings
            .extend(window_warning(&shp).into_iter().chain(test_warning(&shp, dates.len())));
        let step = self.common.step(
            "filter",
            shp,
            layers,
            StackPass::filter(shp, dates.len(), table.pairs().len()),
        );
        let (parameters, amplitude) =
            (Self { network: self.network.resolved(), ..self.clone() }, self.amplitude);
        step.plan(input, &parameters, options, resources, move |partitions, settings, status| {
            partitions.filter_and_despeckle(settings, &table, amplitude, status).map(Layers::from)
        })
    }

    /// Plans the filtering of the interferograms in `folder` over the saved `masks`.
    fn plan_saved(
        &self,
        folder: &Path,
        masks: &Path,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let (given, name) = (&self.common.stack, masks.display());
        let (files, masks) = (list_interferograms(folder)?, ShpMasks::open(masks)?);
        let shp =
            Shp { window: masks.window, min_count: self.common.shp.min_shp, ..Shp::default() };
        shp.validate().context(|| name)?;
        let mut stack = Stack::of_undated(files.values().map(AsRef::as_ref), options.crop)?;
        options.narrow(&mut stack.extent, &stack.frame)?;
        (masks.frame.check_same_grid(&stack.frame))
            .context(|| "the interferograms must be on the grid of the masks, without looks")?;
        let unflattened = stack.files.iter().find(|file| file.flattening == Some(Flattening::No));
        if let Some(file) = unflattened.filter(|_| !given.flattened) {
            bail!(in &file.path,
                "{} is tagged as not flattened, and `filter` would average across its flat-earth and topographic fringes; form it with `interfere --flatten DIR`, or give --flattened if it has none",
                file.path.display()
            );
        }
        stack.flattening = given.flattened.then_some(Flattening::Yes).or(stack.flattening);
        stack.fills = given.masking.fills.search();
        stack.mask = given.masking.open(&stack.frame)?;
        let (extent, mut input) = (stack.extent, OpenStack::new(stack));
        input.inputs.extend_from_slice(masks.files());
        input.wavelength = given.wavelength.or(input.wavelength);
        input.warnings.extend(window_warning(&shp));
        input.facts.insert("pairs".to_owned(), files.len().into());
        let coherence = "modulus of the sum over the sum of the moduli, from 0 to 1";
        let layers = pair_layers(files.into_keys(), FILTERED, coherence);
        let mut parameters = json!(given);
        (parameters["shp"], parameters["min-shp"]) = ("given".into(), shp.min_count.into());
        let step = self.common.step("filter", shp, layers, StackPass::filter_with_masks(shp));
        step.plan(input, &parameters, options, resources, move |partitions, settings, status| {
            partitions.filter_with_masks(settings, status, masks.reader(extent)).map(Layers::from)
        })
    }
}

impl Job for FilterJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        match (&self.interferograms, &self.masks) {
            (None, None) => self.plan_stack(options, resources),
            (Some(folder), Some(masks)) => self.plan_saved(folder, masks, options, resources),
            _ => Err(Error::usage("--interferograms and --shp need each other")),
        }
    }
}

//! `displacement`: links a stack, unwraps its pairs and inverts them, each as a stage of one step.

mod stages;

use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde::Serialize;
use swathflow_insar::is_data;
use swathflow_kernels::series::Blur;
use swathflow_raster::output::{Destination, Rasters};
use swathflow_raster::source::{Date, Extent, Stack, StackReader};
use swathflow_tiles::{Error, Rect, Result, Shape, bail};

use super::invert::{Facts, Model, NETWORK, REPORT, Solving};
use super::step::manifest;
use super::unwrap::STORAGE_BLOCK;
use super::{
    Contents, InvertMethod, InvertOptions, Job, LinkJob, LinkMethod, NetworkOptions, Options,
    Output, Resources, Step, UnwrapJob, UnwrapMethod,
};
use stages::{QUALITY, Stages};

/// Turn a stack of SLCs into time series, a velocity map and a report
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("method", |of_link| of_link.long("link-method").hide(true)))]
#[serde(rename_all = "kebab-case")]
pub struct DisplacementJob {
    /// Write the stages in DIR/link, DIR/interfere and DIR/unwrap. They are then made whole at each change
    #[arg(long)]
    pub keep: bool,
    /// The methods of linking, unwrapping and inverting, in any order [default: emi,merge,robust]
    #[arg(long = "method", value_name = "M,...", value_delimiter = ',', value_parser = PossibleValuesParser::new(method_names()))]
    #[serde(skip)]
    pub methods: Vec<String>,
    /// How pairs are unwrapped, unless `methods` says.
    #[arg(skip)]
    pub unwrap_method: UnwrapMethod,
    /// How each pixel's pairs are solved, unless `methods` says.
    #[arg(skip)]
    pub invert_method: InvertMethod,
    /// The stack, the output, and how it is linked.
    #[command(flatten)]
    #[serde(flatten)]
    pub link: LinkJob,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
    /// The reference and the corrections.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: InvertOptions,
}

fn method_names() -> Vec<PossibleValue> {
    fn of<M: ValueEnum>() -> Vec<PossibleValue> {
        M::value_variants().iter().filter_map(M::to_possible_value).collect()
    }
    [of::<LinkMethod>(), of::<UnwrapMethod>(), of::<InvertMethod>()].concat()
}

/// The one of `names` that is a method of this kind, or else `usual`.
fn method_among<M: ValueEnum>(names: &[String], usual: M) -> Result<M> {
    let mut own = names.iter().filter_map(|name| Some((name, M::from_str(name, false).ok()?)));
    match (own.next(), own.next()) {
        (Some((one, _)), Some((other, _))) => {
            Err(Error::Usage(format!("--method has both {one} and {other} for one stage")))
        }
        (found, _) => Ok(found.map_or(usual, |(_, method)| method)),
    }
}

impl DisplacementJob {
    /// With the defaults for all that follows linking.
    pub fn new(link: LinkJob) -> Self {
        Self {
            keep: false,
            methods: Vec::new(),
            unwrap_method: UnwrapMethod::default(),
            invert_method: InvertMethod::default(),
            link,
            network: NetworkOptions::default(),
            series: InvertOptions::default(),
        }
    }

    /// With each method in its place and the defaults filled in, so that equal work has equal parameters.
    fn resolved(&self) -> Result<Self> {
        let mut job = Self {
            unwrap_method: method_among(&self.methods, self.unwrap_method)?,
            invert_method: method_among(&self.methods, self.invert_method)?,
            network: self.network.resolved(),
            ..self.clone()
        };
        job.link.linking.method = method_among(&self.methods, job.link.linking.method)?;
        Ok(job)
    }

    /// The SHP window, in output pixels.
    fn blur(&self) -> Blur {
        let Shape { rows, cols } =
            self.link.on.shp.window.over(self.link.linking.stride.times(Shape::square(2)));
        Blur { reach: Shape::new(rows.max(1), cols.max(1)) }
    }

    /// A given reference is checked as far as it can be before any work.
    fn check_reference(&self, stack: &Arc<Stack>, stride: Shape) -> Result<()> {
        let Some((row, col)) = self.series.reference_pixel else { return Ok(()) };
        let cell = Rect::at(row, col, Shape::square(1)).times(stride);
        let samples = StackReader::new(stack, 1).read(cell.clip(stack.extent.size()))?;
        match (0..stack.dates.len())
            .find(|&date| !samples.plane_view(date).iter().any(|&sample| is_data(sample)))
        {
            Some(date) => bail!(
                "the reference pixel {row},{col} is masked or has no data in {}; choose another, or leave the choice to swathflow",
                stack.files[date].path.display()
            ),
            None => Ok(()),
        }
    }
}

impl Job for DisplacementJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let job = self.resolved()?;
        let (given, output) = (&self.link.on.stack, &self.link.on.output);
        let input = given.open("displacement", output, options)?;
        let stages = Stages::new(job.clone(), input.clone(), options.clone());
        let linking = stages.plan_linking(resources)?;
        let Rasters { size, georeferencing, tags, .. } = linking.outputs[0].rasters()[0].clone();
        let (dates, table) = (
            input.stack.dates.clone(),
            self.network.table(given, &input.stack.dates, &input.baselines)?,
        );
        let facts = Facts {
            dates,
            pairs: table.pairs().to_vec(),
            size,
            wavelength: input.wavelength,
            baselines: given.baselines.as_deref(),
            tagged_in: &input.stack.files[0].path,
            is_linked: true,
            blur: Some(self.blur()),
        };
        let model = Arc::new(Model::new(facts, job.invert_method, &self.series)?);
        self.check_reference(&Arc::new(input.stack), self.link.linking.stride)?;
        UnwrapJob::check_budget(job.unwrap_method, size, resources)?;
        let solving = Solving::plan(&model, Extent::stored(size, STORAGE_BLOCK), false, resources)?;

        let files = Vec::from_iter(
            input.inputs.iter().chain(&self.network.pairs).chain(&given.baselines).cloned(),
        );
        let names = QUALITY.into_iter().chain([NETWORK, REPORT]).map(str::to_owned).collect();
        let rasters = Rasters { tags, ..model.rasters(georeferencing) };
        let mut manifest = manifest("displacement", &job, options, &files);
        manifest.dates = model.dates.iter().map(Date::to_string).collect();
        Ok(Step {
            manifest,
            outputs: vec![Output {
                destination: Destination::Folder(output.clone()),
                contents: Contents::Annotated(rasters, names),
            }],
            tiles: solving.windows.clone(),
            memory: linking.memory.max(solving.memory()),
            resumable: true,
            facts: model.facts(),
            warnings: linking.warnings.into_iter().chain(model.warnings()).collect(),
            work: Box::new(move |run| stages.run(run, &model, solving)),
        })
    }
}

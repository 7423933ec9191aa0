//! `displacement`: links a stack, unwraps its pairs and inverts them, each as a stage of one step.

mod bursts;
mod gaps;
mod groups;
mod mosaic;
mod points;
mod reference;
mod stages;

use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde::Serialize;

use swathflow_insar::{GapPairs, Linking, Shp};
use swathflow_kernels::series::SmoothingBias;
use swathflow_raster::output::{Destination, Rasters};
use swathflow_raster::source::{Date, Extent};
use swathflow_tiles::{Error, Result, Shape};

use super::invert::{Facts, Model, NETWORK, REPORT, Solving};
use super::step::manifest;
use super::unwrap::STORAGE_BLOCK;
use super::{
    Contents, InvertMethod, InvertOptions, Job, LinkJob, LinkMethod, NetworkOptions, Options,
    Output, Resources, Step, UnwrapJob, UnwrapMethod, Window,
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
            Err(Error::usage(format!("--method has both {one} and {other} for one stage")))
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
}

impl Job for DisplacementJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut job = self.resolved()?;
        let (given, output, stride) =
            (&self.link.on.stack, &self.link.on.output, self.link.linking.stride);
        let (bursts, geometry) = bursts::open(self, options, resources.workers)?;
        let (first, size) = (&bursts[0].input, geometry.frame().size);
        let window = job.link.on.shp.window_on(&first.stack.frame, options)?;
        job.link.on.shp.window = Window::Pixels(window);
        let Shape { rows, cols } = window.over(stride.times(Shape::square(2)));
        let reach = Shape::new(rows.max(1), cols.max(1));
        let halo = Linking::halo(&Shp { window, ..Shp::default() });
        let halo = Shape::new(halo.rows.div_ceil(stride.rows), halo.cols.div_ceil(stride.cols));
        let crosses_gaps = self.network.is_default();
        let stages = Stages::new(
            job.clone(),
            bursts.clone(),
            geometry.frame().clone(),
            [window, halo],
            options,
        )?;
        let linking = stages.plan_linking(resources)?;
        let facts = Facts {
            dates: first.stack.dates.clone(),
            pairs: self
                .network
                .table(given, &first.stack.dates, &first.baselines)?
                .pairs()
                .to_vec(),
            geometry,
            wavelength: first.wavelength,
            looks_left: first.stack.files[0].looks_left,
            baselines: given.baselines.as_deref(),
            own_baselines: first.baselines.clone(),
            tagged_in: &first.stack.files[0].path,
            is_linked: true,
            blur: Some(SmoothingBias { reach }),
        };
        let model = Arc::new(Model::new(facts, job.invert_method, &self.series)?);
        reference::check(&model, &bursts, stride)?;
        UnwrapJob::check_budget(job.unwrap_method, size, options, resources)?;
        // Which pairs cross gaps is known only after linking, so the budget must hold them all.
        let (dates, extent) = (model.dates.len(), Extent::stored(size, STORAGE_BLOCK));
        let most = Arc::new(model.with_gap_pairs(if crosses_gaps {
            GapPairs::new(dates).candidates().to_vec()
        } else {
            Vec::new()
        }));
        let mut solving = Solving::plan(&most, extent, false, resources)?;
        let passes = [
            gaps::plan(size, dates, resources)?.footprint,
            points::split(size, dates, most.pairs().len(), resources)?.1,
        ];

        let Rasters { tags, layers, .. } = linking.outputs[0].rasters()[0].clone();
        let rasters = Rasters { tags, ..model.rasters() };
        let quality =
            QUALITY.iter().filter_map(|name| layers.iter().find(|it| it.name == *name).cloned());
        let map = solving.plan_map(output, &rasters, quality.collect())?;
        let names = QUALITY.into_iter().chain([NETWORK, REPORT]).map(str::to_owned).collect();
        let main = Output {
            destination: Destination::Folder(output.clone()),
            contents: Contents::Annotated(rasters, names),
        };
        let files = bursts
            .iter()
            .flat_map(|it| &it.input.inputs)
            .chain(&self.network.pairs)
            .chain(&given.baselines);
        let mut manifest = options.device.entered_in(manifest(
            "displacement",
            &job,
            options,
            &Vec::from_iter(files.cloned().chain(model.ground.files())),
        ));
        manifest.dates = model.dates.iter().map(Date::to_string).collect();
        let mut facts = solving.facts();
        facts.extend(model.facts());
        facts.extend(bursts[0].name.as_ref().map(|_| ("bursts".to_owned(), bursts.len().into())));
        Ok(Step {
            manifest,
            outputs: [main].into_iter().chain(map).collect(),
            tiles: solving.windows.clone(),
            memory: passes
                .iter()
                .map(|it| it.total(resources))
                .fold(linking.memory.max(solving.memory()), usize::max),
            resumable: true,
            facts,
            warnings: linking.warnings.into_iter().chain(model.warnings()).collect(),
            work: Box::new(move |run| stages.run(run, &model, crosses_gaps, solving)),
        })
    }
}

//! `displacement`: links a stack, unwraps its pairs and inverts them, each as a stage of one step.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde::Serialize;
use swathflow_insar::{Boxes, is_data};
use swathflow_kernels::series::Blur;
use swathflow_raster::output::{Destination, Format, Rasters, remove_hidden};
use swathflow_raster::source::{
    Date, DatedSlc, Extent, RealRaster, Stack, StackReader, UnwrappedPairs, Wrapped,
};
use swathflow_raster::vsi;
use swathflow_tiles::{Error, Rect, Result, Shape, bail};

use super::executor::Earlier;
use super::invert::{Facts, Inputs, Model, NETWORK, REPORT, Solving};
use super::step::manifest;
use super::unwrap::{Evidence, STORAGE_BLOCK};
use super::{
    Contents, InterfereJob, InvertMethod, InvertOptions, Job, LinkJob, LinkMethod, NetworkOptions,
    Options, Output, Resources, Run, StackOptions, Step, UnwrapJob, UnwrapMethod,
};

/// The layers of `link` that the result has too.
const QUALITY: [&str; 3] = ["shp_count.tif", "amplitude_dispersion.tif", "scatterer_class.tif"];
const TEMPORAL_COHERENCE: &str = "temporal_coherence.tif";
/// Linked noise has about the coherence of noise at so many looks.
const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

/// A pair of more steps than this needs no coherence of its own: linking has carried its phase over.
const LONGEST_CHECKED: usize = 3;
/// In input pixels. The window tells a coherence of 0.15 from noise.
const CHECKED_REACH: Shape = Shape::new(9, 11);

/// Turn a stack of SLCs into time series, a velocity map and a report
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("method", |of_link| of_link.long("link-method").hide(true)))]
#[serde(rename_all = "kebab-case")]
pub struct DisplacementJob {
    /// Keep the stages in DIR/link, DIR/interfere and DIR/unwrap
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

    fn stages(&self) -> PathBuf {
        let output = &self.link.on.output;
        if self.keep { output.clone() } else { output.join(".swathflow").join("stages") }
    }

    fn link_job(&self) -> LinkJob {
        let mut link = self.link.clone();
        link.on.output = self.stages().join("link");
        link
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
        let linking = job.link_job().plan(options, resources)?;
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
        let stack = Arc::new(input.stack);
        self.check_reference(&stack, self.link.linking.stride)?;
        UnwrapJob::check_budget(job.unwrap_method, size, resources)?;
        let solving = Solving::plan(&model, Extent::stored(size, STORAGE_BLOCK), false, resources)?;

        let files = Vec::from_iter(
            input.inputs.iter().chain(&self.network.pairs).chain(&given.baselines).cloned(),
        );
        let names = QUALITY.into_iter().chain([NETWORK, REPORT]).map(str::to_owned).collect();
        let (options, rasters) =
            (options.clone(), Rasters { tags, ..model.rasters(georeferencing) });
        Ok(Step {
            manifest: manifest("displacement", &job, &options, &files),
            outputs: vec![Output {
                destination: Destination::Folder(output.clone()),
                contents: Contents::Annotated(rasters, names),
            }],
            tiles: solving.windows.clone(),
            memory: linking.memory.max(solving.memory()),
            resumable: true,
            facts: model.facts(),
            warnings: linking.warnings.into_iter().chain(model.warnings()).collect(),
            work: Box::new(move |run| job.run(run, &stack, &model, solving, options)),
        })
    }
}

impl DisplacementJob {
    fn run(
        &self,
        run: &mut Run,
        stack: &Stack,
        model: &Model,
        solving: Solving,
        options: Options,
    ) -> Result<()> {
        let [linked, interfered, unwrapped] =
            ["link", "interfere", "unwrap"].map(|stage| self.stages().join(stage));
        // What is kept may be the user's own work from those commands.
        let earlier =
            if self.keep && !options.overwrite { Earlier::Refuse } else { Earlier::Replace };
        run.check_shared(0)?;
        let format = if self.keep { options.format } else { Format::GeoTiff };
        let options = Options { format, ..options };
        let mut link = self.link_job();
        // The plan has checked it.
        link.on.stack.min_coverage = Some(0.0);
        run.stage(&link, &options, earlier)?;
        let creation_options =
            if self.keep { options.creation_options.clone() } else { Vec::new() };
        let options = Options { crop: None, creation_options, ..options };
        if self.keep {
            let stack = StackOptions { inputs: vec![linked.clone()], ..StackOptions::default() };
            let network = NetworkOptions {
                chosen: Some(model.pairs().iter().copied().collect()),
                ..self.network.clone()
            };
            run.stage(
                &InterfereJob { output: interfered, stack, network, ..InterfereJob::default() },
                &options,
                earlier,
            )?;
        }
        let unwrap = UnwrapJob {
            output: unwrapped.clone(),
            method: self.unwrap_method,
            nlooks: Some(LOOKS_OF_LINKED_NOISE),
            ..UnwrapJob::default()
        };
        let looks = self.link.linking.stride;
        let Shape { rows, cols } = CHECKED_REACH.over(looks);
        let boxes = Boxes { looks, window: Shape::new(2 * rows + 1, 2 * cols + 1) };
        run.stage(
            &UnwrapLinked { unwrap, linked: &linked, model, stack, boxes },
            &options,
            earlier,
        )?;

        let phases = Vec::from_iter(
            model
                .pair_names()
                .map(|name| unwrapped.join(format.rename(&format!("{name}.unw.tif")))),
        );
        let inputs = Inputs {
            pairs: Arc::new(UnwrappedPairs::open(&phases, &[], &[], None)?),
            quality: Some(RealRaster::open(
                &linked.join(format.rename(TEMPORAL_COHERENCE)),
                "a temporal coherence",
            )?),
        };
        let quality = QUALITY.map(|name| (name, linked.join(format.rename(name))));
        solving.run(run, inputs, &quality)?;
        quality.iter().try_for_each(|(name, path)| run.attach_raster(name, path))?;
        let tidy = || Ok::<_, Error>((!self.keep).then(|| remove_hidden(&self.stages())));
        run.cluster.share(tidy).map(drop)
    }
}

/// `unwrap` on pairs of linked dates, which need no files of their own.
struct UnwrapLinked<'a> {
    unwrap: UnwrapJob,
    linked: &'a Path,
    model: &'a Model,
    stack: &'a Stack,
    /// The stride, and the window that pairs are checked over, in linked pixels.
    boxes: Boxes,
}

impl Job for UnwrapLinked<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let dates = &self.model.dates;
        let linked = |name: &str| self.linked.join(options.format.rename(name));
        let slc = |date: Date| DatedSlc::new(date, &linked(&format!("{date}.slc.tif")));
        // That of the later date's ministack, so that no later date changes the pair.
        let coherence = |date: usize| {
            let ministacks = dates[..=date]
                .iter()
                .rev()
                .map(|first| linked(&format!("ministacks/{first}.{TEMPORAL_COHERENCE}")));
            ministacks
                .into_iter()
                .find(|path| vsi::is_file(path))
                .unwrap_or(linked(TEMPORAL_COHERENCE))
        };
        let pair = |&(first, second): &(usize, usize)| {
            Wrapped::of_pair(&[slc(dates[first]), slc(dates[second])], &coherence(second))
                .map(Arc::new)
        };
        let slcs = Vec::from_iter((0..dates.len()).map(|date| Arc::new(self.stack.only(date))));
        let evidence = |&(first, second): &(usize, usize)| {
            let slcs = [first, second].map(|date| Arc::clone(&slcs[date]));
            (second - first <= LONGEST_CHECKED)
                .then(|| Arc::new(Evidence { slcs, boxes: self.boxes }))
        };
        self.unwrap.plan_for(
            self.model.pairs().iter().map(pair).collect::<Result<_>>()?,
            self.model.pairs().iter().map(evidence).collect(),
            &self.unwrap,
            options,
            resources,
        )
    }
}

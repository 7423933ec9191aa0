use swathflow_raster::source::{Labels, Scene, Selection};
use swathflow_slic::{BLOCK, LABELS, Parameters, Segmentation, Segmented, Strategy};

use crate::prelude::*;
use crate::regions::{Extras, RegionFiles, band_attributes, raster_over};
use crate::scene_options::{OpenScene, SceneOptions};
use swathflow_tiles::text::positive;

/// The indices of the labels, and of the labels before merging, among the step's outputs.
const FINAL: usize = 0;
const UNMERGED: usize = 1;

/// Cut an image into superpixels
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SegmentJob {
    /// Rasters of any type; the bands of all of them make the image, and tiles are joined
    #[arg(required = true, value_name = "IMAGE")]
    #[serde(skip)]
    pub images: Vec<PathBuf>,
    /// The labels: a UInt32 GeoTIFF, 1 to K, with 0 for no data
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The method's parameters.
    #[command(flatten)]
    #[serde(flatten)]
    pub parameters: Parameters,
    /// The pixels to segment.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: SceneOptions,
    /// The size of a pixel, in the units of the CRS [default: the finest file's]
    #[arg(long, value_name = "SIZE", value_parser = positive, help_heading = "Input")]
    pub resolution: Option<f64>,
    /// The files to write beside the labels.
    #[command(flatten)]
    #[serde(flatten)]
    pub extras: Extras,
}

impl SegmentJob {
    /// Creates the job for one image, with the command's defaults.
    pub fn new(image: PathBuf, output: PathBuf) -> Self {
        let (parameters, input, extras) = Default::default();
        Self { images: vec![image], output, parameters, input, resolution: None, extras }
    }

    fn open_scene(&self, selection: &Selection, options: &Options) -> Result<Scene> {
        let scene =
            Scene::open_part(&self.images, selection, |part, grid| options.narrow(part, grid))?;
        let bands = scene.bands.len();
        if self.parameters.lab && bands != 3 {
            bail!(
                "--lab needs red, green and blue, and the image has {bands} band(s); choose three with --bands"
            );
        }
        Ok(scene)
    }
}

impl Job for SegmentJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let is_seamless = self.parameters.strategy == Strategy::Seamless;
        if is_seamless && self.parameters.tolerance.is_some() {
            return Err(Error::usage(
                "--tolerance stops tiles one by one, so it needs another --strategy than seamless",
            ));
        }
        let selection =
            Selection { resolution: self.resolution, ..self.input.selection(options.crop) };
        let scene = self.open_scene(&selection, options)?;
        let OpenScene { scene, image, files: inputs, reserved } =
            self.input.apply(scene, self.parameters.db, resources.workers)?;
        let budget = resources.budget();
        let beside = Budget { reserved: budget.reserved + reserved, ..budget };
        let tile = options.tile.map(|edge| edge as usize);
        let mut plan = Segmentation::plan(image, &self.parameters, tile, &beside)?;
        plan.simd = resources.simd;

        let layer = Layer::new::<u32>(raster_name(&self.output)?, "superpixel labels, from 1");
        let labels = raster_over(&scene, layer.holding(LABELS));
        let stored = Extent::stored(labels.size, BLOCK);
        let mut outputs = vec![Output::file(&self.output, Contents::Rasters(labels.clone()))];
        let unmerged = self.output.with_extension("unmerged");
        outputs.extend(plan.merges().then(|| Output::file(&unmerged, Contents::Scratch(labels))));
        let files = (self.extras != Extras::default()).then(|| RegionFiles {
            extras: self.extras.clone(),
            adjacency: None,
            scene: Arc::clone(&scene),
            attributes: band_attributes(&scene),
            step: Some(self.parameters.step as usize),
        });
        let extras = files
            .map(|files| files.plan(&stored, reserved, resources, &mut outputs))
            .transpose()?;

        let mut manifest = manifest("segment", self, options, &inputs);
        if !is_seamless {
            manifest.parameters.insert("tile".to_owned(), plan.tiles().tile().rows.into());
        }
        let extras_memory = extras.iter().map(|extras| budget.needed(&extras.pass.footprint));
        let decibels = (scene.complex_bands() > 0).then(|| "decibels".to_owned());
        let compared = Vec::from_iter(decibels.into_iter().chain(plan.colours().description()));
        let step = Step {
            manifest,
            outputs,
            tiles: plan.tiles().clone(),
            memory: extras_memory.fold(plan.memory(&beside), usize::max),
            resumable: true,
            facts: [("bands".to_owned(), scene.bands.len().into())].into(),
            warnings: extras.iter().flat_map(|extras| extras.warnings.clone()).collect(),
            checks: Vec::new(),
            prepares: None,
            work: Box::new(move |run| {
                let Segmented { count, largest_extent, speeds, .. } = write_labels(&plan, run)?;
                run.fact("segments", count);
                let Some(mut extras) = extras else { return Ok(()) };
                extras.share(speeds, &budget);
                extras.write(run, &read_back(run, FINAL)?, count, largest_extent)
            }),
        };
        let compared = (!compared.is_empty()).then(|| compared.join(", "));
        let step = compared.into_iter().fold(step, |step, it| step.with_fact("compared", it));
        Ok(step.reporting_fills(selection.fills))
    }
}

/// Runs the passes of `plan`, with the step's notes as checkpoints.
fn write_labels(plan: &Segmentation, run: &mut Run) -> Result<Segmented> {
    let output = if plan.merges() { UNMERGED } else { FINAL };
    let notes = run.notes(output);
    let start = plan.survey(run, notes.as_ref().and_then(|notes| notes.read()))?;
    run.tag("SLIC_COMPACTNESS", serde_json::json!(start.metric.compactness()));
    run.fact("compactness", start.metric.compactness());
    let sink = run.sink(output)?;
    let segmented = plan.label(run, start, sink, move |checkpoint| {
        notes.as_ref().map_or(Ok(()), |notes| notes.write(checkpoint))
    })?;
    if segmented.count == 0 {
        run.warn("no pixel has data, so there are no segments".to_owned());
    }
    if !plan.merges() {
        return Ok(segmented);
    }
    let unmerged = read_back(run, UNMERGED)?.source();
    let sink = run.sink(FINAL)?;
    plan.merge(run, segmented, unmerged, sink)
}

fn read_back(run: &Run, output: usize) -> Result<Labels> {
    Labels::open(&run.read_back(output, 0)?, None)
}

//! `merge`: segments joined into objects, at nested scales.

use swathflow_raster::source::{Labels, Scene};
use swathflow_slic::regions::{LabelCounts, Objects};
use swathflow_slic::{BLOCK, LABELS, MergeParameters, Merging};

use crate::options::open_labels;
use crate::prelude::*;
use crate::regions::{Extras, RegionFiles, RegionOutputs, band_attributes, distance, raster_over};
use crate::scene_options::{OpenScene, SceneOptions};

/// The index of the objects' labels among the step's outputs.
const OBJECTS: usize = 0;

/// Join neighbouring segments into objects, at one or more nested scales
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct MergeJob {
    /// A raster of segments, as `segment` writes
    #[serde(skip)]
    pub labels: PathBuf,
    /// The rasters whose variance the objects should explain, on any grid
    #[arg(required = true, value_name = "RASTER")]
    #[serde(skip)]
    pub rasters: Vec<PathBuf>,
    /// The objects: a UInt32 GeoTIFF with a band of labels for each level, the finest first
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The method's parameters.
    #[command(flatten)]
    #[serde(flatten)]
    pub parameters: MergeParameters,
    /// The pixels to compare.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: SceneOptions,
    /// A row for each object of the first level; FILE.level2.csv has the second, and so on
    #[arg(long, value_name = "FILE.csv", help_heading = "More outputs")]
    #[serde(skip)]
    pub table: Option<PathBuf>,
    /// A polygon for each object, with the table's columns and a file for each level
    #[arg(long, value_name = "FILE.gpkg|FILE.fgb", help_heading = "More outputs")]
    #[serde(skip)]
    pub polygons: Option<PathBuf>,
    /// Simplify the polygons, moving no border further than this; they still have no gaps or overlaps
    #[arg(long, value_name = "METRES", value_parser = distance, requires = "polygons", help_heading = "More outputs")]
    pub simplify: Option<f64>,
    /// A picture of the objects' borders over the image, for each level
    #[arg(long, value_name = "FILE.png", help_heading = "More outputs")]
    #[serde(skip)]
    pub preview: Option<PathBuf>,
    /// The bands that the preview shows as red, green and blue, or one as grey [default: the first]
    #[arg(
        long,
        value_name = "R,G,B",
        value_delimiter = ',',
        requires = "preview",
        help_heading = "More outputs"
    )]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview_bands: Vec<String>,
}

impl MergeJob {
    /// Names the files that describe `level`, which counts from 1.
    fn extras(&self, level: usize) -> Extras {
        let of_level = |path: &Option<PathBuf>| {
            let path = path.as_ref()?;
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(format!(".level{level}"));
            path.extension()
                .into_iter()
                .for_each(|extension| name.extend([".".as_ref(), extension]));
            Some(if level == 1 { path.clone() } else { path.with_file_name(name) })
        };
        let [table, polygons, preview] = [&self.table, &self.polygons, &self.preview].map(of_level);
        let (simplify, preview_bands) = (self.simplify, self.preview_bands.clone());
        Extras { mean: None, table, polygons, simplify, preview, preview_bands }
    }
}

impl Job for MergeJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let levels = self.parameters.cuts()?.len();
        let labels = open_labels(&self.labels, None, options)?;
        let selection = self.input.selection(Some(labels.extent.crop));
        let scene = Scene::over(labels.frame(), &self.rasters, &selection)?;
        let OpenScene { scene, image, files, reserved } =
            self.input.apply(scene, self.parameters.db, resources.workers)?;
        let budget = resources.budget();
        let beside = Budget { reserved: budget.reserved + reserved, ..budget };
        let plan = Merging::plan(image, &labels.extent, &self.parameters, &beside)?;

        let layer = Layer::new::<u32>(raster_name(&self.output)?, "object labels, from 1");
        let band_names =
            (1..=levels).filter(|_| levels > 1).map(|it| format!("level {it}")).collect();
        let objects =
            raster_over(&scene, Layer { bands: levels, band_names, ..layer.holding(LABELS) });
        let stored = Extent::stored(objects.size, BLOCK);
        let mut outputs = vec![Output::file(&self.output, Contents::Rasters(objects))];
        let counts_bytes = (resources.memory / 4)
            .min(2 * stored.size().area() * LabelCounts::BYTES_PER_LABEL + (1 << 20));
        let max_labels = counts_bytes / LabelCounts::BYTES_PER_LABEL / resources.workers;
        let mut described = Vec::new();
        for extras in (1..=levels).map(|it| self.extras(it)).filter(|it| *it != Extras::default()) {
            let (scene, attributes) = (Arc::clone(&scene), band_attributes(&scene));
            let files = RegionFiles { extras, adjacency: None, scene, attributes, step: None };
            described.push(files.plan(
                &stored,
                reserved + counts_bytes,
                resources,
                &mut outputs,
            )?);
        }
        let memory = described.iter().map(|level| budget.needed(&level.pass.footprint));
        let step = Step {
            manifest: manifest("merge", self, options, &[labels.files(), &files].concat()),
            outputs,
            tiles: plan.pass.settings.grid.clone(),
            memory: memory.fold(beside.needed(&plan.pass.footprint), usize::max),
            resumable: true,
            facts: [("bands".to_owned(), scene.bands.len().into())].into(),
            warnings: described.first().map(|level| level.warnings.clone()).unwrap_or_default(),
            checks: Vec::new(),
            prepares: None,
            work: Box::new({
                let wanted = self.parameters.count.clone();
                move |run| {
                    let objects = plan.find(run, &labels.source())?;
                    summarise(run, &objects, wanted);
                    let sink = run.sink(OBJECTS)?;
                    plan.write(run, labels.source(), &objects, sink)?;
                    for (level, files) in described.iter_mut().enumerate() {
                        files.additions.parents = objects.parents(level).map(Arc::from);
                    }
                    drop(objects);
                    (1..).zip(described).try_for_each(|level| describe(run, level, max_labels))
                }
            }),
        };
        Ok(step.reporting_fills(selection.fills))
    }
}

/// Records the levels, and warns of any `wanted` count that could not be met.
fn summarise(run: &mut Run, objects: &Objects, mut wanted: Vec<u64>) {
    let (counts, scales) = (objects.counts(), serde_json::json!(objects.scales()));
    run.fact("segments", objects.segments());
    run.fact("objects", counts.clone());
    run.tag("MERGE_SCALES", &scales);
    run.fact("scales", scales);
    wanted.sort_unstable_by(|one, other| other.cmp(one));
    for (wanted, count) in wanted.into_iter().zip(counts).filter(|(wanted, count)| wanted != count)
    {
        let reason = match count < wanted {
            true => "there are no more segments",
            false => "no data or borders keep them apart",
        };
        run.warn(format!("--count {wanted} gives {count} objects, since {reason}"));
    }
}

fn describe(
    run: &mut Run,
    (level, mut files): (usize, RegionOutputs),
    max_labels: usize,
) -> Result<()> {
    let labels = Labels::open_level(&run.read_back(OBJECTS, 0)?, None, level)?;
    let budget = Executor::budget(run);
    files.share(vec![1.0; budget.processes], &budget);
    let count = files.pass.take_census(run, labels.source(), max_labels)?;
    files.write(run, &labels, count, 0)
}

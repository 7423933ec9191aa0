use std::collections::BTreeSet;

use swathflow_raster::source::{Scene, Selection};
use swathflow_slic::regions::{Attributes, LabelCounts, NormalizedDifference};

use crate::masking::NodataOption;
use crate::options::open_labels;
use crate::prelude::*;
use crate::regions::{Extras, RegionFiles, band_attributes};

/// The divisor of the budget that gives the room for counting each label's pixels.
const COUNTS_SHARE: usize = 4;

/// Describe existing segments by their shape and by any rasters over them
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FeaturesJob {
    /// A raster of whole numbers, with 0 for no data unless it names another value
    #[serde(skip)]
    pub labels: PathBuf,
    /// Rasters on any grid; they are resampled to that of the labels
    #[arg(value_name = "RASTER")]
    #[serde(skip)]
    pub rasters: Vec<PathBuf>,
    /// A table, or polygons with the table's columns
    #[arg(short, long, value_name = "FILE.csv|FILE.gpkg|FILE.fgb")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The normalised difference (A - B) / (A + B) of two bands' physical values; may be repeated
    #[arg(long, value_name = "NAME=A,B", value_parser = parse_index)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub index: Vec<[String; 3]>,
    /// Each pair of adjacent segments once, with the length of their border
    #[arg(long, value_name = "FILE.csv")]
    #[serde(skip)]
    pub adjacency: Option<PathBuf>,
    /// The value that is no data.
    #[command(flatten)]
    #[serde(flatten)]
    pub fills: NodataOption,
    /// For indices, add this to the stored values in place of the files' own scale and offset, as -1000
    /// for Sentinel-2 since 2022
    #[arg(long, value_name = "V", allow_hyphen_values = true, requires = "index")]
    pub add_offset: Option<f64>,
}

fn parse_index(text: &str) -> Result<[String; 3], &'static str> {
    const EXPECTED: &str = "expected a word and two bands, as in ndvi=B08,B04";
    let (name, bands) = text.split_once('=').ok_or(EXPECTED)?;
    let (a, b) = bands.split_once(',').ok_or(EXPECTED)?;
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    is_word.then(|| [name, a, b].map(str::to_owned)).ok_or(EXPECTED)
}

impl FeaturesJob {
    fn attributes(&self, scene: &Scene) -> Result<Attributes> {
        let band = |name: &str| {
            let at = scene.band_called(name)?;
            match (self.add_offset, scene.bands[at].calibration) {
                (Some(offset), _) => Ok((at, (1.0, offset))),
                (None, found) if found.is_doubtful => bail!(
                    "the offset of band {name} is unknown: put Sentinel-2's MTD_MSIL2A.xml or MTD_MSIL1C.xml beside it, keep Landsat's bands and MTL.txt together under their own names, or give --add-offset: -1000 for Sentinel-2 since 2022, 0 before, and -7273 for Landsat's surface reflectance"
                ),
                (None, found) => Ok((at, (found.scale, found.offset))),
            }
        };
        let mut attributes = Attributes { has_shape: true, ..band_attributes(scene) };
        for [name, a, b] in &self.index {
            let (a, b) = (band(a)?, band(b)?);
            let (bands, calibrations) = ([a.0, b.0], [a.1, b.1]);
            attributes.indices.push(NormalizedDifference {
                name: name.clone(),
                bands,
                calibrations,
            });
            let mut taken = BTreeSet::from(["label", "pixels", "fid", "geom"].map(String::from));
            if !attributes.names().iter().all(|column| taken.insert(column.to_lowercase())) {
                let clash = "has the name of a band, a column or another index";
                return Err(Error::usage(format!("--index {name} {clash}")));
            }
        }
        Ok(attributes)
    }
}

impl Job for FeaturesJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (output, shown) = (Some(self.output.clone()), self.output.display());
        let extras = match self.output.extension().unwrap_or_default().to_ascii_lowercase().to_str()
        {
            Some("csv") => Extras { table: output, ..Extras::default() },
            Some("gpkg" | "fgb") => Extras { polygons: output, ..Extras::default() },
            _ => return Err(Error::usage(format!("{shown} must end in .csv, .gpkg or .fgb"))),
        };
        let labels = open_labels(&self.labels, options)?;
        let crop = Some(labels.extent.crop);
        let selection = Selection { fills: self.fills.search(), crop, ..Selection::default() };
        let mut scene = Scene::over(labels.frame(), &self.rasters, &selection)?;
        scene.readers = resources.workers;
        let manifest =
            manifest("features", self, options, &[labels.files(), &scene.files()].concat());
        let facts = [("bands".to_owned(), scene.bands.len().into())].into();
        let counts_bytes = (resources.memory / COUNTS_SHARE)
            .min(2 * labels.extent.size().area() * LabelCounts::BYTES_PER_LABEL + (1 << 20));
        let max_labels = counts_bytes / LabelCounts::BYTES_PER_LABEL / resources.workers;
        let (attributes, adjacency) = (self.attributes(&scene)?, self.adjacency.clone());
        let files = RegionFiles { extras, adjacency, scene: scene.into(), attributes, step: None };
        let mut outputs = Vec::new();
        let mut plan = files.plan(&labels.extent, counts_bytes, resources, &mut outputs)?;
        plan.share(vec![1.0; resources.processes], &resources.budget());
        let step = Step {
            manifest,
            outputs,
            tiles: plan.pass.settings.grid.clone(),
            memory: resources.budget().needed(&plan.pass.footprint),
            resumable: false,
            facts,
            warnings: plan.warnings.clone(),
            checks: Vec::new(),
            prepares: None,
            work: Box::new(move |run| {
                let count = plan.pass.take_census(run, labels.source(), max_labels)?;
                run.fact("segments", count);
                plan.write(run, &labels, count, 0)
            }),
        };
        Ok(step.reporting_fills(selection.fills))
    }
}

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_raster::source::{
    Calibration, FillSearch, LabelReader, Nodata, Scene, Selection, read_tiles,
};
use swathflow_slic::regions::{Completion, LabelCounts, TakeCensus};
use swathflow_tiles::{Error, Flow, Result, bail};

use super::place::open_labels;
use super::regions::{Columns, Products, RegionPass};
use super::step::manifest;
use super::{Job, Options, Resources, Step};

/// The share of the budget that the count of each label's pixels may take.
const CENSUS_SHARE: usize = 4;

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
    #[arg(short, long, value_name = "FILE.csv|FILE.gpkg")]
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
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
    /// For indices, add this to the stored values in place of the files' own scale and offset, as -1000
    /// for Sentinel-2 since 2022
    #[arg(long, value_name = "V", allow_hyphen_values = true, requires = "index")]
    pub add_offset: Option<f64>,
}

fn parse_index(text: &str) -> Result<[String; 3], &'static str> {
    let is_word = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    let parts = text
        .split_once('=')
        .filter(|(name, _)| is_word(name))
        .and_then(|(name, bands)| Some((name, bands.split_once(',')?)));
    parts
        .map(|(name, (one, other))| [name, one, other].map(str::to_owned))
        .ok_or("expected a word and two bands, as in ndvi=B08,B04")
}

impl FeaturesJob {
    fn columns(&self, scene: &Scene) -> Result<Columns> {
        let band = |name: &str| {
            let at = scene.band_called(name)?;
            match (self.add_offset, scene.bands[at].calibration) {
                (Some(offset), _) => {
                    Ok((at, Calibration { scale: 1.0, offset, is_doubtful: false }))
                }
                (None, found) if found.is_doubtful => bail!(
                    "the offset of band {name} is unknown: put Sentinel-2's MTD_MSIL2A.xml or MTD_MSIL1C.xml beside it, keep Landsat's bands and MTL.txt together under their own names, or give --add-offset: -1000 for Sentinel-2 since 2022, 0 before, and -7273 for Landsat's surface reflectance"
                ),
                (None, found) => Ok((at, found)),
            }
        };
        let mut columns = Columns::of_bands(scene).with_shape();
        self.index.iter().try_for_each(|[name, one, other]| {
            columns.add_index(name, [band(one)?, band(other)?])
        })?;
        Ok(columns)
    }
}

impl Job for FeaturesJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut products = Products { adjacency: self.adjacency.clone(), ..Products::default() };
        match self.output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => products.table = Some(self.output.clone()),
            Some("gpkg") => products.polygons = Some(self.output.clone()),
            _ => {
                return Err(Error::usage(format!(
                    "{} must end in .csv or .gpkg",
                    self.output.display()
                )));
            }
        }
        let labels = Arc::new(open_labels(&self.labels, options)?);
        let selection = Selection {
            fills: FillSearch::new(self.nodata),
            crop: Some(labels.extent.crop),
            ..Selection::default()
        };
        let mut scene = Scene::over(labels.frame(), &self.rasters, &selection)?;
        scene.readers = resources.workers;
        let scene = Arc::new(scene);
        let census_bytes = (resources.memory / CENSUS_SHARE)
            .min(2 * labels.extent.size().area() * LabelCounts::BYTES_PER_LABEL + (1 << 20));
        let mut outputs = Vec::new();
        let pass = RegionPass::plan(
            &products,
            self.columns(&scene)?,
            &scene,
            &labels.extent,
            census_bytes,
            resources,
            &mut outputs,
        )?;
        let max_labels = census_bytes / LabelCounts::BYTES_PER_LABEL / resources.workers;
        Ok(Step {
            manifest: manifest(
                "features",
                self,
                options,
                &[labels.files(), &scene.files()].concat(),
            ),
            outputs,
            tiles: pass.reading().tiles.clone(),
            memory: pass.memory(),
            resumable: false,
            facts: [("bands".to_owned(), scene.bands.len().into())].into(),
            warnings: pass.warnings(),
            work: Box::new(move |run| {
                let (counted, windows) = (Arc::clone(&labels), pass.reading().windows.clone());
                let census =
                    run.dataflow("counting", pass.reading().cache, move |scope, status| {
                        let (flow, mut reader) =
                            (Flow::new(&windows, status), LabelReader::new(&counted));
                        read_tiles(scope, &windows, &flow, status, move |rect| reader.read(rect))
                            .take_census(max_labels, status)
                    })?;
                let segments =
                    pass.run(run, labels, Completion::Counted(Arc::new(census.records)), 0)?;
                run.fact("segments", segments);
                Ok(())
            }),
        }
        .reporting_fills(selection.fills))
    }
}

use std::collections::BTreeSet;

use swathflow_raster::source::{Classes, Labels, Scene, Selection, is_vector_file};
use swathflow_slic::regions::{Attributes, LabelCounts, NormalizedDifference, Statistic};

use crate::masking::NodataOption;
use crate::options::open_labels;
use crate::prelude::*;
use crate::regions::{Additions, Extras, RegionFiles, band_attributes, distance};

/// The divisor of the budget that gives the room for counting each label's pixels.
const COUNTS_SHARE: usize = 4;

/// The divisor of the budget that gives the room for the values of unfinished segments, for percentiles.
const VALUES_SHARE: usize = 4;

/// The most zones that a warning names.
const MOST_NAMED: usize = 5;

/// Describe existing segments or zones by their shape and by any rasters over them
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FeaturesJob {
    /// A raster of whole numbers, with 0 for no data unless it names another value; or polygons, as zones
    #[serde(skip)]
    pub labels: PathBuf,
    /// Rasters on any grid; they are resampled to that of the labels, or for zones to the finest
    #[arg(value_name = "RASTER")]
    #[serde(skip)]
    pub rasters: Vec<PathBuf>,
    /// A table, or polygons with the table's columns
    #[arg(short, long, value_name = "FILE.csv|FILE.gpkg|FILE.fgb")]
    #[serde(skip)]
    pub output: PathBuf,
    /// More statistics of each band and index: median, a percentile such as p10, count, texture
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stats: Vec<Statistic>,
    /// The normalised difference (A - B) / (A + B) of two bands' physical values, on each date; may be repeated
    #[arg(long, value_name = "NAME=A,B", value_parser = parse_index)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub index: Vec<[String; 3]>,
    /// A raster of classes, or labelled points or polygons, for each segment's majority and purity; may be repeated
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_count", skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<PathBuf>,
    /// The column of those points or polygons that has their class [default: `class`, or the only one]
    #[arg(long, value_name = "NAME", requires = "classes")]
    pub class_column: Option<String>,
    /// The column that names each zone, which the table then has too; polygons with one name are one zone
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// The band of LABELS, where it has one for each level [default: 1]
    #[arg(long, value_name = "N")]
    pub level: Option<usize>,
    /// Each pair of adjacent segments once, with the length of their border
    #[arg(long, value_name = "FILE.csv")]
    #[serde(skip)]
    pub adjacency: Option<PathBuf>,
    /// Simplify the polygons, moving no border further than this; they still have no gaps or overlaps
    #[arg(long, value_name = "METRES", value_parser = distance)]
    pub simplify: Option<f64>,
    /// The value that is no data.
    #[command(flatten)]
    #[serde(flatten)]
    pub fills: NodataOption,
    /// For indices, add this to the stored values in place of the files' own scale and offset, as -1000
    /// for Sentinel-2 since 2022
    #[arg(long, value_name = "V", allow_hyphen_values = true, requires = "index")]
    pub add_offset: Option<f64>,
}

fn as_count<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    paths.len().serialize(serializer)
}

fn parse_index(text: &str) -> Result<[String; 3], &'static str> {
    const EXPECTED: &str = "expected a word and two bands, as in ndvi=B08,B04";
    let (name, bands) = text.split_once('=').ok_or(EXPECTED)?;
    let (a, b) = bands.split_once(',').ok_or(EXPECTED)?;
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    is_word.then(|| [name, a, b].map(str::to_owned)).ok_or(EXPECTED)
}

/// Returns the first of `columns` that repeats an earlier one, or one that every file has.
fn repeated(columns: Vec<String>) -> Option<String> {
    let mut taken = BTreeSet::from(["label", "pixels", "fid", "geom"].map(String::from));
    columns.into_iter().find(|column| !taken.insert(column.to_lowercase()))
}

impl FeaturesJob {
    fn extras(&self) -> Result<Extras> {
        let (output, shown) = (Some(self.output.clone()), self.output.display());
        let extras = Extras { simplify: self.simplify, ..Extras::default() };
        match self.output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") if self.simplify.is_some() => {
                Err(Error::usage(format!("--simplify needs polygons, and {shown} is a table")))
            }
            Some("csv") => Ok(Extras { table: output, ..extras }),
            Some("gpkg" | "fgb") => Ok(Extras { polygons: output, ..extras }),
            _ => Err(Error::usage(format!("{shown} must end in .csv, .gpkg or .fgb"))),
        }
    }

    /// Opens the raster of labels, or lays the zones over the grid of the finest raster.
    fn open_labels(&self, options: &Options) -> Result<Labels> {
        let shown = self.labels.display();
        if !is_vector_file(&self.labels) {
            let labels = open_labels(&self.labels, self.level, options)?;
            return match self.id_column {
                Some(_) => Err(Error::usage(format!(
                    "--id-column needs polygons, and {shown} is a raster"
                ))),
                None => Ok(labels),
            };
        }
        if self.level.is_some() {
            return Err(Error::usage(format!("--level needs a raster, and {shown} has polygons")));
        }
        let class_rasters = self.classes.iter().filter(|path| !is_vector_file(path)).take(1);
        let rasters = match &self.rasters[..] {
            [] => Vec::from_iter(class_rasters.cloned()),
            rasters => rasters.to_vec(),
        };
        if rasters.is_empty() {
            return Err(Error::usage(format!(
                "{shown} has zones, which need a RASTER for their grid"
            )));
        }
        let grid = Scene::open(&rasters, &Selection::default())?.frame;
        let mut zones =
            Labels::zones(&self.labels, &grid, options.crop, self.id_column.as_deref())?;
        options.narrow(&mut zones.extent, &grid)?;
        let asked =
            [("--adjacency", self.adjacency.is_some()), ("--simplify", self.simplify.is_some())];
        if let Some(([one, other], (option, _))) = zones.overlap().zip(asked.iter().find(|it| it.1))
        {
            let [one, other] = [one, other].map(|label| zones.name_of(label));
            bail!(in self.labels, "{option} needs zones that do not overlap, and {one} and {other} of {shown} do");
        }
        Ok(zones.around_features())
    }

    fn attributes(&self, scene: &Scene, classes: &[Classes]) -> Result<Attributes> {
        let calibration = |at: usize| match (self.add_offset, scene.bands[at].calibration) {
            (Some(offset), _) => Ok((1.0, offset)),
            (None, found) if found.is_doubtful => bail!(
                "the offset of band {} is unknown: put Sentinel-2's MTD_MSIL2A.xml or MTD_MSIL1C.xml beside it, keep Landsat's bands and MTL.txt together under their own names, or give --add-offset: -1000 for Sentinel-2 since 2022, 0 before, and -7273 for Landsat's surface reflectance",
                scene.bands[at].name
            ),
            (None, found) => Ok((found.scale, found.offset)),
        };
        let mut attributes = Attributes { has_shape: true, ..band_attributes(scene) };
        for statistic in &self.stats {
            let is_new = !attributes.statistics.contains(statistic);
            attributes.statistics.extend(is_new.then_some(*statistic));
        }
        for Classes { name, .. } in classes {
            attributes.classes.push(name.clone());
            if let Some(column) = repeated(attributes.names()) {
                return Err(Error::usage(format!(
                    "two files would give the column {column}; rename one"
                )));
            }
        }
        for [name, a, b] in &self.index {
            for (date, bands) in scene.band_pairs([a, b])? {
                let name = date.map_or(name.clone(), |date| format!("{name}_{date}"));
                let calibrations = [calibration(bands[0])?, calibration(bands[1])?];
                attributes.indices.push(NormalizedDifference { name, bands, calibrations });
            }
            if repeated(attributes.names()).is_some() {
                let clash = "has the name of a band, a column or another index";
                return Err(Error::usage(format!("--index {name} {clash}")));
            }
        }
        Ok(attributes)
    }

    /// Returns the name that the table has for `--id-column`, unless the labels say all.
    fn id_title(&self, labels: &Labels, attributes: &Attributes) -> Option<String> {
        let name = self.id_column.clone()?;
        let is_label = name.eq_ignore_ascii_case("label") && labels.names().is_none();
        let is_taken = repeated([attributes.names(), vec![name.clone()]].concat()).is_some()
            || name.starts_with(['=', '+', '-', '@']);
        (!is_label).then(|| if is_taken { format!("zone_{name}") } else { name })
    }

    /// Warns of the features that are left out, and of the zones that are `absent` from the pixels.
    fn warnings(&self, labels: &Labels, classes: &[Classes], absent: &[u32]) -> Vec<String> {
        let all = [labels].into_iter().chain(classes.iter().map(|classes| &classes.labels));
        let unlabelled = all.filter(|labels| labels.unlabelled() > 0).map(|labels| {
            let (count, file) = (labels.unlabelled(), labels.files()[0].display());
            format!("{count} feature(s) of {file} have nothing in their column, and are left out")
        });
        let absent = (!absent.is_empty()).then(|| {
            let named = absent.iter().take(MOST_NAMED).map(|&label| labels.name_of(label));
            let more = (absent.len() > MOST_NAMED).then(|| "...".to_owned());
            let has_rows = self.extras().is_ok_and(|extras| extras.table.is_some());
            format!(
                "{} zone(s) of {} hold no pixel's centre, and {}: {}",
                absent.len(),
                self.labels.display(),
                if has_rows {
                    "have empty rows"
                } else {
                    "have no polygon; a CSV table has rows for them"
                },
                Vec::from_iter(named.chain(more)).join(", ")
            )
        });
        unlabelled.chain(absent).collect()
    }
}

impl Job for FeaturesJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (extras, labels) = (self.extras()?, self.open_labels(options)?);
        let (grid, crop) = (labels.frame(), Some(labels.extent.crop));
        let (of_classes, of_values): (Vec<_>, _) =
            self.rasters.iter().cloned().partition(|path| Classes::are_in(path));
        let selection = Selection { fills: self.fills.search(), crop, ..Selection::default() };
        let mut scene = Scene::over(grid, &of_values, &selection)?;
        scene.readers = resources.workers;
        let classes =
            of_classes.iter().filter(|path| !self.classes.contains(path)).chain(&self.classes);
        let classes =
            classes.map(|path| Classes::over(path, grid, crop, self.class_column.as_deref()));
        let classes = classes.collect::<Result<Vec<_>>>()?;
        let mut inputs = [labels.files(), &scene.files()].concat();
        classes.iter().for_each(|classes| inputs.extend_from_slice(classes.labels.files()));
        let manifest = manifest("features", self, options, &inputs);
        let facts = [("bands".to_owned(), scene.bands.len().into())].into();

        let (attributes, absent) = (self.attributes(&scene, &classes)?, labels.absent());
        let mut warnings = self.warnings(&labels, &classes, &absent);
        let area = labels.extent.size().area() * labels.planes();
        let counts_bytes = (resources.memory / COUNTS_SHARE)
            .min(2 * area * LabelCounts::BYTES_PER_LABEL + (1 << 20));
        let max_labels = counts_bytes / LabelCounts::BYTES_PER_LABEL / resources.workers;
        let additions = Additions {
            id: self.id_title(&labels, &attributes),
            absent: if extras.table.is_some() { absent } else { Vec::new() },
            planes: labels.planes(),
            values_bytes: resources.memory / VALUES_SHARE,
            classes,
            parents: None,
        };
        let adjacency = self.adjacency.clone();
        let files = RegionFiles { extras, adjacency, scene: scene.into(), attributes, step: None };
        let (mut outputs, reserved) = (Vec::new(), counts_bytes + labels.bytes());
        let mut plan =
            files.plan_with(additions, &labels.extent, reserved, resources, &mut outputs)?;
        plan.share(vec![1.0; resources.processes], &resources.budget());
        warnings.append(&mut plan.warnings);
        let step = Step {
            manifest,
            outputs,
            tiles: plan.pass.settings.grid.clone(),
            memory: resources.budget().needed(&plan.pass.footprint),
            resumable: false,
            facts,
            warnings,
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

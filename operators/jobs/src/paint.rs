use std::sync::atomic::{AtomicU64, Ordering};

use swathflow_formats::lists::{LabelColumn, read_label_column};
use swathflow_raster::output::LayerPass;
use swathflow_slic::BLOCK;
use swathflow_slic::regions::LabelValues;
use swathflow_tiles::AnyTile;

use crate::options::open_labels;
use crate::prelude::*;

/// The bytes for each pixel of a block, as labels and as values.
const WORKING_BYTES: usize = 32;

/// Make a raster of one column of a table of segments, such as a classifier's predictions
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PaintJob {
    /// A raster of whole numbers, with 0 for no data unless it names another value
    #[serde(skip)]
    pub labels: PathBuf,
    /// A row for each label: CSV, or a GeoPackage or other vector file
    #[serde(skip)]
    pub table: PathBuf,
    /// The column to paint: numbers, or the names of classes
    #[arg(long, value_name = "NAME")]
    pub column: String,
    /// The raster. A segment without a value is no data
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The column that holds the labels
    #[arg(long, value_name = "NAME", default_value = "label")]
    pub label_column: String,
    /// The band of LABELS, where it has one for each level [default: 1]
    #[arg(long, value_name = "N")]
    pub level: Option<usize>,
}

/// Describes the file `name` in the narrowest type that holds the values of `column`.
fn layer_for(name: &str, title: &str, column: &LabelColumn) -> Layer {
    let values = || column.values.iter().map(|(_, value)| *value).filter(|it| !it.is_nan());
    let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(0.0, f64::max));
    let are_whole = values().all(|value| value.fract() == 0.0);
    let fits = |largest: u32| are_whole && least >= 0.0 && most < f64::from(largest);
    let (layer, largest) = match () {
        () if fits(u8::MAX.into()) => (Layer::new::<u8>(name, title), u8::MAX.into()),
        () if fits(u16::MAX.into()) => (Layer::new::<u16>(name, title), u16::MAX.into()),
        () if fits(u32::MAX) => (Layer::new::<u32>(name, title), u32::MAX),
        () if are_whole || most > f32::MAX.into() || least < f32::MIN.into() => {
            return Layer::new::<f64>(name, title);
        }
        () => return Layer::new::<f32>(name, title),
    };
    let layer = Layer { nodata: Some(if least > 0.0 { 0.0 } else { largest.into() }), ..layer };
    let classes = std::collections::BTreeSet::from_iter(values().map(|value| value as u32));
    match &column.texts {
        Some(texts) => layer.with_classes((1..).zip(texts.iter().cloned())),
        None if classes.len() < u8::MAX.into() => {
            layer.with_classes(classes.into_iter().map(|class| (class, class.to_string())))
        }
        None => layer,
    }
}

impl Job for PaintJob {
    fn memory_remedy(&self) -> &'static str {
        "a shorter table"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let labels = open_labels(&self.labels, self.level, options)?;
        let column = read_label_column(&self.table, &self.label_column, &self.column)?;
        let layer = layer_for(raster_name(&self.output)?, &self.column, &column);
        let mut rasters = Rasters {
            size: labels.extent.size(),
            block: BLOCK,
            georeferencing: labels.frame().georeferencing.cropped(labels.extent.crop),
            tags: Vec::new(),
            layers: vec![Layer { has_overviews: true, ..layer }],
        };
        let mut budget = resources.budget();
        budget.reserved += column.values.len() * LabelValues::BYTES_PER_LABEL;
        let pass = LayerPass::plan(&mut rasters, WORKING_BYTES * BLOCK.area(), &budget)?;
        let manifest = manifest("paint", self, options, &[labels.files(), &column.files].concat());
        let output = Output::file(&self.output, Contents::Rasters(rasters));
        let (rows, table) = (column.values.len(), self.table.display().to_string());
        let texts = column.texts.filter(|texts| texts.len() <= u8::MAX.into());
        let values = Arc::new(LabelValues::new(column.values, labels.shift()));
        let step = Step::new(manifest, output, pass.memory, move |run| {
            let unlisted = Arc::new(AtomicU64::new(0));
            let counter = Arc::clone(&unlisted);
            let painted = labels.source().map(move |tile| {
                let (painted, missing) = values.paint(tile.plane_view(0));
                counter.fetch_add(missing, Ordering::Relaxed);
                std::iter::once(Ok(AnyTile::F64(Tile::from_plane(tile.rect(), painted))))
            });
            let sink = run.sink(0)?;
            pass.run(run, "painting", painted, sink)?;
            let unlisted: u64 = run.cluster.gather(unlisted.load(Ordering::Relaxed))?.iter().sum();
            if unlisted > 0 {
                run.warn(format!(
                    "{unlisted} pixels have labels that {table} lacks, and are no data"
                ));
            }
            Ok(())
        });
        let step = step.with_fact("rows", rows);
        Ok(if let Some(texts) = texts { step.with_fact("classes", texts) } else { step })
    }
}

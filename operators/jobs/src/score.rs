use swathflow_raster::source::{Bbox, Labels, is_vector_file};
use swathflow_raster::vsi::{JobIo, Stamps};
use swathflow_runner::Cluster;
use swathflow_slic::Scoring;
use swathflow_slic::regions::{BoundaryRecall, OverlapScore};

use crate::advice::advise;
use crate::executor::{common_to_all, within_budget};
use crate::options::open_labels;
use crate::prelude::*;

/// Measure how well a segmentation agrees with a reference
#[derive(Clone, Debug, clap::Args)]
pub struct ScoreJob {
    /// The labels to score
    pub labels: PathBuf,
    /// The labels to compare them with: a raster on the same grid, or polygons
    pub reference: PathBuf,
    /// The band of LABELS, where it has one for each level [default: 1]
    #[arg(long, value_name = "N")]
    pub level: Option<usize>,
    /// The column that labels the reference's polygons [default: each is a segment]
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// For boundary recall, the most rows and columns between two boundaries that match
    #[arg(long, value_name = "PIXELS", default_value_t = 2, value_parser = clap::value_parser!(u32).range(..=64))]
    pub boundary_distance: u32,
    /// Only this part, in pixels
    #[arg(long, value_name = "ROW,COL,ROWS,COLS")]
    pub crop: Option<Rect>,
    /// Only this part, in degrees
    #[arg(long, value_name = "W,S,E,N", conflicts_with = "crop", allow_hyphen_values = true)]
    pub bbox: Option<Bbox>,
    /// The labels' latitudes and longitudes, for --bbox, if they are on no map
    #[arg(long, value_name = "DIR", requires = "bbox")]
    pub geometry: Option<PathBuf>,
}

impl ScoreJob {
    /// Opens the labels and the reference.
    ///
    /// # Errors
    ///
    /// Fails if either holds no labels, or if their grids differ.
    pub fn open(&self) -> Result<[Labels; 2]> {
        let Self { crop, bbox, geometry, .. } = self.clone();
        let labels = open_labels(
            &self.labels,
            self.level,
            &Options { crop, bbox, geometry, ..Options::default() },
        )?;
        let crop = crop.or(bbox.map(|_| labels.extent.crop));
        if is_vector_file(&self.reference) || self.id_column.is_some() {
            let column = self.id_column.as_deref();
            let reference = Labels::over(&self.reference, labels.frame(), crop, column)?;
            return Ok([labels, reference]);
        }
        let reference = Labels::open(&self.reference, crop)?.with_zero_as_segment();
        labels.frame().check_same_grid(reference.frame())?;
        Ok([labels, reference])
    }

    /// Scores what [`open`](Self::open) gave, and returns the score on every process.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or changes, if memory is too little, or if no pixel has both labels.
    pub fn run(
        &self,
        both: [Labels; 2],
        resources: &Resources,
        cluster: &Cluster,
    ) -> Result<OverlapScore> {
        let resources = &common_to_all(resources, cluster)?;
        let stamps = Stamps::of(&[both[0].files(), both[1].files()].concat());
        let extents = both.each_ref().map(|labels| labels.extent);
        let distance = self.boundary_distance as usize;
        let recall = BoundaryRecall { distance, counts_outlines: both[1].are_features() };
        let plan = |resources: &Resources| {
            let mut budget = resources.budget();
            budget.reserved += both[1].bytes();
            Scoring::plan(extents, recall, &budget)
        };
        let pass =
            within_budget(resources, plan).map_err(|error| advise(error, "a narrower --crop"))?;
        swathflow_raster::set_cache_bytes(pass.footprint.cache);
        let sources = both.each_ref().map(Labels::source);
        let io = JobIo::current();
        // Process 0 must answer requests until all have finished.
        let windows = cluster.dispatcher(&pass.workload)?;
        let shared = windows.clone();
        let scored = cluster.run(
            move |scope, status| {
                io.enter();
                pass.dataflow(scope, &sources, &shared, status)
            },
            || Ok(()),
        )?;
        stamps.check().and_then(|()| cluster.gather(()))?;
        let [labels, reference] = [&self.labels, &self.reference].map(|path| path.display());
        let disjoint =
            Error::failed(format!("no pixel has a label in both {labels} and {reference}"));
        cluster.share(|| scored.records.first().copied().ok_or(disjoint))
    }
}

use std::path::PathBuf;
use std::sync::Arc;

use swathflow_raster::source::{Extent, LabelReader, Labels, read_tiles};
use swathflow_raster::vsi::Stamps;
use swathflow_runner::Cluster;
use swathflow_slic::regions::{Agreement, ScoreLabels};
use swathflow_tiles::{Flow, Rect, Result, Shape, bail};

use super::Options;
use super::Resources;
use super::budget::{Footprint, cache_for, common_to_all, first_that_fits, within_budget};
use super::place::open_labels;

/// Measure how well a segmentation agrees with a reference
#[derive(Clone, Debug, clap::Args)]
pub struct ScoreJob {
    /// The labels to judge
    pub labels: PathBuf,
    /// The labels to judge them by, on the same grid
    pub reference: PathBuf,
    /// Only this part, in pixels
    #[arg(long, value_name = "ROW,COL,ROWS,COLS")]
    pub crop: Option<Rect>,
    /// The same in degrees
    #[arg(long, value_name = "W,S,E,N", conflicts_with = "crop", allow_hyphen_values = true)]
    pub bbox: Option<swathflow_raster::source::Bbox>,
    /// The labels' latitudes and longitudes, for --bbox, if they are on no map
    #[arg(long, value_name = "DIR", requires = "bbox")]
    pub geometry: Option<PathBuf>,
}

impl ScoreJob {
    /// The labels and the reference.
    pub fn open(&self) -> Result<[Arc<Labels>; 2]> {
        let labels = open_labels(
            &self.labels,
            &Options {
                crop: self.crop,
                bbox: self.bbox,
                geometry: self.geometry.clone(),
                ..Options::default()
            },
        )?;
        let reference =
            Labels::open(&self.reference, self.crop.or(self.bbox.map(|_| labels.extent.crop)))?
                .with_zero_as_segment();
        labels.frame().check_same_grid(reference.frame())?;
        Ok([labels, reference].map(Arc::new))
    }

    /// Their agreement, on every process.
    pub fn run(
        &self,
        both: [Arc<Labels>; 2],
        resources: &Resources,
        cluster: &Cluster,
    ) -> Result<Agreement> {
        let resources = &common_to_all(resources, cluster)?;
        let stamps = Stamps::of(&[both[0].files(), both[1].files()].concat());
        let [ours, theirs] = both.each_ref().map(|labels| labels.extent);
        let block = Shape::new(
            ours.block.rows.max(theirs.block.rows),
            ours.block.cols.max(theirs.block.cols),
        );
        let extent = Extent { block, striped: ours.striped || theirs.striped, ..ours };
        let split = |parts, resources: &Resources| {
            let windows = extent.windows(Shape::new(256, 1024), parts);
            let (working, cache) = (
                24 * windows.tile().within(extent.size()).area(),
                cache_for(&extent, &windows, 8, resources),
            );
            (windows, Footprint { working, cache, fixed: resources.memory / 2, in_flight: 0 })
        };
        let (windows, footprint) = within_budget(resources, |resources| {
            first_that_fits(
                [1, 4, 16].map(|parts| split(parts, resources)),
                resources,
                "two rasters of labels",
            )
        })
        .map_err(|error| super::budget::advise(error, "a narrower --crop"))?;
        swathflow_raster::set_cache_bytes(footprint.cache);
        let max_overlaps = footprint.fixed / Agreement::BYTES_PER_OVERLAP / resources.workers;
        let scored = cluster.run(
            move |scope, status| {
                let (flow, [mut labels, mut reference]) =
                    (Flow::new(&windows, status), both.each_ref().map(LabelReader::new));
                let read = move |rect| Ok((labels.read(rect)?, reference.read(rect)?));
                read_tiles(scope, &windows, &flow, status, read).score_labels(max_overlaps, status)
            },
            || Ok(()),
        )?;
        stamps.check().and_then(|()| cluster.gather(()))?;
        cluster.share(|| match scored.records.first() {
            Some(&agreement) => Ok(agreement),
            None => bail!(
                "no pixel has a label in both {} and {}",
                self.labels.display(),
                self.reference.display()
            ),
        })
    }
}

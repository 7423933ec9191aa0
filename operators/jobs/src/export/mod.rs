//! `export`: a time-series result for other programs. Process 0 streams it through, strip by strip.

mod mintpy;
mod points;

use std::path::{Path, PathBuf};

use serde::Serialize;
use swathflow_raster::output::Destination;
use swathflow_raster::source::{Date, Geometry, RealRaster};
use swathflow_tiles::{Error, Grid, Rect, Result, Shape};

use super::budget::{Footprint, first_that_fits};
use super::step::{file_name, manifest};
use super::{Contents, Job, Options, Output, Resources, Step};
use swathflow_formats::FinishedResult;

/// What is read at once: the height of a storage block, and several of them.
const WINDOW: Shape = Shape::new(128, 256);

/// Write a time-series result for MintPy, or as points
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ExportJob {
    /// A folder that `displacement` or `invert` wrote
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// What to write
    #[arg(long, value_enum)]
    pub to: ExportFormat,
    /// A folder for MintPy, or a .gpkg file for points
    #[arg(short, long, value_name = "OUTPUT")]
    #[serde(skip)]
    pub output: PathBuf,
}

/// What `export` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    /// Pairs in ROI_PAC's format, and a template that loads them
    Mintpy,
    /// A GeoPackage with a point and its series for each pixel that has a velocity
    Points,
}

/// The layers of a finished result.
struct Motion {
    folder: PathBuf,
    /// The part that is exported.
    crop: Rect,
    geometry: Geometry,
    velocity: RealRaster,
    velocity_std: RealRaster,
    temporal_coherence: RealRaster,
    connection: RealRaster,
    dates: Vec<(Date, RealRaster)>,
}

impl Motion {
    fn open(folder: &Path, options: &Options) -> Result<Self> {
        let result = FinishedResult::open_time_series(folder)?;
        let layer = |name: &str| result.layer(name);
        let dates = result
            .dates()
            .into_iter()
            .map(|(date, name)| Ok((date, layer(name)?)))
            .collect::<Result<_>>()?;
        let velocity = layer("velocity.tif")?;
        let geometry = options.geometry_of_result(&result, velocity.frame())?;
        let motion = Self {
            folder: folder.to_owned(),
            crop: options.part_of(&geometry)?,
            geometry,
            velocity,
            velocity_std: layer("velocity_std.tif")?,
            temporal_coherence: layer("temporal_coherence.tif")?,
            connection: layer("connection.tif")?,
            dates,
        };
        motion
            .layers()
            .try_for_each(|layer| layer.frame().check_same_grid(motion.velocity.frame()))?;
        Ok(motion)
    }

    fn layers(&self) -> impl Iterator<Item = &RealRaster> {
        let single =
            [&self.velocity, &self.velocity_std, &self.temporal_coherence, &self.connection];
        single.into_iter().chain(self.dates.iter().map(|(_, raster)| raster))
    }

    /// The crop in parts of `shape`, in the files' pixels.
    fn windows(&self, shape: Shape) -> Vec<Rect> {
        let grid = Grid::of_crop(self.crop, shape);
        let in_file = |rect: Rect| {
            Rect::at(self.crop.top + rect.top, self.crop.left + rect.left, rect.shape())
        };
        grid.rects().map(in_file).collect()
    }
}

impl Job for ExportJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if !options.creation_options.is_empty() {
            return Err(Error::usage("--co is for GeoTIFFs, and `export` writes none"));
        }
        let motion = Motion::open(&self.folder, options)?;
        let (size, dates) = (motion.crop.shape(), motion.dates.len());
        let inputs = Vec::from_iter(
            motion
                .layers()
                .flat_map(|layer| &layer.file().files)
                .cloned()
                .chain(motion.geometry.files()),
        );
        let has_places = self.to == ExportFormat::Points && motion.geometry.is_placed();
        let unplaced = (motion.velocity.frame().georeferencing.transform.is_none() && !has_places)
            .then(|| {
                let advice = if motion.geometry.is_placed() { "; its geo/ is on one" } else { "" };
                format!(
                    "{} is not on a map, so the coordinates are columns and negative rows{advice}",
                    self.folder.display()
                )
            });
        let (output, held, work): (_, _, super::step::Work) = match self.to {
            ExportFormat::Mintpy => {
                let plan = mintpy::Plan::new(motion)?;
                let output = Output {
                    destination: Destination::Folder(self.output.clone()),
                    contents: Contents::Attached(plan.names()),
                };
                (output, WINDOW.rows * size.cols * 32, Box::new(move |run| plan.write(run)))
            }
            ExportFormat::Points => {
                file_name(&self.output, "gpkg")?;
                points::check(&motion)?;
                let held =
                    WINDOW.area() * (dates + 24) * 4 + (96 << 20) + points::index_bytes(size);
                (
                    Output::file(&self.output, Contents::Other),
                    held,
                    Box::new(move |run| points::write(run, &motion)),
                )
            }
        };
        let footprint = Footprint { fixed: held, cache: 16 << 20, ..Footprint::default() };
        first_that_fits([((), footprint)], resources, &format!("{size} pixels of {dates} dates"))?;
        Ok(Step {
            manifest: manifest("export", self, options, &inputs),
            outputs: vec![output],
            tiles: Grid::new(size, WINDOW),
            memory: footprint.total(resources),
            resumable: false,
            facts: [("dates".to_owned(), dates.into())].into(),
            warnings: Vec::from_iter(unplaced),
            work: Box::new(move |run| {
                swathflow_raster::set_cache_bytes(footprint.cache);
                work(run)
            }),
        })
    }
}

/// Columns to the right and rows down, for a result that is not on a map.
const PIXEL_GRID: [f64; 6] = [0.0, 1.0, 0.0, 0.0, 0.0, -1.0];

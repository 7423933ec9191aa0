//! `segment`: survey the scene, label it, merge what is too small, and describe the segments.

mod labelling;
mod merging;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_raster::output::{Layer, Rasters};
use swathflow_raster::source::{Extent, FillSearch, Labels, Mask, Nodata, Scene, Selection};
use swathflow_slic::largest_extent;
use swathflow_slic::regions::Completion;
use swathflow_tiles::{Error, Result, Shape, bail};

use super::regions::{Columns, Products, RegionPass};
use super::step::{manifest, positive, raster_name};
use super::{Contents, Job, Options, Output, Resources, Step};
use labelling::Labelling;
use merging::Merging;

const STEP: u32 = 25;
const ITERATIONS: u32 = 10;

/// The storage block of labels and means.
pub(super) const BLOCK: Shape = Shape::square(256);

/// Cut an image into superpixels
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SegmentJob {
    /// Rasters of any real type; the bands of all of them make the image
    #[arg(required = true, value_name = "IMAGE")]
    #[serde(skip)]
    pub images: Vec<PathBuf>,
    /// The labels: a UInt32 GeoTIFF, 1 to K, with 0 for no data
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The distance between seeds, in pixels
    #[arg(long, default_value_t = STEP, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(2..=100_000))]
    pub step: u32,
    /// How many times pixels choose their nearest centre
    #[arg(long, default_value_t = ITERATIONS, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub iterations: u32,
    /// The difference in colour, in the image's units, that counts as one step of distance; higher
    /// gives squarer segments [default: from the image's texture]
    #[arg(long, value_name = "M", value_parser = positive)]
    pub compactness: Option<f64>,
    /// What happens at the borders of tiles. All but seamless depend on --tile, which is then 500 by
    /// default and is rounded up to the step
    #[arg(long, value_enum, default_value_t)]
    pub strategy: Strategy,
    /// Stop a tile's iterations once its centres together move by less than this; not for seamless
    #[arg(long, value_name = "E", value_parser = |text: &str| if text.parse() == Ok(0.0) { Ok(0.0) } else { positive(text) })]
    pub tolerance: Option<f64>,
    /// Join each smaller segment to the neighbour nearest in colour
    #[arg(long, value_name = "PIXELS")]
    pub min_size: Option<u64>,
    /// Which pixels, and in what space.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: SceneOptions,
    /// What else to write.
    #[command(flatten)]
    #[serde(skip)]
    pub extras: Extras,
}

/// Which pixels are segmented, and in what space of colours.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Input")]
#[serde(rename_all = "kebab-case")]
pub struct SceneOptions {
    /// Only these bands, by name or by number from 1 through all the files [default: all but alpha]
    #[arg(long, value_name = "B,...", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bands: Vec<String>,
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
    /// Keep only the pixels where this raster is not 0, or that Landsat's QA_PIXEL or Sentinel-2's SCL finds clear
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "super::step::as_flag")]
    pub mask: Option<PathBuf>,
    /// Drop the pixels where the mask has one of these classes, and keep the rest, 0 included
    #[arg(
        long,
        value_name = "V,...",
        value_delimiter = ',',
        requires = "mask",
        allow_hyphen_values = true
    )]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mask_values: Vec<f64>,
    /// The size of a pixel, in the units of the CRS [default: the finest file's]
    #[arg(long, value_name = "SIZE", value_parser = positive)]
    pub resolution: Option<f64>,
    /// Measure colour in CIELAB; the three bands are red, green and blue
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lab: bool,
    /// Divide each band by its standard deviation, so that all weigh alike
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standardize: bool,
}

/// What is written beside the labels.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "More outputs")]
pub struct Extras {
    /// A Float32 GeoTIFF with each segment in its mean colour
    #[arg(long, value_name = "FILE")]
    pub mean: Option<PathBuf>,
    /// A row for each segment: label, pixels, and each band's mean, std, min and max
    #[arg(long, value_name = "FILE.csv")]
    pub table: Option<PathBuf>,
    /// A polygon for each segment, with the table's columns
    #[arg(long, value_name = "FILE.gpkg")]
    pub polygons: Option<PathBuf>,
    /// A picture of the segments' borders over the image, up to 2048 pixels a side
    #[arg(long, value_name = "FILE.png")]
    pub preview: Option<PathBuf>,
}

/// What happens at the borders of tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The labels of the whole image, whatever the tiles
    #[default]
    Seamless,
    /// Even tiles first, then odd ones that extend their segments
    Checkerboard,
    /// Each tile by itself
    Independent,
    /// Each tile by itself, then the segments on their borders again
    Recompute,
}

impl SegmentJob {
    /// With the command's defaults.
    pub fn new(image: PathBuf, output: PathBuf) -> Self {
        let (compactness, strategy, tolerance, min_size, input, extras) = Default::default();
        Self {
            images: vec![image],
            output,
            step: STEP,
            iterations: ITERATIONS,
            compactness,
            strategy,
            tolerance,
            min_size,
            input,
            extras,
        }
    }

    fn open_scene(&self, fills: &FillSearch, options: &Options) -> Result<Scene> {
        let SceneOptions { bands, mask, mask_values, resolution, lab, .. } = &self.input;
        let selection = Selection {
            bands: bands.clone(),
            fills: fills.clone(),
            resolution: *resolution,
            crop: options.crop,
        };
        let mut scene = Scene::open(&self.images, &selection)?;
        options.narrow(&mut scene.extent, &scene.frame)?;
        scene.refuse_tiles()?;
        scene.mask =
            mask.as_ref().map(|mask| Mask::open(mask, mask_values, &scene.frame)).transpose()?;
        if *lab && scene.bands.len() != 3 {
            bail!(
                "--lab needs red, green and blue, and the image has {} band(s); choose three with --bands",
                scene.bands.len()
            );
        }
        Ok(scene)
    }
}

impl Job for SegmentJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if self.tolerance.is_some() && self.strategy == Strategy::Seamless {
            return Err(Error::usage(
                "--tolerance stops tiles one by one, so it needs another --strategy than seamless",
            ));
        }
        let fills = FillSearch::new(self.input.nodata);
        let mut scene = self.open_scene(&fills, options)?;
        scene.readers = resources.workers;
        let scene = Arc::new(scene);
        let labelling = Labelling::plan(self, &scene, options, resources)?;
        let (size, step) = (scene.extent.size(), self.step as usize);
        let rasters = Rasters {
            size,
            block: BLOCK,
            georeferencing: scene.frame.georeferencing.cropped(scene.extent.crop),
            tags: Vec::new(),
            layers: vec![Layer::new::<u32>(
                raster_name(&self.output)?,
                "superpixel labels, from 1",
            )],
        };
        let mut outputs = vec![Output::file(&self.output, Contents::Rasters(rasters.clone()))];
        let stored = Extent::stored(size, BLOCK);
        let min_size = self.min_size.filter(|&pixels| pixels > 1);
        let merging = min_size
            .map(|min_size| Merging::plan(min_size, &scene, &stored, step, resources))
            .transpose()?;
        if merging.is_some() {
            outputs.push(Output::file(
                &self.output.with_extension("unmerged"),
                Contents::Scratch(rasters),
            ));
        }
        let Extras { mean, table, polygons, preview } = self.extras.clone();
        let products =
            Products { mean, table, polygons, preview, adjacency: None, step: Some(step) };
        let columns = Columns::of_bands(&scene);
        let describing = products
            .any()
            .then(|| {
                RegionPass::plan(&products, columns, &scene, &stored, 0, resources, &mut outputs)
            })
            .transpose()?;

        let mut manifest = manifest("segment", self, options, &scene.files());
        if self.strategy != Strategy::Seamless {
            manifest.parameters.insert("tile".to_owned(), labelling.tiles.tile().rows.into());
        }
        let memory = [
            Some(labelling.memory),
            merging.as_ref().map(Merging::memory),
            describing.as_ref().map(RegionPass::memory),
        ];
        Ok(Step {
            manifest,
            outputs,
            tiles: labelling.tiles.clone(),
            memory: memory.into_iter().flatten().max().unwrap_or_default(),
            resumable: true,
            facts: [("bands".to_owned(), scene.bands.len().into())].into(),
            warnings: describing.iter().flat_map(RegionPass::warnings).collect(),
            work: Box::new(move |run| {
                const LABELS: usize = 0;
                const UNMERGED: usize = 1;
                if merging.is_some() || describing.is_some() {
                    run.check_shared(LABELS)?;
                }
                let read_back = |run: &super::Run, output| {
                    Labels::open(&run.read_back(output, 0)?, None).map(Arc::new)
                };
                let (colours, mut segments) =
                    labelling.run(run, if merging.is_some() { UNMERGED } else { LABELS })?;
                let mut extent = largest_extent(step);
                if let Some(merging) = merging {
                    let merges = merging.run(run, read_back(run, UNMERGED)?, colours, LABELS)?;
                    (segments, extent) = (segments - merges.count() as u64, merges.largest_extent);
                }
                run.fact("segments", segments);
                describing.map_or(Ok(()), |pass| {
                    pass.run(run, read_back(run, LABELS)?, Completion::Connected, extent).map(drop)
                })
            }),
        }
        .reporting_fills(fills))
    }
}

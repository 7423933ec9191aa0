//! `unwrap`: its parameters and files. Images go whole to a worker each, or one by one to all workers.

mod pair_mask;
mod tiled;
mod whole;

use std::collections::BTreeSet;
use std::f32::consts::TAU;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_formats::{WrappedFile, list_wrapped};
use swathflow_insar::{IfgSample, UnwrappedTile, Unwrapping, is_data};
use swathflow_kernels::device::Kernel;
use swathflow_raster::output::{Block, Destination, Encoder, Layer, Rasters};
use swathflow_raster::source::{Extent, FillSearch, Nodata, Wrapped, WrappedReader};
use swathflow_tiles::{Error, Grid, Rect, Result, Shape, Status, Tile, bail};

use super::device::Offload;
use super::step::{as_flag, manifest, radar_tags};
use super::{Contents, ImageSink, Job, Options, Output, Resources, Step};
pub(super) use pair_mask::PairMask;
use tiled::Tiled;
use whole::Whole;

/// It divides the blocks that are merged, so no result waits for another before it is stored.
pub(super) const STORAGE_BLOCK: Shape = Shape::square(256);

/// Add the whole cycles that make wrapped phase continuous
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnwrapJob {
    /// Complex interferograms or wrapped phases in radians, or folders of NAME.int.tif
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The folder to write: NAME.unw.tif and NAME.conncomp.tif
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// Coherence from 0 to 1: one file for all inputs, or one for each [default: NAME.cor.tif, or else an estimate]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[serde(skip)]
    pub coherence: Vec<PathBuf>,
    /// The independent looks behind the coherence, which say how much of it noise alone gives
    #[arg(long, value_name = "L", value_parser = at_least_one)]
    pub nlooks: Option<f32>,
    /// The algorithm
    #[arg(long, value_enum, default_value_t)]
    pub method: UnwrapMethod,
    /// Keep only the pixels where this raster is not 0
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub mask: Option<PathBuf>,
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
    /// Also write NAME.height.tif, at this many metres a cycle; negative if phase falls with height
    #[arg(long, value_name = "METRES", value_parser = not_zero, allow_negative_numbers = true)]
    pub height_of_ambiguity: Option<f32>,
}

/// How the cycles are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UnwrapMethod {
    /// Regions merge by vote; any size of image
    #[default]
    Merge,
    /// Regions grow from seeds; an image must fit in memory
    Grow,
}

impl UnwrapMethod {
    fn offload(self, size: Shape, options: &Options) -> Offload {
        let kernel = (self == Self::Grow).then_some(Kernel::Grow);
        Offload::new(options.device, kernel, size, Shape::default())
    }
}

fn at_least_one(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|looks| (1.0..f32::INFINITY).contains(looks))
        .ok_or("expected a number of at least 1")
}

fn not_zero(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|metres: &f32| metres.is_normal())
        .ok_or("expected a number other than 0")
}

impl UnwrapJob {
    fn open(&self, fills: &FillSearch, options: &Options) -> Result<Vec<Arc<Wrapped>>> {
        let paths = list_wrapped(&self.inputs)?;
        if ![0, 1, paths.len()].contains(&self.coherence.len()) {
            return Err(Error::usage(format!(
                "--coherence names {} files for {} input(s); give one, or one for each",
                self.coherence.len(),
                paths.len()
            )));
        }
        let mut coherence = self.coherence.iter().cycle().map(PathBuf::as_path);
        let open = |file: &WrappedFile| {
            let mut wrapped = file.open(coherence.next(), self.mask.as_deref(), options.crop)?;
            wrapped.search_fills(fills);
            options.narrow(&mut wrapped.extent, &wrapped.frame)?;
            if self.height_of_ambiguity.is_some()
                && wrapped.tags.get("FLATTENED").is_some_and(|state| state == "NO")
            {
                bail!(
                    "{} still holds flat-earth phase, which is not height; make it with `interfere --remove-ramp`, or drop --height-of-ambiguity",
                    file.path.display()
                );
            }
            Ok(Arc::new(wrapped))
        };
        paths.iter().map(open).collect()
    }

    fn rasters(&self, input: &Wrapped) -> Rasters {
        let name = |kind: &str| format!("{}.{kind}.tif", input.name);
        let mut layers = vec![
            Layer::new::<f32>(name("unw"), "unwrapped phase").tag("UNITS", "radians"),
            Layer::new::<u32>(
                name("conncomp"),
                "connected components, by falling size; 0 is not trusted",
            ),
        ];
        layers.extend(self.height_of_ambiguity.map(|_| {
            Layer::new::<f32>(name("height"), "height, relative within each component")
                .tag("UNITS", "m")
        }));
        let radar = radar_tags(input.file.metres(), input.file.looks_left);
        Rasters {
            size: input.extent.size(),
            block: STORAGE_BLOCK,
            georeferencing: input.frame.georeferencing.cropped(input.extent.crop),
            tags: input.tags.clone().into_iter().chain(radar).collect(),
            layers,
        }
    }

    fn warnings(&self, inputs: &[Arc<Wrapped>]) -> Vec<String> {
        let bare = Vec::from_iter(inputs.iter().filter(|input| input.coherence.is_none()));
        let mixed = bare.first().filter(|_| bare.len() < inputs.len()).map(|first| {
            format!(
                "{} input(s), such as {}, have no coherence file, so theirs is estimated",
                bare.len(),
                first.file.path.display()
            )
        });
        let shared = self.height_of_ambiguity.filter(|_| inputs.len() > 1).map(|_| {
            "all inputs get the one --height-of-ambiguity, which is right only if they share a baseline".to_owned()
        });
        mixed.into_iter().chain(shared).collect()
    }
}

#[derive(Clone, Copy)]
enum Split {
    Whole(Whole),
    Tiled(Tiled),
}

impl Job for UnwrapJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let fills = FillSearch::new(self.nodata);
        let step =
            self.plan_for(self.open(&fills, options)?, Vec::new(), self, options, resources)?;
        Ok(step.reporting_fills(fills))
    }
}

impl UnwrapJob {
    /// Fails unless pairs of `size`, whose files are yet to be made, can be unwrapped.
    pub(super) fn check_budget(
        method: UnwrapMethod,
        size: Shape,
        options: &Options,
        resources: &Resources,
    ) -> Result<()> {
        let least = match method {
            UnwrapMethod::Merge => {
                Tiled::least(&Extent::stored(size, Shape::square(128)), resources)
            }
            UnwrapMethod::Grow => {
                Whole::splits(&[size], method, resources).pop().expect("there is a split").1
            }
        };
        let work = format!("unwrapping pairs of {size} pixels");
        method
            .offload(size, options)
            .first_that_fits([((), least)], |()| 1, resources, &work)
            .map(drop)
    }

    /// For `inputs` in place of its own, and with a mask for each or for none.
    pub(super) fn plan_for(
        &self,
        inputs: Vec<Arc<Wrapped>>,
        masks: Vec<PairMask>,
        parameters: &impl Serialize,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let largest = inputs
            .iter()
            .max_by_key(|input| input.extent.size().area())
            .expect("there is an input");
        let (size, peers) = (largest.extent.size(), resources.peers());
        let blocks = Unwrapping::new(size).blocks();
        let whole = Whole::splits(
            &Vec::from_iter(inputs.iter().map(|input| input.extent.size())),
            self.method,
            resources,
        )
        .into_iter()
        .map(|(whole, footprint)| (Split::Whole(whole), footprint));
        let tiled = Tiled::splits(&inputs, resources)
            .map(|(tiled, footprint)| (Split::Tiled(tiled), footprint));
        // Whole images need no exchange, and are best when there are enough of them for the workers.
        let side_by_side =
            blocks.ids().len() <= 8 * peers && inputs.len() >= peers.min(blocks.ids().len());
        let splits: Vec<_> = match self.method {
            UnwrapMethod::Grow => whole.collect(),
            UnwrapMethod::Merge => whole.take(usize::from(side_by_side)).chain(tiled).collect(),
        };
        let work = match self.method {
            UnwrapMethod::Grow => format!(
                "--method grow, which holds all {size} pixels of {}",
                largest.file.path.display()
            ),
            UnwrapMethod::Merge => {
                format!("unwrapping the {size} pixels of {}", largest.file.path.display())
            }
        };
        let threads = |split: &Split| match split {
            Split::Whole(whole) => whole.at_once().min(resources.workers).min(inputs.len()),
            Split::Tiled(_) => resources.workers,
        };
        let mut offload = self.method.offload(size, options);
        let (split, footprint) = offload.first_that_fits(splits, threads, resources, &work)?;
        let (job, simd) = (self.clone(), resources.simd);
        Ok(Step {
            manifest: offload.entered_in(manifest(
                "unwrap",
                parameters,
                options,
                &Vec::from_iter(BTreeSet::from_iter(
                    inputs.iter().flat_map(|input| input.files()).chain(masks.iter().flat_map(PairMask::files)).cloned(),
                )),
            )),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Images(
                    inputs.iter().map(|input| self.rasters(input)).collect(),
                ),
            }],
            tiles: if let Split::Tiled(_) = split { blocks } else { Grid::new(size, size) },
            memory: footprint.total(resources),
            resumable: true,
            facts: [("images".to_owned(), inputs.len().into())].into(),
            warnings: self.warnings(&inputs),
            work: offload.into_work(move |run, device| {
                let image = |(at, sink): (usize, ImageSink)| Image {
                    on: Unwrapping { size: sink.rasters.size, looks: job.nlooks, simd },
                    input: Arc::clone(&inputs[at]),
                    mask: masks.get(at).cloned(),
                    metres_per_cycle: job.height_of_ambiguity,
                    sink,
                };
                let images: Vec<_> = run.open_images(0)?.into_iter().map(image).collect();
                let totals = match split {
                    _ if images.is_empty() => Default::default(),
                    Split::Whole(whole) => whole.run(run, &images, footprint.cache, device)?,
                    Split::Tiled(tiled) => tiled.run(run, &images, footprint.cache)?,
                };
                let doubtful: Vec<_> = images
                    .iter()
                    .filter(|image| image.mask.is_none())
                    .filter(|image| 2 * totals[&image.total(TRUSTED)] < totals[&image.total(VALID)])
                    .collect();
                if let Some(first) = doubtful.first() {
                    run.warn(format!(
                        "in {} image(s), such as {}, over half of the pixels are not trusted, and have component 0",
                        doubtful.len(),
                        first.input.name
                    ));
                }
                Ok(())
            }),
        })
    }
}

const VALID: &str = "valid";
const TRUSTED: &str = "trusted";

/// One input on its way to its files.
#[derive(Clone)]
struct Image {
    input: Arc<Wrapped>,
    /// For a pair of linked dates. It may leave nothing, as on a date of snow.
    mask: Option<PairMask>,
    on: Unwrapping,
    sink: ImageSink,
    metres_per_cycle: Option<f32>,
}

impl Image {
    /// The name under which its pixels of one `kind` are counted.
    fn total(&self, kind: &str) -> String {
        format!("{kind} pixels of {}", self.input.name)
    }

    /// Also gives the number of pixels with data.
    fn read(&self, reader: &mut WrappedReader, rect: Rect) -> Result<(Tile<IfgSample>, u64)> {
        let mut tile = reader.read(rect, |value, coherence| IfgSample { value, coherence })?;
        if let Some(mask) = &self.mask {
            tile = mask.apply(&tile)?;
        }
        let valid = tile
            .lines()
            .map(|line| line.iter().filter(|fringe| is_data(fringe.value)).count() as u64)
            .sum();
        Ok((tile, valid))
    }

    fn check_has_data(&self, valid: u64) -> Result<()> {
        if valid == 0 && self.mask.is_none() {
            bail!("{} has no pixel with data to unwrap", self.input.file.path.display());
        }
        Ok(())
    }

    fn encode(
        &self,
        encoder: &mut Encoder,
        tile: &UnwrappedTile,
        status: &Status,
    ) -> Result<Vec<Block>> {
        let trusted =
            tile.components.view().fold(0, |count, &component| count + u64::from(component > 0));
        status.count(&self.total(TRUSTED), trusted);
        let mut blocks = self.sink.encode(encoder, 0, &tile.phase)?;
        blocks.extend(self.sink.encode(encoder, 1, &tile.components)?);
        if let Some(metres) = self.metres_per_cycle {
            let heights = Tile::new(tile.phase.rect(), &tile.phase.view() * (metres / TAU));
            blocks.extend(self.sink.encode(encoder, 2, &heights)?);
        }
        Ok(blocks)
    }
}

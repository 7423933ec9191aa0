//! `interfere` and `phase`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use swathflow_formats::find_slc;
use swathflow_insar::{Complex32, Interfere, Multilook, Ramps, phases};
use swathflow_kernels::ramp;
use swathflow_raster::output::{Destination, Layer};
use swathflow_raster::source::{FillSearch, Nodata, Stack};
use swathflow_tiles::{Error, Fork, Result, Shape, Tile, Work};
use timely::dataflow::operators::{Concat, ToStream};

use super::partitions::Local;
use super::ramps;
use super::stack::OpenStack;
use super::step::{as_text, raster_name};
use super::{ImageChoice, Job, NetworkOptions, Options, Resources, StackOptions, Step};

/// The longest edge of the looks and of the window. Each sum is then exact enough, and has a small halo.
const MAX_EDGE: usize = 64;

/// Form interferograms and their coherence
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct InterfereJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The input pixels to average into one output pixel
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().looks)]
    #[serde(serialize_with = "as_text")]
    pub looks: Shape,
    /// The output pixels to measure coherence over; both edges odd
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().coherence_window)]
    #[serde(serialize_with = "as_text")]
    pub coherence_window: Shape,
    /// Estimate each pair's dominant fringes from its data, and remove them before the looks
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remove_ramp: bool,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
}

impl Default for InterfereJob {
    fn default() -> Self {
        Self {
            output: PathBuf::new(),
            looks: Shape::square(1),
            coherence_window: Shape::square(7),
            remove_ramp: false,
            stack: StackOptions::default(),
            network: NetworkOptions::default(),
        }
    }
}

impl Job for InterfereJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (boxes, simd) =
            (Multilook { looks: self.looks, window: self.coherence_window }, resources.simd);
        boxes.validate().map_err(Error::usage)?;
        if [boxes.looks, boxes.window].iter().any(|shape| shape.rows.max(shape.cols) > MAX_EDGE) {
            return Err(Error::usage(format!(
                "the edges of --looks and --coherence-window may be at most {MAX_EDGE}"
            )));
        }
        let mut input = self.stack.open("interfere", &self.output, options)?;
        self.stack.spare_dates_from(0, &mut input.stack);
        let (table, layers) = self.network.pair_layers(&self.stack, &mut input, "interferogram")?;
        let count = table.pairs().len();
        // What the allocator keeps of the pass that finds ramps, and the date that is turned by one.
        let ramp = if self.remove_ramp {
            (ramp::WORKSPACE_BYTES / 2, size_of::<Complex32>())
        } else {
            (0, 0)
        };
        let local = Local {
            command: "interfere",
            destination: Destination::Folder(self.output.clone()),
            layers,
            halo: boxes.halo(),
            looks: boxes.looks,
            // The sums, and partitions that wait whole for their pairs' turn.
            workspace: (ramp.0, ramp.1 + 32 + 16 * input.stack.dates.len()),
            kernel: None,
        };
        let parameters = Self { network: self.network.resolved(), ..self.clone() };
        let ramps = Arc::new(OnceLock::<Ramps>::new());
        let to_find = self
            .remove_ramp
            .then(|| (input.stack.clone(), table.pairs().to_vec(), Arc::clone(&ramps)));
        let step = local.into_step(
            input,
            &parameters,
            options,
            resources,
            move |partitions, grid, _, sink, status| {
                let (scope, pairs) = (partitions.scope(), table.pairs().to_vec());
                let wanted = if scope.index() == 0 { pairs.clone() } else { Vec::new() };
                let ramps = ramps.get().cloned().unwrap_or_default();
                let (interferograms, coherence) = partitions
                    .interfere_less_ramps(wanted.to_stream(scope), ramps, grid, boxes, simd, status)
                    .fork(move |tile| {
                        let layer = pairs.binary_search(&tile.pair).expect("it is from the table");
                        (Some((layer, tile.interferogram)), Some((count + layer, tile.coherence)))
                    });
                sink.encode(interferograms, status).concat(sink.encode(coherence, status))
            },
        )?;
        match to_find {
            Some((stack, pairs, ramps)) => ramps::find_first(step, stack, pairs, ramps, *resources),
            None => Ok(step),
        }
    }
}

/// Write the phase of a complex image
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct PhaseJob {
    /// An SLC or an interferogram
    #[serde(skip)]
    pub slc: PathBuf,
    /// The phase in radians, from -pi to pi: a Float32 GeoTIFF
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// Which image of the file.
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: ImageChoice,
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
}

impl Job for PhaseJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let layer =
            Layer::new::<f32>(raster_name(&self.output)?, "wrapped phase").tag("UNITS", "radians");
        let local = Local {
            command: "phase",
            destination: Destination::File(self.output.clone()),
            layers: vec![layer],
            halo: Shape::default(),
            looks: Shape::square(1),
            workspace: (0, 0),
            kernel: None,
        };
        let mut input = OpenStack::new(Stack::of_one(
            &find_slc(&self.slc, &self.choice.wanted())?,
            options.crop,
        )?);
        input.stack.fills = FillSearch::new(self.nodata);
        options.narrow(&mut input.stack.extent, &input.stack.frame)?;
        let simd = resources.simd;
        local.into_step(input, self, options, resources, move |partitions, _, _, sink, status| {
            let phases = partitions.work("Phase", status, move |tile| {
                Ok((0, Tile::from_plane(tile.core, phases(simd, tile.assemble().plane_view(0)))))
            });
            sink.encode(phases, status)
        })
    }
}

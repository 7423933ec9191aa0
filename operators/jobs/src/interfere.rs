//! `interfere` and `phase`.

use std::sync::OnceLock;

use swathflow_formats::find_slc;
use swathflow_insar::passes::StackPass;
use swathflow_insar::{Interfere, Multilook, Ramps, Shp, layers, phases};
use swathflow_raster::source::Stack;

use crate::prelude::*;
use crate::stack::OpenStack;
use crate::stack_step::StackStep;
use crate::{ImageChoice, NetworkOptions, NodataOption, StackOptions, ramps};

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
    #[serde(with = "swathflow_tiles::text")]
    pub looks: Shape,
    /// The output pixels to measure coherence over; both edges odd
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().coherence_window)]
    #[serde(with = "swathflow_tiles::text")]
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
        let multilook = Multilook { looks: self.looks, window: self.coherence_window };
        multilook.validate().map_err(Error::usage)?;
        if [multilook.looks, multilook.window]
            .iter()
            .any(|shape| shape.rows.max(shape.cols) > MAX_EDGE)
        {
            let rule =
                format!("the edges of --looks and --coherence-window may be at most {MAX_EDGE}");
            return Err(Error::usage(rule));
        }
        let mut input = self.stack.open("interfere", &self.output, options)?;
        self.stack.spare_dates_from(0, &mut input.stack);
        let (table, layers) = self.network.pair_layers(&self.stack, &mut input, "interferogram")?;
        let (stack, pairs) = (input.stack.clone(), table.pairs().to_vec());
        let pass = StackPass::interfere(multilook, stack.dates.len(), self.remove_ramp);
        let destination = Destination::Folder(self.output.clone());
        let step =
            StackStep { command: "interfere", destination, layers, pass, shp: Shp::default() };
        let parameters = Self { network: self.network.resolved(), ..self.clone() };
        let ramps = Arc::new(OnceLock::<Ramps>::new());
        let found = Arc::clone(&ramps);
        let step = step.plan(
            input,
            &parameters,
            options,
            resources,
            move |partitions, settings, status| {
                let (scope, pairs) = (partitions.scope(), table.pairs().to_vec());
                let wanted =
                    if scope.index() == 0 { pairs.clone() } else { Vec::new() }.to_stream(scope);
                let ramps = found.get().cloned().unwrap_or_default();
                partitions
                    .interfere_less_ramps(
                        wanted,
                        ramps,
                        &settings.grid,
                        multilook,
                        settings.simd,
                        status,
                    )
                    .map(move |tile| {
                        let at = pairs.binary_search(&tile.pair).expect("it is from the table");
                        Layers::of(layers::INTERFEROGRAM.at(at), tile.interferogram)
                            .with(layers::COHERENCE.at(at), tile.coherence)
                    })
            },
        )?;
        if self.remove_ramp {
            ramps::find_first(step, stack, pairs, ramps, *resources)
        } else {
            Ok(step)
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
    /// The choice of one image of the file.
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: ImageChoice,
    /// The fill value.
    #[command(flatten)]
    #[serde(flatten)]
    pub fills: NodataOption,
}

impl Job for PhaseJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        const PHASE: LayerId = LayerId::new("phase");
        let layer =
            Layer::new::<f32>(raster_name(&self.output)?, "wrapped phase").tag("UNITS", "radians");
        let mut stack = Stack::of_one(&find_slc(&self.slc, &self.choice.wanted())?, options.crop)?;
        stack.fills = self.fills.search();
        options.narrow(&mut stack.extent, &stack.frame)?;
        let (destination, (pass, shp)) =
            (Destination::File(self.output.clone()), Default::default());
        let step = StackStep {
            command: "phase",
            destination,
            layers: vec![layer.holding(PHASE)],
            pass,
            shp,
        };
        step.plan(
            OpenStack::new(stack),
            self,
            options,
            resources,
            |partitions, settings, status| {
                let simd = settings.simd;
                partitions.work("Phase", status, move |tile| {
                    Ok(Layers::of(
                        PHASE,
                        Tile::from_plane(tile.core, phases(simd, tile.assemble().plane_view(0))),
                    ))
                })
            },
        )
    }
}

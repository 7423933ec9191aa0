//! `interfere` and `phase`.

use std::sync::OnceLock;

use swathflow_formats::find_slc;
use swathflow_insar::options::InterferogramOptions;
use swathflow_insar::passes::{StackPass, interfere_table};
use swathflow_insar::{Ramps, Shp, phases};
use swathflow_raster::source::Stack;

use crate::prelude::*;
use crate::stack::OpenStack;
use crate::stack_step::StackStep;
use crate::{ImageChoice, NetworkOptions, NodataOption, StackOptions, ramps};

/// Form interferograms and their coherence
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct InterfereJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The looks and the coherence.
    #[command(flatten)]
    #[serde(flatten)]
    pub interferogram: InterferogramOptions,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
}

impl Job for InterfereJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (multilook, remove_ramp) =
            (self.interferogram.settings()?, self.interferogram.remove_ramp);
        let mut input = self.stack.open("interfere", &self.output, options)?;
        self.stack.spare_dates_from(0, &mut input.stack);
        let (table, layers) = self.network.pair_layers(&self.stack, &mut input, "interferogram")?;
        let (stack, pairs) = (input.stack.clone(), table.pairs().to_vec());
        let pass = StackPass::interfere(multilook, stack.dates.len(), remove_ramp);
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
                let ramps = found.get().cloned().unwrap_or_default();
                interfere_table(partitions, (&table, ramps), multilook, settings, status)
            },
        )?;
        if remove_ramp {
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

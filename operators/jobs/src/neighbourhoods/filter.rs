use std::path::PathBuf;

use serde::Serialize;
use swathflow_insar::{FilterInterferograms, FilteredTile, workspace_bytes};
use swathflow_kernels::device::Kernel;
use swathflow_raster::output::{Block, Layer};
use swathflow_tiles::{Error, Fork, Result, Status};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::{ShpJob, on_grid, saved, test_warning, window_warning};
use crate::sink::planes;
use crate::{Job, NetworkOptions, Options, Resources, Sink, Step};

pub(super) const FILTERED: &str = "interferogram, averaged over homogeneous pixels";

/// The options that have no meaning without a stack.
const OF_STACKS: [&str; 14] = [
    "inputs",
    "exclude",
    "baselines",
    "flatten",
    "window",
    "test",
    "alpha",
    "connectivity",
    "nearest",
    "max_days",
    "max_baseline",
    "all",
    "pairs",
    "amplitude",
];

/// Form interferograms, and average them over statistically homogeneous pixels
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("inputs", |stack| stack.required(false).required_unless_present_any(["interferograms", "masks"])))]
pub struct FilterJob {
    /// Also write each date's despeckled amplitude
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub amplitude: bool,
    /// In place of a stack, filter the interferograms in this folder; needs --shp
    #[arg(long, value_name = "DIR", requires = "masks", conflicts_with_all = OF_STACKS)]
    #[serde(skip)]
    pub interferograms: Option<PathBuf>,
    /// The SHPs of --interferograms, as `shp --neighbours` saved them
    #[arg(
        long = "shp",
        value_name = "FILE",
        requires = "interferograms",
        conflicts_with = "inputs"
    )]
    #[serde(skip)]
    pub masks: Option<PathBuf>,
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub on: ShpJob,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
}

impl FilterJob {
    /// The default pairs of the stack of `on`.
    pub fn new(on: ShpJob) -> Self {
        Self {
            amplitude: false,
            interferograms: None,
            masks: None,
            on,
            network: NetworkOptions::default(),
        }
    }

    fn plan_stack(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.on.stack.open("filter", &self.on.output, options)?;
        input.check_flattened("filter")?;
        let (table, mut layers) = self.network.pair_layers(&self.on.stack, &mut input, FILTERED)?;
        let (shp, dates, amplitude) = (
            self.on.shp.settings(&input.stack.frame, options)?,
            &input.stack.dates,
            self.amplitude,
        );
        layers.extend(dates.iter().filter(|_| amplitude).map(|date| {
            Layer::new::<f32>(
                format!("{date}.amp.tif"),
                "root of the mean power of the homogeneous pixels",
            )
            .tag("DATE", date)
        }));
        input
            .warnings
            .extend(window_warning(&shp).into_iter().chain(test_warning(&shp, dates.len())));
        let workspace = (workspace_bytes(&shp, dates.len(), table.pairs().len()), 16);
        let kernel = Kernel::Filter { shp, dates: dates.len(), pairs: table.pairs().len() };
        let (local, on) = (
            self.on.local("filter", &shp, layers, workspace, Some(kernel)),
            on_grid(shp, resources),
        );
        let parameters = Self { network: self.network.resolved(), ..self.clone() };
        local.into_step(
            input,
            &parameters,
            options,
            resources,
            move |partitions, grid, device, sink, status| {
                encode(
                    partitions.filter_and_despeckle(&on(grid, device), &table, amplitude, status),
                    sink,
                    status,
                )
            },
        )
    }
}

impl Job for FilterJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        match (&self.interferograms, &self.masks) {
            (None, None) => self.plan_stack(options, resources),
            (Some(folder), Some(masks)) => saved::plan(&self.on, folder, masks, options, resources),
            _ => Err(Error::usage("--interferograms and --shp need each other")),
        }
    }
}

/// The layers are the interferograms, their coherence, any amplitudes, and the counts.
pub(super) fn encode<'scope>(
    filtered: StreamVec<'scope, u64, FilteredTile>,
    sink: &Sink,
    status: &Status,
) -> StreamVec<'scope, u64, Block> {
    let last = sink.layers() - 1;
    let (interferograms, rest) = filtered.fork(|tile| {
        (planes(0, tile.interferograms), Some((tile.coherence, tile.amplitudes, tile.shp_count)))
    });
    let (reals, counts) = rest.fork(move |(coherence, amplitudes, counts)| {
        let pairs = coherence.planes();
        let amplitudes =
            amplitudes.into_iter().flat_map(move |amplitudes| planes(2 * pairs, amplitudes));
        (planes(pairs, coherence).chain(amplitudes), Some((last, counts)))
    });
    sink.encode(interferograms, status)
        .concat(sink.encode(reals, status))
        .concat(sink.encode(counts, status))
}

//! `shp`, `filter` and `link`: their parameters, their files and their operators.

use std::path::PathBuf;

use serde::Serialize;
use swathflow_insar::{
    Complex32, CountShp, FilterInterferograms, LinkPhases, Method, Neighbourhoods, Shp,
    workspace_bytes,
};
use swathflow_raster::output::{Destination, Layer};
use swathflow_tiles::{Error, Fork, Grid, Result, Shape};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::partitions::Local;
use super::run::planes;
use super::stack::OpenStack;
use super::step::as_text;
use super::{Job, NetworkOptions, Options, Resources, StackOptions, Step};

/// How each pixel's statistically homogeneous pixels (SHPs) are chosen.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "SHP")]
#[serde(rename_all = "kebab-case")]
pub struct ShpOptions {
    /// The window to search; both edges odd, up to 63
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Shp::default().window)]
    #[serde(serialize_with = "as_text")]
    pub window: Shape,
    /// The test of two pixels' amplitudes over time
    #[arg(long, value_enum, default_value_t)]
    pub test: Test,
    /// Accept a neighbour when the test's p-value is above this
    #[arg(long, value_name = "A", default_value_t = Shp::ALPHA)]
    pub alpha: f64,
    /// Whether SHPs must be connected to the centre
    #[arg(long, value_enum, default_value_t)]
    pub connectivity: Connectivity,
    /// With fewer SHPs than this, itself included, a pixel keeps its own value
    #[arg(long, value_name = "N", default_value_t = Shp::default().min_count)]
    pub min_shp: usize,
}

/// The test of two pixels' amplitudes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    /// Kolmogorov-Smirnov, with the exact distribution
    #[default]
    Ks,
    /// Accept the whole window
    None,
}

/// Whether SHPs must be connected to the centre.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Connectivity {
    /// Through other SHPs, by edges or corners
    #[default]
    #[value(name = "8")]
    #[serde(rename = "8")]
    Eight,
    /// Anywhere in the window
    None,
}

impl Default for ShpOptions {
    fn default() -> Self {
        let Shp { window, min_count, .. } = Shp::default();
        Self {
            window,
            test: Test::Ks,
            alpha: Shp::ALPHA,
            connectivity: Connectivity::Eight,
            min_shp: min_count,
        }
    }
}

impl ShpOptions {
    fn settings(&self) -> Result<Shp> {
        let connected = self.connectivity == Connectivity::Eight;
        let shp = Shp {
            window: self.window,
            alpha: Some(self.alpha),
            connected,
            min_count: self.min_shp,
        };
        shp.validate().map_err(Error::Usage)?;
        Ok(Shp { alpha: shp.alpha.filter(|_| self.test == Test::Ks), ..shp })
    }
}

/// Count each pixel's statistically homogeneous neighbours
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct ShpJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
    /// The SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub shp: ShpOptions,
}

impl ShpJob {
    /// The computation that writes `layers` and then `shp_count.tif`, from the sums of `pairs` pairs of
    /// dates; and its operators' settings on any grid.
    fn local(
        &self,
        command: &'static str,
        input: &mut OpenStack,
        mut layers: Vec<Layer>,
        pairs: usize,
        resources: &Resources,
    ) -> Result<(Local, impl Fn(&Grid) -> Neighbourhoods + use<>)> {
        let (shp, dates, simd) = (self.shp.settings()?, input.stack.dates.len(), resources.simd);
        if pairs > 0 && shp.min_count > shp.window.area() {
            let Shp { window, min_count, .. } = shp;
            input.warnings.push(format!("a {window} window never holds --min-shp {min_count} pixels, so every pixel keeps its own value"));
        }
        if let Some(alpha) = shp.alpha.filter(|_| !shp.can_reject(dates)) {
            input.warnings.push(format!("{dates} dates are too few for the KS test to reject any neighbour at --alpha {alpha}"));
        }
        layers.push(Layer::new::<u16>(
            "shp_count.tif",
            "number of statistically homogeneous pixels, the centre included",
        ));
        let (destination, workspace) =
            (Destination::Folder(self.output.clone()), (workspace_bytes(&shp, dates, pairs), 0));
        let local = Local {
            command,
            destination,
            layers,
            halo: shp.halo(),
            looks: Shape::square(1),
            workspace,
        };
        Ok((local, move |grid: &Grid| Neighbourhoods { grid: grid.clone(), shp, simd }))
    }
}

impl Job for ShpJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.stack.open("shp", &self.output, options)?;
        let (local, on) = self.local("shp", &mut input, Vec::new(), 0, resources)?;
        local.into_step(input, self, options, resources, move |partitions, grid, sink, status| {
            sink.encode(partitions.count_shp(&on(grid), status).map(|counts| (0, counts)), status)
        })
    }
}

/// Form interferograms, and average them over statistically homogeneous pixels
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct FilterJob {
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub on: ShpJob,
    /// The pairs.
    #[command(flatten)]
    #[serde(flatten)]
    pub network: NetworkOptions,
}

impl Job for FilterJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.on.stack.open("filter", &self.on.output, options)?;
        input.check_flattened("filter")?;
        let (table, layers) = self.network.pair_layers(
            &self.on.stack,
            &mut input,
            "interferogram, averaged over homogeneous pixels",
        )?;
        let count = table.pairs().len();
        let (local, on) = self.on.local("filter", &mut input, layers, count, resources)?;
        let parameters = Self { network: self.network.resolved(), on: self.on.clone() };
        local.into_step(
            input,
            &parameters,
            options,
            resources,
            move |partitions, grid, sink, status| {
                let filtered = partitions.filter_interferograms(&on(grid), &table, status);
                let (interferograms, rest) = filtered.fork(|tile| {
                    (planes(0, tile.interferograms), Some((tile.coherence, tile.shp_count)))
                });
                let (coherence, counts) = rest.fork(move |(coherence, counts)| {
                    (planes(count, coherence), Some((2 * count, counts)))
                });
                sink.encode(interferograms, status)
                    .concat(sink.encode(coherence, status))
                    .concat(sink.encode(counts, status))
            },
        )
    }
}

/// Estimate one consistent phase for each date, from all pairs
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct LinkJob {
    /// The estimator
    #[arg(long, value_enum, default_value_t)]
    pub method: LinkMethod,
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub on: ShpJob,
}

/// How phases are estimated from the coherence matrix C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkMethod {
    /// The least eigenvector of inverse(|C|) o C
    #[default]
    Emi,
    /// The greatest eigenvector of C
    Evd,
}

impl Job for LinkJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut input = self.on.stack.open("link", &self.on.output, options)?;
        input.check_flattened("link")?;
        let (dates, count) = (&input.stack.dates, input.stack.dates.len());
        let slcs = dates.iter().map(|date| {
            let layer = Layer::new::<Complex32>(
                format!("{date}.slc.tif"),
                "linked phase, with the pixel's own amplitude",
            );
            layer
                .tag("SIGN", "date x conj(reference date)")
                .tag("DATE", date)
                .tag("REFERENCE_DATE", dates[0])
        });
        let quality = Layer::new::<f32>(
            "temporal_coherence.tif",
            "fit of the linked phases to all pairs, from 0 to 1",
        );
        let layers = slcs.chain([quality]).collect();
        let method = match self.method {
            LinkMethod::Emi => Method::Emi,
            LinkMethod::Evd => Method::Evd,
        };
        let (local, on) =
            self.on.local("link", &mut input, layers, count * (count - 1) / 2, resources)?;
        local.into_step(input, self, options, resources, move |partitions, grid, sink, status| {
            let linked = partitions.link_phases(&on(grid), method, status);
            let (slcs, rest) = linked.fork(|tile| {
                (planes(0, tile.slcs), Some((tile.temporal_coherence, tile.shp_count)))
            });
            let (quality, counts) = rest
                .fork(move |(quality, counts)| (Some((count, quality)), Some((count + 1, counts))));
            sink.encode(slcs, status)
                .concat(sink.encode(quality, status))
                .concat(sink.encode(counts, status))
        })
    }
}

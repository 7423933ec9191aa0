use serde::Serialize;
use swathflow_insar::{Complex32, LinkPhases, LinkedTile, Linking, Method, Shp};
use swathflow_kernels::device::Kernel;
use swathflow_raster::output::{Block, Layer};
use swathflow_raster::source::Date;
use swathflow_tiles::{Error, Fork, Result, Shape, Status, bail};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::{ShpJob, on_grid, test_warning, window_warning};
use crate::partitions::Local;
use crate::sink::planes;
use crate::stack::OpenStack;
use crate::stand_ins::drop_stand_ins;
use crate::step::as_text;
use crate::{Job, Options, Resources, Sink, Step};

/// How phases are linked.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Linking")]
#[serde(rename_all = "kebab-case")]
pub struct LinkOptions {
    /// The estimator
    #[arg(long, value_enum, default_value_t)]
    pub method: LinkMethod,
    /// Link one pixel in each cell of this size: a point target if it has one, or else its middle
    #[arg(long, value_name = "ROWSxCOLS", default_value = "1x1")]
    #[serde(serialize_with = "as_text", skip_serializing_if = "is_every_pixel")]
    pub stride: Shape,
    /// Link this many dates together. Later dates never change a complete ministack
    #[arg(long, value_name = "DATES", default_value_t = Linking::MINISTACK)]
    #[serde(skip_serializing_if = "is_usual_ministack")]
    pub ministack: usize,
    /// Use the whole --window everywhere, and not only the part that moves as its centre does
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fixed_window: bool,
}

// These defaults are no parameters, so that a folder made without the options can be brought up to date.
fn is_every_pixel(stride: &Shape) -> bool {
    stride.area() == 1
}

fn is_usual_ministack(dates: &usize) -> bool {
    *dates == Linking::MINISTACK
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
    /// Phase triangulation: EMI's likelihood, maximised over unit phasors
    Pta,
}

impl Default for LinkOptions {
    fn default() -> Self {
        Self {
            method: LinkMethod::Emi,
            stride: Shape::square(1),
            ministack: Linking::MINISTACK,
            fixed_window: false,
        }
    }
}

impl LinkOptions {
    /// The kernel's settings for a stack of `dates`.
    pub fn settings(&self, dates: &[Date]) -> Result<Linking> {
        let method = match self.method {
            LinkMethod::Emi => Method::Emi,
            LinkMethod::Evd => Method::Evd,
            LinkMethod::Pta => Method::Pta,
        };
        let days = dates.iter().map(Date::day_number).collect();
        let Self { stride, ministack, fixed_window, .. } = *self;
        let linking = Linking { days, method, stride, ministack, fixed_window };
        linking.validate().map(|()| linking).map_err(Error::usage)
    }
}

/// Estimate one consistent phase for each date
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct LinkJob {
    /// The stack, the output and the SHPs.
    #[command(flatten)]
    #[serde(flatten)]
    pub on: ShpJob,
    /// The linking.
    #[command(flatten)]
    #[serde(flatten)]
    pub linking: LinkOptions,
}

impl Job for LinkJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self.plan_for(self.on.stack.open("link", &self.on.output, options)?, options, resources)
    }
}

impl LinkJob {
    /// For `input` in place of its own stack.
    pub(crate) fn plan_for(
        &self,
        mut input: OpenStack,
        options: &Options,
        resources: &Resources,
    ) -> Result<Step> {
        let (shp, linking) = self.settings(&mut input, options)?;
        let dates = &input.stack.dates;
        let several = linking.ministacks().filter(|own| own.len() < dates.len());
        let looks = linking.ministacks().map(|own| match own.len() < dates.len() {
            true => ministack_looks_layer(&dates[own]),
            false => Layer::new::<f32>(LOOKS, LOOKS_MEANING),
        });
        let layers = (slc_layers(dates, 0, &linking).into_iter())
            .chain(several.map(|own| ministack_layer(&dates[own])))
            .chain(looks);
        let (local, on) = (self.local(&shp, &linking, layers), on_grid(shp, resources));
        local.into_step(
            input,
            self,
            options,
            resources,
            move |partitions, grid, device, sink, status| {
                encode(partitions.link_phases(&on(grid, device), &linking, status), sink, status)
            },
        )
    }

    /// The kernel's settings, if they suit `input`, which gets what is to be said of them.
    pub(super) fn settings(
        &self,
        input: &mut OpenStack,
        options: &Options,
    ) -> Result<(Shp, Linking)> {
        input.check_flattened("link")?;
        let (dates, size) = (&input.stack.dates, input.stack.extent.size());
        let (shp, linking) =
            (self.on.shp.settings(&input.stack.frame, options)?, self.linking.settings(dates)?);
        if size.over(linking.stride).area() == 0 {
            let first = input.stack.files[0].path.display();
            bail!("--stride {} is more than the {size} pixels of {first}", linking.stride);
        }
        let fewest = dates.len().min(linking.ministack);
        input.warnings.extend(window_warning(&shp).into_iter().chain(test_warning(&shp, fewest)));
        input.facts.insert("ministacks".to_owned(), linking.ministacks().len().into());
        input.ministack = Some(linking.ministack);
        self.on.stack.spare_dates_from(1, &mut input.stack);
        Ok((shp, linking))
    }

    /// The computation that writes `layers`, and then those that are of all dates.
    pub(super) fn local(
        &self,
        shp: &Shp,
        linking: &Linking,
        layers: impl Iterator<Item = Layer>,
    ) -> Local {
        let of_all_dates = [
            Layer::new::<f32>(TEMPORAL_COHERENCE, QUALITY),
            Layer::new::<f32>(
                "amplitude_dispersion.tif",
                "standard deviation of the amplitude over its mean",
            ),
            Layer::new::<u8>(
                "scatterer_class.tif",
                "1: distributed scatterer; 2: persistent scatterer; 3: too few homogeneous pixels",
            ),
        ];
        let layers = layers.chain(of_all_dates).collect();
        let kernel = Kernel::Link { shp: *shp, linking: linking.clone() };
        Local {
            halo: Linking::halo(shp),
            looks: linking.stride,
            ..self.on.local("link", shp, layers, linking.workspace_bytes(shp), Some(kernel))
        }
    }
}

pub(crate) const TEMPORAL_COHERENCE: &str = "temporal_coherence.tif";
const QUALITY: &str = "temporal coherence, from 0 to 1";
pub(crate) const LOOKS: &str = "looks.tif";
const LOOKS_MEANING: &str = "independent looks behind the phase; 1 where it is the pixel's own";

pub(crate) fn slc_name(date: Date) -> String {
    format!("{date}.slc.tif")
}

/// That of the ministack which starts on `first`.
pub(crate) fn ministack_name(first: Date) -> String {
    format!("ministacks/{first}.{TEMPORAL_COHERENCE}")
}

/// Names the file of looks of the ministack that starts on `first`.
pub(crate) fn ministack_looks_name(first: Date) -> String {
    format!("ministacks/{first}.{LOOKS}")
}

/// Those of `dates` from the one at `first` on.
pub(super) fn slc_layers(dates: &[Date], first: usize, linking: &Linking) -> Vec<Layer> {
    let layer = |&date: &Date| {
        Layer::new::<Complex32>(slc_name(date), "linked phase, with the pixel's own amplitude")
            .tag("SIGN", "date x conj(reference date)")
            .tag("DATE", date)
            .tag("REFERENCE_DATE", dates[0])
            .tag("MINISTACK", linking.ministack)
    };
    dates[first..].iter().map(layer).collect()
}

pub(super) fn ministack_layer(own: &[Date]) -> Layer {
    tag_span(Layer::new::<f32>(ministack_name(own[0]), QUALITY), own)
}

pub(super) fn ministack_looks_layer(own: &[Date]) -> Layer {
    tag_span(Layer::new::<f32>(ministack_looks_name(own[0]), LOOKS_MEANING), own)
}

fn tag_span(layer: Layer, dates: &[Date]) -> Layer {
    layer.tag("FIRST_DATE", dates[0]).tag("LAST_DATE", dates[dates.len() - 1])
}

/// The layers are the dates, any estimates, any ministacks' coherence, their looks, and those of all dates.
pub(super) fn encode<'scope>(
    linked: StreamVec<'scope, u64, LinkedTile>,
    sink: &Sink,
    status: &Status,
) -> StreamVec<'scope, u64, Block> {
    let [quality, dispersion, classes, counts] =
        [4, 3, 2, 1].map(|from_end| sink.layers() - from_end);
    let (slcs, rest) = linked.fork(move |tile| {
        let own = tile.slcs.planes();
        let estimates = tile.estimates.into_iter().flat_map(|estimates| planes(own, estimates));
        let complex = Vec::from_iter(planes(0, drop_stand_ins(tile.slcs)).chain(estimates));
        let looks = quality - tile.looks.planes();
        let reals = planes(complex.len(), tile.ministack_coherence)
            .take(looks - complex.len())
            .chain(planes(looks, tile.looks))
            .chain([(quality, tile.temporal_coherence), (dispersion, tile.amplitude_dispersion)]);
        (complex, Some((Vec::from_iter(reals), tile.classes, tile.shp_count)))
    });
    let (reals, rest) = rest.fork(|(reals, class, count)| (reals, Some((class, count))));
    let (classes, counts) =
        rest.fork(move |(class, count)| (Some((classes, class)), Some((counts, count))));
    (sink.encode(slcs, status).concat(sink.encode(reals, status)))
        .concat(sink.encode(classes, status))
        .concat(sink.encode(counts, status))
}

use jiff::ToSpan;
use swathflow_insar::Complex32;
use swathflow_kernels::simulate::Stack;
use swathflow_raster::source::{Date, MAX_DATES};

use super::output::{rasters, step};
use crate::prelude::*;

const FIRST_DATE: jiff::civil::Date = jiff::civil::date(2020, 1, 1);
const SLC: LayerId = LayerId::new("slc");
const PHASE: LayerId = LayerId::new("phase");
const VELOCITY: LayerId = LayerId::new("velocity");

/// A stack of SLCs with fields, point targets and a subsidence bowl, and its true velocity and phases
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct SimulateStack {
    /// The folder to write: D.slc.tif, truth/velocity.tif and truth/D.phase.tif
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The size in pixels
    #[arg(long, value_name = "ROWSxCOLS", default_value = "256x384")]
    #[serde(with = "swathflow_tiles::text")]
    pub size: Shape,
    /// The number of dates, 12 days apart
    #[arg(long, default_value_t = 32, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_DATES as i64))]
    pub dates: u32,
    /// The standard deviation of each date's atmospheric delay
    #[arg(long, default_value_t = Self::ATMOSPHERE, value_name = "METRES", value_parser = up_to_a_metre)]
    #[serde(skip_serializing_if = "is_zero")]
    pub atmosphere: f64,
    /// The same seed gives the same pixels
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
}

impl SimulateStack {
    /// The default `atmosphere`, in metres.
    pub const ATMOSPHERE: f64 = 0.001;
}

fn up_to_a_metre(text: &str) -> Result<f64, &'static str> {
    let metres = text.parse().ok().filter(|metres| (0.0..=1.0).contains(metres));
    metres.ok_or("expected metres, from 0 to 1")
}

fn is_zero(metres: &f64) -> bool {
    *metres == 0.0
}

impl Job for SimulateStack {
    fn memory_remedy(&self) -> &'static str {
        "a smaller --size, fewer --dates"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let stack = Stack { size: self.size, dates: self.dates as usize, seed: self.seed };
        let days = FIRST_DATE.series(i64::from(Stack::REPEAT_DAYS).days()).take(stack.dates);
        let dates = days.map(|day| Date { day, time: None }).enumerate();
        let slcs = dates.clone().map(|(index, date)| {
            let description = "simulated single-look complex image";
            let layer = Layer::new::<Complex32>(format!("{date}.slc.tif"), description);
            layer.holding(SLC.at(index)).tag("DATE", date)
        });
        let phases = dates.map(|(index, date)| {
            let description = "true unwrapped phase, of motion and atmosphere";
            Layer::new::<f32>(format!("truth/{date}.phase.tif"), description)
                .holding(PHASE.at(index))
                .tag("UNITS", "radians")
                .tag("SIGN", "date x conj(first date)")
        });
        let velocity = Layer::new::<f32>("truth/velocity.tif", "true velocity")
            .holding(VELOCITY)
            .tag("UNITS", "m/yr")
            .tag("SIGN", "positive toward the sensor");
        let layers = slcs.chain(phases).chain([velocity]).collect();
        let mut rasters = rasters(self.size, 128, layers, options)?;
        rasters.tags.extend(radar_tags(Some(Stack::WAVELENGTH), false));
        let output = Output::folder(&self.output, Contents::Rasters(rasters));
        let atmosphere = self.atmosphere;
        step(manifest("simulate stack", self, options, &[]), output, resources, move |rect| {
            let (samples, phases, velocity) = stack.observe(rect, atmosphere);
            Layers::of(VELOCITY, Tile::from_plane(rect, velocity))
                .with_planes(SLC, Tile::new(rect, samples))
                .with_planes(PHASE, Tile::new(rect, phases))
        })
    }
}

//! Settles the corrections for tides, the ionosphere and the troposphere, from the options and the inputs.

use std::ops::Not;

use jiff::civil::Time;
use swathflow_formats::{Look, PairFacts, ProductDelay};
use swathflow_kernels::corrections::{DelayCube, SolidEarthTide};
use swathflow_raster::source::{Date, Quantity};

use crate::options::{heading, time_of_day};
use crate::prelude::*;

/// Across a scene wider than this, in metres, one incidence leaves over a millimetre of the tides.
const NARROW_SCENE: f64 = 15_000.0;

/// The delays to remove that need no raster of the user's.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Time series")]
#[serde(rename_all = "kebab-case")]
pub struct CorrectionOptions {
    /// Remove the troposphere's delay
    #[arg(long, value_enum, value_name = "METHOD")]
    pub troposphere: Option<Troposphere>,
    /// Remove solid Earth tides; needs the time of day and the look direction
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub tides: bool,
    /// Remove the ionosphere's delay, by the layers of OPERA's CSLC or ARIA's GUNW products
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub ionosphere: bool,
    /// The UTC at which the radar passes over, for --tides [default: from the files]
    #[arg(long, value_name = "HH:MM:SS", value_parser = time_of_day)]
    #[serde(serialize_with = "as_optional_text")]
    pub time_of_day: Option<Time>,
    /// The direction of flight, clockwise from north, for --tides [default: from the geometry or the files]
    #[arg(long, value_name = "DEGREES", value_parser = heading, allow_hyphen_values = true, requires = "tides")]
    pub heading: Option<f64>,
}

/// The source of the troposphere's delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Troposphere {
    /// Estimate what follows height, with the heights of the geometry or --dem
    Height,
    /// Take the weather model in ARIA's GUNW products; needs heights too
    Product,
}

/// The smooth delays of a time series.
#[derive(Default)]
pub struct SmoothDelays {
    /// Each kind's cubes, by date.
    pub cubes: Vec<Vec<DelayCube>>,
    pub look: Look,
    /// The names of all that is removed, for the result's tags.
    pub names: Vec<&'static str>,
    pub warning: Option<String>,
}

impl CorrectionOptions {
    /// Lists the dates of `facts`, each with its time of day if the user or the files give that.
    pub(super) fn timed_dates<'a>(
        &self,
        facts: &'a PairFacts,
    ) -> Box<dyn Iterator<Item = Date> + 'a> {
        match self.time_of_day {
            // Dates that share a day are named by their own times.
            given @ Some(_) => Box::new(
                facts.dates.iter().map(move |date| Date { time: date.time.or(given), ..*date }),
            ),
            None => Box::new(facts.timed_dates()),
        }
    }

    /// Names the first option that removes a delay, if any does.
    pub(super) fn first(&self) -> Option<&'static str> {
        let all = [
            (self.troposphere.is_some(), "--troposphere"),
            (self.tides, "--tides"),
            (self.ionosphere, "--ionosphere"),
        ];
        all.into_iter().find_map(|(is_given, option)| is_given.then_some(option))
    }

    /// Reads or computes the delays. `incidence` is one for all pixels, if the options or the tags give that.
    pub(super) fn open(&self, facts: &PairFacts, incidence: Option<f64>) -> Result<SmoothDelays> {
        let (mut delays, first) = (SmoothDelays::default(), facts.tagged_in.display());
        let of_products = |option: &str, delay, advice: &str| {
            facts.geometry.check_placed(option)?;
            let cubes =
                facts.product_delays(delay).context(|| format!("{option} cannot be applied"))?;
            cubes.ok_or_else(|| {
                Error::failed(format!("{option} needs {advice}, and {first} is none"))
            })
        };
        if self.tides {
            facts.geometry.check_placed("--tides")?;
            // Tides that some product lacks are computed for all dates.
            match facts.product_delays(ProductDelay::Tides).ok().flatten() {
                Some(cubes) => delays.push(cubes, "tides of the products"),
                None => self.compute_tides(facts, incidence, &mut delays)?,
            }
        }
        if self.ionosphere {
            let cubes = of_products(
                "--ionosphere",
                ProductDelay::Ionosphere,
                "OPERA's CSLC or ARIA's GUNW products",
            )?;
            delays.push(cubes, "ionosphere of the products");
        }
        if self.troposphere == Some(Troposphere::Product) {
            let cubes = of_products(
                "--troposphere product",
                ProductDelay::Troposphere,
                "ARIA's GUNW products",
            )?;
            delays.push(cubes, "troposphere of the products");
        }
        if self.troposphere.is_some() && !facts.geometry.has(Quantity::Height) {
            bail!(
                "--troposphere needs heights, and no geometry of {first} gives them; give --dem FILE"
            );
        }
        delays.names.extend(
            (self.troposphere == Some(Troposphere::Height)).then_some("troposphere by height"),
        );
        Ok(delays)
    }

    fn compute_tides(
        &self,
        facts: &PairFacts,
        incidence: Option<f64>,
        delays: &mut SmoothDelays,
    ) -> Result<()> {
        let (geometry, dates) = (&facts.geometry, Vec::from_iter(self.timed_dates(facts)));
        let untimed = dates.iter().find(|date| date.time.is_none());
        let has_vectors = geometry.has(Quantity::East) && self.heading.is_none();
        let heading = if has_vectors { None } else { self.heading.or_else(|| facts.heading()) };
        let lacking = [
            untimed.map(|date| format!("the time of day of {date} (--time-of-day)")),
            (incidence.is_none() && !geometry.has(Quantity::Up))
                .then(|| "the incidence (--geometry or --incidence)".to_owned()),
            (!has_vectors && heading.is_none())
                .then(|| "the direction of flight (--geometry or --heading)".to_owned()),
        ];
        let lacking = Vec::from_iter(lacking.into_iter().flatten()).join(" and ");
        if !lacking.is_empty() {
            bail!(
                "--tides needs {lacking}, which {} and the files beside it do not give",
                facts.tagged_in.display()
            );
        }
        if let Some(degrees) = heading {
            delays.look = Look::Heading { degrees, is_left: facts.looks_left };
            let width = geometry.spacing()?[1] * geometry.frame().size.cols as f64;
            delays.warning = (incidence.is_some() && width > NARROW_SCENE).then(|| {
                format!("--tides has one incidence for a scene {:.0} km wide, which leaves part of them as a ramp across the track; give --geometry", width / 1000.0)
            });
        }
        let grid = facts.coarse_grid()?;
        let tide = |date: &Date| DelayCube::of_tide(grid, &SolidEarthTide::new(date.seconds()));
        delays.push(dates.iter().map(tide).collect(), "tides");
        Ok(())
    }
}

impl SmoothDelays {
    fn push(&mut self, cubes: Vec<DelayCube>, name: &'static str) {
        self.cubes.push(cubes);
        self.names.push(name);
    }
}

//! What an inversion estimates, and the files that hold it. None of it needs the pairs' pixels.

use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use swathflow_insar::{GapPairs, Inversion, Network, Outcome};
use swathflow_kernels::series::{AtmosphereFilter, CycleSlipTest, HeightFilter, SmoothingBias};

use swathflow_raster::output::{Layer, Rasters};
use swathflow_raster::source::{Date, Geometry};
use swathflow_tiles::{Error, Rect, Result, Shape, bail};

use super::ground::Ground;
use super::{Connection, InvertMethod, InvertOptions};
use crate::step::{check_wavelength, radar_tags};
use swathflow_formats::lists::read_baselines;

pub const NETWORK: &str = "pairs.txt";
pub const REPORT: &str = "report.html";

/// Linking gives noise less than this, unless there are few dates.
const LEAST_LINKED_COHERENCE: f64 = 0.5;

/// What is known of the pairs.
pub struct Facts<'a> {
    pub dates: Vec<Date>,
    pub pairs: Vec<(usize, usize)>,
    /// On the grid of the result.
    pub geometry: Geometry,
    pub wavelength: Option<f64>,
    pub looks_left: bool,
    pub baselines: Option<&'a Path>,
    /// Those that the processor wrote.
    pub own_baselines: Vec<Option<f64>>,
    /// A file whose tags may give the geometry.
    pub tagged_in: &'a Path,
    /// Whether their temporal coherence comes from linking.
    pub is_linked: bool,
    /// If their pixels are means over windows that overlap.
    pub blur: Option<SmoothingBias>,
}

/// Pixels, the nearest first, and what messages call them.
type Reference = (Vec<(usize, usize)>, String);

#[derive(Clone)]
pub struct Model {
    /// If the user gave one.
    pub reference: Option<Reference>,
    pub ground: Arc<Ground>,
    pub dates: Vec<Date>,
    pub size: Shape,
    pub wavelength: Option<f64>,
    pub looks_left: bool,
    /// If every date has one.
    pub baselines: Option<Vec<f64>>,
    pub inversion: Inversion,
    pub atmosphere: Option<AtmosphereFilter>,
    pub blur: Option<SmoothingBias>,
    /// For pixels that are means over windows.
    pub slips: Option<CycleSlipTest>,
    /// For their error of the DEM.
    pub heights: Option<HeightFilter>,
    pub least_coherence: f32,
    pub options: InvertOptions,
}

impl Model {
    /// The places of the layers. After the dates come any error of the DEM, vertical velocity and geometry.
    pub const VELOCITY: usize = 0;
    pub const VELOCITY_STD: usize = 1;
    pub const TEMPORAL_COHERENCE: usize = 2;
    pub const CONNECTION: usize = 4;
    pub const PAIRS_USED: usize = 5;
    pub const DATES_USED: usize = 6;
    pub const STATUS: usize = 7;
    pub const FIRST_DATE: usize = 8;

    pub fn new(facts: Facts, method: InvertMethod, options: &InvertOptions) -> Result<Self> {
        if let Some(Err(why)) = facts.wavelength.map(check_wavelength) {
            bail!("{} cannot be right: {why}; give --wavelength", facts.tagged_in.display());
        }
        let years =
            Vec::from_iter(facts.dates.iter().map(|date| date.years_since(&facts.dates[0])));
        let network = Network::new(years.clone(), facts.pairs.clone());
        check_connected(&network, &facts.dates)?;
        let reference = given_reference(&facts.geometry, options)?;
        let ground = Arc::new(Ground::new(&facts, options)?);
        let listed = facts.baselines.map(|list| baselines_of(&facts.dates, list)).transpose()?;
        let own = Option::from_iter(facts.own_baselines.iter().copied())
            .filter(|it: &Vec<f64>| !it.is_empty());
        let baselines = listed.or(own.map(Ok)).unwrap_or_else(|| {
            bail!(
                "--dem-error needs --baselines, since {} does not give one for each date",
                facts.tagged_in.display()
            )
        });
        let factors = |divisor: f64| {
            Ok::<_, Error>(Vec::from_iter(baselines.clone()?.iter().map(|it| it / divisor)))
        };
        let inversion = Inversion {
            robust: method == InvertMethod::Robust,
            scale: facts.wavelength.map_or(1.0, |metres| -metres / (4.0 * PI)),
            height_factors: ground.height_divisor().map(factors).transpose()?,
            ..Inversion::new(network)
        };
        if !inversion.can_fit() {
            bail!(
                "--dem-error cannot be told from motion: the baselines are all alike, or follow the dates in a straight line"
            );
        }
        let least_coherence =
            options.min_temporal_coherence.or(facts.is_linked.then_some(LEAST_LINKED_COHERENCE));
        let factors = inversion.height_factors.as_ref().filter(|_| facts.blur.is_some());
        Ok(Self {
            heights: factors.map(|factors| HeightFilter::new(&years, factors)),
            atmosphere: options.atmosphere_filter.then_some(AtmosphereFilter {
                years,
                duration: options.atmosphere_days / 365.25,
                window: options.atmosphere_window,
            }),
            least_coherence: least_coherence.unwrap_or(0.0) as f32,
            baselines: baselines.ok(),
            reference,
            ground,
            blur: facts.blur,
            slips: facts
                .blur
                .map(|_| CycleSlipTest { cycle: (2.0 * PI * inversion.scale.abs()) as f32 }),
            dates: facts.dates,
            size: facts.geometry.frame().size,
            wavelength: facts.wavelength,
            looks_left: facts.looks_left,
            inversion,
            options: options.clone(),
        })
    }

    /// Adds `gap_pairs`, which each pixel uses only where the others leave a gap.
    pub fn with_gap_pairs(&self, gap_pairs: Vec<(usize, usize)>) -> Self {
        let mut turns =
            BTreeMap::from_iter(gap_pairs.into_iter().map(|pair| (pair, GapPairs::turn_of(pair))));
        let known = self.inversion.pair_tiers.iter().copied().chain(std::iter::repeat(0));
        turns.extend(self.pairs().iter().copied().zip(known));
        let (pairs, turns) = turns.into_iter().unzip();
        let network = Network::new(self.inversion.network.years().to_vec(), pairs);
        Self {
            inversion: Inversion { network, pair_tiers: turns, ..self.inversion.clone() },
            ..self.clone()
        }
    }

    pub fn is_gap_pair(&self, pair: usize) -> bool {
        self.inversion.pair_tiers.get(pair).is_some_and(|&turn| turn > 0)
    }

    pub fn pairs(&self) -> &[(usize, usize)] {
        self.inversion.network.pairs()
    }

    pub fn pair_names(&self) -> impl Iterator<Item = String> {
        self.pairs()
            .iter()
            .map(|&(first, second)| format!("{}_{}", self.dates[first], self.dates[second]))
    }

    pub fn facts(&self) -> BTreeMap<String, Value> {
        let facts = [
            ("dates", self.dates.len().into()),
            ("pairs", self.pairs().len().into()),
            ("units", self.unit().into()),
        ];
        facts.map(|(key, value)| (key.to_owned(), value)).into()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unscaled = self.wavelength.is_none().then(|| "no wavelength is known, so the results are phase in radians; give --wavelength for metres".to_owned());
        unscaled.into_iter().chain(self.ground.warning())
    }

    fn unit(&self) -> &'static str {
        if self.wavelength.is_some() { "m" } else { "radians" }
    }

    pub fn rasters(&self) -> Rasters {
        let sign = if self.wavelength.is_some() {
            "positive toward the sensor"
        } else {
            "that of the pairs' phase: positive away from the sensor"
        };
        let yearly = format!("{}/yr", self.unit());
        let mut layers = vec![
            Layer::new::<f32>("velocity.tif", "line-of-sight velocity")
                .tag("UNITS", &yearly)
                .tag("SIGN", sign),
            Layer::new::<f32>("velocity_std.tif", "standard error of the velocity")
                .tag("UNITS", &yearly),
            Layer::new::<f32>(
                "temporal_coherence.tif",
                "fit of the phases to the pairs, from 0 to 1",
            ),
            Layer::new::<f32>(
                "closure.tif",
                "share of the triangles of pairs that miss by a cycle",
            ),
            Layer::new::<u8>("connection.tif", "tie to the reference pixel")
                .tag("CLASSES", Connection::LEGEND),
            Layer::new::<u16>("pairs_used.tif", "number of pairs in the solution"),
            Layer::new::<u16>("dates_used.tif", "number of dates in the series"),
            Layer::new::<u8>("velocity_status.tif", "whether there is a velocity, or why not").tag(
                "CLASSES",
                Outcome::WITH_DATA.map(|it| format!("{} {}", it as u8, it.name())).join(", "),
            ),
        ];
        for (at, date) in self.dates.iter().enumerate() {
            let layer = Layer::new::<f32>(
                format!("timeseries/{date}.tif"),
                "line-of-sight displacement since the first date",
            );
            let layer = layer
                .tag("UNITS", self.unit())
                .tag("SIGN", sign)
                .tag("DATE", date)
                .tag("REFERENCE_DATE", self.dates[0]);
            layers.push(
                self.baselines
                    .iter()
                    .fold(layer, |layer, all| layer.tag("BASELINE_METRES", all[at] - all[0])),
            );
        }
        layers.extend(self.options.dem_error.then(|| {
            let layer = Layer::new::<f32>("dem_error.tif", "error of the DEM").tag("UNITS", "m");
            layer.tag(
                "SIGN",
                "adds baseline x error / (slant range x sin incidence) to the displacement",
            )
        }));
        layers.extend(self.options.vertical.then(|| {
            let layer =
                Layer::new::<f32>("velocity_up.tif", "vertical velocity").tag("UNITS", &yearly);
            layer.tag("SIGN", "positive upward").tag("ASSUMES", "no horizontal motion")
        }));
        layers.extend(self.ground.layers());
        let georeferencing = self.ground.geometry.frame().georeferencing.clone();
        let tags = radar_tags(self.wavelength, self.looks_left);
        Rasters { size: self.size, block: Shape::square(128), georeferencing, tags, layers }
    }
}

fn check_connected(network: &Network, dates: &[Date]) -> Result<()> {
    let described = |group: &Vec<usize>| match group[..] {
        [first, _, _, _, .., last] => {
            format!("{} dates from {} to {}", group.len(), dates[first], dates[last])
        }
        _ => Vec::from_iter(group.iter().map(|&date| dates[date].to_string())).join(", "),
    };
    match &network.groups()[..] {
        [_] => Ok(()),
        groups => bail!(
            "the network falls apart into {} groups with no pair between them: {}; add pairs that join them, or --exclude dates",
            groups.len(),
            Vec::from_iter(groups.iter().map(described)).join("; ")
        ),
    }
}

/// The inner error, of a date without one, matters only to what needs them all.
fn baselines_of(dates: &[Date], list: &Path) -> Result<Result<Vec<f64>>> {
    let listed = read_baselines(list)?;
    let baseline = |date: &Date| match listed.iter().find(|(listed, _)| listed.matches(date)) {
        Some(&(_, baseline)) => Ok(baseline),
        None => bail!("{} has no baseline for {date}", list.display()),
    };
    Ok(dates.iter().map(baseline).collect())
}

/// The pixels that the user's reference stands for, and what messages call it.
fn given_reference(geometry: &Geometry, options: &InvertOptions) -> Result<Option<Reference>> {
    let (frame, radius) = (geometry.frame(), options.reference_radius);
    let (place, named) = match (options.reference_pixel, options.reference_lonlat) {
        (Some((row, col)), _) if !Rect::whole(frame.size).contains(row, col) => {
            bail!(
                "--reference-pixel {row},{col} is outside the {} pixels of the result",
                frame.size
            )
        }
        (Some(pixel @ (row, col)), _) => {
            let named = format!("the reference pixel {row},{col}");
            if radius.is_none() {
                return Ok(Some((vec![pixel], named)));
            }
            geometry.check_placed("--reference-radius")?;
            (geometry.place_of(pixel)?, named)
        }
        (_, Some(place)) => {
            geometry.check_placed("--reference-lonlat")?;
            (Some(place), format!("the reference at {place}"))
        }
        _ => return Ok(None),
    };
    match place
        .map(|it| geometry.around(it, radius.unwrap_or(0.0)))
        .transpose()?
        .unwrap_or_default()
    {
        none if none.is_empty() => {
            bail!("{named} is outside the scene, which spans about {:.4}", geometry.bounds()?)
        }
        pixels => Ok(Some((pixels, named))),
    }
}

//! What an inversion takes from the ground: the pixels that the radar cannot see, delays, and look angles.

use std::f64::consts::PI;
use std::path::PathBuf;

use ndarray::{Array2, Zip};
use swathflow_raster::output::Layer;
use swathflow_raster::source::{
    Delays, Geometry, GeometryReader, Interpolation, Quantity, number_tagged,
};
use swathflow_tiles::{Error, Rect, Result, bail};

use super::{CorrectionKind, CorrectionSign, Facts, InvertOptions};
use crate::place::check_incidence;
use swathflow_formats::GEOMETRY;

const EARTH_RADIUS: f64 = 6_371_000.0;
/// Its altitude is within 3% of this everywhere.
const SENTINEL_1: (f64, f64) = (0.055_465_76, 707_000.0);

/// What a result keeps of its geometry: the name, the description and the unit.
const KEPT: [(Quantity, &str, &str, Option<&str>); 3] = [
    (Quantity::Height, "height", "height of the ground", Some("m")),
    (
        Quantity::East,
        "los_east",
        "east part of the unit vector from the ground to the sensor",
        None,
    ),
    (
        Quantity::North,
        "los_north",
        "north part of the unit vector from the ground to the sensor",
        None,
    ),
];

pub struct Ground {
    /// On the grid of the result.
    pub geometry: Geometry,
    /// The cosine of the incidence, if it is the same for all pixels.
    up: Option<f64>,
    /// With the phase that one metre gives.
    delays: Option<(Delays, CorrectionKind, f64)>,
    /// For `--dem-error`.
    orbit: Option<Orbit>,
    keeps_layover: bool,
    is_vertical: bool,
}

#[derive(Clone, Copy)]
struct Orbit {
    /// The slant range times the sine of the incidence, in the middle of the scene.
    typical: f64,
    /// From the Earth's centre, unless the geometry has the slant range.
    radius: Option<f64>,
}

fn slant_range(radius: f64, up: f64) -> f64 {
    (radius.powi(2) - EARTH_RADIUS.powi(2) * (1.0 - up * up)).sqrt() - EARTH_RADIUS * up
}

/// What the results of one window need.
#[derive(Default)]
pub struct Sight {
    /// The cosine of the incidence, for `--vertical`.
    pub up: Option<Array2<f32>>,
    /// What turns an error of the DEM at the typical range and incidence into the pixel's own.
    pub height_scale: Option<Array2<f32>>,
    /// The [layers](Ground::layers) of each type, in their order.
    pub places: Vec<Array2<f64>>,
    pub reals: Vec<Array2<f32>>,
    pub classes: Option<Array2<u8>>,
}

impl Ground {
    pub fn new(facts: &Facts, options: &InvertOptions) -> Result<Self> {
        let (geometry, tagged) = (&facts.geometry, |key| number_tagged(facts.tagged_in, key));
        let incidence = options
            .incidence
            .or_else(|| tagged("INCIDENCE_DEGREES").filter(|_| !geometry.has(Quantity::Up)));
        let needs = |option: &str, what: &str| {
            Error::failed(format!(
                "{option} needs {what}, which the tags of {} do not give",
                facts.tagged_in.display()
            ))
        };
        let metres = |option| facts.wavelength.ok_or_else(|| needs(option, "--wavelength"));
        let typical_up = |option| match incidence {
            Some(degrees) => Ok(check_incidence(degrees)?.to_radians().cos()),
            None => match geometry.typical(Quantity::Up)? {
                Some(up) if !(0.08..0.997).contains(&up) => bail!(
                    "the geometry of {} gives an incidence of {:.1} degrees; check its look angles",
                    geometry.frame().name,
                    up.acos().to_degrees()
                ),
                up => up.ok_or_else(|| needs(option, "--geometry or --incidence")),
            },
        };
        if options.vertical {
            metres("--vertical").and(typical_up("--vertical"))?;
        }
        let delays = options.correction.as_ref().map(|folder| {
            let delays = Delays::open(folder, &facts.dates, geometry)?;
            let kind = options.correction_kind.or(delays.are_gacos.then_some(CorrectionKind::Zenith));
            let sign = options.correction_sign.or(delays.are_gacos.then_some(CorrectionSign::Delay));
            let Some((kind, sign)) = kind.zip(sign) else {
                bail!("{} is not GACOS's, so say what it holds: --correction-kind zenith or slant, and --correction-sign delay or motion", folder.display());
            };
            if kind == CorrectionKind::Zenith {
                typical_up("a --correction in the zenith")?;
            }
            Ok((delays, kind, if sign == CorrectionSign::Delay { 4.0 } else { -4.0 } * PI / metres("--correction")?))
        });
        let orbit = options.dem_error.then(|| {
            let is_sentinel = (metres("--dem-error")? / SENTINEL_1.0 - 1.0).abs() < 1e-4
                && geometry.has(Quantity::Up);
            let (up, own) = (
                typical_up("--dem-error")?,
                geometry.typical(Quantity::SlantRange)?.filter(|_| options.slant_range.is_none()),
            );
            let usual = is_sentinel.then(|| slant_range(EARTH_RADIUS + SENTINEL_1.1, up));
            let range =
                options.slant_range.or(own).or_else(|| tagged("SLANT_RANGE_METRES")).or(usual);
            let range = range.ok_or_else(|| needs("--dem-error", "--slant-range"))?;
            if range < 2000.0 {
                bail!("--slant-range is in metres, and {range} does not look so");
            }
            let radius =
                (EARTH_RADIUS.powi(2) + range * range + 2.0 * EARTH_RADIUS * range * up).sqrt();
            Ok(Orbit {
                typical: range * (1.0 - up * up).sqrt(),
                radius: own.is_none().then_some(radius),
            })
        });
        Ok(Self {
            delays: delays.transpose()?,
            orbit: orbit.transpose()?,
            geometry: geometry.clone(),
            up: incidence.map(|degrees| degrees.to_radians().cos()),
            keeps_layover: options.keep_layover,
            is_vertical: options.vertical,
        })
    }

    /// What a baseline is divided by to give the motion that one metre of height looks like.
    pub fn height_divisor(&self) -> Option<f64> {
        self.orbit.map(|it| it.typical)
    }

    /// Every file that it depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        self.geometry
            .files()
            .into_iter()
            .chain(self.delays.iter().flat_map(|it| it.0.files()).cloned())
            .collect()
    }

    pub fn warning(&self) -> Option<String> {
        self.delays.as_ref()?.0.warning.clone()
    }

    /// The memory for each pixel of a window, and for each reader.
    pub fn bytes(&self) -> (usize, usize) {
        let dates = self.delays.as_ref().map_or(0, |it| it.0.rasters.len());
        if self.files().is_empty() { (0, 0) } else { (4 * dates + 128, 24 << 20) }
    }

    fn keeps_places(&self) -> bool {
        self.geometry.is_placed() && !self.geometry.frame().is_on_map()
    }

    /// Its part of the result, which other commands take as geometry.
    pub fn layers(&self) -> Vec<Layer> {
        let name = |name: &str| format!("{GEOMETRY}/{name}.tif");
        let places = ["longitude", "latitude"]
            .map(|it| Layer::new::<f64>(name(it), it).tag("UNITS", "degrees"));
        let reals =
            KEPT.iter().filter(|it| self.geometry.has(it.0)).map(|(_, own, description, unit)| {
                unit.iter().fold(Layer::new::<f32>(name(own), description), |layer, unit| {
                    layer.tag("UNITS", unit)
                })
            });
        let classes = self.geometry.has(Quantity::LayoverShadow).then(|| {
            let layer = Layer::new::<u8>(name("layover_shadow_mask"), "what the radar cannot see");
            Layer {
                nodata: Some(u8::MAX.into()),
                ..layer.tag("CLASSES", "0 seen, 1 shadow, 2 layover, 3 both")
            }
        });
        places.into_iter().filter(|_| self.keeps_places()).chain(reals).chain(classes).collect()
    }

    fn up(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<f64>> {
        match self.up {
            Some(up) => Ok(Array2::from_elem((rect.shape().rows, rect.shape().cols), up)),
            None => reader.read(Quantity::Up, rect),
        }
    }

    /// Whether each pixel is water, or in layover or shadow, if that is known of any.
    pub fn hidden(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Option<Array2<bool>>> {
        let mut marked = |quantity, is_hidden: fn(f64) -> bool| {
            self.geometry
                .has(quantity)
                .then(|| reader.read(quantity, rect).map(|it| it.mapv(is_hidden)))
                .transpose()
        };
        let water = marked(Quantity::Land, |land| land == 0.0)?;
        let unseen = if self.keeps_layover {
            None
        } else {
            marked(Quantity::LayoverShadow, |class| class > 0.0 && class <= 3.0)?
        };
        Ok(water.into_iter().chain(unseen).reduce(|one, other| one | other))
    }

    /// For each date or for none: what its delay adds to a pair that ends on it, in radians.
    pub fn delays(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Vec<Array2<f32>>> {
        let Some((delays, kind, radians)) = &self.delays else { return Ok(Vec::new()) };
        let factor = match kind {
            CorrectionKind::Zenith => *radians / self.up(reader, rect)?,
            CorrectionKind::Slant => {
                Array2::from_elem((rect.shape().rows, rect.shape().cols), *radians)
            }
        };
        // Metres of delay that all dates share would take the digits of the millimetres.
        let shared = reader
            .sample(&delays.rasters[0], rect, Interpolation::Bilinear)?
            .mapv(|it| if it.is_nan() { 0.0 } else { it });
        let phase = |raster| {
            Ok(((reader.sample(raster, rect, Interpolation::Bilinear)? - &shared) * &factor)
                .mapv(|it| it as f32))
        };
        delays.rasters.iter().map(phase).collect()
    }

    pub fn sight(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Sight> {
        let (mut sight, narrow) = (Sight::default(), |all: &Array2<f64>| all.mapv(|it| it as f32));
        if self.keeps_places() {
            let places = reader.places(rect)?;
            sight.places = vec![places.mapv(|it| it.0), places.mapv(|it| it.1)];
        }
        for (quantity, ..) in KEPT.iter().filter(|it| self.geometry.has(it.0)) {
            sight.reals.push(narrow(&reader.read(*quantity, rect)?));
        }
        if self.geometry.has(Quantity::LayoverShadow) {
            let classes = reader.read(Quantity::LayoverShadow, rect)?;
            sight.classes =
                Some(classes.mapv(|it| if it <= 3.0 { it.ceil() as u8 } else { u8::MAX }));
        }
        if let Some(Orbit { typical, radius }) =
            self.orbit.filter(|it| self.up.is_none() || it.radius.is_none())
        {
            let up = self.up(reader, rect)?;
            let range = radius.map_or_else(
                || reader.read(Quantity::SlantRange, rect),
                |radius| Ok(up.mapv(|up| slant_range(radius, up))),
            )?;
            sight.height_scale = Some(
                Zip::from(&range)
                    .and(&up)
                    .map_collect(|range, up| (range * (1.0 - up * up).sqrt() / typical) as f32),
            );
        }
        sight.up =
            self.is_vertical.then(|| self.up(reader, rect)).transpose()?.as_ref().map(narrow);
        Ok(sight)
    }
}

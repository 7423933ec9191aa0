//! An inversion's use of the geometry: the pixels that the radar cannot see, delays, and look angles.

use std::f64::consts::PI;

use ndarray::Array2;
use swathflow_formats::GEOMETRY;
use swathflow_insar::{Corrections, InversionInput, LosGeometry};
use swathflow_kernels::series::{Orbit, delay_phases};
use swathflow_raster::source::{
    Delays, Geometry, GeometryReader, Interpolation, Quantity, number_tagged,
};

use super::facts::PairFacts;
use super::options::{CorrectionKind, CorrectionSign, InvertOptions};
use crate::place::check_incidence;
use crate::prelude::*;

/// Sentinel-1's wavelength and altitude, in metres. The altitude is within 3% of this everywhere.
const SENTINEL_1: (f64, f64) = (0.055_465_76, 707_000.0);

const GEOMETRY_LAYER: LayerId = LayerId::new("geometry");
/// The quantities of its geometry that a result keeps, each with its name and description.
const KEPT: [(Quantity, &str, &str); 3] = [
    (Quantity::Height, "height", "height of the ground"),
    (Quantity::East, "los_east", "east part of the unit vector from the ground to the sensor"),
    (Quantity::North, "los_north", "north part of the unit vector from the ground to the sensor"),
];

pub struct Ground {
    /// The geometry on the grid of the result.
    pub geometry: Geometry,
    /// The cosine of the incidence, if it is the same for all pixels.
    up: Option<f64>,
    /// The delays, with the radians that one metre of them gives.
    delays: Option<(Delays, CorrectionKind, f64)>,
    /// The orbit, for `--dem-error`.
    pub orbit: Option<Orbit>,
    /// Whether the geometry has each pixel's slant range, and the user has given none.
    has_ranges: bool,
    keeps_layover: bool,
    is_vertical: bool,
}

impl Ground {
    pub fn new(facts: &PairFacts, options: &InvertOptions) -> Result<Self> {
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
        if options.series.vertical {
            metres("--vertical").and(typical_up("--vertical"))?;
        }
        let delays = options.correction.as_ref().map(|folder| {
            let delays = Delays::open(folder, facts.dates, geometry)?;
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
        let has_own_range = options.series.dem_error && options.slant_range.is_none();
        let own_range = if has_own_range { geometry.typical(Quantity::SlantRange)? } else { None };
        let orbit = options.series.dem_error.then(|| {
            let is_sentinel = (metres("--dem-error")? / SENTINEL_1.0 - 1.0).abs() < 1e-4
                && geometry.has(Quantity::Up);
            let up = typical_up("--dem-error")?;
            let usual = is_sentinel.then(|| Orbit::range_from(SENTINEL_1.1, up));
            let range = options
                .slant_range
                .or(own_range)
                .or_else(|| tagged("SLANT_RANGE_METRES"))
                .or(usual);
            match range.ok_or_else(|| needs("--dem-error", "--slant-range"))? {
                range @ ..2000.0 => {
                    bail!("--slant-range is in metres, and {range} does not look so")
                }
                range => Ok(Orbit::new(range, up)),
            }
        });
        Ok(Self {
            delays: delays.transpose()?,
            orbit: orbit.transpose()?,
            has_ranges: own_range.is_some(),
            geometry: geometry.clone(),
            up: incidence.map(|degrees| degrees.to_radians().cos()),
            keeps_layover: options.keep_layover,
            is_vertical: options.series.vertical,
        })
    }

    /// Lists every file that it depends on.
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

    /// Returns the bytes for each pixel of a window, and for each reader.
    pub fn bytes(&self) -> (usize, usize) {
        let dates = self.delays.as_ref().map_or(0, |it| it.0.rasters.len());
        if self.files().is_empty() { (0, 0) } else { (4 * dates + 128, 24 << 20) }
    }

    fn keeps_places(&self) -> bool {
        self.geometry.is_placed() && !self.geometry.frame().is_on_map()
    }

    /// Describes its part of the result, which other commands take as geometry.
    pub fn layers(&self) -> Vec<Layer> {
        let name = |name: &str| format!("{GEOMETRY}/{name}.tif");
        let places = ["longitude", "latitude"]
            .map(|it| Layer::new::<f64>(name(it), it).tag("UNITS", "degrees"));
        let reals = KEPT.iter().filter(|kept| self.geometry.has(kept.0)).map(
            |&(quantity, own, description)| {
                let layer = Layer::new::<f32>(name(own), description);
                if quantity == Quantity::Height { layer.tag("UNITS", "m") } else { layer }
            },
        );
        let classes = self.geometry.has(Quantity::LayoverShadow).then(|| {
            let layer = Layer::new::<u8>(name("layover_shadow_mask"), "what the radar cannot see");
            Layer {
                nodata: Some(u8::MAX.into()),
                ..layer.tag("CLASSES", "0 seen, 1 shadow, 2 layover, 3 both")
            }
        });
        let all = places.into_iter().filter(|_| self.keeps_places()).chain(reals).chain(classes);
        all.enumerate().map(|(at, layer)| layer.holding(GEOMETRY_LAYER.at(at))).collect()
    }

    /// Adds its corrections and its line of sight to `input`.
    pub fn added_to(self: &Arc<Self>, input: InversionInput) -> InversionInput {
        let (corrections, line_of_sight) =
            (self.source(Self::corrections), self.source(Self::line_of_sight));
        InversionInput {
            corrections: Some(corrections),
            line_of_sight: Some(line_of_sight),
            ..input
        }
    }

    fn source<D: 'static>(
        self: &Arc<Self>,
        read: fn(&Self, &mut GeometryReader, Rect) -> Result<D>,
    ) -> Source<D> {
        let ground = Arc::clone(self);
        Source::new(move || {
            let (ground, mut reader) = (Arc::clone(&ground), ground.geometry.reader());
            Ok(move |rect| read(&ground, &mut reader, rect))
        })
    }

    /// Reads the cosine of the incidence.
    fn up(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<f64>> {
        self.up.map_or_else(
            || reader.read(Quantity::Up, rect),
            |up| Ok(Array2::from_elem(rect.shape().dim(), up)),
        )
    }

    /// Tells whether each pixel is water, or in layover or shadow, if that is known of any.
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

    fn corrections(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Corrections> {
        let mut corrections =
            Corrections { hidden: self.hidden(reader, rect)?, delays: Vec::new() };
        if let Some((delays, kind, radians)) = &self.delays {
            let up =
                (*kind == CorrectionKind::Zenith).then(|| self.up(reader, rect)).transpose()?;
            let each = delays
                .rasters
                .iter()
                .map(|raster| reader.sample(raster, rect, Interpolation::Bilinear));
            corrections.delays = delay_phases(each, *radians, up)?;
        }
        Ok(corrections)
    }

    /// Reads the line of sight, and its own [layers](Self::layers).
    fn line_of_sight(
        &self,
        reader: &mut GeometryReader,
        rect: Rect,
    ) -> Result<(LosGeometry, Layers)> {
        let (mut sight, mut planes) = (LosGeometry::default(), Vec::new());
        if self.keeps_places() {
            let places = reader.places(rect)?;
            planes.extend([places.mapv(|place| place.0), places.mapv(|place| place.1)]);
        }
        for (quantity, ..) in KEPT.iter().filter(|kept| self.geometry.has(kept.0)) {
            planes.push(reader.read(*quantity, rect)?);
        }
        if self.geometry.has(Quantity::LayoverShadow) {
            let classes = reader.read(Quantity::LayoverShadow, rect)?;
            planes.push(
                classes.mapv_into(|class| if class <= 3.0 { class.ceil() } else { f64::NAN }),
            );
        }
        if let Some(orbit) = self.orbit.filter(|_| self.up.is_none() || self.has_ranges) {
            let ranges =
                self.has_ranges.then(|| reader.read(Quantity::SlantRange, rect)).transpose()?;
            sight.height_scale = Some(orbit.height_scale(&self.up(reader, rect)?, ranges));
        }
        if self.is_vertical {
            sight.up = Some(self.up(reader, rect)?.mapv(|up| up as f32));
        }
        let tiles = self.layers().into_iter().zip(planes);
        let tiles = tiles.map(move |(layer, plane)| {
            Ok((
                layer.id,
                layer.narrow(swathflow_tiles::AnyTile::F64(Tile::from_plane(rect, plane))),
            ))
        });
        Ok((sight, Layers::default().with_all(tiles)))
    }
}

//! An inversion's use of the geometry: the pixels that the radar cannot see, delays, and look angles.

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{Array2, Zip};
use swathflow_insar::{Corrections, InversionInput, LosGeometry};
use swathflow_kernels::corrections::{DelayCube, GroundPoints};
use swathflow_kernels::sampling::Interpolation;
use swathflow_kernels::series::{Orbit, delay_phases};
use swathflow_kernels::tops::Place;
use swathflow_raster::output::Layer;
use swathflow_raster::source::{Delays, Geometry, GeometryReader, LonLat, Quantity};
use swathflow_tiles::prelude::*;

use crate::GEOMETRY;

const GEOMETRY_LAYER: LayerId = LayerId::new("geometry");
/// The quantities of its geometry that a result keeps, each with its name and description.
pub(crate) const KEPT: [(Quantity, &str, &str); 3] = [
    (Quantity::Height, "height", "height of the ground"),
    (Quantity::East, "los_east", "east part of the unit vector from the ground to the sensor"),
    (Quantity::North, "los_north", "north part of the unit vector from the ground to the sensor"),
];

/// Describes the file of the geometry that marks what the radar cannot see.
pub(crate) fn layover_shadow_layer() -> Layer {
    let layer = Layer::new::<u8>(
        format!("{GEOMETRY}/layover_shadow_mask.tif"),
        "what the radar cannot see",
    );
    Layer {
        nodata: Some(u8::MAX.into()),
        ..layer.tag("CLASSES", "0 seen, 1 shadow, 2 layover, 3 both")
    }
}

/// The source of the direction in which the radar looks.
#[derive(Clone, Copy, Debug, Default)]
pub enum Look {
    /// The look vectors of the geometry.
    #[default]
    Geometry,
    /// The incidence, and one direction of flight.
    Heading {
        /// Degrees clockwise from north.
        degrees: f64,
        /// Whether the radar looks to the left.
        is_left: bool,
    },
}

/// The geometry and the delays that an inversion is corrected with.
pub struct Ground {
    /// The geometry on the grid of the result.
    pub geometry: Geometry,
    /// The cosine of the incidence, if it is the same for all pixels.
    pub up: Option<f64>,
    /// The delays, whether they are in the zenith, and the radians that one metre of them gives.
    pub delays: Option<(Delays, bool, f64)>,
    /// Smooth delays such as tides, each with a cube for each date, and the radians that one metre of them gives.
    pub cubes: Vec<(Vec<DelayCube>, f64)>,
    /// The look direction, for the cubes that need it.
    pub look: Look,
    /// Whether the delay that follows height is estimated.
    pub is_stratified: bool,
    /// The orbit, if the error of the DEM is estimated.
    pub orbit: Option<Orbit>,
    /// Whether each pixel's slant range is read from the geometry.
    pub has_ranges: bool,
    /// Whether pixels in layover or shadow keep their motion.
    pub keeps_layover: bool,
    /// Whether a vertical velocity is wanted.
    pub is_vertical: bool,
}

impl Ground {
    /// Lists every file that it depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        self.geometry
            .files()
            .into_iter()
            .chain(self.delays.iter().flat_map(|it| it.0.files()).cloned())
            .collect()
    }

    /// Returns any warning about the delays.
    pub fn warning(&self) -> Option<String> {
        self.delays.as_ref()?.0.warning.clone()
    }

    /// Returns the bytes for each pixel of a window with so many `dates`, and for each reader.
    pub fn bytes(&self, dates: usize) -> (usize, usize) {
        let held = self.cubes.iter().flat_map(|it| &it.0).map(DelayCube::bytes).sum::<usize>();
        let kinds =
            usize::from(self.delays.is_some()) + self.cubes.len() + usize::from(self.is_stratified);
        // One kind of delay is added to the sum of the others.
        let delays = 4 * dates * kinds.min(2) + 96 * usize::from(held > 0);
        if self.files().is_empty() && held == 0 {
            (0, 0)
        } else {
            (delays + 128, held + (24 << 20))
        }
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
        let classes = self.geometry.has(Quantity::LayoverShadow).then(layover_shadow_layer);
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

    /// Returns the source of the line of sight, and of its own [layers](Self::layers).
    pub fn line_of_sight_source(self: &Arc<Self>) -> Source<(LosGeometry, Layers)> {
        self.source(Self::line_of_sight)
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
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read.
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
        let has_heights =
            self.geometry.has(Quantity::Height) && (self.is_stratified || !self.cubes.is_empty());
        let heights = has_heights.then(|| reader.read(Quantity::Height, rect)).transpose()?;
        let mut corrections = Corrections {
            hidden: self.hidden(reader, rect)?,
            delays: Vec::new(),
            heights: heights
                .as_ref()
                .filter(|_| self.is_stratified)
                .map(|all| all.mapv(|it| it as f32)),
        };
        if let Some((delays, is_zenith, radians)) = &self.delays {
            let up = is_zenith.then(|| self.up(reader, rect)).transpose()?;
            let each = delays
                .rasters
                .iter()
                .map(|raster| reader.sample(raster, rect, Interpolation::Bilinear));
            corrections.delays = delay_phases(each, *radians, up)?;
        }
        if !self.cubes.is_empty() {
            let places = reader
                .places(rect)?
                .mapv(|LonLat(longitude, latitude)| Place { longitude, latitude });
            let needs_look = self.cubes.iter().any(|it| it.0[0].needs_look());
            let look = needs_look.then(|| self.look(reader, rect)).transpose()?;
            let points = GroundPoints { places, heights, look };
            for (cubes, radians) in &self.cubes {
                let each = DelayCube::sample(cubes, &points).map(Ok::<_, Error>);
                corrections.add_delays(delay_phases(each, *radians, None)?);
            }
        }
        Ok(corrections)
    }

    /// Reads the unit vectors from the ground to the sensor.
    fn look(&self, reader: &mut GeometryReader, rect: Rect) -> Result<Array2<[f64; 3]>> {
        if let Look::Heading { degrees, is_left } = self.look {
            return Ok(GroundPoints::look_from(&self.up(reader, rect)?, degrees, is_left));
        }
        let [east, north, up] =
            [Quantity::East, Quantity::North, Quantity::Up].map(|it| reader.read(it, rect));
        Ok(Zip::from(&east?)
            .and(&north?)
            .and(&up?)
            .map_collect(|&east, &north, &up| [east, north, up]))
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

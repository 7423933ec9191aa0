//! Points and boxes in degrees, and the way to a map's pixels and back.

use std::fmt;
use std::str::FromStr;

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};

use crate::prelude::*;
use crate::source::GeoGrid;
use crate::source::sampling::{Position, wrapped};

/// A point on WGS 84, in degrees. NaN is nowhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LonLat(pub f64, pub f64);

impl LonLat {
    /// Tells whether both coordinates are finite.
    pub fn is_known(self) -> bool {
        (self.0 + self.1).is_finite()
    }

    /// Returns the metres in a degree at this point, to the east and to the north.
    pub(super) fn metres_per_degree(self) -> [f64; 2] {
        let cos = |times: f64| (times * self.1.to_radians()).cos();
        [111_412.84 * cos(1.0) - 93.5 * cos(3.0), 111_132.92 - 559.82 * cos(2.0)]
    }

    /// Returns the distance in metres to a nearby point.
    pub(super) fn metres_to(self, other: Self) -> f64 {
        let [east, north] = self.metres_per_degree();
        (wrapped(other.0 - self.0) * east).hypot((other.1 - self.1) * north)
    }
}

impl From<swathflow_kernels::tops::Place> for LonLat {
    fn from(place: swathflow_kernels::tops::Place) -> Self {
        Self(place.longitude, place.latitude)
    }
}

fn degrees<const N: usize>(text: &str) -> Option<[f64; N]> {
    let all: Vec<f64> = text.split(',').map(|it| it.trim().parse().ok()).collect::<Option<_>>()?;
    let suits = all.iter().zip([360.0, 90.0].iter().cycle()).all(|(it, most)| it.abs() <= *most);
    all.try_into().ok().filter(|_| suits)
}

impl FromStr for LonLat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        degrees(text)
            .map(|[lon, lat]| Self(lon, lat))
            .ok_or("expected LON,LAT in degrees, the longitude first")
    }
}

impl fmt::Display for LonLat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = 10_f64.powi(f.precision().unwrap_or(7) as i32);
        let [lon, lat] = [wrapped(self.0), self.1].map(|it| (it * unit).round() / unit);
        write!(f, "{lon},{lat}")
    }
}

/// The ground from a south-west to a north-east corner, which may lie across the antimeridian.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bbox {
    west: f64,
    south: f64,
    /// The eastern edge, which is above `west` and may be beyond 180.
    east: f64,
    north: f64,
}

impl Bbox {
    /// Returns the smallest box around the known `points`.
    pub fn around(points: impl IntoIterator<Item = LonLat>) -> Option<Self> {
        let mut known = points.into_iter().filter(|it| it.is_known());
        let LonLat(first, lat) = known.next()?;
        let mut all = Self { west: first, south: lat, east: first, north: lat };
        for LonLat(lon, lat) in known {
            let lon = first + wrapped(lon - first);
            (all.west, all.east) = (all.west.min(lon), all.east.max(lon));
            (all.south, all.north) = (all.south.min(lat), all.north.max(lat));
        }
        Some(all)
    }

    /// Returns the centre of the box.
    pub fn centre(&self) -> LonLat {
        LonLat(wrapped((self.west + self.east) / 2.0), (self.south + self.north) / 2.0)
    }

    /// Returns the degrees of latitude and of longitude that the box spans.
    pub fn degrees(&self) -> [f64; 2] {
        [self.north - self.south, self.east - self.west]
    }

    pub(super) fn grown(&self, metres: f64) -> Self {
        let [across, up] = self.centre().metres_per_degree().map(|each| metres / each);
        let Self { west, south, east, north } = self;
        Self { west: west - across, south: south - up, east: east + across, north: north + up }
    }

    pub(super) fn contains(&self, LonLat(lon, lat): LonLat) -> bool {
        (self.south..=self.north).contains(&lat)
            && (lon - self.west).rem_euclid(360.0) <= self.east - self.west
    }

    /// Returns the ground that both boxes have, if any.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let turns = ((self.west + self.east - other.west - other.east) / 720.0).round() * 360.0;
        let widths = [self, other].map(|it| it.east - it.west);
        let (west, east) = match widths[0] + widths[1] > 360.0 {
            // They may meet at both ends, and the narrower holds both parts.
            true if widths[0] < widths[1] => (self.west, self.east),
            true => (other.west, other.east),
            false => (self.west.max(other.west + turns), self.east.min(other.east + turns)),
        };
        let (south, north) = (self.south.max(other.south), self.north.min(other.north));
        (west <= east && south <= north).then_some(Self { west, south, east, north })
    }

    /// Lists points all over the box.
    pub fn lattice(&self) -> impl Iterator<Item = LonLat> {
        const STEPS: u8 = 32;
        let along = |from: f64, to: f64| {
            (0..=STEPS).map(move |at| from + (to - from) * f64::from(at) / f64::from(STEPS))
        };
        along(self.south, self.north)
            .flat_map(move |lat| along(self.west, self.east).map(move |lon| LonLat(lon, lat)))
    }
}

impl FromStr for Bbox {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [west, south, east, north] = degrees(text).ok_or("expected W,S,E,N in degrees")?;
        // The two may count longitudes differently. A wide box that needs a turn is more likely a slip.
        let is_plain = (0.0..=360.0).contains(&(east - west));
        let east = if is_plain { east } else { east - 360.0 * ((east - west) / 360.0).floor() };
        match (south < north, west < east && (is_plain || east - west < 180.0)) {
            (true, true) => Ok(Self { west, south, east, north }),
            _ => Err(
                "expected W,S,E,N, with S below N, and W below E unless the box lies across the antimeridian",
            ),
        }
    }
}

impl fmt::Display for Bbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        LonLat(self.west, self.south).fmt(f)?;
        f.write_str(",")?;
        LonLat(self.east, self.north).fmt(f)
    }
}

/// A conversion between a map's pixels and degrees, for one thread.
pub(super) struct Projection {
    transforms: [GeoTransform; 2],
    to_degrees: CoordTransform,
    from_degrees: CoordTransform,
    /// The x of its middle and of a whole turn, if its x follows the longitude alone.
    middle: Option<(f64, f64)>,
}

impl Projection {
    pub fn of(map: &GeoGrid) -> Result<Self> {
        let made = catch_gdal_errors(|| {
            let own = map.georeferencing.spatial_ref()?;
            let mut degrees = SpatialRef::from_epsg(4326)?;
            degrees.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
            let transform = map.georeferencing.transform.ok_or("it has no geotransform")?;
            let (middle, _) =
                transform.apply(map.size.cols as f64 / 2.0, map.size.rows as f64 / 2.0);
            Ok(Self {
                transforms: [transform, crate::georeferencing::invert(transform)?],
                to_degrees: CoordTransform::new(&own, &degrees)?,
                from_degrees: CoordTransform::new(&degrees, &own)?,
                middle: map.georeferencing.whole_turn().map(|turn| (middle, turn)),
            })
        });
        made.context_in(&map.file, || {
            format!("cannot tell the longitudes and latitudes of {}", map.name)
        })
    }

    pub fn places(&self, positions: &[Position]) -> Vec<LonLat> {
        let on_map = positions.iter().map(|&[row, col]| self.transforms[0].apply(col, row));
        through(&self.to_degrees, on_map).map(|(lon, lat)| LonLat(wrapped(lon), lat)).collect()
    }

    pub fn positions(&self, places: &[LonLat]) -> Vec<Position> {
        let position = |(x, y): (f64, f64)| {
            let x = self
                .middle
                .map_or(x, |(middle, turn)| x - turn * ((x - middle) / turn + 0.5).floor());
            let (col, row) = self.transforms[1].apply(x, y);
            [row, col]
        };
        through(&self.from_degrees, places.iter().map(|it| (it.0, it.1))).map(position).collect()
    }
}

/// Transforms `points`, with NaN for those that have no place.
fn through<I: Iterator<Item = (f64, f64)>>(
    transform: &CoordTransform,
    points: I,
) -> impl Iterator<Item = (f64, f64)> + use<I> {
    let (mut xs, mut ys): (Vec<_>, Vec<_>) = points.unzip();
    // A point that has no place comes back infinite, which is no error here.
    drop(catch_gdal_errors(|| Ok(transform.transform_coords(&mut xs, &mut ys, &mut [])?)));
    xs.into_iter()
        .zip(ys)
        .map(|(x, y)| if (x + y).is_finite() { (x, y) } else { (f64::NAN, f64::NAN) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_may_lie_across_the_antimeridian_and_not_be_turned_round() {
        let [across, west] =
            ["179,0,-179,1", "-179.5,0,-170,5"].map(|it| it.parse::<Bbox>().unwrap());
        assert!(across.contains(LonLat(-179.5, 0.5)) && !across.contains(LonLat(0.0, 0.5)));
        assert_eq!(across.intersect(&west).unwrap().to_string(), "-179.5,0,-179,1");
        for wrong in ["11,0,10,1", "10,1,11,0", "0,100,1,101", "1,2,3", "nan,0,1,1"] {
            assert!(wrong.parse::<Bbox>().is_err(), "{wrong}");
        }
    }
}

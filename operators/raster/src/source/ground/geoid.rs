//! The surface that a DEM's heights count from, and its height above the ellipsoid.

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, CoordTransformOptions, SpatialRef};

use super::LonLat;
use crate::prelude::*;

const ELLIPSOIDAL: u32 = 4979;

/// A surface that heights count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VerticalDatum {
    /// The WGS 84 ellipsoid.
    Ellipsoid,
    /// The EGM96 geoid, as in SRTM and NASADEM.
    Egm96,
    /// The EGM2008 geoid, as in the Copernicus DEM.
    Egm2008,
}

/// The zero and the unit of a DEM's heights.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct HeightSystem {
    /// The datum, if it is one that the user can name.
    pub datum: Option<VerticalDatum>,
    pub name: String,
    /// The metres in one unit, if that is stated.
    pub unit: Option<f64>,
    /// The vertical coordinate system as WKT, or `None` for the ellipsoid.
    vertical: Option<String>,
}

impl HeightSystem {
    pub fn of(datum: VerticalDatum) -> Result<Self> {
        let code = match datum {
            VerticalDatum::Ellipsoid => "EPSG:4979",
            VerticalDatum::Egm96 => "EPSG:4326+5773",
            VerticalDatum::Egm2008 => "EPSG:4326+3855",
        };
        let crs = catch_gdal_errors(|| Ok(SpatialRef::from_definition(code)?)).context(|| code)?;
        Ok(Self { unit: None, ..Self::stated_by(&crs).expect("it has heights") })
    }

    /// Reads the heights' system from a DEM's `crs`, if that has one.
    pub fn stated_by(crs: &SpatialRef) -> Option<Self> {
        if !crs.is_compound() {
            let (datum, name) = (Some(VerticalDatum::Ellipsoid), "the ellipsoid".to_owned());
            return (crs.axes_count() == 3).then_some(Self {
                datum,
                name,
                unit: None,
                vertical: None,
            });
        }
        let text = |node: &str, child| crs.get_attr_value(node, child).ok().flatten();
        let name = text("VERT_DATUM", 0).filter(|name| !name.eq_ignore_ascii_case("unknown"))?;
        let known = [("EGM96", VerticalDatum::Egm96), ("EGM2008", VerticalDatum::Egm2008)];
        let datum = known.into_iter().find(|(word, _)| name.contains(word)).map(|(_, datum)| datum);
        let wkt = crs.to_wkt().ok()?;
        let vertical = wkt[wkt.find("VERT_CS[")?..].to_owned();
        Some(Self {
            datum,
            name,
            unit: text("VERT_CS|UNIT", 1)?.parse().ok(),
            vertical: Some(vertical),
        })
    }

    /// Prepares to find the height of this system's zero above the ellipsoid, unless it is the ellipsoid.
    pub fn geoid(&self) -> Result<Option<Geoid>> {
        let Some(vertical) = &self.vertical else { return Ok(None) };
        let transform = catch_gdal_errors(|| {
            let degrees = SpatialRef::from_epsg(4326)?.to_wkt()?;
            // The vertical part was cut from a compound system's text, and still has that one's end.
            let end = closing_bracket(vertical).ok_or("its vertical system cannot be read")?;
            let own = SpatialRef::from_wkt(&format!(
                "COMPD_CS[\"heights\",{degrees},{}]",
                &vertical[..=end]
            ))?;
            let [mut own, mut ellipsoidal] = [own, SpatialRef::from_epsg(ELLIPSOIDAL)?];
            own.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
            ellipsoidal.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
            // Without its grid, PROJ would leave the heights as they are.
            let mut options = CoordTransformOptions::new()?;
            options.set_ballpark_allowed(false)?;
            Ok(CoordTransform::new_with_options(&own, &ellipsoidal, &options)?)
        });
        Ok(Some(Geoid {
            transform: transform.map_err(|_| self.lacks_grid())?,
            lacks_grid: self.lacks_grid(),
        }))
    }

    fn lacks_grid(&self) -> Error {
        let grid = match self.datum {
            Some(VerticalDatum::Egm96) => "us_nga_egm96_15.tif (Debian's proj-data has it)",
            Some(VerticalDatum::Egm2008) => "us_nga_egm08_25.tif",
            _ => "it",
        };
        Error::failed(format!(
            "PROJ has no grid of the {} here, so heights cannot be put above the ellipsoid; get {grid} with `projsync` or from cdn.proj.org, into the folder that PROJ_DATA names",
            self.name
        ))
    }
}

/// Finds the bracket that closes the first one in `text`.
fn closing_bracket(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        byte == b']' && depth == 0
    })
}

/// A geoid's grid, for one thread.
pub(super) struct Geoid {
    transform: CoordTransform,
    lacks_grid: Error,
}

impl Geoid {
    /// Returns the geoid's height above the ellipsoid at `places`, in metres.
    pub fn undulations(&self, places: &[LonLat]) -> Result<Vec<f64>> {
        let (mut xs, mut ys): (Vec<_>, Vec<_>) = places.iter().map(|it| (it.0, it.1)).unzip();
        let mut heights = vec![0.0; places.len()];
        let moved = catch_gdal_errors(|| {
            Ok(self.transform.transform_coords(&mut xs, &mut ys, &mut heights)?)
        });
        let is_found = moved.is_ok() && heights.iter().all(|height| height.is_normal());
        if is_found || places.is_empty() { Ok(heights) } else { Err(self.lacks_grid.clone()) }
    }
}

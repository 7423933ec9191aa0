//! The pass that resamples layers to a map. Each block is looked up once, for all of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use swathflow_formats::tags::REFERENCE_PIXEL;
use swathflow_raster::output::{Destination, Layer, Rasters};
use swathflow_raster::source::{GeoGrid, Geometry, Interpolation, Lookup, Plane};
use swathflow_tiles::{Rect, Result, Shape};

use super::styles;
use crate::blockwise::{Blockwise, Put};
use crate::{Contents, Output, Resources, Run};

pub struct Geocoding {
    geometry: Geometry,
    pub map: GeoGrid,
    pass: Blockwise,
}

impl Geocoding {
    /// For `layers` on the frame of `geometry`, which all get `tags`.
    pub fn plan(
        geometry: Geometry,
        map: GeoGrid,
        layers: Vec<Layer>,
        tags: Vec<(String, String)>,
        destination: Destination,
        resources: &Resources,
    ) -> Result<(Self, Output)> {
        let contents = for_a_gis(&map, layers, tags);
        let output = Output { destination, contents };
        let pass = Blockwise::plan(&output.rasters()[0], Lookup::BYTES, resources)?;
        Ok((Self { geometry, map, pass }, output))
    }

    pub fn memory(&self, resources: &Resources) -> usize {
        self.pass.footprint.total(resources)
    }

    pub fn facts(&self) -> BTreeMap<String, Value> {
        [("crs".to_owned(), self.map.georeferencing.crs_name.clone().into())].into()
    }

    /// The map's pixel at one of the image's.
    pub fn on_map(&self, pixel: (usize, usize)) -> Result<Option<(usize, usize)>> {
        let places = Vec::from_iter(self.geometry.place_of(pixel)?);
        let found = self.geometry.reader().positions_on(&self.map, &places)?.pop();
        let found = found
            .filter(|it| it[0].min(it[1]) >= 0.0)
            .map(|[row, col]| (row as usize, col as usize));
        Ok(found.filter(|&(row, col)| Rect::whole(self.map.size).contains(row, col)))
    }

    /// Fills `output` from a plane for each of its layers, whose motion is relative to any `reference` pixel.
    pub fn run(
        &self,
        run: &mut Run,
        output: usize,
        planes: Vec<Plane>,
        reference: Option<(usize, usize)>,
    ) -> Result<()> {
        run.tags.retain(|it| it.0 != REFERENCE_PIXEL);
        if let Some((row, col)) = reference.map(|it| self.on_map(it)).transpose()?.flatten() {
            run.tag(REFERENCE_PIXEL, format!("{row},{col}"));
        }
        let between = |layer: &Layer| {
            if layer.is_continuous() { Interpolation::Bilinear } else { Interpolation::Nearest }
        };
        let planes = Arc::<[_]>::from_iter(
            planes.into_iter().zip(run.outputs[output].rasters()[0].layers.iter().map(between)),
        );
        let (geometry, map) = (self.geometry.clone(), self.map.clone());
        self.pass.run(run, output, "geocoding", move || {
            let (mut lookup, planes) = (Lookup::new(&geometry, &map)?, Arc::clone(&planes));
            Ok(move |rect: Rect, put: Put| {
                let (positions, mut each) = (lookup.positions(rect)?, planes.iter().enumerate());
                each.try_for_each(|(layer, (plane, between))| {
                    put(layer, plane.at(&positions, rect.shape(), *between)?)
                })
            })
        })?;
        styles::attach(run, output)
    }
}

/// `layers` on `map`, with overviews, statistics and the names of their [styles].
pub fn for_a_gis(map: &GeoGrid, mut layers: Vec<Layer>, tags: Vec<(String, String)>) -> Contents {
    layers.iter_mut().for_each(|layer| layer.has_overviews = !layer.sample_type.is_complex());
    let styles = layers.iter().filter_map(styles::name_for).collect();
    let georeferencing = map.georeferencing.clone();
    Contents::Annotated(
        Rasters { size: map.size, block: Shape::square(256), georeferencing, tags, layers },
        styles,
    )
}

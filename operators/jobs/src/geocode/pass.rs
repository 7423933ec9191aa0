//! The pass that resamples layers to a map.

use std::collections::BTreeMap;

use serde_json::Value;
use swathflow_formats::tags::REFERENCE_PIXEL;
use swathflow_raster::output::LayerPass;
use swathflow_raster::source::{GeoGrid, Geometry, Interpolation, Lookup, Plane};

use super::styles;
use crate::prelude::*;

/// The plan for resampling layers from one grid to a map.
pub struct Geocoding {
    geometry: Geometry,
    pub map: GeoGrid,
    pass: LayerPass,
}

impl Geocoding {
    /// Plans the output with `layers`, which lie on the grid of `geometry` and all get `tags`.
    pub fn plan(
        geometry: Geometry,
        map: GeoGrid,
        layers: Vec<Layer>,
        tags: Vec<(String, String)>,
        destination: Destination,
        resources: &Resources,
    ) -> Result<(Self, Output)> {
        let (pass, contents) = plan_map(&map, layers, tags, resources)?;
        Ok((Self { geometry, map, pass }, Output { destination, contents }))
    }

    pub fn memory(&self) -> usize {
        self.pass.memory
    }

    pub fn facts(&self) -> BTreeMap<String, Value> {
        [("crs".to_owned(), self.map.georeferencing.crs_name.clone().into())].into()
    }

    /// Finds the map's pixel at one of the layers' pixels.
    pub fn on_map(&self, pixel: (usize, usize)) -> Result<Option<(usize, usize)>> {
        self.geometry.pixel_on(&self.map, pixel)
    }

    /// Fills `output` from a plane for each of its layers, whose motion is relative to any `reference` pixel.
    pub fn run(
        &self,
        run: &mut Run,
        output: usize,
        planes: Vec<Plane>,
        reference: Option<(usize, usize)>,
    ) -> Result<()> {
        run.tags.retain(|(key, _)| key != REFERENCE_PIXEL);
        if let Some((row, col)) = reference.map(|pixel| self.on_map(pixel)).transpose()?.flatten() {
            run.tag(REFERENCE_PIXEL, format!("{row},{col}"));
        }
        let methods = run.outputs[output].rasters()[0].layers.iter().map(|layer| {
            if layer.is_continuous() { Interpolation::Bilinear } else { Interpolation::Nearest }
        });
        let source = self.geometry.geocoded(&self.map, planes.into_iter().zip(methods).collect());
        let sink = run.sink(output)?;
        self.pass.run(run, "geocoding", source, sink)?;
        styles::attach(run, output)
    }
}

/// Describes `layers` on `map`, with overviews, statistics and [styles], and plans the pass that fills them.
pub fn plan_map(
    map: &GeoGrid,
    mut layers: Vec<Layer>,
    tags: Vec<(String, String)>,
    resources: &Resources,
) -> Result<(LayerPass, Contents)> {
    layers.iter_mut().for_each(|layer| layer.has_overviews = !layer.sample_type.is_complex());
    let georeferencing = map.georeferencing.clone();
    let mut rasters =
        Rasters { size: map.size, block: Shape::square(256), georeferencing, tags, layers };
    let pass = LayerPass::plan(&mut rasters, Lookup::BYTES, &resources.budget())?;
    let styles = styles::names(&rasters);
    Ok((pass, Contents::Annotated(rasters, styles)))
}

//! The `geo/` folder of a result that has geometry.

use std::path::{Path, PathBuf};

use swathflow_formats::GEO;
use swathflow_raster::output::{Destination, Layer, Rasters};
use swathflow_raster::source::Plane;
use swathflow_tiles::Result;

use super::Model;
use crate::geocode::{Geocoding, is_mapped};
use crate::{Output, Resources, Run};

/// Its place among the step's outputs.
pub const MAP: usize = 1;

/// For the `rasters` of the result in `folder`, and `more` layers that are made elsewhere.
pub fn plan(
    model: &Model,
    folder: &Path,
    rasters: &Rasters,
    more: Vec<Layer>,
    resources: &Resources,
) -> Result<Option<(Geocoding, Output)>> {
    let (geometry, map) = (&model.ground.geometry, &model.options.map);
    if map.crs.is_some() || map.spacing.is_some() {
        geometry.check_placed("a map")?;
    } else if geometry.files().is_empty() || !geometry.is_placed() {
        return Ok(None);
    }
    let layers =
        rasters.layers.iter().filter(|it| is_mapped(&it.name)).cloned().chain(more).collect();
    let (frame, destination) =
        (geometry.map(map.crs.as_deref(), map.spacing)?, Destination::Folder(folder.join(GEO)));
    Geocoding::plan(geometry.clone(), frame, layers, rasters.tags.clone(), destination, resources)
        .map(Some)
}

/// Fills it from the finished layers and the files `more`, or removes one that an earlier run has left.
pub fn run(
    geocoding: Option<&Geocoding>,
    run: &mut Run,
    reference: (usize, usize),
    more: &[(&str, PathBuf)],
) -> Result<()> {
    let Some(geocoding) = geocoding else {
        let folder = Destination::Folder(run.outputs[0].destination.folder().join(GEO));
        return run.cluster.share(|| folder.withdraw(&run.summary.command));
    };
    let own =
        run.outputs[0].rasters()[0].layers.iter().enumerate().filter(|it| is_mapped(&it.1.name));
    let files =
        own.map(|(layer, _)| run.read_back(0, layer)).chain(more.iter().map(|it| Ok(it.1.clone())));
    let planes = files.map(|file| Plane::open(&file?)).collect::<Result<_>>()?;
    geocoding.run(run, MAP, planes, Some(reference))
}

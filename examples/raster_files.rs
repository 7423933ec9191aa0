//! Reads a raster with GDAL, segments it on four threads, and writes the labels as a GeoTIFF on its grid.
//!
//! `cargo run --release --example raster_files -- IMAGE LABELS.tif`. It is the one example that needs GDAL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use swathflow::prelude::*;
use swathflow::raster::output::{
    Contents, Finishing, Layer, Manifest, Output, Rasters, Transaction, raster_name,
};
use swathflow::raster::source::{Scene, SceneReader, Selection};
use swathflow::runner::{Cluster, Config, Start, Timeouts};

const WORKERS: usize = 4;

fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from))[..] {
        [image, labels] => segment_file(image, labels),
        _ => Err(Error::usage("give an image, and a GeoTIFF to write")),
    }
}

pub(crate) fn segment_file(image: &Path, labels: &Path) -> Result<()> {
    let scene = Arc::new(Scene::open(&[image.to_owned()], &Selection::default())?);
    let layer = Layer::new::<u32>(raster_name(labels)?, "superpixel labels").holding(LABELS);
    let rasters = Rasters {
        size: scene.extent.size(),
        block: Shape::square(256),
        georeferencing: scene.frame.georeferencing.clone(),
        tags: Vec::new(),
        layers: vec![layer],
    };
    // The file is written in a hidden folder beside `labels`, and appears only when it is whole.
    let output = Output::file(labels, Contents::Rasters(rasters.clone()));
    let manifest = Manifest::new("raster_files", Default::default(), &scene.files());
    let examine = || output.destination.examine(&manifest, &output.names(), false);
    let config = Config { workers: WORKERS, start: Start::Alone, timeouts: Timeouts::DEFAULT };
    let cluster = Cluster::join(&config, &Status::default())?;
    let begun = Transaction::begin(&cluster, std::slice::from_ref(&output), None, examine)?;
    let Some(transaction) = begun else { return Ok(()) };
    let grid = rasters.blocks();
    let sink = transaction.stagings()[0].begin(&cluster, vec![Arc::new(rasters)])?;

    let source = SceneReader::source(&scene, SceneReader::read);
    run_locally(WORKERS, move |scope, status| {
        let labels = read_tiles(scope, &grid, &Flow::new(&grid, status), status, source.reader())
            .segment_image(&grid, scene.bands.len(), &Parameters::default(), status)
            .map(|tile| Layers::of(LABELS, tile));
        sink.write(labels, &grid, status)
    })?;
    transaction.commit(&cluster, &manifest, Finishing::default())
}

//! The pass over labels and rasters that `segment`'s further outputs and `features` share.

mod columns;
mod preview;
mod reading;
mod records;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use swathflow_kernels::InstructionSet;
use swathflow_raster::output::{Layer, MAX_FEATURE_COLUMNS, Rasters};
use swathflow_raster::source::{Extent, Labels, Scene, SceneReader};
use swathflow_slic::regions::{Completion, DescribeRegions, Description, PaintMeans, Wanted};
use swathflow_tiles::{Context, FlowControl, Fork, Rect, Result, Shape, Window, Work, bail};
use timely::dataflow::operators::Exchange;

use super::budget::slack;
use super::segment::BLOCK;
use super::step::{file_name, raster_name};
use super::{Contents, Output, Resources, Run};
pub(super) use columns::Columns;
use preview::Preview;
pub(super) use reading::{Demand, Reading};
use records::{Format, Writers};

/// SQLite's pages and index, and one bucket of a table as it is sorted.
const WRITER_BYTES: usize = 96 << 20;

/// What to plan for, with labels that are not our own.
const USUAL_STEP: usize = 8;

/// What to write.
#[derive(Clone, Debug, Default)]
pub(super) struct Products {
    pub mean: Option<PathBuf>,
    pub table: Option<PathBuf>,
    pub polygons: Option<PathBuf>,
    pub adjacency: Option<PathBuf>,
    pub preview: Option<PathBuf>,
    /// The step that the labels were made with, if they are our own.
    pub step: Option<usize>,
}

impl Products {
    pub fn any(&self) -> bool {
        [&self.mean, &self.table, &self.polygons, &self.adjacency, &self.preview]
            .iter()
            .any(|path| path.is_some())
    }
}

/// Where each product is among the step's outputs.
#[derive(Clone, Copy)]
struct Places {
    mean: Option<usize>,
    table: Option<usize>,
    polygons: Option<usize>,
    adjacency: Option<usize>,
    preview: Option<usize>,
}

pub(super) struct RegionPass {
    scene: Arc<Scene>,
    format: Format,
    places: Places,
    preview: Option<Preview>,
    reading: Reading,
    simd: InstructionSet,
    peers: usize,
}

impl RegionPass {
    /// Adds its files to `outputs`, and leaves `reserved` bytes of the budget alone.
    pub fn plan(
        products: &Products,
        columns: Columns,
        scene: &Arc<Scene>,
        labels: &Extent,
        reserved: usize,
        resources: &Resources,
        outputs: &mut Vec<Output>,
    ) -> Result<Self> {
        let (size, bands) = (labels.size(), scene.bands.len());
        if products.polygons.is_some() && columns.names().len() > MAX_FEATURE_COLUMNS {
            bail!(
                "{bands} bands need more than the {MAX_FEATURE_COLUMNS} columns that a GeoPackage can have; write a CSV table"
            );
        }
        let mut add = |path: &Option<PathBuf>, extension: &str| {
            let Some(path) = path else { return Ok(None) };
            let contents = match extension {
                "tif" => Contents::Rasters(means(scene, raster_name(path)?)),
                _ => file_name(path, extension).map(|_| Contents::Other)?,
            };
            outputs.push(Output::file(path, contents));
            Ok::<_, swathflow_tiles::Error>(Some(outputs.len() - 1))
        };
        let places = Places {
            mean: add(&products.mean, "tif")?,
            table: add(&products.table, "csv")?,
            polygons: add(&products.polygons, "gpkg")?,
            adjacency: add(&products.adjacency, "csv")?,
            preview: add(&products.preview, "png")?,
        };
        let step = products.step.unwrap_or(USUAL_STEP);
        let preview =
            places.preview.map(|_| Preview::new(size, step, bands >= 3 && scene.white() == 255.0));
        let has_writers = places.table.or(places.polygons).or(places.adjacency).is_some();
        let demand = Demand {
            halo: preview.map_or(0, |preview| preview.halo()),
            held: (
                places.mean.map_or(0, |_| 4 + 3 * bands),
                BLOCK.rows + swathflow_slic::largest_extent(step),
            ),
            segment_area: step * step,
            // A block of means, as tiles, laid out and compressed.
            working: places.mean.map_or(0, |_| 3 * BLOCK.area() * bands * size_of::<f32>()),
            fixed: reserved
                + preview.map_or(0, |preview| preview.bytes())
                + if has_writers { WRITER_BYTES.min(size.area() * 8) } else { 0 },
        };
        let reading = Reading::plan(scene, labels, &demand, "describing the segments", resources)?;
        let format = Format { columns, places, multi: products.step.is_none(), label_shift: 0 };
        Ok(Self {
            scene: Arc::clone(scene),
            format,
            places,
            preview,
            reading,
            simd: resources.simd,
            peers: resources.peers(),
        })
    }

    pub fn memory(&self) -> usize {
        self.reading.memory
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    pub fn warnings(&self) -> Vec<String> {
        let placed = &self.scene.frame.georeferencing;
        let unplaced =
            self.places.polygons.is_some() && placed.transform.is_none() && !placed.gcps.is_empty();
        let warnings = [
            (
                unplaced,
                "the image has only ground control points, so the polygons are in pixels; warp it first to get them on the map",
            ),
            (
                self.preview.is_some_and(|preview| !preview.shows_borders),
                "the segments are too small to draw at the preview's scale; --crop shows a part",
            ),
        ];
        warnings
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, warning)| warning.to_owned())
            .collect()
    }

    /// Returns the number of segments. None of them spans more than `extent` rows, if means are painted.
    pub fn run(
        self,
        run: &mut Run,
        labels: Arc<Labels>,
        completion: Completion,
        extent: usize,
    ) -> Result<u64> {
        const DESCRIBED: &str = "regions described";
        let Self { scene, mut format, places, preview, reading, simd, peers } = self;
        format.label_shift = labels.shift();
        let writers = Arc::new(Mutex::new(Some(Writers::create(run, &format, &scene)?)));
        let means =
            places.mean.map(|output| run.open(output, &reading.tiles)).transpose()?.map(|sink| {
                let needs = |rect| Rect {
                    right: reading.tiles.size().cols,
                    ..reading.tiles.cover(rect).grow(Shape::square(extent))
                };
                (
                    Window::new(
                        &reading.tiles,
                        &sink.blocks,
                        slack(&sink.blocks, &reading.tiles, peers),
                        needs,
                    ),
                    sink,
                )
            });
        let wanted = Wanted {
            shape: format.columns.has_shape,
            neighbours: places.adjacency.is_some(),
            outline: places.polygons.is_some(),
        };
        let (settings, shared) = (
            Description { grid: reading.tiles.clone(), wanted, completion, simd },
            Arc::clone(&writers),
        );

        let finished = run.dataflow("describing", reading.cache, move |scope, status| {
            let (mut reader, columns) = (SceneReader::new(&scene), format.columns.clone());
            let read = move |rect| {
                let mut bands = reader.read_bands(rect)?;
                columns.derive(&mut bands);
                Ok(bands)
            };
            let (tiles, gates) = reading.labelled_tiles(scope, &labels, read, status);
            let (tiles, samples) = tiles.fork(move |tile| {
                let sample = preview.and_then(|preview| preview.sample(&tile));
                (Some(tile), sample)
            });
            let (tiles, to_paint) = tiles.fork(move |tile| {
                let labels = places.mean.map(|_| tile.0.clone());
                (Some(tile), labels)
            });
            let (format, totals, writers) = (format.clone(), status.clone(), Arc::clone(&shared));
            let formatted = tiles.describe_regions(&settings, status).work(
                "Format",
                status,
                move |mut described| {
                    totals.count(DESCRIBED, described.regions.len() as u64);
                    Ok((format.records(&mut described), described.regions))
                },
            );
            let (records, regions) = formatted.fork(move |(records, regions)| {
                (Some(records), regions.into_iter().filter(move |_| places.mean.is_some()))
            });
            gates.report(records.exchange(|_| 0).work("Write", status, move |records| {
                writers
                    .lock()
                    .expect("no worker panicked")
                    .as_mut()
                    .map_or(Ok(records.tile), |writers| writers.append(&records))
            }));
            if let Some((window, sink)) = &means {
                let painted =
                    to_paint.paint_means(regions, &settings.grid, scene.bands.len(), status);
                sink.write(painted, status).report(&gates.describing.0, window, 1);
            }
            samples.exchange(|_| 0)
        })?;

        writers.lock().expect("no worker panicked").take().map_or(Ok(()), Writers::finish)?;
        if let Some(preview) = preview {
            run.create(places.preview, |path, shown| {
                preview
                    .write(&finished.records, path)
                    .context(|| format!("cannot write {}", shown.display()))
            })?;
        }
        Ok(finished.totals[DESCRIBED])
    }
}

fn means(scene: &Scene, name: &str) -> Rasters {
    let band_names = scene.bands.iter().map(|band| band.name.clone()).collect();
    let layer = Layer {
        bands: scene.bands.len(),
        band_names,
        ..Layer::new::<f32>(name, "each segment's mean, in the input's units")
    };
    let georeferencing = scene.frame.georeferencing.cropped(scene.extent.crop);
    Rasters {
        size: scene.extent.size(),
        block: BLOCK,
        georeferencing,
        tags: Vec::new(),
        layers: vec![layer],
    }
}

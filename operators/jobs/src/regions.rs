//! The files that `segment` and `features` make of labels: means, tables, polygons and a preview.

use swathflow_raster::output::{SegmentFile, SegmentFiles, SegmentFormat, SegmentRow};
use swathflow_raster::source::{Labels, Scene, SceneReader};
use swathflow_report::SegmentPreview;
use swathflow_slic::regions::{self, Attributes, PixelGeometry, Region, RegionProperties};
use swathflow_slic::{BLOCK, ImageSource, MEANS, RegionPass, RegionRequest};
use swathflow_tiles::GeoTransform;
use timely::dataflow::operators::Exchange;

use crate::prelude::*;

/// The width of segment to plan for, with labels from elsewhere.
const USUAL_STEP: usize = 8;

/// The files that are written beside the labels.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "More outputs")]
pub struct Extras {
    /// A Float32 GeoTIFF with each segment in its mean colour
    #[arg(long, value_name = "FILE")]
    pub mean: Option<PathBuf>,
    /// A row for each segment: label, pixels, and each band's mean, std, min and max
    #[arg(long, value_name = "FILE.csv")]
    pub table: Option<PathBuf>,
    /// A polygon for each segment, with the table's columns: a GeoPackage, or FlatGeobuf, which is faster to write
    #[arg(long, value_name = "FILE.gpkg|FILE.fgb")]
    pub polygons: Option<PathBuf>,
    /// A picture of the segments' borders over the image, up to 2048 pixels a side
    #[arg(long, value_name = "FILE.png")]
    pub preview: Option<PathBuf>,
}

/// Returns `scene` as the source of a pass.
pub(crate) fn image_source(scene: &Arc<Scene>) -> ImageSource {
    let measured = Arc::clone(scene);
    ImageSource {
        tiles: SceneReader::source(scene, SceneReader::read),
        extent: scene.extent,
        bands: scene.bands.len(),
        bytes_per_pixel: scene.bytes_per_pixel(),
        white: if scene.bands.is_empty() { 1.0 } else { scene.white() },
        is_mixed: scene.is_mixed(),
        reading_bytes: Arc::new(move |area| measured.reading_bytes(area)),
    }
}

/// Describes one raster on the grid of `scene`.
pub(crate) fn raster_over(scene: &Scene, layer: Layer) -> Rasters {
    let georeferencing = scene.frame.georeferencing.cropped(scene.extent.crop);
    let size = scene.extent.size();
    Rasters { size, block: BLOCK, georeferencing, tags: Vec::new(), layers: vec![layer] }
}

/// Returns the columns for the statistics of each band of `scene`.
pub(crate) fn band_attributes(scene: &Scene) -> Attributes {
    let placed = scene.frame.georeferencing.cropped(scene.extent.crop);
    let transform = placed.transform.unwrap_or(GeoTransform::IDENTITY);
    let geometry = PixelGeometry { transform, ellipsoid: placed.transform.and(placed.ellipsoid()) };
    let bands = scene.bands.iter().map(|band| band.name.clone()).collect();
    Attributes { geometry, has_shape: false, bands, indices: Vec::new() }
}

/// The files to make, and what they are made from.
pub(crate) struct RegionFiles {
    pub extras: Extras,
    pub adjacency: Option<PathBuf>,
    pub scene: Arc<Scene>,
    pub attributes: Attributes,
    /// The step of the labels, if `segment` makes them. Other labels may be in several places.
    pub step: Option<usize>,
}

/// The plan of the pass that writes [`RegionFiles`].
pub(crate) struct RegionOutputs {
    pub pass: RegionPass,
    pub warnings: Vec<String>,
    files: RegionFiles,
    /// The indices of the means and of the preview among the step's outputs.
    places: [Option<usize>; 2],
    /// The index of each table and of the polygons, with its format and the process that writes it.
    vectors: Vec<(usize, SegmentFormat, usize)>,
    preview: Option<SegmentPreview>,
}

impl RegionFiles {
    /// Adds the files to `outputs`, and leaves `reserved` bytes of the budget alone.
    pub fn plan(
        self,
        labels: &Extent,
        reserved: usize,
        resources: &Resources,
        outputs: &mut Vec<Output>,
    ) -> Result<RegionOutputs> {
        let Self { extras, adjacency, scene, attributes, step } = &self;
        let Extras { mean, table, polygons, preview } = extras;
        let (image, size) = (image_source(scene), labels.size());
        let bands = image.bands;
        let mut add = |path: &Path, contents| {
            outputs.push(Output::file(path, contents));
            outputs.len() - 1
        };
        let mut places = [None; 2];
        if let Some(path) = mean {
            let description = "each segment's mean, in the input's units";
            let layer = Layer::new::<f32>(raster_name(path)?, description).holding(MEANS);
            let layer = Layer { bands, band_names: attributes.bands.clone(), ..layer };
            places[0] = Some(add(path, Contents::Rasters(raster_over(scene, layer))));
        }
        let mut vectors = Vec::new();
        let formats = [SegmentFormat::Table, polygon_format(polygons)?, SegmentFormat::Adjacency];
        for (path, format) in [table, polygons, adjacency].into_iter().zip(formats) {
            let Some(path) = path else { continue };
            file_name(path, format.extension())?;
            format.check_columns(&attributes.names(), bands)?;
            vectors.push((add(path, Contents::Other), format, vectors.len() % resources.processes));
        }
        if let Some(path) = preview {
            file_name(path, "png")?;
            places[1] = Some(add(path, Contents::Other));
        }
        let step = step.unwrap_or(USUAL_STEP);
        let is_rgb8 = bands >= 3 && image.white == 255.0;
        let preview = preview.as_ref().map(|_| SegmentPreview::new(size, step, is_rgb8));
        let (neighbours, outline) = (adjacency.is_some(), polygons.is_some());
        let request = RegionRequest {
            stage: "describing",
            properties: RegionProperties { shape: attributes.has_shape, neighbours, outline },
            step,
            halo: preview.map_or(0, |preview| preview.halo()),
            paints_means: mean.is_some(),
            reserved: reserved
                + preview.map_or(0, |preview| preview.bytes())
                + if vectors.is_empty() { 0 } else { SegmentFiles::bytes(size, resources.workers) },
        };
        let mut pass = RegionPass::plan(&image, labels, &request, &resources.budget())?;
        pass.settings.simd = resources.simd;

        let placed = &scene.frame.georeferencing;
        let unplaced = (outline && placed.transform.is_none() && !placed.gcps.is_empty()).then_some(
            "the image has only ground control points, so the polygons are in pixels; warp it first to get them on the map",
        );
        let too_fine = preview.is_some_and(|preview| !preview.shows_borders).then_some(
            "the segments are too small to draw at the preview's scale; --crop shows a part",
        );
        let warnings = unplaced.into_iter().chain(too_fine).map(String::from).collect();
        Ok(RegionOutputs { pass, warnings, files: self, places, vectors, preview })
    }
}

/// Returns the format that the extension of `polygons` names. Without one it is a GeoPackage.
fn polygon_format(polygons: &Option<PathBuf>) -> Result<SegmentFormat> {
    let Some(path) = polygons.as_ref().filter(|path| path.extension().is_some()) else {
        return Ok(SegmentFormat::GeoPackage);
    };
    SegmentFormat::of_polygons(path).ok_or_else(|| {
        Error::usage(format!("{} must name a file that ends in .gpkg or .fgb", path.display()))
    })
}

impl RegionOutputs {
    /// Shares the pass among processes of these relative `speeds`. One that writes a file gets less of it.
    pub fn share(&mut self, mut speeds: Vec<f64>, budget: &Budget) {
        for &(_, format, process) in &self.vectors {
            let cores = (format.serial_share() * budget.peers() as f64).min(1.0);
            speeds[process] *= 1.0 - cores / budget.workers as f64;
        }
        self.pass.share(&speeds);
    }

    /// Writes the files of `count` segments. For means, none may span over `extent` rows.
    pub fn write(self, run: &mut Run, labels: &Labels, count: u64, extent: usize) -> Result<()> {
        let Self { pass, files: RegionFiles { scene, attributes, step, .. }, preview, .. } = self;
        let [mean, picture] = self.places;
        let cluster = run.cluster;
        let files = self.vectors.iter().map(|&(output, format, process)| {
            let shown = run.outputs[output].destination.path().to_owned();
            let path = (process == cluster.process()).then(|| run.stagings[output].other_file());
            let staged = path.transpose()?.map(|path| (path, shown));
            Ok(SegmentFile { format, worker: process * cluster.workers(), staged })
        });
        // The parts lie beside the largest file.
        let largest = self
            .vectors
            .iter()
            .max_by(|one, other| one.1.serial_share().total_cmp(&other.1.serial_share()));
        let files = SegmentFiles {
            files: &files.collect::<Result<Vec<_>>>()?,
            count,
            shift: labels.shift(),
            columns: &attributes.names(),
            multi: step.is_none(),
            placed: &scene.frame.georeferencing.cropped(scene.extent.crop),
            tags: &run.tags.clone(),
            scratch: run.stagings[largest.map_or(0, |&(output, ..)| output)].scratch(),
        };
        let means = mean.map(|output| run.sink(output)).transpose()?.zip(Some(extent));
        let bands = SceneReader::source(&scene, SceneReader::read_bands);
        let sources = (labels.source(), regions::with_indices(&bands, &attributes.indices));
        let (attributes, shift) = (Arc::new(attributes), labels.shift());
        let (_, samples) = files.write(cluster.status(), |sink| {
            pass.run(run, sources, means, move |tiles, batches, status| {
                let attributes = Arc::clone(&attributes);
                let row = move |(region, _)| row(&attributes, shift, region);
                let rows = batches
                    .map(move |batch| (batch.tile, batch.regions.into_iter().map(row.clone())));
                let samples =
                    tiles.flat_map(move |(labels, bands)| preview?.sample(&labels, &bands));
                (sink.write(rows, status), samples.exchange(|_| 0))
            })
        })?;
        run.create(picture, |path, shown| {
            let written = preview.map_or(Ok(()), |preview| preview.write(&samples, path));
            written.context(|| format!("cannot write {}", shown.display()))
        })?;
        Ok(())
    }
}

/// Describes `region`, whose label was read `shift` higher than it is stored.
fn row(attributes: &Attributes, shift: u32, region: Region) -> SegmentRow {
    let higher = region.neighbours.iter().filter(|(other, _)| *other > region.label);
    let borders =
        higher.map(|&(other, edges)| (other - shift, attributes.geometry.length(&region, edges)));
    SegmentRow {
        label: region.label - shift,
        pixels: region.pixels,
        values: attributes.values(&region),
        borders: borders.collect(),
        polygons: regions::outline(region.runs),
    }
}

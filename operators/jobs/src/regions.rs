//! The files that `segment` and `features` make of labels: means, tables, polygons and a preview.

use swathflow_raster::output::{SegmentRow, SegmentSink};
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
    /// A polygon for each segment, with the table's columns
    #[arg(long, value_name = "FILE.gpkg")]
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
    /// The indices of the means, table, polygons, adjacency and preview among the step's outputs.
    places: [Option<usize>; 5],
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
        polygons.iter().try_for_each(|_| SegmentSink::check_columns(&attributes.names(), bands))?;
        let paths = [mean, table, polygons, adjacency, preview];
        let extensions = ["tif", "csv", "gpkg", "csv", "png"];
        let mut places = [None; 5];
        for ((place, path), extension) in places.iter_mut().zip(paths).zip(extensions) {
            let Some(path) = path else { continue };
            let contents = if extension == "tif" {
                let description = "each segment's mean, in the input's units";
                let layer = Layer::new::<f32>(raster_name(path)?, description).holding(MEANS);
                let band_names = attributes.bands.clone();
                Contents::Rasters(raster_over(scene, Layer { bands, band_names, ..layer }))
            } else {
                file_name(path, extension).map(|_| Contents::Other)?
            };
            *place = Some(outputs.len());
            outputs.push(Output::file(path, contents));
        }
        let step = step.unwrap_or(USUAL_STEP);
        let is_rgb8 = bands >= 3 && image.white == 255.0;
        let preview = preview.as_ref().map(|_| SegmentPreview::new(size, step, is_rgb8));
        let has_writers = table.is_some() || polygons.is_some() || adjacency.is_some();
        let (neighbours, outline) = (adjacency.is_some(), polygons.is_some());
        let request = RegionRequest {
            stage: "describing",
            properties: RegionProperties { shape: attributes.has_shape, neighbours, outline },
            step,
            halo: preview.map_or(0, |preview| preview.halo()),
            paints_means: mean.is_some(),
            reserved: reserved
                + preview.map_or(0, |preview| preview.bytes())
                + if has_writers { SegmentSink::BYTES.min(size.area() * 8) } else { 0 },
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
        Ok(RegionOutputs { pass, warnings, files: self, places, preview })
    }
}

impl RegionOutputs {
    /// Writes the files, and returns the number of segments. For means, none may span over `extent` rows.
    pub fn write(self, run: &mut Run, labels: &Labels, extent: usize) -> Result<u64> {
        let Self { pass, files: RegionFiles { scene, attributes, step, .. }, preview, .. } = self;
        let [mean, table, polygons, adjacency, picture] = self.places;
        let staged = |output| run.create(output, |path, shown| Ok((path.into(), shown.into())));
        let staged = [staged(table)?, staged(adjacency)?, staged(polygons)?];
        let placed = scene.frame.georeferencing.cropped(scene.extent.crop);
        let (names, multi) = (attributes.names(), step.is_none());
        let sink = SegmentSink::create(staged, table.is_some(), multi, &names, &placed, &run.tags)?;
        let means = mean.map(|output| run.sink(output)).transpose()?;
        let bands = SceneReader::source(&scene, SceneReader::read_bands);
        let sources = (labels.source(), regions::with_indices(&bands, &attributes.indices));
        let (attributes, shift, writer) = (Arc::new(attributes), labels.shift(), sink.clone());
        let means = means.zip(Some(extent));
        let (count, samples) = pass.run(run, sources, means, move |tiles, batches, status| {
            let attributes = Arc::clone(&attributes);
            let row = move |(region, _)| row(&attributes, shift, region);
            let rows =
                batches.map(move |batch| (batch.tile, batch.regions.into_iter().map(row.clone())));
            let samples = tiles.flat_map(move |(labels, bands)| preview?.sample(&labels, &bands));
            (writer.write(rows, status), samples.exchange(|_| 0))
        })?;
        sink.finish()?;
        run.create(picture, |path, shown| {
            let written = preview.map_or(Ok(()), |preview| preview.write(&samples, path));
            written.context(|| format!("cannot write {}", shown.display()))
        })?;
        Ok(count)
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

//! The files that `segment` and `features` make of labels: means, tables, polygons and a preview.

use swathflow_raster::output::{ColumnKind, SegmentFile, SegmentFiles, SegmentFormat, SegmentRow};
use swathflow_raster::source::{Classes, Labels, Scene, SceneReader};
use swathflow_report::SegmentPreview;
use swathflow_slic::regions::{
    self, Attributes, Holds, PixelGeometry, Region, RegionBatch, RegionProperties, Statistic,
};
use swathflow_slic::{BLOCK, ImageKind, ImageSource, MEANS, RegionPass, RegionRequest};
use swathflow_tiles::GeoTransform;
use timely::dataflow::operators::Exchange;

use crate::prelude::*;

/// The width of segment to plan for, with labels from elsewhere.
const USUAL_STEP: usize = 8;

/// The files that are written beside the labels.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "More outputs")]
#[serde(rename_all = "kebab-case")]
pub struct Extras {
    /// A Float32 GeoTIFF with each segment in its mean colour
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub mean: Option<PathBuf>,
    /// A row for each segment: label, pixels, and each band's mean, std, min and max
    #[arg(long, value_name = "FILE.csv")]
    #[serde(skip)]
    pub table: Option<PathBuf>,
    /// A polygon for each segment, with the table's columns: a GeoPackage, or FlatGeobuf, which is faster to write
    #[arg(long, value_name = "FILE.gpkg|FILE.fgb")]
    #[serde(skip)]
    pub polygons: Option<PathBuf>,
    /// Simplify the polygons, moving no border further than this; they still have no gaps or overlaps
    #[arg(long, value_name = "METRES", value_parser = distance, requires = "polygons")]
    pub simplify: Option<f64>,
    /// A picture of the segments' borders over the image, up to 2048 pixels a side
    #[arg(long, value_name = "FILE.png")]
    #[serde(skip)]
    pub preview: Option<PathBuf>,
    /// The bands that the preview shows as red, green and blue, or one as grey [default: the first]
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', requires = "preview")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview_bands: Vec<String>,
}

/// Parses a distance.
pub(crate) fn distance(text: &str) -> Result<f64, &'static str> {
    let metres = text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    metres.ok_or("expected a distance of 0 or more")
}

/// Returns the bands of `scene` that a preview shows as red, green and blue, if the user has `named` these.
fn preview_bands(scene: &Scene, named: &[String]) -> Result<[usize; 3]> {
    let find = |name: &str| scene.band_called(name).context(|| "--preview-bands");
    match named {
        [] => Ok(if scene.bands.len() < 3 { [0; 3] } else { [0, 1, 2] }),
        [grey] => Ok([find(grey)?; 3]),
        [red, green, blue] => Ok([find(red)?, find(green)?, find(blue)?]),
        _ => Err(Error::usage("--preview-bands takes three bands, or one")),
    }
}

/// Returns `scene` as the source of a pass.
pub(crate) fn image_source(scene: &Arc<Scene>) -> ImageSource {
    let (measured, placed) = (Arc::clone(scene), &scene.frame.georeferencing);
    ImageSource {
        tiles: SceneReader::source(scene, SceneReader::read),
        extent: scene.extent,
        bands: scene.bands.len(),
        bytes_per_pixel: scene.bytes_per_pixel(),
        white: if scene.bands.is_empty() { 1.0 } else { scene.white() },
        kind: match scene.complex_bands() {
            0 if placed.transform.is_none() && placed.gcps.is_empty() => ImageKind::Picture,
            0 => ImageKind::Map,
            _ => ImageKind::RadarDecibels,
        },
        zones: None,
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
    let (statistics, (indices, classes)) = (Statistic::USUAL.to_vec(), Default::default());
    Attributes { geometry, has_shape: false, bands, statistics, indices, classes }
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

/// The columns and rows that `features` and `merge` add to [`RegionFiles`].
#[derive(Default)]
pub(crate) struct Additions {
    /// The classes that [`Attributes::classes`] names.
    pub classes: Vec<Classes>,
    /// The name of a first column, with what the labels stand for.
    pub id: Option<String>,
    /// The label in the next level of each object, from label 1.
    pub parents: Option<Arc<[u32]>>,
    /// The labels that have no pixel, and get a row all the same.
    pub absent: Vec<u32>,
    /// The number of planes of labels, if that is more than one.
    pub planes: usize,
    /// The most bytes for the values of unfinished segments.
    pub values_bytes: usize,
}

/// The plan of the pass that writes [`RegionFiles`].
pub(crate) struct RegionOutputs {
    pub pass: RegionPass,
    pub warnings: Vec<String>,
    files: RegionFiles,
    pub additions: Additions,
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
        self.plan_with(Additions::default(), labels, reserved, resources, outputs)
    }

    /// Adds the files to `outputs` like [`plan`](Self::plan), with the columns and rows of `additions`.
    pub fn plan_with(
        self,
        additions: Additions,
        labels: &Extent,
        reserved: usize,
        resources: &Resources,
        outputs: &mut Vec<Output>,
    ) -> Result<RegionOutputs> {
        let Self { extras, adjacency, scene, attributes, step } = &self;
        let Extras { mean, table, polygons, simplify, preview, .. } = extras;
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
        let shown = preview_bands(scene, &extras.preview_bands)?;
        let is_rgb8 =
            shown[0] != shown[1] && image.white == 255.0 && image.bytes_per_pixel == bands + 1;
        let preview = preview.as_ref().map(|_| SegmentPreview::new(size, step, shown, is_rgb8));
        let (neighbours, outline) = (adjacency.is_some(), polygons.is_some());
        let placed = &scene.frame.georeferencing;
        let simplification = simplify.map(|metres| {
            let middle = [size.rows, size.cols].map(|length| length as f64 / 2.0);
            let tolerance = metres / placed.metres_per_unit().unwrap_or(1.0);
            attributes.geometry.simplification(tolerance, middle)
        });
        let request = RegionRequest {
            stage: "describing",
            properties: RegionProperties {
                neighbours,
                outline,
                simplification,
                ..attributes.properties()
            },
            step,
            halo: preview.map_or(0, |preview| preview.halo()),
            paints_means: mean.is_some(),
            planes: additions.planes,
            more_bands: attributes.indices.len() + additions.classes.len(),
            values_bytes: additions.values_bytes,
            reserved: reserved
                + additions.classes.iter().map(|classes| classes.labels.bytes()).sum::<usize>()
                + preview.map_or(0, |preview| preview.bytes())
                + if vectors.is_empty() { 0 } else { SegmentFiles::bytes(size, resources.workers) },
        };
        let mut pass = RegionPass::plan(&image, labels, &request, &resources.budget())?;
        pass.settings.simd = resources.simd;

        let unplaced = (outline && placed.transform.is_none() && !placed.gcps.is_empty()).then_some(
            "the image has only ground control points, so the polygons are in pixels; warp it first to get them on the map",
        );
        let too_fine = preview.is_some_and(|preview| !preview.shows_borders).then_some(
            "the segments are too small to draw at the preview's scale; --crop shows a part",
        );
        let warnings = unplaced.into_iter().chain(too_fine).map(String::from).collect();
        Ok(RegionOutputs { pass, warnings, files: self, additions, places, vectors, preview })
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
        let Self {
            pass,
            files: RegionFiles { scene, attributes, step, .. },
            additions,
            preview,
            ..
        } = self;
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
        let (columns, kinds) = additions.columns(&attributes, labels);
        let files = SegmentFiles {
            files: &files.collect::<Result<Vec<_>>>()?,
            count: count + additions.absent.len() as u64,
            shift: labels.shift(),
            columns: &columns,
            kinds: &kinds,
            simplified: pass.settings.properties.simplification.is_some(),
            multi: step.is_none(),
            placed: &scene.frame.georeferencing.cropped(scene.extent.crop),
            tags: &run.tags.clone(),
            scratch: run.stagings[largest.map_or(0, |&(output, ..)| output)].scratch(),
        };
        let means = mean.map(|output| run.sink(output)).transpose()?.zip(Some(extent));
        let bands = SceneReader::source(&scene, SceneReader::read_bands);
        let bands = regions::with_indices(&bands, &attributes.indices);
        let classes = additions.classes.iter().map(Classes::source).collect();
        let sources = (labels.source(), regions::with_classes(bands, classes));
        let Additions { absent, parents, .. } = additions;
        let has_id = additions.id.is_some();
        let (attributes, shift) = (Arc::new(attributes), labels.shift());
        let (_, samples) = files.write(cluster.status(), |sink| {
            pass.run(run, sources, means, move |tiles, batches, status| {
                let (attributes, parents) = (Arc::clone(&attributes), parents.clone());
                let row = move |(region, _)| {
                    row(&attributes, (shift, has_id, parents.as_deref()), region)
                };
                let empty = |&label: &u32| (Region { label, ..Region::default() }, Vec::new());
                let is_first = batches.scope().index() == 0 && !absent.is_empty();
                let absent = is_first.then(|| RegionBatch {
                    tile: None,
                    regions: absent.iter().map(empty).collect(),
                });
                let rows = (absent.to_stream(batches.scope()).concat(batches))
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

impl Additions {
    /// Returns the name and the type of each column after the label and the number of pixels.
    fn columns(&self, attributes: &Attributes, labels: &Labels) -> (Vec<String>, Vec<ColumnKind>) {
        let named = |texts: Option<_>| texts.map_or(ColumnKind::Whole, ColumnKind::Text);
        let id = self.id.clone().map(|name| (name, named(labels.names())));
        let others = attributes.columns().into_iter().map(|(name, holds)| match holds {
            Holds::Measure => (name, ColumnKind::Real),
            Holds::Count => (name, ColumnKind::Whole),
            Holds::Class(at) => (name, named(self.classes[at].texts.clone())),
        });
        let parent = self.parents.as_ref().map(|_| ("parent".to_owned(), ColumnKind::Whole));
        id.into_iter().chain(parent).chain(others).unzip()
    }
}

/// Describes `region`, whose label was read `shift` higher than it is stored, and is repeated if it `has_id`.
fn row(
    attributes: &Attributes,
    (shift, has_id, parents): (u32, bool, Option<&[u32]>),
    region: Region,
) -> SegmentRow {
    let higher = region.neighbours.iter().filter(|(other, _)| *other > region.label);
    let borders =
        higher.map(|&(other, edges)| (other - shift, attributes.geometry.length(&region, edges)));
    let id = has_id.then_some(region.label - shift);
    let parent = parents.map(|all| all[region.label as usize - 1]);
    let mut values = attributes.values(&region);
    values.splice(..0, id.into_iter().chain(parent).map(|label| Some(label.into())));
    SegmentRow {
        label: region.label - shift,
        pixels: region.pixels,
        values,
        borders: borders.collect(),
        polygons: region.into_polygons(),
    }
}

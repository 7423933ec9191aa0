use super::geo_grid::Mapping;
use super::image::Image;
use super::overlay::{Overlay, OverlayReader};
use super::vectors::{Accepted, Vectors};
use super::{Address, Extent, GeoGrid, RasterFile, is_vector_file};
use crate::prelude::*;

/// The blocks of labels that have none of their own on their grid.
const BLOCK: Shape = Shape::square(256);

/// Labels on a grid: whole numbers from 1, from a raster of any type or from polygons. 0 and a raster's own
/// no data are no data.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The part that is read.
    pub extent: Extent,
    frame: GeoGrid,
    origin: Origin,
    /// The amount that is added to each label as it is read: 1 if 0 is a segment.
    shift: u32,
}

#[derive(Clone, Debug)]
enum Origin {
    Raster(Arc<Overlay>),
    /// Features, and the number of planes that they are drawn in.
    Vectors(Arc<Vectors>, usize),
}

/// Opens one band of labels: `level`, from 1, or else the only one, or the first of our own.
fn open_band(address: Address, level: Option<usize>) -> Result<Image> {
    let (file, dataset) = RasterFile::open(address)?;
    let mut image = Image::of(file, &dataset, false)?;
    let (path, bands) = (&image.file.path, image.bands.len());
    let has_levels = image.is_own && image.file.sample_type == u32::TYPE;
    if bands != 1 && level.is_none() && !has_levels {
        refuse!(path, "has {bands} bands, and labels have one");
    }
    let level = level.unwrap_or(1);
    let Some(band) = level.checked_sub(1).and_then(|at| image.bands.get(at)) else {
        refuse!(path, "has {bands} level(s) of labels, and no --level {level}")
    };
    image.select(vec![band.clone()]);
    Ok(image)
}

impl Labels {
    /// Describes the raster `path`, or the part `crop` of it. Of our own file with several levels it takes the first.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened or has several bands, or if `crop` reaches beyond it.
    pub fn open(path: &Path, crop: Option<Rect>) -> Result<Self> {
        Self::at(path.into(), crop)
    }

    /// Describes the band `level`, from 1, of a raster that has one band of labels for each level.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened or lacks that band, or if `crop` reaches beyond it.
    pub fn open_level(path: &Path, crop: Option<Rect>, level: usize) -> Result<Self> {
        Self::on_own_grid(open_band(path.into(), Some(level))?, crop)
    }

    pub(super) fn at(address: Address, crop: Option<Rect>) -> Result<Self> {
        Self::on_own_grid(open_band(address, None)?, crop)
    }

    fn on_own_grid(image: Image, crop: Option<Rect>) -> Result<Self> {
        let frame = image.frame.clone();
        Self::of_raster(image, Mapping::Shifted(0, 0), frame, crop)
    }

    fn of_raster(
        image: Image,
        mapping: Mapping,
        frame: GeoGrid,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let block = if matches!(mapping, Mapping::Shifted(..)) { image.file.block } else { BLOCK };
        let origin = Origin::Raster(Arc::new(Overlay { image, mapping, averages: false }));
        Ok(Self { extent: frame.extent(block, crop)?, frame, origin, shift: 0 })
    }

    /// Lays polygons, or a raster of whole numbers on any grid, over the part `crop` of `grid`.
    ///
    /// A raster is resampled by nearest neighbour. A polygon covers the pixels whose centres lie in it, and
    /// the later one wins where two overlap. Its label is its value in `column`, for which see
    /// [`names`](Self::names) and [`shift`](Self::shift). Without a column it is its id in a GeoPackage, and
    /// else its place in the file, from 1.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened or lined up with `grid`, does not overlap it, lacks the column, or
    /// has several layers or other geometries.
    pub fn over(
        path: &Path,
        grid: &GeoGrid,
        crop: Option<Rect>,
        column: Option<&str>,
    ) -> Result<Self> {
        Self::laid(path, grid, crop, column, Accepted::Polygons)
    }

    pub(super) fn laid(
        path: &Path,
        grid: &GeoGrid,
        crop: Option<Rect>,
        column: Option<&str>,
        accepted: Accepted,
    ) -> Result<Self> {
        if is_vector_file(path) {
            return Self::of_vectors(Vectors::open(path, grid, column, accepted)?, 1, grid, crop);
        }
        let image = open_band(path.into(), None)?;
        if let Some(column) = column {
            refuse!(path, "is a raster, and has no column `{column}`");
        }
        let mapping = grid.mapping_to(&image.frame, false)?;
        Self::of_raster(image, mapping, grid.clone(), crop)
    }

    /// Lays polygons over `grid` like [`over`](Self::over), but those that overlap in separate planes, so
    /// that each has all its pixels.
    ///
    /// # Errors
    ///
    /// Fails as [`over`](Self::over) does.
    pub fn zones(
        path: &Path,
        grid: &GeoGrid,
        crop: Option<Rect>,
        column: Option<&str>,
    ) -> Result<Self> {
        let mut vectors = Vectors::open(path, grid, column, Accepted::Polygons)?;
        let planes = vectors.separate();
        Self::of_vectors(vectors, planes, grid, crop)
    }

    fn of_vectors(
        vectors: Vectors,
        planes: usize,
        grid: &GeoGrid,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let extent = Extent { striped: false, ..grid.extent(BLOCK, crop)? };
        let (shift, origin) = (vectors.shift, Origin::Vectors(Arc::new(vectors), planes));
        Ok(Self { extent, frame: grid.clone(), origin, shift })
    }

    /// Counts 0 as a segment if a raster names another no-data value. Labels are then read one higher.
    pub fn with_zero_as_segment(self) -> Self {
        let Origin::Raster(overlay) = &self.origin else { return self };
        let shift = u32::from(overlay.image.bands[0].tagged.is_some_and(|nodata| nodata != 0.0));
        Self { shift, ..self }
    }

    /// Reads the labels `shift` higher than they are stored.
    pub(super) fn shifted(self, shift: u32) -> Self {
        Self { shift, ..self }
    }

    /// Narrows the part that is read to the bounds of any features in it.
    pub fn around_features(mut self) -> Self {
        let bounds = self.vectors().and_then(|vectors| vectors.bounds_in(self.extent.crop));
        self.extent.crop = bounds.unwrap_or(self.extent.crop);
        self
    }

    /// Returns the source of the labels, with 0 for no data. Rectangles count from the crop's corner.
    pub fn source(&self) -> Source<Tile<u32>> {
        let labels = Arc::new(self.clone());
        Source::new(move || {
            let mut reader = LabelReader::new(&labels);
            Ok(move |rect| reader.read(rect))
        })
    }

    /// Returns how much higher a label is read than it is stored.
    pub fn shift(&self) -> u32 {
        self.shift
    }

    /// Returns the grid, before any crop.
    pub fn frame(&self) -> &GeoGrid {
        &self.frame
    }

    /// Lists every file that the labels depend on.
    pub fn files(&self) -> &[PathBuf] {
        match &self.origin {
            Origin::Raster(overlay) => &overlay.image.file.files,
            Origin::Vectors(vectors, _) => &vectors.files,
        }
    }

    fn vectors(&self) -> Option<&Vectors> {
        if let Origin::Vectors(vectors, _) = &self.origin { Some(vectors) } else { None }
    }

    /// Returns the number of planes in a tile, which is 1 unless [`zones`](Self::zones) overlap.
    pub fn planes(&self) -> usize {
        if let Origin::Vectors(_, planes) = self.origin { planes } else { 1 }
    }

    /// Returns the text that each label from 1 stands for, if a column holds more than whole numbers.
    pub fn names(&self) -> Option<Arc<[String]>> {
        self.vectors()?.names.clone()
    }

    /// Returns what the file calls `label`, for messages.
    pub fn name_of(&self, label: u32) -> String {
        self.names().map_or((label - self.shift).to_string(), |all| all[label as usize - 1].clone())
    }

    /// Returns the labels of two [`zones`](Self::zones) that overlap, if any do.
    pub fn overlap(&self) -> Option<[u32; 2]> {
        self.vectors()?.overlap
    }

    /// Tells whether the labels come from a vector file.
    pub fn are_features(&self) -> bool {
        self.vectors().is_some()
    }

    /// Returns the bytes that any features take in each process.
    pub fn bytes(&self) -> usize {
        self.vectors().map_or(0, Vectors::bytes)
    }

    /// Returns the number of features that are left out since their column is empty.
    pub fn unlabelled(&self) -> usize {
        self.vectors().map_or(0, |vectors| vectors.unlabelled)
    }

    /// Lists the labels of the features that cover no pixel of the part that is read.
    pub fn absent(&self) -> Vec<u32> {
        self.vectors().map_or(Vec::new(), |vectors| vectors.absent_from(self.extent.crop))
    }
}

/// A reader of windows of [`Labels`], which count from the crop's corner. Each worker needs its own.
pub struct LabelReader {
    labels: Arc<Labels>,
    dataset: Option<Dataset>,
    resampled: Option<OverlayReader>,
}

impl LabelReader {
    /// Creates a reader, which opens the file at the first read.
    pub fn new(labels: &Arc<Labels>) -> Self {
        Self { labels: Arc::clone(labels), dataset: None, resampled: None }
    }

    /// Reads the labels of `rect`, with 0 for no data.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or holds a value that is no label.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<u32>> {
        let (shift, window) = (self.labels.shift, self.labels.extent.in_file(rect));
        let overlay = match &self.labels.origin {
            Origin::Raster(overlay) => overlay,
            Origin::Vectors(all, planes) => return Ok(Tile::new(rect, all.burn(window, *planes))),
        };
        let (image, band) = (&overlay.image, &overlay.image.bands[0]);
        let is_plain = image.file.sample_type == u32::TYPE
            && band.nodata == [0.0]
            && band.masked_by.is_none()
            && shift == 0;
        if let (true, Mapping::Shifted(row, col)) = (is_plain, &overlay.mapping) {
            let window = Rect::at(window.top + row, window.left + col, window.shape());
            let dataset = image.file.opened(&mut self.dataset)?;
            return Ok(Tile::new(rect, image.file.read(dataset, &[band.number], window)?));
        }
        let reader = self.resampled.get_or_insert_with(|| OverlayReader::new(overlay));
        let values = reader.read(window, rect)?.band(0).to_f64();
        let largest = u32::MAX - shift;
        let is_label = |value: f64| f64::from((value as u32).min(largest)) == value;
        if let Some(odd) = values.iter().find(|&&value| !value.is_nan() && !is_label(value)) {
            bail!(
                in image.file.path,
                "{} holds {odd}, and labels are whole numbers from 0 to {largest}; tag it as no data if it is",
                image.frame.name
            );
        }
        let labels = values.mapv(|value| if value.is_nan() { 0 } else { value as u32 + shift });
        Ok(Tile::new(rect, labels))
    }
}

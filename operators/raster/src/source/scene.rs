use swathflow_tiles::{ImageTile, Samples};

use super::fills::Content;
use super::folders::stem;
use super::geo_grid::Mapping;
use super::image::{Band, Image};
use super::mask::MaskReader;
use super::overlay::{MAX_WINDOW, Overlay, OverlayReader};
use super::planes::{Planes, all_valid};
use super::scene_tiles::{how_to_join, overlap_of_tiles};
use super::{Calibration, Extent, FillSearch, GeoGrid, Mask};
use crate::opening::open_file_allowance;
use crate::prelude::*;

/// The most bands in a scene.
pub const MAX_BANDS: usize = 1024;

/// The choice of bands, resolution and part to take from a scene's files.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The bands, by name or by number from 1 through all files in turn. With none, all but alpha bands.
    pub bands: Vec<String>,
    /// The search for untagged fills, with any value that the user named.
    pub fills: FillSearch,
    /// The size of a pixel, in the files' units. The default is the finest file's.
    pub resolution: Option<f64>,
    /// The part, in pixels of that size.
    pub crop: Option<Rect>,
}

/// One band of a scene.
#[derive(Clone, Debug)]
pub struct SceneBand {
    /// The name, which differs from every other band's in more than case.
    pub name: String,
    /// The conversion from stored to physical values.
    pub calibration: Calibration,
    /// The band's overlay, and its place among that overlay's bands.
    source: (usize, usize),
}

/// Bands of real values from one or more files, on one grid.
///
/// Files on another grid are resampled: finer pixels by their mean, and others by the nearest. A
/// paletted file is read as its colours.
#[derive(Clone, Debug)]
pub struct Scene {
    /// The grid, before any crop.
    pub frame: GeoGrid,
    /// The part that is read.
    pub extent: Extent,
    /// The selected bands, in order.
    pub bands: Vec<SceneBand>,
    /// The mask of the pixels that are kept.
    pub mask: Option<Mask>,
    /// The number of readers in this process, which share its limit on open files.
    pub readers: usize,
    overlays: Vec<Arc<Overlay>>,
}

impl Scene {
    /// Opens `paths` as one scene, on the grid of the finest file that is used.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened or lined up with the others, or if the selection does not
    /// suit them.
    pub fn open(paths: &[PathBuf], selection: &Selection) -> Result<Self> {
        let (images, bands) = choose_bands(paths, selection, paths.len() > 1)?;
        let area = |image: &&Image| {
            image.frame.pixel_size().map_or(f64::INFINITY, |[width, height]| width * height)
        };
        let crs = &images[0].frame.georeferencing;
        let comparable = images.iter().filter(|image| image.frame.georeferencing.has_crs_of(crs));
        let finest = comparable.min_by(|one, other| area(one).total_cmp(&area(other)));
        let finest = &finest.unwrap_or(&images[0]).frame;
        let grid =
            selection.resolution.map_or(Ok(finest.clone()), |it| finest.at_resolution(it))?;
        for image in images.iter().filter(|it| it.frame.is_on_map() && grid.is_on_map()) {
            grid.mapping_to(&image.frame, false).map_err(|error| {
                let message = format!("{error}; {}", how_to_join(&grid, &image.frame));
                error.reworded(message)
            })?;
        }
        Self::assemble(images, bands, grid, selection.crop)
    }

    /// Checks that the files are bands of one scene, and not tiles of it.
    ///
    /// # Errors
    ///
    /// Fails if a file lies beside the part that is read, and not over it.
    pub fn refuse_tiles(&self) -> Result<()> {
        for overlay in &self.overlays {
            let other = &overlay.image.frame;
            if let Some(share) =
                overlap_of_tiles(&self.frame, self.extent.crop, (other, &overlay.mapping))?
            {
                bail!(
                    in other.file,
                    "{} overlaps only {:.0}% of {}; {}; if they are bands, choose their overlap with --crop or --bbox",
                    other.name,
                    100.0 * share,
                    self.frame.name,
                    how_to_join(&self.frame, other)
                );
            }
        }
        Ok(())
    }

    /// Opens `paths` as one scene on `grid`.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened or lined up with `grid`, or if the selection does not suit
    /// the files.
    pub fn over(grid: &GeoGrid, paths: &[PathBuf], selection: &Selection) -> Result<Self> {
        let (images, bands) = choose_bands(paths, selection, true)?;
        Self::assemble(images, bands, grid.clone(), selection.crop)
    }

    fn assemble(
        images: Vec<Image>,
        bands: Vec<SceneBand>,
        grid: GeoGrid,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let overlay = |image: Image| {
            let mapping = grid.mapping_to(&image.frame, false)?;
            Ok(Arc::new(Overlay { mapping, image, averages: true }))
        };
        let overlays = images.into_iter().map(overlay).collect::<Result<Vec<_>>>()?;
        let own_grid =
            overlays.iter().find(|overlay| matches!(overlay.mapping, Mapping::Shifted(..)));
        let first = overlays.first().map(|overlay| &overlay.image.file);
        let block = match (own_grid, first) {
            (Some(overlay), _) => overlay.image.file.block,
            (None, Some(file)) if file.is_striped() => Shape::new(1, grid.size.cols),
            _ => Shape::square(512),
        };
        let extent = grid.extent(block, crop)?;
        Ok(Self { frame: grid, extent, bands, mask: None, readers: 1, overlays })
    }

    /// Lists every file that the scene depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        let images = self.overlays.iter().flat_map(|overlay| &overlay.image.file.files);
        images.chain(self.mask.iter().flat_map(Mask::files)).cloned().collect()
    }

    /// Returns the bytes of a pixel in a tile, with its mask.
    pub fn bytes_per_pixel(&self) -> usize {
        self.bands.len()
            * self.overlays.iter().map(|overlay| overlay.sample_bytes()).max().unwrap_or(0)
            + 1
    }

    /// Tells whether the scene has several files or is resampled, so that windows cannot suit every block.
    pub fn is_mixed(&self) -> bool {
        let is_moved = |overlay: &Arc<Overlay>| !matches!(overlay.mapping, Mapping::Shifted(0, 0));
        self.mask.is_some() || self.overlays.len() > 1 || self.overlays.iter().any(is_moved)
    }

    /// Returns the most bytes that reading a window of `area` pixels takes.
    pub fn reading_bytes(&self, area: usize) -> usize {
        2 * area * self.bytes_per_pixel()
            + if self.is_mixed() { area * 56 + 8 * MAX_WINDOW.min(16 * area) } else { 0 }
    }

    /// Returns full brightness in the first band: the largest value of an integer type, and 1 in floats.
    pub fn white(&self) -> f64 {
        let largest = self.overlays[self.bands[0].source.0].image.decoding.largest();
        if largest.is_finite() { largest } else { 1.0 }
    }

    /// Returns the index of the band that a user means by `name`.
    ///
    /// # Errors
    ///
    /// Fails if no band has that name or number.
    pub fn band_called(&self, name: &str) -> Result<usize> {
        find_band(&Vec::from_iter(self.bands.iter().map(|band| band.name.clone())), name)
    }
}

/// Finds a band by name, in any case and with `B4` the same as `B04` and `SR_B4`, or else by number.
fn find_band(names: &[String], wanted: &str) -> Result<usize> {
    let plain =
        |name: &str| name.trim().to_uppercase().trim_start_matches("SR_").replacen("B0", "B", 1);
    let by_number =
        || wanted.trim().parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < names.len());
    let exact = names.iter().position(|name| name == wanted);
    let found = exact.or_else(|| names.iter().position(|name| plain(name) == plain(wanted)));
    let Some(found) = found.or_else(by_number) else {
        bail!("there is no band `{wanted}`; the {} band(s) are {}", names.len(), names.join(", "))
    };
    Ok(found)
}

/// Gives each band a unique name. A band without a name is called by its number or, `by_file`,
/// after its file.
fn name_bands(all: &[(usize, &Path, &Band)], by_file: bool) -> Vec<String> {
    let first_choice = |&(file, path, band): &(usize, &Path, &Band)| match &band.name {
        Some(name) => name.trim().to_owned(),
        None if all.iter().filter(|other| other.0 == file).count() == 1 && by_file => stem(path),
        None if all.iter().all(|other| other.0 == file) => band.number.to_string(),
        None => format!("{}_{}", stem(path), band.number),
    };
    let mut names: Vec<_> = all.iter().map(first_choice).collect();
    let repeated = |names: &[String]| {
        let folded: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
        let count = |at: usize| folded.iter().filter(|other| **other == folded[at]).count();
        Vec::from_iter((0..names.len()).filter(|&at| count(at) > 1))
    };
    for at in repeated(&names) {
        let stem = stem(all[at].1);
        names[at] = if stem.contains(&names[at]) { stem } else { format!("{stem}_{}", names[at]) };
    }
    while let places @ [_, ..] = &repeated(&names)[..] {
        places.iter().for_each(|&at| names[at] = format!("{}_{}", names[at], at + 1));
    }
    names
}

/// Returns the files that are used, each with only its chosen bands, and those bands in the order chosen.
fn choose_bands(
    paths: &[PathBuf],
    selection: &Selection,
    by_file: bool,
) -> Result<(Vec<Image>, Vec<SceneBand>)> {
    let mut images =
        paths.iter().map(|path| Image::open(path, true)).collect::<Result<Vec<_>>>()?;
    for image in &mut images {
        image.search_fills(Content::Imagery, &selection.fills);
        // Water can be 0 in one band of a product that has a file for each.
        image.defers_zeros =
            paths.len() > 1 && image.bands.len() == 1 && image.decoding.largest().is_finite();
    }
    let mut all = Vec::new();
    for (file, image) in images.iter().enumerate() {
        all.extend(image.bands.iter().map(|band| (file, &*image.file.path, band)));
    }
    if all.len() > MAX_BANDS {
        bail!("the input has {} bands, and the limit is {MAX_BANDS}", all.len());
    }
    let names = name_bands(&all, by_file);
    let chosen: Vec<_> = match &selection.bands[..] {
        [] => (0..all.len()).filter(|&at| !all[at].2.is_alpha).collect(),
        wanted => wanted.iter().map(|name| find_band(&names, name)).collect::<Result<_>>()?,
    };
    if let Some(at) = (0..chosen.len()).find(|&at| chosen[..at].contains(&chosen[at])) {
        return Err(Error::usage(format!("--bands names band {} twice", names[chosen[at]])));
    }
    if chosen.is_empty() && !paths.is_empty() {
        refuse!(paths[0], "has only alpha bands; choose among them with --bands");
    }
    let (mut used, mut bands) = (Vec::<(usize, Vec<Band>)>::new(), Vec::new());
    for at in chosen {
        let (file, _, band) = all[at];
        let overlay = used.iter().position(|(other, _)| *other == file).unwrap_or(used.len());
        used.resize_with(used.len().max(overlay + 1), || (file, Vec::new()));
        bands.push(SceneBand {
            name: names[at].clone(),
            calibration: band.calibration,
            source: (overlay, used[overlay].1.len()),
        });
        used[overlay].1.push(band.clone());
    }
    let with_bands = |(file, bands): (usize, _)| {
        let mut image = images[file].clone();
        image.select(bands);
        image
    };
    Ok((used.into_iter().map(with_bands).collect(), bands))
}

/// Masks the patches of zeros in files of one band, where no file of the same type has other data.
fn drop_shared_zeros(overlays: &[Arc<Overlay>], files: &mut [Planes]) {
    while let Some(first) = files.iter().position(|planes| planes.zeros.is_some()) {
        let decoding = &overlays[first].image.decoding;
        let alike = (0..files.len()).filter(|&at| overlays[at].image.decoding == *decoding);
        let mut is_blank = files[first].zeros.as_ref().expect("it has some").mapv(|_| true);
        for at in alike.clone() {
            let values = files[at].band(0).to_f64().index_axis_move(ndarray::Axis(0), 0);
            is_blank
                .zip_mut_with(&values, |blank, &value| *blank &= value == 0.0 || value.is_nan());
        }
        for at in alike {
            files[at].zeros.iter_mut().for_each(|zeros| *zeros &= &is_blank);
            overlays[at].image.drop_zeros(&mut files[at]);
        }
    }
}

/// A reader of windows of a [`Scene`], which count from the crop's corner. Each worker needs its own.
pub struct SceneReader {
    scene: Arc<Scene>,
    overlays: Vec<OverlayReader>,
    /// The most files that stay open. The rest are opened for each read.
    max_open: usize,
    mask: Option<MaskReader>,
}

impl SceneReader {
    /// Returns a source whose readers call `read`, which is [`read`](Self::read) or
    /// [`read_bands`](Self::read_bands).
    pub fn source<D: 'static>(
        scene: &Arc<Scene>,
        read: fn(&mut Self, Rect) -> Result<D>,
    ) -> Source<D> {
        let scene = Arc::clone(scene);
        Source::new(move || {
            let mut reader = Self::new(&scene);
            Ok(move |rect| read(&mut reader, rect))
        })
    }

    /// Creates a reader, which opens the files at the first read.
    pub fn new(scene: &Arc<Scene>) -> Self {
        // GDAL keeps headers open too.
        let for_each =
            scene.overlays.iter().map(|it| it.image.file.files.len()).fold(1, usize::max);
        Self {
            scene: Arc::clone(scene),
            max_open: (open_file_allowance(scene.readers) / for_each).max(1),
            overlays: scene.overlays.iter().map(OverlayReader::new).collect(),
            mask: scene.mask.as_ref().map(Mask::reader),
        }
    }

    fn read_files(&mut self, window: Rect, rect: Rect) -> Result<Vec<Planes>> {
        let mut files = Vec::new();
        for (at, overlay) in self.overlays.iter_mut().enumerate() {
            files.push(overlay.read(window, rect)?);
            if at >= self.max_open {
                overlay.close();
            }
        }
        drop_shared_zeros(&self.scene.overlays, &mut files);
        Ok(files)
    }

    /// Reads all bands of `rect` into one tile, in which a pixel is no data if it is so in any band.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    pub fn read(&mut self, rect: Rect) -> Result<ImageTile> {
        let window = self.scene.extent.in_file(rect);
        let mut files = self.read_files(window, rect)?;
        let kept = self.mask.as_mut().map(|mask| mask.read(window, rect)).transpose()?;
        let masks = files.iter_mut().flat_map(|planes| std::mem::take(&mut planes.masks));
        let mask = all_valid(masks.chain([kept]));
        let plane = |band: &SceneBand| files[band.source.0].samples.plane(band.source.1);
        let samples = match &files[..] {
            [only] => only.samples.clone(),
            _ => Samples::stack(&Vec::from_iter(self.scene.bands.iter().map(plane))),
        };
        Ok(ImageTile { samples, mask })
    }

    /// Reads each band of `rect` into a tile of its own, with its own mask.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    pub fn read_bands(&mut self, rect: Rect) -> Result<Vec<ImageTile>> {
        let window = self.scene.extent.in_file(rect);
        let files = self.read_files(window, rect)?;
        let kept = self.mask.as_mut().map(|mask| mask.read(window, rect)).transpose()?;
        let band = |band: &SceneBand| {
            let ImageTile { samples, mask } = files[band.source.0].band(band.source.1);
            ImageTile { samples, mask: all_valid([mask, kept.clone()]) }
        };
        Ok(self.scene.bands.iter().map(band).collect())
    }
}

use super::band_names::{BandName, find_bands, name_bands};
use super::decoding::Decoding;
use super::fills::Content;
use super::geo_grid::Mapping;
use super::image::{Band, Image};
use super::mosaic::Mosaic;
use super::overlay::MAX_WINDOW;
use super::scene_masks::MaskOfBands;
use super::scene_tiles::{grid_around, group_tiles, overlap_of_tiles};
use super::{Calibration, Date, Extent, FillSearch, GeoGrid, Mask};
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
    /// The day on which the band was taken, if its file, folders, tags or description say.
    pub date: Option<Date>,
    /// The names that users may find it by.
    pub(super) called: BandName,
    /// The conversion from stored to physical values.
    pub calibration: Calibration,
    /// The band's mosaic, and its place among that mosaic's bands.
    pub(super) source: (usize, usize),
}

/// Bands of real values from one or more files, on one grid.
///
/// Files on another grid are resampled: finer pixels by their mean, and others by the nearest. A
/// paletted file is read as its colours, and a complex one as its amplitude in decibels. Files with the same bands
/// that lie side by side are a mosaic.
#[derive(Clone, Debug)]
pub struct Scene {
    /// The grid, before any crop.
    pub frame: GeoGrid,
    /// The part that is read.
    pub extent: Extent,
    /// The selected bands, in order.
    pub bands: Vec<SceneBand>,
    /// The number of readers in this process, which share its limit on open files.
    pub readers: usize,
    pub(super) mosaics: Vec<Arc<Mosaic>>,
    pub(super) masks: Vec<MaskOfBands>,
}

impl Scene {
    /// Opens `paths` as one scene, on the grid of the finest file that is used, which grows to hold any tiles.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened or lined up with the others, if files with different bands lie side by
    /// side, or if the selection does not suit them.
    pub fn open(paths: &[PathBuf], selection: &Selection) -> Result<Self> {
        Self::open_part(paths, selection, |_, _| Ok(()))
    }

    /// Opens the part of the scene that `narrow` chooses. Files that all cover a part are bands, even if they only overlap.
    ///
    /// # Errors
    ///
    /// Fails if [`open`](Self::open) would, or if `narrow` does.
    pub fn open_part(
        paths: &[PathBuf],
        selection: &Selection,
        narrow: impl Fn(&mut Extent, &GeoGrid) -> Result<()>,
    ) -> Result<Self> {
        let images = open_images(paths, selection)?;
        let on_own_grid = |groups| {
            let (groups, bands) = choose_bands(groups, selection)?;
            let grid = finest_grid(&groups)?;
            let grid =
                selection.resolution.map_or(Ok(grid.clone()), |it| grid.at_resolution(it))?;
            let mut scene = Self::assemble(groups, bands, grid, selection.crop)?;
            narrow(&mut scene.extent, &scene.frame).map(|()| scene)
        };
        let as_bands = || {
            let scene = on_own_grid(images.iter().map(|image| vec![image.clone()]).collect())?;
            scene.refuse_tiles().map(|()| scene)
        };
        let groups = group_tiles(images.clone())?;
        if groups.len() == images.len() {
            return as_bands();
        }
        let mosaic = on_own_grid(groups);
        let is_whole = mosaic.as_ref().is_ok_and(|it| it.extent.size() == it.frame.size);
        if is_whole { mosaic } else { as_bands().or(mosaic) }
    }

    /// Checks that no file lies beside the part that is read.
    fn refuse_tiles(&self) -> Result<()> {
        for overlay in self.mosaics.iter().filter_map(|mosaic| mosaic.whole(&self.frame)) {
            let other = &overlay.image.frame;
            if let Some(share) =
                overlap_of_tiles(&self.frame, self.extent.crop, (other, &overlay.mapping))?
            {
                bail!(
                    in other.file,
                    "{} overlaps only {:.0}% of {}; tiles must have the same bands, type and scale, and for bands, choose their overlap with --crop or --bbox",
                    other.name,
                    100.0 * share,
                    self.frame.name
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
        let (groups, bands) =
            choose_bands(group_tiles(open_images(paths, selection)?)?, selection)?;
        Self::assemble(groups, bands, grid.clone(), selection.crop)
    }

    fn assemble(
        groups: Vec<Vec<Image>>,
        bands: Vec<SceneBand>,
        grid: GeoGrid,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let mosaic = |tiles: Vec<Image>| Mosaic::new(tiles, &grid, true).map(Arc::new);
        let mosaics = groups.into_iter().map(mosaic).collect::<Result<Vec<_>>>()?;
        let overlays = || mosaics.iter().map(|mosaic| mosaic.first());
        let own_grid = overlays().find(|overlay| matches!(overlay.mapping, Mapping::Shifted(..)));
        let block = match (own_grid, overlays().next()) {
            (Some(overlay), _) => overlay.image.file.block,
            (None, Some(first)) if first.image.file.is_striped() => Shape::new(1, grid.size.cols),
            _ => Shape::square(512),
        };
        let extent = grid.extent(block, crop)?;
        Ok(Self { frame: grid, extent, bands, masks: Vec::new(), readers: 1, mosaics })
    }

    /// Lists every file that the scene depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        let images = self.mosaics.iter().flat_map(|mosaic| mosaic.files());
        let masks = self.masks.iter().flat_map(|mask| &mask.tiles).flat_map(Mask::files);
        images.chain(masks).cloned().collect()
    }

    /// Lists the number of tiles of each file of bands.
    pub(super) fn files_given(&self) -> Vec<usize> {
        self.mosaics.iter().map(|mosaic| mosaic.count()).collect()
    }

    /// Returns the bytes of a pixel in a tile, with its mask.
    pub fn bytes_per_pixel(&self) -> usize {
        let samples = self.mosaics.iter().map(|mosaic| mosaic.sample_bytes(&self.frame));
        // Bands with masks of their own are read as floats.
        self.bands.len() * samples.fold(if self.masks.len() > 1 { 4 } else { 0 }, usize::max) + 1
    }

    /// Tells whether the scene has several files or is resampled, so that windows cannot suit every block.
    pub fn is_mixed(&self) -> bool {
        !self.masks.is_empty()
            || self.mosaics.len() > 1
            || self.mosaics.iter().any(|mosaic| !mosaic.is_plain(&self.frame))
    }

    /// Counts the bands that are complex in their files.
    pub fn complex_bands(&self) -> usize {
        let decoding = |band: &SceneBand| &self.mosaics[band.source.0].first().image.decoding;
        self.bands.iter().filter(|band| *decoding(band) == Decoding::Decibels).count()
    }

    /// Returns the most bytes that reading a window of `area` pixels takes.
    pub fn reading_bytes(&self, area: usize) -> usize {
        // Any band may have no data of its own, which makes all floats.
        area * (self.bytes_per_pixel() + self.bytes_per_pixel().max(5 * self.bands.len()))
            + if self.is_mixed() { area * 56 + 8 * MAX_WINDOW.min(16 * area) } else { 0 }
    }

    /// Returns full brightness in the first band: the largest value of an integer type, and 1 in floats.
    pub fn white(&self) -> f64 {
        let largest = self.mosaics[self.bands[0].source.0].first().image.decoding.largest();
        if largest.is_finite() { largest } else { 1.0 }
    }
}

/// Returns the grid of the finest file, extended to hold every mosaic.
fn finest_grid(groups: &[Vec<Image>]) -> Result<GeoGrid> {
    let area =
        |grid: &&GeoGrid| grid.pixel_size().map_or(f64::INFINITY, |[width, height]| width * height);
    let first = &groups[0][0].frame;
    let grids = groups.iter().flatten().map(|image| &image.frame);
    let comparable = grids.filter(|grid| grid.georeferencing.has_crs_of(&first.georeferencing));
    let finest = comparable.min_by(|one, other| area(one).total_cmp(&area(other)));
    let tiles = groups.iter().filter(|tiles| tiles.len() > 1).flatten();
    grid_around(finest.unwrap_or(first), tiles.map(|image| &image.frame))
}

fn open_images(paths: &[PathBuf], selection: &Selection) -> Result<Vec<Image>> {
    let open = |path: &PathBuf| {
        let mut image = Image::open(path, true)?;
        image.search_fills(Content::Imagery, &selection.fills);
        // Water can be 0 in one band of a product that has a file for each.
        image.defers_zeros =
            paths.len() > 1 && image.bands.len() == 1 && image.decoding.largest().is_finite();
        Ok(image)
    };
    paths.iter().map(open).collect()
}

/// Returns the `groups` of tiles that are used, each with only its chosen bands, and those bands in the order chosen.
fn choose_bands(
    groups: Vec<Vec<Image>>,
    selection: &Selection,
) -> Result<(Vec<Vec<Image>>, Vec<SceneBand>)> {
    let mut all = Vec::new();
    for (file, tiles) in groups.iter().enumerate() {
        all.extend(tiles[0].bands.iter().map(|band| (file, &*tiles[0].file.path, band)));
    }
    if all.len() > MAX_BANDS {
        bail!("the input has {} bands, and the limit is {MAX_BANDS}", all.len());
    }
    let names = name_bands(&all);
    let chosen: Vec<_> = match &selection.bands[..] {
        [] => (0..all.len()).filter(|&at| !all[at].2.is_alpha).collect(),
        wanted => find_bands(&names, wanted)?,
    };
    if let Some(at) = (0..chosen.len()).find(|&at| chosen[..at].contains(&chosen[at])) {
        return Err(Error::usage(format!("--bands names band {} twice", names[chosen[at]].name)));
    }
    if chosen.is_empty() && !groups.is_empty() {
        refuse!(groups[0][0].file.path, "has only alpha bands; choose among them with --bands");
    }
    let (mut used, mut bands) = (Vec::<(usize, Vec<Band>)>::new(), Vec::new());
    for at in chosen {
        let (file, _, band) = all[at];
        let overlay = used.iter().position(|(other, _)| *other == file).unwrap_or(used.len());
        used.resize_with(used.len().max(overlay + 1), || (file, Vec::new()));
        bands.push(SceneBand {
            name: names[at].name.clone(),
            date: names[at].date,
            called: names[at].clone(),
            calibration: band.calibration,
            source: (overlay, used[overlay].1.len()),
        });
        used[overlay].1.push(band.clone());
    }
    let with_bands = |(file, bands): (usize, Vec<Band>)| {
        let mut tiles = groups[file].clone();
        for tile in &mut tiles {
            let own = |chosen: &Band| tile.bands.iter().find(|it| it.number == chosen.number);
            tile.select(bands.iter().filter_map(own).cloned().collect());
        }
        tiles
    };
    Ok((used.into_iter().map(with_bands).collect(), bands))
}

//! The reading of a scene's windows.

use swathflow_tiles::{ImageTile, Placed, Sample, Samples};

use super::Scene;
use super::mask::{Mask, MaskReader};
use super::mosaic::{Mosaic, MosaicReader};
use super::planes::{Planes, all_valid};
use crate::opening::open_file_allowance;
use crate::prelude::*;

/// A reader of windows of a [`Scene`], which count from the crop's corner. Each worker needs its own.
pub struct SceneReader {
    scene: Arc<Scene>,
    mosaics: Vec<MosaicReader>,
    /// The most files of bands, and of masks, that stay open. The rest are opened for each read.
    max_open: usize,
    masks: Vec<Vec<MaskReader>>,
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
        let open = |it: &Arc<Mosaic>| {
            it.first().image.file.files.len() * it.count().min(MosaicReader::MOST_OPEN)
        };
        let for_each = scene.mosaics.iter().map(open).fold(1, usize::max);
        let for_each = for_each * if scene.masks.len() > 1 { 2 } else { 1 };
        let masks = scene.masks.iter().map(|mask| mask.tiles.iter().map(Mask::reader).collect());
        Self {
            scene: Arc::clone(scene),
            max_open: (open_file_allowance(scene.readers) / for_each).max(1),
            mosaics: scene.mosaics.iter().map(MosaicReader::new).collect(),
            masks: masks.collect(),
        }
    }

    /// Reads the files at `rect`, with the scene's masks among their own.
    fn read_files(&mut self, rect: Rect) -> Result<Vec<Planes>> {
        let (window, mut files) = (self.scene.extent.in_file(rect), Vec::new());
        for (at, mosaic) in self.mosaics.iter_mut().enumerate() {
            files.push(mosaic.read(window, rect)?);
            if at >= self.max_open {
                mosaic.close();
            }
        }
        drop_shared_zeros(&self.scene.mosaics, &mut files);
        for (at, (mask, readers)) in self.scene.masks.iter().zip(&mut self.masks).enumerate() {
            let tiles = readers.iter_mut().map(|reader| reader.read(window, rect));
            let tiles = tiles.collect::<Result<Vec<_>>>()?.into_iter();
            let kept = tiles.reduce(|one, other| Tile::new(rect, &one.view() | &other.view()));
            for (file, plane) in mask.bands.iter().map(|&band| self.scene.bands[band].source) {
                let own = &mut files[file].masks[plane];
                *own = all_valid([own.take(), kept.clone()]);
            }
            if at >= self.max_open {
                *readers = mask.tiles.iter().map(Mask::reader).collect();
            }
        }
        Ok(files)
    }

    /// Reads all bands of `rect` into one tile. Where they differ in their no data, it has floats with NaN.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    pub fn read(&mut self, rect: Rect) -> Result<ImageTile> {
        let files = self.read_files(rect)?;
        let bands = self.bands_of(&files);
        let mask = bands[0].mask.clone();
        if !bands[1..].iter().all(|band| band.mask_view() == bands[0].mask_view()) {
            return Ok(ImageTile { samples: with_gaps(&bands), mask: None });
        }
        let samples = match &files[..] {
            [only] => only.samples.clone(),
            _ => Samples::stack(&Vec::from_iter(bands.into_iter().map(|band| band.samples))),
        };
        Ok(ImageTile { samples, mask })
    }

    /// Reads each band of `rect` into a tile of its own, with its own mask.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    pub fn read_bands(&mut self, rect: Rect) -> Result<Vec<ImageTile>> {
        self.read_files(rect).map(|files| self.bands_of(&files))
    }

    fn bands_of(&self, files: &[Planes]) -> Vec<ImageTile> {
        self.scene.bands.iter().map(|band| files[band.source.0].band(band.source.1)).collect()
    }
}

/// Stacks single `bands` as floats, with NaN where each has no data.
fn with_gaps(bands: &[ImageTile]) -> Samples {
    fn stacked<P: Sample>(bands: &[ImageTile], convert: fn(&ImageTile) -> Array3<P>) -> Tile<P> {
        let Shape { rows, cols } = bands[0].rect().shape();
        let mut values = Vec::with_capacity(bands.len() * rows * cols);
        for band in bands {
            values.extend_from_slice(
                convert(band).as_standard_layout().as_slice().expect("standard"),
            );
        }
        let values = Array3::from_shape_vec((bands.len(), rows, cols), values);
        Tile::new(bands[0].rect(), values.expect("the bands cover one rectangle"))
    }
    match bands.iter().any(|band| matches!(band.samples, Samples::F64(_))) {
        true => Samples::F64(stacked(bands, ImageTile::to_f64)),
        false => Samples::F32(stacked(bands, ImageTile::to_f32)),
    }
}

/// Masks the patches of zeros in files of one band, where no file of the same type has other data.
fn drop_shared_zeros(mosaics: &[Arc<Mosaic>], files: &mut [Planes]) {
    let image = |at: usize| &mosaics[at].first().image;
    while let Some(first) = files.iter().position(|planes| planes.zeros.is_some()) {
        let is_alike = |&at: &usize| {
            let [one, other] = [image(at), image(first)];
            one.decoding == other.decoding && one.bands[0].date == other.bands[0].date
        };
        let alike = (0..files.len()).filter(is_alike);
        let mut is_blank = files[first].zeros.as_ref().expect("it has some").mapv(|_| true);
        for at in alike.clone() {
            let values = files[at].band(0).to_f64().index_axis_move(Axis(0), 0);
            is_blank
                .zip_mut_with(&values, |blank, &value| *blank &= value == 0.0 || value.is_nan());
        }
        for at in alike {
            files[at].zeros.iter_mut().for_each(|zeros| *zeros &= &is_blank);
            image(at).drop_zeros(&mut files[at]);
        }
    }
}

//! Files that lie side by side, read as one.

use ndarray::Zip;
use swathflow_tiles::Samples;

use super::GeoGrid;
use super::decoding::Decoding;
use super::geo_grid::Mapping;
use super::image::Image;
use super::overlay::{Overlay, OverlayReader};
use super::planes::Planes;
use super::scene_tiles::Footprint;
use crate::prelude::*;

/// One file over a grid, or several with the same bands. Where they overlap, the first that has data wins.
#[derive(Clone, Debug)]
pub(super) struct Mosaic {
    /// The part of the grid that each tile may have data in, and the tile over that part.
    tiles: Vec<(Rect, Arc<Overlay>)>,
}

impl Mosaic {
    /// Lays `images` over `grid`, and leaves out the tiles beyond it. With `averages`, finer pixels are averaged.
    pub fn new(mut images: Vec<Image>, grid: &GeoGrid, averages: bool) -> Result<Self> {
        let laid = |image: Image, place: Rect, part: &GeoGrid| {
            let mapping = part.mapping_to(&image.frame, false)?;
            Ok((place, Arc::new(Overlay { mapping, image, averages })))
        };
        let mut tiles = Vec::new();
        for image in images.iter().filter(|_| images.len() > 1) {
            if let Some(place) =
                Footprint::of(&image.frame, grid)?.and_then(|it| it.within(grid.size))
            {
                tiles.push(laid(image.clone(), place, &grid.part(place, Shape::square(1)))?);
            }
        }
        if tiles.is_empty() {
            tiles.push(laid(images.swap_remove(0), Rect::whole(grid.size), grid)?);
        }
        Ok(Self { tiles })
    }

    /// Returns the first tile, whose bands and type are those of all.
    pub fn first(&self) -> &Overlay {
        &self.tiles[0].1
    }

    /// Returns the one file, unless there are tiles or it was laid as one.
    pub fn whole(&self, grid: &GeoGrid) -> Option<&Overlay> {
        (self.tiles.len() == 1 && self.tiles[0].0 == Rect::whole(grid.size)).then(|| self.first())
    }

    /// Tells whether it is one file whose pixels are those of `grid`.
    pub fn is_plain(&self, grid: &GeoGrid) -> bool {
        self.whole(grid).is_some_and(|it| matches!(it.mapping, Mapping::Shifted(0, 0)))
    }

    /// Returns the number of its tiles.
    pub fn count(&self) -> usize {
        self.tiles.len()
    }

    /// Lists every file that it depends on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.tiles.iter().flat_map(|(_, tile)| &tile.image.file.files)
    }

    /// Returns the most bytes of one sample once it is on `grid`.
    pub fn sample_bytes(&self, grid: &GeoGrid) -> usize {
        self.first().sample_bytes().max(if self.whole(grid).is_some() { 0 } else { 4 })
    }
}

pub(super) struct MosaicReader {
    mosaic: Arc<Mosaic>,
    tiles: Vec<OverlayReader>,
    /// The tiles that are open, the last read at the end.
    open: Vec<usize>,
}

impl MosaicReader {
    /// The most tiles that stay open, which are those around a corner.
    pub const MOST_OPEN: usize = 4;

    pub fn new(mosaic: &Arc<Mosaic>) -> Self {
        let tiles = mosaic.tiles.iter().map(|(_, tile)| OverlayReader::new(tile)).collect();
        Self { mosaic: Arc::clone(mosaic), tiles, open: Vec::new() }
    }

    /// Closes the files until the next read.
    pub fn close(&mut self) {
        self.open.drain(..).for_each(|tile| self.tiles[tile].close());
    }

    /// Reads the grid's pixels `window`, as a tile at `rect`. Joined values are floats, with NaN for no data.
    pub fn read(&mut self, window: Rect, rect: Rect) -> Result<Planes> {
        let mosaic = Arc::clone(&self.mosaic);
        let parts = mosaic.tiles.iter().enumerate();
        let parts =
            Vec::from_iter(parts.filter_map(|(at, it)| Some((at, it.0.intersect(&window)?))));
        if let [(tile, part)] = parts[..]
            && part == window
        {
            return self.read_tile(tile, window, rect);
        }
        let image = &mosaic.first().image;
        let Shape { rows, cols } = window.shape();
        let mut values = Array3::from_elem((image.bands.len(), rows, cols), f64::NAN);
        let mut zeros = Array2::from_elem((rows, cols), false);
        for (tile, part) in parts {
            let (planes, place) = (self.read_tile(tile, part, part)?, part.relative_to(&window));
            let own_zeros =
                planes.zeros.clone().unwrap_or_else(|| Array2::default(part.shape().dim()));
            for (band, mut values) in values.outer_iter_mut().enumerate() {
                // A patch of zeros that may be a fill gives way to a later tile's data.
                Zip::from(values.slice_mut(s![place.rows(), place.cols()]))
                    .and(zeros.slice_mut(s![place.rows(), place.cols()]))
                    .and(planes.band(band).to_f64().index_axis(Axis(0), 0))
                    .and(&own_zeros)
                    .for_each(|value, zero, &own, &is_zero| {
                        if own.is_finite() && (value.is_nan() || *zero) {
                            (*value, *zero) = (own, is_zero);
                        }
                    });
            }
        }
        let samples = match image.decoding {
            Decoding::F64 => Samples::F64(Tile::new(rect, values)),
            _ => Samples::F32(Tile::new(rect, values.mapv(|value| value as f32))),
        };
        let zeros = zeros.iter().any(|&it| it).then_some(zeros);
        Ok(Planes { samples, masks: vec![None; image.bands.len()], zeros })
    }

    fn read_tile(&mut self, tile: usize, window: Rect, rect: Rect) -> Result<Planes> {
        self.open.retain(|&other| other != tile);
        if self.open.len() == Self::MOST_OPEN {
            self.tiles[self.open.remove(0)].close();
        }
        self.open.push(tile);
        self.tiles[tile].read(window.relative_to(&self.mosaic.tiles[tile].0), rect)
    }
}

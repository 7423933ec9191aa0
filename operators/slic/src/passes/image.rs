use std::sync::Arc;

use swathflow_kernels::walls::find_walls;
use swathflow_tiles::Sample;
use swathflow_tiles::prelude::*;

use crate::settings::white_of;

/// The layer of labels: one band of `u32` from 1, with 0 for no data.
pub const LABELS: LayerId = LayerId::new("labels");

/// The layer of each segment's mean: `f32` in the image's bands and units, with NaN for no data.
pub const MEANS: LayerId = LayerId::new("means");

/// The storage block that estimates of memory assume for [`LABELS`] and [`MEANS`].
pub const BLOCK: Shape = Shape::square(256);

/// The kind of an image, which decides its default [`Colours`](crate::Colours).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImageKind {
    /// Real values that lie on no map. Three bands of them may be a photograph.
    #[default]
    Picture,
    /// Complex samples, which are read as their amplitude in decibels.
    RadarDecibels,
    /// Real values that have a place on the ground.
    Map,
}

/// An image to be read, with what a plan must know of the cost of reading it. Clones are cheap.
///
/// `ImageSource::from(tile)` makes one of a whole image in memory.
#[derive(Clone)]
pub struct ImageSource {
    /// The pixels, all bands together.
    pub tiles: Source<ImageTile>,
    /// The image's size, and the blocks in which it is stored.
    pub extent: Extent,
    /// The number of bands.
    pub bands: usize,
    /// The bytes of one pixel of a tile, with its mask.
    pub bytes_per_pixel: usize,
    /// The value of full brightness, for the conversion to CIELAB.
    pub white: f64,
    /// What it shows, as far as its files say.
    pub kind: ImageKind,
    /// The zones whose borders no segment or object may cross, if there are any. Zone 0 is one like any other.
    pub zones: Option<Source<Tile<u32>>>,
    /// True if the image is resampled or comes from several files, so that windows cannot suit every block.
    pub is_mixed: bool,
    /// The most bytes that reading takes, as a function of a window's number of pixels.
    pub reading_bytes: Arc<dyn Fn(usize) -> usize + Send + Sync>,
}

impl<P: Sample> From<Tile<P>> for ImageSource
where
    ImageTile: From<Tile<P>>,
{
    fn from(image: Tile<P>) -> Self {
        Self {
            extent: Extent::stored(image.rect().shape(), BLOCK),
            bands: image.planes(),
            bytes_per_pixel: image.planes() * size_of::<P>() + 1,
            white: white_of(&image.clone().into()),
            kind: ImageKind::Picture,
            zones: None,
            is_mixed: false,
            reading_bytes: Arc::new(|_| 0),
            tiles: Source::from(image).map(ImageTile::from),
        }
    }
}

impl ImageSource {
    /// Returns the source of the [walls](swathflow_kernels::walls) between the zones, if there are any.
    pub(super) fn walls(&self) -> Option<Source<Tile<u8>>> {
        let (zones, size) = (self.zones.clone()?, self.extent.size());
        Some(Source::new(move || {
            let mut read = zones.reader();
            Ok(move |rect: Rect| {
                let zones = read(rect.grow(Shape::square(1)).clip(size))?;
                Ok(Tile::from_plane(rect, find_walls(rect, zones.rect(), zones.plane_view(0))))
            })
        }))
    }

    /// Gives the cache of a mixed image up to half of the spare memory, for rows of blocks.
    pub(super) fn widen_cache(&self, footprint: &mut Footprint, budget: &Budget) {
        if self.is_mixed {
            let rows = self.extent.size().within(Shape::new(2048, usize::MAX));
            let wanted = rows.area() * self.bytes_per_pixel * budget.workers;
            footprint.cache += wanted.min(budget.left_by(footprint) / 2);
        }
    }
}

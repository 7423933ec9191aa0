//! The raster that a request of the viewer names, and the reading of its values.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError, Weak};
use std::time::Instant;

use lru::LruCache;
use ndarray::Array3;
use num_complex::Complex64;
use swathflow_formats::image_at;
use swathflow_formats::tags::parse_pixel;
use swathflow_raster::source::{Picture, Preview};

use crate::prelude::*;
use crate::state::{Console, Pending, Reply, Shared, blocking, refuse};
use crate::style::Style;

/// The tiles whose samples are kept. Each band of one takes a mebibyte.
const KEPT_TILES: NonZero<usize> = NonZero::new(64).expect("it is not 0");

/// A row and a column, written `ROW,COL`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pixel(pub usize, pub usize);

impl TryFrom<String> for Pixel {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        parse_pixel(&text).map(|(row, col)| Self(row, col)).ok_or("expected ROW,COL")
    }
}

#[derive(Deserialize)]
pub(super) struct View {
    pub path: String,
    style: Option<Style>,
    band: Option<u16>,
    /// The pixel that motion is made relative to.
    pub reference: Option<Pixel>,
    /// The zoom level. A tile shows every `2^level`th pixel.
    #[serde(default)]
    pub level: u8,
    /// The row of a tile, or of a pixel.
    #[serde(default)]
    pub row: u32,
    #[serde(default)]
    pub col: u32,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The time after which a draft of a tile will do.
    pub seconds: Option<f64>,
    /// Pixels with `;` between them.
    pub pixels: Option<String>,
    /// Whether a pixel comes with its time series.
    pub series: Option<bool>,
    #[serde(default)]
    pub csv: bool,
}

/// The samples of the latest tiles from afar, so that a draft is continued and new colours need no reading.
pub(crate) struct Pictures(Mutex<LruCache<String, (vsi::Stamps, Picture)>>);

impl Default for Pictures {
    fn default() -> Self {
        Self(LruCache::new(KEPT_TILES).into())
    }
}

/// The raster that a request names, with the style and the band to show.
#[derive(Clone, Copy)]
pub(super) struct Shown<'a> {
    pub console: &'a Console,
    pub view: &'a View,
    pub raster: &'a Preview,
    pub style: Style,
    pub band: usize,
    /// Alive for as long as the client waits for the answer.
    client: &'a Weak<()>,
}

/// Makes the handler that opens a request's raster for `work`, once a render slot is free.
pub(super) fn handler<T: Send + 'static>(
    work: fn(Shown) -> Reply<T>,
) -> impl Fn(Shared, Query<View>) -> Pending<T> + Clone {
    move |State(console), Query(view)| Box::pin(with_raster(console, view, work))
}

async fn with_raster<T: Send + 'static>(
    console: Arc<Console>,
    view: View,
    work: fn(Shown) -> Reply<T>,
) -> Reply<T> {
    let turn = Arc::clone(&console.render_slots).acquire_owned().await;
    // The server drops this future when the client goes away.
    let waiting = Arc::new(());
    let client = Arc::downgrade(&waiting);
    blocking(console, move |console| {
        let _turn = turn;
        let raster = Preview::open(image_at(&console.existing(&view.path)?.0))?;
        let style = view.style.unwrap_or_else(|| Style::all_for(&raster)[0]);
        let band = view.band.map_or(raster.usual_band(), usize::from);
        if !(1..=raster.file.bands).contains(&band) {
            refuse!(BAD_REQUEST, "{} has no band {band}", view.path);
        }
        work(Shown { console, view: &view, raster: &raster, style, band, client: &client })
    })
    .await
}

impl Shown<'_> {
    /// Returns the window of `pixel`, which must lie on the raster.
    pub fn window_of(&self, Pixel(row, col): Pixel) -> Reply<Rect> {
        if !Rect::whole(self.raster.file.size).contains(row, col) {
            refuse!(BAD_REQUEST, "row {row}, column {col} is outside {}", self.view.path);
        }
        Ok(Rect::pixel(row, col))
    }

    /// Fails once the client has gone away.
    pub fn check_awaited(&self) -> Reply<()> {
        if self.client.strong_count() == 0 {
            refuse!(REQUEST_TIMEOUT, "the client has gone away");
        }
        Ok(())
    }

    /// Tells whether the values are relative to a place, so that another can be chosen.
    pub fn is_motion(&self) -> bool {
        self.raster.tag("SIGN").is_some() && !self.raster.file.sample_type.is_complex()
    }

    /// Returns what is subtracted from every value: that of any new reference.
    pub fn origin(&self) -> Reply<f64> {
        let reference = self.view.reference.filter(|_| self.is_motion());
        let origin = reference.map_or(Ok(0.0), |pixel| self.value(self.band, pixel))?;
        if origin.is_nan() {
            refuse!(BAD_REQUEST, "the reference has no data in {}; choose another", self.view.path);
        }
        Ok(origin)
    }

    /// Reads the number that the style shows of `band` at `pixel`. No data is NaN.
    pub fn value(&self, band: usize, pixel: Pixel) -> Reply<f64> {
        Ok(self.style.number(self.sample_of(self.raster, band, pixel)?, self.raster))
    }

    /// Reads `pixel` of a `raster` that has the size of the one that is shown. No data is NaN.
    pub fn sample_of(&self, raster: &Preview, band: usize, pixel: Pixel) -> Reply<Complex64> {
        Ok(raster.sample(band, self.window_of(pixel)?, Shape::square(1))?[(0, 0)])
    }

    /// Reads `window` in `size` pixels, for at most about so many `seconds`. Returns the numbers that the style
    /// shows of the samples that `take` gives, by (band, row, column), and whether all were read.
    pub fn read(
        &self,
        window: Rect,
        size: Shape,
        seconds: Option<f64>,
        take: impl FnOnce(&Picture) -> Array3<Complex64>,
    ) -> Reply<(Array3<f64>, bool)> {
        let Self { raster, style, .. } = *self;
        let colour_bands = raster.colour_bands().filter(|_| style == Style::Colour);
        let bands = colour_bands.map_or(vec![self.band], Vec::from);
        let (path, are_continuous) = (&raster.file.path, style.is_continuous());
        // Stamps do not cover objects on a store, so the key has the length and the time.
        let key = format!("{:?}", (path, vsi::stat(path), &bands, window, size, are_continuous));
        let pictures = || self.console.pictures.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = pictures().pop(&key);
        let (stamps, mut picture) =
            kept.filter(|(stamps, _)| stamps.check().is_ok()).unwrap_or_else(|| {
                (
                    vsi::Stamps::of(&raster.file.files),
                    raster.plan(&bands, window, size, are_continuous),
                )
            });
        let started = Instant::now();
        let is_in_time = || seconds.is_none_or(|limit| started.elapsed().as_secs_f64() < limit);
        picture.advance(raster, || is_in_time() && self.check_awaited().is_ok())?;
        let numbers = take(&picture).mapv(|sample| style.number(sample, raster));
        let is_whole = picture.is_whole();
        if size != window.shape() {
            pictures().put(key, (stamps, picture));
        }
        Ok((numbers, is_whole))
    }
}

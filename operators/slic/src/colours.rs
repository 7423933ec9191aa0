//! The space in which an image's colours are compared, and its choice by what the image shows.

use swathflow_kernels::slic::{
    despeckle, despeckling_reach, smooth, smoothing_reach, speckle_votes, to_decibels,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, Samples};

use crate::{ImageKind, ImageSource, InstructionSet, Metric, Parameters, Survey, to_lab};

/// The smoothing of speckle, in pixels.
const SPECKLE_SMOOTHING: f64 = 2.0;

/// The most bands of a radar image, which are its polarisations.
const POLARISATIONS: usize = 4;

/// Speckle is sought in this many windows down and across, each of this edge.
const PROBES: (usize, usize) = (3, 32);

/// An image is speckled if this share of at least so many patches is.
const SPECKLED: (f64, usize) = (0.8, 8);

/// The conversions that an image's values go through before they are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Colours {
    /// True to convert sRGB to CIELAB.
    pub lab: bool,
    /// True to weigh hues more, if the survey finds the image to be a photograph.
    pub may_be_photograph: bool,
    /// True to convert powers to decibels.
    pub db: bool,
    /// True if the values are the decibels of radar as they come.
    pub are_decibels: bool,
    /// The width of the Gaussian that then smooths them, in pixels, or 0.
    pub smooth: f64,
}

impl Colours {
    /// Returns the conversions that `parameters` name.
    pub fn given(parameters: &Parameters) -> Self {
        let Parameters { lab, db, smooth, .. } = *parameters;
        Self { lab, db, smooth: smooth.unwrap_or_default(), ..Self::default() }
    }

    /// Adds to the [`given`](Self::given) ones those that suit a photograph or radar, unless `parameters` speak of the
    /// values as they are. It reads a few small windows of an image that may be radar power.
    ///
    /// # Errors
    ///
    /// Fails if the image cannot be read.
    pub fn choose(parameters: &Parameters, image: &ImageSource) -> Result<Self> {
        let given = Self::given(parameters);
        let smooth = parameters.smooth.unwrap_or(SPECKLE_SMOOTHING);
        let radar = Self { db: true, smooth, ..given };
        let is_open = !given.db && parameters.compactness.is_none();
        Ok(match image.kind {
            _ if parameters.raw || given.lab => given,
            ImageKind::RadarDecibels => Self { db: false, are_decibels: true, ..radar },
            _ if is_open && is_speckled(image)? => radar,
            ImageKind::Picture if is_open => Self { may_be_photograph: true, ..given },
            _ => given,
        })
    }

    /// Says what is compared, such as `decibels, smoothed over 2 pixels`, unless it is the values as they are.
    pub fn description(&self) -> Option<String> {
        let space = [(self.lab, "CIELAB"), (self.db, "decibels")].into_iter().find(|it| it.0);
        let smoothed = (self.smooth > 0.0).then(|| format!("smoothed over {} pixels", self.smooth));
        let parts = Vec::from_iter(space.map(|it| it.1.to_owned()).into_iter().chain(smoothed));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Returns the pixels that the conversion needs around a tile.
    pub(crate) fn halo(&self) -> Shape {
        let reach = if self.is_radar() { despeckling_reach } else { smoothing_reach };
        Shape::square(reach(self.smooth))
    }

    fn is_radar(&self) -> bool {
        self.db || self.are_decibels
    }

    /// Returns the bytes of a converted pixel of `image`.
    pub(crate) fn bytes_per_pixel(&self, image: &ImageSource) -> usize {
        match self.lab || self.db || self.smooth > 0.0 {
            true => image.bands * size_of::<f32>() + 1,
            false => image.bytes_per_pixel,
        }
    }

    /// Converts each pixel of `tile` by itself. If smoothing is to follow, the result is floats with NaN for no data.
    pub(crate) fn convert(&self, tile: ImageTile, white: f64) -> Result<ImageTile> {
        let tile = if self.lab { to_lab(&tile, white)? } else { tile };
        if !self.db && self.smooth == 0.0 {
            return Ok(tile);
        }
        let mut values = tile.to_f32();
        if self.db {
            to_decibels(values.view_mut());
        }
        Ok(Tile::new(tile.rect(), values).into())
    }

    /// Smooths the part `core` of converted pixels, which have the [`halo`](Self::halo) around it.
    pub(crate) fn smoothed(
        &self,
        simd: InstructionSet,
        window: &Tile<f32>,
        core: Rect,
    ) -> ImageTile {
        let smooth = if self.is_radar() { despeckle } else { smooth };
        Tile::new(core, smooth(simd, window.view(), [core, window.rect()], self.smooth)).into()
    }

    /// Returns the source of the converted and smoothed pixels of `image`.
    pub(crate) fn source(self, image: &ImageSource, simd: InstructionSet) -> Source<ImageTile> {
        let (tiles, size, white) = (image.tiles.clone(), image.extent.size(), image.white);
        Source::new(move || {
            let mut read = tiles.reader();
            Ok(move |rect: Rect| {
                let converted = self.convert(read(rect.grow(self.halo()).clip(size))?, white)?;
                Ok(match &converted.samples {
                    Samples::F32(window) if self.smooth > 0.0 => self.smoothed(simd, window, rect),
                    _ => converted,
                })
            })
        })
    }

    /// Estimates the metric from the `survey` of converted pixels.
    pub(crate) fn metric(&self, parameters: &Parameters, survey: &Survey) -> Metric {
        if parameters.standardize {
            return survey.standardized_metric(parameters.compactness);
        }
        let of_photograph = self.may_be_photograph.then(|| survey.photograph_metric()).flatten();
        of_photograph.unwrap_or_else(|| survey.metric(parameters.compactness))
    }
}

/// Tells whether windows spread over `image` show the speckle of radar. Bytes have been stretched already.
fn is_speckled(image: &ImageSource) -> Result<bool> {
    if image.bands > POLARISATIONS || image.white == f64::from(u8::MAX) {
        return Ok(false);
    }
    let (size, (count, edge)) = (image.extent.size(), PROBES);
    let (mut read, mut patches, mut speckled) = (image.tiles.reader(), 0, 0);
    let start = |at: usize, length: usize| length.saturating_sub(edge) * (at + 1) / (count + 1);
    for (row, col) in Rect::whole(Shape::square(count)).positions() {
        let window = Rect::at(start(row, size.rows), start(col, size.cols), Shape::square(edge));
        let votes = speckle_votes(read(window.clip(size))?.to_f64().view());
        (patches, speckled) = (patches + votes[0], speckled + votes[1]);
        // Most images are told by one window.
        if patches >= SPECKLED.1 && 2 * speckled < patches {
            return Ok(false);
        }
    }
    Ok(patches >= SPECKLED.1 && speckled as f64 >= SPECKLED.0 * patches as f64)
}

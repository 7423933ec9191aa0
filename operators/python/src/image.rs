//! An array as the image of a segmentation, in the types that the program reads a file in.

use std::sync::Arc;

use ndarray::{Array3, Axis};
use num_complex::Complex32;
use swathflow_kernels::fills::Content;
use swathflow_kernels::slic::to_decibels;
use swathflow_slic::{ImageKind, ImageSource};
use swathflow_tiles::Samples;
use swathflow_tiles::prelude::*;

use crate::input::{Input, Value, Values};

/// The bands of an image.
#[derive(Clone)]
pub struct Image(Input);

impl Image {
    pub fn new(input: Input) -> Self {
        Self(input.with_fills(Content::Imagery))
    }

    /// Returns the image as the source of a pass. One that `is_map` has a place on the ground.
    pub fn source(&self, is_map: bool, borders: Option<Input>) -> ImageSource {
        let (Self(input), image) = (self, self.clone());
        let white = match *input.values {
            Values::U8(_) => u8::MAX.into(),
            Values::U16(_) => u16::MAX.into(),
            Values::I16(_) => i16::MAX.into(),
            _ => 1.0,
        };
        ImageSource {
            tiles: Source::from_fn(move |rect| Ok(image.read(rect))),
            extent: input.extent(),
            bands: input.planes(),
            bytes_per_pixel: input.planes() * size_of::<f64>() + 1,
            white,
            kind: match input.is_complex() {
                true => ImageKind::RadarDecibels,
                false if is_map => ImageKind::Map,
                false => ImageKind::Picture,
            },
            zones: borders.map(|zones| zones.source(0..1, 0)),
            is_mixed: false,
            reading_bytes: Arc::new(|_| 0),
        }
    }

    /// Returns the source of each band by itself, with its own mask.
    pub fn bands(&self) -> Source<Vec<ImageTile>> {
        let image = self.clone();
        Source::from_fn(move |rect| {
            let (samples, valid) = image.read_samples(rect);
            let band = |at| ImageTile {
                samples: samples.plane(at),
                mask: valid.as_ref().map(|all| all.plane(at)),
            };
            Ok((0..image.0.planes()).map(band).collect())
        })
    }

    /// Reads all bands into one tile. Where they differ in their no data, it has floats with NaN.
    fn read(&self, rect: Rect) -> ImageTile {
        let (samples, valid) = self.read_samples(rect);
        let is_shared =
            |all: &Tile<u8>| (1..all.planes()).all(|at| all.plane_view(at) == all.plane_view(0));
        let Some(valid) = valid.as_ref().filter(|all| !is_shared(all)) else {
            return ImageTile { samples, mask: valid.map(|all| all.plane(0)) };
        };
        let mut values = samples.to_f64();
        values.zip_mut_with(&valid.view(), |value, &valid| {
            *value = if valid == 0 { f64::NAN } else { *value }
        });
        match samples {
            Samples::F64(_) => Tile::new(rect, values).into(),
            _ => Tile::new(rect, values.mapv(|value| value as f32)).into(),
        }
    }

    /// Reads all bands, with a plane for each that is 0 where it has no data.
    fn read_samples(&self, rect: Rect) -> (Samples, Option<Tile<u8>>) {
        fn read<P: Value>(
            input: &Input,
            rect: Rect,
            wrap: impl Fn(Tile<P>) -> Samples,
        ) -> (Samples, Option<Array3<bool>>) {
            let (values, gaps) = input.read(0..input.planes(), rect);
            (wrap(Tile::new(rect, values)), gaps)
        }
        let decibels = |samples: Tile<Complex32>| {
            let mut power = samples.view().mapv(|sample| sample.norm_sqr());
            to_decibels(power.view_mut());
            Samples::F32(Tile::new(rect, power))
        };
        let (samples, gaps) = match *self.0.values {
            Values::U8(_) => read(&self.0, rect, Samples::U8),
            Values::U16(_) => read(&self.0, rect, Samples::U16),
            Values::I16(_) => read(&self.0, rect, Samples::I16),
            Values::F32(_) => read(&self.0, rect, Samples::F32),
            Values::C32(_) | Values::C64(_) => read(&self.0, rect, decibels),
            _ => read(&self.0, rect, Samples::F64),
        };
        let gaps = gaps.filter(|gaps| {
            gaps.len_of(Axis(0)) > 0 && gaps.fold(false, |any, is_gap| any | is_gap)
        });
        (samples, gaps.map(|gaps| Tile::new(rect, gaps.mapv(|is_gap| u8::from(!is_gap)))))
    }
}

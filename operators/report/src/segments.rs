//! A picture of segments' borders over their image, from one pixel in every few.

use std::path::Path;

use ndarray::{Array2, Array3, Axis, s};
use swathflow_tiles::prelude::*;

use crate::picture::{self, BORDER};

const MAX_EDGE: usize = 2048;

/// The least width of a segment in the picture's pixels. The borders of smaller ones would hide the image.
const MIN_SEGMENT: usize = 4;

/// The share of values at each end that the stretch clips.
const CLIPPED: f64 = 0.02;

/// The plane of a sample, after its colours, that is 0 for no data or else one of the values below.
const KIND: usize = 3;
const INSIDE: f32 = 1.0;
const ON_BORDER: f32 = 2.0;

/// The plan of a picture of up to 2048 pixels a side, which shows segments' borders over their image.
#[derive(Clone, Copy, Debug)]
pub struct SegmentPreview {
    size: Shape,
    stride: usize,
    /// True if the segments are large enough for their borders to be drawn.
    pub shows_borders: bool,
    /// The bands that are red, green and blue.
    bands: [usize; 3],
    is_rgb8: bool,
}

impl SegmentPreview {
    /// Plans for an image of `size` with segments about `step` pixels wide, whose `bands` are red, green
    /// and blue. 8-bit RGB is shown as it is, and any other image is stretched.
    pub fn new(size: Shape, step: usize, bands: [usize; 3], is_rgb8: bool) -> Self {
        let stride = size.rows.max(size.cols).div_ceil(MAX_EDGE);
        Self {
            size,
            stride,
            shows_borders: stride == 1 || step >= MIN_SEGMENT * stride,
            bands,
            is_rgb8,
        }
    }

    /// Returns the pixels of labels that [`sample`](Self::sample) needs around a tile.
    pub fn halo(&self) -> usize {
        if self.shows_borders { self.stride } else { 0 }
    }

    /// Returns the bytes of all the samples, their copy in one piece, and the picture.
    pub fn bytes(&self) -> usize {
        Rect::whole(self.size).cells(self.stride).area() * 44
    }

    /// Returns the picture's pixels that fall in the core of `labels`, if any do. `bands` cover that core,
    /// one in each tile.
    pub fn sample(&self, labels: &Partition<u32>, bands: &[ImageTile]) -> Option<Tile<f32>> {
        let Partition { core, window, .. } = *labels;
        let stride = self.stride;
        let [top, left, bottom, right] =
            [core.top, core.left, core.bottom, core.right].map(|edge| edge.div_ceil(stride));
        let rect = Some(Rect { top, left, bottom, right }).filter(|rect| rect.area() > 0)?;
        let mut planes = Array3::zeros((KIND + 1, rect.shape().rows, rect.shape().cols));
        for (plane, mut samples) in planes.outer_iter_mut().take(KIND).enumerate() {
            let values = bands[self.bands[plane]].samples.to_f64();
            let sampled = values
                .slice(s![0, top * stride - core.top..;stride, left * stride - core.left..;stride]);
            samples.zip_mut_with(&sampled, |sample, &value| *sample = value as f32);
        }
        let labels = labels.assemble();
        let label = |row: usize, col: usize| {
            labels.view().get((0, row * stride - window.top, col * stride - window.left)).copied()
        };
        let kinds = planes.index_axis_mut(Axis(0), KIND);
        for (kind, (row, col)) in kinds.into_iter().zip(rect.positions()) {
            let differs = |next: Option<u32>| next.is_some() && next != label(row, col);
            let is_on_border = differs(label(row + 1, col)) || differs(label(row, col + 1));
            *kind = match label(row, col) {
                Some(0) => 0.0,
                _ if self.shows_borders && is_on_border => ON_BORDER,
                _ => INSIDE,
            };
        }
        Some(Tile::new(rect, planes))
    }

    /// Writes the PNG file from all its samples. No data is transparent.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(&self, samples: &[Tile<f32>], path: &Path) -> Result<(), String> {
        let whole = Tile::mosaic(Rect::whole(self.size).cells(self.stride), samples);
        let (planes, kinds) = (whole.view(), whole.plane_view(KIND));
        let stretch = |plane: usize| {
            let valid =
                whole.plane_view(plane).into_iter().zip(kinds).filter(|(_, kind)| **kind > 0.0);
            let mut values = Vec::from_iter(valid.map(|(value, _)| *value));
            let last = values.len().checked_sub(1).filter(|_| !self.is_rgb8)?;
            Some([CLIPPED, 1.0 - CLIPPED].map(|share| {
                *values.select_nth_unstable_by((last as f64 * share) as usize, f32::total_cmp).1
            }))
        };
        let ranges = [0, 1, 2].map(|plane| stretch(plane).unwrap_or([0.0, 255.0]));
        let pixels = Array2::from_shape_fn(kinds.dim(), |(row, col)| {
            let level = |plane: usize| {
                let [low, high] = ranges[plane];
                ((planes[[plane, row, col]] - low) / (high - low) * 255.0).round() as u8
            };
            match kinds[[row, col]] {
                ON_BORDER => BORDER,
                INSIDE => [level(0), level(1), level(2), u8::MAX],
                _ => picture::NO_DATA,
            }
        });
        picture::write(path, pixels.view())
    }
}

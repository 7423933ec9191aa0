//! `--preview`: the segments' borders over the image, from one pixel in every few.

use std::path::Path;

use ndarray::{Array2, Array3, Axis, s};
use swathflow_slic::regions::LabelledTile;
use swathflow_tiles::{Rect, Result, Shape, Tile};

use swathflow_report::picture::{self, BORDER};

const MAX_EDGE: usize = 2048;

/// Borders of segments that are fewer pixels of the picture across would hide the image.
const MIN_SEGMENT: usize = 4;

/// The share of values at each end that the stretch clips.
const CLIPPED: f64 = 0.02;

/// After the colours, a plane says what the pixel is.
const KIND: usize = 3;
const INSIDE: f32 = 1.0;
const ON_BORDER: f32 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Preview {
    size: Shape,
    stride: usize,
    pub shows_borders: bool,
    /// Whether the image is 8-bit RGB, which is shown as it is.
    as_it_is: bool,
}

impl Preview {
    pub fn new(size: Shape, step: usize, as_it_is: bool) -> Self {
        let stride = size.rows.max(size.cols).div_ceil(MAX_EDGE);
        Self { size, stride, shows_borders: stride == 1 || step >= MIN_SEGMENT * stride, as_it_is }
    }

    pub fn halo(&self) -> usize {
        if self.shows_borders { self.stride } else { 0 }
    }

    /// Its samples, their copy in one piece, and the picture.
    pub fn bytes(&self) -> usize {
        Rect::whole(self.size).cells(self.stride).area() * 44
    }

    /// The picture's pixels that fall in `tile`, if any do.
    pub fn sample(&self, (labels, bands): &LabelledTile) -> Option<Tile<f32>> {
        let (core, stride) = (labels.core, self.stride);
        let [top, left, bottom, right] =
            [core.top, core.left, core.bottom, core.right].map(|edge| edge.div_ceil(stride));
        let rect = Some(Rect { top, left, bottom, right }).filter(|rect| rect.area() > 0)?;
        let mut planes = Array3::zeros((KIND + 1, rect.shape().rows, rect.shape().cols));
        for (plane, mut samples) in planes.outer_iter_mut().take(KIND).enumerate() {
            let values = bands[if bands.len() < 3 { 0 } else { plane }].samples.to_f64();
            let sampled = values
                .slice(s![0, top * stride - core.top..;stride, left * stride - core.left..;stride]);
            samples.zip_mut_with(&sampled, |sample, &value| *sample = value as f32);
        }
        let (window, labels) = (labels.window, labels.assemble());
        let label = |row: usize, col: usize| {
            labels.view().get((0, row * stride - window.top, col * stride - window.left)).copied()
        };
        for (kind, (row, col)) in
            planes.index_axis_mut(Axis(0), KIND).iter_mut().zip(rect.positions())
        {
            let differs = |next: Option<u32>| next.is_some() && next != label(row, col);
            *kind = match label(row, col) {
                Some(0) => 0.0,
                _ if self.shows_borders
                    && (differs(label(row + 1, col)) || differs(label(row, col + 1))) =>
                {
                    ON_BORDER
                }
                _ => INSIDE,
            };
        }
        Some(Tile::new(rect, planes))
    }

    /// Writes the picture from all its samples. No data is transparent.
    pub fn write(&self, samples: &[Tile<f32>], path: &Path) -> Result<(), String> {
        let whole = Tile::mosaic(Rect::whole(self.size).cells(self.stride), samples);
        let (planes, kinds) = (whole.view(), whole.plane_view(KIND));
        let stretch = |plane: usize| {
            let mut values: Vec<_> = whole
                .plane_view(plane)
                .iter()
                .zip(kinds)
                .filter(|(_, kind)| **kind > 0.0)
                .map(|(value, _)| *value)
                .collect();
            let last = values.len().checked_sub(1).filter(|_| !self.as_it_is)?;
            Some([CLIPPED, 1.0 - CLIPPED].map(|share| {
                *values.select_nth_unstable_by((last as f64 * share) as usize, f32::total_cmp).1
            }))
        };
        let ranges = [0, 1, 2].map(|plane| stretch(plane).unwrap_or([0.0, 255.0]));
        let pixels = Array2::from_shape_fn(kinds.dim(), |(row, col)| {
            let level = |plane: usize| {
                ((planes[[plane, row, col]] - ranges[plane][0])
                    / (ranges[plane][1] - ranges[plane][0])
                    * 255.0)
                    .round() as u8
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

//! An image, read on another grid than its own.

use ndarray::{ArrayViewMut2, ArrayViewMut3};
use swathflow_tiles::{ImageTile, Samples, with_samples};

use super::decoding::Decoding;
use super::geo_grid::{Locator, Mapping, bounds};
use super::image::Image;
use super::planes::{Planes, widened};
use crate::prelude::*;

/// The most source samples that are read at once for resampling.
pub(super) const MAX_WINDOW: usize = 1 << 21;

/// Keeps a position that lies on an edge between two pixels from falling either way by rounding.
const NUDGE: f64 = 1e-6;

#[derive(Clone, Debug)]
pub(super) struct Overlay {
    pub image: Image,
    pub mapping: Mapping,
    /// Whether finer pixels are averaged by area. Otherwise, and for coarser or turned ones, the nearest is taken.
    pub averages: bool,
}

impl Overlay {
    /// Returns the bytes of one sample once it is on the target's grid.
    pub fn sample_bytes(&self) -> usize {
        let least = if matches!(self.mapping, Mapping::Shifted(..)) { 0 } else { 4 };
        self.image.sample_bytes().max(least)
    }

    /// Returns half a target pixel's height and width in source pixels, if they are to be averaged.
    fn reach(&self) -> Option<[f64; 2]> {
        let Mapping::Affine(t, _) = self.mapping else { return None };
        (self.averages && t.is_axis_aligned() && t[1].abs().min(t[5].abs()) > 1.01)
            .then(|| [t[5].abs() / 2.0, t[1].abs() / 2.0])
    }
}

pub(super) struct OverlayReader {
    overlay: Arc<Overlay>,
    /// The file and its locator, from the first read on.
    opened: Option<(Dataset, Locator)>,
}

impl OverlayReader {
    pub fn new(overlay: &Arc<Overlay>) -> Self {
        Self { overlay: Arc::clone(overlay), opened: None }
    }

    /// Closes the file until the next read.
    pub fn close(&mut self) {
        self.opened = None;
    }

    /// Reads the target's pixels `window`, as a tile at `rect`. Resampled values are floats, with
    /// NaN for no data.
    pub fn read(&mut self, window: Rect, rect: Rect) -> Result<Planes> {
        let Overlay { image, mapping, .. } = &*self.overlay;
        let (dataset, locator) = match &mut self.opened {
            Some(opened) => opened,
            closed => closed.insert((image.file.dataset()?, Locator::new(mapping)?)),
        };
        if let &Mapping::Shifted(row, col) = mapping {
            let in_file = Rect::at(window.top + row, window.left + col, window.shape());
            return image.read(dataset, in_file, rect);
        }
        let mut values =
            Array3::from_elem((image.bands.len(), rect.shape().rows, rect.shape().cols), f64::NAN);
        let mut zeros = Array2::from_elem(rect.shape().dim(), false);
        resample(&self.overlay, dataset, locator, window, values.view_mut(), zeros.view_mut())?;
        let zeros = zeros.iter().any(|&it| it).then_some(zeros);
        let samples = match image.decoding {
            Decoding::F64 => Samples::F64(Tile::new(rect, values)),
            _ => Samples::F32(Tile::new(rect, values.mapv(|value| value as f32))),
        };
        Ok(Planes { samples, masks: vec![None; image.bands.len()], zeros })
    }
}

/// Sets `values`, and `zeros` where they are 0 from a patch that is yet to be confirmed as a fill.
fn resample(
    overlay: &Overlay,
    dataset: &Dataset,
    locator: &Locator,
    window: Rect,
    mut values: ArrayViewMut3<f64>,
    mut zeros: ArrayViewMut2<bool>,
) -> Result<()> {
    let (image, centres, reach) = (&overlay.image, locator.centres(window), overlay.reach());
    let Some(source) = bounds(&centres, image.file.size) else { return Ok(()) };
    let [down, across] = reach.map_or([0; 2], |reach| reach.map(|it| it as usize + 1));
    let source = source.grow(Shape::new(down, across)).clip(image.file.size);
    if source.area() * image.bands.len() > MAX_WINDOW && window.area() > 1 {
        drop(centres);
        let Shape { rows, cols } = window.shape();
        let half = if rows > cols {
            Shape::new(rows.div_ceil(2), cols)
        } else {
            Shape::new(rows, cols.div_ceil(2))
        };
        return Grid::new(window.shape(), half).rects().try_for_each(|place| {
            let part = Rect::at(window.top + place.top, window.left + place.left, place.shape());
            let values = values.slice_mut(s![.., place.rows(), place.cols()]);
            let zeros = zeros.slice_mut(s![place.rows(), place.cols()]);
            resample(overlay, dataset, locator, part, values, zeros)
        });
    }
    // Along one axis, the source pixels under a target pixel, each with how much of it is covered.
    let within = [source.rows(), source.cols()];
    let under = |centre: f64, reach: f64, axis: usize| {
        let within = &within[axis];
        let (low, high) = (centre - reach, centre + reach);
        let pixels = ((low + NUDGE) as usize).max(within.start)
            ..((high - NUDGE).ceil() as usize).min(within.end);
        // Rounded, so that whole pixels weigh exactly alike.
        let covered =
            move |at: usize| ((high.min(at as f64 + 1.0) - low.max(at as f64)) * 65536.0).round();
        pixels.map(move |at| (at - within.start, covered(at)))
    };
    let nearest = |centre: f64, axis: usize| {
        let within = &within[axis];
        let (at, is_inside) = ((centre + NUDGE) as usize, centre + NUDGE >= 0.0);
        (is_inside && within.contains(&at)).then(|| at - within.start)
    };
    let mut planes = image.read(dataset, source, source)?;
    let patches = planes.zeros.take();
    if let Some(patches) = &patches {
        planes.drop_in_all_bands(patches);
    }
    for (band, mut values) in values.outer_iter_mut().enumerate() {
        let tile: ImageTile = planes.band(band);
        let mask = tile.mask_view();
        with_samples!(&tile.samples, samples => {
            let samples = samples.plane_view(0);
            let valid = |at: (usize, usize)| {
                Some(widened(samples[at])).filter(|it| it.is_finite() && mask.is_none_or(|mask| mask[at] != 0))
            };
            for (value, centre) in values.iter_mut().zip(&centres) {
                let Some(reach) = reach else {
                    let at = nearest(centre[0], 0).zip(nearest(centre[1], 1));
                    *value = at.and_then(valid).unwrap_or(f64::NAN);
                    continue;
                };
                let (mut sum, mut count) = (0.0, 0.0);
                for (row, down) in under(centre[0], reach[0], 0) {
                    for (col, across) in under(centre[1], reach[1], 1) {
                        if let Some(sample) = valid((row, col)) {
                            (sum, count) = (sum + sample * down * across, count + down * across);
                        }
                    }
                }
                *value = sum / count;
            }
        });
        let Some(patches) = &patches else { continue };
        for ((value, zero), centre) in values.iter_mut().zip(&mut zeros).zip(&centres) {
            let at = nearest(centre[0], 0).zip(nearest(centre[1], 1));
            if value.is_nan() && at.is_some_and(|at| patches[at]) {
                (*value, *zero) = (0.0, true);
            }
        }
    }
    Ok(())
}

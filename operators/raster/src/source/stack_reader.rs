use std::ops::Range;
use std::sync::Arc;

use gdal::Dataset;
use ndarray::Array3;
use num_complex::Complex32;
use swathflow_tiles::{Context, Rect, Result, Tile};

use super::mask::MaskReader;
use super::{Mask, Parts, RasterFile, Stack};
use crate::gdal_calls::{open_file_allowance, read_into, read_mask};

/// The datasets of one date. They are opened when they are needed.
#[derive(Default)]
struct Datasets {
    samples: Option<Dataset>,
    second: Option<Dataset>,
    phase: Option<Dataset>,
}

/// Reads windows of a [`Stack`]. Each worker needs its own.
pub struct StackReader {
    stack: Arc<Stack>,
    /// The dates that are bands of one dataset, and so are decoded together.
    groups: Vec<Range<usize>>,
    datasets: Vec<Datasets>,
    /// So many dates' files stay open. The rest are opened for each read.
    max_open: usize,
    mask: Option<MaskReader>,
}

impl StackReader {
    /// For one of `readers` in this process, which share its limit on open files.
    pub fn new(stack: &Arc<Stack>, readers: usize) -> Self {
        let dates = Vec::from_iter(0..stack.files.len());
        let together = |&one: &usize, &other: &usize| {
            stack.files[one].address.shares_dataset(&stack.files[other].address)
        };
        // GDAL keeps headers open too.
        let for_each_date = stack.files[0].files.len().max(1)
            * (1 + usize::from(stack.storage[0].second.is_some()))
            + usize::from(stack.simulated_phase.is_some());
        Self {
            stack: Arc::clone(stack),
            groups: dates
                .chunk_by(together)
                .map(|group| group[0]..group[0] + group.len())
                .collect(),
            datasets: dates.iter().map(|_| Datasets::default()).collect(),
            max_open: (open_file_allowance(readers) / for_each_date).max(1),
            mask: stack.mask.as_ref().map(Mask::reader),
        }
    }

    /// The samples of `rect`, which counts from the crop's corner, with a plane for each date. What a
    /// file marks as no data becomes 0.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<Complex32>> {
        let (stack, window, area) = (&self.stack, self.stack.extent.in_file(rect), rect.area());
        let mut samples = bytemuck::zeroed_vec::<Complex32>(stack.files.len() * area);
        for dates in &self.groups {
            let planes = &mut samples[dates.start * area..dates.end * area];
            self.datasets[dates.start].read(stack, dates.clone(), window, planes)?;
            for (date, plane) in dates.clone().zip(planes.chunks_exact_mut(area)) {
                let datasets = &mut self.datasets[date];
                if let Some(phase) =
                    stack.simulated_phase.as_ref().and_then(|all| all.rasters[date].as_ref())
                {
                    phase.subtract(&mut datasets.phase, window, plane)?;
                }
                if date >= self.max_open {
                    *datasets = Datasets::default();
                }
            }
        }
        if let Some(mask) = &mut self.mask {
            let kept = mask.read(window, rect)?;
            samples.chunks_exact_mut(area).for_each(|plane| keep_valid(plane, kept.view()));
        }
        let dim = (stack.files.len(), rect.shape().rows, rect.shape().cols);
        Ok(Tile::new(rect, Array3::from_shape_vec(dim, samples).expect("sized to fit")))
    }

    /// `tile`, which lies on the stack's crop, with 0 where the stack's mask does not keep it.
    pub fn apply_mask(&mut self, tile: Tile<Complex32>) -> Result<Tile<Complex32>> {
        let (Some(mask), rect) = (&mut self.mask, tile.rect()) else { return Ok(tile) };
        let (kept, mut samples) =
            (mask.read(self.stack.extent.in_file(rect), rect)?, tile.view().to_owned());
        samples.outer_iter_mut().for_each(|plane| keep_valid(plane, kept.view()));
        Ok(Tile::new(rect, samples))
    }
}

impl Datasets {
    fn read(
        &mut self,
        stack: &Stack,
        dates: Range<usize>,
        window: Rect,
        planes: &mut [Complex32],
    ) -> Result<()> {
        let (files, window) =
            (&stack.files[dates.clone()], stack.overlap.in_file(dates.start, window));
        let (dataset, unreadable) =
            (files[0].opened(&mut self.samples)?, || files[0].cannot_read());
        let bands = Vec::from_iter(files.iter().map(RasterFile::band));
        // A real band gives the real part.
        read_into(dataset, &bands, window, planes).context(unreadable)?;
        if let Some((file, parts)) = &stack.storage[dates.start].second {
            let is_apart = !file.address.shares_dataset(&files[0].address);
            let other = if is_apart { file.opened(&mut self.second)? } else { dataset };
            let mut values = vec![0.0; window.area()];
            read_into(other, &[file.band()], window, &mut values).context(|| file.cannot_read())?;
            for (sample, value) in planes.iter_mut().zip(values) {
                let pair = Complex32::new(sample.re, value);
                *sample = match parts {
                    Parts::AmplitudePhase if !files[0].is_fill(pair) => {
                        Complex32::from_polar(pair.re, pair.im)
                    }
                    _ => pair,
                };
            }
        }
        for ((date, file), plane) in dates.zip(files).zip(planes.chunks_exact_mut(window.area())) {
            if stack.storage[date].has_mask {
                keep_valid(
                    &mut *plane,
                    &read_mask(dataset, file.band(), window).context(unreadable)?,
                );
            }
            if file.nodata.is_some_and(|fill| (fill as f32).is_normal()) {
                plane
                    .iter_mut()
                    .filter(|it| file.is_fill(**it))
                    .for_each(|it| *it = Complex32::ZERO);
            }
        }
        Ok(())
    }
}

fn keep_valid<'a>(
    plane: impl IntoIterator<Item = &'a mut Complex32>,
    mask: impl IntoIterator<Item = &'a u8>,
) {
    plane
        .into_iter()
        .zip(mask)
        .filter(|(_, valid)| **valid == 0)
        .for_each(|(sample, _)| *sample = Complex32::ZERO);
}

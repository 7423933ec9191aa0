use std::ops::Range;

use super::fills::is_sentinel;
use super::gaps;
use super::mask::MaskReader;
use super::{FillSearch, Mask, Parts, RasterFile, Stack};
use crate::gdal_calls::{read_into, read_mask};
use crate::opening::open_file_allowance;
use crate::prelude::*;

/// The datasets of one date. They are opened when they are needed.
#[derive(Default)]
struct Datasets {
    samples: Option<Dataset>,
    second: Option<Dataset>,
    phase: Option<Dataset>,
}

/// A reader of windows of a [`Stack`]. Each worker needs its own.
pub struct StackReader {
    stack: Arc<Stack>,
    /// The dates that are bands of one dataset, and so are decoded together.
    groups: Vec<Range<usize>>,
    datasets: Vec<Datasets>,
    /// The most dates whose files stay open. The rest are opened for each read.
    max_open: usize,
    mask: Option<MaskReader>,
}

impl StackReader {
    /// Creates a reader for one of `readers` in this process, which share its limit on open files.
    pub fn new(stack: &Arc<Stack>, readers: usize) -> Self {
        let dates = Vec::from_iter(0..stack.files.len());
        let together = |&one: &usize, &other: &usize| {
            stack.files[one].address.shares_dataset(&stack.files[other].address)
                && stack.storage[one].is_absent == stack.storage[other].is_absent
        };
        // GDAL keeps headers open too.
        let for_each_date = stack.files[0].files.len().max(1)
            * (1 + usize::from(stack.storage[0].second.is_some()))
            + usize::from(stack.simulated_phase.is_some());
        let groups = dates.chunk_by(together).map(|group| group[0]..group[0] + group.len());
        Self {
            stack: Arc::clone(stack),
            groups: groups.collect(),
            datasets: dates.iter().map(|_| Datasets::default()).collect(),
            max_open: (open_file_allowance(readers) / for_each_date).max(1),
            mask: stack.mask.as_ref().map(Mask::reader),
        }
    }

    /// Reads `rect`, which counts from the crop's corner, as (date, row, column). No data becomes
    /// 0, whether a file marks it or it is an untagged fill.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read.
    #[expect(clippy::missing_panics_doc, reason = "the buffer is sized to fit")]
    pub fn read(&mut self, rect: Rect) -> Result<Tile<Complex32>> {
        let (stack, window, area) = (&self.stack, self.stack.extent.in_file(rect), rect.area());
        let mut samples = bytemuck::zeroed_vec::<Complex32>(stack.files.len() * area);
        for dates in self.groups.iter().filter(|dates| !stack.storage[dates.start].is_absent) {
            let planes = &mut samples[dates.start * area..dates.end * area];
            self.datasets[dates.start].read(stack, dates.clone(), window, planes)?;
            for (date, plane) in dates.clone().zip(planes.chunks_exact_mut(area)) {
                let datasets = &mut self.datasets[date];
                let phase =
                    stack.simulated_phase.as_ref().and_then(|all| all.rasters[date].as_ref());
                if let Some(phase) = phase {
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
}

impl Stack {
    /// Returns the source of what a [`StackReader`] reads, for so many `readers` in this process.
    pub fn source(&self, readers: usize) -> Source<Tile<Complex32>> {
        let stack = Arc::new(self.clone());
        Source::new(move || {
            let mut reader = StackReader::new(&stack, readers);
            Ok(move |rect| reader.read(rect))
        })
    }

    /// Returns the source of the stack's mask on its crop, if it has one. Pixels to drop are 0.
    pub fn mask_source(&self) -> Option<Source<Tile<u8>>> {
        let mask = self.mask.clone()?;
        let extent = self.extent;
        Some(Source::new(move || {
            let mut reader = mask.reader();
            Ok(move |rect| reader.read(extent.in_file(rect), rect))
        }))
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
        let files = &stack.files[dates.clone()];
        let window = stack.overlap.in_file(dates.start, window);
        let dataset = files[0].opened(&mut self.samples)?;
        let unreadable = |cause| files[0].cannot_read(cause);
        let bands = Vec::from_iter(files.iter().map(RasterFile::band));
        // A real band gives the real part.
        read_into(dataset, &bands, window, planes).map_err(unreadable)?;
        if let Some((file, parts)) = &stack.storage[dates.start].second {
            let is_apart = !file.address.shares_dataset(&files[0].address);
            let other = if is_apart { file.opened(&mut self.second)? } else { dataset };
            let values = file.read::<f32>(other, &[file.band()], window)?;
            for (sample, &value) in planes.iter_mut().zip(values.as_slice().expect("just read")) {
                let pair = Complex32::new(sample.re, value);
                let is_fill = files[0].is_fill(pair) || untagged_fill(pair, &stack.fills).is_some();
                *sample = match parts {
                    Parts::AmplitudePhase if !is_fill => Complex32::from_polar(pair.re, pair.im),
                    _ => pair,
                };
            }
        }
        for ((date, file), plane) in dates.zip(files).zip(planes.chunks_exact_mut(window.area())) {
            if stack.storage[date].has_mask {
                let mask = read_mask(dataset, file.band(), window, window.shape());
                keep_valid(&mut *plane, &mask.map_err(unreadable)?);
            }
            if file.nodata.is_some_and(|fill| (fill as f32).is_normal()) {
                let fills = plane.iter_mut().filter(|sample| file.is_fill(**sample));
                fills.for_each(|sample| *sample = Complex32::ZERO);
            }
            drop_untagged_fills(plane, file, &stack.fills);
        }
        Ok(())
    }
}

/// Returns the fill that `sample` is: the value that the user named, or a sentinel. It is in the real
/// part alone or in both, which no echo is by chance, so it needs no patch.
fn untagged_fill(sample: Complex32, search: &FillSearch) -> Option<f64> {
    let wide = Complex64::new(sample.re.into(), sample.im.into());
    let is_given = search.given().is_some_and(|given| given as f32 == sample.re);
    // Among billions of samples of 16 bits, some are -999+0i, and many are smaller sentinels.
    let is_rare = sample.re.abs() > 999.0 || sample.re == -999.0 && sample.im != 0.0;
    let is_fill = is_given || search.is_on() && is_rare && is_sentinel(wide.re);
    (is_fill && gaps::is_fill(wide, wide.re)).then_some(wide.re)
}

fn drop_untagged_fills(plane: &mut [Complex32], file: &RasterFile, search: &FillSearch) {
    let is_suspect = |it: &Complex32| (it.re != 0.0) & ((it.im == 0.0) | (it.im == it.re));
    // The first test vectorises, and most windows of floats end there.
    if !plane.iter().fold(false, |found, it| found | is_suspect(it)) {
        return;
    }
    let mut recorded = search.given();
    for sample in plane.iter_mut().filter(|it| is_suspect(it)) {
        let Some(fill) = untagged_fill(*sample, search) else { continue };
        *sample = Complex32::ZERO;
        if recorded.replace(fill).is_none_or(|last| last as f32 != fill as f32) {
            search.record(fill, &file.path);
        }
    }
}

fn keep_valid<'a>(
    plane: impl IntoIterator<Item = &'a mut Complex32>,
    mask: impl IntoIterator<Item = &'a u8>,
) {
    let dropped = plane.into_iter().zip(mask).filter(|(_, valid)| **valid == 0);
    dropped.for_each(|(sample, _)| *sample = Complex32::ZERO);
}

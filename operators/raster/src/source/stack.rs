use std::path::Path;
use std::sync::Arc;

use gdal::Dataset;
use ndarray::Array3;
use num_complex::Complex32;
use rustix::process::{Resource, getrlimit};
use swathflow_tiles::{Context, Rect, Result, Tile, bail};

use super::mask::MaskReader;
use super::{Date, DatedFile, Extent, Flattening, Frame, Mask, RasterFile, SimulatedPhase};
use crate::gdal_calls::{open, read_into, read_mask};

/// The most dates in a stack.
pub const MAX_DATES: usize = 2000;

/// Coregistered complex images of one size, in order of time.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Each one's date.
    pub dates: Vec<Date>,
    /// Each one's file.
    pub files: Vec<RasterFile>,
    /// The part that is read.
    pub extent: Extent,
    /// The first date's grid, before any crop.
    pub frame: Frame,
    /// Which pixels are kept.
    pub mask: Option<Mask>,
    /// What is taken out of each date as it is read.
    pub simulated_phase: Option<SimulatedPhase>,
    /// What is known of the flat-earth and topographic phase in what is read.
    pub flattening: Option<Flattening>,
    /// Which files have a mask stored apart.
    masked: Vec<bool>,
}

impl Stack {
    /// Opens each of `listed`, and checks that they make a stack.
    pub fn open(listed: &[DatedFile], crop: Option<Rect>) -> Result<Self> {
        check_count(listed)?;
        Self::open_files(
            listed.iter().map(|file| &*file.path),
            listed.iter().map(|file| file.date).collect(),
            crop,
        )
    }

    /// Opens each of `listed` as a stack of its own, since they need not share a grid.
    pub fn open_apart(listed: &[DatedFile]) -> Result<Vec<Self>> {
        check_count(listed)?;
        let apart =
            listed.chunks(1).map(|one| Self::open(one, None)).collect::<Result<Vec<_>>>()?;
        check_one_wavelength(&Vec::from_iter(apart.iter().map(|one| one.files[0].clone())))?;
        Ok(apart)
    }

    /// The same with no other date than the one at `date`.
    pub fn only(&self, date: usize) -> Self {
        let file = self.files[date].clone();
        Self {
            dates: Vec::from_iter(self.dates.get(date).copied()),
            extent: Extent { crop: self.extent.crop, ..Extent::stored(file.size, file.block) },
            files: vec![file],
            frame: self.frame.clone(),
            mask: self.mask.clone(),
            simulated_phase: self
                .simulated_phase
                .as_ref()
                .map(|all| SimulatedPhase { rasters: vec![all.rasters[date].clone()], ..*all }),
            flattening: self.flattening,
            masked: vec![self.masked[date]],
        }
    }

    /// One complex image, whatever its name. It has no [`dates`](Self::dates).
    pub fn of_one(path: &Path, crop: Option<Rect>) -> Result<Self> {
        Self::open_files([path].into_iter(), Vec::new(), crop)
    }

    /// The same for at least one, on one grid.
    pub fn of_undated<'a>(
        paths: impl Iterator<Item = &'a Path>,
        crop: Option<Rect>,
    ) -> Result<Self> {
        Self::open_files(paths, Vec::new(), crop)
    }

    fn open_files<'a>(
        paths: impl Iterator<Item = &'a Path>,
        dates: Vec<Date>,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let (mut files, mut masked, mut frames) = (Vec::new(), Vec::new(), Vec::new());
        for (at, path) in paths.enumerate() {
            let (file, dataset) = RasterFile::open(path)?;
            if !file.sample_type.is_complex() || file.bands != 1 {
                let (name, bands, stored) = (path.display(), file.bands, file.sample_type.name());
                let advice = dates
                    .get(at)
                    .map(|date| format!("; move it, or use --exclude {date}"))
                    .unwrap_or_default();
                bail!(
                    "{name} is not an SLC: it has {bands} band(s) of {stored}, not one complex band{advice}"
                );
            }
            let flags = dataset
                .rasterband(1)
                .and_then(|band| band.mask_flags())
                .context(|| path.display())?;
            masked.push(!flags.is_all_valid() && !flags.is_nodata());
            frames.push(Frame::of(&file, &dataset));
            files.push(file);
        }
        check_one_grid(&frames).context(|| "a stack must be coregistered to one grid")?;
        check_one_wavelength(&files)?;
        let frame = frames.swap_remove(0);
        // One date that is not flat spoils the stack, even if nothing is known of the rest.
        let tags = || files.iter().map(|file| file.flattening);
        let flattening = tags().find(|&tag| tag == Some(Flattening::No)).or(tags().min()).flatten();
        Ok(Self {
            extent: Extent::new(&frame, files[0].block, crop)?,
            dates,
            files,
            frame,
            mask: None,
            simulated_phase: None,
            flattening,
            masked,
        })
    }

    /// The first file that gives the wavelength.
    pub fn file_with_wavelength(&self) -> Option<&RasterFile> {
        self.files.iter().find(|file| file.wavelength.is_some())
    }
}

fn check_count(listed: &[DatedFile]) -> Result<()> {
    if !(1..=MAX_DATES).contains(&listed.len()) {
        bail!("the stack has {} dates, and must have from 1 to {MAX_DATES}", listed.len());
    }
    Ok(())
}

/// Names the odd one out, against the size that most files have.
pub(super) fn check_one_grid(frames: &[Frame]) -> Result<()> {
    let same_size = |frame: &&Frame| frames.iter().filter(|other| other.size == frame.size).count();
    let usual = frames.iter().rev().max_by_key(same_size).expect("there are dates");
    frames.iter().try_for_each(|frame| frame.check_same_grid(usual))
}

pub(super) fn check_one_wavelength(files: &[RasterFile]) -> Result<()> {
    let tagged: Vec<_> =
        files.iter().filter_map(|file| Some((file.path.display(), file.wavelength?.0))).collect();
    match tagged.windows(2).find(|pair| (pair[0].1 / pair[1].1 - 1.0).abs() > 0.01) {
        Some([(one, first), (other, second)]) => {
            bail!("{one} has a wavelength of {first} m, but {other} has {second} m")
        }
        _ => Ok(()),
    }
}

/// The files that each of `readers` in this process may keep open.
pub(super) fn open_file_allowance(readers: usize) -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize / 3 / readers
}

/// Reads windows of a [`Stack`]. Each worker needs its own.
pub struct StackReader {
    stack: Arc<Stack>,
    /// The first few dates' files, and those of their simulated phase, stay open. The rest are opened for each read.
    open: Vec<(Dataset, Option<Dataset>)>,
    max_open: usize,
    mask: Option<MaskReader>,
}

impl StackReader {
    /// For one of `readers` in this process, which share its limit on open files.
    pub fn new(stack: &Arc<Stack>, readers: usize) -> Self {
        Self {
            stack: Arc::clone(stack),
            open: Vec::new(),
            max_open: open_file_allowance(readers)
                / (1 + usize::from(stack.simulated_phase.is_some())),
            mask: stack.mask.as_ref().map(Mask::reader),
        }
    }

    /// The samples of `rect`, which counts from the crop's corner, with a plane for each date. What a
    /// file marks as no data becomes 0.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<Complex32>> {
        let (stack, window) = (&self.stack, self.stack.extent.in_file(rect));
        let mut samples = bytemuck::zeroed_vec::<Complex32>(stack.files.len() * rect.area());
        for (date, (file, plane)) in
            stack.files.iter().zip(samples.chunks_exact_mut(rect.area())).enumerate()
        {
            if date >= self.open.len() {
                self.open.push((open(&file.path)?, None));
            }
            let place = date.min(self.open.len() - 1);
            let ((dataset, phase_dataset), unreadable) =
                (&mut self.open[place], || file.cannot_read());
            read_into(dataset, &[1], window, plane).context(unreadable)?;
            if stack.masked[date] {
                keep_valid(&mut *plane, &read_mask(dataset, 1, window).context(unreadable)?);
            }
            if file.nodata.is_some_and(|fill| (fill as f32).is_normal()) {
                plane
                    .iter_mut()
                    .filter(|sample| file.is_fill(**sample))
                    .for_each(|sample| *sample = Complex32::ZERO);
            }
            if let Some(phase) =
                stack.simulated_phase.as_ref().and_then(|all| all.rasters[date].as_ref())
            {
                phase.subtract(phase_dataset, window, plane)?;
            }
            self.open.truncate(self.max_open);
        }
        if let Some(mask) = &mut self.mask {
            let kept = mask.read(window, rect)?;
            samples.chunks_exact_mut(rect.area()).for_each(|plane| keep_valid(plane, kept.view()));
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

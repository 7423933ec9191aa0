use std::ops::Range;

use super::overlap::Overlap;
use super::slc::SlcDefect;
use super::{
    Date, DatedSlc, Extent, FillSearch, Flattening, GeoGrid, Mask, Parts, RasterFile,
    SimulatedPhase, Slc, Sourced,
};
use crate::prelude::*;

/// The most dates in a stack.
pub const MAX_DATES: usize = 2000;

/// Coregistered complex images on one grid, in order of time.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The date of each image.
    pub dates: Vec<Date>,
    /// The file of each image, or of the first of its two parts.
    pub files: Vec<RasterFile>,
    /// The part that is read.
    pub extent: Extent,
    /// The grid that all dates have, before any crop.
    pub frame: GeoGrid,
    /// The mask of the pixels that are kept.
    pub mask: Option<Mask>,
    /// The number of dates, from the first, that a pixel needs to have any result.
    pub needed_dates: usize,
    /// The search for untagged fills, which reads add to.
    pub fills: FillSearch,
    /// The phase that is subtracted from each date as it is read.
    pub simulated_phase: Option<SimulatedPhase>,
    /// The state of the flat-earth and topographic phase in the samples that are read.
    pub flattening: Option<Flattening>,
    pub(super) overlap: Overlap,
    pub(super) storage: Vec<Storage>,
}

/// The details of how one date's samples are stored.
#[derive(Clone, Debug)]
pub(super) struct Storage {
    pub is_absent: bool,
    pub has_mask: bool,
    pub second: Option<(RasterFile, Parts)>,
}

impl Stack {
    /// Opens `listed` as a stack, over the part `crop` of the ground that all dates cover.
    ///
    /// # Errors
    ///
    /// Fails if an image cannot be opened, is not complex or not coregistered, or has another
    /// wavelength, or if `crop` reaches beyond the grid.
    pub fn open(listed: &[DatedSlc], crop: Option<Rect>) -> Result<Self> {
        check_count(listed)?;
        let unaligned = Vec::from_iter(listed.iter().filter(|dated| dated.slc.is_unaligned()));
        if let (Some(last), 2..) = (unaligned.last(), listed.len()) {
            let dates = Vec::from_iter(unaligned.iter().map(|dated| dated.date.to_string()));
            let which = match unaligned.len() < listed.len() {
                true => format!("; the dates that are not resampled are {}", dates.join(",")),
                false => String::new(),
            };
            refuse!(
                last.path(),
                "is not coregistered, as its format ({}) shows; run `coregister` first, or give the resampled images{which}",
                last.slc.format
            );
        }
        let slcs = Vec::from_iter(listed.iter().map(|dated| &dated.slc));
        Self::open_slcs(&slcs, listed.iter().map(|dated| dated.date).collect(), crop)
    }

    /// Opens each of `listed` as a stack of its own, since they need not share a grid.
    ///
    /// # Errors
    ///
    /// Fails if an image cannot be opened, is not complex or has another wavelength.
    pub fn open_apart(listed: &[DatedSlc]) -> Result<Vec<Self>> {
        check_count(listed)?;
        let apart =
            listed.chunks(1).map(|one| Self::open(one, None)).collect::<Result<Vec<_>>>()?;
        check_one_wavelength(apart.iter().map(|one| &one.files[0]))?;
        Ok(apart)
    }

    /// Returns a stack of only the date with the index `date`.
    pub fn only(&self, date: usize) -> Self {
        self.part(date..date + 1)
    }

    /// Returns a stack of only the dates with the indices `dates`.
    pub fn part(&self, dates: Range<usize>) -> Self {
        let file = &self.files[dates.start];
        Self {
            dates: self.dates.get(dates.clone()).unwrap_or_default().to_vec(),
            extent: Extent { crop: self.extent.crop, ..Extent::stored(file.size, file.block) },
            files: self.files[dates.clone()].to_vec(),
            frame: self.frame.clone(),
            mask: self.mask.clone(),
            needed_dates: self.needed_dates.saturating_sub(dates.start),
            fills: self.fills.clone(),
            simulated_phase: (self.simulated_phase.as_ref())
                .map(|all| SimulatedPhase { rasters: all.rasters[dates.clone()].to_vec(), ..*all }),
            flattening: self.flattening,
            overlap: Overlap {
                frame: self.frame.clone(),
                places: self.overlap.places[dates.clone()].to_vec(),
                shares: self.overlap.shares[dates.clone()].to_vec(),
                margin: self.overlap.margin,
                warning: None,
            },
            storage: self.storage[dates].to_vec(),
        }
    }

    /// Opens one image as a stack without [`dates`](Self::dates).
    ///
    /// # Errors
    ///
    /// Fails if the image cannot be opened or is not complex, or if `crop` reaches beyond it.
    pub fn of_one(slc: &Slc, crop: Option<Rect>) -> Result<Self> {
        Self::open_slcs(&[slc], Vec::new(), crop)
    }

    /// Opens one or more complex files on one grid as a stack without [`dates`](Self::dates).
    ///
    /// # Errors
    ///
    /// Fails if [`open`](Self::open) would.
    pub fn of_undated<'a>(
        paths: impl IntoIterator<Item = &'a Path>,
        crop: Option<Rect>,
    ) -> Result<Self> {
        let slcs = Vec::from_iter(paths.into_iter().map(|path| Slc::named("GDAL", path.into())));
        Self::open_slcs(&Vec::from_iter(&slcs), Vec::new(), crop)
    }

    fn open_slcs(slcs: &[&Slc], dates: Vec<Date>, crop: Option<Rect>) -> Result<Self> {
        let (mut files, mut storage, mut grids) = (Vec::new(), Vec::new(), Vec::new());
        let mut last: Option<(RasterFile, Dataset)> = None;
        for (at, slc) in slcs.iter().enumerate() {
            if let Some(SlcDefect::Unreadable(error)) = &slc.defect {
                return Err(error.clone());
            }
            let (file, dataset) = match last.take() {
                Some((file, dataset)) if file.address.shares_dataset(&slc.address) => {
                    (file.at_band(slc.address.band, &dataset)?, dataset)
                }
                _ => RasterFile::open(slc.address.clone())?,
            };
            let second = second_part(slc, &file, dates.get(at))?;
            let flags = dataset.rasterband(file.band()).and_then(|band| band.mask_flags());
            let flags = flags.context_in(&file.path, || file.path.display())?;
            let has_mask = !flags.is_all_valid() && !flags.is_nodata();
            storage.push(Storage { is_absent: slc.is_absent, has_mask, second });
            grids.push(GeoGrid::of(&file, &dataset));
            files.push(RasterFile {
                wavelength: file.wavelength.clone().or(slc.wavelength.clone()),
                flattening: file.flattening.or(slc.flattening),
                looks_left: file.looks_left || slc.looks_left,
                ..file.clone()
            });
            last = Some((file, dataset));
        }
        let overlap = Overlap::of(&grids, slcs.iter().map(|slc| slc.corner).collect(), false)
            .context(|| "a stack must be coregistered to one grid")?;
        check_one_wavelength(&files)?;
        // One date that is not flat spoils the stack, even if nothing is known of the rest.
        let tags = || files.iter().map(|file| file.flattening);
        let flattening = tags().find(|&tag| tag == Some(Flattening::No)).or(tags().min()).flatten();
        Ok(Self {
            extent: overlap.frame.extent(files[0].block, crop)?,
            frame: overlap.frame.clone(),
            dates,
            files,
            mask: None,
            needed_dates: MAX_DATES,
            fills: FillSearch::default(),
            simulated_phase: None,
            flattening,
            overlap,
            storage,
        })
    }

    /// Returns the wavelength in metres of the first date that gives one.
    pub fn wavelength(&self) -> Option<&Sourced<f64>> {
        self.files.iter().find_map(|file| file.wavelength.as_ref())
    }

    /// Returns the place of the stack's grid in each date's file.
    pub fn places(&self) -> &[Rect] {
        &self.overlap.places
    }

    /// Returns a warning if the files were cropped to their overlap, or one has no geotransform.
    pub fn warning(&self) -> Option<String> {
        self.overlap.warning.clone()
    }

    /// Lists every file that the stack depends on, once.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let seconds = self.storage.iter().filter_map(|it| Some(&it.second.as_ref()?.0));
        let mut seen = BTreeSet::new();
        (self.files.iter().chain(seconds).flat_map(|file| &file.files))
            .chain(self.mask.iter().flat_map(Mask::files))
            .chain(self.simulated_phase.iter().flat_map(SimulatedPhase::files))
            .filter(|path| seen.insert(*path))
            .cloned()
            .collect()
    }
}

/// Checks that `file` is one complex band or, with the file that it returns, two real ones.
fn second_part(
    slc: &Slc,
    file: &RasterFile,
    date: Option<&Date>,
) -> Result<Option<(RasterFile, Parts)>> {
    let (name, bands, stored) = (file.path.display(), file.bands, file.sample_type.name());
    let Some((address, parts)) = &slc.second else {
        if file.sample_type.is_complex() && file.is_one_band() {
            return Ok(None);
        }
        let advice = match date {
            _ if bands == 2 && !file.sample_type.is_complex() => {
                "; if they are its two parts, say which with --two-bands iq or --two-bands amplitude-phase".to_owned()
            }
            Some(date) => format!("; move it, or use --exclude {date}"),
            None => String::new(),
        };
        refuse!(
            file.path,
            "is not an SLC: it has {bands} band(s) of {stored}, not one complex band{advice}"
        );
    };
    let (second, _) = RasterFile::open(address.clone())?;
    if let Some(odd) =
        [file, &second].iter().find(|it| it.sample_type.is_complex() || !it.is_one_band())
    {
        refuse!(odd.path, "is one part of an SLC, and must have one real band");
    }
    if second.size != file.size {
        refuse!(second.path, "has {} pixels, but {name} has {}", second.size, file.size);
    }
    Ok(Some((second, *parts)))
}

fn check_count(listed: &[DatedSlc]) -> Result<()> {
    if !(1..=MAX_DATES).contains(&listed.len()) {
        bail!("the stack has {} dates, and must have from 1 to {MAX_DATES}", listed.len());
    }
    Ok(())
}

pub(super) fn check_one_wavelength<'a>(
    files: impl IntoIterator<Item = &'a RasterFile>,
) -> Result<()> {
    let known = Vec::from_iter(files.into_iter().filter_map(|it| Some((&it.path, it.metres()?))));
    let mut sorted = Vec::from_iter(&known);
    sorted.sort_by(|one, other| one.1.total_cmp(&other.1));
    let Some((usual, metres)) = sorted.get(sorted.len() / 2) else { return Ok(()) };
    match known.iter().find(|(_, own)| (own / metres - 1.0).abs() > 0.01) {
        Some((odd, own)) => {
            let usual = usual.display();
            refuse!(odd, "has a wavelength of {own} m, but {usual} has {metres} m")
        }
        None => Ok(()),
    }
}

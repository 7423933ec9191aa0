//! A network of unwrapped pairs, each with any coherence and components.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gdal::Metadata;
use ndarray::Array2;
use swathflow_tiles::{Context, Rect, Result, Tile, bail};

use super::mask::MaskReader;
use super::pair_listing::{Companions, Kind, dates_in_name, list_unwrapped, rasters_in};
use super::stack::{check_one_grid, check_one_wavelength, open_file_allowance};
use super::{
    Date, Extent, Flattening, Frame, LabelReader, Labels, MAX_DATES, Mask, RealRaster, RealReader,
};
use crate::gdal_calls::open;

/// The most pairs in a network. Their number at a pixel is stored in 16 bits.
pub const MAX_PAIRS: usize = 65_535;

/// The files of one pair.
#[derive(Clone, Debug)]
pub struct PairFiles {
    /// In radians.
    pub phase: RealRaster,
    /// From 0 to 1.
    pub coherence: Option<RealRaster>,
    /// The ground whose offsets are known among themselves.
    pub components: Option<Arc<Labels>>,
    /// Whether the file has the later date first, and so the other sign.
    pub is_reversed: bool,
}

/// Unwrapped pairs on one grid.
#[derive(Clone, Debug)]
pub struct UnwrappedPairs {
    /// In order of time.
    pub dates: Vec<Date>,
    /// The places of each pair's earlier and later date, sorted.
    pub pairs: Vec<(usize, usize)>,
    /// Each pair's files. Either all have a coherence, or none.
    pub files: Vec<PairFiles>,
    /// Their grid, before any crop.
    pub frame: Frame,
    /// The part that is read.
    pub extent: Extent,
    /// Which pixels are kept.
    pub mask: Option<Mask>,
    /// What the user should know of what was found.
    pub warnings: Vec<String>,
}

/// From its tags or its name, in the order that they give.
fn dates_of(path: &Path) -> Result<[Date; 2]> {
    let dataset = open(path)?;
    let tag = |key: &str| dataset.metadata_item(key, "")?.parse::<Date>().ok();
    match (tag("FIRST_DATE").zip(tag("SECOND_DATE")).map(<[Date; 2]>::from), dates_in_name(path)) {
        (Some(tagged), Some(named))
            if !tagged.iter().zip(&named).all(|(one, other)| one.matches(other)) =>
        {
            bail!(
                "{} is tagged with other dates than its name has: {} and {}",
                path.display(),
                tagged[0],
                tagged[1]
            )
        }
        (_, Some(dates)) | (Some(dates), None) => Ok(dates),
        (None, None) => bail!(
            "{} has no pair of dates in its name, such as 20180106_20180118, nor the tags FIRST_DATE and SECOND_DATE",
            path.display()
        ),
    }
}

/// Leaves a time only where two acquisitions share a day.
fn drop_needless_times(dated: &mut [([Date; 2], PathBuf)]) -> Result<()> {
    let timed = BTreeSet::from_iter(
        dated.iter().flat_map(|(dates, _)| *dates).filter(|date| date.time.is_some()),
    );
    for (dates, path) in dated {
        for date in dates {
            match (timed.iter().filter(|other| other.day == date.day).count(), date.time) {
                (0 | 1, _) => date.time = None,
                (_, None) => bail!(
                    "{} does not say which acquisition of {date} it has; add the time",
                    path.display()
                ),
                _ => {}
            }
        }
    }
    Ok(())
}

impl UnwrappedPairs {
    /// Opens the pairs that `inputs` name, less those with a date in `exclude`. Their components are
    /// looked for beside them, and so is their coherence unless `coherence` names files or folders.
    pub fn open(
        inputs: &[PathBuf],
        coherence: &[PathBuf],
        exclude: &[Date],
        crop: Option<Rect>,
    ) -> Result<Self> {
        let paths = list_unwrapped(inputs)?;
        if paths.len() > MAX_PAIRS {
            bail!("there are {} pairs, and the limit is {MAX_PAIRS}", paths.len());
        }
        let mut dated = paths
            .into_iter()
            .map(|path| Ok((dates_of(&path)?, path)))
            .collect::<Result<Vec<_>>>()?;
        let has = |dates: &[Date; 2], date: &Date| dates.iter().any(|own| own.matches(date));
        if let Some(absent) =
            exclude.iter().find(|date| !dated.iter().any(|(dates, _)| has(dates, date)))
        {
            bail!("--exclude names {absent}, which is not a date of any pair");
        }
        dated.retain(|(dates, _)| !exclude.iter().any(|date| has(dates, date)));
        drop_needless_times(&mut dated)?;
        let dates = Vec::from_iter(BTreeSet::from_iter(dated.iter().flat_map(|(dates, _)| *dates)));
        if let Some(([date, _], path)) = dated.iter().find(|([one, other], _)| one == other) {
            bail!("{} pairs {date} with itself", path.display());
        }
        if !(2..=MAX_DATES).contains(&dates.len()) {
            bail!("the pairs have {} dates, and must have from 2 to {MAX_DATES}", dates.len());
        }
        let places = |pair: &[Date; 2]| {
            let [one, other] = pair.map(|date| dates.partition_point(|earlier| *earlier < date));
            (one.min(other), one.max(other))
        };
        dated.sort_by_key(|(pair, _)| places(pair));
        if let Some([one, other]) =
            dated.windows(2).find(|two| places(&two[0].0) == places(&two[1].0))
        {
            bail!(
                "{} and {} are the same pair of dates; list the files to use",
                one.1.display(),
                other.1.display()
            );
        }
        let (files, warnings) = open_files(&dated, coherence)?;
        let frame = files[0].phase.frame().clone();
        Ok(Self {
            pairs: dated.iter().map(|(pair, _)| places(pair)).collect(),
            extent: Extent::new(&frame, files[0].phase.file().block, crop)?,
            mask: None,
            dates,
            files,
            frame,
            warnings,
        })
    }

    /// In metres, if a file gives it.
    pub fn wavelength(&self) -> Option<f64> {
        self.files.iter().find_map(|files| Some(files.phase.file().wavelength?.0))
    }

    /// Every file that it depends on.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let of_pair = |files: &PairFiles| {
            let rasters = [&files.phase]
                .into_iter()
                .chain(&files.coherence)
                .flat_map(|raster| &raster.file().files);
            Vec::from_iter(
                rasters.chain(files.components.iter().flat_map(|labels| labels.files())).cloned(),
            )
        };
        self.files
            .iter()
            .flat_map(of_pair)
            .chain(self.mask.iter().flat_map(Mask::files).cloned())
            .collect()
    }
}

fn open_files(
    dated: &[([Date; 2], PathBuf)],
    given: &[PathBuf],
) -> Result<(Vec<PairFiles>, Vec<String>)> {
    let folders = BTreeSet::from_iter(dated.iter().filter_map(|(_, path)| path.parent()));
    // What GDAL alone can open lies in no folder that we can list.
    let beside = Vec::from_iter(folders.into_iter().flat_map(rasters_in).flatten());
    let components = Companions::among(&beside, Some(Kind::Components));
    let mut coherences =
        Companions::among(beside.iter().filter(|_| given.is_empty()), Some(Kind::Coherence));
    for path in given {
        coherences.extend(match path.is_dir() {
            true => Companions::among(&rasters_in(path)?, Some(Kind::Coherence)),
            false => Companions::among([path], None),
        });
    }
    let open_pair = |(dates, path): &([Date; 2], PathBuf)| {
        let files = PairFiles {
            phase: RealRaster::open(path, "an unwrapped phase")?,
            coherence: coherences
                .of(path)?
                .map(|path| RealRaster::open(path, "a coherence"))
                .transpose()?,
            components: components
                .of(path)?
                .map(|path| Labels::open(path, None).map(Arc::new))
                .transpose()?,
            is_reversed: dates[0] > dates[1],
        };
        if files.phase.file().flattening == Some(Flattening::No) {
            bail!(
                "{} is tagged as not flattened, and its flat-earth and topographic phase would pass for motion; make it with `interfere --flatten`",
                path.display()
            );
        }
        let frames = files
            .coherence
            .iter()
            .map(RealRaster::frame)
            .chain(files.components.as_deref().map(Labels::frame));
        frames.into_iter().try_for_each(|frame| frame.check_same_grid(files.phase.frame()))?;
        Ok(files)
    };
    let mut files = dated.iter().map(open_pair).collect::<Result<Vec<_>>>()?;
    check_one_grid(&Vec::from_iter(files.iter().map(|files| files.phase.frame().clone())))
        .context(|| "the pairs must be on one grid")?;
    check_one_wavelength(&Vec::from_iter(files.iter().map(|files| files.phase.file().clone())))?;

    let first = |is_one: fn(&PairFiles) -> bool| {
        files.iter().find(|files| is_one(files)).map(|files| files.phase.file().path.display())
    };
    let mut warnings = Vec::from_iter(first(|files| files.is_reversed).map(|name| {
        format!(
            "pairs with the later date first, such as {name}, are taken to have the opposite sign"
        )
    }));
    if let Some(name) = first(|files| files.coherence.is_none()) {
        if !given.is_empty() {
            bail!("--coherence has no file with the dates of {name} in its name");
        }
        warnings.extend(
            first(|files| files.coherence.is_some())
                .map(|_| format!("{name} has no coherence beside it, so no pair is weighted")),
        );
        files.iter_mut().for_each(|files| files.coherence = None);
    }
    Ok((files, warnings))
}

/// A window of one pair.
pub struct PairWindow {
    /// Of `earlier x conj(later)`, or NaN without data.
    pub phase: Array2<f32>,
    /// From 0 to 1.
    pub coherence: Option<Array2<f32>>,
    /// 0 is not trusted.
    pub components: Option<Tile<u32>>,
}

struct OpenPair {
    phase: RealReader,
    coherence: Option<RealReader>,
    components: Option<LabelReader>,
}

/// Reads windows of [`UnwrappedPairs`]. Each worker needs its own.
pub struct PairReader {
    network: Arc<UnwrappedPairs>,
    /// The first few pairs' files stay open, and the rest are opened for each read.
    open: Vec<OpenPair>,
    max_open: usize,
    mask: Option<MaskReader>,
}

impl PairReader {
    /// For one of `readers` in this process, which share its limit on open files, and `bytes` for the
    /// decoders of the files that stay open.
    pub fn new(network: &Arc<UnwrappedPairs>, readers: usize, bytes: usize) -> Self {
        let first = &network.files[0];
        let files =
            1 + usize::from(first.coherence.is_some()) + usize::from(first.components.is_some());
        // A decoder keeps its window, the compressed block, and GDAL's copy.
        let each = files * ((400 << 10) + 4 * network.extent.block.area() * size_of::<f32>());
        Self {
            network: Arc::clone(network),
            open: Vec::new(),
            max_open: (open_file_allowance(readers) / files).min(bytes / readers / each),
            mask: network.mask.as_ref().map(Mask::reader),
        }
    }

    /// Gives `each` pair's place and window in turn. `rect` counts from the crop's corner.
    pub fn read(&mut self, rect: Rect, mut each: impl FnMut(usize, PairWindow)) -> Result<()> {
        let window = self.network.extent.in_file(rect);
        let kept = self.mask.as_mut().map(|mask| mask.read(window, rect)).transpose()?;
        for (pair, files) in self.network.files.iter().enumerate() {
            if pair >= self.open.len() {
                self.open.push(OpenPair {
                    phase: files.phase.reader()?,
                    coherence: files.coherence.as_ref().map(RealRaster::reader).transpose()?,
                    components: files.components.as_ref().map(LabelReader::new),
                });
            }
            let place = pair.min(self.open.len() - 1);
            let open = &mut self.open[place];
            let mut phase = open.phase.read(window)?;
            if files.is_reversed {
                phase *= -1.0;
            }
            if let Some(kept) = &kept {
                phase.zip_mut_with(&kept.plane_view(0), |phase, &kept| {
                    *phase = if kept == 0 { f32::NAN } else { *phase }
                });
            }
            let coherence =
                open.coherence.as_ref().map(|reader| reader.read_coherence(window)).transpose()?;
            let components =
                open.components.as_mut().map(|reader| reader.read(window)).transpose()?;
            each(pair, PairWindow { phase, coherence, components });
            self.open.truncate(self.max_open);
        }
        Ok(())
    }
}

//! A network of unwrapped pairs, each with any coherence and components.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use swathflow_tiles::{Context, Rect, Result, bail};

use super::folders::parent;
use super::formats::isce;
use super::overlap::Overlap;
use super::pair_formats::{PairFormats, PairLayer};
use super::pair_listing::{
    Companions, Kind, dates_in_name, list_unwrapped, rasters_in, rasters_under,
};
use super::stack::check_one_wavelength;
use super::{Date, Extent, Fact, Flattening, Frame, Labels, MAX_DATES, Mask, RealRaster};
use crate::vsi;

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
    /// The processor or the kind of file.
    pub format: &'static str,
    /// Where its dates came from.
    pub dated_by: String,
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
    /// The grid that all have, before any crop.
    pub frame: Frame,
    /// The part that is read.
    pub extent: Extent,
    /// Which pixels are kept.
    pub mask: Option<Mask>,
    /// What the user should know of what was found.
    pub warnings: Vec<String>,
    pub(super) overlap: Overlap,
}

/// A pair's dates in its file's order, the file as it was listed, and what that holds.
type Dated = ([Date; 2], PathBuf, PairLayer);

/// Leaves a time only where two acquisitions share a day.
fn drop_needless_times(dated: &mut [Dated]) -> Result<()> {
    let timed = BTreeSet::from_iter(
        dated.iter().flat_map(|(dates, ..)| *dates).filter(|date| date.time.is_some()),
    );
    // Each product stamps a pass with its own first line.
    let mut passes = Vec::from_iter(timed);
    passes.dedup_by(|later, earlier| later.is_same_pass(earlier));
    for (dates, path, _) in dated {
        for date in dates {
            let own = Vec::from_iter(passes.iter().filter(|other| other.day == date.day));
            match (&own[..], date.time) {
                ([] | [_], _) => date.time = None,
                (_, None) => bail!(
                    "{} does not say which acquisition of {date} it has; add the time",
                    path.display()
                ),
                (own, _) => *date = *own[own.partition_point(|pass| **pass <= *date) - 1],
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
        let mut formats = PairFormats::default();
        let [paths, empty] = list_unwrapped(inputs, &formats.folders)?;
        if paths.len() > MAX_PAIRS {
            bail!("there are {} pairs, and the limit is {MAX_PAIRS}", paths.len());
        }
        let mut excluded = BTreeSet::new();
        let mut is_excluded = |dates: [Date; 2]| {
            let own = exclude.iter().filter(|date| dates.iter().any(|own| own.matches(date)));
            own.inspect(|date| _ = excluded.insert(**date)).count() > 0
        };
        let mut dated = Vec::new();
        for path in paths {
            // Excluding is the way round a file that cannot be opened.
            if dates_in_name(&path).is_some_and(&mut is_excluded) {
                continue;
            }
            let layer = formats.describe(&path)?;
            match layer.dates.as_ref().map(|dates| dates.value) {
                Some(dates) if is_excluded(dates) => {}
                Some(dates) => dated.push((dates, path, layer)),
                None => bail!(
                    "{} has no pair of dates in its name, such as 20180106_20180118, nor the tags FIRST_DATE and SECOND_DATE",
                    path.display()
                ),
            }
        }
        if let Some(absent) = exclude.iter().find(|date| !excluded.contains(date)) {
            bail!("--exclude names {absent}, which is not a date of any pair");
        }
        drop_needless_times(&mut dated)?;
        let dates =
            Vec::from_iter(BTreeSet::from_iter(dated.iter().flat_map(|(dates, ..)| *dates)));
        if let Some(([date, _], path, _)) = dated.iter().find(|([one, other], ..)| one == other) {
            bail!("{} pairs {date} with itself", path.display());
        }
        if !(2..=MAX_DATES).contains(&dates.len()) {
            bail!("the pairs have {} dates, and must have from 2 to {MAX_DATES}", dates.len());
        }
        let places = |pair: &[Date; 2]| {
            let [one, other] = pair.map(|date| dates.partition_point(|earlier| *earlier < date));
            (one.min(other), one.max(other))
        };
        dated.sort_by_key(|(pair, ..)| places(pair));
        if let Some([one, other]) =
            dated.windows(2).find(|two| places(&two[0].0) == places(&two[1].0))
        {
            bail!(
                "{} and {} are the same pair of dates; list the files to use",
                one.1.display(),
                other.1.display()
            );
        }
        let (files, mut warnings) = open_files(&dated, coherence, &mut formats)?;
        let frames = Vec::from_iter(files.iter().map(|files| files.phase.frame().clone()));
        let overlap = Overlap::of(&frames, None).context(|| "the pairs must be on one grid")?;
        warnings.extend(overlap.warning.clone());
        warnings.extend(empty.first().map(|first| {
            format!(
                "{} file(s) or folder(s), such as {}, are of pairs that have no unwrapped phase",
                empty.len(),
                first.display()
            )
        }));
        Ok(Self {
            pairs: dated.iter().map(|(pair, ..)| places(pair)).collect(),
            extent: Extent::new(&overlap.frame, files[0].phase.file().block, crop)?,
            frame: overlap.frame.clone(),
            mask: None,
            dates,
            files,
            warnings,
            overlap,
        })
    }

    /// Whether `folder` has files that are named as unwrapped pairs, sound or not.
    pub fn are_in(folder: &std::path::Path) -> bool {
        list_unwrapped(&[folder.to_owned()], &Default::default()).is_ok()
    }

    /// In metres, if a file gives it.
    pub fn wavelength(&self) -> Option<&Fact<f64>> {
        self.files.iter().find_map(|files| files.phase.file().wavelength.as_ref())
    }

    /// Each date's perpendicular baseline, where ISCE2 wrote it into the project.
    pub fn baselines(&self) -> Vec<Option<f64>> {
        let (first, folders) = (&self.files[0], Default::default());
        let of = |&date: &Date| {
            isce::baseline(&first.phase.file().path, date, &folders).map(|it| it.value)
        };
        self.dates.iter().map(|date| of(date).filter(|_| first.format == "ISCE2")).collect()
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
    dated: &[Dated],
    given: &[PathBuf],
    formats: &mut PairFormats,
) -> Result<(Vec<PairFiles>, Vec<String>)> {
    let folders = BTreeSet::from_iter(dated.iter().map(|(_, path, _)| parent(path)));
    // What GDAL alone can open lies in no folder that we can list.
    let beside =
        Vec::from_iter(folders.iter().flat_map(|it| rasters_in(it, &formats.folders)).flatten());
    let (mut components, mut coherences) = (Companions::default(), Companions::default());
    components.add(&beside, Some(Kind::Components));
    coherences.add(beside.iter().filter(|_| given.is_empty()), Some(Kind::Coherence));
    for path in given {
        match vsi::is_folder(path) {
            true => coherences.add(&rasters_under(path, &formats.folders)?, Some(Kind::Coherence)),
            false => coherences.add([path], None),
        }
    }
    let open_pair = |(dates, path, layer): &Dated| {
        let mut companion = |among: &Companions| {
            among.of(path)?.map(|path| formats.describe(path).map(|it| it.address)).transpose()
        };
        let phase = RealRaster::at(layer.address.clone(), "an unwrapped phase")?;
        let files = PairFiles {
            phase: phase.or_with_wavelength(layer.wavelength.clone()),
            coherence: companion(&coherences)?
                .map(|it| RealRaster::at(it, "a coherence"))
                .transpose()?,
            components: companion(&components)?
                .map(|it| Labels::at(it, None).map(Arc::new))
                .transpose()?,
            is_reversed: dates[0] > dates[1],
            format: layer.format,
            dated_by: layer.dates.iter().map(|dates| dates.source.clone()).collect(),
        };
        if let Some(unit) =
            layer.unit.as_ref().filter(|unit| !unit.to_lowercase().starts_with("rad"))
        {
            bail!(
                "{} is tagged as being in {unit}, and an unwrapped phase is in radians",
                path.display()
            );
        }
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
    check_one_wavelength(files.iter().map(|files| files.phase.file()))?;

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

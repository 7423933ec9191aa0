//! A network of unwrapped pairs, each with any coherence and components.

use super::overlap::Overlap;
use super::stack::check_one_wavelength;
use super::{
    Date, Extent, Flattening, GeoGrid, Labels, MAX_DATES, Mask, PairLayer, RealRaster, Sourced,
    dated_baselines,
};
use crate::prelude::*;

/// The most pairs in a network. Their number at a pixel is stored in 16 bits.
pub const MAX_PAIRS: usize = 65_535;

/// The files of one pair.
#[derive(Clone, Debug)]
pub struct PairFiles {
    /// The unwrapped phase in radians.
    pub phase: RealRaster,
    /// The coherence, from 0 to 1.
    pub coherence: Option<RealRaster>,
    /// The connected components: the areas within which the phase is consistent.
    pub components: Option<Arc<Labels>>,
    /// Whether the file has the later date first, and so the other sign.
    pub is_reversed: bool,
    /// The earlier and the later date, with any time of day that the file's name or header gives.
    pub stamps: [Date; 2],
    /// The processor or the kind of file.
    pub format: &'static str,
    /// The origin of the dates, in words.
    pub dated_by: String,
    /// The perpendicular baseline in metres, positive if the later orbit lies above the earlier
    /// one's line of sight.
    pub baseline: Option<Sourced<f64>>,
    /// Whether the radar is known to look to the left.
    pub looks_left: bool,
}

/// Unwrapped pairs on one grid.
#[derive(Clone, Debug)]
pub struct UnwrappedPairs {
    /// The dates, in order of time.
    pub dates: Vec<Date>,
    /// The places of each pair's earlier and later date, sorted.
    pub pairs: Vec<(usize, usize)>,
    /// Each pair's files. Either all have a coherence, or none.
    pub files: Vec<PairFiles>,
    /// The grid that all have, before any crop.
    pub frame: GeoGrid,
    /// The part that is read.
    pub extent: Extent,
    /// The mask of the pixels that are kept.
    pub mask: Option<Mask>,
    /// The warnings about the files that were found.
    pub warnings: Vec<String>,
    pub(super) overlap: Overlap,
}

/// A pair's dates in its file's order, and its phase.
type Dated = ([Date; 2], PairLayer);

/// Leaves a time only where two acquisitions share a day.
fn drop_needless_times(dated: &mut [Dated]) -> Result<()> {
    let dates = dated.iter().flat_map(|(dates, ..)| *dates);
    let timed = BTreeSet::from_iter(dates.filter(|date| date.time.is_some()));
    // Each product stamps a pass with its own first line.
    let mut passes = Vec::from_iter(timed);
    passes.dedup_by(|later, earlier| later.is_same_pass(earlier));
    for (dates, layer) in dated {
        for date in dates {
            let own = Vec::from_iter(passes.iter().filter(|other| other.day == date.day));
            match (&own[..], date.time) {
                ([] | [_], _) => date.time = None,
                (_, None) => bail!(
                    in layer.address.path,
                    "{} does not say which acquisition of {date} it has; add the time",
                    layer.address
                ),
                (own, _) => *date = *own[own.partition_point(|pass| **pass <= *date) - 1],
            }
        }
    }
    Ok(())
}

/// The pairs that were found, before their files are opened.
pub struct FoundPairs {
    /// The dates, in order of time.
    pub dates: Vec<Date>,
    /// The places of each pair's earlier and later date, sorted.
    pub pairs: Vec<(usize, usize)>,
    dated: Vec<Dated>,
}

impl FoundPairs {
    /// Orders `layers` of unwrapped phase by their dates.
    ///
    /// # Errors
    ///
    /// Fails if a layer lacks dates or repeats a pair, or if there are too few or too many dates.
    pub fn new(layers: Vec<PairLayer>) -> Result<Self> {
        let with_dates = |layer: PairLayer| match &layer.dates {
            Some(dates) => Ok((dates.value, layer)),
            None => bail!(
                in layer.address.path,
                "{} has no pair of dates in its name, such as 20180106_20180118, nor the tags FIRST_DATE and SECOND_DATE",
                layer.address
            ),
        };
        let mut dated = layers.into_iter().map(with_dates).collect::<Result<Vec<_>>>()?;
        drop_needless_times(&mut dated)?;
        let dates =
            Vec::from_iter(BTreeSet::from_iter(dated.iter().flat_map(|(dates, ..)| *dates)));
        if let Some(([date, _], layer)) = dated.iter().find(|([one, other], ..)| one == other) {
            bail!(in layer.address.path, "{} pairs {date} with itself", layer.address);
        }
        if !(2..=MAX_DATES).contains(&dates.len()) {
            bail!("the pairs have {} dates, and must have from 2 to {MAX_DATES}", dates.len());
        }
        let places = |pair: &[Date; 2]| {
            let [one, other] = pair.map(|date| dates.partition_point(|earlier| *earlier < date));
            (one.min(other), one.max(other))
        };
        dated.sort_by_key(|(pair, ..)| places(pair));
        let twins = dated.windows(2).find(|two| places(&two[0].0) == places(&two[1].0));
        if let Some([one, other]) = twins {
            let (one, other) = (&one.1.address, &other.1.address);
            bail!(in one.path, "{one} and {other} are the same pair of dates; list the files to use");
        }
        Ok(Self { pairs: dated.iter().map(|(pair, ..)| places(pair)).collect(), dates, dated })
    }

    /// Returns each date's perpendicular baseline from the first in metres, as far as the processor
    /// wrote them.
    pub fn baselines(&self) -> Vec<Option<f64>> {
        let each =
            self.dated.iter().map(|(dates, layer)| Some(forward_baseline(dates, layer)?.value));
        baselines_of(self.dates.len(), &self.pairs, each)
    }

    /// Keeps the pairs that are `wanted`, by the places of their dates. Dates without any are gone.
    ///
    /// # Errors
    ///
    /// Fails if none is left.
    pub fn only(self, wanted: impl Fn((usize, usize)) -> bool) -> Result<Self> {
        let kept = self.pairs.into_iter().zip(self.dated).filter(|(pair, _)| wanted(*pair));
        Self::new(kept.map(|(_, (_, layer))| layer).collect())
    }
}

/// Returns the baseline of a `layer` whose file has these `dates`, from its earlier date to its later.
fn forward_baseline(dates: &[Date; 2], layer: &PairLayer) -> Option<Sourced<f64>> {
    let sign = if dates[0] > dates[1] { -1.0 } else { 1.0 };
    layer.baseline.clone().map(|it| Sourced { value: sign * it.value, ..it })
}

/// Returns the baseline of each of so many `dates`, from any that `each` of `pairs` has.
fn baselines_of(
    dates: usize,
    pairs: &[(usize, usize)],
    each: impl Iterator<Item = Option<f64>>,
) -> Vec<Option<f64>> {
    let known = pairs.iter().zip(each).filter_map(|(&pair, metres)| Some((pair.into(), metres?)));
    let dated = dated_baselines(0, &Vec::from_iter(known));
    (0..dates).map(|date| dated.get(&date).copied().filter(|_| dated.len() > 1)).collect()
}

impl UnwrappedPairs {
    /// Opens the pairs that were found, over the ground that they share.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be opened, is not flattened or not in radians, or differs from the others in
    /// grid or wavelength.
    pub fn open(FoundPairs { dates, pairs, dated }: FoundPairs) -> Result<Self> {
        let (files, mut warnings) = open_files(&dated)?;
        let grids = Vec::from_iter(files.iter().map(|files| files.phase.frame().clone()));
        let are_products = dated.iter().all(|(_, layer)| layer.role.is_some());
        let overlap =
            Overlap::of(&grids, None, are_products).context(|| "the pairs must be on one grid")?;
        warnings.extend(overlap.warning.clone());
        Ok(Self {
            pairs,
            extent: overlap.frame.extent(files[0].phase.file().block, None)?,
            frame: overlap.frame.clone(),
            mask: None,
            dates,
            files,
            warnings,
            overlap,
        })
    }

    /// Returns the wavelength in metres, if a file gives it.
    pub fn wavelength(&self) -> Option<&Sourced<f64>> {
        self.files.iter().find_map(|files| files.phase.file().wavelength.as_ref())
    }

    /// Returns each date's perpendicular baseline from the first in metres, as far as the processor
    /// wrote them.
    pub fn baselines(&self) -> Vec<Option<f64>> {
        let each = self.files.iter().map(|files| Some(files.baseline.as_ref()?.value));
        baselines_of(self.dates.len(), &self.pairs, each)
    }

    /// Drops the pairs that are not `kept`. The dates and the grid stay as they are.
    pub fn retain(&mut self, kept: &[bool]) {
        fn retain<T>(all: &mut Vec<T>, kept: &[bool]) {
            let mut kept = kept.iter();
            all.retain(|_| kept.next() == Some(&true));
        }
        retain(&mut self.pairs, kept);
        retain(&mut self.files, kept);
        retain(&mut self.overlap.places, kept);
        retain(&mut self.overlap.shares, kept);
    }

    /// Lists every file that the pairs depend on.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let mut inputs = Vec::new();
        for PairFiles { phase, coherence, components, .. } in &self.files {
            inputs.extend([phase].into_iter().chain(coherence).flat_map(|it| &it.file().files));
            inputs.extend(components.iter().flat_map(|labels| labels.files()));
        }
        inputs.into_iter().chain(self.mask.iter().flat_map(Mask::files)).cloned().collect()
    }
}

fn open_files(dated: &[Dated]) -> Result<(Vec<PairFiles>, Vec<String>)> {
    let open_pair = |(dates, layer): &Dated| {
        let (path, is_reversed) = (&layer.address.path, dates[0] > dates[1]);
        let phase = RealRaster::at(layer.address.clone(), "an unwrapped phase")?;
        phase.file().check_radians("an unwrapped phase")?;
        let (coherence, components) = (layer.coherence.clone(), layer.components.clone());
        let stamps = layer.dates.as_ref().map_or(*dates, |own| own.value);
        let files = PairFiles {
            looks_left: layer.looks_left || phase.file().looks_left,
            phase: phase.or_with_wavelength(layer.wavelength.clone()),
            coherence: coherence.map(|it| RealRaster::at(it, "a coherence")).transpose()?,
            components: components.map(|it| Labels::at(it, None).map(Arc::new)).transpose()?,
            is_reversed,
            stamps: if is_reversed { [stamps[1], stamps[0]] } else { stamps },
            format: layer.format,
            dated_by: layer.dates.iter().map(|dates| dates.source.clone()).collect(),
            baseline: forward_baseline(dates, layer),
        };
        if files.phase.file().flattening == Some(Flattening::No) {
            refuse!(
                path,
                "is tagged as not flattened, and its flat-earth and topographic phase would pass for motion; make it with `interfere --flatten`"
            );
        }
        let others = [
            files.coherence.as_ref().map(RealRaster::frame),
            files.components.as_deref().map(Labels::frame),
        ];
        others.iter().flatten().try_for_each(|grid| grid.check_same_grid(files.phase.frame()))?;
        Ok(files)
    };
    let mut files = dated.iter().map(open_pair).collect::<Result<Vec<_>>>()?;
    check_one_wavelength(files.iter().map(|files| files.phase.file()))?;

    let first = |is_one: fn(&PairFiles) -> bool| {
        files.iter().find(|files| is_one(files)).map(|files| files.phase.file().path.display())
    };
    // A processor's product has the sign that its order of dates implies.
    let reversed = dated.iter().find(|([one, other], layer)| one > other && layer.role.is_none());
    let mut warnings = Vec::from_iter(reversed.map(|(_, PairLayer { address, .. })| {
        format!(
            "pairs with the later date first, such as {address}, are taken to have the opposite sign"
        )
    }));
    if let Some(name) = first(|files| files.coherence.is_none()) {
        let warning = format!("{name} has no coherence beside it, so no pair is weighted");
        warnings.extend(first(|files| files.coherence.is_some()).map(|_| warning));
        files.iter_mut().for_each(|files| files.coherence = None);
    }
    Ok((files, warnings))
}

//! The choice of a stack among the SLCs that were found.

use swathflow_raster::output::InputFile;

use crate::gaps::fill_gaps;
use crate::prelude::*;
use crate::processors::{PROCESSORS, tops};
use crate::slc_search::FoundSlcs;

/// The user's choices among the SLCs that are found. The default makes none.
#[derive(Clone, Debug, Default)]
pub struct StackSelection {
    /// The dates to leave out.
    pub exclude: Vec<Date>,
    /// The polarisation to take, where there are several.
    pub polarisation: Option<String>,
    /// The track to take, where there are several.
    pub track: Option<String>,
    /// The burst, swath or frame to take, where there are several.
    pub burst: Option<String>,
    /// Whether to take the newest of the files of one acquisition, and not to refuse them.
    pub newest: bool,
    /// The date of each band of a file that holds the whole stack.
    pub band_dates: Option<Vec<Date>>,
    /// The meaning of files with two real bands.
    pub parts: Option<Parts>,
    /// The files to ignore, in a folder that is still filling. A date to exclude may be yet to come.
    pub set_aside: Option<BTreeSet<PathBuf>>,
}

/// The SLCs that were found for a stack.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The images of each burst, swath or frame, in order of time. Most stacks have one.
    pub bursts: Vec<Vec<DatedSlc>>,
    /// The files that look like another date's, and were not taken.
    pub passed_over: Vec<PathBuf>,
}

impl Listing {
    /// Returns the images of the only burst.
    ///
    /// # Errors
    ///
    /// Fails if there are several bursts.
    pub fn slcs(&self) -> Result<&[DatedSlc]> {
        match &self.bursts[..] {
            [only] => Ok(only),
            all => {
                Err(choose("burst", all.iter().filter_map(|it| it[0].slc.burst.as_ref()).collect()))
            }
        }
    }

    /// Returns the images of each burst, with the first burst's date for each pass.
    ///
    /// # Errors
    ///
    /// Fails if a burst lacks a date that another has, unless `coregister` has geocoded them.
    pub fn passes(&self) -> Result<Vec<Vec<DatedSlc>>> {
        if let Some(filled) = fill_gaps(&self.bursts) {
            return Ok(filled.bursts);
        }
        let label = |burst: &[DatedSlc]| {
            burst[0].slc.burst.clone().unwrap_or("the files that name no burst".to_owned())
        };
        // Passes that share a day have their times, and differ by hours.
        let is_in = |dated: &DatedSlc, burst: &[DatedSlc]| {
            burst.iter().any(|it| it.date.is_same_pass(&dated.date))
        };
        let all = &self.bursts;
        for (burst, other) in all.iter().flat_map(|one| all.iter().map(move |other| (one, other))) {
            let extra =
                || burst.get(other.len()).filter(|_| other.iter().all(|it| is_in(it, burst)));
            if let Some(alone) = burst.iter().find(|it| !is_in(it, other)).or_else(extra) {
                refuse!(
                    alone.path(),
                    "has a date that {} lacks; add that, or use --exclude {} or --burst",
                    label(other),
                    alone.date
                );
            }
        }
        let renamed = |(dated, first): (&DatedSlc, &DatedSlc)| DatedSlc {
            date: first.date,
            slc: dated.slc.clone(),
        };
        Ok(all.iter().map(|burst| burst.iter().zip(&all[0]).map(renamed).collect()).collect())
    }

    /// Tells whether `coregister` has geocoded the bursts. One may then lack a date, or its part of a date's ground.
    pub fn is_geocoded_here(&self) -> bool {
        fill_gaps(&self.bursts).is_some()
    }

    /// Lists the warnings about files that were passed over or are in doubt.
    pub fn warnings(&self) -> Vec<String> {
        let passed_over = self.passed_over.first().map(|first| {
            format!(
                "passed over {} file(s) such as {}, which look like dates and give the stack none; `swathflow info` lists them",
                self.passed_over.len(),
                first.display()
            )
        });
        let own = self.bursts.iter().flatten().filter_map(|dated| dated.slc.warning.clone());
        let gaps = fill_gaps(&self.bursts).into_iter().flat_map(|filled| filled.warnings);
        passed_over.into_iter().chain(BTreeSet::from_iter(own)).chain(gaps).collect()
    }
}

/// Finds the stack that `inputs` hold, which are a processor's folders or files.
///
/// # Errors
///
/// Fails if there is no SLC, if a file has no date or shares one with another, or if the selection
/// leaves none or is ambiguous.
pub fn list_stack(inputs: &[PathBuf], wanted: &StackSelection) -> Result<Listing> {
    let FoundSlcs { slcs, mut others, undated } = find(inputs, wanted)?;
    let named = |path: &Path| Date::in_name(&name(path));
    let dates = |slc: &Slc| [slc.taken.as_ref().map(|it| it.value), named(&slc.address.path)];
    let own = slcs.iter().flat_map(|(slc, _)| dates(slc));
    let days = BTreeSet::from_iter(own.flatten().map(|date| date.day));
    others.retain(|path| looks_like_another_date(&name(path), &days));
    others.extend(undated.into_iter().map(|slc| slc.address.path));
    let mut stack = Vec::new();
    for slc in without_sidecars(chosen(slcs, wanted, &mut others)?, &mut others) {
        let date = match (&slc.taken, &slc.defect) {
            (Some(taken), _) => taken.value,
            (_, Some(SlcDefect::UndatedBand)) => bail!(
                in slc.address.path,
                "{} has no date in its metadata or description; list the date of each band with --dates FILE",
                slc.address
            ),
            (_, Some(SlcDefect::Unreadable(error))) => return Err(error.clone()),
            _ => refuse!(
                slc.address.path,
                "does not have one date in its name, such as 20180106, nor in its header"
            ),
        };
        stack.push(DatedSlc { date, slc });
    }
    if wanted.band_dates.is_some() && !stack.iter().any(|dated| dated.slc.is_one_of_many) {
        return Err(Error::usage("--dates is for one file with a complex band for each date"));
    }
    exclude(&mut stack, wanted)?;
    for dated in &stack {
        tops::refuse_by_name(dated.path())?;
        if dated.slc.alignment == Alignment::RawTops {
            tops::refuse(dated.path())?;
        }
    }
    stack.sort_by_cached_key(|it| (it.slc.burst.clone(), it.date, it.slc.address.to_string()));
    let bursts = stack.chunk_by(|one, other| one.slc.burst == other.slc.burst);
    others.sort();
    others.dedup();
    let bursts = bursts.map(|burst| one_for_each_date(burst, wanted.newest));
    Ok(Listing { bursts: bursts.collect::<Result<_>>()?, passed_over: others })
}

/// Describes the one SLC at `path`, which needs no date.
///
/// # Errors
///
/// Fails if the file does not hold exactly one SLC that matches the selection.
pub fn find_slc(path: &Path, wanted: &StackSelection) -> Result<Slc> {
    let search = Search::new(Folders::default(), None, wanted.parts);
    let found = search.slcs(path, true)?.unwrap_or_default().into_iter().map(|slc| (slc, true));
    let mut slcs = chosen(found.collect(), wanted, &mut Vec::new())?;
    match slcs.len() {
        1 => Ok(slcs.remove(0).0),
        count => refuse!(path, "holds {count} SLCs, and not one"),
    }
}

fn find(inputs: &[PathBuf], wanted: &StackSelection) -> Result<FoundSlcs> {
    let band_dates = wanted.band_dates.as_deref();
    let folders = Folders::without(wanted.set_aside.clone().unwrap_or_default());
    Search::new(folders, band_dates, wanted.parts).find(inputs, &wanted.exclude)
}

/// Tells whether `name` has a date that is not among `days`, or eight digits that may be a mistyped date.
fn looks_like_another_date(name: &str, days: &BTreeSet<jiff::civil::Date>) -> bool {
    let mut dates = Date::find_all(name).take(1 + usize::from(Date::is_pair(name))).peekable();
    match dates.peek() {
        Some(_) => dates.any(|(date, _)| !days.contains(&date.day)),
        None => name.split(|it: char| !it.is_ascii_digit()).any(|digits| digits.len() == 8),
    }
}

fn choose(what: &str, options: BTreeSet<&String>) -> Error {
    let options = Vec::from_iter(options.into_iter().cloned()).join(", ");
    Error::failed(format!("the input has more than one {what}: {options}; choose with --{what}"))
}

/// Keeps the SLCs of the selected track, burst and polarisation. Only bursts may be several. A date
/// that lacks the polarisation is passed over.
fn chosen(
    mut slcs: Vec<(Slc, bool)>,
    wanted: &StackSelection,
    passed_over: &mut Vec<PathBuf>,
) -> Result<Vec<(Slc, bool)>> {
    type Label = fn(&Slc) -> Option<&String>;
    let choices: [(&str, &Option<String>, Label); 3] = [
        ("burst", &wanted.burst, |slc| slc.burst.as_ref()),
        ("track", &wanted.track, |slc| slc.track.as_ref()),
        ("polarisation", &wanted.polarisation, |slc| slc.polarisation.as_ref()),
    ];
    // `t087_185683_iw2` is `T087-185683-IW2`, and `T087` is 87.
    let plain = |label: &str| {
        label.to_uppercase().replace('_', "-").trim_start_matches(['T', '0']).to_owned()
    };
    PROCESSORS.iter().for_each(|it| it.drop_repeats(&mut slcs, wanted.burst.as_deref()));
    crate::sentinel1::join_tracks_at_node(&mut slcs, wanted.track.as_ref());
    for (what, given, label) in choices {
        let complex = slcs.iter().filter(|(slc, _)| slc.defect != Some(SlcDefect::Real));
        let options = BTreeSet::from_iter(complex.filter_map(|(slc, _)| label(slc)));
        match given {
            None if options.len() > 1 && what != "burst" => {
                let Some(stray) = stray(&slcs, label) else { return Err(choose(what, options)) };
                refuse!(stray, "has another {what} than most, so {}", choose(what, options))
            }
            None => {}
            Some(given) if options.iter().any(|option| plain(option) == plain(given)) => {
                let dropped = Vec::from_iter(slcs.extract_if(.., |(slc, _)| {
                    label(slc).is_some_and(|own| plain(own) != plain(given))
                }));
                let day = |slc: &Slc| slc.taken.as_ref().map(|taken| taken.value.day);
                let days = BTreeSet::from_iter(slcs.iter().map(|(slc, _)| day(slc)));
                let is_lost = |slc: &Slc| what == "polarisation" && !days.contains(&day(slc));
                let lost = dropped.into_iter().filter(|(slc, _)| is_lost(slc));
                passed_over.extend(lost.map(|(slc, _)| slc.address.path));
            }
            Some(given) if options.is_empty() => {
                bail!("--{what} names {given}, and the input names no {what}")
            }
            Some(given) => {
                let options = Vec::from_iter(options.into_iter().cloned()).join(", ");
                bail!("--{what} names {given}, and the input has only {options}")
            }
        }
    }
    Ok(slcs)
}

/// Finds a file whose `label` is at most half as common as another.
fn stray(slcs: &[(Slc, bool)], label: fn(&Slc) -> Option<&String>) -> Option<&Path> {
    let complex =
        || slcs.iter().map(|(slc, _)| slc).filter(|slc| slc.defect != Some(SlcDefect::Real));
    let mut counts = BTreeMap::<_, usize>::new();
    complex().filter_map(label).for_each(|own| *counts.entry(own).or_default() += 1);
    let most = *counts.values().max()?;
    let rare = complex().find(|slc| label(slc).is_some_and(|own| 2 * counts[own] <= most))?;
    Some(&rare.address.path)
}

/// Leaves out what only goes with an SLC. A real raster that is named like the SLCs stays, to be refused.
fn without_sidecars(mut slcs: Vec<(Slc, bool)>, passed_over: &mut Vec<PathBuf>) -> Vec<Slc> {
    let shape = |slc: &Slc| {
        name(&slc.address.path).to_lowercase().replace(|it: char| it.is_ascii_digit(), "0")
    };
    let day = |slc: &Slc| slc.taken.as_ref().map(|taken| (taken.value.day, slc.burst.clone()));
    let sound = Vec::from_iter(slcs.iter().map(|(slc, _)| slc).filter(|slc| slc.defect.is_none()));
    let shapes = BTreeSet::from_iter(sound.iter().map(|slc| shape(slc)));
    let days = BTreeSet::from_iter(sound.iter().filter_map(|slc| day(slc)));
    let files = BTreeSet::from_iter(sound.iter().map(|slc| slc.address.path.clone()));
    slcs.retain(|(slc, is_named)| {
        let is_alike = shapes.is_empty() || shapes.contains(&shape(slc));
        match (&slc.defect, day(slc).is_some_and(|day| days.contains(&day))) {
            (None, _) => slc.is_one_of_many || !slc.views.iter().any(|file| files.contains(file)),
            (Some(_), true) => is_alike,
            (Some(SlcDefect::Real), false) if !is_alike && !is_named => {
                passed_over.push(slc.address.path.clone());
                false
            }
            _ => true,
        }
    });
    slcs.into_iter().map(|(slc, _)| slc).collect()
}

fn exclude(stack: &mut Vec<DatedSlc>, wanted: &StackSelection) -> Result<()> {
    let dates = &wanted.exclude;
    let absent = dates.iter().find(|date| !stack.iter().any(|it| it.date.matches(date)));
    if let Some(absent) = absent.filter(|_| wanted.set_aside.is_none()) {
        bail!("--exclude names {absent}, which is not a date of the stack");
    }
    stack.retain(|dated| !dates.iter().any(|date| dated.date.matches(date)));
    if stack.is_empty() {
        bail!("--exclude leaves no date");
    }
    Ok(())
}

/// Chooses one SLC for each date of `burst`, which is in order of time.
fn one_for_each_date(burst: &[DatedSlc], newest: bool) -> Result<Vec<DatedSlc>> {
    let versions = burst.chunk_by(|one, other| one.date.is_same_pass(&other.date));
    let mut slcs =
        versions.map(|all| best_version(all, newest).cloned()).collect::<Result<Vec<_>>>()?;
    for same_day in slcs.chunk_by_mut(|one, other| one.date.day == other.date.day) {
        if let [only] = same_day {
            only.date.time = None;
        }
    }
    let ranges = Vec::from_iter(slcs.iter().filter_map(|it| it.slc.near_range));
    if ranges.len() == slcs.len() && ranges.iter().any(|range| (range - ranges[0]).abs() > 0.5) {
        slcs.iter_mut().for_each(|dated| dated.slc.alignment = Alignment::Unaligned);
    }
    let mut originals =
        Vec::from_iter(slcs.iter_mut().filter(|it| it.slc.alignment == Alignment::Original));
    if let [reference] = &mut originals[..] {
        let slc = &mut reference.slc;
        slc.baseline.get_or_insert(Sourced::new(0.0, "the choice as reference", &slc.address.path));
    } else {
        originals.into_iter().for_each(|dated| dated.slc.alignment = Alignment::Unaligned);
    }
    Ok(slcs)
}

fn best_version(all: &[DatedSlc], newest: bool) -> Result<&DatedSlc> {
    // An original gives way to its resampled copy, and SNAP copies the reference into each pair's product.
    let mut rivals =
        Vec::from_iter(all.iter().filter(|it| it.slc.alignment != Alignment::Original));
    let made =
        |dated: &DatedSlc| (dated.slc.produced, vsi::stat(dated.path()).map(|it| it.modified));
    let contents = |dated: &DatedSlc| InputFile::of(dated.path()).sample;
    if newest {
        rivals.sort_by_cached_key(|dated| std::cmp::Reverse(made(dated)));
    }
    match rivals[..] {
        [] => match all[1..].iter().find(|copy| contents(copy) != contents(&all[0])) {
            Some(other) => bail!(
                in other.path(),
                "{} and {} are the reference, {}, of stacks that differ; give one of those",
                other.slc.address,
                all[0].slc.address,
                other.date
            ),
            None => Ok(&all[0]),
        },
        [one, other, ..] if !newest || made(one) == made(other) => {
            let remedy = if newest {
                "neither is newer, so move one"
            } else {
                "move one, or give --duplicates newest"
            };
            let (first, second, date) = (&one.slc.address, &other.slc.address, one.date);
            let message = format!("{first} and {second} have the same date, {date}; {remedy}");
            Err(Error::failed(message).in_file(one.path()).in_conflict_with(other.path()))
        }
        [best, ..] => Ok(best),
    }
}

//! The search for unwrapped pairs, and for their coherence and components.

use crate::prelude::*;
use crate::processors::{PROCESSORS, gather};

/// Opens the pairs that `inputs` name, less those with a date in `exclude`. Their components are
/// looked for beside them, and so is their coherence unless `coherence` names files or folders.
///
/// # Errors
///
/// Fails if there are no pairs, or one cannot be read or does not fit the others. The message names it.
pub fn open_pairs(
    inputs: &[PathBuf],
    coherence: &[PathBuf],
    exclude: &[Date],
) -> Result<UnwrappedPairs> {
    open_chosen_pairs(inputs, coherence, exclude, Ok)
}

/// Opens only those of the pairs that `choose` keeps. The rest is as in [`open_pairs`].
///
/// # Errors
///
/// Fails if that would, or if `choose` does.
pub fn open_chosen_pairs(
    inputs: &[PathBuf],
    coherence: &[PathBuf],
    exclude: &[Date],
    choose: impl FnOnce(FoundPairs) -> Result<FoundPairs>,
) -> Result<UnwrappedPairs> {
    let search = Search::default();
    let [paths, empty] = search.list_unwrapped(inputs)?;
    let mut phases = search.phases(&paths, exclude)?;
    if phases.is_empty() && exclude.is_empty() {
        refuse!(
            inputs[0],
            "and the other inputs are coherence, components or headers, by their names, and not unwrapped phase"
        );
    }
    check_one_track(&phases)?;
    search.add_companions(&mut phases, coherence)?;
    let found = FoundPairs::new(phases.into_iter().map(|it| it.1).collect())?;
    let mut pairs = UnwrappedPairs::open(choose(found)?)?;
    pairs.warnings.extend(empty.first().map(|first| {
        format!(
            "{} file(s) or folder(s), such as {}, are of pairs that have no unwrapped phase",
            empty.len(),
            first.display()
        )
    }));
    Ok(pairs)
}

/// Tells whether `folder` has files that are named as unwrapped pairs, sound or not.
pub fn has_pairs(folder: &Path) -> bool {
    Search::default().list_unwrapped(&[folder.to_owned()]).is_ok()
}

/// A layer, and its file as that was listed.
type Listed<'a> = (&'a Path, PairLayer);

impl Search<'_> {
    /// Finds the files of `role` in `project` or in its folder of pairs, and that folder. `by_name` lists
    /// those of no known product.
    pub(crate) fn pair_files(
        &self,
        project: &Path,
        role: Role,
        by_name: impl Fn(&Path) -> Result<Vec<PathBuf>>,
    ) -> Result<Option<(Vec<PathBuf>, PathBuf)>> {
        let of_processors = PROCESSORS.iter().flat_map(|it| it.pair_folders());
        let usual = ["unwrapped", "interferograms"].iter().chain(of_processors);
        let usual = usual.filter_map(|steps| self.folders.find(project, steps));
        for folder in [project.to_owned()].into_iter().chain(usual.filter(|it| vsi::is_folder(it)))
        {
            let mut found = gather(|processor| processor.products_in(&folder, role, self))?;
            if found.is_empty() {
                found = by_name(&folder)?;
            }
            if !found.is_empty() {
                return Ok(Some((found, folder)));
            }
        }
        Ok(None)
    }

    /// Lists the files that `inputs` name, and what else in their folders is of a pair that has no unwrapped phase.
    fn list_unwrapped(&self, inputs: &[PathBuf]) -> Result<[Vec<PathBuf>; 2]> {
        let (mut paths, mut empty, folders) = (Vec::new(), Vec::new(), &self.folders);
        let given = BTreeSet::from_iter(inputs);
        for input in inputs {
            if !vsi::is_folder(input) {
                // A pattern such as `*` names the headers too.
                let is_header =
                    folders.is_vrt_header(input) && given.contains(&input.with_extension(""));
                paths.extend((!is_header && !is_sidecar(input)).then(|| input.clone()));
                continue;
            }
            let by_name = |folder: &Path| unwrapped_under(folder, folders);
            let Some((found, folder)) = self.pair_files(input, Role::Unwrapped, by_name)? else {
                refuse!(
                    input,
                    "holds no unwrapped pair, such as 20180106_20180118.unw.tif; `unwrap` makes them"
                );
            };
            let known =
                BTreeSet::from_iter(found.iter().filter_map(|it| dates_in_name(it)).map(days));
            let is_unknown = |name: &str| {
                Date::pair_in(&name.to_uppercase()).is_some_and(|it| !known.contains(&days(it)))
            };
            empty.extend(
                folders.matching(&folder, is_unknown).into_iter().filter(|_| !known.is_empty()),
            );
            paths.extend(found);
        }
        Ok([paths, empty])
    }

    /// Describes the unwrapped phases among `paths` that have no date in `exclude`.
    fn phases<'a>(&self, paths: &'a [PathBuf], exclude: &[Date]) -> Result<Vec<Listed<'a>>> {
        let (mut phases, mut excluded) = (Vec::new(), BTreeSet::new());
        let mut is_excluded = |dates: [Date; 2]| {
            let own = exclude.iter().filter(|date| dates.iter().any(|own| own.matches(date)));
            own.inspect(|date| _ = excluded.insert(**date)).count() > 0
        };
        check_count(paths.iter().filter(|it| role_by_name(it) == Some(Role::Unwrapped)).count())?;
        for path in paths {
            // Excluding is the way round a file that cannot be opened.
            if dates_in_name(path).is_some_and(&mut is_excluded) {
                continue;
            }
            let mut layers = match (self.product(path)?, role_by_name(path)) {
                (Some(layers), _) => layers,
                (_, Some(Role::Coherence | Role::Components)) => continue,
                (_, Some(Role::Wrapped | Role::Other)) => {
                    refuse!(path, "is not an unwrapped phase, by its name; `unwrap` makes those")
                }
                _ => vec![self.layer(path)?],
            };
            layers.retain(|it| it.role.is_none_or(|role| role == Role::Unwrapped));
            layers.retain(|it| !it.dates.as_ref().is_some_and(|dates| is_excluded(dates.value)));
            phases.extend(layers.into_iter().map(|layer| (path.as_path(), layer)));
            check_count(phases.len())?;
        }
        match exclude.iter().find(|date| !excluded.contains(date)) {
            Some(absent) => bail!("--exclude names {absent}, which is not a date of any pair"),
            None => Ok(phases),
        }
    }

    /// Finds what goes with the phases that are no products, and gives all of them the coherence that is `given`.
    fn add_companions(&self, phases: &mut [Listed], given: &[PathBuf]) -> Result<()> {
        let loose = phases.iter().filter(|(_, layer)| layer.role.is_none());
        let homes = BTreeSet::from_iter(loose.map(|(path, _)| parent(path)));
        // A name that only GDAL can open lies in no folder that we can list.
        let beside =
            Vec::from_iter(homes.iter().flat_map(|it| rasters_in(it, &self.folders)).flatten());
        let (mut components, mut coherences) = (Companions::default(), Companions::default());
        components.add(&beside, Some(Role::Components));
        coherences.add(beside.iter().filter(|_| given.is_empty()), Some(Role::Coherence));
        for path in given {
            match vsi::is_folder(path) {
                true => coherences.add(&rasters_under(path, &self.folders)?, Some(Role::Coherence)),
                false => coherences.add([path], None),
            }
        }
        for (path, layer) in phases {
            let dates = layer.role.and(layer.dates.as_ref()).map(|dates| dates.value);
            let find = |among: &Companions| {
                among.of(path, dates)?.map(|it| self.address_of(it)).transpose()
            };
            if layer.role.is_none() {
                layer.components = find(&components)?;
            }
            if layer.role.is_none() || !given.is_empty() {
                layer.coherence = find(&coherences)?;
            }
            if layer.coherence.is_none() && !given.is_empty() {
                bail!(
                    in layer.address.path,
                    "--coherence has no file with the dates of {} in its name",
                    layer.address
                );
            }
        }
        Ok(())
    }
}

/// Fails if the products are of several tracks. The satellites that have products pass over a place
/// at one time of day on each track.
fn check_one_track(phases: &[Listed]) -> Result<()> {
    const MOST_MINUTES: i64 = 5;
    let mut times = phases.iter().filter_map(|(path, layer)| {
        Some((path, layer.role.and(layer.dates.as_ref())?.value[0].time?))
    });
    let Some((first, usual)) = times.next() else { return Ok(()) };
    let minutes = |time: jiff::civil::Time| time.duration_since(usual).as_mins().abs();
    match times.find(|it| (MOST_MINUTES..24 * 60 - MOST_MINUTES).contains(&minutes(it.1))) {
        Some((other, _)) => refuse!(
            first,
            "and {} are of different tracks, by their times of day; list the files of one",
            other.display()
        ),
        None => Ok(()),
    }
}

fn check_count(pairs: usize) -> Result<()> {
    if pairs > MAX_PAIRS {
        bail!("there are at least {pairs} pairs, and the limit is {MAX_PAIRS}");
    }
    Ok(())
}

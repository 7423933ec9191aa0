//! Finds the SLCs that files and folders hold, wherever their processor put them.

use crate::hdf5;
use crate::prelude::*;
use crate::processors::{ask, opera, plain, tops};

/// The folders of a project in which processors put a stack, the aligned images first.
const USUAL: [&str; 10] =
    ["merged", "rslc", "stack", "slc", "slcs", "cslc", "cslcs", "gslc", "gslcs", "inputs"];
/// The deepest that a stack lies, as in `merged/SLC/D/` or `gslcs/BURST/D/`.
const DEPTH: usize = 3;

#[derive(Default)]
pub(crate) struct FoundSlcs {
    /// The SLCs, each with whether the user named its file.
    pub slcs: Vec<(Slc, bool)>,
    /// The files that are not SLCs.
    pub others: Vec<PathBuf>,
    /// The files that may be SLCs, but have no date.
    pub undated: Vec<Slc>,
}

impl FoundSlcs {
    fn extend(&mut self, more: Self) {
        self.slcs.extend(more.slcs);
        self.others.extend(more.others);
        self.undated.extend(more.undated);
    }

    fn complex(&self) -> impl Iterator<Item = &Slc> {
        self.slcs.iter().map(|(slc, _)| slc).filter(|slc| slc.defect != Some(SlcDefect::Real))
    }

    /// Drops duplicates. Several files may lead to one image, as a header and its data do.
    fn without_repeats(mut self) -> Self {
        let mut seen = BTreeSet::new();
        self.slcs.retain(|(slc, _)| seen.insert(slc.address.to_string()));
        self
    }
}

impl Search<'_> {
    /// Asks each processor in turn. A file that the user `named` is a raster, whatever its name.
    pub(crate) fn slcs(&self, path: &Path, named: bool) -> Claim<Slc> {
        let mut found = ask(|processor| processor.slcs(path, self))?;
        if found.is_none() && hdf5::is_hdf5(path) {
            found = slcs_in_hdf5(path, self)?;
        }
        if found.is_some() || !named && !self.folders.is_raster(path) {
            return Ok(found);
        }
        let slcs = plain::slcs(path, self)?.into_iter();
        Ok(Some(slcs.map(|slc| opera::with_burst(slc, &name(path))).collect()))
    }

    /// Finds the SLCs that `inputs` hold. A fault in the files of a date in `exclude` is none.
    pub(crate) fn find(&self, inputs: &[PathBuf], exclude: &[Date]) -> Result<FoundSlcs> {
        let mut found = FoundSlcs::default();
        for input in inputs {
            tops::refuse_by_name(input)?;
            let is_folder = vsi::is_folder(input);
            if !is_folder && !vsi::is_file(input) && RasterFile::open(input).is_err() {
                let unopened = || format!("cannot open {}", input.display());
                input.metadata().context_in(input, unopened)?;
            }
            // A pattern such as `*` names the headers too.
            let is_data = !is_folder && !is_sidecar(input);
            match self.claim_unless_excluded(input, is_data, exclude)? {
                Some(slcs) => found.slcs.extend(slcs.into_iter().map(|slc| (slc, true))),
                None if is_folder => found.extend(self.in_input_folder(input, exclude)?),
                None => found.others.push(input.clone()),
            }
        }
        if found.slcs.is_empty() {
            let what = match is_sidecar(&inputs[0]) {
                true => ", but a header or another sidecar",
                false => " of one date",
            };
            refuse!(inputs[0], "is no SLC{what}; give the file of its pixels, or its folder");
        }
        Ok(found.without_repeats())
    }

    fn claim_unless_excluded(&self, path: &Path, named: bool, exclude: &[Date]) -> Claim<Slc> {
        self.slcs(path, named).or_else(|error: Error| {
            let dates = [name(path), parent_name(path)].map(|it| Date::in_name(&it));
            match dates.iter().flatten().any(|own| exclude.iter().any(|date| date.matches(own))) {
                true => {
                    let mut slc = Slc::named("", path.into());
                    slc.taken =
                        dates[0].or(dates[1]).map(|date| Sourced::new(date, "the name", path));
                    Ok(Some(vec![Slc { defect: Some(SlcDefect::Unreadable(error)), ..slc }]))
                }
                false => Err(error),
            }
        })
    }

    fn in_input_folder(&self, folder: &Path, exclude: &[Date]) -> Result<FoundSlcs> {
        let found = self.in_folder(folder, DEPTH, exclude)?;
        if found.complex().next().is_none() {
            self.folders.list(folder)?.iter().try_for_each(|path| tops::refuse_by_name(path))?;
        }
        if found.slcs.is_empty() {
            let defect = found.undated.iter().find_map(|it| it.defect.clone());
            if let Some(SlcDefect::Unreadable(error)) = defect {
                return Err(error);
            }
            refuse!(
                folder,
                "holds no SLC: no complex file with one date in its name, such as 20180106.tif, and no product of a processor that the manual lists"
            );
        }
        Ok(found)
    }

    fn in_folder(&self, folder: &Path, depth: usize, exclude: &[Date]) -> Result<FoundSlcs> {
        let (mut found, mut parts) = (FoundSlcs::default(), Vec::new());
        for path in self.folders.list(folder)? {
            let is_part = names_a_burst(&name(&path)) || Date::in_name(&name(&path)).is_some();
            if is_part && extension(&path) != "data" && vsi::is_folder(&path) {
                parts.push(path);
                continue;
            }
            // SNAP's `.data` folder is read through its `.dim`, which is slow to read twice.
            if extension(&path) == "data" && self.folders.sidecar(&path, "dim").is_some() {
                continue;
            }
            let Some(slcs) = self.claim_unless_excluded(&path, false, exclude)? else {
                found.others.extend(vsi::is_file(&path).then_some(path));
                continue;
            };
            for slc in slcs {
                match slc.taken.is_some() || slc.is_one_of_many {
                    true => found.slcs.push((slc, false)),
                    false if slc.defect == Some(SlcDefect::Real) || Date::is_pair(&name(&path)) => {
                        found.others.push(slc.address.path)
                    }
                    false => found.undated.push(slc),
                }
            }
        }
        // A file of all dates beside the dates' own files is made from them.
        if found.complex().any(|slc| !slc.is_one_of_many) {
            found.slcs.retain(|(slc, _)| !slc.is_one_of_many);
        }
        let mut found = found.without_repeats();
        // One date may be the reference, above the folders of the others.
        if depth == 0 || found.complex().nth(1).is_some() {
            return Ok(found);
        }
        for part in parts {
            let (inner, own) = (self.in_folder(&part, depth - 1, exclude)?, name(&part));
            // A folder such as `run_20240101` is not that date's, unless it holds no other.
            let day = |slc: &Slc| slc.taken.as_ref().map(|taken| taken.value.day);
            let is_of = |date: Date| inner.complex().all(|slc| day(slc) == Some(date.day));
            if own.parse::<Date>().is_ok() || Date::in_name(&own).is_none_or(is_of) {
                found.extend(inner);
            }
            found.others.push(part);
        }
        if found.complex().next().is_none() {
            let usual = USUAL.iter().filter_map(|name| self.folders.find(folder, name));
            let usual = Vec::from_iter(usual.filter(|inner| vsi::is_folder(inner)));
            for (at, inner) in usual.iter().enumerate() {
                let mut inner = self.in_folder(inner, depth - 1, exclude)?;
                if inner.complex().next().is_some() {
                    // A date that is only among the images that it was made from is missing from it.
                    let later = usual[at + 1..].iter().flat_map(|it| self.folders.list(it));
                    inner.others.extend(later.flatten());
                    return Ok(inner);
                }
            }
        }
        Ok(found)
    }
}

/// Opens the HDF5 file at `path` once, for all processors to look at.
fn slcs_in_hdf5(path: &Path, search: &Search) -> Claim<Slc> {
    match Hdf5File::open(path) {
        Ok(container) => ask(|processor| processor.slcs_in_hdf5(path, &container, search)),
        Err(error) => {
            let defect = Some(SlcDefect::Unreadable(error));
            let slc = Slc { defect, ..Slc::named("HDF5", path.into()) };
            Ok(Some(vec![opera::with_burst(slc, &name(path))]))
        }
    }
}

/// Tells whether a folder is named like `t087_185683_iw2`.
fn names_a_burst(name: &str) -> bool {
    name.to_lowercase().replace(|it: char| it.is_ascii_digit(), "0").replace('-', "_")
        == "t000_000000_iw0"
}

//! The names of a scene's bands, and the bands that users mean by a name.
//!
//! A name follows from the band's own file, so that a table's columns stay as they are when a file is added.

use super::calibration::band_in_text;
use super::folders::stem;
use super::image::Band;
use super::{Date, Scene};
use crate::prelude::*;

/// All that one band is called.
#[derive(Clone, Debug)]
pub(super) struct BandName {
    /// The name of its columns, which differs from every other band's in more than case.
    pub name: String,
    pub date: Option<Date>,
    /// The name that it shares with the same band of other dates.
    undated: String,
    /// The name that begins with its file's.
    qualified: String,
    /// Its place through all the files, from 1.
    number: usize,
    /// Whether it is called by its place in its file, for lack of a name.
    is_numbered: bool,
}

impl BandName {
    fn new(number: usize, path: &Path, band: &Band, is_alone: bool) -> Self {
        let stem = stem(path);
        let is_numbered = band.name.is_none() && !is_alone;
        let own = match &band.name {
            Some(name) => name.trim().to_owned(),
            None if is_alone => stem.clone(),
            None => band.number.to_string(),
        };
        let qualified =
            if stem.contains(&own) && is_alone { stem } else { format!("{stem}_{own}") };
        let shown = Date::find_all(&own).find(|(it, _)| Some(it.day) == band.date.map(|it| it.day));
        let (name, undated) = match (shown, band.date) {
            (Some((_, place)), _) => {
                let rest = [&own[..place.start], &own[place.end..]];
                let rest = rest.map(|it| it.trim_matches(['_', '-', '.', ' '])).join("_");
                (own.clone(), band_in_text(&own).unwrap_or(rest.trim_matches('_').to_owned()))
            }
            (None, Some(date)) => (format!("{own}_{date}"), own),
            (None, None) => (own.clone(), own),
        };
        Self { name, date: band.date, undated, qualified, number, is_numbered }
    }
}

/// Names the bands of `all`, each with its file's index and path. Where two files give one name, the later
/// one puts its own name first.
pub(super) fn name_bands(all: &[(usize, &Path, &Band)]) -> Vec<BandName> {
    let mut taken = BTreeSet::new();
    let mut named = Vec::new();
    for bands in all.chunk_by(|one, other| one.0 == other.0) {
        let new = |(number, &(_, path, band))| BandName::new(number, path, band, bands.len() == 1);
        let mut own = Vec::from_iter((named.len() + 1..).zip(bands).map(new));
        let folded = Vec::from_iter(own.iter().map(|band| band.name.to_lowercase()));
        let is_repeated = |name: &String| folded.iter().filter(|other| *other == name).count() > 1;
        let clashes = folded.iter().any(|name| taken.contains(name));
        for ((band, name), (_, _, stored)) in own.iter_mut().zip(&folded).zip(bands) {
            if is_repeated(name) {
                band.name = format!("{}_{}", band.qualified, stored.number);
            } else if clashes {
                band.name = band.qualified.clone();
            }
            while !taken.insert(band.name.to_lowercase()) {
                band.name = format!("{}_{}", band.name, band.number);
            }
        }
        named.extend(own);
    }
    named
}

/// Spells a name so that case does not count, and `B4` is the same as `B04` and `SR_B4`.
fn plain(name: &str) -> String {
    name.trim().to_uppercase().trim_start_matches("SR_").replacen("B0", "B", 1)
}

/// Lists the first of `bands` on each date whose name without its date is `undated`.
fn on_each_date(bands: &[&BandName], undated: &str) -> Vec<usize> {
    let (mut dates, undated) = (BTreeSet::new(), plain(undated));
    let is_next =
        |&at: &usize| plain(&bands[at].undated) == undated && dates.insert(bands[at].date);
    (0..bands.len()).filter(is_next).collect()
}

/// Finds the bands that a user means: one by its name or by its number through all the files, or one on each
/// date by its name without the date.
fn find_band(bands: &[&BandName], wanted: &str) -> Result<Vec<usize>> {
    let one = |is_meant: &dyn Fn(&BandName) -> bool| {
        bands.iter().position(|band| is_meant(band)).map(|at| vec![at])
    };
    let number = wanted.trim().parse::<usize>().ok();
    let series = Some(on_each_date(bands, wanted))
        .filter(|found| found.first().is_some_and(|&at| !bands[at].is_numbered));
    let exact = one(&|band| band.name == wanted && !(band.is_numbered && number.is_some()));
    let found = (series.clone().filter(|found| found.len() > 1))
        .or(exact)
        .or(series)
        .or_else(|| one(&|band| Some(band.number) == number))
        .or_else(|| {
            one(&|band| [&band.name, &band.qualified].map(|it| plain(it)).contains(&plain(wanted)))
        });
    let Some(found) = found else {
        let names = Vec::from_iter(bands.iter().map(|band| &band.name[..]));
        bail!("there is no band `{wanted}`; the {} band(s) are {}", names.len(), names.join(", "))
    };
    Ok(found)
}

/// Finds all the `wanted` bands: those of the first date in the order given, then those of the next.
pub(super) fn find_bands(bands: &[BandName], wanted: &[String]) -> Result<Vec<usize>> {
    let (bands, mut found) = (Vec::from_iter(bands), Vec::new());
    for name in wanted {
        found.extend(find_band(&bands, name)?.into_iter().enumerate());
    }
    found.sort_by_key(|&(rank, _)| rank);
    Ok(found.into_iter().map(|(_, at)| at).collect())
}

impl Scene {
    fn band_names(&self) -> Vec<&BandName> {
        self.bands.iter().map(|band| &band.called).collect()
    }

    /// Returns the index of the band that a user means by `name`, on the first date that has it.
    ///
    /// # Errors
    ///
    /// Fails if no band has that name or number.
    pub fn band_called(&self, name: &str) -> Result<usize> {
        find_band(&self.band_names(), name).map(|found| found[0])
    }

    /// Finds the two bands that a user means by `names` on each date, as for an index. A band that names its
    /// date, or has none, goes with the other on all of its dates.
    ///
    /// # Errors
    ///
    /// Fails if no band has one of the names, or if a date has only one of the two.
    pub fn band_pairs(&self, names: [&str; 2]) -> Result<Vec<(Option<Date>, [usize; 2])>> {
        let bands = self.band_names();
        let find = |name: &str| {
            let found = find_band(&bands, name)?;
            let is_undated = plain(&bands[found[0]].undated) == plain(name);
            // A number within the first of several dated files means that band of each.
            let series = on_each_date(&bands, name);
            Result::Ok(if is_undated && series.len() > 1 {
                (series, true)
            } else {
                (found, is_undated)
            })
        };
        let ((a, is_a_undated), (b, is_b_undated)) = (find(names[0])?, find(names[1])?);
        let date = |at: usize| bands[at].date;
        if let ([a], [b]) = (&a[..], &b[..]) {
            return Ok(vec![(date(*a).filter(|_| date(*a) == date(*b)), [*a, *b])]);
        }
        let on = |day: Option<Date>, found: &[usize], is_undated: bool, name: &str| {
            let is_fixed = found.len() == 1 && (!is_undated || date(found[0]).is_none());
            let found = found.iter().copied().find(|&at| is_fixed || date(at) == day);
            let day = day.map_or("the bands without a date".to_owned(), |day| day.to_string());
            found.ok_or_else(|| Error::failed(format!("there is no band `{name}` for {day}")))
        };
        let several = [&a, &b].into_iter().filter(|found| found.len() > 1).flatten();
        let pair = |day| {
            Ok((day, [on(day, &a, is_a_undated, names[0])?, on(day, &b, is_b_undated, names[1])?]))
        };
        BTreeSet::from_iter(several.map(|&at| date(at))).into_iter().map(pair).collect()
    }
}

//! GAMMA's files of baselines: a vector along, across and down from the track, or the table that `base_perp` makes of it.

use jiff::civil;

use super::parameters::{Parameters, looks_left};
use crate::prelude::*;

/// The endings of baseline files. Tables come last, and so replace the vectors of their pairs.
const ENDINGS: [&str; 6] = ["base.par", ".base", ".baseline", "bperp.par", ".bperp", ".base_perp"];
const HOMES: [&str; 4] = ["baselines", "base", "geometry", "diff0"];

/// Each pair's baseline, with its dates in their file's order.
struct Pairs(BTreeMap<[civil::Date; 2], Sourced<f64>>);

impl Pairs {
    /// Reads the baseline files in the folder of `path`, and in the usual folders beside that.
    fn near(path: &Path, search: &Search) -> Rc<Self> {
        let (folder, folders) = (parent(path), &search.folders);
        search.once(&folder, || {
            let beside = HOMES.iter().filter_map(|home| folders.beside(&folder, home));
            let homes = Vec::from_iter([folder.clone()].into_iter().chain(beside));
            let places =
                ENDINGS.iter().flat_map(|ending| homes.iter().map(move |home| (home, ending)));
            let files =
                places.flat_map(|(home, end)| folders.matching(home, |it| it.ends_with(end)));
            let read = |file: PathBuf| {
                let (dates, text) = (Date::pair_in(&name(&file))?, read_text(&file).ok()?);
                let of_vector = || {
                    let angles = Parameters::near(path, search)
                        .of(dates[0], |it| look_angle(it).zip(Some(looks_left(it))))?;
                    perpendicular(&KeyValues::parse(&text, &file), angles)
                };
                let metres = tabulated(&text).or_else(of_vector)?;
                Some((dates.map(|date| date.day), Sourced::new(metres, "the baseline", &file)))
            };
            Self(files.filter_map(read).collect())
        })
    }
}

/// Returns the baseline of the pair of `dates` whose file is at `path`.
pub(super) fn pair_baseline(
    path: &Path,
    dates: [Date; 2],
    search: &Search,
) -> Option<Sourced<f64>> {
    Pairs::near(path, search).0.get(&dates.map(|date| date.day)).cloned()
}

/// Returns the baseline of the SLC at `path`, from the first pair's first date.
pub(super) fn of_date(path: &Path, date: Date, search: &Search) -> Option<Sourced<f64>> {
    let pairs = Pairs::near(path, search);
    let ([origin, _], first) = pairs.0.first_key_value()?;
    let dated = search.once(&parent(path), || {
        let known = pairs.0.iter().map(|(&pair, it)| (pair, it.value));
        dated_baselines(*origin, &Vec::from_iter(known))
    });
    Some(Sourced { value: *dated.get(&date.day)?, source: first.source.clone() })
}

/// Returns the mean of the eighth of nine columns.
fn tabulated(text: &str) -> Option<f64> {
    let rows = text.lines().skip_while(|line| !(line.contains("bpara") && line.contains("bperp")));
    let of_row = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [_, _, _, _, _, _, _, metres, _] => metres.parse::<f64>().ok(),
        _ => None,
    };
    let all = Vec::from_iter(rows.filter_map(of_row));
    (!all.is_empty()).then(|| all.iter().sum::<f64>() / all.len() as f64)
}

/// Returns the angle from the nadir at the sensor, in radians, for the middle of the image.
fn look_angle(keys: &KeyValues) -> Option<f64> {
    let [incidence, ground, orbit] =
        ["incidence_angle", "earth_radius_below_sensor", "sar_to_earth_center"]
            .map(|key| keys.number::<f64>(key));
    Some((incidence?.to_radians().sin() * ground? / orbit?).asin()).filter(|it| it.is_normal())
}

/// Projects the baseline vector across the line of sight. The vector points forward, to the right
/// and down. A precise one is all zeros until it has been refined.
fn perpendicular(keys: &KeyValues, (look_angle, looks_left): (f64, Option<bool>)) -> Option<f64> {
    let vector = |key| {
        let parts = keys.text(key)?.split_whitespace().map_while(|it| it.parse().ok());
        <[f64; 3]>::try_from(Vec::from_iter(parts)).ok()
    };
    let precise = vector("precision_baseline(TCN)").filter(|it| *it != [0.0; 3]);
    let [_, right, down] = precise.or_else(|| vector("initial_baseline(TCN)"))?;
    let outward = if looks_left == Some(true) { -right } else { right };
    Some(outward * look_angle.cos() - down * look_angle.sin())
}

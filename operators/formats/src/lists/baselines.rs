//! Lists of perpendicular baselines: of each date, or of each date's pair with one reference.

use super::lines::{content_lines, fields, is_heading, parse_number, separator, short_date};
use crate::prelude::*;

/// The layout of a list's columns, according to its header.
#[derive(Clone, Copy)]
struct Columns {
    /// The place of the perpendicular baseline.
    baseline: usize,
    count: usize,
}

fn has_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

/// Tells whether a column of this `name` holds the spread of a quantity, and not the quantity.
fn is_spread(name: &str) -> bool {
    has_any(name, &["std", "sigma", "err", "dev", "unc", "var", "rms", "rate"])
        || name.split(|it: char| !it.is_alphabetic()).any(|word| ["sd", "se"].contains(&word))
}

/// Finds the one column of the `header` on line `number` that holds the perpendicular baseline.
fn columns(header: &str, number: usize) -> Result<Option<Columns>> {
    let mut names = Vec::from_iter(fields(header).iter().map(|name| name.to_lowercase()));
    // Spaces part the words of one name too, as in `Perp baseline (m)`.
    if separator(header).is_none() {
        names.dedup_by(|word, name| {
            let belongs =
                word.starts_with(['(', '[']) || word == "baseline" && !name.contains("date");
            belongs.then(|| name.push_str(&format!(" {word}"))).is_some()
        });
    }
    let is_baseline = |&at: &usize| names[at].contains("perp") && !is_spread(&names[at]);
    let mut found = Vec::from_iter((0..names.len()).filter(is_baseline));
    let is_plain = |at: &usize| {
        let letters = names[*at].replace(|it: char| !it.is_alphanumeric(), "");
        ["bperp", "bperpm"].contains(&&*letters)
    };
    if found.iter().any(is_plain) {
        found.retain(is_plain);
    }
    let is_other =
        |name: &&String| has_any(name, &["temp", "days", "par", "doppler"]) || is_spread(name);
    match (&found[..], &names[..]) {
        (&[at], _) if names[at].contains("km") => {
            bail!("line {number} names `{}`, and a baseline is in metres", names[at])
        }
        (&[baseline], _) => Ok(Some(Columns { baseline, count: names.len() })),
        (&[one, other, ..], _) => bail!(
            "line {number} names both `{}` and `{}`; name the column of the baseline `bperp`",
            names[one],
            names[other]
        ),
        (_, [_, only]) if is_other(&only) => {
            bail!("line {number} names `{only}`, and not a perpendicular baseline such as `bperp`")
        }
        _ => Ok(None),
    }
}

/// Picks the baseline among the `fields` of a line, which has `dates` at those places.
fn baseline_field<'a>(
    fields: &'a [String],
    dates: &[(usize, Date)],
    header: Option<Columns>,
) -> Option<&'a str> {
    let is_date = |at: usize| dates.iter().any(|date| date.0 == at);
    let others =
        Vec::from_iter((0..fields.len()).filter(|&at| !is_date(at) && !fields[at].is_empty()));
    let at = match (header, &others[..], dates) {
        (_, &[only], _) if header.is_none_or(|it| it.count <= dates.len() + 1) => only,
        (Some(it), ..) if it.count == fields.len() && !is_date(it.baseline) => it.baseline,
        // LiCSAR and GAMMA write the baseline after the dates, and then the days between those.
        (None, _, &[(_, first), (last, second)]) => {
            let days = (second.day_number() - first.day_number()) as f64;
            let stated = parse_number(fields.get(last + 2)?)?;
            ((stated.abs() - days.abs()).abs() <= 1.0).then_some(last + 1)?
        }
        _ => return None,
    };
    Some(&fields[at])
}

/// Finds the dates among `fields`. Without any, the first field may be one with a short year.
fn dates_among(fields: &[String]) -> Vec<(usize, Date)> {
    // The whole list is respelt already, and one field alone must not settle the order of day and month.
    let whole = |field: &str| Date::find_all(field).next().filter(|it| it.1.len() == field.len());
    let dated = fields.iter().enumerate().filter_map(|(at, it)| Some((at, whole(it)?.0)));
    let dates = Vec::from_iter(dated);
    let short = || Some((0, short_date(fields.first()?)?));
    if dates.is_empty() { Vec::from_iter(short()) } else { dates }
}

pub(crate) fn parse_baselines(text: &str) -> Result<Vec<(Date, f64)>> {
    let (mut baselines, mut reference) = (Vec::<(Date, f64)>::new(), None);
    // numpy writes its header as a comment.
    let comments =
        (1..).zip(text.lines()).map_while(|(at, line)| Some((at, line.trim().strip_prefix('#')?)));
    let commented = comments.last().filter(|(_, it)| {
        has_any(&it.to_lowercase(), &["date"]) && it.to_lowercase().contains("perp")
    });
    let mut header = commented.map_or(Ok(None), |(number, line)| columns(line, number));
    for (number, line) in content_lines(text) {
        let fields = fields(line);
        let dates = dates_among(&fields);
        let is_entry =
            !dates.is_empty() && fields.iter().any(|field| parse_number(field).is_some());
        if baselines.is_empty() && is_heading(line) && !is_entry {
            // Only the last heading is the header, so a title is no fault.
            header = columns(line, number);
            continue;
        }
        let date = match (&dates[..], baselines.is_empty()) {
            (&[(_, only)], _) if reference.is_none() => only,
            (&[(_, first), (_, second)], true) => {
                reference = Some(first);
                baselines.push((first, 0.0));
                second
            }
            (&[(_, first), (_, second)], _) if reference == Some(first) => second,
            _ => bail!(
                "line {number} must hold {}, and its baseline, but is `{}`",
                reference
                    .map_or("one date, such as 20180106 or 2018-01-06".to_owned(), |it| format!(
                        "the reference {it}, one date"
                    )),
                line.trim()
            ),
        };
        let Some(field) = baseline_field(&fields, &dates, header.clone()?) else {
            bail!(
                "line {number} does not show which value is the baseline: give only a date and a number, or name the column `bperp`"
            )
        };
        let may_be_grouped = field.split_once(',').is_some_and(|(_, decimals)| decimals.len() == 3)
            && !line.contains(';');
        let Some(baseline) = parse_number(field).filter(|_| !may_be_grouped) else {
            bail!("line {number} has `{field}` for a baseline; write metres, as in -1234.5");
        };
        match baselines.iter().find(|(other, _)| *other == date) {
            // A processor may measure the reference against itself, and not get exactly 0.
            Some(_) if reference == Some(date) && baseline.abs() < 1.0 => {}
            Some(&(_, earlier)) if earlier != baseline => {
                bail!("line {number} gives {date} a second baseline")
            }
            _ => baselines.push((date, baseline)),
        }
    }
    Ok(baselines)
}

//! Lists of dates, pairs and baselines, as people and spreadsheets save them.

use std::path::Path;

use swathflow_raster::source::{Date, read_text};
use swathflow_tiles::{Context, Result, bail};

/// The dates of each pair in the list at `path`, with the number of its line.
pub(super) fn read_pairs(path: &Path) -> Result<Vec<(usize, [Date; 2])>> {
    parse_pairs(&read_text(path)?).context(|| path.display())
}

/// Each date in the list at `path`, with its baseline.
pub(super) fn read_baselines(path: &Path) -> Result<Vec<(Date, f64)>> {
    parse_baselines(&read_text(path)?).context(|| path.display())
}

/// The dates in the list at `path`, in its order.
pub(super) fn read_dates(path: &Path) -> Result<Vec<Date>> {
    parse_dates(&read_text(path)?).context(|| path.display())
}

/// The lines that hold more than separators and comments, with their numbers.
pub fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let content = text.lines().map(without_comment);
    (1..).zip(content).filter(|(_, line)| line.contains(char::is_alphanumeric))
}

/// A spreadsheet's errors start with `#` too, and must not pass for comments.
fn without_comment(line: &str) -> &str {
    let is_error = |rest: &str| {
        ["N/A", "VALUE!", "REF!", "NAME?", "DIV/0!", "NUM!"]
            .iter()
            .any(|error| rest.starts_with(error))
    };
    line.split_once('#').filter(|(_, rest)| !is_error(rest)).map_or(line, |(content, _)| content)
}

/// A title or a header: it comes before the data, and does not start with a digit.
fn is_heading(line: &str) -> bool {
    line.chars()
        .find(|letter| letter.is_alphanumeric())
        .is_some_and(|first| !first.is_ascii_digit())
}

/// One on each line, beside anything else, or all on one line.
fn parse_dates(text: &str) -> Result<Vec<Date>> {
    let has_date = |line: &str| Date::find_all(line).next().is_some();
    let lines = Vec::from_iter(
        content_lines(text).skip_while(|(_, line)| is_heading(line) && !has_date(line)),
    );
    let (mut dates, mut band) = (Vec::new(), None);
    for &(number, line) in &lines {
        let own = fields(line).first().and_then(|field| field.parse::<u16>().ok());
        if own
            .zip(std::mem::replace(&mut band, own))
            .is_some_and(|(own, last)| own.checked_sub(last) != Some(1))
        {
            bail!(
                "line {number} does not have the number of the next band; list the dates in the bands' order"
            );
        }
        match Vec::from_iter(Date::find_all(line).map(|(date, _)| date))[..] {
            [only] => dates.push(only),
            ref all @ [_, _, ..] if lines.len() == 1 => dates.extend(all),
            _ => bail!(
                "line {number} must hold one date, such as 20180106 or 2018-01-06, but is `{}`",
                line.trim()
            ),
        }
    }
    Ok(dates)
}

fn parse_pairs(text: &str) -> Result<Vec<(usize, [Date; 2])>> {
    let mut pairs = Vec::new();
    for (number, line) in content_lines(text) {
        match Date::find_all(line).map(|(date, _)| date).collect::<Vec<_>>()[..] {
            [one, other] => pairs.push((number, [one, other])),
            [] if pairs.is_empty() && is_heading(line) => {}
            _ => bail!(
                "line {number} must hold two dates, as in 20180106_20180118, but is `{}`",
                line.trim()
            ),
        }
    }
    Ok(pairs)
}

/// Semicolons and tabs come before commas, which may then be decimal.
fn fields(line: &str) -> Vec<&str> {
    let parts: Vec<_> =
        match [';', '\t', ','].into_iter().find(|&separator| line.contains(separator)) {
            Some(separator) => line.split(separator).collect(),
            None => line.split_whitespace().collect(),
        };
    parts.into_iter().map(|field| field.trim().trim_matches('"').trim()).collect()
}

/// The place of the perpendicular baseline in `header`, and the number of its columns.
fn baseline_column(header: &str) -> Option<(usize, usize)> {
    let mut names = Vec::from_iter(fields(header).iter().map(|name| name.to_lowercase()));
    // Spaces part the words of one name too, as in `Perp baseline (m)`.
    if !header.contains([';', '\t', ',']) {
        names.dedup_by(|word, name| {
            word.starts_with(['(', '[']) || word == "baseline" && !name.contains("date")
        });
    }
    Some((names.iter().position(|name| name.contains("perp"))?, names.len()))
}

fn parse_baselines(text: &str) -> Result<Vec<(Date, f64)>> {
    let mut baselines = Vec::<(Date, f64)>::new();
    // numpy writes its header as a comment.
    let comments = text.lines().map_while(|line| line.trim().strip_prefix('#'));
    let mut column =
        comments.last().filter(|it| it.to_lowercase().contains("date")).and_then(baseline_column);
    for (number, line) in content_lines(text) {
        let fields = fields(line);
        let dates: Vec<_> = fields
            .iter()
            .enumerate()
            .filter_map(|(at, field)| Some((at, field.parse::<Date>().ok()?)))
            .collect();
        if baselines.is_empty()
            && is_heading(line)
            && !matches!(
                (&dates[..], fields.iter().any(|field| metres(field).is_some())),
                ([_, ..], true)
            )
        {
            column = baseline_column(line);
            let is_other = |field: &&&str| {
                ["temp", "days", "par", "doppler"]
                    .iter()
                    .any(|it| field.to_lowercase().contains(it))
            };
            if let (None, 2, Some(other)) =
                (column, fields.len(), fields.iter().skip(1).find(is_other))
            {
                bail!(
                    "line {number} names `{other}`, and not a perpendicular baseline such as `bperp`"
                );
            }
            continue;
        }
        let [(date_at, date)] = dates[..] else {
            bail!(
                "line {number} must hold one date, such as 20180106 or 2018-01-06, and its baseline, but is `{}`",
                line.trim()
            );
        };
        let others: Vec<_> = fields
            .iter()
            .enumerate()
            .filter(|&(at, field)| at != date_at && !field.is_empty())
            .map(|(_, field)| *field)
            .collect();
        let field = match (column, &others[..]) {
            (_, [only]) if column.is_none_or(|(_, width)| width <= 2) => only,
            (Some((at, width)), _) if width == fields.len() && at != date_at => fields[at],
            _ => bail!(
                "line {number} does not show which value is the baseline: give only a date and a number, or name the column `bperp`"
            ),
        };
        let grouped = field.split_once(',').is_some_and(|(_, decimals)| decimals.len() == 3)
            && !line.contains(';');
        let Some(baseline) = metres(field).filter(|_| !grouped) else {
            bail!("line {number} has `{field}` for a baseline; write metres, as in -1234.5");
        };
        if baselines.iter().any(|&(other, earlier)| other == date && earlier != baseline) {
            bail!("line {number} gives {date} a second baseline");
        }
        baselines.push((date, baseline));
    }
    Ok(baselines)
}

fn metres(field: &str) -> Option<f64> {
    field
        .replace(',', ".")
        .replace('\u{2212}', "-")
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `rows` as some program saves them, after `heading` or without it.
    fn saved(heading: &'static [&str], rows: Vec<Vec<String>>) -> impl Strategy<Value = String> {
        ("(,|;|\t| +|, )", "\"?", "\n( *\n|# note\n)?", any::<bool>()).prop_map(
            move |(separator, quote, end, is_headed)| {
                let heading = Vec::from_iter(heading.iter().map(|name| name.to_string()));
                let line = |row: &Vec<String>| {
                    Vec::from_iter(row.iter().map(|field| format!("{quote}{field}{quote}")))
                        .join(&separator)
                        + &end
                };
                is_headed.then_some(&heading).into_iter().chain(&rows).map(line).collect()
            },
        )
    }

    type Entry = (String, f64);

    /// Distinct dates in either spelling, each with a number.
    fn entries() -> impl Strategy<Value = Vec<Entry>> {
        let days = prop::collection::btree_map((1992..2040, 1..=12, 1..=28), -50_000..50_000, 2..6);
        (days, "-?").prop_map(|(days, dash)| {
            let entry = |((year, month, day), tenths): ((i32, i32, i32), i32)| {
                (format!("{year}{dash}{month:02}{dash}{day:02}"), f64::from(tenths) / 10.0)
            };
            days.into_iter().map(entry).collect()
        })
    }

    fn listed(
        heading: &'static [&str],
        row: fn(&[Entry], usize) -> Vec<String>,
    ) -> impl Strategy<Value = (Vec<Entry>, String)> {
        entries().prop_flat_map(move |all| {
            (Just(all.clone()), saved(heading, (0..all.len()).map(|at| row(&all, at)).collect()))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn baselines_survive_saving(
            (all, text) in listed(&["date", "bperp"], |all, at| vec![all[at].0.clone(), all[at].1.to_string()]),
        ) {
            prop_assert_eq!(parse_baselines(&text), Ok(all.iter().map(|(day, metres)| (date(day), *metres)).collect()));
        }

        #[test]
        fn pairs_survive_saving(
            (all, text) in listed(&["first", "second"], |all, at| vec![all[0].0.clone(), all[at].0.clone()]),
        ) {
            let pairs = Vec::from_iter(parse_pairs(&text).unwrap().into_iter().map(|(_, pair)| pair));
            prop_assert_eq!(pairs, Vec::from_iter(all.iter().map(|(day, _)| [date(&all[0].0), date(day)])));
        }

        #[test]
        fn dates_survive_saving(
            (all, text) in listed(&["band", "date"], |all, at| vec![(at + 1).to_string(), all[at].0.clone()]),
        ) {
            prop_assert_eq!(parse_dates(&text), Ok(all.iter().map(|(day, _)| date(day)).collect()));
        }
    }

    #[test]
    fn reads_dates_on_one_line_and_names_a_line_without_one() {
        assert_eq!(
            parse_dates("20180118, 2018-01-06"),
            Ok(vec![date("20180118"), date("20180106")])
        );
        for bad in ["18/01/2018", "20180118,20180130", "none"] {
            assert!(
                parse_dates(&format!("20180106\n{bad}"))
                    .unwrap_err()
                    .to_string()
                    .starts_with("line 2")
            );
        }
    }

    fn date(text: &str) -> Date {
        text.parse().unwrap()
    }

    #[test]
    fn reads_baselines_however_they_are_saved() {
        for text in [
            "20180106 0\n20180118  -45.5",
            "date,bperp\n2018-01-06,0\n\n2018-01-18, -45.5\n,\n",
            "Track 5\n\"Date\";\"Baseline (m)\"\n\"20180106\";0,0\n20180118;-45,500",
            "# made by hand\n20180106\t0\n20180118\t-45,5 # checked",
            "Date  Perp baseline (m)\n20180106 0\n20180118 -45.5",
            "# date btemp bperp\n20180106 0 0\n20180118 12 -45.5",
            "days,B_perp,date,note\n0,0,20180106,first\n12,-45.5,20180118,",
        ] {
            assert_eq!(
                parse_baselines(text),
                Ok(vec![(date("20180106"), 0.0), (date("20180118"), -45.5)]),
                "{text}"
            );
        }
    }

    #[test]
    fn names_the_line_of_a_baseline_that_is_not_clear() {
        for bad in [
            "20180118,-45,5",
            "20180118 12 -45.5",
            "18/01/2018 3",
            "20180118 NaN",
            "20180118",
            "20180106 1",
            "20180118\t1,234",
        ] {
            assert!(
                parse_baselines(&format!("20180106 0\n{bad}"))
                    .unwrap_err()
                    .to_string()
                    .starts_with("line 2"),
                "{bad}"
            );
        }
    }

    #[test]
    fn takes_no_other_column_for_the_baseline_or_order_for_the_bands() {
        for text in ["Date Perp baseline\n20180118 12 -45.5", "date,btemp\n20180118,12"] {
            assert!(parse_baselines(text).unwrap_err().to_string().starts_with("line "), "{text}");
        }
        assert!(
            parse_dates("2,20180106\n1,20180118").unwrap_err().to_string().starts_with("line 2")
        );
    }

    #[test]
    fn reads_pairs_however_they_are_joined() {
        let text = "first,second\n20180106_20180118\n2018-01-06;2018-01-18\n\n20180106-20180118\n\"20180106\" \"20180118\"";
        let pair = [date("20180106"), date("20180118")];
        assert_eq!(parse_pairs(text), Ok([2, 3, 5, 6].map(|line| (line, pair)).to_vec()));
        assert!(parse_pairs("#N/A,20180106").unwrap_err().to_string().starts_with("line 1"));
        assert!(parse_pairs("20180106_20181318").unwrap_err().to_string().starts_with("line 1"));
    }
}

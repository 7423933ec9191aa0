//! Lists of dates, pairs, baselines, points and stations, as people and spreadsheets save them.

mod baselines;
mod label_column;
mod lines;
mod points;
mod stations;
mod table;

pub(crate) use baselines::parse_baselines;
pub use label_column::{LabelColumn, read_label_column};
pub use lines::content_lines;
use lines::{fields, is_heading, short_date};
pub use points::{Location, read_points};
pub use stations::{Station, StationMotion, read_stations, station_files};

use crate::prelude::*;

/// Reads a list of pairs, and returns the line number (from 1) and the two dates of each.
///
/// # Errors
///
/// Fails if the file cannot be read, or if a line does not hold two dates.
pub fn read_pairs(path: &Path) -> Result<Vec<(usize, [Date; 2])>> {
    read_list(path, parse_pairs)
}

/// Reads a list of perpendicular baselines, and returns each date with its baseline in metres.
///
/// # Errors
///
/// Fails if the file cannot be read, or if it is unclear which value of a line is the baseline.
pub fn read_baselines(path: &Path) -> Result<Vec<(Date, f64)>> {
    read_list(path, parse_baselines)
}

/// Reads a list of dates, in the file's order.
///
/// # Errors
///
/// Fails if the file cannot be read, or if a line does not hold one date.
pub fn read_dates(path: &Path) -> Result<Vec<Date>> {
    read_list(path, parse_dates)
}

fn read_list<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    let text = Date::respell(&read_text(path)?.replace('\u{a0}', " "));
    parse(&text).context_in(path, || path.display())
}

/// Parses one date from each line, beside anything else, or all dates from a single line.
fn parse_dates(text: &str) -> Result<Vec<Date>> {
    let has_date = |line: &str| Date::find_all(line).next().is_some();
    let is_title = |(_, line): &(_, &str)| is_heading(line) && !has_date(line);
    let lines = Vec::from_iter(content_lines(text).skip_while(is_title));
    let (mut dates, mut band) = (Vec::new(), None);
    for &(number, line) in &lines {
        let own = fields(line).first().and_then(|field| field.parse::<u16>().ok());
        let last = std::mem::replace(&mut band, own);
        if own.zip(last).is_some_and(|(own, last)| own.checked_sub(last) != Some(1)) {
            bail!(
                "line {number} does not have the number of the next band; list the dates in the bands' order"
            );
        }
        match Date::all_in(line)[..] {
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
        let mut dates = Date::all_in(line);
        if dates.is_empty() {
            let numbers = line.split(|it: char| !it.is_ascii_digit() && it != '.');
            dates.extend(numbers.filter_map(|it| short_date(it.split('.').next()?)));
        }
        match dates[..] {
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

/// Reads the pairs in `list` as numbers among `dates`, without those that have an `excluded` date.
///
/// # Errors
///
/// Fails if the list cannot be read, or names a date that is not one of `dates`.
pub fn listed_pairs(list: &Path, dates: &[Date], excluded: &[Date]) -> Result<Vec<(usize, usize)>> {
    let mut pairs = Vec::new();
    for (line, pair) in read_pairs(list)? {
        let is_among = |all: &[Date], date| all.iter().any(|other| other.matches(date));
        if pair.iter().any(|date| is_among(excluded, date) && !is_among(dates, date)) {
            continue;
        }
        let place = format!("{}: line {line}", list.display());
        let places = |date| Vec::from_iter((0..dates.len()).filter(|&at| dates[at].matches(&date)));
        let index = |date: Date| match places(date)[..] {
            [at] => Ok(at),
            [] => bail!("{place} names {date}, which is not in the stack"),
            [at, ..] => bail!(
                "{place} names {date}, which has several acquisitions; add the time, as in {}",
                dates[at]
            ),
        };
        match (index(pair[0])?, index(pair[1])?) {
            (one, other) if one == other => bail!("{place} pairs {} with itself", pair[0]),
            (one, other) => pairs.push((one.min(other), one.max(other))),
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Generates `rows` as some program saves them, with or without `heading`.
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
    fn reads_the_baseline_among_other_columns_and_dates() {
        for text in [
            "date,bperp_std,bperp\n20180106,1,0\n20180118,1,-1045.5",
            "date sigma_bperp bperp_top bperp\n20180106 1 2 0\n20180118 1 2 -1045.5",
            "\"Scene, #\", date, \"B, perp\"\n\"a; #1\", 20180106, 0\n\"b, c\", 20180118, \"-1,045.5\"",
            "20180106,0\n20180118,\"-1045,5\"",
            "20180106;0\n20180118;-1 045,5",
            "180106 0\n180118 -1045.5",
            "20180106 20180118 -1045.5 12",
            "20180106 20180106 0.01 0\n20180106 20180118 -1045.5 12",
            "1 20180106 20180118 -1045.5 12.0 0 12 0 -1045.5",
            "reference,date,days,bperp\n20180106,20180118,12,-1045.5",
        ] {
            let expected = vec![(date("20180106"), 0.0), (date("20180118"), -1045.5)];
            assert_eq!(parse_baselines(text), Ok(expected), "{text}");
        }
        for (text, line) in [
            ("date,bperp_std\n20180106,1", 1),
            ("date,bperp_km\n20180106,1", 1),
            ("date,bperp_top,bperp_bottom\n20180106,1,2", 1),
            ("20180106 20180118 12 -45.5", 1),
            ("20180106 20180118 -45.5 12\n20180118 20180130 3 12", 2),
        ] {
            let error = parse_baselines(text).unwrap_err().to_string();
            assert!(error.starts_with(&format!("line {line}")), "{text}: {error}");
        }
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

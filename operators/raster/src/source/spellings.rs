//! Dates as people and spreadsheets write them, where they can mean only one day.

use std::sync::LazyLock;

use jiff::civil;
use regex_lite::{Captures, Regex};

use super::Date;

const MONTH: &str = "(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)";
const YEAR: &str = r"((?:19|2[01])\d\d)";

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

/// The patterns of dates, each with the groups of its year, month and day.
static SPELLINGS: LazyLock<[(Regex, [usize; 3]); 4]> = LazyLock::new(|| {
    [
        (pattern(&format!(r"{YEAR}[-/.](\d+)[-/.](\d+)")), [1, 2, 3]),
        (pattern(&format!(r"{YEAR}[-/]{MONTH}[-/](\d+)")), [1, 2, 3]),
        (pattern(&format!(r"(\d+)(?:st|nd|rd|th|\.)?[-/ ]{MONTH}\.?[-/ ]{YEAR}")), [3, 2, 1]),
        (pattern(&format!(r"{MONTH}\.? (\d+)(?:st|nd|rd|th)?,? {YEAR}")), [3, 1, 2]),
    ]
});

static YEAR_LAST: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(\d+)[-/.](\d+)[-/.]{YEAR}")));

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(\d{4}-\d\d-\d\d)[ T](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:Z|\+00:?00| UTC)?( [AP]M)?",
    )
});

/// Writes the day in the groups `order` of `found` as `2020-01-13`, or keeps what is no day.
fn as_iso(found: &Captures, [year, month, day]: [usize; 3]) -> String {
    let month = &found[month];
    let named = || civil::Date::strptime("%Y %b %d", format!("2000 {} 01", month.get(..3)?)).ok();
    let date = || {
        let month = month.parse().ok().or_else(|| Some(named()?.month()))?;
        civil::Date::new(found[year].parse().ok()?, month, found[day].parse().ok()?).ok()
    };
    date().map_or(found[0].to_owned(), |date| date.to_string())
}

impl Date {
    /// Rewrites the dates of `text` as `2020-01-13` or `2020-01-13T05:26:24`, and keeps its lines.
    ///
    /// `13/01/2020` is rewritten only if all of the text's dates have their year last, and only one order
    /// of day and month fits them. A spreadsheet may have swapped some of a mixed list.
    #[expect(clippy::missing_panics_doc, reason = "the pattern matches at most two digits")]
    pub fn respell(text: &str) -> String {
        let mut text = SPELLINGS.iter().fold(text.to_owned(), |text, (spelling, order)| {
            spelling.replace_all(&text, |found: &Captures| as_iso(found, *order)).into_owned()
        });
        let fits = |order: &[usize; 3]| {
            YEAR_LAST.captures_iter(&text).all(|found| as_iso(&found, *order) != found[0])
        };
        if let [order] = Vec::from_iter([[3, 2, 1], [3, 1, 2]].into_iter().filter(fits))[..]
            && Self::find_all(&text).next().is_none()
        {
            text =
                YEAR_LAST.replace_all(&text, |found: &Captures| as_iso(found, order)).into_owned();
        }
        let with_time = |found: &Captures| {
            let hour: u8 = found[2].parse().expect("it has two digits");
            let is_late = |half: regex_lite::Match| half.as_str().eq_ignore_ascii_case(" PM");
            let hour = found.get(5).map_or(hour, |half| hour % 12 + 12 * u8::from(is_late(half)));
            match (hour, &found[3], found.get(4).map_or("00", |it| it.as_str())) {
                // Tables write midnight for a day without a time.
                (0, "00", "00") => found[1].to_owned(),
                (hour, minute, second) => format!("{}T{hour:02}:{minute}:{second}", &found[1]),
            }
        };
        TIME.replace_all(&text, with_time).into_owned()
    }
}

#[test]
fn rewrites_only_what_can_be_one_day() {
    for spelling in [
        "2020/01/13",
        "2020.1.13",
        "2020-Jan-13",
        "13-JAN-2020",
        "13 January 2020",
        "Jan 13, 2020",
        "13.01.2020",
        "1/13/2020 12:00:00 AM",
        "2020-01-13T00:00:00.000Z",
    ] {
        assert_eq!(Date::respell(&format!("{spelling};-1.5")), "2020-01-13;-1.5");
    }
    assert_eq!(Date::respell("01/02/2020_13/02/2020"), "2020-02-01_2020-02-13");
    assert_eq!(Date::respell("2020/01/13 5:26 PM"), "2020-01-13T17:26:00");
    for unclear in ["01/02/2020", "13/01/2020 01/25/2020", "2020-01-01 13/01/2020", "2020/13/01"] {
        assert_eq!(Date::respell(unclear), unclear);
    }
}

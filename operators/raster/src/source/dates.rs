use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil;
use regex_lite::Regex;

/// The time of an acquisition, written `YYYYMMDD` or `YYYYMMDDTHHMMSS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// The calendar day.
    pub day: civil::Date,
    /// The time of day, if it is known and needed.
    pub time: Option<civil::Time>,
}

/// Whole runs of digits are captured, so that a longer number is not taken for a date.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i:\d\d(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\d{4,})|(\d{4}[-._]\d\d[-._]\d{2,}|\d+)(?:[Tt](\d\d:\d\d:\d\d|\d{6}))?")
        .expect("the pattern is valid")
});

static SHORT_PAIR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|\D)(\d{6})[-_](\d{6})(?:$|\D)").expect("the pattern is valid")
});

impl Date {
    /// Finds each date in `text`, with its range of bytes.
    pub fn find_all(text: &str) -> impl Iterator<Item = (Self, std::ops::Range<usize>)> {
        let mut start = 0;
        std::iter::from_fn(move || {
            loop {
                let found = STAMP.captures_at(text, start)?;
                let (range, date) = (found.get(0)?.range(), Self::of_stamp(&found));
                // A date may begin within numbers that only look like a year and a month.
                let skipped = found[0].find(['-', '.', '_']).filter(|_| date.is_none());
                start = skipped.map_or(range.end, |length| range.start + length);
                if let Some(date) = date {
                    return Some((date, range));
                }
            }
        })
    }

    /// Lists the dates in `text`, in its order.
    pub fn all_in(text: &str) -> Vec<Self> {
        Self::find_all(text).map(|(date, _)| date).collect()
    }

    fn of_stamp(found: &regex_lite::Captures) -> Option<Self> {
        let Some(day) = found.get(1) else {
            return Self::on(civil::Date::strptime("%d%b%Y", &found[0]).ok()?, None);
        };
        let digits: String = found[0].chars().filter(char::is_ascii_digit).collect();
        let time = match (digits.len(), found.get(2)) {
            (8, None) => None,
            _ if day.len() > 10 && day.as_str().contains(['.', '_']) => return None,
            (14, _) => Some(civil::Time::strptime("%H%M%S", &digits[8..]).ok()?),
            _ => return None,
        };
        Self::on(civil::Date::strptime("%Y%m%d", &digits[..8]).ok()?, time)
    }

    /// Creates a date, unless no image could be of that year.
    fn on(day: civil::Date, time: Option<civil::Time>) -> Option<Self> {
        (1950..2200).contains(&day.year()).then_some(Self { day, time })
    }

    /// Returns the first date in `name`, unless that is a pair's.
    pub fn in_name(name: &str) -> Option<Self> {
        Self::find_all(name).next().map(|(date, _)| date).filter(|_| !Self::is_pair(name))
    }

    /// Tells whether `name` has two days side by side. Two times within a name are the ends of one
    /// acquisition.
    pub fn is_pair(name: &str) -> bool {
        let mut dates = Self::find_all(name);
        dates.next().zip(dates.next()).is_some_and(|((first, place), (second, next))| {
            next.start == place.end + 1
                && (first.time.is_none() || second.time.is_none() || place.start == 0)
        })
    }

    /// Returns the two dates of `name`, in its order. They may be ROI_PAC's, as in `060619-061002`.
    pub fn pair_in(name: &str) -> Option<[Self; 2]> {
        let short = || {
            let found = SHORT_PAIR.captures(name)?;
            let date =
                |at: usize| Self::on(civil::Date::strptime("%y%m%d", &found[at]).ok()?, None);
            Some([date(1)?, date(2)?])
        };
        match Self::all_in(name)[..] {
            [one, other] => Some([one, other]),
            [one, other, _] if Self::is_pair(name) => Some([one, other]),
            [] => short(),
            _ => None,
        }
    }

    /// Parses a time as headers write it, such as `01-Mar-2018 17:19:09.165`. Parts of a second are
    /// dropped.
    pub fn from_stamp(text: &str) -> Option<Self> {
        let whole = text.trim().trim_end_matches('Z').split('.').next()?;
        let read = |day: &str| {
            let both = civil::DateTime::strptime(format!("{day} %H:%M:%S"), whole).ok()?;
            Self::on(both.date(), Some(both.time()))
        };
        let formats = ["%Y-%m-%d", "%d-%b-%Y", "%Y-%b-%d"];
        formats.into_iter().find_map(read).or_else(|| whole.parse().ok())
    }

    /// Returns the number of days since 1 January 1970.
    pub fn day_number(&self) -> i64 {
        self.day.duration_since(civil::date(1970, 1, 1)).as_hours() / 24
    }

    /// Returns the seconds since the start of 1970, up to midnight if it has no time of day.
    pub fn seconds(&self) -> f64 {
        let own = self.day.to_datetime(self.time.unwrap_or_default());
        own.duration_since(civil::date(1970, 1, 1).into()).as_secs_f64()
    }

    /// Returns the time from `earlier` to this date, in years of 365.25 days.
    pub fn years_since(&self, earlier: &Self) -> f64 {
        let [from, to] =
            [earlier, self].map(|date| date.day.to_datetime(date.time.unwrap_or_default()));
        to.duration_since(from).as_secs_f64() / (365.25 * 86_400.0)
    }

    /// Tells whether the two can be one pass of the radar, whose start two processors may give differently.
    pub fn is_same_pass(&self, other: &Self) -> bool {
        let is_near =
            |(one, other): (civil::Time, _)| one.duration_since(other).as_secs().abs() < 60;
        self.day == other.day && self.time.zip(other.time).is_none_or(is_near)
    }

    /// Tells whether the two can be one acquisition: the same day, and the same time if both have one.
    pub fn matches(&self, other: &Self) -> bool {
        self.day == other.day && self.time.zip(other.time).is_none_or(|(one, other)| one == other)
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.day.strftime("%Y%m%d"))?;
        self.time.map_or(Ok(()), |time| write!(f, "T{}", time.strftime("%H%M%S")))
    }
}

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = |text: &str| Self::find_all(text).next().filter(|it| it.1.len() == text.len());
        let whole = whole(text.trim()).or_else(|| whole(&Self::respell(text.trim())));
        whole
            .map(|(date, _)| date)
            .ok_or_else(|| format!("`{text}` is not a date such as 20180106 or 2018-01-06"))
    }
}

impl serde::Serialize for Date {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn moment() -> impl Strategy<Value = civil::DateTime> {
        let first = civil::date(1970, 1, 1).at(0, 0, 0, 0);
        (0..3_000_000_000_i64).prop_map(move |it| first + jiff::SignedDuration::from_secs(it))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn finds_a_day_however_a_name_spells_it(
            moment in moment(), before in "([^0-9]*_)?", after in "([._][^0-9]*)?",
            spelling in prop::sample::select(&["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%d%b%Y", "%Y%m%dT%H%M%SZ", "%Y%m%d%H%M%S"]),
        ) {
            let found = Date::in_name(&format!("{before}{}{after}", moment.strftime(spelling)));
            let time = spelling.contains("%H").then_some(moment.time());
            prop_assert_eq!(found, Some(Date { day: moment.date(), time }));
        }

        #[test]
        fn reads_the_stamps_of_headers(
            moment in moment(), rest in "(\\.[0-9]{1,9})?Z?",
            day in prop::sample::select(&["%Y-%m-%d ", "%Y-%m-%dT", "%d-%b-%Y ", "%Y-%b-%d "]),
        ) {
            let stamp = format!("{}{}{rest}", moment.strftime(day), moment.strftime("%H:%M:%S"));
            let expected = Date { day: moment.date(), time: Some(moment.time()) };
            prop_assert_eq!(Date::from_stamp(&stamp.to_uppercase()), Some(expected));
        }

        #[test]
        fn keeps_the_order_of_a_pair(one in moment(), other in moment(), spelling in "%[yY]%m%d", joint in "[-_]") {
            let name = format!("geo_{}{joint}{}.unw", one.strftime(&spelling), other.strftime(&spelling));
            prop_assert_eq!(Date::pair_in(&name).map(|pair| pair.map(|it| it.day)), Some([one.date(), other.date()]));
        }
    }

    #[test]
    fn finds_dates_and_nothing_else() {
        let cases: [(&str, &[&str]); 9] = [
            ("20180106.slc.tif", &["20180106"]),
            ("r2018-01-06_VV", &["20180106"]),
            (
                "s1b-iw1-slc-vv-20210401t052624-20210401t052649-026269",
                &["20210401T052624", "20210401T052649"],
            ),
            ("CSKS1_20091113111415", &["20091113T111415"]),
            ("t087_00185683_20221228", &["20221228"]),
            ("2019_01_20200113", &["20200113"]),
            ("20180230", &[]),
            ("120180106", &[]),
            ("2018-01-061", &[]),
        ];
        for (name, expected) in cases {
            assert_eq!(
                Date::find_all(name).map(|(date, _)| date.to_string()).collect::<Vec<_>>(),
                expected
            );
        }
    }

    #[test]
    fn counts_days_across_a_leap_day() {
        let number = |text: &str| text.parse::<Date>().unwrap().day_number();
        assert_eq!((number("1970-01-02"), number("20200301") - number("20200228")), (1, 2));
    }
}

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil;
use regex_lite::Regex;

/// When an image was taken, written `YYYYMMDD` or `YYYYMMDDTHHMMSS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// The day.
    pub day: civil::Date,
    /// The time of day, if it is known and needed.
    pub time: Option<civil::Time>,
}

/// Whole runs of digits are captured, so that a longer number is not taken for a date.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\d{4}-\d\d-\d{2,}|\d+)(?:[Tt](\d\d:\d\d:\d\d|\d{6}))?")
        .expect("the pattern is valid")
});

impl Date {
    /// Each date in `text`, with where it stands.
    pub fn find_all(text: &str) -> impl Iterator<Item = (Self, std::ops::Range<usize>)> {
        STAMP.captures_iter(text).filter_map(|found| {
            let digits: String = found[0].chars().filter(char::is_ascii_digit).collect();
            let time = match (digits.len(), found.get(2)) {
                (8, None) => None,
                (14, _) => Some(civil::Time::strptime("%H%M%S", &digits[8..]).ok()?),
                _ => return None,
            };
            let day = civil::Date::strptime("%Y%m%d", &digits[..8])
                .ok()
                .filter(|day| (1950..2200).contains(&day.year()))?;
            Some((Self { day, time }, found.get(0)?.range()))
        })
    }

    /// Days since 1970.
    pub fn day_number(&self) -> i64 {
        self.day.duration_since(civil::date(1970, 1, 1)).as_hours() / 24
    }

    /// The time from `earlier` to this, in years of 365.25 days.
    pub fn years_since(&self, earlier: &Self) -> f64 {
        let [from, to] =
            [earlier, self].map(|date| date.day.to_datetime(date.time.unwrap_or_default()));
        to.duration_since(from).as_secs_f64() / (365.25 * 86_400.0)
    }

    /// Whether the two can be one acquisition: the same day, and the same time if both have one.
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
        let whole = Self::find_all(text.trim())
            .next()
            .filter(|(_, place)| place.len() == text.trim().len());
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
    use super::*;

    #[test]
    fn finds_dates_and_nothing_else() {
        let cases: [(&str, &[&str]); 8] = [
            ("20180106.slc.tif", &["20180106"]),
            ("r2018-01-06_VV", &["20180106"]),
            (
                "s1b-iw1-slc-vv-20210401t052624-20210401t052649-026269",
                &["20210401T052624", "20210401T052649"],
            ),
            ("CSKS1_20091113111415", &["20091113T111415"]),
            ("t087_00185683_20221228", &["20221228"]),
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

//! The terms of the function that is fitted to each series.

use std::fmt;
use std::ops::Not;
use std::str::FromStr;

use jiff::civil;
use serde::{Deserialize, Serialize};
use swathflow_tiles::text::{number, positive};

/// A calendar day, written `YYYYMMDD` or `YYYY-MM-DD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Day(civil::Date);

impl Day {
    const EPOCH: civil::Date = civil::date(1970, 1, 1);

    /// Returns the day that is so many after 1 January 1970, if the calendar has it.
    pub fn after_epoch(days: i64) -> Option<Self> {
        Self::EPOCH.checked_add(jiff::Span::new().try_days(days).ok()?).ok().map(Self)
    }

    /// Returns the days since 1 January 1970.
    pub fn since_epoch(self) -> i64 {
        self.0.duration_since(Self::EPOCH).as_hours() / 24
    }

    /// Returns the days since the start of its year.
    pub fn since_new_year(self) -> i64 {
        i64::from(self.0.day_of_year()) - 1
    }

    /// Returns the number YYYYMMDD.
    pub fn as_number(self) -> u32 {
        self.0.year().max(0) as u32 * 10_000 + self.0.month() as u32 * 100 + self.0.day() as u32
    }
}

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let format = if text.len() == 8 { "%Y%m%d" } else { "%Y-%m-%d" };
        let day = civil::Date::strptime(format, text).ok().filter(|day| day.year() >= 1000);
        day.map(Self).ok_or("expected a day, such as 20190705 or 2019-07-05")
    }
}

impl fmt::Display for Day {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.as_number().fmt(formatter)
    }
}

/// The day on which a decay begins and its time constant in days, written `D,DAYS`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Decay {
    /// The day of the event.
    pub onset: Day,
    /// The time constant.
    pub days: f64,
}

impl FromStr for Decay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (onset, days) = text
            .split_once(',')
            .ok_or("expected a day and a time constant, such as 20190705,30")?;
        Ok(Self { onset: onset.trim().parse()?, days: positive(days.trim())? })
    }
}

impl fmt::Display for Decay {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{},{}", self.onset, self.days)
    }
}

macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

as_text!(Day, Decay);

/// The function that is fitted to each series, and the search for steps. The default is a line through all dates.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Time function"))]
#[serde(default, rename_all = "kebab-case")]
pub struct TermOptions {
    /// The degree of the polynomial, up to 6; 2 adds the acceleration (default: 1)
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", value_parser = Self::degree))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub polynomial: Option<u8>,
    /// Fit a yearly cycle
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub annual: bool,
    /// Fit a half-yearly cycle
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub semiannual: bool,
    /// Fit a step that every date from this day on has; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "D", value_delimiter = ','))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub step: Vec<Day>,
    /// Fit ln(1 + t / DAYS) from this day on; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "D,DAYS"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<Decay>,
    /// Fit 1 - exp(-t / DAYS) from this day on; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "D,DAYS"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exp: Vec<Decay>,
    /// Fit only the dates from this day on
    #[cfg_attr(feature = "clap", arg(long, value_name = "D"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Day>,
    /// Fit only the dates up to this day
    #[cfg_attr(feature = "clap", arg(long, value_name = "D"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Day>,
    /// Map the date and the size of each pixel's step, where it has one that is not fitted
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub detect_steps: bool,
    /// The most pixels that noise alone may give a step, as a share (default: 0.01)
    #[cfg_attr(feature = "clap", arg(long, value_name = "SHARE", value_parser = Self::chance, requires = "detect_steps"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub false_alarms: Option<f64>,
}

impl TermOptions {
    pub(crate) fn degree(text: &str) -> Result<u8, &'static str> {
        number(text, |degree| (1..=6).contains(degree), "expected a degree from 1 to 6")
    }

    pub(crate) fn chance(text: &str) -> Result<f64, &'static str> {
        number(text, |share| (1e-9..=0.5).contains(share), "expected a share from 1e-9 to 0.5")
    }
}

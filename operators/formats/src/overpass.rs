//! The time of day and the direction at which the radar passed over, as far as the inputs say.

use jiff::SignedDuration;
use jiff::civil::Time;

use crate::PairFacts;
use crate::prelude::*;
use crate::processors::PROCESSORS;
use crate::tags::START_TIME;

/// What a processor's headers say of one pass.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Overpass {
    /// The time of day, in UTC.
    pub time: Option<Time>,
    /// The direction of flight, in degrees clockwise from north.
    pub heading: Option<f64>,
}

impl Overpass {
    /// Reads ROI_PAC's keys, which MintPy took over, from the `value` of each.
    pub fn of_rsc(value: impl Fn(&str) -> Option<String>) -> Self {
        let number = |key: &str| value(key)?.trim().parse().ok().filter(|it: &f64| it.is_finite());
        let heading = ["HEADING_DEGREES", "HEADING_DEG", "HEADING"].into_iter().find_map(number);
        Self { time: number("CENTER_LINE_UTC").and_then(time_of_day), heading }
    }

    /// Reads the tags of the raster at `path`, for the pass on `date`.
    fn of_tags(path: &Path, date: Date) -> Self {
        let Ok((_, dataset)) = RasterFile::open(path) else { return Self::default() };
        let value = |key: &str| tag(&dataset, key);
        let of_pair = |role: &&str| {
            let day = value(&format!("{role}_DATE"))?.parse::<Date>().ok()?.day;
            value(&format!("{role}_TIME")).filter(|_| day == date.day)?.trim().parse().ok()
        };
        let start = value(START_TIME).and_then(|it| Date::from_stamp(&it));
        let time =
            start.and_then(|it| it.time).or_else(|| ["FIRST", "SECOND"].iter().find_map(of_pair));
        let keyed = Self::of_rsc(value);
        Self { time: time.or(keyed.time), ..keyed }
    }
}

/// Returns the time that is `seconds` after midnight, to the second.
pub(crate) fn time_of_day(seconds: f64) -> Option<Time> {
    let is_in_day = (0.0..86_400.0).contains(&seconds);
    is_in_day.then(|| Time::midnight() + SignedDuration::from_secs(seconds as i64))
}

impl Search<'_> {
    /// Returns the `part` of the pass on `date` that the tags or the processor of `file` give.
    fn overpass<T>(
        &self,
        file: &DatedFile,
        date: Date,
        part: fn(Overpass) -> Option<T>,
    ) -> Option<T> {
        let of_processors =
            || PROCESSORS.iter().find_map(|it| part(it.overpass(file, date, self)?));
        part(Overpass::of_tags(&file.path, date)).or_else(of_processors)
    }
}

impl PairFacts<'_> {
    /// Lists the dates, each with its time of day if the first file that has the date tells it.
    pub fn timed_dates(&self) -> impl Iterator<Item = Date> {
        let search = Search::default();
        self.dates.iter().enumerate().map(move |(at, &date)| {
            let first = self.files.iter().find_map(|file| Some((file, file.stamp_of(at)?)));
            let found = |(file, stamp): (_, Date)| {
                stamp.time.or_else(|| search.overpass(file, stamp, |it| it.time))
            };
            Date { time: date.time.or_else(|| first.and_then(found)), ..date }
        })
    }

    /// Returns the direction of flight in degrees clockwise from north, if the first file tells it.
    pub fn heading(&self) -> Option<f64> {
        let first = self.files.first()?;
        Search::default().overpass(first, first.dates[0].1, |it| it.heading)
    }
}

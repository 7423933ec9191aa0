//! A workflow's `[trigger]`: new files, or a schedule.

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::prelude::*;

/// The event that has started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunCause {
    /// A user's command.
    Now,
    /// A change in the trigger's folder.
    Files,
    /// A time on the trigger's schedule.
    Schedule,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Trigger {
    pub files: Option<String>,
    pub interval: Option<Seconds>,
    pub cron: Option<Schedule>,
    pub time_zone: Option<Zone>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let is_valid = seconds > 0.0 && seconds <= 1e9;
        is_valid.then(|| Self(Duration::from_secs_f64(seconds))).ok_or("expected seconds, above 0")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Schedule(Box<Cron>);

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |cause| format!("`{text}` is not a schedule such as `30 2 * * *`: {cause}");
        let cron: Cron = text.parse().map_err(invalid)?;
        cron.find_next_occurrence(&Timestamp::now().to_zoned_datetime(TimeZone::UTC), false)
            .map_err(invalid)?;
        Ok(Self(Box::new(cron)))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Zone(TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown =
            |_| format!("`{name}` is not a time zone that this host knows, such as Europe/Berlin");
        TimeZone::get(&name).map(Self).map_err(unknown)
    }
}

impl Trigger {
    /// Describes in words what it waits for, with the `next` time on its schedule.
    pub fn describe(&self, next: Option<&ZonedDateTime>) -> String {
        let files = self.files.iter().map(|folder| format!("new files in {folder}"));
        let time = next.map(|next| next.strftime("%F %T %Q").to_string());
        Vec::from_iter(files.chain(time)).join(", or ")
    }

    /// Returns the first time on the schedule after `now`, if there is a schedule.
    pub fn next_after(&self, now: Timestamp) -> Result<Option<ZonedDateTime>> {
        let next = |(Schedule(cron), Zone(zone)): (&Schedule, &Zone)| {
            cron.find_next_occurrence(&now.to_zoned_datetime(zone.clone()), false)
                .context(|| "the schedule has no next time")
        };
        self.cron.as_ref().zip(self.time_zone.as_ref()).map(next).transpose()
    }
}

#[test]
fn a_schedule_keeps_its_hour_across_summer_time() {
    let trigger: Trigger =
        toml::from_str("cron = '30 4 * * *'\ntime-zone = 'Europe/Berlin'").unwrap();
    let next = |now: &str| {
        trigger.next_after(now.parse().unwrap()).unwrap().unwrap().timestamp().to_string()
    };
    assert_eq!(next("2026-03-28T00:00Z"), "2026-03-28T03:30:00Z");
    assert_eq!(next("2026-03-28T03:30Z"), "2026-03-29T02:30:00Z");
}

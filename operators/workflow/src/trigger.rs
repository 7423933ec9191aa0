//! When a workflow runs: on new files, or on a schedule.

use std::path::{Path, PathBuf};
use std::time::Duration;

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;
use swathflow_raster::vsi;
use swathflow_tiles::{Context, Result, Status, bail};

use super::snapshot::Snapshot;
use super::{Cause, Workflow};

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
        let is_sound = seconds > 0.0 && seconds <= 1e9;
        is_sound.then(|| Self(Duration::from_secs_f64(seconds))).ok_or("expected seconds, above 0")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Schedule(Box<Cron>);

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fault = |cause| format!("`{text}` is not a schedule such as `30 2 * * *`: {cause}");
        let cron: Cron = text.parse().map_err(fault)?;
        cron.find_next_occurrence(&Timestamp::now().to_zoned_datetime(TimeZone::UTC), false)
            .map_err(fault)?;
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
    /// The first time on its schedule after `now`.
    pub fn next_after(&self, now: Timestamp) -> Result<Option<ZonedDateTime>> {
        let next = |(Schedule(cron), Zone(zone)): (&Schedule, &Zone)| {
            cron.find_next_occurrence(&now.to_zoned_datetime(zone.clone()), false)
                .context(|| "the schedule has no next time")
        };
        self.cron.as_ref().zip(self.time_zone.as_ref()).map(next).transpose()
    }
}

/// Waits for a workflow's triggers.
pub struct Triggers {
    trigger: Trigger,
    folder: Vec<PathBuf>,
    polled: Snapshot,
    /// The files at the start of the last run.
    known: Snapshot,
    next: Option<ZonedDateTime>,
    file: PathBuf,
    /// That file as it was last read.
    read: Option<Snapshot>,
    has_failed: bool,
}

impl Triggers {
    /// `None` if the workflow has none.
    pub fn of(workflow: &Workflow) -> Result<Option<Self>> {
        let Some(trigger) = workflow.trigger.clone() else { return Ok(None) };
        let within = |given: &String| {
            vsi::path_of(Path::new(given).as_os_str()).map(|it| workflow.folder().join(it))
        };
        let folder = Vec::from_iter(trigger.files.as_ref().map(within).transpose()?);
        if let Some(absent) = folder.iter().find(|it| !vsi::is_on_store(it) && !vsi::is_folder(it))
        {
            bail!("{}, whose files start the workflow, is not a folder", absent.display());
        }
        let (polled, next) =
            (Snapshot::take(&folder, None)?, trigger.next_after(Timestamp::now())?);
        Ok(Some(Self {
            trigger,
            folder,
            polled,
            known: Snapshot::default(),
            next,
            file: workflow.path.clone(),
            read: Snapshot::take(std::slice::from_ref(&workflow.path), None).ok(),
            has_failed: false,
        }))
    }

    /// The files of a run that has failed count as new once the workflow's file changes.
    pub fn repeat_once_edited(&mut self) {
        self.has_failed = true;
    }

    /// Takes the trigger that the file has now, unless the file has a fault, which its next run tells.
    fn follow_edits(&mut self) -> Result<()> {
        let now = Snapshot::take(std::slice::from_ref(&self.file), None).ok();
        if std::mem::replace(&mut self.read, now) == self.read {
            return Ok(());
        }
        match Workflow::read(&self.file).and_then(|workflow| Self::of(&workflow)) {
            Ok(Some(mut edited)) => {
                if edited.folder == self.folder && !self.has_failed {
                    edited.known = std::mem::take(&mut self.known);
                }
                *self = edited;
            }
            Ok(None) => bail!("{} has no trigger any more", self.file.display()),
            _ => {}
        }
        Ok(())
    }

    /// What it waits for, in words.
    pub fn describe(&self) -> String {
        let files = self.trigger.files.iter().map(|folder| format!("new files in {folder}"));
        let time = self.next.iter().map(|next| next.strftime("%F %T %Q").to_string());
        Vec::from_iter(files.chain(time)).join(", or ")
    }

    /// Returns when a run is due. Files count once all of them are the same in two polls. A time that passed
    /// during the last run counts once.
    pub fn wait(&mut self, status: &Status) -> Result<Cause> {
        loop {
            let interval = self.trigger.interval.map_or(Duration::from_secs(5), |it| it.0);
            let left =
                self.next.as_ref().map(|next| Timestamp::now().duration_until(next.timestamp()));
            if left.is_some_and(|left| !left.is_positive()) {
                self.next = self.trigger.next_after(Timestamp::now())?;
                return Ok(Cause::Schedule);
            }
            status.check_for(left.map_or(interval, |left| interval.min(left.unsigned_abs())))?;
            vsi::begin(status);
            self.follow_edits()?;
            // A folder that cannot be listed now may be back at the next poll.
            let Ok(now) = Snapshot::take(&self.folder, None) else { continue };
            if std::mem::replace(&mut self.polled, now) == self.polled && self.polled != self.known
            {
                self.known = self.polled.clone();
                return Ok(Cause::Files);
            }
        }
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

use jiff::{Timestamp, ZonedDateTime};

use crate::file::Workflow;
use crate::prelude::*;
use crate::snapshot::Snapshot;
use crate::trigger::{RunCause, Trigger};

/// The wait for a workflow's trigger, which follows edits of the file.
pub struct Scheduler {
    trigger: Trigger,
    folder: Vec<PathBuf>,
    polled: Snapshot,
    /// The files at the start of the last run.
    known: Snapshot,
    next: Option<ZonedDateTime>,
    workflow: Workflow,
    /// The workflow's file as it was last read.
    read: Option<Snapshot>,
    has_failed: bool,
}

impl Scheduler {
    /// Creates the scheduler for `workflow`, or `None` if that has no trigger.
    ///
    /// # Errors
    ///
    /// Fails if the trigger's folder cannot be listed, or its schedule has no next time.
    pub fn of(workflow: &Workflow) -> Result<Option<Self>> {
        let scheduler = Self::following(workflow)?;
        if let Some(absent) = scheduler.as_ref().and_then(Self::absent_folder) {
            bail!("{}, whose files start the workflow, is not a folder", absent.display());
        }
        Ok(scheduler)
    }

    /// Creates the scheduler for a trigger whose folder may come later.
    fn following(workflow: &Workflow) -> Result<Option<Self>> {
        let Some(trigger) = workflow.trigger.clone() else { return Ok(None) };
        let folder = Vec::from_iter(workflow.trigger_folder()?);
        Ok(Some(Self {
            polled: Snapshot::take(&folder, None)?,
            next: trigger.next_after(Timestamp::now())?,
            trigger,
            folder,
            known: Snapshot::default(),
            workflow: workflow.clone(),
            read: Snapshot::take(std::slice::from_ref(&workflow.path), None).ok(),
            has_failed: false,
        }))
    }

    fn absent_folder(&self) -> Option<&PathBuf> {
        self.folder.iter().find(|it| !vsi::is_on_store(it) && !vsi::is_folder(it))
    }

    /// Notes that the last run has failed, so that its files count as new once the workflow's file changes.
    pub fn repeat_once_edited(&mut self) {
        self.has_failed = true;
    }

    /// Takes the trigger that the file has now, unless the file has a mistake, which its next run reports.
    fn follow_edits(&mut self) -> Result<()> {
        let now = Snapshot::take(std::slice::from_ref(&self.workflow.path), None).ok();
        if std::mem::replace(&mut self.read, now) == self.read {
            return Ok(());
        }
        let edited = Workflow::read(&self.workflow.path, self.workflow.confinement.as_ref());
        match edited.and_then(|workflow| Self::following(&workflow)) {
            Ok(Some(mut edited)) => {
                if edited.folder == self.folder && !self.has_failed {
                    edited.known = std::mem::take(&mut self.known);
                }
                *self = edited;
            }
            Ok(None) => bail!("{} has no trigger any more", self.workflow.path.display()),
            _ => {}
        }
        Ok(())
    }

    /// Describes what the scheduler waits for, in words.
    pub fn describe(&self) -> String {
        self.trigger.describe(self.next.as_ref())
    }

    /// Waits until a run is due. Files count once all of them are the same in two polls. A time that passed
    /// during the last run counts once.
    ///
    /// # Errors
    ///
    /// Fails if `status` does, or if the workflow has no trigger or no next time any more.
    pub fn wait(&mut self, status: &Status) -> Result<RunCause> {
        loop {
            let interval = self.trigger.interval.map_or(Duration::from_secs(5), |it| it.0);
            let left =
                self.next.as_ref().map(|next| Timestamp::now().duration_until(next.timestamp()));
            if left.is_some_and(|left| !left.is_positive()) {
                self.next = self.trigger.next_after(Timestamp::now())?;
                return Ok(RunCause::Schedule);
            }
            status.check_for(left.map_or(interval, |left| interval.min(left.unsigned_abs())))?;
            vsi::begin(status);
            self.follow_edits()?;
            // A folder that cannot be listed now may be back at the next poll.
            let Ok(now) = Snapshot::take(&self.folder, None) else { continue };
            if std::mem::replace(&mut self.polled, now) == self.polled && self.polled != self.known
            {
                self.known = self.polled.clone();
                return Ok(RunCause::Files);
            }
        }
    }
}

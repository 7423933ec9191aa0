use swathflow_runner::Cluster;

use super::claim::Claim;
use super::finishing::{Finished, Finishing};
use super::place::refresh;
use super::publishing::Publisher;
use super::workspace::{Ticket, Workspace};
use super::{Destination, Manifest, Output, Staging, WriteDecision, resolved};
use crate::prelude::*;

/// The writing of all outputs of one step, by all processes, from taking their locks to publishing them.
///
/// Dropping it gives up the locks, and removes the hidden folders unless a later run can continue from them. After
/// an error, tell the cluster's status first, so that the other processes have stopped.
pub struct Transaction {
    stagings: Vec<Staging>,
}

impl Transaction {
    /// Locks `outputs`, and checks that every process reaches them, unless `examine` finds them up to date. Only the
    /// leader calls that. Work with a `fingerprint` continues what earlier runs with the same one have stored.
    ///
    /// # Errors
    ///
    /// Fails if `examine` does, if another run has a lock, if a process does not reach an output, or if another
    /// process has failed.
    pub fn begin(
        cluster: &Cluster,
        outputs: &[Output],
        fingerprint: Option<&str>,
        examine: impl Fn() -> Result<WriteDecision>,
    ) -> Result<Option<Self>> {
        let mut transaction = Self { stagings: Vec::new() };
        let tickets = cluster.share(|| {
            if examine()? == WriteDecision::UpToDate {
                // A commit was cut short after its last file, unless a run that is still going has the lock.
                if outputs[0].destination.is_being_published()?
                    && transaction.claim(cluster, outputs, fingerprint).is_ok()
                {
                    transaction.close(true);
                }
                return Ok(None);
            }
            let tickets = transaction.claim(cluster, outputs, fingerprint)?;
            // Another run may have finished before the locks were ours.
            outputs.iter().for_each(|output| refresh(output.destination.folder()));
            Ok((examine()? == WriteDecision::Write).then_some(tickets))
        })?;
        let Some(tickets) = tickets else { return Ok(None) };
        for (output, ticket) in outputs.iter().zip(tickets).filter(|_| cluster.process() > 0) {
            let workspace = Workspace::new(&output.destination, ticket, cluster)?;
            // A leader that has failed meanwhile has removed its folder.
            workspace.check_reach().or_else(|error| cluster.status().check().and(Err(error)))?;
            transaction.stagings.push(Staging::new(workspace, output.names(), None));
        }
        Ok(Some(transaction))
    }

    fn claim(
        &mut self,
        cluster: &Cluster,
        outputs: &[Output],
        fingerprint: Option<&str>,
    ) -> Result<Vec<Ticket>> {
        let claim = |output: &Output| {
            let destination = &output.destination;
            let (claim, left) = Claim::take(destination, cluster.attempt())?;
            let ticket = Ticket::issue(destination, &claim, &left, fingerprint)?;
            let workspace = Workspace::new(destination, ticket.clone(), cluster)?;
            self.stagings.push(Staging::new(workspace, output.names(), Some(claim)));
            if cluster.processes() > 1 {
                ticket.mark(destination)?;
            }
            Ok(ticket)
        };
        outputs.iter().map(claim).collect()
    }

    /// Returns this process's access to each output.
    pub fn stagings(&self) -> &[Staging] {
        &self.stagings
    }

    /// Waits for all processes, has them finish the files, and publishes those with `manifest`.
    ///
    /// On a disk nothing is replaced until all files are complete. On an object store each goes to its place as it
    /// is finished. If this is cut short, the files count as the step's own, and the next run may replace them.
    ///
    /// # Errors
    ///
    /// Fails if an input has changed, a block is missing, a lock was lost, a file cannot be written, or another
    /// process has failed.
    pub fn commit(
        &self,
        cluster: &Cluster,
        manifest: &Manifest,
        finishing: Finishing,
    ) -> Result<()> {
        let outputs = Vec::from_iter(self.stagings.iter().filter(|it| !it.names.is_empty()));
        for rasters in outputs.iter().filter_map(|staging| staging.rasters.get()) {
            rasters.flush(cluster.status())?;
        }
        cluster.gather(())?;
        let commit = Commit { outputs: &outputs, manifest, status: cluster.status() };
        let is_uploaded = outputs.iter().any(|staging| staging.workspace.is_on_store());
        if is_uploaded {
            cluster.share(|| {
                commit.make_way(&Vec::from_iter(outputs.iter().map(|it| it.names.clone())))
            })?;
        }
        let finished = finishing.run(cluster, &outputs)?;
        let publish = || commit.publish(&finished, is_uploaded);
        // The others wait while the leader tidies up: once they have left, it repeats no failed request.
        let close = || {
            self.close(true);
            Ok(())
        };
        if outputs.iter().all(|it| matches!(it.workspace.destination, Destination::Folder(_))) {
            cluster.share(|| publish().and_then(|()| close()))?;
        } else {
            // No manifest would tell a restart that a single file is finished, so it stays ours until all have heard.
            cluster.share(publish)?;
            cluster.gather(())?;
            drop(cluster.share(close));
        }
        outputs.iter().for_each(|staging| refresh(staging.workspace.destination.folder()));
        Ok(())
    }

    /// Ends with the main output, whose record of a commit speaks for the others.
    fn close(&self, is_published: bool) {
        for staging in self.stagings.iter().rev() {
            if let Some(_claim) = staging.close(is_published).filter(|_| is_published) {
                drop(staging.workspace.destination.conclude());
            }
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.close(false);
    }
}

/// The leader's part in a commit.
struct Commit<'a> {
    outputs: &'a [&'a Staging],
    manifest: &'a Manifest,
    status: &'a Status,
}

impl Commit<'_> {
    fn publishers(&self) -> impl DoubleEndedIterator<Item = Publisher<'_>> + ExactSizeIterator {
        self.outputs.iter().map(|staging| Publisher(&staging.workspace))
    }

    fn check_claims(&self) -> Result<()> {
        self.outputs.iter().try_for_each(|staging| staging.check_claim())?;
        self.status.check()
    }

    /// Records that the `names` of each output are ours, and withdraws what they replace.
    fn make_way(&self, names: &[Vec<String>]) -> Result<()> {
        self.manifest.check_inputs_stayed().inspect_err(|_| {
            // The blocks may hold two versions of an input, unless that was only out of reach.
            if vsi::check_io_errors(Ok(())).is_ok() {
                self.outputs.iter().for_each(|staging| staging.forget_progress());
            }
        })?;
        self.check_claims()?;
        let files = self.outputs.iter().skip(1).filter_map(|it| match &it.workspace.destination {
            Destination::File(path) => Some(resolved(path).to_string_lossy().into_owned()),
            Destination::Folder(_) => None,
        });
        let mut main = Some(self.manifest.clone().with_files_beside(files.collect()));
        for (publisher, names) in self.publishers().zip(names) {
            match (main.take(), &publisher.0.destination) {
                (Some(main), _) => publisher.announce(main, names)?,
                (_, Destination::Folder(_)) => publisher.announce(self.manifest.clone(), names)?,
                (_, Destination::File(_)) => {}
            }
        }
        self.publishers()
            .zip(names)
            .try_for_each(|(publisher, names)| publisher.make_way(names, self.manifest))
    }

    fn publish(&self, finished: &[Vec<Finished>], has_made_way: bool) -> Result<()> {
        let names = |files: &Vec<Finished>| Vec::from_iter(files.iter().map(|it| it.name.clone()));
        let names = Vec::from_iter(finished.iter().map(names));
        for (staging, made) in self.outputs.iter().zip(&names) {
            let made = BTreeSet::from_iter(made);
            if let Some(name) = staging.names.iter().find(|name| !made.contains(name)) {
                bail!("{}: {name} was never made", staging.workspace.cannot_write());
            }
        }
        let each = || self.publishers().zip(finished);
        each().try_for_each(|(publisher, files)| publisher.draft_manifest(self.manifest, files))?;
        if has_made_way { self.check_claims() } else { self.make_way(&names) }?;
        each().try_for_each(|(publisher, files)| publisher.move_in(files))?;
        self.publishers().rev().try_for_each(|publisher| publisher.move_manifest_in())
    }
}

//! How processes find each other, and agree on who is in an attempt and who leads it.
//!
//! At first all call process 0. After a loss each probes all the others for a short time, and follows the lowest
//! that answers. The two sides of a cut network then both go on, and the output's lock decides between them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use swathflow_tiles::{Error, Result, Status};

use crate::attempt::{Attempt, Membership};
use crate::config::{Joining, Quorum, Timeouts};
use crate::connection::Connection;
use crate::control::Control;
use crate::handshake::Purpose;
use crate::network::{Call, Endpoint, left_out};
use crate::usage::log_wait;
use crate::util::{decode, encode};

/// One process on its way into an attempt.
pub(crate) struct Candidate<'a> {
    pub endpoint: &'a Endpoint,
    pub joining: Joining,
    pub timeouts: Timeouts,
    /// The function that makes a control connection of a connection to the process of some rank.
    pub adopt: &'a dyn Fn(usize, Connection, &Status) -> Control,
    pub status: &'a Status,
}

impl Candidate<'_> {
    /// Joins an attempt. The control connections go to `controls` as they are made, so that the other ends hear
    /// of an error.
    pub fn join(&self, controls: &mut BTreeMap<usize, Control>) -> Result<Membership> {
        let mut followers = Vec::new();
        let Timeouts { join, .. } = self.timeouts;
        let (present, timeout) = match self.joining.quorum {
            Quorum::Survivors => {
                // One that answers may have to give up its first wait to join before it can follow.
                let first_wait = if self.joining.earlier.is_none() { join } else { Duration::ZERO };
                (self.survey(&mut followers)?, first_wait + self.timeouts.rejoin())
            }
            Quorum::All | Quorum::Leader => ((0..self.count()).collect(), join),
        };
        let leader = *present.first().expect("this process is present");
        let membership = if leader == self.rank() {
            let membership = self.lead(&present, &mut followers, timeout, controls)?;
            self.endpoint.admit_only(&membership);
            Control::send_all(controls.values(), encode(&membership));
            membership
        } else {
            let unreached = (0..self.rank()).filter(|rank| !present.contains(rank)).collect();
            let purpose = Purpose::Follow { earlier: self.joining.earlier, unreached };
            let connection = self.endpoint.dial(leader, &purpose, timeout)?;
            let control = (self.adopt)(leader, connection, self.status);
            let membership = decode(&controls.entry(leader).or_insert(control).receive()?)?;
            self.endpoint.admit_only(&membership);
            membership
        };
        // No dataflow has been dialled yet, so these came too late or to a process that does not lead.
        while let Some(arrival) = self.endpoint.next(Duration::ZERO)? {
            followers.extend(arrival);
        }
        followers.into_iter().for_each(|call| self.turn_away(call));
        Ok(membership)
    }

    fn rank(&self) -> usize {
        self.endpoint.directory().rank
    }

    fn count(&self) -> usize {
        self.endpoint.directory().addresses.len()
    }

    /// Returns the ranks that are there for a restart. Those that ask to follow meanwhile go to `followers`.
    fn survey(&self, followers: &mut Vec<Call>) -> Result<BTreeSet<usize>> {
        let earlier = self.joining.earlier;
        for peer in (0..self.count()).filter(|&peer| peer != self.rank()) {
            self.endpoint.start_dialling(peer, Purpose::Probe { earlier }, Duration::MAX);
        }
        let started = Instant::now();
        let mut present = BTreeSet::from([self.rank()]);
        while !(0..self.count()).all(|rank| present.contains(&rank)) {
            // Hosts that never joined began at different times, and so restart at different times.
            let is_enough = earlier.is_some() || 2 * present.len() > self.count();
            let timeout = if is_enough { self.timeouts.rejoin() } else { self.timeouts.join };
            match self.endpoint.next(timeout.saturating_sub(started.elapsed()))? {
                Some(Ok(call)) if call.peer < self.count() => {
                    present.insert(call.peer);
                    followers
                        .extend(matches!(call.purpose, Purpose::Follow { .. }).then_some(call));
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(present)
    }

    /// Takes the followers that are `waiting`, and waits up to `timeout` for the rest of the `expected`.
    fn lead(
        &self,
        expected: &BTreeSet<usize>,
        waiting: &mut Vec<Call>,
        timeout: Duration,
        controls: &mut BTreeMap<usize, Control>,
    ) -> Result<Membership> {
        let started = Instant::now();
        let mut awaited = BTreeSet::from_iter(expected.iter().copied().skip(1));
        let mut attempts = Vec::from_iter(self.joining.earlier);
        let mut unreached_by = BTreeMap::from([(self.rank(), Vec::new())]);
        let mut refusal = String::new();
        while !awaited.is_empty() {
            let next = || self.endpoint.next(timeout.saturating_sub(started.elapsed()));
            let call = match waiting.pop().map_or_else(next, |call| Ok(Some(Ok(call))))? {
                Some(Ok(call)) => call,
                Some(Err(why)) => {
                    refusal = format!("; {why}");
                    continue;
                }
                None => break,
            };
            let Purpose::Follow { earlier, unreached } = call.purpose.clone() else { continue };
            let peer = call.peer;
            log_wait(started, peer, "to connect");
            awaited.remove(&peer);
            // A dataflow connects every two processes.
            let is_cut_off = |(member, theirs): (&usize, &Vec<usize>)| {
                unreached.contains(member) || theirs.contains(&peer)
            };
            if unreached_by.iter().any(is_cut_off) {
                self.turn_away(call);
                continue;
            }
            attempts.extend(earlier);
            let control = (self.adopt)(peer, call.connection, self.status);
            if unreached_by.insert(peer, unreached).is_some() || peer >= self.count() {
                let count = self.count();
                self.status.fail(Error::failed(format!(
                    "process {peer} joined twice or is not one of {count}: check -p and -n"
                )));
                Control::close_all([&control]);
                self.status.check()?;
            }
            controls.insert(peer, control);
        }
        let ranks = Vec::from_iter(unreached_by.into_keys());
        let (is_enough, reason) = match self.joining.quorum {
            Quorum::All => (ranks.len() == self.count(), ""),
            Quorum::Survivors => (
                !attempts.is_empty() || 2 * ranks.len() > self.count(),
                ", and a run needs more than half of its processes to begin",
            ),
            Quorum::Leader => (true, ""),
        };
        if !is_enough {
            let missing = (0..self.count()).filter(|rank| !ranks.contains(rank));
            let names = Vec::from_iter(missing.map(|rank| self.endpoint.directory().name(rank)));
            let (names, timeout) = (names.join(", "), self.timeouts.join);
            return Err(Error::lost(format!(
                "{names} did not join within {timeout:?}{reason}{refusal}"
            )));
        }
        Ok(Membership { attempt: Attempt::after(attempts)?, ranks })
    }

    /// Tells a caller that wants to follow that it is left out. Its answer fails nothing here.
    fn turn_away(&self, Call { peer, purpose, connection }: Call) {
        if let Purpose::Follow { .. } = purpose {
            let status = Status::default();
            let control = (self.adopt)(peer, connection, &status);
            status.fail(left_out(peer));
            Control::close_all([&control]);
        }
    }
}

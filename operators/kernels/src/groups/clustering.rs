//! Sorts one cell's dates into groups, by the coherence between sums of dates.
//!
//! One pair cannot tell weak coherence from noise, but a date and the sum of a group can.

use std::ops::Range;

use super::agreement::WindowAgreement;
use super::membership::Membership;

/// The coherence that linking fits to pure noise, in units of one over the root of its looks.
const NOISE_FIT: f32 = 0.9;

/// The margin above that fit at which a date stays in its group, in units of one over the root of
/// the window's looks.
const STAY_MARGIN: f32 = 1.7;

/// The margin at which a date joins a group. It is higher, since a wrong join would hide a break.
const JOIN_MARGIN: f32 = 2.2;

/// The cap on both thresholds. Good ground has no more coherence, however few pixels a window has.
const MAX_THRESHOLD: f32 = 0.55;

/// The size under which a new group takes a date at half the threshold. Weak ground could otherwise
/// never start one.
const ESTABLISHED: usize = 3;

/// The numbers of a group's nearest dates that are also tried by themselves, since coherence fades.
const NEAREST: [usize; 2] = [2, 6];

struct Group {
    label: u16,
    /// The dates in order, as indices into the dates that grouping reads.
    dates: Vec<usize>,
    /// The power of the sum of the dates' residual phasors.
    power: f32,
}

impl Group {
    fn add(&mut self, window: &WindowAgreement, date: usize) {
        self.power += 2.0 * sum_with(window, date, &self.dates) + window.between(date, date);
        self.dates.insert(self.dates.partition_point(|&other| other < date), date);
    }

    /// Returns the coherence of `date` with the sum of the group's other dates, or with that of the
    /// [`NEAREST`] of them if that is higher.
    fn coherence_with(&self, window: &WindowAgreement, date: usize) -> f32 {
        let (own, mut sum, mut power) =
            (window.between(date, date), sum_with(window, date, &self.dates), self.power);
        let (before, mut after) =
            self.dates.split_at(self.dates.partition_point(|&other| other < date));
        if after.first() == Some(&date) {
            (sum, power, after) = (sum - own, power - 2.0 * sum + own, &after[1..]);
        }
        let mut best = coherence(sum, own, power);
        let (mut before, mut after) = (before.iter().rev().peekable(), after.iter().peekable());
        let (mut nearest, mut sum, mut power) = ([0; NEAREST[1]], 0.0, 0.0);
        for count in 0..NEAREST[1] {
            let next = match (before.peek(), after.peek()) {
                (Some(&&earlier), Some(&&later)) if later - date < date - earlier => after.next(),
                (None, _) => after.next(),
                _ => before.next(),
            };
            let Some(&next) = next else { break };
            sum += window.between(date, next);
            power += 2.0 * sum_with(window, next, &nearest[..count]) + window.between(next, next);
            nearest[count] = next;
            if NEAREST.contains(&(count + 1)) {
                best = best.max(coherence(sum, own, power));
            }
        }
        best
    }
}

/// Sums the agreement of `date` with each of `others`.
fn sum_with(window: &WindowAgreement, date: usize, others: &[usize]) -> f32 {
    others.iter().map(|&other| window.between(date, other)).sum()
}

fn coherence(sum: f32, power: f32, other_power: f32) -> f32 {
    sum / (power * other_power).max(f32::MIN_POSITIVE).sqrt()
}

/// Returns the coherence between the sums of two sets of dates.
fn coherence_between(window: &WindowAgreement, ones: &[usize], others: &[usize]) -> f32 {
    let sum = |ones: &[usize], others| ones.iter().map(|&one| sum_with(window, one, others)).sum();
    coherence(sum(ones, others), sum(ones, ones), sum(others, others))
}

/// The clustering of one ministack's dates, for one cell at a time.
pub(super) struct Clustering {
    compared: Range<usize>,
    /// The number of leading dates that belong to earlier ministacks, and so have their group.
    known: usize,
    labels: Vec<u16>,
}

impl Clustering {
    pub fn new(compared: Range<usize>, known: usize) -> Self {
        Self { compared, known, labels: Vec::new() }
    }

    /// Returns the group of each date that grouping reads, given those of the `earlier` dates.
    pub fn group(
        &mut self,
        window: &WindowAgreement,
        earlier: impl Iterator<Item = u16>,
    ) -> &[u16] {
        self.labels.clear();
        self.labels.extend(earlier);
        self.labels.resize(self.compared.len(), Membership::NONE);
        if window.looks() < 1.0 {
            return &self.labels;
        }
        let [to_stay, to_join] = [STAY_MARGIN, JOIN_MARGIN].map(|margin| {
            (NOISE_FIT * window.linking_noise() + margin / window.looks().sqrt()).min(MAX_THRESHOLD)
        });
        let mut groups = self.earlier_groups(window);
        self.grow(window, &mut groups, to_join);
        self.merge(window, &mut groups, [to_stay, to_join]);
        for group in &groups {
            for &date in group.dates.iter().filter(|&&date| date >= self.known) {
                if group.coherence_with(window, date) > to_stay {
                    self.labels[date] = group.label;
                }
            }
        }
        &self.labels
    }

    /// Collects the groups of the earlier dates, the oldest first.
    fn earlier_groups(&self, window: &WindowAgreement) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let grouped = self.labels.iter().enumerate();
        for (date, &label) in grouped.filter(|(_, label)| **label != Membership::NONE) {
            let at = groups.partition_point(|group| group.label < label);
            if groups.get(at).is_none_or(|group| group.label != label) {
                groups.insert(at, Group { label, dates: Vec::new(), power: 0.0 });
            }
            groups[at].add(window, date);
        }
        groups
    }

    /// Puts each of the ministack's dates in turn into the group that it fits best, or into a new
    /// one.
    fn grow(&self, window: &WindowAgreement, groups: &mut Vec<Group>, to_join: f32) {
        for date in self.known..self.compared.len() {
            let fits = groups.iter().enumerate().filter_map(|(at, group)| {
                let is_young = group.dates.len() < ESTABLISHED && group.dates[0] >= self.known;
                let coherence = group.coherence_with(window, date);
                (coherence > if is_young { 0.5 * to_join } else { to_join })
                    .then_some((at, coherence))
            });
            let best = fits.max_by(|one, other| one.1.total_cmp(&other.1));
            let at = best.map_or(groups.len(), |(at, _)| at);
            if at == groups.len() {
                let label = (self.compared.start + date + 1) as u16;
                groups.push(Group { label, dates: Vec::new(), power: 0.0 });
            }
            groups[at].add(window, date);
        }
    }

    /// Moves the ministack's dates of each group into the oldest group that they fit as a whole. A
    /// single date may also join a younger group.
    fn merge(&self, window: &WindowAgreement, groups: &mut [Group], [to_stay, to_join]: [f32; 2]) {
        for from in 0..groups.len() {
            let start = groups[from].dates.partition_point(|&date| date < self.known);
            let own = &groups[from].dates[start..];
            let fits = |group: &Group| match own {
                [] => false,
                [date] => {
                    let is_lone = start == 0 && group.dates.len() >= ESTABLISHED;
                    group.coherence_with(window, *date) > if is_lone { to_stay } else { to_join }
                }
                _ => {
                    let before = group.dates.partition_point(|&date| date < own[0]);
                    let near = &group.dates
                        [before.saturating_sub(3)..group.dates.len().min(before.max(3))];
                    coherence_between(window, &own[..own.len().min(3)], near) > to_join
                        || coherence_between(window, own, &group.dates) > to_join
                }
            };
            let reach = if groups[from].dates.len() == 1 { groups.len() } else { from };
            let Some(to) = (0..reach).find(|&to| to != from && fits(&groups[to])) else { continue };
            let mut kept = std::mem::take(&mut groups[from].dates);
            groups[from].power = 0.0;
            kept.drain(start..).for_each(|date| groups[to].add(window, date));
            kept.into_iter().for_each(|date| groups[from].add(window, date));
        }
    }
}

//! Regions that are unwrapped within themselves, and merge where their borders agree on an offset.

use serde::{Deserialize, Serialize};

use crate::keep_where;

/// The least lead on which a trusted region grows. One edge through perfect ground weighs about 2.
pub(super) const TRUSTED_LEAD: f32 = 0.025;
/// A border's lead is its winning offset's weight, less this many times that of the others.
const DOUBT: f32 = 1.5;
/// A region of up to this many pixels may merge on a lead that was counted before it last grew.
const SMALL: u64 = 128;

/// Weighted evidence that `cycles` must be added to region `to` for it to fit region `from`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub from: u32,
    pub to: u32,
    pub cycles: i32,
    pub weight: f32,
}

impl Vote {
    /// The least weight. Even an edge without data has it, so that all regions merge in the end.
    pub const LIGHTEST: f32 = 1e-12;

    /// A factor that makes weights so small that no border is trusted, however long.
    pub const GUESS: f32 = 1e-6;

    /// Appends the vote to `votes`, or adds its weight to the last one if that is for the same border and offset.
    #[inline]
    pub fn add_to(self, votes: &mut Vec<Self>) {
        match votes.last_mut() {
            Some(last)
                if (last.from, last.to, last.cycles) == (self.from, self.to, self.cycles) =>
            {
                last.weight += self.weight
            }
            _ => votes.push(self),
        }
    }
}

/// A schedule for merging regions in rounds, with a falling threshold on the lead.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    /// The threshold of the first round.
    pub first: f32,
    /// The factor that lowers the threshold in each round.
    pub shrink: f32,
    /// The least lead on which a border merges.
    pub least_lead: f32,
    /// The size, in pixels, at which a region becomes anchored. Two anchored regions do not merge.
    pub anchor_at: u64,
}

impl Rounds {
    /// Merges all regions, nearly one at a time. It is affordable only for few regions.
    pub const TO_THE_END: Self =
        Self { first: f32::INFINITY, shrink: 0.7, least_lead: 0.0, anchor_at: u64::MAX };
}

/// Union-find that carries each member's offset in cycles. Two anchored sets do not merge.
pub(crate) struct Regions {
    /// Each member's parent, and the cycles to add to the member for it to fit the parent.
    links: Vec<(u32, i32)>,
    /// The size of each set. Like `anchored`, it is valid only for roots.
    pixels: Vec<u64>,
    anchored: Vec<bool>,
    doubt: f32,
    small: u64,
}

impl Regions {
    pub fn new(pixels: Vec<u64>) -> Self {
        let links = (0..pixels.len() as u32).map(|member| (member, 0)).collect();
        Self { links, anchored: vec![false; pixels.len()], pixels, doubt: DOUBT, small: SMALL }
    }

    /// Counts the votes against a border's winner `doubt` times, and counts again whenever a region has doubled.
    pub fn strict(self, doubt: f32) -> Self {
        Self { doubt, small: 0, ..self }
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    pub fn pixels(&self, root: u32) -> u64 {
        self.pixels[root as usize]
    }

    /// Anchors the regions of at least `least` pixels, and no others.
    pub fn anchor(&mut self, least: u64) {
        self.anchored = self.pixels.iter().map(|&pixels| pixels >= least).collect();
    }

    pub fn is_anchored(&mut self, member: u32) -> bool {
        let (root, _) = self.find(member);
        self.anchored[root as usize]
    }

    /// Returns the root of `member`, and the cycles to add to `member` for it to fit that root.
    #[inline(always)]
    pub fn find(&mut self, mut member: u32) -> (u32, i32) {
        let mut total = 0;
        loop {
            let (parent, cycles) = self.links[member as usize];
            let (grandparent, more) = self.links[parent as usize];
            total += cycles + more;
            if grandparent == parent {
                return (parent, total);
            }
            self.links[member as usize] = (grandparent, cycles + more);
            member = grandparent;
        }
    }

    /// Restates `vote` as one between the roots of its regions.
    #[inline(always)]
    pub fn lift(&mut self, vote: Vote) -> Vote {
        let ((from, from_offset), (to, to_offset)) = (self.find(vote.from), self.find(vote.to));
        Vote { from, to, cycles: vote.cycles + from_offset - to_offset, weight: vote.weight }
    }

    /// Merges two regions at the offset of `vote` and returns the root, unless they are already one or both anchored.
    #[inline(always)]
    pub fn join(&mut self, vote: Vote) -> Option<u32> {
        let Vote { from, to, cycles, .. } = self.lift(vote);
        let (from, to) = (from as usize, to as usize);
        if from == to || self.anchored[from] & self.anchored[to] {
            return None;
        }
        let (root, other, cycles) = std::hint::select_unpredictable(
            self.pixels[from] >= self.pixels[to],
            (from, to, cycles),
            (to, from, -cycles),
        );
        self.links[other] = (root as u32, cycles);
        self.pixels[root] += self.pixels[other];
        self.anchored[root] |= self.anchored[other];
        Some(root as u32)
    }

    /// Numbers the sets from 0. Returns each member's set and cycle offset, and each set's root.
    pub fn number(&mut self) -> (Vec<(u32, i32)>, Vec<u32>) {
        let members = 0..self.len() as u32;
        let roots = Vec::from_iter(members.clone().filter(|&at| self.links[at as usize].0 == at));
        let mut numbers = vec![0; self.len()];
        (0..).zip(&roots).for_each(|(number, &root)| numbers[root as usize] = number);
        let place = |member| {
            let (root, offset) = self.find(member);
            (numbers[root as usize], offset)
        };
        (members.map(place).collect(), roots)
    }

    /// Merges regions, the clearest lead first. Leaves the `votes` between those that remain.
    pub fn merge(&mut self, votes: &mut Vec<Vote>, rounds: Rounds) {
        let mut threshold = rounds.first;
        let mut counter = BorderCounter::default();
        let mut settled = Vec::new();
        loop {
            keep_where(votes, |vote| {
                *vote = self.lift(*vote);
                let is_settled =
                    self.anchored[vote.from as usize] & self.anchored[vote.to as usize];
                if is_settled & (vote.from != vote.to) {
                    settled.push(*vote);
                }
                !is_settled & (vote.from != vote.to)
            });
            let leads = counter.count(votes, self.doubt);
            let greater =
                |most: f32, lead: &Vote| if lead.weight > most { lead.weight } else { most };
            let clearest = leads.iter().fold(0.0, greater);
            if leads.is_empty() || clearest < rounds.least_lead {
                break;
            }
            threshold = threshold.min(clearest * rounds.shrink).max(rounds.least_lead);
            let smaller = |regions: &Self, vote: &Vote| {
                regions.pixels(vote.from).min(regions.pixels(vote.to))
            };
            keep_where(leads, |lead| lead.weight >= threshold);
            // The heaviest first, and of equals the earliest.
            let key = |(lead, at): (&Vote, u64)| u64::from(!lead.weight.to_bits()) << 32 | at;
            let mut order = Vec::from_iter(leads.iter().zip(0..).map(key));
            order.sort_unstable();
            let clear = order.into_iter().map(|key| leads[key as u32 as usize]);
            let clear = Vec::from_iter(clear.map(|lead| (lead, smaller(self, &lead))));
            let mut is_done = true;
            for (lead, pixels) in clear {
                // Two regions that have grown have more of a border than was counted, and it may disagree.
                let lead = self.lift(lead);
                if smaller(self, &lead) > (2 * pixels).max(self.small) && lead.from != lead.to {
                    is_done = false;
                } else if let Some(root) = self.join(lead) {
                    self.anchored[root as usize] |= self.pixels(root) >= rounds.anchor_at;
                }
            }
            threshold *= if is_done { rounds.shrink } else { rounds.shrink.sqrt() };
        }
        votes.extend(settled.into_iter().map(|vote| self.lift(vote)));
        counter.count(votes, self.doubt);
    }
}

/// Adds up votes by border and offset.
#[derive(Default)]
struct BorderCounter {
    /// A hash table of borders. Each entry is 0, or 1 plus the index of the border's latest vote.
    slots: Vec<u32>,
    /// The chain of each border's votes: for each vote, 0 or 1 plus the index of the one before it.
    earlier: Vec<u32>,
    /// The slots in use.
    borders: Vec<u32>,
    leads: Vec<Vote>,
}

impl BorderCounter {
    /// Leaves one of `votes` for each border and offset. Returns each border's winner, weighted by its lead.
    fn count(&mut self, votes: &mut Vec<Vote>, doubt: f32) -> &mut Vec<Vote> {
        let Self { slots, earlier, borders, leads } = self;
        let length = (2 * votes.len()).next_power_of_two().max(2);
        slots.resize(slots.len().max(length), 0);
        earlier.clear();
        for at in 0..votes.len() {
            let Vote { from, to, cycles, weight } = votes[at];
            let (from, to, cycles) =
                (from.min(to), from.max(to), if from < to { cycles } else { -cycles });
            let key = (u64::from(from) << 32 | u64::from(to)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut slot = (key >> (64 - length.ilog2())) as usize;
            while let Some(found) = slots[slot].checked_sub(1).map(|found| votes[found as usize])
                && (found.from, found.to) != (from, to)
            {
                slot = (slot + 1) & (length - 1);
            }
            let mut same = slots[slot] as usize;
            while same > 0 && votes[same - 1].cycles != cycles {
                same = earlier[same - 1] as usize;
            }
            if same > 0 {
                votes[same - 1].weight += weight;
                continue;
            }
            if slots[slot] == 0 {
                borders.push(slot as u32);
            }
            votes[earlier.len()] = Vote { from, to, cycles, weight };
            earlier.push(slots[slot]);
            slots[slot] = earlier.len() as u32;
        }
        votes.truncate(earlier.len());

        leads.clear();
        leads.extend(borders.drain(..).map(|slot| {
            let mut next = std::mem::take(&mut slots[slot as usize]) as usize;
            let (mut winner, mut total) = (votes[next - 1], 0.0);
            while next > 0 {
                total += votes[next - 1].weight;
                winner =
                    if votes[next - 1].weight > winner.weight { votes[next - 1] } else { winner };
                next = earlier[next - 1] as usize;
            }
            // A contested border keeps a tiny lead, and so merges last.
            Vote {
                weight: (winner.weight - doubt * (total - winner.weight)).max(winner.weight * 1e-5),
                ..winner
            }
        }));
        leads
    }
}

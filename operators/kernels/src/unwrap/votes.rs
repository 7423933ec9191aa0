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
        let mut borders = Borders::new(self, std::mem::take(votes));
        self.merge_over(&mut borders, rounds);
        *votes = borders.votes;
    }

    /// Merges as [`merge`](Self::merge) does. From one call to the next, regions may only gain anchors.
    pub fn merge_over(&mut self, borders: &mut Borders, rounds: Rounds) {
        let (mut threshold, mut order) = (rounds.first, Vec::new());
        loop {
            borders.recount(self);
            let Borders { leads, has_merged, .. } = borders;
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
            // The heaviest first, and of equals the earliest.
            let key = |(lead, at): (&Vote, u64)| u64::from(!lead.weight.to_bits()) << 32 | at;
            order.clear();
            order.extend(leads.iter().zip(0..).map(key));
            keep_where(&mut order, |key| f32::from_bits(!(*key >> 32) as u32) >= threshold);
            order.sort_unstable();
            let clear = order.iter().map(|&key| leads[key as u32 as usize]);
            let clear = Vec::from_iter(clear.map(|lead| (lead, smaller(self, &lead))));
            let mut is_done = true;
            for (lead, pixels) in clear {
                // Two regions that have grown have more of a border than was counted, and it may disagree.
                let lead = self.lift(lead);
                if smaller(self, &lead) > (2 * pixels).max(self.small) && lead.from != lead.to {
                    is_done = false;
                } else if let Some(root) = self.join(lead) {
                    self.anchored[root as usize] |= self.pixels(root) >= rounds.anchor_at;
                    (has_merged[lead.from as usize], has_merged[lead.to as usize]) = (true, true);
                }
            }
            threshold *= if is_done { rounds.shrink } else { rounds.shrink.sqrt() };
        }
    }
}

/// The votes between regions as they merge. Most borders stay as they are in a round, and are not counted again.
pub(crate) struct Borders {
    /// One vote for each border and offset, once they have been counted.
    pub votes: Vec<Vote>,
    /// The winner of each border that may still merge, weighted by its lead.
    leads: Vec<Vote>,
    /// A flag for each region that has merged since the last count.
    has_merged: Vec<bool>,
    counter: BorderCounter,
}

impl Borders {
    pub fn new(regions: &Regions, votes: Vec<Vote>) -> Self {
        let (leads, counter) = (Vec::with_capacity(votes.len()), BorderCounter::default());
        Self { votes, leads, has_merged: vec![true; regions.len()], counter }
    }

    fn recount(&mut self, regions: &mut Regions) {
        let Self { votes, leads, has_merged, counter } = self;
        let has_changed =
            |vote: &Vote| has_merged[vote.from as usize] | has_merged[vote.to as usize];
        // Swapping puts the changed votes last, without a branch that would be hard to predict.
        let mut kept = 0;
        for at in 0..votes.len() {
            let stays = !has_changed(&votes[at]);
            votes.swap(kept, at);
            kept += usize::from(stays);
        }
        let mut end = kept;
        for at in kept..votes.len() {
            let vote = regions.lift(votes[at]);
            votes[end] = vote;
            end += usize::from(vote.from != vote.to);
        }
        let may_merge = |lead: &Vote| {
            !(regions.anchored[lead.from as usize] & regions.anchored[lead.to as usize])
        };
        keep_where(leads, |lead| !has_changed(lead) & may_merge(lead));
        let left = counter.count(&mut votes[kept..end]);
        votes.truncate(kept + left);
        leads.extend(counter.leads(&votes[kept..], regions.doubt).filter(may_merge));
        has_merged.fill(false);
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
}

impl BorderCounter {
    /// Moves one of `votes` for each border and offset to their start, and returns the number of those.
    #[inline(never)]
    fn count(&mut self, votes: &mut [Vote]) -> usize {
        let Self { slots, earlier, borders } = self;
        let length = (2 * votes.len()).next_power_of_two().max(2);
        slots.resize(slots.len().max(length), 0);
        earlier.clear();
        for at in 0..votes.len() {
            let Vote { from, to, cycles, weight } = votes[at];
            let (from, to, cycles) =
                (from.min(to), from.max(to), if from < to { cycles } else { -cycles });
            let key = (u64::from(from) << 32 | u64::from(to)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            // Regions are numbered down the image, so this goes through the table in order, and stays in the cache.
            let mut slot =
                (8 * (from as usize + to as usize) + (key >> 59) as usize) & (length - 1);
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
        earlier.len()
    }

    /// Lists each border's winner among the `votes` that were counted, weighted by its lead.
    fn leads(&mut self, votes: &[Vote], doubt: f32) -> impl Iterator<Item = Vote> {
        let Self { slots, earlier, borders } = self;
        borders.drain(..).map(move |slot| {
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
        })
    }
}

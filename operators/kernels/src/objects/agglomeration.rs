use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use swathflow_geometry::{Rect, Shape};

use super::criterion::{Costs, Criterion};
use super::graph::{Edge, RegionGraph};
use super::hierarchy::{Merge, MergeLog};
use crate::disjoint_sets::DisjointSets;

/// A region with more neighbours than this is a hub, such as a sea with its islands. Costing all of them
/// after each of its merges would take quadratic time, so it waits for one in [`HUB_SHARE`] to merge.
const HUB: usize = 256;
const HUB_SHARE: usize = 16;

/// The factor by which a cost toward a hub may have risen while it waited, and keep its turn.
const HUB_DRIFT: f64 = 1.001;

/// A rectangle of an image, within which regions are merged.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// The rectangle.
    pub rect: Rect,
    /// The image's size.
    pub size: Shape,
    /// The labels that lie in several places, in order. Only the whole image is sure to hold them.
    pub scattered: &'a [u32],
}

impl Block<'_> {
    fn holds(&self, label: u32, bounds: Rect) -> bool {
        let around = bounds.grow(Shape::square(1)).clip(self.size);
        self.rect == Rect::whole(self.size)
            || self.rect.intersect(&around) == Some(around)
                && self.scattered.binary_search(&label).is_err()
    }
}

/// Merges the regions of `parts`, which together cover `block`, in the order that `criterion` gives.
///
/// A region that touches a side of the block is frozen, and so in its turn is one that would merge with a
/// frozen one. Returns the graph that a larger block must go on with, and the merges. Neither depends on how the
/// block was cut into parts. If the block is the whole image, the merges are those of a serial search.
pub fn agglomerate(
    parts: Vec<RegionGraph>,
    block: Block,
    criterion: &Criterion,
) -> (RegionGraph, MergeLog) {
    let mut graph = RegionGraph::join(parts);
    let mut log = MergeLog::default();
    for node in graph.nodes.iter_mut().filter(|node| !node.is_whole) {
        node.is_whole = block.holds(node.label, node.rect());
        log.labels.extend(node.is_whole.then_some(node.label));
    }
    let mut state = Agglomeration::new(graph, criterion);
    state.run(&mut log.merges);
    let heights = state.costs.graph.nodes.iter().map(|node| node.rect().shape().rows);
    log.largest_extent = heights.max().unwrap_or(0);
    log.labels.shrink_to_fit();
    log.merges.shrink_to_fit();
    (state.remainder(), log)
}

/// A node's place in the queue: what it would cost or weigh, its pixels for ties, and the node.
type Turn = (u64, u32, u32);

/// The neighbour that a node would merge with.
#[derive(Clone, Copy)]
struct Choice {
    partner: u32,
    length: u32,
    cost: f64,
}

struct Agglomeration<'a> {
    criterion: &'a Criterion,
    costs: Costs<'a>,
    sets: DisjointSets,
    /// Each node's neighbours with the lengths of their borders. Those may have merged since.
    neighbours: Vec<Vec<(u32, u32)>>,
    /// The edges to labels outside the block.
    outward: Vec<Edge>,
    is_frozen: Vec<bool>,
    /// Each node's last turn. Its other entries in the queue are void.
    turns: Vec<Turn>,
    queue: BinaryHeap<Reverse<Turn>>,
    /// For each hub, the merges that it still waits for, and the cost by which they should be done.
    waiting_hubs: FxHashMap<u32, (usize, f64)>,
    /// Scratch: the place of each node in the list that is being tidied.
    places: Vec<u32>,
}

impl<'a> Agglomeration<'a> {
    fn new(mut graph: RegionGraph, criterion: &'a Criterion) -> Self {
        let (count, mut outward) = (graph.nodes.len(), std::mem::take(&mut graph.edges));
        let nodes = FxHashMap::from_iter(graph.nodes.iter().map(|node| node.label).zip(0u32..));
        let is_frozen = graph.nodes.iter().map(|node| !node.is_whole).collect();
        let mut costs = Costs::new(graph, criterion);
        let mut neighbours = Vec::from_iter((0..count).map(|_| Vec::with_capacity(8)));
        outward.retain(|&Edge { labels, length }| {
            let ends = labels.map(|label| nodes.get(&label).copied());
            ends.iter()
                .flatten()
                .for_each(|&end| costs.outlines[end as usize] += u64::from(length));
            let [Some(one), Some(other)] = ends else { return true };
            neighbours[one as usize].push((other, length));
            neighbours[other as usize].push((one, length));
            false
        });
        Self {
            criterion,
            costs,
            sets: DisjointSets::new(count),
            neighbours,
            outward,
            is_frozen,
            turns: vec![Turn::default(); count],
            queue: BinaryHeap::with_capacity(count),
            waiting_hubs: FxHashMap::default(),
            places: vec![0; count],
        }
    }

    fn run(&mut self, merges: &mut Vec<Merge>) {
        for node in 0..self.turns.len() as u32 {
            if !self.is_frozen[node as usize] {
                self.enqueue(node);
            }
        }
        while let Some(Reverse(turn @ (.., node))) = self.queue.pop() {
            let at = node as usize;
            if self.turns[at] != turn || self.sets.parents[at] != node || self.is_frozen[at] {
                continue;
            }
            let Some(choice) = self.choose(node) else { continue };
            let now = self.turn(node, choice.cost);
            let has_drifted = matches!(self.criterion, Criterion::Ward { .. })
                && self.waiting_hubs.contains_key(&choice.partner)
                && choice.cost <= HUB_DRIFT * f64::from_bits(turn.0);
            if now > turn && !has_drifted {
                self.push(now);
            } else if self.is_frozen[choice.partner as usize] {
                self.is_frozen[at] = true;
            } else {
                merges.push(self.merge(node, choice));
            }
        }
    }

    fn turn(&self, node: u32, cost: f64) -> Turn {
        let pixels = self.costs.graph.nodes[node as usize].pixels;
        match self.criterion {
            Criterion::Ward { .. } => (cost.to_bits(), pixels.min(u32::MAX.into()) as u32, node),
            Criterion::MinSize(_) => (pixels, 0, node),
        }
    }

    fn push(&mut self, turn: Turn) {
        self.turns[turn.2 as usize] = turn;
        self.queue.push(Reverse(turn));
    }

    fn enqueue(&mut self, node: u32) {
        if let Some(choice) = self.choose(node) {
            self.push(self.turn(node, choice.cost));
        }
    }

    /// Finds the neighbour that `node` would merge with now, if it would merge at all.
    fn choose(&mut self, node: u32) -> Option<Choice> {
        let at = node as usize;
        let pixels = |node: u32| self.costs.graph.nodes[node as usize].pixels;
        if matches!(*self.criterion, Criterion::MinSize(least) if pixels(node) >= least) {
            return None;
        }
        self.tidy(node);
        let choices = self.neighbours[at].iter().map(|&(partner, length)| Choice {
            partner,
            length,
            cost: self.costs.of(at, partner as usize, length),
        });
        let nodes = &self.costs.graph.nodes;
        let rank = |it: &Choice| (it.cost.to_bits(), nodes[it.partner as usize].pixels, it.partner);
        if choices.len() <= HUB {
            return choices.min_by_key(rank);
        }
        let mut choices = Vec::from_iter(choices);
        let share = choices.len() / HUB_SHARE;
        choices.select_nth_unstable_by_key(share, rank);
        let best = choices[..share].iter().copied().min_by_key(rank);
        self.waiting_hubs.insert(node, (share, choices[share].cost));
        // As a hub's mean nears theirs, their old turns would come after its own, and it would be costed at each merge.
        for choice in &choices[..=share] {
            let turn = self.turn(choice.partner, choice.cost);
            if turn < self.turns[choice.partner as usize] {
                self.push(turn);
            }
        }
        best
    }

    /// Lists each neighbour of `node` once, under the node that it has merged into.
    fn tidy(&mut self, node: u32) {
        let list = &mut self.neighbours[node as usize];
        let mut kept = 0;
        for at in 0..list.len() {
            let (other, length) = (self.sets.root(list[at].0), list[at].1);
            let place = &mut self.places[other as usize];
            if (*place as usize) < kept && list[*place as usize].0 == other {
                list[*place as usize].1 += length;
            } else if other != node {
                (list[kept], *place) = ((other, length), kept as u32);
                kept += 1;
            }
        }
        list.truncate(kept);
    }

    fn merge(&mut self, node: u32, Choice { partner, length, cost }: Choice) -> Merge {
        let pixels = [node, partner].map(|it| self.costs.graph.nodes[it as usize].pixels);
        let (large, small) = if pixels[0] > pixels[1] { (node, partner) } else { (partner, node) };
        let (kept, absorbed) = (node.min(partner), node.max(partner));
        self.sets.join(kept, absorbed);
        self.costs.merge(kept as usize, absorbed as usize, length);
        let [mut list, more] =
            [large, small].map(|it| std::mem::take(&mut self.neighbours[it as usize]));
        list.extend(more);
        self.neighbours[kept as usize] = list;

        let is_slight = pixels[0].min(pixels[1]) * (HUB_SHARE as u64) < pixels[0].max(pixels[1]);
        self.waiting_hubs.remove(&small);
        match self.waiting_hubs.remove(&large).filter(|&(merges, _)| merges > 0 && is_slight) {
            Some((merges, until)) => {
                self.waiting_hubs.insert(kept, (merges - 1, until));
                self.push(self.turn(kept, until));
            }
            None => self.enqueue(kept),
        }
        let nodes = &mut self.costs.graph.nodes;
        let labels = [kept, absorbed].map(|it| nodes[it as usize].label);
        let merged = &mut nodes[kept as usize];
        merged.scale = merged.scale.max(cost.sqrt() as f32);
        Merge { scale: merged.scale, segments: merged.segments, labels }
    }

    /// Returns the frozen nodes and their neighbours. No other can merge again.
    fn remainder(mut self) -> RegionGraph {
        let mut is_kept = self.is_frozen.clone();
        let mut edges = std::mem::take(&mut self.outward);
        for node in 0..is_kept.len() {
            if !self.is_frozen[node] {
                continue;
            }
            self.tidy(node as u32);
            for &(other, length) in &self.neighbours[node] {
                let other = other as usize;
                is_kept[other] = true;
                if node < other || !self.is_frozen[other] {
                    let labels = [node, other].map(|it| self.costs.graph.nodes[it].label);
                    edges.push(Edge { labels, length });
                }
            }
        }
        let graph = &self.costs.graph;
        let kept = || (0..is_kept.len()).filter(|&node| is_kept[node]);
        edges.shrink_to_fit();
        RegionGraph {
            bands: graph.bands,
            nodes: kept().map(|node| graph.nodes[node]).collect(),
            totals: kept().flat_map(|node| graph.totals_of(node)).copied().collect(),
            edges,
        }
    }
}

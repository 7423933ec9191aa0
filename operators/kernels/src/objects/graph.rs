use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

/// A segment, the part of one, or several that have merged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    pub label: u32,
    /// The number of segments that it was merged from.
    pub segments: u32,
    pub pixels: u64,
    /// The first row and column, and one past the last.
    pub bounds: [u32; 4],
    /// The greatest scale of the merges that made it.
    pub scale: f32,
    /// True once a block has been found to hold all of it.
    pub is_whole: bool,
}

impl Node {
    pub fn rect(&self) -> Rect {
        let [top, left, bottom, right] = self.bounds.map(|edge| edge as usize);
        Rect { top, left, bottom, right }
    }

    #[inline]
    pub fn add(&mut self, pixels: u64, [top, left, bottom, right]: [u32; 4]) {
        let own = self.bounds;
        self.pixels += pixels;
        self.bounds = [own[0].min(top), own[1].min(left), own[2].max(bottom), own[3].max(right)];
    }
}

/// The number and the sum of one band's values in a node.
///
/// The sum keeps its rounding errors, which makes it exact for all but the wildest data. So the order of
/// the terms does not show.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Total {
    pub count: u64,
    pub sum: f64,
    pub error: f64,
}

impl Total {
    #[inline]
    pub fn add(&mut self, other: Self) {
        let sum = self.sum + other.sum;
        let from_other = sum - self.sum;
        self.error += other.error + ((self.sum - (sum - from_other)) + (other.sum - from_other));
        (self.count, self.sum) = (self.count + other.count, sum);
    }

    /// Returns the mean, or 0 without values.
    pub fn mean(&self) -> f64 {
        (self.sum + self.error) / self.count.max(1) as f64
    }
}

/// A stretch of the border between two labels, with its length in pixel edges.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Edge {
    pub labels: [u32; 2],
    pub length: u32,
}

/// The regions within a rectangle of a label image, with the sums of their bands and their borders.
///
/// It has the borders on the rectangle's top and left side too, so an edge may name a label that has no node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RegionGraph {
    pub(super) bands: usize,
    pub(super) nodes: Vec<Node>,
    /// The totals by node, and then by band.
    pub(super) totals: Vec<Total>,
    pub(super) edges: Vec<Edge>,
}

impl RegionGraph {
    /// Returns the bytes that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.totals[..]) + size_of_val(&self.edges[..])
    }

    /// Estimates the [`bytes`](Self::bytes) of one region with so many `bands`.
    pub fn bytes_per_region(bands: usize) -> usize {
        size_of::<Node>() + bands * size_of::<Total>() + 4 * size_of::<Edge>()
    }

    pub(super) fn totals_of(&self, node: usize) -> &[Total] {
        &self.totals[node * self.bands..][..self.bands]
    }

    /// Joins the graphs of adjacent rectangles. Each label then has one node, and the nodes are in order of label.
    pub(super) fn join(parts: Vec<Self>) -> Self {
        let mut order = Vec::new();
        for (part, graph) in (0u32..).zip(&parts) {
            order.extend((0u32..).zip(&graph.nodes).map(|(at, node)| (node.label, part, at)));
        }
        order.sort_unstable_by_key(|&(label, ..)| label);
        let bands = parts.first().map_or(0, |part| part.bands);
        let mut all = Self {
            bands,
            nodes: Vec::with_capacity(order.len()),
            totals: Vec::with_capacity(order.len() * bands),
            edges: Vec::with_capacity(parts.iter().map(|part| part.edges.len()).sum()),
        };
        for (label, part, at) in order {
            let part = &parts[part as usize];
            let (node, totals) = (part.nodes[at as usize], part.totals_of(at as usize));
            match all.nodes.last_mut().filter(|last| last.label == label) {
                Some(last) => {
                    last.add(node.pixels, node.bounds);
                    last.is_whole = false;
                    let first = all.totals.len() - bands;
                    all.totals[first..]
                        .iter_mut()
                        .zip(totals)
                        .for_each(|(own, more)| own.add(*more));
                }
                None => {
                    all.nodes.push(node);
                    all.totals.extend(totals);
                }
            }
        }
        parts.into_iter().for_each(|part| all.edges.extend(part.edges));
        all
    }
}

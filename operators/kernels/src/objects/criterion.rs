use super::graph::{Node, RegionGraph};

/// The rule by which regions choose whom to merge with, and when.
#[derive(Clone, Debug, PartialEq)]
pub enum Criterion {
    /// The two neighbours whose union raises the sum of squared deviations least merge first (Ward 1963),
    /// until each island of data is one region.
    Ward {
        /// The weight on shape, from 0 to 1. The rise is multiplied by `1 + shape * (p / b - 1)`, where `b` is the
        /// length of the common border and `p` that of all borders of the region with less.
        shape: f64,
        /// A factor on each band's values, or none.
        weights: Vec<f64>,
    },
    /// Each region with fewer pixels than this, the smallest first, joins the neighbour nearest in mean colour.
    MinSize(u64),
}

/// The colours and outlines of a graph's nodes, from which the cost of a merge follows.
pub(super) struct Costs<'a> {
    criterion: &'a Criterion,
    pub graph: RegionGraph,
    /// The weighted means by node, and then by band.
    means: Vec<f64>,
    /// True for each node whose pixels all have all bands.
    is_complete: Vec<bool>,
    /// The length of each node's borders with others.
    pub outlines: Vec<u64>,
}

impl<'a> Costs<'a> {
    pub fn new(graph: RegionGraph, criterion: &'a Criterion) -> Self {
        let count = graph.nodes.len();
        let mut costs = Self {
            criterion,
            means: vec![0.0; graph.totals.len()],
            is_complete: vec![false; count],
            outlines: vec![0; count],
            graph,
        };
        (0..count).for_each(|node| costs.update(node));
        costs
    }

    fn update(&mut self, node: usize) {
        let (totals, pixels) = (self.graph.totals_of(node), self.graph.nodes[node].pixels);
        let means = &mut self.means[node * totals.len()..][..totals.len()];
        means.iter_mut().zip(totals).for_each(|(mean, total)| *mean = total.mean());
        if let Criterion::Ward { weights, .. } = self.criterion {
            means.iter_mut().zip(weights).for_each(|(mean, weight)| *mean *= weight);
        }
        self.is_complete[node] = totals.iter().all(|total| total.count == pixels);
    }

    /// Adds `absorbed` to `kept`, with which it has a border of `length`.
    pub fn merge(&mut self, kept: usize, absorbed: usize, length: u32) {
        let RegionGraph { bands, nodes, totals, .. } = &mut self.graph;
        let Node { pixels, bounds, segments, scale, .. } = nodes[absorbed];
        let node = &mut nodes[kept];
        node.add(pixels, bounds);
        (node.segments, node.scale) = (node.segments + segments, node.scale.max(scale));
        for band in 0..*bands {
            let more = totals[absorbed * *bands + band];
            totals[kept * *bands + band].add(more);
        }
        self.outlines[kept] += self.outlines[absorbed];
        self.outlines[kept] -= 2 * u64::from(length);
        self.update(kept);
    }

    /// Returns the cost of merging two nodes with a border of `length`. It is never negative or NaN.
    #[inline]
    pub fn of(&self, one: usize, other: usize, length: u32) -> f64 {
        let RegionGraph { bands, nodes, .. } = &self.graph;
        let means = |node: usize| &self.means[node * bands..][..*bands];
        let squares = means(one).iter().zip(means(other)).map(|(a, b)| (a - b) * (a - b));
        let weight = |a: u64, b: u64| match self.criterion {
            Criterion::Ward { .. } => a as f64 * b as f64 / (a + b) as f64,
            Criterion::MinSize(_) => 1.0,
        };
        let colour = if self.is_complete[one] && self.is_complete[other] {
            squares.fold(0.0, |sum, it| sum + it) * weight(nodes[one].pixels, nodes[other].pixels)
        } else {
            let (mut sum, mut common, mut either) = (0.0, 0, 0);
            let totals = self.graph.totals_of(one).iter().zip(self.graph.totals_of(other));
            for ((a, b), square) in totals.zip(squares) {
                either += a.count + b.count;
                if a.count > 0 && b.count > 0 {
                    (sum, common) = (sum + square * weight(a.count, b.count), common + 1);
                }
            }
            match (common, self.criterion) {
                // Regions without any data are alike, and unlike all that have some.
                (0, _) if either == 0 => 0.0,
                (0, _) => f64::MAX,
                (_, Criterion::MinSize(_)) => sum * *bands as f64 / f64::from(common),
                _ => sum,
            }
        };
        let cost = match self.criterion {
            Criterion::Ward { shape, .. } if *shape > 0.0 => {
                let outline = self.outlines[one].min(self.outlines[other]) as f64;
                colour * (1.0 + shape * (outline / f64::from(length) - 1.0))
            }
            _ => colour,
        };
        cost.min(f64::MAX)
    }
}

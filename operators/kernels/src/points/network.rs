//! One block's nodes and arcs, unwrapped in time.

use ndarray::{Array2, Zip};
use swathflow_geometry::Rect;

use super::acquisitions::Acquisitions;
use super::arcs::{ArcSolver, UnwrappedArc};
use super::nearest::{NearestPixels, Pixel, Search, squared_distance};
use super::selection::{MIN_GAIN, Node, NodeSeries, POINT_COHERENCE, Selection};
use super::stack::BlockStack;
use super::{BAD_DATE, MAX_ARC_LENGTH, Sample};
use crate::groups::GapPairs;
use crate::stack::Class;

/// The mean cosine of a point's own arcs at which it loses a date.
const MIN_OWN_FIT: f32 = -0.6;
/// The limit that includes its neighbours' arcs. Their mean is near 0 under snow, while even a
/// stormy date leaves more.
const MIN_NEAR_FIT: f32 = 0.16;
/// The limit that also includes the arcs of those neighbours' neighbours.
const MIN_WIDE_FIT: f32 = 0.18;

/// The number of dates from which arcs find every steady point, so that any other pixel's own phase
/// is noise.
const DATES_TO_REJECT: usize = 20;

/// The source of a pixel's phase in the time series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    /// A pixel without data.
    NoData = 0,
    /// A pixel that takes its phase from the spatially unwrapped pairs.
    Dense = 1,
    /// A persistent scatterer, which takes its phase from the network.
    Point = 2,
    /// A pixel that has only its own phase, which is noise. It gets no series.
    Rejected = 3,
}

/// The network's result for each pixel of a block, by (row, column).
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct PixelLayers {
    /// The pixel's [`Role`].
    pub roles: Array2<u8>,
    /// The coherence of a point's best arc, or else the temporal coherence of linking over the
    /// pixel's good dates. NaN without data.
    pub temporal_coherence: Array2<f32>,
}

impl PixelLayers {
    /// Returns the `classes` of linking, with every point as a persistent scatterer.
    pub fn classes(&self, classes: &Array2<u8>) -> Array2<u8> {
        let class = |&role: &u8, &class: &u8| {
            if role == Role::Point as u8 { Class::Persistent as u8 } else { class }
        };
        Zip::from(&self.roles).and(classes).map_collect(class)
    }
}

#[derive(Clone, Copy)]
pub(super) struct NetworkArc {
    pub ends: [u32; 2],
    pub weight: f32,
    pub has_vote: bool,
    /// The arc's index in [`BlockNetwork::cycles`] and [`BlockNetwork::jumps`].
    pub index: u32,
}

/// Returns the weight of an arc's votes. Short arcs count most, since a long one may alias and still look coherent.
pub(super) fn weight_of(coherence: f32, ends: [Pixel; 2], reliability: f32) -> f32 {
    let square = coherence * coherence;
    let length = (squared_distance(ends[0], ends[1]).max(1) as f32).sqrt();
    (reliability * (square / (1.01 - square) / 4.0).min(1.0) / (length * length.sqrt())).max(0.005)
}

/// The nodes and arcs of one block, ready to [solve its pairs](Self::solve_pair).
pub struct BlockNetwork {
    pub(super) rect: Rect,
    pub(super) nodes: Vec<Node>,
    /// The reliability of each node, from 0 to 1. An anchor on poor ground may itself have slipped
    /// a cycle, and must not take points along.
    pub(super) reliabilities: Vec<f32>,
    /// The phases by (date, node).
    pub(super) samples: Array2<Sample>,
    /// The arcs, in order of falling weight.
    pub(super) arcs: Vec<NetworkArc>,
    /// The arcs' [`cycles`](super::arcs::ArcDate::cycles), by date and then arc.
    pub(super) cycles: Vec<Vec<i8>>,
    /// The arcs' [`jump`](super::arcs::ArcDate::jump) levels, by date and then arc.
    pub(super) jumps: Vec<Vec<u8>>,
}

impl BlockNetwork {
    /// Chooses the points of a complete `stack`, and unwraps the arcs around them.
    pub fn new(stack: &BlockStack, acquisitions: &Acquisitions) -> (Self, PixelLayers) {
        let selection = Selection::new(stack);
        let dates = stack.dates();
        let mut series = NodeSeries::new(stack);
        let mut tried = match acquisitions.min_point_coherence() <= 1.0 {
            true => list_arcs(&selection, &selection.points(acquisitions), &mut series),
            false => Vec::new(),
        };
        let reliability = |node: &Node| {
            let stats = selection.stats[node.pixel];
            let of_anchor = stats.temporal_coherence * stats.dates as f32 / dates as f32;
            if node.is_point { 1.0 } else { of_anchor.powi(4) }
        };
        let mut network = Self {
            rect: stack.rect,
            nodes: series.nodes.clone(),
            reliabilities: series.nodes.iter().map(reliability).collect(),
            samples: Array2::zeros((0, 0)),
            arcs: Vec::new(),
            cycles: vec![Vec::new(); dates],
            jumps: vec![Vec::new(); dates],
        };
        let mut fits = Fits::new(series.nodes.len(), dates);
        let mut solver = ArcSolver::new(stack.simd, acquisitions);
        let samples = |node| series.of(node);
        solver.unwrap(&tried, samples, |ends, arc| {
            if arc.has_vote {
                fits.add(ends, &arc);
            }
        });
        network.samples = Array2::from_shape_fn((dates, series.nodes.len()), |(date, node)| {
            series.of(node as u32)[date]
        });
        network.drop_bad_dates(&tried, &fits);
        let layers = network.assign_roles(&selection, &fits);

        drop(fits);

        // Bad dates would pass for jumps, so the arcs that count are unwrapped without them.
        series.samples.iter_mut().zip(network.samples.t()).for_each(|(own, &kept)| *own = kept);
        tried.retain(|ends| {
            ends.iter().all(|&end| series.of(end).iter().any(|&sample| sample != BAD_DATE))
        });
        network.cycles.iter_mut().for_each(|cycles| cycles.reserve_exact(tried.len()));
        network.jumps.iter_mut().for_each(|jumps| jumps.reserve_exact(tried.len()));
        let samples = |node| series.of(node);
        solver.unwrap(&tried, samples, |ends, arc| {
            if arc.is_informative() {
                network.add(ends, &arc);
            }
        });
        network.arcs.sort_by_key(|arc| std::cmp::Reverse(arc.weight.to_bits()));
        (network, layers)
    }

    /// Counts, for each of the `gap_pairs`, the points whose bad dates it would cross.
    pub fn count_uses(&self, gap_pairs: &GapPairs) -> Vec<u64> {
        let mut uses = vec![0; gap_pairs.candidates().len()];
        let nodes = self.nodes.iter().zip(self.samples.columns());
        for (_, samples) in nodes.filter(|(node, _)| node.is_point) {
            let groups = samples.map(|&sample| u16::from(sample != BAD_DATE)).to_vec();
            gap_pairs.add_uses(&groups, &mut uses);
        }
        uses
    }

    /// Returns the row and column in the block of each pixel that has been tried as a point.
    pub fn points(&self) -> Vec<(usize, usize)> {
        self.nodes.iter().filter(|node| node.is_point).map(|node| node.pixel).collect()
    }

    pub(super) fn are_anchors(&self, ends: [u32; 2]) -> bool {
        ends.iter().all(|&end| !self.nodes[end as usize].is_point)
    }

    fn add(&mut self, ends: [u32; 2], arc: &UnwrappedArc) {
        let pixels = ends.map(|end| self.nodes[end as usize].pixel);
        let [one, other] = ends.map(|end| self.reliabilities[end as usize]);
        let weight = weight_of(arc.coherence, pixels, one * other);
        let index = self.arcs.len() as u32;
        self.arcs.push(NetworkArc { ends, weight, has_vote: arc.has_vote, index });
        let dates = arc.dates(self.are_anchors(ends));
        for ((cycles, jumps), date) in self.cycles.iter_mut().zip(&mut self.jumps).zip(dates) {
            cycles.push(date.cycles);
            jumps.push(date.jump);
        }
    }

    /// Marks the dates on which a point's arcs, or those around it, do not fit.
    fn drop_bad_dates(&mut self, arcs: &[[u32; 2]], fits: &Fits) {
        for (date, mut samples) in self.samples.outer_iter_mut().enumerate() {
            let own = Vec::from_iter(fits.sums.column(date).iter().map(|sums| sums.map(i64::from)));
            let spread = |sums: &[[i64; 2]]| {
                let mut around = sums.to_vec();
                for (to, from) in arcs.iter().flat_map(|&[one, other]| [(one, other), (other, one)])
                {
                    let (to, from) = (&mut around[to as usize], sums[from as usize]);
                    *to = [to[0] + from[0], to[1] + from[1]];
                }
                around
            };
            let near = spread(&own);
            let wide = spread(&near);
            let is_under = |[sum, count]: [i64; 2], least: f32| {
                sum as f32 <= least * Fits::SCALE * count as f32
            };
            let nodes = samples.iter_mut().enumerate();
            for (node, sample) in nodes.filter(|(node, _)| self.nodes[*node].is_point) {
                // Every series counts from the first date, so a point keeps that unless its neighbours lose it too.
                let least_own = if date == 0 { -1.0 } else { MIN_OWN_FIT };
                if is_under(own[node], least_own)
                    || is_under(near[node], MIN_NEAR_FIT)
                    || is_under(wide[node], MIN_WIDE_FIT)
                {
                    *sample = BAD_DATE;
                }
            }
        }
    }

    /// Keeps the points that are coherent and gain dates over linking, and returns each pixel's
    /// role. The other points lose all their dates.
    fn assign_roles(&mut self, selection: &Selection, fits: &Fits) -> PixelLayers {
        let dates = selection.stack.dates();
        let mut temporal_coherence = selection.stats.map(|stats| stats.temporal_coherence);
        let mut roles = Array2::from_shape_fn(selection.stats.dim(), |pixel| {
            let is_noise = selection.stats[pixel].keeps_own_phase && !selection.is_dense(pixel);
            (match () {
                () if selection.stack.dispersion[pixel].is_nan() => Role::NoData,
                () if is_noise && dates >= DATES_TO_REJECT => Role::Rejected,
                () => Role::Dense,
            }) as u8
        });
        for (number, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.is_point) {
            let mut samples = self.samples.column_mut(number);
            let [steadiness, coherence] = fits.best[number];
            let stats = selection.stats[node.pixel];
            // Under snow, some pixels' own phases fit by chance.
            let gains_dates = || {
                let linked = selection.stack.linked_series(node.pixel, stats.group);
                let lacking =
                    linked.zip(fits.sums.row(number)).filter(|(sample, _)| *sample == BAD_DATE);
                let mean_fit = |&[sum, count]: &[i16; 2]| f32::from(sum) / f32::from(count.max(1));
                let fit: f32 = lacking.map(|(_, sums)| mean_fit(sums)).sum();
                fit / Fits::SCALE > MIN_GAIN * ((dates - stats.dates) as f32).sqrt()
            };
            let is_needed =
                stats.keeps_own_phase || !selection.is_dense(node.pixel) || gains_dates();
            if steadiness >= POINT_COHERENCE && is_needed {
                (roles[node.pixel], temporal_coherence[node.pixel]) =
                    (Role::Point as u8, coherence);
            } else {
                samples.fill(BAD_DATE);
            }
        }
        temporal_coherence.zip_mut_with(&roles, |coherence, &role| {
            *coherence = if role == Role::NoData as u8 { f32::NAN } else { coherence.min(1.0) }
        });
        PixelLayers { roles, temporal_coherence }
    }
}

/// Lists the arcs from each point to the points and anchors around it, and among the anchors.
fn list_arcs(selection: &Selection, points: &[Pixel], series: &mut NodeSeries) -> Vec<[u32; 2]> {
    let sites = NearestPixels::new(selection.stack.rect.shape(), points.iter().copied());
    let search = Search { count: 8, nearest: 1, furthest: MAX_ARC_LENGTH };
    let mut arcs = Vec::new();
    let kinds = [(true, points, &sites), (false, &selection.anchors, &selection.anchor_sites)];
    for (is_point, pixels, sites) in kinds {
        for &pixel in pixels {
            let mut number = |node| series.number(node, selection.stack, &selection.stats);
            let own = number(Node { is_point, pixel });
            let anchors = if is_point { selection.anchors_for(pixel, 4) } else { Vec::new() };
            let others =
                sites.around(pixel, search).map(|pixel| Node { is_point, pixel }).chain(anchors);
            arcs.extend(others.map(number).map(|other| [own.min(other), own.max(other)]));
        }
    }
    arcs.sort_unstable();
    arcs.dedup();
    arcs
}

/// The fit of each node's arcs to their models.
struct Fits {
    /// The highest steadiness and coherence among each node's arcs.
    best: Vec<[f32; 2]>,
    /// The sum of the residuals' cosines times [`Fits::SCALE`], and their number, by (node, date).
    sums: Array2<[i16; 2]>,
}

impl Fits {
    const SCALE: f32 = 64.0;

    fn new(nodes: usize, dates: usize) -> Self {
        Self { best: vec![[0.0; 2]; nodes], sums: Array2::from_elem((nodes, dates), [0; 2]) }
    }

    fn add(&mut self, ends: [u32; 2], arc: &UnwrappedArc) {
        for node in ends.map(|end| end as usize) {
            let [steadiness, coherence] = self.best[node];
            self.best[node] = [steadiness.max(arc.steadiness), coherence.max(arc.coherence)];
            for ([sum, count], date) in self.sums.row_mut(node).into_iter().zip(arc.dates(false)) {
                if let Some(fit) = date.fit {
                    (*sum, *count) =
                        (sum.saturating_add((fit * Self::SCALE) as i16), count.saturating_add(1));
                }
            }
        }
    }
}

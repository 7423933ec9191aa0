//! One block's nodes and arcs, unwrapped in time.

use ndarray::{Array2, Zip};
use swathflow_geometry::Rect;

use super::acquisitions::Acquisitions;
use super::arcs::{ArcSolver, UnwrappedArc};
use super::selection::{LEAST_GAIN, Node, NodeSeries, POINT_COHERENCE, Selection};
use super::sites::{Pixel, Search, Sites, squared_distance};
use super::stack::BlockStack;
use super::{BAD_DATE, LONGEST_ARC, Sample};
use crate::groups::GapPairs;
use crate::stack::Class;

/// A point loses a date on which the mean cosine of its arcs is under the first of these. Under snow it is near 0
/// for its neighbours' arcs and theirs too, where even a stormy date leaves more.
const LEAST_OWN_FIT: f32 = -0.6;
const LEAST_NEAR_FIT: f32 = 0.16;
const LEAST_WIDE_FIT: f32 = 0.18;

/// From so many dates on, arcs find every steady point, and other pixels' own phases are noise.
const DATES_TO_REJECT: usize = 20;

/// Where a pixel's phase comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    /// It has no data.
    NoData = 0,
    /// From the unwrapped pairs.
    Dense = 1,
    /// From the network.
    Point = 2,
    /// From nowhere: it has only its own phase, and that is noise.
    Rejected = 3,
}

/// What the network says of each pixel of a block.
#[derive(Clone, Debug)]
pub struct PixelLayers {
    /// Its [`Role`].
    pub roles: Array2<u8>,
    /// For a point, the coherence of its best arc. Else that of linking over its good dates, or NaN without data.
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
pub(super) struct Arc {
    pub ends: [u32; 2],
    pub weight: f32,
    pub has_vote: bool,
    /// Its place in the lists by date.
    pub place: u32,
}

/// Returns the weight of an arc's votes. Short arcs count most, since a long one may alias and still look coherent.
pub(super) fn weight_of(coherence: f32, ends: [Pixel; 2], reliability: f32) -> f32 {
    let (square, length) =
        (coherence * coherence, (squared_distance(ends[0], ends[1]).max(1) as f32).sqrt());
    (reliability * (square / (1.01 - square) / 4.0).min(1.0) / (length * length.sqrt())).max(0.005)
}

/// The nodes and arcs of one block, ready to [solve its pairs](Self::solve_pair).
pub struct BlockNetwork {
    pub(super) rect: Rect,
    pub(super) nodes: Vec<Node>,
    /// For each node, from 0 to 1. An anchor in poor ground may itself have slipped, and must not take points along.
    pub(super) reliabilities: Vec<f32>,
    /// By date and then node.
    pub(super) samples: Array2<Sample>,
    /// The heaviest first.
    pub(super) arcs: Vec<Arc>,
    /// By date and then arc: its [`cycles`](super::arcs::ArcDate::cycles) and its [`jump`](super::arcs::ArcDate::jump).
    pub(super) cycles: Vec<Vec<i8>>,
    pub(super) jumps: Vec<Vec<u8>>,
}

impl BlockNetwork {
    /// Chooses the points of a complete `stack`, and unwraps the arcs around them.
    pub fn new(stack: &BlockStack, acquisitions: &Acquisitions) -> (Self, PixelLayers) {
        let (selection, dates) = (Selection::new(stack), stack.dates());
        let mut series = NodeSeries::new(stack);
        let mut tried = match acquisitions.least_to_vouch() <= 1.0 {
            true => list_arcs(&selection, &selection.points(acquisitions), &mut series),
            false => Vec::new(),
        };
        let reliability = |node: &Node| {
            let ground = selection.ground[node.pixel];
            if node.is_point {
                1.0
            } else {
                (ground.temporal_coherence * ground.dates as f32 / dates as f32).powi(4)
            }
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
        let (mut fits, mut solver) =
            (Fits::new(series.nodes.len(), dates), ArcSolver::new(stack.simd, acquisitions));
        solver.unwrap(
            &tried,
            |ends| ends.map(|end| series.of(end)),
            |&ends, arc| {
                if arc.has_vote {
                    fits.add(ends, &arc);
                }
            },
        );
        network.samples = Array2::from_shape_fn((dates, series.nodes.len()), |(date, node)| {
            series.of(node as u32)[date]
        });
        network.drop_bad_dates(&tried, &fits);
        let layers = network.assign_roles(&selection, &fits);

        drop(fits);

        // Bad dates would pass for jumps, so the arcs that count are unwrapped without them.
        series.samples.iter_mut().zip(network.samples.t()).for_each(|(own, &kept)| *own = kept);
        tried
            .retain(|ends| ends.iter().all(|&end| series.of(end).iter().any(|&it| it != BAD_DATE)));
        network.cycles.iter_mut().for_each(|cycles| cycles.reserve_exact(tried.len()));
        network.jumps.iter_mut().for_each(|jumps| jumps.reserve_exact(tried.len()));
        solver.unwrap(
            &tried,
            |ends| ends.map(|end| series.of(end)),
            |&ends, arc| {
                if arc.is_witness() {
                    network.add(ends, &arc);
                }
            },
        );
        network.arcs.sort_by_key(|arc| std::cmp::Reverse(arc.weight.to_bits()));
        (network, layers)
    }

    /// Counts, for each of the `gap_pairs`, the points whose bad dates it would cross.
    pub fn count_uses(&self, gap_pairs: &GapPairs) -> Vec<u64> {
        let mut uses = vec![0; gap_pairs.candidates().len()];
        for (_, samples) in self.nodes.iter().zip(self.samples.columns()).filter(|it| it.0.is_point)
        {
            let groups =
                Vec::from_iter(samples.iter().map(|&sample| u16::from(sample != BAD_DATE)));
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
        let weight = weight_of(
            arc.coherence,
            ends.map(|end| self.nodes[end as usize].pixel),
            self.reliabilities[ends[0] as usize] * self.reliabilities[ends[1] as usize],
        );
        self.arcs.push(Arc { ends, weight, has_vote: arc.has_vote, place: self.arcs.len() as u32 });
        let dates = arc.dates(self.are_anchors(ends));
        for ((cycles, jumps), date) in self.cycles.iter_mut().zip(&mut self.jumps).zip(dates) {
            cycles.push(date.cycles);
            jumps.push(date.jump);
        }
    }

    fn drop_bad_dates(&mut self, arcs: &[[u32; 2]], fits: &Fits) {
        for (date, mut samples) in self.samples.outer_iter_mut().enumerate() {
            let own = Vec::from_iter(fits.sums.column(date).iter().map(|it| it.map(i64::from)));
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
            for (node, sample) in
                samples.iter_mut().enumerate().filter(|it| self.nodes[it.0].is_point)
            {
                // Every series counts from the first date, so a point keeps that unless its neighbours lose it too.
                let least_own = if date == 0 { -1.0 } else { LEAST_OWN_FIT };
                if is_under(own[node], least_own)
                    || is_under(near[node], LEAST_NEAR_FIT)
                    || is_under(wide[node], LEAST_WIDE_FIT)
                {
                    *sample = BAD_DATE;
                }
            }
        }
    }

    /// Keeps as points those that are coherent, and that gain dates over linking. The rest lose all dates.
    fn assign_roles(&mut self, selection: &Selection, fits: &Fits) -> PixelLayers {
        let dates = selection.stack.dates();
        let mut temporal_coherence = selection.ground.map(|ground| ground.temporal_coherence);
        let mut roles = Array2::from_shape_fn(selection.ground.dim(), |pixel| {
            let is_noise = selection.ground[pixel].keeps_own_phase && !selection.is_dense(pixel);
            (match () {
                () if selection.stack.dispersion[pixel].is_nan() => Role::NoData,
                () if is_noise && dates >= DATES_TO_REJECT => Role::Rejected,
                () => Role::Dense,
            }) as u8
        });
        for (number, node) in self.nodes.iter().enumerate().filter(|it| it.1.is_point) {
            let mut samples = self.samples.column_mut(number);
            let ([steadiness, coherence], ground) =
                (fits.best[number], selection.ground[node.pixel]);
            // Under snow, some pixels' own phases fit by chance.
            let gains_dates = || {
                let linked = selection.stack.linked_series(node.pixel, ground.group);
                let lacking = linked.zip(fits.sums.row(number)).filter(|it| it.0 == BAD_DATE);
                let fit: f32 = lacking
                    .map(|(_, &[sum, count])| f32::from(sum) / f32::from(count.max(1)))
                    .sum();
                fit / Fits::SCALE > LEAST_GAIN * ((dates - ground.dates) as f32).sqrt()
            };
            let is_needed =
                ground.keeps_own_phase || !selection.is_dense(node.pixel) || gains_dates();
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
    let sites = Sites::new(selection.stack.rect.shape(), points.iter().copied());
    let search = Search { count: 8, nearest: 1, furthest: LONGEST_ARC };
    let mut arcs = Vec::new();
    for (is_point, pixels, sites) in
        [(true, points, &sites), (false, &selection.anchors, &selection.anchor_sites)]
    {
        for &pixel in pixels {
            let mut number = |node| series.number(node, selection.stack, &selection.ground);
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

/// How well each node's arcs fit.
struct Fits {
    /// The greatest steadiness and coherence of its arcs.
    best: Vec<[f32; 2]>,
    /// By node and then date: the sum of the cosines times [`Fits::SCALE`], and their number.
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

//! Follows the traces of ruptures, and finds the strips across which regions must not merge.
//!
//! A step shows a rupture's throw (the offset across it) only modulo whole cycles, so no vote across it counts. Where
//! the throw is near whole cycles the trace is invisible, and is continued between the ends that face each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swathflow_geometry::Shape;

use super::strip::{Strip, Vector, length, vector};
use crate::disjoint_sets::DisjointSets;

/// The least step of a rupture, in radians. A smaller one is unwrapped as it is, unless it continues a rupture.
const RUPTURE_STEP: f32 = 1.15;
/// Points within this many pixels are on one trace if they lie along each other's strike.
const LINK: f32 = 13.0;
/// The fewest points that show a trace.
const LEAST_POINTS: usize = 3;

/// A place where the phase steps along a line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct TracePoint {
    /// The row and column in the image.
    pub place: [f32; 2],
    /// The line's direction, of unit length and either sign.
    pub strike: [f32; 2],
    /// The step's size in radians, up to pi.
    pub step: f32,
    /// The mean size of the steps along the line.
    pub size: f32,
    /// The mean size of the steps beside the line.
    pub noise: f32,
}

/// An end of the visible part of a trace.
#[derive(Clone, Copy)]
struct End {
    place: Vector,
    /// The unit vector that points away from the trace.
    direction: Vector,
    trace: usize,
    is_continued: bool,
}

impl End {
    fn ray(&self, length: f32) -> Strip {
        Strip::ray(self.place, self.direction, length)
    }

    /// Returns the strip to `other`, if the two face each other.
    fn strip_to(&self, other: &Self) -> Option<Strip> {
        let gap = other.place - self.place;
        let bends = [gap * self.direction.conj(), -gap * other.direction.conj()];
        let is_ahead = |bend: &Vector| bend.re > 0.0 && bend.im.abs() <= 3.0 + 0.5 * bend.re;
        // An arc that leaves its chord at an angle strays from it by half as much.
        let flare = 0.06 + 0.5 * bends[0].im.abs().max(bends[1].im.abs()) / length(gap);
        bends.iter().all(is_ahead).then(|| Strip::between(self.place, other.place, flare))
    }
}

/// A line of points without a gap.
struct Trace {
    places: Vec<Vector>,
    strips: Vec<Strip>,
    /// The distance between its ends.
    extent: f32,
    is_rupture: bool,
}

/// The traces in an image, or in a window of one.
pub(super) struct Traces {
    traces: Vec<Trace>,
    ends: Vec<End>,
    /// The traces that continue each other.
    ruptures: DisjointSets,
    /// The stretches that do not show.
    hidden: Vec<Strip>,
}

/// Lists, for each point, the others on its trace within [`LINK`].
fn link(points: &[TracePoint]) -> Vec<Vec<usize>> {
    let cell = |point: &TracePoint| point.place.map(|at| (at / LINK) as i32);
    let mut cells = BTreeMap::<_, Vec<usize>>::new();
    for (at, point) in points.iter().enumerate() {
        cells.entry(cell(point)).or_default().push(at);
    }
    let near = |point: &TracePoint| {
        let ([row, col], cells) = (cell(point), &cells);
        let near =
            (row - 1..=row + 1).flat_map(move |row| cells.range([row, col - 1]..=[row, col + 1]));
        near.flat_map(|(_, members)| members).copied()
    };
    // A line that only crosses a trace has part of its steps, and would be a false branch.
    let is_crossing = Vec::from_iter(points.iter().map(|point| {
        near(point).map(|other| &points[other]).any(|other| {
            let turn = vector(other.strike) * vector(point.strike).conj();
            let gap = vector(other.place) - vector(point.place);
            other.size > point.size && turn.im.abs() > 0.35 && length(gap) <= 8.0
        })
    }));
    let linked = |(at, point): (usize, &TracePoint)| {
        let is_linked = |&other: &usize| {
            let gap = vector(points[other].place) - vector(point.place);
            let is_along = |point: &TracePoint| {
                let own = gap * vector(point.strike).conj();
                own.im.abs() <= 1.5 + 0.4 * own.re.abs()
            };
            other != at && length(gap) <= LINK && is_along(point) && is_along(&points[other])
        };
        let along = near(point).filter(|&other| !is_crossing[at] && !is_crossing[other]);
        along.filter(is_linked).collect()
    };
    points.iter().enumerate().map(linked).collect()
}

impl Traces {
    /// Links `points` into traces, and continues ruptures across gaps of up to three times what shows.
    pub fn follow(points: &[TracePoint]) -> Self {
        let links = link(points);
        let mut sets = DisjointSets::new(points.len());
        for (at, others) in links.iter().enumerate() {
            others.iter().for_each(|&other| sets.join(at as u32, other as u32));
        }
        let mut members = sets.groups();
        members.retain(|members| members.len() >= LEAST_POINTS);
        let ruptures = DisjointSets::new(members.len());
        let mut found = Self { traces: Vec::new(), ends: Vec::new(), ruptures, hidden: Vec::new() };
        members.iter().for_each(|members| found.add(points, &links, members));
        let is_short = |one: &Trace, other: &Trace, gap: f32| {
            // A trace of small steps may be noise, and is reached from less far.
            let (sum, least) = (one.extent + other.extent, one.extent.min(other.extent));
            gap <= 3.0 * if other.is_rupture { sum } else { least }
        };
        while found.continue_ends(|_| true, is_short) {}
        found
    }

    fn add(&mut self, points: &[TracePoint], links: &[Vec<usize>], members: &[usize]) {
        let place = |at: usize| vector(points[at].place);
        let is_large = |&at: &usize| {
            let excess = |at: usize| points[at].step - RUPTURE_STEP - 0.8 * points[at].noise;
            links[at].len() >= LEAST_POINTS
                && links[at].iter().fold(excess(at), |sum, &other| sum + excess(other)) > 0.0
        };
        let mut strips = Vec::new();
        for &at in members {
            let later = links[at].iter().filter(|&&other| other > at);
            strips.extend(later.map(|&other| Strip::between(place(at), place(other), 0.0)));
        }
        let places = Vec::from_iter(members.iter().map(|&at| place(at)));
        let farthest = |from: Vector| {
            let distance = |place: &Vector| (place - from).norm_sqr();
            let by_distance =
                |one: &Vector, other: &Vector| distance(one).total_cmp(&distance(other));
            places.iter().copied().max_by(by_distance).unwrap_or(from)
        };
        let first = farthest(places[0]);
        let last = farthest(first);
        for end in [first, last] {
            // One point's strike is coarse, so the last stretch of the trace gives the direction.
            let near =
                || places.iter().map(|place| end - place).filter(|&gap| length(gap) <= 4.0 * LINK);
            let behind = near().sum::<Vector>() / near().count() as f32;
            let doubled: Vector = near().map(|gap| (gap - behind) * (gap - behind)).sum();
            // Halving the angle of the mean square gives the axis that fits best.
            let axis = behind * length(doubled) + doubled * behind.conj();
            let direction = if axis == Vector::ZERO { Vector::ONE } else { axis / length(axis) };
            let trace = self.traces.len();
            self.ends.push(End { place: end, direction, trace, is_continued: false });
        }
        // Along a long edge with a smaller step, noise lifts a few points over the limit.
        let is_rupture = 6 * members.iter().filter(|at| is_large(at)).count() >= members.len();
        self.traces.push(Trace { places, strips, extent: length(last - first), is_rupture });
    }

    /// Continues each free end of the `chosen` ruptures to the nearest end that faces it and `is_allowed`,
    /// whose trace becomes a rupture too. Tells whether any was continued.
    fn continue_ends(
        &mut self,
        chosen: impl Fn(usize) -> bool,
        is_allowed: impl Fn(&Trace, &Trace, f32) -> bool,
    ) -> bool {
        let before = self.hidden.len();
        for at in 0..self.ends.len() {
            let (end, own) = (self.ends[at], &self.traces[self.ends[at].trace]);
            if end.is_continued || !own.is_rupture || !chosen(end.trace) {
                continue;
            }
            let others = self.ends.iter().enumerate().filter(|(_, other)| other.trace != end.trace);
            let strips = others.filter_map(|(to, other)| {
                let strip = end.strip_to(other)?;
                is_allowed(own, &self.traces[other.trace], strip.length).then_some((to, strip))
            });
            let shortest = strips.min_by(|one, other| one.1.length.total_cmp(&other.1.length));
            if let Some((to, strip)) = shortest {
                (self.ends[at].is_continued, self.ends[to].is_continued) = (true, true);
                self.traces[self.ends[to].trace].is_rupture = true;
                self.ruptures.join(end.trace as u32, self.ends[to].trace as u32);
                self.hidden.push(strip);
            }
        }
        self.hidden.len() > before
    }

    /// Tells whether any trace is a rupture's.
    pub fn has_rupture(&self) -> bool {
        self.traces.iter().any(|trace| trace.is_rupture)
    }

    /// Returns the ground along the ruptures, whether they show there or not.
    pub fn strips(&self) -> impl Iterator<Item = Strip> {
        let ruptures = self.traces.iter().filter(|trace| trace.is_rupture);
        ruptures.flat_map(|trace| &trace.strips).chain(&self.hidden).copied()
    }

    /// Returns the ground just beyond each end of a rupture, where its step fades.
    pub fn tips(&self) -> impl Iterator<Item = Strip> {
        let ends = self.ends.iter().filter(|end| self.traces[end.trace].is_rupture);
        ends.map(|end| end.ray((0.1 * self.traces[end.trace].extent).clamp(LINK, 4.0 * LINK)))
    }

    /// Returns each trace's rupture, as the number of its first trace.
    fn roots(&mut self) -> Vec<usize> {
        (0..self.traces.len() as u32).map(|trace| self.ruptures.root(trace) as usize).collect()
    }

    /// Continues the ruptures that stop showing a little short of the edge of an image of `size`.
    ///
    /// One that leaves the image at its other end has only this way around it, which nothing checks. It is
    /// continued from further off.
    pub fn continue_to_near_edges(&mut self, size: Shape) {
        let leaves = |end: &End, reach: f32| {
            let far = end.place + end.direction * reach;
            !(0.0..size.rows as f32).contains(&far.re) || !(0.0..size.cols as f32).contains(&far.im)
        };
        let roots = self.roots();
        let (mut extents, mut shares) = (vec![0.0; roots.len()], vec![0.3; roots.len()]);
        let mut firsts = vec![None; roots.len()];
        for end in self.ends.iter().filter(|end| !end.is_continued) {
            let root = roots[end.trace];
            let first = *firsts[root].get_or_insert(end.place);
            extents[root] = length(end.place - first).max(extents[root]);
            if leaves(end, 2.0 * LINK) {
                shares[root] = 1.5;
            }
        }
        for end in &mut self.ends {
            let reach = shares[roots[end.trace]] * extents[roots[end.trace]];
            if self.traces[end.trace].is_rupture && !end.is_continued && leaves(end, reach) {
                end.is_continued = true;
                self.hidden.push(end.ray(reach));
            }
        }
    }

    /// Continues the ruptures for which `goes_on` holds, given their points as rows and columns: to another
    /// rupture at any distance or, if none faces one, to the edge of an image of `size`. Tells whether any was continued.
    pub fn continue_further(
        &mut self,
        size: Shape,
        goes_on: impl Fn(&[(usize, usize)]) -> bool,
    ) -> bool {
        let (roots, mut pixels) = (self.roots(), vec![Vec::new(); self.traces.len()]);
        for (trace, &root) in self.traces.iter().zip(&roots).filter(|(trace, _)| trace.is_rupture) {
            pixels[root]
                .extend(trace.places.iter().map(|place| (place.re as usize, place.im as usize)));
        }
        let chosen =
            Vec::from_iter(pixels.iter().map(|pixels| !pixels.is_empty() && goes_on(pixels)));
        if self.continue_ends(|trace| chosen[roots[trace]], |_, other, _| other.is_rupture) {
            return true;
        }
        let before = self.hidden.len();
        for end in self.ends.iter_mut().filter(|end| !end.is_continued && chosen[roots[end.trace]])
        {
            end.is_continued = true;
            self.hidden.push(end.ray((size.rows + size.cols) as f32));
        }
        self.hidden.len() > before
    }
}

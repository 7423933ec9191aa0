//! Sums up a map of [`Events`](super::Events): the terms that much ground lacks, and the patches whose newest dates depart.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::MissingTerm;
use crate::disjoint_sets::DisjointSets;

/// The most cells along an edge of the image, and the fewest pixels along an edge of a cell.
const MOST_CELLS: usize = 512;
const LEAST_EDGE: usize = 4;
/// The fewest departing pixels that make a patch.
const LEAST_PIXELS: u64 = 9;
/// The most patches that are named.
const MOST_PATCHES: usize = 5;

#[derive(Clone, Copy, Default)]
struct Cell {
    known: u32,
    departing: u32,
    sum: f64,
    /// The largest departure and its pixel.
    largest: (f32, (usize, usize)),
}

/// A survey of the events of an image, window by window.
pub struct EventSurvey {
    edge: usize,
    cells: Array2<Cell>,
    terms: [u64; 1 + MissingTerm::ALL.len()],
    steps: BTreeMap<u32, u64>,
}

/// Connected ground on which most pixels' newest dates have left their model in one direction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// The row and column of the largest departure in its most affected part.
    pub pixel: (usize, usize),
    /// The number of its departing pixels.
    pub pixels: u64,
    /// Their mean departure, in the unit of the series.
    pub mean: f64,
}

/// The outcome of an [`EventSurvey`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The share of the examined pixels that has each of [`MissingTerm::ALL`].
    pub shares: [f64; MissingTerm::ALL.len()],
    /// The commonest dates of steps, each with its share of the examined pixels.
    pub steps: Vec<(u32, f64)>,
    /// The largest departures, in falling order of their pixels.
    pub departures: Vec<Departure>,
}

impl EventSurvey {
    /// Starts the survey of an image of this `size`.
    pub fn new(size: Shape) -> Self {
        let edge = size.rows.max(size.cols).div_ceil(MOST_CELLS).max(LEAST_EDGE);
        let cells = Array2::default((size.rows.div_ceil(edge), size.cols.div_ceil(edge)));
        Self { edge, cells, terms: Default::default(), steps: BTreeMap::new() }
    }

    /// Adds the window `rect`. `step_dates` may be numbered in any way, with 0 for none.
    pub fn add(
        &mut self,
        rect: Rect,
        terms: ArrayView2<u8>,
        departures: ArrayView2<f32>,
        step_dates: Option<ArrayView2<u32>>,
    ) {
        terms.iter().for_each(|&term| self.terms[usize::from(term)] += 1);
        for &date in step_dates.iter().flatten().filter(|&&date| date > 0) {
            *self.steps.entry(date).or_default() += 1;
        }
        for (row, departures) in rect.rows().zip(departures.rows()) {
            for (col, &departure) in rect.cols().zip(departures).filter(|(_, it)| !it.is_nan()) {
                let cell = &mut self.cells[(row / self.edge, col / self.edge)];
                cell.known += 1;
                cell.departing += u32::from(departure != 0.0);
                cell.sum += f64::from(departure);
                if departure.abs() > cell.largest.0 {
                    cell.largest = (departure.abs(), (row, col));
                }
            }
        }
    }

    /// Joins the cells into patches.
    pub fn finish(self) -> Findings {
        let examined = self.terms[1..].iter().sum::<u64>().max(1) as f64;
        let mut steps = Vec::from_iter(
            self.steps.iter().map(|(&date, &pixels)| (date, pixels as f64 / examined)),
        );
        steps.sort_by(|one, other| other.1.total_cmp(&one.1));
        steps.truncate(MOST_PATCHES);
        let shares = MissingTerm::ALL.map(|term| self.terms[term as usize] as f64 / examined);
        Findings { shares, steps, departures: self.departures() }
    }

    fn departures(&self) -> Vec<Departure> {
        let direction = |cell: &Cell| (2 * cell.departing > cell.known).then_some(cell.sum > 0.0);
        let cells =
            Vec::from_iter(self.cells.indexed_iter().filter(|(_, cell)| direction(cell).is_some()));
        let mut sets = DisjointSets::new(cells.len());
        for (at, &((row, col), cell)) in cells.iter().enumerate() {
            for next in [
                (row, col + 1),
                (row + 1, col.saturating_sub(1)),
                (row + 1, col),
                (row + 1, col + 1),
            ] {
                let found = cells.binary_search_by_key(&next, |it| it.0).ok();
                let alike = found.filter(|&other| direction(cells[other].1) == direction(cell));
                alike.into_iter().for_each(|other| sets.join(at as u32, other as u32));
            }
        }
        let patch = |members: Vec<usize>| {
            let own = || members.iter().map(|&at| cells[at].1);
            let pixels = own().map(|cell| u64::from(cell.departing)).sum();
            let worst = own().max_by(|one, other| one.sum.abs().total_cmp(&other.sum.abs()))?;
            let mean = own().map(|cell| cell.sum).sum::<f64>() / pixels as f64;
            (pixels >= LEAST_PIXELS).then_some(Departure { pixel: worst.largest.1, pixels, mean })
        };
        let mut patches = Vec::from_iter(sets.groups().into_iter().filter_map(patch));
        patches.sort_by_key(|patch| std::cmp::Reverse(patch.pixels));
        patches.truncate(MOST_PATCHES);
        patches
    }
}

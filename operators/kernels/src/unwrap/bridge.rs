//! Guesses the offsets between components, from the phase on either side of the gaps between them.

use std::collections::{BTreeMap, VecDeque};
use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::votes::{Regions, Rounds, Vote};

/// One pixel that stands for a component within one cell of a coarse grid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ComponentSample {
    /// The cell's place, row by row.
    pub cell: u32,
    /// The component.
    pub component: u32,
    /// The unwrapped phase.
    pub phase: f32,
}

/// The cycles that each component of `samples` must rise by to continue the component `reference`, the
/// narrowest gaps counting most. `cells` is the grid's size.
pub fn bridge(samples: &[ComponentSample], cells: Shape, reference: u32) -> BTreeMap<u32, i32> {
    let mut numbers = BTreeMap::from([(reference, 0)]);
    for sample in samples {
        let next = numbers.len() as u32;
        numbers.entry(sample.component).or_insert(next);
    }
    let vote = |one: &ComponentSample, other: &ComponentSample, gap: u32| Vote {
        from: numbers[&one.component],
        to: numbers[&other.component],
        cycles: ((one.phase - other.phase) / TAU).round() as i32,
        weight: 1.0 / (1.0 + gap as f32).powi(3),
    };
    // Every cell learns its nearest sample, and votes are cast where two samples' ground meets.
    let mut nearest = vec![None; cells.area()];
    let mut queue = VecDeque::new();
    let mut votes = Vec::new();
    for sample in samples {
        match nearest[sample.cell as usize] {
            Some((first, _)) => votes.push(vote(first, sample, 0)),
            None => {
                nearest[sample.cell as usize] = Some((sample, 0));
                queue.push_back((sample.cell as usize, sample, 0));
            }
        }
    }
    while let Some((cell, sample, distance)) = queue.pop_front() {
        let around = Rect::pixel(cell / cells.cols, cell % cells.cols).grow(Shape::square(1));
        for next in around.clip(cells).positions().map(|(row, col)| row * cells.cols + col) {
            match nearest[next] {
                Some((other, beyond)) if other.component != sample.component => {
                    votes.push(vote(sample, other, distance + beyond + 1))
                }
                Some(_) => {}
                None => {
                    nearest[next] = Some((sample, distance + 1));
                    queue.push_back((next, sample, distance + 1));
                }
            }
        }
    }
    let mut regions = Regions::new(vec![1; numbers.len()]);
    regions.merge(&mut votes, Rounds::TO_THE_END);
    let (root, level) = regions.find(0);
    let places = numbers.into_iter().map(|(component, number)| (component, regions.find(number)));
    places
        .filter(|(_, place)| place.0 == root)
        .map(|(component, (_, offset))| (component, offset - level))
        .collect()
}

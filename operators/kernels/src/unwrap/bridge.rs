//! Bridging: estimates the cycle offsets between connected components from the phase on both sides of their gaps.

use std::collections::{BTreeMap, VecDeque};
use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::votes::{Regions, Rounds, Vote};

/// The pixel that represents one connected component within one cell of a coarse grid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ComponentSample {
    /// The cell's index, counting row by row.
    pub cell: u32,
    /// The pixel's connected component.
    pub component: u32,
    /// The pixel's unwrapped phase, in radians.
    pub phase: f32,
}

/// Returns the whole cycles to add to each component so that its phase continues that of the component `reference`.
///
/// `cells` is the size of the coarse grid. The narrowest gaps count most. The result is wrong wherever the true phase
/// changes by over half a cycle across a gap.
///
/// # Panics
///
/// Panics if a sample's cell lies outside `cells`.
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
    // A breadth-first search gives each cell its nearest sample. Votes are cast where two components' cells meet.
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
    let connected = places.filter(|(_, place)| place.0 == root);
    connected.map(|(component, (_, offset))| (component, offset - level)).collect()
}

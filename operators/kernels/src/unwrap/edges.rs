//! The vote of each edge between two pixels.

use std::f32::consts::TAU;

use swathflow_geometry::{Rect, Shape};

use super::filter::Filtered;
use super::plane::{Plane, Step, WIDE, clamp, fill, ramp};
use super::votes::Vote;
use crate::angle::{angle, nearest};

/// Cracks are mapped in square cells of this edge.
pub(super) const CELL: usize = 16;

#[derive(Default)]
pub(super) struct Edges {
    /// To the right and down: what the far pixel's filtered phase must rise by.
    pub cycles: [Plane; 2],
    /// The weights of those votes.
    pub weights: [Plane; 2],
    /// For each cell, whether there is a crack near it.
    near_crack: Vec<bool>,
    around: Plane,
    firmness: Plane,
}

impl Edges {
    #[inline(always)]
    pub fn of(&mut self, filtered: &Filtered) {
        let shape @ Shape { rows, cols } = filtered.quality.shape;
        for plane in self
            .cycles
            .iter_mut()
            .chain(&mut self.weights)
            .chain([&mut self.around, &mut self.firmness])
        {
            plane.reshape(shape);
        }
        self.find_cracks(&filtered.quality);
        for (axis, step) in Step::BOTH.into_iter().enumerate() {
            for row in 0..rows {
                let (here, next) =
                    (filtered.smooth.row(row), filtered.smooth.shifted(row, step, 1));
                let (firm, next_firm) =
                    (self.firmness.row(row), self.firmness.shifted(row, step, 1));
                let turn = filtered.turns[axis].row(row);
                let results = [self.cycles[axis].row_mut(row), self.weights[axis].row_mut(row)];
                fill(
                    cols,
                    results,
                    #[inline(always)]
                    |col| {
                        let frequency = angle(turn.at(col).re, turn.at(col).im) * (1.0 / TAU);
                        let lacking = here[col] + frequency - next[col];
                        let cycles = nearest(lacking) as f32;
                        let firm = clamp(firm[col], 0.0, next_firm[col]);
                        // Steep, so that a long border through noise counts for less than a short good one.
                        let ground = 2.0 * firm * firm * (clamp(firm - 0.1, 0.0, 1.0) + 0.01);
                        let fit = clamp(1.0 - 2.0 * (lacking - cycles).abs(), 0.01, 1.0);
                        let unaliased = clamp(4.0 * (0.5 - frequency.abs()), 0.01, 1.0);
                        [cycles, ground * fit * unaliased + Vote::LIGHTEST]
                    },
                );
            }
        }
    }

    /// A thin line of poor phase through good ground is how a rupture looks, and the filter bridges it
    /// wherever its throw is near whole cycles. So it counts for less than wide ground of its quality.
    #[inline(always)]
    fn find_cracks(&mut self, quality: &Plane) {
        let (Shape { rows, cols }, cells) = (quality.shape, Rect::whole(quality.shape).cells(CELL));
        (0..rows).for_each(|row| self.around.row_mut(row).copy_from_slice(quality.row(row)));
        self.around.blur(WIDE, &mut self.firmness);
        let mut is_cracked = vec![false; cells.area()];
        for row in 0..rows {
            let (own, around) = (quality.row(row), self.around.row(row));
            fill(
                cols,
                [self.firmness.row_mut(row)],
                #[inline(always)]
                |col| [own[col] * clamp(ramp(own[col] / (around[col] + 1e-12), 0.4, 0.9), 0.3, 1.0)],
            );
            let parts = own.chunks(CELL).zip(around.chunks(CELL));
            for (is_cracked, (own, around)) in
                is_cracked[cells.index_of(row / CELL, 0)..].iter_mut().zip(parts)
            {
                *is_cracked |= own.iter().zip(around).fold(false, |found, (&own, &around)| {
                    found | (own < 0.5 * around) & (around > 0.55)
                });
            }
        }
        let reach = Shape::square(2);
        let is_near = |(row, col)| {
            let near = Rect::at(row, col, Shape::square(1)).grow(reach).clip(cells.shape());
            near.positions().any(|(row, col)| is_cracked[cells.index_of(row, col)])
        };
        self.near_crack = cells.positions().map(is_near).collect();
    }

    /// For each cell along `row`, the weight from which an edge needs no other's support. Near a crack
    /// there is none: a rupture has stretches that look perfect.
    pub fn certain(&self, row: usize) -> impl Iterator<Item = f32> {
        let across = self.around.shape.cols.div_ceil(CELL);
        self.near_crack[row / CELL * across..][..across]
            .iter()
            .map(move |&near| if near { f32::INFINITY } else { 0.4 })
    }
}

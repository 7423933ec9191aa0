//! A lattice of a grid's places, by which its pixels are found from degrees.

use swathflow_kernels::fills::median;

use super::{Bbox, LonLat};
use crate::prelude::*;
use crate::source::{GeoGrid, Position};

#[derive(Debug)]
pub(super) struct Lattice {
    /// The rows and the columns that have nodes.
    pub lines: [Vec<usize>; 2],
    pub nodes: Array2<LonLat>,
    pub bounds: Bbox,
    /// The distance from a pixel to the next one down and across, in metres.
    pub spacing: [f64; 2],
}

impl Lattice {
    /// Builds the lattice of `grid`, whose longitudes and latitudes `places_at` reads.
    pub fn of(
        grid: &GeoGrid,
        mut places_at: impl FnMut(&[Position]) -> Result<Vec<LonLat>>,
    ) -> Result<Self> {
        let GeoGrid { size, name, file, .. } = grid;
        if size.rows.min(size.cols) < 2 {
            bail!(in file, "{size} pixels of {name} are too few to place on a map");
        }
        let lines = [grid.size.rows, grid.size.cols].map(|length| {
            let step = length.div_ceil(if grid.is_on_map() { 32 } else { 256 }).max(8);
            Vec::from_iter((0..length - 1).step_by(step).chain([length - 1]))
        });
        let mut nodes = Vec::new();
        for &row in &lines[0] {
            let positions = lines[1].iter().map(|&col| [row as f64 + 0.5, col as f64 + 0.5]);
            nodes.extend(places_at(&Vec::from_iter(positions))?);
        }
        let nodes =
            Array2::from_shape_vec((lines[0].len(), lines[1].len()), nodes).expect("they fill it");
        let spacing = [(1, 0), (0, 1)].map(|(down, across)| {
            let step = |((row, col), node): ((usize, usize), &LonLat)| {
                let metres = node.metres_to(*nodes.get((row + down, col + across))?);
                let pixels =
                    lines[0][row + down] - lines[0][row] + lines[1][col + across] - lines[1][col];
                Some(metres / pixels as f64).filter(|it| it.is_finite())
            };
            median(nodes.indexed_iter().filter_map(step)).unwrap_or(0.0)
        });
        let is_sound = spacing[0] * spacing[1] > 0.0 && !nodes.iter().any(|it| it.1.abs() > 90.0);
        match Bbox::around(nodes.iter().copied()).filter(|_| is_sound) {
            Some(bounds) => Ok(Self { lines, nodes, bounds, spacing }),
            None => bail!(
                "the geometry of {name} has no longitudes and latitudes of an area; check its files, their type and which is which"
            ),
        }
    }

    /// Lists the cells: the pixels between four nodes, with those nodes' indices.
    pub fn cells(&self) -> impl Iterator<Item = (Rect, [(usize, usize); 4])> {
        let [rows, cols] = &self.lines;
        Rect::whole(Shape::new(rows.len() - 1, cols.len() - 1)).positions().map(|(row, col)| {
            let size = Shape::new(rows[row + 1] - rows[row] + 1, cols[col + 1] - cols[col] + 1);
            let pixels = Rect::at(rows[row], cols[col], size);
            (pixels, [(row, col), (row, col + 1), (row + 1, col), (row + 1, col + 1)])
        })
    }

    /// Returns how many metres hills or a border without data may put a pixel from the nodes around it.
    pub fn leeway(&self) -> f64 {
        let edge = |axis: usize| self.lines[axis][1] as f64 * self.spacing[axis];
        edge(0).hypot(edge(1))
    }
}

use ndarray::Array2;
use swathflow_geometry::Rect;

use super::random::{Purpose, generator, normal};

/// The spacing of each octave in pixels, and its share of the deviation, as in turbulence.
const OCTAVES: [(usize, f32); 3] = [(256, 0.84), (128, 0.47), (64, 0.27)];

/// A simulated atmospheric delay that is smooth in space, and independent between dates.
#[derive(Clone, Copy, Debug)]
pub struct Atmosphere {
    /// The delay's standard deviation, in any unit.
    pub deviation: f32,
    /// The random seed.
    pub seed: u64,
}

impl Atmosphere {
    /// Returns the delay on the date with index `date` at the pixels `rect`, by (row, column), in the deviation's unit.
    pub fn delay(&self, date: usize, rect: Rect) -> Array2<f32> {
        let mut delay = Array2::zeros(rect.shape().dim());
        for (octave, (spacing, share)) in OCTAVES.into_iter().enumerate() {
            let cells = rect.cells(spacing);
            let nodes = Rect { bottom: cells.bottom + 1, right: cells.right + 1, ..cells };
            let layer = (date * OCTAVES.len() + octave) << 16;
            let at_node = |(row, col): (usize, usize)| {
                normal(&mut generator(self.seed, Purpose::Weather, (layer + row, col)))
            };
            let values = Vec::from_iter(nodes.positions().map(at_node));
            // The two weights' squares add up to 1, so the deviation is the same between nodes.
            let weights = |at: usize| {
                let along = (at % spacing) as f32 / spacing as f32;
                let far = along * along * (3.0 - 2.0 * along);
                [1.0 - far, far].map(|weight| weight / ((1.0 - far).powi(2) + far * far).sqrt())
            };
            let across =
                Vec::from_iter(rect.cols().map(|col| (col / spacing - nodes.left, weights(col))));
            for (mut line, row) in delay.rows_mut().into_iter().zip(rect.rows()) {
                let ([up, down], at) = (weights(row), nodes.index_of(row / spacing, nodes.left));
                let column = |node: usize| {
                    up * values[at + node] + down * values[at + nodes.shape().cols + node]
                };
                for (delay, &(node, [left, right])) in line.iter_mut().zip(&across) {
                    *delay +=
                        self.deviation * share * (left * column(node) + right * column(node + 1));
                }
            }
        }
        delay
    }
}

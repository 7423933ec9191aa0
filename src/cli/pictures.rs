//! The demo's panels.

use std::f32::consts::TAU;
use std::path::Path;

use swathflow::insar::Complex32;
use swathflow::ndarray::{Array2, ArrayView2, Axis, concatenate};
use swathflow::picture::{self, Colour, NO_DATA, colour};
use swathflow::tiles::{Context, Result};

pub type Picture = Array2<Colour>;

/// Paints phase in colours that repeat each cycle. Zero is no data.
pub fn phase(values: ArrayView2<Complex32>) -> Picture {
    values.mapv(|value| match value {
        Complex32::ZERO => NO_DATA,
        _ => colour(colorous::SINEBOW, (value.arg() / TAU + 0.5).into()),
    })
}

/// Paints values from 0, dark, to `top`, bright.
pub fn scale(values: ArrayView2<f64>, top: f64) -> Picture {
    values.mapv(|value| colour(colorous::VIRIDIS, value / top))
}

/// Writes `panels`, which are of one height, side by side.
pub fn write(path: &Path, panels: &[Picture]) -> Result<()> {
    let gap = Array2::from_elem((panels[0].nrows(), 6), NO_DATA);
    let views: Vec<_> =
        panels.iter().flat_map(|panel| [gap.view(), panel.view()]).skip(1).collect();
    let whole = concatenate(Axis(1), &views).expect("the panels are of one height");
    picture::write(path, whole.view()).context(|| format!("cannot write {}", path.display()))
}

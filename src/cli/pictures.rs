//! Small rasters as PNG pictures.

use std::f32::consts::TAU;
use std::path::Path;

use swathflow::insar::Complex32;
use swathflow::ndarray::{Array2, ArrayView2, ArrayView3, Axis, concatenate};
use swathflow::tiles::{Context, Result};

pub type Picture = Array2<[u8; 3]>;

const NO_DATA: [u8; 3] = [0; 3];
const BORDER: [u8; 3] = [255, 255, 0];

/// Phase, in colours that repeat each cycle.
pub fn phase(values: ArrayView2<Complex32>) -> Picture {
    let colour = |value: Complex32| {
        colorous::SINEBOW.eval_continuous((value.arg() / TAU + 0.5).into()).into_array()
    };
    values.mapv(|value| if value == Complex32::ZERO { NO_DATA } else { colour(value) })
}

/// Values from 0, dark, to `top`, bright.
pub fn scale(values: ArrayView2<f64>, top: f64) -> Picture {
    values.mapv(|value| {
        if value.is_nan() {
            NO_DATA
        } else {
            colorous::VIRIDIS.eval_continuous(value / top).into_array()
        }
    })
}

/// An 8-bit RGB image with the borders of `labels` drawn on it.
pub fn borders(image: ArrayView3<f64>, labels: ArrayView2<f64>) -> Picture {
    Array2::from_shape_fn(labels.dim(), |(row, col)| {
        let differs = |next| labels.get(next).is_some_and(|&other| other != labels[(row, col)]);
        if differs((row + 1, col)) || differs((row, col + 1)) {
            BORDER
        } else {
            [0, 1, 2].map(|band| image[(band, row, col)] as u8)
        }
    })
}

/// Writes `panels`, which are of one height, side by side.
pub fn write(path: &Path, panels: &[Picture]) -> Result<()> {
    let gap = Array2::from_elem((panels[0].nrows(), 6), [255; 3]);
    let views: Vec<_> =
        panels.iter().flat_map(|panel| [gap.view(), panel.view()]).skip(1).collect();
    let picture = concatenate(Axis(1), &views).expect("the panels are of one height");
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, picture.ncols() as u32, picture.nrows() as u32);
    encoder.set_color(png::ColorType::Rgb);
    let pixels: Vec<_> = picture.iter().flatten().copied().collect();
    let failed = || format!("cannot write {}", path.display());
    encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(&pixels))
        .context(failed)?;
    std::fs::write(path, bytes).context(failed)
}

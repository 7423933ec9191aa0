//! A raster's values at any positions.

use ndarray::Array2;
use swathflow_tiles::{Rect, Result, Shape};

use super::geo_grid::bounds;

/// A row and a column, from a raster's corner: the first pixel's centre is at 0.5, 0.5. NaN is nowhere.
pub type Position = [f64; 2];

/// The most pixels that are read at once.
pub(super) const MAX_WINDOW: usize = 1 << 19;

/// How a value is found between the centres of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// That of the pixel that it lies in.
    Nearest,
    /// From those of the four nearest that have data. There is none where the nearest has none.
    Bilinear,
    /// The same for degrees that wrap. It needs all four, and goes on straight past the outer centres.
    Coordinates,
}

/// Those of the pixels of `rect`, row by row.
pub fn centres(rect: Rect) -> Vec<Position> {
    rect.positions().map(|(row, col)| [row as f64 + 0.5, col as f64 + 0.5]).collect()
}

/// The same angle from -180 up to 180.
pub(super) fn wrapped(degrees: f64) -> f64 {
    degrees - 360.0 * (degrees / 360.0 + 0.5).floor()
}

/// Whether `position` is on an image of `size`, or less than `beyond` past its far edges.
pub(super) fn is_on([row, col]: Position, size: Shape, beyond: f64) -> bool {
    (0.0..size.rows as f64 + beyond).contains(&row)
        && (0.0..size.cols as f64 + beyond).contains(&col)
}

/// Sets those of `values` whose `positions` are [on](is_on) the image. `pick` gets what `read` gave for a
/// window around them, and a position within that.
pub(super) fn sample<T>(
    (size, beyond): (Shape, f64),
    positions: &[Position],
    values: &mut [T],
    read: &impl Fn(Rect) -> Result<Array2<T>>,
    pick: &impl Fn(&Array2<T>, Position) -> T,
) -> Result<()> {
    let mut ends = [[f64::INFINITY; 2], [f64::NEG_INFINITY; 2]];
    for &[row, col] in positions.iter().filter(|it| is_on(**it, size, beyond)) {
        ends = [
            [ends[0][0].min(row), ends[0][1].min(col)],
            [ends[1][0].max(row), ends[1][1].max(col)],
        ];
    }
    if ends[0][0].is_infinite() {
        return Ok(());
    }
    let ends =
        ends.map(|[row, col]| [row.min(size.rows as f64 - 0.5), col.min(size.cols as f64 - 0.5)]);
    let window = bounds(&ends, size).expect("they are on it").grow(Shape::square(1)).clip(size);
    if window.area() > MAX_WINDOW {
        let half = positions.len().div_ceil(2);
        let mut halves = positions.chunks(half).zip(values.chunks_mut(half));
        return halves.try_for_each(|(positions, values)| {
            sample((size, beyond), positions, values, read, pick)
        });
    }
    let pixels = read(window)?;
    for (value, &[row, col]) in
        values.iter_mut().zip(positions).filter(|it| is_on(*it.1, size, beyond))
    {
        *value = pick(&pixels, [row - window.top as f64, col - window.left as f64]);
    }
    Ok(())
}

pub(super) fn nearest<T: Copy>(pixels: &Array2<T>, [row, col]: Position) -> T {
    pixels[((row as usize).min(pixels.nrows() - 1), (col as usize).min(pixels.ncols() - 1))]
}

impl Interpolation {
    #[inline]
    pub(super) fn pick(self, pixels: &Array2<f64>, position: Position) -> f64 {
        let own = nearest(pixels, position);
        if self == Self::Nearest || own.is_nan() {
            return own;
        }
        let along = |at: f64, length: usize| {
            let first = ((at - 0.5) as usize).min(length.saturating_sub(2));
            let share = at - 0.5 - first as f64;
            let share = if self == Self::Bilinear { share.clamp(0.0, 1.0) } else { share };
            [(first, 1.0 - share), ((first + 1).min(length - 1), share)]
        };
        let (rows, cols) = (along(position[0], pixels.nrows()), along(position[1], pixels.ncols()));
        if self == Self::Bilinear {
            let line = |row: usize| {
                cols[0].1 * pixels[(row, cols[0].0)] + cols[1].1 * pixels[(row, cols[1].0)]
            };
            let of_all = rows[0].1 * line(rows[0].0) + rows[1].1 * line(rows[1].0);
            if !of_all.is_nan() {
                return of_all;
            }
        }
        let (mut sum, mut total) = (0.0, 0.0);
        for (row, down) in rows {
            for (col, across) in cols {
                let (step, weight) = (pixels[(row, col)] - own, down * across);
                match self {
                    Self::Coordinates if weight != 0.0 => sum += weight * wrapped(step),
                    _ if step.is_nan() => continue,
                    _ => sum += weight * step,
                }
                total += weight;
            }
        }
        own + sum / total
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn no_data_neither_grows_nor_shrinks_and_degrees_wrap() {
        let pixels = array![[1.0, 3.0, f64::NAN], [1.0, 3.0, f64::NAN]];
        let at = |col| Interpolation::Bilinear.pick(&pixels, [0.7, col]);
        assert_eq!([at(0.1), at(1.0), at(1.99)], [1.0, 2.0, 3.0]);
        assert!(at(2.01).is_nan());
        let pixels = array![[179.5, -179.5, f64::NAN]];
        let at = |col| Interpolation::Coordinates.pick(&pixels, [0.5, col]);
        assert_eq!([at(0.0), at(0.75), at(1.5)], [179.0, 179.75, -179.5]);
        assert!(at(1.6).is_nan());
    }
}

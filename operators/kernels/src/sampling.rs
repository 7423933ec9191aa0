//! Interpolation of a raster at arbitrary positions, as in geocoding.

use ndarray::Array2;
use swathflow_geometry::{Rect, Shape};

/// A row and a column from a raster's corner, where the first pixel's centre is at (0.5, 0.5). NaN is nowhere.
pub type Position = [f64; 2];

/// The most pixels that [`sample`] reads at once.
pub const MAX_WINDOW: usize = 1 << 19;

/// A method for finding a value between the centres of pixels. NaN is no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// The value of the pixel that the position lies in.
    Nearest,
    /// Bilinear, over those of the four nearest pixels that have data. There is none where the nearest has none.
    Bilinear,
    /// Bilinear, for degrees that wrap. It needs all four pixels, and extrapolates past the outer centres.
    Coordinates,
}

/// Returns the centres of the pixels of `rect`, row by row.
pub fn centres(rect: Rect) -> Vec<Position> {
    rect.positions().map(|(row, col)| [row as f64 + 0.5, col as f64 + 0.5]).collect()
}

/// Wraps an angle to the range from -180 up to 180 degrees.
pub fn wrapped(degrees: f64) -> f64 {
    degrees - 360.0 * (degrees / 360.0 + 0.5).floor()
}

/// Tells whether a position is on an image of `size`, or less than `beyond` pixels past its far edges.
pub fn is_on([row, col]: Position, size: Shape, beyond: f64) -> bool {
    (0.0..size.rows as f64 + beyond).contains(&row)
        && (0.0..size.cols as f64 + beyond).contains(&col)
}

/// Returns an image's value at each of `positions`, or `no_data` where that is not [on](is_on) the image.
///
/// `read` gives a window of the image by (row, column). `pick` gets such a window, and a position within it.
///
/// # Errors
///
/// Fails if `read` does.
pub fn sample<T: Copy, E>(
    (size, beyond): (Shape, f64),
    positions: &[Position],
    no_data: T,
    read: &mut impl FnMut(Rect) -> Result<Array2<T>, E>,
    pick: impl Fn(&Array2<T>, Position) -> T + Copy,
) -> Result<Vec<T>, E> {
    let is_wanted = |position: Position| is_on(position, size, beyond);
    let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for &[row, col] in positions.iter().filter(|position| is_wanted(**position)) {
        low = [low[0].min(row), low[1].min(col)];
        high = [high[0].max(row), high[1].max(col)];
    }
    if low[0].is_infinite() {
        return Ok(vec![no_data; positions.len()]);
    }
    let [[top, left], [bottom, right]] = [low, high]
        .map(|[row, col]| [row.min(size.rows as f64 - 0.5), col.min(size.cols as f64 - 0.5)]);
    let [top, left, bottom, right] =
        [top, left, bottom + 1.01, right + 1.01].map(|edge| edge as usize);
    let window = Rect { top, left, bottom, right }.grow(Shape::square(1)).clip(size);
    if window.area() > MAX_WINDOW {
        let halves = positions.chunks(positions.len().div_ceil(2));
        let halves = halves.map(|half| sample((size, beyond), half, no_data, read, pick));
        return Ok(halves.collect::<Result<Vec<_>, E>>()?.concat());
    }
    let pixels = read(window)?;
    let value = |&[row, col]: &Position| match is_wanted([row, col]) {
        true => pick(&pixels, [row - window.top as f64, col - window.left as f64]),
        false => no_data,
    };
    Ok(positions.iter().map(value).collect())
}

/// Returns the pixel that a position lies in, or the last along an axis where it lies beyond.
pub fn nearest<T: Copy>(pixels: &Array2<T>, [row, col]: Position) -> T {
    pixels[((row as usize).min(pixels.nrows() - 1), (col as usize).min(pixels.ncols() - 1))]
}

impl Interpolation {
    /// Interpolates `pixels` (row, column) at `position`.
    #[inline]
    pub fn pick(self, pixels: &Array2<f64>, position: Position) -> f64 {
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
            let value = rows[0].1 * line(rows[0].0) + rows[1].1 * line(rows[1].0);
            if !value.is_nan() {
                return value;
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

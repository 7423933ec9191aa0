//! Interpolation of a raster at arbitrary positions, as in geocoding.

use ndarray::Array2;
use swathflow_geometry::{Rect, Shape};

/// A row and a column from a raster's corner, where the first pixel's centre is at (0.5, 0.5). NaN is nowhere.
pub type Position = [f64; 2];

/// The position of what lies on no image.
pub const NOWHERE: Position = [f64::NAN; 2];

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
#[inline]
pub fn wrapped(degrees: f64) -> f64 {
    // Rounding down is a call on baseline x86-64.
    if degrees.abs() < 179.0 { degrees } else { degrees - 360.0 * (degrees / 360.0 + 0.5).floor() }
}

/// Tells whether a position is on an image of `size`, or less than `beyond` pixels past its far edges.
pub fn is_on([row, col]: Position, size: Shape, beyond: f64) -> bool {
    (0.0..size.rows as f64 + beyond).contains(&row)
        && (0.0..size.cols as f64 + beyond).contains(&col)
}

/// Returns an image's value at each of `positions`, or `no_data` where that is not [on](is_on) the image.
///
/// `image` is its size, and how far it reaches beyond. `read` gives a window of the image by (row, column). `pick` gets such a window, and a position within it.
///
/// # Errors
///
/// Fails if `read` does.
pub fn sample<T: Copy, E>(
    image: (Shape, f64),
    positions: &[Position],
    no_data: T,
    read: &mut impl FnMut(Rect) -> Result<Array2<T>, E>,
    pick: impl Fn(&Array2<T>, Position) -> T + Copy,
) -> Result<Vec<T>, E> {
    let mut values = Vec::with_capacity(positions.len());
    for (window, positions) in windows(image, positions) {
        let pixels = window.map(|window| Ok((read(window)?, window))).transpose()?;
        values.extend(positions.iter().map(|&position| match &pixels {
            Some((pixels, window)) if is_on(position, image.0, image.1) => {
                pick(pixels, within(position, *window))
            }
            _ => no_data,
        }));
    }
    Ok(values)
}

fn within([row, col]: Position, window: Rect) -> Position {
    [row - window.top as f64, col - window.left as f64]
}

/// Cuts `positions` into runs, each with the window of the image that it needs, if any.
fn windows(
    (size, beyond): (Shape, f64),
    positions: &[Position],
) -> Vec<(Option<Rect>, &[Position])> {
    let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for &[row, col] in positions.iter().filter(|position| is_on(**position, size, beyond)) {
        low = [low[0].min(row), low[1].min(col)];
        high = [high[0].max(row), high[1].max(col)];
    }
    if low[0].is_infinite() {
        return vec![(None, positions)];
    }
    let [[top, left], [bottom, right]] = [low, high]
        .map(|[row, col]| [row.min(size.rows as f64 - 0.5), col.min(size.cols as f64 - 0.5)]);
    let [top, left, bottom, right] =
        [top, left, bottom + 1.01, right + 1.01].map(|edge| edge as usize);
    let window = Rect { top, left, bottom, right }.grow(Shape::square(1)).clip(size);
    if window.area() > MAX_WINDOW {
        let halves = positions.chunks(positions.len().div_ceil(2));
        return halves.flat_map(|half| windows((size, beyond), half)).collect();
    }
    vec![(Some(window), positions)]
}

/// The weights of [bilinear](Interpolation::Bilinear) interpolation at some positions, for any number of images of one size.
pub struct BilinearWeights {
    size: Shape,
    positions: Vec<Position>,
    /// Each position's upper left pixel in its window, and its shares of the next row and column.
    taps: Vec<(u32, [f32; 2])>,
    /// The runs of positions, by their windows and lengths.
    runs: Vec<(Option<Rect>, usize)>,
}

impl BilinearWeights {
    /// Finds the weights of `positions` in an image of `size`.
    pub fn new(size: Shape, positions: Vec<Position>) -> Self {
        let (mut taps, mut runs) = (Vec::with_capacity(positions.len()), Vec::new());
        for (window, positions) in windows((size, 0.0), &positions) {
            runs.push((window, positions.len()));
            let window = window.unwrap_or_default();
            let Shape { rows, cols } = window.shape();
            taps.extend(positions.iter().map(|&position| {
                let [row, col] = within(position, window).map(|it| it - 0.5);
                let is_inner = (0.0..rows as f64 - 1.0).contains(&row)
                    & (0.0..cols as f64 - 1.0).contains(&col);
                let (top, left) = (row as u32, col as u32);
                let shares = [row - f64::from(top), col - f64::from(left)].map(|it| it as f32);
                (if is_inner { top * cols as u32 + left } else { u32::MAX }, shares)
            }));
        }
        Self { size, positions, taps, runs }
    }

    /// Returns the positions.
    pub fn positions(&self) -> &[Position] {
        &self.positions
    }

    /// Interpolates the image whose windows `read` gives by (row, column), as [`sample`] would.
    ///
    /// # Errors
    ///
    /// Fails if `read` does.
    pub fn apply<E>(
        &self,
        mut read: impl FnMut(Rect) -> Result<Array2<f32>, E>,
    ) -> Result<Vec<f32>, E> {
        let mut values = Vec::with_capacity(self.taps.len());
        for &(window, count) in &self.runs {
            let run = values.len()..values.len() + count;
            let Some(window) = window else {
                values.resize(run.end, f32::NAN);
                continue;
            };
            let pixels = read(window)?;
            let (all, cols) = (pixels.as_slice().unwrap_or_default(), pixels.ncols());
            values.extend(self.taps[run.clone()].iter().map(|&(first, [down, across])| {
                let Some(around) = all.get(first as usize..first as usize + cols + 2) else {
                    return f32::NAN;
                };
                let between =
                    |from: f64, to: f64, share: f32| from + (to - from) * f64::from(share);
                let line = |at: usize| between(around[at].into(), around[at + 1].into(), across);
                between(line(0), line(cols), down) as f32
            }));
            // What is left lies beside an edge or a gap, or beyond.
            for (value, &position) in values[run.clone()].iter_mut().zip(&self.positions[run]) {
                if value.is_nan() && is_on(position, self.size, 0.0) {
                    *value = Interpolation::Bilinear.pick(&pixels, within(position, window)) as f32;
                }
            }
        }
        Ok(values)
    }
}

/// Returns the pixel that a position lies in, or the last along an axis where it lies beyond.
pub fn nearest<T: Copy>(pixels: &Array2<T>, [row, col]: Position) -> T {
    pixels[((row as usize).min(pixels.nrows() - 1), (col as usize).min(pixels.ncols() - 1))]
}

impl Interpolation {
    /// Interpolates `pixels` (row, column) at `position`.
    #[inline]
    pub fn pick<T: Copy + Into<f64>>(self, pixels: &Array2<T>, position: Position) -> f64 {
        let (own, at) = (nearest(pixels, position).into(), |row, col| pixels[(row, col)].into());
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
            let line = |row: usize| cols[0].1 * at(row, cols[0].0) + cols[1].1 * at(row, cols[1].0);
            let value = rows[0].1 * line(rows[0].0) + rows[1].1 * line(rows[1].0);
            if !value.is_nan() {
                return value;
            }
        }
        let (mut sum, mut total) = (0.0, 0.0);
        for (row, down) in rows {
            for (col, across) in cols {
                let (step, weight) = (at(row, col) - own, down * across);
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

    #[test]
    fn shared_weights_give_what_sampling_does_also_at_edges_and_gaps_and_over_several_windows() {
        let size = Shape::new(700, 900);
        let random = |seed: usize| (crate::scramble(seed as u64) % 100_000) as f64 / 1e5;
        let image = Array2::from_shape_fn(size.dim(), |(row, col)| {
            Some(random(row * size.cols + col) as f32).filter(|it| *it > 0.05).unwrap_or(f32::NAN)
        });
        let place = |at: usize| [at as f64 / 50.0 - 3.0, 904.0 * random(at) - 2.0];
        let positions = Vec::from_iter((0..36_000).map(place).chain([[f64::NAN; 2]]));
        let read =
            |it: Rect| Ok::<_, ()>(image.slice(ndarray::s![it.rows(), it.cols()]).to_owned());
        let pick = |pixels: &_, at| Interpolation::Bilinear.pick(pixels, at) as f32;
        let expected = sample((size, 0.0), &positions, f32::NAN, &mut { read }, pick).unwrap();
        let weights = BilinearWeights::new(size, positions);
        assert!(weights.runs.len() > 1);
        for (found, expected) in weights.apply(read).unwrap().into_iter().zip(expected) {
            assert!((found - expected).abs() < 2e-7 || found.is_nan() && expected.is_nan());
        }
    }
}

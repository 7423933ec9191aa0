//! Zero-padded images of floats, whose rows can be read at any small shift without a bounds test.

use swathflow_geometry::Shape;

/// Calls [`fill_rows`] with a closure that is always inlined, and so is compiled for the caller's instruction set.
macro_rules! fill {
    ($cols:expr, $rows:expr, |$col:ident| $value:expr) => {
        $crate::unwrap::plane::fill_rows(
            $cols,
            $rows,
            #[inline(always)]
            |$col| $value,
        )
    };
}

pub(super) use fill;

/// The padding, in pixels, and so the largest shift.
const RIM: usize = 8;

/// Gaussian kernels for [`Plane::blur`], with standard deviations of about 1.3 and 3 pixels.
pub(super) const NARROW: [f32; 3] = [0.25, 0.22, 0.155];
pub(super) const WIDE: [f32; 7] = [0.1371, 0.1296, 0.1097, 0.0831, 0.0563, 0.0342, 0.0186];

/// Limits `value` to `low..=high`. Unlike `f32::clamp`, it takes two instructions and turns NaN into `low`.
#[inline(always)]
pub(super) fn clamp(value: f32, low: f32, high: f32) -> f32 {
    let value = if value > low { value } else { low };
    if value < high { value } else { high }
}

/// Rises linearly from 0 at `start` to 1 at `end`.
#[inline(always)]
pub(super) fn linear_step(value: f32, start: f32, end: f32) -> f32 {
    clamp((value - start) * (1.0 / (end - start)), 0.0, 1.0)
}

/// A zero-padded image of floats.
#[derive(Default)]
pub(super) struct Plane {
    pub shape: Shape,
    values: Vec<f32>,
}

impl Plane {
    /// Sets the shape, reusing the memory. If the shape is unchanged, the old values stay.
    pub fn reshape(&mut self, shape: Shape) {
        if self.shape != shape {
            self.shape = shape;
            self.values.clear();
            self.values.resize((shape.rows + 2 * RIM + 1) * self.pitch(), 0.0);
        }
    }

    #[inline(always)]
    fn pitch(&self) -> usize {
        (self.shape.cols + RIM).next_multiple_of(16)
    }

    #[inline(always)]
    fn start(&self, row: usize) -> usize {
        (row + RIM) * self.pitch() + 16
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        self.shifted(row, Direction::RIGHT, 0)
    }

    /// Returns, for each pixel of `row`, the value `steps` pixels away in the direction `step`.
    #[inline(always)]
    pub fn shifted(&self, row: usize, step: Direction, steps: isize) -> &[f32] {
        let stride = step.rows * self.pitch() + step.cols;
        &self.values[self.start(row).wrapping_add_signed(steps * stride as isize)..]
            [..self.shape.cols]
    }

    /// Returns, for each pixel of `row`, the value `down` rows below and `right` columns to the right.
    #[inline(always)]
    pub fn displaced(&self, row: usize, down: isize, right: isize) -> &[f32] {
        let shift = down * self.pitch() as isize + right;
        &self.values[self.start(row).wrapping_add_signed(shift)..][..self.shape.cols]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let start = self.start(row);
        &mut self.values[start..][..self.shape.cols]
    }

    /// Writes the transposed image to `result`.
    #[inline(always)]
    pub fn transpose_into(&self, result: &mut Self) {
        const BAND: usize = 8;
        let Shape { rows, cols } = self.shape;
        result.reshape(Shape::new(cols, rows));
        // The last band reaches into both rims, and so copies only zeros there.
        for top in (0..rows).step_by(BAND) {
            let band: [_; BAND] = std::array::from_fn(|row| self.row(top + row));
            for col in 0..cols {
                let start = result.start(col) + top;
                result.values[start..][..BAND].copy_from_slice(&band.map(|line| line[col]));
            }
        }
    }

    /// Convolves both axes with the symmetric kernel whose centre and right half are `taps`.
    #[inline(always)]
    pub fn blur<const N: usize>(&mut self, taps: [f32; N], spare: &mut Self) {
        // The second pass follows the first closely, while those rows are in the cache.
        let rows = self.shape.rows;
        for front in 0..rows + N {
            if front < rows {
                self.convolve_row(front, spare, Direction::RIGHT, taps);
            }
            if let Some(row) = front.checked_sub(N) {
                spare.convolve_row(row, self, Direction::DOWN, taps);
            }
        }
    }

    #[inline(always)]
    fn convolve_row<const N: usize>(
        &self,
        row: usize,
        result: &mut Self,
        step: Direction,
        taps: [f32; N],
    ) {
        let (mut before, mut after) = ([self.row(row); N], [self.row(row); N]);
        for tap in 1..N {
            before[tap] = self.shifted(row, step, -(tap as isize));
            after[tap] = self.shifted(row, step, tap as isize);
        }
        fill!(self.shape.cols, [result.row_mut(row)], |col| {
            let mut sum = taps[0] * before[0][col];
            for tap in 1..N {
                sum += taps[tap] * (before[tap][col] + after[tap][col]);
            }
            [sum]
        });
    }
}

/// The offset from a pixel to its next neighbour along one axis.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub rows: usize,
    pub cols: usize,
}

impl Direction {
    pub const RIGHT: Self = Self { rows: 0, cols: 1 };
    pub const DOWN: Self = Self { rows: 1, cols: 0 };
    pub const BOTH: [Self; 2] = [Self::RIGHT, Self::DOWN];
}

/// Sets `rows[n][col]` to `value(col)[n]`, for each column below `cols`.
#[inline(always)]
pub(super) fn fill_rows<const N: usize>(
    cols: usize,
    rows: [&mut [f32]; N],
    value: impl Fn(usize) -> [f32; N],
) {
    let mut rows = rows.map(
        #[inline(always)]
        |row| &mut row[..cols],
    );
    for col in 0..cols {
        for (row, value) in rows.iter_mut().zip(value(col)) {
            row[col] = value;
        }
    }
}

/// The real and imaginary parts of a complex image.
#[derive(Default)]
pub(super) struct ComplexPlane {
    pub re: Plane,
    pub im: Plane,
}

/// One row of a [`ComplexPlane`].
#[derive(Clone, Copy)]
pub(super) struct ComplexRow<'a>(&'a [f32], &'a [f32]);

impl ComplexRow<'_> {
    #[inline(always)]
    pub fn at(self, col: usize) -> num_complex::Complex32 {
        num_complex::Complex32::new(self.0[col], self.1[col])
    }
}

impl ComplexPlane {
    pub fn reshape(&mut self, shape: Shape) {
        self.re.reshape(shape);
        self.im.reshape(shape);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> ComplexRow<'_> {
        self.shifted(row, Direction::RIGHT, 0)
    }

    #[inline(always)]
    pub fn shifted(&self, row: usize, step: Direction, steps: isize) -> ComplexRow<'_> {
        let cols = self.re.shape.cols;
        ComplexRow(self.re.shifted(row, step, steps), &self.im.shifted(row, step, steps)[..cols])
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> [&mut [f32]; 2] {
        [self.re.row_mut(row), self.im.row_mut(row)]
    }
}

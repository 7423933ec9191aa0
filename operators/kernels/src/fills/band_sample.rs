//! A sample of one band that depends on its size alone, and not on a crop, a split or its blocks.

use std::collections::BTreeSet;

use ndarray::Array2;
use swathflow_geometry::{Rect, Shape};

/// A band of up to so many pixels is read whole.
const WHOLE: usize = 1 << 16;
const WINDOW: Shape = Shape::new(16, 256);
/// Successive Fibonacci numbers, which spread the windows evenly over rows and columns.
const LATTICE: (usize, usize) = (13, 8);

/// Returns the middle one of `values`, or the upper of two.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Windows of a band's stored values, with NaN for no data.
pub struct BandSample(pub Vec<Array2<f64>>);

impl BandSample {
    /// Lists the windows that are sampled of a band of `size`.
    pub fn windows(size: Shape) -> Vec<Rect> {
        if size.area() <= WHOLE {
            return vec![Rect::whole(size)];
        }
        let (window, (count, step)) = (WINDOW.within(size), LATTICE);
        let along = |at: usize, room: usize| (2 * at + 1) * room / (2 * count);
        let place = |at: usize| {
            let top = along(at, size.rows - window.rows);
            Rect::at(top, along(at * step % count, size.cols - window.cols), window)
        };
        (0..count).map(place).collect()
    }

    /// Turns the values that `is_dropped` picks into no data.
    pub fn without(mut self, is_dropped: impl Fn(f64) -> bool) -> Self {
        let dropped = |value: f64| if is_dropped(value) { f64::NAN } else { value };
        self.0.iter_mut().for_each(|window| window.mapv_inplace(dropped));
        self
    }

    /// Lists the values that are data.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flatten().copied().filter(|value| value.is_finite())
    }

    /// Tells whether more than `count` different values other than 0 occur.
    pub fn has_more_levels_than(&self, count: usize) -> bool {
        let mut levels = BTreeSet::new();
        self.values().any(|it| it != 0.0 && levels.insert(it.to_bits()) && levels.len() > count)
    }

    /// Visits every `N` adjacent pixels of a row or a column that all are data.
    pub fn for_each_run<const N: usize>(&self, mut visit: impl FnMut([f64; N])) {
        for window in &self.0 {
            let (window, (rows, cols)) = (window.as_standard_layout(), window.dim());
            let all = window.as_slice().unwrap_or_default();
            let along_rows = (0..rows).map(|row| (row * cols, (cols + 1).saturating_sub(N), 1));
            for (first, count, step) in
                along_rows.chain([(0, (rows + 1).saturating_sub(N) * cols, cols)])
            {
                for at in first..first + count {
                    let run: [f64; N] = std::array::from_fn(|next| all[at + next * step]);
                    if run.iter().fold(true, |are_data, it| are_data & it.is_finite()) {
                        visit(run);
                    }
                }
            }
        }
    }

    /// Lists the two pixels, nearest first, that follow each run of `value` in any direction.
    pub fn rims(&self, value: f64) -> Vec<[f64; 2]> {
        let mut rims = Vec::new();
        if !self.0.iter().any(|window| window.fold(false, |any, &it| any | (it == value))) {
            return rims;
        }
        self.for_each_run(|[a, b, c, d]| match [a, b, c, d].map(|it| it == value) {
            [true, true, false, false] => rims.push([c, d]),
            [false, false, true, true] => rims.push([b, a]),
            _ => {}
        });
        rims
    }

    /// Tells whether the curvature of the values other than 0 keeps changing sign, as it does in any
    /// measurement. In white noise it does so at three pixels in four.
    pub fn is_noisy(&self) -> bool {
        let (mut turns, mut all) = (0, 0);
        self.for_each_run(|run @ [a, b, c, d]| {
            if !run.contains(&0.0) {
                let (first, second) = (a - 2.0 * b + c, b - 2.0 * c + d);
                let rounding = 1e-5 * b.abs().max(c.abs());
                turns += usize::from(
                    (first * second < 0.0) & (first.abs() > rounding) & (second.abs() > rounding),
                );
                all += 1;
            }
        });
        10 * turns > all
    }
}

//! Statistically homogeneous pixels (SHPs), adaptive filtering and phase linking, as in SqueeSAR
//! (Ferretti et al. 2011).
//!
//! A stack has the axes (date, row, column). A pixel is no data if it is zero or not finite on any
//! date, and then enters no window. In linking, that holds from that date's ministack on. A pixel's
//! results depend on the pixels around it and on its position in the image, and not on how the
//! image was tiled.
//!
//! # Terms
//!
//! - The *core* is the part of a tile that results are computed for, and the *halo* is the margin
//!   that its windows reach.
//! - A *cell* is the `stride` of input pixels behind one output pixel. One pixel represents it.
//! - A *mask* has one `u64` for each row of a window, in which bit `n` stands for the `n`th pixel
//!   from the left.
//! - A *ministack* is a run of dates that are linked together (Ansari et al. 2017).
//! - A *lane* is one element of a SIMD vector. Most kernels hold one pixel in each.

mod adaptive;
mod block;
mod cells;
mod compression;
mod count;
pub mod definition;
mod direct_sums;
mod eigenvector;
mod emi;
mod filter;
mod glrt;
mod homogeneity;
mod ks;
mod lanes;
mod link;
mod linker;
mod linking;
mod masked;
mod ministacks;
mod neighbours;
mod pixel_vector;
pub mod plain;
mod pta;
mod quality;
mod scatterers;
mod taper;
mod window_sums;

use ndarray::{ArrayView3, Axis};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

pub use block::workspace_bytes;
pub use count::{count_shp, mask_shp};
pub use filter::{Filtered, filter};
pub use link::link;
pub(crate) use link::run_link;
pub use linking::{LinkTask, Linked, Linking, Method, PriorMinistacks};
pub use masked::{MASKED_BYTES_PER_PIXEL, filter_masked};
pub use scatterers::Class;

/// The longest edge of a window, in pixels. One row of a window must fit a 64-bit mask.
pub const MAX_WINDOW: usize = 63;

/// A tile of a stack, with the halo that its windows reach.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    /// The samples, as (date, row, column). Each row is contiguous.
    pub samples: ArrayView3<'a, Complex32>,
    /// The position of the samples in the image. Anything beyond counts as outside the image.
    pub rect: Rect,
    /// The pixels to compute results for.
    pub core: Rect,
}

impl<'a> Padded<'a> {
    /// Wraps a whole stack (date, row, column), so that the core is the image.
    pub fn whole(samples: ArrayView3<'a, Complex32>) -> Self {
        let rect = Rect::whole(Shape::new(samples.dim().1, samples.dim().2));
        Self { samples, rect, core: rect }
    }

    /// Shortens the lifetime, in which an `ndarray` view is invariant.
    fn reborrow(&self) -> Padded<'_> {
        Padded { samples: self.samples.view(), rect: self.rect, core: self.core }
    }

    fn all_dates(&self) -> Vec<usize> {
        (0..self.samples.dim().0).collect()
    }

    /// Returns one row of one date. `row` counts from the first row of the samples.
    #[inline(always)]
    fn line(&self, date: usize, row: usize) -> &'a [Complex32] {
        let line = self.samples.index_axis_move(Axis(0), date).index_axis_move(Axis(0), row);
        line.to_slice().expect("rows are contiguous")
    }
}

/// The parameters that select a pixel's statistically homogeneous pixels (SHPs).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shp {
    /// The search window around the pixel. Both edges are odd, and at most [`MAX_WINDOW`].
    pub window: Shape,
    /// The test that compares two pixels' amplitudes over time.
    pub statistic: Statistic,
    /// The significance level: a neighbour is accepted if its p-value is above this. `None` accepts
    /// every neighbour.
    pub alpha: Option<f64>,
    /// A flag to keep only the SHPs that are 8-connected to the centre. Linking waives it for a
    /// pixel that is no point target and would be left with too few.
    pub connected: bool,
    /// The fewest SHPs, the centre included, that are averaged. A pixel with fewer keeps its own
    /// value, and its coherence is measured over its whole window.
    pub min_count: usize,
}

impl Shp {
    /// The default `alpha`.
    pub const ALPHA: f64 = 0.001;

    /// Returns how far a window reaches from its centre, in pixels.
    pub fn halo(&self) -> Shape {
        self.window.halo()
    }

    /// Tells whether the test can reject any neighbour with so many `dates`. With very few, even
    /// the largest Kolmogorov-Smirnov distance is not significant.
    pub fn can_reject(&self, dates: usize) -> bool {
        self.alpha.is_some_and(|alpha| {
            self.statistic == Statistic::Glrt || ks::p_value(dates, dates) <= alpha
        })
    }

    /// Checks the parameters. The kernels panic on those that fail.
    ///
    /// # Errors
    ///
    /// If an edge of the window is even or over [`MAX_WINDOW`], or `alpha` is not between 0 and 1.
    pub fn validate(&self) -> Result<(), String> {
        let window = self.window;
        if [window.rows, window.cols].iter().any(|&edge| edge % 2 == 0 || edge > MAX_WINDOW) {
            let rule = format!("a window's edges must be odd and at most {MAX_WINDOW}");
            return Err(format!("{rule}, not {window}"));
        }
        match self.alpha {
            Some(alpha) if !(alpha > 0.0 && alpha < 1.0) => {
                Err(format!("alpha must lie between 0 and 1, not {alpha}"))
            }
            _ => Ok(()),
        }
    }
}

impl Default for Shp {
    fn default() -> Self {
        Self {
            window: Shape::new(15, 21),
            statistic: Statistic::Ks,
            alpha: Some(Self::ALPHA),
            connected: true,
            min_count: 25,
        }
    }
}

/// A two-sample test of whether two pixels' amplitudes over time have the same distribution. Both
/// p-values are exact for independent dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Statistic {
    /// The Kolmogorov-Smirnov test, as in SqueeSAR.
    #[default]
    Ks,
    /// The generalised likelihood ratio test of two Rayleigh distributions, which compares mean
    /// powers (Parizzi and Brcic 2011).
    Glrt,
}

/// Tells whether a sample is data: its power is a normal `f32`, and small enough that a window's
/// sum cannot overflow. Zero, NaN and infinity are no data.
#[inline(always)]
pub fn is_data(sample: Complex32) -> bool {
    (f32::MIN_POSITIVE..=f32::MAX / 4096.0).contains(&sample.norm_sqr())
}

/// Returns the modulus of a sample. It is rounded only once, so that equal moduli tie in the test.
#[inline(always)]
fn amplitude(re: f32, im: f32) -> f32 {
    let (re, im) = (f64::from(re), f64::from(im));
    (re * re + im * im).sqrt() as f32
}

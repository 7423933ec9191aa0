//! Statistically homogeneous pixels (SHPs), filtering and phase linking, as in SqueeSAR (Ferretti et
//! al. 2011).
//!
//! A stack has the axes (date, row, column). A pixel is no data if on any date it is zero or not
//! finite; it then enters no window. In linking, that holds from that date's ministack on. A pixel's
//! results depend on the pixels around it and on its column in the image, and not on the part of the
//! image that a kernel was given.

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
mod gates;
mod glrt;
mod ks;
mod lanes;
mod likeness;
mod link;
mod linker;
mod masked;
mod ministacks;
mod neighbours;
mod pixels;
pub mod plain;
mod pta;
mod quality;
mod scatterers;
mod window_sums;

use ndarray::{ArrayView3, Axis};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

pub use block::workspace_bytes;
pub use count::{count_shp, mask_shp};
pub use filter::{Filtered, filter};
pub use link::{Linked, Linking, Method, PriorMinistacks, link, link_last};
pub use masked::{MASKED_BYTES_PER_PIXEL, filter_masked};
pub use scatterers::Class;

/// The longest edge of a window: one of its rows is a 64-bit mask.
pub const MAX_WINDOW: usize = 63;

/// A part of a stack, with the pixels around it that its windows reach.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    /// The samples, as (date, row, column). Each row is contiguous.
    pub samples: ArrayView3<'a, Complex32>,
    /// Where the samples lie in the image. Anything beyond counts as outside the image.
    pub rect: Rect,
    /// The pixels to compute results for.
    pub core: Rect,
}

impl<'a> Padded<'a> {
    /// A whole stack.
    pub fn whole(samples: ArrayView3<'a, Complex32>) -> Self {
        let rect = Rect::whole(Shape::new(samples.dim().1, samples.dim().2));
        Self { samples, rect, core: rect }
    }

    fn reborrow(&self) -> Padded<'_> {
        Padded { samples: self.samples.view(), rect: self.rect, core: self.core }
    }

    fn all_dates(&self) -> Vec<usize> {
        (0..self.samples.dim().0).collect()
    }

    /// One row of one date. The row counts from the first of the samples.
    #[inline(always)]
    fn line(&self, date: usize, row: usize) -> &'a [Complex32] {
        let line = self.samples.index_axis_move(Axis(0), date).index_axis_move(Axis(0), row);
        line.to_slice().expect("rows are contiguous")
    }
}

/// How a pixel's SHPs are chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shp {
    /// The window around the pixel. Both edges are odd, and at most [`MAX_WINDOW`].
    pub window: Shape,
    /// The test of two pixels' amplitudes over time.
    pub statistic: Statistic,
    /// Accept a neighbour when the test gives a p-value above this. With `None`, accept every
    /// neighbour.
    pub alpha: Option<f64>,
    /// Keep only the SHPs that are 8-connected to the centre. Linking waives this for a pixel that is
    /// no point target and would be left with too few.
    pub connected: bool,
    /// With fewer SHPs than this, the centre included, a pixel keeps its own value, and its quality
    /// is measured against its window.
    pub min_count: usize,
}

impl Shp {
    /// The default `alpha`.
    pub const ALPHA: f64 = 0.001;

    /// How far a window reaches from its centre.
    pub fn halo(&self) -> Shape {
        Shape::new(self.window.rows / 2, self.window.cols / 2)
    }

    /// Whether the test can reject a neighbour at all, which takes enough `dates`.
    pub fn can_reject(&self, dates: usize) -> bool {
        self.alpha.is_some_and(|alpha| {
            self.statistic == Statistic::Glrt || ks::p_value(dates, dates) <= alpha
        })
    }

    /// Says what is wrong with these settings, if anything. The kernels panic on such.
    pub fn validate(&self) -> Result<(), String> {
        let Shape { rows, cols } = self.window;
        if [rows, cols].iter().any(|&edge| edge % 2 == 0 || edge > MAX_WINDOW) {
            return Err(format!(
                "a window's edges must be odd and at most {MAX_WINDOW}, not {}",
                self.window
            ));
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

/// A test of whether two pixels' amplitudes over time have one distribution. Both p-values are exact
/// for independent dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Statistic {
    /// Kolmogorov-Smirnov.
    #[default]
    Ks,
    /// The generalised likelihood ratio of two Rayleigh distributions, which compares mean powers.
    Glrt,
}

/// Whether a sample is data. Its power, and a window's sum of such, must be normal numbers.
#[inline(always)]
pub fn is_data(sample: Complex32) -> bool {
    (f32::MIN_POSITIVE..=f32::MAX / 4096.0).contains(&sample.norm_sqr())
}

/// Rounded once, so that equal moduli tie.
#[inline(always)]
fn amplitude(re: f32, im: f32) -> f32 {
    let (re, im) = (f64::from(re), f64::from(im));
    (re * re + im * im).sqrt() as f32
}

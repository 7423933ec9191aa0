//! The parameters and the results of phase linking, which all devices share.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3};
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::block::block_bytes;
use super::ministacks::Ministack;
use super::scatterers::{LOCAL_RADIUS, Scatterers};
use super::{MAX_WINDOW, Padded, Shp, adaptive};

/// The estimator of the phases from a pixel's coherence matrix C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The eigendecomposition-based maximum-likelihood estimator of interferometric phase (Ansari
    /// et al. 2018): the eigenvector of the elementwise product of inverse(|C|) and C with the
    /// smallest eigenvalue. |C| is first tapered by lag and shrunk toward the identity.
    #[default]
    Emi,
    /// Eigenvalue decomposition: the eigenvector of C with the largest eigenvalue.
    Evd,
    /// The phase triangulation algorithm (Ferretti et al. 2011): EMI's answer, improved toward the
    /// maximum of the same likelihood over unit phasors.
    Pta,
}

/// The parameters of phase linking.
#[derive(Clone, Debug, PartialEq)]
pub struct Linking {
    /// The acquisition time of each date, in days from any origin.
    pub days: Vec<i64>,
    /// The estimator.
    pub method: Method,
    /// The size of a cell, in input pixels. One pixel is linked in each: the point target with the
    /// lowest amplitude dispersion in the first ministack, or else the pixel at half the cell's
    /// rows and columns, rounded down.
    pub stride: Shape,
    /// The number of dates in a ministack. Ministacks count from the first date.
    pub ministack: usize,
    /// A flag to use the whole window everywhere. Without it, each pixel keeps the part of its
    /// window that moves as it does.
    pub fixed_window: bool,
}

impl Linking {
    /// The default `ministack`.
    pub const MINISTACK: usize = 32;

    /// Returns the defaults for dates on `days`: EMI at every pixel, with adaptive windows.
    pub fn new(days: impl IntoIterator<Item = i64>) -> Self {
        let days = days.into_iter().collect();
        let stride = Shape::square(1);
        Self { days, method: Method::Emi, stride, ministack: Self::MINISTACK, fixed_window: false }
    }

    /// Checks the parameters. The kernel panics on those that fail.
    ///
    /// # Errors
    ///
    /// If an edge of the stride is 0 or over [`MAX_WINDOW`], or the stack or a ministack has under
    /// two dates.
    pub fn validate(&self) -> Result<(), String> {
        let stride = self.stride;
        if [stride.rows, stride.cols].iter().any(|edge| !(1..=MAX_WINDOW).contains(edge)) {
            return Err(format!("a stride's edges must be from 1 to {MAX_WINDOW}, not {stride}"));
        }
        match (self.days.len(), self.ministack) {
            (0..2, _) => Err("linking takes at least two dates".to_owned()),
            (_, size @ 0..2) => Err(format!("a ministack has at least 2 dates, not {size}")),
            _ => Ok(()),
        }
    }

    /// Returns the halo that linking needs, in input pixels. It covers the window, the surroundings
    /// from which the window's pixels are classified, and the area from which an adaptive window is
    /// chosen.
    pub fn halo(shp: &Shp) -> Shape {
        let (window, pilots) = (shp.halo(), adaptive::layout::halo(shp.window));
        let reach = |pilots: usize, window: usize| pilots.max(window + LOCAL_RADIUS);
        Shape::new(reach(pilots.rows, window.rows), reach(pilots.cols, window.cols))
    }

    /// Lists the date indices of each ministack.
    pub fn ministacks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let (dates, size) = (self.days.len(), self.ministack);
        (0..dates).step_by(size).map(move |first| first..dates.min(first.saturating_add(size)))
    }

    /// Returns the memory that [`link`](super::link()) needs beside its input and output, as (fixed
    /// bytes, bytes for each input pixel).
    pub fn workspace_bytes(&self, shp: &Shp) -> (usize, usize) {
        let ministacks = || self.ministacks().map(Ministack::new);
        let blocks = ministacks().map(|ministack| {
            let channels = ministack.uncompressed().len().pow(2);
            block_bytes(shp, self.stride, ministack.used.len(), channels)
        });
        let adapted = ministacks().filter(|_| !self.fixed_window);
        let choices = adapted.map(|ministack| adaptive::workspace_bytes(shp, &ministack));
        let (choice, for_pixel) = choices.max().unwrap_or_default();
        let window = if self.fixed_window { 0 } else { shp.window.rows * size_of::<u64>() };
        let for_cell = 40 + window + self.days.len() * size_of::<Complex32>();
        let for_pixel =
            Scatterers::BYTES_PER_PIXEL + for_pixel + for_cell.div_ceil(self.stride.area());
        (blocks.max().unwrap_or(0).max(choice), for_pixel)
    }

    /// Returns the indices of the earlier dates whose [`estimates`](Linked::estimates) the last
    /// ministack builds on.
    pub fn prior_dates(&self) -> Vec<usize> {
        Ministack::new(self.last_start()..self.days.len()).earlier().to_vec()
    }

    /// Returns the index of the last ministack's first date.
    fn last_start(&self) -> usize {
        self.ministacks().last().map_or(0, |last| last.start)
    }
}

/// The result of phase linking, with a row and column for each cell of the stride.
///
/// The planes of a date or a ministack depend on no later ministack. The other planes have no data
/// where any date has none.
#[derive(Clone, Debug)]
pub struct Linked {
    /// The linked SLCs by (date, row, column): the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Array3<Complex32>,
    /// The temporal coherence by (ministack, row, column), from 0 to 1, or NaN without data.
    pub ministack_coherence: Array3<f32>,
    /// The independent looks behind the phase, by (ministack, row, column). The value is 1 where
    /// the pixel keeps its own phase, at least 2 elsewhere, and NaN without data.
    pub looks: Array3<f32>,
    /// The mean of the ministacks' temporal coherence, weighted by their numbers of dates.
    pub temporal_coherence: Array2<f32>,
    /// The standard deviation of the amplitude over its mean, or NaN without data.
    pub amplitude_dispersion: Array2<f32>,
    /// The number of SHPs in the last ministack, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
    /// The pixel's [`Class`](super::Class) in the last ministack.
    pub classes: Array2<u8>,
    /// The unit phasors that later ministacks build on, by (date, row, column). Only
    /// [`Device::link_last`](crate::Device::link_last) gives them, and only for a complete
    /// ministack.
    pub estimates: Option<Array3<Complex32>>,
}

/// The results of the ministacks before the last, from which linking resumes.
#[derive(Clone, Copy)]
pub struct PriorMinistacks<'a> {
    /// The [`Linked::estimates`] of the dates in [`Linking::prior_dates`].
    pub estimates: ArrayView3<'a, Complex32>,
    /// The [`Linked::temporal_coherence`] of the stack up to the previous ministack.
    pub temporal_coherence: ArrayView2<'a, f32>,
}

/// One call of the linking kernel: which ministacks to link, and what earlier ones found.
#[derive(Clone, Copy)]
pub struct LinkTask<'a, 'p> {
    /// The parameters, for the whole stack.
    pub linking: &'a Linking,
    /// A flag to link only the last ministack, and to return its [`Linked::estimates`].
    pub last_only: bool,
    /// The results of the ministacks that are not linked again, or `None` if all are linked.
    pub earlier: Option<PriorMinistacks<'p>>,
}

impl LinkTask<'_, '_> {
    /// Returns the index of the first date that is linked.
    pub fn first_date(&self) -> usize {
        if self.last_only { self.linking.last_start() } else { 0 }
    }

    /// Lists the ministacks that are linked.
    pub fn ministacks(&self) -> impl ExactSizeIterator<Item = Ministack> + use<> {
        let skipped = self.first_date() / self.linking.ministack;
        self.linking.ministacks().skip(skipped).map(Ministack::new)
    }

    /// Returns how many dates, from the stack's first, need their estimates kept: those before the
    /// last ministack, and its own too if the caller will build on them.
    pub fn estimated_dates(&self) -> usize {
        let dates = self.linking.days.len();
        let is_complete = dates.is_multiple_of(self.linking.ministack);
        if self.last_only && is_complete { dates } else { self.linking.last_start() }
    }

    /// Allocates the result for the core of `stack`, with the temporal coherence of any earlier
    /// ministacks filled in.
    ///
    /// # Panics
    ///
    /// If the parameters are not valid, `days` has not one entry for each date of `stack`, or
    /// `earlier` is not given exactly when some ministacks are skipped.
    pub fn empty_result(&self, stack: &Padded) -> Linked {
        self.linking.validate().unwrap_or_else(|fault| panic!("{fault}"));
        let (first, dates) = (self.first_date(), self.linking.days.len());
        assert_eq!(stack.samples.dim().0, dates, "each date needs its day");
        assert_eq!(self.earlier.is_some(), first > 0, "skipped ministacks need their results");
        let plane @ (rows, cols) = stack.core.over(self.linking.stride).shape().dim();
        let by_date = (dates - first, rows, cols);
        let by_ministack = (self.ministacks().len(), rows, cols);
        let earlier_coherence = self.earlier.map(|earlier| earlier.temporal_coherence.to_owned());
        Linked {
            slcs: Array3::zeros(by_date),
            ministack_coherence: Array3::from_elem(by_ministack, f32::NAN),
            looks: Array3::from_elem(by_ministack, f32::NAN),
            temporal_coherence: earlier_coherence.unwrap_or_else(|| Array2::zeros(plane)),
            amplitude_dispersion: Array2::zeros(plane),
            shp_count: Array2::zeros(plane),
            classes: Array2::zeros(plane),
            estimates: (self.estimated_dates() == dates).then(|| Array3::zeros(by_date)),
        }
    }
}

use std::ops::Range;

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis, s};
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::adaptive::{self, choose_windows};
use super::block::{Walk, walk_bytes};
use super::cells::Cells;
use super::lanes::{Complex, Real};
use super::linker::{Linker, estimate, load};
use super::ministacks::Ministack;
use super::pixels::{Pixels, for_each_vector};
use super::scatterers::{AROUND, Class, Scatterers, note_gaps, survey};
use super::{MAX_WINDOW, Padded, Shp, quality};
use crate::InstructionSet;

/// How phases are estimated from a pixel's coherence matrix C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The eigenvector of inverse(|C|) o C with the least eigenvalue (Ansari et al. 2018), with |C|
    /// gated by lag and shrunk toward the identity.
    #[default]
    Emi,
    /// The eigenvector of C with the greatest eigenvalue.
    Evd,
    /// EMI's answer, improved toward the same likelihood's maximum over unit phasors.
    Pta,
}

/// How a stack is linked.
#[derive(Clone, Debug, PartialEq)]
pub struct Linking {
    /// When each date was taken, in days from any origin.
    pub days: Vec<i64>,
    /// The estimator.
    pub method: Method,
    /// One pixel is linked in each cell of this size: its steadiest point target in the first
    /// ministack, or else the one at half its rows and columns, rounded down.
    pub stride: Shape,
    /// The dates that are linked together, counted from the first.
    pub ministack: usize,
    /// Use the whole window everywhere. Otherwise each pixel keeps the part that moves as it does.
    pub fixed_window: bool,
}

impl Linking {
    /// The default `ministack`.
    pub const MINISTACK: usize = 32;

    /// EMI at every pixel, for dates on `days`.
    pub fn new(days: impl IntoIterator<Item = i64>) -> Self {
        let (days, stride) = (days.into_iter().collect(), Shape::square(1));
        Self { days, method: Method::Emi, stride, ministack: Self::MINISTACK, fixed_window: false }
    }

    /// Says what is wrong with these settings, if anything. The kernel panics on such.
    pub fn validate(&self) -> Result<(), String> {
        if [self.stride.rows, self.stride.cols].iter().any(|edge| !(1..=MAX_WINDOW).contains(edge))
        {
            return Err(format!(
                "a stride's edges must be from 1 to {MAX_WINDOW}, not {}",
                self.stride
            ));
        }
        match (self.days.len(), self.ministack) {
            (0..2, _) => Err("linking takes at least two dates".to_owned()),
            (_, size @ 0..2) => Err(format!("a ministack has at least 2 dates, not {size}")),
            _ => Ok(()),
        }
    }

    /// How far the pixels that a result depends on reach: the window, what its pixels' classes
    /// are found from, and what it is adapted to.
    pub fn halo(shp: &Shp) -> Shape {
        let (window, pilots) = (shp.halo(), adaptive::halo(shp.window));
        Shape::new(pilots.rows.max(window.rows + AROUND), pilots.cols.max(window.cols + AROUND))
    }

    /// The dates of each ministack.
    pub fn ministacks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let (dates, size) = (self.days.len(), self.ministack);
        (0..dates).step_by(size).map(move |first| first..dates.min(first.saturating_add(size)))
    }

    /// The memory that [`link`] needs beside its input and output: bytes, and bytes for each pixel of
    /// the input.
    pub fn workspace_bytes(&self, shp: &Shp) -> (usize, usize) {
        let walks = self.ministacks().map(Ministack::new).map(|ministack| {
            walk_bytes(
                shp,
                self.stride,
                ministack.seen.len(),
                ministack.uncompressed().len().pow(2),
            )
        });
        let adapted = self.ministacks().filter(|_| !self.fixed_window).map(Ministack::new);
        let (choice, for_pixel) =
            adapted.map(|it| adaptive::workspace_bytes(shp, &it)).max().unwrap_or_default();
        let window = if self.fixed_window { 0 } else { shp.window.rows * size_of::<u64>() };
        let for_cell = 40 + window + self.days.len() * size_of::<Complex32>();
        (
            walks.max().unwrap_or(0).max(choice),
            Scatterers::BYTES_PER_PIXEL + for_pixel + for_cell.div_ceil(self.stride.area()),
        )
    }

    /// The earlier dates whose [`estimates`](Linked::estimates) the last ministack builds on.
    pub fn recalled(&self) -> Vec<usize> {
        let mut seen = Ministack::new(self.remembered()..self.days.len()).seen;
        seen.retain(|&date| date < self.remembered());
        seen
    }

    /// The dates before the last ministack.
    fn remembered(&self) -> usize {
        self.ministacks().last().map_or(0, |last| last.start)
    }
}

/// One consistent phase for each date, with a row and column for each cell of the stride.
///
/// A ministack's planes depend on no later date. All others have no data where any date has none.
#[derive(Clone, Debug)]
pub struct Linked {
    /// By (date, row, column): the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Array3<Complex32>,
    /// By (ministack, row, column): the temporal coherence, from 0 to 1, or NaN without data.
    pub ministack_coherence: Array3<f32>,
    /// By (ministack, row, column): the independent looks behind the phase. It is 1 where the pixel keeps
    /// its own phase, at least 2 elsewhere, and NaN without data.
    pub looks: Array3<f32>,
    /// The mean of the ministacks' temporal coherence over the dates.
    pub temporal_coherence: Array2<f32>,
    /// The standard deviation of the amplitude over its mean, or NaN without data.
    pub amplitude_dispersion: Array2<f32>,
    /// In the last ministack: the number of SHPs, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
    /// In the last ministack: the pixel's [`Class`].
    pub classes: Array2<u8>,
    /// From [`link_last`], if its ministack is complete: by (date, row, column), the phases that later
    /// ministacks build on.
    pub estimates: Option<Array3<Complex32>>,
}

/// What the ministacks before the last have found.
#[derive(Clone, Copy)]
pub struct PriorMinistacks<'a> {
    /// The [`Linked::estimates`] of the dates in [`Linking::recalled`].
    pub estimates: ArrayView3<'a, Complex32>,
    /// The [`Linked::temporal_coherence`] of the one before.
    pub temporal_coherence: ArrayView2<'a, f32>,
}

/// Links the phases of a stack. Its core starts at a cell's corner, and has [`Linking::halo`] around it.
pub fn link(simd: InstructionSet, stack: &Padded, shp: &Shp, linking: &Linking) -> Linked {
    link_from(simd, stack, shp, linking, None, false)
}

/// The same for the dates of the last ministack alone, and with the same bits. If there are `earlier`
/// ones, it needs what they found.
pub fn link_last(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    linking: &Linking,
    earlier: Option<PriorMinistacks>,
) -> Linked {
    assert_eq!(
        earlier.is_some(),
        linking.remembered() > 0,
        "the first ministack alone has none before"
    );
    link_from(
        simd,
        stack,
        shp,
        linking,
        earlier,
        linking.days.len().is_multiple_of(linking.ministack),
    )
}

fn link_from(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    linking: &Linking,
    earlier: Option<PriorMinistacks>,
    gives_estimates: bool,
) -> Linked {
    if let Err(fault) = linking.validate() {
        panic!("{fault}");
    }
    let (dates, first) = (linking.days.len(), earlier.map_or(0, |_| linking.remembered()));
    assert_eq!(stack.samples.dim().0, dates, "each date needs its day");
    let (mut cells, mut scatterers) =
        (Cells::new(stack.core, linking.stride), Scatterers::new(stack));
    let ((rows, cols), wanted) =
        (cells.dim(), linking.ministacks().skip(first / linking.ministack));
    let mut slcs = Array3::zeros((dates - first, rows, cols));
    let mut ministack_coherence = Array3::from_elem((wanted.len(), rows, cols), f32::NAN);
    let mut looks = ministack_coherence.clone();
    let estimated = if gives_estimates { dates } else { linking.remembered() };
    let mut estimates = Array3::zeros((estimated, rows, cols));
    let (mut shp_count, mut temporal_coherence) =
        (Array2::zeros((rows, cols)), Array2::zeros((rows, cols)));
    if let Some(earlier) = earlier {
        temporal_coherence.assign(&earlier.temporal_coherence);
        for (at, date) in linking.recalled().into_iter().enumerate() {
            estimates
                .index_axis_mut(Axis(0), date)
                .assign(&earlier.estimates.index_axis(Axis(0), at));
        }
        skip_to(simd, stack, linking, first, &mut cells, &mut scatterers);
    }
    let planes = ministack_coherence.outer_iter_mut().zip(looks.outer_iter_mut());
    for (own, (mut quality, mut looks)) in wanted.zip(planes) {
        let ministack = Ministack::new(own);
        advance(simd, stack, &ministack, &mut cells, &mut scatterers);
        let windows = (!linking.fixed_window).then(|| {
            dispatch!(simd.level, simd => choose_windows(simd, stack, shp, &cells, &ministack, &scatterers))
        });
        let (dates, scatterers) = (&ministack.seen[..], Some(&scatterers));
        let windows = windows.as_deref();
        let walk = Walk { stack: stack.reborrow(), shp, cells: &cells, dates, scatterers, windows };
        let planes = Planes {
            slcs: &mut slcs.as_slice_mut().expect("standard layout")
                [(ministack.own.start - first) * rows * cols..],
            quality: quality.as_slice_mut().expect("standard layout"),
            looks: looks.as_slice_mut().expect("standard layout"),
            estimates: estimates.as_slice_mut().expect("standard layout"),
        };
        shp_count =
            dispatch!(simd.level, simd => link_ministack(simd, &walk, &ministack, linking, planes));
        ministack.add_to_mean(quality.view(), &mut temporal_coherence);
    }
    let classes = Array2::from_shape_fn((rows, cols), |(row, col)| {
        let is_target = scatterers.is_target(cells.centres[row * cols + col]);
        Class::of(shp, shp_count[(row, col)].into(), is_target) as u8
    });
    Linked {
        amplitude_dispersion: dispersion(stack, &cells, &shp_count),
        estimates: gives_estimates.then(|| estimates.slice(s![first.., .., ..]).to_owned()),
        temporal_coherence,
        slcs,
        ministack_coherence,
        looks,
        shp_count,
        classes,
    }
}

/// Chooses the adaptive windows of the ministacks from the date `first` on, for a device that does the rest
/// of [`link`]. They are by ministack, then cell, then the window's row, with one bit for each pixel from
/// the left.
pub fn adaptive_windows(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    linking: &Linking,
    first: usize,
) -> Vec<Vec<u64>> {
    let (mut cells, mut scatterers) =
        (Cells::new(stack.core, linking.stride), Scatterers::new(stack));
    skip_to(simd, stack, linking, first, &mut cells, &mut scatterers);
    let ministacks = linking.ministacks().skip(first / linking.ministack).map(Ministack::new);
    Vec::from_iter(ministacks.map(|ministack| {
        advance(simd, stack, &ministack, &mut cells, &mut scatterers);
        dispatch!(simd.level, simd => choose_windows(simd, stack, shp, &cells, &ministack, &scatterers))
    }))
}

/// Brings new `cells` and `scatterers` to where the ministacks before the date `first` would leave them.
fn skip_to(
    simd: InstructionSet,
    stack: &Padded,
    linking: &Linking,
    first: usize,
    cells: &mut Cells,
    scatterers: &mut Scatterers,
) {
    if first > 0 && linking.stride.area() > 1 {
        advance(simd, stack, &Ministack::new(0..linking.ministack), cells, scatterers);
    }
    dispatch!(simd.level, simd => note_gaps(simd, stack, 0..first, scatterers));
}

/// Surveys the next ministack. The first one also chooses the cells' pixels.
fn advance(
    simd: InstructionSet,
    stack: &Padded,
    ministack: &Ministack,
    cells: &mut Cells,
    scatterers: &mut Scatterers,
) {
    dispatch!(simd.level, simd => survey(simd, stack, ministack, scatterers));
    if ministack.own.start == 0 {
        scatterers.prefer_targets(cells);
    }
}

fn dispersion(stack: &Padded, cells: &Cells, counts: &Array2<u16>) -> Array2<f32> {
    let mut sums = counts.mapv(|count| [if count > 0 { 0.0 } else { f64::NAN }; 2]);
    for plane in stack.samples.outer_iter() {
        for ([amplitudes, powers], &(row, col)) in sums.iter_mut().zip(&cells.centres) {
            let sample = plane[(row - stack.rect.top, col - stack.rect.left)];
            let amplitude = f64::from(sample.norm_sqr().sqrt());
            (*amplitudes, *powers) = (*amplitudes + amplitude, *powers + amplitude * amplitude);
        }
    }
    let dates = stack.samples.len_of(Axis(0)) as f64;
    sums.mapv(|[amplitudes, powers]| {
        (powers * dates / (amplitudes * amplitudes) - 1.0).abs().sqrt() as f32
    })
}

/// What a ministack writes to.
struct Planes<'a> {
    /// From its own first date on.
    slcs: &'a mut [Complex32],
    quality: &'a mut [f32],
    looks: &'a mut [f32],
    /// The phases that later ministacks build on. A pixel that is alone has its window's here, which
    /// are less noisy than its own should it find SHPs later.
    estimates: &'a mut [Complex32],
}

/// The entries below the diagonal, row by row.
fn lower_pairs(dates: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..dates).flat_map(|later| (0..later).map(move |earlier| (later, earlier)))
}

/// One over the independent looks in the masks of `pixels`, and at most a half.
#[inline(always)]
fn noise<S: Simd>(simd: S, walk: &Walk, pixels: &Pixels<S>) -> Real<S> {
    let (scatterers, mut noise) =
        (walk.scatterers.expect("linking has them"), Real::<S>::splat(simd, 0.5));
    for ((noise, cell), &place) in
        noise.as_mut_slice().iter_mut().zip(pixels.first..).zip(pixels.places)
    {
        let count: u32 = pixels.neighbours.mask(cell).map(u64::count_ones).sum();
        *noise = noise.min(scatterers.pixels_per_look(walk.cells.centres[place]) / count as f32);
    }
    noise
}

#[simd]
fn link_ministack<S: Simd>(
    simd: S,
    walk: &Walk,
    ministack: &Ministack,
    linking: &Linking,
    planes: Planes,
) -> Array2<u16> {
    let Planes { slcs, quality, looks, estimates } = planes;
    let (area, dates, extra) = (quality.len(), ministack.uncompressed(), ministack.extra_rows());
    let (is_last, one) = (estimates.len() < ministack.own.end * area, Complex::real(simd, 1.0));
    let mut linker = Linker::new(simd, ministack, linking);
    let (mut own, mut amplitudes) = (vec![one; dates.len()], vec![one.re; dates.len()]);
    for_each_vector(
        simd,
        walk,
        ministack.compressed..ministack.seen.len(),
        lower_pairs(dates.len()),
        #[inline(always)]
        |pixels| {
            let back = pixels.sample(0).unit(simd).conj();
            for (at, &date) in dates.iter().enumerate() {
                let sample = pixels.sample(ministack.compressed + at);
                own[at] = if date == 0 { one } else { sample.unit(simd).mul(back) };
                amplitudes[at] = sample.norm_sqr().sqrt();
            }
            let phases = linker.earlier.iter_mut().chain(&mut linker.phases[extra..]);
            for (phase, date) in
                phases.zip(&ministack.seen[..ministack.seen.len() - ministack.own.len()])
            {
                *phase = pixels.read_complex(&estimates[date * area..]);
            }
            load(simd, pixels, &mut linker);
            let mut measured = quality::of_own(simd, pixels, &linker.coherence, &own);
            let noise = noise(simd, walk, pixels);
            pixels.write_real(looks, pixels.alone.select(one.re, one.re / noise));
            if !(is_last && pixels.alone.all_true()) {
                estimate(simd, pixels, noise, &own, &mut linker);
                measured = pixels.alone.select(measured, quality::of_linked(simd, pixels, &linker));
            }
            pixels.write_coherence(quality, measured);
            for (at, date) in (dates.len() - ministack.own.len()..).zip(ministack.own.clone()) {
                let linked = linker.phases[extra + at];
                let phase = Complex::select(pixels.alone, own[at], linked);
                pixels.write_complex(
                    &mut slcs[(date - ministack.own.start) * area..],
                    phase.scale(amplitudes[at]),
                );
                if !is_last {
                    pixels.write_complex(&mut estimates[date * area..], linked);
                }
            }
        },
    )
}

//! Phase linking of a tile, one ministack after another.

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3, Axis, s};
use num_complex::Complex32;

use super::adaptive::choose_windows;
use super::block::KernelInput;
use super::cells::Cells;
use super::lanes::{Complex, Real};
use super::linker::{Linker, estimate, load};
use super::linking::{LinkTask, Linked, Linking};
use super::ministacks::Ministack;
use super::pixel_vector::{PixelVector, for_each_vector};
use super::scatterers::{Class, Scatterers, mark_no_data, survey};
use super::{Padded, Shp, quality};
use crate::InstructionSet;

/// Estimates one phase for each date and cell of `stack`, from the coherence matrix over the
/// pixel's SHPs.
///
/// The core must start at a cell's corner, and have [`Linking::halo`] around it.
///
/// # Panics
///
/// If `shp` or `linking` is not valid, or `linking.days` has not one entry for each date.
pub fn link(simd: InstructionSet, stack: &Padded, shp: &Shp, linking: &Linking) -> Linked {
    run_link(simd, stack, shp, &LinkTask { linking, last_only: false, earlier: None })
}

/// Links the ministacks that `task` names.
pub(crate) fn run_link(simd: InstructionSet, stack: &Padded, shp: &Shp, task: &LinkTask) -> Linked {
    let linking = task.linking;
    let mut linked = task.empty_result(stack);
    let first = task.first_date();
    let mut state = LinkState::before(simd, stack, linking, first);
    let (rows, cols) = state.cells.dim();
    let mut estimates = Array3::zeros((task.estimated_dates(), rows, cols));
    if let Some(earlier) = task.earlier {
        for (date, given) in linking.prior_dates().into_iter().zip(earlier.estimates.outer_iter()) {
            estimates.index_axis_mut(Axis(0), date).assign(&given);
        }
    }
    let planes = linked.ministack_coherence.outer_iter_mut().zip(linked.looks.outer_iter_mut());
    for (ministack, (mut quality, mut looks)) in task.ministacks().zip(planes) {
        state.advance(&ministack);
        let windows = (!linking.fixed_window).then(|| state.adaptive_windows(shp, &ministack));
        let input = KernelInput {
            scatterers: Some(&state.scatterers),
            windows: windows.as_deref(),
            ..KernelInput::new(stack, shp, &state.cells, &ministack.used)
        };
        let slcs = linked.slcs.as_slice_mut().expect("standard layout");
        let planes = Planes {
            slcs: &mut slcs[(ministack.own.start - first) * rows * cols..],
            quality: quality.as_slice_mut().expect("standard layout"),
            looks: looks.as_slice_mut().expect("standard layout"),
            estimates: estimates.as_slice_mut().expect("standard layout"),
        };
        linked.shp_count = dispatch!(simd.level, simd => {
            link_ministack(simd, &input, &ministack, linking, planes)
        });
        ministack.add_to_mean(quality.view(), &mut linked.temporal_coherence);
    }
    let LinkState { cells, scatterers, .. } = state;
    let counts = linked.shp_count.iter().zip(&cells.centres);
    for (class, (&count, &pixel)) in linked.classes.iter_mut().zip(counts) {
        *class = Class::of(shp, count.into(), scatterers.is_target(pixel)) as u8;
    }
    linked.amplitude_dispersion = dispersion(stack, &cells, &linked.shp_count);
    if let Some(kept) = &mut linked.estimates {
        kept.assign(&estimates.slice(s![first.., .., ..]));
    }
    linked
}

/// Chooses the adaptive windows of the ministacks of `task`, for a device that does the rest of
/// [`link`].
///
/// The result is indexed by ministack, then cell, then the window's row. Bit `n` of a row is set if
/// the `n`th pixel from the left may be summed.
pub fn adaptive_windows(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    task: &LinkTask,
) -> Vec<Vec<u64>> {
    let mut state = LinkState::before(simd, stack, task.linking, task.first_date());
    Vec::from_iter(task.ministacks().map(|ministack| {
        state.advance(&ministack);
        state.adaptive_windows(shp, &ministack)
    }))
}

/// The amplitude statistics and the cells' pixels, which carry over from one ministack to the next.
struct LinkState<'a> {
    simd: InstructionSet,
    stack: Padded<'a>,
    cells: Cells,
    scatterers: Scatterers,
}

impl<'a> LinkState<'a> {
    /// Returns the state that the ministacks before the date `first` would leave.
    fn before(simd: InstructionSet, stack: &Padded<'a>, linking: &Linking, first: usize) -> Self {
        let cells = Cells::new(stack.core, linking.stride);
        let mut state = Self { simd, stack: *stack, cells, scatterers: Scatterers::new(stack) };
        if first > 0 && linking.stride.area() > 1 {
            state.advance(&Ministack::new(0..linking.ministack));
        }
        dispatch!(simd.level, simd => mark_no_data(simd, stack, 0..first, &mut state.scatterers));
        state
    }

    /// Measures the amplitude statistics of the next ministack. The first one also chooses the
    /// cells' pixels.
    fn advance(&mut self, ministack: &Ministack) {
        let Self { simd, stack, cells, scatterers } = self;
        dispatch!(simd.level, simd => survey(simd, stack, ministack, scatterers));
        if ministack.own.start == 0 {
            scatterers.prefer_targets(cells);
        }
    }

    fn adaptive_windows(&self, shp: &Shp, ministack: &Ministack) -> Vec<u64> {
        let Self { simd, stack, cells, scatterers } = self;
        dispatch!(simd.level, simd => choose_windows(simd, stack, shp, cells, ministack, scatterers))
    }
}

/// Returns each cell's amplitude dispersion over all dates, or NaN where `counts` is 0.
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

/// The output planes of one ministack.
struct Planes<'a> {
    /// The linked SLCs, from the ministack's first date on.
    slcs: &'a mut [Complex32],
    quality: &'a mut [f32],
    looks: &'a mut [f32],
    /// The phases that later ministacks build on, from the stack's first date on. A pixel that
    /// keeps its own phase gets its window's here, which are less noisy should it find SHPs later.
    estimates: &'a mut [Complex32],
}

/// Lists the (row, column) of the entries below the diagonal, row by row.
fn lower_pairs(dates: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..dates).flat_map(|later| (0..later).map(move |earlier| (later, earlier)))
}

/// Returns one over the independent looks in the masks of `pixels`, and at most a half.
#[inline(always)]
fn noise<S: Simd>(simd: S, input: &KernelInput, pixels: &PixelVector<S>) -> Real<S> {
    let scatterers = input.scatterers.expect("linking has them");
    let mut noise = Real::<S>::splat(simd, 0.5);
    for ((noise, cell), &index) in
        noise.as_mut_slice().iter_mut().zip(pixels.first..).zip(pixels.indices)
    {
        let count: u32 = pixels.neighbours.mask(cell).map(u64::count_ones).sum();
        *noise = noise.min(scatterers.pixels_per_look(input.cells.centres[index]) / count as f32);
    }
    noise
}

/// Links one ministack into `planes`, and returns the SHP counts.
#[simd]
fn link_ministack<S: Simd>(
    simd: S,
    input: &KernelInput,
    ministack: &Ministack,
    linking: &Linking,
    planes: Planes,
) -> Array2<u16> {
    let Planes { slcs, quality, looks, estimates } = planes;
    let area = quality.len();
    let dates = ministack.uncompressed();
    let extra = ministack.extra_rows();
    let is_last = estimates.len() < ministack.own.end * area;
    let one = Complex::real(simd, 1.0);
    let mut linker = Linker::new(simd, ministack, linking);
    let (mut own, mut amplitudes) = (vec![one; dates.len()], vec![one.re; dates.len()]);
    for_each_vector(
        simd,
        input,
        ministack.compressed..ministack.used.len(),
        lower_pairs(dates.len()),
        #[inline(always)]
        |pixels| {
            let reference = pixels.sample(0).unit(simd).conj();
            for (at, &date) in dates.iter().enumerate() {
                let sample = pixels.sample(ministack.compressed + at);
                own[at] = if date == 0 { one } else { sample.unit(simd).mul(reference) };
                amplitudes[at] = sample.norm_sqr().sqrt();
            }
            let phases = linker.earlier.iter_mut().chain(&mut linker.phases[extra..]);
            for (phase, date) in phases.zip(ministack.earlier()) {
                *phase = pixels.read_complex(&estimates[date * area..]);
            }
            load(simd, pixels, &mut linker);
            let mut measured = quality::of_own(simd, pixels, &linker.coherence, &own);
            let noise = noise(simd, input, pixels);
            pixels.write_real(looks, pixels.keeps_own.select(one.re, one.re / noise));
            if !(is_last && pixels.keeps_own.all_true()) {
                estimate(simd, pixels, noise, &own, &mut linker);
                measured =
                    pixels.keeps_own.select(measured, quality::of_linked(simd, pixels, &linker));
            }
            pixels.write_coherence(quality, measured);
            for (at, date) in (dates.len() - ministack.own.len()..).zip(ministack.own.clone()) {
                let linked = linker.phases[extra + at];
                let phase = Complex::select(pixels.keeps_own, own[at], linked);
                let plane = &mut slcs[(date - ministack.own.start) * area..];
                pixels.write_complex(plane, phase.scale(amplitudes[at]));
                if !is_last {
                    pixels.write_complex(&mut estimates[date * area..], linked);
                }
            }
        },
    )
}

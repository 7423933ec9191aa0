use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use num_complex::Complex32;

use super::eigenvector::{Eigenvector, solve};
use super::emi::negated_weights;
use super::lanes::{Complex, Real, row_start, splat};
use super::pixels::{Pixels, for_each_vector};
use super::{Method, Padded, Shp};
use crate::InstructionSet;

/// One consistent phase for each date.
#[derive(Clone, Debug)]
pub struct Linked {
    /// By (date, row, column): the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Array3<Complex32>,
    /// How well those phases explain every pair's, from 0 to 1, or NaN without data.
    pub temporal_coherence: Array2<f32>,
    /// The number of SHPs, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
}

/// Links the phases of a stack of at least two dates.
pub fn link(simd: InstructionSet, stack: &Padded, shp: &Shp, method: Method) -> Linked {
    assert!(stack.samples.dim().0 >= 2, "linking takes at least two dates");
    dispatch!(simd.level, simd => link_blocks(simd, stack, shp, method))
}

/// The entries below the diagonal, row by row.
fn lower_pairs(dates: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..dates).flat_map(|later| (0..later).map(move |earlier| (later, earlier)))
}

#[simd]
fn link_blocks<S: Simd>(simd: S, stack: &Padded, shp: &Shp, method: Method) -> Linked {
    let (dates, shape) = (stack.samples.dim().0, stack.core.shape());
    let mut slcs = Array3::zeros((dates, shape.rows, shape.cols));
    let mut temporal_coherence = Array2::from_elem((shape.rows, shape.cols), f32::NAN);
    let planes = slcs.as_slice_mut().expect("standard layout");
    let quality = temporal_coherence.as_slice_mut().expect("standard layout");
    let mut linker = Linker::new(simd, dates, method);
    let shp_count = for_each_vector(
        simd,
        stack,
        shp,
        lower_pairs(dates),
        #[inline(always)]
        |pixels| {
            linker.load(simd, pixels);
            linker.estimate(simd, pixels);
            pixels.write_coherence(quality, linker.temporal_coherence(simd, pixels));
            for (date, (plane, phase)) in
                planes.chunks_exact_mut(shape.area()).zip(&linker.solver.vector).enumerate()
            {
                pixels.write_complex(plane, phase.scale(pixels.sample(date).norm_sqr().sqrt()));
            }
        },
    );
    Linked { slcs, temporal_coherence, shp_count }
}

struct Linker<S: Simd> {
    method: Method,
    solver: Eigenvector<S>,
    /// One over the root of each date's power.
    scales: Vec<Real<S>>,
    /// Lower triangles, as the solver's matrix.
    magnitudes: Vec<Real<S>>,
    weights: Vec<Real<S>>,
    column: Vec<Real<S>>,
}

impl<S: Simd> Linker<S> {
    fn new(simd: S, dates: usize, method: Method) -> Self {
        let (line, triangle) =
            (vec![splat(simd, 0.0); dates], vec![splat(simd, 0.0); row_start(dates)]);
        // EVD is EMI with all weights -1; they are stored negated.
        let weights = vec![splat(simd, 1.0); triangle.len()];
        Self {
            method,
            solver: Eigenvector::new(simd, dates),
            scales: line.clone(),
            magnitudes: triangle,
            weights,
            column: line,
        }
    }

    /// Forms the coherence matrix and its magnitudes. Lanes without data get the identity.
    #[inline(always)]
    fn load(&mut self, simd: S, pixels: &Pixels<S>) {
        for (scale, power) in self.scales.iter_mut().zip(pixels.powers) {
            *scale = power.sqrt().recip();
        }
        for (later, &scale) in self.scales.iter().enumerate() {
            let start = row_start(later);
            for (earlier, &other) in self.scales[..later].iter().enumerate() {
                let coherence = pixels.product(start - later + earlier).scale(scale * other);
                let magnitude = coherence.norm_sqr().sqrt();
                let sound = magnitude.simd_lt(2.0);
                self.solver.matrix[start + earlier] =
                    Complex::select(sound, coherence, Complex::real(simd, 0.0));
                self.magnitudes[start + earlier] = sound.select(magnitude, splat(simd, 0.0));
            }
            self.solver.matrix[start + later] = Complex::real(simd, 1.0);
        }
    }

    /// Leaves the unit phasors of the dates in the solver's vector.
    #[inline(always)]
    fn estimate(&mut self, simd: S, pixels: &Pixels<S>) {
        if !pixels.alone.all_true() {
            if self.method == Method::Emi {
                negated_weights(simd, &self.magnitudes, &mut self.weights, &mut self.column);
            }
            for (entry, &weight) in self.solver.matrix.iter_mut().zip(&self.weights) {
                *entry = entry.scale(-weight);
            }
            solve(simd, &mut self.solver);
        }
        let phases = &mut self.solver.vector;
        for (date, phase) in phases.iter_mut().enumerate() {
            *phase = Complex::select(pixels.alone, pixels.sample(date), *phase).unit(simd);
        }
        let back = std::mem::replace(&mut phases[0], Complex::real(simd, 1.0)).conj();
        for phase in &mut phases[1..] {
            *phase = phase.mul(back);
        }
    }

    #[inline(always)]
    fn temporal_coherence(&self, simd: S, pixels: &Pixels<S>) -> Real<S> {
        let (phases, zero) = (&self.solver.vector, Complex::real(simd, 0.0));
        let mut total = zero;
        for (later, phase) in phases.iter().enumerate() {
            let (start, mut row) = (row_start(later), zero);
            for (earlier, &other) in phases[..later].iter().enumerate() {
                let magnitude = self.magnitudes[start + earlier];
                let scale = self.scales[later] * self.scales[earlier] / magnitude;
                let observed = pixels.product(start - later + earlier).scale(scale);
                row = row.add(Complex::select(magnitude.simd_gt(0.0), observed, zero).mul(other));
            }
            total = total.add_product(row, phase.conj());
        }
        total.norm_sqr().sqrt() / row_start(phases.len() - 1) as f32
    }
}

//! The vectorised stack kernels against their plain twins, on every instruction set.

use ndarray::{Array3, s};
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::stack::plain::Neighbourhood;
use swathflow_kernels::stack::{Method, Padded, Shp, count_shp, filter, link};
use swathflow_kernels::{InstructionSet, simulate};

fn widen(value: Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}

fn simulated(size: Shape, dates: usize, seed: u64) -> Array3<Complex32> {
    simulate::Stack { size, dates, seed }.samples(Rect::whole(size))
}

/// Stacks with tied amplitudes and every kind of no data.
fn stacks() -> impl Strategy<Value = Array3<Complex32>> {
    (1..14usize, 1..50usize, 2..21usize, any::<u64>(), any::<bool>()).prop_map(
        |(rows, cols, dates, seed, coarse)| {
            let mut stack = simulated(Shape::new(rows, cols), dates, seed);
            if coarse {
                stack.mapv_inplace(|z| {
                    Complex32::new((z.re / 30.0).round(), (z.im / 30.0).round() + 0.5)
                });
            }
            let fills = [
                Complex32::ZERO,
                Complex32::new(f32::NAN, 1.0),
                Complex32::new(0.0, f32::INFINITY),
            ];
            stack
                .iter_mut()
                .step_by(37 * dates)
                .zip(fills.iter().cycle())
                .for_each(|(sample, fill)| *sample = *fill);
            stack
        },
    )
}

fn settings() -> impl Strategy<Value = Shp> {
    let cols = prop_oneof![4 => 0..11usize, 1 => 16..32usize];
    (0..5usize, cols, prop::option::weighted(0.8, 0.001..0.6), any::<bool>(), 0..30usize).prop_map(
        |(rows, cols, alpha, connected, min_count)| Shp {
            window: Shape::new(2 * rows + 1, 2 * cols + 1),
            alpha,
            connected,
            min_count,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn counts_and_filtering_match_the_plain_twin(stack in stacks(), shp in settings()) {
        let (dates, whole) = (stack.dim().0, Padded::whole(stack.view()));
        let pairs: Vec<_> = (1..dates).flat_map(|date| [(0, date), (date - 1, date)]).collect();
        let results: Vec<_> = InstructionSet::available().into_iter()
            .map(|simd| (count_shp(simd, &whole, &shp), filter(simd, &whole, &shp, &pairs)))
            .collect();
        for (row, col) in whole.rect.positions() {
            let plain = Neighbourhood::of(stack.view(), &shp, (row, col));
            let coherences = plain.as_ref().map(Neighbourhood::coherence);
            for (counts, filtered) in &results {
                prop_assert_eq!(counts[[row, col]] as usize, plain.as_ref().map_or(0, |plain| plain.shps.len()));
                prop_assert_eq!(filtered.shp_count[[row, col]], counts[[row, col]]);
                for (at, &pair) in pairs.iter().enumerate() {
                    let (mean, coherence) = (filtered.interferograms[[at, row, col]], filtered.coherence[[at, row, col]]);
                    let (Some(plain), Some(coherences)) = (&plain, &coherences) else {
                        prop_assert!(mean == Complex32::ZERO && coherence.is_nan());
                        continue;
                    };
                    let power = (plain.sums[(pair.0, pair.0)] * plain.sums[(pair.1, pair.1)]).re.sqrt();
                    prop_assert!((widen(mean) - plain.interferogram(pair)).norm() < 1e-5 * power / plain.shps.len() as f64);
                    prop_assert!((f64::from(coherence) - coherences[pair].norm()).abs() < 1e-5);
                }
            }
        }
    }

    #[test]
    fn linking_gives_the_same_bits_for_any_part_and_instruction_set(stack in stacks(), shp in settings(), corner in (0.0..1.0, 0.0..1.0)) {
        let whole = Padded::whole(stack.view());
        let expected = link(InstructionSet::default(), &whole, &shp, Method::Emi);
        let size = whole.rect.shape();
        let core = Rect { top: (corner.0 * size.rows as f64) as usize, left: (corner.1 * size.cols as f64) as usize, ..whole.rect };
        let rect = core.grow(shp.halo()).clip(size);
        let part = Padded { samples: stack.slice(s![.., rect.rows(), rect.cols()]), rect, core };
        for simd in InstructionSet::available() {
            let linked = link(simd, &part, &shp, Method::Emi);
            prop_assert_eq!(linked.slcs, expected.slcs.slice(s![.., core.rows(), core.cols()]));
            let coherence = expected.temporal_coherence.slice(s![core.rows(), core.cols()]);
            prop_assert_eq!(linked.temporal_coherence.mapv(f32::to_bits), coherence.mapv(f32::to_bits));
        }
    }
}

#[test]
fn linking_matches_the_plain_twin() {
    for (dates, window) in [(2, 5), (3, 7), (11, 7), (32, 9), (37, 5)] {
        let stack = simulated(Shape::new(5, 19), dates, dates as u64);
        let shp = Shp { window: Shape::square(window), min_count: 12, ..Shp::default() };
        let whole = Padded::whole(stack.view());
        for method in [Method::Emi, Method::Evd] {
            let linked = link(InstructionSet::default(), &whole, &shp, method);
            for (row, col) in whole.rect.positions() {
                let (phases, quality) =
                    Neighbourhood::of(stack.view(), &shp, (row, col)).unwrap().link(method);
                for (date, phase) in phases.iter().enumerate() {
                    let ours =
                        widen(linked.slcs[[date, row, col]] / stack[[date, row, col]].norm());
                    assert!(
                        (ours - phase).norm() < 2e-3,
                        "{method:?}, {dates} dates: {ours} for {phase}"
                    );
                }
                assert!((f64::from(linked.temporal_coherence[[row, col]]) - quality).abs() < 1e-3);
            }
        }
    }
}

#[test]
fn a_noiseless_stack_gives_its_own_phases_though_every_matrix_is_singular() {
    let truth = |date: usize| Complex32::cis(0.7 * (date * date) as f32);
    let speckle = simulated(Shape::new(9, 20), 1, 3);
    for scale in [1e-12, 1.0, 1e12] {
        let stack = Array3::from_shape_fn((30, 9, 20), |(date, row, col)| {
            speckle[[0, row, col]] * truth(date) * scale
        });
        for method in [Method::Emi, Method::Evd] {
            let shp = Shp { alpha: None, ..Shp::default() };
            let linked =
                link(InstructionSet::default(), &Padded::whole(stack.view()), &shp, method);
            assert!(
                linked
                    .slcs
                    .indexed_iter()
                    .all(|((date, ..), z)| (z / z.norm() - truth(date)).norm() < 1e-3)
            );
            assert!(
                linked.temporal_coherence.iter().all(|quality| (0.9999..=1.0).contains(quality))
            );
        }
    }
}

#[test]
fn a_bright_target_keeps_its_phase_and_leaves_no_trace_in_its_neighbours() {
    let mut stack = simulated(Shape::new(20, 30), 20, 5);
    let run = |stack: &Array3<_>| {
        link(InstructionSet::default(), &Padded::whole(stack.view()), &Shp::default(), Method::Emi)
    };
    stack.slice_mut(s![.., 10, 15]).fill(Complex32::ZERO);
    let without = run(&stack);
    (0..20).for_each(|date| stack[[date, 10, 15]] = Complex32::from_polar(1e6, date as f32));
    let with = run(&stack);
    for ((date, row, col), &value) in with.slcs.indexed_iter() {
        match (row, col) {
            (10, 15) => assert!((value / 1e6 - Complex32::cis(date as f32)).norm() < 1e-5),
            _ => assert_eq!(value, without.slcs[[date, row, col]]),
        }
    }
}

//! Unwrapping, against known truth.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use ndarray::{Array2, Zip, s};
use num_complex::Complex32;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::unwrap::{IfgSample, Merger, Unwrapped, grow};

/// Simulates an interferogram of `looks` looks, and its sample coherence.
fn observe(
    truth: &Array2<f32>,
    coherence: &Array2<f32>,
    looks: usize,
    seed: u64,
) -> Array2<IfgSample> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut speckle =
        || Complex32::new(StandardNormal.sample(&mut random), StandardNormal.sample(&mut random));
    Zip::from(truth).and(coherence).map_collect(|&phase, &coherence| {
        let (mut cross, mut powers) = (Complex32::ZERO, [0.0; 2]);
        for _ in 0..looks {
            let first = speckle();
            let second = first * coherence + speckle() * (1.0 - coherence * coherence).sqrt();
            cross += first * second.conj();
            powers = [powers[0] + first.norm_sqr(), powers[1] + second.norm_sqr()];
        }
        let coherence = (cross.norm() / (powers[0] * powers[1]).sqrt()).min(1.0);
        IfgSample { value: cross * Complex32::cis(phase), coherence }
    })
}

fn merge(input: &Array2<IfgSample>) -> Unwrapped {
    Merger::default().unwrap(input.view())
}

/// Returns the share of the pixels that `counts` that are on the commonest cycle.
fn right(result: &Unwrapped, truth: &Array2<f32>, counts: impl Fn((usize, usize)) -> bool) -> f64 {
    let mut cycles = BTreeMap::<i32, u32>::new();
    for (at, truth) in truth.indexed_iter().filter(|(at, _)| counts(*at)) {
        *cycles.entry(((result.phase[at] - truth) / TAU).round() as i32).or_default() += 1;
    }
    f64::from(*cycles.values().max().unwrap()) / f64::from(cycles.values().sum::<u32>())
}

fn bowl(dim: (usize, usize), centre: (f32, f32), width: f32, steepest: f32) -> Array2<f32> {
    Array2::from_shape_fn(dim, |(row, col)| {
        let distance = (row as f32 - centre.0).hypot(col as f32 - centre.1) / width;
        steepest * width * (0.5 - 0.5 * distance * distance).exp()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn clean_fringes_come_back_exactly(
        dim in prop_oneof![(1usize..70, 1usize..70), (1usize..30, 500usize..1100), (500usize..560, 1usize..30)],
        slopes in (-2.4f32..2.4, -2.4f32..2.4),
        scale in -30..30,
        coherence in prop_oneof![0.3f32..1.0, Just(f32::NAN)],
    ) {
        let ramp = Array2::from_shape_fn(dim, |(row, col)| slopes.0 * row as f32 + slopes.1 * col as f32);
        let truth = ramp + bowl(dim, (20.0, 30.0), 15.0, 0.5);
        let result = merge(&truth.mapv(|phase| IfgSample { value: Complex32::from_polar(2f32.powi(scale), phase), coherence }));
        prop_assert_eq!(right(&result, &truth, |_| true), 1.0);
    }

    #[test]
    fn any_input_keeps_its_phase_and_its_no_data_on_every_instruction_set(
        dim in prop_oneof![(1usize..90, 1usize..90), (1usize..40, 510usize..540)],
        coherence in 0f32..1.0,
        holes in 0f32..1.0,
        seed: u64,
    ) {
        let mut input = observe(&bowl(dim, (9.0, 9.0), 20.0, 1.0), &Array2::from_elem(dim, coherence), 2, seed);
        for (at, fringe) in input.iter_mut().enumerate().filter(|(_, fringe)| fringe.coherence < holes) {
            fringe.value = [0.0, f32::NAN, f32::INFINITY][at % 3].into();
        }
        let bits = |result: &Unwrapped| (result.phase.mapv(f32::to_bits), result.components.clone());
        for method in [Merger::unwrap, grow] {
            let results = Vec::from_iter(InstructionSet::available().into_iter().map(|simd| method(&mut Merger::new(simd, None), input.view())));
            prop_assert!(results.iter().all(|result| bits(result) == bits(&results[0])));
            for (at, fringe) in input.indexed_iter() {
                let (phase, component) = (results[0].phase[at], results[0].components[at]);
                match fringe.coherence < holes {
                    true => prop_assert!(phase.is_nan() && component == 0),
                    false => prop_assert!((fringe.value * Complex32::cis(-phase)).arg().abs() < 1e-4),
                }
            }
        }
    }
}

#[test]
fn a_steep_noisy_bowl_over_four_blocks_is_one_component() {
    let dim = (640, 700);
    let truth = bowl(dim, (500.0, 520.0), 50.0, 2.2);
    let input = observe(&truth, &Array2::from_elem(dim, 0.55), 5, 1);
    let merged = merge(&input);
    assert!(right(&merged, &truth, |_| true) > 0.998);
    let in_first = merged.components.iter().filter(|&&component| component == 1).count();
    assert!(in_first > truth.len() * 99 / 100);
    assert!(right(&grow(&mut Merger::default(), input.view()), &truth, |_| true) > 0.98);
}

#[test]
fn a_rupture_is_gone_around_and_not_crossed() {
    let dim = (400, 700);
    let taper = |col: usize| (-((col as f32 - 400.0) / 190.0).powi(4)).exp();
    let across = |row: usize| row as f32 - 199.5;
    let truth =
        Array2::from_shape_fn(dim, |(row, col)| 10.0 * (40.0 / across(row)).atan() * taper(col));
    let coherence = Array2::from_shape_fn(dim, |(row, col)| {
        0.6 - 0.5 * (-(across(row) / 3.0).powi(2)).exp() * taper(col)
    });
    for seed in 0..3 {
        let result = merge(&observe(&truth, &coherence, 10, seed));
        assert!(right(&result, &truth, |at| coherence[at] > 0.3) > 0.995);
    }
}

#[test]
fn an_aliased_bowl_on_the_edge_of_a_block_spoils_no_ground_around_it() {
    let dim = (300, 900);
    let truth = bowl(dim, (150.0, 512.0), 25.0, 5.0);
    let result = merge(&observe(&truth, &Array2::from_elem(dim, 0.9), 10, 3));
    let is_far = |(row, col): (usize, usize)| row.abs_diff(150).max(col.abs_diff(512)) > 80;
    assert_eq!(right(&result, &truth, is_far), 1.0);
}

#[test]
fn ground_beyond_noise_or_no_data_is_another_component_and_noise_is_in_none() {
    let dim = (200, 620);
    let (truth, mut coherence) = (bowl(dim, (0.0, 0.0), 300.0, 0.4), Array2::from_elem(dim, 0.7));
    coherence.slice_mut(s![.., 300..380]).fill(0.0);
    let mut input = observe(&truth, &coherence, 5, 2);
    input.slice_mut(s![.., 510..514]).fill(IfgSample::default());
    for method in [Merger::unwrap, grow] {
        let components = method(&mut Merger::default(), input.view()).components;
        for (cols, component) in [(0..295, 1), (385..508, 2), (516..620, 3), (310..370, 0)] {
            let part = components.slice(s![.., cols]);
            let found = part.iter().filter(|&&found| found == component).count();
            assert!(found > part.len() * 95 / 100, "{found} of {} are in {component}", part.len());
        }
    }
}

#[test]
fn smooth_phase_with_no_more_coherence_than_noise_gives_is_not_trusted() {
    let input = bowl((80, 80), (40.0, 40.0), 20.0, 0.5)
        .mapv(|phase| IfgSample { value: Complex32::cis(phase), coherence: 0.2 });
    let trusted = |looks| {
        Merger::new(Default::default(), Some(looks)).unwrap(input.view()).components[(40, 40)]
    };
    assert_eq!((trusted(200.0), trusted(5.0)), (1, 0));
}

/// Returns the share of all pixels that are in a component, but off its commonest cycle.
fn wrong_and_unmarked(result: &Unwrapped, truth: &Array2<f32>) -> f64 {
    let mut counts = BTreeMap::<u32, BTreeMap<i32, u32>>::new();
    for (at, &component) in result.components.indexed_iter().filter(|(_, found)| **found > 0) {
        let cycles = ((result.phase[at] - truth[at]) / TAU).round() as i32;
        *counts.entry(component).or_default().entry(cycles).or_default() += 1;
    }
    let off =
        |cycles: &BTreeMap<_, u32>| cycles.values().sum::<u32>() - cycles.values().max().unwrap();
    f64::from(counts.values().map(off).sum::<u32>()) / truth.len() as f64
}

/// Returns the share of all pixels that are in `component`.
fn share_of(result: &Unwrapped, component: u32) -> f64 {
    let members = result.components.iter().filter(|&&found| found == component);
    members.count() as f64 / result.components.len() as f64
}

/// Simulates a winding rupture through `centre`, at an angle of `strike`, whose `throw` in cycles varies along it.
fn rupture(
    dim: (usize, usize),
    centre: (f32, f32),
    strike: f32,
    throw: impl Fn(f32) -> f32,
) -> Array2<f32> {
    Array2::from_shape_fn(dim, |(row, col)| {
        let own =
            Complex32::new(col as f32 - centre.1, row as f32 - centre.0) * Complex32::cis(-strike);
        let across = own.im + 6.0 * (own.re / 70.0).sin();
        2.0 * throw(own.re) * (45.0 / across).atan()
    })
}

/// Simulates evenly coherent ground: a single look without a coherence, and few and many looks with one.
fn observations(truth: &Array2<f32>) -> [Array2<IfgSample>; 3] {
    [(1, 0.9), (4, 0.75), (20, 0.95)].map(|(looks, coherence)| {
        let input = observe(truth, &Array2::from_elem(truth.dim(), coherence), looks, 7);
        input.mapv(|own| if looks == 1 { IfgSample { coherence: f32::NAN, ..own } } else { own })
    })
}

#[test]
fn a_coherent_rupture_is_gone_around_even_where_its_throw_stays_at_whole_cycles() {
    // The middle of each trace does not show, and lies where blocks meet.
    for (cycles, strike) in [(1.0, 0.1), (3.0, 0.6), (6.0, -0.4), (4.5, 0.0)] {
        let truth = rupture((700, 1000), (470.0, 512.0), strike, |along| {
            cycles * (-(along / 150.0).powi(4)).exp()
        });
        for input in observations(&truth) {
            let result = merge(&input);
            assert!(wrong_and_unmarked(&result, &truth) < 5e-4, "{cycles} cycles");
            assert!(share_of(&result, 1) > 0.9, "{cycles} cycles");
            assert!(right(&result, &truth, |_| true) > 0.98, "{cycles} cycles");
        }
    }
}

#[test]
fn the_sides_of_a_coherent_rupture_across_the_image_are_two_components() {
    let throws: [fn(f32) -> f32; 5] = [
        |_| 0.5,
        |_| 2.3,
        |_| 5.7,
        |along| 3.0 + (along / 150.0).sin(),
        // It comes in unseen, and dies out.
        |along| 2.0 / (1.0 + (along / 30.0).exp()),
    ];
    for (case, throw) in throws.into_iter().enumerate() {
        let truth = rupture((400, 640), (200.0, 400.0), 0.5 * case as f32, throw);
        for input in observations(&truth) {
            let result = merge(&input);
            assert!(wrong_and_unmarked(&result, &truth) < 5e-4, "case {case}");
            assert!(share_of(&result, 2) > 0.2, "case {case}");
        }
    }
}

#[test]
fn a_rupture_gives_the_same_bits_on_every_instruction_set() {
    let truth =
        rupture((200, 700), (100.0, 500.0), 0.2, |along| 2.0 * (-(along / 110.0).powi(4)).exp());
    let [_, input, _] = observations(&truth);
    let results = InstructionSet::available()
        .into_iter()
        .map(|simd| Merger::new(simd, None).unwrap(input.view()));
    let expected = merge(&input);
    assert!(share_of(&expected, 0) > 0.01);
    results.for_each(|result| assert_eq!(result, expected));
}

#[test]
fn steep_fringes_and_edges_of_under_a_radian_are_no_ruptures() {
    let dim = (160, 600);
    let patch = |(high, wide): (f32, f32)| {
        Array2::from_shape_fn(dim, |(row, col)| {
            0.95 * f32::from(((row as f32 - 80.0) / high).hypot((col as f32 - 500.0) / wide) < 1.0)
        })
    };
    let bowls = [8.0, 15.0, 40.0].map(|width| bowl(dim, (80.0, 500.0), width, 1.2));
    for truth in bowls.into_iter().chain([(7.0, 10.0), (50.0, 80.0), (40.0, 1e4)].map(patch)) {
        for input in observations(&truth) {
            let result = merge(&input);
            assert!(share_of(&result, 1) > 0.98 && share_of(&result, 2) == 0.0);
        }
        let clean =
            merge(&truth.mapv(|phase| IfgSample { value: Complex32::cis(phase), coherence: 0.9 }));
        assert_eq!(share_of(&clean, 1), 1.0);
    }
}

#[test]
fn a_narrow_road_without_coherence_is_no_rupture() {
    let dim = (300, 300);
    let truth = bowl(dim, (0.0, 0.0), 200.0, 0.3);
    for (width, seed) in [(1.0, 5), (1.0, 6), (1.4, 7)] {
        let is_road = |(row, col): (usize, usize)| {
            (0.0..width).contains(&(row as f32 - 100.0 - 0.3 * col as f32))
        };
        let coherence = Array2::from_shape_fn(dim, |at| if is_road(at) { 0.0 } else { 0.8 });
        let result = merge(&observe(&truth, &coherence, 8, seed));
        assert!(share_of(&result, 1) > 0.98, "{width} pixels");
    }
}

#[test]
fn pixels_whose_cycle_noise_or_aliasing_decides_are_not_trusted() {
    let dim = (300, 300);
    for (steepest, coherence) in [(0.5, 0.4), (3.3, 0.6)] {
        let truth = bowl(dim, (150.0, 150.0), 40.0, steepest);
        let result = merge(&observe(&truth, &Array2::from_elem(dim, coherence), 5, 6));
        assert!(wrong_and_unmarked(&result, &truth) < 5e-4, "{steepest} radians a pixel");
        assert!(share_of(&result, 1) > 0.9, "{steepest} radians a pixel");
    }
}

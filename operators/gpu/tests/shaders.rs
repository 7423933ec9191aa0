//! The shaders against the scalar references and the CPU's kernels, on whatever adapter there is.

#[path = "../../kernels/tests/checks/mod.rs"]
mod checks;

use std::sync::LazyLock;

use checks::{link_on, linking, put_target, settings, simulated, stacks};
use ndarray::{Array2, Array3, ArrayView, Axis, Dimension, s};
use num_complex::Complex32;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_geometry::{Rect, Shape};
use swathflow_gpu::{Gpu, MAX_MINISTACK};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::device::{Device, Kernel, Trial};
use swathflow_kernels::stack::{Linked, Linking, Method, Padded, PriorMinistacks, Shp};
use swathflow_kernels::unwrap::{IfgSample, Merger};

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(0).expect("install mesa-vulkan-drivers"));
static CPU: LazyLock<InstructionSet> = LazyLock::new(InstructionSet::default);

/// Returns the share of `ours` that is not within `tolerance` of `theirs`. NaN matches NaN.
fn share_apart<D: Dimension>(
    ours: ArrayView<f32, D>,
    theirs: ArrayView<f32, D>,
    tolerance: f32,
) -> f32 {
    assert_eq!(ours.shape(), theirs.shape());
    let is_near = |(ours, theirs): &(&f32, &f32)| {
        (*ours - *theirs).abs() <= tolerance || ours.is_nan() && theirs.is_nan()
    };
    ours.iter().zip(&theirs).filter(|pair| !is_near(pair)).count() as f32 / ours.len() as f32
}

/// Links on the GPU, and checks the result against the CPU's. A share of `outliers` may differ,
/// where two eigenvalues are too close for single precision.
fn link_near_cpu(stack: &Array3<Complex32>, shp: &Shp, linking: &Linking, outliers: f32) -> Linked {
    let (ours, theirs) = (link_on(&*GPU, stack, shp, linking), link_on(&*CPU, stack, shp, linking));
    assert_eq!((&ours.shp_count, &ours.classes), (&theirs.shp_count, &theirs.classes));
    let sizes = theirs.slcs.mapv(|value| value.norm().max(f32::MIN_POSITIVE));
    let errors = (&ours.slcs - &theirs.slcs).mapv(Complex32::norm) / sizes;
    let shares = [
        share_apart(errors.view(), Array3::zeros(errors.dim()).view(), 2e-3),
        share_apart(ours.ministack_coherence.view(), theirs.ministack_coherence.view(), 2e-3),
        share_apart(ours.looks.view(), theirs.looks.view(), 0.05),
        share_apart(ours.temporal_coherence.view(), theirs.temporal_coherence.view(), 2e-3),
        share_apart(ours.amplitude_dispersion.view(), theirs.amplitude_dispersion.view(), 1e-3),
    ];
    assert!(shares.iter().all(|&share| share <= outliers), "{shares:?}");
    ours
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn counts_and_filtering_match_the_scalar_reference(stack in stacks(), shp in settings()) {
        checks::check_counts_and_filtering(std::slice::from_ref(&*GPU), &stack, &shp);
        let whole = Padded::whole(stack.view());
        prop_assert_eq!(GPU.mask_shp(&whole, &shp), CPU.mask_shp(&whole, &shp));
    }

    // Each size of matrix is a shader to compile, so the dates are fixed.
    #[test]
    fn linking_matches_the_cpu_for_any_shps_and_stride(
        stack in stacks().prop_filter("too few dates", |stack| stack.dim().0 >= 13), shp in settings(), stride in (1..4usize, 1..4usize),
    ) {
        let stack = stack.slice_move(s![..13, .., ..]);
        let stride = Shape::new(stride.0, stride.1).within(Shape::new(stack.dim().1, stack.dim().2));
        let linking = Linking { stride, ..linking(13) };
        link_near_cpu(&stack, &shp, &linking, 0.02);
    }

    #[test]
    fn growing_matches_the_cpu(rows in 1..150usize, cols in 1..150usize, noise in 0f32..3.0, holes in 0f32..0.4, seed in any::<u64>()) {
        let speckle = simulated(Shape::new(rows, cols), 2, seed);
        let input = Array2::from_shape_fn((rows, cols), |(row, col)| {
            let [one, other] = [0, 1].map(|date| speckle[[date, row, col]].arg());
            let phase = (row * row) as f32 / 150.0 + col as f32 + noise * one / 3.0;
            let coherence = (5.0 * other).sin().abs();
            IfgSample { value: Complex32::cis(phase) * f32::from(coherence > holes), coherence }
        });
        let [ours, theirs] = [&*GPU as &dyn Device, &*CPU].map(|device| device.grow(&mut Merger::default(), input.view()).unwrap());
        prop_assert_eq!(ours.components, theirs.components);
        prop_assert_eq!(share_apart(ours.phase.view(), theirs.phase.view(), 0.0), 0.0);
    }
}

#[test]
fn linking_matches_the_scalar_reference() {
    // Each method on each size of matrix is a shader, which takes lavapipe seconds to compile.
    for case in [(2, 32, 5), (3, 2, 7), (38, 32, 5), (70, 22, 19)] {
        checks::check_linking(&*GPU, case, &[Method::Emi]);
    }
    checks::check_linking(&*GPU, (20, 11, 7), &[Method::Evd, Method::Pta]);
}

#[test]
fn adaptive_windows_match_the_scalar_reference() {
    checks::check_adaptive_linking(&*GPU);
}

#[test]
fn a_noiseless_stack_gives_its_own_phases_though_every_matrix_is_singular() {
    checks::check_noiseless_linking(&*GPU, &[Method::Emi]);
}

#[test]
fn the_largest_ministack_and_window_are_linked_and_a_larger_ministack_is_refused() {
    let dates = 2 * MAX_MINISTACK;
    let shp = Shp { window: Shape::square(63), ..Shp::default() };
    let stack = simulated(Shape::new(40, 66), dates, 2);
    let largest =
        Linking { ministack: MAX_MINISTACK, stride: Shape::new(20, 33), ..linking(dates) };
    link_near_cpu(&stack, &shp, &largest, 0.0);
    let larger = Linking { ministack: MAX_MINISTACK + 1, ..largest };
    let refusal = GPU.link(&Padded::whole(stack.view()), &shp, &larger).unwrap_err();
    assert_eq!(refusal, "a GPU links at most 64 dates together, not 65");
}

#[test]
fn a_part_has_the_bits_of_the_whole_while_other_threads_use_the_device() {
    // Wider than one batch.
    let whole = Rect::whole(Shape::new(12, 150));
    let shp = Shp::default();
    let stack = simulated(whole.shape(), 13, 4);
    let linking = linking(13);
    let expected = link_near_cpu(&stack, &shp, &linking, 0.0);
    let check = |core: Rect| {
        let linked = GPU.link(&checks::padded(&stack, core, &shp), &shp, &linking).unwrap();
        assert_eq!(linked.slcs, expected.slcs.slice(s![.., core.rows(), core.cols()]));
        let coherence = expected.temporal_coherence.slice(s![core.rows(), core.cols()]);
        assert_eq!(linked.temporal_coherence, coherence);
    };
    std::thread::scope(|scope| {
        for at in 0..6 {
            scope.spawn(move || check(Rect::at(at, 23 * at, Shape::new(3 + at / 2, 30 + at))));
        }
    });
}

#[test]
fn ministacks_one_at_a_time_have_the_bits_of_all_at_once() {
    let mut stack = simulated(Shape::new(8, 24), 70, 9);
    let shp = Shp::default();
    put_target(&mut stack, (2, 6), 3e3);
    stack[[30, 3, 3]] = Complex32::ZERO;
    let up_to = |dates| Linking { ministack: 22, stride: Shape::square(2), ..linking(dates) };
    let all = link_near_cpu(&stack, &shp, &up_to(70), 0.0);
    let (mut estimates, mut before) = (Array3::zeros((0, 4, 12)), None::<Array2<f32>>);
    for own in up_to(70).ministacks() {
        let linking = up_to(own.end);
        let part = Padded::whole(stack.slice(s![..own.end, .., ..]));
        let prior = estimates.select(Axis(0), &linking.prior_dates());
        let earlier = (before.as_ref()).map(|before| PriorMinistacks {
            estimates: prior.view(),
            temporal_coherence: before.view(),
        });
        let last = GPU.link_last(&part, &shp, &linking, earlier).unwrap();
        assert_eq!(last.slcs, all.slcs.slice(s![own.clone(), .., ..]));
        assert_eq!(last.estimates.is_some(), own.len() == 22);
        last.estimates.iter().for_each(|more| estimates.append(Axis(0), more.view()).unwrap());
        before = Some(last.temporal_coherence);
    }
    assert_eq!(share_apart(before.unwrap().view(), all.temporal_coherence.view(), 0.0), 0.0);
}

#[test]
fn every_kernel_agrees_with_the_cpu_in_its_trial() {
    let shp = Shp::default();
    for (kernel, edge) in [
        (Kernel::Shp { shp, dates: 13 }, 32),
        (Kernel::Filter { shp, dates: 13, pairs: 20 }, 32),
        (Kernel::Link { shp, linking: linking(13) }, 32),
        (Kernel::Grow, 300),
    ] {
        let differences =
            Trial::new(&kernel, Shape::square(edge)).differences(&*CPU, &*GPU).unwrap();
        let none = Array2::zeros((edge, edge));
        assert!(share_apart(differences.view(), none.view(), 2e-3) < 0.002, "{kernel:?}");
    }
}

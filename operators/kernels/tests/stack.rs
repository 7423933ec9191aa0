//! The vectorised stack kernels against their scalar references, on every instruction set.

mod checks;

use checks::{linking, put_target, settings, simulated, stacks};
use ndarray::{Array3, s};
use num_complex::Complex32;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::stack::plain::Neighbourhood;
use swathflow_kernels::stack::{
    Class, Linked, Linking, Method, Padded, Shp, filter_masked, link, mask_shp,
};

const METHODS: [Method; 3] = [Method::Emi, Method::Evd, Method::Pta];

fn link_whole(stack: &Array3<Complex32>, shp: &Shp, linking: &Linking) -> Linked {
    checks::link_on(&InstructionSet::default(), stack, shp, linking)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn counts_and_filtering_match_the_scalar_reference(stack in stacks(), shp in settings()) {
        checks::check_counts_and_filtering(&InstructionSet::available(), &stack, &shp);
    }

    #[test]
    fn saved_masks_filter_as_the_scalar_reference_does(stack in stacks(), shp in settings()) {
        let whole = Padded::whole(stack.view());
        let masks = mask_shp(InstructionSet::default(), &whole, &shp);
        let pairs = &stack.slice(s![..1, .., ..]) * stack.mapv(|sample| sample.conj());
        let results: Vec<_> = InstructionSet::available().into_iter()
            .map(|simd| filter_masked(simd, &Padded::whole(pairs.view()), masks.view(), shp.window, shp.min_count))
            .collect();
        prop_assert!(results.iter().all(|other| other.interferograms == results[0].interferograms));
        for (row, col) in whole.rect.positions() {
            let plain = Neighbourhood::of(stack.view(), &shp, (row, col));
            prop_assert_eq!(results[0].shp_count[[row, col]] as usize, plain.as_ref().map_or(0, |plain| plain.shps.len()));
            for (second, &mean) in results[0].interferograms.slice(s![.., row, col]).iter().enumerate() {
                let Some(plain) = &plain else {
                    prop_assert_eq!(mean, Complex32::ZERO);
                    continue;
                };
                prop_assert!(checks::matches_reference(mean, plain, (0, second)));
            }
        }
    }

    #[test]
    fn linking_gives_the_same_bits_for_any_part_and_instruction_set(
        stack in stacks(), shp in settings(), corner in (0.0..1.0, 0.0..1.0), method in 0..3usize, stride in (1..4usize, 1..4usize), ministack in 2..24usize,
    ) {
        let whole = Rect::whole(Shape::new(stack.dim().1, stack.dim().2));
        let stride = Shape::new(stride.0, stride.1).within(whole.shape());
        let linking = Linking { method: METHODS[method], stride, ministack, ..linking(stack.dim().0) };
        let (expected, all) = (link_whole(&stack, &shp, &linking), whole.over(stride));
        prop_assert!(expected.ministack_coherence.iter().all(|quality| quality.is_nan() || (0.0..=1.0).contains(quality)));
        prop_assert_eq!(expected.temporal_coherence.mapv(f32::is_nan), expected.shp_count.mapv(|count| count == 0));
        prop_assert!(expected.slcs.iter().all(|value| value.is_finite()));
        let cells = Rect { top: (corner.0 * all.bottom as f64) as usize, left: (corner.1 * all.right as f64) as usize, ..all };
        let part = checks::padded(&stack, cells.times(stride), &shp);
        for simd in InstructionSet::available() {
            let linked = link(simd, &part, &shp, &linking); let place = s![.., cells.rows(), cells.cols()];
            prop_assert_eq!(linked.slcs, expected.slcs.slice(place));
            prop_assert_eq!(linked.ministack_coherence.mapv(f32::to_bits), expected.ministack_coherence.slice(place).mapv(f32::to_bits));
            prop_assert_eq!(linked.classes, expected.classes.slice(s![cells.rows(), cells.cols()]));
        }
    }
}

#[test]
fn linking_matches_the_scalar_reference() {
    for case in [(2, 32, 5), (3, 2, 7), (11, 32, 7), (32, 32, 9), (37, 32, 5), (70, 22, 19)] {
        checks::check_linking(&InstructionSet::default(), case, &METHODS);
    }
}

#[test]
fn adaptive_windows_match_the_scalar_reference() {
    checks::check_adaptive_linking(&InstructionSet::default());
}

#[test]
fn adaptive_windows_are_the_same_for_any_part_and_instruction_set() {
    let stack = checks::deforming(20);
    for (window, stride) in [((15, 21), (1, 1)), ((5, 9), (1, 2)), ((21, 27), (2, 5))] {
        let shp = Shp { window: Shape::new(window.0, window.1), ..Shp::default() };
        let stride = Shape::new(stride.0, stride.1);
        let linking = Linking { stride, ministack: 14, ..linking(20) };
        let expected = link_whole(&stack, &shp, &linking);
        let instruction_sets = InstructionSet::available().into_iter().cycle();
        for (left, simd) in (0..50).step_by(5).zip(instruction_sets) {
            let cells = Rect::at(left % 7, left / stride.cols, Shape::new(13, 15).over(stride));
            let part = checks::padded(&stack, cells.times(stride), &shp);
            let linked = link(simd, &part, &shp, &linking);
            assert_eq!(linked.slcs, expected.slcs.slice(s![.., cells.rows(), cells.cols()]));
        }
    }
}

fn link_adaptive_and_fixed(stack: &Array3<Complex32>) -> [Linked; 2] {
    [false, true].map(|fixed_window| {
        link_whole(stack, &Shp::default(), &Linking { fixed_window, ..linking(stack.dim().0) })
    })
}

/// Links moving ground with an adaptive and a fixed window, and gives each one's RMS error of phase over
/// the pixels that `matter`.
fn errors(dates: usize, phase: impl Fn(usize, f32, f32) -> f32, matter: Rect) -> [f32; 2] {
    let stack = checks::moving((dates, 48, 60), 1, &phase);
    let [adaptive, fixed] = link_adaptive_and_fixed(&stack);
    assert_eq!((&adaptive.classes, &adaptive.shp_count), (&fixed.classes, &fixed.shp_count));
    [adaptive, fixed].map(|linked| {
        let squares = (linked.slcs.indexed_iter())
            .filter(|&((_, row, col), _)| matter.contains(row, col))
            .map(|((date, row, col), slc)| {
                (slc * Complex32::cis(-phase(date, row as f32, col as f32))).arg().powi(2)
            });
        (squares.sum::<f32>() / (dates * matter.area()) as f32).sqrt()
    })
}

#[test]
fn adaptive_windows_follow_an_earthquake_on_any_date() {
    // The steepest gradients are along the columns, where adjacent pilots alias.
    for (dates, quake, gradient) in [(24, 12, 0.5), (24, 1, 1.0), (8, 4, 1.25), (48, 32, 0.7)] {
        let phase = |date, row, col| gradient * (col + 0.4 * row) * f32::from(date >= quake);
        let [adaptive, fixed] = errors(dates, phase, Rect::at(8, 10, Shape::new(32, 40)));
        assert!(adaptive < 0.45 && fixed > 0.6, "date {quake}: {adaptive} and {fixed} rad");
    }
}

#[test]
fn adaptive_windows_follow_a_bowl() {
    let phase = |date, row: f32, col: f32| {
        date as f32 * (-((row - 24.0).powi(2) + (col - 30.0).powi(2)) / 300.0).exp()
    };
    let [adaptive, fixed] = errors(30, phase, Rect::at(12, 18, Shape::square(24)));
    assert!(adaptive < 0.45 && fixed > 1.0, "{adaptive} and {fixed} rad");
}

#[test]
fn adaptive_windows_keep_to_a_landslide() {
    let slide = Rect::at(19, 23, Shape::new(10, 13));
    let phase =
        |date, row, col| 0.45 * date as f32 * f32::from(slide.contains(row as usize, col as usize));
    let [adaptive, fixed] = errors(30, phase, Rect::at(21, 25, Shape::new(6, 9)));
    assert!(adaptive < 0.3 && fixed > 1.0, "{adaptive} and {fixed} rad");
}

#[test]
fn adaptive_windows_shrink_in_rough_weather() {
    let phase = |date, row, col| 0.7 * checks::weather(date, row, col);
    let [adaptive, fixed] = errors(30, phase, Rect::at(8, 10, Shape::new(32, 40)));
    assert!(adaptive < 0.93 * fixed, "{adaptive} and {fixed} rad");
}

#[test]
fn still_ground_and_noise_keep_the_largest_window() {
    let still = checks::moving((30, 60, 90), 2, |date, _, _| (date * date) as f32);
    let noise = checks::moving((1, 1800, 90), 3, |_, _, _| 0.0);
    for stack in [still, noise.into_shape_with_order((30, 60, 90)).unwrap()] {
        let [adaptive, fixed] = link_adaptive_and_fixed(&stack).map(|linked| linked.looks);
        let shrunk = adaptive.iter().zip(&fixed).filter(|(one, other)| one != other).count();
        assert!(shrunk * 100 <= fixed.len(), "{shrunk} windows shrank");
    }
}

#[test]
fn a_noiseless_stack_gives_its_own_phases_though_every_matrix_is_singular() {
    checks::check_noiseless_linking(&InstructionSet::default(), &METHODS);
}

#[test]
fn a_bright_target_keeps_its_phase_and_leaves_no_trace_in_its_neighbours() {
    for alpha in [Some(Shp::ALPHA), None] {
        let shp = Shp { alpha, ..Shp::default() };
        let linking = Linking { ministack: 20, ..linking(40) };
        let [one, other] = [Complex32::ONE, Complex32::I].map(|rotation| {
            let mut stack = simulated(Shape::new(20, 30), 40, 5);
            put_target(&mut stack, (10, 15), 1e8);
            stack.slice_mut(s![1..;2, 10, 15]).mapv_inplace(|sample| sample * rotation);
            link_whole(&stack, &shp, &linking)
        });
        assert_eq!(one.classes[[10, 15]], Class::Persistent as u8);
        assert!(one.temporal_coherence[[10, 15]] > 0.99);
        assert!(other.temporal_coherence[[10, 15]] < 0.3);
        for ((date, row, col), &value) in one.slcs.indexed_iter() {
            let rotation = value * other.slcs[[date, row, col]].conj();
            match (row, col) {
                (10, 15) => assert!((value / 1e8 - Complex32::cis(date as f32)).norm() < 1e-4),
                // It is one of the pixels from which the looks are estimated.
                _ => assert!(rotation.arg().abs() < 0.01),
            }
        }
    }
}

#[test]
fn a_stride_gives_the_phases_of_each_cell_s_target_or_middle() {
    let mut stack = simulated(Shape::new(18, 70), 40, 7);
    put_target(&mut stack, (6, 24), 5e3);
    let shp = Shp::default();
    let every = Linking { ministack: 20, ..linking(40) };
    let all = link_whole(&stack, &shp, &every);
    for stride in [Shape::new(2, 2), Shape::new(3, 5)] {
        let some = link_whole(&stack, &shp, &Linking { stride, ..every.clone() });
        let of_target = some.slcs.slice(s![.., 6 / stride.rows, 24 / stride.cols]);
        assert_eq!(of_target, all.slcs.slice(s![.., 6, 24]));
        let mut at_middle = 0;
        for (row, col) in Rect::whole(Shape::new(18, 70).over(stride)).positions() {
            let cell = Rect::pixel(row, col).times(stride);
            let is_it = |(down, across): (usize, usize)| {
                let ours = some.slcs.slice(s![.., row, col]);
                let theirs = all.slcs.slice(s![.., down, across]);
                let mut both = ours.iter().zip(theirs);
                both.all(|(ours, theirs)| (ours - theirs).norm() < 1e-3 * ours.norm())
            };
            assert!(cell.positions().any(is_it), "{cell}");
            at_middle +=
                usize::from(is_it((cell.top + stride.rows / 2, cell.left + stride.cols / 2)));
        }
        assert!(at_middle * 100 > some.classes.len() * 90);
    }
}

#[test]
fn later_dates_leave_complete_ministacks_as_they_are() {
    let mut stack = simulated(Shape::new(12, 24), 75, 9);
    stack[[62, 3, 3]] = Complex32::ZERO;
    stack.slice_mut(s![61.., 6, 6]).fill(Complex32::from(1e5));
    let [before, after] = [60, 75].map(|dates| {
        let linking = Linking { ministack: 20, stride: Shape::new(1, 2), ..linking(dates) };
        link_whole(&stack.slice(s![..dates, .., ..]).to_owned(), &Shp::default(), &linking)
    });
    assert_eq!(before.slcs, after.slcs.slice(s![..60, .., ..]));
    assert_eq!(before.ministack_coherence, after.ministack_coherence.slice(s![..3, .., ..]));
    assert!(after.slcs.slice(s![60.., 3, 1]).iter().all(|&value| value == Complex32::ZERO));
}

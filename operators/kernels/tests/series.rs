//! Time series, against known truth and a plain solution.

use std::f32::consts::TAU;

use ndarray::{Array1, Array2, Array3, Axis, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{
    AtmosphereFilter, CycleSlipTest, HeightFilter, Inversion, Motion, MotionLayout, Network,
    Outcome, Series,
};

fn years(dates: usize) -> Vec<f64> {
    (0..dates).map(|date| date as f64 * 12.0 / 365.25).collect()
}

fn nearest(dates: usize, count: usize) -> Network {
    let pairs = (0..dates)
        .flat_map(|first| (first + 1..dates).take(count).map(move |second| (first, second)));
    Network::new(years(dates), pairs.collect())
}

fn normal(random: &mut Pcg64Mcg) -> f32 {
    StandardNormal.sample(random)
}

/// Forms the pairs of one row of pixels, from `dates` by (date, pixel).
fn pairs_of(network: &Network, dates: &Array2<f32>) -> Array3<f32> {
    Array3::from_shape_fn((network.pairs().len(), 1, dates.ncols()), |(pair, _, pixel)| {
        let (first, second) = network.pairs()[pair];
        dates[(second, pixel)] - dates[(first, pixel)]
    })
}

fn invert(inversion: &Inversion, phases: &Array3<f32>) -> Series {
    let rect = Rect::whole(Shape::new(1, phases.dim().2));
    inversion.invert(Default::default(), rect, phases.view(), None)
}

fn rms(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    (values.map(|value| value * value).sum::<f32>() / count).sqrt()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    /// At the least-squares solution, the residuals of each date's pairs add up to 0.
    #[test]
    fn any_network_is_solved_by_least_squares_whatever_shares_a_vector(dates in 2usize..14, density in 0.2f64..1.0, seed: u64) {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut pairs = nearest(dates, dates).pairs().to_vec();
        pairs.retain(|&pair| pair == (0, 1) || random.random_bool(density));
        let network = Network::new(years(dates), pairs.clone());
        let phases = Array3::from_shape_simple_fn((pairs.len(), 1, 21), || if random.random_bool(0.15) { f32::NAN } else { 3.0 * normal(&mut random) });
        let plain = invert(&Inversion { robust: false, ..Inversion::new(network.clone()) }, &phases);
        for (pixel, solved) in plain.dates.index_axis(Axis(1), 0).columns().into_iter().enumerate() {
            let present = Vec::from_iter((0..pairs.len()).filter(|&pair| !phases[(pair, 0, pixel)].is_nan()));
            let mut sums = vec![0.0; dates];
            for (&pair, (first, second)) in present.iter().map(|pair| (pair, pairs[*pair])) {
                let residual = phases[(pair, 0, pixel)] - (solved[second] - solved[first]);
                (sums[first], sums[second]) = (sums[first] - residual, sums[second] + residual);
            }
            prop_assert!(sums.iter().all(|sum| sum.is_nan() || sum.abs() < 1e-4));
            let group = &Network::new(years(dates), present.iter().map(|&pair| pairs[pair]).collect()).groups()[0];
            let known = Vec::from_iter((0..dates).filter(|&date| solved[date].is_finite()));
            prop_assert!(known == *group || known.is_empty() && group.len() < dates);
        }

        let (robust, coherence) = (Inversion::new(network), phases.mapv(|_| random.random::<f32>()));
        let bits = |simd, cols: std::ops::Range<usize>| {
            let (rect, part) = (Rect::at(0, cols.start, Shape::new(1, cols.len())), s![.., .., cols]);
            let series = robust.invert(simd, rect, phases.slice(part), Some(coherence.slice(part)));
            series.dates.slice(s![.., 0, -1]).mapv(f32::to_bits)
        };
        for (simd, last) in InstructionSet::available().into_iter().zip([5, 16, 21]) {
            prop_assert_eq!(bits(simd, 0..last), bits(Default::default(), last - 1..last));
        }
    }
}

#[test]
fn whole_cycles_are_repaired_and_show_in_the_closure() {
    let (network, mut random) = (nearest(100, 4), Pcg64Mcg::seed_from_u64(1));
    let truth = Array2::from_shape_fn((100, 500), |(date, _)| 20.0 * network.years()[date] as f32);
    let mut phases = pairs_of(&network, &truth).mapv(|phase| phase + 0.3 * normal(&mut random));
    let error = |robust, phases: &Array3<f32>| {
        let series = invert(&Inversion { robust, ..Inversion::new(network.clone()) }, phases);
        let error = rms(series.velocity.iter().map(|velocity| velocity - 20.0));
        (error, series.closure.mean().unwrap())
    };
    let (clean, closure) = error(false, &phases);
    assert_eq!(closure, 0.0);
    phases.mapv_inplace(|phase| {
        phase + if random.random_bool(0.02) { TAU * normal(&mut random).signum() } else { 0.0 }
    });
    let ((plain, _), (robust, closure)) = (error(false, &phases), error(true, &phases));
    assert!(plain > 2.5 * clean && robust < 1.1 * clean, "{clean} {plain} {robust}");
    assert!((closure - 0.058).abs() < 0.005);
}

#[test]
fn a_pixel_whose_long_pairs_all_alias_has_no_wrong_velocity() {
    let network = nearest(24, 3);
    let truth = Array2::from_shape_fn((24, 2), |(date, pixel)| [0.9, 1.2][pixel] * date as f32);
    let wrapped = pairs_of(&network, &truth).mapv(|phase| phase - TAU * (phase / TAU).round());
    let velocity = invert(&Inversion::new(network), &wrapped).velocity;
    assert!((velocity[(0, 0)] - 0.9 * 365.25 / 12.0).abs() < 1e-3, "{velocity}");
    assert!(velocity[(0, 1)].is_nan(), "{velocity}");
}

#[test]
fn two_standard_errors_hold_the_truth_with_or_without_persistent_noise() {
    let mut random = Pcg64Mcg::seed_from_u64(2);
    for (dates, memory) in [(8, 0.0), (32, 0.0), (32, 0.5), (32, 0.78), (100, 0.78)] {
        let network = nearest(dates, 2);
        let mut noise = Array2::from_shape_simple_fn((dates, 3000), || normal(&mut random));
        noise.accumulate_axis_inplace(Axis(0), |&last, next| {
            *next = memory * last + (1f32 - memory * memory).sqrt() * *next
        });
        let series = invert(&Inversion::new(network.clone()), &pairs_of(&network, &noise));
        let errors = series.velocity.iter().zip(&series.velocity_std);
        let held = errors.filter(|(error, std)| error.abs() <= 2.0 * **std).count();
        let mut stds = series.velocity_std.flatten().to_vec();
        stds.sort_by(f32::total_cmp);
        let ratio = stds[1500] / rms(series.velocity.iter().copied());
        assert!(held > 2700, "{dates} dates, memory {memory}: {held} held, ratio {ratio}");
        assert!(ratio < 1.7, "{dates} dates, memory {memory}: {held} held, ratio {ratio}");
    }
}

#[test]
fn a_lost_date_leaves_the_velocity_and_a_dem_error_is_told_from_motion() {
    let (network, mut random) = (nearest(20, 1), Pcg64Mcg::seed_from_u64(3));
    let factors = Vec::from_iter((0..20).map(|_| 0.1 * f64::from(normal(&mut random))));
    let truth = Array2::from_shape_fn((20, 3), |(date, _)| {
        (-7.0 * network.years()[date] + 12.0 * factors[date]) as f32
    });
    let mut phases = pairs_of(&network, &truth);
    phases[(18, 0, 1)] = f32::NAN;
    phases.slice_mut(s![4.., 0, 2]).fill(f32::NAN);
    let inversion = Inversion { height_factors: Some(factors), ..Inversion::new(network.clone()) };
    let series = invert(&inversion, &phases);
    for pixel in [(0, 0), (0, 1)] {
        assert!((series.velocity[pixel] + 7.0).abs() < 1e-4);
        assert!((series.terms[(0, pixel.0, pixel.1)] - 12.0).abs() < 1e-4);
    }
    assert!((series.dates[(9, 0, 1)] + 7.0 * network.years()[9] as f32).abs() < 1e-4);
    assert!(series.dates[(19, 0, 1)].is_nan() && series.velocity[(0, 2)].is_nan());
    assert!(Inversion { height_factors: Some(years(20)), ..inversion }.design().is_err());
}

#[test]
fn a_long_pair_crosses_a_gap_and_without_one_a_break_has_no_velocity() {
    let mut pairs = nearest(20, 1).pairs().to_vec();
    pairs.push((6, 13));
    let network = Network::new(years(20), pairs);
    let truth = Array2::from_shape_fn((20, 3), |(date, _)| if date < 10 { 0.0 } else { 30.0 });
    let mut phases = pairs_of(&network, &truth);
    // The long pair is a cycle off where it is needless, crosses a gap in the next pixel, and is absent in the last.
    phases[(19, 0, 0)] += TAU;
    phases.slice_mut(s![8..11, 0, 1..]).fill(f32::NAN);
    phases[(19, 0, 2)] = f32::NAN;
    let pair_tiers = Vec::from_iter((0..20).map(|pair| u8::from(pair == 19)));
    let series = invert(&Inversion { pair_tiers, ..Inversion::new(network) }, &phases);
    assert!((0..2).all(|pixel| (series.dates[(19, 0, pixel)] - 30.0).abs() < 1e-4));
    assert_eq!(series.pairs.flatten().to_vec(), [19, 17, 16]);
    let expected = [Outcome::Solved, Outcome::Solved, Outcome::Broken];
    assert_eq!(series.outcomes.flatten().to_vec(), expected.map(|it| it as u8));
    assert!(series.velocity[(0, 2)].is_nan());
    assert!(series.dates[(8, 0, 2)] == 0.0);
    assert!(series.dates[(11, 0, 2)].is_nan());
}

#[test]
fn one_pair_does_not_carry_a_pixel_across_an_interval_where_five_disconnect_it() {
    let inversion = Inversion::new(nearest(12, 3));
    let pairs = inversion.network.pairs();
    // The first pixel is apart across one interval but for one pair, and the second on one date.
    let apart =
        Array3::from_shape_fn((pairs.len(), 1, 2), |(pair, _, pixel)| match (pairs[pair], pixel) {
            ((first, second), 0) => first < 6 && second >= 6 && (first, second) != (4, 7),
            ((first, second), _) => first == 6 || second == 6,
        });
    let mut phases = apart.mapv(|is_apart| if is_apart { f32::NAN } else { 0.0 });
    inversion.drop_disconnected_intervals(apart.view(), phases.view_mut());
    let outcomes = invert(&inversion, &phases).outcomes;
    assert_eq!(outcomes.flatten().to_vec(), [Outcome::Broken as u8, Outcome::Solved as u8]);
}

#[test]
fn dates_on_which_a_pixel_is_cut_off_are_no_break() {
    let inversion = Inversion::new(nearest(12, 3));
    let pairs = inversion.network.pairs();
    let apart = Array3::from_shape_fn((pairs.len(), 1, 1), |(pair, ..)| {
        [pairs[pair].0, pairs[pair].1].iter().any(|date| (5..7).contains(date))
    });
    let mut phases = apart.mapv(|is_apart| if is_apart { f32::NAN } else { 0.0 });
    inversion.drop_disconnected_intervals(apart.view(), phases.view_mut());
    assert_eq!(invert(&inversion, &phases).dates[(11, 0, 0)], 0.0);
}

#[test]
fn pairs_that_are_split_over_a_date_leave_no_step() {
    let inversion = Inversion::new(nearest(20, 3));
    let pairs = inversion.network.pairs();
    // Date 7 is half a cycle from its neighbours, and the pairs that end on it take the other cycle.
    let phases = Array3::from_shape_fn((pairs.len(), 1, 1), |(pair, ..)| {
        if pairs[pair].0 == 7 || pairs[pair].1 == 7 { -TAU / 2.0 } else { 0.0 }
    });
    let dates = invert(&inversion, &phases).dates;
    let is_right = |(date, value): (usize, &f32)| date == 7 || value.abs() < 0.1;
    assert!(dates.iter().enumerate().all(is_right), "{dates}");
}

#[test]
fn a_lone_slip_is_found_and_steep_fringes_and_an_edge_are_not() {
    let mut series = Array3::from_shape_fn((3, 12, 30), |(date, _, col)| match col {
        ..10 => 0.0,
        10..20 => 10.0 * date as f32,
        _ => 10.0 * date as f32 + 5.0 * (col - 20) as f32,
    });
    series[(2, 5, 4)] += TAU;
    series[(1, 3, 15)] = f32::NAN;
    let slipped = CycleSlipTest { cycle: TAU }.find(Default::default(), series.view());
    let inner = slipped.indexed_iter().filter(|(at, slipped)| **slipped && at.1 < 29);
    assert_eq!(Vec::from_iter(inner.map(|(at, _)| at)), [(5, 4)]);
}

#[test]
fn the_atmosphere_filter_takes_what_is_wide_and_brief_and_leaves_motion() {
    let (years, mut random) = (years(40), Pcg64Mcg::seed_from_u64(4));
    let weather = Vec::from_iter((0..40).map(|_| normal(&mut random)));
    let motion =
        Array3::from_shape_fn((40, 20, 30), |(date, _, col)| col as f32 * years[date] as f32);
    let mut series =
        &motion + &Array3::from_shape_fn(motion.dim(), |(date, ..)| weather[date] - weather[0]);
    series[(7, 3, 3)] = f32::NAN;
    let filter = AtmosphereFilter { years, duration: 0.1, window: Shape::square(9) };
    let delay = filter.delay(series.view(), Rect::whole(Shape::new(20, 30)));
    let scatter = |all: &Array3<f32>| (all - &motion).slice(s![.., 10, 10]).std(0.0);
    assert!(scatter(&(&series - &delay)) < 0.45 * scatter(&series));
    let of_motion = filter.delay(motion.view(), Rect::whole(Shape::new(20, 30)));
    assert!(of_motion.iter().all(|delay| delay.abs() < 1e-4));
    let part = filter.delay(series.slice(s![.., ..14, 2..]), Rect::at(0, 4, Shape::new(10, 9)));
    assert_eq!(part, delay.slice(s![.., ..10, 6..15]));
}

#[test]
fn weather_is_no_error_of_the_dem_and_towers_and_a_plateau_are() {
    let (network, mut random) = (nearest(30, 3), Pcg64Mcg::seed_from_u64(5));
    let factors =
        Vec::from_iter((0..30).map(|date| f64::from(normal(&mut random)) + 0.03 * date as f64));
    // The weather grows away from the reference, and follows the baselines by about one standard error.
    let (baselines, chance) = (Array1::from_iter(factors.iter().map(|&it| it as f32)), 0.2);
    let noise = Array1::from_shape_simple_fn(30, || normal(&mut random));
    let weather =
        &noise + &baselines * (chance - noise.dot(&baselines) / baselines.dot(&baselines));
    let height = |col: usize| f32::from(col == 40) * 9.0 + f32::from(col >= 70) * 30.0;
    let delay = |date: usize, col: usize| (weather[date] - weather[0]) * col as f32 / 10.0;
    let dates = Array2::from_shape_fn((30, 100), |(date, col)| {
        delay(date, col) + height(col) * (factors[date] - factors[0]) as f32
    });
    let phases = pairs_of(&network, &dates);
    let inversion = Inversion { height_factors: Some(factors), ..Inversion::new(network) };
    let series = invert(&inversion, &phases);
    let filter = HeightFilter::new(&inversion).unwrap();
    let layout =
        MotionLayout { dates: 30, function: Default::default(), dem_error: true, vertical: false };
    let mut motion = Motion::new(&series, layout, Default::default(), |_| false);
    let at_reference = HeightFilter::smooth(motion.dem_error()[0], Rect::pixel(0, 0))[(0, 0)];
    let spurious = HeightFilter::spurious(motion.dem_error(), at_reference);
    motion.restore_heights(&filter, &spurious);

    let errors = |col| {
        [series.terms.index_axis(Axis(0), 0), motion.dem_error()[0]]
            .map(|it| (it[(0, col)] - height(col)).abs())
    };
    let [before, after] = errors(55);
    let [_, of_tower] = errors(40);
    let [fitted, of_plateau] = errors(90);
    assert!(after < 0.4 * before && of_tower < 1.0, "{before} to {after} m, and {of_tower} m");
    let velocity = motion.estimates().next().unwrap();
    assert!((fitted - of_plateau).abs() < 0.1 && velocity[(0, 0)] == 0.0);
    let restored = pairs_of(&inversion.network, &motion.dates().index_axis(Axis(1), 0).to_owned());
    let without = invert(&Inversion::new(nearest(30, 3)), &restored);
    assert!((&without.velocity - &velocity).iter().all(|it| it.abs() < 1e-3));
}

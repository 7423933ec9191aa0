//! Time functions and events, against known truth.

use std::f64::consts::TAU;

use ndarray::{Array3, Axis, s};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::series::{
    Design, EventDetector, Events, MissingTerm, Term, TimeFunction, Unresolved,
};

const PIXELS: usize = 4000;

fn years(dates: usize) -> Vec<f64> {
    (0..dates).map(|date| date as f64 * 12.0 / 365.25).collect()
}

/// Makes a row of series: `truth(date, pixel)`, and noise of this `deviation` and `correlation` from date to date.
fn noisy(
    dates: usize,
    (deviation, correlation): (f64, f64),
    truth: impl Fn(usize, usize) -> f64,
) -> Array3<f32> {
    let (mut random, mut noise) = (Pcg64Mcg::seed_from_u64(dates as u64), vec![0.0; PIXELS]);
    Array3::from_shape_fn((dates, 1, PIXELS), |(date, _, pixel)| {
        let kept = if date > 0 { correlation } else { 0.0 };
        noise[pixel] = kept * noise[pixel]
            + (1.0 - kept * kept).sqrt() * random.sample::<f64, _>(StandardNormal);
        (truth(date, pixel) + deviation * noise[pixel]) as f32
    })
}

fn with_gaps(mut series: Array3<f32>) -> Array3<f32> {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    series
        .slice_mut(s![.., .., ..;3])
        .mapv_inplace(|it| if random.random_bool(0.15) { f32::NAN } else { it });
    series
}

fn share(holds: impl Fn(usize) -> bool) -> f64 {
    (0..PIXELS).filter(|&pixel| holds(pixel)).count() as f64 / PIXELS as f64
}

fn all_terms() -> TimeFunction {
    let cycle = |per_year| Term::Cycle { per_year, new_year: -0.1 };
    let decay = Term::Logarithm { onset: 1.3, scale: 0.08 };
    TimeFunction {
        terms: vec![Term::Power(2), cycle(1), cycle(2), Term::Step(1.3), decay],
        span: None,
    }
}

/// The velocity, acceleration, both amplitudes and peak days, step, logarithm and DEM error of [`motion`].
const TRUTH: [f64; 9] = [-20.0, 4.0, 10.0, 74.05, 0.0, f64::NAN, 30.0, 8.0, 15.0];

fn motion(time: f64, height_factor: f64) -> f64 {
    let after = if time > 1.3 { 30.0 + 8.0 * (1.0 + (time - 1.3) / 0.08).ln() } else { 0.0 };
    -20.0 * time
        + 2.0 * time * time
        + 10.0 * (TAU * (time - 0.1)).cos()
        + after
        + 15.0 * height_factor
}

fn fit(series: impl FnOnce(&dyn Fn(usize, usize) -> f64) -> Array3<f32>) -> Array3<f32> {
    let (years, function) = (years(90), all_terms());
    let factors = Vec::from_iter((0..90).map(|date| (date as f64 * 37.0).powi(2).sin() * 0.2));
    let design = Design::new(&years, &function, Some(&factors)).unwrap();
    let mut fitted = design
        .fit(Default::default(), series(&|date, _| motion(years[date], factors[date])).view());
    function.to_amplitudes(fitted.view_mut());
    fitted
}

#[test]
fn every_term_is_found_exactly_without_noise_whatever_dates_are_missing() {
    let fitted = fit(|truth| with_gaps(noisy(90, (0.0, 0.0), truth)));
    for (estimate, truth) in TRUTH.iter().enumerate().filter(|(_, truth)| !truth.is_nan()) {
        let is_exact = |pixel| (f64::from(fitted[(2 * estimate, 0, pixel)]) - truth).abs() < 1e-3;
        assert_eq!(share(is_exact), 1.0, "{estimate}");
    }
}

#[test]
fn two_standard_errors_hold_the_truth_in_independent_and_in_correlated_noise() {
    for correlation in [0.0, 0.3, 0.6] {
        let fitted = fit(|truth| with_gaps(noisy(90, (5.0, correlation), truth)));
        for (estimate, truth) in TRUTH.iter().enumerate().filter(|(_, truth)| !truth.is_nan()) {
            let at = |plane: usize, pixel| f64::from(fitted[(2 * estimate + plane, 0, pixel)]);
            let held = share(|pixel| (at(0, pixel) - truth).abs() < 2.0 * at(1, pixel));
            println!("{correlation} {estimate} {held}");
            assert!(
                (0.9..0.99).contains(&held),
                "{held} of estimate {estimate} at a correlation of {correlation}"
            );
        }
    }
}

#[test]
fn a_pixel_has_the_same_bits_beside_any_others_and_on_any_instruction_set() {
    let (years, function) = (years(90), all_terms());
    let series =
        with_gaps(noisy(90, (3.0, 0.2), |date, pixel| f64::from(date > pixel % 200) * 20.0));
    let (design, detector) = (
        Design::new(&years, &function, None).unwrap(),
        EventDetector::new(&years, &function, 0.01).unwrap(),
    );
    let bits = |simd, cols: std::ops::Range<usize>| {
        let part = series.slice(s![.., .., cols]);
        let (mut all, events) = (design.fit(simd, part), detector.detect(simd, part));
        for plane in [
            events.step_size,
            events.step_std,
            events.departure,
            events.missing_term.mapv(f32::from),
        ] {
            all.push(Axis(0), plane.view()).unwrap();
        }
        all.mapv(|it| if it.is_nan() { 0 } else { it.to_bits() })
    };
    let whole = bits(InstructionSet::default(), 0..200);
    for simd in InstructionSet::available() {
        (0..199).step_by(7).for_each(|left| {
            assert_eq!(bits(simd, left..left + 2), whole.slice(s![.., .., left..left + 2]))
        });
    }
}

#[test]
fn a_term_that_the_dates_do_not_resolve_is_refused_or_leaves_no_data() {
    let function = |times: &[f64]| TimeFunction {
        terms: times.iter().map(|&it| Term::Step(it)).collect(),
        span: None,
    };
    for (times, term) in [(&[-1.0][..], 0), (&[5.0], 0), (&[0.2, 0.201], 1)] {
        assert_eq!(
            Design::new(&years(20), &function(times), None).unwrap_err(),
            Unresolved::Term(term)
        );
    }
    let mut series = noisy(20, (1.0, 0.0), |_, _| 0.0);
    series.slice_mut(s![..2, 0, 1]).fill(f32::NAN);
    let fitted = Design::new(&years(20), &function(&[0.05]), None)
        .unwrap()
        .fit(Default::default(), series.view());
    assert!(
        fitted[(0, 0, 0)].is_finite() && fitted.slice(s![.., 0, 1]).iter().all(|it| it.is_nan())
    );
}

fn detect(series: Array3<f32>) -> Events {
    let detector =
        EventDetector::new(&years(series.dim().0), &TimeFunction::default(), 0.01).unwrap();
    detector.detect(Default::default(), series.view())
}

fn seasons(date: usize, pixel: usize) -> f64 {
    (TAU * date as f64 * 12.0 / 365.25 + pixel as f64).sin()
}

#[test]
fn a_step_is_found_on_its_date_and_seasons_are_not_taken_for_one() {
    for dates in [40, 60, 120] {
        let onset = |pixel| dates / 6 + pixel % (2 * dates / 3);
        let stepped = |date, pixel| 20.0 * f64::from(date >= onset(pixel)) - 0.5 * date as f64;
        let events = detect(noisy(dates, (3.0, 0.0), stepped));
        let found = share(|pixel| usize::from(events.step_date[(0, pixel)]) == onset(pixel));
        let held = share(|pixel| {
            (events.step_size[(0, pixel)] - 20.0).abs() < 2.0 * events.step_std[(0, pixel)]
        });
        println!("{dates} {found} {held}");
        assert!(found > 0.95 && (0.9..0.99).contains(&held), "{dates} dates: {found} and {held}");
        for amplitude in [0.0, 2.0, 4.0, 10.0, 50.0] {
            let events = detect(with_gaps(noisy(dates, (3.0, 0.0), |date, pixel| {
                amplitude * seasons(date, pixel)
            })));
            let alarms = share(|pixel| events.step_date[(0, pixel)] > 0);
            println!("{dates} {amplitude} {alarms}");
            assert!(alarms < 0.01, "{alarms} on {dates} dates with an amplitude of {amplitude}");
        }
    }
}

#[test]
fn the_missing_term_is_named_and_so_are_newest_dates_that_depart() {
    let cases: [(_, &dyn Fn(usize, usize) -> f64); 5] = [
        (MissingTerm::None, &|_, _| 0.0),
        (MissingTerm::None, &|date, _| 3.0 * date as f64),
        (MissingTerm::Seasons, &|date, pixel| 10.0 * seasons(date, pixel)),
        (MissingTerm::Bend, &|date, _| 0.03 * (date * date) as f64),
        (MissingTerm::Step, &|date, _| 30.0 * f64::from(date > 20)),
    ];
    for ((term, truth), deviation) in cases.into_iter().flat_map(|case| [(case, 3.0), (case, 0.0)])
    {
        let events = detect(noisy(60, (deviation, 0.0), truth));
        let named = share(|pixel| events.missing_term[(0, pixel)] == term as u8);
        let departing = share(|pixel| events.departure[(0, pixel)] != 0.0);
        assert!(
            named > 0.97 && departing < 0.002,
            "{term:?} in noise of {deviation}: {named} and {departing}"
        );
    }
    for newest in 1..=3 {
        let moved =
            |date, pixel| 10.0 * seasons(date, pixel) - 30.0 * f64::from(date + newest >= 60);
        let events = detect(noisy(60, (3.0, 0.0), moved));
        assert!(
            share(|pixel| (events.departure[(0, pixel)] + 30.0).abs() < 10.0) > 0.97,
            "{newest}"
        );
    }
}

//! Simulated stacks, and the checks against the scalar references that every device must pass.

use ndarray::{Array3, s};
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::stack::plain::{LinkedPixel, Neighbourhood, widen};
use swathflow_kernels::stack::{Class, Linked, Linking, Method, Padded, Shp, Statistic};
use swathflow_kernels::{Device, simulate};

pub fn simulated(size: Shape, dates: usize, seed: u64) -> Array3<Complex32> {
    simulate::Stack { size, dates, seed }.samples(Rect::whole(size))
}

/// Simulates even ground whose coherence fades from 0.7 to 0.3, with a `phase` for (date, row, column).
pub fn moving(
    dim: (usize, usize, usize),
    seed: u64,
    phase: impl Fn(usize, f32, f32) -> f32,
) -> Array3<Complex32> {
    let mut stack = Array3::zeros(dim);
    let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
    let mut speckle = |power: f32| {
        Complex32::new(random.sample(StandardNormal), random.sample(StandardNormal)) * power.sqrt()
    };
    for (row, col) in Rect::whole(Shape::new(dim.1, dim.2)).positions() {
        let (lasting, mut fading) = (speckle(0.3), speckle(0.4));
        for (date, sample) in stack.slice_mut(s![.., row, col]).iter_mut().enumerate() {
            let rotation = Complex32::cis(phase(date, row as f32, col as f32));
            *sample = (lasting + fading + speckle(0.3)) * rotation;
            fading = fading * 0.8 + speckle(0.4) * 0.6;
        }
    }
    stack
}

/// Returns a delay in radians whose waves, some 40 pixels long, turn and shift from date to date.
pub fn weather(date: usize, row: f32, col: f32) -> f32 {
    let rotation = (date * date) as f32;
    (0.15 * (row * rotation.cos() + col * rotation.sin()) + 2.0 * date as f32).sin()
        * f32::from(date > 0)
}

/// Simulates a sudden step with ever denser fringes, a sliding block, weather, a point target and no data.
pub fn deforming(dates: usize) -> Array3<Complex32> {
    let mut stack = moving((dates, 26, 70), dates as u64, |date, row, col| {
        let step = (col - 28.0).max(0.0).powi(2) / 50.0 + row * col / 200.0;
        let slides = (7.0..17.0).contains(&row) && (5.0..18.0).contains(&col);
        step * f32::from(date >= dates / 2)
            + 0.5 * date as f32 * f32::from(slides)
            + 0.8 * weather(date, row, col)
    });
    put_target(&mut stack, (9, 17), 30.0);
    stack.slice_mut(s![dates - 1, 17.., 30..41]).fill(Complex32::new(f32::NAN, 0.0));
    stack
}

/// Returns the default parameters for unevenly spaced dates.
pub fn linking(dates: usize) -> Linking {
    Linking::new((0..dates as i64).map(|date| 12 * date + 6 * (date / 5)))
}

pub fn put_target(stack: &mut Array3<Complex32>, (row, col): (usize, usize), amplitude: f32) {
    for (date, sample) in stack.slice_mut(s![.., row, col]).iter_mut().enumerate() {
        *sample += Complex32::from_polar(amplitude, date as f32);
    }
}

/// Generates stacks with a point target, tied amplitudes and every kind of no data.
pub fn stacks() -> impl Strategy<Value = Array3<Complex32>> {
    (1..14usize, 1..50usize, 2..21usize, any::<u64>(), any::<bool>()).prop_map(
        |(rows, cols, dates, seed, coarse)| {
            let mut stack = simulated(Shape::new(rows, cols), dates, seed);
            put_target(&mut stack, (seed as usize % rows, seed as usize % cols), 3e3);
            if coarse {
                stack.mapv_inplace(|z| {
                    Complex32::new((z.re / 30.0).round(), (z.im / 30.0).round() + 0.5)
                });
            }
            let nan = Complex32::new(f32::NAN, 1.0);
            let fills = [Complex32::ZERO, nan, Complex32::new(0.0, f32::INFINITY)];
            let gaps = stack.iter_mut().step_by(37 * dates + 1);
            gaps.zip(fills.iter().cycle()).for_each(|(sample, fill)| *sample = *fill);
            stack
        },
    )
}

pub fn settings() -> impl Strategy<Value = Shp> {
    let cols = prop_oneof![4 => 0..11usize, 1 => 16..32usize];
    (0..5usize, cols, prop::option::weighted(0.8, 0.001..0.6), any::<[bool; 2]>(), 0..30usize)
        .prop_map(|(rows, cols, alpha, [connected, glrt], min_count)| Shp {
            statistic: if glrt { Statistic::Glrt } else { Statistic::Ks },
            window: Shape::new(2 * rows + 1, 2 * cols + 1),
            alpha,
            connected,
            min_count,
        })
}

pub fn link_on(
    device: &dyn Device,
    stack: &Array3<Complex32>,
    shp: &Shp,
    linking: &Linking,
) -> Linked {
    device.link(&Padded::whole(stack.view()), shp, linking).unwrap()
}

/// Cuts `core` out of `stack`, with the halo that linking needs.
pub fn padded<'a>(stack: &'a Array3<Complex32>, core: Rect, shp: &Shp) -> Padded<'a> {
    let rect = core.grow(Linking::halo(shp)).clip(Shape::new(stack.dim().1, stack.dim().2));
    Padded { samples: stack.slice(s![.., rect.rows(), rect.cols()]), rect, core }
}

/// Tells whether `mean` is the scalar reference's filtered interferogram of `pair`, to rounding.
pub fn matches_reference(mean: Complex32, plain: &Neighbourhood, pair: (usize, usize)) -> bool {
    let power = (plain.sums[(pair.0, pair.0)] * plain.sums[(pair.1, pair.1)]).re.sqrt();
    (widen(mean) - plain.interferogram(pair)).norm() < 1e-5 * power / plain.shps.len() as f64
}

/// Compares each device's SHP counts and filtered results with the scalar reference.
pub fn check_counts_and_filtering(devices: &[impl Device], stack: &Array3<Complex32>, shp: &Shp) {
    let dates = stack.dim().0;
    let whole = Padded::whole(stack.view());
    let pairs: Vec<_> = (1..dates).flat_map(|date| [(0, date), (date - 1, date)]).collect();
    let results = Vec::from_iter(devices.iter().map(|device| {
        let counts = device.count_shp(&whole, shp).unwrap();
        (counts, device.filter(&whole, shp, &pairs, true).unwrap())
    }));
    for (row, col) in whole.rect.positions() {
        let plain = Neighbourhood::of(stack.view(), shp, (row, col));
        let coherences = plain.as_ref().map(Neighbourhood::coherence);
        for (counts, filtered) in &results {
            let shps = plain.as_ref().map_or(0, |plain| plain.shps.len());
            assert_eq!(usize::from(counts[[row, col]]), shps);
            assert_eq!(filtered.shp_count[[row, col]], counts[[row, col]]);
            let amplitude = f64::from(filtered.amplitudes.as_ref().unwrap()[[1, row, col]]);
            assert!(plain.as_ref().map_or(amplitude.is_nan(), |plain| {
                (amplitude.powi(2) / plain.interferogram((1, 1)).re - 1.0).abs() < 1e-5
            }));
            for (at, &pair) in pairs.iter().enumerate() {
                let mean = filtered.interferograms[[at, row, col]];
                let coherence = filtered.coherence[[at, row, col]];
                let (Some(plain), Some(coherences)) = (&plain, &coherences) else {
                    assert!(mean == Complex32::ZERO && coherence.is_nan());
                    continue;
                };
                assert!(matches_reference(mean, plain, pair));
                assert!((f64::from(coherence) - coherences[pair].norm()).abs() < 1e-5);
            }
        }
    }
}

pub fn check_linking(
    device: &dyn Device,
    (dates, ministack, window): (usize, usize, usize),
    methods: &[Method],
) {
    let mut stack = simulated(Shape::new(5, 19), dates, dates as u64);
    put_target(&mut stack, (2, 6), 3e3);
    stack[[dates - 1, 1, 2]] = Complex32::ZERO;
    let shp = Shp { window: Shape::square(window), min_count: 12, ..Shp::default() };
    for &method in methods {
        let linking = Linking { method, ministack, ..linking(dates) };
        compare_linking(device, &stack, &shp, &linking, 1 + dates / 11);
    }
}

/// Checks windows that are narrowed, cut and fixed, on ground that moves.
pub fn check_adaptive_linking(device: &dyn Device) {
    let sparse = Shp { alpha: Some(0.6), connected: false, ..Shp::default() };
    let [narrow, wide] =
        [Shape::new(3, 13), Shape::new(7, 41)].map(|window| Shp { window, ..Shp::default() });
    for (dates, ministack, shp, fixed_window, step) in [
        (14, 32, Shp::default(), false, 11),
        (2, 32, Shp::default(), false, 23),
        (8, 32, sparse, false, 13),
        (8, 32, narrow, false, 13),
        (8, 32, wide, false, 23),
        (26, 18, Shp::default(), false, 47),
        (8, 32, Shp::default(), true, 47),
    ] {
        let linking = Linking { ministack, fixed_window, ..linking(dates) };
        compare_linking(device, &deforming(dates), &shp, &linking, step);
    }
}

/// Compares one pixel in every `step` with the scalar reference.
fn compare_linking(
    device: &dyn Device,
    stack: &Array3<Complex32>,
    shp: &Shp,
    linking: &Linking,
    step: usize,
) {
    let linked = link_on(device, stack, shp, linking);
    let (dates, rows, cols) = stack.dim();
    let method = linking.method;
    for (row, col) in Rect::whole(Shape::new(rows, cols)).positions().step_by(step) {
        let plain = LinkedPixel::of(stack.view(), shp, linking, (row, col));
        for (date, &ours) in linked.slcs.slice(s![.., row, col]).iter().enumerate() {
            let amplitude = f64::from(stack[[date, row, col]].norm()).max(0.0);
            let expected =
                plain.phases.get(date).map_or(Complex64::ZERO, |phase| phase * amplitude);
            assert!(
                (widen(ours) - expected).norm() <= 2e-3 * amplitude,
                "{method:?}, date {date} of {dates}: {ours} for {expected}"
            );
        }
        for (&ours, expected) in
            linked.ministack_coherence.slice(s![.., row, col]).iter().zip(&plain.coherence)
        {
            assert!((f64::from(ours) - expected).abs() < 1e-3);
        }
        for (ministack, &ours) in linked.looks.slice(s![.., row, col]).iter().enumerate() {
            let expected = plain.looks.get(ministack);
            let is_near = |expected: &f64| (f64::from(ours) / expected - 1.0).abs() < 1e-4;
            assert!(expected.map_or(ours.is_nan(), is_near), "{ours} looks for {expected:?}");
        }
        let class = plain.classes.get(linking.ministacks().len() - 1);
        assert_eq!(linked.classes[[row, col]], *class.unwrap_or(&Class::NoData) as u8);
    }
}

/// Checks that a noiseless stack gives its own phases, though every matrix is singular.
pub fn check_noiseless_linking(device: &dyn Device, methods: &[Method]) {
    let truth = |date: usize| Complex32::cis(0.7 * (date * date) as f32);
    let speckle = simulated(Shape::new(9, 20), 1, 3);
    for scale in [1e-12, 1.0, 1e12] {
        let stack = Array3::from_shape_fn((70, 9, 20), |(date, row, col)| {
            speckle[[0, row, col]] * truth(date) * scale
        });
        for &method in methods {
            let shp = Shp { alpha: None, ..Shp::default() };
            let linked = link_on(device, &stack, &shp, &Linking { method, ..linking(70) });
            for ((date, ..), sample) in linked.slcs.indexed_iter() {
                assert!((sample / sample.norm() - truth(date)).norm() < 1e-3);
            }
            let coherence = &linked.temporal_coherence;
            assert!(coherence.iter().all(|quality| (0.9999..=1.0).contains(quality)));
            assert!(linked.classes.iter().all(|&class| class == Class::Distributed as u8));
        }
    }
}

//! `displacement` on ground with gaps in time and in space, against known truth.

use std::f32::consts::{PI, TAU};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use swathflow::insar::Outcome;

use crate::prelude::*;

const RADIANS_IN_A_METRE: f32 = 4.0 * PI / 0.055_465_76;
const RUN: &str = "displacement stack --wavelength 0.05546576";

/// The kind of scatterer in a pixel on one date.
#[derive(Clone, Copy)]
enum Echo {
    /// Distributed scatterers with a coherence of 0.5. Each number stands for another set of them.
    Ground(usize),
    Noise,
    /// A point target 17 dB over noise, with this phase beside that of its motion.
    Target(f32),
}

type Sample = (usize, usize, usize);

/// A stack of dates 12 days apart, and its true motion in metres.
struct Scene {
    folder: Folder,
    dates: Vec<String>,
    truth: Array3<f32>,
}

impl Scene {
    fn new(dim: Sample, motion: impl Fn(Sample) -> f32, echo: impl Fn(Sample) -> Echo) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(7);
        let mut speckle = || {
            Complex32::from_polar(
                (-(1.0 - random.random::<f32>()).ln()).sqrt(),
                TAU * random.random::<f32>(),
            )
        };
        let lasting = Array3::from_shape_simple_fn((2, dim.1, dim.2), &mut speckle);
        let truth = Array3::from_shape_fn(dim, motion);
        let stack = Array3::from_shape_fn(dim, |at @ (_, row, col)| {
            let own = match echo(at) {
                Echo::Ground(set) => (lasting[(set, row, col)] + speckle()) * 0.5f32.sqrt(),
                Echo::Noise => speckle(),
                Echo::Target(phase) => {
                    Complex32::from_polar(7.0, lasting[(0, row, col)].arg() + phase) + speckle()
                }
            };
            own * Complex32::cis(RADIANS_IN_A_METRE * truth[at])
        });
        let first = jiff::civil::date(2020, 1, 1);
        let day = |date: usize| {
            (first + jiff::Span::new().days(12 * date as i64)).strftime("%Y%m%d").to_string()
        };
        let folder = Folder::new();
        let dates = Vec::from_iter((0..dim.0).map(day));
        for (date, plane) in dates.iter().zip(stack.outer_iter()) {
            folder.write_envi(&format!("stack/{date}.slc"), plane, "");
        }
        Self { folder, dates, truth }
    }

    /// Returns the error of the series in `out`, in millimetres, for one pixel in each square of `stride`.
    fn errors(&self, out: &str, reference: (usize, usize), stride: usize) -> Array3<f32> {
        let mut errors =
            self.truth.slice(s![.., stride / 2..; stride, stride / 2..; stride]).to_owned();
        errors -= &errors.index_axis(Axis(0), 0).to_owned();
        for (mut plane, date) in errors.outer_iter_mut().zip(&self.dates) {
            let relative = &plane - plane[reference];
            let found = self.folder.read::<f32>(&format!("{out}/timeseries/{date}.tif"));
            plane.assign(&((found - relative) * 1000.0));
        }
        errors
    }

    /// Returns 1 where `out` has this `outcome`, and else 0.
    fn has(&self, out: &str, outcome: Outcome) -> Array2<f32> {
        self.folder
            .read::<u8>(&format!("{out}/velocity_status.tif"))
            .mapv(|own| f32::from(own == outcome as u8))
    }
}

fn bell((_, row, col): Sample, centre: (f32, f32), width: f32) -> f32 {
    (-((row as f32 - centre.0).powi(2) + (col as f32 - centre.1).powi(2)) / (2.0 * width * width))
        .exp()
}

#[test]
fn a_series_skips_snow_and_keeps_the_earthquake_under_it() {
    // The snow straddles two ministacks, and its edge lies within a cell.
    let quake = |at: Sample| if at.0 >= 32 { 0.04 * bell(at, (32.0, 85.0), 18.0) } else { 0.0 };
    let is_snow = |(date, _, col): Sample| (29..35).contains(&date) && col >= 42;
    let echo = |at| if is_snow(at) { Echo::Noise } else { Echo::Ground(0) };
    let scene = Scene::new((44, 64, 128), quake, echo);
    for stride in [1, 2] {
        let out = format!("stride-{stride}");
        let summary = scene
            .folder
            .json(&format!("{RUN} -o {out} --reference-pixel 5,5 --stride {stride}x{stride}"));
        let errors = scene.errors(&out, (5, 5), stride);
        let (snowy, clear) = (s![29..35, .., 56 / stride..], s![35.., .., ..]);
        assert!(rms(errors.slice(snowy)).1 < errors.slice(snowy).len() / 100);
        let (error, known) = rms(errors.slice(clear));
        assert!(error < 2.0 && known > errors.slice(clear).len() * 97 / 100, "{error} on {known}");
        let used = scene.folder.read::<u16>(&format!("{out}/dates_used.tif"));
        assert_eq!((used[(5, 5)], used[(8, 120 / stride)]), (44, 38));
        assert!(summary["share_with_velocity"].as_f64().unwrap() > 0.97, "{summary}");
        assert!(
            (0.25..0.45).contains(&summary["share_with_full_series"].as_f64().unwrap()),
            "{summary}"
        );
    }
    scene.folder.run(&format!("{RUN} -o spread --reference-pixel 5,5 -n 2 --tile 50 --keep"));
    scene.folder.assert_same_series("stride-1", "spread");

    // A reference under the snow costs those dates alone.
    let summary =
        scene.folder.json(&format!("{RUN} -o stride-1 --reference-pixel 5,120 --overwrite"));
    let errors = scene.errors("stride-1", (5, 120), 1);
    assert!(rms(errors.slice(s![29..35, .., ..])).1 == 0);
    assert!(rms(errors.slice(s![35.., .., ..])).0 < 2.0);
    assert!(summary["share_with_velocity"].as_f64().unwrap() > 0.97, "{summary}");

    // A network that the user chose gets no more pairs, so the gap stays open.
    scene.folder.run(&format!("{RUN} -o short --reference-pixel 5,5 --nearest 2"));
    assert_eq!(scene.has("short", Outcome::Solved).slice(s![.., 60..]).sum(), 0.0);
}

#[test]
fn a_break_ends_the_series_and_leaves_no_velocity() {
    let is_rebuilt = |(date, _, col): Sample| date >= 14 && col >= 50;
    let step = |at: Sample| if is_rebuilt(at) { 0.15 } else { 0.0 };
    let scene = Scene::new((30, 48, 110), step, |at| Echo::Ground(is_rebuilt(at).into()));
    let summary = scene.folder.json(&format!("{RUN} -o out --reference-pixel 9,9"));
    assert!(
        summary["shares_without_velocity"]["break_in_time"].as_f64().unwrap() > 0.4,
        "{summary}"
    );
    assert!(scene.has("out", Outcome::Broken).slice(s![.., 62..]).mean().unwrap() > 0.98);
    let errors = scene.errors("out", (9, 9), 1);
    // The brightest speckle passes for point targets, of which one may keep its phase by chance.
    assert!(rms(errors.slice(s![29, .., 62..])).1 <= 2);
    assert!(rms(errors.slice(s![..14, .., 62..])).1 > 14 * 48 * 47);
    assert!(scene.folder.text("out/report.html").contains("break in time"));
}

#[test]
fn towers_in_a_forest_are_joined_across_blocks_and_one_is_the_reference() {
    let scatter = |row: usize, col: usize| (row * 7919 + col * 104_729 + row * col * 31) % 1009;
    let is_tower = |row, col| scatter(row, col) < 15 || (row, col) == (5, 5);
    let height =
        |row, col| if (row, col) == (5, 5) { 0.0 } else { 3.0 * (scatter(row, col) % 15) as f32 };
    let baseline = |date: usize| (date * date * 37 % 241) as f32 - 120.0;
    let per_metre = |date| RADIANS_IN_A_METRE * baseline(date) / 850e3 / 39f32.to_radians().sin();
    let sinking = |at: Sample| -0.003 * at.0 as f32 * bell(at, (250.0, 250.0), 60.0);
    let scene = Scene::new((26, 280, 300), sinking, |(date, row, col)| match is_tower(row, col) {
        true => Echo::Target(per_metre(date) * height(row, col)),
        false => Echo::Noise,
    });
    let list =
        scene.dates.iter().enumerate().map(|(at, date)| format!("{date} {}\n", baseline(at)));
    scene.folder.put("baselines.txt", String::from_iter(list));
    let run =
        format!("{RUN} --dem-error --baselines baselines.txt --slant-range 850000 --incidence 39");
    scene.folder.run(&format!("{run} -o out --reference-pixel 5,5 -w 1"));

    let towers = Array2::from_shape_fn((280, 300), |(row, col)| f32::from(is_tower(row, col)));
    let solved = scene.has("out", Outcome::Solved);
    let found = (&solved * &towers).sum() / towers.sum();
    let invented = (&solved * (1.0 - &towers)).sum();
    assert!(found > 0.98 && invented < 1e-4 * solved.len() as f32, "{found} and {invented}");
    let error = rms(&scene.errors("out", (5, 5), 1)).0;
    let heights = Array2::from_shape_fn((280, 300), |(row, col)| height(row, col));
    let height_error = rms(&(scene.folder.read::<f32>("out/dem_error.tif") - heights)).0;
    assert!(error < 1.2 && height_error < 2.0, "{error} mm, {height_error} m");

    let spread = format!("{run} -o spread --reference-pixel 5,5 -n 2 -w 2 --tile 70");
    scene.folder.run_after("export SWATHFLOW_SIMD=avx2;", &spread);
    scene.folder.assert_same_series("out", "spread");
    let summary = scene.folder.json(&format!("{run} -o out -w 1 --overwrite"));
    let (row, col) = reference_pixel(&summary);
    assert!(is_tower(row, col) && summary["seconds_in"].get("Points").is_none(), "{summary}");
}

#[test]
fn arcs_cross_a_river_unless_the_ground_beyond_has_jumped() {
    let echo =
        |(_, _, col): Sample| if (50..80).contains(&col) { Echo::Noise } else { Echo::Ground(0) };
    let sinking = |(date, _, col): Sample| -2e-5 * (date * col) as f32;
    let scene = Scene::new((24, 48, 130), sinking, echo);
    scene.folder.run(&format!("{RUN} -o out --reference-pixel 9,9"));
    let (error, known) = rms(scene.errors("out", (9, 9), 1).slice(s![.., .., 84..]));
    assert!(error < 2.0 && known > 24 * 48 * 45, "{error} on {known}");
    assert!(scene.has("out", Outcome::Solved).slice(s![.., 54..76]).sum() < 5.0);

    // A fault in the river, with a throw of 2.4 cycles.
    let fault = |(date, _, col): Sample| if date >= 12 && col > 65 { 0.0665 } else { 0.0 };
    let scene = Scene::new((24, 48, 130), fault, echo);
    scene.folder.run(&format!("{RUN} -o out --reference-pixel 9,9"));
    assert_eq!(scene.has("out", Outcome::Solved).slice(s![.., 66..]).sum(), 0.0);
}

#[test]
fn points_keep_their_series_through_snow_and_lose_it_to_fringes_that_alias() {
    let is_tower = |row: usize, col: usize| {
        (row * 7919 + col * 104_729 + row * col * 31) % 1009 < 20 || (row, col) == (5, 5)
    };
    let towers = Array2::from_shape_fn((90, 120), |(row, col)| f32::from(is_tower(row, col)));
    let tower =
        |row, col, phase| if is_tower(row, col) { Echo::Target(phase) } else { Echo::Noise };

    // Snow turns the phase at random, and leaves the amplitude.
    let snow = |(date, row, col): Sample| match (12..17).contains(&date) && col >= 60 {
        true => {
            ((date * row * row + 17 * date * date * col + 3 * row * col * col) % 628) as f32 / 100.0
        }
        false => 0.0,
    };
    let sinking = |(date, _, col): Sample| -1e-5 * (date * col) as f32;
    let scene = Scene::new((30, 90, 120), sinking, |at| tower(at.1, at.2, snow(at)));
    scene.folder.run(&format!("{RUN} -o out --reference-pixel 5,5"));
    assert!(scene.has("out", Outcome::Solved).sum() > 0.95 * towers.sum());
    assert!(rms(scene.errors("out", (5, 5), 1).slice(s![17.., .., ..])).0 < 1.5);

    // Up to 1 radian a pixel, between points that are 7 apart.
    let quake = |at: Sample| if at.0 >= 14 { 0.12 * bell(at, (50.0, 75.0), 16.0) } else { 0.0 };
    let scene = Scene::new((30, 90, 120), quake, |at| tower(at.1, at.2, 0.0));
    scene.folder.run(&format!("{RUN} -o out --reference-pixel 5,5"));
    let last = scene.errors("out", (5, 5), 1).index_axis_move(Axis(0), 29);
    let (wrong, known) = (last.iter().filter(|error| error.abs() > 14.0).count(), rms(&last).1);
    assert!(50 * wrong < known && known as f32 > 0.3 * towers.sum(), "{wrong} of {known}");
}

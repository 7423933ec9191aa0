//! The delay that follows height, on simulated volcanoes.

use std::f32::consts::{PI, TAU};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::prelude::*;

const EDGE: usize = 144;
const DATES: usize = 30;
const WAVELENGTH: f32 = 0.056;
const SUMMIT: (usize, usize) = (72, 72);
const FLANK: (usize, usize) = (72, 100);
const OPTIONS: &str = "--wavelength 0.056 --reference-pixel 4,4 --overwrite";
const BY_HEIGHT: &str = "--troposphere height --dem dem.tif";

fn day(date: usize) -> String {
    let day = jiff::civil::date(2020, 1, 1) + jiff::Span::new().days(24 * date as i64);
    day.strftime("%Y%m%d").to_string()
}

fn years(date: usize) -> f32 {
    24.0 * date as f32 / 365.25
}

/// Returns `shape` of the distance from `centre`, in pixels.
fn around(centre: (usize, usize), shape: impl Fn(f32) -> f32) -> Array2<f32> {
    let distance = |(row, col): (usize, usize)| {
        (row as f32 - centre.0 as f32).hypot(col as f32 - centre.1 as f32)
    };
    Array2::from_shape_fn((EDGE, EDGE), |pixel| shape(distance(pixel)))
}

fn bell(centre: (usize, usize), width: f32) -> Array2<f32> {
    around(centre, |distance| (-0.5 * (distance / width).powi(2)).exp())
}

/// Returns a field of unit deviation with all scales from 2 to 128 pixels, as Kolmogorov's turbulence has.
fn fractal(random: &mut Pcg64Mcg) -> Array2<f32> {
    let mut field = Array2::<f32>::zeros((EDGE, EDGE));
    for scale in [2, 4, 8, 16, 32, 64, 128] {
        let nodes = Array2::from_shape_simple_fn((EDGE / scale + 2, EDGE / scale + 2), || {
            random.random_range(-1.0..1.0)
        });
        let near = |at: usize| {
            let share = (at % scale) as f32 / scale as f32;
            [(at / scale, 1.0 - share), (at / scale + 1, share)]
        };
        for ((row, col), value) in field.indexed_iter_mut() {
            for ((row, down), (col, across)) in
                near(row).into_iter().flat_map(|row| near(col).map(|col| (row, col)))
            {
                *value += (scale as f32).cbrt() * down * across * nodes[(row, col)];
            }
        }
    }
    &field / field.std(0.0)
}

/// Returns each date's displacement in metres: `velocity`, 3 mm of turbulence, and a seasonal delay with the shape of
/// `air` whose trend reads -30 mm/yr where that is 1.
fn series(seed: u64, air: &Array2<f32>, velocity: &Array2<f32>) -> Vec<Array2<f32>> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let of_date = |date| {
        let season = 0.015 * (TAU * (years(date) - years(DATES) / 2.0)).cos();
        let weather = season - 0.03 * years(date) + random.random_range(-0.005..0.005);
        air * weather + velocity * years(date) + fractal(&mut random) * 0.003
    };
    (0..DATES).map(of_date).collect()
}

fn write_pairs(folder: &Folder, heights: &Array2<f32>, series: &[Array2<f32>]) {
    folder.write_utm("dem.tif", heights, north_up(100.0));
    for (first, second) in
        (0..DATES).flat_map(|first| (first + 1..DATES).take(2).map(move |it| (first, it)))
    {
        let phase = (&series[second] - &series[first]) * (-4.0 * PI / WAVELENGTH);
        folder.write_utm(
            &format!("pairs/{}_{}.unw.tif", day(first), day(second)),
            &phase,
            north_up(100.0),
        );
    }
}

/// Runs `line`, and returns the mean velocity of the 5 x 5 pixels around a place in mm/yr, relative to the corners.
fn velocities(folder: &Folder, line: &str) -> impl Fn((usize, usize)) -> f32 + use<> {
    folder.run(&format!("{line} -o out {OPTIONS}"));
    let all = folder.read::<f32>("out/velocity.tif") * 1000.0;
    let at = move |(row, col): (usize, usize)| {
        all.slice(s![row - 2..row + 3, col - 2..col + 3]).sum() / 25.0
    };
    let still = [(8, 8), (8, 135), (135, 8), (135, 135)].map(&at).iter().sum::<f32>() / 4.0;
    move |pixel| at(pixel) - still
}

#[test]
fn a_still_volcano_reads_still_and_the_bowl_on_its_flank_keeps_its_depth() {
    let folder = Folder::new();
    let ridges = fractal(&mut Pcg64Mcg::seed_from_u64(9)) * 80.0;
    let cone = around(SUMMIT, |distance| 2500.0 * (1.0 - distance / 56.0).max(0.0));
    let (smooth, narrow) = (bell(SUMMIT, 28.0) * 2500.0, bell(SUMMIT, 14.0) * 1200.0);
    let is_thinning = [false, false, false, true];
    for (seed, heights) in [smooth.clone(), cone, narrow, smooth + ridges].iter().enumerate() {
        // Water vapour thins out with height.
        let air = if is_thinning[seed] {
            heights.mapv(|it| 1.0 - (-it / 2000.0).exp())
        } else {
            heights.clone()
        };
        let bowl = bell(FLANK, 8.0) * -0.04;
        write_pairs(&folder, heights, &series(seed as u64, &(&air / air[SUMMIT]), &bowl));
        assert!(velocities(&folder, "invert pairs")(SUMMIT) < -25.0);
        let corrected = velocities(&folder, &format!("invert pairs {BY_HEIGHT}"));
        let (summit, depth) = (corrected(SUMMIT), corrected(FLANK) / -39.0);
        assert!(summit.abs() < 4.0 && (0.9..1.1).contains(&depth), "{seed}: {summit}, {depth}");
    }
    let slopes = &read_table(&folder.at("out/troposphere.csv"))["slope"];
    assert!(slopes[0] == 0.0 && (0.015..0.03).contains(&slopes[DATES - 1]), "{slopes:?}");
    assert!(folder.text("out/report.html").contains("mm per km"));

    folder.run_at_floor(&format!("invert pairs -o split {OPTIONS} {BY_HEIGHT} -n 2 -w 2"));
    folder.assert_same_series("out", "split");
    for table in ["troposphere", "pair_residuals", "date_residuals"] {
        assert_eq!(
            folder.text(&format!("out/{table}.csv")),
            folder.text(&format!("split/{table}.csv"))
        );
    }
}

#[test]
fn a_ridged_volcano_keeps_its_inflation_and_a_plain_its_subsidence() {
    let folder = Folder::new();
    let ridges = fractal(&mut Pcg64Mcg::seed_from_u64(9));
    let heights = bell(SUMMIT, 28.0) * 2500.0 + &ridges * 80.0;
    let inflation = around(SUMMIT, |distance| 0.05 * (1.0 + (distance / 22.0).powi(2)).powf(-1.5));
    write_pairs(&folder, &heights, &series(5, &(&heights / 2500.0), &inflation));
    let summit = velocities(&folder, &format!("invert pairs {BY_HEIGHT}"))(SUMMIT);
    assert!((summit - 49.0).abs() < 5.0, "{summit}");

    // The bowl has already sunk by 9 m, so it has just the shape of the relief.
    let bowl = bell(SUMMIT, 20.0);
    for heights in [&bowl * -9.0 + &ridges, &bowl * -100.0, &bowl * 0.0] {
        write_pairs(&folder, &heights, &series(6, &(&heights / 2500.0), &(&bowl * -0.1)));
        let depth = velocities(&folder, &format!("invert pairs {BY_HEIGHT}"))(SUMMIT);
        assert!((depth + 100.0).abs() < 4.0, "{depth}");
    }
}

#[test]
fn displacement_takes_the_heights_of_a_dem_in_tiles() {
    let folder = Folder::new();
    let heights = bell(SUMMIT, 28.0) * 2500.0;
    let series = series(7, &(&heights / 2500.0), &(bell(FLANK, 8.0) * -0.04));
    for (date, metres) in series.iter().enumerate().step_by(2) {
        let samples = metres.mapv(|it| Complex32::cis(4.0 * PI / WAVELENGTH * it));
        let name = format!("stack/{}.slc.tif", day(date));
        folder.write_complex(&name, &samples, "");
        place(folder.open_for_update(&name), north_up(100.0), UTM);
    }
    let line = "displacement stack --window 3x3 --min-shp 1 --troposphere height";
    folder.refuses(&format!("{line} -o out {OPTIONS}"), &["heights", "--dem"]);
    folder.write_utm("dem/north.tif", &heights.slice(s![..60, ..]), north_up(100.0));
    folder
        .refuses(&format!("{line} --dem dem -o out {OPTIONS}"), &["dem", "no height on about 57%"]);
    let south = [500_000.0, 100.0, 0.0, 5_000_000.0 - 6000.0, 0.0, -100.0];
    folder.write_utm("dem/south.tif", &heights.slice(s![60.., ..]), south);
    folder.refuses(&format!("{line} --dem dem --no-esd -o out"), &["--no-esd", "raw"]);
    let corrected = velocities(&folder, &format!("{line} --dem dem"));
    let (summit, flank) = (corrected(SUMMIT), corrected(FLANK));
    assert!(summit.abs() < 5.0 && (flank + 39.0).abs() < 5.0, "{summit}, {flank}");
    assert_eq!(folder.read::<f32>("out/geometry/height.tif"), heights);
}

#[test]
fn mexico_city_keeps_the_subsidence_around_its_hills() {
    let Some(folder) = Folder::with_real_data() else { return };
    let line = format!("invert {MEXICO}/geotiffs --reference-pixel 9,8");
    folder.run(&format!("{line} -o plain"));
    folder.run(&format!(
        "{line} -o out --troposphere height --dem {MEXICO}/geotiffs/cropA_T005A_dem.tif"
    ));
    let [plain, out] = ["plain", "out"].map(|it| folder.read::<f32>(&format!("{it}/velocity.tif")));
    let (change, pixels) = rms(&(&out - &plain));
    assert!(change < 0.002 && pixels == rms(&plain).1, "{change} m/yr on {pixels} pixels");
}

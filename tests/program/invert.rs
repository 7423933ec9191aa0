//! `invert`.

use std::f32::consts::{PI, TAU};

use crate::prelude::*;

const WAVELENGTH: f32 = 0.056;
const DIM: (usize, usize) = (150, 300);
const DATES: usize = 8;

fn date(at: usize) -> String {
    format!("2020{:02}01", at + 1)
}

fn years(at: usize) -> f32 {
    [0.0, 31.0, 60.0, 91.0, 121.0, 152.0, 182.0, 213.0][at] / 365.25
}

fn pairs() -> impl Iterator<Item = (usize, usize)> {
    (0..DATES).flat_map(|first| (first + 1..DATES).take(3).map(move |second| (first, second)))
}

/// Returns a bowl that sinks, away from the first rows.
fn velocity() -> Array2<f32> {
    Array2::from_shape_fn(DIM, |(row, col)| {
        -0.05 * (-((row as f32 - 90.0).hypot(col as f32 - 140.0) / 25.0).powi(2)).exp()
    })
}

/// Writes the pairs of `displacement`, each with an offset of its own, after `change`.
fn write_pairs(
    folder: &Folder,
    displacement: impl Fn(usize) -> Array2<f32>,
    change: impl Fn(&str, &mut Array2<f32>),
) {
    for (first, second) in pairs() {
        let name = format!("pairs/{}_{}", date(first), date(second));
        let mut phase = (displacement(second) - displacement(first)) * (-4.0 * PI / WAVELENGTH)
            + TAU * (first * second) as f32;
        change(&name, &mut phase);
        set_tag(
            folder.write(&format!("{name}.unw.tif"), &phase),
            "WAVELENGTH_METRES",
            &WAVELENGTH.to_string(),
        );
    }
}

fn error(folder: &Folder, name: &str, truth: &Array2<f32>) -> (f32, usize) {
    rms(&(folder.read::<f32>(name) - truth))
}

#[test]
fn mexico_city_matches_mintpy_and_survives_patches_of_wrong_cycles() {
    let Some(folder) = Folder::with_real_data() else { return };
    let options = "--reference-pixel 9,8 --overwrite";
    folder.run(&format!("invert {MEXICO}/geotiffs/*eqa*.tif -o l2 --method l2 {options}"));
    folder.run(&format!("invert {MEXICO}/geotiffs -o robust {options}"));
    let reference = |name: &str| folder.read::<f32>(&format!("{MEXICO}/reference/{name}.tif"));
    for (ours, theirs, within) in [
        ("velocity", "velocity_mintpy_unweighted", 1e-5),
        ("temporal_coherence", "temporal_coherence_mintpy", 1e-3),
    ] {
        let difference = folder.read::<f32>(&format!("l2/{ours}.tif")) - reference(theirs);
        let matching = difference.iter().filter(|difference| difference.abs() < within).count();
        assert_eq!(matching, 5882, "{ours}");
    }

    // Each pair is a cycle off on 120 of its 6000 pixels, but for one whose later date has no other.
    let names = folder.rasters_in(&format!("{MEXICO}/geotiffs"));
    for (at, name) in names.iter().filter(|name| name.ends_with("unw.tif")).enumerate() {
        let mut phase = folder
            .read::<f32>(&format!("{MEXICO}/geotiffs/{name}"))
            .mapv(|phase| if phase == 0.0 { f32::NAN } else { phase });
        let (top, left) = (12 + at * 7 % 38, at * 37 % 88);
        let rows = if name.contains("20180705") { 0 } else { 10 };
        phase
            .slice_mut(s![top..top + rows, left..left + 12])
            .mapv_inplace(|phase| phase + if at % 2 == 0 { TAU } else { -TAU });
        folder.write(&format!("broken/{name}"), &phase);
    }
    let truth = folder.read::<f32>("l2/velocity.tif");
    let [plain, robust] = ["l2", "robust"].map(|method| {
        folder.run(&format!("invert broken -o out --method {method} --wavelength 0.05550415767769124 --coherence {MEXICO}/geotiffs {options}"));
        error(&folder, "out/velocity.tif", &truth).0
    });
    // Two of its dates have only two pairs, which cannot outvote each other.
    assert!(robust < 0.7 * plain, "{robust} against {plain}");
}

#[test]
fn the_automatic_reference_of_mexico_city_is_on_the_rock_west_of_the_lake_bed() {
    let Some(folder) = Folder::with_real_data() else { return };
    let summary = folder.json(&format!("invert {MEXICO}/geotiffs -o out"));
    let (row, col) = reference_pixel(&summary);
    let known = folder.read::<f32>(&format!("{MEXICO}/reference/velocity_mintpy_unweighted.tif"));
    // The median pixel sinks by 93 mm/yr.
    assert!(known[(row, col)].abs() < 0.01, "{row},{col} moves by {} m/yr", known[(row, col)]);
}

#[test]
fn sydney_with_its_holes_follows_pyrate() {
    let Some(folder) = Folder::with_real_data() else { return };
    let summary = folder.json("invert data/radar/sydney_envisat/geotiff -o out");
    assert_eq!((&summary["dates"], &summary["pairs"]), (&13.into(), &17.into()));
    let velocity = folder.read::<f32>("out/velocity.tif");
    let used = folder.read::<u16>("out/pairs_used.tif");
    assert_eq!(used.iter().filter(|&&pairs| pairs == 17).count(), 2212);
    assert!(rms(&velocity).1 > 3000);
    let bytes = folder.bytes("data/radar/sydney_envisat/expected/linear_rate.npy");
    let rates = bytes[bytes.len() - 4 * velocity.len()..]
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f32::from_le_bytes(*bytes));
    // PyRate's are in mm/yr, positive away from the sensor, and from another reference.
    let sums = velocity
        .iter()
        .zip(&used)
        .zip(rates)
        .filter(|((_, used), _)| **used == 17)
        .map(|((ours, _), theirs)| 1000.0 * ours + theirs);
    assert!(swathflow::ndarray::Array1::from_iter(sums).std(0.0) < 0.7);
}

#[test]
fn an_island_has_no_velocity_until_it_is_bridged() {
    let folder = Folder::new();
    let truth = velocity();
    write_pairs(
        &folder,
        |at| &truth * years(at),
        |name, phase| {
            let mut components = Array2::<u32>::ones(DIM);
            components.slice_mut(s![.., 220..]).fill(2);
            components.slice_mut(s![..5, ..5]).fill(0);
            folder.write(&format!("{name}.conncomp.tif"), &components);
            phase
                .slice_mut(s![.., 220..])
                .mapv_inplace(|phase| phase + TAU * f32::from(name.as_bytes()[20] % 3));
            phase.slice_mut(s![.., 205..220]).fill(f32::NAN);
            if name.ends_with("20200301_20200401") {
                phase.slice_mut(s![80..100, 100..150]).fill(f32::NAN);
            }
        },
    );
    let summary = folder.json("invert pairs -o out");
    assert!(summary["warnings"][0].as_str().unwrap().contains("--bridge"));
    let (row, col) = reference_pixel(&summary);
    assert!(col < 205 && truth[(row, col)] > -1e-4);
    assert_eq!(folder.tag("out/velocity.tif", "REFERENCE_PIXEL"), Some(format!("{row},{col}")));
    let classes = |out: &str| {
        [(50, 50), (50, 210), (50, 250), (2, 2)]
            .map(|at| folder.read::<u8>(&format!("{out}/connection.tif"))[at])
    };
    let (deviation, known) = error(&folder, "out/velocity.tif", &(&truth - truth[(row, col)]));
    assert!(deviation < 1e-6 && known == 150 * 205 - 25 && classes("out") == [1, 0, 2, 2]);

    folder.run("invert pairs -o bridged --bridge --reference-pixel 10,10");
    let (deviation, known) =
        error(&folder, "bridged/timeseries/20200801.tif", &(&truth * years(7)));
    assert!(deviation < 1e-6 && known == 150 * 285 - 25 && classes("bridged") == [1, 0, 3, 2]);
    let lacking = folder.json("invert pairs -o lacking --reference-pixel 90,120");
    assert!(lacking["warnings"].to_string().contains("20200301_20200401"));
    for (pixel, words) in [("2,2", "not trusted"), ("50,210", "no data"), ("150,0", "outside")] {
        folder.refuses(&format!("invert pairs -o new --reference-pixel {pixel}"), &[pixel, words]);
    }
}

#[test]
fn corrections_find_what_was_put_in_on_any_split() {
    let folder = Folder::new();
    let truth = velocity();
    let baselines = [0.0, 80.0, -40.0, 120.0, -90.0, 10.0, 60.0, -70.0];
    folder.put(
        "baselines.csv",
        String::from_iter((0..DATES).map(|at| format!("{},{}\n", date(at), baselines[at] + 5.0))),
    );
    let heights =
        Array2::from_shape_fn(DIM, |(row, col)| ((row + 3 * col) % 21) as f32 - 10.0) + 10.0;
    let tilt = |at: usize| {
        Array2::from_shape_fn(DIM, |(row, col)| 1e-4 * (row * (at % 3) + col * at) as f32)
    };
    let topography = |at: usize| &heights * (baselines[at] / (850e3 * 0.5));
    write_pairs(&folder, |at| &truth * years(at) + topography(at) + tilt(at), |_, _| {});
    let options = "--reference-pixel 0,0 --dem-error --baselines baselines.csv --slant-range 850000 --incidence 30";
    folder.run(&format!("invert pairs -o raw {options}"));
    folder.run(&format!("invert pairs -o flat {options} --deramp"));
    assert!(error(&folder, "raw/velocity.tif", &truth).0 > 0.1);
    assert!(error(&folder, "flat/velocity.tif", &truth).0 < 0.003);

    write_pairs(&folder, |at| &truth * years(at) + topography(at), |_, _| {});
    folder.run(&format!("invert pairs -o raw {options}"));
    assert!(error(&folder, "raw/dem_error.tif", &heights).0 < 0.01);
    assert!(error(&folder, "raw/timeseries/20200401.tif", &(&truth * years(3))).0 < 1e-6);

    let weather = |at: usize| {
        Array2::from_shape_fn(DIM, |(_, col)| [0.0, 0.01][at % 2] * (col as f32 / 90.0).sin())
    };
    write_pairs(&folder, |at| &truth * years(at) + weather(at), |_, _| {});
    folder.run("invert pairs -o wet --reference-pixel 0,0");
    folder.run("invert pairs -o dry --reference-pixel 0,0 --atmosphere-filter");
    let [wet, dry] = ["wet", "dry"].map(|out| {
        error(&folder, &format!("{out}/timeseries/20200401.tif"), &(&truth * years(3))).0
    });
    assert!(dry < wet / 2.0, "{dry} against {wet}");
    assert!(
        folder.read::<f32>("dry/timeseries/20200401.tif")[(0, 0)] == 0.0,
        "{dry} against {wet}"
    );

    write_pairs(
        &folder,
        |at| &truth * years(at) + weather(at),
        |_, phase| phase.slice_mut(s![60..90, 120..135]).fill(f32::NAN),
    );
    let all = "invert pairs --atmosphere-filter --deramp --bridge";
    folder.run(&format!("{all} -o one -w 1"));
    folder.run(&format!("{all} -o many -n 2 -w 2"));
    folder.run_at_floor(&format!("{all} -o least -w 3"));
    let bits = |out: &str| (folder.bits(out), folder.bits(&format!("{out}/timeseries")));
    assert!(bits("many") == bits("one") && bits("least") == bits("one"));
}

#[test]
fn without_a_wavelength_it_writes_radians_and_a_broken_network_is_refused() {
    let folder = Folder::new();
    let phase = |value: f32| Array2::from_shape_fn((4, 5), |(_, col)| value * col as f32);
    folder.write("pairs/20200101_20200701.tif", &phase(1.0));
    folder.write("pairs/20210101_20200701.tif", &phase(-1.0));
    let summary = folder.json("invert pairs -o out --reference-pixel 0,0");
    assert!(summary["warnings"].to_string().contains("radians"));
    assert!(summary["warnings"].to_string().contains("later date first"));
    assert_eq!(folder.read::<f32>("out/timeseries/20210101.tif"), phase(2.0));
    assert_eq!(folder.tag("out/velocity.tif", "UNITS").unwrap(), "radians/yr");
    folder.refuses("export out --to mintpy -o new", &["radians", "--wavelength"]);

    folder.write("20220101_20220201.unw.tif", &phase(1.0));
    folder.write("20200101_20210101.unw.tif", &Array2::<f32>::ones((4, 6)));
    folder.write("20200701_20200101.unw.tif", &phase(1.0));
    folder.write("20210101_20210201.unw.tif", &phase(f32::NAN));
    folder.refuses("invert pairs 20210101_20210201.unw.tif -o short", &["--exclude 20210201"]);
    let summary = folder.json("invert pairs 20210101_20210201.unw.tif -o short --min-coverage 0");
    assert!(summary["warnings"].to_string().contains("--exclude 20210201"));
    assert_eq!(rms(&folder.read::<f32>("short/velocity.tif")).1, 20);
    set_tag(folder.write("20210101_20210301.unw.tif", &phase(1.0)), "FLATTENED", "NO");
    folder.write("undated.tif", &phase(1.0));
    folder.put("baselines.txt", "20200101 0\n20200701 50");
    let cases: [(&str, &[&str]); 6] = [
        (
            "20220101_20220201.unw.tif",
            &["falls apart", "20200101, 20200701, 20210101; 20220101, 20220201"],
        ),
        ("20200101_20210101.unw.tif", &["20200101_20210101.unw.tif", "4x6"]),
        ("20200701_20200101.unw.tif", &["20200701_20200101.unw.tif", "same pair"]),
        ("20210101_20210301.unw.tif", &["20210101_20210301.unw.tif", "not flattened"]),
        ("undated.tif", &["undated.tif", "dates"]),
        (
            "--dem-error --baselines baselines.txt --wavelength 0.05 --slant-range 9e5 --incidence 35",
            &["baselines.txt", "20210101"],
        ),
    ];
    for (more, words) in cases {
        folder.refuses(&format!("invert pairs {more} -o new"), words);
    }
}

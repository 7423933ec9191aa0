//! Time functions and events, in `fit` and in `invert`.

use std::f32::consts::{PI, TAU};

use swathflow::insar::kernels::simulate::Atmosphere;
use swathflow::insar::options::Day;
use swathflow::tiles::{Rect, Shape};

use crate::prelude::*;

const DIM: (usize, usize) = (130, 200);
const DATES: usize = 70;
/// The options that fit [`motion`], whose event comes three days before date 30.
const TERMS: &str = "--polynomial 2 --annual --semiannual --step 20201223 --log 2020-12-23,30";

/// Returns date `at`, of one every twelve days from 1 January 2020.
fn date(at: usize) -> String {
    Day::after_epoch(18_262 + 12 * at as i64).unwrap().to_string()
}

fn bowl((row, col): (usize, usize)) -> f32 {
    (-((row as f32 - 80.0).hypot(col as f32 - 120.0) / 25.0).powi(2)).exp()
}

/// Each term at the bowl's centre, in metres and years.
const TRUTH: [(&str, f32); 6] = [
    ("velocity", -0.03),
    ("acceleration", 0.008),
    ("annual_amplitude", 0.02),
    ("semiannual_amplitude", 0.006),
    ("step_20201223", -0.04),
    ("log_20201223", -0.01),
];

fn motion(at: usize) -> f32 {
    let (days, years) = (12.0 * at as f32, 12.0 * at as f32 / 365.25);
    let after = if days > 357.0 { -0.04 - 0.01 * (1.0 + (days - 357.0) / 30.0).ln() } else { 0.0 };
    let cycles = 0.02 * (TAU * (days - 99.0) / 365.25).cos() + 0.006 * (2.0 * TAU * years).sin();
    -0.03 * years + 0.004 * years * years + cycles + after
}

/// Returns delays of `metres` on date `at`, which are smooth over up to 20 pixels.
fn turbulence(at: usize, metres: f32) -> Array2<f32> {
    let all = Rect::whole(Shape::new(DIM.0 * 12, DIM.1 * 12));
    Atmosphere { deviation: metres, seed: 1 }.delay(at, all).slice(s![..;12, ..;12]).to_owned()
}

/// Makes a folder with the pairs of successive dates of `displacement` in `pairs/`, on a map.
fn with_pairs(displacement: impl Fn(usize) -> Array2<f32>) -> Folder {
    let (folder, mut earlier) = (Folder::new(), displacement(0));
    for at in 1..DATES {
        let later = displacement(at);
        let phase = (&later - &earlier) * (-4.0 * PI / 0.056) + 100.0;
        let file = folder.write(&format!("pairs/{}_{}.unw.tif", date(at - 1), date(at)), &phase);
        set_tag(place(file, north_up(30.0), 32633), "WAVELENGTH_METRES", "0.056");
        earlier = later;
    }
    folder
}

fn ground(value: impl Fn((usize, usize)) -> f32) -> Array2<f32> {
    Array2::from_shape_fn(DIM, value)
}

fn share(pixels: &Array2<bool>) -> f64 {
    pixels.iter().filter(|&&it| it).count() as f64 / pixels.len() as f64
}

#[test]
fn every_term_is_within_two_standard_errors_under_turbulence_in_fit_and_in_invert() {
    // One reference would give all pixels the same error, and make this one trial.
    let delay = |at| turbulence(at, 0.005) * ground(|pixel| f32::from(pixel != (0, 0)));
    let folder = with_pairs(|at| ground(bowl) * motion(at) + delay(at));
    folder.run("invert pairs -o line --reference-pixel 0,0");
    folder.run(&format!("fit line -o fitted {TERMS} -w 1"));
    for (name, truth) in TRUTH {
        let [value, std] =
            ["", "_std"].map(|end| folder.read::<f32>(&format!("fitted/{name}{end}.tif")));
        let held = share(
            &Zip::indexed(&value)
                .and(&std)
                .map_collect(|at, value, std| (value - truth * bowl(at)).abs() < 2.0 * std),
        );
        assert!((0.9..0.99).contains(&held), "{name}: {held}");
    }
    let [day, std] = ["", "_std"]
        .map(|end| folder.read::<f32>(&format!("fitted/annual_peak_day{end}.tif"))[(80, 120)]);
    assert!((day - 100.0).abs() < 3.0 * std && std < 6.0, "{day} +- {std}");
    assert_eq!(folder.tag("fitted/acceleration_std.tif", "UNITS").unwrap(), "m/yr^2");

    folder.run(&format!("invert pairs -o direct --reference-pixel 0,0 {TERMS}"));
    let direct = folder.bits("direct");
    assert!(folder.bits("fitted").iter().all(|(name, bits)| direct[name] == *bits));
    folder.run_at_floor(&format!("fit line -o split {TERMS} -n 2 -w 2"));
    folder.assert_same_bits("fitted", "split");
    assert!(folder.run(&format!("fit line -o fitted {TERMS}")).contains("up to date"));
    let report = folder.text("direct/report.html");
    assert!(
        ["Step on 20201223", "easting, km", "Grey is no data", "one standard error"]
            .iter()
            .all(|it| report.contains(it))
    );
    assert_eq!(folder.open("direct/figures/annual_amplitude.png").raster_size().0, 1000);
}

#[test]
fn steps_are_mapped_and_the_missing_term_is_suggested() {
    let is_stepped = |(row, col): (usize, usize)| row > 40 && col < 60;
    let truth = |at: usize, pixel @ (_, col): (usize, usize)| match col {
        _ if is_stepped(pixel) => 0.02 * f32::from(at >= 41),
        130.. => 0.015 * (TAU * at as f32 * 12.0 / 365.25).sin(),
        _ => 0.0,
    };
    let delay = |at| turbulence(at, 0.003) * ground(|pixel| f32::from(pixel != (0, 0)));
    let folder = with_pairs(|at| ground(|pixel| truth(at, pixel)) + delay(at));
    let printed = folder.run("invert pairs -o line --reference-pixel 0,0");
    assert!(
        printed.contains("--annual")
            && printed.contains("--detect-steps")
            && !printed.contains("newest"),
        "{printed}"
    );
    assert!(folder.text("line/report.html").contains("follows the seasons"));

    let printed = folder.run("fit line -o steps --detect-steps --report");
    assert!(printed.contains(&format!("--step {}", date(41))), "{printed}");
    let (dates, sizes) =
        (folder.read::<u32>("steps/step_date.tif"), folder.read::<f32>("steps/step_size.tif"));
    assert!(share(&dates.slice(s![41.., ..60]).mapv(|it| it.to_string() == date(41))) > 0.95);
    assert!(share(&dates.slice(s![.., 60..]).mapv(|it| it != 0)) < 0.01);
    assert!(
        rms(&(sizes.slice(s![41.., ..60]).to_owned() - 0.02)).0 < 0.002 && sizes[(1, 100)].is_nan()
    );
    assert!(folder.has("steps/figures/step_date.png"));
    let printed = folder.run(&format!("fit line -o whole --report --annual --step {}", date(41)));
    assert!(!printed.contains("of the ground"), "{printed}");

    // To a stack that ends on the date after the step, that is news.
    let summary = folder.json(&format!("fit line -o early --detect-steps --to {}", date(42)));
    let departure = &summary["departures"][0];
    let pixel = serde_json::from_value(departure["pixel"].clone()).unwrap();
    assert!(is_stepped(pixel) && departure["pixels"].as_u64() > Some(4000), "{summary}");
    assert_close(&[departure["mean"].as_f64().unwrap()], &[0.02], 0.002);
}

#[test]
fn the_reference_moves_in_space_and_time_and_a_span_has_its_own_rate() {
    let moved = |at: usize| 0.001 * at.max(30) as f32;
    let folder = with_pairs(|at| ground(bowl) * moved(at));
    folder.run("invert pairs -o line --reference-pixel 0,0");
    folder.run(&format!(
        "fit line -o moved --reference-pixel 80,120 --reference-date {} --from {}",
        date(40),
        date(30)
    ));
    let series = folder.read::<f32>(&format!("moved/timeseries/{}.tif", date(10)));
    assert!(rms(&(series - (ground(bowl) - 1.0) * (moved(10) - moved(40)))).0 < 1e-6);
    let velocity = folder.read::<f32>("moved/velocity.tif");
    assert!(rms(&(velocity - (ground(bowl) - 1.0) * (0.001 * 365.25 / 12.0))).0 < 1e-6);
    let tag = |key| folder.tag(&format!("moved/timeseries/{}.tif", date(10)), key).unwrap();
    assert_eq!(
        [tag("REFERENCE_PIXEL"), tag("REFERENCE_DATE"), tag("DATE")],
        ["80,120".to_owned(), date(40), date(10)]
    );

    folder.run("fit moved -o again --annual");
    assert_eq!(folder.tag("again/velocity.tif", "REFERENCE_PIXEL").unwrap(), "80,120");
    for (options, words) in [
        ("again -o no", &["no time series", "--series"][..]),
        ("line -o line", &["another folder"]),
        ("pairs -o no", &["not a finished result"]),
        ("line -o no --step 20190101", &["--step 20190101", "each side", "70 dates from 20200101"]),
        ("line -o no --step 20200301,20200229", &["--step 20200229"]),
        ("line -o no --log 20300101,30", &["--log 20300101,30"]),
        ("line -o no --from 20300101", &["--from", "under two"]),
        ("line -o no --to 20200201 --annual --semiannual", &["more unknowns than dates"]),
        ("line -o no --to 20200301 --detect-steps", &["at least 8 dates"]),
        ("line -o no --reference-date 20200102", &["nearest is 20200101"]),
        ("line -o no --reference-pixel 500,0", &["outside"]),
        ("line -o no --dem-error", &["--baselines"]),
    ] {
        folder.refuses(&format!("fit {options}"), words);
    }
    for option in [
        "--step 20200230",
        "--log 20200101",
        "--log 20200101,0",
        "--polynomial 9",
        "--crop 0,0,5,5",
    ] {
        let output = folder.start(&format!("fit line -o no {option}")).wait_with_output().unwrap();
        let (name, message) =
            (option.split(' ').next().unwrap(), String::from_utf8(output.stderr).unwrap());
        assert!(output.status.code() == Some(2) && message.contains(name), "{message}");
    }
}

#[test]
fn the_dem_error_is_told_from_the_other_terms() {
    let baseline = |at: usize| 150.0 * ((at * at) as f32).sin();
    let heights = ground(|(_, col)| col as f32 / 10.0);
    let per_metre = |at| baseline(at) / (850e3 * 30f32.to_radians().sin());
    let folder = with_pairs(|at| ground(bowl) * motion(at) + &heights * per_metre(at));
    folder.put(
        "baselines.txt",
        String::from_iter((0..DATES).map(|at| format!("{} {}\n", date(at), baseline(at)))),
    );
    folder.run("invert pairs -o line --reference-pixel 0,0 --baselines baselines.txt");
    folder.run(&format!(
        "fit line -o fitted {TERMS} --dem-error --slant-range 850000 --incidence 30 --vertical"
    ));
    assert!(rms(&(folder.read::<f32>("fitted/dem_error.tif") - &heights)).0 < 0.01);
    let at_centre =
        |name: &str| f64::from(folder.read::<f32>(&format!("fitted/{name}.tif"))[(80, 120)]);
    let found = [at_centre("velocity_up"), at_centre(&format!("timeseries/{}", date(50)))];
    assert_close(
        &found,
        &[-0.03 / 30f64.to_radians().cos(), f64::from(motion(50) - motion(0))],
        1e-5,
    );
}

#[test]
fn the_terms_of_mexico_city_are_those_of_mintpy() {
    let Some(folder) = Folder::with_real_data() else { return };
    let Some(mut mintpy) = python_with("mintpy", "mintpy_terms.py") else { return };
    folder.run(&format!("invert {MEXICO}/geotiffs -o line --reference-pixel 9,8"));
    folder.run("export line --to mintpy -o export");
    folder.run("fit line -o fitted --polynomial 2 --semiannual --step 20180420 --log 20180520,30");
    let options = "--poly 2 --periodic 0.5 --step 20180420 --log 20180520 30".split(' ');
    let theirs = output_of(mintpy.arg(folder.at("export")).args(options));
    let theirs: BTreeMap<String, Vec<f32>> = serde_json::from_str(&theirs).unwrap();
    let is_whole = folder.read::<u16>("line/dates_used.tif").mapv(|dates| dates == 13);
    for (ours, name) in [
        ("velocity", "velocity"),
        ("acceleration", "acceleration"),
        ("semiannual_amplitude", "semiAnnualAmplitude"),
        ("step_20180420", "step20180420"),
        ("log_20180520", "log20180520Tau30D"),
    ] {
        let ours = folder.read::<f32>(&format!("fitted/{ours}.tif"));
        let both = ours.iter().zip(&theirs[name]).zip(&is_whole).filter(|it| *it.1);
        let errors = Vec::from_iter(both.map(|((ours, theirs), _)| (ours - theirs).abs()));
        let worst = errors.iter().copied().max_by(f32::total_cmp).unwrap();
        assert!(errors.len() > 5000 && worst < 1e-5, "{name}: {worst} on {} pixels", errors.len());
    }
}

#[test]
fn what_a_new_reference_costs_is_said_and_mintpy_gets_no_empty_date() {
    let folder = with_pairs(|at| ground(bowl) * 0.001 * at as f32);
    folder.run("invert pairs -o line --reference-pixel 0,0");
    let name = format!("line/timeseries/{}.tif", date(20));
    let mut gap = gdal::raster::Buffer::new((20, 13), vec![f32::NAN; 260]);
    folder
        .open_for_update(&name)
        .rasterband(1)
        .unwrap()
        .write((50, 40), (20, 13), &mut gap)
        .unwrap();

    let said = folder.warnings(&format!("fit line -o later --reference-date {}", date(20)));
    assert!(
        said.contains(&format!("1.0% of the ground lacks --reference-date {}", date(20))),
        "{said}"
    );
    let used = folder.read::<u16>("later/dates_used.tif");
    assert_eq!([used[(45, 60)], used[(0, 0)]], [0, DATES as u16]);
    assert!(folder.read::<f32>("later/velocity.tif")[(45, 60)].is_finite());

    let said = folder.warnings("fit line -o moved --reference-pixel 45,60 --reference-radius 40");
    assert!(said.contains(&format!("the reference around 45,60 lacks {}", date(20))), "{said}");
    let summary = folder.json("export moved --to mintpy -o mintpy");
    let warnings = summary["warnings"].to_string();
    assert!(warnings.contains(&format!("no pixel has {}", date(20))), "{warnings}");
    assert!(!warnings.contains("pixels lack a date") && summary["pairs"] == DATES - 2, "{summary}");

    assert!(!folder.error_of("fit line -o no --memory 64M").contains("--crop"));
    folder.open_for_update(&name).rasterband(1).unwrap().set_scale(0.001).unwrap();
    folder.refuses("fit line -o no", &[&date(20), "scale"]);
}

//! `--flatten`, `--flattened` and `--remove-ramp`, and the tag that they leave.

use std::f64::consts::TAU;

use crate::prelude::*;
use crate::speckle::{Image, correlation, half_coherent, turned, white};

const DATES: [&str; 3] = ["20200101", "20200113", "20200125"];
const SIZE: (usize, usize) = (90, 150);

/// Returns the geometric phase of `date` against the second date, in cycles.
fn geometry(date: usize) -> impl Fn(f64, f64) -> f64 {
    move |row, col| (date as f64 - 1.0) * (0.21 * col + (row / 9.0).sin())
}

fn radians(date: usize) -> Array2<f32> {
    Array2::from_shape_fn(SIZE, |(row, col)| (TAU * geometry(date)(row as f64, col as f64)) as f32)
}

/// Makes a stack in `stack/` whose dates differ by nothing but their geometry.
fn with_fringes() -> Folder {
    let folder = Folder::new();
    for (at, date) in DATES.iter().enumerate() {
        let slc = turned(&white(SIZE.0, SIZE.1, 0), geometry(at));
        folder.write_envi(&format!("stack/{date}.slc"), slc.view(), "");
    }
    folder
}

#[test]
fn simulated_phase_in_every_form_is_subtracted_before_the_looks() {
    let folder = with_fringes();
    for (at, date) in DATES.iter().enumerate() {
        folder.write(&format!("all/{date}.tif"), &radians(at));
        let phasors = turned(&Image::from_elem(SIZE, Complex32::new(3.0, 0.0)), geometry(at));
        folder.write_envi(&format!("phasors/{date}.img"), phasors.view(), "");
        if at != 1 {
            folder.write(&format!("others/{date}.tif"), &radians(at));
            let gamma = Vec::from_iter(radians(at).iter().flat_map(|phase| (-phase).to_be_bytes()));
            folder.put(&format!("gamma/20200113_{date}.sim_unw"), gamma);
        }
    }
    folder.write("pairs/20200101_20200113.tif", &radians(0));
    folder.write("pairs/20200113_20200125.tif", &-radians(2));
    for form in ["all", "phasors", "others", "gamma", "pairs"] {
        folder.run(&format!(
            "interfere stack -o out --overwrite --looks 3x5 --crop 4,7,81,140 --flatten {form}"
        ));
        let means = folder.read_stack("out");
        assert!(means.dim() == (3, 27, 28), "{form}");
        assert!(means.iter().all(|mean| (mean - 1.0).norm() < 1e-3), "{form}");
        assert_eq!(folder.tag("out/20200101_20200125.int.tif", "FLATTENED").unwrap(), "YES");
    }
    folder.run("link stack -o linked --flatten pairs");
    assert!(folder.read_stack("linked").iter().all(|linked| linked.arg().abs() < 1e-2));
    folder.refuses(
        "interfere linked -o new --flatten all",
        &["20200101.slc.tif", "flattened already"],
    );

    let mut holed = radians(2);
    holed[(5, 6)] = f32::NAN;
    folder.write("all/20200125.tif", &holed);
    folder.run("interfere stack -o holed --flatten all");
    let means = folder.read_stack("holed");
    assert_eq!(
        means.slice(s![.., 5, 6]).mapv(|mean| mean == Complex32::ZERO).to_vec(),
        [false, true, true]
    );
}

#[test]
fn simulated_phase_that_does_not_suit_the_stack_is_named() {
    let folder = with_fringes();
    let refuses = |words: &[&str]| folder.refuses("interfere stack -o out --flatten phase", words);
    folder.write("phase/20200101_20200113.tif", &radians(0));
    refuses(&["no simulated phase for 20200125"]);
    folder.write("phase/20200125_20200206.tif", &radians(0));
    refuses(&["share one date"]);
    folder.write("phase/20200101.tif", &radians(0));
    refuses(&["no simulated phase for 20200113, 20200125"]);
    folder.write("phase/20200113.tif", &radians(1));
    refuses(&["no simulated phase for 20200125"]);
    folder.write("phase/20200125.tif", &Array2::<f32>::ones((45, 75)));
    refuses(&["20200125.tif", "45x75"]);
    folder.refuses("interfere stack -o out --flatten stack", &["is an SLC"]);
}

#[test]
fn coregistered_slcs_must_be_flattened_before_they_are_averaged() {
    let folder = Folder::with_stack("130x130", 2);
    folder.run("coregister stack -o aligned");
    for command in ["link", "filter"] {
        folder.refuses(
            &format!("{command} aligned -o out"),
            &["20200101.slc.tif", "not flattened", "--flatten"],
        );
        folder.run(&format!("{command} aligned -o {command} --flattened"));
    }
    assert_eq!(folder.tag("link/20200113.slc.tif", "FLATTENED").unwrap(), "YES");
    let cases = [
        ("stack", None),
        ("aligned", Some("NO")),
        ("aligned --remove-ramp", Some("RAMP")),
        ("aligned --flattened", Some("YES")),
        ("link --remove-ramp", Some("YES")),
    ];
    for (input, expected) in cases {
        let parameters =
            folder.json(&format!("interfere {input} -o out --overwrite"))["parameters"].to_string();
        assert_eq!(
            parameters.contains("flatten") || parameters.contains("ramp"),
            input.contains("--")
        );
        assert_eq!(folder.tag("out/20200101_20200113.int.tif", "FLATTENED").as_deref(), expected);
    }
    folder.run("phase aligned/20200113.slc.tif -o phase.tif");
    assert_eq!(folder.tag("phase.tif", "FLATTENED").unwrap(), "NO");
    folder.write("phase/20200101.tif", &Array2::<f32>::ones((130, 130)));
    folder.fails("link aligned -o new --flatten phase", &["no simulated phase for 20200113"]);
}

#[test]
fn a_ramp_is_removed_to_a_small_part_of_a_cycle() {
    let folder = Folder::new();
    for ((rows, cols), [down, across]) in
        [((100, 130), [0.0317, -0.4321]), ((900, 2600), [-0.00123, 0.1567])]
    {
        let first = white(rows, cols, 1);
        let flat = half_coherent(&first, &white(rows, cols, 2));
        folder.write_envi("pair/20200101.slc", first.view(), "");
        let second = turned(&flat, |row, col| -row * down - col * across);
        folder.write_envi("pair/20200113.slc", second.view(), "");
        let line = "interfere pair -o out --overwrite --remove-ramp --looks 10x10";
        folder.run(line);
        let found =
            |key| folder.tag("out/20200101_20200113.int.tif", key).unwrap().parse::<f64>().unwrap();
        assert!((found("RAMP_CYCLES_PER_ROW") - down).abs() * (rows as f64) < 0.03);
        assert!((found("RAMP_CYCLES_PER_COLUMN") - across).abs() * (cols as f64) < 0.03);
        let means = folder.read_complex("out/20200101_20200113.int.tif");
        assert!(correlation(&Image::ones(means.dim()), &means).re > 0.97);
        let coherence = folder.read::<f32>("out/20200101_20200113.cor.tif");
        assert!((coherence.mean().unwrap() - 0.5).abs() < 0.02);
        let expected = folder.bits("out");
        folder.run(&format!("{line} --tile 70 -n 2 -w 2"));
        assert!(folder.bits("out") == expected);
    }
    folder.write_envi("pair/20200113.slc", white(900, 2600, 3).view(), "");
    let summary = folder.json("interfere pair -o out --overwrite --remove-ramp --looks 10x10");
    assert!(summary["warnings"][0].as_str().unwrap().contains("no ramp was removed"));
    assert_eq!(folder.tag("out/20200101_20200113.int.tif", "FLATTENED"), None);
}

#[test]
fn a_date_without_simulated_phase_is_no_reference_if_it_keeps_its_fringes() {
    let folder = with_fringes();
    for at in [0, 1] {
        let against_another_orbit = radians(at) + radians(4);
        folder.write(&format!("phase/{}.tif", DATES[at]), &against_another_orbit);
    }
    let line = "interfere stack -o out --flatten phase";
    folder.refuses(line, &["20200125.slc", "fringes", "--exclude 20200125"]);
    folder.run(&format!("{line} --exclude 20200125"));
}

//! Tides beside pysolid's, and the layers of corrections in products.

use swathflow::kernels::corrections::SolidEarthTide;
use swathflow::kernels::tops::Place;

use crate::prelude::*;

const CSLC: &str = "data/formats/OPERA_L2_CSLC-S1_T087-185683-IW2_20221228T161651Z_20240504T181714Z_S1A_VV_v1.1.h5";

/// Writes the products of `kind` into a folder of that name, and returns the numbers that the script prints.
fn write(folder: &Folder, kind: &str) -> Option<Vec<f64>> {
    let mut script = python_with("pysolid, pyproj", "delayed_products.py")?;
    let text = output_of(script.arg(kind).arg(folder.at(kind)).arg(folder.at(CSLC)));
    Some(text.split_whitespace().map(|it| it.parse().unwrap()).collect())
}

/// Runs `line`, and returns the largest displacement in millimetres. No pixel may lack one.
fn largest(folder: &Folder, line: &str) -> f32 {
    folder.run(&format!("{line} -o out --reference-pixel 5,5 --overwrite"));
    let dates = folder.rasters_in("out/timeseries").into_iter();
    let all = Vec::from_iter(
        dates.flat_map(|date| folder.read::<f32>(&format!("out/timeseries/{date}"))),
    );
    assert!(all.iter().all(|it| it.is_finite()), "{line}");
    1000.0 * all.into_iter().fold(0.0, |most, it| it.abs().max(most))
}

#[test]
fn tides_are_pysolids_all_over_the_globe_for_35_years() {
    let Some(numbers) = write(&Folder::new(), "tides") else { return };
    assert_eq!(numbers.len(), 6 * 2000);
    let misses = numbers.chunks(6).flat_map(|case| {
        let ours = SolidEarthTide::new(case[0]).at(Place { longitude: case[1], latitude: case[2] });
        [0, 1, 2].map(|axis| (ours[axis] - case[3 + axis]).abs())
    });
    let worst = misses.fold(0.0, f64::max);
    assert!(worst < 0.0007, "{worst} m");
}

#[test]
fn tides_leave_a_wide_scene_still_by_its_own_time_and_look_angles() {
    let folder = Folder::new();
    let Some(_) = write(&folder, "mintpy") else { return };
    assert!(largest(&folder, "invert mintpy") > 10.0);
    assert_eq!(folder.tag("out/velocity.tif", "START_TIME").unwrap(), "2021-01-05T13:51:54");
    assert!(largest(&folder, "invert mintpy --tides") < 0.1);
    assert_eq!(folder.tag("out/velocity.tif", "CORRECTIONS").unwrap(), "tides");
    assert!(largest(&folder, "invert mintpy --tides --heading -12") < 0.1);
    assert!(largest(&folder, "invert mintpy --tides --time-of-day 10:00") > 10.0);
    let warnings = folder.warnings("invert mintpy -o one --tides --no-geometry --incidence 38");
    assert!(warnings.contains("one incidence"), "{warnings}");
    folder.refuses("invert mintpy -o no --tides --no-geometry", &["--tides", "--incidence"]);
    folder.refuses("invert mintpy -o no --ionosphere", &["--ionosphere", "GUNW"]);
}

#[test]
fn gamma_gives_the_time_and_the_heading_and_bare_pairs_are_refused() {
    let Some(folder) = Folder::with_real_data() else { return };
    let line = "--reference-pixel 9,8 --tides";
    folder.run(&format!("invert {MEXICO}/geotiffs -o own {line}"));
    assert_eq!(folder.tag("own/velocity.tif", "START_TIME").unwrap(), "2018-01-06T00:40:21");
    for name in folder
        .rasters_in(&format!("{MEXICO}/geotiffs"))
        .iter()
        .filter(|it| it.contains("_20") || it.contains("-20"))
    {
        let from = format!("{MEXICO}/geotiffs/{name}");
        let copy = folder.write(&format!("bare/{name}"), &folder.read::<f32>(&from));
        set_no_data(place(copy, folder.grid(&from), 4326), 0.0);
    }
    let bare = format!("invert bare -o given {line} --wavelength 0.05550415767769124");
    folder.refuses(&bare, &["20180106", "--time-of-day", "--incidence", "--heading"]);
    folder.run(&format!("{bare} --time-of-day 00:40:21 --incidence 39.7026 --heading -12.27"));
    let [own, given] = ["own", "given"].map(|it| folder.read::<f32>(&format!("{it}/velocity.tif")));
    assert!(rms(&(own - given)).0 < 1e-6);
}

#[test]
fn a_gunws_layers_leave_its_ground_still() {
    let folder = Folder::new();
    let Some(_) = write(&folder, "gunw") else { return };
    let heights = Array2::from_shape_fn((40, 50), |(row, _)| 60.0 * row as f32);
    place(folder.write("dem.tif", &heights), [-118.0, 0.05, 0.0, 36.0, 0.0, -0.05], 4326);
    let all = ["--tides", "--ionosphere", "--troposphere product"];
    for lacking in all {
        let others = Vec::from_iter(all.into_iter().filter(|it| *it != lacking)).join(" ");
        assert!(largest(&folder, &format!("invert gunw --dem dem.tif {others}")) > 10.0);
    }
    let left = largest(&folder, &format!("invert gunw --dem dem.tif {}", all.join(" ")));
    assert!(left < 0.5, "{left} mm");
    assert_eq!(folder.tag("out/velocity.tif", "START_TIME").unwrap(), "2021-01-05T13:51:54");
    folder.refuses("invert gunw -o no --troposphere product", &["heights", "--dem"]);
}

#[test]
fn an_older_gunw_gets_computed_tides_and_no_other_layer() {
    let folder = Folder::new();
    let Some(mut script) = python_with("h5py", "processor_projects.py") else { return };
    output_of(script.arg(folder.at("")).arg("aria_gunw"));
    folder.run("invert aria_gunw -o out --tides");
    assert_eq!(folder.tag("out/velocity.tif", "CORRECTIONS").unwrap(), "tides");
    folder.refuses("invert aria_gunw -o no --ionosphere", &["S1-GUNW", "version 3"]);
    folder.refuses("invert aria_gunw -o no --troposphere product", &["S1-GUNW", "weather model"]);
}

#[test]
fn operas_tables_leave_its_ground_still_and_have_the_sign_of_a_real_product() {
    let Some(folder) = Folder::with_real_data() else { return };
    let Some(real) = write(&folder, "cslc") else { return };
    let line = "displacement cslc --window 3x3 --min-shp 1";
    assert!(largest(&folder, &format!("{line} --tides")) > 10.0);
    let left = largest(&folder, &format!("{line} --tides --ionosphere"));
    assert!(left < 1.0, "{left} mm");
    assert_eq!(folder.tag("out/velocity.tif", "START_TIME").unwrap(), "2021-01-05T13:51:54");

    // The real burst is seen from a little south of east, at 39 degrees. Its table is the range that the tide adds.
    let [east, north, up] =
        SolidEarthTide::new(1_672_244_212.0).at(Place { longitude: real[1], latitude: real[2] });
    let toward = 0.62 * east - 0.11 * north + 0.777 * up;
    assert!((real[0] + toward).abs() < 0.003, "{} against {toward}", real[0]);
}

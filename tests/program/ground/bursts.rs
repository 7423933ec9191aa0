//! One bowl across several of OPERA's bursts.

use super::SMALL;
use super::valley::{DATES, WAVELENGTH, bowl, echo, transform, years};
use crate::prelude::*;

const ROWS: usize = 130;
const WEST: &str = "T087-185683-IW1";
const EAST: &str = "T087-185683-IW2";

/// In pixels of 10 m by 5 m.
fn velocity((row, col): (usize, usize)) -> f64 {
    -0.06 * bowl([5.0 * col as f64, 10.0 * row as f64], [650.0, 650.0])
}

/// Simulates the columns `from..to` of the ground, as a strip that slants within its rectangle. A burst of another `seed`
/// has speckle of its own, and a phase of its own on each date.
fn burst(from: usize, to: usize, seed: usize) -> Array3<Complex32> {
    Array3::from_shape_fn((DATES.len(), ROWS, to - from), |(date, row, col)| {
        let (ground, own) = ((row, from + col), 0.002 * (seed * date * (date + 1) % 7) as f64);
        let is_outside = from > 0 && col < row / 6 || to < 260 && to - ground.1 <= (ROWS - row) / 6;
        if is_outside {
            Complex32::new(f32::NAN, f32::NAN)
        } else {
            echo(date, ground, seed, velocity(ground) * years(date) + own)
        }
    })
}

fn name(id: &str, date: &str) -> String {
    format!("OPERA_L2_CSLC-S1_{id}_{date}T16165{}Z_20240504T181714Z_S1A_VV_v1.1", &id[14..])
}

fn save(folder: &Folder, root: &str, id: &str, from: usize, samples: &Array3<Complex32>) {
    for (date, plane) in DATES.iter().zip(samples.axis_chunks_iter(Axis(0), 1)) {
        let file = folder.write_complex(&format!("{root}/{}.tif", name(id, date)), &plane, "");
        place(file, [500_000.0 + 5.0 * from as f64, 5.0, 0.0, 5_000_000.0, 0.0, -10.0], UTM);
    }
}

fn options() -> String {
    format!("{SMALL} --wavelength {WAVELENGTH} --reference-pixel 5,5")
}

#[test]
fn two_bursts_give_what_one_gives_and_no_step_at_the_seam() {
    let folder = Folder::new();
    save(&folder, "one", WEST, 0, &burst(0, 260, 0));
    for (root, seed) in [("cut", 0), ("two", 1)] {
        save(&folder, root, WEST, 0, &burst(0, 165, 0));
        save(&folder, root, EAST, 97, &burst(97, 260, seed));
    }
    let bbox =
        [[500_200.0, 4_998_900.0], [501_100.0, 4_999_900.0]].map(transform(32633, 4326)).concat();
    let bbox = Vec::from_iter(bbox.iter().map(f64::to_string)).join(",");
    for more in [
        String::new(),
        "--ministack 4 -n 2 -w 1".to_owned(),
        format!("--stride 2x3 --keep --bbox {bbox}"),
    ] {
        let [one, cut, two] = ["one", "cut", "two"].map(|root| {
            folder.run(&format!(
                "displacement {root} -o {root}-out {} {more} --overwrite",
                options()
            ));
            folder.read::<f32>(&format!("{root}-out/velocity.tif"))
        });
        assert!((&cut - &one).iter().all(|it| it.abs() < 1e-6), "{more}");
        // The east burst has other noise, which a column's mean does not.
        let steps = (&two - &one).mean_axis(Axis(0)).unwrap();
        assert!(
            steps.iter().all(|it| it.abs() < 0.0005),
            "{more}: {steps} {:?}",
            rms(&(&two - &one))
        );
        assert!(rms(&(&two - &one)).0 < 0.0007, "{more}: {steps} {:?}", rms(&(&two - &one)));
    }
    save(&folder, "thin", WEST, 0, &burst(0, 165, 0));
    save(&folder, "thin", EAST, 140, &burst(140, 260, 1));
    for (root, is_loose) in [("two", false), ("thin", true)] {
        let warnings = folder
            .warnings(&format!("displacement {root} -o {root}-out {} --overwrite", options()));
        let is_warned = warnings.contains(&format!("{EAST} overlaps the others by less"));
        assert_eq!(is_warned, is_loose, "{warnings}");
    }
    assert_eq!(folder.run("pairs two"), folder.run("pairs one"));
    let step =
        "name = 'a'\nfor-each = { pair = 'two' }\noutput = 'a/{first}{second}'\nprogram = ['true']";
    folder.put("w.toml", format!("[[step]]\n{step}"));
    folder.fails("run w.toml >/dev/null", &["--burst"]);
    // Here the east burst has only the empty corner of its rectangle.
    folder.run(&format!("displacement two -o corner {} --crop 110,60,20,50", options()));

    let file = |id: &str| folder.at(&format!("two/{}.tif", name(id, DATES[3])));
    fs::rename(file(EAST), file("T088-185683-IW2")).unwrap();
    folder.refuses("displacement two -o none", &["more than one track: 87, 88"]);
    folder.refuses(
        "displacement two -o none --track 87",
        &[&name(WEST, DATES[3]), EAST, "--exclude 20200313"],
    );
}

#[test]
fn a_date_that_one_burst_lacks_in_the_overlap_comes_from_the_other() {
    let folder = Folder::new();
    let mut west = burst(0, 165, 0).slice_move(s![.., ..30, ..]);
    west.slice_mut(s![2, .., 110..]).fill(Complex32::ZERO);
    save(&folder, "in", WEST, 0, &west);
    save(&folder, "in", EAST, 97, &burst(97, 260, 0).slice_move(s![.., ..30, ..]));
    folder.run(&format!("displacement in -o out {}", options()));
    let series = folder.read::<f32>(&format!("out/timeseries/{}.tif", DATES[2]));
    assert_eq!(rms(&series).1, series.len());
}

#[test]
fn a_watch_takes_a_pass_once_all_its_bursts_have_come() {
    let folder = Folder::new();
    for (id, from, to) in [(WEST, 0, 165), (EAST, 97, 260)] {
        save(&folder, "in", id, from, &burst(from, to, 0).slice_move(s![.., ..30, ..]));
    }
    let last = format!("{}.tif", name(EAST, DATES[7]));
    folder.rename(&format!("in/{last}"), &last);
    let watch =
        Running::start(&folder, "watch", &format!("watch in -o out --interval 0.1 {}", options()));
    wait_until(|| folder.text("watch.out").contains("7 dates, 15 pairs"));
    folder.rename(&last, &format!("in/{last}"));
    wait_until(|| folder.text("watch.out").contains("8 dates, 18 pairs"));
    watch.interrupt();
    folder.run(&format!("displacement in -o batch {}", options()));
    folder.assert_same_bits("out", "batch");
}

#[test]
fn opera_s_products_find_their_static_layers() {
    let folder = Folder::new();
    let write = |kind: &str, name: String, dates: &str, from: usize, samples: Array3<Complex32>| {
        let mut writer = python_with("h5py", "hdf5_product.py")?;

        let numbers = [ROWS, samples.dim().2, 500_000 + 5 * from].map(|it| it.to_string());
        writer.arg(kind).arg(folder.prepare(&name)).arg(dates).args(numbers);
        Some(feed(&mut writer, samples.as_slice().unwrap()))
    };
    let up = |col: usize| (30.0 + col as f32 / 20.0).to_radians().cos();
    let static_name =
        |id: &str| format!("project/static/OPERA_L2_CSLC-S1-STATIC_{id}_20140403_S1A_v1.0.h5");
    for (id, from, to) in [(WEST, 0, 165), (EAST, 97, 260)] {
        let samples = burst(from, to, 0);
        let look_vectors =
            Array3::from_shape_fn((1, ROWS, to - from), |(_, row, col)| {
                match samples[(0, row, col)].is_nan() {
                    true => Complex32::ZERO,
                    false => Complex32::from_polar((1.0 - up(from + col).powi(2)).sqrt(), 3.3),
                }
            });
        let product = format!("project/cslc/{}.h5", name(id, "{D}"));
        let Some(_) = write("opera", product, &DATES.join(","), from, samples) else {
            return;
        };
        write("static", static_name(id), "20140403", from, look_vectors);
    }
    folder.run(&format!("displacement project -o out {SMALL} --vertical --reference-pixel 5,5"));
    let [along, vertical] =
        ["velocity", "velocity_up"].map(|it| folder.read::<f32>(&format!("out/geo/{it}.tif")));
    let expected = Array2::from_shape_fn((ROWS, 260), |(row, col)| along[(row, col)] / up(col));
    assert!((&vertical - &expected).iter().all(|it| it.abs() < 1e-6));
    assert!((f64::from(along[(65, 130)]) - velocity((65, 130))).abs() < 0.002);
    folder.remove(&static_name(EAST));
    folder.refuses("displacement project -o none", &["STATIC", EAST]);
}

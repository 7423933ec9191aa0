//! A date with less ground costs only that ground on that date.

use crate::fills::{bowl, day, measured, pairs};
use crate::prelude::*;

#[test]
fn a_short_date_of_pairs_costs_the_same_whether_padded_or_cut() {
    let folder = Folder::new();
    for (first, second, name) in pairs(3) {
        let (top, left) = if first == 3 || second == 3 { (35, 10) } else { (0, 0) };
        let whole = measured(first, second);
        let padded = Array2::from_shape_fn(whole.dim(), |at| {
            if at.0 < top || at.1 < left { f32::NAN } else { whole[at] }
        });
        let transform = north_up_from(top as f64, left as f64);
        for (kind, values) in [
            ("unw", padded.clone()),
            ("cor", &padded * 0.0 + 0.8),
            ("conncomp", &padded * 0.0 + 1.0),
        ] {
            let cut = values.slice(s![top.., left..]).to_owned();
            folder.write_utm(&format!("padded/{name}.{kind}.tif"), &values, north_up(10.0));
            folder.write_utm(&format!("cut/{name}.{kind}.tif"), &cut, transform);
        }
    }
    let bits = |input: &str, options: &str| {
        folder.run(&format!("invert {input} -o out --overwrite {options}"));
        let grid = folder.grid("out/velocity.tif");
        (folder.bits("out"), folder.bits("out/timeseries"), grid)
    };
    for options in ["--crop 20,5,30,30", "--reference-pixel 58,12 -w 2"] {
        assert!(bits("padded", options) == bits("cut", options), "{options}");
    }
    for date in 1..6 {
        let error =
            folder.read::<f32>(&format!("out/timeseries/{}.tif", day(date))) - bowl() * date as f32;
        for ((row, col), error) in error.indexed_iter() {
            let is_lost = date == 3 && (row < 35 || col < 10);
            assert!(if is_lost { error.is_nan() } else { error.abs() < 0.1 }, "{date}: {error}");
        }
    }
    folder.refuses(
        "invert cut -o new --min-coverage 0.7",
        &["% of the ground", "--exclude 20200116"],
    );
}

/// Takes the first `cols` columns from each of `dates` of `stack/`.
fn shorten(folder: &Folder, dates: &[usize], cols: usize) -> Vec<String> {
    let (mut stack, names) = (folder.read_stack("stack"), folder.rasters_in("stack"));
    for &date in dates {
        stack.slice_mut(s![date, .., ..cols]).fill(Complex32::ZERO);
        let plane = stack.index_axis(Axis(0), date).insert_axis(Axis(0)).to_owned();
        folder.write_complex(&format!("stack/{}", names[date]), &plane, "");
    }
    names
}

#[test]
fn short_dates_of_slcs_leave_the_velocity_and_the_other_dates() {
    let folder = Folder::with_stack("100x160", 24);
    let line = "displacement stack --reference-pixel 4,150";
    folder.run(&format!("{line} -o whole"));
    let names = shorten(&folder, &[5, 14, 23], 90);
    folder.run(&format!("{line} -o short"));
    let change = |name: &str| {
        let [whole, short] =
            ["whole", "short"].map(|out| folder.read::<f32>(&format!("{out}/{name}")));
        (rms(&whole).1, short - whole)
    };
    let (before, velocity) = change("velocity.tif");
    let (deviation, after) = rms(&velocity);
    assert!(deviation < 0.002 && after > before * 97 / 100, "{deviation} on {after} of {before}");
    for (date, name) in names.iter().enumerate() {
        let (before, series) = change(&format!("timeseries/{}.tif", &name[..8]));
        let (deviation, after) = rms(&series);
        assert!(deviation < 0.001, "{name}: {deviation}");
        match [5, 14, 23].contains(&date) {
            true => {
                assert!(rms(series.slice(s![.., ..90])).1 == 0 && after > before * 4 / 10, "{name}")
            }
            false => assert!(after > before * 95 / 100, "{name}: {after} of {before}"),
        }
    }
    folder.run(&format!("{line} -o split -n 2 --tile 50 --keep"));
    folder.assert_same_bits("split/timeseries", "short/timeseries");
    Zip::from(&folder.read_stack("split/link"))
        .and(&folder.read_stack("stack"))
        .for_each(|linked, own| assert_eq!(*linked == Complex32::ZERO, *own == Complex32::ZERO));
}

#[test]
fn a_reference_that_lacks_a_date_of_slcs_costs_only_that_date() {
    let folder = Folder::with_stack("60x90", 14);
    let names = shorten(&folder, &[5], 30);
    folder.run("displacement stack -o out --reference-pixel 10,10");
    let with_data = |name: &str| rms(&folder.read::<f32>(&format!("out/{name}.tif"))).1;
    let [lost, next] = [5, 6].map(|date| with_data(&format!("timeseries/{}", &names[date][..8])));
    assert!(lost == 0 && next.min(with_data("velocity")) > 60 * 90 * 9 / 10, "{lost} and {next}");
}

#[test]
fn a_short_first_date_costs_only_its_pairs_but_cannot_be_linked() {
    let folder = Folder::with_stack("30x60", 5);
    shorten(&folder, &[0], 30);
    folder.run("interfere stack -o pairs");
    let with_data = |pair: &str| rms(&folder.read::<f32>(&format!("pairs/{pair}.cor.tif"))).1;
    assert_eq!([with_data("20200101_20200113"), with_data("20200113_20200125")], [900, 1800]);
    folder.refuses("link stack -o out", &["% of the ground", "--exclude 20200101"]);
    folder.run("link stack -o out --exclude 20200101");
}

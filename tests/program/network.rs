//! The choice of pairs in `invert`, and the residuals by pair and by date.

use std::f32::consts::TAU;

use crate::prelude::*;

/// Reads a table's rows by their first field, each with its fields by name.
fn rows(folder: &Folder, name: &str) -> BTreeMap<String, BTreeMap<String, String>> {
    let mut reader = csv::Reader::from_path(folder.at(name)).unwrap();
    let key = reader.headers().unwrap()[0].to_owned();
    let each = reader.deserialize::<BTreeMap<String, String>>().map(Result::unwrap);
    each.map(|row| (row[&key].clone(), row)).collect()
}

fn number(row: &BTreeMap<String, String>, column: &str) -> f64 {
    row[column].parse().unwrap()
}

fn used(folder: &Folder, output: &str) -> BTreeSet<String> {
    folder.text(&format!("{output}/pairs.txt")).lines().map(str::to_owned).collect()
}

#[test]
fn limits_on_dates_and_baselines_choose_among_the_pairs_of_mexico_city() {
    let Some(folder) = Folder::with_real_data() else { return };
    let line = format!("invert {MEXICO}/geotiffs --reference-pixel 9,8 --overwrite");
    folder.run(&format!("{line} -o all"));
    let all = rows(&folder, "all/pair_residuals.csv");
    let within = |column, most: f64| {
        BTreeSet::from_iter(
            all.iter().filter(|it| number(it.1, column).abs() <= most).map(|it| it.0.clone()),
        )
    };
    folder.run(&format!("{line} -o out --max-days 72"));
    assert_eq!(used(&folder, "out"), within("days", 72.0));
    let files = used(&folder, "out")
        .into_iter()
        .map(|it| format!("{MEXICO}/geotiffs/*{}*unw.tif", it.replace('_', "-")));
    folder.run(&format!(
        "invert {} --reference-pixel 9,8 -o listed",
        Vec::from_iter(files).join(" ")
    ));
    folder.assert_same_series("out", "listed");
    folder.run(&format!("{line} -o again --pairs out/pairs.txt"));
    folder.assert_same_series("out", "again");
    folder.run(&format!("{line} -o out --max-baseline 70"));
    assert!(used(&folder, "out") == within("baseline", 70.0) && used(&folder, "out").len() < 30);

    let warnings = folder.warnings(&format!("{line} -o out --nearest 2"));
    assert!(warnings.contains("no pair with 20180611,20180623,20180705,20180717"), "{warnings}");
    folder.refuses(&format!("{line} -o no --max-days 12"), &["falls apart"]);
    folder.refuses(&format!("{line} -o no --max-days 5"), &["none of the 30"]);
    folder.put("list.txt", "20180106_20180717\n");
    folder.refuses(&format!("{line} -o no --pairs list.txt"), &["list.txt", "20180106_20180717"]);
}

const DATES: usize = 9;
const UNCLOSED: &str = "20200301_20200501";
const INCOHERENT: &str = "20200101_20200401";
const SNOWY: &str = "20200701";

/// Writes a sinking slope. One pair is a cycle off on a third of it, one is incoherent, and so are all of one date,
/// which also has waves of 1 radian.
fn write_pairs(folder: &Folder) {
    let day = |date: usize| format!("2020{:02}01", date + 1);
    let phase = |date: usize| {
        let waves = f32::from(day(date) == SNOWY);
        Array2::from_shape_fn((150, 300), |(row, col)| {
            0.01 * (date * row) as f32 + waves * (col as f32).sin()
        })
    };
    for (first, second) in
        (0..DATES).flat_map(|first| (first + 1..DATES).take(3).map(move |it| (first, it)))
    {
        let name = format!("{}_{}", day(first), day(second));
        let mut own = phase(second) - phase(first) + (first * second) as f32;
        own.slice_mut(s![.., 200..]).mapv_inplace(|it| it + TAU * f32::from(name == UNCLOSED));
        let is_bad = name == INCOHERENT || name.contains(SNOWY);
        let coherence =
            if is_bad { 0.3 - 0.02 * (second - first) as f32 - 0.001 * first as f32 } else { 0.8 };
        folder.write(&format!("pairs/{name}.cor.tif"), &Array2::from_elem(own.dim(), coherence));
        folder.write(&format!("pairs/{name}.unw.tif"), &own);
    }
}

#[test]
fn the_tables_point_at_the_bad_pair_and_the_bad_date() {
    let folder = Folder::new();
    write_pairs(&folder);
    folder.run("invert pairs -o out --reference-pixel 0,0");
    for (pair, row) in rows(&folder, "out/pair_residuals.csv") {
        let share = f64::from(pair == UNCLOSED) / 3.0;
        assert!((number(&row, "closure") - share).abs() < 0.02, "{row:?}");
        assert!((number(&row, "residual") - f64::from(TAU) * share.sqrt()).abs() < 0.1, "{row:?}");
    }
    for (date, row) in rows(&folder, "out/date_residuals.csv") {
        assert_eq!(number(&row, "residual") > 1.0, UNCLOSED.contains(&date), "{row:?}");
        assert_eq!(number(&row, "scatter") > 0.4, date == SNOWY, "{row:?}");
    }
    assert!(folder.text("out/report.html").contains(UNCLOSED));
}

#[test]
fn bad_pairs_are_dropped_unless_the_network_needs_them() {
    let folder = Folder::new();
    write_pairs(&folder);
    let line = "invert pairs --method l2 --min-pair-coherence 0.5 --max-pair-closure 0.1";
    let summary = folder.json(&format!("{line} -o out"));
    assert!(summary["warnings"].to_string().contains("20200601_20200701"), "{summary}");
    assert_eq!((&summary["pairs"], &summary["pairs_dropped"]), (&15.into(), &6.into()));
    for (pair, row) in rows(&folder, "out/pair_residuals.csv") {
        let expected = match &*pair {
            UNCLOSED => "dropped for closure",
            "20200601_20200701" => "needed",
            _ if pair == INCOHERENT || pair.contains(SNOWY) => "dropped for coherence",
            _ => "used",
        };
        assert_eq!(row["status"], expected, "{pair}");
    }
    folder.run("invert pairs --method l2 --pairs out/pairs.txt -o listed");
    folder.assert_same_series("out", "listed");
    folder.run_at_floor(&format!("{line} -o split -n 2 -w 2"));
    folder.assert_same_series("out", "split");
    assert_eq!(folder.text("out/pair_residuals.csv"), folder.text("split/pair_residuals.csv"));

    folder.remove(&format!("pairs/{UNCLOSED}.cor.tif"));
    folder.refuses(&format!("{line} -o no"), &["--min-pair-coherence", "--coherence"]);
}

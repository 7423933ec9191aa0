//! `merge`.

use crate::ordinary_scenes::{NAIP, bands_of, explained};
use crate::prelude::*;

#[test]
fn few_objects_explain_most_of_an_aerial_scene() {
    let Some(folder) = Folder::with_real_data() else { return };
    folder.labels(&format!("{NAIP} --step 8"));
    let line = format!("merge labels.tif {NAIP} --count 190,2000");
    let summary = folder.json(&format!("{line} -o o.tif --table t.csv --polygons p.gpkg"));
    assert_eq!(summary["objects"], json!([2000, 190]));
    let levels = bands_of(&folder, "o.tif").mapv(|label| label as u32);
    let coarse = levels.index_axis(Axis(0), 1).to_owned();
    let share = explained(&bands_of(&folder, NAIP), &coarse, |_| true);
    assert!(share >= 0.90, "{share}");

    let [fine_rows, coarse_rows] = ["t.csv", "t.level2.csv"].map(|it| read_table(&folder.at(it)));
    assert_eq!([fine_rows["label"].len(), coarse_rows["label"].len()], [2000, 190]);
    let parent = |label: &u32| fine_rows["parent"][*label as usize - 1] as u32;
    assert!(levels.index_axis(Axis(0), 0).map(parent) == coarse);
    assert!(folder.has("p.gpkg") && folder.has("p.level2.gpkg"));

    // Merges can tie, so the scale of a count may take a few more.
    folder.run(&format!("merge labels.tif {NAIP} -o s.tif --scale {}", summary["scales"][1]));
    let again = folder.read::<u32>("s.tif");
    assert_eq!(BTreeSet::from_iter(coarse.iter().zip(&again)).len(), 190);
    assert!(BTreeSet::from_iter(&again).len() > 185);

    let outline = |name| {
        folder
            .read::<u32>(name)
            .windows((1, 2))
            .into_iter()
            .filter(|it| it[[0, 0]] != it[[0, 1]])
            .count()
    };
    folder.run(&format!("merge labels.tif {NAIP} -o compact.tif --count 190 --shape 1"));
    assert!(outline("compact.tif") * 10 < outline("s.tif") * 9);
}

#[test]
fn any_split_gives_the_same_objects() {
    let folder = Folder::new();
    folder.run("simulate scene -o scene.tif --size 1300x2300");
    folder.labels("scene.tif --step 10");
    let objects = |options: &str| {
        folder.run(&format!("merge labels.tif scene.tif -o o.tif --overwrite --scale 100,900 --standardize {options}"));
        bands_of(&folder, "o.tif")
    };
    let expected = objects("-w 1");
    for split in ["-w 3", "-n 3 -w 1", "-w 1 --memory 200M"] {
        assert!(objects(split) == expected, "{split}");
    }
    folder.run_at_floor("merge labels.tif scene.tif -o floor.tif --count 50");
}

#[test]
fn labels_from_elsewhere_may_lie_in_several_places() {
    let folder = Folder::new();
    let label = |(_, col): (usize, usize)| [70i16, 0, 30, 50, 70, 90][col / 400];
    folder.write("labels.tif", &Array2::from_shape_fn((4, 2400), label));
    folder
        .write("values.tif", &Array2::from_shape_fn((4, 2400), |at| f32::from(label(at)).powi(2)));
    folder.run("merge labels.tif values.tif -o o.tif --count 3 --nodata none");
    assert_eq!(folder.read::<u32>("o.tif").slice(s![0, ..;400]), array![2, 0, 1, 1, 2, 3]);
    assert!(
        folder
            .warnings("merge labels.tif values.tif -o p.tif --count 9")
            .contains("gives 4 objects")
    );
}

#[test]
fn levels_that_make_no_sense_are_refused() {
    let folder = Folder::new();
    folder.write("a.tif", &array![[1u8, 2]]);
    for (options, word) in [
        ("", "--scale"),
        ("--scale 1 --count 2", "--count"),
        ("--count 0", "--count"),
        ("--scale nan", "--scale"),
        ("--count 1 --shape 2", "--shape"),
    ] {
        folder.rejects_usage(&format!("merge a.tif a.tif -o x.tif {options}"), &[word]);
    }
}

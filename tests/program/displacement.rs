//! `displacement`.

use crate::prelude::*;

fn reference_of(folder: &Folder, out: &str) -> (usize, usize) {
    let pixel = folder.tag(&format!("{out}/velocity.tif"), "REFERENCE_PIXEL").unwrap();
    pixel.split_once(',').map(|(row, col)| (row.parse().unwrap(), col.parse().unwrap())).unwrap()
}

#[test]
fn defaults_recover_the_velocity_to_the_edge_and_know_their_error() {
    let folder = Folder::with_stack("200x260", 32);
    folder.run("displacement stack -o out");
    let truth = folder.read::<f32>("stack/truth/velocity.tif");
    let error =
        folder.read::<f32>("out/velocity.tif") - &truth + truth[reference_of(&folder, "out")];
    let (deviation, known) = rms(&error);
    assert!(deviation < 0.002 && known > error.len() * 85 / 100, "{deviation} on {known} pixels");
    let rim = [s![..2, ..], s![-2.., ..], s![.., ..2], s![.., -2..]].map(|side| error.slice(side));
    let (at_rim, on_rim) = rms(rim.iter().flatten());
    assert!(at_rim < 0.002 && on_rim > 1840 * 3 / 4, "{at_rim} on {on_rim} pixels");
    let held = Zip::from(&error)
        .and(&folder.read::<f32>("out/velocity_std.tif"))
        .fold(0, |held, error, std| held + usize::from(error.abs() <= 2.0 * std));
    assert!(held >= known * 9 / 10, "{held} of {known}");
    let is_temporary =
        |path: &String| path.contains(".swathflow/folder") || path.contains("out/link");
    assert!(!folder.listing().keys().any(is_temporary));
    assert_eq!(folder.json("displacement stack -o out")["action"], "up_to_date");
}

#[test]
fn houston_gives_the_same_bits_kept_spread_and_resumed() {
    let Some(folder) = Folder::with_real_data() else { return };
    let command = format!("displacement data/{HOUSTON} --wavelength 0.05546576 --method l2,evd");
    folder.run(&format!("{command} -o kept --keep -w 1"));
    assert_eq!(
        ["link", "interfere", "unwrap"]
            .map(|stage| folder.rasters_in(&format!("kept/{stage}")).len() >= 33),
        [true; 3]
    );
    let report = folder.text("kept/report.html");
    let pairs = folder.rasters_in("kept/unwrap").len() / 2;
    assert!(report.contains(&format!("33 dates and {pairs} pairs")));
    assert!(report.contains("mm/yr"));
    assert!(!report.contains("http"));

    let child = folder.start(&format!("{command} -o out -w 1"));
    let linked = folder.at("out/.swathflow/stages/1/link/manifest.json");
    wait_until(|| linked.exists());
    kill(child);
    let summary = folder.json(&format!("{command} -o out -n 2 -w 2 --tile 50"));
    assert!(summary["seconds_in"].get("Link").is_none());
    let bits = |out: &str| (folder.bits(out), folder.bits(&format!("{out}/timeseries")));
    assert!(bits("out") == bits("kept") && bits("out").1.len() == 33);
}

#[test]
fn noise_and_the_ground_beyond_it_have_no_velocity() {
    let folder = Folder::with_stack("100x270", 24);
    let (mut stack, names) = (folder.read_stack("stack"), folder.rasters_in("stack"));
    // Water, wider than any arc: each date has another place's speckle.
    let ground = stack.clone();
    for ((date, row, col), sample) in stack.slice_mut(s![.., .., 140..220]).indexed_iter_mut() {
        let other = ground[(date, (row + 31 * date) % 100, (col + 53 * date) % 270)];
        *sample = other / other.norm() * ground[(0, (row + 7 * date) % 20, date)].norm() / 10.0;
    }
    names
        .iter()
        .zip(stack.outer_iter())
        .for_each(|(name, date)| folder.write_envi(&format!("coast/{}.slc", &name[..8]), date, ""));
    folder.run("displacement coast -o out --wavelength 0.05546576");
    let known = |out: &str, cols| {
        rms(folder.read::<f32>(&format!("{out}/velocity.tif")).slice(s![.., cols])).1
    };
    assert!(known("out", 0..130) > 11_000);
    assert!(known("out", 150..210) < 30);
    assert!(known("out", 220..270) == 0);
    folder.run("displacement coast -o bridged --wavelength 0.05546576 --bridge");
    assert!(known("bridged", 230..270) > 3000);
    let connection: Array2<u8> = folder.read("bridged/connection.tif");
    assert!(connection.slice(s![.., 230..]).iter().all(|&class| class != 1));
}

#[test]
fn a_date_of_noise_is_named_and_a_gap_without_coherence_is_not_bridged() {
    let folder = Folder::with_stack("90x160", 20);
    folder.run("simulate stack -o other --size 90x160 --dates 20 --seed 1");
    let (mut stack, names) = (folder.read_stack("stack"), folder.rasters_in("stack"));
    let noise = folder.read_stack("other").mapv(|sample| sample / sample.norm());
    // From the eleventh date on, the left has other scatterers that move as before.
    stack
        .slice_mut(s![10.., .., ..70])
        .zip_mut_with(&noise.slice(s![0, .., ..70]), |sample, noise| *sample *= noise);
    stack
        .slice_mut(s![4, .., ..])
        .zip_mut_with(&noise.slice(s![19, ..;-1, ..]), |sample, noise| *sample *= noise);
    for (name, date) in names.iter().zip(stack.outer_iter()) {
        folder.write_envi(&format!("broken/{}.slc", &name[..8]), date, "");
    }
    let summary = folder.json("displacement broken -o out --wavelength 0.05546576");
    assert!(summary["warnings"].to_string().contains("--exclude 20200218"), "{summary}");
    let truth = folder.read::<f32>("stack/truth/velocity.tif");
    let error =
        folder.read::<f32>("out/velocity.tif") - &truth + truth[reference_of(&folder, "out")];
    let (deviation, known) = rms(error.slice(s![.., 85..]));
    assert!(deviation < 0.008 && known > 6000, "{deviation} on {known} pixels");
    assert!(rms(error.slice(s![.., ..55])).1 < 250);
    assert!(rms(folder.read::<f32>("out/timeseries/20200816.tif").slice(s![.., ..55])).1 < 250);
}

#[test]
fn what_can_be_refused_is_refused_before_any_work() {
    let folder = Folder::with_stack("40x50", 6);
    let mut kept = Array3::<u8>::ones((1, 40, 50));
    kept[(0, 3, 4)] = 0;
    folder.write("mask.tif", &kept);
    folder.put(
        "pairs.txt",
        "20200101_20200113\n20200125_20200206\n20200206_20200218\n20200218_20200301",
    );
    let cases: [(&str, &[&str]); 4] = [
        ("--reference-pixel 40,0", &["40,0", "outside"]),
        ("--reference-pixel 3,4 --mask mask.tif", &["3,4", "masked"]),
        ("--pairs pairs.txt", &["falls apart", "20200101, 20200113; 20200125"]),
        ("--memory 20M", &["at least"]),
    ];
    for (options, words) in cases {
        folder.refuses(&format!("displacement stack -o out {options} --dry-run"), words);
    }
    folder.rejects_usage("displacement stack -o out --method emi,evd", &["emi", "evd"]);
}

#[test]
fn stages_of_an_earlier_format_are_made_again_and_leave_no_file() {
    let folder = Folder::with_stack("60x80", 6);
    folder.run("displacement stack -o fresh");
    folder.run("displacement stack -o out");
    // That format had no `layout`, and whole unwrapped phases.
    for (stage, file) in [("groups", "20200101.old.tif"), ("unwrap", "20200101_20200113.unw.tif")] {
        let path = |name: &str| format!("out/.swathflow/stages/0/{stage}/{name}");
        let mut manifest = folder.read_json(&path("manifest.json"));
        manifest["parameters"].as_object_mut().unwrap().remove("layout").unwrap();
        manifest["files"][file] = 3.into();
        folder.put(&path(file), "old");
        folder.put(&path("manifest.json"), manifest.to_string());
    }
    folder.remove("out/velocity.tif");
    let times = &folder.json("displacement stack -o out")["seconds_in"];
    let has_run = ["Link", "Group", "Merge"].map(|operator| times.get(operator).is_some());
    assert_eq!(has_run, [false, true, true]);
    folder.assert_same_series("fresh", "out");
    let hidden = |out: &str| {
        let paths = folder.paths_in(&format!("{out}/.swathflow/stages"));
        Vec::from_iter(paths.iter().map(|path| path[out.len()..].to_owned()))
    };
    assert_eq!(hidden("out"), hidden("fresh"));
}

//! A result that follows its stack: `displacement` again, and `watch`.

use std::time::SystemTime;

use crate::prelude::*;

const SMALL: &str = "--window 7x7 --min-shp 9 --ministack 4";

fn dates_of(folder: &Folder, output: &str) -> Vec<String> {
    let manifest: Value =
        serde_json::from_str(&folder.text(&format!("{output}/manifest.json"))).unwrap_or_default();
    serde_json::from_value(manifest["dates"].clone()).unwrap_or_default()
}

#[track_caller]
fn assert_same_result(folder: &Folder, one: &str, other: &str) {
    folder.assert_same_series(one, other);
    assert_eq!(
        folder.text(&format!("{one}/pairs.txt")),
        folder.text(&format!("{other}/pairs.txt"))
    );
}

/// Returns the time at which each stage of `out` was made.
fn stages(folder: &Folder) -> BTreeMap<String, SystemTime> {
    let stage = |name: String| {
        let own =
            name.strip_prefix("out/.swathflow/stages/")?.strip_suffix("/manifest.json")?.to_owned();
        Some((own, folder.at(&name).metadata().unwrap().modified().unwrap()))
    };
    folder.listing().into_keys().filter_map(stage).collect()
}

#[test]
fn a_new_late_or_removed_date_redoes_its_ministack_and_the_later_ones() {
    let folder = Folder::with_stack("40x50", 14);
    let names = folder.rasters_in("stack");
    // A gap on the first date reaches every later ministack.
    let mut first = folder.read_complex("stack/20200101.slc.tif");
    first[(20, 20)] *= 0.0;
    folder.write_complex("stack/20200101.slc.tif", &first, "");
    for options in ["", "--stride 2x3 --method pta"] {
        let shift = |at: usize, [from, to]: [&str; 2]| {
            folder.rename(&format!("{from}/{}", names[at]), &format!("{to}/{}", names[at]))
        };
        [5, 12, 13].into_iter().for_each(|at| shift(at, ["stack", "."]));
        folder.run(&format!("displacement stack -o out {SMALL} {options} --overwrite"));
        for (at, way, redone, all) in [
            (12, [".", "stack"], "2", 3),
            (13, [".", "stack"], "3", 4),
            (5, [".", "stack"], "123", 4),
            (9, ["stack", "."], "23", 4),
            (10, ["stack", "."], "2", 3),
            (9, [".", "stack"], "23", 4),
            (10, [".", "stack"], "23", 4),
        ] {
            let before = stages(&folder);
            shift(at, way);
            folder.run(&format!("displacement stack -o out {SMALL} {options}"));
            let after = stages(&folder);
            let changed = after
                .iter()
                .filter(|(name, time)| before.get(*name) != Some(time))
                .map(|it| it.0.clone());
            let expected = redone.chars().flat_map(|part| {
                ["groups", "link", "unwrap"].map(|stage| format!("{part}/{stage}"))
            });
            assert_eq!(
                (Vec::from_iter(changed), after.len()),
                (expected.chain(["points".to_owned()]).collect(), 3 * all + 1),
                "date {at}"
            );
        }
        // `--keep` links all dates in one pass.
        folder.run(&format!("displacement stack -o whole {SMALL} {options} --keep --overwrite"));
        assert_same_result(&folder, "out", "whole");
    }
}

#[test]
fn houston_shuffled_in_halves_with_a_corrupt_file_and_a_kill_ends_in_the_batch_result() {
    let Some(folder) = Folder::with_real_data() else { return };
    const OPTIONS: &str = "--ministack 12 --crop 0,0,128,96";
    let names = folder.rasters_in(&format!("data/{HOUSTON}"));
    let bytes = |at: usize| folder.bytes(&format!("data/{HOUSTON}/{}", names[at]));
    let deliver = |at: usize, bytes: &[u8]| folder.put(&format!("in/{}", names[at]), bytes);
    let has = |count: usize| wait_until(|| dates_of(&folder, "out").len() == count);
    let order = Vec::from_iter((0..33).map(|at| (at * 14 + 5) % 33));
    folder.create_dir("in");
    let start =
        || Running::start(&folder, "watch", &format!("watch in -o out --interval 0.1 {OPTIONS}"));

    let watch = start();
    order[..12].iter().for_each(|&at| deliver(at, &bytes(at)));
    order[12..15].iter().for_each(|&at| deliver(at, &bytes(at)[..bytes(at).len() / 2]));
    // Its length and its header are right, so only reading it shows the damage.
    let plane = folder.read_complex(&format!("data/{HOUSTON}/{}", names[0])).insert_axis(Axis(0));
    folder.write_complex("corrupt.tif", &plane, "COMPRESS=DEFLATE BLOCKYSIZE=1");
    let mut corrupt = folder.bytes("corrupt.tif");
    let row =
        folder.open("corrupt.tif").rasterband(1).unwrap().metadata_item("BLOCK_OFFSET_0_2", "TIFF");
    corrupt[row.unwrap().parse::<usize>().unwrap()..][..50].fill(0xff);
    folder.put("in/20180101.tif", corrupt);
    let is_aside = |name: &str| {
        folder.text("watch.err").contains(&format!("set aside in/{name} until it changes"))
    };
    wait_until(|| is_aside("20180101.tif") && order[12..15].iter().all(|&at| is_aside(&names[at])));
    has(12);

    let updates = || folder.text("watch.out").matches("watch: ").count();
    let before = updates();
    order[12..24].iter().for_each(|&at| deliver(at, &bytes(at)));
    wait_until(|| updates() > before && folder.has("out/.swathflow/folder"));
    drop(watch);
    order[24..].iter().for_each(|&at| deliver(at, &bytes(at)));
    let watch = start();
    has(33);
    watch.interrupt();
    folder.run(&format!("displacement data/{HOUSTON} -o batch {OPTIONS}"));
    assert_same_result(&folder, "out", "batch");
    assert_eq!(dates_of(&folder, "out"), dates_of(&folder, "batch"));
}

#[test]
fn a_watch_on_two_processes_follows_replaced_and_removed_dates() {
    let folder = Folder::with_stack("30x40", 6);
    folder.run("simulate stack -o other --size 30x40 --dates 7 --seed 3");
    folder.run("simulate stack -o odd --size 31x40 --dates 8");
    folder.write_hosts(2);
    let line = format!(
        "watch stack -o out --interval 0.1 {SMALL} --nearest 2 --exclude 20300101 -n 2 -w 1 -h hosts"
    );
    let both =
        [0, 1].map(|at| Running::start(&folder, &format!("watch{at}"), &format!("{line} -p {at}")));
    let updates = || folder.text("watch0.out").matches("displacement: wrote").count();
    let change = |count: usize, said: &str, change: &dyn Fn() -> std::io::Result<()>| {
        change().unwrap();
        wait_until(|| updates() == count);
        assert!(folder.text("watch0.out").contains(said), "{}", folder.text("watch0.out"));
    };
    let bring = |from: &str, name: &str| {
        fs::rename(folder.at(&format!("{from}/{name}")), folder.at(&format!("stack/{name}")))
    };
    change(1, "+6 dates, 20200101 to 20200301; +9 and -0 pairs", &|| Ok(()));
    bring("odd", "20200325.slc.tif").unwrap();
    wait_until(|| folder.text("watch0.err").contains("31x40"));
    change(2, "+20200125; -20200125; +4 and -4 pairs", &|| bring("other", "20200125.slc.tif"));
    change(3, "-20200206; +2 and -4 pairs", &|| {
        fs::remove_file(folder.at("stack/20200206.slc.tif"))
    });
    change(4, "+0 and -0 pairs", &|| fs::remove_file(folder.at("out/velocity.tif")));
    both.into_iter().for_each(Running::interrupt);
    assert_eq!(folder.text("watch0.err").matches("set aside").count(), 1);
    folder.run(&format!("displacement stack -o batch {SMALL} --nearest 2 --exclude 20200325"));
    assert_same_result(&folder, "out", "batch");

    folder.refuses(
        "watch stack -o out --interval 0.1 --exclude 20200325",
        &["out was made with", "--overwrite"],
    );
    folder.refuses("watch stack -o stack", &["another folder"]);
    folder.refuses("watch absent -o out", &["absent", "not a folder"]);
}

#[test]
fn a_watch_goes_on_without_a_follower_and_takes_it_back() {
    let folder = Folder::with_stack("30x40", 7);
    folder.write_hosts(2);
    let line =
        format!("watch stack -o out --interval 0.1 {SMALL} -n 2 -h hosts --join-timeout 2 --json");
    let start =
        |at: usize| Running::start(&folder, &format!("watch{at}"), &format!("{line} -p {at}"));
    let updates_on = |processes: usize| {
        folder.text("watch0.out").matches(&format!(r#""processes":{processes}"#)).count()
    };
    let leader = start(0);
    wait_until(|| updates_on(1) == 1);
    assert!(folder.text("watch0.err").contains("going on without process 1 at"));
    let follower = start(1);
    folder.remove("stack/20200206.slc.tif");
    wait_until(|| updates_on(2) == 1);
    [leader, follower].into_iter().for_each(Running::interrupt);
    folder.run(&format!("displacement stack -o batch {SMALL}"));
    assert_same_result(&folder, "out", "batch");
}

#[test]
fn a_watch_follows_a_vrt_s_sources_and_sets_aside_duplicate_dates_and_what_is_no_file() {
    let folder = Folder::with_stack("30x40", 6);
    folder.run("simulate stack -o other --size 30x40 --dates 6 --seed 3");
    let names = folder.rasters_in("stack");
    folder.create_dir("in");
    folder.rename("stack/20200301.slc.tif", "late.tif");
    for (name, own) in names.iter().map(|it| (&it[..8], it)).chain([("20200113_again", &names[0])])
    {
        let band = vrt_band("CFloat32", &format!("../stack/{own}"), true);
        folder.put(&format!("in/{name}.vrt"), vrt((30, 40), &band));
    }
    std::os::unix::fs::symlink("nowhere", folder.at("in/20200401.tif")).unwrap();
    let watch = Running(folder.start_after(
        "mkfifo in/20200501.tif",
        &format!("watch in -o out --interval 0.1 {SMALL} >watch.out"),
    ));
    let updates =
        |count: usize| wait_until(|| folder.text("watch.out").matches("wrote").count() == count);
    updates(1);
    assert_eq!(dates_of(&folder, "out"), ["20200101", "20200125", "20200206", "20200218"]);
    for (count, from, to) in
        [(2, "late.tif", "20200301"), (3, "other/20200301.slc.tif", "20200301")]
    {
        folder.rename(from, &format!("stack/{to}.slc.tif"));
        updates(count);
    }
    watch.interrupt();
    for name in ["20200113.vrt", "20200113_again.vrt", "20200401.tif", "20200501.tif"] {
        folder.remove(&format!("in/{name}"));
    }
    folder.run(&format!("displacement in -o batch {SMALL}"));
    assert_same_result(&folder, "out", "batch");
}

#[test]
fn a_stage_that_is_kept_still_gives_its_warnings() {
    let folder = Folder::with_stack("30x40", 9);
    let mut noise = folder.read_complex("stack/20200113.slc.tif");
    noise.indexed_iter_mut().for_each(|((row, col), it)| {
        *it *= Complex32::cis((row * row * 7 + col * col * col) as f32)
    });
    folder.write_complex("stack/20200113.slc.tif", &noise, "");
    let warnings = || {
        folder.warnings(&format!("displacement stack -o out {SMALL} --min-temporal-coherence 0"))
    };
    assert!(warnings().contains("such as 20200101_20200113"));
    assert!(warnings().contains("such as 20200101_20200113"));
    folder.remove("stack/20200406.slc.tif");
    assert!(warnings().contains("such as 20200101_20200113"));
}

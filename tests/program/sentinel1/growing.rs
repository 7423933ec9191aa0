//! Stacks that change: new dates, better orbits, sliding frames, and runs that are cut short.

use std::time::SystemTime;

use super::*;

/// Returns the time at which each geocoded burst below `prefix` was written, with its date.
fn written(folder: &Folder, prefix: &str) -> BTreeMap<String, SystemTime> {
    let slcs = folder.paths_in(prefix).into_iter().filter(|path| path.ends_with(".slc.tif"));
    slcs.map(|path| (path.clone(), folder.at(&path).metadata().unwrap().modified().unwrap()))
        .collect()
}

/// Calls `change`, and returns the indices of the dates that are written anew below `prefix`.
fn redone(folder: &Folder, prefix: &str, change: impl FnOnce()) -> Vec<usize> {
    let before = written(folder, prefix);
    change();
    let new = Vec::from_iter(
        written(folder, prefix).into_iter().filter(|(path, time)| before.get(path) != Some(time)),
    );
    (0..DATES.len())
        .filter(|&date| new.iter().any(|(path, _)| path.contains(DATES[date])))
        .collect()
}

#[test]
fn a_new_date_costs_only_itself_and_gives_the_bits_of_one_run() {
    let folder = simulated("--dates 4");
    let (products, line) =
        (paths(&folder, "raw/", ".SAFE"), format!("coregister {RAW} {MIDDLE} -o out"));
    let redone_after = |change: &dyn Fn()| {
        redone(&folder, "out/t", || {
            change();
            folder.run(&line);
        })
    };
    assert_eq!(redone_after(&|| folder.rename(&products[3], "late")), [0, 1, 2]);
    assert_eq!(redone_after(&|| folder.rename("late", &products[3])), [3]);
    assert!(folder.run(&line).contains("up to date"));
    folder.run(&format!("coregister {RAW} {MIDDLE} -o batch"));
    assert_same_stack(&folder, "out", "batch");

    // A precise orbit replaces a restituted one, and later dates are aligned through its date.
    let restituted = &paths(&folder, "raw/orbits", ".EOF")[2];
    let precise = restituted.replace("RESORB", "POEORB");
    assert_eq!(redone_after(&|| folder.put(&precise, folder.bytes(restituted))), [2, 3]);
    let slcs = Vec::from_iter(written(&folder, "out/t").into_keys());
    assert!(folder.tag(&slcs[2], "ORBIT").unwrap().contains("POEORB"));
    assert_eq!(redone_after(&|| resize(folder.at(&slcs[1]), |length| length / 2)), [1]);
    assert_eq!(redone_after(&|| folder.remove(&products[3])), [0; 0]);
    assert_eq!(written(&folder, "out/t").len(), slcs.len() / 4 * 3);
    folder.refuses(&format!("{line} --no-esd"), &["without --no-esd", "--overwrite"]);
    assert_eq!(
        redone(&folder, "out/t", || drop(folder.run(&format!("{line} --overwrite")))),
        [0, 1, 2]
    );
}

#[test]
fn a_watch_takes_products_as_they_come() {
    let folder = simulated("--dates 4");
    let zips =
        Vec::from_iter(paths(&folder, "raw/", ".SAFE").iter().map(|product| zip(&folder, product)));
    let deliver = |date: usize, share: usize| {
        let bytes = folder.bytes(&zips[date]);
        folder.put(&zips[date].replace("raw/", "in/"), &bytes[..bytes.len() / share]);
    };
    let options = format!("--dem raw/dem.tif --orbits raw/orbits {MIDDLE} --stride 6x12");
    (0..3).for_each(|date| deliver(date, 1));
    deliver(3, 2);
    let watch =
        Running::start(&folder, "watch", &format!("watch in -o out --interval 0.2 {options}"));
    let updates = || folder.text("watch.out").matches("displacement: wrote").count();
    wait_until(|| updates() == 1);
    assert!(folder.text("watch.err").contains("cut short"));
    assert_eq!(
        redone(&folder, "out/.swathflow/stages/bursts", || {
            deliver(3, 1);
            wait_until(|| updates() == 2)
        }),
        [3]
    );
    watch.interrupt();
    folder.run(&format!("displacement in -o batch {options}"));
    folder.assert_same_series("out", "batch");
    assert!(folder.run(&format!("displacement in -o out {options}")).contains("up to date"));
    folder.refuses(
        &format!("displacement in -o out {options} --spacing 20"),
        &["--spacing", "--overwrite"],
    );
    let again =
        || drop(folder.run(&format!("displacement in -o out {options} --dem-error --overwrite")));
    assert_eq!(redone(&folder, "out/.swathflow/stages/bursts", again), [0; 0]);
}

#[test]
fn a_burst_that_some_dates_lack_keeps_the_others() {
    let folder = simulated("--dates 6");
    let measurements = paths(&folder, "raw/", "-002.tiff");
    let products = paths(&folder, "raw/", ".SAFE");
    // The third date comes as two products, with IW1 in both.
    for file in folder.paths_in(&products[2]).into_iter().filter(|path| folder.at(path).is_file()) {
        folder.put(&file.replace("_0000.SAFE", "_0001.SAFE"), folder.bytes(&file));
    }
    [1, 2, 4].into_iter().for_each(|date| folder.remove(&measurements[date]));
    folder.run(&format!("coregister {RAW} {MIDDLE} -o stack"));
    let counts = bursts(&folder, "stack")
        .into_iter()
        .map(|burst| folder.rasters_in(&format!("stack/{burst}")).len());
    assert_eq!(Vec::from_iter(counts), [6, 4, 6]);
    let late =
        folder.warnings(&format!("displacement stack -o late --exclude {} --dry-run", DATES[0]));
    assert!(late.contains("IW2, which lack the first date; --exclude 20240115"), "{late}");
    let warnings =
        folder.warnings("displacement stack -o out --stride 3x6 --reference-lonlat 14.005,42.022");
    assert!(warnings.contains("IW2 has no data on 20240115,20240220"), "{warnings}");
    let [west, east] =
        [13.989, 14.011].map(|lon| value_at(&folder, "out/velocity.tif", [lon, 42.0]));
    assert!((west - east).abs() < 0.01 && east < -0.03, "{west} {east}");
    assert_eq!(
        [13.989, 14.011].map(|lon| value_at(&folder, "out/dates_used.tif", [lon, 42.0])),
        [4.0, 6.0]
    );
}

#[test]
fn a_killed_run_keeps_its_finished_bursts() {
    let folder = simulated("--dates 4");
    let line = format!("coregister {RAW} --spacing 4x2 -w 1 -o");
    folder.run(&format!("{line} clean"));
    let child = folder.start(&format!("{line} out"));
    wait_until(|| {
        folder
            .paths_in("out/.swathflow/folder")
            .iter()
            .filter(|path| path.contains("shards/"))
            .count()
            > 10
    });
    kill(child);
    assert!(!folder.has("out/manifest.json"));
    assert!(folder.json(&format!("{line} out"))["resumed_images"].as_u64() > Some(0));
    assert_same_stack(&folder, "clean", "out");
}

#[test]
fn a_renamed_product_is_found_and_a_watch_goes_on_past_one_without_an_orbit() {
    let folder = simulated("--dates 4");
    let products = paths(&folder, "raw/", ".SAFE");
    products[..3].iter().for_each(|product| drop(folder.prepare(&product.replace("raw/", "in/"))));
    folder.rename(&zip(&folder, &products[3]), "in/latest.zip");
    products[..3].iter().for_each(|it| folder.rename(it, &it.replace("raw/", "in/")));
    folder.rename(&paths(&folder, "raw/orbits", ".EOF")[2], "late.EOF");
    let options = format!("--dem raw/dem.tif --orbits raw/orbits {MIDDLE} --stride 6x12");
    let watch =
        Running::start(&folder, "watch", &format!("watch in -o out --interval 0.2 {options}"));
    let updates = || folder.text("watch.out").matches("displacement: wrote").count();
    wait_until(|| updates() == 1);
    assert_eq!(folder.rasters_in("out/timeseries").len(), 3);
    folder.rename("late.EOF", "raw/orbits/late.EOF");
    wait_until(|| updates() == 2);
    assert_eq!(folder.rasters_in("out/timeseries").len(), 4);
    watch.interrupt();
}

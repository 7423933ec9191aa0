//! Inputs and outputs on S3, against a real SeaweedFS.

mod client;
mod credentials;
mod faults;
mod hdfs;
mod hosts;
pub mod relay;
mod seaweed;

use seaweed::{FETCHER, KEY, READER, SECRET, Store};

use crate::console::Console;
use crate::formats::processors::{OPERA, RAW_FORMATS, Samples};
use crate::ground::valley::Valley;
use crate::prelude::*;

#[test]
fn every_command_gives_on_an_object_store_what_it_gives_on_disk() {
    let Some(store) = Store::new() else { return };
    store.folder.create_dir("local");
    store
        .folder
        .put("local/baselines.txt", "20200101 0\n20200113 40\n20200125 -300\n20200206 20\n");
    store.folder.put("local/pairs.txt", "20200101_20200113\n20200113_20200206\n");
    for name in ["baselines.txt", "pairs.txt"] {
        store.upload(&format!("local/{name}"), &format!("all/{name}"));
    }
    for line in [
        "simulate scene -o '@/a é&b/scene.tif' --size 300x520",
        "segment '@/a é&b/scene.tif' -o @/labels.tif -n 2 -w 1 --min-size 300 --mean @/mean.tif --table @/table.csv --polygons @/segments.gpkg --preview @/preview.png",
        "features @/labels.tif @/mean.tif -o @/features.csv",
        "simulate stack -o @/stack --size 140x150 --dates 4",
        "phase @/stack/20200113.slc.tif -o @/phase.tif --co COMPRESS=LZW",
        "coregister @/stack -o @/aligned",
        "shp @/stack/ -o @/shp/ --neighbours @/masks.tif",
        "filter @/stack -o @/filtered --pairs @/pairs.txt --mask @/shp/shp_count.tif",
        "link @/stack -o @/linked --format ENVI",
        "interfere @/linked -o @/pairs",
        "unwrap @/pairs -o @/unwrapped",
        "invert @/unwrapped -o @/series --baselines @/baselines.txt",
        "displacement @/stack -o @/motion -n 2 -w 1",
        "export @/motion --to mintpy -o @/mintpy",
        "export @/motion --to points -o @/points.gpkg",
        "export @/motion --to netcdf -o @/cube.nc",
        "series @/motion --pixel 70,70 -o @/series.csv --plot @/series.png",
    ] {
        store.folder.run(&line.replace('@', "local"));
        let summary = store.run(&format!("{} --json", line.replace('@', "@/all")));
        assert!(summary.contains(&store.line(r#""output":"@/all/"#)), "{summary}");
    }
    store.assert_same("all", "local");
    for line in [
        "pairs @/stack --all --max-baseline 100 --baselines @/baselines.txt",
        "score @/labels.tif '@/a é&b/scene.truth.tif'",
        "info @/stack --json",
    ] {
        let printed = store.run(&line.replace('@', "@/all")).replace(&store.line("@/all"), "local");
        assert_eq!(printed, store.folder.run(&line.replace('@', "local")));
    }
    assert!(!store.folder.has("staging"));
}

#[test]
fn raw_products_are_geocoded_from_an_object_store_and_a_new_date_keeps_the_others() {
    let Some(store) = Store::new() else { return };
    let folder = &store.folder;
    folder.run("simulate sentinel1 -o raw --dates 3");
    let products =
        Vec::from_iter(folder.paths_in("raw/").into_iter().filter(|it| it.ends_with(".SAFE")));
    let last = crate::sentinel1::zip(folder, &products[2]);
    let files =
        folder.paths_in("raw/").into_iter().filter(|it| folder.at(it).is_file() && *it != last);
    files.for_each(|name| store.upload(&name, &name));
    let line = "coregister @/raw --dem @/raw/dem.tif --orbits @/raw/orbits --bbox 13.99,41.99,14.01,42.01 -o @/stack";
    store.run(line);
    store.upload(&last, &last);
    assert!(store.run(&format!("{line} -n 2 -w 1")).contains("keeping 11 file(s)"));
    folder.run(&line.replace("@/", ""));
    store.run("displacement @/stack -o motion --stride 3x6");
    folder.run("displacement stack -o local --stride 3x6");
    folder.assert_same_series("motion", "local");
}

#[test]
fn each_processor_s_stack_links_to_the_same_bits_from_an_object_store() {
    let Some(store) = Store::new() else { return };
    let (folder, samples) = (&store.folder, Samples::new("20x30", 3));
    let mut formats = Vec::from_iter(RAW_FORMATS.map(|(format, options, save)| {
        save(&samples, folder, format);
        (format, options)
    }));
    formats.extend(
        samples.hdf5(folder, "opera", &format!("opera/{OPERA}"), None).map(|()| ("opera", "")),
    );
    for name in folder.listing().keys().filter(|name| folder.at(name).is_file()) {
        store.upload(name, name);
    }
    folder.run("link geotiff --min-shp 5 -o expected");
    for (format, options) in formats {
        let options = options.replace("dates.csv", "@/dates.csv");
        store.run(&format!("link @/{format} {options} --min-shp 5 -o out --overwrite"));
        assert!(folder.bits("out") == folder.bits("expected"), "{format}");
    }
}

#[test]
fn a_result_is_brought_up_to_date_and_replaced_only_when_asked() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 20x30 --dates 3");
    store.folder.run("simulate stack -o other --size 20x30 --dates 3 --seed 1");
    let action = || store.json("shp @/stack -o @/out")["action"].clone();
    assert_eq!([action(), action()], ["write", "up_to_date"]);
    for key in ["stack/20200113.slc.tif", "out/mine.txt", "out/shp_count.tif.ovr"] {
        store.upload("other/20200113.slc.tif", key);
    }
    assert_eq!([action(), action()], ["write", "up_to_date"]);
    assert_eq!(
        store.files("out"),
        ["manifest.json", "mine.txt", "shp_count.tif", "shp_count.tif.ovr.old1"]
    );

    store.run("phase @/stack/20200101.slc.tif -o @/phase.tif");
    let before = store.files("");
    for (line, words) in [
        ("shp @/stack -o @/out --alpha 0.2", &["@/out", "--overwrite"]),
        ("phase @/stack/20200113.slc.tif -o @/phase.tif", &["@/phase.tif", "--overwrite"]),
        (
            "phase @/stack/20200113.slc.tif -o @/stack/./20200113.slc.tif --overwrite",
            &["20200113", "an input"],
        ),
        ("link @/stack -o @/stack/ --overwrite", &["@/stack", "holds the stack"]),
        ("link @/stack -o @/phase.tif", &["@/phase.tif", "is a file"]),
        ("link @/absent -o @/new", &["@/absent", "cannot"]),
        ("phase @/absent.tif -o @/new.tif", &["@/absent.tif", "No such file"]),
        ("link @/stack -o /vsimem/new", &["/vsimem/new", "s3://"]),
    ] {
        failed(store.start("", line), 1, &[&store.line(words[0]), words[1]]);
    }
    assert_eq!(store.files(""), before);
}

#[test]
fn a_refusal_names_its_cause_and_no_credentials() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 20x30 --dates 3 --format ENVI");
    let as_user = |key: &str| format!("export AWS_ACCESS_KEY_ID={key}");
    for (setup, line, code, word) in [
        (
            format!("export AWS_SECRET_ACCESS_KEY={SECRET}2"),
            "link @/stack -o out",
            1,
            "SignatureDoesNotMatch",
        ),
        (as_user(&format!("{KEY}2")), "link @/stack -o out", 1, "InvalidAccessKeyId"),
        (as_user(READER), "link @/stack -o @/out", 1, "denies access"),
        (as_user(FETCHER), "link @/stack -o out", 1, "denies access"),
        (String::new(), "link s3://absent/stack -o out", 1, "NoSuchBucket"),
        (String::new(), &format!("link s3://{KEY}:{SECRET}/stack -o out"), 2, "AWS_ACCESS_KEY_ID"),
    ] {
        let output = store.start(&setup, line).wait_with_output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && message.contains(word), "{line}: {message}");
        assert!(!message.contains(KEY) && !message.contains(SECRET), "{message}");
    }
    assert!(store.folder.listing().is_empty());
    // Files that are named need no right to list.
    let line = "link @/stack/20200101.slc.img @/stack/20200113.slc.img -o out";
    succeeded(store.start(&as_user(FETCHER), line));
}

#[test]
fn the_console_serves_a_prefix_and_nothing_beside_it() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/served/stack --size 20x30 --dates 3");
    store.run("phase @/served/stack/20200101.slc.tif -o @/served2/phase.tif");
    let console = Console::start_by(&store.folder, "@/served", |line| store.start("", line));
    assert_eq!(console.json("GET list", "")[0]["name"], "stack");
    assert!(console.json("GET info?path=stack", "")["found"].to_string().contains("20200125"));
    store.fetch("served2", "local");
    let phase = store.folder.read::<f64>("local/phase.tif")[(3, 4)];
    let pixel = console.json("GET pixel?path=stack/20200101.slc.tif&row=3&col=4", "");
    assert!((pixel["value"].as_f64().unwrap() - phase).abs() < 1e-6);

    console.json("PUT file?path=new/a.txt", "one");
    console.refuses("PUT file?path=new/a.txt", "two", 409, "exists");
    console.json("POST rename?path=new/a.txt&to=b.txt", "");
    assert_eq!(console.ask("GET file?path=b.txt", "").2, b"one");
    console.json("DELETE file?path=stack&recursive=true", "");
    assert_eq!(store.files("served"), ["b.txt"]);

    console.refuses("GET file?path=../served2/phase.tif", "", 403, "leads out");
    let band = vrt_band("Float32", "../served2/phase.tif", true);
    console.json("PUT file?path=a.vrt", vrt((20, 30), &band));
    console.refuses("GET pixel?path=a.vrt", "", 400, "served");
}

#[test]
fn a_project_on_an_object_store_is_put_on_the_map_as_on_disk() {
    let Some(store) = Store::new() else { return };
    Valley::ASCENDING.save(&store.folder, "isce", |date, seen| 1e-5 * date as f64 * seen.height);
    let files = store.folder.listing().into_keys().filter(|name| store.folder.at(name).is_file());
    files.for_each(|name| store.upload(&name, &name));
    store.folder.run("displacement isce -o local --stride 3x3");
    store.run("displacement @/isce -o @/out --stride 3x3 -n 2 -w 1");
    store.fetch("out/geo", "fetched");
    assert!(store.folder.bits("fetched") == store.folder.bits("local/geo"));
}

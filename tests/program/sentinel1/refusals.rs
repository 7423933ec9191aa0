//! Products and orbits that cannot be used.

use super::*;

#[test]
fn a_product_that_cannot_be_used_is_refused_by_name() {
    let folder = simulated("--dates 2");
    let (product, line) =
        (paths(&folder, "raw/", ".SAFE").remove(1), format!("coregister {RAW} -o out"));
    let [manifest, annotation, measurement] =
        [".safe", "-001.xml", "-001.tiff"].map(|end| paths(&folder, &product, end).remove(0));
    let id =
        folder.text(&annotation).split_once("<burstId>").unwrap().1[..6].parse::<u32>().unwrap();
    let [own, other_track, next] = [id, id + 2148, id - 1].map(|id| format!("<burstId>{id}"));
    let later = format!("<burstId>{}", id + 1);
    for (file, old, new, words) in [
        (&manifest, ">SLC<", ">GRD<", &["GRD", "no phase"][..]),
        (&manifest, ">IW<", ">EW<", &["EW", "only IW"]),
        (&manifest, "003.71", "002.36", &["IPF 2.36", "antenna", "--exclude 20240115"]),
        (&manifest, "</XFDU>", "", &["manifest.safe", "damaged"]),
        (
            &annotation,
            &own,
            &other_track,
            &["more than one track", "52 (descending), 53", "--track"],
        ),
        (&annotation, "<rank>9", "<rank>nine", &["`nine` in <rank>"]),
        (&annotation, "<linesPerBurst>1500", "<linesPerBurst>1499", &["valid samples"]),
        (&annotation, "<samplesPerBurst>640", "<samplesPerBurst>641", &["3000x640", "3000x641"]),
    ] {
        let sound = folder.bytes(file);
        edit(&folder, file, old, new);
        folder.refuses(&line, &[words, &[&product[4..]]].concat());
        folder.put(file, sound);
    }
    let sound = folder.bytes(&annotation);
    edit(&folder, &annotation, &own, &next);
    edit(&folder, &annotation, &later, &own);
    folder.refuses(&line, &[&product, "2.8 s of flight"]);
    folder.put(&annotation, sound);

    let sound = folder.bytes(&measurement);
    folder.put(&measurement, &sound[..sound.len() / 2]);
    folder.refuses(&line, &[&measurement]);
    folder.put(&measurement, sound);
    let archive = zip(&folder, &product);
    let mut bytes = folder.bytes(&archive);
    folder.put(&archive, &bytes[..bytes.len() * 9 / 10]);
    folder.refuses(&line, &[&archive, "cut short"]);
    folder.run(&format!("{line} --exclude {} --dry-run", DATES[1]));
    let third = bytes.len() / 3;
    bytes[third..][..40].fill(0xff);
    folder.put(&archive, bytes);
    folder.fails(&line, &[&archive, "damaged"]);
    assert!(!folder.has("out/manifest.json"));
}

#[test]
fn options_that_do_not_suit_the_products_are_refused() {
    let folder = simulated("--dates 1");
    for (options, words) in [
        ("--bbox 10,40,11,41", &["--bbox", "span about 13.", "14."][..]),
        ("--burst iw3", &["iw3", "_iw2"]),
        ("--track 7", &["--track", "52 (descending)"]),
        ("--polarisation hh", &["only VV"]),
        ("--exclude 20200101", &["20200101"]),
        ("raw/dem.tif", &["raw/dem.tif", "no Sentinel-1 product"]),
    ] {
        folder.refuses(&format!("coregister {RAW} -o out {options}"), words);
    }
    folder.refuses("coregister raw/orbits --dem raw/dem.tif -o out", &["raw/orbits", "no SAFE"]);
    folder.refuses("displacement raw -o out", &["raw Sentinel-1", "--dem"]);
    folder.refuses(&format!("displacement {RAW} -o out"), &["two dates"]);
    for option in ["--spacing 500", "--crop 0,0,9,9", "--reference 20240103"] {
        folder.rejects_usage(
            &format!("coregister {RAW} -o out {option}"),
            &[option.split(' ').next().unwrap()],
        );
    }
}

#[test]
fn the_best_orbit_file_is_taken_and_one_that_falls_short_is_refused() {
    let folder = simulated("--dates 1");
    let restituted = paths(&folder, "raw/orbits", ".EOF").remove(0);
    let (text, name) = (folder.text(&restituted), &restituted["raw/orbits/".len()..]);
    let line =
        format!("coregister raw --dem raw/dem.tif {MIDDLE} -o out --overwrite --orbits orbits");
    let used = || folder.json(&line)["acquisitions"][0]["orbits"][0].as_str().unwrap().to_owned();
    folder.create_dir("orbits");
    assert!(used() == "annotation" && folder.warnings(&line).contains("annotations"));
    folder.put(&format!("orbits/{}", name.replace("S1A", "S1C")), &text);
    folder.refuses(
        &line,
        &[
            "orbit files in orbits do not cover S1A",
            "S1A_OPER_AUX_POEORB_OPOD_*_V20240102T*_20240104T*",
        ],
    );
    let (precise, lines) = (name.replace("RESORB", "POEORB"), Vec::from_iter(text.lines()));
    folder.put(
        &format!("orbits/{precise}"),
        [&lines[..12], &lines[lines.len() - 1..]].concat().join("\n"),
    );
    folder.refuses(&line, &[&precise, "do not cover"]);

    let newer = name.replacen("OPOD_2024", "OPOD_2025", 1);
    for (file, expected) in [(name, name), (&newer, &newer), (&precise, &precise)] {
        folder.put(&format!("orbits/S1A/2024/{file}"), &text);
        assert_eq!(used(), *expected);
    }
    edit(
        &folder,
        &format!("orbits/S1A/2024/{precise}"),
        "</OSV>",
        "<Quality>DEGRADED-MANOEUVRE</Quality></OSV>",
    );
    assert_eq!(used(), newer);
}

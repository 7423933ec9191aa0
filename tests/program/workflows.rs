//! `run`.

use crate::prelude::*;

fn example(folder: &Folder, name: &str) {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/workflows").join(name);
    fs::copy(from, folder.at(name)).unwrap();
}

/// Reads the event logs of `w.toml`, in order of time.
fn runs(folder: &Folder) -> Vec<Vec<Value>> {
    let logs = folder.listing().into_keys().filter(|name| name.ends_with("events.jsonl"));
    logs.map(|log| folder.text(&log).lines().flat_map(serde_json::from_str).collect()).collect()
}

fn is_alive(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", process.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

const CHAIN: &str = r#"
[[step]]
name = "unwrap"
when = "pairs.mean_coherence > 0.2"
command = "unwrap"
inputs = ["pairs"]
output = "unwrapped"

[[step]]
name = "pairs"
command = "interfere"
inputs = ["stack"]
output = "pairs"
options = { nearest = 1, looks = "2x2", remove-ramp = false, exclude = [2020-01-13] }

[[step]]
name = "phase"
after = ["unwrap"]
for-each = { file = "pairs/*.int.tif" }
command = "phase"
output = "phase/{name}.tif"
"#;

#[test]
fn steps_run_in_order_and_again_only_for_a_change_that_is_named() {
    let folder = Folder::with_stack("40x40", 4);
    folder.put("w.toml", CHAIN);
    let before = folder.listing();
    let plan = folder.run("run w.toml --dry-run");
    assert!(plan.starts_with("pairs: interfere -> pairs\n  pairs would be made"), "{plan}");
    assert!(folder.listing() == before, "{plan}");
    folder.run_after("cd stack", "run ../w.toml -n 2");
    folder.run("interfere stack -o direct --nearest 1 --looks 2x2 --exclude 20200113");
    folder.assert_same_bits("pairs", "direct");
    assert_eq!(folder.rasters_in("phase"), ["20200101_20200125.tif", "20200125_20200206.tif"]);

    let reasons =
        || {
            folder.run("run w.toml");
            let last = runs(&folder).pop().unwrap();
            assert!(last.iter().all(|it| it["swathflow_events"] == 1));
            assert!(last[last.len() - 1]["event"] == "run_ended");
            Vec::from_iter(last.iter().filter_map(|it| {
                Some(format!("{}: {}", it["step"].as_str()?, it["reason"].as_str()?))
            }))
        };
    assert_eq!(reasons(), [""; 0]);
    folder.remove("phase/20200101_20200125.tif");
    assert!(
        matches!(&reasons()[..], [only] if only.ends_with("phase/20200101_20200125.tif is gone"))
    );
    folder.put("w.toml", CHAIN.replace("2x2", "4x4"));
    let all = reasons();
    assert!(all.len() == 4, "{all:?}");
    assert!(all[0] == r#"pairs: looks was "2x2", and is "4x4""#, "{all:?}");
    assert!(all[1].ends_with("has changed"), "{all:?}");
    folder.put("w.toml", CHAIN.replace("2x2", "4x4").replace("> 0.2", ">= 0.99"));
    let held = reasons();
    let names = folder.rasters_in("pairs");
    let coherence = Vec::from_iter(
        names
            .iter()
            .filter(|it| it.contains(".cor."))
            .map(|it| folder.read::<f64>(&format!("pairs/{it}")).mean().unwrap()),
    );
    let mean = format!("{:.8}", (coherence[0] + coherence[1]) / 2.0);
    assert!(held[0].contains(&format!("pairs.mean_coherence is {}", &mean[..7])), "{held:?}");
    assert!(held[1].ends_with("which is held"), "{held:?}");

    folder.put("phase/mine.tif", "a user's");
    folder.put("w.toml", "[[step]]\nname = 'a'\nprogram = ['echo']\noutput = 'phase/mine.tif'");
    folder.refuses("run w.toml --dry-run", &["phase/mine.tif exists"]);
}

#[test]
fn a_fault_anywhere_in_the_file_gives_its_line_before_anything_runs() {
    let folder = Folder::with_stack("8x8", 4);
    let program = "command = \"phase\"";
    for (from, to, line, word) in [
        ("inputs = [\"stack\"]", "input = [\"stack\"]", 12, "unknown field `input`"),
        ("nearest", "nearst", 14, "unknown option `nearst`"),
        ("\"2x2\"", "\"2by2\"", 14, "2by2"),
        ("= false", "= 0", 14, "true or false"),
        ("\"interfere\"", "\"interfer\"", 11, "unknown command"),
        (
            "name = \"pairs\"",
            "name = \"pairs\"\nafter = [\"phase\"]",
            19,
            "cycle: unwrap after pairs after phase after unwrap",
        ),
        ("[\"unwrap\"]", "[\"unwarp\"]", 18, "no step unwarp"),
        (program, "program = [\"no-such-program\"]", 20, "no program `no-such-program`"),
        (program, "program = [\"cp\", \"{inptu}\"]", 20, "{inptu}"),
        (program, "", 17, "either"),
        ("{name}.tif", "all.tif", 21, "{name}"),
        ("pairs/*.int.tif", "./phase/*.tif", 21, "one of its files"),
        ("when = \"pairs.mean_coherence > 0.2\"", "", 6, "add after = [\"pairs\"]"),
        ("> 0.2", "is high", 4, "not a condition"),
        ("\n", "version = 2\n", 1, "version 2"),
        ("\n", "[trigger]\ncron = '61 * * * *'\n", 2, "not a schedule"),
        ("\n", "[trigger]\ncron = '0 * * * *'\ntime-zone = 'Mars/Olympus'\n", 3, "not a time zone"),
        ("output = \"pairs\"", "output = \"pairs", 13, ""),
    ] {
        folder.put("w.toml", CHAIN.replacen(from, to, 1));
        folder.refuses("run w.toml", &[&format!("w.toml: line {line}: "), word]);
    }
}

#[test]
fn a_name_reaches_a_program_as_one_argument() {
    let folder = Folder::new();
    let name = "a; touch b $(c) {output}";
    folder.write(&format!("in/{name}.tif"), &Array2::<u8>::ones((2, 2)));
    folder.write("in/-rf.tif", &Array2::<u8>::ones((2, 2)));
    folder.put("w.toml", "[[step]]\nname = 'list'\nfor-each = { file = 'in/*.tif' }\noutput = 'out/{name}.txt'\nprogram = ['printf', '<%s>', '{input}', '{name}']");
    folder.run("run w.toml");
    for name in [name, "-rf"] {
        let input = folder.at(&format!("in/{name}.tif")).canonicalize().unwrap();
        assert_eq!(
            folder.text(&format!("out/{name}.txt")),
            format!("<{}><{name}>", input.display())
        );
    }
    assert!(!folder.has("b"));
}

#[test]
fn a_program_is_tried_again_stopped_at_its_limit_and_leaves_no_child() {
    let folder = Folder::new();
    let with = |script: &str, settings: &str| {
        let step = format!(
            "[[step]]\nname = 'a'\noutput = 'out.txt'\nprogram = ['sh', '-c', '{script}', '{{output}}']\n{settings}"
        );
        folder.put("w.toml", &step)
    };
    let flaky = "echo x >>tries; echo half >$0; echo not yet >&2; test $(wc -l <tries) -gt 3 && echo whole$SWATHFLOW_SECRET >$0";
    with(flaky, "retries = 1");
    folder.fails(
        "run w.toml >/dev/null",
        &["a: after 2 attempts: sh ended with exit status: 1, after `not yet`", "a.log"],
    );
    assert!(!folder.has("out.txt"));
    folder.run_after("export SWATHFLOW_SECRET=hidden", "run w.toml");
    assert_eq!(folder.text("out.txt"), "whole\n");
    let logs = folder.listing().into_keys().filter(|name| name.ends_with("a/a.log"));
    assert_eq!(
        Vec::from_iter(logs.map(|log| folder.text(&log).matches("\nnot yet\n").count())),
        [2, 2]
    );

    let slow = "sleep 600 & echo $! >child.tmp; mv child.tmp child; wait";
    with(slow, "timeout = 1.5");
    folder.fails("run w.toml >/dev/null", &["time limit of 1.5 s"]);
    wait_until(|| !is_alive(&folder.text("child")));
    assert_eq!(folder.text("out.txt"), "whole\n");

    with(slow, "");
    for is_killed in [false, true] {
        folder.remove("child");
        let running = Running::start(&folder, "run", "run w.toml");
        wait_until(|| folder.has("child"));
        folder.fails("run w.toml", &["running already"]);
        assert!(is_alive(&folder.text("child")));
        if is_killed {
            drop(running)
        } else {
            running.interrupt()
        }
        wait_until(|| !is_alive(&folder.text("child")));
    }
}

#[test]
fn a_program_on_tiles_with_a_halo_gives_what_it_gives_on_the_whole() {
    let folder = Folder::new();
    let mut heights = Array3::from_shape_fn((1, 70, 100), |(_, row, col)| {
        ((row * row + 7 * col * row) % 97) as f32
    });
    heights[(0, 31, 32)] = f32::NAN;
    folder.write_utm("dem.tif", &heights, north_up(10.0));
    let step = |name: &str, settings: &str| {
        format!(
            "[[step]]\nname = '{name}'\ninputs = ['dem.tif']\noutput = '{name}.tif'\nfill = 5\n{settings}\nprogram = ['gdaldem', 'TRI', '-compute_edges', '{{input}}', '{{output}}']\n"
        )
    };
    let tiled = step("tiled", "for-each = { tile = 32, halo = 1 }\noutput-type = 'Float32'");
    folder.put("w.toml", &(step("whole", "stage = 'GTiff'") + &tiled));
    folder.run("run w.toml -n 2 -w 2");
    let [mut whole, mut parts] = ["whole.tif", "tiled.tif"].map(|name| folder.read::<f32>(name));
    assert_eq!(
        Some(whole[(31, 32)].into()),
        folder.open("whole.tif").rasterband(1).unwrap().no_data_value()
    );
    assert!(parts[(31, 32)].is_nan() && parts[(31, 31)] > 0.0);
    (whole[(31, 32)], parts[(31, 32)]) = (0.0, 0.0);
    assert!(whole.slice(s![1..69, 1..99]) == parts.slice(s![1..69, 1..99]));
    assert_eq!(folder.grid("tiled.tif"), north_up(10.0));
    folder.put("w.toml", tiled.replace("Float32", "Byte"));
    folder.fails("run w.toml >/dev/null", &["tiled", "of Float32, and not", "Byte"]);
    for (name, zone) in [("dem.tif", 32633), ("other.tif", 32634)] {
        place(folder.write(name, &heights), north_up(10.0), zone);
    }
    folder.put("w.toml", tiled.replace("'dem.tif'", "'dem.tif', 'other.tif'"));
    folder.fails("run w.toml >/dev/null", &["different coordinate systems"]);
}

#[test]
fn every_kind_of_gap_is_filled_and_a_new_result_has_no_old_overviews() {
    let folder = Folder::new();
    let values = array![[-3.4028e38, f32::MIN, 3.0]];
    let step =
        "[[step]]\nname = 'a'\ninputs = ['in.tif']\noutput = 'a.tif'\nstage = 'GTiff'\nfill = 2";
    let program = "program = ['sh', '-c', 'cp $0 seen.tif && cp $0 $1', '{input}', '{output}']";
    folder.put("w.toml", format!("{step}\n{program}"));
    set_no_data(folder.write("in.tif", &values), -3.4028e38);
    folder.run("run w.toml");
    assert_eq!(folder.read::<f32>("seen.tif"), array![[2.0, 2.0, 3.0]]);

    let by_mask = folder.write("in.tif", &(&values * 0.0 + 7.0));
    by_mask.rasterband(1).unwrap().create_mask_band(true).unwrap();
    let mut mask = gdal::raster::Buffer::new((3, 1), vec![0_u8, 255, 255]);
    let band = by_mask.rasterband(1).unwrap();
    band.open_mask_band().unwrap().write((0, 0), (3, 1), &mut mask).unwrap();
    drop(by_mask);
    folder.put("a.tif.ovr", "of the earlier pixels");
    folder.run("run w.toml");
    assert_eq!(folder.read::<f32>("seen.tif"), array![[2.0, 7.0, 7.0]]);
    assert!(!folder.has("a.tif.ovr") && folder.has("a.tif.ovr.old1"));
}

#[test]
fn a_program_for_each_pair_gets_both_images_as_raw_files() {
    let folder = Folder::with_stack("20x30", 3);
    folder.put("w.toml", "[[step]]\nname = 'second'\nfor-each = { pair = 'stack', options = { nearest = 1 } }\noutput = 'out/{first}-{second}.img'\nstage = 'ENVI'\noutput-type = 'CFloat32'\nprogram = ['cat', '{input2}']");
    folder.run("run w.toml");
    assert_eq!(
        folder.read_complex("out/20200113-20200125.img"),
        folder.read_complex("stack/20200125.slc.tif")
    );
    let tag = |key| folder.tag("out/20200101-20200113.img", key).unwrap();
    assert_eq!(["SECOND_DATE", "WAVELENGTH_METRES"].map(tag), ["20200113", "0.05546576"]);
}

#[test]
fn the_example_chain_runs_at_each_arrival_and_snaphu_agrees_on_two_processes() {
    let Some(folder) = Folder::with_real_data() else { return };
    let deliver = |date: &str, source: &str| {
        let samples =
            folder.read_complex(&format!("data/radar/frankfurt_s1_pair/slc/{source}.tif"));
        folder.write_envi(&format!("incoming/{date}.slc"), samples.slice(s![..256, ..256]), "");
    };
    deliver("20180813", "20180813");
    example(&folder, "interferometry.toml");
    let quick =
        folder.text("interferometry.toml").replace("[trigger]", "[trigger]\ninterval = 0.2");
    folder.put("interferometry.toml", &quick);
    let running = Running::start(&folder, "run", "run interferometry.toml");
    wait_until(|| folder.text("run.err").contains("at least two dates"));
    for (date, source, pair) in [
        ("20180819", "20180819", "20180813_20180819"),
        ("20180825", "20180813", "20180819_20180825"),
    ] {
        deliver(date, source);
        wait_until(|| folder.text("unwrapped/manifest.json").contains(&format!("{pair}.unw.img")));
    }
    running.interrupt();

    let Some(snaphu) = snaphu() else { return };
    folder.create_dir("theirs");
    folder.rename("incoming", "theirs/incoming");
    example(&folder, "snaphu.toml");
    folder.rename("snaphu.toml", "theirs/snaphu.toml");
    let setup = format!("export PATH='{}':$PATH", snaphu.parent().unwrap().display());
    let events = folder.run_after(&setup, "run theirs/snaphu.toml --now -n 2 -w 1 --json");
    assert!(events.contains("\"process\":0") && events.contains("\"process\":1"), "{events}");
    for pair in ["20180813_20180819", "20180819_20180825"] {
        let theirs = folder.read::<f32>(&format!("theirs/unwrapped/{pair}.unw.tif"));
        let cycles = (&theirs - &folder.read::<f32>(&format!("unwrapped/{pair}.unw.img")))
            / std::f32::consts::TAU;
        let mut cycles = Vec::from_iter(cycles.into_iter().filter(|it| it.is_finite()));
        cycles.sort_by(f32::total_cmp);
        let same = cycles.iter().filter(|it| (*it - cycles[cycles.len() / 2]).abs() < 0.01).count();
        assert!(same * 10 > 8 * theirs.len(), "{same} of {}", theirs.len());
    }
}

#[test]
fn the_nightly_example_runs_on_its_schedule() {
    let folder = Folder::new();
    folder.run("simulate scene -o made/a.b.tif --size 60x60");
    folder.create_dir("scenes");
    folder.rename("made/a.b.tif", "scenes/a.b.tif");
    example(&folder, "nightly.toml");
    assert!(folder.run("run nightly.toml --dry-run").contains(":00 Europe/Berlin\nsegment: "));
    folder.put("nightly.toml", folder.text("nightly.toml").replace("30 2 * * *", "* * * * * *"));
    let running = Running::start(&folder, "run", "run nightly.toml");
    wait_until(|| folder.text("run.out").contains("segment, for a.b: up to date"));
    running.interrupt();
    assert!(folder.has("segments/a.b.gpkg") && runs(&folder)[0][0]["cause"] == "schedule");
}

#[test]
fn only_the_workflow_s_own_files_are_replaced_or_removed() {
    let folder = Folder::with_stack("20x20", 4);
    folder.put("w.toml", CHAIN.replace(", exclude = [2020-01-13]", ""));
    folder.run("run w.toml");
    folder.remove("stack/20200125.slc.tif");
    assert!(folder.run("run w.toml").contains("removed phase/20200113_20200125.tif"));
    assert_eq!(folder.rasters_in("phase"), ["20200101_20200113.tif", "20200113_20200206.tif"]);

    let step =
        "[[step]]\nname = 'a'\nfor-each = { file = 'stack/*.tif' }\noutput = 'out/{name}.txt'\n";
    let script =
        "program = ['sh', '-c', 'test -e ready && echo made | tee $0 >$0.meta', '{output}']";
    folder.put("w.toml", format!("{step}{script}"));
    folder.fails("run w.toml >/dev/null", &["exit status: 1"]);
    folder.create_dir("out");
    let own = ["out/20200101.slc.txt", "out/20200113.slc.txt.meta"];
    own.into_iter().chain(["ready"]).for_each(|name| folder.put(name, "mine"));
    folder.fails("run w.toml >/dev/null", &["did not write it"]);
    folder.remove("stack");
    folder.create_dir("stack");
    folder.run("run w.toml");
    assert_eq!(
        [own[0], own[1], "out/20200206.slc.txt.meta"].map(|it| folder.text(it)),
        ["mine", "mine", "made\n"]
    );
}

#[test]
fn a_whole_number_stays_data_and_a_header_counts_as_input() {
    let folder = Folder::new();
    let values = array![[0_i16, -9999, 7]];
    set_no_data(folder.write("in.tif", &values), -9999.0);
    let copy = "[[step]]\nname = 'a'\ninputs = ['in.tif']\noutput = 'a.img'\nstage = 'ENVI'\nfill = 0\noutput-type = 'Int16'\nprogram = ['cat', '{input}']";
    let list = "[[step]]\nname = 'b'\ninputs = ['mine.img']\noutput = 'b.txt'\nprogram = ['gdalinfo', '{input}']";
    folder.put("w.toml", format!("{copy}\n{list}"));
    folder.put("mine.img", "123456");
    for (cols, rows) in [(2, 3), (6, 1)] {
        folder.put(
            "mine.hdr",
            format!("ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = 1\n"),
        );
        folder.run("run w.toml");
        assert!(folder.text("b.txt").contains(&format!("Size is {cols}, {rows}")));
    }
    assert_eq!(
        (folder.read("a.img"), folder.open("a.img").rasterband(1).unwrap().no_data_value()),
        (values, Some(-9999.0))
    );
}

//! Ordinary inputs that must not stop a command.

use crate::prelude::*;

#[test]
fn gdals_own_names_are_read_and_told_apart() {
    let folder = Folder::with_stack("40x50", 2);
    folder.run("simulate scene -o scene.tif --size 60x60");
    folder.run("segment scene.tif --bands 3,2 -o chosen.tif");
    folder.run("segment 'vrt://scene.tif?bands=3,2' -o viewed.tif");
    assert_eq!(folder.read::<u32>("viewed.tif"), folder.read::<u32>("chosen.tif"));
    folder.run("segment DERIVED_SUBDATASET:AMPLITUDE:stack/20200101.slc.tif -o amplitude.tif");

    let step = |bands: &str| {
        format!(
            "[[step]]\nname = 'a'\ncommand = 'segment'\ninputs = ['vrt://scene.tif?bands={bands}']\noutput = 'a.tif'"
        )
    };
    for (bands, outcome) in [("1", "wrote"), ("1", "up to date"), ("2", "wrote")] {
        folder.put("flow.toml", step(bands));
        assert!(folder.run("run flow.toml").contains(outcome), "{bands}");
    }
}

#[test]
fn lists_and_options_take_any_date_that_is_clear() {
    let folder = Folder::with_stack("16x16", 3);
    for list in [
        "200101-200113",
        "2020/01/01,2020/1/13",
        "\"Jan 1, 2020\",\"Jan 13, 2020\"",
        "01.01.2020;13.01.2020",
    ] {
        folder.put("pairs.txt", list);
        assert_eq!(folder.run("pairs stack --pairs pairs.txt"), "20200101_20200113\n", "{list}");
    }
    assert_eq!(folder.run("pairs stack --exclude 2020/01/25"), "20200101_20200113\n");
    for list in [
        "date,note,bperp_std,bperp\n2020/01/01,\"a, b\",1,0\n2020/01/13,,1,40\n2020/01/25,,1,900",
        "20200113 20200101 -40 -12\n20200113 20200125 860 12",
    ] {
        folder.put("baselines", list);
        let line = "pairs stack --baselines baselines --max-baseline 100";
        assert_eq!(folder.run(line), "20200101_20200113\n", "{list}");
    }
    folder.put("pairs.txt", "01/01/2020 01/02/2020");
    folder.refuses("pairs stack --pairs pairs.txt", &["line 1"]);
}

#[test]
fn a_reference_may_lack_pairs_that_the_network_can_spare() {
    let folder = Folder::new();
    let write = |first: usize, second: usize, has_hole: bool| {
        let phase = |(row, col)| match has_hole && row < 2 && col < 2 {
            true => f32::NAN,
            false => 9.0 + ((second - first) * col) as f32,
        };
        let name = format!("pairs/2020010{first}_2020010{second}.unw.tif");
        folder.write(&name, &Array2::from_shape_fn((20, 20), phase));
    };
    (1..4).for_each(|first| write(first, first + 1, first == 2));
    folder.refuses(
        "invert pairs -o out --reference-pixel 0,0",
        &["20200102_20200103", "choose another"],
    );
    write(2, 4, false);
    let summary = folder.json("invert pairs -o out --reference-pixel 0,0");
    assert!(summary["warnings"].to_string().contains("20200102_20200103"));
    assert!((folder.read::<f32>("out/timeseries/20200104.tif")[(9, 5)].abs() - 15.0).abs() < 1e-4);
}

#[test]
fn overwrite_replaces_what_is_left_of_a_manifest() {
    let folder = Folder::with_stack("16x16", 2);
    folder.run("interfere stack -o out");
    let whole = folder.text("out/manifest.json");
    for remains in ["", "\0\0\0", &whole[..100]] {
        folder.put("out/manifest.json", remains);
        folder.refuses("interfere stack -o out", &["manifest.json", "--overwrite"]);
        folder.run("interfere stack -o out --overwrite");
        assert_eq!(folder.text("out/manifest.json"), whole);
    }
}

#[test]
fn a_million_pixels_a_side_are_planned_or_refused() {
    let folder = Folder::new();
    let band = |data_type: &str| format!(r#"<VRTRasterBand dataType="{data_type}"/>"#);
    let header = |data_type| vrt((1_000_000, 1_000_000), &band(data_type));
    folder.put("scene.vrt", header("Byte"));
    folder.put("pair.int.vrt", header("CFloat32"));
    // A table with an entry for each tile would not fit this limit.
    let start = |line: &str| folder.start_after("ulimit -d 400000", line);
    for line in [
        "segment scene.vrt -o out.tif",
        "phase pair.int.vrt -o out.tif",
        "unwrap pair.int.vrt -o out",
    ] {
        failed(start(&format!("{line} --memory 100M --dry-run")), 1, &["--memory", "1000000"]);
    }
}

#[test]
fn ten_thousand_steps_are_ordered_and_their_cycle_is_named() {
    let folder = Folder::new();
    let step = |at: usize, after: usize| {
        format!(
            "[[step]]\nname = 's{at}'\nprogram = ['true']\noutput = 'o{at}'\nafter = ['s{after}']\n"
        )
    };
    let chain = String::from_iter((0..10_000).map(|at| step(at, at + 1)));
    folder.put("flow.toml", &(chain.clone() + &step(10_000, 0)));
    folder.refuses("run flow.toml --dry-run", &["cycle: s0 after s1 after", "s10000 after s0"]);
    folder
        .put("flow.toml", &(chain + "[[step]]\nname = 's10000'\nprogram = ['true']\noutput = 'o'"));
    let plan = folder.run("run flow.toml --dry-run");
    assert!(plan.starts_with("s10000:") && plan.ends_with("depends on what comes of s1\n"));
}

#[test]
fn a_dry_run_awaits_an_earlier_steps_output_and_an_edited_script_runs_again() {
    let folder = Folder::new();
    let steps = "[[step]]\nname = 'a'\nprogram = ['sh', 'make.sh']\noutput = 'a.txt'\n\
        [[step]]\nname = 'b'\nprogram = ['cat', '{input}']\ninputs = ['a.txt']\noutput = 'b.txt'";
    folder.put("flow.toml", steps);
    for word in ["one", "other"] {
        folder.put("make.sh", format!("printf {word}"));
        assert!(folder.run("run flow.toml --dry-run").contains("depends on what comes of a"));
        folder.run("run flow.toml");
        assert_eq!(folder.text("b.txt"), word);
    }
}

#[test]
fn stray_files_do_not_hold_up_a_watch() {
    let folder = Folder::with_stack("24x24", 5);
    folder.create_dir("in");
    let (names, stack) = (folder.rasters_in("stack"), folder.read_stack("stack"));
    let arrive = |name: &str, pixels: Array3<_>, epsg| {
        place(folder.write_complex("part.tif", &pixels, ""), north_up(10.0), epsg);
        folder.rename("part.tif", &format!("in/{name}.slc.tif"));
    };
    let date = |at: usize| stack.slice(s![at..=at, .., ..]).to_owned();
    (0..4).for_each(|at| arrive(&format!("{}_VV", &names[at][..8]), date(at), 32633));
    arrive("20200113_VH", date(1), 32633);
    arrive("20191201_VV", date(0), 32634);
    arrive("20200125_VV_copy", date(2), 32634);
    arrive("20200301_VV", Array3::ones((1, 5, 7)), 32633);
    let watch =
        Running::start(&folder, "watch", "watch in -o out --interval 0.1 --window 7x7 --min-shp 9");
    let dates = || {
        let manifest: Value = serde_json::from_str(&folder.text("out/manifest.json")).ok()?;
        Some(manifest["dates"].as_array()?.len())
    };
    wait_until(|| dates() == Some(4));
    arrive(&format!("{}_VV", &names[4][..8]), date(4), 32633);
    wait_until(|| dates() == Some(5));
    watch.interrupt();
}

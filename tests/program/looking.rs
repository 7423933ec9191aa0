//! `simulate`, `info`, `demo` and help.

use crate::prelude::*;

#[test]
fn simulation_follows_its_seed_and_nothing_else() {
    let folder = Folder::new();
    for (name, options) in
        [("one", "--seed 1 -w 1"), ("same", "--seed 1 -n 2 -w 2"), ("other", "--seed 2")]
    {
        folder.run(&format!("simulate stack -o {name} --size 140x150 --dates 3 {options}"));
        folder
            .run(&format!("simulate scene -o {name}/scene.tif --size 300x280 --bands 4 {options}"));
    }
    let expected = ["20200101.slc", "20200113.slc", "20200125.slc", "scene", "scene.truth"];
    assert_eq!(folder.rasters_in("one"), expected.map(|stem| format!("{stem}.tif")));
    folder.assert_same_bits("one", "same");
    let [one, other] = ["one", "other"].map(|name| folder.bits(name));
    assert!(one.values().zip(other.values()).all(|(one, other)| one != other));
    let last_band =
        folder.open("one/scene.tif").rasterband(4).unwrap().read_band_as::<u8>().unwrap();
    let size = swathflow::tiles::Shape::new(300, 280);
    let scene = swathflow::kernels::simulate::Scene { size, bands: 4, seed: 1 }
        .pixels(swathflow::tiles::Rect::whole(size));
    assert!(last_band.data() == &scene.as_slice().unwrap()[3 * size.area()..]);
}

#[test]
fn info_says_what_it_found_and_invents_nothing() {
    let Some(folder) = Folder::with_real_data() else { return };
    let stack = folder.json(&format!("info data/{HOUSTON}"));
    assert_eq!(
        [&stack["rows"], &stack["cols"], &stack["type"], &stack["dates"][32]],
        [&json!(128), &json!(256), &json!("CFloat32"), &json!("20180807")]
    );
    assert!(stack["wavelength"].is_null() && stack["crs"].is_null());
    let image = folder.run("info data/optical/naip_rgbn/m_4709963_se_14_1_20170827.tif");
    assert!(image.contains("NAD83 / UTM zone 14N") && !image.contains("dates"), "{image}");
    folder.run("simulate stack -o stack --size 4x4 --dates 2");
    let info = folder.run("info stack");
    assert!(
        info.contains("0.05546576  (from the tag WAVELENGTH_METRES of stack/20200101.slc.tif)")
    );
}

#[test]
fn the_demo_leaves_pictures_and_replaces_only_its_own_files() {
    let folder = Folder::new();
    folder.put("labels.tif", "mine");
    folder.refuses("demo .", &["labels.tif", "--overwrite"]);
    folder.run("demo");
    folder.run("demo");
    for (picture, size) in [
        ("segments", (600, 900)),
        ("filtered", (320, 1212)),
        ("linked", (320, 1212)),
        ("quality", (320, 806)),
    ] {
        let red = folder.read::<f32>(&format!("demo/{picture}.png"));
        assert!(red.dim() == size && red.std(0.0) > 20.0, "{picture}");
    }
}

#[test]
fn a_bare_h_prints_help() {
    let folder = Folder::new();
    assert!(folder.run("-h").contains("segment"));
    assert!(folder.run("link -h").contains("--hostfile"));
    assert!(folder.run("segment a -h -w 2").contains("--strategy"));
}

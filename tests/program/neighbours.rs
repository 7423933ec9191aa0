//! Saved SHPs, and despeckling.

use swathflow::insar::plain::Neighbourhood;
use swathflow::prelude::*;

use crate::prelude::*;

#[test]
fn saved_interferograms_and_masks_give_what_plain_filtering_gives() {
    let folder = Folder::with_stack("50x70", 12);
    folder.run("filter stack -o plain --window 9x13 --alpha 0.05");
    folder.run(
        "shp stack -o shp --window 9x13 --alpha 0.05 --neighbours shp/masks.tif -n 2 --tile 20",
    );
    folder.run("interfere stack -o pairs");
    folder.run("filter --interferograms pairs --shp shp/masks.tif -o saved");
    assert_eq!(folder.rasters_in("saved"), folder.rasters_in("plain"));
    assert_eq!(folder.bits("saved")["shp_count.tif"], folder.bits("shp")["shp_count.tif"]);
    let (saved, plain) = (folder.read_stack("saved"), folder.read_stack("plain"));
    assert!(
        saved.iter().zip(&plain).all(|(saved, plain)| (saved - plain).norm() < 1e-3 * plain.norm())
    );
    // The sum of the moduli is at most the root of the product of the powers.
    let [ours, least] = ["saved", "plain"]
        .map(|name| folder.read::<f32>(&format!("{name}/20200101_20200113.cor.tif")));
    assert!(ours.iter().zip(&least).all(|(ours, least)| (least - 1e-5..=1.0).contains(ours)));
    folder.run("filter --interferograms pairs --shp shp/masks.tif -o split -n 2 -w 2 --tile 11");
    folder.assert_same_bits("split", "saved");
}

#[test]
fn masks_have_one_bit_for_each_pixel_of_the_window() {
    let folder = Folder::with_stack("4x5", 3);
    folder.run("shp stack -o out --test none --window 3x3 --neighbours masks.tif");
    let masks = folder.open("masks.tif");
    let tags = ["SHP_MASK_FORMAT", "SHP_WINDOW"].map(|tag| masks.metadata_item(tag, "").unwrap());
    assert_eq!((tags, masks.raster_count()), (["1".to_owned(), "3x3".to_owned()], 2));
    let first = folder.read::<u8>("masks.tif");
    assert_eq!(
        [(0, 0), (1, 1), (3, 4)].map(|pixel| first[pixel]),
        [0b1011_0000, 0xff, 0b0001_1011]
    );
}

#[test]
fn masks_and_interferograms_that_do_not_suit_are_refused() {
    let folder = Folder::with_stack("20x30", 3);
    folder.run("shp stack -o shp --neighbours masks.tif");
    folder.run("interfere stack -o pairs");
    folder.run("interfere stack -o looked --looks 2x2");
    let filter =
        |pairs: &str, masks: &str| format!("filter --interferograms {pairs} --shp {masks} -o out");
    folder.refuses(&filter("looked", "masks.tif"), &["masks.tif", "10x15", "without looks"]);
    folder.refuses(&filter("stack", "masks.tif"), &["stack", "two dates"]);
    folder.refuses(&filter("pairs", "shp/shp_count.tif"), &["shp_count.tif", "--neighbours"]);
    folder.refuses("shp stack -o other --neighbours masks.tif", &["masks.tif", "--overwrite"]);
    folder.rejects_usage("shp stack -o new --neighbours new/shp_count.tif", &["two outputs"]);
    for line in [
        "filter -o out",
        "filter --interferograms pairs -o out",
        "filter stack --shp masks.tif -o out",
    ] {
        assert_eq!(folder.start(line).wait_with_output().unwrap().status.code(), Some(2), "{line}");
    }

    set_tag(folder.open_for_update("masks.tif"), "SHP_MASK_FORMAT", "2");
    folder.refuses(&filter("pairs", "masks.tif"), &["masks.tif", "format 2"]);
    let blank = Array2::zeros((20, 30));
    folder.write_envi("pairs/20210101_20210113.int", blank.view(), "");
    folder.run("shp stack -o shp --neighbours masks.tif --overwrite");
    folder.refuses(&filter("pairs", "masks.tif"), &["20210101_20210113.int", "no data"]);
}

#[test]
fn despeckled_amplitudes_are_the_root_of_the_mean_power() {
    let folder = Folder::with_stack("30x40", 12);
    folder.run("filter stack -o out --amplitude --nearest 1");
    let stack = folder.read_stack("stack");
    let amplitudes = folder.read::<f64>("out/20200125.amp.tif");
    for (pixel, amplitude) in amplitudes.indexed_iter().step_by(7) {
        let plain = Neighbourhood::of(stack.view(), &Shp::default(), pixel).unwrap();
        assert!((amplitude / plain.interferogram((2, 2)).re.sqrt() - 1.0).abs() < 1e-5);
    }
}

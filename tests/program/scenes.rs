//! Scenes as they are delivered, and the options that choose their pixels.

use crate::prelude::*;

fn band(pixels: &Array3<u8>, band: usize) -> Array3<u8> {
    pixels.slice(s![band..=band, .., ..]).to_owned()
}

fn enlarged<P: Copy>(pixels: &Array3<P>) -> Array3<P> {
    let (bands, rows, cols) = pixels.dim();
    Array3::from_shape_fn((bands, 2 * rows, 2 * cols), |(band, row, col)| {
        pixels[[band, row / 2, col / 2]]
    })
}

#[test]
fn files_of_one_band_at_mixed_resolutions_make_one_image() {
    let folder = Folder::new();
    let fine = scene(2);
    let coarse = scene(1).slice(s![.., ..75, 105..]).to_owned();
    folder.write_utm("T33_B04_10m.tif", &band(&fine, 0), north_up(10.0));
    folder.write_utm("T33_B11_20m.tif", &coarse, north_up(20.0));

    let green = folder.write_utm("green.tif", &band(&fine, 1), north_up(10.0));
    copy_as(&green, "JP2OpenJPEG", folder.at("T33_B03_10m.jp2"), "REVERSIBLE=YES QUALITY=100");
    let files = "T33_B11_20m.tif T33_B04_10m.tif T33_B03_10m.jp2";

    let stacked = concatenate![Axis(0), enlarged(&coarse), fine];
    folder.write("stacked.tif", &stacked);
    assert!(folder.labels(&format!("{files} --table t.csv -w 3")) == folder.labels("stacked.tif"));
    let table = read_table(&folder.at("t.csv"));
    assert!(["mean_B11", "std_B04", "max_B03"].iter().all(|name| table.contains_key(*name)));
    assert!(
        folder.labels(&format!("{files} --bands B3,b11"))
            == folder.labels("stacked.tif --bands 3,1")
    );

    let block_mean = |(band, row, col)| {
        stacked.slice(s![band, 2 * row..2 * row + 2, 2 * col..2 * col + 2]).mapv(f32::from).sum()
            / 4.0
    };
    folder.write("averaged.tif", &Array3::from_shape_fn((3, 75, 105), block_mean));
    assert!(folder.labels("averaged.tif") == folder.labels(&format!("{files} --resolution 20")));
    assert_eq!(folder.grid("labels.tif"), north_up(20.0));

    folder.write_utm("far.tif", &coarse, [0.0, 20.0, 0.0, 0.0, 0.0, -20.0]);
    folder.refuses(&format!("segment {files} far.tif -o x.tif"), &["far.tif", "does not overlap"]);
    folder.refuses("segment stacked.tif averaged.tif -o x.tif", &["75x105", "150x210"]);
    folder.refuses(&format!("segment {files} -o x.tif --bands B08"), &["B08", "B11, B04, B03"]);
    folder.refuses("segment stacked.tif -o x.tif --resolution 20", &["geotransform"]);
}

#[test]
fn a_mask_drops_zeros_or_classes_by_nearest_neighbour() {
    let folder = Folder::new();
    let classes =
        Array3::from_shape_fn((1, 75, 105), |(_, row, col)| ((row / 20 + col / 30) % 5) as u8);
    folder.write_utm("scene.tif", &scene(3), north_up(10.0));
    folder.write_utm("classes.tif", &classes, north_up(20.0));
    let kept = |keeps: fn(u8) -> bool| enlarged(&classes).index_axis_move(Axis(0), 0).mapv(keeps);
    assert_eq!(
        folder.labels("scene.tif --mask classes.tif").mapv(|label| label > 0),
        kept(|class| class != 0)
    );
    let labels = folder.labels("scene.tif --mask classes.tif --mask-values 1,3");
    assert_eq!(labels.mapv(|label| label > 0), kept(|class| class != 1 && class != 3));

    let mut filled = scene(3).mapv(i16::from);
    filled.zip_mut_with(&labels, |value, &label| *value = if label == 0 { -9999 } else { *value });
    folder.write("filled.tif", &filled);
    assert!(folder.labels("filled.tif --nodata -9999") == labels);
}

#[test]
fn a_fill_that_nobody_tagged_does_not_flatten_the_rest() {
    let folder = Folder::new();
    let mut pixels = scene(1).mapv(f32::from);
    pixels.slice_mut(s![.., .., ..25]).fill(-99999.0);
    folder.write("filled.tif", &pixels);
    assert!(folder.json("segment filled.tif -o a.tif")["compactness"].as_f64().unwrap() < 50.0);
}

#[test]
fn standardized_bands_weigh_alike_whatever_their_scale() {
    let folder = Folder::new();
    let mut pixels = scene(3).mapv(f32::from);
    folder.write("even.tif", &pixels);
    pixels.index_axis_mut(Axis(0), 1).mapv_inplace(|value| value * 1024.0);
    folder.write("uneven.tif", &pixels);
    assert!(folder.labels("even.tif --standardize") == folder.labels("uneven.tif --standardize"));
    assert!(folder.labels("even.tif") != folder.labels("uneven.tif"));
}

#[test]
fn lab_is_the_same_for_each_type_and_leaves_the_table_in_the_input_s_units() {
    let folder = Folder::new();
    folder.write("u8.tif", &scene(3));
    folder.write("u16.tif", &scene(3).mapv(|value| u16::from(value) * 257));
    folder.write_with("four.tif", &scene(4), "PHOTOMETRIC=MINISBLACK");
    let labels: Array2<u32> = folder.labels("u8.tif --lab");
    assert!(labels != folder.labels("u8.tif"));
    assert!(labels == folder.labels("u16.tif --lab --table t.csv"));
    assert!(read_table(&folder.at("t.csv"))["mean_2"].iter().all(|&mean| mean > 1000.0));
    folder.refuses("segment four.tif -o x.tif --lab", &["--bands"]);
}

#[test]
fn imagery_that_is_tagged_as_alpha_is_a_band() {
    let folder = Folder::new();
    folder.write_with("tagged.tif", &scene(4), "PHOTOMETRIC=RGB ALPHA=YES");
    folder.write_with("plain.tif", &scene(4), "PHOTOMETRIC=MINISBLACK");
    assert!(folder.labels("tagged.tif --bands 1,2,3,4") == folder.labels("plain.tif"));
    assert!(folder.labels("tagged.tif") == folder.labels("plain.tif"));
    assert!(folder.labels("tagged.tif --bands 1,2,3") == folder.labels("plain.tif --bands 1,2,3"));
}

#[test]
fn a_coarser_pixel_is_the_mean_over_its_area() {
    let folder = Folder::new();
    folder.write_utm(
        "ramp.tif",
        &Array3::from_shape_fn((1, 3, 3), |(.., col)| [0u8, 30, 90][col]),
        north_up(10.0),
    );
    folder.labels("ramp.tif --resolution 15 --table t.csv");
    let table = read_table(&folder.at("t.csv"));
    assert_eq!([&table["min_ramp"], &table["max_ramp"]], [&[10.0], &[70.0]]);
}

#[test]
fn a_patch_of_texture_in_a_flat_scene_sets_the_scale() {
    let folder = Folder::new();
    let mut pixels = Array3::<u8>::zeros((1, 1500, 1500));
    pixels.slice_mut(s![.., 700..716, 700..716]).assign(&scene(1).slice(s![.., ..16, ..16]));
    folder.write("flat.tif", &pixels);
    assert!(
        folder.json("segment flat.tif -o a.tif --step 4")["compactness"].as_f64().unwrap() > 0.5
    );
}

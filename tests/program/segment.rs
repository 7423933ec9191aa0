use std::sync::Arc;

use gdal::raster::{ColorEntry, ColorTable, PaletteInterpretation};

use swathflow::prelude::*;
use swathflow::raster::source::{self, SceneReader, Selection};

use crate::prelude::*;

#[test]
fn a_plan_and_an_operator_give_the_labels_of_the_program() {
    use swathflow::slic::prelude::*;

    let folder = Folder::new();
    let image = Tile::whole(scene(3));
    folder.write("scene.tif", &scene(3));
    let usual = Parameters::default();
    let fine = Parameters { step: 6, min_size: Some(30), lab: true, ..usual };
    let tiled = Parameters { strategy: Strategy::Recompute, standardize: true, ..fine };
    let fine_options = "--step 6 --min-size 30 --lab";
    let tiled_options = &format!("{fine_options} --strategy recompute --standardize --tile 60");
    for (parameters, options) in [(usual, ""), (fine, fine_options), (tiled, tiled_options)] {
        let (expected, image) = (folder.labels(&format!("scene.tif {options}")), image.clone());
        let workers = timely::execute(timely::Config::process(3), move |worker| {
            let plan =
                Segmentation::plan(image.clone().into(), &parameters, Some(60), &worker.budget())?;
            let (grid, image) = (plan.tiles().clone(), image.clone());
            let sink = MemorySink::new(grid.size());
            plan.run(worker, Arc::new(sink.clone()))?;
            let streamed = worker.dataflow_to_end("segmenting", 0, move |scope, status| {
                let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
                tiles
                    .segment_image(&grid, 3, &parameters, status)
                    .collect_image(grid.size(), status)
            })?;
            assert_eq!(streamed.records.len(), usize::from(worker.index() == 0));
            assert!(streamed.records.iter().all(|labels| labels.iter().eq(&expected)));
            sink.image::<u32>(LABELS).map(|labels| labels.plane_view(0) == expected)
        });
        assert_eq!(workers.unwrap().join(), vec![Ok(Ok(true)); 3], "{options}");
    }
}

#[test]
fn congo_has_the_same_labels_for_any_tiles_workers_and_processes() {
    let Some(folder) = Folder::with_real_data() else { return };
    let expected = folder.labels(&format!("data/{CONGO} --tile 6400 -w 1"));
    for split in [
        "--tile 250 -w 2",
        "--tile 500 -w 4",
        "--tile 500 -n 2",
        "--tile 250 -n 2 -w 2",
        "--memory 300M -w 1",
    ] {
        assert!(folder.labels(&format!("data/{CONGO} {split}")) == expected, "{split}");
    }
    let congo = folder.open(&format!("data/{CONGO}"));
    let band = congo.rasterband(1).unwrap();
    let mask = band.open_mask_band().unwrap().read_band_as::<u8>().unwrap();
    assert!(expected.iter().zip(mask.data()).all(|(&label, &valid)| (label > 0) == (valid > 0)));
}

#[test]
fn congo_has_the_same_checkerboard_labels_for_any_workers_and_processes() {
    let Some(folder) = Folder::with_real_data() else { return };
    let labels = |split| folder.labels(&format!("data/{CONGO} --strategy checkerboard {split}"));
    let expected = labels("-w 1");
    for split in ["-w 2", "-w 4 --tile 490", "-n 2"] {
        assert!(labels(split) == expected, "{split}");
    }
}

#[test]
fn real_scenes_get_the_labels_of_the_plain_reference() {
    let Some(folder) = Folder::with_real_data() else { return };
    for (name, crop) in [
        (CONGO, "600,900,700,800"),
        ("optical/landsat8_parana_u16/LC08_224078_20200518_B432.tif", "0,1000,600,700"),
        ("optical/landsat8_9band_u16/LC08_016037_20170813_9band.tif", "0,0,250,250"),
    ] {
        let selection = Selection { crop: crop.parse().ok(), ..Selection::default() };
        let image = Arc::new(
            source::Scene::open(&[folder.at(&format!("data/{name}"))], &selection).unwrap(),
        );
        let whole = SceneReader::new(&image).read(Rect::whole(image.extent.size())).unwrap();
        let expected = Slic::for_image(&whole, 25).reference(&whole).unwrap();
        assert!(
            folder.labels(&format!("data/{name} --crop {crop} --tile 100 -w 3")) == expected,
            "{name}"
        );
    }
}

#[test]
fn processes_started_by_hand_give_the_same_labels_and_only_the_first_prints() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(3));
    folder.write_hosts(3);
    let parts = [2, 1, 0].map(|process| {
        folder.start(&format!(
            "segment scene.tif -o out.tif --step 8 --tile 40 -w 2 -n 3 -p {process} -h hosts"
        ))
    });
    assert_eq!(parts.map(|part| succeeded(part).lines().count()), [0, 0, 1]);
    assert_eq!(folder.read::<u32>("out.tif"), folder.labels("scene.tif --step 8 -w 1"));
}

#[test]
fn the_sample_type_the_scale_and_the_layout_change_no_label() {
    let folder = Folder::new();
    let pixels = scene(5);
    folder.write("u8.tif", &pixels);
    folder.write_with(
        "u16.tif",
        &pixels.mapv(|value| u16::from(value) * 257),
        "TILED=YES BLOCKXSIZE=32 BLOCKYSIZE=48",
    );
    folder.write_with(
        "i16.tif",
        &pixels.mapv(|value| i16::from(value) * 3 - 9000),
        "INTERLEAVE=BAND",
    );
    folder.write_with(
        "i32.tif",
        &pixels.mapv(|value| i32::from(value) + 2_000_000_000),
        "COMPRESS=LZW",
    );
    folder.write("f32.tif", &pixels.mapv(|value| f32::from(value) / 255.0));
    folder.write("f64.tif", &pixels.mapv(|value| f64::from(value) * 1e-12));
    let expected = folder.labels("u8.tif");
    for name in ["u16", "i16", "i32", "f32", "f64"] {
        assert!(folder.labels(&format!("{name}.tif")) == expected, "{name}");
    }
}

#[test]
fn whatever_marks_no_data_changes_no_label() {
    let folder = Folder::new();
    let valid = Array2::from_shape_fn((150, 210), |(row, col)| {
        row + col > 90 && (row * 7 + col * 3) % 101 > 0
    });
    let filled = |fill: f32| {
        Array3::from_shape_fn((3, 150, 210), {
            let pixels = scene(3);
            let valid = &valid;
            move |at| if valid[(at.1, at.2)] { pixels[at].into() } else { fill }
        })
    };
    folder.write("nan.tif", &filled(f32::NAN));
    let expected = folder.labels("nan.tif");
    assert_eq!(expected.mapv(|label| label > 0), valid);
    for fill in [-9999.9, f32::MIN, 1e6] {
        set_no_data(folder.write("tagged.tif", &filled(fill)), fill.into());
        assert!(folder.labels("tagged.tif") == expected, "{fill}");
    }
    let alpha = valid.mapv(|valid| 255 * u8::from(valid)).insert_axis(Axis(0));
    folder.write_with(
        "alpha.tif",
        &concatenate![Axis(0), scene(3), alpha],
        "PHOTOMETRIC=RGB ALPHA=YES",
    );
    assert!(folder.labels("alpha.tif") == expected);
}

#[test]
fn a_palette_is_segmented_by_its_colours() {
    let folder = Folder::new();
    let indices = scene(1);
    let colour = |index: u8| [index.wrapping_mul(37), index, 255 - index];
    let mut table = ColorTable::new(PaletteInterpretation::Rgba);
    for index in 0..=255 {
        let [red, green, blue] = colour(index).map(i16::from);
        table.set_color_entry(index.into(), &ColorEntry::rgba(red, green, blue, 255));
    }
    folder
        .write_with("palette.tif", &indices, "PHOTOMETRIC=PALETTE")
        .rasterband(1)
        .unwrap()
        .set_color_table(&table);
    folder.write(
        "rgb.tif",
        &Array3::from_shape_fn((3, 150, 210), |(band, row, col)| {
            colour(indices[[0, row, col]])[band]
        }),
    );
    assert!(folder.labels("palette.tif") == folder.labels("rgb.tif"));
}

#[test]
fn a_crop_equals_the_cut_image() {
    let folder = Folder::new();
    folder.write_with("whole.tif", &scene(3), "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64");
    folder.write("part.tif", &scene(3).slice(s![.., 13..140, 71..200]));
    assert!(folder.labels("whole.tif --crop 13,71,127,129") == folder.labels("part.tif"));
}

#[test]
fn a_scene_of_40000_pixels_a_side_is_planned_within_a_gibibyte() {
    let Some(folder) = Folder::with_real_data() else { return };
    let band = vrt_band("Byte", &format!("data/{CONGO}"), true);
    folder.put("large.vrt", vrt((40_000, 40_000), &band.repeat(3)));
    let line =
        "segment large.vrt -o l.tif --table t.csv --polygons p.gpkg --memory 1G -w 2 --dry-run";
    assert!(folder.json(line)["memory_planned"].as_u64() <= Some(1 << 30));
}

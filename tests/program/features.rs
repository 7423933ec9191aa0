use crate::prelude::*;
use crate::products::{check_polygons, group, mean};

#[test]
fn shapes_and_adjacency_are_in_map_units() {
    let folder = Folder::new();
    let labels = array![[[1u8, 1, 1, 1, 0], [5, 5, 9, 9, 9], [5, 5, 9, 0, 9], [0, 0, 9, 9, 9]]];
    folder.write_utm("labels.tif", &labels, [100.0, 10.0, 0.0, 900.0, 0.0, -20.0]);
    folder.run("features labels.tif -o f.csv --adjacency a.csv");
    let table = read_table(&folder.at("f.csv"));
    for (column, expected) in [
        ("label", [1.0, 5.0, 9.0]),
        ("pixels", [4.0, 4.0, 8.0]),
        ("area", [800.0, 800.0, 1600.0]),
        ("perimeter", [120.0, 120.0, 240.0]),
        ("elongation", [2.0, 2.0, 2.0]),
        ("centroid_x", [120.0, 110.0, 135.0]),
        ("centroid_y", [890.0, 860.0, 850.0]),
    ] {
        assert_close(&table[column], &expected, 1e-12);
    }
    assert_eq!(folder.text("a.csv"), "label,neighbour,length\n1,5,20.0\n1,9,20.0\n5,9,40.0\n");

    // A degree of longitude and of latitude at 60 degrees north, on WGS 84.
    let grid = [10.0, 0.001, 0.0, 60.0005, 0.0, -0.001];
    place(folder.write("degrees.tif", &array![[[1u8]]]), grid, 4326);
    folder.run("features degrees.tif -o d.csv");
    assert_close(&read_table(&folder.at("d.csv"))["area"], &[55.800 * 111.412], 1e-4);
}

#[test]
fn labels_that_are_scattered_get_one_row_and_one_valid_multipolygon_each() {
    let folder = Folder::new();
    // Three classes of noise, full of holes and of parts that meet at corners, and one far label.
    let mut labels = scene(1).mapv(|value| u32::from(value % 4) * 1000);
    labels[[0, 149, 0]] = u32::MAX;
    let labels = concatenate(Axis(1), &[labels.view(); 3]).unwrap();
    place(
        folder.write_with("labels.tif", &labels, "TILED=YES BLOCKXSIZE=32 BLOCKYSIZE=32"),
        north_up(1.0),
        UTM,
    );
    let labels = labels.index_axis_move(Axis(0), 0).as_standard_layout().into_owned();
    for name in ["f.gpkg", "f.fgb"] {
        folder.run(&format!("features labels.tif -o {name} -n 2 -w 2"));
        assert_eq!(check_polygons(&folder, name, &labels, north_up(1.0)), 4);
    }
    folder.run("features labels.tif -o f.csv -w 3");
    assert_eq!(read_table(&folder.at("f.csv"))["label"], [1000.0, 2000.0, 3000.0, u32::MAX.into()]);
}

#[test]
fn each_band_has_its_own_no_data_and_the_columns_of_the_table() {
    let folder = Folder::new();
    folder.write("scene.tif", &scene(2));
    let labels = folder.labels("scene.tif --table t.csv");
    let mut holed = scene(2).mapv(f32::from);
    holed.slice_mut(s![0, ..70, ..]).fill(f32::NAN);
    folder.write("holed.tif", &holed);
    folder.run("features labels.tif holed.tif -o f.csv");
    let (table, features) = (read_table(&folder.at("t.csv")), read_table(&folder.at("f.csv")));
    let columns = ["pixels", "mean_2", "std_2", "min_2", "max_2"];
    assert!(columns.iter().all(|&column| table[column] == features[column]));
    let groups = group(&labels, holed.index_axis(Axis(0), 0).iter().map(|&value| value.into()));
    let expected: Vec<_> = groups
        .into_values()
        .map(|values| mean(&Vec::from_iter(values.into_iter().filter(|value| value.is_finite()))))
        .collect();
    assert!(expected[0].is_nan());
    assert_close(&features["mean_1"], &expected, 0.0);
}

#[test]
fn a_velocity_map_in_another_crs_gives_subsidence_for_each_segment() {
    let folder = Folder::new();
    let blocks =
        Array2::from_shape_fn((200, 200), |(row, col)| (1 + row / 100 * 2 + col / 100) as u16);
    folder.write_utm("labels.tif", &blocks, [499_000.0, 10.0, 0.0, 1000.0, 0.0, -10.0]);
    // The labels straddle 15 degrees east and the equator. The ground sinks in the north-east.
    let velocity =
        Array3::from_shape_fn(
            (1, 40, 40),
            |(_, row, col)| if row < 20 && col >= 20 { -0.25f32 } else { 0.0 },
        );
    let grid = [14.98, 0.001, 0.0, 0.02, 0.0, -0.001];
    place(folder.write("velocity.tif", &velocity), grid, 4326);
    folder.run("features labels.tif velocity.tif -o f.csv");
    assert_eq!(read_table(&folder.at("f.csv"))["mean_velocity"], [0.0, -0.25, 0.0, 0.0]);
}

#[test]
fn indices_use_physical_values_wherever_the_offset_is_given() {
    let folder = Folder::new();
    folder.write("labels.tif", &Array3::<u8>::ones((1, 1, 2)));
    let images = "S2.SAFE/GRANULE/L2A/IMG_DATA/R10m";
    let write = |prefix: &str, mark: &dyn Fn(Dataset)| {
        for (band, values) in [("B08", [4000u16, 2000]), ("B04", [2000, 2000])] {
            mark(folder.write(&format!("{prefix}_{band}.tif"), &array![[[values[0], values[1]]]]));
        }
        format!(
            "features labels.tif {prefix}_B04.tif {prefix}_B08.tif -o f.csv --overwrite --index ndvi=B08,B04"
        )
    };
    let check = |command: String| {
        folder.run(&command);
        let table = read_table(&folder.at("f.csv"));
        let undated =
            |column: &str| table.iter().find(|(it, _)| it.starts_with(column)).unwrap().1[0];
        let found = ["mean_ndvi", "max_ndvi", "ndvi", "mean_B08"].map(undated);
        assert_close(&found, &[0.25, 0.5, 1.0 / 3.0, 3000.0], 1e-12);
    };
    check(write("scaled", &|dataset| {
        let mut band = dataset.rasterband(1).unwrap();
        band.set_scale(1e-4).and_then(|()| band.set_offset(-0.1)).unwrap();
    }));
    check(write("tagged", &|mut dataset| {
        dataset.set_metadata_item("BOA_ADD_OFFSET", "-1000", "").unwrap()
    }));

    let in_safe = write(&format!("{images}/T33UUP_20230601T100031"), &drop);
    folder.refuses(&in_safe, &["offset", "--add-offset"]);
    check(format!("{in_safe} --add-offset -1000"));
    let offset = |id| if [3, 7].contains(&id) { -1000 } else { 0 };
    let element = |id| format!(r#"<BOA_ADD_OFFSET band_id="{id}">{}</BOA_ADD_OFFSET>"#, offset(id));
    let offsets = String::from_iter((0..13).map(element));
    folder.put("S2.SAFE/MTD_MSIL2A.xml", format!(r#"<a><BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>{offsets}</a>"#));
    check(in_safe.clone());
    std::os::unix::fs::symlink(images, folder.at("linked")).unwrap();
    check(in_safe.replace(images, "linked"));
    let file = |band| format!("{images}/T33UUP_20230601T100031_{band}.tif");
    let bands = ["B04", "B08"].map(|band| vrt_band("UInt16", &file(band), false));
    folder.put("stack.vrt", vrt((1, 2), &bands.concat()));
    check("features labels.tif stack.vrt -o f.csv --overwrite --index ndvi=2,B04".to_owned());
    folder.write("T33UUP_20230601T100031_B02.tif", &array![[[0u16, 1500]]]);
    folder.run("features labels.tif T33UUP_20230601T100031_B02.tif -o collar.csv");
    assert_eq!(read_table(&folder.at("collar.csv"))["mean_B02_20230601"], [1500.0]);

    let factors = |band| {
        format!("REFLECTANCE_MULT_BAND_{band} = 2.0e-05\nREFLECTANCE_ADD_BAND_{band} = -0.02\n")
    };
    folder.put("LC08_L2SP_MTL.txt", &(factors("08") + &factors("04")));
    check(write("LC08_L2SP_SR", &drop));
}

#[test]
fn a_band_s_name_stays_text_in_the_table() {
    let folder = Folder::new();
    let dataset = folder.write("scene.tif", &scene(2));
    dataset.rasterbands().for_each(|band| band.unwrap().set_description("=a,\"b\"").unwrap());
    drop(dataset);
    folder.labels("scene.tif --table t.csv --polygons p.gpkg");
    let table = read_table(&folder.at("t.csv"));
    assert_eq!(table.keys().filter(|name| name.starts_with("mean_scene_=a,\"b\"_")).count(), 2);
}

//! `paint`.

use crate::prelude::*;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write_utm("labels.tif", &array![[1u16, 2, 0], [300, 300, 1]], north_up(10.0));
    folder
}

fn painted(folder: &Folder, table: impl AsRef<[u8]>) -> Vec<f64> {
    folder.put("table.csv", table);
    folder.run("paint labels.tif table.csv --column class -o map.tif --overwrite");
    let nodata = folder.open("map.tif").rasterband(1).unwrap().no_data_value();
    folder
        .read::<f64>("map.tif")
        .iter()
        .map(|&it| if Some(it) == nodata { f64::NAN } else { it })
        .collect()
}

#[test]
fn a_table_gives_one_map_however_it_was_saved() {
    let (folder, none) = (folder(), f64::NAN);
    let utf16 = "\u{feff}label\tclass\r\n1\t0\r\n2\t7\r\n300\t\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for table in [
        b"label,class\n1,0\n2,7\n300,\n".to_vec(),
        b",label,class\n0,300.0,NaN\n1,2.0,7.0\n2,1.0,0.0\n".to_vec(),
        "\u{feff}Label;Class\r\n1;0,0\r\n2;7,0\r\n300;#N/A\r\n;\r\n".into(),
        b"\"\",\"label\",\"class\"\n\"1\",1,0\n\"2\",2,7\n\"3\",300,NA\n".to_vec(),
        utf16.collect(),
    ] {
        assert_close(&painted(&folder, table), &[0.0, 7.0, none, none, none, 0.0], 0.0);
    }
    assert_eq!(folder.grid("map.tif"), north_up(10.0));
    let reals = painted(&folder, "label,class\n1,-0.5\n2,1e6\n300,0\n");
    assert_close(&reals, &[-0.5, 1e6, none, 0.0, 0.0, -0.5], 0.0);
}

#[test]
fn names_of_classes_get_numbers_colours_and_a_legend() {
    let folder = folder();
    let map = painted(&folder, "label,class\n1,water\n2,\"forêt, dense\"\n300,water\n");
    assert_close(&map, &[2.0, 1.0, f64::NAN, 2.0, 2.0, 2.0], 0.0);
    assert_eq!(folder.tag("map.tif", "CLASS_1").unwrap(), "forêt, dense");
    assert!(folder.open("map.tif").rasterband(1).unwrap().color_table().is_some());
}

#[test]
fn a_table_that_is_unclear_is_refused_and_one_that_is_short_is_named() {
    let folder = folder();
    let line = "paint labels.tif table.csv --column class -o map.tif";
    for (table, words) in [
        ("label,kind\n1,2\n", ["no column `class`", "kind"]),
        ("label,class\n1,2\n1,3\n", ["two values", "label 1"]),
        ("label,class\n1.5,2\n", ["1.5", "whole numbers"]),
        ("label,class\n1,0.5\n2,#DIV/0!\n300,2\n", ["#DIV/0!", "row 2"]),
        ("label,class\n1,2\n2\n", ["row 2", "cut short"]),
    ] {
        folder.put("table.csv", table);
        folder.refuses(line, &words);
    }
    folder.put("table.csv", "label,class\n1,2\n2,3\n");
    assert!(folder.warnings(line).contains("2 pixels"));
}

//! `--format ENVI`: the same pixels and tags as the GeoTIFFs, for other programs and for our next command.

use gdal::spatial_ref::SpatialRef;

use crate::prelude::*;

/// Checks that `envi` has each GeoTIFF of `tiff` with the same bits, no-data value and tags.
#[track_caller]
fn assert_same(folder: &Folder, tiff: &str, envi: &str) {
    assert!(!folder.rasters_in(tiff).is_empty() && folder.rasters_in(envi).is_empty());
    for (name, bits) in folder.bits(tiff) {
        let one = format!("{tiff}/{name}");
        let other = format!("{envi}/{name}").replace(".tif", ".img");
        assert!(folder.read_complex(&other).mapv(bytemuck::cast::<_, [u32; 2]>) == bits, "{other}");
        let described = |name: &str| {
            let file = folder.open(name);
            let mut tags = file.metadata_domain("").unwrap();
            tags.retain(|tag| {
                !tag.starts_with("SWATHFLOW_PARAMETERS") && !tag.starts_with("Band_")
            });
            tags.sort();
            (tags, file.rasterband(1).unwrap().no_data_value().map(|value| value.to_string()))
        };
        assert_eq!(described(&one), described(&other));
    }
}

#[test]
fn a_chain_of_commands_gives_the_same_through_either_format() {
    let folder = Folder::new();
    for (out, format) in [("tiff", "GTiff"), ("envi", "ENVI")] {
        for line in [
            "simulate stack -o @/stack --size 70x150 --dates 4",
            "link @/stack -o @/link",
            "interfere @/link -o @/pairs",
            "unwrap @/pairs -o @/unwrapped",
            "invert @/unwrapped -o @/series",
            "displacement @/stack -o @/whole",
            "displacement @/stack -o @/kept --keep",
        ] {
            folder.run(&format!("{} --format {format}", line.replace('@', out)));
        }
        folder.run(&format!("export {out}/whole --to mintpy -o {out}/mintpy"));
    }
    for part in
        "stack link pairs unwrapped series whole whole/timeseries kept kept/unwrap".split(' ')
    {
        assert_same(&folder, &format!("tiff/{part}"), &format!("envi/{part}"));
    }
    for name in ["200101-200113.unw", "200101-200113.unw.rsc", "swathflow.cfg"] {
        let bytes = |format| folder.bytes(&format!("{format}/mintpy/{name}"));
        assert!(bytes("tiff") == bytes("envi"));
    }

    let slc = folder.read_complex("tiff/link/20200113.slc.tif");
    let raw = folder.bytes("envi/link/20200113.slc.img");
    assert!(raw == bytemuck::cast_slice::<_, u8>(slc.as_slice().unwrap()));
    let header = folder.text("envi/link/20200113.slc.hdr");
    for line in [
        "interleave = bsq",
        "swathflow date = 20200113",
        "swathflow wavelength metres = 0.05546576",
    ] {
        assert!(header.contains(line) && !header.contains(".swathflow"), "{header}");
    }
}

#[test]
fn the_data_and_the_header_alone_keep_the_tags() {
    let folder = Folder::new();
    let samples = Folder::with_stack("140x150", 2).read_stack("stack");
    for (date, slc) in ["20200101", "20200113"].into_iter().zip(samples.outer_iter()) {
        folder.write_envi(&format!("stack/{date}.slc"), slc, "");
    }
    folder.run("coregister stack -o aligned --wavelength 0.0554 --format ENVI");
    let found = || {
        let refusal = folder.start("link aligned -o out").wait_with_output().unwrap().stderr;
        (String::from_utf8(refusal).unwrap(), folder.run("info aligned"))
    };
    let before = found();
    assert!(before.0.contains("--flatten") && before.1.contains("0.0554"), "{before:?}");
    for name in folder.listing().keys().filter(|name| name.ends_with(".aux.xml")) {
        folder.remove(name);
    }
    assert_eq!(found(), before);
}

#[test]
fn a_folder_is_brought_up_to_date_and_changes_format_only_when_asked() {
    let folder = Folder::with_stack("20x30", 3);
    let action = || folder.json("shp stack -o out --format envi")["action"].clone();
    let files = || folder.paths_in("out/");
    assert_eq!([action(), action()], ["write", "up_to_date"]);
    folder.remove("out/shp_count.hdr");
    assert_eq!(action(), "write");
    let expected = ["manifest.json", "shp_count.hdr", "shp_count.img", "shp_count.img.aux.xml"];
    assert_eq!(files(), expected.map(|name| format!("out/{name}")));
    folder.refuses("shp stack -o out", &["--format ENVI", "--overwrite"]);
    folder.run("shp stack -o out --overwrite");
    assert_eq!(files(), ["out/manifest.json", "out/shp_count.tif"]);
}

#[test]
fn files_keep_their_place_on_the_ground_or_are_refused() {
    let folder = Folder::new();
    let grid = [500_000.25, 10.0, 0.0, 5_000_000.5, 0.0, -20.0];
    folder.write_utm("scene.tif", &scene(3), grid);
    folder.run("segment scene.tif -o labels.tif --mean mean.tif");
    folder.run("segment scene.tif -o labels.img --mean mean.img --format ENVI");
    assert_eq!(folder.read::<u32>("labels.img"), folder.read::<u32>("labels.tif"));
    let (tiff, envi) = (folder.open("mean.tif"), folder.open("mean.img"));
    let last_band = |file: &Dataset| file.rasterband(3).unwrap().read_band_as::<f32>().unwrap();
    assert_eq!(last_band(&tiff).data(), last_band(&envi).data());
    assert_eq!(envi.metadata_item("INTERLEAVE", "IMAGE_STRUCTURE").unwrap(), "BAND");
    assert_eq!(envi.geo_transform().unwrap(), grid);
    assert_eq!(envi.spatial_ref().unwrap(), SpatialRef::from_epsg(32633).unwrap());

    let point = |at: f64| gcp(at, at * at, [at, -at, 7.0]);
    let points = Vec::from_iter((0..6).map(f64::from).map(point));
    folder
        .write("points.tif", &scene(1))
        .set_gcps(points, &SpatialRef::from_epsg(4326).unwrap())
        .unwrap();
    folder.run("segment points.tif -o labels.img --format ENVI --overwrite");
    let labels = folder.open("labels.img");
    assert_eq!((labels.gcps().len(), labels.gcps()[5].z()), (6, 7.0));
    assert!(labels.geo_transform().is_err());

    folder.write_utm("sheared.tif", &scene(1), [0.0, 10.0, 3.0, 0.0, 0.0, -10.0]);
    for (line, word) in [
        ("segment sheared.tif -o new.img --format ENVI", "sheared grid"),
        ("segment scene.tif -o new.img", "--format ENVI"),
        ("segment scene.tif -o new.tif --format ENVI", ".img"),
        ("segment scene.tif -o new.img --format ENVI --co COMPRESS=LZW", "--co"),
        ("features labels.tif scene.tif -o new.csv --format ENVI", "no raster"),
    ] {
        folder.rejects_usage(line, &[word]);
    }
    folder.put("new.hdr", "someone else's");
    folder.refuses("segment scene.tif -o new.img --format ENVI", &["new.hdr", "--overwrite"]);
}

//! The console's viewer: that its pictures and figures are those of the files.

use std::io::Cursor;

use super::*;

type Colour = [u8; 4];

impl Console {
    /// Returns a tile, and whether it is a draft.
    fn tile(&self, query: &str) -> (Array2<Colour>, bool) {
        let (status, headers, png) = self.ask(&format!("GET tile?{query}"), "");
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&png));
        let mut pixels = vec![[0; 4]; 256 * 256];
        let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
        reader.next_frame(pixels.as_flattened_mut()).unwrap();
        (Array2::from_shape_vec((256, 256), pixels).unwrap(), headers.contains("swathflow-draft"))
    }

    fn value(&self, path: &str, (row, col): (usize, usize)) -> Value {
        self.json(&format!("GET pixel?path={path}&row={row}&col={col}"), "")["value"].clone()
    }
}

#[test]
fn in_chromium_pixels_are_found_by_colour_compared_and_downloaded() {
    let folder = with_served();
    folder.run("simulate stack -o served/stack --size 96x128 --dates 12");
    let mut marks = Array3::<u8>::from_elem((3, 600, 600), 100);
    marks.slice_mut(s![.., 255, 255]).assign(&array![255, 0, 0]);
    marks.slice_mut(s![.., 256, 256]).assign(&array![0, 0, 255]);
    folder.write("served/marks.tif", &marks);
    let heights = Array2::<f32>::from_elem((50, 50), 2245.0);
    set_tag(folder.write_utm("served/height.tif", &heights, north_up(10.0)), "UNITS", "m");
    let Some(table) = Console::start(&folder, "served").browse(&folder, "view.js") else { return };

    let lines = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!(
        (lines[0].join(","), lines.len()),
        ("row,col,date,displacement,fitted,unit".to_owned(), 25)
    );
    let pixel = |line: &[&str]| [line[0], line[1]].map(|it| it.parse::<usize>().unwrap());
    for line in &lines[1..] {
        let own = folder
            .read::<f32>(&format!("served/motion/timeseries/{}.tif", line[2].replace('-', "")));
        let expected = own[pixel(line)] - own[pixel(&lines[24])];
        assert!((line[3].parse::<f32>().unwrap() - expected).abs() < 1e-7, "{line:?}");
    }
}

#[test]
fn from_afar_a_raster_without_overviews_shows_its_own_pixels_and_borders() {
    let folder = with_served();
    let labels = Array2::from_shape_fn((8192, 8192), |(row, col)| 1 + u32::from(row + col > 9000));
    folder.write_with("served/labels.tif", &labels, "TILED=YES COMPRESS=ZSTD ZSTD_LEVEL=1");
    let console = Console::start(&folder, "served");
    let (borders, is_draft) = console.tile("path=labels.tif&style=borders&level=5&seconds=0");
    assert!(is_draft && borders.iter().all(|colour| colour[3] == 0));
    let (draft, is_draft) = console.tile("path=labels.tif&style=labels&level=5&seconds=0");
    assert!(
        is_draft
            && draft.iter().all(|colour| colour[3] == 255)
            && draft[(0, 0)] != draft[(255, 255)]
    );

    let shown = labels.slice(s![16..;32, 16..;32]);
    let (whole, is_draft) = console.tile("path=labels.tif&style=labels&level=5");
    assert!(
        !is_draft
            && Zip::from(&whole)
                .and(shown)
                .all(|it, &label| (*it == whole[(0, 0)]) == (label == 1))
    );
    let (borders, _) = console.tile("path=labels.tif&style=borders&level=5");
    let drawn = Vec::from_iter(
        borders.indexed_iter().filter(|it| it.1[3] > 0).map(|((row, col), _)| row + col),
    );
    assert!(drawn.len() > 200 && drawn.iter().all(|&sum| sum == 280), "{drawn:?}");
}

#[test]
fn a_replaced_raster_is_not_shown_by_its_old_overviews() {
    let folder = with_served();
    let console = Console::start(&folder, "served");
    let write =
        |name: &str, value: u8| drop(folder.write(name, &Array2::from_elem((600, 600), value)));
    let corner = || console.tile("path=a.tif&level=2&low=0&high=255").0[(0, 0)];
    write("served/a.tif", 0);
    let add_overviews =
        || folder.open("served/a.tif").build_overviews("NEAREST", &[2, 4], &[]).unwrap();
    add_overviews();
    let dark = corner();
    write("bright.tif", 255);
    console.json("PUT file?path=a.tif&replace=true", folder.bytes("bright.tif"));
    assert!(corner() != dark && folder.has("served/a.tif.ovr.old1"));

    // From a shell, the overviews stay, and are older than the raster.
    add_overviews();
    let overviews = File::options().write(true).open(folder.at("served/a.tif.ovr")).unwrap();
    overviews.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    write("dark.tif", 0);
    folder.rename("dark.tif", "served/a.tif");
    assert_eq!(corner(), dark);
    console.json("DELETE file?path=a.tif", "");
    assert!(!folder.has("served/a.tif.ovr"));
}

#[test]
fn ground_that_moves_away_is_red_in_metres_and_in_radians() {
    let folder = with_served();
    let console = Console::start(&folder, "served");
    for (units, away) in [("m/yr", -1.0f32), ("radians/yr", 1.0)] {
        let mut raster = folder.write("served/velocity.tif", &array![[away, -away]]);
        raster.set_metadata_item("SIGN", "as our results state it", "").unwrap();
        set_tag(raster, "UNITS", units);
        let [red, _, blue, _] = console.tile("path=velocity.tif").0[(0, 0)];
        assert!(red > 150 && blue < 60, "{units}");
    }
}

#[test]
fn signed_bytes_and_colour_tables_are_read_as_such() {
    let folder = with_served();
    set_no_data(
        folder.write_with("served/signed.tif", &array![[251u8, 128]], "PIXELTYPE=SIGNEDBYTE"),
        -128.0,
    );
    let mut table = gdal::raster::ColorTable::default();
    table.set_color_entry(1, &gdal::raster::ColorEntry::rgba(10, 200, 30, 255));
    folder
        .write("served/classes.tif", &array![[1u8, 0]])
        .rasterband(1)
        .unwrap()
        .set_color_table(&table);
    let console = Console::start(&folder, "served");
    assert_eq!([0, 1].map(|col| console.value("signed.tif", (0, col))), [json!(-5.0), Value::Null]);
    assert_eq!(console.json("GET raster?path=signed.tif", "")["type"], "Int8");
    assert_eq!(console.tile("path=classes.tif").0[(0, 0)], [10, 200, 30, 255]);
}

#[test]
fn gammas_and_roi_pacs_files_of_sydney_show_the_same_phase_and_gaps() {
    let Some(folder) = Folder::with_real_data() else { return };
    let console = Console::start(&folder, "data/radar/sydney_envisat");
    let names = ["gamma/20060619-20061002_utm.unw", "roipac/geo_060619-061002.unw"];
    let [gamma, roi_pac] =
        names.map(|name| console.tile(&format!("path={name}&style=rising&low=-5&high=5")).0);
    let gaps = roi_pac.slice(s![..72, ..47]).iter().filter(|colour| colour[3] == 0).count();
    assert!(gamma == roi_pac && (1..500).contains(&gaps), "{gaps}");
    assert!(
        console
            .value("gamma/20060619_utm.dem", (30, 20))
            .as_f64()
            .is_some_and(|it| (50.0..900.0).contains(&it))
    );
}

#[test]
fn a_product_in_hdf5_is_read_once_for_a_view_from_afar() {
    let folder = with_served();
    let Some(()) = Samples::new("600x1100", 2).hdf5(&folder, "opera", "served/a.h5", None) else {
        return;
    };
    let console = Console::start(&folder, "served");
    let near = console.tile("path=a.h5").0;
    let before = console.bytes_read();
    let far = console.tile("path=a.h5&level=3").0;
    assert!(console.bytes_read() - before < 4 * folder.bytes("served/a.h5").len() as u64);
    assert_eq!(far[(3, 2)], near[(28, 19)]);

    // Each chunk of the real one has whole rows.
    let Some(real) = Folder::with_real_data() else { return };
    let name = "OPERA_L2_CSLC-S1_T087-185683-IW2_20221228T161651Z_20240504T181714Z_S1A_VV_v1.1.h5";
    folder.put("served/real.h5", real.bytes(&format!("data/formats/{name}")));
    let before = console.bytes_read();
    console.tile("path=real.h5&level=4");
    assert!(console.bytes_read() - before < 3 * folder.bytes("served/real.h5").len() as u64);
}

#[test]
fn a_series_has_the_function_that_was_fitted_and_a_profile_its_distances() {
    let folder = Folder::with_stack("48x64", 16);
    folder.run("displacement stack -o motion");
    folder.run("fit motion -o served/terms --step 20200401 --series");
    let ramp = Array2::from_shape_fn((40, 50), |(row, col)| (row + col) as f32);
    folder.write_utm("served/ramp.tif", &ramp, north_up(10.0));
    let console = Console::start(&folder, "served");
    folder.write("served/terms/timeseries/20210101.tif", &Array2::<f32>::ones((60, 70)));
    let series = console.json("GET series?path=terms/velocity.tif&pixels=24,32", "");
    assert_eq!(series["times"].as_array().unwrap().len(), 16, "a date on another grid is left out");
    assert_eq!(series["model"], "line, step 20200401");
    let fitted: Vec<f64> = serde_json::from_value(series["curves"][0]["fitted"].clone()).unwrap();
    let [velocity, step] = ["velocity", "step_20200401"]
        .map(|it| folder.read::<f64>(&format!("served/terms/{it}.tif"))[(24, 32)]);
    let rise = velocity * 12.0 / 365.25;
    assert_close(&[fitted[1] - fitted[0], fitted[8] - fitted[7]], &[rise, rise + step], 1e-6);

    let profile = console.json("GET profile?path=ramp.tif&pixels=0,0;30,40", "");
    assert_eq!((&profile["values"][20], &profile["unit"]), (&json!(35.0), &json!("m")));
    assert!((profile["distances"][40].as_f64().unwrap() - 500.0).abs() < 5.0, "{profile}");
    console.refuses("GET profile?path=ramp.tif&pixels=0,0;40,0", "", 400, "outside");
}

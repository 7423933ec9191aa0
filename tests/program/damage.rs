//! Inputs that are damaged, that cannot be read in full, or that change during the run.

use std::os::unix::fs::FileExt;
use std::sync::Once;

use crate::prelude::*;
use crate::storage::relay::{reply, serve};

const EDGE: usize = 300;
/// Past what GDAL fetches to open a file.
const LATE: usize = 100_000;

fn texture() -> Array2<f32> {
    Array2::from_shape_fn((EDGE, EDGE), |(row, col)| (1 + (row * 7 + col * col) % 250) as f32)
}

/// Makes `scene.tif`, the same as the ENVI file `scene.img`, and `zones.tif`.
fn with_scene() -> Folder {
    let folder = Folder::new();
    folder.write_utm("scene.tif", &texture(), north_up(10.0));
    folder.write_utm("zones.tif", &Array2::<u8>::ones((EDGE, EDGE)), north_up(10.0));
    copy_as(&folder.open("scene.tif"), "ENVI", folder.at("scene.img"), "");
    folder
}

/// Serves `folder` over HTTP, and returns GDAL's name for it. `is_whole` is asked about each request for the
/// [`LATE`] bytes of a file, and any other answer ends before those.
fn over_http(folder: &Folder, is_whole: impl Fn(&Path) -> bool + Send + Sync + 'static) -> String {
    let root = folder.at("");
    let port = serve(on_loopback(), move |head, client| {
        let path = root.join(head.split(' ').nth(1).unwrap().trim_start_matches('/'));
        let mut client = client.into_inner();
        let Ok(bytes) = fs::read(&path) else { return reply(&mut client, "404 Not Found", b"") };
        let range = head.lines().find_map(|it| it.strip_prefix("Range: bytes=")?.split_once('-'));
        let range = range.map(|(first, last)| [first, last].map(|it| it.parse::<usize>().unwrap()));
        let ([first, last], all) = (range.unwrap_or([0, usize::MAX]), bytes.len());
        let (last, status) = (last.min(all - 1), if range.is_some() { 206 } else { 200 });
        write!(
            client,
            "HTTP/1.1 {status} OK\r\nConnection: close\r\nContent-Length: {}\r\nContent-Range: bytes {first}-{last}/{all}\r\nETag: {}\r\n\r\n",
            last + 1 - first,
            blake3::hash(&bytes)
        )?;
        match head.starts_with("HEAD") {
            true => Ok(()),
            false if last < LATE || is_whole(&path) => client.write_all(&bytes[first..=last]),
            false => client.write_all(&bytes[first..LATE.max(first)]),
        }
    });
    format!("/vsicurl/http://127.0.0.1:{port}")
}

/// Writes VRTs that lead to `scene.img` in `place`, and returns every name for its pixels.
fn ways_to(folder: &Folder, place: &str) -> Vec<String> {
    let grid = "<SRS>EPSG:32633</SRS><GeoTransform>500000,10,0,5000000,0,-10</GeoTransform>";
    let write = |name: &str, class: &str, contents: String| {
        let size = format!(r#"rasterXSize="{EDGE}" rasterYSize="{EDGE}""#);
        folder.put(name, format!("<VRTDataset {size} {class}>{grid}{contents}</VRTDataset>"));
    };
    let band = |class: &str, contents: String| {
        format!(r#"<VRTRasterBand dataType="Float32" band="1" {class}>{contents}</VRTRasterBand>"#)
    };
    let relative =
        |name: &str| format!(r#"<SourceFilename relativeToVRT="1">{name}</SourceFilename>"#);
    let showing = |source: String| band("", format!("<SimpleSource>{source}</SimpleSource>"));
    let image = format!("{place}/scene.img");
    write("plain.vrt", "", showing(format!("<SourceFilename>{image}</SourceFilename>")));
    write("nested.vrt", "", showing(relative("plain.vrt")));
    write("raw.vrt", "", band(r#"subClass="VRTRawRasterBand""#, relative("scene.img")));
    let (same, back) = ("500000,10,0,5000000,0,-10", "-50000,0.1,0,500000,0,-0.1");
    let transforms = ["Src", "Dst"].map(|side| {
        format!("<{side}GeoTransform>{same}</{side}GeoTransform><{side}InvGeoTransform>{back}</{side}InvGeoTransform>")
    });
    let warp = format!(
        r#"<GDALWarpOptions><SourceDataset>{image}</SourceDataset><Transformer><GenImgProjTransformer>{}</GenImgProjTransformer></Transformer><BandList><BandMapping src="1" dst="1"/></BandList></GDALWarpOptions>"#,
        transforms.concat()
    );
    let warped = band(r#"subClass="VRTWarpedRasterBand""#, String::new()) + &warp;
    write("warped.vrt", r#"subClass="VRTWarpedDataset""#, warped);
    let own = ["plain.vrt", "nested.vrt", "warped.vrt"].map(str::to_owned);
    [format!("{place}/raw.vrt"), format!("vrt://{image}"), image].into_iter().chain(own).collect()
}

fn mean_of(folder: &Folder, input: &str) -> f64 {
    folder.run(&format!("features zones.tif '{input}' -o table.csv --overwrite"));
    let table = read_table(&folder.at("table.csv"));
    table.iter().find(|(name, _)| name.starts_with("mean")).unwrap().1[0]
}

fn cut(path: PathBuf, lost: u64) {
    resize(path, |length| length - lost);
}

#[test]
fn half_an_answer_for_a_raw_file_ends_the_run_behind_any_vrt() {
    let folder = with_scene();
    let mean = mean_of(&folder, "scene.tif");
    for input in ways_to(&folder, &over_http(&folder, |_| true)) {
        assert_eq!(mean_of(&folder, &input), mean, "{input}");
    }
    for input in ways_to(&folder, &over_http(&folder, |_| false)) {
        folder
            .refuses(&format!("features zones.tif {input} -o new.csv"), &["scene.img", "stopped"]);
    }
}

#[test]
fn a_raw_file_that_is_cut_short_is_refused_behind_any_vrt() {
    let folder = with_scene();
    let inputs = ways_to(&folder, folder.at("").to_str().unwrap());
    cut(folder.at("scene.img"), 5000);
    for input in inputs {
        folder.refuses(&format!("segment {input} -o new.tif"), &["scene.img", "cut short"]);
    }
}

#[test]
fn an_input_that_changes_during_the_run_leaves_no_output() {
    let overwrite_keeping_its_time = |path: PathBuf| {
        let file = File::options().write(true).open(path).unwrap();
        let written = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(&[7; 8], 10_000).unwrap();
        file.set_modified(written).unwrap();
    };
    let changes: [fn(PathBuf); 3] =
        [overwrite_keeping_its_time, |path| cut(path, 5000), |path| fs::remove_file(path).unwrap()];
    for (change, victim) in
        changes.into_iter().zip(["local.img"; 3]).chain([(changes[0], "scene.img")])
    {
        let folder = with_scene();
        copy_as(&folder.open("scene.tif"), "ENVI", folder.at("local.img"), "");
        let (once, path) = (Once::new(), folder.at(victim));
        let server = over_http(&folder, move |_| {
            once.call_once(|| change(path.clone()));
            true
        });
        let line = format!("segment local.img {server}/scene.img -o new.tif");
        folder.fails(&line, &[victim, "changed while"]);
        assert!(!folder.has("new.tif") && !folder.has(".swathflow"));
    }
}

#[test]
fn a_program_whose_input_changes_delivers_nothing() {
    let folder = Folder::new();
    folder.put("in.txt", "first");
    let program = r#"["sh", "-c", "cat $0; echo more >> $0", "{input}"]"#;
    let step = format!(
        "[[step]]\nname = 'a'\ninputs = ['in.txt']\noutput = 'out.txt'\nprogram = {program}"
    );
    folder.put("flow.toml", &step);
    folder.fails("run flow.toml >log", &["in.txt", "changed while"]);
    assert!(!folder.has("out.txt"));
}

#[test]
fn a_netcdf_file_that_is_cut_short_is_refused() {
    let folder = with_scene();
    for format in ["NC", "NC2", "NC4"] {
        let options = format!("FORMAT={format}");
        // A process that another test starts meanwhile inherits HDF5's lock on the file being written.
        copy_as(&folder.open("scene.tif"), "netCDF", folder.at(&format!("{format}.nc")), &options);
        std::fs::copy(folder.at(&format!("{format}.nc")), folder.at("scene.nc")).unwrap();
        let subdataset = Dataset::open(format!("NETCDF:{}:Band1", folder.at("scene.nc").display()));
        copy_as(&subdataset.unwrap(), "VRT", folder.at("view.vrt"), "");
        let inputs = ["scene.nc", r#"NETCDF:"scene.nc":Band1"#, "view.vrt"];
        assert_eq!(inputs.map(|it| mean_of(&folder, it)), [mean_of(&folder, "scene.tif"); 3]);
        cut(folder.at("scene.nc"), 4);
        for input in inputs {
            folder.refuses(&format!("segment '{input}' -o new.tif"), &["scene.nc"]);
        }
        folder.remove("scene.nc");
    }
}

#[test]
fn half_an_answer_for_a_netcdf_file_ends_the_run() {
    let folder = with_scene();
    copy_as(&folder.open("scene.tif"), "netCDF", folder.at("scene.nc"), "");
    let whole = format!("{}/scene.nc", over_http(&folder, |_| true));
    if Dataset::open(&whole).is_err() {
        return skip("GDAL cannot read netCDF over HTTP on this host");
    }
    assert_eq!(mean_of(&folder, &whole), mean_of(&folder, "scene.tif"));
    let halved = format!("{}/scene.nc", over_http(&folder, |_| false));
    for input in [format!("NETCDF:\"{halved}\":Band1"), halved] {
        folder
            .refuses(&format!("features zones.tif '{input}' -o new.csv"), &["scene.nc", "stopped"]);
    }
}

#[test]
fn a_jpeg_tile_that_decodes_with_bytes_to_spare_is_refused() {
    let folder = Folder::new();
    let pixels = Array3::from_shape_fn((1, 256, 256), |(_, row, col)| (row * 7 + col * col) as u8);
    drop(folder.write_with("scene.tif", &pixels, "TILED=YES COMPRESS=JPEG"));
    let file = File::options().write(true).open(folder.at("scene.tif")).unwrap();
    // These bits are whole blocks without detail, so the image ends long before its data.
    let flat_blocks = [0x28, 0xa2, 0x8a].repeat(1000);
    file.write_all_at(&flat_blocks, file.metadata().unwrap().len() / 2).unwrap();
    folder.refuses("segment scene.tif -o new.tif", &["scene.tif", "Corrupt JPEG"]);
}

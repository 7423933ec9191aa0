//! Real annotations, and real pixels beside isce3's.

use swathflow::formats::sentinel1::Product;
use swathflow::kernels::tops::LIGHT_SPEED;

use super::*;

const DATA: &str = "data/sentinel1";

/// Each annotation that has no manifest, with its track.
const BARE: [(&str, &str, u32); 5] = [
    (
        "antimeridian/S1A_IW_SLC__1SDV_20210623T063223_20210623T063258_038463_0489E7_2250_iw2.xml",
        "iw2",
        66,
    ),
    (
        "node_crossing/S1A_IW_SLC__1SDV_20211104T112643_20211104T112711_040421_04CAB8_3304-iw1.xml",
        "iw1",
        99,
    ),
    (
        "node_crossing/S1A_IW_SLC__1SDV_20230109T171148_20230109T171218_046710_059965_97A3-002.xml",
        "iw2",
        88,
    ),
    (
        "s1a_s1b_pair/s1a-iw3-slc-vv-20190809t164050-20190809t164115-028495-033896-006.xml",
        "iw3",
        73,
    ),
    (
        "s1a_s1b_pair/s1b-iw3-slc-vv-20190803t164007-20190803t164032-017424-020c57-006.xml",
        "iw3",
        73,
    ),
];

/// Copies the annotations and the manifest of each real product into `N.SAFE`, and lists those.
fn copy_products(folder: &Folder) -> Vec<String> {
    let mut copies = Vec::new();
    for (file, swath, track) in BARE {
        let to = format!("{}.SAFE", copies.len());
        folder.put(
            &format!("{to}/annotation/s1a-{swath}-slc-vv-0.xml"),
            folder.bytes(&format!("{DATA}/s1_annotations/{file}")),
        );
        let manifest = format!(
            "<a><software name='IPF' version='3'/><relativeOrbitNumber>{track}</relativeOrbitNumber></a>"
        );
        folder.put(&format!("{to}/manifest.safe"), manifest);
        copies.push(to);
    }
    let homes = [
        "s1_morocco_pair",
        "s1_annotations/burst2safe_pair",
        "s1_annotations/hh",
        "s1_annotations/ipf391",
    ];
    let list = |path: PathBuf| {
        BTreeSet::from_iter(path.read_dir().unwrap().map(|entry| entry.unwrap().path()))
    };
    for product in homes
        .into_iter()
        .flat_map(|home| list(folder.at(&format!("{DATA}/{home}"))))
        .filter(|it| it.is_dir())
    {
        let to = format!("{}.SAFE", copies.len());
        for file in list(product.join("annotation"))
            .into_iter()
            .filter(|it| it.is_file())
            .chain([product.join("manifest.safe")])
        {
            folder.put(
                &format!("{to}/{}", file.strip_prefix(&product).unwrap().display()),
                fs::read(&file).unwrap(),
            );
        }
        copies.push(to);
    }
    copies
}

#[test]
fn geometry_meets_every_geolocation_grid() {
    let Some(folder) = Folder::with_real_data() else { return };
    let (mut counts, mut worst) = ([0; 2], [[0.0_f64; 2]; 2]);
    for name in copy_products(&folder) {
        let product = Product::open(&folder.at(&name), None).unwrap();
        // The grids of IPF 3.1 and earlier have heights up to 400 m from those that their places were found for.
        let is_old = product.span()[0].year() < 2020;
        for (swath, _) in product.swaths {
            let last = swath.bursts.last().unwrap().span()[0];
            for &(place, height, time, delay) in &swath.grid {
                let since = |start| time.duration_since(start).as_secs_f64();
                // In two of them, the last row has the places of one time and the stamps of another.
                if is_old && swath.bursts.len() > 1 && time > last && since(last) > 0.1 {
                    continue;
                }
                let burst = swath
                    .bursts
                    .iter()
                    .rfind(|it| since(it.start) > -0.1)
                    .unwrap_or(&swath.bursts[0]);
                let (sight, range) =
                    (|height| burst.radar.orbit.sight(place.at(height)), delay * LIGHT_SPEED / 2.0);
                let refit = |height: f64, _| {
                    height
                        + (sight(height).range - range) / sight(height).look.unit().dot(place.up())
                };
                let seen = sight(if is_old { (0..3).fold(height, refit) } else { height });
                let (errors, kind) =
                    ([seen.time - since(burst.start), seen.range - range], usize::from(is_old));
                counts[kind] += 1;
                worst[kind] = [0, 1].map(|at| worst[kind][at].max(errors[at].abs()));
            }
        }
    }
    println!("{counts:?} points, within {worst:?} s and m");
    assert_eq!(counts, [2394, 462]);
    assert!(worst.iter().all(|[seconds, metres]| *seconds < 3e-6 && *metres < 1e-3), "{worst:?}");
}

#[test]
fn burst_ids_follow_from_the_timing_where_none_is_stated() {
    let Some(folder) = Folder::with_real_data() else { return };
    let ids = |product: &str| folder.json(&format!("info {product}"))["bursts"].clone();
    let (stated, mut firsts) =
        (regex_lite::Regex::new("<burstId [^/]*/burstId>").unwrap(), Vec::new());
    for product in copy_products(&folder) {
        let annotated = ids(&product);
        for file in paths(&folder, &format!("{product}/"), ".xml") {
            folder.put(&file, &*stated.replace_all(&folder.text(&file), ""));
            assert!(!folder.text(&file).contains("burstId"));
        }
        assert_eq!(ids(&product), annotated, "{product}");
        firsts.push(annotated[0].as_str().unwrap().to_owned());
    }
    let expected = "t099_210698_iw1 t088_186879_iw2 t073_154887_iw3 t073_154887_iw3 t052_110431_iw1 t052_110431_iw1 \
                    t174_372326_iw3 t174_372326_iw3 t171_365915_iw1 t108_230132_iw2";
    assert_eq!(firsts[1..].join(" "), expected);
    let footprint = folder.json("info 0.SAFE")["footprint"].as_str().unwrap().to_owned();
    assert!(footprint.starts_with("178.") && footprint.contains(",-179."), "{footprint}");
}

#[test]
fn real_pixels_are_those_of_isce3() {
    /// Eastings and northings, and what `geocode_slc` of isce3 0.25.8 gives there over these hills, without corrections.
    const ISCE3: [([f64; 2], [f32; 2]); 12] = [
        ([478_667.5, 4_282_405.0], [88.1, -95.7]),
        ([479_487.5, 4_281_725.0], [62.3, -123.3]),
        ([480_907.5, 4_281_325.0], [20.3, 133.7]),
        ([481_542.5, 4_280_955.0], [-57.8, 109.4]),
        ([481_227.5, 4_280_565.0], [-0.6, -123.5]),
        ([481_607.5, 4_280_185.0], [-156.1, 85.4]),
        ([479_442.5, 4_279_795.0], [-52.6, -156.0]),
        ([478_887.5, 4_279_465.0], [-11.7, -163.6]),
        ([478_627.5, 4_279_145.0], [-144.6, 113.3]),
        ([480_787.5, 4_278_845.0], [101.5, 23.5]),
        ([480_172.5, 4_278_465.0], [-143.6, -31.7]),
        ([479_927.5, 4_276_835.0], [-94.0, -121.4]),
    ];
    let Some(folder) = Folder::with_real_data() else { return };
    let hills = Array2::from_shape_fn((1080, 900), |(row, col)| {
        let (row, col) = (row as f64, col as f64);
        (400.0 + 200.0 * (row / 70.0 + col / 120.0).sin() + 25.0 * (col / 9.0 - row / 8.0).sin())
            .round() as i16
    });
    place(
        folder.write("dem.tif", &hills),
        [-27.35, 1.0 / 3600.0, 0.0, 38.85, 0.0, -1.0 / 3600.0],
        4326,
    );
    let azores = format!("{DATA}/s1_azores_real_pixels");
    let text = folder.run(&format!("coregister {azores} --orbits {azores} --dem dem.tif --dem-heights ellipsoid -o out --no-timing-corrections"));
    assert!(text.contains("20220918  RESORB orbit") && text.contains("zone 26N"), "{text}");
    let name = "out/t009_018029_iw3/20220918.slc.tif";
    let (ours, grid) = (folder.read_complex(name), folder.grid(name));
    for ([x, y], [re, im]) in ISCE3 {
        let ratio = ours[(((y - grid[3]) / grid[5]) as usize, ((x - grid[0]) / grid[1]) as usize)]
            / Complex32::new(re, im);
        assert!((ratio - 1.0).norm() < 0.03, "{x} {y}: {ratio}");
    }
    let info = folder.json(&format!("info {azores}"));
    assert_eq!(
        [&info["track"], &info["pass"], &info["bursts"][0]],
        ["9", "descending", "t009_018029_iw3"]
    );
    assert!(info["orbit_file"].as_str().unwrap().contains("V20220917T*_20220919T*"));
}

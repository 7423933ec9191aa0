//! DEMs, geoids and maps.

use super::*;

/// Writes the columns `cols` of the simulated DEM as `name`, through `change`, so many degrees `east` and without a datum.
fn write_dem(
    folder: &Folder,
    name: &str,
    cols: std::ops::Range<usize>,
    east: f64,
    change: impl Fn((usize, usize), f32) -> f32,
) {
    let (mut grid, all) = (folder.grid("raw/dem.tif"), folder.read::<f32>("raw/dem.tif"));
    grid[0] += cols.start as f64 * grid[1] + east;
    let part = Zip::indexed(all.slice(s![.., cols])).map_collect(|at, &height| change(at, height));
    set_no_data(place(folder.write(name, &part), grid, 4326), -32768.0);
}

#[test]
fn the_antimeridian_and_the_equator_are_like_any_ground() {
    let folder = simulated("--dates 2 --centre 180,0 --ascending");
    folder.run(&format!("coregister {RAW} -o whole"));
    write_dem(&folder, "tiles/east.tif", 300..600, -360.0, |_, height| height);
    write_dem(&folder, "tiles/west.tif", 0..300, 0.0, |_, height| height);
    let tiles = "raw --orbits raw/orbits --dem-heights ellipsoid --dem tiles";
    folder.run(&format!("coregister {tiles} -o tiled"));
    for burst in bursts(&folder, "tiled") {
        let [whole, tiled] = ["whole", "tiled"]
            .map(|stack| folder.read_complex(&format!("{stack}/{burst}/{}.slc.tif", DATES[1])));
        let power = |pixels: Array2<Complex32>| pixels.mapv(|it| it.norm_sqr()).sum();
        assert!(power(&tiled - &whole) < 1e-4 * power(whole), "{burst}");
    }
    folder.run("displacement tiled -o motion --stride 6x12 --bbox 179.98,-0.03,-179.98,0.03 --reference-lonlat 180,-0.027 --reference-radius 200");
    let [row, col] =
        positions(&folder, "motion/velocity.tif", &[[-179.9995, 0.0]])[0].map(|it| it as usize);
    let velocity = folder
        .read::<f32>("motion/velocity.tif")
        .slice(s![row - 3..row + 4, col - 3..col + 4])
        .mean();
    assert!((velocity.unwrap() + 0.077).abs() < 0.01, "{velocity:?}");
    folder.refuses(
        &format!("coregister {tiles}/west.tif -o half"),
        &["tiles/west.tif", "does not cover", "-179.9"],
    );
}

#[test]
fn a_pass_that_changes_its_track_at_the_node_is_one_stack() {
    let folder = simulated("--dates 2 --centre 14,0.8 --ascending");
    folder.run(&format!("coregister {RAW} -o stack --track 52 --spacing 20x10"));
    let tracks =
        BTreeSet::from_iter(bursts(&folder, "stack").into_iter().map(|name| name[..4].to_owned()));
    assert_eq!(Vec::from_iter(tracks), ["t051", "t052"]);
    assert_eq!(folder.json("displacement stack -o motion --dry-run")["bursts"], 4);
}

#[test]
fn heights_are_put_above_the_ellipsoid_once() {
    let folder = simulated("--dates 1");
    let height = |options: &str| {
        let summary = folder.json(&format!("coregister raw {MIDDLE} -o out --overwrite {options}"));
        (
            value_at(&folder, "out/geometry/height.tif", [14.0, 42.0]),
            summary["warnings"].to_string(),
        )
    };
    write_dem(&folder, "flat.tif", 0..600, 0.0, |_, _| 100.0);
    folder.refuses(
        "coregister raw --dem flat.tif -o out",
        &["flat.tif", "names no vertical datum", "--dem-heights"],
    );
    folder.refuses(
        "coregister raw --dem raw/dem.tif --dem-heights egm96 -o out",
        &["raw/dem.tif", "ellipsoid"],
    );
    assert_eq!(height("--dem flat.tif --dem-heights ellipsoid").0, 100.0);
    // The grid of EGM96 has a sample here, of 48.5 m.
    let (above_geoid, _) = height("--dem flat.tif --dem-heights egm96");
    assert!((above_geoid - 148.5).abs() < 0.02, "{above_geoid}");
    place(folder.open_for_update("flat.tif"), folder.grid("flat.tif"), 9707);
    assert_eq!(height("--dem flat.tif").0, above_geoid);

    write_dem(
        &folder,
        "sea.tif",
        0..600,
        0.0,
        |(row, _), _| if row < 320 { -32768.0 } else { 0.0 },
    );
    for datum in ["egm96", "ellipsoid"] {
        let (sea_level, warnings) = height(&format!("--dem sea.tif --dem-heights {datum}"));
        assert!(
            (sea_level + 100.0 - above_geoid).abs() < 0.2 && warnings.contains("sea level"),
            "{sea_level} {warnings}"
        );
    }
    // PROJ gets only its database, and would then leave the heights as they are.
    let database = gdal_search_paths()
        .into_iter()
        .map(|it| it.join("proj.db"))
        .find(|it| it.exists())
        .unwrap();
    fs::copy(database, folder.prepare("bare/proj.db")).unwrap();
    let bare = "export PROJ_DATA=bare PROJ_LIB=bare PROJ_NETWORK=OFF XDG_DATA_HOME=bare;";
    for datum in ["egm96", "egm2008"] {
        let line = format!("coregister raw --dem sea.tif --dem-heights {datum} -o none");
        failed(
            folder.start_after(bare, &line),
            1,
            &["no grid", &datum.to_uppercase(), "us_nga_egm"],
        );
    }
}

fn gdal_search_paths() -> Vec<PathBuf> {
    // SAFETY: the list ends in null, and is only read.
    unsafe {
        let list = gdal_sys::OSRGetPROJSearchPaths();
        let paths = (0..).map(|at| *list.add(at)).take_while(|path| !path.is_null());
        paths.map(|path| std::ffi::CStr::from_ptr(path).to_str().unwrap().into()).collect()
    }
}

#[test]
fn any_map_serves_and_a_cliff_is_marked() {
    let folder = simulated("--dates 5");
    write_dem(&folder, "cliff.tif", 0..600, 0.0, |(_, col), _| if col < 290 { 300.0 } else { 0.0 });
    folder
        .run(&format!("coregister raw --dem cliff.tif --dem-heights ellipsoid {MIDDLE} -o cliff"));
    let class = |lon| value_at(&folder, "cliff/geometry/layover_shadow_mask.tif", [lon, 42.0]);
    // The radar looks west, so the cliff faces it.
    assert_eq!([13.987, 13.994, 13.999, 14.01].map(class), [0.0, 2.0, 2.0, 0.0]);
    assert!((0.5..0.65).contains(&value_at(&folder, "cliff/geometry/los_east.tif", [14.0, 42.0])));

    for (at, map) in
        ["--crs EPSG:4326", "--crs 3035 --spacing 20x8 --format ENVI"].into_iter().enumerate()
    {
        folder.run(&format!("coregister {RAW} {MIDDLE} -o {at} {map}"));
        folder.run(&format!("displacement {at} -o motion{at} --stride 4x8 --vertical --reference-lonlat 14,42.023 --reference-radius 200"));
        let rise = value_at(&folder, &format!("motion{at}/velocity_up.tif"), [14.0005, 42.0]);
        assert!((rise + 0.1).abs() < 0.02, "{map}: {rise}");
    }
}

#[test]
fn a_folder_of_isce_gives_its_heights_above_the_ellipsoid() {
    let folder = simulated("--dates 1");
    write_dem(&folder, "dem/area.dem", 0..600, 0.0, |_, height| height - 47.0);
    write_dem(&folder, "dem/area.dem.wgs84", 0..600, 0.0, |_, height| height);
    let height = |dem: &str| {
        folder.run(&format!("coregister raw {MIDDLE} -o out --overwrite --dem {dem}"));
        value_at(&folder, "out/geometry/height.tif", [14.0, 42.0])
    };
    assert_eq!(height("dem"), height("raw/dem.tif"));
    folder.refuses(
        "coregister raw -o twice --dem dem --dem-heights egm96",
        &["area.dem.wgs84", "--dem-heights"],
    );
}

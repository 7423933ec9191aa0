//! Raw Sentinel-1 products, from `coregister` to ground motion.

mod ground;
mod growing;
mod real;
mod refusals;
mod truth;

use std::ffi::CString;

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};

use crate::prelude::*;

/// The inputs of a command on the products that [`simulated`] makes.
const RAW: &str = "raw --dem raw/dem.tif --orbits raw/orbits";
/// A box around their centre, which has all seams but that of IW2's bursts.
const MIDDLE: &str = "--bbox 13.985,41.985,14.015,42.025";
const DATES: [&str; 4] = ["20240103", "20240115", "20240127", "20240208"];

/// Makes a folder with simulated products in `raw/`.
fn simulated(options: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("simulate sentinel1 -o raw {options}"));
    folder
}

/// Lists the paths below `prefix` that end in `suffix`, in order.
fn paths(folder: &Folder, prefix: &str, suffix: &str) -> Vec<String> {
    let is_wanted = |path: &String| path.ends_with(suffix) && !path.contains(".swathflow");
    folder.paths_in(prefix).into_iter().filter(is_wanted).collect()
}

/// Lists the bursts' folders in `stack`, by name.
fn bursts(folder: &Folder, stack: &str) -> Vec<String> {
    let files = paths(folder, &format!("{stack}/t"), ".slc.tif");
    Vec::from_iter(BTreeSet::from_iter(
        files.iter().map(|path| path.split('/').nth(1).unwrap().to_owned()),
    ))
}

#[track_caller]
fn assert_same_stack(folder: &Folder, one: &str, other: &str) {
    assert_eq!(bursts(folder, one), bursts(folder, other));
    for part in bursts(folder, one).into_iter().chain(["geometry".to_owned()]) {
        folder.assert_same_bits(&format!("{one}/{part}"), &format!("{other}/{part}"));
    }
    assert_eq!(
        folder.text(&format!("{one}/baselines.txt")),
        folder.text(&format!("{other}/baselines.txt"))
    );
}

/// Replaces the SAFE folder `product` with its zip, and returns that.
pub fn zip(folder: &Folder, product: &str) -> String {
    let (name, parent) = (product.replace(".SAFE", ".zip"), product.rfind('/').unwrap());
    for file in folder.paths_in(product).into_iter().filter(|path| folder.at(path).is_file()) {
        let to = CString::new(format!("/vsizip/{}{}", folder.at(&name).display(), &file[parent..]))
            .unwrap();
        let from = CString::new(folder.at(&file).to_str().unwrap()).unwrap();
        // SAFETY: takes C strings.
        assert_eq!(unsafe { gdal_sys::CPLCopyFile(to.as_ptr(), from.as_ptr()) }, 0);
    }
    folder.remove(product);
    name
}

/// Replaces `old`, which must be there, with `new` in the text file `name`.
#[track_caller]
fn edit(folder: &Folder, name: &str, old: &str, new: &str) {
    assert!(folder.text(name).contains(old), "{name} has no {old}");
    folder.put(name, folder.text(name).replace(old, new));
}

/// Returns the row and column, from the corner of the raster `name`, of each longitude and latitude.
fn positions(folder: &Folder, name: &str, places: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let [mut degrees, mut own] =
        [SpatialRef::from_epsg(4326).unwrap(), folder.open(name).spatial_ref().unwrap()];
    degrees.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
    own.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
    let (mut xs, mut ys): (Vec<_>, Vec<_>) = places.iter().map(|it| (it[0], it[1])).unzip();
    CoordTransform::new(&degrees, &own)
        .unwrap()
        .transform_coords(&mut xs, &mut ys, &mut [])
        .unwrap();
    let grid = folder.grid(name);
    xs.into_iter()
        .zip(ys)
        .map(|(x, y)| [(y - grid[3]) / grid[5], (x - grid[0]) / grid[1]])
        .collect()
}

/// Returns the value of the real raster `name` at one longitude and latitude.
fn value_at(folder: &Folder, name: &str, place: [f64; 2]) -> f32 {
    let [row, col] = positions(folder, name, &[place])[0];
    folder.read::<f32>(name)[(row as usize, col as usize)]
}

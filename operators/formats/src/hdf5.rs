//! Helpers for the products that are stored in HDF5 and netCDF files.

use crate::prelude::*;

pub(crate) const POLARISATIONS: [&str; 6] = ["VV", "VH", "HH", "HV", "RH", "RV"];

pub(crate) fn is_hdf5(path: &Path) -> bool {
    ["h5", "hdf5", "he5"].contains(&&*extension(path))
}

/// Opens `path` if it is named as an HDF5 file.
pub(crate) fn open(path: &Path) -> Result<Option<Hdf5File>> {
    is_hdf5(path).then(|| Hdf5File::open(path)).transpose()
}

/// Returns the image `array` on `grid`, if the file has it.
pub(crate) fn image(
    path: &Path,
    file: &Hdf5File,
    array: &str,
    grid: &Option<Georeferencing>,
) -> Option<Address> {
    file.shape(array).filter(|shape| shape.len() == 2)?;
    Some(Address { georeferencing: grid.clone(), ..Address::array(path, array, 0) })
}

/// Dates `slc` by the start time that is `stored` under `key`, unless its name has a time or another day.
pub(crate) fn add_start(slc: &mut Slc, stored: Option<String>, key: &str) {
    let Some(start) = stored.and_then(|stamp| Date::from_stamp(&stamp)) else { return };
    if slc.taken.as_ref().is_none_or(|it| it.value.time.is_none() && it.value.day == start.day) {
        slc.taken = Some(Sourced::new(start, key, &slc.address.path));
    }
}

/// Builds the map grid from the arrays of `group` that hold the pixels' centres and spacing.
/// Without an `epsg` code, the file's is used.
pub(crate) fn map_grid(
    file: &Hdf5File,
    group: &str,
    [x, y]: [[&str; 2]; 2],
    epsg: Option<u32>,
) -> Option<Georeferencing> {
    let axis = |[centres, spacing]: [&str; 2]| match file.numbers(&format!("{group}/{centres}"))?[..]
    {
        [] => None,
        [only] => file.number(&format!("{group}/{spacing}")).map(|step| (only - step / 2.0, step)),
        ref all @ [first, .., last] => {
            let step = (last - first) / (all.len() - 1) as f64;
            Some((first - step / 2.0, step))
        }
    };
    let (left, width) = axis(x)?;
    let (top, height) = axis(y)?;
    let projection = format!("{group}/projection");
    let coded = file.attribute_of(&projection, "epsg_code").and_then(|code| code.parse().ok());
    let epsg = epsg.or(coded).or_else(|| Some(file.number(&projection)? as u32));
    Georeferencing::on_map(GeoTransform::axis_aligned(left, width, top, height), epsg)
}

/// Coarse grids of geometry, with a plane for each of some heights.
pub(crate) struct Cubes<'a> {
    path: &'a Path,
    file: &'a Hdf5File,
    group: &'a str,
    grid: Georeferencing,
    heights: Vec<f64>,
}

impl<'a> Cubes<'a> {
    /// Takes the arrays of `group`, with the names of their axes.
    pub fn open(
        path: &'a Path,
        file: &'a Hdf5File,
        group: &'a str,
        [x, y, height]: [&str; 3],
        epsg: Option<u32>,
    ) -> Option<Self> {
        let grid = map_grid(file, group, [[x, ""], [y, ""]], epsg)?;
        Some(Self { path, file, group, grid, heights: file.numbers(&format!("{group}/{height}"))? })
    }

    /// Returns an array's full name and its plane nearest sea level. Look angles change by under 0.1 degrees
    /// for each kilometre above that.
    fn lowest(&self, name: &str) -> Option<(String, usize)> {
        let array = format!("{}/{name}", self.group);
        let [planes, _, _] = self.file.shape(&array)?[..] else { return None };
        let distances = self.heights.iter().map(|height| height.abs()).enumerate();
        let nearest = distances.min_by(|one, other| one.1.total_cmp(&other.1))?;
        Some((array, if planes == self.heights.len() { nearest.0 } else { 0 }))
    }

    pub fn at_sea_level(&self, name: &str) -> Option<Address> {
        let (array, plane) = self.lowest(name)?;
        let address = Address::plane(self.path, &array, plane).without_zeros();
        Some(Address { georeferencing: Some(self.grid.clone()), ..address })
    }

    /// Returns the mean along the middle row of that plane.
    pub fn typical(&self, name: &str) -> Option<f64> {
        let (array, plane) = self.lowest(name)?;
        let mut row = self.file.middle_row(&array, plane)?;
        row.retain(|it| it.is_normal());
        (!row.is_empty()).then(|| row.iter().sum::<f64>() / row.len() as f64)
    }
}

//! The layers of corrections in ARIA's GUNW products, from version 3. None has been applied to the phase.
//!
//! All are in radians, and negative for a longer path. Tides and the troposphere are given for each date, and the
//! ionosphere for the pair, as the later date's less the earlier one's.

use std::collections::btree_map::Entry;
use std::f64::consts::PI;

use ndarray::{Array3, Axis};
use swathflow_kernels::corrections::{DelayCube, LonLatGrid};
use swathflow_kernels::series::Network;

use crate::prelude::*;
use crate::{PairFacts, ProductDelay};

const TIDES: &str = "/science/grids/corrections/external/tides/solidEarth";
const TROPOSPHERE: &str = "/science/grids/corrections/external/troposphere";
const IONOSPHERE: &str = "/science/grids/corrections/derived/ionosphere";
/// The weather models that RAiDER adds, the finest first.
const MODELS: [&str; 6] = ["HRRR", "HRES", "ERA5", "ERA5T", "GMAO", "MERRA2"];
/// The groups of a product's earlier and later date.
const ROLES: [&str; 2] = ["secondary", "reference"];

/// An open product.
struct Gunw<'a> {
    path: &'a Path,
    file: Hdf5File,
    /// The delay in metres for one radian of a layer.
    scale: f64,
}

impl<'a> Gunw<'a> {
    fn open(path: &'a Path, facts: &PairFacts) -> Result<Self> {
        let Some(wavelength) = facts.wavelength else {
            refuse!(path, "gives no wavelength for its corrections; give --wavelength");
        };
        Ok(Self { path, file: Hdf5File::open(path)?, scale: -wavelength / (4.0 * PI) })
    }

    /// Reads the array `name` of `group` as a delay in metres, by (height, row, column), with its grid. Its last two
    /// `axes` are the latitude and the longitude.
    fn layer(&self, group: &str, name: &str, axes: [&str; 2]) -> Result<(LonLatGrid, Array3<f32>)> {
        let array = format!("{group}/{name}");
        if self.file.shape(&array).is_none() {
            refuse!(self.path, "has no {array}; products have such layers from version 3");
        }
        let read = || {
            let [latitudes, longitudes] =
                axes.map(|axis| self.file.numbers(&format!("{group}/{axis}")));
            let grid = LonLatGrid::from_axes(&latitudes?, &longitudes?)?;
            // 0 is the fill, and netCDF's own is huge.
            let metres = |radians: f64| match radians != 0.0 && radians.abs() < 1e6 {
                true => (radians * self.scale) as f32,
                false => f32::NAN,
            };
            let values = Vec::from_iter(self.file.numbers(&array)?.into_iter().map(metres));
            let dim = (values.len() / grid.shape().area(), grid.shape().rows, grid.shape().cols);
            let has_data = values.iter().any(|it| it.is_finite());
            Some((grid, Array3::from_shape_vec(dim, values).ok().filter(|_| has_data)?))
        };
        read().ok_or_else(|| self.damaged(&array))
    }

    fn damaged(&self, name: &str) -> Error {
        Error::failed(format!("{} has no data on the axes of {name}", self.path.display()))
            .in_file(self.path)
    }

    /// Reads the sum of the cubes `names` of `group`.
    fn cube(&self, group: &str, names: &[&str]) -> Result<DelayCube> {
        let read = |name| self.layer(group, name, ["latitudeMeta", "longitudeMeta"]);
        let (grid, mut sum) = read(names[0])?;
        for name in &names[1..] {
            match read(name)?.1 {
                more if more.dim() == sum.dim() => sum += &more,
                _ => return Err(self.damaged(group)),
            }
        }
        let heights = self.file.numbers(&format!("{group}/heightsMeta")).unwrap_or_default();
        DelayCube::new(grid, heights, sum.view()).ok_or_else(|| self.damaged(group))
    }
}

/// Reads each date's `delay` from the products in `facts`.
pub(super) fn read(delay: ProductDelay, facts: &PairFacts) -> Result<Vec<DelayCube>> {
    match delay {
        ProductDelay::Tides => {
            let cubes = by_date(facts, TIDES, &["solidEarthTide"])?;
            Ok(cubes.into_iter().map(DelayCube::at_sea_level).collect())
        }
        ProductDelay::Ionosphere => ionosphere(facts),
        ProductDelay::Troposphere => {
            // Models differ by more than the weather does, so all dates take the same.
            let first = Gunw::open(&facts.files[0].path, facts)?;
            let groups = MODELS.map(|model| format!("{TROPOSPHERE}/{model}"));
            let is_there = |group: &&String| {
                first.file.shape(&format!("{group}/reference/troposphereWet")).is_some()
            };
            let Some(group) = groups.iter().find(is_there) else {
                refuse!(
                    first.path,
                    "has no weather model under {TROPOSPHERE}; consider --troposphere height"
                );
            };
            by_date(facts, group, &["troposphereHydrostatic", "troposphereWet"])
        }
    }
}

/// Reads each date's cubes `names` under `group`, from the first product that has the date.
fn by_date(facts: &PairFacts, group: &str, names: &[&str]) -> Result<Vec<DelayCube>> {
    let mut cubes = BTreeMap::new();
    for file in &facts.files {
        for (&(date, _), role) in file.dates.iter().zip(ROLES) {
            if let Entry::Vacant(entry) = cubes.entry(date) {
                entry.insert(
                    Gunw::open(&file.path, facts)?.cube(&format!("{group}/{role}"), names)?,
                );
            }
        }
    }
    Ok(cubes.into_values().collect())
}

/// Solves the pairs' ionospheres for the dates'. Each pair's own estimate would add its noise to the closure phases.
fn ionosphere(facts: &PairFacts) -> Result<Vec<DelayCube>> {
    let grid = facts.coarse_grid()?;
    let mut pairs = Array3::zeros((facts.files.len(), grid.shape().rows, grid.shape().cols));
    for (file, mut plane) in facts.files.iter().zip(pairs.outer_iter_mut()) {
        let (own, metres) = Gunw::open(&file.path, facts)?.layer(
            IONOSPHERE,
            "ionosphere",
            ["latitude", "longitude"],
        )?;
        plane.assign(&grid.average(&own, metres.index_axis(Axis(0), 0)));
    }
    let years = facts.dates.iter().map(|date| date.years_since(&facts.dates[0])).collect();
    Ok(DelayCube::of_pairs(grid, Network::new(years, facts.pairs.clone()), &pairs))
}

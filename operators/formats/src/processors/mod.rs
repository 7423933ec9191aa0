//! One module for each radar processor, which knows the meaning of its files.

use crate::prelude::*;

mod aria;
mod cosmo;
mod doris;
mod gamma;
mod gmtsar;
mod hyp3;
pub(crate) mod isce;
mod licsar;
mod licsbas;
mod mintpy;
mod multiband;
mod nisar;
pub(crate) mod opera;
pub(crate) mod plain;
mod roi_pac;
mod sarscape;
mod snap;
pub(crate) mod tops;

/// They are asked in this order, and the first that knows a file has it.
pub(crate) const PROCESSORS: &[&dyn Processor] = &[
    &aria::Aria,
    &cosmo::Cosmo,
    &doris::Doris,
    &gmtsar::Gmtsar,
    &hyp3::Hyp3,
    &licsar::Licsar,
    &licsbas::Licsbas,
    &mintpy::Mintpy,
    &nisar::Nisar,
    &opera::Opera,
    &snap::Snap,
    // These put headers beside raw files, and MintPy adds ROI_PAC's to anybody's.
    &gamma::Gamma,
    &isce::Isce,
    &roi_pac::RoiPac,
];

/// The contents of a file, which may be empty, or `None` if the processor does not recognise the file.
pub(crate) type Claim<T> = Result<Option<Vec<T>>>;

/// A program that writes radar images. Each method finds nothing unless it is given a meaning.
pub(crate) trait Processor: Sync {
    /// Describes the SLCs of a file.
    fn slcs(&self, _path: &Path, _search: &Search) -> Claim<Slc> {
        Ok(None)
    }

    /// Describes the SLCs of an open HDF5 file.
    fn slcs_in_hdf5(&self, _path: &Path, _container: &Hdf5File, _search: &Search) -> Claim<Slc> {
        Ok(None)
    }

    /// Drops those of a stack's `slcs` that only repeat others, given the `burst` that the user chose.
    fn drop_repeats(&self, _slcs: &mut Vec<(Slc, bool)>, _burst: Option<&str>) {}

    /// Names the folders of a project that hold its pairs.
    fn pair_folders(&self) -> &'static [&'static str] {
        &[]
    }

    /// Lists the files of its products in `folder` that have a layer of `role`.
    fn products_in(&self, _folder: &Path, _role: Role, _search: &Search) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Describes the layers of a product's file, each with its role and all that goes with it.
    fn product(&self, _path: &Path, _search: &Search) -> Claim<PairLayer> {
        Ok(None)
    }

    /// Describes a raw file of a pair, whose role and companions only the names tell.
    fn raw_layer(&self, _path: &Path, _search: &Search) -> Result<Option<PairLayer>> {
        Ok(None)
    }

    /// Adds what the processor's files say of a raster that another program converted from its output.
    fn add_to_converted(&self, _layer: &mut PairLayer, _dataset: &Dataset, _search: &Search) {}

    /// Lists the interferograms in `folder`, which has none that is named `NAME.int`.
    fn other_interferograms(&self, _folder: &Path, _search: &Search) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Lists the geometry files beside `image` that have the usual names, such as `lat` or `los_east`.
    fn named_geometry(&self, _image: &Path, _grid: &GeoGrid, _search: &Search) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Finds the geometry that it put beside the image of `grid`, which is at `image`.
    fn geometry_beside(&self, _image: &Path, _frame: &GeoGrid, _search: &Search) -> Geometries {
        Ok(Vec::new())
    }
}

/// Returns the first processor's answer that is not `None`.
pub(crate) fn ask<T>(question: impl Fn(&dyn Processor) -> Result<Option<T>>) -> Result<Option<T>> {
    PROCESSORS.iter().find_map(|&processor| question(processor).transpose()).transpose()
}

/// Returns the first processor's list that is not empty.
pub(crate) fn gather<T>(question: impl Fn(&dyn Processor) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let found = ask(|processor| Ok(Some(question(processor)?).filter(|all| !all.is_empty())))?;
    Ok(found.unwrap_or_default())
}

/// The geometry that was found: one entry for each burst, or one for all the ground.
pub(crate) type Geometries = Result<Vec<GeometryFiles>>;

/// Gathers those of `layers` that were found, for all the ground.
fn of_one_piece<const N: usize>(
    layers: [(GeometryKind, Option<Address>); N],
) -> Vec<GeometryFiles> {
    let layers =
        Vec::from_iter(layers.into_iter().filter_map(|(kind, address)| Some((kind, address?))));
    Vec::from_iter((!layers.is_empty()).then_some(GeometryFiles { burst: None, layers }))
}

/// Sentinel-1's wavelength, in metres.
const C_BAND: f64 = 0.055_465_76;

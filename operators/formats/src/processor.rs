//! The questions that each radar processor answers about its files.

use swathflow_kernels::corrections::DelayCube;

use crate::prelude::*;
use crate::{PairFacts, ProductDelay};

/// The contents of a file, which may be empty, or `None` if the processor does not recognise the file.
pub(crate) type Claim<T> = Result<Option<Vec<T>>>;

/// A program that writes radar images. By default each method finds nothing.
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

    /// Lists the files of the processor's products in `folder` that have a layer of `role`.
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

    /// Reads what the headers of `file`, if it is the processor's, say of the pass on `date`.
    fn overpass(&self, _file: &DatedFile, _date: Date, _search: &Search) -> Option<Overpass> {
        None
    }

    /// Reads each date's `delay` from the layers of the files in `facts`, if they are the processor's products.
    fn delays(&self, _delay: ProductDelay, _facts: &PairFacts) -> Claim<DelayCube> {
        Ok(None)
    }

    /// Lists the geometry files beside `image` that have the usual names, such as `lat` or `los_east`.
    fn named_geometry(&self, _image: &Path, _grid: &GeoGrid, _search: &Search) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Finds the geometry that the processor put beside the image of `grid`, which is at `image`.
    fn geometry_beside(&self, _image: &Path, _frame: &GeoGrid, _search: &Search) -> Geometries {
        Ok(Vec::new())
    }
}

/// The geometry that was found: one entry for each burst, or one for all the ground.
pub(crate) type Geometries = Result<Vec<GeometryFiles>>;

/// Gathers those of `layers` that were found, for all the ground.
pub(crate) fn of_one_piece<const N: usize>(
    layers: [(GeometryKind, Option<Address>); N],
) -> Vec<GeometryFiles> {
    let layers =
        Vec::from_iter(layers.into_iter().filter_map(|(kind, address)| Some((kind, address?))));
    Vec::from_iter((!layers.is_empty()).then_some(GeometryFiles { burst: None, layers }))
}

/// Sentinel-1's wavelength, in metres.
pub(crate) const C_BAND: f64 = 0.055_465_76;

/// Reads a picture of all of `raster`, of at most `edge` pixels a side. No data is NaN.
pub(crate) fn thumbnail(raster: &Address, edge: usize) -> Option<ndarray::Array2<f64>> {
    let preview = Preview::open(raster.clone()).ok()?;
    let (size, band) = (preview.file.size, preview.usual_band());
    let sample = preview.sample(band, Rect::whole(size), size.within(Shape::square(edge))).ok()?;
    Some(sample.mapv(|it| it.re))
}

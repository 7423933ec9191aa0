//! A raster that is resampled to another grid: by their maps or, in radar coordinates, by their looks.

use swathflow_tiles::{GeoTransform, Result, bail};

use crate::source::folders::lower_name;
use crate::source::{GeoGrid, RealRaster};
use crate::source_window::SourceWindow;

/// A raster, with the mapping to it from the pixels of another grid.
#[derive(Clone, Debug)]
pub struct ResampledRaster {
    /// The raster on its own grid.
    pub raster: RealRaster,
    /// The mapping to the raster's pixels. Without one, it leads through longitude and latitude.
    pub(super) affine: Option<GeoTransform>,
}

impl ResampledRaster {
    pub(super) fn new(raster: RealRaster, grid: &GeoGrid) -> Result<Self> {
        let own = raster.frame();
        if let Some(theirs) = own.georeferencing.transform.filter(|_| own.is_on_map()) {
            // Longitudes may count another way round the globe.
            let is_alike = grid.is_on_map()
                && own.georeferencing.has_crs_of(&grid.georeferencing)
                && own.georeferencing.ellipsoid().is_none();
            let back = own.inverse(theirs)?;
            let affine =
                grid.georeferencing.transform.filter(|_| is_alike).map(|it| it.followed_by(back));
            return Ok(Self { raster, affine });
        }
        let [from, to] =
            [grid, own].map(|it| it.georeferencing.window.unwrap_or(SourceWindow::whole(it.size)));
        // ISCE2 says so where there are no looks.
        let have_no_looks = [grid, own].iter().all(|it| lower_name(&it.file).contains(".full"));
        let (name, size, wanted) = (&own.name, to.source, from.source);
        if have_no_looks && size != wanted {
            bail!(in own.file, "{name} has {size} pixels, but {} has {wanted}", grid.name);
        }
        let same = (own.size == grid.size).then_some(GeoTransform::IDENTITY);
        match from.transform_to(&to).or(same) {
            None => bail!(
                in own.file,
                "{name} has {size} pixels, which are not the {wanted} of {} with any number of looks",
                grid.name
            ),
            affine => Ok(Self { raster, affine }),
        }
    }

    /// Returns how many pixels past its far edges the raster is taken to reach, since multilooking
    /// drops a remainder.
    pub(super) fn beyond(&self) -> f64 {
        if self.raster.frame().is_on_map() { 0.0 } else { 1.0 }
    }

    pub(super) fn may_reach(&self, grid: &GeoGrid) -> bool {
        let own = self.raster.frame();
        self.affine.is_none() || !own.is_on_map() || grid.mapping_to(own, false).is_ok()
    }
}

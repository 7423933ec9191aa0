use std::ffi::{CString, c_int};

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};
use gdal::{Dataset, Gcp, GeoTransformEx, Metadata};
use swathflow_tiles::{GeoTransform, Rect};

use crate::gdal_calls::{
    Fallible, catch_gdal_errors, metadata_items, shape_of, succeeded, tag, text,
};
use crate::source_window::SourceWindow;

/// The position of a raster on the ground, as far as its file gives it. Nothing is invented for one
/// that does not say.
#[derive(Clone, Debug, Default)]
pub struct Georeferencing {
    /// GDAL's affine transform from (column, row).
    pub transform: Option<GeoTransform>,
    /// The coordinate system's name.
    pub crs_name: Option<String>,
    /// The ground control points, if there is no transform.
    pub gcps: Vec<Gcp>,
    /// The coordinate system of the transform or else of the points, as WKT.
    crs: String,
    rpc: Vec<(String, String)>,
    /// The raster's place in the image that it was cut from, if there is no transform.
    pub(crate) window: Option<SourceWindow>,
}

impl Georeferencing {
    pub(crate) fn of(dataset: &Dataset) -> Self {
        let transform = transform_of(dataset);
        let gcps: Vec<_> =
            dataset.gcps().iter().filter(|_| transform.is_none()).map(Gcp::from).collect();
        let crs = if gcps.is_empty() {
            dataset.spatial_ref().ok().filter(|_| transform.is_some())
        } else {
            dataset.gcp_spatial_ref()
        };
        let rpc = metadata_items(dataset, "RPC");
        Self { transform, gcps, rpc, ..Self::in_crs(GeoTransform::IDENTITY, crs.as_ref()) }
    }

    /// Adds the place of `dataset` in the image that it came from, unless there is a transform.
    pub(crate) fn with_window_of(self, dataset: &Dataset) -> Self {
        let size = shape_of(dataset);
        let tagged =
            tag(dataset, SourceWindow::TAG).and_then(|it| SourceWindow::from_tag(&it, size));
        let window = self.transform.is_none().then(|| tagged.unwrap_or(SourceWindow::whole(size)));
        Self { window, ..self }
    }

    /// Creates the georeferencing of a map grid, unless `transform` is degenerate. An unknown
    /// `epsg` code is left out.
    pub fn on_map(transform: GeoTransform, epsg: Option<u32>) -> Option<Self> {
        let crs = epsg.and_then(|code| catch_gdal_errors(|| Ok(SpatialRef::from_epsg(code)?)).ok());
        let is_grid =
            transform.iter().all(|it| it.is_finite()) && transform[1] * transform[5] != 0.0;
        is_grid.then(|| Self::in_crs(transform, crs.as_ref()))
    }

    pub(crate) fn in_crs(transform: GeoTransform, crs: Option<&SpatialRef>) -> Self {
        Self {
            transform: Some(transform),
            crs_name: crs.and_then(SpatialRef::name),
            crs: crs.map(to_wkt2).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Creates the georeferencing of coordinates that are longitude and latitude on WGS 84.
    pub fn in_degrees() -> Self {
        Self::on_map(GeoTransform::axis_aligned(0.0, 1.0, 0.0, -1.0), Some(4326))
            .unwrap_or_default()
    }

    /// Returns the georeferencing of the part `crop` of the raster.
    pub fn cropped(&self, crop: Rect) -> Self {
        let (row, col) = (crop.top as f64, crop.left as f64);
        let mut moved = Self { window: self.window.map(|it| it.cropped(crop)), ..self.clone() };
        moved.transform = self.transform.map(|it| it.starting_at(col, row));
        for point in &mut moved.gcps {
            (point.line, point.pixel) = (point.line - row, point.pixel - col);
        }
        for (key, value) in &mut moved.rpc {
            let shift = match key.as_str() {
                "LINE_OFF" => row,
                "SAMP_OFF" => col,
                _ => continue,
            };
            if let Some(Ok(offset)) = value.split_whitespace().next().map(str::parse::<f64>) {
                *value = (offset - shift).to_string();
            }
        }
        moved
    }

    /// Returns the georeferencing of pixels that are `down` times as high and `across` times as
    /// wide. RPCs are not rescaled, and are dropped.
    pub fn scaled(&self, down: f64, across: f64) -> Self {
        let mut scaled =
            Self { window: self.window.map(|it| it.scaled(down, across)), ..self.clone() };
        if (down, across) != (1.0, 1.0) {
            scaled.transform = self.transform.map(|it| it.scaled(down, across));
            scaled.gcps.iter_mut().for_each(|point| {
                (point.line, point.pixel) = (point.line / down, point.pixel / across)
            });
            scaled.rpc.clear();
        }
        scaled
    }

    /// Returns the coordinate system with x before y, as in a geotransform.
    pub(crate) fn spatial_ref(&self) -> gdal::errors::Result<SpatialRef> {
        let mut crs = SpatialRef::from_wkt(&self.crs)?;
        crs.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
        Ok(crs)
    }

    /// Returns the coordinate system as WKT, which is empty if there is none.
    pub fn wkt(&self) -> &str {
        &self.crs
    }

    /// Tells whether there is a coordinate system.
    pub fn has_crs(&self) -> bool {
        !self.crs.is_empty()
    }

    /// Returns the coordinate system's EPSG code, if it has one.
    pub fn epsg(&self) -> Option<i32> {
        let crs = self.has_crs().then(|| self.spatial_ref().ok())??;
        crs.auth_code().ok().filter(|_| crs.auth_name().is_some_and(|name| name == "EPSG"))
    }

    /// Tells whether the two can be in one coordinate system: they are, or one does not say.
    pub(crate) fn has_crs_of(&self, other: &Self) -> bool {
        let equivalent = || {
            catch_gdal_errors(|| Ok(self.spatial_ref()? == other.spatial_ref()?)).unwrap_or(false)
        };
        !self.has_crs() || !other.has_crs() || self.crs == other.crs || equivalent()
    }

    /// Returns the ellipsoid's major and minor semi-axes in metres, if the coordinates are
    /// longitude and latitude.
    pub fn ellipsoid(&self) -> Option<[f64; 2]> {
        let crs =
            self.has_crs().then(|| self.spatial_ref().ok())?.filter(SpatialRef::is_geographic)?;
        Some([crs.semi_major().ok()?, crs.semi_minor().ok()?])
    }

    /// Returns the metres in one unit of the coordinates, if they are projected.
    pub fn metres_per_unit(&self) -> Option<f64> {
        let crs = self.has_crs().then(|| self.spatial_ref().ok())??;
        crs.is_projected().then(|| crs.linear_units())
    }

    /// Returns the x that 360 degrees of longitude span, if x depends on the longitude alone, as in
    /// Web Mercator.
    pub(crate) fn whole_turn(&self) -> Option<f64> {
        let crs = self.has_crs().then(|| self.spatial_ref().ok())??;
        if crs.is_geographic() {
            return Some((std::f64::consts::TAU / crs.angular_units()).round());
        }
        let methods = ["Pseudo Mercator", "\"Mercator (", "Cylindrical"];
        methods.iter().find(|method| self.crs.contains(*method))?;
        let [mut xs, mut ys] = [[1.0, 2.0], [0.0; 2]];
        let one_degree = catch_gdal_errors(|| {
            let mut degrees = crs.geog_cs()?;
            degrees.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
            CoordTransform::new(&degrees, &crs)?.transform_coords(&mut xs, &mut ys, &mut [])?;
            Ok(xs[1] - xs[0])
        });
        one_degree.ok().filter(|step| *step > 0.0).map(|step| 360.0 * step)
    }

    pub(crate) fn apply(&self, dataset: &mut Dataset) -> Fallible<()> {
        if let Some(transform) = &self.transform {
            dataset.set_geo_transform(transform)?;
            if !self.crs.is_empty() {
                dataset.set_projection(&self.crs)?;
            }
        }
        if let Some(window) = self.window.and_then(|it| it.as_tag(shape_of(dataset))) {
            dataset.set_metadata_item(SourceWindow::TAG, &window, "")?;
        }
        if !self.gcps.is_empty() {
            let (crs, blank) = (CString::new(&*self.crs)?, c"".as_ptr().cast_mut());
            let point = |gcp: &Gcp| gdal_sys::GDAL_GCP {
                pszId: blank,
                pszInfo: blank,
                dfGCPPixel: gcp.pixel,
                dfGCPLine: gcp.line,
                dfGCPX: gcp.x,
                dfGCPY: gcp.y,
                dfGCPZ: gcp.z,
            };
            let points: Vec<_> = self.gcps.iter().map(point).collect();
            // SAFETY: GDAL copies the points and the strings, and writes to neither.
            succeeded(unsafe {
                let count = points.len() as c_int;
                gdal_sys::GDALSetGCPs(dataset.c_dataset(), count, points.as_ptr(), crs.as_ptr())
            })?;
        }
        for (key, value) in &self.rpc {
            dataset.set_metadata_item(key, value, "RPC")?;
        }
        Ok(())
    }
}

/// Reads the geotransform. Some drivers give the identity where there is no transform.
fn transform_of(dataset: &Dataset) -> Option<GeoTransform> {
    dataset.geo_transform().ok().map(GeoTransform).filter(|it| *it != GeoTransform::IDENTITY)
}

/// Inverts `transform` with GDAL's own arithmetic, so that positions agree with its tools'.
pub(crate) fn invert(transform: GeoTransform) -> gdal::errors::Result<GeoTransform> {
    transform.0.invert().map(GeoTransform)
}

/// Writes `crs` as WKT 2. WKT 1, which the `gdal` crate writes, cannot hold every coordinate system.
fn to_wkt2(crs: &SpatialRef) -> String {
    let mut wkt = std::ptr::null_mut();
    let options = [c"FORMAT=WKT2_2019".as_ptr(), std::ptr::null()];
    // SAFETY: the options end in null, and the result is null or ours to free.
    unsafe {
        gdal_sys::OSRExportToWktEx(crs.to_c_hsrs(), &mut wkt, options.as_ptr());
        let copy = text(wkt);
        gdal_sys::VSIFree(wkt.cast());
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_rescale_a_turned_grid_and_control_points() {
        let point = Gcp {
            id: String::new(),
            info: String::new(),
            pixel: 30.0,
            line: 8.0,
            x: 1.0,
            y: 2.0,
            z: 0.0,
        };
        let placed = Georeferencing {
            transform: Some(GeoTransform([5.0, 8.0, 6.0, 9.0, 6.0, -8.0])),
            gcps: vec![point],
            ..Default::default()
        };
        let scaled = placed.scaled(2.0, 10.0);
        assert_eq!(scaled.transform, Some(GeoTransform([5.0, 80.0, 12.0, 9.0, 60.0, -16.0])));
        assert_eq!((scaled.gcps[0].line, scaled.gcps[0].pixel, scaled.gcps[0].x), (4.0, 3.0, 1.0));
    }
}

//! Attaches QGIS styles to the layers of motion on a map.

use swathflow_raster::source::RealRaster;
use swathflow_report::{Band, qgis};

use crate::prelude::*;

/// Returns the name of the style of `layer`, if it holds motion.
fn name_for(layer: &Layer) -> Option<String> {
    let is_motion =
        layer.tagged("SIGN").is_some() && layer.tagged("UNITS").is_some() && layer.is_continuous();
    is_motion.then(|| Path::new(&layer.name).with_extension("qml").to_string_lossy().into_owned())
}

/// Lists the names of the styles that `rasters` get, which are none unless they are on a map.
pub fn names(rasters: &Rasters) -> Vec<String> {
    let is_on_map = rasters.georeferencing.transform.is_some() && rasters.georeferencing.has_crs();
    rasters.layers.iter().filter(|_| is_on_map).filter_map(name_for).collect()
}

/// Opens a finished layer for drawing.
pub fn open_band(path: &Path) -> Result<Band> {
    let raster = RealRaster::open(path, "a result")?;
    let size = raster.frame().size;
    let source = Source::new(move || raster.reader().map(|reader| move |rect| reader.read(rect)));
    Ok(Band { size, source })
}

/// Writes the styles of the finished layers of `output`, by their [`names`]. The dates of a series share the scale of the last.
pub fn attach(run: &Run, output: usize) -> Result<()> {
    if names(&run.outputs[output].rasters()[0]).is_empty() {
        return Ok(());
    }
    run.seal(output)?;
    run.cluster.share(|| {
        let mut series_limit = None;
        for (at, layer) in run.outputs[output].rasters()[0].layers.iter().enumerate().rev() {
            let Some(name) = name_for(layer) else { continue };
            let is_date = layer.tagged("DATE").is_some();
            let limit = match series_limit.filter(|_| is_date) {
                Some(limit) => limit,
                None => qgis::colour_limit(&open_band(&run.sealed(output, at)?)?)?,
            };
            series_limit = series_limit.or(is_date.then_some(limit));
            let style = qgis::motion_style(layer.tagged("UNITS").unwrap_or_default(), limit);
            std::fs::write(run.stagings[output].attach(&name)?, style)
                .context(|| format!("cannot write {name}"))?;
        }
        Ok(())
    })
}

//! The `.qml` files that QGIS applies to the rasters of their names.

use std::path::Path;

use swathflow_raster::output::Layer;
use swathflow_tiles::{Context, Result};

use crate::Run;
use crate::report::Map;
use swathflow_report::picture::colour;

const STOPS: i32 = 5;

/// Motion gets one.
pub fn name_for(layer: &Layer) -> Option<String> {
    let is_motion =
        layer.tagged("SIGN").is_some() && layer.tagged("UNITS").is_some() && layer.is_continuous();
    is_motion.then(|| Path::new(&layer.name).with_extension("qml").to_string_lossy().into_owned())
}

/// Styles the finished layers of `output`. The dates of a series share the scale of the last.
pub fn attach(run: &Run, output: usize) -> Result<()> {
    run.cluster.share(|| {
        let (layers, mut of_series) = (&run.outputs[output].rasters()[0].layers, None);
        for (at, layer) in layers.iter().enumerate().rev() {
            let (Some(name), is_date) = (name_for(layer), layer.tagged("DATE").is_some()) else {
                continue;
            };
            let reach = match of_series.filter(|_| is_date) {
                Some(reach) => reach,
                None => Map::read(&run.sealed(output, at)?, 1000, 1.0)?.reach(),
            };
            of_series = of_series.or(is_date.then_some(reach));
            std::fs::write(run.stagings[output].attach(&name)?, style(layer, reach))
                .context(|| format!("cannot write {name}"))?;
        }
        Ok(())
    })
}

/// Colours that diverge from 0 to `reach` either way. What moves away from the sensor, down or west is red.
fn style(layer: &Layer, reach: f32) -> String {
    let (factor, unit, sign) = match layer.tagged("UNITS") {
        Some("m/yr") => (1000.0, "mm/yr", 1),
        Some("m") => (1000.0, "mm", 1),
        Some("radians/yr") => (1.0, "rad/yr", -1),
        Some("radians") => (1.0, "rad", -1),
        _ => (1.0, "", 1),
    };
    let reach: f64 = format!("{:.1e}", reach.max(1e-4)).parse().expect("it is a number");
    let item = |stop: i32| {
        let [red, green, blue, _] = colour(
            colorous::RED_YELLOW_BLUE,
            f64::from(STOPS + sign * stop) / f64::from(2 * STOPS),
        );
        let value = reach * f64::from(stop) / f64::from(STOPS);
        format!(
            "          <item value=\"{}\" label=\"{} {unit}\" color=\"#{red:02x}{green:02x}{blue:02x}\" alpha=\"255\"/>\n",
            value as f32,
            (value * factor) as f32
        )
    };
    let items = String::from_iter((-STOPS..=STOPS).map(item));
    format!(
        r#"<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-{reach}" classificationMax="{reach}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="2" clip="0" minimumValue="-{reach}" maximumValue="{reach}">
{items}        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
"#
    )
}

//! The `.qml` files that QGIS applies to the rasters of their names.

use swathflow_tiles::Result;

use crate::Band;
use crate::band::LARGE;
use crate::picture::colour;

/// The colour stops on each side of 0.
const STOPS: i32 = 5;

/// Returns the magnitude that 99% of a sample of `band` stays within, as the limit of a colour scale.
///
/// # Errors
///
/// Fails if the band cannot be read.
pub fn colour_limit(band: &Band) -> Result<f32> {
    Ok(band.thumbnail(LARGE, 1.0)?.robust_limit())
}

/// Returns a style whose colours diverge from 0 to `limit` either way, for motion in `units`.
///
/// Motion away from the sensor, down or west is red. Metres are labelled as millimetres. The legend lists those
/// labels, since QGIS's continuous one would show the bare metres.
pub fn motion_style(units: &str, limit: f32) -> String {
    let (factor, unit, sign) = match units {
        "m/yr" => (1000.0, "mm/yr", 1),
        "m" => (1000.0, "mm", 1),
        "radians/yr" => (1.0, "rad/yr", -1),
        "radians" => (1.0, "rad", -1),
        _ => (1.0, "", 1),
    };
    // Two significant digits.
    let limit: f64 = format!("{:.1e}", limit.max(1e-4)).parse().unwrap_or(limit.into());
    let item = |stop: i32| {
        let position = f64::from(STOPS + sign * stop) / f64::from(2 * STOPS);
        let [red, green, blue, _] = colour(colorous::RED_YELLOW_BLUE, position);
        let value = limit * f64::from(stop) / f64::from(STOPS);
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
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-{limit}" classificationMax="{limit}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="2" clip="0" minimumValue="-{limit}" maximumValue="{limit}">
{items}          <rampLegendSettings useContinuousLegend="0"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
"#
    )
}

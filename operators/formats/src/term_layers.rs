//! The files of a time function's terms, and of the events that it leaves out.

use swathflow_insar::{Estimate, EstimateUnit, MissingTerm, TimeSeriesModel, layers};
use swathflow_raster::output::Layer;
use swathflow_tiles::LayerId;

use crate::layers::named;

/// Describes the files of the terms and the events of `model`, whose series have this `unit` and `sign`.
pub(crate) fn term_layers(model: &TimeSeriesModel, unit: &str, sign: &str) -> Vec<Layer> {
    let mut all = Vec::new();
    for (at, Estimate { name, description, unit: kind }) in model.terms.estimates.iter().enumerate()
    {
        let layer =
            Layer::new::<f32>(format!("{name}.tif"), description).holding(layers::TERM.at(at));
        let layer = match *kind {
            EstimateUnit::Motion(0) => layer.tag("UNITS", unit).tag("SIGN", sign),
            EstimateUnit::Motion(power) => {
                layer.tag("UNITS", format!("{unit}/yr^{power}")).tag("SIGN", sign)
            }
            EstimateUnit::Amplitude => layer.tag("UNITS", unit),
            EstimateUnit::DayOf(days) => layer.tag("UNITS", "days").tag(Layer::PERIOD, days),
        };
        all.extend([layer.clone(), std_of(&layer, layers::TERM_STD.at(at))]);
    }
    if model.terms.detector.is_some() {
        let classes = MissingTerm::ALL.map(|it| format!("{} {}", it as u8, it.name())).join(", ");
        let departure = "departure of the newest dates from the model of the others, or 0";
        all.extend([
            named::<u8>(
                layers::MISSING_TERM,
                "term that the series needs most, beside those fitted",
            )
            .tag("CLASSES", classes),
            named::<f32>(layers::DEPARTURE, departure).tag("UNITS", unit).tag("SIGN", sign),
        ]);
    }
    if model.options.terms.detect_steps {
        let size = named::<f32>(layers::STEP_SIZE, "step that was found")
            .tag("UNITS", unit)
            .tag("SIGN", sign);
        let date = named::<u32>(
            layers::STEP_DATE,
            "first date after the step that was found, as YYYYMMDD",
        );
        all.extend([date, size.clone(), std_of(&size, layers::STEP_SIZE_STD)]);
    }
    all
}

/// Describes the standard error of `layer`, which holds `id`.
pub(crate) fn std_of(layer: &Layer, id: LayerId) -> Layer {
    let [description, unit] =
        ["DESCRIPTION", "UNITS"].map(|key| layer.tagged(key).unwrap_or_default());
    let name = layer.name.replace(".tif", "_std.tif");
    Layer::new::<f32>(name, &format!("standard error of the {description}"))
        .tag("UNITS", unit)
        .holding(id)
}

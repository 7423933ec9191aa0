//! The layers of a time series: their names, types and meanings.

use swathflow_tiles::LayerId;

use super::{Estimate, EstimateUnit, TimeSeriesModel};
use crate::{MissingTerm, Outcome, layers};

/// The kind of value in a [`SeriesLayer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// `f32`, with NaN for no data.
    Measure,
    /// `u8`.
    Class,
    /// `u16`.
    Count,
    /// `u32`, as YYYYMMDD.
    Date,
}

/// One layer that an inversion gives to its sink.
#[derive(Clone, Debug)]
pub struct SeriesLayer {
    /// Its id in the sink.
    pub id: LayerId,
    /// Its name for users, as in `velocity` or `timeseries/20200101`.
    pub name: String,
    /// Its values.
    pub holds: Holds,
    /// A phrase that says what it is.
    pub description: String,
    /// More of its meaning, such as `UNITS` and `SIGN`.
    pub tags: Vec<(&'static str, String)>,
}

fn named(holds: Holds, id: LayerId, description: &str) -> SeriesLayer {
    let (name, description) = (id.name.to_owned(), description.to_owned());
    SeriesLayer { id, name, holds, description, tags: Vec::new() }
}

impl SeriesLayer {
    fn tag(mut self, key: &'static str, value: impl ToString) -> Self {
        self.tags.push((key, value.to_string()));
        self
    }

    /// Describes its standard error, which is the layer `id`.
    fn std(&self, id: LayerId) -> Self {
        Self {
            name: format!("{}_std", self.name),
            tags: self.tags.iter().filter(|tag| tag.0 == "UNITS").cloned().collect(),
            ..named(Holds::Measure, id, &format!("standard error of the {}", self.description))
        }
    }
}

impl TimeSeriesModel {
    /// Returns the unit of the series: `m`, or `radians` without a wavelength.
    pub fn unit(&self) -> &'static str {
        if self.stack.wavelength.is_some() { "m" } else { "radians" }
    }

    /// Describes the layers of the result, with the velocity first.
    pub fn layers(&self) -> Vec<SeriesLayer> {
        let (unit, dates) = (self.unit(), &self.stack.names);
        let yearly = format!("{unit}/yr");
        let sign = match self.stack.wavelength {
            Some(_) => "positive toward the sensor",
            None => "that of the pairs' phase: positive away from the sensor",
        };
        let outcomes =
            Outcome::WITH_DATA.map(|it| format!("{} {}", it as u8, it.name())).join(", ");
        let mut all = vec![
            named(Holds::Measure, layers::VELOCITY, "line-of-sight velocity")
                .tag("UNITS", &yearly)
                .tag("SIGN", sign),
            named(Holds::Measure, layers::VELOCITY_STD, "standard error of the velocity")
                .tag("UNITS", &yearly),
            named(
                Holds::Measure,
                layers::TEMPORAL_COHERENCE,
                "fit of the phases to the pairs, from 0 to 1",
            ),
            named(
                Holds::Measure,
                layers::CLOSURE,
                "share of the triangles of pairs that miss by a cycle",
            ),
            named(Holds::Class, layers::CONNECTION, "tie to the reference pixel")
                .tag("CLASSES", "1 tied, 2 not tied, 3 bridged"),
            named(Holds::Count, layers::PAIRS_USED, "number of pairs in the solution"),
            named(Holds::Count, layers::DATES_USED, "number of dates in the series"),
            named(Holds::Class, layers::VELOCITY_STATUS, "whether there is a velocity, or why not")
                .tag("CLASSES", outcomes),
        ];
        all.extend(dates.iter().enumerate().map(|(at, date)| {
            let layer = SeriesLayer {
                name: format!("timeseries/{date}"),
                ..named(
                    Holds::Measure,
                    layers::TIMESERIES.at(at),
                    "line-of-sight displacement since the first date",
                )
            }
            .tag("UNITS", unit)
            .tag("SIGN", sign)
            .tag("DATE", date)
            .tag("REFERENCE_DATE", &dates[0]);
            self.stack
                .baselines
                .iter()
                .fold(layer, |layer, all| layer.tag("BASELINE_METRES", all[at] - all[0]))
        }));
        if self.options.dem_error {
            let sign = "adds baseline x error / (slant range x sin incidence) to the displacement";
            let error = named(Holds::Measure, layers::DEM_ERROR, "error of the DEM")
                .tag("UNITS", "m")
                .tag("SIGN", sign);
            all.extend([error.clone(), error.std(layers::DEM_ERROR_STD)]);
        }
        all.extend(term_layers(self, unit, sign));
        all.extend(self.options.vertical.then(|| {
            let layer = named(Holds::Measure, layers::VELOCITY_UP, "vertical velocity")
                .tag("UNITS", &yearly);
            layer.tag("SIGN", "positive upward").tag("ASSUMES", "no horizontal motion")
        }));
        all
    }
}

/// Describes the layers of the terms and the events of `model`, whose series have this `unit` and `sign`.
fn term_layers(model: &TimeSeriesModel, unit: &str, sign: &str) -> Vec<SeriesLayer> {
    let mut all = Vec::new();
    for (at, Estimate { name, description, unit: kind }) in model.terms.estimates.iter().enumerate()
    {
        let layer = SeriesLayer {
            name: name.clone(),
            ..named(Holds::Measure, layers::TERM.at(at), description)
        };
        let layer = match *kind {
            EstimateUnit::Motion(0) => layer.tag("UNITS", unit).tag("SIGN", sign),
            EstimateUnit::Motion(power) => {
                layer.tag("UNITS", format!("{unit}/yr^{power}")).tag("SIGN", sign)
            }
            EstimateUnit::Amplitude => layer.tag("UNITS", unit),
            EstimateUnit::DayOf(days) => layer.tag("UNITS", "days").tag("PERIOD", days),
        };
        all.extend([layer.clone(), layer.std(layers::TERM_STD.at(at))]);
    }
    if model.terms.detector.is_some() {
        let classes = MissingTerm::ALL.map(|it| format!("{} {}", it as u8, it.name())).join(", ");
        let departure = "departure of the newest dates from the model of the others, or 0";
        all.extend([
            named(
                Holds::Class,
                layers::MISSING_TERM,
                "term that the series needs most, beside those fitted",
            )
            .tag("CLASSES", classes),
            named(Holds::Measure, layers::DEPARTURE, departure)
                .tag("UNITS", unit)
                .tag("SIGN", sign),
        ]);
    }
    if model.options.terms.detect_steps {
        let size = named(Holds::Measure, layers::STEP_SIZE, "step that was found")
            .tag("UNITS", unit)
            .tag("SIGN", sign);
        let date = named(
            Holds::Date,
            layers::STEP_DATE,
            "first date after the step that was found, as YYYYMMDD",
        );
        all.extend([date, size.clone(), size.std(layers::STEP_SIZE_STD)]);
    }
    all
}

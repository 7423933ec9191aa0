//! The maps that a report shows.

use swathflow_kernels::series::{MissingTerm, Outcome};

use crate::scales::Scale;

/// The part of a report that a map belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// The main map.
    Velocity,
    /// The other terms of the time function.
    Terms,
    /// All that the function leaves out.
    Events,
    /// The measures of quality.
    Quality,
}

/// One map of a report.
#[derive(Clone, Debug)]
pub struct Panel {
    /// The layer's file name, without its extension.
    pub layer: String,
    /// The heading.
    pub title: String,
    /// The part of the report that it belongs to.
    pub section: Section,
    /// The colours.
    pub scale: Scale,
    /// The factor from stored to displayed values.
    pub factor: f32,
    /// The displayed unit.
    pub unit: String,
}

/// Returns the factor from stored to displayed motion, and the displayed unit.
pub fn display_unit(is_in_metres: bool) -> (f32, &'static str) {
    if is_in_metres { (1000.0, "mm") } else { (1.0, "rad") }
}

impl Panel {
    /// Returns the path of its PNG file within the result.
    pub fn file(&self) -> String {
        format!("figures/{}.png", self.layer)
    }

    /// Lists the maps of every layer that a result of these `dates` may have, the velocity first. The terms that
    /// users choose are not among them.
    pub fn standard(dates: &[String], is_in_metres: bool) -> Vec<Self> {
        use Section::{Events, Quality, Terms, Velocity};
        let (factor, unit) = display_unit(is_in_metres);
        let (motion, yearly, plain) = ((factor, unit), (factor, &*format!("{unit}/yr")), (1.0, ""));
        let outcomes = Outcome::WITH_DATA.map(Outcome::name).to_vec();
        let missing = MissingTerm::ALL.map(MissingTerm::name).to_vec();
        let connections = vec!["connected", "not connected", "bridged"];
        let scatterers = vec!["distributed", "persistent", "too few neighbours"];
        let all = [
            ("velocity", "Line-of-sight velocity", Velocity, Scale::Motion, yearly),
            ("dem_error", "Error of the DEM", Terms, Scale::Signed, (1.0, "m")),
            ("missing_term", "The term that is missing", Events, Scale::Classes(missing), plain),
            ("departure", "Departure of the newest dates", Events, Scale::Motion, motion),
            ("step_date", "First date after a step", Events, Scale::Dates(dates.to_vec()), plain),
            ("step_size", "Size of that step", Events, Scale::Motion, motion),
            (
                "velocity_status",
                "Why there is no velocity",
                Quality,
                Scale::Classes(outcomes),
                plain,
            ),
            ("dates_used", "Dates in the series", Quality, Scale::UpTo(dates.len() as f32), plain),
            (
                "velocity_std",
                "Standard error of the velocity",
                Quality,
                Scale::ToPercentile(98),
                yearly,
            ),
            ("temporal_coherence", "Temporal coherence", Quality, Scale::UpTo(1.0), plain),
            ("connection", "Tie to the reference", Quality, Scale::Classes(connections), plain),
            (
                "closure",
                "Triangles of pairs that miss by a cycle",
                Quality,
                Scale::UpTo(25.0),
                (100.0, "%"),
            ),
            ("shp_count", "Homogeneous neighbours", Quality, Scale::ToPercentile(100), plain),
            ("amplitude_dispersion", "Amplitude dispersion", Quality, Scale::UpTo(0.8), plain),
            ("scatterer_class", "Scatterers", Quality, Scale::Classes(scatterers), plain),
        ];
        let panel =
            |(layer, title, section, scale, (factor, unit)): (&str, &str, _, _, (f32, &str))| {
                Self {
                    layer: layer.to_owned(),
                    title: title.to_owned(),
                    section,
                    scale,
                    factor,
                    unit: unit.to_owned(),
                }
            };
        all.map(panel).into()
    }
}

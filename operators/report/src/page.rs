//! `report.html`: one page, with its pictures inside it, that shows a time-series result.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use swathflow_kernels::series::Outcome;
use swathflow_tiles::{Error, Result};

use crate::charts::TimeAxis;
use crate::diagnostics::Diagnostics;
use crate::examples::Example;
use crate::maps::{Band, LARGE, Mark, SMALL, Scale};

const STYLE: &str = include_str!("style.css");

/// The contents of the page that shows a time-series result.
pub struct Report<'a> {
    /// The layers, by their files' names without extensions.
    ///
    /// `velocity`, `velocity_std` and `temporal_coherence` are required. `velocity_status`, `dates_used`,
    /// `connection`, `closure`, `shp_count`, `amplitude_dispersion` and `scatterer_class` are shown if present.
    pub layers: BTreeMap<String, Band>,
    /// The displacement on each date.
    pub series: Vec<Band>,
    /// The label of each date. There must be at least one.
    pub dates: Vec<String>,
    /// The time of each date, in years since the first.
    pub years: &'a [f64],
    /// The pairs, as indices of dates.
    pub pairs: &'a [(usize, usize)],
    /// The perpendicular baseline of each date, in metres.
    pub baselines: Option<&'a [f64]>,
    /// The wavelength in metres. With one, motion is in metres toward the sensor, and otherwise in
    /// radians away from it.
    pub wavelength: Option<f64>,
    /// The row and column of the reference pixel.
    pub reference: (usize, usize),
    /// The share of the pixels with data that have a velocity.
    pub share_with_velocity: f64,
    /// The share of the pixels with data that have a displacement on every date.
    pub share_with_full_series: f64,
    /// Each reason for having no velocity, with its share of the pixels with data.
    pub shares_without_velocity: Vec<(Outcome, f64)>,
    /// The temporal coherence under which pixels were masked.
    pub min_temporal_coherence: f32,
    /// The command that made the result.
    pub command: &'a str,
    /// The command's parameters, as they were typed.
    pub parameters: Vec<(String, String)>,
    /// The warnings of the run.
    pub warnings: &'a [String],
    /// The residuals of the pairs and the dates.
    pub diagnostics: &'a Diagnostics,
    /// The velocity on a map, which then is the main picture.
    pub geocoded: Option<GeocodedVelocity<'a>>,
}

/// The velocity of a [`Report`] on a map grid.
pub struct GeocodedVelocity<'a> {
    /// The velocity, in the units of the report's other layers.
    pub velocity: Band,
    /// The text under the picture.
    pub caption: String,
    /// True if the report's other layers are in radar coordinates.
    pub is_from_radar_grid: bool,
    /// A function that finds the map's pixel at a pixel of the other layers, if the map has that place.
    pub locate: Locate<'a>,
}

type Locate<'a> = Box<dyn Fn((usize, usize)) -> Result<Option<(usize, usize)>> + 'a>;

impl Report<'_> {
    /// The bytes of memory that [`html`](Self::html) needs.
    pub const BYTES: usize = 32 << 20;

    /// The number of [parts](Self::part) that [`html`](Self::html) is put together from.
    pub const PARTS: usize = 11;

    /// Makes one of the parts that each read a whole layer. Different processes can make them side by side.
    ///
    /// # Errors
    ///
    /// Fails if a required layer is missing, or if a layer cannot be read.
    pub fn part(&self, number: usize) -> Result<Vec<u8>> {
        let (factor, unit) = self.display_unit();
        Ok(match number {
            0 => self.layer("velocity_std")?.thumbnail(LARGE, factor)?.to_bytes(),
            1 => self.layer("temporal_coherence")?.thumbnail(LARGE, 1.0)?.to_bytes(),
            _ => self.quality_figure(number - 2, &format!("{unit}/yr"))?.into_string().into_bytes(),
        })
    }

    /// Renders the page, with the bytes that `part` gives for each [`part`](Self::part).
    ///
    /// # Errors
    ///
    /// Fails if a required layer is missing, or if a layer cannot be read.
    pub fn html(&self, part: impl Fn(usize) -> Result<Vec<u8>>) -> Result<String> {
        let (factor, unit) = self.display_unit();
        let yearly = format!("{unit}/yr");
        let velocity = self.layer("velocity")?.thumbnail(LARGE, factor)?;
        let examples =
            velocity.examples(&velocity.with_bytes(&part(0)?)?, &velocity.with_bytes(&part(1)?)?);
        let marks = examples.iter().map(|example| (example.label, example.pixel));
        let marks = Vec::from_iter(marks.chain([("reference", self.reference)]));
        let is_toward = self.wavelength.is_some();
        let scale = Scale::Diverging { limit: velocity.robust_limit(), unit: &yearly, is_toward };

        let figure = |number| Ok(PreEscaped(String::from_utf8_lossy(&part(number)?).into_owned()));
        let mut quality = (2..Self::PARTS).map(figure).collect::<Result<Vec<_>>>()?;
        if self.geocoded.as_ref().is_some_and(|geocoded| geocoded.is_from_radar_grid) {
            let velocity = self.layer("velocity")?.thumbnail(SMALL, factor)?;
            quality.push(titled("Velocity in radar coordinates", velocity.figure(&scale, &[])?));
        }
        let main = match &self.geocoded {
            Some(geocoded) => geocoded.figure(factor, &scale, &marks)?,
            None => velocity.figure(&scale, &marks)?,
        };
        let series = self.series_figures(&examples)?;

        let period = [self.dates.first(), self.dates.last()].into_iter().flatten().cloned();
        let title = format!("Ground motion, {}", Vec::from_iter(period).join(" to "));
        let sign = if is_toward { "toward" } else { "away from" };
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let reason = |(why, share): &(Outcome, f64)| format!("{} {}", why.name(), percent(*share));
        let reasons = Vec::from_iter(self.shares_without_velocity.iter().map(reason));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (title) }
                    p {
                        (self.dates.len()) " dates and " (self.pairs.len()) " pairs, on " (self.layer("velocity")?.size) " pixels. "
                        "Motion is along the line of sight, positive "
                        (sign) " the sensor, and relative to the pixel at row " (self.reference.0) ", column " (self.reference.1) "."
                    }
                    p {
                        "Of the pixels with data, " (percent(self.share_with_velocity)) " have a velocity, and "
                        (percent(self.share_with_full_series)) " a series on every date."
                        @if !reasons.is_empty() { " Why the rest have no velocity: " (reasons.join(", ")) "." }
                    }
                    @for warning in self.warnings { p.warning { (warning) } }
                    h2 { "Velocity" }
                    figure.wide { (main) }
                    h2 { "Time series" }
                    div.panels { (series) }
                    h2 { "Quality" }
                    div.panels { @for figure in quality { (figure) } }
                    h2 { "Network of pairs" }
                    figure.wide { (self.time_axis().network(self.pairs, self.baselines)) }
                    (self.diagnostics.html(&self.time_axis(), self.display_unit()))
                    h2 { "Parameters" }
                    table {
                        tr { th { "swathflow" } td { (env!("CARGO_PKG_VERSION")) " " (self.command) } }
                        tr { th { "wavelength in use" } td { (self.wavelength.map_or("unknown".to_owned(), |metres| format!("{metres} m"))) } }
                        tr { th { "least temporal coherence" } td { (self.min_temporal_coherence) } }
                        @for (name, value) in &self.parameters { tr { th { (name) } td { (value) } } }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn layer(&self, name: &str) -> Result<&Band> {
        self.layers.get(name).ok_or_else(|| Error::usage(format!("the report needs {name}")))
    }

    /// Returns the factor from stored to displayed motion, and the displayed unit.
    fn display_unit(&self) -> (f32, &'static str) {
        if self.wavelength.is_some() { (1000.0, "mm") } else { (1.0, "rad") }
    }

    fn time_axis(&self) -> TimeAxis<'_> {
        TimeAxis { dates: &self.dates, years: self.years }
    }

    /// Draws one of the small maps, or nothing if its layer is absent.
    fn quality_figure(&self, number: usize, yearly: &str) -> Result<Markup> {
        let outcomes = Outcome::WITH_DATA.map(Outcome::name);
        let connections = ["connected", "not connected", "bridged"];
        let scatterers = ["distributed", "persistent", "too few neighbours"];
        let dates = self.dates.len() as f32;
        let (factor, _) = self.display_unit();
        let closure = "Triangles of pairs that miss by a cycle";
        let panels: [_; Report::PARTS - 2] = [
            ("velocity_status", "Why there is no velocity", 1.0, Scale::Classes(&outcomes)),
            ("dates_used", "Dates in the series", 1.0, Scale::Sequential(dates, "")),
            ("velocity_std", "Standard error", factor, Scale::ToPercentile(98, yearly)),
            ("temporal_coherence", "Temporal coherence", 1.0, Scale::Sequential(1.0, "")),
            ("connection", "Tie to the reference", 1.0, Scale::Classes(&connections)),
            ("closure", closure, 100.0, Scale::Sequential(25.0, "%")),
            ("shp_count", "Homogeneous neighbours", 1.0, Scale::ToPercentile(100, "")),
            ("amplitude_dispersion", "Amplitude dispersion", 1.0, Scale::Sequential(0.8, "")),
            ("scatterer_class", "Scatterers", 1.0, Scale::Classes(&scatterers)),
        ];
        let (name, title, factor, scale) = &panels[number];
        let Some(band) = self.layers.get(*name) else { return Ok(html! {}) };
        Ok(titled(title, band.thumbnail(SMALL, *factor)?.figure(scale, &[])?))
    }

    fn series_figures(&self, examples: &[Example]) -> Result<Markup> {
        let (factor, unit) = self.display_unit();
        let sample = |band: &Band| band.values_at(examples.iter().map(|it| it.pixel), factor);
        let dates = self.series.iter().map(sample).collect::<Result<Vec<_>>>()?;
        let velocity = sample(self.layer("velocity")?)?;
        let std = sample(self.layer("velocity_std")?)?;
        Ok(html! {
            @for (at, Example { label, description, pixel: (row, col) }) in examples.iter().enumerate() {
                @let values = Vec::from_iter(dates.iter().map(|date| date[at]));
                figure {
                    figcaption { b { (label) } (format!(" at {row},{col}, {description}: {:.1} ± {:.1} {unit}/yr", velocity[at], std[at])) }
                    (self.time_axis().series(&values, velocity[at], unit))
                }
            }
        })
    }
}

fn titled(title: &str, figure: Markup) -> Markup {
    html! { figure { figcaption { (title) } (figure) } }
}

impl GeocodedVelocity<'_> {
    fn figure(&self, factor: f32, scale: &Scale, marks: &[Mark]) -> Result<Markup> {
        let mut moved = Vec::new();
        for &(label, pixel) in marks {
            moved.extend((self.locate)(pixel)?.map(|pixel| (label, pixel)));
        }
        let figure = self.velocity.thumbnail(LARGE, factor)?.figure(scale, &moved)?;
        Ok(html! { (figure) figcaption { (self.caption) } })
    }
}

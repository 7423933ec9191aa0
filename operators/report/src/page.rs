//! `report.html`: one page, with its pictures inside it, that shows a time-series result.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use swathflow_kernels::series::{Design, Outcome};
use swathflow_tiles::{Error, Result};

use crate::band::{Band, LARGE, SMALL, Thumbnail};
use crate::charts::TimeAxis;
use crate::diagnostics::Diagnostics;
use crate::examples::Example;
use crate::maps::{Map, MapFrame, Mark};
use crate::panels::{Panel, Section, display_unit};
use crate::rendering::svg_to_png;
use crate::scales::Colours;

const STYLE: &str = include_str!("style.css");
const MAP_NOTE: &str = "Grey is no data on every map, and on those of steps also no step. Where a colour bar ends in a point, some values lie beyond it, and \
    have that colour. Each map is also a PNG file in figures/.";
const SERIES_NOTE: &str = "The map is cut into patches, which are ranked by their median velocity. The examples stand for \
    the lowest, the highest, a typical one and one in between, and each is a coherent pixel that moves as its patch does. \
    So none is an extreme pixel. Dots are dates, crosses are missing dates, and the red curve is the fitted function. \
    ± is one standard error of the velocity: the truth lies within two of them about 95% of the time.";

/// One map of a [`Report`].
pub struct Figure {
    /// Its part of the page.
    pub html: String,
    /// The map alone, as a PNG file.
    pub png: Vec<u8>,
}

/// The contents of the page that shows a time-series result.
pub struct Report<'a> {
    /// The layers, by their files' names without extensions. `velocity`, `velocity_std` and `temporal_coherence` are
    /// required, and so is that of each panel.
    pub layers: BTreeMap<String, Band>,
    /// The place of their pixels.
    pub frame: MapFrame,
    /// The maps to show, the velocity first.
    pub panels: &'a [Panel],
    /// The time function, without a DEM error.
    pub design: &'a Design,
    /// Sentences on what the function leaves out.
    pub findings: &'a [String],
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
    /// The row and column of the reference pixel, if there is one.
    pub reference: Option<(usize, usize)>,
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
    /// The residuals of the pairs and the dates, if the series were made from pairs.
    pub diagnostics: Option<&'a Diagnostics>,
    /// The layers on a map, which then are the ones that are drawn.
    pub geocoded: Option<GeocodedLayers<'a>>,
}

/// The layers of a [`Report`] on a map grid.
pub struct GeocodedLayers<'a> {
    /// The layer of each panel.
    pub layers: BTreeMap<String, Band>,
    /// The place of their pixels.
    pub frame: MapFrame,
    /// The text under the main map.
    pub caption: String,
    /// A function that finds the map's pixel at a pixel of the other layers, if the map has that place.
    pub locate: Locate<'a>,
}

type Locate<'a> = Box<dyn Fn((usize, usize)) -> Result<Option<(usize, usize)>> + 'a>;

impl Report<'_> {
    /// The bytes of memory that [`html`](Self::html) needs, or any one figure.
    pub const BYTES: usize = 32 << 20;

    /// Draws the map of this `number` among the panels, as SVG and as a PNG file. Different processes can draw them
    /// side by side.
    ///
    /// # Errors
    ///
    /// Fails if a required layer is missing, or if a layer cannot be read.
    pub fn figure(&self, number: usize) -> Result<Figure> {
        let Panel { layer, title, section, scale, factor, unit } = &self.panels[number];
        let (layers, frame) =
            self.geocoded.as_ref().map_or((&self.layers, self.frame), |it| (&it.layers, it.frame));
        let is_main = *section == Section::Velocity;
        let picture =
            named(layers, layer)?.thumbnail(if is_main { LARGE } else { SMALL }, *factor)?;
        let examples = if is_main { self.examples(&picture)? } else { Vec::new() };
        let own = examples.iter().map(|example| (example.label, example.pixel));
        let mut marks = Vec::<Mark>::new();
        for (label, pixel) in
            own.chain(self.reference.filter(|_| is_main).map(|pixel| ("reference", pixel)))
        {
            let on_map = self.geocoded.as_ref().map_or(Ok(Some(pixel)), |it| (it.locate)(pixel))?;
            marks.extend(on_map.map(|pixel| (label, pixel)));
        }
        let mut colours = Colours::new(scale, &picture, self.wavelength.is_some());
        if ["step_date", "step_size"].contains(&layer.as_str()) {
            colours.grey = "no step";
        }
        let width = if is_main { 800.0 } else { 500.0 };
        let svg =
            Map { title, picture: &picture, frame, colours, unit, marks: &marks, width }.svg()?;
        let png = svg_to_png(&svg.0)?;
        let html = match is_main {
            false => html! { figure { (svg) } },
            true => html! {
                figure.wide { (svg) @if let Some(geocoded) = &self.geocoded { figcaption { (geocoded.caption) } } }
                p.note { (MAP_NOTE) }
                h2 { "Time series" }
                div.panels { (self.series_figures(&examples)?) }
                p.note { (SERIES_NOTE) }
            },
        };
        Ok(Figure { html: html.into_string(), png })
    }

    /// Chooses the examples, of the layers' own pixels. `drawn` is the main map's picture.
    fn examples(&self, drawn: &Thumbnail) -> Result<Vec<Example>> {
        let thumbnail = |name, factor| self.layer(name)?.thumbnail(LARGE, factor);
        let own = self
            .geocoded
            .as_ref()
            .map(|_| thumbnail("velocity", self.display_unit().0))
            .transpose()?;
        let (std, coherence) = (
            thumbnail("velocity_std", self.display_unit().0)?,
            thumbnail("temporal_coherence", 1.0)?,
        );
        Ok(own.as_ref().unwrap_or(drawn).examples(&std, &coherence))
    }

    /// Renders the page, with the `html` of each panel's [`figure`](Self::figure).
    ///
    /// # Errors
    ///
    /// Fails if there is no velocity.
    pub fn html(&self, figures: &[String]) -> Result<String> {
        let is_toward = self.wavelength.is_some();
        let of_section = |section| {
            let own = self.panels.iter().zip(figures).filter(|(panel, _)| panel.section == section);
            Some(String::from_iter(own.map(|(_, html)| html.as_str())))
                .filter(|it| !it.is_empty())
                .map(PreEscaped)
        };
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
                        (self.dates.len()) " dates" @if self.diagnostics.is_some() { " and " (self.pairs.len()) " pairs" } ", on " (self.layer("velocity")?.size) " pixels. "
                        "Motion is along the line of sight, positive "
                        (sign) " the sensor"
                        @if let Some((row, col)) = self.reference { ", and relative to the pixel at row " (row) ", column " (col) } "."
                    }
                    p {
                        "Of the pixels with data, " (percent(self.share_with_velocity)) " have a velocity, and "
                        (percent(self.share_with_full_series)) " a series on every date."
                        @if !reasons.is_empty() { " Why the rest have no velocity: " (reasons.join(", ")) "." }
                    }
                    @for warning in self.warnings { p.warning { (warning) } }
                    h2 { "Velocity" }
                    (of_section(Section::Velocity).unwrap_or_default())
                    @if let Some(terms) = of_section(Section::Terms) { h2 { "Other terms" } div.panels { (terms) } }
                    @if let Some(events) = of_section(Section::Events) {
                        h2 { "Where the fit falls short" }
                        @for finding in self.findings { p { (finding) } }
                        div.panels { (events) }
                    }
                    h2 { "Quality" }
                    div.panels { (of_section(Section::Quality).unwrap_or_default()) }
                    @if let Some(diagnostics) = self.diagnostics {
                        h2 { "Network of pairs" }
                        figure.wide { (self.time_axis().network(self.pairs, self.baselines)) }
                        (diagnostics.html(&self.time_axis(), self.display_unit()))
                    }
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
        named(&self.layers, name)
    }

    fn display_unit(&self) -> (f32, &'static str) {
        display_unit(self.wavelength.is_some())
    }

    fn time_axis(&self) -> TimeAxis<'_> {
        TimeAxis { dates: &self.dates, years: self.years }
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
                    (self.time_axis().series(&values, &self.design.curve(&values), unit))
                }
            }
        })
    }
}

fn named<'a>(layers: &'a BTreeMap<String, Band>, name: &str) -> Result<&'a Band> {
    layers.get(name).ok_or_else(|| Error::usage(format!("the report needs {name}")))
}

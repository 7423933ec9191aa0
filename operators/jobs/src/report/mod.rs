//! `report.html`: one page, with its pictures inside it, that shows a time-series result.

mod charts;
mod examples;
mod maps;

use std::path::PathBuf;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use swathflow_insar::Outcome;
use swathflow_raster::source::{Geometry, RealRaster};
use swathflow_tiles::{Rect, Result};

use super::Run;
use super::geocode::Geocoding;
use super::invert::{Coverage, MAP, Model};
use examples::Example;
pub(super) use maps::Map;
use maps::Scale;

/// The memory that making it takes.
pub(super) const BYTES: usize = 32 << 20;

const STYLE: &str = include_str!("style.css");

/// From the staged layers of `run`, and `more` files by their names. Only process 0 can call it.
pub(super) fn page(
    run: &Run,
    model: &Model,
    coverage: &Coverage,
    reference: (usize, usize),
    more: &[(&str, PathBuf)],
    geocoding: Option<&Geocoding>,
) -> Result<String> {
    let (factor, unit) = if model.wavelength.is_some() { (1000.0, "mm") } else { (1.0, "rad") };
    let velocity = Map::read(&run.sealed(0, Model::VELOCITY)?, 1000, factor)?;
    let small = |layer: usize, factor: f32| Map::read(&run.sealed(0, layer)?, 480, factor);
    let std = small(Model::VELOCITY_STD, factor)?;
    let large = |layer: usize, factor: f32| Map::read(&run.sealed(0, layer)?, 1000, factor);
    let examples = velocity
        .examples(&large(Model::VELOCITY_STD, factor)?, &large(Model::TEMPORAL_COHERENCE, 1.0)?);
    let shown = Vec::from_iter(examples.iter().map(|example| (example.label, example.pixel)));
    let limit = velocity.reach();
    let marks = Vec::from_iter(shown.iter().copied().chain([("reference", reference)]));
    let yearly = format!("{unit}/yr");

    let mut quality = vec![
        (
            "Why there is no velocity",
            small(Model::STATUS, 1.0)?
                .figure(&Scale::Classes(&Outcome::WITH_DATA.map(Outcome::name)), &[])?,
        ),
        (
            "Dates in the series",
            small(Model::DATES_USED, 1.0)?
                .figure(&Scale::Rising(model.dates.len() as f32, ""), &[])?,
        ),
        (
            "Standard error",
            std.figure(
                &Scale::Rising(
                    std.ranked().get(std.ranked().len() * 98 / 100).map_or(1.0, |top| top.0),
                    &yearly,
                ),
                &[],
            )?,
        ),
        (
            "Temporal coherence",
            small(Model::TEMPORAL_COHERENCE, 1.0)?.figure(&Scale::Rising(1.0, ""), &[])?,
        ),
        (
            "Tie to the reference",
            small(Model::CONNECTION, 1.0)?
                .figure(&Scale::Classes(&["tied", "not tied", "bridged"]), &[])?,
        ),
        (
            "Triangles of pairs that miss by a cycle",
            small(Model::CLOSURE, 100.0)?.figure(&Scale::Rising(25.0, "%"), &[])?,
        ),
    ];
    for (name, path) in more {
        let map = Map::read(path, 480, 1.0)?;
        let (title, scale) = match *name {
            "shp_count.tif" => (
                "Homogeneous neighbours",
                Scale::Rising(map.ranked().last().map_or(1.0, |top| top.0), ""),
            ),
            "amplitude_dispersion.tif" => ("Amplitude dispersion", Scale::Rising(0.8, "")),
            _ => {
                ("Scatterers", Scale::Classes(&["distributed", "persistent", "too few neighbours"]))
            }
        };
        quality.push((title, map.figure(&scale, &[])?));
    }
    let scale = Scale::Diverging(limit, &yearly, model.wavelength.is_some());
    let main = match geocoding {
        None => velocity.figure(&scale, &marks)?,
        Some(geocoding) => {
            if !model.ground.geometry.frame().is_on_map() {
                quality.push((
                    "Velocity in radar coordinates",
                    small(Model::VELOCITY, factor)?.figure(&scale, &[])?,
                ));
            }
            on_the_map(run, geocoding, factor, &scale, &marks)?
        }
    };
    let series = series_at(run, model, &shown, factor)?;

    let (dates, summary) = (&model.dates, &run.summary);
    let sign = if model.wavelength.is_some() { "toward" } else { "away from" };
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let reasons = Vec::from_iter(
        coverage.reasons().map(|(why, share)| format!("{} {}", why.name(), percent(share))),
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Ground motion, " (dates[0].day) " to " (dates[dates.len() - 1].day) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Ground motion, " (dates[0].day) " to " (dates[dates.len() - 1].day) }
                p {
                    (dates.len()) " dates and " (model.pairs().len()) " pairs, on " (model.size) " pixels. "
                    "Motion is along the line of sight, positive "
                    (sign) " the sensor, and relative to the pixel at row " (reference.0) ", column " (reference.1) "."
                }
                p {
                    "Of the pixels with data, " (percent(coverage.share(Outcome::Solved))) " have a velocity, and "
                    (percent(coverage.share_with_full_series())) " a series on every date."
                    @if !reasons.is_empty() { " Why the rest have no velocity: " (reasons.join(", ")) "." }
                }
                @for warning in &summary.warnings { p.warning { (warning) } }
                h2 { "Velocity" }
                figure.wide { (main) }
                h2 { "Time series" }
                div.panels {
                    @for (Example { label, ground, pixel: (row, col) }, (values, [velocity, std])) in examples.iter().zip(&series) {
                        figure {
                            figcaption { b { (label) } (format!(" at {row},{col}, {ground}: {velocity:.1} ± {std:.1} {yearly}")) }
                            (charts::series(model, values, *velocity, unit))
                        }
                    }
                }
                h2 { "Quality" }
                div.panels { @for (title, figure) in quality { figure { figcaption { (title) } (figure) } } }
                h2 { "Network of pairs" }
                figure.wide { (charts::network(model)) }
                h2 { "Parameters" }
                (parameters(run, model))
            }
        }
    };
    Ok(page.into_string())
}

fn on_the_map(
    run: &Run,
    geocoding: &Geocoding,
    factor: f32,
    scale: &Scale,
    marks: &[(&str, (usize, usize))],
) -> Result<Markup> {
    let moved = marks.iter().filter_map(|&(label, pixel)| {
        geocoding.on_map(pixel).map(|it| Some((label, it?))).transpose()
    });
    let figure = Map::read(&run.sealed(MAP, Model::VELOCITY)?, 1000, factor)?
        .figure(scale, &moved.collect::<Result<Vec<_>>>()?)?;
    let (map, ground) = (&geocoding.map, Geometry::of(&geocoding.map));
    let [down, across] = ground.spacing()?;
    let [high, wide] =
        [down * map.size.rows as f64, across * map.size.cols as f64].map(|metres| metres / 1000.0);
    Ok(html! {
        (figure)
        figcaption {
            (format!("{wide:.1} by {high:.1} km around {:.3}, in ", ground.bounds()?.centre()))
            (map.georeferencing.crs_name.as_deref().unwrap_or("the map's coordinates")) ". The layers are in geo/."
        }
    })
}

/// For each pixel, its dates, and its velocity with its standard error.
fn series_at(
    run: &Run,
    model: &Model,
    pixels: &[(&str, (usize, usize))],
    factor: f32,
) -> Result<Vec<(Vec<f32>, [f32; 2])>> {
    let values = |layer: usize| {
        let reader = RealRaster::open(&run.sealed(0, layer)?, "a result")?.reader()?;
        let value = |&(_, (row, col)): &(&str, (usize, usize))| {
            Ok(reader.read(Rect::pixel(row, col))?[(0, 0)] * factor)
        };
        pixels.iter().map(value).collect::<Result<Vec<_>>>()
    };
    let dates = (0..model.dates.len())
        .map(|date| values(Model::FIRST_DATE + date))
        .collect::<Result<Vec<_>>>()?;
    let (velocity, std) = (values(Model::VELOCITY)?, values(Model::VELOCITY_STD)?);
    Ok((0..pixels.len())
        .map(|at| (dates.iter().map(|date| date[at]).collect(), [velocity[at], std[at]]))
        .collect())
}

fn parameters(run: &Run, model: &Model) -> Markup {
    let typed = |value: &serde_json::Value| value.to_string().replace(['"', '[', ']'], "");
    html! {
        table {
            tr { th { "swathflow" } td { (env!("CARGO_PKG_VERSION")) " " (run.summary.command) } }
            tr { th { "wavelength in use" } td { (model.wavelength.map_or("unknown".to_owned(), |metres| format!("{metres} m"))) } }
            tr { th { "least temporal coherence" } td { (model.least_coherence) } }
            @for (name, value) in &run.summary.parameters { tr { th { "--" (name) } td { (typed(value)) } } }
        }
    }
}

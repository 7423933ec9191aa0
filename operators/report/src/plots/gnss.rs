//! GNSS beside the radar: their velocities against each other, and each station's two series.

use maud::{Markup, html};
use swathflow_kernels::gnss::{Tie, VelocityPair};
use swathflow_tiles::Result;

use super::frame::{MILLIMETRES, TimeChart, WIDTH, at, legend, page, range_of, shown};
use crate::axes::{Axes, ticks};

const RADAR: &str = "#1f5fa8";
const STATION: &str = "#b0b4ba";
const OUTLIER: &str = "#d1495b";
/// The most stations whose series are drawn, and whose velocities are named.
const MOST_PANELS: usize = 12;
const MOST_NAMES: usize = 30;
const SCATTER_HEIGHT: f32 = 470.0;
const PANEL_HEIGHT: f32 = 215.0;

/// One station that was compared. A series is days since 1970 and metres, with NaN for no data.
pub struct StationPlot<'a> {
    /// The station's name.
    pub name: &'a str,
    /// Its velocity and the radar's.
    pub velocities: VelocityPair,
    /// Whether it was left out of the tie.
    pub is_outlier: bool,
    /// Its positions along the line of sight, if it has any.
    pub gnss: Vec<(f64, f64)>,
    /// The radar's tied series.
    pub insar: Vec<(f64, f64)>,
}

/// Draws the radar's tied velocities against the stations', with the line on which they would agree.
fn scatter(stations: &[StationPlot], tie: &Tie) -> Markup {
    let both = |station: &StationPlot| {
        let VelocityPair { gnss, insar, .. } = station.velocities;
        [gnss, tie.velocity(insar, 1.0)].map(|it| it * MILLIMETRES)
    };
    let range @ (low, high) = range_of(stations.iter().flat_map(both));
    let axes = Axes { width: WIDTH / 2.0, height: SCATTER_HEIGHT - 55.0, range };
    let share = |value: f32| (value - low) / (high - low);
    html! {
        (axes.vertical("InSAR with the offset, mm/yr", ticks(range)))
        @for (value, label) in ticks(range) { (axes.tick(share(value), &label)) }
        text x=(axes.x(0.5)) y=(axes.height + 16.0) text-anchor="middle" { "GNSS, mm/yr" }
        line x1=(axes.x(0.0)) y1=(axes.y(low)) x2=(axes.x(1.0)) y2=(axes.y(high)) stroke=(STATION) {}
        @for station in stations {
            @let [gnss, insar] = both(station).map(|it| it as f32);
            @let (x, colour) = (axes.x(share(gnss)), if station.is_outlier { OUTLIER } else { RADAR });
            @let error = (station.velocities.difference.std * MILLIMETRES) as f32;
            @let [bottom, top] = [-error, error].map(|by| axes.y((insar + by).clamp(low, high)));
            line x1=(x) x2=(x) y1=(bottom) y2=(top) stroke=(colour) {}
            (axes.dot(share(gnss), insar, colour, ""))
            @if stations.len() <= MOST_NAMES || station.is_outlier {
                text x=(x + 6.0) y=(axes.y(insar) + 12.0) font-size="11" { (shown(station.name)) }
            }
        }
    }
}

fn caption(tie: &Tie, with_series: usize) -> Markup {
    let [offset, std, rms] = [tie.rate.value, tie.rate.std, tie.rms].map(|it| it * MILLIMETRES);
    let outliers = tie.is_outlier.iter().filter(|it| **it).count();
    html! {
        text font-size="16" { "Velocity toward the sensor" }
        text y="32" { "Stations used: " (tie.is_outlier.len() - outliers) }
        text y="52" { (format!("Offset, GNSS less InSAR: {offset:+.1} ± {std:.1} mm/yr")) }
        text y="72" { (format!("Root mean square about it: {rms:.1} mm/yr")) }
        text y="92" { "A bar is one standard error of a station's difference." }
        (legend(4.0, 132.0, RADAR, "InSAR with the offset"))
        @if with_series > 0 { (legend(4.0, 152.0, STATION, "GNSS positions, moved to the same mean")) }
        @if outliers > 0 { (legend(4.0, 172.0, OUTLIER, "left out as an outlier")) }
        @if with_series > MOST_PANELS {
            text y="212" { "Below are the first " (MOST_PANELS) " of " (with_series) " series." }
        }
    }
}

fn panel(station: &StationPlot) -> Markup {
    let samples = station.gnss.iter().chain(&station.insar);
    let chart = TimeChart::around(samples, MILLIMETRES, [WIDTH / 2.0, PANEL_HEIGHT - 35.0]);
    html! {
        text x="60" y="-4" font-size="14" { (shown(station.name)) }
        (chart.frame("mm"))
        (chart.dots(&station.gnss, STATION, 1.5))
        (chart.line(&station.insar, if station.is_outlier { OUTLIER } else { RADAR }))
    }
}

/// Plots the velocities of `stations` against the radar's with the `tie`, and below that their series.
///
/// # Errors
///
/// Fails if the picture cannot be drawn.
pub fn gnss(stations: &[StationPlot], tie: &Tie) -> Result<Vec<u8>> {
    let with_series = Vec::from_iter(stations.iter().filter(|it| !it.insar.is_empty()));
    let drawn = &with_series[..with_series.len().min(MOST_PANELS)];
    let top_of = |row: usize| SCATTER_HEIGHT + PANEL_HEIGHT * row as f32;
    let contents = html! {
        (at(8.0, 16.0, scatter(stations, tie)))
        (at(WIDTH / 2.0 + 68.0, 40.0, caption(tie, with_series.len())))
        @for (number, station) in drawn.iter().enumerate() {
            (at(8.0 + WIDTH / 2.0 * (number % 2) as f32, top_of(number / 2) + 26.0, panel(station)))
        }
    };
    page(top_of(drawn.len().div_ceil(2)), contents)
}

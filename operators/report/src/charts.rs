//! The report's charts over time, as SVG.

use maud::{Markup, html};

use crate::axes::{Axes, ticks};

pub const INK: &str = "#1f5fa8";
/// The room that a date's label takes.
const LABEL_WIDTH: f32 = 110.0;

/// The dates of a time series, as a horizontal axis.
pub struct TimeAxis<'a> {
    pub dates: &'a [String],
    /// The time of each date since the first.
    pub years: &'a [f64],
}

/// Returns axes whose range holds 0 and `values`, with a margin.
pub fn axes_around(values: &[f32], width: f32, height: f32) -> Axes {
    let low = values.iter().copied().fold(0.0, f32::min);
    let high = values.iter().copied().fold(0.0, f32::max);
    let margin = (0.08 * (high - low)).max(0.01);
    Axes { width, height, range: (low - margin, high + margin) }
}

impl TimeAxis<'_> {
    pub fn share(&self, date: usize) -> f32 {
        (self.years[date] / self.years[self.years.len() - 1]) as f32
    }

    /// Draws `lines` and a dot for each date's value. There is a vertical axis if it has a `title`.
    pub fn chart(&self, axes: Axes, title: Option<&str>, lines: Markup, values: &[f32]) -> Markup {
        let mut free_from = 0.0;
        let labelled = (0..self.dates.len()).filter(|&date| {
            let x = axes.x(self.share(date));
            let has_room = x >= free_from;
            free_from = if has_room { x + LABEL_WIDTH } else { free_from };
            has_room
        });
        html! {
            svg viewBox=(format!("0 0 {} {}", axes.width, axes.height)) font-size="13" role="img" {
                @if let Some(title) = title { (axes.vertical(title, ticks(axes.range))) }
                @for date in labelled { (axes.tick(self.share(date), &self.dates[date])) }
                (lines)
                @for (date, &value) in values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
                    (axes.dot(self.share(date), value, INK, &self.dates[date]))
                }
            }
        }
    }

    /// Draws one pixel's series, the `fitted` value of each date as a curve, and a cross under each missing date.
    pub fn series(&self, values: &[f32], fitted: &[f32], unit: &str) -> Markup {
        let axes = axes_around(values, 500.0, 200.0);
        let missing = (0..values.len()).filter(|&date| values[date].is_nan());
        let x = |date| axes.x(self.share(date));
        let known = fitted.iter().enumerate().filter(|(_, value)| value.is_finite());
        let curve = String::from_iter(
            known.map(|(date, &value)| format!("{:.1},{:.1} ", x(date), axes.y(value))),
        );
        let lines = html! {
            polyline points=(curve) fill="none" stroke="#d1495b" stroke-width="1.5" {}
            @for date in missing {
                text x=(x(date)) y=(axes.height - 26.0) text-anchor="middle" fill="#8a919c" { "×" title { (self.dates[date]) ": no data" } }
            }
        };
        self.chart(axes, Some(unit), lines, values)
    }

    /// Draws the pairs with their `baselines` against time or, without baselines, as arcs.
    pub fn network(&self, pairs: &[(usize, usize)], baselines: Option<&[f64]>) -> Markup {
        let height = |date| baselines.map_or(0.0, |all| (all[date] - all[0]) as f32);
        let heights = Vec::from_iter((0..self.dates.len()).map(height));
        let axes = match baselines {
            Some(_) => axes_around(&heights, 1000.0, 300.0),
            None => Axes { width: 1000.0, height: 140.0, range: (-0.05, 1.0) },
        };
        let x = |date| axes.x(self.share(date));
        let longest = pairs.iter().map(|&(first, second)| x(second) - x(first)).fold(0.0, f32::max);
        let arc = |&(first, second): &(usize, usize)| {
            let [x1, x2] = [first, second].map(x);
            let [y1, y2] = [first, second].map(|date| axes.y(heights[date]));
            let rise = if baselines.is_some() { 0.0 } else { 200.0 * (x2 - x1) / longest };
            let [x, y] = [(x1 + x2) / 2.0, (y1 + y2) / 2.0 - rise];
            format!("M{x1:.1} {y1:.1}Q{x:.1} {y:.1} {x2:.1} {y2:.1}")
        };
        let arcs = html! { path d=(String::from_iter(pairs.iter().map(arc))) fill="none" stroke=(INK) stroke-opacity="0.45" {} };
        self.chart(axes, baselines.map(|_| "perpendicular baseline, m"), arcs, &heights)
    }
}

//! Plots over time, as SVG.

use maud::{Markup, html};

const INK: &str = "#1f5fa8";

/// Round numbers within a range.
pub fn ticks((low, high): (f32, f32)) -> Vec<f32> {
    let power = 10f32.powf(((high - low) / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| (high - low) / step <= 7.0)
        .unwrap_or(power);
    ((low / step).ceil() as i64..=(high / step + 1e-4).floor() as i64)
        .map(|count| count as f32 * step)
        .collect()
}

pub fn number(value: f32) -> String {
    format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The dates of a time series.
#[derive(Clone, Copy)]
pub struct TimeAxis<'a> {
    pub dates: &'a [String],
    /// The time of each since the first.
    pub years: &'a [f64],
}

/// Dates across, and values up.
struct Axes<'a> {
    time: TimeAxis<'a>,
    width: f32,
    height: f32,
    range: (f32, f32),
}

impl<'a> Axes<'a> {
    fn around(time: TimeAxis<'a>, values: &[f32], width: f32, height: f32) -> Self {
        let (low, high) = values
            .iter()
            .fold((0.0, 0.0), |(low, high): (f32, f32), &value| (low.min(value), high.max(value)));
        let margin = (0.08 * (high - low)).max(0.01);
        Self { time, width, height, range: (low - margin, high + margin) }
    }

    fn x(&self, date: usize) -> f32 {
        let years = self.time.years;
        70.0 + (self.width - 115.0) * (years[date] / years[years.len() - 1]) as f32
    }

    fn y(&self, value: f32) -> f32 {
        6.0 + (self.height - 32.0) * (self.range.1 - value) / (self.range.1 - self.range.0)
    }

    /// With a vertical scale if there is a `label` for it.
    fn draw(&self, label: Option<&str>, contents: Markup) -> Markup {
        let (dates, mut free_from) = (self.time.dates, 0.0);
        let mut named = Vec::from_iter(0..dates.len());
        named.retain(|&date| {
            self.x(date) >= free_from && {
                free_from = self.x(date) + 110.0;
                true
            }
        });
        html! {
            svg viewBox=(format!("0 0 {} {}", self.width, self.height)) font-size="13" role="img" {
                @if let Some(label) = label {
                    text transform=(format!("translate(12 {}) rotate(-90)", self.height / 2.0 - 10.0)) text-anchor="middle" { (label) }
                    @for tick in ticks(self.range) {
                        line x1="60" x2=(self.width - 35.0) y1=(self.y(tick)) y2=(self.y(tick)) stroke="#e2e5ea" {}
                        text x="55" y=(self.y(tick) + 4.0) text-anchor="end" { (number(tick)) }
                    }
                }
                @for date in named {
                    line x1=(self.x(date)) x2=(self.x(date)) y1=(self.height - 25.0) y2=(self.height - 19.0) stroke="#1c2330" {}
                    text x=(self.x(date)) y=(self.height - 5.0) text-anchor="middle" { (dates[date]) }
                }
                (contents)
            }
        }
    }

    fn dots(&self, values: &[f32]) -> Markup {
        html! {
            @for (date, value) in values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
                circle cx=(self.x(date)) cy=(self.y(*value)) r="3" fill=(INK) { title { (self.time.dates[date]) } }
            }
        }
    }
}

/// Draws one pixel's dates, the line of its `velocity` through them, and a cross under each date that it lacks.
pub fn series(time: TimeAxis, values: &[f32], velocity: f32, unit: &str) -> Markup {
    let (axes, years) = (Axes::around(time, values, 500.0, 200.0), time.years);
    let (known, missing): (Vec<_>, Vec<_>) =
        (0..values.len()).partition(|&date| values[date].is_finite());
    let levels = Vec::from_iter(
        values
            .iter()
            .zip(years)
            .map(|(value, &year)| value - velocity * year as f32)
            .filter(|level| level.is_finite()),
    );
    let on_line = |date: usize| {
        axes.y(levels.iter().sum::<f32>() / levels.len() as f32 + velocity * years[date] as f32)
    };
    axes.draw(Some(unit), html! {
        @if let [first, .., last] = known[..] { line x1=(axes.x(first)) y1=(on_line(first)) x2=(axes.x(last)) y2=(on_line(last)) stroke="#d1495b" stroke-width="1.5" {} }
        @for date in missing {
            text x=(axes.x(date)) y=(axes.height - 26.0) text-anchor="middle" fill="#8a919c" { "×" title { (time.dates[date]) ": no data" } }
        }
        (axes.dots(values))
    })
}

/// Baselines against time or, without baselines, an arc for each pair.
pub fn network(time: TimeAxis, pairs: &[(usize, usize)], baselines: Option<&[f64]>) -> Markup {
    let heights = match baselines {
        Some(all) => all.iter().map(|baseline| (baseline - all[0]) as f32).collect(),
        None => vec![0.0; time.dates.len()],
    };
    let axes = match baselines {
        Some(_) => Axes::around(time, &heights, 1000.0, 300.0),
        None => Axes { time, width: 1000.0, height: 140.0, range: (-0.05, 1.0) },
    };
    let longest =
        pairs.iter().map(|&(first, second)| axes.x(second) - axes.x(first)).fold(0.0, f32::max);
    let path = |&(first, second): &(usize, usize)| {
        let ([x1, x2], [y1, y2]) = (
            [first, second].map(|date| axes.x(date)),
            [first, second].map(|date| axes.y(heights[date])),
        );
        let rise = if baselines.is_some() { 0.0 } else { 200.0 * (x2 - x1) / longest };
        format!(
            "M{x1:.1} {y1:.1}Q{:.1} {:.1} {x2:.1} {y2:.1}",
            (x1 + x2) / 2.0,
            (y1 + y2) / 2.0 - rise
        )
    };
    axes.draw(baselines.map(|_| "perpendicular baseline, m"), html! {
        path d=(String::from_iter(pairs.iter().map(path))) fill="none" stroke=(INK) stroke-opacity="0.45" {}
        (axes.dots(&heights))
    })
}

//! The frame of an SVG chart: its scales, grid lines and labels.

use maud::{Markup, html};

/// Lists the multiples of a round step within a range, which has at `most` so many steps.
pub fn round_numbers((low, high): (f64, f64), most: f64) -> impl Iterator<Item = f64> {
    let power = 10f64.powf(((high - low) / most).log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
    let step = steps.into_iter().find(|step| (high - low) / step <= most).unwrap_or(10.0 * power);
    ((low / step).ceil() as i64..=(high / step + 1e-4).floor() as i64)
        .map(move |count| count as f64 * step)
}

/// Returns up to eight round numbers within a range.
pub fn ticks((low, high): (f32, f32)) -> Vec<(f32, String)> {
    round_numbers((low.into(), high.into()), 7.0).map(|tick| (tick as f32, label(tick))).collect()
}

/// Formats a tick's value with at most four decimals.
pub fn label(value: impl Into<f64>) -> String {
    format!("{:.4}", value.into()).trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A chart's size in SVG units, margins included, and the range of its vertical axis.
#[derive(Clone, Copy)]
pub struct Axes {
    pub width: f32,
    pub height: f32,
    pub range: (f32, f32),
}

impl Axes {
    /// Returns the coordinate at a `share` of the horizontal axis, from 0 to 1.
    pub fn x(&self, share: f32) -> f32 {
        70.0 + (self.width - 115.0) * share
    }

    /// Returns the coordinate of a value on the vertical axis.
    pub fn y(&self, value: f32) -> f32 {
        6.0 + (self.height - 32.0) * (self.range.1 - value) / (self.range.1 - self.range.0)
    }

    /// Draws the vertical axis with its `title`, and a grid line for each labelled value.
    pub fn vertical(&self, title: &str, ticks: Vec<(f32, String)>) -> Markup {
        html! {
            text transform=(format!("translate(12 {}) rotate(-90)", self.height / 2.0 - 10.0)) text-anchor="middle" { (title) }
            @for (value, label) in ticks {
                line x1="60" x2=(self.width - 35.0) y1=(self.y(value)) y2=(self.y(value)) stroke="#e2e5ea" {}
                text x="55" y=(self.y(value) + 4.0) text-anchor="end" { (label) }
            }
        }
    }

    /// Draws a labelled tick at a `share` of the horizontal axis.
    pub fn tick(&self, share: f32, label: &str) -> Markup {
        let x = self.x(share);
        html! {
            line x1=(x) x2=(x) y1=(self.height - 25.0) y2=(self.height - 19.0) stroke="#1c2330" {}
            text x=(x) y=(self.height - 5.0) text-anchor="middle" { (label) }
        }
    }

    /// Draws one data point, with a `tooltip`.
    pub fn dot(&self, share: f32, value: f32, colour: &str, tooltip: &str) -> Markup {
        html! { circle cx=(self.x(share)) cy=(self.y(value)) r="3" fill=(colour) { title { (tooltip) } } }
    }
}

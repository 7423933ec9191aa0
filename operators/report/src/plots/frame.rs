//! The parts that all plots share: the page, the ranges, and a chart over the calendar.

use jiff::ToSpan;
use jiff::civil::{Date, date};
use maud::{Markup, html};
use swathflow_tiles::Result;

use crate::axes::{Axes, ticks};
use crate::svg_to_png;

pub const WIDTH: f32 = 1000.0;
pub const MILLIMETRES: f64 = 1000.0;
const EPOCH: Date = date(1970, 1, 1);
/// The room that a date's label takes.
const LABEL_WIDTH: f32 = 85.0;
/// The most letters of a name that are shown.
const LONGEST_NAME: usize = 26;

/// Draws `contents` on a page of `height`.
pub fn page(height: f32, contents: Markup) -> Result<Vec<u8>> {
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {WIDTH} {height}")) font-size="13" fill="#1c2330" { (contents) }
    };
    svg_to_png(&svg.into_string())
}

/// Moves `contents` to `x` and `y`.
pub fn at(x: f32, y: f32, contents: Markup) -> Markup {
    html! { g transform=(format!("translate({x} {y})")) { (contents) } }
}

/// Shortens a user's `name`, and drops what XML cannot hold.
pub fn shown(name: &str) -> String {
    let is_text =
        |letter: &char| !letter.is_control() && !['\u{fffe}', '\u{ffff}'].contains(letter);
    let mut letters = name.chars().filter(is_text);
    let start = String::from_iter(letters.by_ref().take(LONGEST_NAME));
    if letters.next().is_some() { start + "…" } else { start }
}

/// Returns the range of those `values` that are known, with a margin.
pub fn range_of(values: impl Iterator<Item = f64>) -> (f32, f32) {
    let known = values.filter(|it| it.is_finite()).map(|it| (it as f32, it as f32));
    let (low, high) =
        known.reduce(|all, it| (all.0.min(it.0), all.1.max(it.1))).unwrap_or_default();
    let margin = (0.08 * (high - low)).max(0.1);
    (low - margin, high + margin)
}

/// A chart of samples, each of which is days since 1970 and a value.
pub struct TimeChart {
    axes: Axes,
    days: (f64, f64),
    /// The factor from a sample's value to the axis.
    factor: f64,
}

impl TimeChart {
    /// Creates a chart of this size that holds `samples`.
    pub fn around<'a>(
        samples: impl Iterator<Item = &'a (f64, f64)> + Clone,
        factor: f64,
        [width, height]: [f32; 2],
    ) -> Self {
        let first = samples.clone().map(|it| it.0).reduce(f64::min).unwrap_or_default();
        let last = samples.clone().map(|it| it.0).fold(first + 1.0, f64::max);
        let range = range_of(samples.map(|it| it.1 * factor));
        Self { axes: Axes { width, height, range }, days: (first, last), factor }
    }

    fn share(&self, day: f64) -> f32 {
        ((day - self.days.0) / (self.days.1 - self.days.0)) as f32
    }

    /// Lists the starts of years, of months or of days, whichever are as many as have room.
    fn calendar(&self) -> Vec<(f64, String)> {
        let room = (self.axes.x(1.0) - self.axes.x(0.0)) / LABEL_WIDTH;
        let least_days = (self.days.1 - self.days.0) / f64::from(room);
        let months = [1, 2, 3, 6, 12, 24, 60, 120, 240];
        let months =
            months.into_iter().find(|&count| 30.0 * f64::from(count) >= least_days).unwrap_or(1200);
        let label = |day: i32| {
            let date = EPOCH.checked_add(day.days()).ok()?;
            let month = 12 * i32::from(date.year()) + i32::from(date.month()) - 1;
            if least_days < 12.0 {
                return (day % (1.25 * least_days).ceil() as i32 == 0).then(|| date.to_string());
            }
            let format = if months < 12 { "%Y-%m" } else { "%Y" };
            (date.day() == 1 && month % months == 0).then(|| date.strftime(format).to_string())
        };
        let days = self.days.0.ceil() as i32..=self.days.1 as i32;
        days.filter_map(|day| Some((day.into(), label(day)?))).collect()
    }

    /// Draws both axes, the vertical one with its `title`.
    pub fn frame(&self, title: &str) -> Markup {
        html! {
            (self.axes.vertical(title, ticks(self.axes.range)))
            @for (day, label) in self.calendar() { (self.axes.tick(self.share(day), &label)) }
        }
    }

    fn place(&self, &(day, value): &(f64, f64)) -> Option<(f32, f32)> {
        let place = (self.axes.x(self.share(day)), self.axes.y((value * self.factor) as f32));
        value.is_finite().then_some(place)
    }

    /// Draws a dot of `radius` for each known sample.
    pub fn dots(&self, samples: &[(f64, f64)], colour: &str, radius: f32) -> Markup {
        let dots = samples.iter().filter_map(|it| self.place(it));
        let path = String::from_iter(dots.map(|(x, y)| format!("M{x:.1} {y:.1}h0.01")));
        html! { path d=(path) stroke=(colour) stroke-width=(2.0 * radius) stroke-linecap="round" {} }
    }

    /// Draws the samples as dots, with a line between them that is broken where one is missing.
    pub fn line(&self, samples: &[(f64, f64)], colour: &str) -> Markup {
        let step = |pair: &[(f64, f64)]| {
            let ((x1, y1), (x2, y2)) = self.place(&pair[0]).zip(self.place(&pair[1]))?;
            Some(format!("M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}"))
        };
        html! {
            path d=(String::from_iter(samples.windows(2).filter_map(step))) stroke=(colour) stroke-opacity="0.6" {}
            (self.dots(samples, colour, if samples.len() > 100 { 2.0 } else { 3.0 }))
        }
    }
}

/// Draws one entry of a legend.
pub fn legend(x: f32, y: f32, colour: &str, text: &str) -> Markup {
    html! {
        circle cx=(x) cy=(y - 4.5) r="4" fill=(colour) {}
        text x=(x + 10.0) y=(y) { (text) }
    }
}

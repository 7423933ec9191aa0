//! The results as SVG: speed-up against workers, and time against items. Both axes are logarithmic.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::results::Row;

const WIDTH: f64 = 760.0;
const PLOT_EDGE: f64 = 360.0;
const MARGIN: f64 = 60.0;
const LEGEND_LINE: f64 = 16.0;

/// Lines of (x, y), by their job, which has a colour, and the rest of their name, which has a dash.
type Lines = BTreeMap<(String, String), Vec<[f64; 2]>>;

/// In place of a job. It is first, and grey.
const LIMIT: &str = "";

pub fn plot(rows: &[Row], cores: u32) -> String {
    let (mut speed_ups, mut times) = (Lines::new(), Lines::new());
    for Row { job, items, split, speed_up, measured, .. } in rows {
        let name = format!(", -n {}", split.processes);
        let (lines, name, point) = match (items, split.tiles_asked) {
            (Some(items), _) => (
                &mut times,
                format!("{name} -w {}", split.workers),
                [f64::from(*items), measured.seconds],
            ),
            (None, Some(tiles)) => {
                (&mut speed_ups, format!("{name}, {tiles} tiles"), [split.peers(), *speed_up])
            }
            (None, None) => (&mut speed_ups, name, [split.peers(), *speed_up]),
        };
        lines.entry((job.to_string(), name)).or_default().push(point);
    }
    if let Some(most) = speed_ups.values().flatten().map(|[peers, _]| *peers).reduce(f64::max) {
        let limit = most.min(cores.into());
        speed_ups.insert(
            (LIMIT.to_owned(), format!("the limit on {cores} core(s)")),
            vec![[1.0; 2], [limit; 2], [most, limit]],
        );
    }
    let (mut charts, mut height) = (Vec::new(), 0.0);
    for (lines, titles) in
        [(speed_ups, ["workers in all", "speed-up"]), (times, ["items", "seconds"])]
    {
        if !lines.is_empty() {
            charts.push(html! { g transform=(format!("translate({MARGIN} {})", height + MARGIN / 2.0)) { (chart(&lines, titles)) } });
            height += PLOT_EDGE.max(LEGEND_LINE * lines.len() as f64) + 1.5 * MARGIN;
        }
    }
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {WIDTH} {height}")) font-family="sans-serif" font-size="12" {
            rect width="100%" height="100%" fill="white" {}
            @for chart in charts { (chart) }
        }
    };
    svg.into_string()
}

/// From one power of two to another.
struct Axis(i32, i32);

impl Axis {
    fn around(lines: &Lines, axis: usize) -> Self {
        let powers = || lines.values().flatten().map(|point| point[axis].log2());
        let low = powers().fold(f64::MAX, f64::min).floor() as i32;
        Self(low, (powers().fold(f64::MIN, f64::max).ceil() as i32).max(low + 1))
    }

    fn place(&self, value: f64) -> f64 {
        PLOT_EDGE * (value.log2() - f64::from(self.0)) / f64::from(self.1 - self.0)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        (self.0..=self.1)
            .map(|power| 2f64.powi(power))
            .map(|value| ((value * 1e3).round() / 1e3, self.place(value)))
    }
}

fn chart(lines: &Lines, [across, up]: [&str; 2]) -> Markup {
    let (x, y) = (Axis::around(lines, 0), Axis::around(lines, 1));
    let jobs = BTreeSet::from_iter(lines.keys().map(|(job, _)| job).filter(|job| *job != LIMIT));
    let colour_of = |job| {
        let own = jobs.iter().zip(colorous::CATEGORY10).find(|(other, _)| **other == job);
        own.map_or("#b0b4ba".to_owned(), |(_, colour)| format!("#{colour:x}"))
    };
    html! {
        @for (value, at) in x.ticks() {
            path d=(format!("M{at:.1} 0V{PLOT_EDGE}")) stroke="#e2e5ea" {}
            text x=(at) y=(PLOT_EDGE + 16.0) text-anchor="middle" { (value) }
        }
        @for (value, at) in y.ticks() {
            path d=(format!("M0 {:.1}H{PLOT_EDGE}", PLOT_EDGE - at)) stroke="#e2e5ea" {}
            text x="-6" y=(PLOT_EDGE - at + 4.0) text-anchor="end" { (value) }
        }
        text x=(PLOT_EDGE / 2.0) y=(PLOT_EDGE + 36.0) text-anchor="middle" { (across) }
        text transform=(format!("translate(-44 {}) rotate(-90)", PLOT_EDGE / 2.0)) text-anchor="middle" { (up) }
        @for (number, ((job, name), points)) in lines.iter().enumerate() {
            @let colour = colour_of(job);
            @let variant = lines.keys().take(number).filter(|(other, _)| other == job).count();
            @let places = Vec::from_iter(points.iter().map(|point| (x.place(point[0]), PLOT_EDGE - y.place(point[1]))));
            @let in_legend = LEGEND_LINE * (number as f64 + 0.5);
            g fill="none" stroke=(colour) stroke-width="2" stroke-dasharray=(format!("6 {}", 3 * variant)) {
                polyline points=(String::from_iter(places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")))) {}
                path d=(format!("M{} {in_legend}h24", PLOT_EDGE + 30.0)) {}
            }
            @for (x, y) in places { circle cx=(x) cy=(y) r="3" fill=(colour) {} }
            text x=(PLOT_EDGE + 60.0) y=(in_legend + 4.0) { (job) (name) }
        }
    }
}

//! Line charts with two logarithmic axes, as an SVG file.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::axes::{Axes, label};

const WIDTH: f32 = 820.0;
const CHART_WIDTH: f32 = 475.0;
const CHART_HEIGHT: f32 = 392.0;
const MARGIN: f32 = 30.0;
const LEGEND_LINE: f32 = 16.0;

/// Lines of positive (x, y), by their group, which has a colour, and the rest of their name, which has a dash.
///
/// The group with the empty name is grey.
pub type Lines = BTreeMap<(String, String), Vec<[f64; 2]>>;

/// Draws the charts that have lines one below another. Each comes with the titles of its x and y axes.
pub fn draw(charts: &[(Lines, [&str; 2])]) -> String {
    let mut drawn = Vec::new();
    let mut top = MARGIN;
    for (lines, titles) in charts.iter().filter(|(lines, _)| !lines.is_empty()) {
        let chart = chart(lines, *titles);
        drawn.push(html! { g transform=(format!("translate(0 {top})")) { (chart) } });
        top += CHART_HEIGHT.max(LEGEND_LINE * lines.len() as f32) + 2.0 * MARGIN;
    }
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {WIDTH} {top}")) font-family="sans-serif" font-size="12" {
            rect width="100%" height="100%" fill="white" {}
            @for chart in drawn { (chart) }
        }
    };
    svg.into_string()
}

/// Returns the exponents of the powers of two that enclose the lines along one axis.
fn exponents(lines: &Lines, axis: usize) -> (f32, f32) {
    let all = || lines.values().flatten().map(|point| point[axis].log2() as f32);
    let low = all().fold(f32::MAX, f32::min).floor();
    (low, all().fold(f32::MIN, f32::max).ceil().max(low + 1.0))
}

fn powers_of_two((low, high): (f32, f32)) -> Vec<(f32, String)> {
    (low as i32..=high as i32).map(|power| (power as f32, label(2f32.powi(power)))).collect()
}

fn chart(lines: &Lines, [x_title, y_title]: [&str; 2]) -> Markup {
    let axes = Axes { width: CHART_WIDTH, height: CHART_HEIGHT, range: exponents(lines, 1) };
    let (low, high) = exponents(lines, 0);
    let share = |exponent: f32| (exponent - low) / (high - low);
    let place = |[x, y]: &[f64; 2]| (share(x.log2() as f32), y.log2() as f32);
    let groups =
        BTreeSet::from_iter(lines.keys().map(|(group, _)| group).filter(|it| !it.is_empty()));
    let colour_of = |group| {
        let own = groups.iter().zip(colorous::CATEGORY10).find(|(other, _)| **other == group);
        own.map_or("#b0b4ba".to_owned(), |(_, colour)| format!("#{colour:x}"))
    };
    html! {
        (axes.vertical(y_title, powers_of_two(axes.range)))
        @for (exponent, label) in powers_of_two((low, high)) { (axes.tick(share(exponent), &label)) }
        text x=(axes.x(0.5)) y=(axes.height + 15.0) text-anchor="middle" { (x_title) }
        @for (number, ((group, name), points)) in lines.iter().enumerate() {
            @let colour = colour_of(group);
            @let variant = lines.keys().take(number).filter(|(other, _)| other == group).count();
            @let in_legend = LEGEND_LINE * (number as f32 + 0.5);
            g fill="none" stroke=(colour) stroke-width="2" stroke-dasharray=(format!("6 {}", 3 * variant)) {
                polyline points=(String::from_iter(points.iter().map(place).map(|(x, y)| format!("{:.1},{:.1} ", axes.x(x), axes.y(y))))) {}
                path d=(format!("M{} {in_legend}h24", axes.width - 15.0)) {}
            }
            @for point in points {
                @let (x, y) = place(point);
                (axes.dot(x, y, &colour, &format!("{}, {:.3}", point[0], point[1])))
            }
            text x=(axes.width + 15.0) y=(in_legend + 4.0) { (group) (name) }
        }
    }
}

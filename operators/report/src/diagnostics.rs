//! The report's section on the residuals of the pairs and the dates, and on the troposphere.

use maud::{Markup, html};
use swathflow_kernels::corrections::Stratification;

use crate::charts::{INK, TimeAxis, axes_around};

/// The pairs that are listed for their residuals, and the most that are listed as unused.
const LISTED: [usize; 2] = [5, 20];

/// One pair's figures. NaN is unknown.
pub struct PairRow {
    /// The indices of the earlier and the later date.
    pub dates: (usize, usize),
    /// The pair's name.
    pub name: String,
    /// Whether the pair was used, in words, with the reason if it was not.
    pub status: &'static str,
    /// Whether the pair was used.
    pub is_used: bool,
    /// The mean coherence.
    pub coherence: f64,
    /// The share of the ground on which all its triplets are off by a cycle.
    pub closure: f64,
    /// The root mean square of its departure from the series, in their unit.
    pub residual: f64,
}

/// How well the pairs and the dates fit a result.
pub struct Diagnostics {
    /// The pairs, with any that were dropped.
    pub pairs: Vec<PairRow>,
    /// The spread of each date about the pixels' straight lines, in the unit of the series.
    pub scatter: Vec<f64>,
    /// The delay that follows height, if it was removed.
    pub stratification: Option<Stratification>,
}

impl Diagnostics {
    /// Renders the section. Motion is shown times `factor`, in `unit`.
    pub(crate) fn html(&self, time: &TimeAxis, (factor, unit): (f32, &str)) -> Markup {
        let scatter = Vec::from_iter(self.scatter.iter().map(|&it| it as f32 * factor));
        let (mut used, unused): (Vec<_>, Vec<_>) = self.pairs.iter().partition(|row| row.is_used);
        used.retain(|row| row.residual.is_finite());
        used.sort_by(|one, other| other.residual.total_cmp(&one.residual));
        let figure =
            |value: f64| if value.is_finite() { format!("{value:.2}") } else { "–".to_owned() };
        html! {
            h2 { "Residuals" }
            div.panels {
                figure {
                    figcaption { "Each pair's departure from the series (RMS). A high one has unwrapping errors or noise." }
                    (pair_chart(&used, time, (factor, unit)))
                }
                figure {
                    figcaption { "Each date's scatter about a straight line. A high one has a turbulent atmosphere, or motion that is not steady." }
                    (dots(time, &scatter, unit))
                }
            }
            p {
                "The pairs with the largest residuals"
                @if !unused.is_empty() { ", and " (unused.len().min(LISTED[1])) " of the " (unused.len()) " that were not used" }
                ". All are in pair_residuals.csv, and the dates in date_residuals.csv."
            }
            table {
                tr { th { "pair" } th { "residual, " (unit) } th { "coherence" } th { "off by a cycle, %" } th { "status" } }
                @for row in used.iter().take(LISTED[0]).chain(unused.iter().take(LISTED[1])) {
                    tr {
                        th { (row.name) }
                        @for value in [row.residual * f64::from(factor), row.coherence, 100.0 * row.closure] { td { (figure(value)) } }
                        td { (row.status) }
                    }
                }
            }
            @if let Some(fit) = &self.stratification { (troposphere(fit, time)) }
        }
    }
}

fn dots(time: &TimeAxis, values: &[f32], title: &str) -> Markup {
    time.chart(axes_around(values, 500.0, 200.0), Some(title), html! {}, values)
}

/// Draws each pair as a bar from its earlier date to its later, at the height of its residual.
fn pair_chart(rows: &[&PairRow], time: &TimeAxis, (factor, unit): (f32, &str)) -> Markup {
    let residuals = Vec::from_iter(rows.iter().map(|row| row.residual as f32 * factor));
    let axes = axes_around(&residuals, 500.0, 200.0);
    let bar = |(row, &residual): (&&PairRow, &f32)| {
        let [from, to] = [row.dates.0, row.dates.1].map(|date| axes.x(time.share(date)));
        format!("M{from:.1} {:.1}H{to:.1}", axes.y(residual))
    };
    let bars = String::from_iter(rows.iter().zip(&residuals).map(bar));
    let lines = html! { path d=(bars) stroke=(INK) stroke-width="2" stroke-opacity="0.6" {} };
    time.chart(axes, Some(unit), lines, &[])
}

fn troposphere(fit: &Stratification, time: &TimeAxis) -> Markup {
    let slopes = Vec::from_iter(fit.profiles.iter().map(|profile| 1000.0 * profile[0] as f32));
    let ([low, high], velocity) = (fit.heights, 1000.0 * fit.apparent_velocity(time.years));
    html! {
        h2 { "Troposphere" }
        div.panels {
            figure {
                figcaption { "The delay that follows height, which was removed from each date." }
                (dots(time, &slopes, "mm per km"))
            }
            p {
                (format!("Left in, it would have moved the highest ground, at {high:.0} m, by {velocity:+.1} mm/yr relative to the lowest, at {low:.0} m. "))
                "Real motion that has the shape of the relief, as when a smooth volcano swells, may be part of that figure."
            }
        }
    }
}

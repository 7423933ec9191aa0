use std::io::Write;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;
use swathflow::jobs::{Event, Summary};
use swathflow::raster::output::WriteDecision;
use swathflow::tiles::Result;

use super::print;

const STEPS: u64 = 1000;

pub fn warn(warnings: &[String]) {
    for message in warnings {
        drop(writeln!(std::io::stderr(), "warning: {}", swathflow::raster::vsi::shown(message)));
    }
}

/// Shows events: progress on stderr, if that is a terminal, and results on stdout.
pub struct Reporter {
    pub json: bool,
    bar: ProgressBar,
}

impl Reporter {
    pub fn new(json: bool, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(STEPS) };
        bar.set_style(
            ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}, {eta} left")
                .expect("the template is valid"),
        );
        Self { json, bar: bar.with_finish(ProgressFinish::AndClear) }
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Stage { command, stage } => {
                self.bar.reset();
                self.bar.set_message(format!("{command}: {stage}"));
            }
            Event::Progress { share } => self.bar.set_position((share * STEPS as f64) as u64),
            Event::Finished(summary) => {
                self.clear();
                // The result is in place, so a summary that cannot be printed fails nothing.
                drop(self.print(&summary, outcome));
            }
        }
    }

    /// Takes the progress bar away.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub fn plan(&self, summary: &Summary) -> Result<()> {
        self.print(summary, plan)
    }

    fn print(&self, summary: &Summary, as_text: fn(&Summary) -> String) -> Result<()> {
        warn(&summary.warnings);
        print(
            &(if self.json { serde_json::json!(summary).to_string() } else { as_text(summary) }
                + "\n"),
        )
    }
}

fn facts(summary: &Summary) -> String {
    let fact = |(name, value): (&String, &Value)| match value.as_u64() {
        Some(count) => {
            format!(", {count} {}", if count == 1 { name.trim_end_matches('s') } else { name })
        }
        None => match value.as_f64().unwrap_or_default() {
            number if (0.1..1e6).contains(&number) => format!(", {name} {number:.2}"),
            number => format!(", {name} {number:.2e}"),
        },
    };
    format!(
        "{}x{} pixels{}",
        summary.rows,
        summary.cols,
        summary
            .facts
            .iter()
            .filter(|(name, value)| value.is_number() && !name.starts_with("share_"))
            .map(fact)
            .collect::<String>()
    )
}

/// A line for each date's offsets, and for each pair's ramp.
fn estimates(summary: &Summary) -> String {
    let list = |name: &str| summary.facts.get(name).and_then(Value::as_array).into_iter().flatten();
    let number = |of: &Value, key: &str| of[key].as_f64().unwrap_or_default();
    let text = |of: &Value, key: &str| of[key].as_str().unwrap_or_default().to_owned();
    let offsets = list("offsets").map(|fit| {
        let [rows, cols, residual, correlation] =
            ["row_offset", "col_offset", "residual", "correlation"].map(|key| number(fit, key));
        format!(
            "\n  {}  {rows:+.3} rows, {cols:+.3} columns; degree {} from {} of {} patches, residual {residual:.3}, {} {correlation:.2}",
            text(fit, "date"), fit["degree"], fit["patches_used"], fit["patches"], text(fit, "matched_by").replace("amplitude", "amplitude correlation")
        )
    });
    let ramps = list("ramps").map(|ramp| {
        let [down, across] = ["cycles_per_row", "cycles_per_column"].map(|key| number(ramp, key));
        format!(
            "\n  {}  ramp of {down:+.6} cycles a row, {across:+.6} a column",
            text(ramp, "pair")
        )
    });
    let said = |key: &str, start: &str| {
        summary.facts.get(key).and_then(Value::as_str).map(|it| format!("{start}{it}"))
    };
    let reference = (summary.facts.get("reference_pixel"))
        .map(|pixel| format!("\n  relative to the pixel at {},{}", pixel[0], pixel[1]))
        .into_iter()
        .chain(said("reference_lonlat", ", which lies at "))
        .chain(said("geometry", "\n  geometry from "))
        .chain(said("crs", "\n  mapped in "));
    offsets.chain(ramps).chain(reference).chain(coverage(summary)).collect()
}

/// A line on how much ground has a velocity, and why the rest has none.
fn coverage(summary: &Summary) -> Option<String> {
    let percent = |share: &Value| format!("{:.1}%", 100.0 * share.as_f64().unwrap_or_default());
    let share = |key: &str| summary.facts.get(key).map(percent);
    let reasons = summary.facts.get("shares_without_velocity")?.as_object()?.iter();
    let reasons =
        reasons.map(|(reason, share)| format!("; {} {}", reason.replace('_', " "), percent(share)));
    let (velocity, series) = (share("share_with_velocity")?, share("share_with_full_series")?);
    Some(format!(
        "\n  {velocity} has a velocity, and {series} a full series{}",
        String::from_iter(reasons)
    ))
}

fn outcome(summary: &Summary) -> String {
    let Summary { command, output, resumed_rows, resumed_images, .. } = summary;
    if summary.action == WriteDecision::UpToDate {
        return format!("{command}: {output} is up to date");
    }
    let resumed = if *resumed_rows > 0 {
        format!(", continuing from row {resumed_rows}")
    } else if *resumed_images > 0 {
        format!(", keeping {resumed_images} from an earlier run")
    } else {
        String::new()
    };
    format!(
        "{command}: wrote {output} ({}) in {:.2} s{resumed}{}{}",
        facts(summary),
        summary.seconds.unwrap_or_default(),
        estimates(summary),
        String::from_iter(summary.device_notes.iter().map(|note| format!("\n  {note}")))
    )
}

fn plan(summary: &Summary) -> String {
    let Summary { command, output, files, tile, tiles, workers, processes, simd, .. } = summary;
    let action =
        if summary.action == WriteDecision::UpToDate { "nothing to do for" } else { "would write" };
    let parameters: Vec<_> = summary
        .parameters
        .iter()
        .map(|(name, value)| format!("{name} {}", value.to_string().trim_matches('"')))
        .collect();
    let (planned, budget) =
        (ByteSize(summary.memory_planned as u64), ByteSize(summary.memory_budget as u64));
    [
        format!("{command}: {action} {output} ({})", facts(summary)),
        format!("  parameters  {}", parameters.join(", ")),
        format!("  work        {tiles} tile(s) of {tile} on {processes} process(es) of {workers} worker(s), with {simd}"),
        format!("  memory      up to {planned} a process, of {budget}"),
        format!("  files       {}", files.join("\n              ")),
    ]
    .join("\n")
}

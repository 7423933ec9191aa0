//! Printing: results on standard output, and warnings and progress on standard error.

use std::io::Write;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use swathflow::jobs::{Event, Summary};
use swathflow::raster::output::WriteDecision;
use swathflow::raster::vsi;
use swathflow::tiles::{Context, Result};

const BAR_LENGTH: u64 = 1000;

/// Prints `text` without its secrets, unless a read has failed. A reader that has seen enough, as `head`
/// does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(vsi::shown(vsi::check_io_errors(Ok(text))?).as_bytes()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context(|| "cannot print"),
    }
}

pub fn warn(warnings: &[String]) {
    for message in warnings {
        drop(writeln!(std::io::stderr(), "warning: {}", vsi::shown(message)));
    }
}

/// A printer of events: progress on stderr, if that is a terminal, and results on stdout.
pub struct Reporter {
    pub json: bool,
    bar: ProgressBar,
}

impl Reporter {
    pub fn new(json: bool, quiet: bool) -> Self {
        // Other processes log to the same terminal, and could not redraw the bar around their lines.
        let is_hidden =
            quiet || tracing::level_filters::LevelFilter::current() >= tracing::Level::INFO;
        let bar = if is_hidden { ProgressBar::hidden() } else { ProgressBar::new(BAR_LENGTH) };
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}, {eta} left");
        bar.set_style(style.expect("the template is valid"));
        Self { json, bar: bar.with_finish(ProgressFinish::AndClear) }
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Stage { command, stage, position } => {
                let position =
                    position.map(|[number, count]| format!("stage {number} of {count}, "));
                self.bar.reset();
                self.bar.set_message(format!("{}{command}: {stage}", position.unwrap_or_default()));
            }
            Event::Progress { share } => self.bar.set_position((share * BAR_LENGTH as f64) as u64),
            Event::Finished(summary) => {
                self.clear();
                // The result is in place, so a summary that cannot be printed fails nothing.
                warn(&summary.warnings);
                drop(self.print(json!(summary), &outcome(&summary)));
            }
        }
    }

    /// Takes the progress bar away.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub fn plan(&self, summary: &Summary) -> Result<()> {
        warn(&summary.warnings);
        self.print(json!(summary), &plan(summary))
    }

    /// Prints `json` with `--json`, and otherwise the lines of `text`, if it has any.
    pub fn print(&self, json: Value, text: &str) -> Result<()> {
        let lines = if self.json { &json.to_string() } else { text };
        if lines.is_empty() { Ok(()) } else { print(&format!("{lines}\n")) }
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
    let numbers = summary.facts.iter().filter(|(_, value)| value.is_number());
    let numbers = numbers.filter(|(name, _)| !name.starts_with("share_"));
    format!("{}x{} pixels{}", summary.rows, summary.cols, String::from_iter(numbers.map(fact)))
}

/// Returns a line for each date's offsets or orbit and each pair's ramp, and lines on the reference and the geometry.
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
        let pair = text(ramp, "pair");
        format!("\n  {pair}  ramp of {down:+.6} cycles a row, {across:+.6} a column")
    });
    let acquisitions = list("acquisitions").map(|date| {
        let each = date["azimuth_offsets"].as_object().into_iter().flatten();
        let offsets = each.map(|(swath, offset)| match offset["lines"].as_f64() {
            Some(lines) => format!("; {swath} {lines:+.4} +- {:.4} lines", number(offset, "error")),
            None => format!("; {swath} not measured"),
        });
        // The kind is the fourth word of an orbit file's name.
        let orbit = date["orbits"][0].as_str().unwrap_or_default();
        let orbit = orbit.split('_').nth(3).unwrap_or(orbit);
        let (baseline, offsets) = (number(date, "baseline"), String::from_iter(offsets));
        format!("\n  {}  {orbit} orbit; baseline {baseline:+.1} m{offsets}", text(date, "date"))
    });
    let phrase = |key: &str, start: &str| {
        summary.facts.get(key).and_then(Value::as_str).map(|it| format!("{start}{it}"))
    };
    let reference = (summary.facts.get("reference_pixel"))
        .map(|pixel| format!("\n  relative to the pixel at {},{}", pixel[0], pixel[1]))
        .into_iter()
        .chain(phrase("reference_lonlat", ", which lies at "))
        .chain(phrase("geometry", "\n  geometry from "))
        .chain(phrase("crs", "\n  mapped in "));
    let levels = (1..).zip(list("objects").zip(list("scales"))).map(|(level, (count, scale))| {
        let scale = scale.as_f64().unwrap_or_default() as f32;
        format!("\n  level {level}: {count} objects, at scale {scale}")
    });
    offsets
        .chain(phrase("compared", "\n  compared: "))
        .chain(levels)
        .chain(ramps)
        .chain(acquisitions)
        .chain(phrase("no_spectral_diversity", "\n  no spectral diversity, since "))
        .chain(reference)
        .chain(coverage(summary))
        .chain(list("findings").filter_map(Value::as_str).map(|finding| format!("\n  {finding}")))
        .chain(gnss(summary))
        .collect()
}

/// Returns a line on how much ground has a velocity, and why the rest has none.
fn coverage(summary: &Summary) -> Option<String> {
    let percent = |share: &Value| match 100.0 * share.as_f64().unwrap_or_default() {
        tiny if tiny > 0.0 && tiny < 0.05 => "under 0.1%".to_owned(),
        percent => format!("{percent:.1}%"),
    };
    let share = |key: &str| summary.facts.get(key).map(percent);
    let reasons = summary.facts.get("shares_without_velocity")?.as_object()?.iter();
    let reasons =
        reasons.map(|(reason, share)| format!("; {} {}", reason.replace('_', " "), percent(share)));
    let (velocity, series) = (share("share_with_velocity")?, share("share_with_full_series")?);
    let reasons = String::from_iter(reasons);
    Some(format!("\n  {velocity} has a velocity, and {series} a full series{reasons}"))
}

/// Returns a line on how a result agrees with GNSS.
fn gnss(summary: &Summary) -> Option<String> {
    let facts = summary.facts.get("gnss")?;
    let [offset, std, rms] =
        ["offset", "offset_std", "rms"].map(|key| 1e3 * facts[key].as_f64().unwrap_or_default());
    let (used, outside) = (&facts["stations_used"], &facts["stations_outside"]);
    Some(format!(
        "\n  GNSS less InSAR is {offset:+.1} +- {std:.1} mm/yr, with {rms:.1} rms about that; stations used: {used}, outside: {outside}"
    ))
}

fn outcome(summary: &Summary) -> String {
    let Summary { command, output, resumed_rows, resumed_images, .. } = summary;
    if summary.action == WriteDecision::UpToDate {
        return format!("{command}: {output} is up to date");
    }
    let resumed = if *resumed_rows > 0 {
        format!(", continuing from row {resumed_rows}")
    } else if summary.kept_files > 0 {
        format!(", keeping {} file(s) from an earlier run", summary.kept_files + resumed_images)
    } else if *resumed_images > 0 {
        format!(", keeping {resumed_images} from an earlier run")
    } else {
        String::new()
    };
    let (facts, estimates) = (facts(summary), estimates(summary));
    let seconds = summary.seconds.unwrap_or_default();
    let notes = String::from_iter(summary.device_notes.iter().map(|note| format!("\n  {note}")));
    format!("{command}: wrote {output} ({facts}) in {seconds:.2} s{resumed}{estimates}{notes}")
}

fn plan(summary: &Summary) -> String {
    let Summary { command, output, files, tile, tiles, workers, processes, simd, .. } = summary;
    let action =
        if summary.action == WriteDecision::UpToDate { "nothing to do for" } else { "would write" };
    let parameter = |(name, value): (&String, &Value)| {
        format!("{name} {}", value.to_string().trim_matches('"'))
    };
    let parameters = Vec::from_iter(summary.parameters.iter().map(parameter));
    let [planned, budget] =
        [summary.memory_planned, summary.memory_budget].map(|bytes| ByteSize(bytes as u64));
    [
        format!("{command}: {action} {output} ({})", facts(summary)),
        format!("  parameters  {}", if parameters.is_empty() { "none".into() } else { parameters.join(", ") }),
        format!("  work        {tiles} tile(s) of {tile} on {processes} process(es) of {workers} worker(s), with {simd}"),
        format!("  memory      up to {planned} a process, of {budget}"),
        format!("  files       {}", files.join("\n              ")),
    ]
    .join("\n")
}

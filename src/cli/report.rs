use std::io::Write;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use swathflow::jobs::{Event, Summary};
use swathflow::raster::output::Verdict;
use swathflow::tiles::Result;

use super::print;

/// Shows events: progress on stderr, if that is a terminal, and results on stdout.
pub struct Reporter {
    pub json: bool,
    bar: ProgressBar,
}

impl Reporter {
    pub fn new(json: bool, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Self { json, bar: bar.with_finish(ProgressFinish::AndClear) }
    }

    pub fn show(&self, event: Event) {
        let style =
            |template| ProgressStyle::with_template(template).expect("the template is valid");
        match event {
            Event::Warning { message } => {
                self.bar.suspend(|| drop(writeln!(std::io::stderr(), "warning: {message}")))
            }
            Event::Stage { command, stage } => {
                self.bar.set_style(style("{msg} {spinner} {elapsed}"));
                self.bar.reset();
                self.bar.set_message(format!("{command}: {stage}"));
            }
            Event::Progress { total: 0, .. } => self.bar.tick(),
            Event::Progress { done, total } => {
                self.bar.set_style(style("{msg} {wide_bar} {percent}% {elapsed}, {eta} left"));
                self.bar.set_length(total as u64);
                self.bar.set_position(done as u64);
            }
            Event::Finished(summary) => {
                self.bar.finish_and_clear();
                // The result is in place, so a summary that cannot be printed fails nothing.
                drop(self.print(&summary, outcome));
            }
        }
    }

    pub fn plan(&self, summary: &Summary) -> Result<()> {
        self.print(summary, plan)
    }

    fn print(&self, summary: &Summary, as_text: fn(&Summary) -> String) -> Result<()> {
        print(
            &(if self.json { serde_json::json!(summary).to_string() } else { as_text(summary) }
                + "\n"),
        )
    }
}

fn facts(summary: &Summary) -> String {
    let fact = |(name, value): (&String, &serde_json::Value)| match value.as_u64() {
        Some(count) => {
            format!(", {count} {}", if count == 1 { name.trim_end_matches('s') } else { name })
        }
        None => format!(
            ", {name} {}",
            value.as_f64().map_or(value.to_string(), |number| format!("{number:.3e}")
                .parse::<f64>()
                .unwrap_or(number)
                .to_string())
        ),
    };
    format!(
        "{}x{} pixels{}",
        summary.rows,
        summary.cols,
        summary.facts.iter().map(fact).collect::<String>()
    )
}

fn outcome(summary: &Summary) -> String {
    let Summary { command, output, resumed_rows, .. } = summary;
    if summary.action == Verdict::UpToDate {
        return format!("{command}: {output} is up to date");
    }
    let resumed = if *resumed_rows > 0 {
        format!(", continuing from row {resumed_rows}")
    } else {
        String::new()
    };
    format!(
        "{command}: wrote {output} ({}) in {:.2} s{resumed}",
        facts(summary),
        summary.seconds.unwrap_or_default()
    )
}

fn plan(summary: &Summary) -> String {
    let Summary { command, output, files, tile, tiles, workers, processes, simd, .. } = summary;
    let action =
        if summary.action == Verdict::UpToDate { "nothing to do for" } else { "would write" };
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

//! `export`: a time-series result for other programs. Process 0 streams it through, strip by strip.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use jiff::civil::Time;
use swathflow_formats::Viewing;
use swathflow_formats::exports::{EXPORT_FORMATS, ExportFiles, ExportFormat, ExportTarget};
use swathflow_tiles::text::number;

use crate::options::time_of_day;
use crate::prelude::*;
use crate::reading::{LookOptions, open_series, refuse_creation_options, step_on_leader};

/// Write a time-series result as a netCDF cube, as points, or for MintPy
#[derive(Clone, Debug, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ExportJob {
    /// A folder with a time series, as `displacement` or `invert` writes
    #[arg(value_name = "DIR")]
    #[serde(skip)]
    pub folder: PathBuf,
    /// What to write
    #[arg(long, value_parser = format_parser())]
    pub to: &'static ExportFormat,
    /// A .nc file, a .gpkg or .csv file for points, or a folder for MintPy
    #[arg(short, long, value_name = "OUTPUT")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The look angles.
    #[command(flatten, next_help_heading = "For MintPy")]
    #[serde(flatten)]
    pub look: LookOptions,
    /// The slant range in the middle of the scene [default: from the result]
    #[arg(long, value_name = "METRES", value_parser = slant_range)]
    pub slant_range: Option<f64>,
    /// The time of day of the acquisitions, in UTC [default: from the result]
    #[arg(long, value_name = "HH:MM:SS", value_parser = time_of_day)]
    #[serde(serialize_with = "as_optional_text")]
    pub time_of_day: Option<Time>,
}

fn format_parser() -> impl TypedValueParser<Value = &'static ExportFormat> {
    let values =
        EXPORT_FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.help));
    let named = |name: String| EXPORT_FORMATS.iter().find(|format| format.name == name);
    PossibleValuesParser::new(values).map(move |name| named(name).expect("it is a possible value"))
}

/// Parses a slant range. Kilometres are the likely slip.
fn slant_range(text: &str) -> Result<f64, &'static str> {
    number(text, |it: &f64| (2e3..1e8).contains(it), "expected metres, such as 850000")
}

impl ExportJob {
    /// Puts what the options give in place of what `viewing` has.
    fn apply(&self, viewing: &mut Viewing) -> Result<()> {
        let is_given = self.look != LookOptions::default()
            || self.slant_range.is_some()
            || self.time_of_day.is_some();
        if is_given && !self.to.has_viewing {
            return Err(Error::usage(
                "--incidence, --heading, --slant-range and --time-of-day are for --to mintpy",
            ));
        }
        viewing.slant_range = self.slant_range.or(viewing.slant_range);
        viewing.time = self.time_of_day.or(viewing.time);
        self.look.apply(viewing)
    }
}

impl Job for ExportJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        refuse_creation_options("export", options)?;
        let (_, mut series) = open_series(&self.folder, options)?;
        self.apply(&mut series.viewing)?;
        let inputs = series.files();
        let empty =
            if self.to.has_empty_dates { Vec::new() } else { series.remove_empty_dates()? };
        let mut plan = (self.to.plan)(&series, &self.output)?;
        plan.warnings
            .extend(empty.iter().map(|date| format!("no pixel has {date}, so it is left out")));
        let output = match plan.files {
            ExportFiles::Folder(names) => Output::folder(&self.output, Contents::Attached(names)),
            ExportFiles::Single(extension) => {
                file_name(&self.output, extension)?;
                Output::file(&self.output, Contents::Other)
            }
        };
        let (write, exported) = (self.to.write, series.clone());
        let work = move |run: &mut Run| {
            let summary = run.cluster.share(|| {
                let target = ExportTarget {
                    staging: &run.stagings[0],
                    shown: run.outputs[0].destination.path(),
                    tags: &run.tags,
                    status: run.cluster.status(),
                };
                write(&exported, &target)
            })?;
            run.fact(&summary.count.0, summary.count.1);
            summary.warning.into_iter().for_each(|warning| run.warn(warning));
            Ok(())
        };
        let manifest = manifest("export", self, options, &inputs);
        let step = step_on_leader(&series, manifest, vec![output], (plan.bytes, resources), work)?;
        Ok(Step { warnings: plan.warnings, ..step })
    }

    fn memory_remedy(&self) -> &'static str {
        "a narrower --crop"
    }
}

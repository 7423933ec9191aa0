//! One `[[step]]` of a workflow file.

use std::ops::Range;
use std::path::Component;

use clap::{Args, Command, FromArgMatches};
use swathflow_jobs::PairsJob;
use swathflow_raster::output::Format;

use crate::commands::{StepArguments, Table};
use crate::condition::Condition;
use crate::prelude::*;
use crate::trigger::Seconds;

/// A step as the file gives it. Each value keeps its span, for diagnostics.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct StepSpec {
    pub name: Spanned<String>,
    #[serde(default)]
    pub after: Vec<Spanned<String>>,
    pub when: Option<Spanned<Condition>>,
    pub for_each: Option<Spanned<ForEach>>,
    pub inputs: Option<Vec<Spanned<String>>>,
    pub output: Spanned<String>,
    pub command: Option<Spanned<String>>,
    #[serde(default)]
    pub options: Table,
    pub program: Option<Spanned<Vec<Spanned<String>>>>,
    pub stage: Option<Spanned<StagingFormat>>,
    pub output_type: Option<Spanned<OutputType>>,
    pub output_nodata: Option<Spanned<f64>>,
    pub fill: Option<Spanned<f64>>,
    pub timeout: Option<Spanned<Seconds>>,
    pub retries: Option<Spanned<u32>>,
}

/// A step's `for-each`: one of `file`, `pair` and `tile`, with its options.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ForEach {
    pub file: Option<String>,
    pub pair: Option<String>,
    #[serde(default)]
    pub options: Table,
    pub tile: Option<usize>,
    pub halo: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum StagingFormat {
    GTiff,
    #[serde(rename = "ENVI")]
    Envi,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum OutputType {
    Byte,
    Int16,
    UInt16,
    UInt32,
    Float32,
    Float64,
    CFloat32,
}

/// The options of commands that name a further output.
pub const OUTPUT_OPTIONS: [&str; 6] = ["mean", "table", "polygons", "preview", "adjacency", "plot"];

/// Removes `.` and `..`, so that all spellings of a path without symbolic links are equal.
pub fn normalized(path: &str) -> PathBuf {
    Path::new(path).components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            part => normal.push(part),
        }
        normal
    })
}

impl StepSpec {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn for_each(&self) -> ForEach {
        self.for_each.as_ref().map(|it| it.get_ref().clone()).unwrap_or_default()
    }

    pub fn retries(&self) -> u32 {
        self.retries.as_ref().map_or(0, |count| *count.get_ref())
    }

    /// Returns the format to which the program's inputs are copied, if they are. A tile is always staged.
    pub fn staged_as(&self) -> Option<Format> {
        match self.stage.as_ref().map(Spanned::get_ref) {
            Some(StagingFormat::Envi) => Some(Format::Envi),
            Some(StagingFormat::GTiff) => Some(Format::GeoTiff),
            None => self.for_each().tile.map(|_| Format::GeoTiff),
        }
    }

    /// Lists the steps that this one comes after, each with where the file says so.
    pub fn needs(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        let named = self.after.iter().map(|name| (name.get_ref().as_str(), name.span()));
        named.chain(self.when.iter().map(|it| (it.get_ref().step.as_str(), it.span())))
    }

    /// Lists the paths that it reads, each with where the file says so.
    pub fn reads(&self) -> impl Iterator<Item = (&String, Range<usize>)> {
        let each = self.for_each.iter().flat_map(|it| {
            it.get_ref().file.iter().chain(&it.get_ref().pair).map(|path| (path, it.span()))
        });
        self.inputs.iter().flatten().map(|it| (it.get_ref(), it.span())).chain(each)
    }

    /// Returns the job that selects the pairs, if this is a step for each pair.
    pub fn pairs_job(&self) -> Result<Option<PairsJob>, Diagnostic> {
        let ForEach { pair, options, .. } = self.for_each();
        let Some(stack) = pair else { return Ok(None) };
        let given =
            StepArguments { inputs: &[stack], output: None, options: &options, values: &[] };
        let command = PairsJob::augment_args(Command::new("step"));
        given.parse(command, PairsJob::from_arg_matches).map(Some)
    }
}

//! The workflow file.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use swathflow_raster::output::Format;
use swathflow_raster::source::read_text;
use swathflow_tiles::{Error, Result};
use toml::Spanned;

use super::check::{check_reads, check_steps};
use super::commands::{Fault, Given, Table, parse};
use super::condition::Condition;
use super::order::{Writers, in_order};
use super::trigger::{Seconds, Trigger};
use swathflow_jobs::PairsJob;

const FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    trigger: Option<Spanned<Trigger>>,
    #[serde(default)]
    step: Vec<Step>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<u32>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Step {
    pub name: Spanned<String>,
    #[serde(default)]
    pub after: Vec<Spanned<String>>,
    pub when: Option<Spanned<Condition>>,
    pub for_each: Option<Spanned<Each>>,
    pub inputs: Option<Vec<Spanned<String>>>,
    pub output: Spanned<String>,
    pub command: Option<Spanned<String>>,
    #[serde(default)]
    pub options: Table,
    pub program: Option<Spanned<Vec<Spanned<String>>>>,
    pub stage: Option<Spanned<Staged>>,
    pub output_type: Option<Spanned<OutputType>>,
    pub output_nodata: Option<Spanned<f64>>,
    pub fill: Option<Spanned<f64>>,
    pub timeout: Option<Spanned<Seconds>>,
    pub retries: Option<Spanned<u32>>,
}

/// One of `file`, `pair` and `tile`, with what goes with it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Each {
    pub file: Option<String>,
    pub pair: Option<String>,
    #[serde(default)]
    pub options: Table,
    pub tile: Option<usize>,
    pub halo: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum Staged {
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

/// A workflow file that has been checked.
#[derive(Clone, Debug)]
pub struct Workflow {
    pub(super) path: PathBuf,
    pub(super) trigger: Option<Trigger>,
    /// Each comes after those that it needs.
    pub(super) steps: Vec<Step>,
    pub(super) writers: Writers,
}

pub(super) fn fault<T>(span: Range<usize>, message: impl ToString) -> Result<T, Fault> {
    Err(Fault(message.to_string(), Some(span)))
}

impl Workflow {
    /// An error names its line.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        Self::parse(&text, path).map_err(|fault| {
            let line =
                fault.line_in(&text).map(|line| format!(": line {line}")).unwrap_or_default();
            Error::failed(format!("{}{line}: {}", path.display(), fault.0))
        })
    }

    /// Whether it waits for files or for a time.
    pub fn has_trigger(&self) -> bool {
        self.trigger.is_some()
    }

    /// The folder that its paths count from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The same for the `text` of such a file.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Fault> {
        let of_toml = |error: toml::de::Error| {
            Fault(error.message().trim().replace('\n', "; "), error.span())
        };
        let Versioned { version } = toml::from_str(text).map_err(of_toml)?;
        if let Some(version) = version.filter(|version| *version.get_ref() != FORMAT) {
            return fault(
                version.span(),
                format!("it has version {version}, and this swathflow reads version {FORMAT}"),
            );
        }
        let File { trigger, step: steps, .. } = toml::from_str(text).map_err(of_toml)?;
        if let Some((span, own)) = trigger.as_ref().map(|it| (it.span(), it.get_ref())) {
            match (&own.files, &own.cron, &own.time_zone) {
                (None, None, _) => return fault(span, "a trigger needs `files` or `cron`"),
                (_, Some(_), None) => {
                    return fault(span, "`cron` needs a `time-zone`, such as \"UTC\"");
                }
                _ => {}
            }
        }
        if steps.is_empty() {
            return Err(Fault("it has no [[step]]".to_owned(), None));
        }
        let path = std::path::absolute(path).map_err(|cause| Fault(cause.to_string(), None))?;
        check_steps(&steps, path.parent().unwrap_or(&path))?;
        let steps = in_order(steps)?;
        let writers = Writers::of(&steps);
        check_reads(&steps, &writers)?;
        Ok(Self { path, trigger: trigger.map(Spanned::into_inner), steps, writers })
    }
}

/// The same for each spelling of a path that has no links.
pub(super) fn plain(path: &str) -> PathBuf {
    Path::new(path).components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
        plain
    })
}

/// Where the program `name` is: a path from `folder`, or a name on the search path.
pub(super) fn find_program(name: &str, folder: &Path) -> Option<PathBuf> {
    which::which_in(name, std::env::var_os("PATH"), folder).ok()
}

impl Step {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn each(&self) -> Each {
        self.for_each.as_ref().map(|it| it.get_ref().clone()).unwrap_or_default()
    }

    /// A tile is always staged.
    pub fn staged_as(&self) -> Option<Format> {
        match self.stage.as_ref().map(Spanned::get_ref) {
            Some(Staged::Envi) => Some(Format::Envi),
            Some(Staged::GTiff) => Some(Format::GeoTiff),
            None => self.each().tile.map(|_| Format::GeoTiff),
        }
    }

    /// The steps that it comes after, each with where the file says so.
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

    pub fn pairs_job(&self) -> Result<Option<PairsJob>, Fault> {
        let Each { pair, options, .. } = self.each();
        pair.map(|stack| {
            parse(&Given { inputs: &[stack], output: None, options: &options, values: &[] })
        })
        .transpose()
    }
}

//! The workflow file, and its check before anything runs.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use swathflow_raster::check_inside;
use swathflow_raster::output::Format;
use swathflow_raster::source::read_text;
use swathflow_tiles::{Error, Result};
use toml::Spanned;

use super::commands::{COMMANDS, Fault, Given, Table, parse};
use super::condition::Condition;
use super::tasks::path_of;
use super::template::{fill, placeholders};
use super::trigger::{Seconds, Trigger};
use crate::jobs::PairsJob;

const FORMAT: u32 = 1;
const MOST_RETRIES: u32 = 10;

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
}

fn fault<T>(span: Range<usize>, message: impl ToString) -> Result<T, Fault> {
    Err(Fault(message.to_string(), Some(span)))
}

impl Workflow {
    /// An error names its line.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        Self::parse(&text, path).map_err(|fault| {
            let line =
                fault.line_in(&text).map(|line| format!(": line {line}")).unwrap_or_default();
            Error::Failed(format!("{}{line}: {}", path.display(), fault.0))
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
        for (at, step) in steps.iter().enumerate() {
            step.check_among(&steps[..at], &steps)?;
            step.check_work(path.parent().unwrap_or(&path))
                .map_err(|Fault(message, span)| Fault(message, span.or(Some(step.name.span()))))?;
        }
        let steps = in_order(steps)?;
        check_reads(&steps)?;
        Ok(Self { path, trigger: trigger.map(Spanned::into_inner), steps })
    }
}

/// In the file's order, as far as their needs allow.
fn in_order(mut waiting: Vec<Step>) -> Result<Vec<Step>, Fault> {
    let mut ordered = Vec::new();
    let awaited = |step: &Step, waiting: &[Step]| {
        step.needs()
            .find_map(|(name, span)| Some((waiting.iter().position(|it| it.name() == name)?, span)))
    };
    while let Some(ready) = waiting.iter().position(|step| awaited(step, &waiting).is_none()) {
        ordered.push(waiting.remove(ready));
    }
    let mut path = Vec::from_iter((!waiting.is_empty()).then_some(0));
    while let Some((next, span)) = path.last().and_then(|&at| awaited(&waiting[at], &waiting)) {
        if let Some(start) = path.iter().position(|&at| at == next) {
            let names =
                Vec::from_iter(path[start..].iter().chain([&next]).map(|&at| waiting[at].name()));
            return fault(span, format!("the steps form a cycle: {}", names.join(" after ")));
        }
        path.push(next);
    }
    Ok(ordered)
}

/// The same for each spelling of a path that has no links.
fn plain(path: &str) -> PathBuf {
    Path::new(path).components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
        plain
    })
}

/// No step may read what a later one, or it itself, writes.
fn check_reads(steps: &[Step]) -> Result<(), Fault> {
    for (at, step) in steps.iter().enumerate() {
        let each = step.for_each.iter().flat_map(|it| {
            it.get_ref().file.iter().chain(&it.get_ref().pair).map(|path| (path, it.span()))
        });
        for (path, span) in
            step.inputs.iter().flatten().map(|it| (it.get_ref(), it.span())).chain(each)
        {
            if let Some(later) = steps[at + 1..].iter().find(|later| later.writes(path)) {
                return fault(
                    span,
                    format!("{0} writes this later; add after = [\"{0}\"]", later.name()),
                );
            }
        }
        let pattern =
            step.each().file.and_then(|it| glob::Pattern::new(&plain(&it).to_string_lossy()).ok());
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        if pattern.is_some_and(|it| it.matches_path_with(&plain(step.output.get_ref()), options)) {
            return fault(
                step.output.span(),
                "the step would take this for one of its files; write it elsewhere",
            );
        }
    }
    Ok(())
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

    /// Whether `path` is its output or lies within it or, if it has many, is their folder or lies in that.
    pub fn writes(&self, path: &str) -> bool {
        let own = plain(self.output.get_ref());
        let fixed = own.ancestors().find(|it| placeholders(&it.to_string_lossy()).next().is_none());
        let ending = own.to_string_lossy().rsplit('}').next().unwrap_or_default().to_owned();
        match fixed.filter(|it| !it.as_os_str().is_empty()) {
            Some(fixed) if fixed == own => plain(path).starts_with(fixed),
            Some(fixed) => {
                plain(path) == fixed || plain(path).starts_with(fixed) && path.ends_with(&ending)
            }
            None => false,
        }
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

    pub fn pairs_job(&self) -> Result<Option<PairsJob>, Fault> {
        let Each { pair, options, .. } = self.each();
        pair.map(|stack| {
            parse(&Given { inputs: &[stack], output: None, options: &options, values: &[] })
        })
        .transpose()
    }

    fn check_among(&self, earlier: &[Self], all: &[Self]) -> Result<(), Fault> {
        let (name, is_plain) =
            (self.name(), |it: char| it.is_ascii_alphanumeric() || "-_".contains(it));
        if name.is_empty() || name.len() > 100 || !name.chars().all(is_plain) {
            return fault(
                self.name.span(),
                "a step's name has up to 100 ASCII letters, digits, `-` and `_`",
            );
        }
        if earlier.iter().any(|other| other.name() == name) {
            return fault(self.name.span(), format!("there is a step {name} already"));
        }
        if let Some(other) =
            earlier.iter().find(|it| plain(it.output.get_ref()) == plain(self.output.get_ref()))
        {
            return fault(self.output.span(), format!("{} has the same output", other.name()));
        }
        let named = |name: &str| all.iter().find(|step| step.name() == name);
        if let Some((name, span)) = self.needs().find(|(name, _)| named(name).is_none()) {
            return fault(span, format!("there is no step {name}"));
        }
        let has_summary = |step: &Self| step.command.is_some() && step.for_each.is_none();
        match self.when.as_ref().filter(|it| !named(&it.get_ref().step).is_some_and(has_summary)) {
            Some(when) => fault(when.span(), "only a command that runs once has a summary"),
            None => Ok(()),
        }
    }

    /// The placeholders that its `for-each` gives.
    fn check_each(&self) -> Result<&'static [&'static str], Fault> {
        let (Some(span), each) = (self.for_each.as_ref().map(Spanned::span), self.each()) else {
            return Ok(&[]);
        };
        if each.halo.is_some() && each.tile.is_none()
            || !each.options.is_empty() && each.pair.is_none()
        {
            return fault(span, "`halo` goes with `tile`, and `options` with `pair`");
        }
        let names: &[&str] = match (&each.file, &each.pair, each.tile) {
            (Some(pattern), None, None) => {
                let (folder, name) = pattern.rsplit_once('/').unwrap_or(("", pattern));
                if folder.contains(['*', '?']) || glob::Pattern::new(name).is_err() {
                    return fault(
                        span,
                        "`file` is a folder and a pattern of names, such as \"in/*.tif\"",
                    );
                }
                &["file", "name"]
            }
            (None, Some(_), None) => self.pairs_job().map(|_| &["name", "first", "second"])?,
            (None, None, Some(_)) if self.command.is_some() => {
                return fault(
                    span,
                    "our commands work in tiles by themselves; give `tile` among the options",
                );
            }
            (None, None, Some(edge))
                if edge == 0
                    || edge > 16_384
                    || !edge.is_multiple_of(16)
                    || each.halo > Some(16_384) =>
            {
                return fault(
                    span,
                    "`tile` is a multiple of 16, and it and `halo` are at most 16384",
                );
            }
            (None, None, Some(_))
                if self.output_type.is_none() || self.inputs.as_ref().is_none_or(Vec::is_empty) =>
            {
                return fault(span, "a step for each tile needs `inputs` and an `output-type`");
            }
            (None, None, Some(_)) => return Ok(&[]),
            _ => return fault(span, "`for-each` needs one of `file`, `pair` and `tile`"),
        };
        match placeholders(self.output.get_ref()).next() {
            None => fault(
                self.output.span(),
                "each file or pair needs an output of its own; put {name} in it",
            ),
            Some(_) => Ok(names),
        }
    }

    fn check_work(&self, folder: &Path) -> Result<(), Fault> {
        let own = self.check_each()?;
        if let Some(nodata) = self
            .output_nodata
            .as_ref()
            .filter(|_| self.each().tile.is_none() && self.fill.is_none())
        {
            return fault(nodata.span(), "this key goes with `fill`, or with a step for each tile");
        }
        let check = |text: &str, span: Range<usize>, known: &[&str]| match placeholders(text)
            .find(|it| !known.contains(it))
        {
            Some(unknown) if known.is_empty() => {
                fault(span, format!("{{{unknown}}} needs a `for-each` of files or pairs"))
            }
            Some(unknown) => fault(
                span,
                format!(
                    "unknown placeholder {{{unknown}}}, expected one of {}; as text, write it in double braces",
                    known.join(", ")
                ),
            ),
            None => Ok(()),
        };
        for text in self.inputs.iter().flatten().chain([&self.output]) {
            check(text.get_ref(), text.span(), own)?;
            let inside = path_of(text.get_ref()).and_then(|path| check_inside(&folder.join(path)));
            inside.or_else(|error| fault(text.span(), error))?;
        }
        for (key, value) in &self.options {
            check(value.as_str().unwrap_or_default(), key.span(), own)?;
        }
        let count = self.inputs.as_ref().map_or(own.len().saturating_sub(1), Vec::len);
        match (&self.command, &self.program) {
            (Some(command), None) => self.check_command(command, own, count),
            (None, Some(program)) => {
                let numbered = Vec::from_iter((1..=count).map(|at| format!("input{at}")));
                let of_inputs =
                    ["input", "inputs"].into_iter().chain(numbered.iter().map(String::as_str));
                let sizes = ["rows", "cols"].into_iter().filter(|_| self.staged_as().is_some());
                let known = Vec::from_iter(
                    own.iter()
                        .copied()
                        .chain(["output"])
                        .chain(of_inputs.chain(sizes).filter(|_| count > 0)),
                );
                program
                    .get_ref()
                    .iter()
                    .skip(1)
                    .try_for_each(|it| check(it.get_ref(), it.span(), &known))?;
                self.check_program(program, count, folder)
            }
            _ => fault(self.name.span(), "a step needs either a `command` or a `program`"),
        }
    }

    fn check_command(
        &self,
        command: &Spanned<String>,
        own: &[&str],
        inputs: usize,
    ) -> Result<(), Fault> {
        let spans = [
            self.stage.as_ref().map(Spanned::span),
            self.output_type.as_ref().map(Spanned::span),
            self.fill.as_ref().map(Spanned::span),
            self.timeout.as_ref().map(Spanned::span),
            self.retries.as_ref().map(Spanned::span),
        ];
        if let Some(span) = spans.into_iter().flatten().next() {
            return fault(span, "this key is for a `program`");
        }
        let Some((_, kind)) = COMMANDS.iter().find(|(name, _)| name == command.get_ref()) else {
            let known = COMMANDS.map(|(name, _)| name).join(", ");
            return fault(
                command.span(),
                format!("unknown command `{command}`, expected one of {known}"),
            );
        };
        // A date passes for a name too.
        let values = Vec::from_iter(own.iter().map(|key| (key.to_string(), "20200101".to_owned())));
        let (inputs, output) =
            (vec!["input".to_owned(); inputs], fill(self.output.get_ref(), &values));
        (kind.parse)(&Given {
            inputs: &inputs,
            output: Some(&output),
            options: &self.options,
            values: &values,
        })
        .map(drop)
    }

    fn check_program(
        &self,
        program: &Spanned<Vec<Spanned<String>>>,
        inputs: usize,
        folder: &Path,
    ) -> Result<(), Fault> {
        let (arguments, is_staged) = (program.get_ref(), self.staged_as().is_some());
        let Some(name) = arguments.first() else {
            return fault(program.span(), "the program is empty");
        };
        if let Some(why) = super::confinement::objection(name.get_ref(), folder) {
            return fault(name.span(), why);
        }
        if find_program(name.get_ref(), folder).is_none() {
            return fault(
                name.span(),
                format!(
                    "there is no program `{name}` that can be run, on the PATH or from the workflow's folder"
                ),
            );
        }
        let has =
            |text: &Spanned<String>, key: &str| placeholders(text.get_ref()).any(|it| it == key);
        if let Some(joined) =
            arguments.iter().find(|it| has(it, "inputs") && it.get_ref() != "{inputs}")
        {
            return fault(joined.span(), "{inputs} must be an argument of its own");
        }
        if let Some(key) = self.options.keys().next() {
            return fault(key.span(), "`options` are for a `command`; a program has its arguments");
        }
        if let Some(retries) = self.retries.as_ref().filter(|it| *it.get_ref() > MOST_RETRIES) {
            return fault(retries.span(), format!("`retries` may be at most {MOST_RETRIES}"));
        }
        let of_rasters =
            self.fill.as_ref().map(Spanned::span).or(self.output_type.as_ref().map(Spanned::span));
        if let Some(span) = of_rasters.filter(|_| !is_staged || inputs == 0) {
            return fault(span, "this key needs `stage` and an input");
        }
        let output = self.output.get_ref().to_lowercase();
        match is_staged && ![".tif", ".tiff", ".img"].iter().any(|end| output.ends_with(end)) {
            true => fault(
                self.output.span(),
                "the output of a staged program is a raster, and ends in .tif or .img",
            ),
            false => Ok(()),
        }
    }
}

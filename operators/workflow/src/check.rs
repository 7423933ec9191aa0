//! The check of a workflow's steps, before anything runs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use swathflow_raster::check_inside;
use swathflow_raster::output::Format;
use toml::Spanned;

use super::commands::{COMMANDS, Fault, Given};
use super::file::{Step, fault, find_program, plain};
use super::order::Writers;
use super::tasks::path_of;
use super::template::{fill, placeholders};

const MOST_RETRIES: u32 = 10;

/// Names and outputs must differ, and what a step needs must be there.
pub(super) fn check_steps(steps: &[Step], folder: &Path) -> Result<(), Fault> {
    let named: HashMap<_, _> = steps.iter().rev().map(|step| (step.name(), step)).collect();
    let (mut outputs, mut checked) = (HashMap::new(), Checked::default());
    for step in steps {
        step.check_among(&named, outputs.insert(plain(step.output.get_ref()), step))?;
        step.check_work(folder, &mut checked)
            .map_err(|Fault(message, span)| Fault(message, span.or(Some(step.name.span()))))?;
    }
    Ok(())
}

/// What earlier steps have shown to be sound, and is slow to check.
#[derive(Default)]
struct Checked {
    programs: HashSet<String>,
    /// Each with its number of inputs and its options.
    commands: HashSet<String>,
}

/// No step may read what a later one, or it itself, writes.
pub(super) fn check_reads(steps: &[Step], writers: &Writers) -> Result<(), Fault> {
    for (at, step) in steps.iter().enumerate() {
        for (path, span) in step.reads() {
            if let Some(later) = writers.first(path, at + 1).map(|later| &steps[later]) {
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

impl Step {
    /// `rival` is an earlier step with the same output.
    fn check_among(&self, all: &HashMap<&str, &Self>, rival: Option<&Self>) -> Result<(), Fault> {
        let (name, is_plain) =
            (self.name(), |it: char| it.is_ascii_alphanumeric() || "-_".contains(it));
        if name.is_empty() || name.len() > 100 || !name.chars().all(is_plain) {
            return fault(
                self.name.span(),
                "a step's name has up to 100 ASCII letters, digits, `-` and `_`",
            );
        }
        if !std::ptr::eq(all[name], self) {
            return fault(self.name.span(), format!("there is a step {name} already"));
        }
        if let Some(other) = rival {
            return fault(self.output.span(), format!("{} has the same output", other.name()));
        }
        let named = |name: &str| all.get(name).copied();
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

    fn check_work(&self, folder: &Path, checked: &mut Checked) -> Result<(), Fault> {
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
            (Some(command), None) => self.check_command(command, own, count, checked),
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
                self.check_program(program, count, folder, checked)
            }
            _ => fault(self.name.span(), "a step needs either a `command` or a `program`"),
        }
    }

    fn check_command(
        &self,
        command: &Spanned<String>,
        own: &[&str],
        inputs: usize,
        checked: &mut Checked,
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
        let options =
            Vec::from_iter(self.options.iter().map(|(key, value)| (key.get_ref(), value)));
        let has_output = !self.output.get_ref().is_empty();
        if !checked.commands.insert(format!("{command} {inputs} {has_output} {own:?} {options:?}"))
        {
            return Ok(());
        }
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
        checked: &mut Checked,
    ) -> Result<(), Fault> {
        let (arguments, is_staged) = (program.get_ref(), self.staged_as().is_some());
        let Some(name) = arguments.first() else {
            return fault(program.span(), "the program is empty");
        };
        let is_new = checked.programs.insert(name.get_ref().clone());
        if is_new && let Some(why) = super::confinement::objection(name.get_ref(), folder) {
            return fault(name.span(), why);
        }
        if is_new && find_program(name.get_ref(), folder).is_none() {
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
        match is_staged && !Format::is_raster(self.output.get_ref()) {
            true => fault(
                self.output.span(),
                "the output of a staged program is a raster, and ends in .tif or .img",
            ),
            false => Ok(()),
        }
    }
}

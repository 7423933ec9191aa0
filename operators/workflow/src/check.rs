//! The check of a workflow's steps, before anything runs.

use std::collections::HashSet;
use std::ops::Range;

use swathflow_raster::check_inside;
use swathflow_raster::output::Format;

use crate::commands::StepArguments;
use crate::confinement::Confinement;
use crate::order::Writers;
use crate::prelude::*;
use crate::step::{StepSpec, normalized};
use crate::subprocess::find_program;
use crate::tasks::path_of;
use crate::template::{fill, placeholders};

const MAX_RETRIES: u32 = 10;

type Checked<T = ()> = Result<T, Diagnostic>;

/// Checks that names and outputs differ, and that all that a step needs is there.
pub(super) fn check_steps(
    steps: &[StepSpec],
    folder: &Path,
    confinement: Option<&Confinement>,
) -> Checked {
    let named: HashMap<_, _> = steps.iter().rev().map(|step| (step.name(), step)).collect();
    let mut outputs = HashMap::new();
    let mut checker =
        Checker { folder, confinement, programs: HashSet::new(), commands: HashSet::new() };
    for step in steps {
        check_among(step, &named, outputs.insert(normalized(step.output.get_ref()), step))?;
        checker.check(step).map_err(|mistake| match mistake.span {
            Some(_) => mistake,
            None => Diagnostic::new(step.name.span(), mistake.message)
                .about(mistake.key.unwrap_or_default()),
        })?;
    }
    Ok(())
}

/// Checks that no step reads what it or a later one writes.
pub(super) fn check_reads(steps: &[StepSpec], writers: &Writers) -> Checked {
    for (at, step) in steps.iter().enumerate() {
        for (path, span) in step.reads() {
            if let Some(later) = writers.first(path, at + 1).map(|later| steps[later].name()) {
                reject!(span, "{later} writes this later; add after = [\"{later}\"]");
            }
        }
        let Some(files) = step.for_each().file else { continue };
        let pattern = glob::Pattern::new(&normalized(&files).to_string_lossy());
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        if pattern.is_ok_and(|it| it.matches_path_with(&normalized(step.output.get_ref()), options))
        {
            let span = step.output.span();
            reject!(span, "the step would take this for one of its files; write it elsewhere");
        }
    }
    Ok(())
}

/// Checks `step` against `all` steps. `rival` is an earlier step with the same output.
fn check_among(
    step: &StepSpec,
    all: &HashMap<&str, &StepSpec>,
    rival: Option<&StepSpec>,
) -> Checked {
    let (name, span) = (step.name(), step.name.span());
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    if name.is_empty() || name.len() > 100 || !name.chars().all(is_allowed) {
        reject!(span, "a step's name has up to 100 ASCII letters, digits, `-` and `_`");
    }
    if !std::ptr::eq(all[name], step) {
        reject!(span, "there is a step {name} already");
    }
    if let Some(other) = rival {
        reject!(step.output.span(), "{} has the same output", other.name());
    }
    if let Some((name, span)) = step.needs().find(|(name, _)| !all.contains_key(name)) {
        reject!(span, "there is no step {name}");
    }
    let has_summary = |step: &StepSpec| step.command.is_some() && step.for_each.is_none();
    match step.when.as_ref().filter(|when| !has_summary(all[&*when.get_ref().step])) {
        Some(when) => reject!(when.span(), "only a command that runs once has a summary"),
        None => Ok(()),
    }
}

/// Checks the `for-each` of `step`, and returns the placeholders that it gives.
fn check_for_each(step: &StepSpec) -> Checked<&'static [&'static str]> {
    let Some(span) = step.for_each.as_ref().map(Spanned::span) else { return Ok(&[]) };
    let each = step.for_each();
    if each.halo.is_some() && each.tile.is_none() || !each.options.is_empty() && each.pair.is_none()
    {
        let key = if each.halo.is_some() { "for-each.halo" } else { "for-each" };
        reject!(span => key, "`halo` goes with `tile`, and `options` with `pair`");
    }
    let names: &[&str] = match (&each.file, &each.pair, each.tile) {
        (Some(pattern), None, None) => {
            let (folder, name) = pattern.rsplit_once('/').unwrap_or(("", pattern));
            if folder.contains(['*', '?']) || glob::Pattern::new(name).is_err() {
                reject!(span, "`file` is a folder and a pattern of names, such as \"in/*.tif\"");
            }
            &["file", "name"]
        }
        (None, Some(_), None) => step.pairs_job().map(|_| &["name", "first", "second"])?,
        (None, None, Some(edge)) => {
            if step.command.is_some() {
                reject!(
                    span,
                    "commands work in tiles by themselves; give `tile` among the options"
                );
            }
            let is_halo_wide = each.halo > Some(16_384);
            if edge == 0 || edge > 16_384 || !edge.is_multiple_of(16) || is_halo_wide {
                let key = if is_halo_wide { "for-each.halo" } else { "for-each.tile" };
                reject!(span => key, "`tile` is a multiple of 16, and it and `halo` are at most 16384");
            }
            if step.output_type.is_none() || step.inputs.as_ref().is_none_or(Vec::is_empty) {
                let key = if step.output_type.is_none() { "output-type" } else { "inputs" };
                reject!(span => key, "a step for each tile needs `inputs` and an `output-type`");
            }
            return Ok(&[]);
        }
        _ => reject!(span, "`for-each` needs one of `file`, `pair` and `tile`"),
    };
    let span = step.output.span();
    match placeholders(step.output.get_ref()).next() {
        None => reject!(span, "each file or pair needs an output of its own; put {{name}} in it"),
        Some(_) => Ok(names),
    }
}

/// Checks that `text` has only the `known` placeholders.
fn check_placeholders(text: &str, span: Range<usize>, known: &[&str]) -> Checked {
    let Some(key) = placeholders(text).find(|key| !known.contains(key)) else { return Ok(()) };
    if known.is_empty() {
        reject!(span, "{{{key}}} needs a `for-each` of files or pairs");
    }
    let advice = "as text, write it in double braces";
    reject!(span, "unknown placeholder {{{key}}}, expected one of {}; {advice}", known.join(", "))
}

/// The check of what each step runs. It remembers what has passed, since some checks are slow.
struct Checker<'a> {
    folder: &'a Path,
    confinement: Option<&'a Confinement>,
    programs: HashSet<String>,
    /// Each command, with its number of inputs and its options.
    commands: HashSet<String>,
}

impl Checker<'_> {
    fn check(&mut self, step: &StepSpec) -> Checked {
        let keys = check_for_each(step)?;
        let may_have_nodata = step.for_each().tile.is_some() || step.fill.is_some();
        if let Some(nodata) = step.output_nodata.as_ref().filter(|_| !may_have_nodata) {
            reject!(nodata.span(), "this key goes with `fill`, or with a step for each tile");
        }
        for text in step.inputs.iter().flatten().chain([&step.output]) {
            check_placeholders(text.get_ref(), text.span(), keys)?;
            let inside =
                path_of(text.get_ref()).and_then(|path| check_inside(&self.folder.join(path)));
            inside.map_err(|error| Diagnostic::new(text.span(), error))?;
        }
        for (key, value) in &step.options {
            check_placeholders(value.as_str().unwrap_or_default(), key.span(), keys)?;
        }
        let inputs = step.inputs.as_ref().map_or(keys.len().saturating_sub(1), Vec::len);
        match (&step.command, &step.program) {
            (Some(command), None) => self.check_command(step, command, keys, inputs),
            (None, Some(program)) => self.check_program(step, program, keys, inputs),
            _ => reject!(None, "a step needs either a `command` or a `program`"),
        }
    }

    fn check_command(
        &mut self,
        step: &StepSpec,
        name: &Spanned<String>,
        keys: &[&str],
        inputs: usize,
    ) -> Checked {
        let spans = [
            step.stage.as_ref().map(Spanned::span),
            step.output_type.as_ref().map(Spanned::span),
            step.fill.as_ref().map(Spanned::span),
            step.timeout.as_ref().map(Spanned::span),
            step.retries.as_ref().map(Spanned::span),
        ];
        if let Some(span) = spans.into_iter().flatten().next() {
            reject!(span, "this key is for a `program`");
        }
        let options =
            Vec::from_iter(step.options.iter().map(|(key, value)| (key.get_ref(), value)));
        let has_output = !step.output.get_ref().is_empty();
        if !self.commands.insert(format!("{name} {inputs} {has_output} {keys:?} {options:?}")) {
            return Ok(());
        }
        // A date passes for a name too.
        let values = &Vec::from_iter(keys.iter().map(|key| (key.to_string(), "20200101".into())));
        let inputs = &vec!["input".to_owned(); inputs];
        let output = Some(&*fill(step.output.get_ref(), values));
        StepArguments { inputs, output, options: &step.options, values }.job(name).map(drop)
    }

    fn check_program(
        &mut self,
        step: &StepSpec,
        program: &Spanned<Vec<Spanned<String>>>,
        keys: &[&str],
        inputs: usize,
    ) -> Checked {
        let is_staged = step.staged_as().is_some();
        let Some((name, arguments)) = program.get_ref().split_first() else {
            reject!(program.span(), "the program is empty");
        };
        let numbered = Vec::from_iter((1..=inputs).map(|at| format!("input{at}")));
        let mut known = [keys, &["output"]].concat();
        if inputs > 0 {
            known
                .extend(["input", "inputs"].into_iter().chain(numbered.iter().map(String::as_str)));
            known.extend(["rows", "cols"].into_iter().filter(|_| is_staged));
        }
        for argument in arguments {
            let text = argument.get_ref();
            check_placeholders(text, argument.span(), &known)?;
            if text != "{inputs}" && placeholders(text).any(|key| key == "inputs") {
                reject!(argument.span(), "{{inputs}} must be an argument of its own");
            }
        }
        if self.programs.insert(name.get_ref().clone()) {
            if let Some(Err(error)) =
                self.confinement.map(|it| it.check_program(name.get_ref(), self.folder))
            {
                reject!(name.span(), "{error}");
            }
            if find_program(name.get_ref(), self.folder).is_none() {
                let places = "on the PATH or from the workflow's folder";
                reject!(name.span(), "there is no program `{name}` that can be run, {places}");
            }
        }
        if let Some(key) = step.options.keys().next() {
            reject!(key.span(), "`options` are for a `command`; a program has its arguments");
        }
        if let Some(retries) = step.retries.as_ref().filter(|it| *it.get_ref() > MAX_RETRIES) {
            reject!(retries.span(), "`retries` may be at most {MAX_RETRIES}");
        }
        let of_rasters =
            step.fill.as_ref().map(Spanned::span).or(step.output_type.as_ref().map(Spanned::span));
        if let Some(span) = of_rasters.filter(|_| !is_staged || inputs == 0) {
            reject!(span, "this key needs `stage` and an input");
        }
        if is_staged && !Format::is_raster(step.output.get_ref()) {
            let span = step.output.span();
            reject!(span, "the output of a staged program is a raster, and ends in .tif or .img");
        }
        Ok(())
    }
}

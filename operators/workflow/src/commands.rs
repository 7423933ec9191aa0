//! swathflow's commands as steps. Their options are parsed by the types that parse the command line.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command};
use swathflow_jobs::{COMMANDS, Job, Options};
use toml::Value;

use crate::prelude::*;
use crate::template::fill;

pub(super) type Table = BTreeMap<Spanned<String>, Value>;

/// The inputs, output and options that a step gives its command.
pub(super) struct StepArguments<'a> {
    pub inputs: &'a [String],
    pub output: Option<&'a str>,
    pub options: &'a Table,
    /// The values of the placeholders in the options.
    pub values: &'a [(String, String)],
}

impl StepArguments<'_> {
    /// Returns the job of the command `name` with these arguments.
    pub fn job(&self, name: &Spanned<String>) -> Result<(Box<dyn Job>, Options), Diagnostic> {
        let Some(command) = COMMANDS.iter().find(|command| command.name == name.get_ref()) else {
            let known = Vec::from_iter(COMMANDS.iter().map(|command| command.name)).join(", ");
            reject!(name.span(), "unknown command `{name}`, expected one of {known}");
        };
        self.parse(command.arguments(), |matches| command.parse(matches))
    }

    /// Matches the arguments against `command`, and returns what `read` makes of them.
    pub fn parse<A>(
        &self,
        command: Command,
        read: impl FnOnce(&ArgMatches) -> Result<A, clap::Error>,
    ) -> Result<A, Diagnostic> {
        let words = self.words(&command)?;
        let matches =
            command.no_binary_name(true).disable_help_flag(true).try_get_matches_from(words);
        matches.and_then(|matches| read(&matches)).map_err(|error| self.locate(&error))
    }

    /// Writes the arguments as a command line. `true` is a flag, and a list repeats its option for each value.
    fn words(&self, command: &Command) -> Result<Vec<OsString>, Diagnostic> {
        let word = |prefix: &str, text: &str| match vsi::path_of(text.as_ref()) {
            Ok(path) => Ok(OsString::from_iter([prefix.as_ref(), path.as_os_str()])),
            Err(error) => Err(Diagnostic::new(None, error)),
        };
        let options = || command.get_arguments().filter(|option| option.get_id() != "output");
        let mut words = Vec::new();
        for (key, value) in self.options {
            let has_key = |option: &&Arg| {
                let aliases = option.get_all_aliases().unwrap_or_default();
                option.get_long().into_iter().chain(aliases).any(|name| name == key.get_ref())
            };
            let Some(option) = options().find(has_key) else {
                let known =
                    options().filter(|option| !option.is_hide_set()).filter_map(Arg::get_long);
                let known = Vec::from_iter(known).join(", ");
                reject!(key.span(), "unknown option `{key}`, expected one of {known}");
            };
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let text = match (value, option.get_action().takes_values()) {
                    (Value::Boolean(is_set), false) => {
                        words.extend(is_set.then(|| OsString::from(format!("--{key}"))));
                        continue;
                    }
                    (_, false) => reject!(key.span(), "`{key}` must be true or false"),
                    (Value::String(text), _) => fill(text, self.values),
                    (Value::Integer(number), _) => number.to_string(),
                    (Value::Float(number), _) => number.to_string(),
                    (Value::Datetime(date), _) => date.to_string(),
                    _ => reject!(
                        key.span(),
                        "`{key}` must be a text, a number, a date or a list of those"
                    ),
                };
                words.push(word(&format!("--{key}="), &text)?);
            }
        }
        words.extend(self.output.map(|output| word("--output=", output)).transpose()?);
        words.push("--".into());
        words.into_iter().map(Ok).chain(self.inputs.iter().map(|input| word("", input))).collect()
    }

    /// Shortens clap's `error` to one line, and points it at the key that it is about.
    fn locate(&self, error: &clap::Error) -> Diagnostic {
        let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let is_missing = error.kind() == ErrorKind::MissingRequiredArgument;
        if is_missing && self.inputs.is_empty() && named.starts_with('<') {
            return Diagnostic::new(None, "the step needs `inputs`").about("inputs");
        }
        let is_named =
            |key: &&Spanned<String>| named.split(' ').next() == Some(&format!("--{key}"));
        let span = self.options.keys().find(is_named).filter(|_| !is_missing).map(Spanned::span);
        let text = error.to_string();
        let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let message = Vec::from_iter(first.split_whitespace()).join(" ");
        let option = named.split([' ', '|', '<', ',']).find_map(|word| word.strip_prefix("--"));
        let key = match option {
            Some("output") => Some("output".to_owned()),
            Some(option) => Some(format!("options.{option}")),
            None => (!named.is_empty()).then(|| "inputs".to_owned()),
        };
        Diagnostic { key: key.filter(|_| span.is_none()), ..Diagnostic::new(span, message) }
    }
}

//! Our commands as steps. Their options are parsed by the types that parse the command line.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Command, FromArgMatches};
use swathflow_raster::vsi;
use toml::{Spanned, Value};

use super::template::fill;
use swathflow_jobs::{
    CoregisterJob, DecomposeJob, DisplacementJob, ExportJob, FeaturesJob, FilterJob, GeocodeJob,
    InterfereJob, InvertJob, Job, LinkJob, NeighboursJob, Options, PhaseJob, SegmentJob,
    SimulateScene, SimulateStack, UnwrapJob,
};

pub(super) type Table = BTreeMap<Spanned<String>, Value>;

/// What is wrong with a workflow file, and with which of its bytes.
#[derive(Debug)]
pub struct Fault(pub String, pub Option<std::ops::Range<usize>>);

impl Fault {
    /// From 1, in the file's `text`.
    pub fn line_in(&self, text: &str) -> Option<usize> {
        self.1
            .as_ref()
            .map(|span| 1 + text.bytes().take(span.start).filter(|&it| it == b'\n').count())
    }
}

/// What a command is given.
pub(super) struct Given<'a> {
    pub inputs: &'a [String],
    pub output: Option<&'a str>,
    pub options: &'a Table,
    /// For the placeholders in the options.
    pub values: &'a [(String, String)],
}

#[derive(Args)]
struct WithOptions<J: Args> {
    #[command(flatten)]
    job: J,
    #[command(flatten)]
    options: Options,
}

type Parser = fn(&Given) -> Result<(Box<dyn Job>, Options), Fault>;

pub(super) struct Kind {
    pub parse: Parser,
    describe: fn(Command) -> Command,
}

const fn kind<J: Args + Job + 'static>() -> Kind {
    Kind { parse: job::<J>, describe: WithOptions::<J>::augment_args }
}

/// The commands that can be steps, each with its arguments.
pub fn commands() -> impl Iterator<Item = (&'static str, Command)> {
    COMMANDS.iter().map(|(name, kind)| (*name, (kind.describe)(Command::new(name))))
}

pub(super) const COMMANDS: [(&str, Kind); 16] = [
    ("segment", kind::<SegmentJob>()),
    ("features", kind::<FeaturesJob>()),
    ("phase", kind::<PhaseJob>()),
    ("coregister", kind::<CoregisterJob>()),
    ("interfere", kind::<InterfereJob>()),
    ("shp", kind::<NeighboursJob>()),
    ("filter", kind::<FilterJob>()),
    ("link", kind::<LinkJob>()),
    ("unwrap", kind::<UnwrapJob>()),
    ("invert", kind::<InvertJob>()),
    ("displacement", kind::<DisplacementJob>()),
    ("geocode", kind::<GeocodeJob>()),
    ("decompose", kind::<DecomposeJob>()),
    ("export", kind::<ExportJob>()),
    ("simulate scene", kind::<SimulateScene>()),
    ("simulate stack", kind::<SimulateStack>()),
];

fn job<J: Args + Job + 'static>(given: &Given) -> Result<(Box<dyn Job>, Options), Fault> {
    parse::<WithOptions<J>>(given).map(|both| (Box::new(both.job) as Box<dyn Job>, both.options))
}

/// `true` is a flag, and a list is the option given once for each of its values.
pub(super) fn parse<A: Args + FromArgMatches>(given: &Given) -> Result<A, Fault> {
    let command =
        A::augment_args(Command::new("step").no_binary_name(true).disable_help_flag(true));
    let path = |text: &str| {
        vsi::path_of(text.as_ref())
            .map(OsString::from)
            .map_err(|error| Fault(error.to_string(), None))
    };
    let mut arguments = Vec::new();
    for (key, value) in given.options {
        let fault = |message: String| Fault(message, Some(key.span()));
        let is_it = |it: &&clap::Arg| {
            it.get_long()
                .into_iter()
                .chain(it.get_all_aliases().unwrap_or_default())
                .any(|it| it == key.get_ref())
        };
        let Some(option) = command.get_arguments().find(is_it).filter(|it| it.get_id() != "output")
        else {
            let known =
                command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "output");
            let known = Vec::from_iter(known.filter_map(|it| it.get_long())).join(", ");
            return Err(fault(format!("unknown option `{key}`, expected one of {known}")));
        };
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = match (value, option.get_action().takes_values()) {
                (Value::Boolean(is_set), false) => {
                    arguments.extend(is_set.then(|| OsString::from(format!("--{key}"))));
                    continue;
                }
                (_, false) => return Err(fault(format!("`{key}` must be true or false"))),
                (Value::String(text), _) => fill(text, given.values),
                (Value::Integer(number), _) => number.to_string(),
                (Value::Float(number), _) => number.to_string(),
                (Value::Datetime(date), _) => date.to_string(),
                _ => {
                    return Err(fault(format!(
                        "`{key}` must be a text, a number, a date or a list of those"
                    )));
                }
            };
            arguments.push([format!("--{key}=").into(), path(&text)?].into_iter().collect());
        }
    }
    if let Some(output) = given.output {
        arguments.push(["--output=".into(), path(output)?].into_iter().collect());
    }
    arguments.push("--".into());
    arguments.extend(given.inputs.iter().map(|input| path(input)).collect::<Result<Vec<_>, _>>()?);
    let matches = command.try_get_matches_from(arguments);
    matches.and_then(|matches| A::from_arg_matches(&matches)).map_err(|error| {
        let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let is_named =
            |key: &&Spanned<String>| named.split(' ').next() == Some(&format!("--{key}"));
        let key = given
            .options
            .keys()
            .find(is_named)
            .filter(|_| error.kind() != ErrorKind::MissingRequiredArgument);
        if error.kind() == ErrorKind::MissingRequiredArgument
            && given.inputs.is_empty()
            && named.starts_with('<')
        {
            return Fault("the step needs `inputs`".to_owned(), None);
        }
        let text = error.to_string();
        let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Fault(Vec::from_iter(first.split_whitespace()).join(" "), key.map(Spanned::span))
    })
}

//! Keywords are parsed as the program's options are, so both have one set of defaults, limits and help.

use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use swathflow_insar::options::ShpOptions;
use swathflow_slic::{MergeParameters, Parameters};

use crate::dates::PairOptions;
use crate::segments::FeatureOptions;
use crate::series::{DisplacementOptions, FitOptions, InvertOptions};
use crate::stacks::{FilterOptions, InterfereOptions, LinkingOptions};
use crate::unwrap::UnwrapOptions;

fn command<O: Args>() -> Command {
    O::augment_args(Command::new("swathflow").no_binary_name(true).disable_help_flag(true))
}

/// Parses `options`, each of which is `--name` or `--name=value`.
pub fn parse<O: Args + FromArgMatches>(options: &[String]) -> PyResult<O> {
    let parsed =
        command::<O>().try_get_matches_from(options).and_then(|it| O::from_arg_matches(&it));
    parsed.map_err(|error| PyValueError::new_err(error.to_string()))
}

/// One option, as the package needs it to pass on a keyword and to describe it.
#[derive(IntoPyObject)]
pub struct Keyword {
    name: String,
    /// The form of its value, as `ROWSxCOLS`. A flag has none.
    form: Option<String>,
    repeats: bool,
    default: Option<String>,
    choices: Vec<String>,
    help: String,
}

impl From<&Arg> for Keyword {
    fn from(option: &Arg) -> Self {
        let takes_value = option.get_action().takes_values();
        let form = option.get_value_names().and_then(<[_]>::first).filter(|_| takes_value);
        let default = option.get_default_values().first();
        Self {
            name: option.get_id().to_string(),
            form: form.map(ToString::to_string),
            repeats: matches!(option.get_action(), ArgAction::Append),
            default: default.map(|value| value.to_string_lossy().into_owned()),
            choices: option
                .get_possible_values()
                .iter()
                .map(|it| it.get_name().to_owned())
                .collect(),
            help: option.get_help().map(ToString::to_string).unwrap_or_default(),
        }
    }
}

/// Lists the options of each function.
#[pyfunction]
pub fn keywords() -> Vec<(&'static str, Vec<Keyword>)> {
    let all = [
        ("segment", command::<Parameters>()),
        ("merge", command::<MergeParameters>()),
        ("features", command::<FeatureOptions>()),
        ("pairs", command::<PairOptions>()),
        ("shp", command::<ShpOptions>()),
        ("filter", command::<FilterOptions>()),
        ("link", command::<LinkingOptions>()),
        ("interfere", command::<InterfereOptions>()),
        ("unwrap", command::<UnwrapOptions>()),
        ("invert", command::<InvertOptions>()),
        ("fit", command::<FitOptions>()),
        ("displacement", command::<DisplacementOptions>()),
    ];
    all.map(|(name, command)| (name, command.get_arguments().map(Keyword::from).collect())).into()
}

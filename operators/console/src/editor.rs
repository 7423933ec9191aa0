//! The workflow editor: the commands' parameters for its forms, and the check of a draft.

use swathflow_jobs::{COMMANDS, Command};
use swathflow_workflow::{Diagnostic, Workflow};
use toml_edit::{Document, Item, Table, TableLike};

use crate::edits::Edit;
use crate::prelude::*;
use crate::state::{Reply, Shared, blocking};

/// Returns the console's settings, and the arguments of each command.
pub(super) async fn settings(State(console): Shared) -> Json<Value> {
    let argument = |it: &clap::Arg| {
        json!({
            "name": it.get_long(),
            "help": it.get_help().map(ToString::to_string),
            "group": it.get_help_heading(),
            "required": it.is_required_set(),
            "flag": !it.get_action().takes_values(),
            "list": matches!(it.get_action(), clap::ArgAction::Append),
            "form": it.get_value_names().and_then(|names| names.first()).map(ToString::to_string),
            "choices": Vec::from_iter(it.get_possible_values().iter().map(|it| it.get_name().to_owned())),
            "default": it.get_default_values().first().map(|it| it.to_string_lossy()),
        })
    };
    let command = |command: &Command| {
        let all = command.arguments();
        let shown = all.get_arguments().filter(|argument| !argument.is_hide_set());
        let about = all.get_about().map(ToString::to_string);
        json!({ "name": command.name, "about": about, "arguments": Vec::from_iter(shown.map(argument)) })
    };
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "folder": vsi::shown(&console.root.to_string_lossy()),
        "max_upload": console.max_upload,
        "programs": console.allowed,
        "commands": Vec::from_iter(COMMANDS.iter().map(command)),
    }))
}

#[derive(Deserialize)]
pub(super) struct Draft {
    path: String,
    text: String,
    #[serde(default)]
    edits: Vec<Edit>,
}

/// Applies the edits, and returns the text, its contents as JSON, and its first mistake or else any doubts.
pub(super) async fn check(
    State(console): Shared,
    Json(Draft { path, text, edits }): Json<Draft>,
) -> Reply<Json<Value>> {
    blocking(console, move |console| {
        let text = edits.iter().try_fold(text, |text, edit| edit.apply(&text))?;
        let parsed = Workflow::parse(&text, &console.resolve(&path)?, Some(&console.confinement));
        let located = |mistake: &Diagnostic| {
            let (step, keys) = place_of(mistake, &text).unzip();
            let named = mistake.key.as_ref().map(|key| key.split_terminator('.').map(str::to_owned).collect());
            let message = console.relative(&mistake.message);
            json!({ "message": message, "line": mistake.line_in(&text), "step": step, "keys": named.or(keys) })
        };
        Ok(Json(json!({
            "document": toml::from_str::<toml::Value>(&text).ok().map(as_json),
            "fault": parsed.as_ref().err().map(located),
            "doubts": Vec::from_iter(parsed.iter().flat_map(Workflow::doubts).map(|it| located(&it))),
            "waits_for": parsed.as_ref().ok().and_then(Workflow::waits_for),
            "text": text,
        })))
    })
    .await
}

fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(all) => all.into_iter().map(as_json).collect(),
        toml::Value::Table(all) => {
            all.into_iter().map(|(key, value)| (key, as_json(value))).collect()
        }
        plain => json!(plain),
    }
}

/// Returns the index of the step, and the keys within it, that `mistake` is about.
fn place_of(mistake: &Diagnostic, text: &str) -> Option<(Option<usize>, Vec<String>)> {
    fn keys_at(table: &dyn TableLike, at: usize) -> Option<Vec<String>> {
        table.iter().find_map(|(name, item)| {
            let spans = [table.key(name)?.span(), item.span()];
            let inner = item.as_table_like().and_then(|inner| keys_at(inner, at));
            (inner.is_some() || spans.iter().flatten().any(|span| span.contains(&at)))
                .then(|| [vec![name.to_owned()], inner.unwrap_or_default()].concat())
        })
    }
    let at = mistake.span.as_ref()?.start;
    let document = Document::parse(text).ok()?;
    let steps = document.get("step").and_then(Item::as_array_of_tables).into_iter().flatten();
    let in_step = |(place, step): (usize, &Table)| {
        let keys = keys_at(step, at)
            .or_else(|| step.span().filter(|it| it.contains(&at)).map(|_| Vec::new()));
        Some((Some(place), keys?))
    };
    steps.enumerate().find_map(in_step).or_else(|| Some((None, keys_at(document.as_table(), at)?)))
}

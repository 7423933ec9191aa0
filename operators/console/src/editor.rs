//! The workflow editor: the commands' parameters for its forms, and changes that keep a file's comments.

use swathflow_jobs::{COMMANDS, Command};
use swathflow_workflow::{Diagnostic, Workflow};
use toml_edit::{Array, ArrayOfTables, Document, DocumentMut, InlineTable, Item, Table, TableLike};

use crate::prelude::*;
use crate::state::{Reply, Shared, blocking};

/// Returns the console's settings, and the arguments of each command.
pub(super) async fn settings(State(console): Shared) -> Json<Value> {
    let argument = |it: &clap::Arg| {
        json!({
            "name": it.get_long(),
            "help": it.get_help().map(ToString::to_string),
            "group": it.get_help_heading(),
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
        json!({ "name": command.name, "arguments": Vec::from_iter(shown.map(argument)) })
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

/// A new value for a key of the file, or of the step with this index. Null removes the key, or the step if
/// there are no keys.
#[derive(Deserialize)]
struct Edit {
    step: Option<usize>,
    keys: Vec<String>,
    value: Value,
}

/// Applies the edits, and returns the text, its contents as JSON, and its first mistake.
pub(super) async fn check(
    State(console): Shared,
    Json(Draft { path, mut text, edits }): Json<Draft>,
) -> Reply<Json<Value>> {
    blocking(console, move |console| {
        if !edits.is_empty() {
            let mut document: DocumentMut = text.parse().context(|| "mend the TOML first")?;
            edits.iter().try_for_each(|edit| edit.apply(&mut document))?;
            text = document.to_string();
        }
        let parsed = Workflow::parse(&text, &console.resolve(&path)?, Some(&console.confinement));
        let mistake = parsed.err().map(|mistake| {
            let (step, keys) = place_of(&mistake, &text).unzip();
            let message = console.relative(&mistake.message);
            json!({ "message": message, "line": mistake.line_in(&text), "step": step, "keys": keys })
        });
        let document = toml::from_str::<toml::Value>(&text).ok().map(as_json);
        Ok(Json(json!({ "text": text, "document": document, "fault": mistake })))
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

impl Edit {
    fn apply(&self, document: &mut DocumentMut) -> Result<()> {
        let Some(place) = self.step else {
            return set(document.as_table_mut(), &self.keys, &self.value, Table::new().into());
        };
        let steps =
            document.entry("step").or_insert(ArrayOfTables::new().into()).as_array_of_tables_mut();
        let Some(steps) = steps.filter(|steps| place <= steps.len()) else {
            bail!("the file has no [[step]] {place}")
        };
        if place == steps.len() {
            steps.push(Table::new());
        }
        if self.keys.is_empty() {
            steps.remove(place);
            return Ok(());
        }
        let step = steps.get_mut(place).expect("it is there");
        set(step, &self.keys, &self.value, InlineTable::new().into())
    }
}

/// Sets the value at `keys`. A table on the way that is missing starts as `empty`, and one that is left empty
/// is removed.
fn set(table: &mut dyn TableLike, keys: &[String], value: &Value, empty: Item) -> Result<()> {
    let Some((key, inner_keys)) = keys.split_first() else { bail!("an edit needs a key") };
    if !inner_keys.is_empty() {
        let Some(inner) = table.entry(key).or_insert(empty).as_table_like_mut() else {
            bail!("`{key}` is not a table")
        };
        set(inner, inner_keys, value, InlineTable::new().into())?;
        if inner.is_empty() {
            table.remove(key);
        } else if let Some(inline) = table.get_mut(key).and_then(Item::as_inline_table_mut) {
            inline.fmt();
        }
        return Ok(());
    }
    match (as_toml(value), table.get_mut(key).and_then(Item::as_value_mut)) {
        (None, _) => _ = table.remove(key),
        (Some(toml_edit::Value::Array(new)), Some(toml_edit::Value::Array(old))) => {
            refill(old, new)
        }
        // A comment after the value stays.
        (Some(mut new), Some(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Some(new), None) => _ = table.insert(key, new.into()),
    }
    Ok(())
}

/// Replaces the values of `old` by those of `new`, and keeps its comments.
fn refill(old: &mut Array, new: Array) {
    while old.len() > new.len() {
        let gone = old.remove(old.len() - 1);
        let prefix = gone.decor().prefix().and_then(|prefix| prefix.as_str());
        if let Some(comment) = prefix.filter(|prefix| prefix.contains('#')) {
            let trailing = old.trailing().as_str().filter(|it| !it.is_empty()).unwrap_or("\n");
            old.set_trailing(format!("{}{trailing}", comment.trim_end()));
        }
    }
    for (at, value) in new.into_iter().enumerate() {
        if at < old.len() { _ = old.replace(at, value) } else { old.push(value) }
    }
}

fn as_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null | Value::Object(_) => None,
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => {
            number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))
        }
        Value::String(text) => Some(text.into()),
        Value::Array(all) => Some(all.iter().filter_map(as_toml).collect()),
    }
}

//! The changes that a form makes to a workflow's text. They keep its layout and its comments.

use swathflow_jobs::{COMMANDS, Command};
use swathflow_workflow::normalized;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike};

use crate::comments::with_comments_of;
use crate::prelude::*;

/// A new value for a key of the file, or of the step with this index. Null removes the key, or the step if
/// there are no keys.
#[derive(Deserialize)]
pub(super) struct Edit {
    step: Option<usize>,
    keys: Vec<String>,
    value: Value,
}

impl Edit {
    /// Returns `text` with this change. Other steps follow a step's new name or output.
    pub fn apply(&self, text: &str) -> Result<String> {
        let mut document: DocumentMut = text.parse().context(|| "mend the TOML first")?;
        let was = self
            .step
            .and_then(|step| document.get("step")?.get(step)?.get(self.keys.first()?)?.as_str());
        let was = was.map(str::to_owned);
        self.change(&mut document)?;
        if let Some((was, now)) = was.zip(self.value.as_str()) {
            let steps = document.get_mut("step").and_then(Item::as_array_of_tables_mut).into_iter();
            let others = steps
                .flat_map(ArrayOfTables::iter_mut)
                .enumerate()
                .filter(|it| Some(it.0) != self.step);
            others.for_each(|(_, other)| follow(other, &self.keys[0], &was, now));
        }
        Ok(with_comments_of(text, &document.to_string()))
    }

    fn change(&self, document: &mut DocumentMut) -> Result<()> {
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

/// Updates `step` for another step whose `key` has changed from `was` to `now`.
fn follow(step: &mut Table, key: &str, was: &str, now: &str) {
    let command =
        COMMANDS.iter().find(|it| Some(it.name) == step.get("command").and_then(Item::as_str));
    let arguments = command.map(Command::arguments).unwrap_or_default();
    // A word such as `points` may be a choice as well as a folder.
    let choices = arguments.get_arguments().filter(|it| !it.get_possible_values().is_empty());
    let choices = Vec::from_iter(choices.filter_map(clap::Arg::get_long));
    let mut rewrite = |keys: &[&str], new: &dyn Fn(&str) -> Option<String>| {
        let items = step.iter_mut().filter(|(key, _)| keys.contains(&key.get()));
        items.for_each(|(_, item)| rewrite_texts(item, &choices, new));
    };
    if key == "name" {
        rewrite(&["after"], &|name| (name == was).then(|| now.to_owned()));
        rewrite(&["when"], &|when| {
            Some(format!("{now}.{}", when.trim().strip_prefix(was)?.strip_prefix('.')?))
        });
    } else if key == "output" {
        // For a step with many outputs, the others name their folder.
        let folder = |output: &str| Some(normalized(output.split_once('{')?.0.rsplit_once('/')?.0));
        let pairs = [Some((normalized(was), normalized(now))), folder(was).zip(folder(now))];
        rewrite(&["inputs", "for-each", "options"], &|path| {
            let mut pairs = pairs.iter().flatten().filter(|(was, _)| was.file_name().is_some());
            let (was, new) = pairs.find(|(was, _)| normalized(path).starts_with(was))?;
            let rest = normalized(path).strip_prefix(was).ok()?.to_owned();
            Some(match rest.as_os_str().is_empty() {
                true if !now.contains('{') => now.to_owned(),
                _ => new.iter().chain(&rest).collect::<PathBuf>().to_string_lossy().into_owned(),
            })
        });
    }
}

/// Replaces each text within `item` for which `new` has another, but for those of the `skipped` keys.
fn rewrite_texts(item: &mut Item, skipped: &[&str], new: &dyn Fn(&str) -> Option<String>) {
    let rewrite = |value: &mut toml_edit::Value| {
        value.as_str().and_then(new).into_iter().for_each(|text| replace(value, text.into()));
    };
    if let Some(table) = item.as_table_like_mut() {
        let entries = table.iter_mut().filter(|(key, _)| !skipped.contains(&key.get()));
        entries.for_each(|(_, inner)| rewrite_texts(inner, skipped, new));
    } else if let Some(all) = item.as_array_mut() {
        all.iter_mut().for_each(rewrite);
    } else {
        item.as_value_mut().into_iter().for_each(rewrite);
    }
}

/// Replaces a value, and keeps the spaces and any comment around it.
fn replace(old: &mut toml_edit::Value, mut new: toml_edit::Value) {
    *new.decor_mut() = old.decor().clone();
    *old = new;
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
            lay_out(inline);
        }
        return Ok(());
    }
    match (as_toml(value), table.get_mut(key).and_then(Item::as_value_mut)) {
        (None, _) => _ = table.remove(key),
        (Some(toml_edit::Value::Array(new)), Some(toml_edit::Value::Array(old))) => {
            refill(old, new)
        }
        (Some(new), Some(old)) => replace(old, new),
        (Some(new), None) => _ = table.insert(key, new.into()),
    }
    Ok(())
}

/// Spaces an inline table evenly or, if it has several lines, gives a new last key a line of its own.
fn lay_out(table: &mut InlineTable) {
    let mut bare = table.clone();
    bare.decor_mut().clear();
    if !bare.to_string().contains('\n') {
        table.set_trailing("");
        return table.fmt();
    }
    let text = |raw: Option<&toml_edit::RawString>| {
        raw.and_then(|it| it.as_str()).unwrap_or_default().to_owned()
    };
    let trailing = text(Some(table.trailing()));
    let mut entries = Vec::from_iter(table.iter_mut());
    if let [.., (_, before), (key, new)] = &mut entries[..]
        && key.leaf_decor().prefix().is_none()
    {
        // A comment that ended the last line stays on that line.
        let end_of_line = text(before.decor().suffix()) + &trailing;
        before.decor_mut().set_suffix("");
        new.decor_mut().set_suffix("");
        key.leaf_decor_mut().set_prefix(format!("{}\n  ", end_of_line.trim_end()));
        table.set_trailing_comma(true);
        table.set_trailing("\n");
    }
}

/// Replaces the values of `old` by those of `new`, each in the place of the one before.
fn refill(old: &mut Array, new: Array) {
    while old.len() > new.len() {
        old.remove(old.len() - 1);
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

//! The changes that a form makes to a workflow's text. They keep its layout and its comments.

use swathflow_jobs::{COMMANDS, Command};
use swathflow_workflow::{OUTPUT_OPTIONS, normalized};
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
        let own = self.step.and_then(|step| document.get("step")?.get(step));
        let text_at = |keys: &[String]| {
            keys.iter().try_fold(own?, |inner, key| inner.get(key))?.as_str().map(str::to_owned)
        };
        let (was, name) = (text_at(&self.keys), text_at(&["name".to_owned()]));
        let is_output = match &self.keys[..] {
            [key] => key == "output",
            [table, key] => table == "options" && OUTPUT_OPTIONS.contains(&key.as_str()),
            _ => false,
        };
        self.check_distinct(&document, is_output)?;
        let steps = document.get_mut("step").and_then(Item::as_array_of_tables_mut).into_iter();
        let others = steps
            .flat_map(ArrayOfTables::iter_mut)
            .enumerate()
            .filter(|it| Some(it.0) != self.step);
        for (_, other) in others {
            match (was.as_deref().zip(self.value.as_str()), &name) {
                (Some((was, now)), _) if is_output => follow_output(other, was, now),
                (Some((was, now)), _) if self.keys == ["name"] => follow_name(other, was, now),
                (_, Some(name)) if self.keys.is_empty() => stop_waiting(other, name),
                _ => {}
            }
        }
        self.change(&mut document)?;
        Ok(with_comments_of(text, &document.to_string()))
    }

    /// Refuses a name or an output that is in use, since the steps that followed it could not be told from those
    /// that meant the other.
    fn check_distinct(&self, document: &DocumentMut, is_output: bool) -> Result<()> {
        let Some((own, now)) = self.step.zip(self.value.as_str()) else { return Ok(()) };
        let steps = Vec::from_iter(
            document.get("step").and_then(Item::as_array_of_tables).into_iter().flatten(),
        );
        // A new step has no followers yet.
        if steps
            .get(own)
            .is_none_or(|step| self.keys.len() == 1 && !step.contains_key(&self.keys[0]))
        {
            return Ok(());
        }
        let is_same =
            |text: Option<&str>| text.is_some_and(|text| normalized(text) == normalized(now));
        for (at, step) in steps.into_iter().enumerate() {
            let has = |key| at != own && is_same(step.get(key).and_then(Item::as_str));
            let mut inputs = step.get("inputs").and_then(Item::as_array).into_iter().flatten();
            if self.keys == ["name"] && has("name") {
                bail!("there is a step {now} already");
            } else if is_output && has("output") {
                bail!("another step writes {now}");
            } else if is_output && at <= own && inputs.any(|input| is_same(input.as_str())) {
                bail!("{now} is an input, and is never written over");
            }
        }
        Ok(())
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

fn follow_name(step: &mut Table, was: &str, now: &str) {
    if let Some(after) = step.get_mut("after") {
        rewrite_texts(after, &[], &|name| (name == was).then(|| now.to_owned()));
    }
    if let Some(when) = step.get_mut("when") {
        let new = |when: &str| {
            Some(format!("{now}.{}", when.trim().strip_prefix(was)?.strip_prefix('.')?))
        };
        rewrite_texts(when, &[], &new);
    }
}

/// Takes the step `removed` out of those that `step` comes after.
fn stop_waiting(step: &mut Table, removed: &str) {
    let Some(after) = step.get_mut("after").and_then(Item::as_array_mut) else { return };
    after.retain(|name| name.as_str() != Some(removed));
    if after.is_empty() {
        step.remove("after");
    }
}

fn follow_output(step: &mut Table, was: &str, now: &str) {
    let command =
        COMMANDS.iter().find(|it| Some(it.name) == step.get("command").and_then(Item::as_str));
    let arguments = command.map(Command::arguments).unwrap_or_default();
    // A word such as `points` may be a choice as well as a folder.
    let choices = arguments.get_arguments().filter(|it| !it.get_possible_values().is_empty());
    let skipped = Vec::from_iter(choices.filter_map(clap::Arg::get_long).chain(OUTPUT_OPTIONS));
    // For a step with many outputs, the others name their folder.
    let folder = |output: &str| Some(normalized(output.split_once('{')?.0.rsplit_once('/')?.0));
    let pairs = [Some((normalized(was), normalized(now))), folder(was).zip(folder(now))];
    let moved = |path: &str| {
        let mut pairs = pairs.iter().flatten().filter(|(was, _)| was.file_name().is_some());
        let (was, new) = pairs.find(|(was, _)| normalized(path).starts_with(was))?;
        let rest = normalized(path).strip_prefix(was).ok()?.to_owned();
        Some(match rest.as_os_str().is_empty() {
            true if !now.contains('{') => now.to_owned(),
            _ => new.iter().chain(&rest).collect::<PathBuf>().to_string_lossy().into_owned(),
        })
    };
    let reads =
        step.iter_mut().filter(|(key, _)| ["inputs", "for-each", "options"].contains(&key.get()));
    reads.for_each(|(_, item)| rewrite_texts(item, &skipped, &moved));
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

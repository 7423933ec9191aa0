//! The findings of `info`, as text and as JSON.

use serde_json::{Map, Value};

/// The description of one input: each fact's name, value and source, and then a row for each file.
#[derive(Default)]
pub struct Facts {
    facts: Vec<(&'static str, Value, String)>,
    rows: Vec<String>,
    /// The lists that JSON has in place of the rows.
    lists: Map<String, Value>,
}

impl Facts {
    /// Adds a fact. A `value` of null is one that the input does not give.
    pub fn add(&mut self, name: &'static str, value: impl Into<Value>, source: &str) {
        self.facts.push((name, value.into(), source.to_owned()));
    }

    /// Adds a fact that is a list, unless that is empty.
    pub fn add_all(&mut self, name: &'static str, values: impl IntoIterator<Item = String>) {
        let values = Vec::from_iter(values);
        if !values.is_empty() {
            self.add(name, values, "");
        }
    }

    pub fn add_row(&mut self, row: String) {
        self.rows.push(row);
    }

    /// Adds a list to the JSON only, where it replaces any fact of its name.
    pub fn add_list(&mut self, name: &str, values: impl IntoIterator<Item: Into<Value>>) {
        self.lists.insert(name.to_owned(), values.into_iter().collect());
    }

    pub fn to_json(&self) -> String {
        let sourced =
            self.facts.iter().filter(|(_, value, source)| !value.is_null() && !source.is_empty());
        let sources: Value = sourced.map(|(name, _, source)| (*name, source.clone())).collect();
        let facts = self.facts.iter().map(|(name, value, _)| (name.to_string(), value.clone()));
        let lists = self.lists.clone().into_iter().chain([("sources".to_owned(), sources)]);
        let all: Value = facts.chain(lists).collect();
        format!("{all}\n")
    }

    pub fn to_text(&self) -> String {
        fn plain(value: &Value) -> String {
            match value {
                Value::Null => "not given".to_owned(),
                Value::String(text) => text.clone(),
                Value::Array(all) => Vec::from_iter(all.iter().map(plain)).join(", "),
                other => other.to_string(),
            }
        }
        let line = |(name, value, source): &(&str, Value, String)| match source.as_str() {
            source if value.is_null() || source.is_empty() => {
                format!("  {name:<15} {}\n", plain(value))
            }
            source => format!("  {name:<15} {}  (from {source})\n", plain(value)),
        };
        let rows = self.rows.iter().map(|row| format!("    {row}\n"));
        self.facts.iter().map(line).chain(rows).collect()
    }
}

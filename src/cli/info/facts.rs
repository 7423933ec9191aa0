//! What `info` has found, as text and as JSON.

use serde_json::{Map, Value};

/// Each fact's name, its value and where it came from, and then a row for each file.
#[derive(Default)]
pub struct Facts {
    facts: Vec<(&'static str, Value, String)>,
    rows: Vec<String>,
    /// What JSON has in place of the rows.
    lists: Map<String, Value>,
}

impl Facts {
    /// A `value` of null is one that is not given.
    pub fn add(&mut self, name: &'static str, value: impl Into<Value>, source: &str) {
        self.facts.push((name, value.into(), source.to_owned()));
    }

    /// Only if there are any.
    pub fn add_all(&mut self, name: &'static str, values: impl IntoIterator<Item = String>) {
        let values = Vec::from_iter(values);
        if !values.is_empty() {
            self.add(name, values, "");
        }
    }

    pub fn add_row(&mut self, row: String) {
        self.rows.push(row);
    }

    /// For JSON alone. It takes the place of any fact of its name.
    pub fn add_list(&mut self, name: &str, values: impl IntoIterator<Item: Into<Value>>) {
        self.lists.insert(name.to_owned(), values.into_iter().collect());
    }

    pub fn to_json(&self) -> String {
        let sourced =
            self.facts.iter().filter(|(_, value, source)| !value.is_null() && !source.is_empty());
        let sources: Value = sourced.map(|(name, _, source)| (*name, source.clone())).collect();
        let all: Value =
            (self.facts.iter().map(|(name, value, _)| (name.to_string(), value.clone())))
                .chain(self.lists.clone())
                .chain([("sources".to_owned(), sources)])
                .collect();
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
        let line = |(name, value, source): &(&str, Value, String)| match value.is_null()
            || source.is_empty()
        {
            true => format!("  {name:<15} {}\n", plain(value)),
            false => format!("  {name:<15} {}  (from {source})\n", plain(value)),
        };
        self.facts
            .iter()
            .map(line)
            .chain(self.rows.iter().map(|row| format!("    {row}\n")))
            .collect()
    }
}

//! Text with placeholders, as in `out/{name}.tif`.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// The pattern of a placeholder. Other braces are text, as in an awk program, and `{{name}}` stands for
/// `{name}`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(\{[a-z]+\d*\})\}|\{([a-z]+\d*)\}").expect("the pattern is valid")
});

pub(super) fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    // Most texts have none, and the pattern is slow to find that out.
    let start = text.find('{').unwrap_or(text.len());
    PLACEHOLDER.captures_iter(&text[start..]).filter_map(|found| Some(found.get(2)?.as_str()))
}

/// Replaces placeholders by their `values`, in one pass, so that a value is never read for placeholders of its
/// own.
pub(super) fn fill(text: &str, values: &[(String, String)]) -> String {
    let value = |found: &Captures| {
        let named = found.get(2).and_then(|key| values.iter().find(|(own, _)| own == key.as_str()));
        let unchanged = found.get(1).map_or(&found[0], |it| it.as_str());
        named.map_or(unchanged, |(_, value)| value).to_owned()
    };
    PLACEHOLDER.replace_all(text, value).into_owned()
}

#[test]
fn values_and_other_braces_stay_text() {
    let values =
        [("name", "$1 {file}"), ("file", "x")].map(|(key, value)| (key.into(), value.into()));
    let text = "{ print } {{name}} {name}.{file}";
    assert_eq!(fill(text, &values), "{ print } {name} $1 {file}.x");
    assert_eq!(Vec::from_iter(placeholders(text)), ["name", "file"]);
}

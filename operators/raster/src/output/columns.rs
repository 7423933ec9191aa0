//! The types of a table's columns, whose values all travel as floats.

use crate::prelude::*;

/// The type of a column.
#[derive(Clone, Debug, Default)]
pub enum ColumnKind {
    /// Floating-point numbers.
    #[default]
    Real,
    /// Whole numbers.
    Whole,
    /// These texts, which the values count from 1.
    Text(Arc<[String]>),
}

/// One field of a row.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Empty,
    Real(f64),
    Whole(i64),
    #[serde(serialize_with = "as_text")]
    Text(&'a str),
}

/// Writes `text` so that a spreadsheet does not take it for a formula.
fn as_text<S: serde::Serializer>(text: &&str, serializer: S) -> Result<S::Ok, S::Error> {
    let is_formula =
        text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<i64>().is_err();
    serializer.collect_str(&format_args!("{}{text}", if is_formula { "'" } else { "" }))
}

/// Gives `values` the types of their columns. Those beyond `kinds` are real.
pub(super) fn cells<'a>(
    values: &'a [Option<f64>],
    kinds: &'a [ColumnKind],
) -> impl Iterator<Item = Cell<'a>> {
    values.iter().enumerate().map(|(at, value)| match (*value, kinds.get(at)) {
        (None, _) => Cell::Empty,
        (Some(value), None | Some(ColumnKind::Real)) => Cell::Real(value),
        (Some(value), Some(ColumnKind::Whole)) => Cell::Whole(value as i64),
        (Some(value), Some(ColumnKind::Text(texts))) => {
            texts.get((value as usize).wrapping_sub(1)).map_or(Cell::Empty, |text| Cell::Text(text))
        }
    })
}

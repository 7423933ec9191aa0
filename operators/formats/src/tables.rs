//! The small CSV tables that we write, which hold users' own names.

use crate::prelude::*;

/// One field of a row.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    /// A text, which a spreadsheet will not take for a formula.
    Text(&'a str),
    /// A date, as in `2018-01-06`.
    Date(Date),
    /// A whole number.
    Count(usize),
    /// A measurement, with the digits of a single float. NaN is an empty field.
    Value(f64),
    /// A longitude or a latitude.
    Degrees(f64),
}

impl Field<'_> {
    fn text(self) -> String {
        match self {
            Self::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                format!("'{text}")
            }
            Self::Text(text) => text.to_owned(),
            Self::Date(Date { day, time: None }) => day.to_string(),
            Self::Date(Date { day, time: Some(time) }) => day.to_datetime(time).to_string(),
            Self::Count(count) => count.to_string(),
            Self::Value(value) if value.is_nan() => String::new(),
            Self::Value(value) => (value as f32).to_string(),
            Self::Degrees(degrees) => ((degrees * 1e8).round() / 1e8).to_string(),
        }
    }
}

/// Returns the CSV file of `rows` under `header`.
#[expect(clippy::missing_panics_doc, reason = "rows of one length are written to memory")]
pub fn to_csv<'a, const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [Field<'a>; N]>,
) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let rows = rows.into_iter().map(|row| row.map(Field::text));
    let mut all = [header.map(str::to_owned)].into_iter().chain(rows);
    all.try_for_each(|row| writer.write_record(row)).expect("memory takes any row");
    writer.into_inner().expect("memory takes any row")
}

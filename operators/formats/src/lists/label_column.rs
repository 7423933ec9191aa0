//! One column of a table of segments, as pandas, R, a spreadsheet or a GIS saves it.
//!
//! Such a table may have millions of rows and hundreds of columns, so it is read row by row.

use std::io::{BufRead, BufReader, Read};

use super::lines::{parse_number, separator};
use crate::prelude::*;

/// The marks of a missing value, in lower case.
const MISSING: [&str; 7] = ["", "nan", "na", "<na>", "n/a", "#n/a", "null"];

/// The most classes with a name.
const MOST_TEXTS: usize = 65_534;

/// The value of each label in one column of a table.
pub struct LabelColumn {
    /// Each label with its value, in order of label. A missing value is NaN.
    pub values: Vec<(u32, f64)>,
    /// The text of each value from 1, in their order, if the column has more than numbers.
    pub texts: Option<Vec<String>>,
    /// Every file that the table depends on.
    pub files: Vec<PathBuf>,
}

/// The function that takes each row's label and value.
type Visit<'a> = &'a mut dyn FnMut([&str; 2]) -> Result<()>;

/// Reads `column` of the table at `path`, whose rows have their labels in the column `key`.
///
/// # Errors
///
/// Fails if the file cannot be read or lacks a column, or if a label is no whole number or has two values.
pub fn read_label_column(path: &Path, key: &str, column: &str) -> Result<LabelColumn> {
    let is_text = ["csv", "tsv", "txt", "tab", ""].contains(&&*extension(path));
    let read = |visit: Visit| match is_text {
        true => for_each_line(path, [key, column], visit).map(|()| vec![path.to_owned()]),
        false => for_each_row(path, [key, column], visit),
    };
    let is_missing = |field: &str| MISSING.iter().any(|mark| field.eq_ignore_ascii_case(mark));
    let is_infinite = |field: &str| field.trim_start_matches('-').eq_ignore_ascii_case("inf");
    let number = |field: &str| {
        field.parse().ok().filter(|it: &f64| it.is_finite()).or_else(|| parse_number(field))
    };
    let (mut values, mut first_text) = (Vec::new(), None);
    let files = read(&mut |[label, value]| {
        let is_label = |number: &f64| f64::from(*number as u32) == *number;
        let Some(label) = number(label).filter(is_label) else {
            refuse!(
                path,
                "has `{label}` for `{key}` in row {}; labels are whole numbers",
                values.len() + 1
            )
        };
        if number(value).is_none() && !is_missing(value) && !is_infinite(value) {
            first_text.get_or_insert_with(|| (value.to_owned(), values.len() + 1));
        }
        values.push((label as u32, number(value).unwrap_or(f64::NAN)));
        Ok(())
    })?;
    let mut texts = None;
    if let Some((text, row)) = first_text {
        // Codes of classes may be 11, 12 and 4a, but measures have fractions.
        let numbers = || values.iter().map(|row| row.1).filter(|value| value.is_finite());
        if 2 * numbers().count() > values.len() && numbers().any(|value| value.fract() != 0.0) {
            refuse!(
                path,
                "has `{text}` for `{column}` in row {row}, among numbers; write a number, or nothing"
            );
        }
        let (mut found, mut rows) = (BTreeMap::<String, usize>::new(), values.iter_mut());
        read(&mut |[_, text]| {
            // Our own tables guard a text that a spreadsheet would take for a formula.
            let text = text
                .strip_prefix('\'')
                .filter(|it| it.starts_with(['=', '+', '-', '@']))
                .unwrap_or(text);
            let next = found.len();
            let code = (!is_missing(text)).then(|| *found.entry(text.to_owned()).or_insert(next));
            rows.next().into_iter().for_each(|row| row.1 = code.map_or(f64::NAN, |it| it as f64));
            match found.keys().find(|text| next >= MOST_TEXTS && number(text).is_none()) {
                Some(text) => refuse!(
                    path,
                    "has over {MOST_TEXTS} classes in `{column}`, as `{text}` is no number"
                ),
                None => Ok(()),
            }
        })?;
        let mut ranks = vec![0.0; found.len()];
        (1..).zip(found.values()).for_each(|(rank, &code)| ranks[code] = rank.into());
        values
            .iter_mut()
            .filter(|row| !row.1.is_nan())
            .for_each(|row| row.1 = ranks[row.1 as usize]);
        texts = Some(found.into_keys().collect());
    }
    if values.iter().all(|(_, value)| value.is_nan()) {
        refuse!(path, "has no value in its column `{column}`");
    }
    values.sort_by_key(|(label, _)| *label);
    values.dedup_by(|one, other| one.0 == other.0 && one.1.to_bits() == other.1.to_bits());
    if let Some(twice) = values.windows(2).find(|rows| rows[0].0 == rows[1].0) {
        refuse!(
            path,
            "has two values of `{column}` for label {}; keep one row for each",
            twice[0].0
        );
    }
    Ok(LabelColumn { values, texts, files })
}

/// Opens a text file as UTF-8. One on a store, in UTF-16 or with the lines of old Macs is read whole.
fn open_text(path: &Path) -> Result<Box<dyn BufRead>> {
    swathflow_raster::check_inside(path)?;
    if let Ok(mut file) = std::fs::File::open(path).map(BufReader::new)
        && file.fill_buf().is_ok_and(|start| !start.contains(&0) && start.contains(&b'\n'))
    {
        return Ok(Box::new(file));
    }
    Ok(Box::new(std::io::Cursor::new(read_text(path)?)))
}

/// Decodes a field as UTF-8, or else as the Latin 1 that spreadsheets write.
fn decoded(field: &[u8]) -> String {
    let latin = || field.iter().copied().map(char::from).collect();
    str::from_utf8(field).map_or_else(|_| latin(), str::to_owned).trim().to_owned()
}

/// Calls `visit` with the fields of the columns `wanted` in each row of a text file.
fn for_each_line(path: &Path, wanted: [&str; 2], visit: Visit) -> Result<()> {
    let cannot_read = || format!("cannot read {}", path.display());
    let (mut file, mut heading) = (open_text(path)?, String::new());
    while heading.is_empty() || heading.starts_with("sep=") {
        let mut line = Vec::new();
        if file.read_until(b'\n', &mut line).context_in(path, cannot_read)? == 0 {
            refuse!(path, "is empty");
        }
        // NumPy writes the header as a comment.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let starts_blank = line.starts_with(b"\t") && !line.trim_ascii().is_empty();
        heading = "\t".repeat(starts_blank.into()) + decoded(line).trim_start_matches(['#', ' ']);
    }
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(separator(&heading).unwrap_or(b' '));
    let mut reader = reader.from_reader(heading.as_bytes().chain(&b"\n"[..]).chain(file));
    let mut record = csv::ByteRecord::new();
    reader.read_byte_record(&mut record).context_in(path, cannot_read)?;
    let titles = Vec::from_iter(record.iter().map(decoded));
    let find = |name: &str| find_column(&titles, name, path);
    let places = [find(wanted[0])?, find(wanted[1])?];
    let mut has_row_names = None;
    for row in 1.. {
        if !reader.read_byte_record(&mut record).context_in(path, cannot_read)? {
            break;
        }
        if record.iter().all(|field| field.trim_ascii().is_empty()) {
            continue;
        }
        // R's `write.table` gives its row names no title.
        let is_quoted = heading.starts_with('"');
        let skipped = usize::from(
            *has_row_names.get_or_insert(is_quoted && record.len() == titles.len() + 1),
        );
        if record.len() != titles.len() + skipped {
            let (found, named) = (record.len(), titles.len());
            refuse!(
                path,
                "has {found} fields in row {row}, and {named} in its header; it may be cut short, or lack quotes around a text"
            );
        }
        let [label, value] = places.map(|at| decoded(&record[at + skipped]));
        visit([&label, &value])?;
    }
    Ok(())
}

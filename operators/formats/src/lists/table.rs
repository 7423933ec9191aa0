//! Tables whose columns are found by their names, as people and spreadsheets save them.

use super::lines::{parse_number, separator};
use crate::prelude::*;

/// The words after a column's name that only give its unit.
const UNIT_WORDS: [&str; 19] = [
    "mm", "cm", "m", "metres", "meters", "per", "yr", "year", "y", "a", "1", "deg", "degree",
    "degrees", "decimal", "dd", "wgs84", "px", "utc",
];
/// Titles and comments take at most this many lines before the header.
const MOST_TITLES: usize = 200;

/// One column of a [`Table`].
#[derive(Clone, Debug)]
pub(super) struct Column {
    at: usize,
    /// The name as it is written.
    pub title: String,
    /// The letters and digits of the name in lower case, without its unit.
    key: String,
    units: Vec<String>,
}

impl Column {
    fn new((at, title): (usize, &String)) -> Self {
        let words = |text: &str| {
            let all = text.split(|it: char| !it.is_ascii_alphanumeric());
            Vec::from_iter(all.filter(|word| !word.is_empty()).map(str::to_lowercase))
        };
        let (name, bracketed) = title.split_once(['(', '[']).unwrap_or((title, ""));
        let (mut name, mut units) = (words(name), words(bracketed));
        while name.len() > 1 && UNIT_WORDS.contains(&&*name[name.len() - 1]) {
            units.extend(name.pop());
        }
        Self { at, title: title.clone(), key: name.concat(), units }
    }

    /// Returns the metres in the unit of length that the name gives, if it gives one.
    pub fn metres(&self) -> Result<Option<f64>> {
        if let Some(other) = self.units.iter().find(|word| !UNIT_WORDS.contains(&&word[..])) {
            bail!("the column `{}` has the unit `{other}`; use m, cm or mm, and years", self.title);
        }
        Ok(self.units.iter().find_map(|word| match &word[..] {
            "mm" => Some(0.001),
            "cm" => Some(0.01),
            "m" | "metres" | "meters" => Some(1.0),
            _ => None,
        }))
    }
}

/// The columns of a [`Table`].
pub(super) struct Header(Vec<Column>);

impl Header {
    /// Finds the column with the first of `names` that any has.
    pub fn find(&self, names: &[&str]) -> Option<Column> {
        names.iter().find_map(|name| self.0.iter().find(|column| column.key == *name)).cloned()
    }

    /// Finds a column for each list of names, or none.
    pub fn find_all<const N: usize>(&self, names: [&[&str]; N]) -> Option<[Column; N]> {
        names.map(|names| self.find(names)).into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

/// One row of a [`Table`].
pub(super) struct Row {
    /// The number of its line, from 1.
    pub line: usize,
    fields: Vec<String>,
    /// Whether a comma in a number can only be decimal.
    has_semicolons: bool,
}

impl Row {
    pub fn text(&self, column: &Column) -> &str {
        self.fields.get(column.at).map_or("", String::as_str)
    }

    /// Returns the error for a field that is not `expected`.
    pub fn unexpected(&self, column: &Column, expected: &str) -> Error {
        let (line, title) = (self.line, &column.title);
        Error::failed(match self.text(column) {
            "" => format!("line {line} has nothing for `{title}`; write {expected}"),
            field => format!("line {line} has `{field}` for `{title}`; write {expected}"),
        })
    }

    /// Parses a number. An empty field is NaN, as are the usual marks of a missing value.
    pub fn number(&self, column: &Column) -> Result<f64> {
        let field = self.text(column);
        if ["", "nan", "na", "n/a", "#n/a", "null"].contains(&&*field.to_lowercase()) {
            return Ok(f64::NAN);
        }
        let may_be_grouped = field.split_once(',').is_some_and(|(whole, rest)| {
            rest.len() == 3
                && !self.has_semicolons
                && !whole.trim_start_matches('-').starts_with('0')
        });
        let number = parse_number(field).filter(|_| !may_be_grouped);
        number.ok_or_else(|| self.unexpected(column, "a number such as -1234.5"))
    }

    /// Parses the place in the columns of the longitude and the latitude.
    pub fn place(&self, [lon, lat]: &[Column; 2]) -> Result<LonLat> {
        let degrees = |column: &Column, most: f64| {
            let number = parse_number(self.text(column).trim_end_matches('°'));
            let expected = || format!("decimal degrees, from -{most} to {most}");
            number.filter(|it| it.abs() <= most).ok_or_else(|| self.unexpected(column, &expected()))
        };
        Ok(LonLat(degrees(lon, 360.0)?, degrees(lat, 90.0)?))
    }
}

/// The names of the columns of a longitude and a latitude.
pub(super) const LONLAT: [&[&str]; 2] =
    [&["longitude", "lon", "long", "lng", "x"], &["latitude", "lat", "y"]];

/// The names of the column that names a place.
pub(super) const NAME: &[&str] = &[
    "point",
    "station",
    "site",
    "name",
    "pointname",
    "stationname",
    "sitename",
    "pointid",
    "stationid",
    "siteid",
    "sta",
    "code",
    "label",
    "id",
];

/// A table with a header, parted by commas, semicolons, tabs or spaces.
pub(super) struct Table {
    pub header: Header,
    pub rows: Vec<Row>,
}

/// Lists the records of `text` that are not blank, each with the number of its line.
fn records(text: &str, separator: Option<u8>) -> Result<Vec<(usize, Vec<String>)>> {
    let spaced = separator.is_none().then(|| text.replace('\t', " "));
    let text = spaced.as_deref().unwrap_or(text);
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(separator.unwrap_or(b' '));
    let mut all = Vec::new();
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.context(|| "it is no table")?;
        // The reader sees a quote only at the very start of a field.
        let unquoted = |field: &str| {
            let field = field.trim();
            field.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(field).to_owned()
        };
        let fields = record.iter().map(unquoted).filter(|it| separator.is_some() || !it.is_empty());
        let (fields, position) = (Vec::from_iter(fields), record.position());
        // A record's position is before any empty lines that precede it.
        let line = position.map_or(0, |it| {
            let skipped =
                text.as_bytes()[it.byte() as usize..].iter().take_while(|&&it| it == b'\n');
            it.line() as usize + skipped.count()
        });
        all.extend(fields.iter().any(|field| !field.is_empty()).then_some((line, fields)));
    }
    Ok(all)
}

impl Table {
    /// Parses `text`, whose header is the first line that `is_header`. Without one, the error says what is `expected`.
    pub fn parse(text: &str, is_header: impl Fn(&Header) -> bool, expected: &str) -> Result<Self> {
        let mut rest = text;
        for (number, line) in (1..=MOST_TITLES).zip(text.split_inclusive('\n')) {
            rest = &rest[line.len()..];
            // NumPy and GMT write the header as a comment.
            let line = line.trim_start_matches(['#', '%', ' ']);
            let separator = separator(line);
            let Some((_, titles)) = records(line, separator)?.pop() else { continue };
            let header = Header(titles.iter().enumerate().map(Column::new).collect());
            if is_header(&header) {
                return Self::below(header, number, records(rest, separator)?, separator);
            }
        }
        bail!("no line names the columns {expected}")
    }

    /// Makes the table of the `records` that follow the `header` on line `number`.
    fn below(
        header: Header,
        number: usize,
        records: Vec<(usize, Vec<String>)>,
        separator: Option<u8>,
    ) -> Result<Self> {
        let columns = &header.0;
        let is_first =
            |column: &&Column| header.find(&[&column.key]).is_some_and(|it| it.at == column.at);
        if let Some(twice) = columns.iter().find(|it| !it.key.is_empty() && !is_first(it)) {
            bail!("line {number} names two columns `{}`; keep one", twice.key);
        }
        let mut rows = Vec::new();
        for (line, fields) in records {
            // A name such as `#3` is no comment, and nor is a spreadsheet's `#N/A`.
            let comment = fields[0].strip_prefix('#');
            let is_comment =
                comment.is_some_and(|it| !it.starts_with(char::is_numeric) && it != "N/A");
            if is_comment || fields.iter().eq(columns.iter().map(|column| &column.title)) {
                continue;
            }
            let (line, named) = (number + line, columns.len());
            let filled = fields.iter().rposition(|field| !field.is_empty()).map_or(0, |at| at + 1);
            // Between spaces, a missing field would move all that follow it.
            if filled > named || separator.is_none() && filled < named {
                bail!(
                    "line {line} has {filled} fields, and the header has {named}; put quotes around a field with a comma or a space"
                );
            }
            rows.push(Row { line, fields, has_semicolons: separator == Some(b';') });
        }
        if rows.is_empty() {
            bail!("no row follows the header on line {number}");
        }
        Ok(Self { header, rows })
    }
}

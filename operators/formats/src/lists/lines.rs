//! The lines of a list, and the fields of a line.

use swathflow_raster::source::Date;

/// Returns the lines that hold more than separators and comments, with their numbers from 1.
pub fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let content = text.lines().map(without_comment);
    (1..).zip(content).filter(|(_, line)| line.contains(char::is_alphanumeric))
}

/// Cuts off a comment. A spreadsheet's errors start with `#` too, and must not pass for comments.
fn without_comment(line: &str) -> &str {
    const ERRORS: [&str; 6] = ["N/A", "VALUE!", "REF!", "NAME?", "DIV/0!", "NUM!"];
    let is_error = |rest: &str| ERRORS.iter().any(|error| rest.starts_with(error));
    let is_quoted = |at: usize| {
        line[..at].matches('"').count() % 2 == 1 && line[..at].contains(char::is_alphanumeric)
    };
    let start = line.match_indices('#').map(|(at, _)| at).find(|&at| !is_quoted(at));
    start.filter(|&at| !is_error(&line[at + 1..])).map_or(line, |at| &line[..at])
}

/// Tells whether `line` can be a title or a header, which does not start with a digit.
pub(super) fn is_heading(line: &str) -> bool {
    let first = line.chars().find(|letter| letter.is_alphanumeric());
    first.is_some_and(|first| !first.is_ascii_digit())
}

/// Parses a date as ROI_PAC and MintPy write it, such as `200113`.
pub(super) fn short_date(text: &str) -> Option<Date> {
    let day = jiff::civil::Date::strptime("%y%m%d", text).ok().filter(|_| text.len() == 6)?;
    Some(Date { day, time: None })
}

/// Finds the separator of `line`. Semicolons and tabs come before commas, which may then be
/// decimal. What is quoted separates nothing.
pub(super) fn separator(line: &str) -> Option<u8> {
    let unquoted = String::from_iter(line.split('"').step_by(2));
    b";\t|,".iter().copied().find(|&separator| unquoted.contains(char::from(separator)))
}

pub(super) fn fields(line: &str) -> Vec<String> {
    let separator = separator(line);
    // The reader sees a quote only at the very start of a field.
    let between = separator.map_or(" ".to_owned(), |it| char::from(it).to_string());
    let line =
        Vec::from_iter(line.split(&between).map(|it| it.trim_start_matches(' '))).join(&between);
    let mut reader = csv::ReaderBuilder::new();
    let mut reader =
        reader.has_headers(false).delimiter(separator.unwrap_or(b' ')).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(|record| record.ok()).unwrap_or_default();
    let all = record.iter().map(|field| field.trim().trim_matches(['"', '\'']).trim().to_owned());
    all.filter(|field| separator.is_some() || !field.is_empty()).collect()
}

/// Parses a number. Of a point and a comma the last is decimal, and the other parts thousands, as spaces do.
pub(super) fn parse_number(field: &str) -> Option<f64> {
    let is_group = |part: &str| part.chars().take_while(char::is_ascii_digit).count() == 3;
    let parts = Vec::from_iter(field.split([' ', '\u{202f}']));
    let field = parts[1..].iter().all(|part| is_group(part)).then(|| parts.concat())?;
    let plain = match field.find(',').zip(field.find('.')) {
        Some((comma, point)) if point == comma + 4 => field.replacen(',', "", 1),
        Some((comma, point)) if comma == point + 4 => field.replacen('.', "", 1),
        _ => field,
    };
    plain.replace(',', ".").replace('\u{2212}', "-").parse().ok().filter(|it: &f64| it.is_finite())
}

//! Lists of named places.

use std::fmt;

use super::table::{Header, LONLAT, NAME, Table};
use crate::prelude::*;

const PIXEL: [&[&str]; 2] = [&["row"], &["col", "column"]];

/// A place on a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    /// A longitude and a latitude.
    Degrees(LonLat),
    /// A row and a column, from 0.
    Pixel(usize, usize),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Degrees(place) => place.fmt(f),
            Self::Pixel(row, col) => write!(f, "row {row}, column {col}"),
        }
    }
}

/// Reads a table of places, and returns each with its name. One without a name has its number, from 1.
///
/// # Errors
///
/// Fails if the file cannot be read, if it names neither degrees nor pixels, or if two places have one name.
pub fn read_points(path: &Path) -> Result<Vec<(String, Location)>> {
    parse_points(&read_text(path)?).context_in(path, || path.display())
}

fn parse_points(text: &str) -> Result<Vec<(String, Location)>> {
    let is_header = |it: &Header| it.find_all(LONLAT).or(it.find_all(PIXEL)).is_some();
    let Table { header, rows } =
        Table::parse(text, is_header, "`lon` and `lat`, or `row` and `col`")?;
    let (names, pixel) = (header.find(NAME), header.find_all(PIXEL));
    // Beside rows and columns, x and y are more likely those of a map.
    let degrees = header.find_all(LONLAT).filter(|it| pixel.is_none() || it[0].title.len() > 1);
    let (mut points, mut lines) = (Vec::new(), BTreeMap::new());
    for (number, row) in (1..).zip(&rows) {
        let index = |column| {
            let whole = Some(row.number(column)?).filter(|it| *it >= 0.0 && it.fract() == 0.0);
            whole
                .map(|it| it as usize)
                .ok_or_else(|| row.unexpected(column, "a whole number, from 0"))
        };
        let location = match (&degrees, &pixel) {
            (Some(columns), _) => Location::Degrees(row.place(columns)?),
            (None, Some([down, across])) => Location::Pixel(index(down)?, index(across)?),
            (None, None) => unreachable!("the header has one of them"),
        };
        let name = names.as_ref().map(|column| row.text(column)).filter(|name| !name.is_empty());
        let name = name.map_or(number.to_string(), str::to_owned);
        if let Some(earlier) = lines.insert(name.clone(), row.line) {
            bail!(
                "lines {earlier} and {} both name `{name}`; give each point its own name",
                row.line
            );
        }
        points.push((name, location));
    }
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_points_however_they_are_saved() {
        let point = |name: &str, lon, lat| (name.to_owned(), Location::Degrees(LonLat(lon, lat)));
        for text in [
            "name,lon,lat\nWell #1,-99.125,19.5\n#2,-99,19.25",
            "Wells, 2020\n\nLatitude (deg);Note;Longitude (deg);Site\n19,5;\"a;\nb\";-99,125;Well #1\n;;;\n19,25;;\u{2212}99;#2\n",
            "# lon lat id\n-99.125  19.5 \"Well #1\"\n# checked\n-99\t19.25 #2",
            "X\tY\tName\t\n-99,125\t19,5\tWell #1\t\nX\tY\tName\t\n-99°\t19.25°\t#2\t",
        ] {
            assert_eq!(
                parse_points(text),
                Ok(vec![point("Well #1", -99.125, 19.5), point("#2", -99.0, 19.25)]),
                "{text}"
            );
        }
        let pixels = parse_points("x,y,col,row\n500000,4000000,7,3.0");
        assert_eq!(pixels, Ok(vec![("1".to_owned(), Location::Pixel(3, 7))]));
    }

    #[test]
    fn names_the_line_of_a_point_that_is_not_clear() {
        for (text, start) in [
            ("-99.1,19.5", "no line names"),
            ("lon,lat\n", "no row"),
            ("lon,lat,lon\n1,2,3", "line 1 names two"),
            ("lon,lat\n\n\n-99,1,19,5", "line 4 has 4 fields"),
            ("lon,lat\n19.5,-99.1", "line 2 has `-99.1` for `lat`"),
            ("lon,lat\n1", "line 2 has nothing"),
            ("row,col\n1.5,2", "line 2 has `1.5`"),
            ("id,row,col\na,1,2\na,3,4", "lines 2 and 3"),
        ] {
            let error = parse_points(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{text}: {error}");
        }
    }
}

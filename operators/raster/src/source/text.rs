//! The text files that describe rasters.

use std::str::FromStr;

use super::Sourced;
use crate::prelude::*;
use crate::vsi::read_text;

/// The entries of a text file with lines of `key: value units`, `key = value` or `KEY value`.
#[derive(Clone, Debug)]
pub struct KeyValues {
    /// The path of the file, for messages.
    pub path: PathBuf,
    entries: Vec<(String, String)>,
}

impl KeyValues {
    /// Reads the file at `path`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::parse(&read_text(path)?, path))
    }

    /// Parses the `text` of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Self {
        let entry = |line: &str| {
            let (key, value) = line
                .split_once([':', '='])
                .or_else(|| line.trim().split_once(char::is_whitespace))?;
            Some((key.trim().to_owned(), value.trim().to_owned()))
        };
        Self { path: path.to_owned(), entries: text.lines().filter_map(entry).collect() }
    }

    /// Lists the values of `key`, which may be in any case, and followed by more words such as its unit.
    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        let is_wanted = move |own: &str| {
            own.split_at_checked(key.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(key)
                    && rest.chars().next().is_none_or(char::is_whitespace)
            })
        };
        self.entries.iter().filter(move |(own, _)| is_wanted(own)).map(|(_, value)| &value[..])
    }

    /// Returns the first value of `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values(key).next()
    }

    /// Returns a copy of the first value of `key`.
    pub fn value(&self, key: &str) -> Option<String> {
        self.text(key).map(str::to_owned)
    }

    /// Parses the first word of each value of `key`, and skips those that are no numbers.
    pub fn numbers<T: FromStr>(&self, key: &str) -> impl Iterator<Item = T> {
        self.values(key).filter_map(|value| value.split_whitespace().next()?.parse().ok())
    }

    /// Returns the first value of `key` that starts with a number.
    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.numbers(key).next()
    }

    /// Returns the wavelength that `key` gives in metres.
    pub fn wavelength(&self, key: &str) -> Option<Sourced<f64>> {
        Sourced::wavelength(self.number(key)?, key, &self.path)
    }

    /// Returns the wavelength of the frequency that `key` gives in hertz.
    pub fn wavelength_at(&self, key: &str) -> Option<Sourced<f64>> {
        Sourced::wavelength_at(self.number(key)?, key, &self.path)
    }

    /// Returns the first value of `key` that starts with a number.
    ///
    /// # Errors
    ///
    /// Fails if there is none.
    pub fn required<T: FromStr>(&self, key: &str) -> Result<T> {
        match (self.number(key), self.text(key)) {
            (Some(number), _) => Ok(number),
            (_, Some(text)) => refuse!(self.path, "has `{text}` for {key}"),
            _ => refuse!(self.path, "does not give {key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn finds_a_number_among_any_lines(
            before in "([^k\n]*\n){0,4}", after in "\\PC*", number: i64,
            key in "(key|KEY)( \\(m\\):|:| )[ \t]*", unit in "( +m)?",
        ) {
            let keys = KeyValues::parse(&format!("{before}keys: 1\n{key}{number}{unit}\n{after}"), "x".as_ref());
            prop_assert_eq!(keys.required("key"), Ok(number));
        }
    }
}

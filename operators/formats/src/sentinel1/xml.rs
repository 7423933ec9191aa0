//! The values in a product's XML, with errors that name the file and the element.

use std::str::FromStr;

use jiff::civil::DateTime;
use roxmltree::{Document, Node};

use crate::prelude::*;

/// The text of one XML file.
pub(super) struct XmlFile {
    pub text: String,
    /// The file to blame, which may be a zip that holds it.
    pub path: PathBuf,
    /// Its name in messages.
    pub name: String,
}

impl XmlFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { text: read_text(path)?, path: path.to_owned(), name: path.display().to_string() })
    }

    /// Parses the file, and returns what `read` makes of its root.
    pub fn parse<T>(&self, read: impl FnOnce(Element) -> Result<T>) -> Result<T> {
        let document = Document::parse(&self.text)
            .context_in(&self.path, || format!("{} is damaged or cut short", self.name))?;
        read(Element { node: document.root_element(), file: self })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    node: Node<'a, 'a>,
    pub file: &'a XmlFile,
}

impl<'a> Element<'a> {
    /// Lists the elements called `name` at any depth below this one, in order.
    pub fn all(self, name: &'a str) -> impl Iterator<Item = Self> + 'a {
        self.node
            .descendants()
            .skip(1)
            .filter(move |node| node.has_tag_name(name))
            .map(move |node| Self { node, ..self })
    }

    /// Returns the first element called `name` below this one.
    pub fn first(self, name: &'a str) -> Result<Self> {
        self.all(name).next().ok_or_else(|| self.fault(format_args!("has no <{name}>")))
    }

    pub fn text(self) -> &'a str {
        self.node.text().unwrap_or_default().trim()
    }

    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.node.attribute(name)
    }

    /// Parses each word of the first element called `name`.
    pub fn list<T: FromStr>(self, name: &'a str) -> Result<Vec<T>> {
        let words = self.first(name)?.text().split_ascii_whitespace();
        words
            .map(|word| {
                word.parse().map_err(|_| self.fault(format_args!("has `{word}` in <{name}>")))
            })
            .collect()
    }

    pub fn value<T: FromStr>(self, name: &'a str) -> Result<T> {
        self.list(name)?.pop().ok_or_else(|| self.fault(format_args!("has an empty <{name}>")))
    }

    pub fn number(self, name: &'a str) -> Result<f64> {
        let number = Some(self.value::<f64>(name)?).filter(|number| number.is_finite());
        number.ok_or_else(|| self.fault(format_args!("has no number in <{name}>")))
    }

    pub fn positive(self, name: &'a str) -> Result<f64> {
        Some(self.number(name)?)
            .filter(|number| *number > 0.0)
            .ok_or_else(|| self.fault(format_args!("has a <{name}> that is not above 0")))
    }

    /// Parses a time, which may start with `UTC=`.
    pub fn time(self, name: &'a str) -> Result<DateTime> {
        let text = self.first(name)?.text();
        let time = text.trim_start_matches("UTC=").trim_end_matches('Z').parse();
        time.map_err(|_| self.fault(format_args!("has `{text}` in <{name}>, which is no time")))
    }

    pub fn fault(self, what: std::fmt::Arguments) -> Error {
        Error::failed(format!("{} {what}", self.file.name)).in_file(&self.file.path)
    }
}

/// Returns the seconds from `start` to `time`.
pub(super) fn seconds(start: DateTime, time: DateTime) -> f64 {
    time.duration_since(start).as_secs_f64()
}

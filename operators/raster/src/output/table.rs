use std::fs::File;
use std::io::{BufWriter, Write};

use crate::prelude::*;

/// Appends `row` to `lines` as one line of CSV. `None` is an empty field.
///
/// # Panics
///
/// Panics if `row` is not a flat list of values.
pub(super) fn write_row(lines: &mut Vec<u8>, row: impl serde::Serialize) {
    let mut writer =
        csv::WriterBuilder::new().has_headers(false).buffer_capacity(256).from_writer(lines);
    writer.serialize(row).expect("a row is plain values, written to memory");
}

/// A CSV file, from lines that [`write_row`] has made.
pub(super) struct TableWriter {
    file: BufWriter<File>,
    cannot_write: String,
}

impl TableWriter {
    /// Creates the file `path`, which errors call `shown`.
    pub fn create(path: &Path, shown: &Path, header: &[String]) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        let file = BufWriter::with_capacity(1 << 18, File::create(path).context(|| &cannot_write)?);
        let (mut writer, mut line) = (Self { file, cannot_write }, Vec::new());
        write_row(&mut line, header);
        writer.append(&line).map(|()| writer)
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines).context(|| &self.cannot_write)
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.flush().context(|| &self.cannot_write)
    }
}

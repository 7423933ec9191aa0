use std::fs::{self, File};
use std::io::{self, BufWriter, Write};

use crate::prelude::*;

/// About how much of the table is sorted in memory at once.
const BUCKET_BYTES: usize = 16 << 20;

/// Appends `row` to `lines` as one line of CSV. `None` is an empty field.
///
/// # Panics
///
/// Panics if `row` is not a flat list of values.
pub fn write_row(lines: &mut Vec<u8>, row: impl serde::Serialize) {
    let mut writer =
        csv::WriterBuilder::new().has_headers(false).buffer_capacity(256).from_writer(lines);
    writer.serialize(row).expect("a row is plain values, written to memory");
}

/// A CSV file in order of label, from lines that come in any order. They are spilled to files by
/// ranges of labels, so memory does not follow their number.
pub struct TableWriter {
    path: PathBuf,
    cannot_write: String,
    header: Vec<String>,
    buckets: BTreeSet<u32>,
}

impl TableWriter {
    /// Creates a writer for `path`, which has a folder to itself and which errors call `shown`.
    pub fn new(path: &Path, shown: &Path, header: Vec<String>) -> Self {
        Self {
            path: path.to_owned(),
            cannot_write: format!("cannot write {}", shown.display()),
            header,
            buckets: BTreeSet::new(),
        }
    }

    /// Takes lines from [`write_row`], each of which starts with its label.
    ///
    /// # Errors
    ///
    /// Fails if they cannot be spilled to disk.
    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let labels_in_bucket = (BUCKET_BYTES / (20 * self.header.len().max(8))) as u32;
        let same_bucket = |one: u32, other: u32| one / labels_in_bucket == other / labels_in_bucket;
        for lines in sorted(lines).chunk_by(|one, other| same_bucket(one.0, other.0)) {
            let bucket = lines[0].0 / labels_in_bucket;
            let earlier = !self.buckets.insert(bucket);
            let mut options = File::options();
            options.create(true).write(true).append(earlier).truncate(!earlier);
            let file = options.open(self.bucket(bucket));
            let bytes: Vec<_> = lines.iter().map(|(_, line)| *line).collect();
            file.and_then(|mut file| file.write_all(&bytes.concat()))
                .context(|| &self.cannot_write)?;
        }
        Ok(())
    }

    /// Writes the file.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn finish(self) -> Result<()> {
        let write = || -> io::Result<()> {
            let (mut file, mut header) = (BufWriter::new(File::create(&self.path)?), Vec::new());
            write_row(&mut header, &self.header);
            file.write_all(&header)?;
            for &bucket in &self.buckets {
                let lines = fs::read(self.bucket(bucket))?;
                sorted(&lines).iter().try_for_each(|(_, line)| file.write_all(line))?;
                fs::remove_file(self.bucket(bucket))?;
            }
            file.flush()
        };
        write().context(|| &self.cannot_write)
    }

    fn bucket(&self, bucket: u32) -> PathBuf {
        self.path.with_extension(format!("part{bucket}"))
    }
}

/// Sorts `lines` by label, and keeps the order of those with the same one.
fn sorted(lines: &[u8]) -> Vec<(u32, &[u8])> {
    let label = |line: &[u8]| {
        line.iter()
            .take_while(|byte| byte.is_ascii_digit())
            .fold(0, |label, digit| 10 * label + u32::from(digit - b'0'))
    };
    let mut lines: Vec<_> =
        lines.split_inclusive(|&byte| byte == b'\n').map(|line| (label(line), line)).collect();
    lines.sort_by_key(|(label, _)| *label);
    lines
}

//! The length that the header of a classic netCDF file promises. Its library reads what is missing as zeros.

use std::path::Path;

use crate::vsi::Handle;

const LONGEST_HEADER: u64 = 64 << 20;

/// Returns `None` for netCDF-4, whose library checks the length itself.
pub(super) fn promised_length(path: &Path) -> Option<u64> {
    let mut header = Header { file: Handle::open(path)?, position: 0, count_bytes: 4 };
    let [b'C', b'D', b'F', version @ (1 | 2 | 5)] = (header.number(4)? as u32).to_be_bytes() else {
        return None;
    };
    header.count_bytes = if version == 5 { 8 } else { 4 };
    // A header that is itself cut promises at least the field that is missing.
    header
        .end_of_data(if version == 1 { 4 } else { 8 })
        .or_else(|| (header.position < LONGEST_HEADER).then_some(header.position))
}

struct Header {
    file: Handle,
    position: u64,
    count_bytes: usize,
}

struct Variable {
    start: u64,
    /// The size of the data, or of one record if there are records.
    bytes: u64,
    has_records: bool,
}

impl Header {
    fn number(&mut self, length: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        let read = self.file.read_at(self.position, &mut bytes[8 - length..]);
        self.position += length as u64;
        (read == length && self.position < LONGEST_HEADER).then(|| u64::from_be_bytes(bytes))
    }

    fn count(&mut self) -> Option<u64> {
        self.number(self.count_bytes)
    }

    /// Skips a counted run of values, and its padding.
    fn skip(&mut self, value_bytes: u64) -> Option<()> {
        let bytes = self.count()?.saturating_mul(value_bytes).min(LONGEST_HEADER);
        self.position += bytes.next_multiple_of(4);
        Some(())
    }

    /// Reads a tagged list of named items.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.number(4)?;
        (0..self.count()?).map(|_| self.skip(1).and_then(|()| item(self))).collect()
    }

    /// Reads a type, and returns the size of one value.
    fn value_bytes(&mut self) -> Option<u64> {
        [0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8].get(self.number(4)? as usize).copied()
    }

    fn skip_attributes(&mut self) -> Option<()> {
        self.list(|header| header.value_bytes().and_then(|bytes| header.skip(bytes))).map(drop)
    }

    fn variable(&mut self, dimensions: &[u64], offset_bytes: usize) -> Option<Variable> {
        let lengths = (0..self.count()?).map(|_| dimensions.get(self.count()? as usize).copied());
        let lengths: Vec<_> = lengths.collect::<Option<_>>()?;
        self.skip_attributes()?;
        // The dimension of the records has length 0.
        let fixed = lengths.iter().copied().filter(|&length| length > 0);
        let bytes = fixed.fold(self.value_bytes()?, u64::saturating_mul);
        self.count()?;
        Some(Variable {
            start: self.number(offset_bytes)?,
            bytes,
            has_records: lengths.contains(&0),
        })
    }

    fn end_of_data(&mut self, offset_bytes: usize) -> Option<u64> {
        let is_unsaid = |records: u64| [u32::MAX.into(), u64::MAX].contains(&records);
        let records = Some(self.count()?).filter(|&it| !is_unsaid(it)).unwrap_or(0);
        let dimensions = self.list(Self::count)?;
        self.skip_attributes()?;
        let variables = self.list(|header| header.variable(&dimensions, offset_bytes))?;
        let parts = Vec::from_iter(variables.iter().filter(|it| it.has_records).map(|it| it.bytes));
        let record_bytes = match parts[..] {
            [unpadded] => unpadded,
            _ => parts.iter().map(|it| it.saturating_add(3) & !3).fold(0, u64::saturating_add),
        };
        let end = |variable: &Variable| {
            let earlier = if variable.has_records { records.checked_sub(1)? } else { 0 };
            let last = variable.start.saturating_add(earlier.saturating_mul(record_bytes));
            Some(last.saturating_add(variable.bytes))
        };
        Some(variables.iter().filter_map(end).max().unwrap_or(0))
    }
}

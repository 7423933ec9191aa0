//! The input files of a time series by their dates, whether they are SLCs or pairs.

use crate::prelude::*;

/// An SLC or an unwrapped pair, of which its processor can be asked more.
#[derive(Clone, Debug)]
pub struct DatedFile {
    /// The file of the pixels.
    pub path: PathBuf,
    /// The processor or the kind of file.
    pub format: &'static str,
    /// The place of its date, or of its earlier and later one, among the stack's. Each has any time of day that the
    /// search for the file found.
    pub dates: Vec<(usize, Date)>,
}

impl DatedFile {
    /// Lists the files of one burst, whose `slcs` are the stack's dates in order.
    pub fn of_slcs(slcs: &[DatedSlc]) -> Vec<Self> {
        let file = |(at, DatedSlc { date, slc }): (usize, &DatedSlc)| Self {
            path: slc.address.path.clone(),
            format: slc.format,
            dates: vec![(at, slc.taken.as_ref().map_or(*date, |it| it.value))],
        };
        slcs.iter().enumerate().filter(|(_, dated)| !dated.slc.is_absent).map(file).collect()
    }

    /// Lists the files of the phases of `pairs`.
    pub fn of_pairs(pairs: &UnwrappedPairs) -> Vec<Self> {
        let file = |(&(first, second), files): (&(usize, usize), &PairFiles)| Self {
            path: files.phase.file().path.clone(),
            format: files.format,
            dates: vec![(first, files.stamps[0]), (second, files.stamps[1])],
        };
        pairs.pairs.iter().zip(&pairs.files).map(file).collect()
    }

    /// Returns its stamp of the stack's `date`, if it has that date.
    pub(crate) fn stamp_of(&self, date: usize) -> Option<Date> {
        self.dates.iter().find(|(own, _)| *own == date).map(|it| it.1)
    }
}

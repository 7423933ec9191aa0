/// Whether a pixel has a velocity, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    /// The pixel has no data, or is masked.
    NoData = 0,
    /// It has a velocity.
    Solved = 1,
    /// Its phase is noise.
    Incoherent = 2,
    /// Nothing connects it to the reference.
    Unconnected = 3,
    /// Its dates fall into groups that no pair joins, so what happened between them is not known.
    Broken = 4,
    /// It has few of the dates, or they span too little of the stack.
    TooFewDates = 5,
    /// Its pairs contradict each other.
    Inconsistent = 6,
    /// Its series lies a cycle from its neighbours'.
    Slipped = 7,
}

impl Outcome {
    /// Lists those of pixels with data, by their number from 1.
    pub const WITH_DATA: [Self; 7] = [
        Self::Solved,
        Self::Incoherent,
        Self::Unconnected,
        Self::Broken,
        Self::TooFewDates,
        Self::Inconsistent,
        Self::Slipped,
    ];

    /// Returns a few words for a legend.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoData => "no data",
            Self::Solved => "velocity",
            Self::Incoherent => "incoherent",
            Self::Unconnected => "not connected",
            Self::Broken => "break in time",
            Self::TooFewDates => "too few dates",
            Self::Inconsistent => "pairs disagree",
            Self::Slipped => "cycle slip",
        }
    }
}

/// The status of a pixel after inversion: solved, or the reason why it has no velocity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    /// The pixel has no data, or is masked.
    NoData = 0,
    /// The pixel has a velocity.
    Solved = 1,
    /// The pixel's phase is noise.
    Incoherent = 2,
    /// The pixel is not connected to the reference.
    Unconnected = 3,
    /// The pixel's dates fall into groups that no pair connects, so the motion between them is unknown.
    Broken = 4,
    /// The pixel has too few dates, or they span too little of the stack.
    TooFewDates = 5,
    /// The pixel's pairs contradict each other.
    Inconsistent = 6,
    /// The pixel's series lies a cycle from its neighbours'.
    Slipped = 7,
}

impl Outcome {
    /// The outcomes of pixels with data, in the order of their numbers from 1.
    pub const WITH_DATA: [Self; 7] = {
        use Outcome::*;
        [Solved, Incoherent, Unconnected, Broken, TooFewDates, Inconsistent, Slipped]
    };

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

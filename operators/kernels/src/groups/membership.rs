//! The packed value that names a pixel's date group on one date.

use bytemuck::{Pod, Zeroable};

/// One pixel's date group and residual phase on one date, packed into a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Membership(pub u32);

impl Membership {
    /// The group of a date that agrees with no other.
    pub const NONE: u16 = 0;
    /// The group of a pixel that keeps its own phase.
    pub const OWN_PHASE: u16 = u16::MAX;
    /// The group of a pixel that keeps its own phase, on a date when its echo is lost, as under
    /// snow.
    pub const VANISHED: u16 = u16::MAX - 1;

    /// Packs a `group` with a `residual` in 256ths of a cycle.
    pub fn new(group: u16, residual: u8) -> Self {
        Self(u32::from(group) << 8 | u32::from(residual))
    }

    /// Returns the group: one more than the index of its first date, or [`NONE`](Self::NONE),
    /// [`OWN_PHASE`](Self::OWN_PHASE) or [`VANISHED`](Self::VANISHED).
    #[inline(always)]
    pub fn group(self) -> u16 {
        (self.0 >> 8) as u16
    }

    /// Returns the pixel's own phase less its linked phase, in 256ths of a cycle.
    #[inline(always)]
    pub fn residual(self) -> u8 {
        self.0 as u8
    }

    /// Tells whether the pair of this date and `other` is data, because both are in one group.
    #[inline(always)]
    pub fn joins(self, other: Self) -> bool {
        (self.group() == other.group()) & is_usable(self.group())
    }
}

/// Tells whether two dates of `group` form a pair that is data.
#[inline(always)]
pub(super) fn is_usable(group: u16) -> bool {
    (group != Membership::NONE) & (group != Membership::VANISHED)
}

/// Tells whether `group` belongs to a distributed scatterer.
#[inline(always)]
pub(crate) fn is_distributed(group: u16) -> bool {
    (1..Membership::VANISHED).contains(&group)
}

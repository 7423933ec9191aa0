//! Decides whether a pixel's dates can stand for the whole stack.

/// A velocity stands for the whole stack, so its dates must span this share of the stack's time.
pub(super) const LEAST_SPAN: f32 = 0.7;

/// A pixel gets no velocity if more than one date in this many lies beyond a break, in a group of its own.
const BEYOND_A_BREAK: usize = 10;

/// The fewest dates that make a series of their own, such as the summers between long winters.
const LEAST_PART: usize = 16;

/// Returns the fewest of so many `dates` that give a velocity.
pub(super) fn least_dates(dates: usize) -> usize {
    dates.div_ceil(2).min(LEAST_PART).max(dates.div_ceil(4))
}

/// Returns the largest of the connected `groups` that each date is in, or `None` if there is a break in time.
///
/// Other groups have no known offset from it, and fitting one would hide whatever happened between them. `sizes` is a
/// workspace with a place for each group.
pub(super) fn largest_group(groups: &[usize], sizes: &mut [usize]) -> Option<usize> {
    sizes.fill(0);
    groups.iter().for_each(|&group| sizes[group] += 1);
    let largest = (0..sizes.len()).rev().max_by_key(|&group| sizes[group])?;
    let first = groups.iter().position(|&group| group == largest)?;
    let last = groups.iter().rposition(|&group| group == largest)?;
    let beyond = groups[..first].iter().chain(&groups[last + 1..]);
    // Ground with only small groups is not broken, but poor throughout.
    let is_whole_in_parts = sizes[largest] >= LEAST_PART.min(groups.len() / 3);
    let in_other_groups = beyond.filter(|&&group| sizes[group] > 1).count();
    (!is_whole_in_parts || BEYOND_A_BREAK * in_other_groups <= groups.len()).then_some(largest)
}

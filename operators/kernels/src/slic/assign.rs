//! The inner loops of SLIC, on the pixels of one cell.

use fearless_simd::{Simd, i16x32, i32x16, prelude::*, u8x16};

use super::Cell;
use super::cell_pixels::{LANES, Words, word};
use super::cell_table::{COL, COLOUR, COUNT, Centres, ROW};

/// The choice of a pixel without data. Any other's is one of the nine centres around it, row by row.
pub(super) const NO_CHOICE: i32 = 15;
pub(super) const OWN_CELL: usize = 4;

/// Returns the cell of choice `choice` of the pixels in `cell`. Beyond the first row or column it wraps
/// to a cell that no table holds.
#[inline(always)]
pub(super) fn chosen_cell(cell: Cell, choice: usize) -> Cell {
    ((cell.0 + choice / 3).wrapping_sub(1), (cell.1 + choice % 3).wrapping_sub(1))
}

/// Returns the row and the column of `centre`, in levels from the corner of the cell whose `choice` it is, times
/// that cell's stiffness.
#[inline(always)]
pub(super) fn position_of(
    centre: &[u16],
    choice: usize,
    [span, stiffness]: [i32; 2],
) -> (i32, i32) {
    let row = i32::from(centre[ROW]) + (choice as i32 / 3 - 2) * span;
    let col = i32::from(centre[COL]) + (choice as i32 % 3 - 2) * span;
    (row * stiffness, col * stiffness)
}

/// Returns the score of a `choice` that has no centre. A pixel with none around it at all falls to its own cell.
#[inline(always)]
pub(super) fn absent_score(choice: usize) -> i32 {
    (i32::MAX >> 4) - i32::from(choice == OWN_CELL)
}

/// The nine centres around a cell, in the form that makes a distance a dot product: the nearest
/// centre `c` to a pixel `p` is the one with the least `|c|^2 - 2 c.p`. The own cell's score is taken
/// from all, which leaves eight to compute.
pub(super) struct Candidates {
    /// Each `|c|^2`, shifted and with the choice in the low bits, so that one minimum also breaks ties
    /// toward the first.
    norms: [i32; 9],
    positions: [i32; 9],
    /// The weights of each pair of bands.
    colours: Vec<[i32; 9]>,
    /// Scratch for [`Centres::colour_for`].
    filled_in: Vec<u16>,
}

impl Candidates {
    pub fn new(bands: usize) -> Self {
        let colours = vec![[0; 9]; bands.div_ceil(2)];
        Self { norms: [0; 9], positions: [0; 9], colours, filled_in: Vec::new() }
    }

    #[inline(always)]
    pub fn load(&mut self, centres: &Centres, cell: Cell, scale: [i32; 2]) {
        let less = |one: i32, other: i32| {
            word(one.wrapping_sub(other) as u16, ((one >> 16) - (other >> 16)) as u16)
        };
        let weights = |low: i32, high: i32| word((-2 * low) as u16, (-2 * high) as u16);
        let mut present = 0;
        for choice in 0..9 {
            let Some(centre) = centres.centre(chosen_cell(cell, choice)) else { continue };
            let (row, col) = position_of(centre, choice, scale);
            let mut norm = row * row + col * col;
            self.positions[choice] = weights(row, col);
            let colour = centres.colour_for(cell, centre, &mut self.filled_in);
            for (pair, levels) in self.colours.iter_mut().zip(colour.chunks(2)) {
                let (low, high) =
                    (i32::from(levels[0]), levels.get(1).map_or(0, |&level| level.into()));
                norm += low * low + high * high;
                pair[choice] = weights(low, high);
            }
            self.norms[choice] = norm;
            present |= 1 << choice;
        }
        let has = |choice: usize| present >> choice & 1 == 1;
        let own = |values: &[i32; 9]| if has(OWN_CELL) { values[OWN_CELL] } else { 0 };
        for weights in self.colours.iter_mut().chain([&mut self.positions]) {
            let own = own(weights);
            for (choice, weights) in weights.iter_mut().enumerate() {
                *weights = if has(choice) { less(*weights, own) } else { 0 };
            }
        }
        let own = own(&self.norms);
        for (choice, norm) in self.norms.iter_mut().enumerate() {
            let score = if has(choice) { *norm - own } else { absent_score(choice) };
            *norm = score << 4 | choice as i32;
        }
    }

    /// Finds each pixel's nearest centre.
    #[inline(always)]
    pub fn choose<S: Simd>(
        &self,
        simd: S,
        positions: &[Words],
        colours: &[Words],
        choices: &mut [Words],
    ) {
        // The usual numbers of bands get loops of known length.
        match self.colours.len() {
            1 => self.choose_by(simd, &self.colours[..1], positions, colours, choices),
            2 => self.choose_by(simd, &self.colours[..2], positions, colours, choices),
            _ => self.choose_by(simd, &self.colours, positions, colours, choices),
        }
    }

    #[inline(always)]
    fn choose_by<S: Simd>(
        &self,
        simd: S,
        weights: &[[i32; 9]],
        positions: &[Words],
        colours: &[Words],
        choices: &mut [Words],
    ) {
        let count = positions.len();
        for (at, (position, choice)) in positions.iter().zip(choices).enumerate() {
            let mut best = i32x16::splat(simd, self.norms[OWN_CELL]);
            // Four at a time fit in AVX2's registers.
            for others in [[0, 1, 2, 3], [5, 6, 7, 8]] {
                let mut scores = [best; 4];
                for (score, other) in scores.iter_mut().zip(others) {
                    *score = dot(simd, position, self.positions[other]);
                }
                for (pair, weights) in weights.iter().enumerate() {
                    let colour = &colours[pair * count + at];
                    for (score, other) in scores.iter_mut().zip(others) {
                        *score += dot(simd, colour, weights[other]);
                    }
                }
                for (score, other) in scores.into_iter().zip(others) {
                    best = best.min((score << 4) + self.norms[other]);
                }
            }
            choice.0 = ((best | no_data(simd, &colours[at])) & NO_CHOICE).to_array();
        }
    }
}

/// Gives every pixel with data its own cell's centre.
#[inline(always)]
pub(super) fn choose_own<S: Simd>(simd: S, colours: &[Words], choices: &mut [Words]) {
    for (choice, colour) in choices.iter_mut().zip(colours) {
        choice.0 = ((no_data(simd, colour) & NO_CHOICE) | OWN_CELL as i32).to_array();
    }
}

/// Returns the choices that occur, one bit each.
#[inline(always)]
pub(super) fn choices_made<S: Simd>(simd: S, choices: &[Words]) -> u64 {
    let mut seen = i32x16::splat(simd, 0);
    for choice in choices {
        seen |= i32x16::splat(simd, 1) << load(simd, choice);
    }
    seen.iter().fold(0, |all, &lane| all | lane) as u64 & 0x1ff
}

/// Adds the pixels that made `choice` to the record `sums` of that centre.
#[inline(always)]
pub(super) fn add_chosen<S: Simd>(
    simd: S,
    (choice, span): (usize, i32),
    pairs: usize,
    (positions, colours, choices): (&[Words], &[Words], &[Words]),
    sums: &mut [u64],
) {
    let plane = positions.len();
    // Both halves of a word are summed at once, which holds for sixteen levels.
    for start in (0..plane).step_by(16) {
        let choices = &choices[start..plane.min(start + 16)];
        let colour = |pair: usize| &colours[pair.min(pairs - 1) * plane + start..];
        let (count, [(rows, cols), first, second]) =
            sum_chosen(simd, choice, choices, [&positions[start..], colour(0), colour(1)]);
        sums[COUNT] += count;
        sums[ROW] += rows + count * (2 - choice as u64 / 3) * span as u64;
        sums[COL] += cols + count * (2 - choice as u64 % 3) * span as u64;
        for (sum, level) in sums[COLOUR..].iter_mut().zip([first.0, first.1, second.0, second.1]) {
            *sum += level;
        }
        for pair in 2..pairs {
            let (_, [(low, high)]) = sum_chosen(simd, choice, choices, [colour(pair)]);
            for (sum, level) in sums[COLOUR + 2 * pair..].iter_mut().zip([low, high]) {
                *sum += level;
            }
        }
    }
}

/// Counts the pixels that made `choice`, and sums both halves of their words in each of `planes`.
#[inline(always)]
fn sum_chosen<S: Simd, const N: usize>(
    simd: S,
    choice: usize,
    choices: &[Words],
    mut planes: [&[Words]; N],
) -> (u64, [(u64, u64); N]) {
    let (zero, wanted) = (i32x16::splat(simd, 0), i32x16::splat(simd, choice as i32));
    let (mut count, mut totals, mut sums) = (zero, [zero; N], [(0, 0); N]);
    planes.iter_mut().for_each(|plane| *plane = &plane[..choices.len()]);
    for (at, made) in choices.iter().enumerate() {
        let chosen = load(simd, made).simd_eq(wanted).select(i32x16::splat(simd, -1), zero);
        count -= chosen;
        for (total, plane) in totals.iter_mut().zip(planes) {
            *total += load(simd, &plane[at]) & chosen;
        }
    }
    for (sums, total) in sums.iter_mut().zip(totals) {
        *sums = sum_halves(total);
    }
    (count.reduce_sum() as u64, sums)
}

/// Looks each choice up in `table`.
#[inline(always)]
pub(super) fn translate<S: Simd>(
    simd: S,
    table: [u8; 16],
    choices: &[Words],
    codes: &mut [[u8; LANES]],
) {
    for (choices, codes) in choices.iter().zip(codes) {
        let bytes = u8x16::from_fn(simd, |lane| choices.0[lane] as u8);
        *codes = u8x16::load_array(simd, table).swizzle_dyn_within_blocks(bytes).to_array();
    }
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, words: &Words) -> i32x16<S> {
    i32x16::load_array_ref(simd, &words.0)
}

#[inline(always)]
fn dot<S: Simd>(simd: S, words: &Words, weights: i32) -> i32x16<S> {
    let weights: i16x32<S> = i32x16::splat(simd, weights).bitcast();
    load(simd, words).bitcast::<i16x32<S>>().pairwise_dot_product(weights)
}

/// Returns all ones in the lanes whose first band is no data.
#[inline(always)]
pub(super) fn no_data<S: Simd>(simd: S, first_pair: &Words) -> i32x16<S> {
    (load(simd, first_pair) << 16) >> 31
}

#[inline(always)]
fn sum_halves<S: Simd>(words: i32x16<S>) -> (u64, u64) {
    let words = words.cast_unsigned();
    ((words & 0xffff).reduce_sum().into(), (words >> 16).reduce_sum().into())
}

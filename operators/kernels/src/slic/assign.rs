//! The inner loops of SLIC, on the pixels of one cell.

use fearless_simd::{Simd, i16x32, i32x16, prelude::*, u8x16};

use super::Cell;
use super::cell_pixels::{LANES, Words, word};
use super::cell_table::{COL, COLOUR, COUNT, Centres, ROW};

/// A pixel's choice is one of the nine centres around it, row by row, or this.
pub(super) const NO_CHOICE: i32 = 15;
pub(super) const OWN_CELL: usize = 4;

/// The cell of choice `choice` of the pixels in `cell`. Beyond the first row or column it wraps to
/// a cell that no table holds.
#[inline(always)]
pub(super) fn chosen_cell(cell: Cell, choice: usize) -> Cell {
    ((cell.0 + choice / 3).wrapping_sub(1), (cell.1 + choice % 3).wrapping_sub(1))
}

/// The nine centres around a cell, in the form that makes a distance a dot product: the nearest
/// centre `c` to a pixel `p` is the one with the least `|c|^2 - 2 c.p`.
pub(super) struct Candidates {
    norms: [i32; 9],
    positions: [i32; 9],
    /// For each pair of bands.
    colours: Vec<[i32; 9]>,
}

impl Candidates {
    pub fn new(bands: usize) -> Self {
        Self { norms: [0; 9], positions: [0; 9], colours: vec![[0; 9]; bands.div_ceil(2)] }
    }

    #[inline(always)]
    pub fn load(&mut self, centres: &Centres, cell: Cell, span: i32) {
        let weights = |low: i32, high: i32| word((-2 * low) as u16, (-2 * high) as u16);
        for choice in 0..9 {
            let Some(centre) = centres.centre(chosen_cell(cell, choice)) else {
                // A pixel with no centre around it at all falls to its own cell.
                (self.norms[choice], self.positions[choice]) =
                    ((i32::MAX >> 4) - i32::from(choice == OWN_CELL), 0);
                self.colours.iter_mut().for_each(|pair| pair[choice] = 0);
                continue;
            };
            let row = i32::from(centre[ROW]) + (choice as i32 / 3 - 2) * span;
            let col = i32::from(centre[COL]) + (choice as i32 % 3 - 2) * span;
            let mut norm = row * row + col * col;
            self.positions[choice] = weights(row, col);
            for (pair, levels) in self.colours.iter_mut().zip(centre[COLOUR..].chunks(2)) {
                let (low, high) =
                    (i32::from(levels[0]), levels.get(1).map_or(0, |&level| level.into()));
                norm += low * low + high * high;
                pair[choice] = weights(low, high);
            }
            self.norms[choice] = norm;
        }
    }

    /// Each pixel's nearest centre. `pairs` is passed so that callers can make it a constant.
    #[inline(always)]
    pub fn choose<S: Simd>(
        &self,
        simd: S,
        pairs: usize,
        positions: &[Words],
        colours: &[Words],
        choices: &mut [Words],
    ) {
        let count = positions.len();
        let weights = &self.colours[..pairs];
        for (at, (position, choice)) in positions.iter().zip(choices).enumerate() {
            let mut scores = [i32x16::splat(simd, 0); 9];
            for (index, score) in scores.iter_mut().enumerate() {
                *score = dot(simd, position, self.positions[index]) + self.norms[index];
            }
            for (pair, weights) in weights.iter().enumerate() {
                let colour = &colours[pair * count + at];
                for (score, &weights) in scores.iter_mut().zip(weights) {
                    *score += dot(simd, colour, weights);
                }
            }
            // With the index in the low bits, one minimum also breaks ties toward the first.
            let mut best = scores[0] << 4;
            for (index, &score) in scores.iter().enumerate().skip(1) {
                best = best.min((score << 4) | index as i32);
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

/// The choices that occur, one bit each.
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
    let (zero, wanted) = (i32x16::splat(simd, 0), i32x16::splat(simd, choice as i32));
    let plane = positions.len();
    let mut start = 0;
    // Both halves of a word are summed at once, which holds for sixteen levels.
    while start < plane {
        let length = (plane - start).min(16);
        let choices = &choices[start..][..length];
        let (mut count, mut position) = (zero, zero);
        for (made, words) in choices.iter().zip(&positions[start..][..length]) {
            let chosen = load(simd, made).simd_eq(wanted);
            count = chosen.select(count + 1, count);
            position = chosen.select(position + load(simd, words), position);
        }
        let count = count.reduce_sum() as u64;
        let (rows, cols) = sum_halves(position);
        sums[COUNT] += count;
        sums[ROW] += rows + count * (2 - choice as u64 / 3) * span as u64;
        sums[COL] += cols + count * (2 - choice as u64 % 3) * span as u64;
        for pair in 0..pairs {
            let mut colour = zero;
            for (made, words) in choices.iter().zip(&colours[pair * plane + start..][..length]) {
                colour =
                    load(simd, made).simd_eq(wanted).select(colour + load(simd, words), colour);
            }
            let (low, high) = sum_halves(colour);
            sums[COLOUR + 2 * pair] += low;
            if let Some(sum) = sums.get_mut(COLOUR + 2 * pair + 1) {
                *sum += high;
            }
        }
        start += length;
    }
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
fn load<S: Simd>(simd: S, words: &Words) -> i32x16<S> {
    i32x16::load_array_ref(simd, &words.0)
}

#[inline(always)]
fn dot<S: Simd>(simd: S, words: &Words, weights: i32) -> i32x16<S> {
    let weights: i16x32<S> = i32x16::splat(simd, weights).bitcast();
    load(simd, words).bitcast::<i16x32<S>>().pairwise_dot_product(weights)
}

/// All ones in the lanes whose first band is no data.
#[inline(always)]
fn no_data<S: Simd>(simd: S, first_pair: &Words) -> i32x16<S> {
    (load(simd, first_pair) << 16) >> 31
}

#[inline(always)]
fn sum_halves<S: Simd>(words: i32x16<S>) -> (u64, u64) {
    let words = words.cast_unsigned();
    ((words & 0xffff).reduce_sum().into(), (words >> 16).reduce_sum().into())
}

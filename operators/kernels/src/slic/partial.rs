//! The inner loops of SLIC for a cell in which pixels lack some of the bands. Distance is then over the bands
//! that a pixel has.

use bytemuck::Zeroable;
use fearless_simd::{Simd, i16x32, i32x16, prelude::*};

use super::Cell;
use super::assign::{NO_CHOICE, absent_score, chosen_cell, load, no_data, position_of};
use super::cell_pixels::{Words, word};
use super::cell_table::Centres;

/// The nine centres around a cell, as words like those of the pixels.
pub(super) struct PartialCandidates {
    /// The position of each centre that exists.
    positions: [Option<i32>; 9],
    /// The levels of each pair of bands.
    colours: Vec<[i32; 9]>,
    /// Scratch for [`Centres::colour_for`].
    filled_in: Vec<u16>,
}

impl PartialCandidates {
    pub fn new(bands: usize) -> Self {
        let colours = vec![[0; 9]; bands.div_ceil(2)];
        Self { positions: [None; 9], colours, filled_in: Vec::new() }
    }

    pub fn load(&mut self, centres: &Centres, cell: Cell, scale: [i32; 2]) {
        for choice in 0..9 {
            self.positions[choice] = centres.centre(chosen_cell(cell, choice)).map(|centre| {
                let colour = centres.colour_for(cell, centre, &mut self.filled_in);
                for (pair, levels) in self.colours.iter_mut().zip(colour.chunks(2)) {
                    pair[choice] = word(levels[0], levels.get(1).copied().unwrap_or(0));
                }
                let (row, col) = position_of(centre, choice, scale);
                word(row as u16, col as u16)
            });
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
        let count = positions.len();
        for (at, (position, choice)) in positions.iter().zip(choices).enumerate() {
            let mut scores = [i32x16::splat(simd, 0); 9];
            for (pair, centres) in self.colours.iter().enumerate() {
                let levels = halves(load(simd, &colours[pair * count + at]));
                let present = !missing(levels);
                for (score, &centre) in scores.iter_mut().zip(centres) {
                    let gaps = (levels - halves(i32x16::splat(simd, centre))) & present;
                    *score += gaps.pairwise_dot_product(gaps);
                }
            }
            let mut best = i32x16::splat(simd, i32::MAX);
            for (choice, (colour, centre)) in scores.into_iter().zip(self.positions).enumerate() {
                let mut score = i32x16::splat(simd, absent_score(choice));
                if let Some(centre) = centre {
                    let gaps = halves(load(simd, position)) - halves(i32x16::splat(simd, centre));
                    score = colour + gaps.pairwise_dot_product(gaps);
                }
                best = best.min((score << 4) | choice as i32);
            }
            choice.0 = ((best | no_data(simd, &colours[at])) & NO_CHOICE).to_array();
        }
    }
}

/// Splits `colours` into their `levels`, with 0 for a missing one, and `gaps` that are 1 for a missing one.
#[inline(always)]
pub(super) fn separate<S: Simd>(simd: S, colours: &[Words], [levels, gaps]: &mut [Vec<Words>; 2]) {
    levels.resize(colours.len(), Words::zeroed());
    gaps.resize(colours.len(), Words::zeroed());
    for ((colour, level), gap) in colours.iter().zip(levels).zip(gaps) {
        let words = load(simd, colour);
        let lacking: i32x16<S> = missing(halves(words)).bitcast();
        (level.0, gap.0) = ((words & !lacking).to_array(), (lacking & word(1, 1)).to_array());
    }
}

#[inline(always)]
fn halves<S: Simd>(words: i32x16<S>) -> i16x32<S> {
    words.bitcast()
}

/// Returns all ones in the lanes that have the bit [`MISSING`](super::MISSING).
#[inline(always)]
fn missing<S: Simd>(levels: i16x32<S>) -> i16x32<S> {
    (levels << 1) >> 15
}

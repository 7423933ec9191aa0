use bytemuck::Zeroable;
use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::Array2;
use swathflow_geometry::Shape;

use super::Cell;
use super::assign::{
    Candidates, add_chosen, choices_made, choose_own, chosen_cell, load, translate,
};
use super::cell_pixels::{CellPixels, LANES, RowSet, Words};
use super::cell_table::{Centres, Sums};
use super::code::{NO_CENTRE, code_of};
use super::partial::{PartialCandidates, separate};
use super::texture::Texture;
use crate::{InstructionSet, set_bits};

/// SLIC's iterations on one tile.
///
/// The caller alternates [`sums`](Self::sums) and [`Centres::move_to`], and may add other tiles'
/// sums in between.
pub struct Clustering {
    simd: InstructionSet,
    pixels: CellPixels,
    textures: Vec<Texture>,
    /// The centres that the tile's pixels can choose: those of its cells and of one ring around.
    pub centres: Centres,
}

impl Clustering {
    /// Creates the state before the first iteration, without any centre.
    pub fn new(simd: InstructionSet, pixels: CellPixels) -> Self {
        let reach = pixels.rect.cells(pixels.metric.step()).grow(Shape::square(1));
        let centres = Centres::new(reach, pixels.metric.bands());
        Self { simd, centres, textures: pixels.textures(), pixels }
    }

    /// Returns this tile's contribution to each centre in iteration `round`. In round 0 the pixels seed
    /// their own cell's centre; in each later round some of the rows are assigned to their nearest.
    pub fn sums(&self, round: usize) -> Sums {
        let mut sums = Sums::new(self.centres.cells(), self.pixels.metric.bands());
        let sets = &self.pixels.row_sets;
        let visited = if round == 0 { &sets[..] } else { &sets[round % sets.len()..][..1] };
        for set in visited {
            dispatch!(self.simd.level, simd => add_row_set(simd, self, set, round == 0, &mut sums));
        }
        for (index, cell) in self.filled_cells().filter(|_| round == 0) {
            self.textures[index].seed.iter().for_each(|levels| sums.recolour(cell, levels));
        }
        sums
    }

    /// Assigns every pixel (row, column) to its nearest centre, and returns that centre's
    /// [code](code_of) together with the pixel's [walls](crate::walls).
    #[expect(clippy::missing_panics_doc, reason = "there is one code for each pixel")]
    pub fn codes(&self) -> Array2<u8> {
        let Shape { rows, cols } = self.pixels.rect.shape();
        let mut codes = vec![NO_CENTRE; rows * cols];
        dispatch!(self.simd.level, simd => write_codes(simd, self, &mut codes));
        codes.iter_mut().zip(&self.pixels.walls).for_each(|(code, walls)| *code |= walls);
        Array2::from_shape_vec((rows, cols), codes).expect("one code for each pixel")
    }

    fn filled_cells(&self) -> impl Iterator<Item = (usize, Cell)> {
        let cells = self.pixels.rect.cells(self.pixels.metric.step());
        cells.positions().enumerate().filter(|(index, _)| self.pixels.filled[*index])
    }

    fn pairs(&self) -> usize {
        self.pixels.metric.bands().div_ceil(2)
    }
}

/// The centres around one cell, in the form that suits its pixels.
struct Chooser {
    whole: Candidates,
    partial: PartialCandidates,
    is_partial: bool,
    stiffness: i32,
    /// Scratch for the positions times the stiffness.
    stretched: Vec<Words>,
}

impl Chooser {
    fn new(bands: usize) -> Self {
        let (whole, partial) = (Candidates::new(bands), PartialCandidates::new(bands));
        Self { whole, partial, is_partial: false, stiffness: 1, stretched: Vec::new() }
    }

    #[inline(always)]
    fn load(&mut self, tile: &Clustering, (index, cell): (usize, Cell)) {
        (self.is_partial, self.stiffness) =
            (tile.pixels.partial[index], tile.textures[index].stiffness);
        let scale = [tile.pixels.metric.span(), self.stiffness];
        match self.is_partial {
            true => self.partial.load(&tile.centres, cell, scale),
            false => self.whole.load(&tile.centres, cell, scale),
        }
    }

    #[inline(always)]
    fn choose<S: Simd>(&mut self, simd: S, set: &RowSet, colours: &[Words], choices: &mut [Words]) {
        let mut positions = &set.positions;
        if self.stiffness > 1 {
            self.stretched.resize(positions.len(), Words::zeroed());
            for (stretched, position) in self.stretched.iter_mut().zip(positions) {
                stretched.0 = (load(simd, position) * self.stiffness).to_array();
            }
            positions = &self.stretched;
        }
        match self.is_partial {
            true => self.partial.choose(simd, positions, colours, choices),
            false => self.whole.choose(simd, positions, colours, choices),
        }
    }
}

#[simd]
fn add_row_set<S: Simd>(simd: S, tile: &Clustering, set: &RowSet, seeding: bool, sums: &mut Sums) {
    let (pairs, span, positions) = (tile.pairs(), tile.pixels.metric.span(), &set.positions[..]);
    let mut chooser = Chooser::new(tile.pixels.metric.bands());
    let mut choices = vec![Words::zeroed(); positions.len()];
    let mut separated = [Vec::new(), Vec::new()];
    for (index, cell) in tile.filled_cells().filter(|_| !positions.is_empty()) {
        let colours = &set.colours[index * pairs * positions.len()..][..pairs * positions.len()];
        if seeding {
            choose_own(simd, colours, &mut choices);
        } else {
            chooser.load(tile, (index, cell));
            chooser.choose(simd, set, colours, &mut choices);
        }
        let is_partial = tile.pixels.partial[index];
        if is_partial {
            separate(simd, colours, &mut separated);
        }
        let [levels, gaps] = &separated;
        let colours = if is_partial { levels } else { colours };
        for choice in set_bits(choices_made(simd, &choices)) {
            let record = sums.totals.get_mut(chosen_cell(cell, choice));
            add_chosen(simd, (choice, span), pairs, (positions, colours, &choices), record);
            if is_partial {
                let record = sums.lacking_mut().get_mut(chosen_cell(cell, choice));
                add_chosen(simd, (choice, span), pairs, (positions, gaps, &choices), record);
            }
        }
    }
}

#[simd]
fn write_codes<S: Simd>(simd: S, tile: &Clustering, codes: &mut [u8]) {
    let CellPixels { metric, rect, cell: shape, row_sets, .. } = &tile.pixels;
    let (step, pairs) = (metric.step(), tile.pairs());
    let mut chooser = Chooser::new(metric.bands());
    let mut choices = vec![Words::zeroed(); row_sets[0].positions.len()];
    let mut cell_codes = vec![[0; LANES]; choices.len()];
    for (index, cell) in tile.filled_cells() {
        chooser.load(tile, (index, cell));
        let mut table = [NO_CENTRE; 16];
        for (choice, code) in table[..9].iter_mut().enumerate() {
            *code = code_of(chosen_cell(cell, choice));
        }
        let (top, left) = (cell.0 * step, cell.1 * step);
        let (bottom, cols) = (rect.bottom.min(top + step), step.min(rect.right - left));
        for (first, set) in row_sets.iter().enumerate() {
            let length = pairs * set.positions.len();
            chooser.choose(simd, set, &set.colours[index * length..][..length], &mut choices);
            translate(simd, table, &choices, &mut cell_codes);
            let lines = cell_codes.as_flattened().chunks(shape.cols);
            for (row, line) in (top + first..bottom).step_by(row_sets.len()).zip(lines) {
                codes[rect.index_of(row, left)..][..cols].copy_from_slice(&line[..cols]);
            }
        }
    }
}

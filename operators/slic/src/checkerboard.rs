use ndarray::Array2;
use swathflow_kernels::slic::{Centres, NO_CENTRE, Segments, code_of};
use swathflow_tiles::TileId;
use swathflow_tiles::prelude::*;

use crate::levels::{Labels, Levels};
use crate::number::number;
use crate::one_tile::{Border, paint_numbers, segment_alone, segment_beside};
use crate::{InTwoPhases, Slic};

/// The operator for SLIC in two phases over a checkerboard of tiles.
pub trait SlicCheckerboard<'scope, T: ImageTime> {
    /// Labels each of `tiles` on its owner. Their edges must be multiples of the step. The labels depend
    /// on the size of those tiles and on nothing else about the split.
    ///
    /// Even tiles are segmented by themselves, and are final. They send each odd neighbour the centres
    /// of the segments on their border and the pixels along it. Odd tiles run with those centres
    /// frozen, and extend those segments. It does not wait for the whole image: see [`InTwoPhases`].
    ///
    /// ```
    /// use swathflow_slic::kernels::simulate::Scene;
    /// use swathflow_slic::prelude::*;
    ///
    /// let size = Shape::new(60, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let slic = Slic::for_image(&image.clone().into(), 10);
    /// let labels = run_locally(2, move |scope, status| {
    ///     let grid = Grid::new(size, Shape::square(60));
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .slic_checkerboard(&grid, &slic, status)
    ///         .collect_image(size, status)
    /// })?;
    /// let crosses_the_border = |row| labels[0][[0, row, 59]] == labels[0][[0, row, 60]];
    /// assert!((0..60).any(crosses_the_border));
    /// # Ok::<(), Error>(())
    /// ```
    fn slic_checkerboard(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicCheckerboard<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_checkerboard(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T> {
        label(Levels::new(self, tiles, slic, status))
    }
}

pub(crate) fn label<'scope, T: ImageTime>(levels: Levels<'_, 'scope, T>) -> Labels<'scope, T> {
    let Levels { stream, units: tiles, slic, status } = levels;
    let (grid, size) = (tiles.clone(), tiles.size());
    let segments = stream.map(|(slic, tile)| (tile.id, (slic, tile))).in_two_phases(
        tiles,
        status,
        move |id, (slic, tile)| {
            let (segments, centres) = segment_alone(&slic, tile.core, &tile.pieces, 0);
            let borders = borders(&grid, slic.metric.step(), &tile, &segments, &centres);
            Ok(((id, segments), borders))
        },
        move |id, (slic, tile), borders| Ok((id, segment_beside(&slic, size, &tile, &borders))),
    );
    number(segments, tiles, slic, status)
}

/// Returns the message from a finished even tile to each odd tile beside it.
fn borders(
    grid: &Grid,
    step: usize,
    tile: &Partition<u16>,
    segments: &Segments,
    centres: &Centres,
) -> Vec<(TileId, Border)> {
    let numbers = paint_numbers(segments);
    let (row, col) = grid.position(tile.id);
    let beside = |&other: &TileId| grid.position(other).0 == row || grid.position(other).1 == col;
    let border = |other: TileId| {
        let facing = |depth| {
            grid.rect(other).grow(Shape::square(depth)).intersect(&tile.core).expect("they touch")
        };
        let (strip, line) = (facing(step), facing(1));
        let mut frozen = Centres::new(facing(2 * step).cells(step), tile.pieces[0].planes());
        let code = |(row, col): (usize, usize)| {
            let number = numbers[[row - tile.core.top, col - tile.core.left]];
            let key = segments.keys()[number.checked_sub(1)? as usize];
            let codable = key.orphan.is_none()
                && key.cell.0.abs_diff(row / step) <= 1
                && key.cell.1.abs_diff(col / step) <= 1;
            codable.then(|| {
                frozen.paste(&centres.over(Rect::pixel(key.cell.0, key.cell.1)));
                code_of(key.cell)
            })
        };
        let codes = line.positions().map(code).map(|code| code.unwrap_or(NO_CENTRE)).collect();
        let codes = Array2::from_shape_vec(line.shape().dim(), codes).expect("one for each pixel");
        let pieces: Vec<_> = tile.pieces.iter().filter_map(|piece| piece.crop(strip)).collect();
        let line = Tile::from_plane(line, codes);
        (other, Border { strip: Tile::mosaic(strip, &pieces), centres: frozen, line })
    };
    grid.neighbours(tile.id).filter(beside).map(border).collect()
}

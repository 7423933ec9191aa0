use ndarray::Array2;
use serde::{Deserialize, Serialize};
use swathflow_kernels::slic::{
    ADOPTION_ROUNDS, Adoption, Centres, Clustering, Fragments, NO_CENTRE, Segments, code_of,
};
use swathflow_tiles::{
    Error, ExchangeHalo, Grid, ImageTile, ImageTime, Partition, Rect, Shape, Status, Tile, TileId,
    Work,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::number::number;
use crate::{InTwoPhases, Slic};

/// SLIC in two phases over a checkerboard of tiles.
pub trait SlicCheckerboard<'scope, T: ImageTime> {
    /// Labels in the tiles of `tiles`, whose edges must be multiples of the step. They depend on the
    /// size of those tiles and on nothing else about the split.
    ///
    /// Even tiles are segmented by themselves, and are final. They send each odd neighbour the centres
    /// of the segments on their border and the pixels along it. Odd tiles run with those centres
    /// frozen, and extend those segments. It does not wait for the whole image: see [`InTwoPhases`].
    ///
    /// ```
    /// use swathflow_kernels::simulate::Scene;
    /// use swathflow_slic::{Slic, SlicCheckerboard};
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{CollectImage, Grid, Rect, Shape, Tile, run_locally};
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
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn slic_checkerboard(
        self,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u32>>;
}

/// What an even tile sends to an odd one beside it.
#[derive(Serialize, Deserialize)]
struct Border {
    /// One cell deep. The border segments may go deeper, but no pixel there can choose a centre of
    /// the odd tile.
    strip: Tile<u16>,
    /// The centres of the segments on the border.
    centres: Centres,
    /// The segment of each pixel on the border, as its centre's code.
    line: Tile<u8>,
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicCheckerboard<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_checkerboard(
        self,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u32>> {
        let step = slic.metric.step();
        if !tiles
            .ids()
            .map(|id| tiles.rect(id))
            .all(|rect| rect.top % step == 0 && rect.left % step == 0)
        {
            status.fail(Error::Usage(format!(
                "tiles of {} are not whole cells of step {step}",
                tiles.tile()
            )));
        }
        let (quantiser, even, odd) =
            (slic.clone(), (slic.clone(), tiles.clone()), (slic.clone(), tiles.size()));
        let segments = (self
            .work("Quantise", status, move |tile| quantiser.quantise(&tile.into())))
        .exchange_halo(tiles, Shape::default(), status)
        .map(|tile| (tile.id, tile))
        .in_two_phases(
            tiles,
            status,
            move |id, tile| {
                let (segments, centres) = segment(&even.0, even.1.size(), &tile, &[]);
                let borders = borders(&even.1, step, &tile, &segments, &centres);
                Ok(((id, segments), borders))
            },
            move |id, tile, borders| Ok((id, segment(&odd.0, odd.1, &tile, &borders).0)),
        );
        number(segments, tiles, step, status)
    }
}

/// Segments one tile of an image of `size`, beside the finished `borders`.
fn segment(
    slic: &Slic,
    size: Shape,
    tile: &Partition<u16>,
    borders: &[Border],
) -> (Segments, Centres) {
    let step = slic.metric.step();
    let surround = |depth| {
        tile.rect.grow(Shape::square(if borders.is_empty() { 0 } else { depth })).clip(size)
    };
    let (rect, window) = (surround(step), surround(1));
    let pieces = tile.pieces.iter().chain(borders.iter().map(|border| &border.strip));
    let mut clustering = Clustering::new(slic.simd, slic.cell_pixels(rect, pieces));
    borders.iter().for_each(|border| clustering.centres.paste(&border.centres));
    for round in 0..slic.iterations {
        let sums = clustering.sums(round).part(tile.rect.cells(step));
        clustering.centres.move_to(&sums);
    }

    let own =
        Tile::from_plane(rect, clustering.codes()).crop(tile.rect).expect("the tile lies within");
    let nothing = Tile::from_plane(
        window,
        Array2::from_elem((window.shape().rows, window.shape().cols), NO_CENTRE),
    );
    let layers: Vec<_> = [nothing, own]
        .into_iter()
        .chain(borders.iter().map(|border| border.line.clone()))
        .collect();
    let fragments = Fragments::find(
        slic.simd,
        step,
        tile.rect,
        window,
        Tile::mosaic(window, &layers).plane_view(0),
    );
    let mut adoption = Adoption::alone(fragments, &clustering.centres);
    for _ in 0..ADOPTION_ROUNDS {
        adoption.offers();
        adoption.settle([]);
    }
    (adoption.finish(), clustering.centres)
}

fn borders(
    grid: &Grid,
    step: usize,
    tile: &Partition<u16>,
    segments: &Segments,
    centres: &Centres,
) -> Vec<(TileId, Border)> {
    let numbers = segments.paint(&Vec::from_iter(1..=segments.keys().len() as u32));
    let (row, col) = grid.position(tile.id);
    let beside = |&other: &TileId| grid.position(other).0 == row || grid.position(other).1 == col;
    let border = |other: TileId| {
        let facing = |depth| {
            grid.rect(other).grow(Shape::square(depth)).intersect(&tile.rect).expect("they touch")
        };
        let (strip, line) = (facing(step), facing(1));
        let mut frozen = Centres::new(facing(2 * step).cells(step), tile.pieces[0].planes());
        let code = |(row, col): (usize, usize)| {
            let number = numbers[[row - tile.rect.top, col - tile.rect.left]];
            let key = segments.keys()[number.checked_sub(1)? as usize];
            let codable = key.orphan.is_none()
                && key.cell.0.abs_diff(row / step) <= 1
                && key.cell.1.abs_diff(col / step) <= 1;
            codable.then(|| {
                frozen.paste(&centres.over(Rect::at(key.cell.0, key.cell.1, Shape::square(1))));
                code_of(key.cell)
            })
        };
        let codes = line.positions().map(code).map(|code| code.unwrap_or(NO_CENTRE)).collect();
        let codes = Array2::from_shape_vec((line.shape().rows, line.shape().cols), codes)
            .expect("one for each pixel");
        let pieces: Vec<_> = tile.pieces.iter().filter_map(|piece| piece.crop(strip)).collect();
        (
            other,
            Border {
                strip: Tile::mosaic(strip, &pieces),
                centres: frozen,
                line: Tile::from_plane(line, codes),
            },
        )
    };
    grid.neighbours(tile.id).filter(beside).map(border).collect()
}

use serde::{Deserialize, Serialize};
use swathflow_kernels::slic::{
    Centres, Fragments, MERGE_REACH, MERGE_ROUNDS, MergeCandidate, OrphanMerger, Pieces,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, ShareWithNeighbours, TileId};

use crate::number::number;
use crate::{Labels, Slic, strips};

/// A strip whose pixels have been assigned to their centres.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clustered {
    pub(crate) id: TileId,
    pub(crate) codes: Tile<u8>,
    pub(crate) centres: Centres,
}

impl Placed for Clustered {
    fn rect(&self) -> Rect {
        self.codes.rect()
    }
}

/// The second half of [`slic_seamless`](crate::SlicSeamless::slic_seamless).
pub trait EnforceConnectivity<'scope, T: ImageTime> {
    /// Makes each segment one 4-connected region, and numbers the segments. Each centre keeps its
    /// largest piece, and the other pieces, the orphans, join the adjacent segment nearest in colour.
    ///
    /// Strips must be on their owners, and stay there as runs of pixels. They send their neighbours the
    /// fragments on their rim, and then in each round the best segment for each orphan there. It does
    /// not wait for the whole image.
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let image = Tile::whole(ndarray::Array3::from_shape_fn((1, 40, 60), |(_, row, col)| (row ^ col) as u8));
    /// let (slic, size) = (Slic::for_image(&image.clone().into(), 10), Shape::new(40, 60));
    /// let expected = slic.reference(&image.clone().into())?;
    /// let labels = run_locally(2, move |scope, status| {
    ///     let grid = Grid::new(size, Shape::square(40));
    ///     let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     let clustered = tiles.cluster(&grid, &slic, status);
    ///     clustered.enforce_connectivity(&grid, &slic, status).collect_image(size, status)
    /// })?;
    /// assert!(labels[0].iter().eq(&expected));
    /// # Ok::<(), Error>(())
    /// ```
    fn enforce_connectivity(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T>;
}

/// Returns a strip with the first line of the strips below and to the right.
fn window(grid: &Grid, id: TileId) -> Rect {
    let rect = grid.rect(id);
    Rect { bottom: rect.bottom + 1, right: rect.right + 1, ..rect }.clip(grid.size())
}

impl<'scope, T: ImageTime> EnforceConnectivity<'scope, T> for StreamVec<'scope, T, Clustered> {
    fn enforce_connectivity(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T> {
        let (step, simd) = (slic.metric.step(), slic.simd);
        let grid = strips(tiles, step);
        let reach = move |window: Rect| window.cells(step).grow(Shape::square(1 + MERGE_REACH));

        let strips = grid.clone();
        let numbered = self.map(|strip| (strip.id, strip));
        let surrounded = numbered.share_with_neighbours(&grid, status, move |strip, to| {
            let window = window(&strips, to);
            let line = strip.codes.crop(window).map(|line| line.detach());
            (line, strip.centres.part(reach(window)))
        });

        let strips = grid.clone();
        let pieces = surrounded.work("FindFragments", status, move |(id, strip, around)| {
            let (tile, window) = (strips.rect(id), window(&strips, id));
            let (mut codes, mut centres) = (vec![strip.codes], strip.centres.over(reach(window)));
            for (line, more) in around {
                codes.extend(line);
                centres.paste(&more);
            }
            let codes = Tile::mosaic(window, &codes);
            let fragments = Fragments::find(simd, step, tile, window, codes.plane_view(0));
            Ok((id, (Pieces::new(fragments), centres)))
        });

        let strips = grid.clone();
        let begun = pieces
            .share_with_neighbours(&grid, status, move |(pieces, _), to| {
                pieces.rim().toward(window(&strips, to), step)
            })
            .work("JoinPieces", status, |(id, (pieces, centres), rims)| {
                Ok((id, with_candidates(OrphanMerger::with_neighbours(pieces, &rims, &centres))))
            });

        let share = |states: StreamVec<'scope, T, (TileId, Proposed)>| {
            let strips = grid.clone();
            states.share_with_neighbours(&grid, status, move |(_, candidates), to| {
                let window = window(&strips, to);
                let nearby = candidates.iter().filter(|orphan| orphan.concerns(window, step));
                Vec::from_iter(nearby.copied())
            })
        };
        let mut shared = share(begun);
        for _ in 1..MERGE_ROUNDS {
            shared = share(shared.work("Adopt", status, |(id, (merger, _), candidates)| {
                Ok((id, with_candidates(merged(merger, candidates))))
            }));
        }
        let segments = shared.work("Adopt", status, |(id, (merger, _), candidates)| {
            Ok((id, merged(merger, candidates).finish()))
        });
        number(segments, &grid, slic, status)
    }
}

/// A strip, and the candidates that it has for its neighbours.
type Proposed = (OrphanMerger, Vec<MergeCandidate>);

fn with_candidates(mut merger: OrphanMerger) -> Proposed {
    let candidates = merger.propose();
    (merger, candidates)
}

fn merged(mut merger: OrphanMerger, candidates: Vec<Vec<MergeCandidate>>) -> OrphanMerger {
    merger.merge(candidates.into_iter().flatten());
    merger
}

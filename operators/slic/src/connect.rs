use swathflow_kernels::slic::{
    ADOPTION_REACH, ADOPTION_ROUNDS, Adoption, Centres, Fragments, Offer, Pieces,
};
use swathflow_tiles::{
    Grid, ImageTime, Placed, Rect, Shape, ShareWithNeighbours, Status, Tile, TileId, Work,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::number::number;
use crate::{Slic, strips};

/// A strip whose pixels have chosen their centres.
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

/// The second half of [`slic_seamless`](crate::SlicSeamless::slic_seamless), which has the example.
pub trait Connect<'scope, T: ImageTime> {
    /// Makes each segment one connected region, and numbers them.
    ///
    /// Strips stay on their workers, as runs of pixels. They tell their neighbours of the fragments on
    /// their rim, and then in each round of the best segment for each orphan there.
    fn connect(self, tiles: &Grid, slic: &Slic, status: &Status)
    -> StreamVec<'scope, T, Tile<u32>>;
}

/// A strip and the first line of the strips below and to the right.
fn window(grid: &Grid, id: TileId) -> Rect {
    let rect = grid.rect(id);
    Rect { bottom: rect.bottom + 1, right: rect.right + 1, ..rect }.clip(grid.size())
}

impl<'scope, T: ImageTime> Connect<'scope, T> for StreamVec<'scope, T, Clustered> {
    fn connect(
        self,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u32>> {
        let (step, simd) = (slic.metric.step(), slic.simd);
        let grid = strips(tiles, step);
        let reach = move |window: Rect| window.cells(step).grow(Shape::square(1 + ADOPTION_REACH));

        let strips = grid.clone();
        let surrounded = self.map(|strip| (strip.id, strip)).share_with_neighbours(
            &grid,
            status,
            move |strip, to| {
                let window = window(&strips, to);
                (
                    strip.codes.crop(window).map(|line| line.detach()),
                    strip.centres.part(reach(window)),
                )
            },
        );

        let strips = grid.clone();
        let pieces = surrounded.work("FindFragments", status, move |(id, strip, around)| {
            let (tile, window) = (strips.rect(id), window(&strips, id));
            let (mut codes, mut centres) = (vec![strip.codes], strip.centres.over(reach(window)));
            for (line, more) in around {
                codes.extend(line);
                centres.paste(&more);
            }
            let fragments = Fragments::find(
                simd,
                step,
                tile,
                window,
                Tile::mosaic(window, &codes).plane_view(0),
            );
            Ok((id, (Pieces::new(fragments), centres)))
        });

        let strips = grid.clone();
        let begun = pieces
            .share_with_neighbours(&grid, status, move |(pieces, _), to| {
                pieces.border().toward(window(&strips, to), step)
            })
            .work("JoinPieces", status, |(id, (pieces, centres), borders)| {
                Ok((id, with_offers(Adoption::among(pieces, &borders, &centres))))
            });

        let share = |states: StreamVec<'scope, T, (TileId, (Adoption, Vec<Offer>))>| {
            let strips = grid.clone();
            states.share_with_neighbours(&grid, status, move |(_, offers), to| {
                let window = window(&strips, to);
                offers
                    .iter()
                    .filter(|offer| offer.concerns(window, step))
                    .copied()
                    .collect::<Vec<_>>()
            })
        };
        let mut shared = share(begun);
        for _ in 1..ADOPTION_ROUNDS {
            shared = share(shared.work("Adopt", status, |(id, (adoption, _), offers)| {
                Ok((id, with_offers(settled(adoption, offers))))
            }));
        }
        let segments = shared.work("Adopt", status, |(id, (adoption, _), offers)| {
            Ok((id, settled(adoption, offers).finish()))
        });
        number(segments, &grid, slic, status)
    }
}

fn with_offers(mut adoption: Adoption) -> (Adoption, Vec<Offer>) {
    let offers = adoption.offers();
    (adoption, offers)
}

fn settled(mut adoption: Adoption, offers: Vec<Vec<Offer>>) -> Adoption {
    adoption.settle(offers.into_iter().flatten());
    adoption
}

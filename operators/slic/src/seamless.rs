use swathflow_kernels::slic::{Clustering, Sums};
use swathflow_tiles::ShareWithNeighbours;
use swathflow_tiles::prelude::*;

use crate::levels::{Labels, Levels};
use crate::{Clustered, EnforceConnectivity, Slic, strips};

/// The operator for SLIC whose labels do not depend on the tiles.
pub trait SlicSeamless<'scope, T: ImageTime> {
    /// Gives the labels of [`Slic::reference`], bit for bit, in the [`strips`] of `tiles` and on their
    /// owners. The image may arrive in any tiles, on any workers.
    ///
    /// In every iteration adjacent strips exchange their contributions to each centre. That runs down
    /// the image as a wavefront, which holds one row of strips for each round and does not wait for the
    /// whole image: see [`needs`](crate::needs).
    ///
    /// ```
    /// use swathflow_slic::kernels::simulate::Scene;
    /// use swathflow_slic::prelude::*;
    ///
    /// let size = Shape::new(90, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let slic = Slic::for_image(&image.clone().into(), 10);
    /// let expected = slic.reference(&image.clone().into())?;
    /// let labels = run_locally(2, move |scope, status| {
    ///     let grid = Grid::new(size, Shape::square(40));
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .slic_seamless(&grid, &slic, status)
    ///         .collect_image(size, status)
    /// })?;
    /// assert_eq!(labels[0].index_axis(ndarray::Axis(0), 0), expected);
    /// # Ok::<(), Error>(())
    /// ```
    fn slic_seamless(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T>;

    /// Assigns every pixel to a centre, and frees the pixels. This is the first half of
    /// [`slic_seamless`](Self::slic_seamless); [`EnforceConnectivity`] is the second, and has the
    /// example.
    fn cluster(self, tiles: &Grid, slic: &Slic, status: &Status) -> Strips<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicSeamless<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_seamless(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T> {
        self.cluster(tiles, slic, status).enforce_connectivity(tiles, slic, status)
    }

    fn cluster(self, tiles: &Grid, slic: &Slic, status: &Status) -> Strips<'scope, T> {
        cluster(Levels::new(self, &strips(tiles, slic.metric.step()), slic, status))
    }
}

type Strips<'scope, T> = StreamVec<'scope, T, Clustered>;

pub(crate) fn cluster<'scope, T: ImageTime>(levels: Levels<'_, 'scope, T>) -> Strips<'scope, T> {
    let Levels { stream, units, slic, status } = levels;
    let step = slic.metric.step();
    let grid = units.clone();
    let share = |states: StreamVec<'scope, T, (usize, (Clustering, Sums))>| {
        let strips = grid.clone();
        states.share_with_neighbours(&grid, status, move |(_, sums), to| {
            sums.part(strips.rect(to).cells(step).grow(Shape::square(1)))
        })
    };
    let seeded = stream.work("Seed", status, |(slic, strip)| {
        let clustering = Clustering::new(slic.simd, slic.cell_pixels(strip.core, &strip.pieces));
        let sums = clustering.sums(0);
        Ok((strip.id, (clustering, sums)))
    });
    let mut shared = share(seeded);
    for round in 1..slic.iterations {
        shared = share(shared.work("Iterate", status, move |(id, state, others)| {
            let clustering = moved(state, others);
            let sums = clustering.sums(round);
            Ok((id, (clustering, sums)))
        }));
    }
    shared.work("Assign", status, move |(id, state, others)| {
        let clustering = moved(state, others);
        let codes = Tile::from_plane(grid.rect(id), clustering.codes());
        Ok(Clustered { id, codes, centres: clustering.centres })
    })
}

/// Moves the centres by the sums of all strips. Every strip that sees a centre so moves it to the same place.
fn moved((mut clustering, mut sums): (Clustering, Sums), others: Vec<Sums>) -> Clustering {
    others.iter().for_each(|other| sums.add(other));
    clustering.centres.move_to(&sums);
    clustering
}

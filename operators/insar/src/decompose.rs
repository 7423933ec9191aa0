use serde::{Deserialize, Serialize};
use swathflow_kernels::decompose::{LosVelocity, decompose};
use swathflow_tiles::prelude::*;

/// One rectangle of two tracks on a common grid. Every array has the rectangle's shape.
#[derive(Clone, Debug)]
pub struct TracksTile {
    /// The rectangle's position on the grid.
    pub rect: Rect,
    /// The ascending and the descending track, in either order.
    pub tracks: [LosVelocity; 2],
}

/// One rectangle of east and up velocities, in the unit of the tracks' velocities. NaN is no data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EastUpTile {
    /// The velocity, positive to the east.
    pub east: Tile<f64>,
    /// The standard error of the east velocity.
    pub east_std: Tile<f64>,
    /// The velocity, positive upward.
    pub up: Tile<f64>,
    /// The standard error of the up velocity.
    pub up_std: Tile<f64>,
}

impl TracksTile {
    /// Solves this tile as [`DecomposeMotion::decompose_motion`] does.
    pub fn decompose(&self, reference: [f64; 2]) -> EastUpTile {
        let [east, east_std, up, up_std] =
            decompose(&self.tracks, reference).map(|plane| Tile::from_plane(self.rect, plane));
        EastUpTile { east, east_std, up, up_std }
    }
}

/// The decomposition of two tracks' line-of-sight velocities.
pub trait DecomposeMotion<'scope, T: ImageTime> {
    /// Solves each pixel for its east and up velocity, assuming no motion to the north.
    ///
    /// `reference` is each track's velocity at a place that is taken to be stable. A pixel that both tracks see
    /// from about the same direction gets no data.
    ///
    /// Each tile is solved on the worker that has it. The operator holds nothing and waits for nothing.
    ///
    /// ```
    /// use swathflow_insar::{DecomposeMotion, LosVelocity, TracksTile};
    /// use swathflow_insar::prelude::*;
    ///
    /// // The ground moves 3 to the east and 2 down.
    /// let track = |east: f64, up: f64| {
    ///     let [velocity, std, east, up] = [3.0 * east - 2.0 * up, 0.1, east, up].map(|it| ndarray::array![[it]]);
    ///     LosVelocity { velocity, std, east, up }
    /// };
    /// let tile = TracksTile { rect: Rect::pixel(0, 0), tracks: [track(-0.6, 0.8), track(0.6, 0.8)] };
    /// let solved = run_locally(1, move |scope, status| {
    ///     [tile.clone()].to_stream(scope).decompose_motion([0.0; 2], status)
    /// })?;
    /// assert!((solved[0].east.view().sum() - 3.0).abs() < 1e-9);
    /// assert!((solved[0].up.view().sum() + 2.0).abs() < 1e-9);
    /// # Ok::<(), Error>(())
    /// ```
    fn decompose_motion(
        self,
        reference: [f64; 2],
        status: &Status,
    ) -> StreamVec<'scope, T, EastUpTile>;
}

impl<'scope, T: ImageTime> DecomposeMotion<'scope, T> for StreamVec<'scope, T, TracksTile> {
    fn decompose_motion(
        self,
        reference: [f64; 2],
        status: &Status,
    ) -> StreamVec<'scope, T, EastUpTile> {
        self.work("Decompose", status, move |tile| Ok(tile.decompose(reference)))
    }
}

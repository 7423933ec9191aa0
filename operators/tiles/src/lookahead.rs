use crate::window::pixels_before;
use crate::{Grid, Rect, Shape, TileId, Window};

/// The most tiles for which a [`Window`] is built exactly. It has an entry for each, so larger grids are sampled.
const MOST_TILES: usize = 1 << 15;
/// The rows of tiles that are sampled from the top, since the rest repeat them, and the columns sampled in each.
const SAMPLED: Shape = Shape::new(64, 32);

/// A [`Window`] that is not built yet, for a plan that compares the memory of several splits cheaply.
pub struct Lookahead<'a, F> {
    source: &'a Grid,
    finished: &'a Grid,
    slack: usize,
    needs: F,
}

impl<'a, F: Fn(Rect) -> Rect> Lookahead<'a, F> {
    /// Records the arguments of [`Window::new`], without building the window.
    pub fn new(source: &'a Grid, finished: &'a Grid, slack: usize, needs: F) -> Self {
        Self { source, finished, slack, needs }
    }

    /// Builds the window.
    pub fn window(&self) -> Window {
        Window::new(self.source, self.finished, self.slack, &self.needs)
    }

    /// Returns [`Window::pixels_ahead`], or an estimate of it for a large grid.
    pub fn pixels_ahead(&self) -> usize {
        match self.finished.ids().len() > MOST_TILES {
            true => self.sampled_peak(|id| pixels_before(self.finished, id)),
            false => self.window().pixels_ahead(),
        }
    }

    /// Returns [`Window::pixels_held`], or an estimate of it for a large grid.
    pub fn pixels_held(&self) -> usize {
        if self.finished.ids().len() <= MOST_TILES {
            return self.window().pixels_held();
        }
        self.sampled_peak(|id| {
            let rect = self.finished.rect(id);
            let first = self.source.tile_at(rect.top, rect.left);
            pixels_before(self.source, first.min(self.source.tile_at(rect.bottom, 0)))
        })
    }

    fn sampled_peak(&self, released: impl Fn(TileId) -> usize) -> usize {
        let tiles = self.finished.shape();
        let needed = |id: TileId| {
            let rect = (self.needs)(self.finished.rect(id));
            self.source.tile_at(rect.bottom - 1, rect.right - 1) + 1
        };
        let admitted = |id: TileId| match id + self.slack {
            ahead if ahead >= tiles.area() => self.source.ids().len(),
            // The end of the row above may need more.
            ahead => needed(ahead).max(needed((ahead - ahead % tiles.cols).saturating_sub(1))),
        };
        // With the first tile whose slack reaches into the next row.
        let spread = (0..=SAMPLED.cols).map(|at| at * (tiles.cols - 1) / SAMPLED.cols);
        let cols = spread.chain([(tiles.cols - self.slack % tiles.cols) % tiles.cols]);
        let rows = 0..tiles
            .rows
            .min(SAMPLED.rows.max(self.source.tile().rows / self.finished.tile().rows * 2));
        let ids = rows.flat_map(|row| cols.clone().map(move |col| row * tiles.cols + col));
        let in_flight = |id| pixels_before(self.source, admitted(id)).saturating_sub(released(id));
        // Between two samples, one more tile may have been admitted.
        ids.map(in_flight).max().unwrap_or(0) + self.source.tile().within(self.source.size()).area()
    }
}

/// Returns the slack of a [`Window`] on the grid `blocks` that keeps `spare` more of `tiles` in flight than the
/// minimum.
pub fn slack(blocks: &Grid, tiles: &Grid, spare: usize) -> usize {
    let tile = tiles.tile().within(tiles.size());
    let down = tile.rows.div_ceil(blocks.tile().rows);
    let across = tile.cols.div_ceil(blocks.tile().cols);
    let to_next_row = if spare == 0 { 0 } else { (down - 1) * blocks.shape().cols };
    (spare * down * across).max(to_next_row + spare * across)
}

#[test]
fn a_sample_of_the_tiles_gives_the_peak_of_all() {
    let size = Shape::new(2600, 4100);
    let finished = Grid::new(size, Shape::square(16));
    for tile in
        [Shape::new(16, 64), Shape::new(5, size.cols), Shape::new(100, 70), Shape::new(1, 64)]
    {
        for (slack, halo) in [(0, 0), (8, 5), (300, 40)] {
            let source = Grid::new(size, tile);
            let lookahead =
                Lookahead::new(&source, &finished, slack, |rect| rect.grow(Shape::square(halo)));
            let window = lookahead.window();
            for (sampled, exact) in [
                (lookahead.pixels_held(), window.pixels_held()),
                (lookahead.pixels_ahead(), window.pixels_ahead()),
            ] {
                assert!(
                    (exact..=exact + tile.area()).contains(&sampled),
                    "{tile}: {sampled} for {exact}"
                );
            }
        }
    }
}

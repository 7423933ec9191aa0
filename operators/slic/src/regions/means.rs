use ndarray::{Array3, s};
use rustc_hash::{FxHashMap, FxHashSet};
use swathflow_tiles::{
    Gathering, Grid, ImageTime, Partition, Result, Status, Tile, TileId, Work, gather,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use super::Region;

/// The paper's output: each segment in its mean colour.
pub trait PaintMeans<'scope, T: ImageTime> {
    /// For tiles of labels on their owners, the first `bands` means of each pixel's region, and NaN
    /// without one. `regions` are those of [`Described`](super::Described). A tile is held until all its
    /// regions have come.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::regions::{Completion, DescribeRegions, Description, PaintMeans};
    /// use swathflow_tiles::timely::dataflow::operators::{ToStream, vec::Map};
    /// use swathflow_tiles::{CollectImage, ExchangeHalo, Grid, Shape, Tile, run_locally};
    ///
    /// let (labels, image) = (Tile::whole(array![[[1, 1, 1, 2]]]), Tile::whole(array![[[1u8, 2, 6, 9]]]));
    /// let grid = Grid::new(Shape::new(1, 4), Shape::new(1, 2));
    /// let settings = Description { grid, wanted: Default::default(), completion: Completion::Connected, simd: Default::default() };
    /// let painted = run_locally(2, move |scope, status| {
    ///     let (image, grid) = (image.clone(), &settings.grid);
    ///     let tiles = grid.split(&labels, scope.index(), scope.peers()).to_stream(scope).exchange_halo(grid, Shape::square(1), status);
    ///     let regions = (tiles.clone().map(move |tile| (tile.clone(), vec![image.crop(tile.core).unwrap().into()])))
    ///         .describe_regions(&settings, status)
    ///         .flat_map(|described| described.regions);
    ///     tiles.paint_means(regions, grid, 1, status).collect_image(grid.size(), status)
    /// });
    /// assert_eq!(painted, Ok(vec![array![[[3.0, 3.0, 3.0, 9.0]]]]));
    /// ```
    fn paint_means(
        self,
        regions: StreamVec<'scope, T, (Region, Vec<TileId>)>,
        grid: &Grid,
        bands: usize,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<f32>>;
}

type Means = FxHashMap<u32, Vec<f32>>;

impl<'scope, T: ImageTime> PaintMeans<'scope, T> for StreamVec<'scope, T, Partition<u32>> {
    fn paint_means(
        self,
        regions: StreamVec<'scope, T, (Region, Vec<TileId>)>,
        grid: &Grid,
        bands: usize,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<f32>> {
        let (peers, grid) = (self.scope().peers(), grid.clone());
        let means = regions.flat_map(move |(region, tiles)| {
            let means: Vec<_> = region.bands[..bands]
                .iter()
                .map(|band| band.mean().map_or(f32::NAN, |mean| mean as f32))
                .collect();
            Vec::from_iter(
                tiles
                    .into_iter()
                    .map(|id| (grid.owner(id, peers), (id, region.label, means.clone()))),
            )
        });
        let tiles = self.work("CountLabels", status, |tile| {
            let labels = tile.assemble().crop(tile.core).expect("the core lies within");
            let found: FxHashSet<_> = labels
                .lines()
                .flat_map(|line| line.chunk_by(u32::eq))
                .map(|run| run[0])
                .filter(|&label| label > 0)
                .collect();
            Ok((tile.id, labels, found.len()))
        });
        gather("AwaitMeans", tiles, means, status, Waiting::default).work(
            "PaintMeans",
            status,
            move |(labels, means)| {
                let shape = labels.rect().shape();
                let mut painted = Array3::from_elem((bands, shape.rows, shape.cols), f32::NAN);
                for (row, line) in labels.lines().enumerate() {
                    let mut planes: Vec<_> = painted
                        .slice_mut(s![.., row, ..])
                        .into_outer_iter_mut()
                        .filter_map(|line| line.into_slice())
                        .collect();
                    let mut start = 0;
                    for run in line.chunk_by(u32::eq) {
                        for (plane, &mean) in
                            planes.iter_mut().zip(means.get(&run[0]).into_iter().flatten())
                        {
                            plane[start..][..run.len()].fill(mean);
                        }
                        start += run.len();
                    }
                }
                Ok(Tile::new(labels.rect(), painted))
            },
        )
    }
}

/// For each tile, its labels and how many there are, and the means so far.
#[derive(Default)]
struct Waiting {
    tiles: FxHashMap<TileId, (Tile<u32>, usize)>,
    means: FxHashMap<TileId, Means>,
}

impl Waiting {
    fn release(&mut self, id: TileId, ready: &mut Vec<(Tile<u32>, Means)>) {
        if self
            .tiles
            .get(&id)
            .is_some_and(|(_, count)| *count == self.means.get(&id).map_or(0, Means::len))
        {
            ready.extend(
                self.tiles
                    .remove(&id)
                    .map(|(labels, _)| (labels, self.means.remove(&id).unwrap_or_default())),
            );
        }
    }
}

impl Gathering for Waiting {
    type Local = (TileId, Tile<u32>, usize);
    type Message = (TileId, u32, Vec<f32>);
    type Output = (Tile<u32>, Means);

    fn keep(
        &mut self,
        (id, labels, count): Self::Local,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        self.tiles.insert(id, (labels, count));
        self.release(id, ready);
        Ok(())
    }

    fn receive(
        &mut self,
        (id, label, means): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        self.means.entry(id).or_default().insert(label, means);
        self.release(id, ready);
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.tiles
            .values()
            .map(|(labels, _)| labels.rect())
            .min()
            .map(|rect| format!("the means of {rect}"))
    }
}

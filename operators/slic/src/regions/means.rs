use rustc_hash::FxHashMap;
use swathflow_kernels::regions::{count_labels, paint_labels};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, TileId, gather};

use super::Region;

/// The operator that paints each segment in its mean colour.
pub trait PaintMeans<'scope, T: ImageTime> {
    /// Gives each pixel the means of the first `bands` bands of its region, and NaN where it has none.
    /// `regions` are those of [`RegionBatch`](super::RegionBatch).
    ///
    /// The tiles of labels must be on their owners in `grid`, where each is held until all its regions
    /// have come.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::prelude::*;
    ///
    /// let (labels, image) = (Tile::whole(array![[[1, 1, 1, 2]]]), Tile::whole(array![[[1u8, 2, 6, 9]]]));
    /// let settings = RegionSettings::new(&Grid::new(Shape::new(1, 4), Shape::new(1, 2)));
    /// let painted = run_locally(2, move |scope, status| {
    ///     let (image, grid) = (image.clone(), &settings.grid);
    ///     let tiles = grid.split(&labels, scope.index(), scope.peers()).to_stream(scope).exchange_halo(grid, Shape::square(1), status);
    ///     let regions = (tiles.clone().map(move |tile| (tile.clone(), vec![image.crop(tile.core).unwrap().into()])))
    ///         .describe_regions(&settings, status)
    ///         .flat_map(|batch| batch.regions);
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
            let means = region.bands[..bands].iter().map(|band| band.mean());
            let means = means.map(|mean| mean.map_or(f32::NAN, |mean| mean as f32));
            let to_tile = |id| (grid.owner(id, peers), (id, region.label, means.clone().collect()));
            Vec::from_iter(tiles.into_iter().map(to_tile))
        });
        let tiles = self.work("CountLabels", status, |tile| {
            let labels = tile.assemble().crop(tile.core).expect("the core lies within");
            Ok((tile.id, count_labels(labels.plane_view(0)).len(), labels))
        });
        let complete = gather("AwaitMeans", tiles, means, status, Waiting::default);
        complete.work("PaintMeans", status, move |(labels, means)| {
            Ok(Tile::new(labels.rect(), paint_labels(labels.plane_view(0), &means, bands)))
        })
    }
}

/// The tiles that wait for their regions' means.
#[derive(Default)]
struct Waiting {
    /// Each tile's number of regions, and its labels.
    tiles: FxHashMap<TileId, (usize, Tile<u32>)>,
    means: FxHashMap<TileId, Means>,
}

type Ready = Vec<(Tile<u32>, Means)>;

impl Waiting {
    fn release(&mut self, id: TileId, ready: &mut Ready) -> Result<()> {
        let known = self.means.get(&id).map_or(0, Means::len);
        if self.tiles.get(&id).is_some_and(|(regions, _)| *regions == known) {
            let means = self.means.remove(&id).unwrap_or_default();
            ready.extend(self.tiles.remove(&id).map(|(_, labels)| (labels, means)));
        }
        Ok(())
    }
}

impl Gathering for Waiting {
    type Local = (TileId, usize, Tile<u32>);
    type Message = (TileId, u32, Vec<f32>);
    type Output = (Tile<u32>, Means);

    fn keep(&mut self, (id, regions, labels): Self::Local, ready: &mut Ready) -> Result<()> {
        self.tiles.insert(id, (regions, labels));
        self.release(id, ready)
    }

    fn receive(&mut self, (id, label, means): Self::Message, ready: &mut Ready) -> Result<()> {
        self.means.entry(id).or_default().insert(label, means);
        self.release(id, ready)
    }

    fn waiting(&self) -> Option<String> {
        let first = self.tiles.values().map(|(_, labels)| labels.rect()).min();
        first.map(|rect| format!("the means of {rect}"))
    }
}

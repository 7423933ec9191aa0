use std::sync::Arc;

use ndarray::{Array2, Zip};
use swathflow_kernels::tops::{LookDirection, line_of_sight};
use swathflow_tiles::prelude::*;

use super::terrain::opened;
use super::{Ephemeris, Patch, Terrain, TerrainSource};

/// A block's heights with the ground that can hide them, and the DEM's samples for those.
const WORKSPACE: usize = 48 << 20;

/// One block of the layers that describe the ground under a stack.
#[derive(Clone)]
pub struct GroundBlock {
    /// Its cells in the layers.
    pub in_file: Rect,
    /// Its cells on the map.
    pub on_map: Patch,
    /// The path from which it is seen, or `None` to leave it without data.
    pub orbit: Option<Ephemeris>,
}

/// The pass that writes the heights, the line of sight, and layover and shadow.
#[derive(Clone, Copy, Debug)]
pub struct GroundPass {
    tasks: Tasks,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

impl GroundPass {
    /// The height above the ellipsoid in metres, the east and the north part of the unit vector from the ground to the
    /// sensor, and the slant range in metres. No data is NaN.
    pub const REALS: [LayerId; 4] = [
        LayerId::new("height"),
        LayerId::new("east"),
        LayerId::new("north"),
        LayerId::new("range"),
    ];
    /// The bytes that say what the radar cannot see: 0 is seen, 1 shadow, 2 layover, 3 both, and 255 no data.
    pub const HIDDEN: LayerId = LayerId::new("layover and shadow");

    /// Chooses as many workers as fit `budget`, each with `dem_cache` bytes of the DEM.
    ///
    /// # Errors
    ///
    /// Fails if none does.
    pub fn plan(dem_cache: usize, budget: &Budget) -> Result<Self> {
        let tasks = super::plan_tasks(WORKSPACE, dem_cache, budget, "the geometry")?;
        Ok(Self { tasks, footprint: tasks.footprint })
    }

    /// Writes `blocks` to `sink`, for which they must be whole storage blocks. Each is made by itself.
    ///
    /// # Errors
    ///
    /// Fails if the terrain or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        blocks: &[GroundBlock],
        terrain: &TerrainSource,
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let rows = blocks.chunk_by(|one, other| one.in_file.top == other.in_file.top);
        let (rows, source) = (Arc::<[_]>::from_iter(rows.map(<[_]>::to_vec)), Arc::clone(terrain));
        let lengths = rows.iter().map(Vec::len).collect();
        self.tasks.write(
            executor,
            "describing the ground",
            lengths,
            (sink, Self::REALS.len() + 1),
            move |items, status| {
                let (rows, source, mut terrain) = (Arc::clone(&rows), Arc::clone(&source), None);
                items.work("DescribeGround", status, move |(row, at)| {
                    rows[row][at].layers(opened(&source, &mut terrain)?)
                })
            },
        )
    }
}

impl GroundBlock {
    fn layers(&self, terrain: &mut dyn Terrain) -> Result<Layers> {
        let dim = self.in_file.shape().dim();
        let (reals, hidden) = match &self.orbit {
            None => (
                [(); 4].map(|()| Array2::from_elem(dim, f32::NAN)),
                Array2::from_elem(dim, u8::MAX),
            ),
            Some(orbit) => {
                let places = terrain.places(&self.on_map.nodes());
                let heights = terrain.heights(&self.on_map, &places)?;
                let [east, north, range] = line_of_sight(orbit, &places, heights.view());
                let look = LookDirection::new(orbit, &self.on_map, &places);
                let profiles =
                    terrain.heights(&look.profiles, &terrain.places(&look.profiles.nodes()))?;
                let mut hidden = look.layover_and_shadow(profiles.view());
                Zip::from(&mut hidden)
                    .and(&heights)
                    .for_each(|class, height| *class |= u8::MAX * u8::from(height.is_nan()));
                ([heights, east, north, range], hidden)
            }
        };
        let hidden = Layers::of(GroundPass::HIDDEN, Tile::from_plane(self.in_file, hidden));
        let reals = GroundPass::REALS.into_iter().zip(reals);
        Ok(reals
            .fold(hidden, |all, (id, plane)| all.with(id, Tile::from_plane(self.in_file, plane))))
    }
}

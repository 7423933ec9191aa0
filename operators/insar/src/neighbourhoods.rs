use std::sync::Arc;

use num_complex::Complex32;
use swathflow_kernels::stack::{Padded, Shp};
use swathflow_kernels::{Device, InstructionSet};
use swathflow_tiles::prelude::*;

/// The settings of the operators on statistically homogeneous pixels (SHPs): counting, filtering and linking.
///
/// Those operators work on each partition where it is, and hold nothing. For them a pixel is no data if it
/// is no data on any date.
#[derive(Clone, Debug)]
pub struct Neighbourhoods {
    /// The grid of the partitions, as [`exchange_halo`](ExchangeHalo::exchange_halo) was given it.
    pub grid: Grid,
    /// The window and the test that choose SHPs.
    pub shp: Shp,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
    /// The device, such as a GPU, that selects SHPs, filters and links in place of the CPU. Saved masks do not use it.
    pub device: Option<Arc<dyn Device>>,
}

impl Neighbourhoods {
    /// Creates the settings for partitions of `grid`, on the CPU's fastest instruction set.
    pub fn new(grid: &Grid, shp: Shp) -> Self {
        Self { grid: grid.clone(), shp, simd: InstructionSet::default(), device: None }
    }

    /// Runs `kernel` on each partition, once it is known to have `halo`.
    pub(crate) fn map<'scope, T: ImageTime, R: 'static>(
        &self,
        name: &str,
        partitions: StreamVec<'scope, T, Partition<Complex32>>,
        halo: Shape,
        status: &Status,
        mut kernel: impl FnMut(&dyn Device, &Padded, &Shp) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R> {
        let Self { grid, shp, simd, device } = self.clone();
        let device = device.unwrap_or_else(|| Arc::new(simd));
        status.accept(shp.validate().map_err(Error::usage));
        partitions.work(name, status, move |partition| {
            let (core, tile) = (partition.core, partition.assemble());
            drop(partition);
            let needed = core.grow(halo).clip(grid.size());
            if tile.rect().intersect(&needed) != Some(needed) {
                bail!("the partition of {core} lacks the {halo} halo of a {} window", shp.window);
            }
            kernel(&*device, &Padded { samples: tile.view(), rect: tile.rect(), core }, &shp)
        })
    }
}

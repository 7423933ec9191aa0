use std::sync::Arc;

use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::groups::DateGrouping;
use swathflow_kernels::series::ReferencePoint;
use swathflow_kernels::stack::{Linking, Shp};
use swathflow_pairs::{Acquisition, Network};
use swathflow_tiles::prelude::*;

use super::stages::{Round, Workspace, link_unwrap_and_join};
use crate::layers::SHP_COUNT;
use crate::link::LinkPhases;
use crate::neighbourhoods::Neighbourhoods;
use crate::options::{InvertMethod, LinkOptions, SeriesOptions, ShpOptions, UnwrapMethod};
use crate::passes::{
    GapPass, GroupingPass, InversionPass, PointsPass, SolvedPoints, UnwrappingPass, WrappedImage,
    storage_block, with_stand_ins,
};
use crate::series::{InversionInput, StackMetadata, TimeSeriesModel};

/// The parameters of the whole chain from SLCs to ground motion. The defaults are the program's.
///
/// `examples/displacement.rs` runs it on several processes.
///
/// ```
/// use std::sync::Arc;
/// use swathflow_insar::prelude::*;
///
/// // Twelve dates of a subsiding bowl, twelve days apart.
/// let simulated = swathflow_insar::kernels::simulate::Stack { size: Shape::new(48, 64), dates: 12, seed: 1 };
/// let slcs = Source::from_fn(move |rect| Ok(Tile::new(rect, simulated.samples(rect))));
/// let stack = StackMetadata::new(simulated.size, (0..12).map(|date| 12 * date), 0.0555);
/// let results = MemorySink::new(stack.size);
/// let sink = Arc::new(results.clone());
/// let workers = timely::execute(timely::Config::process(2), move |worker| {
///     Displacement::default().run(worker, &stack, slcs.clone(), sink.clone())
/// });
/// let reference = workers.and_then(|all| all.join().remove(0)).map_err(Error::failed)??; // timely's errors are text
///
/// let velocity = results.image::<f32>(layers::VELOCITY)?.into_plane();
/// assert_eq!(velocity[reference.pixel], 0.0);
/// assert!(velocity.iter().any(|metres_a_year| metres_a_year.abs() > 0.01));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Displacement {
    /// The choice of statistically homogeneous pixels. The window must be in pixels.
    #[serde(flatten)]
    pub shp: ShpOptions,
    /// The phase linking.
    #[serde(flatten)]
    pub linking: LinkOptions,
    /// The pairs of dates, each with the earlier first. By default they are [`Self::NEAREST`], with
    /// longer pairs across the gaps that bad dates leave.
    pub pairs: Option<Vec<(usize, usize)>>,
    /// The unwrapping.
    pub unwrap_method: UnwrapMethod,
    /// The solver of each pixel's pairs.
    pub invert_method: InvertMethod,
    /// The reference and the corrections.
    #[serde(flatten)]
    pub series: SeriesOptions,
}

impl Displacement {
    /// The default rule for choosing pairs, which pairs each date with the three that follow it.
    pub const NEAREST: Network = Network { nearest: Some(3), max_days: None, max_baseline: None };

    fn settings(&self, stack: &StackMetadata) -> Result<(Shp, Linking)> {
        let shp = self.shp.settings(|| Err(Error::usage("`window` must be in pixels")))?;
        Ok((shp, self.linking.settings(stack.days.iter().copied())?))
    }

    /// Returns the model of the result, which has its size and its [layers](TimeSeriesModel::layers).
    ///
    /// # Errors
    ///
    /// Fails if a parameter does not suit the stack.
    pub fn model(&self, stack: &StackMetadata) -> Result<TimeSeriesModel> {
        let (shp, Linking { stride, .. }) = self.settings(stack)?;
        let size = stack.size.over(stride);
        if size.area() == 0 {
            bail!("`stride` {stride} is more than the stack's {} pixels", stack.size);
        }
        if self.series.vertical {
            return Err(Error::usage("`vertical` needs a geometry, which only the program reads"));
        }
        let nearest = || {
            let dates = stack.days.iter().map(|&day| Acquisition { day, baseline: None });
            Self::NEAREST.table(&Vec::from_iter(dates)).pairs().to_vec()
        };
        let (result, pairs) =
            (StackMetadata { size, ..stack.clone() }, self.pairs.clone().unwrap_or_else(nearest));
        Ok(TimeSeriesModel::new(result, pairs, self.invert_method, &self.series)?
            .linked_over(shp.window, stride))
    }

    /// Links, unwraps and inverts `slcs`, and returns the reference pixel. Every worker of the cluster calls it.
    ///
    /// `slcs` gives coregistered, flattened SLCs by (date, row, column), with 0 for no data. `sink` gets the
    /// layers of [`MotionTile`](crate::MotionTile) and [`QualityTile`](crate::QualityTile), with a pixel for
    /// each cell of the stride. They have the program's bits, on any number of workers.
    ///
    /// The stages between keep their layers in the memory of every process: about 16 bytes for each pixel
    /// and date, and 10 for each pixel and pair. For a larger stack, implement [`Workspace`].
    ///
    /// # Errors
    ///
    /// Fails if a parameter does not suit the stack, if no pixel can be the reference, or if the source or
    /// the sink fails.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        stack: &StackMetadata,
        slcs: Source<Tile<Complex32>>,
        sink: Arc<dyn Sink>,
    ) -> Result<ReferencePoint> {
        let ((shp, linking), model) = (self.settings(stack)?, self.model(stack)?);
        let (size, simd) = (model.stack.size, InstructionSet::default());
        if size != sink.blocks().size() {
            bail!("the sink must have the result's {size} pixels: the stack's, over the stride");
        }
        let (layers, method) = (MemorySink::new(size), self.unwrap_method);
        let mut workspace =
            InMemory { executor, slcs, layers: layers.clone(), size, shp, linking, method, simd };
        let (model, joins) = link_unwrap_and_join(&mut workspace, &model, self.pairs.is_none())?;

        let input = InversionInput::of_points(&layers, model.pairs(), joins);
        let extent = Extent::stored(size, InversionPass::BLOCK);
        let pass = InversionPass::plan(
            model.into(),
            extent,
            Default::default(),
            simd,
            &executor.budget(),
        )?;
        let referencing = pass.find_referencing(executor, &input)?;
        pass.run(executor, &input, &referencing, sink)?;
        Ok(Arc::unwrap_or_clone(referencing.point))
    }
}

struct InMemory<'a, E> {
    executor: &'a mut E,
    slcs: Source<Tile<Complex32>>,
    layers: MemorySink,
    /// The size of the layers.
    size: Shape,
    shp: Shp,
    linking: Linking,
    method: UnwrapMethod,
    simd: InstructionSet,
}

impl<E: Executor> InMemory<'_, E> {
    fn sink(&self) -> Arc<dyn Sink> {
        Arc::new(self.layers.clone())
    }
}

impl<E: Executor> Workspace for InMemory<'_, E> {
    fn link(&mut self) -> Result<()> {
        let (shp, linking, stride, sink) =
            (self.shp, self.linking.clone(), self.linking.stride, self.sink());
        let tiles = Grid::new(self.size.times(stride), storage_block(stride).times(stride));
        let slcs = with_stand_ins(&self.slcs, linking.ministack);
        let stencil = Stencil::new(&tiles, Linking::halo(&shp), stride);
        stencil.run(
            self.executor,
            "linking",
            slcs,
            Arc::new(self.layers.paced_by(SHP_COUNT)),
            move |partitions, grid, status| {
                partitions
                    .link_phases(&Neighbourhoods::new(grid, shp), &linking, status)
                    .map(|tile| tile.into_layers(0, 0))
            },
        )?;
        for (number, own) in self.linking.ministacks().enumerate() {
            let grouping = DateGrouping { own, stride, window: shp.window };
            let seen = grouping.compared_dates();
            let slcs = self.slcs.map(move |all| all.select_planes(seen.clone()));
            let extent = Extent::stored(tiles.size(), tiles.tile());
            let pass = GroupingPass::plan(grouping, extent, &self.executor.budget())?;
            pass.run(self.executor, number, slcs, &self.layers, Arc::clone(&sink), self.simd)?;
        }
        Ok(())
    }

    fn find_gaps(&mut self) -> Result<Vec<(usize, usize)>> {
        GapPass::plan(self.size, self.linking.days.len(), &self.executor.budget())?
            .run(self.executor, &self.layers)
    }

    fn unwrap(&mut self, pairs: &[(usize, usize)], _: Round) -> Result<()> {
        let (extent, budget) =
            (Extent::stored(self.size, InversionPass::BLOCK), self.executor.budget());
        let image =
            |&pair: &_| WrappedImage::of_linked(&self.layers, pair, self.linking.ministack, extent);
        let (images, sink) = (Vec::from_iter(pairs.iter().map(image)), self.sink());
        let splits = UnwrappingPass::splits(&images, self.method, &budget);
        let (mut pass, _) = budget.first_that_fits(splits, "unwrapping")?;
        pass.looks = Some(WrappedImage::LOOKS_OF_LINKED_NOISE);
        pass.layers.is_coarse = true;
        pass.run(self.executor, &images, sink, Arc::new(self.simd)).map(drop)
    }

    fn solve_points(&mut self, model: &TimeSeriesModel, _: Round) -> Result<SolvedPoints> {
        let (pass, sink) =
            (PointsPass::plan(model, self.simd, &self.executor.budget())?, self.sink());
        pass.run(self.executor, &self.layers, self.linking.ministack, sink)
    }
}

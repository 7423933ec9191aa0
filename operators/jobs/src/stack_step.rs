//! The step of each command in which an output pixel depends on the pixels of a stack near it.

use swathflow_insar::passes::{DatesSeen, StackPass, storage_block, with_stand_ins};
use swathflow_insar::{Complex32, Neighbourhoods, Shp};
use swathflow_raster::source::Flattening;
use swathflow_tiles::Partitions;

use crate::device::Offload;
use crate::prelude::*;
use crate::stack::OpenStack;

pub struct StackStep {
    pub command: &'static str,
    pub destination: Destination,
    pub layers: Vec<Layer>,
    pub pass: StackPass,
    /// The SHPs, for the operators that select any.
    pub shp: Shp,
}

impl StackStep {
    /// Plans the step that runs `operator` on the partitions of `input`.
    pub fn plan(
        self,
        mut input: OpenStack,
        parameters: &impl Serialize,
        options: &Options,
        resources: &Resources,
        operator: impl for<'scope> Fn(
            Partitions<'scope, Complex32>,
            &Neighbourhoods,
            &Status,
        ) -> StreamVec<'scope, u64, Layers>
        + Send
        + Sync
        + 'static,
    ) -> Result<Step> {
        let Self { command, destination, layers, pass, shp } = self;
        let (Resources { workers, simd, .. }, budget) = (*resources, resources.budget());
        let (stack, looks) = (&mut input.stack, pass.looks);
        let (crop, size) = (stack.extent.crop, stack.extent.size().over(looks));
        if size.area() == 0 {
            let first = stack.files[0].path.display();
            bail!("--looks {looks} is more than the {} pixels of {first}", crop.shape());
        }
        stack.extent.crop = Rect::at(crop.top, crop.left, size.times(looks));
        let mut tags = radar_tags(input.wavelength, stack.files[0].looks_left);
        tags.extend(stack.flattening.map(|known| (Flattening::TAG.to_owned(), known.to_string())));
        let georeferencing = stack.frame.part(crop, looks).georeferencing;
        let rasters = Rasters { size, block: storage_block(looks), georeferencing, tags, layers };

        let in_output =
            |edge: usize| Shape::new(edge.div_ceil(looks.rows), edge.div_ceil(looks.cols));
        let tile = options.tile.map_or(rasters.block, |edge| in_output(edge as usize).within(size));
        let (dates, files) = (stack.files.len(), rasters.layers.len());
        let splits =
            pass.splits((stack.extent, dates), tile, (files, rasters.bytes_per_pixel()), &budget);
        let work = format!(
            "{} columns of {dates} date(s) and {files} output file(s)",
            stack.extent.size().cols
        );
        let mut offload =
            Offload::new(options.device, pass.kernel, tile.within(size).times(looks), pass.halo);
        let (mut stencil, mut footprint) =
            offload.first_that_fits(splits, |_| workers, &budget, &work)?;
        if let Some(phase) = stack.simulated_phase.as_ref().filter(|_| !stack.extent.striped) {
            // Or each window of a row would decode the same strips again.
            let strips = 2 * workers * phase.strip_bytes(stencil.windows.tile().rows);
            footprint.cache += strips.min(budget.left_by(&footprint) / 2);
            stencil.cache = footprint.cache;
        }
        stencil.keep_edges(&stack.extent, dates * size_of::<Complex32>(), &mut footprint, &budget);
        let (sampled, least) =
            (input.sampled.take().unwrap_or_else(|| stack.clone()), input.least_coverage);

        let OpenStack { stack, inputs, warnings, facts, may_be_blank, ministack, .. } = input;
        let manifest = offload.entered_in(manifest(command, parameters, options, &inputs));
        let (tiles, fills) = (Grid::new(size, tile), stack.fills.clone());
        let work = offload.into_work(move |run, device| {
            let (sink, seen) = (run.sink(0)?, DatesSeen::new(dates));
            let is_checked = sink.wanted() == [sink.blocks().extent()] && !may_be_blank;
            let source = seen.watch(&stack.source(workers));
            let source = ministack.map_or(source.clone(), |dates| with_stand_ins(&source, dates));
            stencil.run(run, "computing", source, sink, move |partitions, grid, status| {
                let device = Some(Arc::clone(&device));
                operator(
                    partitions,
                    &Neighbourhoods { grid: grid.clone(), shp, simd, device },
                    status,
                )
            })?;
            let blank = seen.blank_dates(run)?;
            if is_checked && !blank.is_empty() {
                // A second try would continue from the last row, and see nothing wrong.
                run.forget_progress();
                swathflow_formats::refuse_blank_dates(&stack, &blank)?;
            }
            Ok(())
        });
        let output = Output { destination, contents: Contents::Rasters(rasters) };
        let step = Step::new(manifest, output, budget.needed(&footprint), work);
        Ok(Step { tiles, facts, warnings, ..step }
            .checking(move |samplers| sampled.check_coverage(least, samplers))
            .reporting_fills(fills))
    }
}

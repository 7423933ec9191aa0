use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::corrections::{HeightCells, Stratification};
use swathflow_kernels::series::{
    Inversion, Lattice, Motion, PairSamples, PixelPairs, ReferenceChoice, ReferenceLevels,
    ReferencePoint,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Lookahead, SharedReader, slack};

use crate::series::{
    ChooseReference, FilterSeries, FindBridges, FitRamps, FitStratification, InversionInput,
    InvertNetwork, PairStack, REFERENCE_WINDOW, ReferPairs, SamplePairs, TimeSeriesModel, refer,
};

const READ_WINDOW: Shape = Shape::new(128, 256);
/// The windows along each axis in the first search for a reference.
const SAMPLED: usize = 5;

/// The bytes that an inversion's sources and sink add to its memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct InversionCosts {
    /// Whether the pairs have a coherence.
    pub has_coherence: bool,
    /// The bytes of one pixel's results.
    pub result_bytes: usize,
    /// The bytes of one pixel's corrections and geometry.
    pub ground_bytes: usize,
    /// The bytes that each reader of those holds.
    pub reader_bytes: usize,
    /// The bytes that the caller needs while the pass still holds its own.
    pub fixed: usize,
}

/// The passes from unwrapped pairs to time series: those that find what all pixels share, and the inversion.
#[derive(Clone, Debug)]
pub struct InversionPass {
    /// The model that it solves.
    pub model: Arc<TimeSeriesModel>,
    /// The rectangles that are read and solved at once.
    pub windows: Grid,
    /// The most memory that a process needs for any of the passes.
    pub memory: usize,
    surveys: Tasks,
    spare: usize,
    region_cols: usize,
    cache: usize,
    simd: InstructionSet,
}

/// All that the pixels of an inversion share, from [`InversionPass::find_referencing`].
#[derive(Clone, Debug)]
pub struct Referencing {
    /// The reference pixel, with any bridges.
    pub point: Arc<ReferencePoint>,
    /// The model's inversion, with any ramps.
    pub inversion: Arc<Inversion>,
    /// The values of the filters at the reference.
    pub levels: ReferenceLevels,
    /// The delay that follows height, if the model has one.
    pub stratification: Option<Arc<Stratification>>,
}

impl InversionPass {
    /// The storage block that its estimate of memory expects of the sink.
    pub const BLOCK: Shape = Shape::square(128);

    /// Plans it for pairs that are stored like `extent`.
    ///
    /// # Errors
    ///
    /// Fails if it does not fit the budget.
    pub fn plan(
        model: Arc<TimeSeriesModel>,
        extent: Extent,
        costs: InversionCosts,
        simd: InstructionSet,
        budget: &Budget,
    ) -> Result<Self> {
        let (size, pairs, halo) = (model.stack.size, model.pairs().len(), model.filters.halo());
        let (options, filters, workers) = (&model.options, &model.filters, budget.workers);
        let flags = usize::from(options.bridge || filters.slips.is_some());
        let pair_bytes =
            pairs * (4 + 4 * usize::from(costs.has_coherence) + flags) + 64 + costs.ground_bytes;
        let reader_bytes = pairs * 2000 + costs.reader_bytes;
        let cell_bytes = usize::from(options.bridge) * pairs * 160
            + usize::from(options.deramp) * model.stack.years.len() * 32;
        let gathered = Lattice::new(size).cell_count() * cell_bytes
            + pairs * 16_000
            + usize::from(model.is_stratified) * HeightCells::bytes(model.stack.years.len());
        // The samples are judged, and gone, before the caller needs its own bytes.
        let fixed = gathered + costs.fixed.max(PairSamples::bytes(size, pairs));
        let copies = usize::from(halo.area() > 0) + 3 * usize::from(filters.atmosphere.is_some());
        let padded = Rect::at(halo.rows, halo.cols, Self::BLOCK).grow(halo).area();
        let working =
            model.inversion.workspace_bytes() + copies * padded * costs.result_bytes + reader_bytes;
        // A lone worker would only hold a second window until it has finished the first.
        let plenty = if workers > 1 { workers } else { 0 };
        // The blocks across a region, the parts in which a window is read, and the spare windows.
        let choices = [
            (usize::MAX, 1, plenty),
            (16, 1, plenty),
            (8, 1, workers - 1),
            (8, 2, workers - 1),
            (4, 4, workers - 1),
            (4, 4, 0),
            (4, 16, 0),
            (4, 64, 0),
        ];
        let splits = choices.map(|(across, parts, spare)| {
            let (windows, region_cols) =
                (extent.windows(READ_WINDOW, parts), extent.region_cols(across));
            let cols =
                size.cols.min(region_cols.saturating_add(windows.tile().cols.max(2 * halo.cols)));
            let [widest, blocks] = [windows.clone(), Grid::new(size, Self::BLOCK)]
                .map(|grid| grid.within(Rect::whole(Shape::new(size.rows, cols))));
            let held =
                lookahead(&widest, &blocks, halo, spare).pixels_held() + 2 * halo.rows * cols;
            let read = (spare + 1).min(windows.ids().len()) * windows.tile().within(size).area();
            let in_flight = held * costs.result_bytes * 3 / 2 + read * pair_bytes;
            let cache = extent.cache_bytes(&windows, 8, budget.workers);
            (
                (windows, spare, region_cols),
                Footprint { in_flight, working, cache, fixed }.in_each_process(),
            )
        });
        let work = format!("{} columns of {pairs} pairs", size.cols);
        let ((windows, spare, region_cols), footprint) = budget.first_that_fits(splits, &work)?;
        let surveyed = (windows.tile().within(size).area() * pair_bytes)
            .max(REFERENCE_WINDOW.within(size).area() * pairs * 4);
        let beside = Budget { reserved: budget.reserved + gathered, ..*budget };
        let cache = footprint.cache;
        let surveys = Tasks::plan(
            usize::MAX,
            surveyed + reader_bytes,
            cache / budget.workers,
            &beside,
            &work,
        )?;
        let cache = cache + extent.edge_bytes(halo, 2 * pair_bytes, &footprint, budget);
        let memory =
            budget.needed(&Footprint { cache, ..footprint }).max(budget.needed(&surveys.footprint));
        Ok(Self { model, windows, memory, surveys, spare, region_cols, cache, simd })
    }

    /// Finds the reference pixel unless the model has one, and any bridges, stratification and ramps that it asks for.
    ///
    /// # Errors
    ///
    /// Fails if no pixel can be the reference, or if a source fails.
    pub fn find_referencing(
        &self,
        executor: &mut impl Executor,
        input: &InversionInput,
    ) -> Result<Referencing> {
        let (model, simd, stacks) = (&self.model, self.simd, input.stacks(self.model.pairs()));
        let mut point = match model.given_reference(&stacks)? {
            Some(given) => given,
            None => {
                let choice = self.choose_reference(executor, &stacks)?;
                model.reference_at(&stacks, choice.pixel, &choice.missing_pairs, "the reference")?
            }
        };
        let windows = || self.windows.rects().collect();
        if model.options.bridge {
            let (model, own) = (Arc::clone(model), point.clone());
            let found =
                self.survey(executor, "bridging", &stacks, windows(), move |stacks, status| {
                    stacks.find_bridges(&model, &own, status)
                });
            point.bridges = found?.concat();
        }
        let (mut stacks, mut stratification) = (stacks, None);
        if model.is_stratified {
            let (own, uncorrected) = (Arc::clone(model), Arc::new(point.clone()));
            let found = self.survey(
                executor,
                "fitting the troposphere",
                &stacks,
                windows(),
                move |stacks, status| stacks.fit_stratification(&own, &uncorrected, simd, status),
            );
            stratification = found?.pop().map(Arc::new);
            stacks = self.stacks(input, stratification.as_ref());
            let left_out = (0..point.phases.len()).filter(|&pair| point.phases[pair].is_nan());
            point.phases = match model.given_reference(&stacks)? {
                Some(given) => given.phases,
                None => {
                    model
                        .reference_at(
                            &stacks,
                            point.pixel,
                            &Vec::from_iter(left_out),
                            "the reference",
                        )?
                        .phases
                }
            };
        }
        let (point, mut inversion) = (Arc::new(point), Arc::new(model.inversion.clone()));
        if model.options.deramp {
            let (model, point, flat) =
                (Arc::clone(model), Arc::clone(&point), Arc::clone(&inversion));
            let found = self.survey(
                executor,
                "fitting ramps",
                &stacks,
                windows(),
                move |stacks, status| {
                    stacks.refer_pairs(&point, &flat, status).fit_ramps(
                        &model,
                        point.pixel,
                        simd,
                        status,
                    )
                },
            );
            Arc::make_mut(&mut inversion).ramps = found?.concat();
        }
        let pixel = Rect::pixel(point.pixel.0, point.pixel.1);
        let around = pixel.grow(model.filters.halo()).clip(model.stack.size);
        let (tile, (masks, _)) = refer(stacks.read(around)?, &point, &inversion)?;
        let mut series = tile.invert(&inversion, simd)?;
        masks.apply(&mut series, model.least_coherence);
        let motion = Motion::new(&series, model.layout(), Default::default(), |_| false);
        let core = pixel.relative_to(&around);
        let levels =
            model.filters.at_reference(simd, motion, core, masks.is_point((core.top, core.left)));
        Ok(Referencing { point, inversion, levels, stratification })
    }

    /// Returns the pairs of `input`, with all their corrections.
    fn stacks(
        &self,
        input: &InversionInput,
        stratification: Option<&Arc<Stratification>>,
    ) -> Source<PairStack> {
        match stratification.zip(self.model.stack.wavelength) {
            Some((fit, wavelength)) => {
                input.without_stratification(fit, wavelength).stacks(self.model.pairs())
            }
            None => input.stacks(self.model.pairs()),
        }
    }

    /// Reads the samples by which the pairs of `input` are judged. [`run`](Self::run) gives them at no cost.
    ///
    /// # Errors
    ///
    /// Fails if a source does.
    pub fn sample_pairs(
        &self,
        executor: &mut impl Executor,
        input: &InversionInput,
    ) -> Result<PairSamples> {
        self.complete_samples(executor, &self.stacks(input, None), Vec::new())
    }

    /// Reads the windows that have pixels of the samples beside those that are `known`.
    fn complete_samples(
        &self,
        executor: &mut impl Executor,
        stacks: &Source<PairStack>,
        known: Vec<PixelPairs>,
    ) -> Result<PairSamples> {
        let (lattice, pixels) =
            (self.model.sample_lattice(), BTreeSet::from_iter(known.iter().map(|it| it.pixel)));
        let is_wanted = |window: &Rect| lattice.pixels(*window).any(|it| !pixels.contains(&it));
        let windows = self.windows.rects().filter(is_wanted).collect();
        let rest =
            self.survey(executor, "sampling pairs", stacks, windows, move |stacks, status| {
                stacks.sample_pairs(lattice, status)
            })?;
        Ok(known.into_iter().chain(rest).collect())
    }

    /// Inverts the blocks that `sink` still wants, and writes the layers of [`MotionTile`](crate::MotionTile)
    /// and [`QualityTile`](crate::QualityTile). Returns the samples of all pairs, from the other blocks too.
    ///
    /// # Errors
    ///
    /// Fails if a source or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        input: &InversionInput,
        referencing: &Referencing,
        sink: Arc<dyn Sink>,
    ) -> Result<PairSamples> {
        let (model, simd, halo) = (Arc::clone(&self.model), self.simd, self.model.filters.halo());
        let Referencing { point, inversion, levels, stratification } = referencing.clone();
        let (stacks, sight) =
            (self.stacks(input, stratification.as_ref()), input.line_of_sight.clone());
        let (lattice, source) = (model.sample_lattice(), stacks.clone());
        let (sender, sampled) = mpsc::channel();
        let (all, spare) = (self.windows.clone(), self.spare);
        let mut workload =
            Workload::of(&sink.blocks(), sink.wanted()).no_wider_than(self.region_cols);
        workload.by_rows = all.shape().cols == 1;
        let open = move || (SharedReader::new(&stacks), sight.as_ref().map(SharedReader::new));
        executor.dataflow_by_regions(
            "inverting",
            self.cache,
            &workload,
            open,
            move |scope, region, (stacks, sight), status| {
                let windows = all.clone().around(region, halo);
                let blocks = sink.blocks().within(region).placed_like(&windows);
                let window = lookahead(&windows, &blocks, halo, spare).window();
                let (mut stacks, mut sight) =
                    (stacks.lend(), sight.as_ref().map(SharedReader::lend));
                let read = move |rect| {
                    let sight = sight.as_mut().map(|read| read(rect)).transpose()?;
                    let (line_of_sight, geometry) = sight.unwrap_or_default();
                    Ok((Some(PairStack { line_of_sight, ..stacks(rect)? }), Some(geometry)))
                };
                let flow = Flow::new(&windows, status);
                let (stacks, geometry) =
                    read_tiles(scope, &windows, &flow, status, read).fork(|both| both);
                let (referred, samples) =
                    stacks.refer_and_sample_pairs(&point, &inversion, lattice, status);
                // The windows of a halo are another region's to sample.
                let sender = sender.clone();
                samples
                    .filter(move |it| region.contains(it.pixel.0, it.pixel.1))
                    .map(move |it| sender.send(it).is_ok());
                let (motion, quality) = referred
                    .invert_network(&inversion, simd, status)
                    .filter_series(&model, &levels, &blocks, simd, status);
                let layers =
                    geometry.concat(motion.map(Layers::from)).concat(quality.map(Layers::from));
                discard::<_, ()>(sink.write(layers, &blocks, status).report(
                    &flow,
                    &window,
                    sink.layer_count(),
                ))
            },
        )?;
        let known =
            executor.gather(Vec::from_iter(sampled.try_iter()))?.into_iter().flatten().collect();
        self.complete_samples(executor, &source, known)
    }

    /// Searches a sample of the image, and all of it only if no pixel of that is good in every pair.
    fn choose_reference(
        &self,
        executor: &mut impl Executor,
        stacks: &Source<PairStack>,
    ) -> Result<ReferenceChoice> {
        let grid = Grid::new(self.model.stack.size, REFERENCE_WINDOW);
        let spread = |count: usize| {
            (0..count.min(SAMPLED)).map(move |at| (2 * at + 1) * count / (2 * count.min(SAMPLED)))
        };
        let Shape { rows, cols } = grid.shape();
        let sample = Vec::from_iter(
            spread(rows).flat_map(|row| spread(cols).map(move |col| row * cols + col)),
        );
        // A narrow window at the image's edge would see little of the ground around, and so look flat.
        let widened = |id| {
            let Rect { bottom, right, .. } = grid.rect(id);
            let top = bottom.saturating_sub(REFERENCE_WINDOW.rows);
            Rect { top, left: right.saturating_sub(REFERENCE_WINDOW.cols), bottom, right }
        };
        let mut best = None;
        for (ids, most) in [(sample, usize::MAX), (grid.ids().collect(), 1)] {
            let (model, is_all) = (Arc::clone(&self.model), ids.len() == grid.ids().len());
            let windows = ids.into_iter().map(widened).collect();
            let found = self.survey(
                executor,
                "choosing a reference",
                stacks,
                windows,
                move |stacks, status| stacks.choose_reference(&model, most, status),
            );
            best = found?.pop();
            if is_all || best.as_ref().is_some_and(|best| best.is_complete) {
                break;
            }
        }
        best.ok_or_else(|| {
            Error::failed(format!(
                "no pixel can be the reference: none of the {} has data that unwrapping trusts in half of the pairs, and a temporal coherence of at least {}",
                self.model.stack.size, self.model.least_coherence
            ))
        })
    }

    fn survey<R: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        stacks: &Source<PairStack>,
        windows: Vec<Rect>,
        operator: impl for<'scope> Fn(
            StreamVec<'scope, u64, PairStack>,
            &Status,
        ) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<Vec<R>> {
        let stacks = stacks.clone();
        self.surveys.run(executor, stage, windows, move |windows, status| {
            operator(windows.work("Read", status, stacks.reader()), status)
        })
    }
}

fn lookahead<'a>(
    windows: &'a Grid,
    blocks: &'a Grid,
    halo: Shape,
    spare: usize,
) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
    // The rest of a tall window's blocks come after a whole row of others, and must not hold the next up.
    let thin = Grid::new(windows.size(), Shape::new(blocks.tile().rows, windows.tile().cols));
    Lookahead::new(windows, blocks, slack(blocks, &thin, spare), move |rect| rect.grow(halo))
}

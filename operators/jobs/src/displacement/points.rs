//! The stage that solves the network of points, over all dates and pairs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use swathflow_insar::{
    Acquisitions, BlockStack, GapPairs, InstructionSet, PointNetwork, PointsTile, SolvePoints,
};
use swathflow_kernels::points::{BLOCK, PointBlockSummary, block_bytes};
use swathflow_raster::output::{Block, Destination, Encoder, Layer, Rasters};
use swathflow_raster::source::{PairReader, Plane, RealRaster, UnwrappedPairs, read_tiles};
use swathflow_raster::vsi;
use swathflow_tiles::{Context, Flow, FlowControl, Grid, Rect, Result, Shape, Tile, Window, Work};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::budget::{Footprint, first_that_fits};
use crate::estimates::gather_records;
use crate::invert::{Model, PointFiles};
use crate::memberships::MembershipFile;
use crate::neighbourhoods::TEMPORAL_COHERENCE;
use crate::step::manifest;
use crate::{Contents, Job, Options, Output, Resources, Step};

pub const CLASSES: &str = "scatterer_class.tif";

/// The longer pairs that the points' own bad dates call for.
const GAP_PAIRS: &str = "gap-pairs.json";

/// What the votes and joins of one block take in one pair, while all blocks' are held.
const VOTE_BYTES: usize = 200;

/// The files of one date.
pub struct DateFiles {
    pub linked: PathBuf,
    pub groups: MembershipFile,
    /// That of its ministack, within the groups.
    pub temporal_coherence: PathBuf,
}

pub struct PointsJob<'a> {
    pub model: &'a Model,
    pub dates: Arc<[DateFiles]>,
    pub pairs: Arc<UnwrappedPairs>,
    /// Those of linking.
    pub dispersion: PathBuf,
    pub classes: PathBuf,
    pub output: PathBuf,
}

/// Returns how many more blocks can be in work than the first that is unfinished.
pub fn split(
    size: Shape,
    dates: usize,
    pairs: usize,
    resources: &Resources,
) -> Result<(usize, Footprint)> {
    let (blocks, (solving, held)) =
        (Grid::new(size, BLOCK).shape(), block_bytes(size, dates, pairs));
    let waiting = (blocks.cols + 2).min(blocks.area()) * PointBlockSummary::bytes(dates, pairs)
        + blocks.area() * pairs * VOTE_BYTES;
    let spares = [2 * resources.peers()].into_iter().chain((0..resources.peers()).rev());
    let splits = spares.map(|spare| {
        let admitted = (spare + 1).min(blocks.area());
        let fixed = admitted.min(resources.workers) * solving + admitted * held + waiting;
        let cache = (8 + 4 * resources.workers) << 20;
        (spare, Footprint { fixed, cache, ..Footprint::default() })
    });
    first_that_fits(splits, resources, &format!("the points of {dates} dates and {pairs} pairs"))
}

impl PointsJob<'_> {
    /// The layers are the pairs, and then the roles, the temporal coherence and the classes.
    fn rasters(&self) -> Result<Rasters> {
        let of_pair = |name: String| {
            Layer::new::<u32>(PointFiles::name(&name), "region and phase of each point")
        };
        let of_pixels = [
            Layer::new::<u8>(PointFiles::ROLES, "1: from the pairs; 2: from the network; 3: noise"),
            Layer::new::<f32>(TEMPORAL_COHERENCE, "temporal coherence, from 0 to 1"),
            Plane::open(&self.classes)?.as_layer(CLASSES),
        ];
        let layers = self.model.pair_names().map(of_pair).chain(of_pixels).collect();
        Ok(Rasters { block: BLOCK, layers, ..self.model.rasters() })
    }
}

impl Job for PointsJob<'_> {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (model, rasters, dates) = (self.model, self.rasters()?, Arc::clone(&self.dates));
        let (spare, footprint) = split(model.size, dates.len(), model.pairs().len(), resources)?;
        let on = Arc::new(PointNetwork {
            size: model.size,
            acquisitions: Acquisitions::new(
                model.inversion.network.years(),
                model.baselines.as_deref(),
            ),
            pairs: model.pairs().to_vec(),
            simd: resources.simd,
        });
        let of_dates =
            dates.iter().flat_map(|date| date.groups.files().iter().chain([&date.linked]));
        let inputs =
            [self.pairs.inputs(), of_dates.cloned().collect(), vec![self.dispersion.clone()]]
                .concat();
        let dispersion = RealRaster::open(&self.dispersion, "an amplitude dispersion")?;
        let (classes, pairs) =
            (RealRaster::open(&self.classes, "classes")?, Arc::clone(&self.pairs));
        let readers =
            (resources.workers, resources.memory.saturating_sub(footprint.total(resources)) / 2);
        Ok(Step {
            manifest: manifest(
                "points",
                &json!({ "baselines": model.baselines }),
                options,
                &inputs,
            ),
            tiles: on.blocks(),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Annotated(
                    rasters,
                    [PointFiles::JOINS, GAP_PAIRS].map(str::to_owned).into(),
                ),
            }],
            memory: footprint.total(resources),
            resumable: false,
            facts: Default::default(),
            warnings: Vec::new(),
            work: Box::new(move |run| {
                let (sink, size, gap_pairs) =
                    (run.open(0, &on.blocks())?, on.size, GapPairs::new(dates.len()));
                let window = Window::new(&sink.blocks, &sink.blocks, spare, |rect| rect);
                let finished =
                    run.dataflow("joining points", footprint.cache, move |scope, status| {
                        let (flow, simd) = (Flow::new(&sink.blocks, status), on.simd);
                        let (dates, dispersion) = (Arc::clone(&dates), dispersion.clone());
                        let mut reader = PairReader::new(&pairs, readers.0, readers.1);
                        let (tiles, joins) =
                            read_tiles(scope, &sink.blocks, &flow, status, move |rect| {
                                read_stack(simd, &dates, &dispersion, rect)
                            })
                            .solve_points(
                                &on,
                                status,
                                move |rect, take| {
                                    reader.read(rect, |_, pair| {
                                        pair.components.inspect(|all| {
                                            take(pair.phase.view(), all.plane_view(0))
                                        });
                                    })
                                },
                            );
                        let (rasters, classes, mut encoder) =
                            (Arc::clone(&sink.rasters), classes.clone(), Encoder::default());
                        let totals = status.clone();
                        let blocks = tiles.work("Encode", status, move |tile: PointsTile| {
                            let used = tile.gap_uses.iter().enumerate().filter(|it| *it.1 > 0);
                            used.for_each(|(pair, &uses)| totals.count(&uses_of(pair), uses));
                            encode(&mut encoder, &rasters, &tile, &classes)
                        });
                        let stored = sink.store(blocks.flat_map(|blocks| blocks), status).report(
                            &flow,
                            &window,
                            sink.layers(),
                        );
                        joins.concat(stored.flat_map(|_| None))
                    })?;
                let uses = (0..gap_pairs.candidates().len())
                    .map(|pair| finished.totals.get(&uses_of(pair)).copied().unwrap_or(0));
                run.attach_text(
                    GAP_PAIRS,
                    &json!(gap_pairs.choose(&Vec::from_iter(uses), size)).to_string(),
                )?;
                let joins = gather_records(run, finished.records)?;
                run.attach(PointFiles::JOINS, |path| {
                    let bytes = bincode::serialize(&joins).expect("joins are plain data");
                    std::fs::write(path, bytes)
                        .context(|| format!("cannot write {}", PointFiles::JOINS))
                })
            }),
        })
    }
}

fn uses_of(gap_pair: usize) -> String {
    format!("points that need gap pair {gap_pair}")
}

/// Returns the longer pairs that the points of the finished stage in `folder` call for.
pub fn wanted_pairs(folder: &Path) -> Result<Vec<(usize, usize)>> {
    let path = folder.join(GAP_PAIRS);
    serde_json::from_slice(&vsi::read(&path, u64::MAX)?)
        .context(|| format!("{} is damaged; delete its folder", path.display()))
}

fn read_stack(
    simd: InstructionSet,
    dates: &[DateFiles],
    dispersion: &RealRaster,
    rect: Rect,
) -> Result<BlockStack> {
    let mut stack = BlockStack::new(simd, rect, dates.len(), dispersion.reader()?.read(rect)?);
    for ministack in dates.chunk_by(|one, other| one.temporal_coherence == other.temporal_coherence)
    {
        let coherence = read_real(&ministack[0].temporal_coherence, rect)?;
        for date in ministack {
            let linked = Plane::open(&date.linked)?.read_complex(rect)?;
            stack.push(linked.view(), date.groups.read(rect)?.view(), coherence.view());
        }
    }
    Ok(stack)
}

fn read_real(path: &Path, rect: Rect) -> Result<ndarray::Array2<f32>> {
    RealRaster::open(path, "a temporal coherence")?.reader()?.read(rect)
}

fn encode(
    encoder: &mut Encoder,
    rasters: &Rasters,
    tile: &PointsTile,
    classes: &RealRaster,
) -> Result<Vec<Block>> {
    let (pairs, rect, mut blocks) = (rasters.layers.len() - 3, tile.rect, Vec::new());
    for pair in 0..pairs {
        let points = Tile::new(rect, tile.pair(pair).view().map(|point| point.0));
        blocks.extend(encoder.encode(rasters, 0, pair, &points)?);
    }
    let classes = tile.layers.classes(&classes.reader()?.read(rect)?.mapv(|class| class as u8));
    blocks.extend(encoder.encode(
        rasters,
        0,
        pairs,
        &Tile::from_plane(rect, tile.layers.roles.clone()),
    )?);
    blocks.extend(encoder.encode(
        rasters,
        0,
        pairs + 1,
        &Tile::from_plane(rect, tile.layers.temporal_coherence.clone()),
    )?);
    blocks.extend(encoder.encode(rasters, 0, pairs + 2, &Tile::from_plane(rect, classes))?);
    Ok(blocks)
}

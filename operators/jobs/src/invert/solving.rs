//! The inversion's split, and the passes that make it up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use swathflow_formats::tags::{REFERENCE_LONLAT, REFERENCE_PIXEL};
use swathflow_insar::{Inversion, InvertNetwork};
use swathflow_kernels::series::Motion;
use swathflow_raster::output::{Layer, Rasters};
use swathflow_raster::source::{Extent, RealRaster, UnwrappedPairs, read_tiles};
use swathflow_tiles::{Context, Error, Flow, FlowControl, Grid, Rect, Result, Shape};

use super::layers::{AtReference, encode};
use super::ties::{Reader, Ties};
use super::{Coverage, Model, NETWORK, PointFiles, REPORT, mapping, reference, report, surveys};
use crate::budget::{Footprint, cache_for, first_that_fits, slack};
use crate::estimates::Estimates;
use crate::geocode::Geocoding;
use crate::sink::discard;
use crate::{Output, Resources, Run};
use swathflow_tiles::Lookahead;

const READ_WINDOW: Shape = Shape::new(128, 256);

#[derive(Clone)]
pub struct Inputs {
    pub pairs: Arc<UnwrappedPairs>,
    /// The temporal coherence of linking.
    pub quality: Option<RealRaster>,
    /// From `displacement`.
    pub points: Option<Arc<PointFiles>>,
}

pub struct Solving {
    /// What is read and solved at once.
    pub windows: Grid,
    pub(super) model: Arc<Model>,
    pub resources: Resources,
    pub(super) surveying: Estimates,
    /// How many more windows are in work than the first that is unfinished.
    spare: usize,
    footprint: Footprint,
    geocoding: Option<Geocoding>,
}

impl Solving {
    /// For pairs that are stored like `extent`.
    pub fn plan(
        model: &Arc<Model>,
        extent: Extent,
        has_coherence: bool,
        resources: &Resources,
    ) -> Result<Self> {
        let (pairs, rasters, halo) = (model.pairs().len(), model.rasters(), model.halo());
        let pair_bytes = pairs
            * (4 + 4 * usize::from(has_coherence)
                + usize::from(model.options.bridge || model.slips.is_some()))
            + 64
            + model.ground.bytes().0;
        let result_bytes = rasters.bytes_per_pixel();
        let (peers, gathered) = (resources.peers(), surveys::gathered_bytes(model));
        let splits =
            [(1, peers), (1, peers - 1), (2, peers - 1), (4, peers - 1), (4, 0), (16, 0), (64, 0)]
                .map(|(parts, spare)| {
                    let windows = extent.windows(READ_WINDOW, parts);
                    let area = windows.tile().within(model.size).area();
                    let held = lookahead(&windows, &rasters.blocks(), halo, spare).pixels_held()
                        + 2 * halo.rows * model.size.cols;
                    let padded = Rect::at(halo.rows, halo.cols, rasters.block).grow(halo).area();
                    let footprint = Footprint {
                        in_flight: held * result_bytes * 3 / 2
                            + (spare + 1).min(windows.ids().len()) * area * pair_bytes,
                        working: model.inversion.workspace_bytes()
                            + (usize::from(halo.area() > 0)
                                + 3 * usize::from(model.atmosphere.is_some()))
                                * padded
                                * result_bytes
                            + pairs * 2000
                            + model.ground.bytes().1,
                        cache: cache_for(&extent, &windows, 8, resources),
                        fixed: gathered + swathflow_report::Report::BYTES,
                    };
                    ((windows, spare), footprint)
                });
        let work = format!("{} columns of {pairs} pairs", model.size.cols);
        let ((windows, spare), footprint) = first_that_fits(splits, resources, &work)?;
        let surveyed = (windows.tile().within(model.size).area() * pair_bytes)
            .max(reference::WINDOW.within(model.size).area() * pairs * 4);
        let left = Resources { memory: resources.memory.saturating_sub(gathered), ..*resources };
        let surveying = Estimates::sharing(
            usize::MAX,
            surveyed + pairs * 2000 + model.ground.bytes().1,
            footprint.cache / resources.workers,
            &left,
            &work,
        )
        .map_err(|error| match error.kind() {
            swathflow_tiles::ErrorKind::OverBudget { work, needed } => {
                Error::over_budget(work, needed + gathered)
            }
            _ => error,
        })?;
        Ok(Self {
            windows,
            model: Arc::clone(model),
            resources: *resources,
            surveying,
            spare,
            footprint,
            geocoding: None,
        })
    }

    /// Plans again for a `model` that differs only in its pairs, which have no coherence.
    pub fn for_model(self, model: &Arc<Model>, extent: Extent) -> Result<Self> {
        Ok(Self { geocoding: self.geocoding, ..Self::plan(model, extent, false, &self.resources)? })
    }

    /// Adds the layers' map, if there is to be one, to the result `rasters` in `folder`. It has `more` layers too.
    pub fn plan_map(
        &mut self,
        folder: &Path,
        rasters: &Rasters,
        more: Vec<Layer>,
    ) -> Result<Option<Output>> {
        let (geocoding, output) =
            mapping::plan(&self.model, folder, rasters, more, &self.resources)?.unzip();
        self.geocoding = geocoding;
        Ok(output)
    }

    pub fn facts(&self) -> BTreeMap<String, Value> {
        self.model
            .facts()
            .into_iter()
            .chain(self.geocoding.iter().flat_map(Geocoding::facts))
            .collect()
    }

    /// Half of what the plan leaves of the budget keeps files open, which saves time.
    pub(super) fn readers(&self) -> (usize, usize) {
        (self.resources.workers, self.resources.memory.saturating_sub(self.memory()) / 2)
    }

    pub fn memory(&self) -> usize {
        let passes = [self.footprint, self.surveying.footprint].map(|it| it.total(&self.resources));
        passes
            .into_iter()
            .chain(self.geocoding.as_ref().map(|it| it.memory(&self.resources)))
            .fold(0, usize::max)
    }

    /// The report shows `more` layers too, each with its name.
    pub fn run(self, run: &mut Run, inputs: Inputs, more: &[(&str, PathBuf)]) -> Result<()> {
        let model = Arc::clone(&self.model);
        if self.geocoding.is_some() {
            run.check_shared(0)?;
        }
        let mut ties = match Ties::given(&inputs, &model)? {
            Some(given) => given,
            None => {
                let choice = self.find_reference(run, &inputs)?;
                Ties::at(&inputs, &model, choice.pixel, &choice.missing_pairs, "the reference")?
            }
        };
        model.ground.geometry.source().into_iter().for_each(|source| run.fact("geometry", source));
        let pixel = ties.pixel;
        run.tag(REFERENCE_PIXEL, format!("{},{}", pixel.0, pixel.1));
        run.fact("reference_pixel", vec![pixel.0, pixel.1]);
        if let Some(place) = model.ground.geometry.place_of(pixel)? {
            run.tag(REFERENCE_LONLAT, place);
            run.fact("reference_lonlat", place.to_string());
        }
        ties.warning(&model).into_iter().for_each(|warning| run.warn(warning));
        if model.options.bridge {
            ties.bridges = self.find_bridges(run, &inputs, &ties)?;
        }
        let ties = Arc::new(ties);
        let ramps =
            if model.options.deramp { self.find_ramps(run, &inputs, &ties)? } else { Vec::new() };
        let inversion = Arc::new(Inversion { ramps, ..model.inversion.clone() });
        let at_reference = self.around_reference(&inputs, &ties, &inversion)?;

        let sink = run.open(0, &self.windows)?;
        let windows = self
            .windows
            .clone()
            .from_row(sink.blocks.extent().top.saturating_sub(model.halo().rows));
        let (window, Resources { simd, .. }) =
            (lookahead(&windows, &sink.blocks, model.halo(), self.spare).window(), self.resources);
        let readers = self.readers();
        run.dataflow("inverting", self.footprint.cache, move |scope, status| {
            let (flow, mut reader, ties) = (
                Flow::new(&windows, status),
                Reader::new(&inputs, &model, readers),
                Arc::clone(&ties),
            );
            let ground = Arc::clone(&model.ground);
            let read = move |rect| {
                let reader = reader.as_mut().map_err(|error| Error::clone(error))?;
                let (tile, marks) = reader.tied(&ties, rect)?;
                Ok((tile, (marks, ground.sight(&mut reader.geometry, rect)?)))
            };
            let solved = read_tiles(scope, &windows, &flow, status, read)
                .invert_network(&inversion, simd, status);
            let blocks = encode(solved, &model, at_reference.clone(), simd, &sink, status);
            discard(sink.store(blocks, status).report(&flow, &window, sink.layers()))
        })?;

        let coverage = Coverage::count(run, &self.model)?;
        coverage.report(run, &self.model);
        mapping::run(self.geocoding.as_ref(), run, pixel, more)?;
        run.attach_text(
            NETWORK,
            &String::from_iter(self.model.pair_names().map(|name| name + "\n")),
        )?;
        run.attach(REPORT, |path| {
            std::fs::write(
                path,
                report::page(run, &self.model, &coverage, pixel, more, self.geocoding.as_ref())?,
            )
            .context(|| format!("cannot write {REPORT}"))
        })
    }

    fn around_reference(
        &self,
        inputs: &Inputs,
        ties: &Arc<Ties>,
        inversion: &Inversion,
    ) -> Result<AtReference> {
        let (model, pixel) = (&self.model, Rect::pixel(ties.pixel.0, ties.pixel.1));
        let around = pixel.grow(model.halo()).clip(model.size);
        let (tile, marks) = Reader::new(inputs, model, Reader::BRIEF)?.tied(ties, around)?;
        let series = model.masked(tile.invert(inversion, self.resources.simd)?, &marks);
        let motion = Motion::new(&series, model.layout(), [None, None], |_| false);
        let core = pixel.relative_to(&around);
        Ok(model.at_reference(
            self.resources.simd,
            motion,
            core,
            marks.is_point((core.top, core.left)),
        ))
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

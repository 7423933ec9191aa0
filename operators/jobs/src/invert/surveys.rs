//! The passes before the inversion, which find what all pixels share: the reference, bridges and ramps.

use std::collections::BTreeMap;
use std::sync::Arc;

use ndarray::{Array2, Array3, Axis, s};
use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_insar::PairsTile;
use swathflow_kernels::series::PlanarRamp;
use swathflow_kernels::unwrap::{ComponentSample, bridge};
use swathflow_tiles::{Error, Grid, Rect, Result, Shape, Tile, Work, bail};

use super::reference::Choice;
use super::ties::{Marks, Reader, Ties};
use super::{Inputs, Model, Solving, reference};
use crate::Run;

/// Bridges and ramps are found on a grid of at most this many cells a side.
const CELLS: usize = 64;

fn cell_edge(size: Shape) -> usize {
    size.rows.max(size.cols).div_ceil(CELLS)
}

/// The memory of what the surveys gather.
pub fn gathered_bytes(model: &Model) -> usize {
    let cells = Rect::whole(model.size).cells(cell_edge(model.size)).area();
    let each = usize::from(model.options.bridge) * model.pairs().len() * 160
        + usize::from(model.options.deramp) * model.dates.len() * 32;
    cells * each + model.pairs().len() * 16_000
}

impl Solving {
    /// What `look` finds in each of `rects`, in order, on every process.
    fn survey<R: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        run: &mut Run,
        stage: &'static str,
        (inputs, rects): (&Inputs, Vec<Rect>),
        look: impl Fn(&mut Reader, Rect) -> Result<R> + Clone + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let (resources, inputs, rects) = (self.resources, inputs.clone(), Arc::new(rects));
        let (readers, model) = (self.readers(), Arc::clone(&self.model));
        self.surveying.with_count(rects.len()).run(run, stage, resources, move |places, status| {
            let (mut reader, rects, look) =
                (Reader::new(&inputs, &model, readers), Arc::clone(&rects), look.clone());
            places.work("Survey", status, move |at| {
                Ok((at, look(reader.as_mut().map_err(|error| Error::clone(error))?, rects[at])?))
            })
        })
    }

    fn all_windows(&self) -> Vec<Rect> {
        self.windows.rects().collect()
    }

    /// Searches a sample of the image, and all of it only if no pixel of that is good in every pair.
    pub(super) fn find_reference(&self, run: &mut Run, inputs: &Inputs) -> Result<Choice> {
        let grid = Grid::new(self.model.size, reference::WINDOW);
        let mut best = None;
        for (ids, most) in [(reference::sample(&grid), usize::MAX), (grid.ids().collect(), 1)] {
            let (model, rects) =
                (Arc::clone(&self.model), Vec::from_iter(ids.into_iter().map(|id| grid.rect(id))));
            let is_all = rects.len() == grid.ids().len();
            let found =
                self.survey(run, "choosing a reference", (inputs, rects), move |reader, rect| {
                    reference::search(reader, &model, rect, most)
                })?;
            best = reference::choose(found, inputs.pairs.files[0].components.is_some());
            if is_all || best.as_ref().is_some_and(|best| best.is_complete) {
                break;
            }
        }
        match best {
            Some(best) => Ok(best),
            None => bail!(
                "no pixel can be the reference: none of the {} has data that unwrapping trusts in half of the pairs, and a temporal coherence of at least {}",
                self.model.size,
                self.model.least_coherence
            ),
        }
    }

    pub(super) fn find_bridges(
        &self,
        run: &mut Run,
        inputs: &Inputs,
        ties: &Ties,
    ) -> Result<Vec<BTreeMap<u32, i32>>> {
        let (edge, least) = (cell_edge(self.model.size), self.model.least_coherence);
        let cells = Rect::whole(self.model.size).cells(edge);
        // The first good pixel of each component in each cell, for each pair.
        let found =
            self.survey(run, "bridging", (inputs, self.all_windows()), move |reader, rect| {
                let (quality, mut pairs) = (reader.quality(rect)?, Vec::new());
                reader.read(rect, |_, window| {
                    let (mut posts, mut last) = (BTreeMap::new(), None);
                    for (at, &component) in window
                        .components
                        .iter()
                        .flat_map(|labels| labels.plane_view(0).into_iter())
                        .enumerate()
                    {
                        let own = (at / rect.shape().cols, at % rect.shape().cols);
                        let (pixel, phase) =
                            ((rect.top + own.0, rect.left + own.1), window.phase[own]);
                        let key =
                            (cells.index_of(pixel.0 / edge, pixel.1 / edge) as u32, component);
                        let is_good = component > 0
                            && !phase.is_nan()
                            && quality.as_ref().is_none_or(|quality| quality[own] >= least);
                        if is_good && last.replace(key) != Some(key) {
                            posts.entry(key).or_insert((pixel.0 as u32, pixel.1 as u32, phase));
                        }
                    }
                    pairs.push(Vec::from_iter(posts));
                })?;
                Ok(pairs)
            })?;
        let bridges = |(pair, &home): (usize, &u32)| {
            let mut posts = Vec::from_iter(found.iter().flat_map(|pairs| &pairs[pair]));
            posts.sort_by_key(|&&(key, (row, col, _))| (key, row, col));
            posts.dedup_by_key(|(key, _)| *key);
            let posts = posts.into_iter().map(|&((cell, component), (.., phase))| {
                ComponentSample { cell, component, phase }
            });
            bridge(&Vec::from_iter(posts), cells.shape(), home)
        };
        Ok(ties.components.iter().enumerate().map(bridges).collect())
    }

    /// From the time series of one pixel in each cell.
    pub(super) fn find_ramps(
        &self,
        run: &mut Run,
        inputs: &Inputs,
        ties: &Arc<Ties>,
    ) -> Result<Vec<PlanarRamp>> {
        let (model, edge, own_ties, simd) = (
            Arc::clone(&self.model),
            cell_edge(self.model.size),
            Arc::clone(ties),
            self.resources.simd,
        );
        let found = self.survey(
            run,
            "fitting ramps",
            (inputs, self.all_windows()),
            move |reader, rect| {
                let (tile, marks) = reader.tied(&own_ties, rect)?;
                let places = Vec::from_iter(
                    rect.positions().filter(|(row, col)| row % edge == 0 && col % edge == 0),
                );
                let own = |at: usize| (places[at].0 - rect.top, places[at].1 - rect.left);
                let line = |all: &Tile<f32>| {
                    Tile::whole(Array3::from_shape_fn(
                        (all.planes(), 1, places.len()),
                        |(pair, _, at)| all.view()[(pair, own(at).0, own(at).1)],
                    ))
                };
                let marks = Marks {
                    connection: Array2::from_shape_fn((1, places.len()), |(_, at)| {
                        marks.connection[own(at)]
                    }),
                    has_pairs: Array2::from_shape_fn((1, places.len()), |(_, at)| {
                        marks.has_pairs[own(at)]
                    }),
                    roles: marks.roles.map(|all| {
                        Array2::from_shape_fn((1, places.len()), |(_, at)| all[own(at)])
                    }),
                    quality: marks.quality.map(|all| {
                        Array2::from_shape_fn((1, places.len()), |(_, at)| all[own(at)])
                    }),
                };
                let sampled = PairsTile {
                    phases: line(&tile.phases),
                    coherence: tile.coherence.as_ref().map(line),
                };
                let dates = model.masked(sampled.invert(&model.inversion, simd)?, &marks).dates;
                Ok(Vec::from_iter(
                    places
                        .iter()
                        .zip(dates.axis_iter(Axis(2)))
                        .map(|(&place, dates)| (place, dates.slice(s![.., 0]).to_vec())),
                ))
            },
        )?;
        let (places, series): (Vec<_>, Vec<_>) =
            BTreeMap::from_iter(found.into_iter().flatten()).into_iter().unzip();
        let fit = |date: usize| {
            PlanarRamp::fit(&places, series.iter().map(|dates| dates[date]), ties.pixel)
        };
        Ok((0..self.model.dates.len()).map(fit).collect())
    }
}

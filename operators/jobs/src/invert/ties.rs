//! Reads the pairs relative to the reference pixel, leaving out what unwrapping did not tie to it.

use std::collections::{BTreeMap, BTreeSet};
use std::f32::consts::TAU;
use std::sync::Arc;

use ndarray::{Array2, Array3, Axis, Zip};
use swathflow_insar::{Inversion, PairsTile, Role};
use swathflow_raster::source::{GeometryReader, PairReader, PairWindow, RealReader};
use swathflow_tiles::{Rect, Result, Shape, Tile, bail};

use super::ground::Ground;
use super::{Inputs, Model};

/// How a pixel is tied to the reference, in at least half of the pairs that it has.
#[derive(Clone, Copy, PartialEq)]
pub enum Connection {
    NoData,
    Tied,
    Untied,
    Bridged,
}

impl Connection {
    pub const LEGEND: &str = "1 tied, 2 not tied, 3 bridged";
}

/// The reference pixel's place in each pair.
#[derive(Clone)]
pub struct Ties {
    pub pixel: (usize, usize),
    phases: Vec<f32>,
    pub components: Vec<u32>,
    /// For each pair or for none: the cycles that bridge other components to the reference's.
    pub bridges: Vec<BTreeMap<u32, i32>>,
}

/// Tells whether the `pairs` that are not `left_out` make one network. No velocity spans two.
fn stays_connected(pairs: &[(usize, usize)], left_out: &[usize]) -> bool {
    let kept = pairs.iter().enumerate().filter(|(at, _)| left_out.binary_search(at).is_err());
    let mut apart = Vec::from_iter(kept.map(|(_, &(first, second))| [first, second]));
    let mut reached = BTreeSet::from_iter(apart.first().map(|dates| dates[0]));
    loop {
        let before = apart.len();
        apart.retain(|dates| {
            let is_reached = dates.iter().any(|date| reached.contains(date));
            reached.extend(dates.iter().filter(|_| is_reached));
            !is_reached
        });
        if apart.len() == before {
            return apart.is_empty();
        }
    }
}

impl Ties {
    /// Those of the reference that the user gave, if there is one: the mean over those of its pixels that are
    /// good in the most pairs, and tied to the nearest such.
    pub fn given(inputs: &Inputs, model: &Model) -> Result<Option<Self>> {
        let Some((pixels, named)) = &model.reference else { return Ok(None) };
        let (rect, mut reader) = (
            Rect::around(pixels.iter().copied()).expect("it has a pixel"),
            Reader::new(inputs, model, Reader::BRIEF)?,
        );
        let own = |&(row, col): &(usize, usize)| (row - rect.top, col - rect.left);
        let label = |window: &PairWindow, pixel: &_| {
            window.components.as_ref().map_or(1, |it| it.plane_view(0)[own(pixel)])
        };
        let (mut good, quality) = (pixels.clone(), reader.quality(rect)?);
        good.retain(|pixel| {
            quality.as_ref().is_none_or(|it| it[own(pixel)] >= model.least_coherence)
        });
        let mut lacking = vec![Vec::new(); good.len()];
        reader.read(rect, |pair, window| {
            for (pixel, lacking) in good.iter().zip(&mut lacking) {
                lacking.extend(
                    (window.phase[own(pixel)].is_nan() || label(&window, pixel) == 0)
                        .then_some(pair),
                );
            }
        })?;
        let can_spare = |pairs: &&Vec<usize>| match inputs.points {
            // `displacement` takes each pixel's bad dates out itself, so there the reference may have many.
            Some(_) => pairs.len() <= model.pairs().len() * 7 / 8,
            None => 2 * pairs.len() <= model.pairs().len() && stays_connected(model.pairs(), pairs),
        };
        let fewest = lacking.iter().min_by_key(|pairs| pairs.len()).filter(can_spare);
        let left_out = fewest.cloned().unwrap_or_default();
        let is_as_good = |pairs: &Vec<usize>| pairs.iter().all(|pair| left_out.contains(pair));
        let mut good = Vec::from_iter(
            good.into_iter().zip(&lacking).filter(|it| is_as_good(it.1)).map(|it| it.0),
        );
        let mut ties =
            Self::at(inputs, model, *good.first().unwrap_or(&pixels[0]), &left_out, named)?;
        if good.len() > 1 {
            reader.read(rect, |pair, window| {
                good.retain(|pixel| {
                    left_out.contains(&pair) || label(&window, pixel) == ties.components[pair]
                })
            })?;
            reader.read(rect, |pair, window| {
                let sum: f64 = good.iter().map(|it| f64::from(window.phase[own(it)])).sum();
                ties.phases[pair] = if left_out.contains(&pair) {
                    f32::NAN
                } else {
                    (sum / good.len() as f64) as f32
                };
            })?;
        }
        Ok(Some(ties))
    }

    /// Fails unless `pixel`, which is `named` so, is good in every pair but those `left_out`, which no pixel will use.
    pub fn at(
        inputs: &Inputs,
        model: &Model,
        pixel @ (row, col): (usize, usize),
        left_out: &[usize],
        named: &str,
    ) -> Result<Self> {
        let (rect, mut ties) = (
            Rect::pixel(row, col),
            Self { pixel, phases: Vec::new(), components: Vec::new(), bridges: Vec::new() },
        );
        let mut reader = Reader::new(inputs, model, Reader::BRIEF)?;
        reader.read(rect, |_, window| {
            ties.phases.push(window.phase[(0, 0)]);
            ties.components.push(window.components.map_or(1, |labels| labels.view()[(0, 0, 0)]));
        })?;
        left_out.iter().for_each(|&pair| ties.phases[pair] = f32::NAN);
        let is_hidden =
            model.ground.hidden(&mut reader.geometry, rect)?.is_some_and(|it| it[(0, 0)]);
        let advice = "choose another, or leave the choice to swathflow";
        for (pair, name) in
            model.pair_names().enumerate().filter(|(pair, _)| !left_out.contains(pair))
        {
            let fault = match (ties.phases[pair].is_nan(), ties.components[pair]) {
                (true, _) if is_hidden => {
                    "is on water, in layover or in shadow by the geometry, and so has no data"
                }
                (true, _) => "has no data",
                (_, 0) => "was not trusted by unwrapping",
                _ => continue,
            };
            bail!("{named} {fault} in the pair {name}; {advice}");
        }
        if let Some(low) = reader
            .quality(rect)?
            .map(|quality| quality[(0, 0)])
            .filter(|&quality| quality < model.least_coherence)
        {
            bail!(
                "{named} has a temporal coherence of {low:.2}, under --min-temporal-coherence; {advice}"
            );
        }
        Ok(ties)
    }

    /// Names the pairs that are left out, and the dates that have no other.
    pub fn warning(&self, model: &Model) -> Option<String> {
        let is_out = |pair: usize| self.phases[pair].is_nan();
        let out = Vec::from_iter(
            model
                .pair_names()
                .enumerate()
                .filter(|(pair, _)| is_out(*pair) && !model.is_gap_pair(*pair))
                .map(|(_, name)| name),
        );
        let has_pair = |date: &usize| {
            model
                .pairs()
                .iter()
                .enumerate()
                .any(|(pair, dates)| [dates.0, dates.1].contains(date) && !is_out(pair))
        };
        let lost = Vec::from_iter(
            (0..model.dates.len())
                .filter(|date| !has_pair(date))
                .map(|date| model.dates[date].to_string()),
        );
        let advice = if lost.is_empty() {
            String::new()
        } else {
            format!("; dates without any other are lost, so consider --exclude {}", lost.join(","))
        };
        Some(format!(
            "{} pair(s), such as {}, are empty or not trusted at the reference, and are left out{advice}",
            out.len(),
            out.first()?
        ))
    }
}

/// What goes with a tile of pairs.
pub struct Marks {
    pub connection: Array2<u8>,
    /// Whether any pair has data, connected to the reference or not.
    pub has_pairs: Array2<bool>,
    /// From linking.
    pub quality: Option<Array2<f32>>,
    /// From the network of points: each pixel's [`Role`].
    pub roles: Option<Array2<u8>>,
}

impl Marks {
    pub fn is_point(&self, pixel: (usize, usize)) -> bool {
        self.roles.as_ref().is_some_and(|roles| roles[pixel] == Role::Point as u8)
    }
}

pub struct Reader {
    pairs: PairReader,
    ground: Arc<Ground>,
    inversion: Inversion,
    pub geometry: GeometryReader,
    inputs: Inputs,
    quality: Option<RealReader>,
}

impl Reader {
    /// For a reader that reads once.
    pub const BRIEF: (usize, usize) = (1, 0);

    /// For one of `readers` in this process, which share `bytes` to keep files open with.
    pub fn new(inputs: &Inputs, model: &Model, (readers, bytes): (usize, usize)) -> Result<Self> {
        let quality = inputs.quality.as_ref().map(|quality| quality.reader()).transpose()?;
        Ok(Self {
            pairs: PairReader::new(&inputs.pairs, readers, bytes),
            inputs: inputs.clone(),
            ground: Arc::clone(&model.ground),
            inversion: model.inversion.clone(),
            geometry: model.ground.geometry.reader(),
            quality,
        })
    }

    /// Gives `each` pair's place and window in turn, less any delays and without what the radar cannot see.
    pub fn read(&mut self, rect: Rect, each: impl FnMut(usize, PairWindow)) -> Result<()> {
        self.read_with_roles(rect, each).map(drop)
    }

    /// Does as [`read`](Self::read), and returns each pixel's [`Role`] if there is a network of points.
    fn read_with_roles(
        &mut self,
        rect: Rect,
        mut each: impl FnMut(usize, PairWindow),
    ) -> Result<Option<Array2<u8>>> {
        let (hidden, delays) = (
            self.ground.hidden(&mut self.geometry, rect)?,
            self.ground.delays(&mut self.geometry, rect)?,
        );
        let (roles, mut amended) = (self.roles(rect, hidden.as_ref())?, Ok(()));
        self.pairs.read(rect, |pair, mut window| {
            if let Some((points, roles)) =
                self.inputs.points.as_ref().zip(roles.as_ref()).filter(|_| amended.is_ok())
            {
                amended = points.amend(pair, roles, &mut window);
            }
            let (first, second) = self.inputs.pairs.pairs[pair];
            if let Some((first, second)) = delays.get(first).zip(delays.get(second)) {
                Zip::from(&mut window.phase)
                    .and(first)
                    .and(second)
                    .for_each(|phase, first, second| *phase -= second - first);
            }
            if let Some(hidden) = &hidden {
                window.phase.zip_mut_with(hidden, |phase, &hidden| {
                    *phase = if hidden { f32::NAN } else { *phase }
                });
            }
            each(pair, window)
        })?;
        amended.map(|()| roles)
    }

    /// Reads each pixel's [`Role`], if there is a network of points. The `hidden` pixels have no data.
    fn roles(&self, rect: Rect, hidden: Option<&Array2<bool>>) -> Result<Option<Array2<u8>>> {
        let Some(points) = &self.inputs.points else { return Ok(None) };
        let mut roles = points.roles(rect)?;
        if let Some(hidden) = hidden {
            roles.zip_mut_with(hidden, |role, &hidden| {
                *role = if hidden { Role::NoData as u8 } else { *role }
            });
        }
        Ok(Some(roles))
    }

    /// 0 without data.
    pub fn quality(&self, rect: Rect) -> Result<Option<Array2<f32>>> {
        self.quality
            .as_ref()
            .map(|reader| reader.read_coherence(self.inputs.pairs.extent.in_file(rect)))
            .transpose()
    }

    pub fn tied(&mut self, ties: &Arc<Ties>, rect: Rect) -> Result<(PairsTile, Marks)> {
        let (Shape { rows, cols }, count) = (rect.shape(), ties.phases.len());
        let mut phases = Array3::zeros((count, rows, cols));
        let mut coherence = self.inputs.pairs.files[0]
            .coherence
            .is_some()
            .then(|| Array3::zeros((count, rows, cols)));
        let mut is_bridged = Array3::from_elem((ties.bridges.len(), rows, cols), false);
        // The network of points joins components pair by pair. `--bridge` asks for a guess in any case.
        let is_checked = self.inputs.points.is_some() && ties.bridges.is_empty();
        let mut is_apart = Array3::from_elem((count * usize::from(is_checked), rows, cols), false);
        let [mut known, mut tied, mut bridged] =
            [(); 3].map(|()| Array2::<u32>::zeros((rows, cols)));
        let roles = self.read_with_roles(rect, |pair, window| {
            let (mut phase, reference, home) =
                (phases.index_axis_mut(Axis(0), pair), ties.phases[pair], ties.components[pair]);
            if reference.is_nan() {
                return phase.fill(f32::NAN);
            }
            let labels = window
                .components
                .unwrap_or_else(|| Tile::from_plane(rect, Array2::ones((rows, cols))));
            let labels = labels.plane_view(0);
            Zip::from(&mut phase)
                .and(&window.phase)
                .and(labels)
                .and(&mut known)
                .and(&mut tied)
                .for_each(|phase, &own, &label, known, tied| {
                    *phase = if label == home { own - reference } else { f32::NAN };
                    (*known, *tied) =
                        (*known + u32::from(!own.is_nan()), *tied + u32::from(!phase.is_nan()));
                });
            if is_checked {
                let mut is_apart = is_apart.index_axis_mut(Axis(0), pair);
                is_apart.zip_mut_with(&labels, |is_apart, &label| {
                    *is_apart = (label != home) & (label > 0)
                });
            }
            if let Some(bridges) = ties.bridges.get(pair) {
                let flags = is_bridged.index_axis_mut(Axis(0), pair);
                Zip::from(&mut phase)
                    .and(&window.phase)
                    .and(labels)
                    .and(flags)
                    .and(&mut bridged)
                    .for_each(|phase, &own, label, flag, bridged| {
                        if *label != home
                            && !own.is_nan()
                            && let Some(&cycles) = bridges.get(label)
                        {
                            (*phase, *flag, *bridged) =
                                (own - reference + TAU * cycles as f32, true, *bridged + 1);
                        }
                    });
            }
            if let Some((all, own)) = coherence.as_mut().zip(window.coherence) {
                all.index_axis_mut(Axis(0), pair).assign(&own);
            }
        })?;
        self.inversion.drop_disconnected_intervals(is_apart.view(), phases.view_mut());
        let mut connection =
            Zip::from(&known).and(&tied).and(&bridged).map_collect(|&known, &tied, &bridged| {
                match known {
                    0 => Connection::NoData,
                    _ if 2 * tied >= known => Connection::Tied,
                    _ if 2 * (tied + bridged) >= known => Connection::Bridged,
                    _ => Connection::Untied,
                }
            });
        // Noise has no pair, though it has data.
        for ((connection, role), known) in
            connection.iter_mut().zip(roles.iter().flatten()).zip(&known)
        {
            if *known == 0 && *role != Role::NoData as u8 {
                *connection = Connection::Untied;
            }
        }
        // No guess enters a pixel that is marked as tied.
        for (mut phase, flags) in phases.outer_iter_mut().zip(is_bridged.outer_iter()) {
            Zip::from(&mut phase).and(flags).and(&connection).for_each(
                |phase, &flag, &connection| {
                    *phase = if flag && connection == Connection::Tied { f32::NAN } else { *phase }
                },
            );
        }
        let tile = PairsTile {
            phases: Tile::new(rect, phases),
            coherence: coherence.map(|all| Tile::new(rect, all)),
        };
        Ok((
            tile,
            Marks {
                connection: connection.mapv(|connection| connection as u8),
                quality: self.quality(rect)?,
                roles,
                has_pairs: known.mapv(|pairs| pairs > 0),
            },
        ))
    }
}

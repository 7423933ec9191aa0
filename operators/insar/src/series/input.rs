use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use swathflow_kernels::corrections::Stratification;
use swathflow_kernels::groups::clamp_coherence;
use swathflow_kernels::points::{Joins, PointPhase, Role};
use swathflow_kernels::series::{LosGeometry, UnwrappedPair};
use swathflow_tiles::Reader;
use swathflow_tiles::ndarray::Array2;
use swathflow_tiles::prelude::*;

use super::unwrapped::{PairWindows, unwrapped_pairs};
use crate::layers::{POINTS, ROLES, SCATTERER_COHERENCE, pair_index};

/// One window of all the pairs of a network, with what is known of its pixels by (row, column).
pub struct PairStack {
    /// The window.
    pub rect: Rect,
    /// The pairs, in the network's order.
    pub pairs: PairWindows,
    /// The temporal coherence of phase linking, from 0 to 1, if the pairs were linked.
    pub temporal_coherence: Option<Array2<f32>>,
    /// The [`Role`] in the network of persistent scatterers, if there is one.
    pub roles: Option<Array2<u8>>,
    /// Whether the pixel is water, or in layover or shadow, if that is known.
    pub hidden: Option<Array2<bool>>,
    /// The height in metres, if the delay that follows it is estimated.
    pub heights: Option<Array2<f32>>,
    /// The line of sight.
    pub line_of_sight: LosGeometry,
}

impl PairStack {
    /// Creates the stack of `pairs`, of whose pixels nothing else is known.
    pub fn new(
        rect: Rect,
        pairs: impl IntoIterator<Item = Result<UnwrappedPair>, IntoIter: 'static>,
    ) -> Self {
        let (temporal_coherence, roles, hidden, heights, line_of_sight) = Default::default();
        Self {
            rect,
            pairs: Box::new(pairs.into_iter()),
            temporal_coherence,
            roles,
            hidden,
            heights,
            line_of_sight,
        }
    }
}

impl From<Tile<f32>> for PairStack {
    /// Takes each plane for one pair's unwrapped phase, all in one connected component.
    fn from(phases: Tile<f32>) -> Self {
        let (rect, pairs) = (phases.rect(), 0..phases.planes());
        let phase = move |pair| phases.plane(pair).into_plane();
        Self::new(
            rect,
            pairs
                .map(phase)
                .map(|phase| Ok(UnwrappedPair { phase, coherence: None, components: None })),
        )
    }
}

/// The corrections to one window of pairs, by (row, column).
#[derive(Default)]
pub struct Corrections {
    /// Whether the pixel is water, or in layover or shadow. Such pixels get no motion.
    pub hidden: Option<Array2<bool>>,
    /// For each date, or for none: the radians that its delay adds to a pair that ends on it.
    pub delays: Vec<Array2<f32>>,
    /// The height in metres, if the delay that follows it is estimated. Pixels with NaN get no motion.
    pub heights: Option<Array2<f32>>,
}

impl Corrections {
    /// Adds the phases of another delay, which has one for each date.
    pub fn add_delays(&mut self, more: impl IntoIterator<Item = Array2<f32>>) {
        for (date, phase) in more.into_iter().enumerate() {
            match self.delays.get_mut(date) {
                Some(sum) => *sum += &phase,
                None => self.delays.push(phase),
            }
        }
    }
}

/// The results of the network of persistent scatterers, which amend the unwrapped pairs as they are read.
#[derive(Clone)]
pub struct JoinedPoints {
    roles: Source<Array2<u8>>,
    by_pair: Arc<[(Source<Array2<u32>>, Joins)]>,
}

/// One worker's readers of [`JoinedPoints`].
struct PointsReader {
    network: JoinedPoints,
    roles: Reader<Array2<u8>>,
    points: Vec<Reader<Array2<u32>>>,
}

impl PointsReader {
    fn new(network: &JoinedPoints) -> Self {
        let points = network.by_pair.iter().map(|(points, _)| points.reader()).collect();
        Self { network: network.clone(), roles: network.roles.reader(), points }
    }

    fn amend(
        &mut self,
        index: usize,
        rect: Rect,
        roles: &Array2<u8>,
        pair: &mut UnwrappedPair,
    ) -> Result<()> {
        let Some(components) = &mut pair.components else { return Ok(()) };
        let (read, (_, joins)) = (&mut self.points[index], &self.network.by_pair[index]);
        let has_points = roles.iter().any(|&role| role == Role::Point as u8);
        let points = has_points.then(|| read(rect)).transpose()?.map(|all| all.mapv(PointPhase));
        let points = points.as_ref().map(|all| all.view());
        joins.apply(rect, roles.view(), points, pair.phase.view_mut(), components.view_mut());
        Ok(())
    }
}

/// The sources that an inversion reads. Only the pairs are required.
#[derive(Clone)]
pub struct InversionInput {
    /// The unwrapped pairs.
    pub pairs: Source<PairWindows>,
    /// The temporal coherence of phase linking, from 0 to 1, with 0 for no data.
    pub temporal_coherence: Option<Source<Array2<f32>>>,
    /// The network of persistent scatterers.
    pub points: Option<JoinedPoints>,
    /// The masks and the delays.
    pub corrections: Option<Source<Corrections>>,
    /// The line of sight, and any more layers to write beside the results.
    pub line_of_sight: Option<Source<(LosGeometry, Layers)>>,
}

impl InversionInput {
    /// Creates the input that is only `pairs`.
    pub fn new(pairs: Source<PairWindows>) -> Self {
        let (temporal_coherence, points, corrections, line_of_sight) = Default::default();
        Self { pairs, temporal_coherence, points, corrections, line_of_sight }
    }

    /// Reads the layers that unwrapping has made of `pairs`.
    pub fn of_unwrapped(store: &impl LayerStore, pairs: &[(usize, usize)]) -> Self {
        Self::new(unwrapped_pairs(store, pairs))
    }

    /// Reads the layers that unwrapping and the network of points have made of `pairs`, which have `joins`.
    pub fn of_points(store: &impl LayerStore, pairs: &[(usize, usize)], joins: Vec<Joins>) -> Self {
        let points = pairs.iter().map(|&pair| store.plane(POINTS.at(pair_index(pair))));
        let coherence = store.plane(SCATTERER_COHERENCE).map(|all| all.mapv_into(clamp_coherence));
        Self {
            points: Some(JoinedPoints {
                roles: store.plane(ROLES),
                by_pair: points.zip(joins).collect(),
            }),
            temporal_coherence: Some(coherence),
            ..Self::of_unwrapped(store, pairs)
        }
    }

    /// Returns the input with the delays of `stratification` among its corrections, for a radar of `wavelength` metres.
    pub fn without_stratification(
        &self,
        stratification: &Arc<Stratification>,
        wavelength: f64,
    ) -> Self {
        let stratification = Arc::clone(stratification);
        let add = move |mut corrections: Corrections| {
            if let Some(heights) = corrections.heights.clone() {
                corrections.add_delays(stratification.phases(&heights, wavelength));
            }
            corrections
        };
        Self { corrections: self.corrections.clone().map(|source| source.map(add)), ..self.clone() }
    }

    /// Returns the source of the corrected pairs, which are between these `dates`.
    pub fn stacks(&self, dates: &[(usize, usize)]) -> Source<PairStack> {
        let (input, dates) = (self.clone(), Arc::<[_]>::from(dates));
        Source::new(move || {
            let dates = Arc::clone(&dates);
            let points =
                input.points.as_ref().map(|it| Rc::new(RefCell::new(PointsReader::new(it))));
            let mut pairs = input.pairs.reader();
            let mut coherence = input.temporal_coherence.as_ref().map(Source::reader);
            let mut corrections = input.corrections.as_ref().map(Source::reader);
            Ok(move |rect| {
                let corrections = corrections.as_mut().map(|read| read(rect)).transpose()?;
                let stack =
                    correct(rect, pairs(rect)?, corrections.unwrap_or_default(), &points, &dates)?;
                let temporal_coherence = coherence.as_mut().map(|read| read(rect)).transpose()?;
                Ok(PairStack { temporal_coherence, ..stack })
            })
        })
    }
}

fn correct(
    rect: Rect,
    pairs: PairWindows,
    Corrections { hidden, delays, heights }: Corrections,
    points: &Option<Rc<RefCell<PointsReader>>>,
    dates: &Arc<[(usize, usize)]>,
) -> Result<PairStack> {
    let voids = heights.as_ref().map(|all| all.mapv(f32::is_nan));
    let hidden = hidden.into_iter().chain(voids).reduce(|one, other| one | other);
    let mut roles = points.as_ref().map(|points| (points.borrow_mut().roles)(rect)).transpose()?;
    if let Some((roles, hidden)) = roles.as_mut().zip(hidden.as_ref()) {
        roles.zip_mut_with(hidden, |role, &hidden| {
            *role = if hidden { Role::NoData as u8 } else { *role }
        });
    }
    let (network, mask, dates) =
        (points.clone().zip(roles.clone()), hidden.clone(), Arc::clone(dates));
    let corrected = pairs.enumerate().map(move |(index, pair)| {
        let (mut pair, (first, second)) = (pair?, dates[index]);
        network.iter().try_for_each(|(points, roles)| {
            points.borrow_mut().amend(index, rect, roles, &mut pair)
        })?;
        if !delays.is_empty() {
            pair.subtract_delays(&delays[first], &delays[second]);
        }
        mask.iter().for_each(|hidden| pair.mask(hidden));
        Ok(pair)
    });
    Ok(PairStack { roles, hidden, heights, ..PairStack::new(rect, corrected) })
}

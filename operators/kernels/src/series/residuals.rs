//! The misfit of each pair and each date to an inversion, over the whole image.

use std::convert::Infallible;

use ndarray::Axis;
use swathflow_geometry::Rect;

use super::{Inversion, PairSamples, QualityMasks, ReferencePoint, StraightLine};
use crate::InstructionSet;

/// Root mean squares over the sampled pixels that have a series, in the unit of the results. NaN is unknown.
#[derive(Clone, Debug)]
pub struct NetworkResiduals {
    /// Each pair's departure from the series, before any cycle is repaired.
    pub by_pair: Vec<f64>,
    /// The same over all the pairs that have each date.
    pub by_date: Vec<f64>,
    /// The spread of each date about the pixels' straight lines, which is mostly its atmosphere.
    pub scatter: Vec<f64>,
}

/// A count, a sum and a sum of squares.
#[derive(Clone, Copy, Default)]
struct Moments([f64; 3]);

impl Moments {
    fn add(&mut self, value: f64) {
        if value.is_finite() {
            let [count, sum, squares] = self.0;
            self.0 = [count + 1.0, sum + value, squares + value * value];
        }
    }

    fn rms(self) -> f64 {
        (self.0[2] / self.0[0]).sqrt()
    }

    fn deviation(self) -> f64 {
        (self.0[2] / self.0[0] - (self.0[1] / self.0[0]).powi(2)).abs().sqrt()
    }
}

impl Inversion {
    /// Returns the inversion that only solves the network, and takes nothing out of the series.
    pub fn of_network_alone(&self) -> Self {
        let Self { robust, scale, .. } = *self;
        Self {
            robust,
            scale,
            pair_tiers: self.pair_tiers.clone(),
            ..Self::new(self.network.clone())
        }
    }
}

impl NetworkResiduals {
    /// Inverts `samples` relative to `reference`. Pixels with under `least_coherence` do not count.
    pub fn new(
        simd: InstructionSet,
        inversion: &Inversion,
        reference: &ReferencePoint,
        samples: &PairSamples,
        least_coherence: f32,
    ) -> Self {
        let (inversion, shape) = (inversion.of_network_alone(), samples.shape());
        let (pairs, years) = (inversion.network.pairs(), inversion.network.years());
        let each = (0..pairs.len()).map(|pair| Ok::<_, Infallible>(samples.pair(pair)));
        let Ok(referred) = reference.refer(&inversion, shape, each, None);
        let coherence = referred.coherence.as_ref().map(|all| all.view());
        let mut series =
            inversion.invert(simd, Rect::whole(shape), referred.phases.view(), coherence);
        let masks =
            QualityMasks { temporal_coherence: samples.temporal_coherence(), ..referred.masks };
        masks.apply(&mut series, least_coherence);

        let mut by_pair = vec![Moments::default(); pairs.len()];
        let [mut by_date, mut scatter] = [(); 2].map(|()| vec![Moments::default(); years.len()]);
        for (phases, dates) in
            referred.phases.lanes(Axis(0)).into_iter().zip(series.dates.lanes(Axis(0)))
        {
            for (pair, &(first, second)) in pairs.iter().enumerate() {
                let residual = f64::from(phases[pair]) * inversion.scale
                    - f64::from(dates[second] - dates[first]);
                by_pair[pair].add(residual);
                by_date[first].add(residual);
                by_date[second].add(residual);
            }
            let line = StraightLine::fit(years, dates.iter().copied().map(f64::from));
            for (date, &year) in years.iter().enumerate() {
                scatter[date].add(f64::from(dates[date]) - line.at(year));
            }
        }
        Self {
            by_pair: by_pair.into_iter().map(Moments::rms).collect(),
            by_date: by_date.into_iter().map(Moments::rms).collect(),
            scatter: scatter.into_iter().map(Moments::deviation).collect(),
        }
    }
}

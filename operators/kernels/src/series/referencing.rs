//! Refers unwrapped pairs to one pixel, and leaves out what unwrapping did not connect to that pixel.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use ndarray::{Array2, Array3, Axis, Zip};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Shape;

use super::{Connection, Inversion, QualityMasks};
use crate::points::Role;

/// A window of one unwrapped pair. The arrays are by (row, column).
#[derive(Clone, Debug)]
pub struct UnwrappedPair {
    /// The phase of `earlier x conj(later)` in radians, or NaN without data.
    pub phase: Array2<f32>,
    /// The coherence, from 0 to 1, which weights the pair.
    pub coherence: Option<Array2<f32>>,
    /// The connected components, of which 0 is not trusted. Without them all pixels are in component 1.
    pub components: Option<Array2<u32>>,
}

impl UnwrappedPair {
    /// The largest plausible phase, which is kilometres of motion. Bytes in the wrong order give far more.
    pub const MOST_RADIANS: f32 = 1e7;

    /// Returns the component of `pixel`.
    pub fn component(&self, pixel: (usize, usize)) -> u32 {
        self.components.as_ref().map_or(1, |components| components[pixel])
    }

    /// Tells whether `pixel` has a phase that unwrapping trusts.
    pub fn is_trusted(&self, pixel: (usize, usize)) -> bool {
        !self.phase[pixel].is_nan() && self.component(pixel) > 0
    }

    /// Subtracts the phase that the delays of its two dates add, in radians.
    pub fn subtract_delays(&mut self, earlier: &Array2<f32>, later: &Array2<f32>) {
        let planes = Zip::from(&mut self.phase).and(earlier).and(later);
        planes.for_each(|phase, earlier, later| *phase -= later - earlier);
    }

    /// Turns the pixels that are `hidden` into no data.
    pub fn mask(&mut self, hidden: &Array2<bool>) {
        self.phase.zip_mut_with(hidden, |phase, &is_hidden| {
            *phase = if is_hidden { f32::NAN } else { *phase }
        });
    }
}

/// The pixel that all motion is relative to, and its values in each pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReferencePoint {
    /// The (row, column) in the image.
    pub pixel: (usize, usize),
    /// The unwrapped phase in each pair, in radians. NaN leaves the pair out for all pixels.
    pub phases: Vec<f32>,
    /// The connected component in each pair.
    pub components: Vec<u32>,
    /// Each pair's cycles to add to other components so that they continue the reference's. Empty for no bridges.
    pub bridges: Vec<BTreeMap<u32, i32>>,
}

/// A window of all pairs, relative to a [`ReferencePoint`]. The arrays are by (pair, row, column).
pub struct ReferencedPairs {
    /// The phases in radians, or NaN where a pixel has no data or is not connected to the reference.
    pub phases: Array3<f32>,
    /// The coherence, if the pairs have any.
    pub coherence: Option<Array3<f32>>,
    /// The state of each pixel. Its temporal coherence is left for the caller to fill in.
    pub masks: QualityMasks,
}

impl ReferencePoint {
    /// Subtracts the reference's phase from each of `pairs`, which are windows of `shape`.
    ///
    /// `roles` has each pixel's [`Role`], if a network of persistent scatterers has joined the components.
    ///
    /// # Errors
    ///
    /// Returns the first error among `pairs`.
    pub fn refer<E>(
        &self,
        inversion: &Inversion,
        shape: Shape,
        pairs: impl Iterator<Item = Result<UnwrappedPair, E>>,
        roles: Option<Array2<u8>>,
    ) -> Result<ReferencedPairs, E> {
        let planes = |count| (count, shape.rows, shape.cols);
        let count = self.phases.len();
        let mut phases = Array3::zeros(planes(count));
        let mut coherence = None;
        let mut is_bridged = Array3::from_elem(planes(self.bridges.len()), false);
        // The network joins components pair by pair, and may refuse to. Bridges ask for a guess in any case.
        let may_refuse = roles.is_some() && self.bridges.is_empty();
        let mut is_apart = Array3::from_elem(planes(count * usize::from(may_refuse)), false);
        let [mut known, mut connected, mut bridged] =
            [(); 3].map(|()| Array2::<u32>::zeros(shape.dim()));
        let all_one = Array2::ones(shape.dim());
        for (index, pair) in pairs.enumerate() {
            let pair = pair?;
            if index == 0 && pair.coherence.is_some() {
                coherence = Some(Array3::zeros(planes(count)));
            }
            let mut phase = phases.index_axis_mut(Axis(0), index);
            let (reference, home) = (self.phases[index], self.components[index]);
            if reference.is_nan() {
                phase.fill(f32::NAN);
                continue;
            }
            let labels = pair.components.as_ref().unwrap_or(&all_one);
            let counts = Zip::from(&mut known).and(&mut connected);
            counts.and(&mut phase).and(&pair.phase).and(labels).for_each(
                |known, connected, phase, &own, &label| {
                    *phase = if label == home { own - reference } else { f32::NAN };
                    *known += u32::from(!own.is_nan());
                    *connected += u32::from(!phase.is_nan());
                },
            );
            if may_refuse {
                let mut plane = is_apart.index_axis_mut(Axis(0), index);
                plane.zip_mut_with(labels, |apart, &label| *apart = (label != home) & (label > 0));
            }
            if let Some(bridges) = self.bridges.get(index) {
                let counts = Zip::from(&mut bridged).and(is_bridged.index_axis_mut(Axis(0), index));
                counts.and(&mut phase).and(&pair.phase).and(labels).for_each(
                    |bridged, is_bridged, phase, &own, label| {
                        if *label != home
                            && !own.is_nan()
                            && let Some(&cycles) = bridges.get(label)
                        {
                            *phase = own - reference + TAU * cycles as f32;
                            *is_bridged = true;
                            *bridged += 1;
                        }
                    },
                );
            }
            if let Some((all, own)) = coherence.as_mut().zip(pair.coherence) {
                all.index_axis_mut(Axis(0), index).assign(&own);
            }
        }
        inversion.drop_disconnected_intervals(is_apart.view(), phases.view_mut());
        let mut connection = Zip::from(&known).and(&connected).and(&bridged).map_collect(
            |&known, &connected, &bridged| Connection::of(known, connected, bridged) as u8,
        );
        // Noise has no pair, though it has data.
        for (connection, &role) in connection.iter_mut().zip(roles.iter().flatten()) {
            if *connection == Connection::NoData as u8 && role != Role::NoData as u8 {
                *connection = Connection::Disconnected as u8;
            }
        }
        // No guess enters a pixel that is marked as connected.
        for (phase, is_bridged) in phases.outer_iter_mut().zip(is_bridged.outer_iter()) {
            let planes = Zip::from(phase).and(is_bridged).and(&connection);
            planes.for_each(|phase, &is_bridged, &class| {
                let is_dropped = is_bridged && class == Connection::Connected as u8;
                *phase = if is_dropped { f32::NAN } else { *phase }
            });
        }
        let has_pairs = known.mapv(|pairs| pairs > 0);
        let masks = QualityMasks { connection, has_pairs, temporal_coherence: None, roles };
        Ok(ReferencedPairs { phases, coherence, masks })
    }
}

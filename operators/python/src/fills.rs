//! The search for [fills](swathflow_kernels::fills) in an array: patches of zeros, and such values as -9999.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, Array3, ArrayView3, Axis};
use swathflow_kernels::fills::{
    BandSample, Content, FillCriteria, LEAST_SENTINEL, find_patches, is_sentinel,
};
use swathflow_tiles::Rect;

use crate::input::{Value, Values};

/// The least of the fills that lie above all data, such as netCDF's.
const HUGE: f64 = 1e19;

/// The rule for one array. Imagery has one for all its bands, and phase one for each plane.
pub struct Fills {
    values: Arc<Values>,
    content: Content,
    /// The criteria of the planes from each on. They are sampled only once a value that may be a fill is met.
    criteria: Vec<OnceLock<FillCriteria>>,
}

impl Fills {
    pub fn new(values: &Arc<Values>, content: Content) -> Self {
        let criteria = vec![OnceLock::new(); values.dim().0];
        Self { values: Arc::clone(values), content, criteria }
    }

    /// Marks the fills among `values`, which are `rect` of the `planes` that share a rule.
    pub fn find<P: Value>(
        &self,
        planes: Range<usize>,
        rect: Rect,
        values: ArrayView3<P>,
    ) -> Option<Array3<bool>> {
        let holds = |test: fn(f64) -> bool| values.fold(false, |any, it| any | test(it.widen().re));
        let is_suspect = |value: f64| (value <= -LEAST_SENTINEL) | (value >= HUGE);
        let sentinels = holds(is_suspect).then(|| {
            let is_fill =
                |it| is_suspect(it) && is_sentinel(it) && self.criteria(&planes).is_far_from(it);
            values.mapv(|value| is_fill(value.widen().re))
        });
        let zeros = holds(|value| value == 0.0).then(|| zeros_in_all(values));
        let patches = zeros.filter(|zeros| zeros.iter().any(|&it| it)).and_then(|zeros| {
            let read = |rect| {
                Ok::<_, Infallible>(zeros_in_all(
                    self.values.read::<P>(planes.clone(), rect).view(),
                ))
            };
            let core = self.criteria(&planes).zero_core?;
            let Ok(patches) = find_patches(&zeros, (rect, self.values.dim().1), core, read);
            Some(patches.broadcast(values.dim())?.to_owned())
        });
        sentinels.into_iter().chain(patches).reduce(|one, other| one | other)
    }

    fn criteria(&self, planes: &Range<usize>) -> &FillCriteria {
        self.criteria[planes.start].get_or_init(|| {
            let mut sampled = vec![planes.start, planes.start + planes.len() / 2, planes.end - 1];
            sampled.dedup();
            let sample = |plane: usize| {
                let read =
                    |rect| self.values.read(plane..plane + 1, rect).index_axis_move(Axis(0), 0);
                let windows = BandSample::windows(self.values.dim().1).into_iter().map(read);
                BandSample(windows.collect()).without(is_sentinel)
            };
            FillCriteria::of(
                &Vec::from_iter(sampled.into_iter().map(sample)),
                self.content,
                f64::INFINITY,
            )
        })
    }
}

fn zeros_in_all<P: Value>(values: ArrayView3<P>) -> Array2<bool> {
    let mut zeros = Array2::from_elem((values.dim().1, values.dim().2), true);
    for plane in values.outer_iter() {
        zeros.zip_mut_with(&plane, |is_zero, value| *is_zero &= value.widen().re == 0.0);
    }
    zeros
}

//! The pass that samples an image.

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatch, Workload};

use crate::{Survey, SurveyImage};

/// A pass that samples an image's cells, in windows that go to whoever is free.
pub(super) struct Surveying {
    pub pixels: Source<ImageTile>,
    pub workload: Workload,
    pub step: usize,
    pub bands: usize,
    /// The bytes of decoded blocks that a process keeps.
    pub cache: usize,
}

impl Surveying {
    /// Returns to every member what `estimate` makes of the sample, and each process's relative speed.
    pub fn run<V: Serialize + DeserializeOwned>(
        self,
        executor: &mut impl Executor,
        estimate: impl FnOnce(&Survey) -> V,
    ) -> Result<(V, Vec<f64>)> {
        let Self { pixels, workload, step, bands, cache } = self;
        let dispatcher = executor.dispatcher(&workload)?;
        let shared = dispatcher.clone();
        let surveys = executor.dataflow_to_end("surveying", cache, move |scope, status| {
            let (windows, dispatch) = Dispatch::new(scope, &shared, 1, status);
            let tiles = dispatch.release(windows.work("Read", status, pixels.reader()));
            tiles.survey_image(step, bands, status)
        })?;
        let speeds = executor.speeds(&dispatcher)?;
        let estimated = first_of_members(executor, surveys.records.first().map(estimate))?;
        Ok((estimated.ok_or(Error::failed("no tile was read"))?, speeds))
    }
}

/// Returns to every member the value of the first member that has one.
pub(super) fn first_of_members<V: Serialize + DeserializeOwned>(
    executor: &mut impl Executor,
    value: Option<V>,
) -> Result<Option<V>> {
    Ok(executor.gather(value)?.into_iter().flatten().next())
}

//! The input of every strategy: the quantised image, in the units that the strategy works on.

use std::rc::Rc;

use swathflow_tiles::prelude::*;

use crate::Slic;

/// A stream of labels in tiles of one plane. Labels count from 1, and 0 is no data.
pub type Labels<'scope, T> = StreamVec<'scope, T, Tile<u32>>;

pub(crate) struct Levels<'a, 'scope, T: ImageTime> {
    /// Quantised units on their owners, each with the settings for its image, whose metric may be its own.
    pub stream: StreamVec<'scope, T, (Rc<Slic>, Partition<u16>)>,
    pub units: &'a Grid,
    /// The settings that shape the dataflow: the step, the iterations and the counts.
    pub slic: &'a Slic,
    pub status: &'a Status,
}

impl<'a, 'scope, T: ImageTime> Levels<'a, 'scope, T> {
    /// Quantises every image with the metric of `slic`, and cuts it into `units`.
    pub fn new(
        image: StreamVec<'scope, T, impl Into<ImageTile> + 'static>,
        units: &'a Grid,
        slic: &'a Slic,
        status: &'a Status,
    ) -> Self {
        status.accept(check_whole_cells(units, slic.metric.step()));
        let (quantiser, shared) = (slic.clone(), Rc::new(slic.clone()));
        let stream = image
            .work("Quantise", status, move |tile| quantiser.quantise(&tile.into()))
            .exchange_halo(units, Shape::default(), status)
            .map(move |tile| (Rc::clone(&shared), tile));
        Self { stream, units, slic, status }
    }
}

pub(crate) fn check_whole_cells(units: &Grid, step: usize) -> Result<()> {
    let is_aligned = units.rects().all(|rect| rect.top % step == 0 && rect.left % step == 0);
    let misfit = || format!("tiles of {} are not whole cells of step {step}", units.tile());
    is_aligned.then_some(()).ok_or_else(|| Error::usage(misfit()))
}

//! The input of every strategy: the quantised image, in the units that the strategy works on.

use std::rc::Rc;

use swathflow_tiles::prelude::*;

use crate::Slic;

/// Quantised tiles on their owners, each with the settings for its image.
///
/// Images may differ in their metric. So the `Slic` that a strategy gets beside this stream gives only what
/// shapes the dataflow: the step, the iterations and the counts.
pub(crate) type Levels<'scope, T> = StreamVec<'scope, T, (Rc<Slic>, Partition<u16>)>;

/// Labels, in tiles of one plane.
pub(crate) type LabelTiles<'scope, T> = StreamVec<'scope, T, Tile<u32>>;

/// Quantises every image with the metric of `slic`, and cuts it into `units`.
pub(crate) fn levels<'scope, T: ImageTime>(
    image: StreamVec<'scope, T, impl Into<ImageTile> + 'static>,
    units: &Grid,
    slic: &Slic,
    status: &Status,
) -> Levels<'scope, T> {
    status.accept(check_whole_cells(units, slic.metric.step()));
    let (quantiser, slic) = (slic.clone(), Rc::new(slic.clone()));
    image
        .work("Quantise", status, move |tile| quantiser.quantise(&tile.into()))
        .exchange_halo(units, Shape::default(), status)
        .map(move |tile| (Rc::clone(&slic), tile))
}

pub(crate) fn check_whole_cells(units: &Grid, step: usize) -> Result<()> {
    let is_aligned = units.rects().all(|rect| rect.top % step == 0 && rect.left % step == 0);
    let misfit = || format!("tiles of {} are not whole cells of step {step}", units.tile());
    is_aligned.then_some(()).ok_or_else(|| Error::usage(misfit()))
}

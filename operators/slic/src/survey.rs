use std::collections::BTreeSet;
use std::rc::Rc;

use swathflow_kernels::slic::Survey;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, fold, with_samples};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Broadcast;

use crate::with_summary::with_summary;

type Surveys<'scope, T> = StreamVec<'scope, T, Survey>;

/// The operator that samples an image, for the estimate of its metric.
pub trait SurveyImage<'scope, T: ImageTime> {
    /// Samples each image of `bands` bands, and gives the sample on worker 0. From it [`Survey::metric`]
    /// estimates the range of values and the compactness.
    ///
    /// It waits for the whole image, and holds no tile: each worker keeps a sample of bounded size, and
    /// sends only the cells that the whole image's sample has.
    ///
    /// ```
    /// use swathflow_slic::kernels::simulate::Scene;
    /// use swathflow_slic::prelude::*;
    ///
    /// let size = Shape::new(90, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let whole = Slic::for_image(&image.clone().into(), 10).metric;
    /// let surveys = run_locally(2, move |scope, status| {
    ///     let tiles = Grid::new(size, Shape::square(33)).split(&image, scope.index(), scope.peers());
    ///     tiles.to_stream(scope).survey_image(10, 3, status)
    /// })?;
    /// assert_eq!(surveys[0].metric(None), whole);
    /// # Ok::<(), Error>(())
    /// ```
    fn survey_image(self, step: usize, bands: usize, status: &Status) -> Surveys<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SurveyImage<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn survey_image(self, step: usize, bands: usize, status: &Status) -> Surveys<'scope, T> {
        let empty = Survey::new(step, bands);
        let shares = fold(self, Pipeline, empty.clone(), status, move |survey, tile: D| {
            let tile = tile.into();
            if tile.bands() != bands {
                bail!("a tile has {} bands, not {bands}", tile.bands());
            }
            survey_tile(survey, &tile);
            Ok(())
        });
        let capacity = empty.capacity();
        let (shares, ranks) = shares.fork(|share| {
            let ranks = share.ranks();
            (Some(share), Some(ranks))
        });
        let lowest =
            fold(ranks, Exchange::new(|_| 0), BTreeSet::new(), status, move |lowest, ranks| {
                lowest.extend(ranks);
                while lowest.len() > capacity {
                    lowest.pop_last();
                }
                Ok(())
            });
        let last = lowest.map(|lowest| lowest.last().copied().unwrap_or_default()).broadcast();
        let shares = with_summary(shares, last.map(Rc::new)).map(|(last, mut share)| {
            share.truncate(*last);
            share
        });
        fold(shares, Exchange::new(|_| 0), empty, status, |survey, share| {
            survey.merge(share);
            Ok(())
        })
    }
}

/// Adds one tile to `survey`.
pub fn survey_tile(survey: &mut Survey, image: &ImageTile) {
    with_samples!(&image.samples, tile => survey.add(image.rect(), tile.view(), image.mask_view()));
}

use std::rc::Rc;

use swathflow_kernels::slic::split_levels;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Samples, collect_records};
use timely::dataflow::operators::vec::Broadcast;

use crate::levels::{Labels, Levels, check_whole_cells};
use crate::regions::{AttachImage, Criterion, Cut, Hierarchy, MergeRegions, MergeSettings};
use crate::settings::white_of;
use crate::with_summary::with_summary;
use crate::{Colours, Parameters, Survey, SurveyImage};

/// The whole of a segmentation in one dataflow, for images that are not known beforehand.
pub trait SegmentImage<'scope, T: ImageTime> {
    /// Surveys each image of `bands` bands, labels it with its own metric, and merges small segments if
    /// `parameters` ask for that. The labels are those of [`Segmentation`](crate::Segmentation) and of the
    /// program, and come cut into the grid that [`Strategy::units`](crate::Strategy::units) makes of `tiles`. For every
    /// strategy but seamless, the edges of `tiles` must be multiples of the step.
    ///
    /// **It holds the whole image in memory**, each tile on the worker where it arrived, until the survey
    /// is complete. So it gives nothing before the image's timestamp has passed, and must not lie between
    /// an `admit` and its `report`. For CIELAB, white is the largest value of an integer type, or 1. It makes only the
    /// conversions that `parameters` name, and does not look for photographs or radar.
    ///
    /// To measure the segments, give a clone of the image's stream to [`attach_image`](AttachImage::attach_image).
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let (size, parameters) = (Shape::new(60, 90), Parameters { step: 10, ..Parameters::default() });
    /// let image = Tile::whole(ndarray::Array3::from_shape_fn((1, 60, 90), |(_, _, col)| u8::from(col < 43)));
    /// let labels = run_locally(2, move |scope, status| {
    ///     let grid = Grid::new(size, Shape::square(30));
    ///     (grid.split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .map(|tile| Tile::new(tile.rect(), tile.view().mapv(|value| 0.5 * f32::from(value))))
    ///         .segment_image(&grid, 1, &parameters, status)
    ///         .collect_image(size, status)
    /// })?;
    /// assert!((0..60).all(|row| labels[0][[0, row, 42]] != labels[0][[0, row, 43]]));
    /// # Ok::<(), Error>(())
    /// ```
    fn segment_image(
        self,
        tiles: &Grid,
        bands: usize,
        parameters: &Parameters,
        status: &Status,
    ) -> Labels<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SegmentImage<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn segment_image(
        self,
        tiles: &Grid,
        bands: usize,
        &parameters: &Parameters,
        status: &Status,
    ) -> Labels<'scope, T> {
        if status.accept(parameters.check()).is_none() {
            return self.flat_map(|_| None);
        }
        let step = parameters.step as usize;
        let units = parameters.strategy.units(tiles, step);
        status.accept(check_whole_cells(&units, step));
        let colours = Colours::given(&parameters);
        let mut image = self.map(Into::into).work("Convert", status, move |tile: ImageTile| {
            let white = white_of(&tile);
            colours.convert(tile, white)
        });
        if colours.smooth > 0.0 {
            let floats = |tile: ImageTile| match tile.samples {
                Samples::F32(floats) => Some(floats),
                _ => None,
            };
            image = (image.flat_map(floats).exchange_halo(tiles, colours.halo(), status))
                .map(move |tile| colours.smoothed(Default::default(), &tile.assemble(), tile.core));
        }
        let settings = (image.clone().survey_image(step, bands, status))
            .map(move |survey| colours.metric(&parameters, &survey))
            .broadcast()
            .map(move |metric| Rc::new(parameters.slic(metric)));
        let quantised = with_summary(image, settings.clone())
            .work("Quantise", status, |(slic, tile)| slic.quantise(&tile))
            .exchange_halo(&units, Shape::default(), status);
        let stream = with_summary(quantised, settings);
        let slic = &parameters.slic(Survey::new(step, bands).metric(None));
        let levels = Levels { stream, units: &units, slic, status };
        let labels = parameters.strategy.label(Levels { stream: levels.stream.clone(), ..levels });
        match parameters.merge_below() {
            Some(min_size) => merge_small(labels, levels, min_size),
            None => labels,
        }
    }
}

fn merge_small<'scope, T: ImageTime>(
    labels: Labels<'scope, T>,
    levels: Levels<'_, 'scope, T>,
    min_size: u64,
) -> Labels<'scope, T> {
    let Levels { stream, units, status, .. } = levels;
    let settings = MergeSettings::new(units, Criterion::MinSize(min_size));
    let values =
        stream.map(|(_, tile)| Tile::new(tile.core, split_levels(tile.assemble().view()).0));
    let (_, logs) =
        labels.clone().attach_image(values, units, status).merge_regions(&settings, status);
    let objects = collect_records(logs, status)
        .work("Cut", status, |logs| match Hierarchy::new(logs) {
            Ok(hierarchy) => Ok(hierarchy.cut(&[Cut::Count(0)])),
            Err(scattered) => bail!("segment {} is not connected", scattered[0]),
        })
        .broadcast();
    with_summary(labels, objects.map(Rc::new)).work("Relabel", status, |(objects, tile)| {
        Ok(Tile::new(tile.rect(), objects.relabel(tile.plane_view(0))))
    })
}

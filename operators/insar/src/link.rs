use ndarray::{Array3, s};
use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_kernels::estimates::{decode_estimates, encode_estimates};
use swathflow_kernels::groups::residual_phases;
use swathflow_kernels::stack::{Linked, Linking, Padded, PriorMinistacks, Shp};
use swathflow_kernels::stand_ins::drop_stand_ins;
use swathflow_kernels::{Device, InstructionSet};
use swathflow_tiles::AnyTile;
use swathflow_tiles::prelude::*;

use crate::layers;
use crate::neighbourhoods::Neighbourhoods;

/// One tile of linked phases, with a pixel for each cell of the stride.
///
/// A ministack's planes depend on no later date. All others have no data where any date has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkedTile {
    /// The linked SLCs, with a plane for each date: the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Tile<Complex32>,
    /// The temporal coherence, with a plane for each ministack, from 0 to 1, or NaN without data.
    pub ministack_coherence: Tile<f32>,
    /// The independent looks behind the phase, with a plane for each ministack. It is 1 where the pixel keeps
    /// its own phase, at least 2 elsewhere, and NaN without data.
    pub looks: Tile<f32>,
    /// The mean of the ministacks' temporal coherence over the dates.
    pub temporal_coherence: Tile<f32>,
    /// The standard deviation of the amplitude over its mean, or NaN without data.
    pub amplitude_dispersion: Tile<f32>,
    /// The number of SHPs in the last ministack, or 0 without data.
    pub shp_count: Tile<u16>,
    /// The [`Class`](crate::Class) in the last ministack.
    pub classes: Tile<u8>,
    /// The phases that later ministacks build on, with a plane for each date. Only
    /// [`link_last_ministack`](LinkPhases::link_last_ministack) gives them, for a complete ministack.
    pub estimates: Option<Tile<Complex32>>,
    /// The [residual phases](residual_phases), with a plane for each date, which spare grouping the SLCs. Only
    /// [`link_last_ministack`](LinkPhases::link_last_ministack) gives them, without a stride.
    pub residuals: Option<Tile<u8>>,
}

/// The results of the ministacks before the last, for one tile.
pub struct PriorMinistacksTile {
    /// The [`LinkedTile::estimates`] of the dates in [`Linking::prior_dates`].
    pub estimates: Tile<Complex32>,
    /// The [`LinkedTile::temporal_coherence`] of the ministack before the last.
    pub temporal_coherence: Tile<f32>,
}

impl PriorMinistacksTile {
    /// Returns their source, from the layers that `store` has of the ministacks before the last of `linking`.
    pub fn source(store: &impl LayerStore, linking: &Linking) -> Source<Self> {
        let prior = linking.prior_dates().into_iter();
        let estimates = Vec::from_iter(prior.map(|date| {
            let parts =
                [layers::ESTIMATE_RE, layers::ESTIMATE_IM].map(|id| store.plane(id.at(date)));
            (parts, store.plane(layers::LINKED.at(date)))
        }));
        let coherence = store.source(layers::LINKED_COHERENCE);
        Source::new(move || {
            let mut estimates =
                Vec::from_iter(estimates.iter().map(|(parts, linked)| {
                    (parts.each_ref().map(Source::reader), linked.reader())
                }));
            let mut coherence = coherence.reader();
            Ok(move |cells: Rect| {
                let mut planes =
                    Array3::zeros((estimates.len(), cells.shape().rows, cells.shape().cols));
                for (mut plane, ([re, im], linked)) in planes.outer_iter_mut().zip(&mut estimates) {
                    let (re, im) = (re(cells)?, im(cells)?);
                    plane.assign(&decode_estimates([re.view(), im.view()], linked(cells)?.view()));
                }
                Ok(Self {
                    estimates: Tile::new(cells, planes),
                    temporal_coherence: coherence(cells)?,
                })
            })
        })
    }
}

/// Phase linking of distributed scatterers, by the sequential estimator of Ansari et al. (2017).
///
/// Each partition is worked on where it is, and nothing is held.
pub trait LinkPhases<'scope, T: ImageTime> {
    /// Estimates one phase for each date from pairs of dates, which are formed only in cache. The
    /// partitions need [`Linking::halo`], and their edges must be multiples of the stride's.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::kernels::simulate::Stack;
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let settings = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp::default());
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (settings.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.grid, Linking::halo(&settings.shp), status)
    ///         .link_phases(&settings, &Linking::new((0..12).map(|date| 12 * date)), status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// assert!(tiles[0].slcs.plane_view(0).iter().all(|first| first.arg() == 0.0));
    /// assert!(tiles[0].temporal_coherence.view().mean().unwrap() > 0.8);
    /// # Ok::<(), Error>(())
    /// ```
    fn link_phases(
        self,
        settings: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile>;

    /// Links only the dates of the last ministack, to the bits of [`link_phases`](Self::link_phases), so that a
    /// stack can grow at the cost of one ministack. If there are others, `earlier` is asked for each tile's results.
    fn link_last_ministack(
        self,
        settings: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
        earlier: impl FnMut(Rect) -> Result<PriorMinistacksTile> + 'static,
    ) -> StreamVec<'scope, T, LinkedTile>;
}

impl<'scope, T: ImageTime> LinkPhases<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn link_phases(
        self,
        settings: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile> {
        link_each(self, settings, linking, false, status, |device, stack, shp, linking, _| {
            device.link(stack, shp, linking).map_err(Error::failed)
        })
    }

    fn link_last_ministack(
        self,
        settings: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
        mut earlier: impl FnMut(Rect) -> Result<PriorMinistacksTile> + 'static,
    ) -> StreamVec<'scope, T, LinkedTile> {
        let has_residuals = linking.stride.area() == 1;
        link_each(
            self,
            settings,
            linking,
            has_residuals,
            status,
            move |device, stack, shp, linking, cells| {
                let prior = linking.prior_dates().len();
                let found = (prior > 0).then(|| earlier(cells)).transpose()?;
                let fits =
                |PriorMinistacksTile { estimates, temporal_coherence }: &PriorMinistacksTile| {
                    (estimates.rect(), estimates.planes(), temporal_coherence.rect())
                        == (cells, prior, cells)
                };
                if !found.iter().all(fits) {
                    bail!("the earlier results are not those of {prior} dates on {cells}");
                }
                let earlier = found.as_ref().map(|found| PriorMinistacks {
                    estimates: found.estimates.view(),
                    temporal_coherence: found.temporal_coherence.plane_view(0),
                });
                device.link_last(stack, shp, linking, earlier).map_err(Error::failed)
            },
        )
    }
}

/// Runs `kernel` on each partition that suits `linking`, and gives it the cells of the stride that it covers.
fn link_each<'scope, T: ImageTime>(
    partitions: StreamVec<'scope, T, Partition<Complex32>>,
    settings: &Neighbourhoods,
    linking: &Linking,
    has_residuals: bool,
    status: &Status,
    mut kernel: impl FnMut(&dyn Device, &Padded, &Shp, &Linking, Rect) -> Result<Linked> + 'static,
) -> StreamVec<'scope, T, LinkedTile> {
    let linking = linking.clone();
    status.accept(linking.validate().map_err(Error::usage));
    let halo = Linking::halo(&settings.shp);
    let simd = settings.simd;
    settings.map("Link", partitions, halo, status, move |device, stack, shp| {
        let cells = cells_of(stack, &linking)?;
        let tile = LinkedTile::new(cells, kernel(device, stack, shp, &linking, cells)?);
        let residuals = has_residuals.then(|| residuals_of(simd, stack, &tile.slcs));
        Ok(LinkedTile { residuals, ..tile })
    })
}

/// Returns the residual phases of the last dates of `stack`, which have been `linked`.
fn residuals_of(simd: InstructionSet, stack: &Padded, linked: &Tile<Complex32>) -> Tile<u8> {
    let (first, core) =
        (stack.samples.dim().0 - linked.planes(), stack.core.relative_to(&stack.rect));
    let mut residuals = Array3::zeros(linked.view().dim());
    for (date, mut plane) in residuals.outer_iter_mut().enumerate() {
        let slc = stack.samples.slice(s![first + date, core.rows(), core.cols()]);
        plane.assign(&residual_phases(simd, slc, linked.plane_view(date)));
    }
    Tile::new(linked.rect(), residuals)
}

fn cells_of(stack: &Padded, linking: &Linking) -> Result<Rect> {
    let (dates, days, stride) = (stack.samples.dim().0, linking.days.len(), linking.stride);
    if dates != days {
        bail!("the stack has {dates} dates, and the days of {days} are given");
    }
    let (core, cells) = (stack.core, stack.core.over(stride));
    if (core.top % stride.rows, core.left % stride.cols) != (0, 0) || cells.area() == 0 {
        bail!("the partition of {core} is not made of cells of a {stride} stride");
    }
    Ok(cells)
}

impl LinkedTile {
    /// Names its layers, for a tile whose planes start at the date `first_date` and the ministack `first_ministack`.
    pub fn into_layers(self, first_date: usize, first_ministack: usize) -> Layers {
        let slcs = self.slcs.clone();
        let encode = move |(date, estimates): (usize, Tile<Complex32>)| {
            let parts = encode_estimates(estimates.plane_view(0), slcs.plane_view(date));
            let named = [layers::ESTIMATE_RE, layers::ESTIMATE_IM].into_iter().zip(parts);
            named.map(move |(id, part)| {
                Ok((
                    id.at(first_date + date),
                    AnyTile::U32(Tile::from_plane(estimates.rect(), part)),
                ))
            })
        };
        let by_date = |all: Tile<_>| (0..all.planes()).map(move |date| (date, all.plane(date)));
        let all = Layers::of(layers::SHP_COUNT, self.shp_count)
            .with_planes(layers::LINKED.at(first_date), self.slcs)
            .with_planes(layers::MINISTACK_COHERENCE.at(first_ministack), self.ministack_coherence)
            .with_planes(layers::LOOKS.at(first_ministack), self.looks)
            .with(layers::LINKED_COHERENCE, self.temporal_coherence)
            .with(layers::DISPERSION, self.amplitude_dispersion)
            .with(layers::LINKED_CLASSES, self.classes)
            .with_all(self.estimates.into_iter().flat_map(by_date).flat_map(encode));
        let residuals = self.residuals.into_iter();
        residuals.fold(all, |all, dates| all.with_planes(layers::RESIDUAL.at(first_date), dates))
    }

    fn new(cells: Rect, mut linked: Linked) -> Self {
        drop_stand_ins(&mut linked.slcs);
        Self {
            slcs: Tile::new(cells, linked.slcs),
            ministack_coherence: Tile::new(cells, linked.ministack_coherence),
            looks: Tile::new(cells, linked.looks),
            temporal_coherence: Tile::from_plane(cells, linked.temporal_coherence),
            amplitude_dispersion: Tile::from_plane(cells, linked.amplitude_dispersion),
            shp_count: Tile::from_plane(cells, linked.shp_count),
            classes: Tile::from_plane(cells, linked.classes),
            estimates: linked.estimates.map(|estimates| Tile::new(cells, estimates)),
            residuals: None,
        }
    }
}

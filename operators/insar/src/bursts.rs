use std::sync::Arc;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use swathflow_kernels::bursts::{
    BurstChoice, count_date, equal_fullness, mean_phase_difference, phase_step, window_fullness,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{AnyTile, Sample};

use crate::Complex32;

/// The patches along each side of an overlap that are searched.
const SEARCHED: usize = 24;
/// The most patches in which a phase step is measured.
const MAX_PATCHES: usize = 64;

/// The layers of one linked burst. Each has one plane, and is read in the burst's own pixels.
#[derive(Clone)]
pub struct Burst {
    /// The burst's position in the mosaic.
    pub place: Rect,
    /// The complex layers to join, such as linked SLCs. 0 is no data.
    pub complex: Vec<Source<Tile<Complex32>>>,
    /// The real layers to join, such as temporal coherence. NaN is no data.
    pub real: Vec<Source<Tile<f64>>>,
    /// The count of SHPs, which is above 0 where the burst has data.
    pub shp_count: Source<Tile<f64>>,
    /// The linked SLCs that show which dates each pixel has.
    pub slcs: Vec<Source<Tile<Complex32>>>,
}

/// Overlapping bursts that have the same layers. Clones are cheap.
#[derive(Clone)]
pub struct BurstMosaic {
    bursts: Arc<[Burst]>,
    halo: Shape,
}

/// The phases that make bursts agree where they overlap.
///
/// The ionosphere and timing errors give each burst of a date a phase of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BurstPhaseOffsets {
    /// The phase to add, in radians, by burst and then by complex layer.
    pub radians: Vec<Vec<f32>>,
    /// The first burst that overlaps the others by less than a window, so that its offsets are unreliable.
    pub poorly_measured: Option<usize>,
}

/// A part of an overlap, with its [`equal_fullness`].
type Patch = (Rect, Array2<u32>);

impl Burst {
    /// Reads one of the burst's layers at the mosaic's pixels `part`.
    fn read<P: Sample>(&self, layer: &Source<Tile<P>>, part: Rect) -> Result<Tile<P>> {
        layer.read(part.relative_to(&self.place))
    }

    fn fullness(&self, part: Rect, halo: Shape) -> Result<Array2<u32>> {
        let around = part.grow(halo).intersect(&self.place).expect("the part is within the burst");
        let counts = self.read(&self.shp_count, around)?;
        Ok(window_fullness(counts.plane_view(0), part.relative_to(&around), halo))
    }

    /// Measures the phase by which this burst's complex `layer` leads that of `other`.
    fn step_to(&self, other: &Self, layer: usize, patches: &[Patch]) -> Result<f32> {
        let mean = |(part, fullness): &Patch| {
            let first = self.read(&self.complex[layer], *part)?;
            let second = other.read(&other.complex[layer], *part)?;
            Ok(mean_phase_difference(first.plane_view(0), second.plane_view(0), fullness.view()))
        };
        Ok(phase_step(&patches.iter().map(mean).collect::<Result<Vec<_>>>()?))
    }
}

impl BurstMosaic {
    /// Creates the mosaic of `bursts`, which were linked with windows of `halo`.
    ///
    /// # Errors
    ///
    /// Fails if there are no bursts, or if they differ in their numbers of layers.
    pub fn new(bursts: Vec<Burst>, halo: Shape) -> Result<Self> {
        let counts = |burst: &Burst| (burst.complex.len(), burst.real.len());
        if bursts.is_empty() || bursts.iter().any(|burst| counts(burst) != counts(&bursts[0])) {
            return Err(Error::usage("a mosaic needs bursts that have the same layers"));
        }
        Ok(Self { bursts: bursts.into(), halo })
    }

    /// Measures the phase steps in the overlaps, breadth first from the first burst, and accumulates them.
    ///
    /// It reads a bounded number of windows of each overlap, on the calling thread.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read.
    pub fn phase_offsets(&self) -> Result<BurstPhaseOffsets> {
        let bursts = &self.bursts;
        let layers = bursts[0].complex.len();
        let mut radians = vec![vec![0.0; layers]; bursts.len()];
        let mut has_full_window = vec![false; bursts.len()];
        let mut visited = Vec::new();
        let mut next = 0;
        while let Some(unvisited) = (0..bursts.len()).find(|burst| !visited.contains(burst)) {
            if next == visited.len() {
                visited.push(unvisited);
            }
            let known = visited[next];
            for other in Vec::from_iter((0..bursts.len()).filter(|burst| !visited.contains(burst)))
            {
                let patches = self.shared_patches(&bursts[known], &bursts[other])?;
                if patches.is_empty() {
                    continue;
                }
                let step = |layer| bursts[known].step_to(&bursts[other], layer, &patches);
                let offsets = (0..layers).map(|layer| Ok(radians[known][layer] + step(layer)?));
                radians[other] = offsets.collect::<Result<_>>()?;
                let mut fullness = patches.iter().flat_map(|(_, fullness)| fullness);
                has_full_window[other] = fullness.any(|&it| it as usize == self.window().area());
                visited.push(other);
            }
            next += 1;
        }
        let poorly_measured = (1..bursts.len()).find(|&burst| !has_full_window[burst]);
        Ok(BurstPhaseOffsets { radians, poorly_measured })
    }

    fn window(&self) -> Shape {
        Shape::new(2 * self.halo.rows + 1, 2 * self.halo.cols + 1)
    }

    /// Finds patches at least a window apart in which both bursts have comparable pixels.
    fn shared_patches(&self, first: &Burst, second: &Burst) -> Result<Vec<Patch>> {
        let Some(overlap) = first.place.intersect(&second.place) else { return Ok(Vec::new()) };
        let window = self.window();
        let mut patches = Vec::new();
        for top in overlap.rows().step_by(window.rows.max(overlap.shape().rows / SEARCHED)) {
            for left in overlap.cols().step_by(window.cols.max(overlap.shape().cols / SEARCHED)) {
                let part =
                    Rect::at(top, left, window).intersect(&overlap).expect("it starts within");
                let [first, second] = [first, second].map(|burst| burst.fullness(part, self.halo));
                let fullness = equal_fullness(first?.view(), second?.view());
                patches.extend(fullness.iter().any(|&it| it > 0).then_some((part, fullness)));
            }
        }
        let step = patches.len().div_ceil(MAX_PATCHES).max(1);
        Ok(patches.into_iter().step_by(step).collect())
    }

    /// Chooses each pixel's burst within `rect`, and returns the complex and then the real layers there.
    ///
    /// Each layer is read only when the iterator reaches it.
    ///
    /// # Errors
    ///
    /// Fails if a layer cannot be read.
    pub fn join(
        &self,
        rect: Rect,
        offsets: &Arc<BurstPhaseOffsets>,
    ) -> Result<impl Iterator<Item = Result<AnyTile>> + use<>> {
        let block = JoinedBlock::choose(self, rect)?;
        let offsets = Arc::clone(offsets);
        let complex = self.bursts[0].complex.len();
        Ok((0..complex + self.bursts[0].real.len()).map(move |layer| {
            match layer.checked_sub(complex) {
                None => {
                    let phasors = Vec::from_iter(
                        offsets.radians.iter().map(|all| Complex32::cis(all[layer])),
                    );
                    let shifted = |burst: usize, sample| sample * phasors[burst];
                    block
                        .layer(|burst| &burst.complex[layer], Complex32::ZERO, shifted)
                        .map(AnyTile::C32)
                }
                Some(layer) => block
                    .layer(|burst| &burst.real[layer], f64::NAN, |_, value| value)
                    .map(AnyTile::F64),
            }
        }))
    }
}

/// One rectangle of a mosaic, whose pixels have their bursts.
struct JoinedBlock {
    bursts: Arc<[Burst]>,
    rect: Rect,
    choice: BurstChoice,
    /// The bursts that are used, each with the part that it covers.
    parts: Vec<(usize, Rect)>,
}

impl JoinedBlock {
    fn choose(BurstMosaic { bursts, halo }: &BurstMosaic, rect: Rect) -> Result<Self> {
        let covered =
            |(index, burst): (usize, &Burst)| Some((index, rect.intersect(&burst.place)?));
        let mut parts = Vec::from_iter(bursts.iter().enumerate().filter_map(covered));
        let mut choice = BurstChoice::new(rect);
        for &(index, part) in &parts {
            let burst = &bursts[index];
            let mut dates = Array2::zeros(part.shape().dim());
            for slc in burst.slcs.iter().filter(|_| parts.len() > 1) {
                count_date(&mut dates, burst.read(slc, part)?.plane_view(0));
            }
            choice.offer(index, part, dates.view(), burst.fullness(part, *halo)?.view());
        }
        parts.retain(|&(index, _)| choice.uses(index));
        Ok(Self { bursts: Arc::clone(bursts), rect, choice, parts })
    }

    fn layer<P: Sample>(
        &self,
        source: impl Fn(&Burst) -> &Source<Tile<P>>,
        no_data: P,
        adjust: impl Fn(usize, P) -> P,
    ) -> Result<Tile<P>> {
        let mut mosaic = Array2::from_elem(self.rect.shape().dim(), no_data);
        for &(index, part) in &self.parts {
            let burst = &self.bursts[index];
            let values = burst.read(source(burst), part)?;
            let adjust = |value| adjust(index, value);
            self.choice.copy(index, part, values.plane_view(0), mosaic.view_mut(), adjust);
        }
        Ok(Tile::from_plane(self.rect, mosaic))
    }
}

/// The joining of linked bursts into one image.
pub trait JoinBursts<'scope, T: ImageTime> {
    /// Makes the layers of `mosaic` at each rectangle: the complex ones with `offsets` added, and then the real.
    ///
    /// A pixel takes all its layers from one burst: of those that have most of its dates, the first in which
    /// its window is fullest. Each rectangle is made on the worker that has it, which reads the bursts
    /// itself. The operator holds nothing and waits for nothing.
    ///
    /// ```
    /// use swathflow_insar::{Burst, BurstMosaic, Complex32, JoinBursts};
    /// use swathflow_insar::{prelude::*, tiles::LayerSample};
    ///
    /// let burst = |top, phase| {
    ///     let slc = Source::from(Tile::whole(ndarray::Array3::from_elem((1, 20, 20), Complex32::cis(phase))));
    ///     let shp_count = Source::from(Tile::whole(ndarray::Array3::ones((1, 20, 20))));
    ///     let place = Rect::at(top, 0, Shape::square(20));
    ///     Burst { place, complex: vec![slc.clone()], real: Vec::new(), shp_count, slcs: vec![slc] }
    /// };
    /// let mosaic = BurstMosaic::new(vec![burst(0, 0.5), burst(12, 1.5)], Shape::square(1))?;
    /// let offsets = mosaic.phase_offsets()?;
    /// let joined = run_locally(1, move |scope, status| {
    ///     [Rect::whole(Shape::new(32, 20))].to_stream(scope).join_bursts(&mosaic, &offsets, status)
    /// })?;
    /// let slc = Complex32::restore(joined[0][0].clone()).expect("the first layer is complex");
    /// assert!(slc.view().iter().all(|sample| (sample.arg() - 0.5).abs() < 1e-5));
    /// # Ok::<(), Error>(())
    /// ```
    fn join_bursts(
        self,
        mosaic: &BurstMosaic,
        offsets: &BurstPhaseOffsets,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<AnyTile>>;
}

impl<'scope, T: ImageTime> JoinBursts<'scope, T> for StreamVec<'scope, T, Rect> {
    fn join_bursts(
        self,
        mosaic: &BurstMosaic,
        offsets: &BurstPhaseOffsets,
        status: &Status,
    ) -> StreamVec<'scope, T, Vec<AnyTile>> {
        let mosaic = mosaic.clone();
        let offsets = Arc::new(offsets.clone());
        self.work("JoinBursts", status, move |rect| mosaic.join(rect, &offsets)?.collect())
    }
}

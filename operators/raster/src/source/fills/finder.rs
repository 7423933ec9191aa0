//! Finds the fills in each window that is read of one file.

use std::sync::OnceLock;

use swathflow_kernels::fills::{
    Content, FillCriteria, LARGEST_CORE, LEAST_SENTINEL, find_patches, is_sentinel,
};
use swathflow_tiles::with_samples;

use super::FillSearch;
use crate::prelude::*;
use crate::source::decoding::{Decoding, StoredBands};
use crate::source::planes::{Planes, widened};

/// The most samples that are read at once around a window.
const MAX_CONTEXT: usize = 1 << 19;
/// The pixels of each edge of an image that are tested for a collar.
const EDGE_POINTS: usize = 12;

/// The rule for one file's fills. The file is sampled only once a value that may be one is met.
#[derive(Debug)]
pub struct FillFinder {
    pub search: FillSearch,
    content: Content,
    /// All of the file's bands of data, whichever are read.
    bands: Vec<usize>,
    /// Whether the file has another way to mark no data, so that its black and white are data.
    is_trusted: bool,
    criteria: OnceLock<Result<FillCriteria>>,
    has_white_edge: OnceLock<Result<bool>>,
}

/// One window of a file, as it was read.
struct Window<'a> {
    stored: StoredBands<'a>,
    /// The number of the band in each plane.
    read: &'a [usize],
    in_file: Rect,
}

impl FillFinder {
    /// Creates the rule for a file whose `bands` hold data. One that `is_trusted` marks no data in another way.
    pub fn new(bands: Vec<usize>, is_trusted: bool, content: Content, search: &FillSearch) -> Self {
        let (criteria, has_white_edge) = Default::default();
        Self { search: search.clone(), content, bands, is_trusted, criteria, has_white_edge }
    }

    /// Masks the fills in `planes`, which hold `in_file` of the bands `read`, and returns its patches of zeros
    /// for the caller to mask.
    pub fn apply(
        &self,
        stored: StoredBands,
        read: &[usize],
        in_file: Rect,
        planes: &mut Planes,
    ) -> Result<Option<Array2<bool>>> {
        let StoredBands { file, decoding, .. } = stored;
        let window = Window { stored, read, in_file };
        let white = decoding.largest();
        if !self.bands.contains(&read[0]) {
            return Ok(None);
        }
        for (plane, &band) in read.iter().enumerate() {
            for value in sentinels_in(planes, plane, decoding) {
                let Some(core) = self.core_of_sentinel(&window, value)? else { continue };
                let matches = matching(planes, plane, value);
                let fill = match core {
                    1 => matches,
                    _ => window.patches(&matches, value, &[band], core)?,
                };
                if planes.drop_in(plane..plane + 1, &fill) {
                    self.search.record(value, &file.path);
                }
            }
        }
        if self.is_trusted {
            return Ok(None);
        }
        if white.is_finite()
            && count(planes, white) > 0
            && self.criteria(&window)?.has_abrupt_white
            && self.has_white_edge(&window)?
        {
            let collar = self.patches_in_all_bands(&window, planes, white, LARGEST_CORE)?;
            if planes.drop_in_all_bands(&collar) {
                self.search.record(white, &file.path);
            }
        }
        let core =
            if may_have_patch(planes, &window)? { self.criteria(&window)?.zero_core } else { None };
        core.map(|core| self.patches_in_all_bands(&window, planes, 0.0, core)).transpose()
    }

    /// Returns the core that a patch of `value` needs, or `None` if it is data.
    fn core_of_sentinel(&self, window: &Window, value: f64) -> Result<Option<usize>> {
        let largest = window.stored.decoding.largest();
        if self.is_trusted && value == largest {
            return Ok(None);
        }
        let is_float = !largest.is_finite();
        Ok(match self.criteria(window)?.is_far_from(value) {
            true if is_float || value <= -9999.0 => Some(1),
            // A sensor saturates at the top of its range, but no measurement rests at the bottom. -99 is no bottom.
            false if value >= -LEAST_SENTINEL => None,
            _ => Some(LARGEST_CORE),
        })
    }

    fn patches_in_all_bands(
        &self,
        window: &Window,
        planes: &Planes,
        value: f64,
        core: usize,
    ) -> Result<Array2<bool>> {
        let mut matches = matching(planes, 0, value);

        for &band in self.bands.iter().filter(|&&band| band != window.read[0]) {
            if !matches.iter().any(|&it| it) {
                return Ok(matches);
            }
            matches &= &match window.read.iter().position(|&it| it == band) {
                Some(plane) => matching(planes, plane, value),
                None => window.read_matches(window.in_file, value, &[band])?,
            };
        }
        window.patches(&matches, value, &self.bands, core)
    }

    fn criteria(&self, Window { stored, .. }: &Window) -> Result<FillCriteria> {
        let judge = || {
            let white = stored.decoding.largest();
            let mut bands = [0, self.bands.len() / 2, self.bands.len() - 1].to_vec();
            bands.dedup();
            let is_fill = |value| value != white && is_sentinel(value);
            let sample = |at: usize| Ok(stored.sample(self.bands[at])?.without(is_fill));
            let samples = bands.into_iter().map(sample).collect::<Result<Vec<_>>>()?;
            Ok(FillCriteria::of(&samples, self.content, white))
        };
        self.criteria.get_or_init(judge).clone()
    }

    /// Tells whether nearly all of one edge of the image is white, as under a collar.
    fn has_white_edge(&self, window: &Window) -> Result<bool> {
        let judge = || {
            let (size, white) = (window.stored.file.size, window.stored.decoding.largest());
            let mut counts = [0; 4];
            for at in 0..EDGE_POINTS {
                let [row, col] =
                    [size.rows, size.cols].map(|it| (2 * at + 1) * it / (2 * EDGE_POINTS));
                let points = [(0, col), (size.rows - 1, col), (row, 0), (row, size.cols - 1)];
                for (count, (row, col)) in counts.iter_mut().zip(points) {
                    let is_white =
                        window.read_matches(Rect::pixel(row, col), white, &self.bands)?;
                    *count += usize::from(is_white[(0, 0)]);
                }
            }
            Ok(counts.iter().any(|&count| count + 2 >= EDGE_POINTS))
        };
        self.has_white_edge.get_or_init(judge).clone()
    }
}

impl Window<'_> {
    fn patches(
        &self,
        matches: &Array2<bool>,
        value: f64,
        bands: &[usize],
        core: usize,
    ) -> Result<Array2<bool>> {
        let read = |rect| self.read_matches(rect, value, bands);
        find_patches(matches, (self.in_file, self.stored.file.size), core, read)
    }

    /// Reads which pixels of `rect` of the file hold `value` in all of `bands`.
    fn read_matches(&self, rect: Rect, value: f64, bands: &[usize]) -> Result<Array2<bool>> {
        let Shape { rows, cols } = rect.shape();
        let mut matches = Array2::from_elem((rows, cols), false);
        let strip = Shape::new((MAX_CONTEXT / (cols * bands.len())).max(1), cols);
        for part in Grid::new(rect.shape(), strip).rects() {
            let in_file = Rect::at(rect.top + part.top, rect.left, part.shape());
            let stored = self.stored.read(bands, in_file)?;
            let in_all = stored.fold_axis(Axis(0), true, |&all, &own| all & (own == value));
            matches.slice_mut(s![part.rows(), ..]).assign(&in_all);
        }
        Ok(matches)
    }
}

fn matching(planes: &Planes, plane: usize, value: f64) -> Array2<bool> {
    with_samples!(&planes.samples, tile => tile.plane_view(plane).mapv(|it| widened(it) == value))
}

/// Counts the pixels of the first plane that round to `value` in single precision, which vectorises best.
fn count(planes: &Planes, value: f64) -> u32 {
    with_samples!(&planes.samples, tile => {
        tile.plane_view(0).fold(0, |count, &it| count + u32::from(widened(it) as f32 == value as f32))
    })
}

/// Tells whether zeros may be part of a patch. A lone one, as at a pair's reference pixel, is not.
fn may_have_patch(planes: &Planes, window: &Window) -> Result<bool> {
    match count(planes, 0.0) {
        1 => {}
        zeros => return Ok(zeros > 0),
    }
    let (zeros, Rect { top, left, .. }) = (matching(planes, 0, 0.0), window.in_file);
    let Some(at) = zeros.iter().position(|&is_zero| is_zero) else { return Ok(false) };
    let pixel = Rect::pixel(top + at / zeros.ncols(), left + at % zeros.ncols());
    let around = pixel.grow(Shape::square(1)).clip(window.stored.file.size);
    Ok(window.read_matches(around, 0.0, &window.read[..1])?.iter().filter(|it| **it).count() > 1)
}

/// Lists the sentinels among the valid pixels of `plane`.
fn sentinels_in(planes: &Planes, plane: usize, decoding: &Decoding) -> Vec<f64> {
    const LEAST_BYTE: f64 = i8::MIN as f64;
    // In 16 bits, 9999 is an ordinary reflectance.
    let (low, high) = match decoding {
        Decoding::U8 | Decoding::Palette(_) | Decoding::Decibels => return Vec::new(),
        Decoding::SignedBytes => (LEAST_BYTE, f64::INFINITY),
        Decoding::U16 | Decoding::I16 => (-LEAST_SENTINEL, decoding.largest()),
        Decoding::F32 | Decoding::F64 => (-LEAST_SENTINEL, LEAST_SENTINEL),
    };
    let is_far = |value: f64| (value <= low) | (value >= high);
    let valid = planes.masks[plane].as_ref().map(|mask| mask.plane_view(0));
    let mut found = Vec::new();
    with_samples!(&planes.samples, tile => {
        let values = tile.plane_view(plane);
        // The first test vectorises, and most windows end there.
        let may_be_far = |value: f32| (value <= low as f32) | (value >= high as f32);
        if values.fold(false, |any, &it| any | may_be_far(widened(it) as f32)) {
            for (at, &value) in values.indexed_iter().filter(|(_, it)| is_far(widened(**it))) {
                let value = widened(value);
                if !found.contains(&value)
                    && valid.is_none_or(|valid| valid[at] != 0)
                    && (is_sentinel(value) || value == LEAST_BYTE)
                {
                    found.push(value);
                }
            }
        }
    });
    found
}

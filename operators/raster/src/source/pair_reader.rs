use ndarray::{Array2, ArrayView2, s};

use super::mask::MaskReader;
use super::{LabelReader, Mask, RealRaster, RealReader, UnwrappedPairs};
use crate::opening::open_file_allowance;
use crate::prelude::*;

/// Kilometres of motion. Bytes in the wrong order give far more.
const MOST_RADIANS: f32 = 1e7;

/// A window of one pair.
pub struct PairWindow {
    /// The phase of `earlier x conj(later)` in radians, or NaN without data.
    pub phase: Array2<f32>,
    /// The coherence, from 0 to 1, with 0 for no data.
    pub coherence: Option<Array2<f32>>,
    /// The connected components, with 0 where the unwrapping is not trusted.
    pub components: Option<Tile<u32>>,
}

struct OpenPair {
    phase: RealReader,
    coherence: Option<RealReader>,
    components: Option<LabelReader>,
}

impl OpenPair {
    fn read(&mut self, window: Rect) -> Result<PairWindow> {
        let rule = "no unwrapped phase is so large; check its byte order or, if that is a fill, name it with --nodata";
        Ok(PairWindow {
            phase: self.phase.read_within(window, -MOST_RADIANS, MOST_RADIANS, rule)?,
            coherence: self.coherence.as_ref().map(|it| it.read_coherence(window)).transpose()?,
            components: self.components.as_mut().map(|it| it.read(window)).transpose()?,
        })
    }
}

impl PairWindow {
    /// Puts its first pixels at `place` within `window`, whose other pixels have no data.
    fn padded(self, window: Rect, place: Rect) -> Self {
        fn pad<P: Copy>(own: ArrayView2<P>, window: Rect, place: Rect, blank: P) -> Array2<P> {
            let mut all = Array2::from_elem(window.shape().dim(), blank);
            let own = own.slice(s![..place.shape().rows, ..place.shape().cols]);
            all.slice_mut(s![place.rows(), place.cols()]).assign(&own);
            all
        }
        Self {
            phase: pad(self.phase.view(), window, place, f32::NAN),
            coherence: self.coherence.map(|own| pad(own.view(), window, place, 0.0)),
            components: (self.components)
                .map(|own| Tile::from_plane(window, pad(own.plane_view(0), window, place, 0))),
        }
    }
}

/// A reader of windows of [`UnwrappedPairs`]. Each worker needs its own.
pub struct PairReader {
    network: Arc<UnwrappedPairs>,
    /// The first few pairs' files stay open, and the rest are opened for each read.
    open: Vec<OpenPair>,
    max_open: usize,
    mask: Option<MaskReader>,
}

impl PairReader {
    /// Creates a reader for one of `readers` in this process, which share its limit on open files,
    /// and `bytes` for the decoders of the files that stay open.
    pub fn new(network: &Arc<UnwrappedPairs>, readers: usize, bytes: usize) -> Self {
        let first = &network.files[0];
        let files =
            1 + usize::from(first.coherence.is_some()) + usize::from(first.components.is_some());
        // A decoder keeps its window, the compressed block, and GDAL's copy.
        let each = files * ((400 << 10) + 4 * network.extent.block.area() * size_of::<f32>());
        Self {
            network: Arc::clone(network),
            open: Vec::new(),
            max_open: (open_file_allowance(readers)
                / files
                / first.phase.file().files.len().max(1))
            .min(bytes / readers / each),
            mask: network.mask.as_ref().map(Mask::reader),
        }
    }

    /// Reads `rect`, which counts from the crop's corner, and calls `each` with every pair's index
    /// and window.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or holds a value that no phase, coherence or label has.
    pub fn read(&mut self, rect: Rect, mut each: impl FnMut(usize, PairWindow)) -> Result<()> {
        let window = self.network.extent.in_file(rect);
        let kept = self.mask.as_mut().map(|mask| mask.read(window, rect)).transpose()?;
        for (pair, files) in self.network.files.iter().enumerate() {
            if pair >= self.open.len() {
                self.open.push(OpenPair {
                    phase: files.phase.reader()?,
                    coherence: files.coherence.as_ref().map(RealRaster::reader).transpose()?,
                    components: files.components.as_ref().map(LabelReader::new),
                });
            }
            let place = pair.min(self.open.len() - 1);
            let open = &mut self.open[place];
            let mut read = match self.network.part_of_pair(pair, window) {
                Some((in_file, _)) if in_file.shape() == window.shape() => open.read(in_file)?,
                Some((in_file, place)) => open.read(in_file)?.padded(window, place),
                None => open.read(Rect::pixel(0, 0))?.padded(window, Rect::default()),
            };
            let phase = &mut read.phase;
            if files.is_reversed {
                *phase *= -1.0;
            }
            if let Some(kept) = &kept {
                phase.zip_mut_with(&kept.plane_view(0), |phase, &kept| {
                    *phase = if kept == 0 { f32::NAN } else { *phase }
                });
            }
            each(pair, read);
            self.open.truncate(self.max_open);
        }
        Ok(())
    }
}

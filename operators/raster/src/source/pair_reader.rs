use std::sync::Arc;

use ndarray::Array2;
use swathflow_tiles::{Rect, Result, Tile};

use super::mask::MaskReader;
use super::{LabelReader, Mask, RealRaster, RealReader, UnwrappedPairs};
use crate::gdal_calls::open_file_allowance;

/// Kilometres of motion. Bytes in the wrong order, or an untagged fill, give far more.
const MOST_RADIANS: f32 = 1e7;

/// A window of one pair.
pub struct PairWindow {
    /// Of `earlier x conj(later)`, or NaN without data.
    pub phase: Array2<f32>,
    /// From 0 to 1.
    pub coherence: Option<Array2<f32>>,
    /// 0 is not trusted.
    pub components: Option<Tile<u32>>,
}

struct OpenPair {
    phase: RealReader,
    coherence: Option<RealReader>,
    components: Option<LabelReader>,
}

/// Reads windows of [`UnwrappedPairs`]. Each worker needs its own.
pub struct PairReader {
    network: Arc<UnwrappedPairs>,
    /// The first few pairs' files stay open, and the rest are opened for each read.
    open: Vec<OpenPair>,
    max_open: usize,
    mask: Option<MaskReader>,
}

impl PairReader {
    /// For one of `readers` in this process, which share its limit on open files, and `bytes` for the
    /// decoders of the files that stay open.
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

    /// Gives `each` pair's place and window in turn. `rect` counts from the crop's corner.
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
            let window = self.network.overlap.in_file(pair, window);
            let rule = "no unwrapped phase is so large; check its byte order and its no-data value";
            let mut phase = open.phase.read_within(window, -MOST_RADIANS, MOST_RADIANS, rule)?;
            if files.is_reversed {
                phase *= -1.0;
            }
            if let Some(kept) = &kept {
                phase.zip_mut_with(&kept.plane_view(0), |phase, &kept| {
                    *phase = if kept == 0 { f32::NAN } else { *phase }
                });
            }
            let coherence =
                open.coherence.as_ref().map(|reader| reader.read_coherence(window)).transpose()?;
            let components =
                open.components.as_mut().map(|reader| reader.read(window)).transpose()?;
            each(pair, PairWindow { phase, coherence, components });
            self.open.truncate(self.max_open);
        }
        Ok(())
    }
}

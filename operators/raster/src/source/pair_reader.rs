use std::cell::RefCell;
use std::rc::Rc;

use swathflow_kernels::series::UnwrappedPair;

use super::{LabelReader, Mask, RealRaster, RealReader, UnwrappedPairs};
use crate::opening::open_file_allowance;
use crate::prelude::*;

/// The pixels of about four windows.
const FEW_PIXELS: usize = 1 << 17;

struct OpenPair {
    phase: RealReader,
    coherence: Option<RealReader>,
    components: Option<LabelReader>,
}

impl OpenPair {
    fn read(&mut self, window: Rect) -> Result<UnwrappedPair> {
        let rule = "no unwrapped phase is so large; check its byte order or, if that is a fill, name it with --nodata";
        let phase = self.phase.read_within(
            window,
            -UnwrappedPair::MOST_RADIANS,
            UnwrappedPair::MOST_RADIANS,
            rule,
        )?;
        let coherence = self.coherence.as_ref().map(|it| it.read_coherence(window)).transpose()?;
        let labels = self.components.as_mut().map(|it| it.read(window)).transpose()?;
        Ok(UnwrappedPair { phase, coherence, components: labels.map(Tile::into_plane) })
    }
}

/// Puts the first pixels of `pair` at `place` within `window`, whose other pixels have no data.
fn padded(pair: UnwrappedPair, window: Rect, place: Rect) -> UnwrappedPair {
    fn pad<P: Copy>(own: Array2<P>, window: Rect, place: Rect, blank: P) -> Array2<P> {
        let mut all = Array2::from_elem(window.shape().dim(), blank);
        let own = own.slice(s![..place.shape().rows, ..place.shape().cols]);
        all.slice_mut(s![place.rows(), place.cols()]).assign(&own);
        all
    }
    UnwrappedPair {
        phase: pad(pair.phase, window, place, f32::NAN),
        coherence: pair.coherence.map(|own| pad(own, window, place, 0.0)),
        components: pair.components.map(|own| pad(own, window, place, 0)),
    }
}

impl UnwrappedPairs {
    /// Returns the source of the crop, which gives each pair's window in turn as it is asked for.
    ///
    /// This process has `readers`, which share its limit on open files, and `bytes` for the decoders of the
    /// files that stay open. The other files are opened for each read.
    pub fn into_source(
        self,
        readers: usize,
        bytes: usize,
    ) -> Source<Box<dyn Iterator<Item = Result<UnwrappedPair>>>> {
        let first = &self.files[0];
        let files =
            1 + usize::from(first.coherence.is_some()) + usize::from(first.components.is_some());
        // A decoder keeps its window, the compressed block, and GDAL's copy.
        let each = files * ((400 << 10) + 4 * self.extent.block.area() * size_of::<f32>());
        let allowed = open_file_allowance(readers) / files / first.phase.file().files.len().max(1);
        // For a few reads, a decoder's fresh memory costs more than opening its file again.
        let is_read_often = self.extent.size().area() > readers * FEW_PIXELS;
        let most_open = if is_read_often { allowed.min(bytes / readers / each) } else { 0 };
        let network = Arc::new(self);
        Source::new(move || {
            let (network, open) = (Arc::clone(&network), Rc::new(RefCell::new(Vec::new())));
            let mut mask = network.mask.as_ref().map(Mask::reader);
            Ok(move |rect| {
                let (network, open, window) =
                    (Arc::clone(&network), Rc::clone(&open), network.extent.in_file(rect));
                let kept = mask.as_mut().map(|mask| mask.read(window, rect)).transpose()?;
                let hidden = kept.map(|kept| kept.plane_view(0).mapv(|kept| kept == 0));
                let pairs = (0..network.files.len()).map(move |pair| {
                    let mut read = network.read_pair(pair, window, &mut open.borrow_mut())?;
                    open.borrow_mut().truncate(most_open);
                    hidden.iter().for_each(|hidden| read.mask(hidden));
                    Ok(read)
                });
                Ok(Box::new(pairs) as Box<dyn Iterator<Item = _>>)
            })
        })
    }

    /// Reads `window` of one pair. `open` has the first few pairs' files, and gets this one's if it lacks them.
    fn read_pair(
        &self,
        pair: usize,
        window: Rect,
        open: &mut Vec<OpenPair>,
    ) -> Result<UnwrappedPair> {
        let files = &self.files[pair];
        if pair >= open.len() {
            open.push(OpenPair {
                phase: files.phase.reader()?,
                coherence: files.coherence.as_ref().map(RealRaster::reader).transpose()?,
                components: files.components.as_ref().map(LabelReader::new),
            });
        }
        let place = pair.min(open.len() - 1);
        let open = &mut open[place];
        let mut read = match self.part_of_pair(pair, window) {
            Some((in_file, _)) if in_file.shape() == window.shape() => open.read(in_file)?,
            Some((in_file, place)) => padded(open.read(in_file)?, window, place),
            None => padded(open.read(Rect::pixel(0, 0))?, window, Rect::default()),
        };
        if files.is_reversed {
            read.phase *= -1.0;
        }
        Ok(read)
    }
}

//! Reads the images to unwrap, and each linked date once for all its pairs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use swathflow_kernels::groups::form_linked_pair;
use swathflow_kernels::unwrap::IfgSample;
use swathflow_tiles::Reader;
use swathflow_tiles::ndarray::{Array2, ArrayView2};
use swathflow_tiles::prelude::*;

use super::image::{Pixels, SharedLayer, WrappedImage};

/// One worker's reader of `images`. It keeps the files of one run of them open.
pub struct ImageReader {
    images: Arc<[WrappedImage]>,
    run: Range<usize>,
    own: Option<Reader<Tile<IfgSample>>>,
    dates: OpenLayers<u16>,
    coherences: OpenLayers<f32>,
}

impl ImageReader {
    pub fn new(images: Arc<[WrappedImage]>) -> Self {
        let (run, own, dates, coherences) = Default::default();
        Self { images, run, own, dates, coherences }
    }

    /// Reads `rect` of one `image` of a `run`. Only pairs of linked dates share a run.
    pub fn read(
        &mut self,
        image: usize,
        run: &Range<usize>,
        rect: Rect,
    ) -> Result<Tile<IfgSample>> {
        if self.run != *run {
            self.begin(run);
        }
        let pair = match &self.images[image].pixels {
            Pixels::Own { source, .. } => {
                return self.own.get_or_insert_with(|| source.reader())(rect);
            }
            Pixels::Linked(pair) => pair,
        };
        pair.phases.iter().chain(&pair.groups).try_for_each(|it| self.dates.load(it, rect))?;
        self.coherences.load(&pair.coherence, rect)?;
        let [phases, groups] = [&pair.phases, &pair.groups]
            .map(|both| both.each_ref().map(|(id, _)| self.dates.view(*id)));
        let coherence = self.coherences.view(pair.coherence.0);
        Ok(Tile::from_plane(rect, form_linked_pair(phases, groups, coherence)))
    }

    /// Closes the files that `run` does not need.
    fn begin(&mut self, run: &Range<usize>) {
        let mut needed = Vec::new();
        for image in &self.images[run.clone()] {
            if let Pixels::Linked(pair) = &image.pixels {
                needed.extend(pair.phases.iter().chain(&pair.groups).map(|(id, _)| *id));
                needed.push(pair.coherence.0);
            }
        }
        self.dates.0.retain(|id, _| needed.contains(id));
        self.coherences.0.retain(|id, _| needed.contains(id));
        (self.run, self.own) = (run.clone(), None);
    }
}

#[derive(Default)]
struct OpenLayers<P>(HashMap<LayerId, OpenLayer<P>>);

/// A layer's reader, with the last rectangle that it has read.
struct OpenLayer<P> {
    read: Reader<Array2<P>>,
    last: Option<(Rect, Array2<P>)>,
}

impl<P: 'static> OpenLayers<P> {
    fn load(&mut self, (id, source): &SharedLayer<P>, rect: Rect) -> Result<()> {
        let open = || OpenLayer { read: source.reader(), last: None };
        let layer = self.0.entry(*id).or_insert_with(open);
        layer.last.take_if(|(last, _)| *last != rect);
        if layer.last.is_none() {
            layer.last = Some((rect, (layer.read)(rect)?));
        }
        Ok(())
    }

    fn view(&self, id: LayerId) -> ArrayView2<'_, P> {
        self.0[&id].last.as_ref().expect("it was just loaded").1.view()
    }
}

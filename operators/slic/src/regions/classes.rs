use swathflow_tiles::prelude::*;

/// Returns a source that gives the tiles of `bands`, and then one of each of `classes`.
pub fn with_classes(
    bands: Source<Vec<ImageTile>>,
    classes: Vec<Source<ImageTile>>,
) -> Source<Vec<ImageTile>> {
    Source::new(move || {
        let mut bands = bands.reader();
        let mut classes = Vec::from_iter(classes.iter().map(Source::reader));
        Ok(move |rect| {
            let all = bands(rect)?.into_iter().map(Ok);
            all.chain(classes.iter_mut().map(|read| read(rect))).collect()
        })
    })
}

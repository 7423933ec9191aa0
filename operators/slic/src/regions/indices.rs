use swathflow_kernels::regions::NormalizedDifference;
use swathflow_tiles::Placed;
use swathflow_tiles::prelude::*;

/// Returns a source that gives the tiles of `bands`, one for each band, and then one for each of `indices`.
pub fn with_indices(
    bands: &Source<Vec<ImageTile>>,
    indices: &[NormalizedDifference],
) -> Source<Vec<ImageTile>> {
    let indices = indices.to_vec();
    bands.map(move |mut bands| {
        for index in &indices {
            let [a, b] = index.bands.map(|band| bands[band].to_f64());
            bands.push(Tile::new(bands[0].rect(), index.of_pixels(a.view(), b.view())).into());
        }
        bands
    })
}

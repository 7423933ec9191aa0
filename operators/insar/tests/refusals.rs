//! An embedder's mistakes end in an error that names them, and not in an empty result.

use std::sync::Arc;

use swathflow_insar::prelude::*;

#[test]
fn a_reference_that_cannot_serve_is_refused() {
    let chain = [(0, 1), (1, 2), (2, 3)];
    for (pixel, pairs, formed, cause) in [
        ((40, 0), &chain[..], 3, "40,0 is outside 20x30"),
        ((0, 0), &chain, 3, "0,0 has no data"),
        ((9, 9), &[(0, 1), (2, 3)], 2, "form 2 groups"),
        ((9, 9), &chain, 2, "the pair (2, 3)"),
    ] {
        let sample = |(_, row, _)| Complex32::from(f32::from(row > 0));
        let stack = Tile::whole(ndarray::Array3::from_shape_fn((4, 20, 30), sample));
        let (grid, pairs) = (Grid::new(Shape::new(20, 30), Shape::square(16)), pairs.to_vec());
        let inversion = Inversion::new(Network::new(vec![0.0, 1.0, 2.0, 3.0], pairs.clone()));
        let (inversion, settings) = (Arc::new(inversion), Unwrapping::new(grid.size()));
        let looks = Multilook { looks: Shape::square(1), window: Shape::square(3) };
        let outcome = run_locally(2, move |scope, status| {
            let table = pairs[..formed].to_vec().to_stream(scope);
            (grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
                .exchange_halo(&grid, looks.halo(), status)
                .interfere(table, &grid, looks, settings.simd, status)
                .unwrap_pairs(settings, status)
                .refer_to_pixel(pixel, settings, &inversion, status)
        });
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn impossible_dates_and_wavelengths_are_refused() {
    for (days, metres, cause) in [([12, 0], 0.0555, "in order"), ([0, 12], 5.55, "in metres")] {
        let stack = StackMetadata::new(Shape::square(8), days, metres);
        let (method, options) = Default::default();
        let error = TimeSeriesModel::new(stack, vec![(0, 1)], method, &options).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

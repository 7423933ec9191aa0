//! Halo exchange under flow control.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ndarray::Array3;
use swathflow_tiles::timely::dataflow::operators::ToStream;
use swathflow_tiles::*;

const SIZE: Shape = Shape::new(400, 53);

fn image() -> Tile<u32> {
    Tile::whole(Array3::from_shape_fn((2, SIZE.rows, SIZE.cols), |(plane, row, col)| {
        (plane + 2 * (row * 100 + col)) as u32
    }))
}

#[test]
fn every_partition_is_right_and_no_more_is_in_flight_than_the_window_says() {
    for (read, tile, halo, slack, workers) in [
        ((3, 53), (16, 16), (7, 10), 0, 3),
        ((32, 20), (5, 9), (0, 0), 4, 2),
        ((10, 10), (10, 10), (25, 3), 2, 4),
        ((1, 1), (40, 60), (1, 1), 1, 1),
    ] {
        let [read, tile, halo] = [read, tile, halo].map(|(rows, cols)| Shape::new(rows, cols));
        let (source, grid) = (Grid::new(SIZE, read), Grid::new(SIZE, tile));
        let window = Window::new(&source, &grid, slack, |rect| rect.grow(halo));
        let (bound, tiles) = (window.pixels_ahead(), grid.ids().len());
        assert!(bound < SIZE.area() / 4);
        let (admitted, finished) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let done = run_locally(workers, move |scope, status| {
            let (flow, whole, expected) = (Flow::new(&source, status), image(), image());
            let admitted = Arc::clone(&admitted);
            let seen = Arc::clone(&finished);
            let finished = Arc::clone(&finished);
            (source.split(&whole, scope.index(), scope.peers()).to_stream(scope).admit(&flow))
                .work("Read", status, move |tile| {
                    let area = tile.rect().area();
                    assert!(admitted.fetch_add(area, SeqCst) + area <= seen.load(SeqCst) + bound);
                    Ok(tile)
                })
                .exchange_halo(&grid, halo, status)
                .work("Check", status, move |partition| {
                    let wanted = expected.crop(partition.core.grow(halo));
                    assert_eq!(Some(partition.assemble()), wanted);
                    finished.fetch_add(partition.core.area(), SeqCst);
                    Ok(partition.core)
                })
                .report(&flow, &window, 1)
        });
        assert_eq!(done.unwrap().len(), tiles);
    }
}

#[test]
fn an_error_opens_the_gates_without_a_runner() {
    let outcome = run_locally(3, |scope, status| {
        let grid = Grid::new(SIZE, Shape::square(10));
        let flow = Flow::new(&grid, status);
        (grid.split(&image(), scope.index(), scope.peers()).to_stream(scope).admit(&flow))
            .work(
                "Fail",
                status,
                |tile| if tile.rect().top == 100 { bail!("lost") } else { Ok(tile) },
            )
            .report(&flow, &Window::new(&grid, &grid, 1, |rect| rect), 1)
    });
    assert_eq!(outcome, Err(Error::failed("lost")));
}

#[test]
fn tiles_that_overlap_or_stray_are_errors() {
    let stray = Tile::new(Rect::at(399, 0, Shape::new(2, 1)), Array3::zeros((2, 2, 1)));
    let corner = image().crop(Rect::whole(Shape::square(2))).unwrap();
    for (extra, word) in [(stray, "outside"), (corner, "both hold")] {
        let outcome = run_locally(1, move |scope, status| {
            [extra.clone(), image()].to_stream(scope).collect_image(SIZE, status)
        });
        assert!(outcome.unwrap_err().to_string().contains(word));
    }
}

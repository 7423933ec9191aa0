//! The order in which the checkerboard's tiles run.

use std::sync::{Arc, Mutex};

use swathflow_slic::InTwoPhases;
use swathflow_tiles::timely::dataflow::InputHandle;
use swathflow_tiles::timely::dataflow::operators::Probe;
use swathflow_tiles::{Grid, Shape, Status, TileId, timely};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    EvenStarts(u64, TileId),
    EvenEnds(u64, TileId),
    OddStarts(u64, TileId),
}

const ACROSS: usize = 5;
const LAST_EVEN: TileId = ACROSS * ACROSS - 1;

fn beside(one: TileId, other: TileId) -> bool {
    (one / ACROSS).abs_diff(other / ACROSS) + (one % ACROSS).abs_diff(other % ACROSS) == 1
}

/// Runs two images, and withholds each one's last even tile until its first odd tile has started.
/// With a barrier between the phases that would never happen.
fn events(workers: usize) -> Vec<Event> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&log);
    let run = timely::execute(timely::Config::process(workers), move |worker| {
        let grid = Grid::new(Shape::square(ACROSS), Shape::square(1));
        let status = Status::default();
        let even_log = Arc::clone(&shared);
        let odd_log = Arc::clone(&shared);
        let mut input = InputHandle::new();
        let even = move |id, image| {
            even_log.lock().unwrap().push(Event::EvenStarts(image, id));
            let neighbours = (0..=LAST_EVEN).filter(|&other| beside(id, other));
            let messages = neighbours.map(|other| (other, (image, id))).collect();
            even_log.lock().unwrap().push(Event::EvenEnds(image, id));
            Ok(((), messages))
        };
        let odd = move |id, image, heard| {
            odd_log.lock().unwrap().push(Event::OddStarts(image, id));
            let neighbours = (0..=LAST_EVEN).filter(|&other| beside(id, other));
            assert_eq!(heard, Vec::from_iter(neighbours.map(|other| (image, other))));
            Ok(())
        };
        let (probe, _) = worker.dataflow::<u64, _, _>(|scope| {
            (input.to_stream(scope).in_two_phases(&grid, &status, even, odd).probe().0, ())
        });
        for image in 0..2 {
            let own: Vec<_> = grid.owned_by(worker.index(), worker.peers()).collect();
            own.iter().rev().filter(|&&id| id != LAST_EVEN).for_each(|&id| input.send((id, image)));
            input.flush();
            let deadline = std::time::Instant::now() + std::time::Duration::from_secs(20);
            worker.step_while(|| {
                !shared.lock().unwrap().contains(&Event::OddStarts(image, 1))
                    && std::time::Instant::now() < deadline
            });
            if own.contains(&LAST_EVEN) {
                input.send((LAST_EVEN, image));
            }
            input.advance_to(image + 1);
            worker.step_while(|| probe.less_than(input.time()));
        }
        status.check()
    });
    assert!(run.unwrap().join().into_iter().all(|outcome| outcome == Ok(Ok(()))));
    std::mem::take(&mut log.lock().unwrap())
}

#[test]
fn an_odd_tile_starts_after_its_neighbours_end_and_before_the_last_even_tile_starts() {
    for workers in [1, 2, 3] {
        let events = events(workers);
        let when = |event| events.iter().position(|&other| other == event).unwrap();
        for image in 0..2 {
            for odd in (1..LAST_EVEN).step_by(2) {
                for even in (0..=LAST_EVEN).filter(|&even| beside(odd, even)) {
                    assert!(
                        when(Event::EvenEnds(image, even)) < when(Event::OddStarts(image, odd))
                    );
                }
            }
            assert!(when(Event::OddStarts(image, 1)) < when(Event::EvenStarts(image, LAST_EVEN)));
        }
    }
}

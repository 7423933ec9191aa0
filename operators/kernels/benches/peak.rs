//! The kernels' arithmetic beside the most that a core can do. An operation is one lane of one instruction,
//! and only those of the main loops are counted.
//! It prints a line for each kernel and instruction set: their names, the operations and the nanoseconds
//! for a pixel, and the peak's operations for a nanosecond, between tabs.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::s;
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::interferogram::{Multilook, interfere};
use swathflow_kernels::slic::{CellPixels, Clustering, Survey};
use swathflow_kernels::stack::{Linking, Padded, Shp, count_shp, definition, filter, link};
use swathflow_kernels::{InstructionSet, simulate};

/// As in the program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TRIES: usize = 15;
const DATES: usize = 32;
const ITERATIONS: usize = 10;

fn least_nanoseconds<R>(mut work: impl FnMut() -> R) -> f64 {
    let time = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed().as_secs_f64() * 1e9
    };
    (0..TRIES).map(time).fold(f64::INFINITY, f64::min)
}

/// Runs multiply-adds in registers, in enough chains that none waits, and returns their number.
#[simd]
fn multiply_and_add<S: Simd>(simd: S) -> usize {
    const STEPS: usize = 4_000_000;
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut chains = black_box([factor; 12]);
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain = factor.mul_add_precise(factor, *chain);
        }
    }
    black_box(chains).len() * STEPS * S::f32s::LEN
}

fn peak(level: Level) -> f64 {
    let run = || dispatch!(level, simd => multiply_and_add(simd));
    run() as f64 / least_nanoseconds(run)
}

/// A name, and the operations and nanoseconds for a pixel.
type Figures = (&'static str, usize, f64);

fn slic(simd: InstructionSet) -> Figures {
    let rect = Rect::whole(Shape::square(500));
    let pixels = simulate::Scene { size: rect.shape(), bands: 3, seed: 1 }.pixels(rect);
    let mut survey = Survey::new(25, 3);
    survey.add(rect, pixels.view(), None);
    let metric = survey.metric(None);
    let mut cells = CellPixels::new(&metric, rect);
    cells.paste(0, 0, metric.quantise(simd, pixels.view(), None).view());
    let mut tile = Clustering::new(simd, cells);
    let time = least_nanoseconds(|| {
        for round in 0..=ITERATIONS {
            let sums = tile.sums(round);
            tile.centres.move_to(&sums);
        }
        tile.codes()
    });
    // An iteration visits a third of the rows. Eight centres each take three dot products, three sums, a
    // shift and a minimum.
    ("SLIC's iterations", 8 * 8 * (ITERATIONS + 3) / 3, time / rect.area() as f64)
}

fn radar(simd: InstructionSet) -> [Figures; 4] {
    let (shp, linking) = (Shp::default(), Linking::new((0..DATES as i64).map(|date| 12 * date)));
    let (rect, core) = (Rect::whole(Shape::square(160)), Rect::at(16, 16, Shape::square(128)));
    let samples = simulate::Stack { size: rect.shape(), dates: DATES, seed: 1 }.samples(rect);
    let stack = Padded { samples: samples.view(), rect, core };
    let pairs = Vec::from_iter((0..DATES).flat_map(|to| (0..to).map(move |from| (from, to))));
    let slcs = [0, 1].map(|date| samples.slice(s![date, ..134, ..134]));
    let inner = Rect::at(3, 3, core.shape());
    let boxes = Multilook { looks: Shape::square(1), window: Shape::square(7) };

    let gap = definition::largest_gap(DATES, shp.alpha.expect("the default has a test"));
    let tests = shp.window.area() * (DATES - gap) * 4;
    let sums = DATES.pow(2) * shp.window.rows * (shp.window.cols + 3).div_ceil(4);
    let (inverse, reflections) = (DATES.pow(3) / 2, DATES.pow(3) * 16 / 6);
    let interfering = least_nanoseconds(|| interfere(simd, slcs, inner, &boxes));
    let counting = least_nanoseconds(|| count_shp(simd, &stack, &shp));
    let filtering = least_nanoseconds(|| filter(simd, &stack, &shp, &pairs, false));
    let linking = least_nanoseconds(|| link(simd, &stack, &shp, &linking));
    [
        ("`interfere`", 10 + 4 * (7 + 7), interfering),
        ("`shp`", tests, counting),
        ("`filter --all`", tests + sums, filtering),
        ("`link`", tests + sums + inverse + reflections, linking),
    ]
    .map(|(name, operations, time)| (name, operations, time / core.area() as f64))
}

fn main() {
    for simd in InstructionSet::available().into_iter().filter(|set| set.name() != "baseline") {
        let (set, peak) = (simd.name(), peak(simd.level));
        for (name, operations, time) in [slic(simd)].into_iter().chain(radar(simd)) {
            println!("{name}\t{set}\t{operations}\t{time}\t{peak}");
        }
    }
}

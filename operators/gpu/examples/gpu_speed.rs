//! Times each kernel on the GPU, transfers included, and on the CPU, and measures how far their results
//! are apart. It prints the tables of docs/performance.md, and needs no GDAL:
//!
//! `cargo run --release -p swathflow-gpu --example gpu_speed [PART OF A NAME]`

use std::time::Instant;

use swathflow_geometry::Shape;
use swathflow_gpu::Gpu;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::device::{Device, Kernel, Trial};
use swathflow_kernels::stack::{Linking, Method, Shp};

/// The program's default tile size.
const TILE: Shape = Shape::square(128);
/// The minimum edge, in pixels, of the image on which results are compared.
const COMPARED: usize = 512;
const SECONDS: f64 = 0.5;

type Case = (&'static str, Kernel, Shape);

fn cases() -> Vec<Case> {
    let shp = Shp::default();
    let link = |dates: i64, method, stride| Kernel::Link {
        shp,
        linking: Linking { method, stride, ..Linking::new((0..dates).map(|date| 12 * date)) },
    };
    let every = Shape::square(1);
    vec![
        ("link, 32 dates", link(32, Method::Emi, every), TILE),
        ("link, 96 dates", link(96, Method::Emi, every), TILE),
        ("link, 32 dates, evd", link(32, Method::Evd, every), TILE),
        ("link, 32 dates, pta", link(32, Method::Pta, every), TILE),
        (
            "link, 32 dates, stride 3x6",
            link(32, Method::Emi, Shape::new(3, 6)),
            Shape::new(144, 192),
        ),
        ("shp, 32 dates", Kernel::Shp { shp, dates: 32 }, TILE),
        ("filter, 32 dates, 90 pairs", Kernel::Filter { shp, dates: 32, pairs: 90 }, TILE),
        ("grow, 2048 x 2048", Kernel::Grow, Shape::square(2048)),
    ]
}

/// Measures millions of pixels a second: the median of three runs, after one that warms up.
fn speed(trial: &Trial, device: &dyn Device, threads: usize) -> Result<f64, String> {
    trial.speed(device, threads, 1)?;
    let started = Instant::now();
    trial.speed(device, threads, 1)?;
    let times = (SECONDS / started.elapsed().as_secs_f64()).ceil() as usize;
    let runs = (0..3).map(|_| trial.speed(device, threads, times));
    let mut speeds = runs.collect::<Result<Vec<_>, _>>()?;
    speeds.sort_by(f64::total_cmp);
    Ok(speeds[1] / 1e6)
}

fn print_speeds(cases: &[Case], cpu: &dyn Device, gpu: &Gpu) -> Result<(), String> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "| kernel | CPU, 1 thread | CPU, {cores} | GPU, 1 thread | GPU, {cores} | first call, s |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for (name, kernel, size) in cases {
        let trial = Trial::new(kernel, *size);
        let first = size.area() as f64 / trial.speed(gpu, 1, 1)?;
        print!("| {name} |");
        for device in [cpu, gpu] {
            print!(" {:.2} | {:.2} |", speed(&trial, device, 1)?, speed(&trial, device, cores)?);
        }
        println!(" {first:.2} |");
    }
    println!();
    Ok(())
}

fn print_differences(cases: &[Case], cpu: &dyn Device, gpu: &Gpu) -> Result<(), String> {
    println!("| kernel | median | 99.9% are within | pixels beyond 0.01 | of |");
    println!("| --- | --- | --- | --- | --- |");
    let edge = if gpu.is_software() { COMPARED / 2 } else { COMPARED };
    for (name, kernel, size) in cases {
        let trial = Trial::new(kernel, size.times(Shape::square(edge.div_ceil(size.rows))));
        let mut all = Vec::from_iter(trial.differences(cpu, gpu)?);
        all.sort_by(f32::total_cmp);
        let (count, beyond) = (all.len(), all.iter().filter(|&&apart| apart > 0.01).count());
        let (median, most) = (all[count / 2], all[count * 999 / 1000]);
        println!("| {name} | {median:.0e} | {most:.0e} | {beyond} | {count} |");
    }
    Ok(())
}

fn main() -> Result<(), String> {
    let (gpu, cpu) = (Gpu::open(0)?, InstructionSet::default());
    let wanted = std::env::args().nth(1).unwrap_or_default();
    let mut cases = cases();
    cases.retain(|(name, ..)| name.contains(&wanted));
    println!("{}, beside {}\n", gpu.name(), cpu.name());
    // A software adapter says nothing of a GPU's speed.
    if !gpu.is_software() {
        print_speeds(&cases, &cpu, &gpu)?;
    }
    print_differences(&cases, &cpu, &gpu)
}

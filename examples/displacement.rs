//! From a stack of SLCs to a velocity and a time series, with the program's bits and without GDAL.
//!
//! `cargo run --release --example displacement -- [FOLDER] [timely's flags]`
//!
//! It takes the stack of `swathflow simulate stack --size 128x192 --dates 20 --atmosphere 0`. Given a
//! folder, it writes `velocity.f32` and `timeseries.f32` there, as raw floats by (date, row, column).
//! For two processes, start it once with `-n 2 -p 0` and once with `-n 2 -p 1`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use swathflow_insar::kernels::simulate::Stack;
use swathflow_insar::prelude::*;
use timely::Config;
use timely::worker::Worker;

const SIMULATED: Stack = Stack { size: Shape::new(128, 192), dates: 20, seed: 0 };

fn main() -> Result<(), String> {
    let folder = std::env::args().nth(1).filter(|first| !first.starts_with('-'));
    run(Config::from_args(std::env::args())?, folder.map(PathBuf::from))
}

/// Runs this process's workers.
pub(crate) fn run(config: Config, folder: Option<PathBuf>) -> Result<(), String> {
    let workers = timely::execute(config, move |worker| measure_motion(worker, folder.as_deref()))?;
    workers.join().into_iter().try_for_each(|outcome| outcome?.map_err(|error| error.to_string()))
}

/// Every worker of every process runs this.
fn measure_motion(worker: &mut Worker, folder: Option<&Path>) -> Result<()> {
    // A source gives any rectangle of all dates. Each worker asks it only for its own tiles.
    let slcs = Source::from_fn(|rect| Ok(Tile::new(rect, SIMULATED.samples(rect))));
    let days = (0..SIMULATED.dates as i64).map(|date| date * i64::from(Stack::REPEAT_DAYS));
    let stack = StackMetadata::new(SIMULATED.size, days, Stack::WAVELENGTH);

    // The defaults are the program's. Each of its options is a field, such as `series.deramp`.
    let displacement = Displacement::default();
    let results = MemorySink::new(stack.size);
    let reference = displacement.run(worker, &stack, slcs, Arc::new(results.clone()))?;

    // A memory sink has all the results on every worker, so one is enough to look at them.
    if worker.index() > 0 {
        return Ok(());
    }
    let velocity = results.image::<f32>(layers::VELOCITY)?;
    check(&velocity, reference.pixel);
    if let Some(folder) = folder {
        let dates = (0..SIMULATED.dates).map(|date| results.image(layers::TIMESERIES.at(date)));
        write(&folder.join("timeseries.f32"), &dates.collect::<Result<Vec<_>>>()?)?;
        write(&folder.join("velocity.f32"), &[velocity])?;
    }
    Ok(())
}

/// Compares the velocity with the truth, relative to the reference pixel.
fn check(velocity: &Tile<f32>, reference: (usize, usize)) {
    let truth = SIMULATED.velocity(velocity.rect());
    let errors = &velocity.plane_view(0) - (&truth - truth[reference]);
    let known = ndarray::Array1::from_iter(errors.into_iter().filter(|error| error.is_finite()));
    let millimetres = 1000.0 * known.pow2().mean().unwrap_or(f32::NAN).sqrt();
    let share = 100 * known.len() / truth.len();
    println!("{share}% of the pixels have a velocity, which is off by {millimetres:.1} mm/yr RMS");
    assert!(share > 80 && millimetres < 3.0);
}

fn write(path: &Path, planes: &[Tile<f32>]) -> Result<()> {
    let values = planes.iter().flat_map(Tile::lines).flatten();
    let bytes = Vec::from_iter(values.flat_map(|value| value.to_le_bytes()));
    (path.parent().map_or(Ok(()), std::fs::create_dir_all))
        .and_then(|()| std::fs::write(path, bytes))
        .context(|| format!("cannot write {}", path.display()))
}

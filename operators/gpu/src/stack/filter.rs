//! Interferograms and amplitudes, averaged over SHPs.

use ndarray::{Axis, Zip};
use num_complex::Complex32;
use swathflow_geometry::Shape;
use swathflow_kernels::stack::{Filtered, Padded, Shp};

use super::neighbours::{Cell, Neighbours, words, write_counts};
use super::part::{Cost, parts};
use super::shader;
use crate::Gpu;
use crate::batch::{Batch, threads};

/// Filters as [`swathflow_kernels::stack::filter`] does.
pub(crate) fn filter(
    gpu: &Gpu,
    stack: &Padded,
    shp: &Shp,
    pairs: &[(usize, usize)],
    despeckle: bool,
) -> Result<Filtered, String> {
    let dates = stack.samples.len_of(Axis(0));
    let mut filtered = Filtered::empty(stack.core.shape(), pairs.len(), despeckle.then_some(dates));
    // A date's mean power is its interferogram with itself. No list on the device may be empty.
    let with_itself = (0..if despeckle { dates } else { 1 }).map(|date| (date, date));
    let all = Vec::from_iter(pairs.iter().copied().chain(with_itself));
    let listed = words(gpu, all.iter().flat_map(|&(first, second)| [first, second]));
    let cost = Neighbours::cost(shp, dates, dates);
    let cost = Cost { cell: cost.cell + all.len() * size_of::<(Complex32, f32)>(), ..cost };
    for part in parts(stack, shp.halo(), Shape::square(1), cost) {
        let mut batch = Batch::new(gpu);
        let results = part.cells() * all.len();
        let neighbours = Neighbours::new(gpu, &mut batch, &part, shp, None)?;
        let settings = neighbours.find(&mut batch);
        let Neighbours { samples, cells, masks, .. } = &neighbours;
        let mean_bytes = results * size_of::<Complex32>();
        let quality_bytes = results * size_of::<f32>();
        let means = gpu.scratch("means", mean_bytes);
        let coherence = gpu.scratch("coherence", quality_bytes);
        let average = shader!("average" in "filter");
        let (reads, writes) = ([samples, cells, masks, &listed], [&means, &coherence]);
        batch.run([&gpu.call(&average, threads(results), &settings, &reads, &writes)]);
        let wanted = [neighbours.wanted_cells(), (&means, mean_bytes), (&coherence, quality_bytes)];
        batch.finish(wanted, |[cells, means, coherence]| {
            let cells = part.plane::<Cell>(cells);
            let (means, powers) = part.planes::<Complex32>(means).split_at(Axis(0), pairs.len());
            write_counts(&part, cells, &mut filtered.shp_count);
            part.in_planes(&mut filtered.interferograms).assign(&means);
            Zip::from(part.in_planes(&mut filtered.coherence))
                .and(part.planes::<f32>(coherence).split_at(Axis(0), pairs.len()).0)
                .and_broadcast(cells)
                .for_each(|to, &coherence, cell| *to = cell.or_no_data(coherence));
            if let Some(amplitudes) = &mut filtered.amplitudes {
                Zip::from(part.in_planes(amplitudes))
                    .and(powers)
                    .and_broadcast(cells)
                    .for_each(|to, power, cell| *to = cell.or_no_data(power.re.sqrt()));
            }
        })?;
    }
    Ok(filtered)
}

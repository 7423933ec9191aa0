//! `shp`, `filter`, `link` and `interfere`: each output pixel depends on the pixels of a stack near it.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use swathflow_insar::options::{InterferogramOptions, LinkOptions, ShpOptions};
use swathflow_insar::passes::{StackPass, interfere_table, storage_block, with_stand_ins};
use swathflow_insar::prelude::*;
use swathflow_insar::{Ramps, SlcSource};
use swathflow_tiles::Partitions;

use crate::dates::{Dates, PairOptions};
use crate::input::Input;
use crate::keywords::parse;
use crate::output::{Arrays, Outputs};
use crate::session::{Call, Session, raise};

/// The arrays of some pairs, and the earlier and the later date of each.
type OfPairs = (Arrays, Vec<(usize, usize)>);

fn settings(options: &ShpOptions) -> PyResult<Shp> {
    options.settings(|| Err(Error::usage("`window` must be in pixels"))).map_err(raise)
}

/// Begins the result of `pass`. The keyword `looks` sets the input pixels in each of its own.
fn outputs<'py>(
    py: Python<'py>,
    slcs: &Input,
    pass: &StackPass,
    looks: &str,
) -> PyResult<Outputs<'py>> {
    let size = slcs.size().over(pass.looks);
    if size.area() == 0 {
        let message =
            format!("`{looks}` {} is more than the {} pixels of `slcs`", pass.looks, slcs.size());
        return Err(PyValueError::new_err(message));
    }
    Ok(Outputs::new(py, size, storage_block(pass.looks)))
}

fn add_pairs(outputs: &mut Outputs, table: &PairTable) -> PyResult<()> {
    outputs.add::<Complex32>("interferograms", layers::INTERFEROGRAM, table.pairs().len())?;
    outputs.add::<f32>("coherence", layers::COHERENCE, table.pairs().len())
}

/// Runs `operator` on the partitions of `slcs`, as `pass` needs them.
fn run_stencil(
    session: &mut Session,
    (stage, pass, shp): (&'static str, StackPass, Shp),
    slcs: Source<Tile<Complex32>>,
    sink: Arc<dyn Sink>,
    operator: impl for<'scope> Fn(
        Partitions<'scope, Complex32>,
        &Neighbourhoods,
        &Status,
    ) -> StreamVec<'scope, u64, Layers>
    + Send
    + Sync
    + 'static,
) -> Result<()> {
    let (size, block) = (sink.blocks().size(), sink.blocks().tile());
    let tiles = Grid::new(size.times(pass.looks), block.times(pass.looks));
    let stencil = Stencil {
        spare: 4 * session.budget().workers,
        ..Stencil::new(&tiles, pass.halo, pass.looks)
    };
    let totals = stencil.run(session, stage, slcs, sink, move |partitions, grid, status| {
        operator(partitions, &Neighbourhoods::new(grid, shp), status)
    });
    totals.map(drop)
}

#[pyfunction]
pub fn shp(py: Python, slcs: Input, call: Call) -> PyResult<Arrays> {
    let (shp, budget) = (settings(&parse(&call.options)?)?, call.budget(slcs.size().area()));
    let pass = StackPass::shp(shp, slcs.planes());
    let mut outputs = outputs(py, &slcs, &pass, "")?;
    outputs.add::<u16>("shp_count", layers::SHP_COUNT, 1)?;
    let (arrays, sink) = outputs.finish();
    call.run(py, budget, |session| {
        run_stencil(
            session,
            ("testing", pass, shp),
            slcs.slcs(),
            sink,
            |partitions, settings, status| {
                partitions
                    .count_shp(settings, status)
                    .map(|counts| Layers::of(layers::SHP_COUNT, counts))
            },
        )
    })?;
    Ok(arrays)
}

#[derive(clap::Args)]
pub struct FilterOptions {
    /// Also give each date's despeckled amplitude
    #[arg(long)]
    amplitude: bool,
    #[command(flatten)]
    shp: ShpOptions,
    #[command(flatten)]
    network: PairOptions,
}

#[pyfunction]
pub fn filter(py: Python, slcs: Input, dates: Dates, call: Call) -> PyResult<OfPairs> {
    let FilterOptions { amplitude, shp, network } = parse(&call.options)?;
    let (shp, table, budget) =
        (settings(&shp)?, network.table(&dates)?, call.budget(slcs.size().area()));
    let (pass, pairs) =
        (StackPass::filter(shp, slcs.planes(), table.pairs().len()), table.pairs().to_vec());
    let mut outputs = outputs(py, &slcs, &pass, "")?;
    add_pairs(&mut outputs, &table)?;
    outputs.add::<u16>("shp_count", layers::SHP_COUNT, 1)?;
    if amplitude {
        outputs.add::<f32>("amplitude", layers::AMPLITUDE, slcs.planes())?;
    }
    let (arrays, sink) = outputs.finish();
    call.run(py, budget, |session| {
        run_stencil(
            session,
            ("filtering", pass, shp),
            slcs.slcs(),
            sink,
            move |partitions, settings, status| {
                partitions
                    .filter_and_despeckle(settings, &table, amplitude, status)
                    .map(Layers::from)
            },
        )
    })?;
    Ok((arrays, pairs))
}

#[derive(clap::Args)]
pub struct LinkingOptions {
    #[command(flatten)]
    pub shp: ShpOptions,
    #[command(flatten)]
    pub linking: LinkOptions,
}

#[pyfunction]
pub fn link(py: Python, slcs: Input, dates: Dates, call: Call) -> PyResult<Arrays> {
    let LinkingOptions { shp, linking } = parse(&call.options)?;
    let (shp, linking) = (settings(&shp)?, linking.settings(dates.days).map_err(raise)?);
    let (pass, budget) = (StackPass::link(shp, &linking), call.budget(slcs.size().area()));
    let mut outputs = outputs(py, &slcs, &pass, "stride")?;
    outputs.add::<Complex32>("slcs", layers::LINKED, slcs.planes())?;
    outputs.add::<f32>("temporal_coherence", layers::LINKED_COHERENCE, 1)?;
    outputs.add::<u16>("shp_count", layers::SHP_COUNT, 1)?;
    outputs.add::<f32>("amplitude_dispersion", layers::DISPERSION, 1)?;
    outputs.add::<f32>("looks", layers::LOOKS, linking.ministacks().len())?;
    outputs.add::<u8>("scatterer_class", layers::LINKED_CLASSES, 1)?;
    let ((arrays, sink), slcs) =
        (outputs.finish(), with_stand_ins(&slcs.slcs(), linking.ministack));
    call.run(py, budget, |session| {
        run_stencil(
            session,
            ("linking", pass, shp),
            slcs,
            sink,
            move |partitions, settings, status| {
                partitions
                    .link_phases(settings, &linking, status)
                    .map(|tile| tile.into_layers(0, 0))
            },
        )
    })?;
    Ok(arrays)
}

#[derive(clap::Args)]
pub struct InterfereOptions {
    #[command(flatten)]
    interferogram: InterferogramOptions,
    #[command(flatten)]
    network: PairOptions,
}

#[pyfunction]
pub fn interfere(py: Python, slcs: Input, dates: Dates, call: Call) -> PyResult<OfPairs> {
    let InterfereOptions { interferogram, network } = parse(&call.options)?;
    let (multilook, table) = (interferogram.settings().map_err(raise)?, network.table(&dates)?);
    let pass = StackPass::interfere(multilook, slcs.planes(), interferogram.remove_ramp);
    let (budget, pairs) = (call.budget(slcs.size().area()), table.pairs().to_vec());
    let mut outputs = outputs(py, &slcs, &pass, "looks")?;
    add_pairs(&mut outputs, &table)?;
    let (arrays, sink) = outputs.finish();
    call.run(py, budget, |session| {
        let ramps = match interferogram.remove_ramp {
            true => find_ramps(session, &slcs, &table)?,
            false => Ramps::new(),
        };
        let stage = ("interfering", pass, Shp::default());
        run_stencil(session, stage, slcs.slcs(), sink, move |partitions, settings, status| {
            interfere_table(partitions, (&table, ramps.clone()), multilook, settings, status)
        })
    })?;
    Ok((arrays, pairs))
}

fn find_ramps(session: &mut Session, slcs: &Input, table: &PairTable) -> Result<Ramps> {
    let of_date = |date| SlcSource {
        extent: slcs.extent(),
        samples: slcs.source(date..date + 1, Complex32::ZERO),
    };
    let images = Vec::from_iter((0..slcs.planes()).map(of_date));
    let tasks = SlcSource::plan_estimates(&images, table.pairs().len(), 0, &session.budget())?;
    let found = SlcSource::find_ramps(&images, table.pairs(), &tasks, session)?;
    Ok(found.into_iter().filter_map(|(pair, ramp)| Some((pair, ramp?))).collect())
}

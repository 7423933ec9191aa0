//! `unwrap`.

use std::f32::consts::TAU;
use std::sync::Arc;

use ndarray::{Array2, Zip};
use pyo3::prelude::*;
use swathflow_insar::options::UnwrapMethod;
use swathflow_insar::passes::{UnwrappingPass, WrappedImage};
use swathflow_insar::prelude::*;
use swathflow_kernels::fills::Content;
use swathflow_tiles::text::looks;

use crate::input::Input;
use crate::keywords::parse;
use crate::output::{Arrays, Outputs};
use crate::session::Call;

#[derive(clap::Args)]
pub struct UnwrapOptions {
    /// The independent looks behind the coherence, which say how much of it noise alone gives
    #[arg(long, value_name = "L", value_parser = looks)]
    nlooks: Option<f32>,
    /// The algorithm
    #[arg(long, value_enum, default_value_t)]
    method: UnwrapMethod,
}

fn read(
    wrapped: &Input,
    coherence: Option<&Input>,
    plane: usize,
    rect: Rect,
) -> Result<Array2<IfgSample>> {
    let values = if wrapped.is_complex() {
        wrapped.plane(plane, rect, Complex32::ZERO)
    } else {
        let rule = "a wrapped phase in radians lies within one cycle of 0";
        let phases = wrapped.plane_within(plane, rect, [-TAU, TAU], rule)?;
        phases.mapv(|phase| if phase.is_nan() { Complex32::ZERO } else { Complex32::cis(phase) })
    };
    let Some(coherence) = coherence else {
        return Ok(values.mapv(|value| IfgSample { value, coherence: f32::NAN }));
    };
    let coherence = coherence.coherence(plane, rect)?;
    Ok(Zip::from(&values)
        .and(&coherence)
        .map_collect(|&value, &coherence| IfgSample { value, coherence }))
}

#[pyfunction]
pub fn unwrap(
    py: Python,
    wrapped: Input,
    coherence: Option<Input>,
    call: Call,
) -> PyResult<Arrays> {
    let (UnwrapOptions { nlooks, method }, wrapped) =
        (parse(&call.options)?, wrapped.with_fills(Content::Phase));
    let (size, count) = (wrapped.size(), wrapped.planes());
    let mut outputs = Outputs::new(py, size, Shape::square(256));
    outputs.add::<f32>("unwrapped", layers::UNWRAPPED, count)?;
    outputs.add::<u32>("components", layers::COMPONENTS, count)?;
    let ((arrays, sink), budget) = (outputs.finish_in_groups(2), call.budget(count * size.area()));
    let images = Vec::from_iter((0..count).map(|plane| {
        let (own, coherence) = (wrapped.clone(), coherence.clone());
        let read =
            move |rect| Ok(Tile::from_plane(rect, read(&own, coherence.as_ref(), plane, rect)?));
        WrappedImage::new(plane, wrapped.extent(), Source::from_fn(read), None)
    }));
    call.run(py, budget, |session| {
        let splits = UnwrappingPass::splits(&images, method, &budget);
        let (mut pass, _) = budget.first_that_fits(splits, "unwrapping")?;
        pass.looks = nlooks;
        pass.run(session, &images, sink, Arc::new(pass.simd))
    })?;
    Ok(arrays)
}

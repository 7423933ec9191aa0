//! Checks a reference that the user gave, as far as that can be done before any work.

use swathflow_insar::is_data;
use swathflow_kernels::series::reference_site::{COHERENCE_BOX, has_point_target, stays_coherent};
use swathflow_raster::source::Stack;

use super::bursts::Burst;
use crate::invert::SeriesPlan;
use crate::prelude::*;

/// The most pixels within a radius that are tried.
const MOST_TRIED: usize = 16;

pub fn check(series: &SeriesPlan, bursts: &[Burst], stride: Shape) -> Result<()> {
    let Some(reference) = &series.model.reference else { return Ok(()) };
    let mut first = None;
    for &(row, col) in reference.pixels.iter().step_by(reference.pixels.len().div_ceil(MOST_TRIED))
    {
        let pixel = Rect::pixel(row, col);
        if series
            .ground
            .hidden(&mut series.ground.geometry.reader(), pixel)?
            .is_some_and(|it| it[(0, 0)])
        {
            first.get_or_insert("is on water, in layover or in shadow, by the geometry".to_owned());
            continue;
        }
        for burst in bursts.iter().filter(|burst| burst.place.contains(row, col)) {
            match fault(&burst.input.stack, pixel.relative_to(&burst.place).times(stride))? {
                Some(fault) => _ = first.get_or_insert(fault),
                None => return Ok(()),
            }
        }
    }
    let fault = first.as_deref().unwrap_or("lies in no burst");
    bail!("{} {fault}; choose another, or leave the choice to swathflow", reference.name)
}

/// Says why the input pixels `cell` of `stack` cannot be the reference, if they cannot.
fn fault(stack: &Stack, cell: Rect) -> Result<Option<String>> {
    let (mut read, size) = (stack.source(1).reader(), stack.extent.size());
    let own = read(cell.clip(size))?;
    let is_lacking = |&date: &usize| !own.plane_view(date).iter().any(|&sample| is_data(sample));
    let lacking = Vec::from_iter((0..own.planes()).filter(is_lacking));
    // Linking needs the first date and most others.
    if let Some(&date) =
        lacking.first().filter(|&&date| date == 0 || 2 * lacking.len() >= own.planes())
    {
        return Ok(Some(format!(
            "is masked or has no data in {}",
            stack.files[date].path.display()
        )));
    }
    let middle =
        Rect::at((cell.top + cell.bottom) / 2, (cell.left + cell.right) / 2, Shape::default());
    let around = middle.grow(Shape::square(COHERENCE_BOX)).clip(size);
    let is_good = has_point_target(own.view()) || stays_coherent(read(around)?.view());
    Ok((!is_good).then(|| "keeps no coherence from one date to the next, as on water".to_owned()))
}

//! Checks a reference that the user gave, as far as that can be done before any work.

use std::sync::Arc;

use ndarray::{Axis, s};
use swathflow_insar::{Complex32, is_data};
use swathflow_raster::source::{Stack, StackReader};
use swathflow_tiles::{Rect, Result, Shape, bail};

use super::bursts::Burst;
use crate::invert::Model;

/// The edge of a box of input pixels: small enough for steep fringes.
const BOX: usize = 10;
/// Noise has a power of 1 in [`stays_coherent`], and a coherence of 0.2 about 1.6.
const LEAST_POWER: f32 = 1.4;
/// So many pixels within a radius are tried.
const MOST_TRIED: usize = 16;

pub fn check(model: &Model, bursts: &[Burst], stride: Shape) -> Result<()> {
    let Some((pixels, named)) = &model.reference else { return Ok(()) };
    let mut first = None;
    for &(row, col) in pixels.iter().step_by(pixels.len().div_ceil(MOST_TRIED)) {
        let pixel = Rect::pixel(row, col);
        if model
            .ground
            .hidden(&mut model.ground.geometry.reader(), pixel)?
            .is_some_and(|it| it[(0, 0)])
        {
            first.get_or_insert("is on water, in layover or in shadow, by the geometry".to_owned());
            continue;
        }
        for burst in bursts.iter().filter(|it| it.place.contains(row, col)) {
            match fault(&burst.input.stack, pixel.relative_to(&burst.place).times(stride))? {
                Some(fault) => _ = first.get_or_insert(fault),
                None => return Ok(()),
            }
        }
    }
    bail!(
        "{named} {}; choose another, or leave the choice to swathflow",
        first.as_deref().unwrap_or("lies in no burst")
    )
}

fn fault(stack: &Stack, cell: Rect) -> Result<Option<String>> {
    let (mut reader, size) = (StackReader::new(&Arc::new(stack.clone()), 1), stack.extent.size());
    let own = reader.read(cell.clip(size))?;
    let is_lacking = |&date: &usize| !own.plane_view(date).iter().any(|&it| is_data(it));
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
    let is_point_target = own.view().lanes(Axis(0)).into_iter().any(|dates| {
        let amplitudes = dates.mapv(Complex32::norm);
        amplitudes.std(0.0) < most_dispersion(dates.len()) * amplitudes.mean().unwrap_or(0.0)
    });
    let middle =
        Rect::at((cell.top + cell.bottom) / 2, (cell.left + cell.right) / 2, Shape::default());
    let is_good =
        is_point_target || stays_coherent(&mut reader, middle.grow(Shape::square(BOX)).clip(size))?;
    Ok((!is_good).then(|| "keeps no coherence from one date to the next, as on water".to_owned()))
}

/// Speckle has an amplitude dispersion of 0.52, and on few `dates` comes far under that by chance.
fn most_dispersion(dates: usize) -> f32 {
    (0.52 - 0.95 / (dates as f32).sqrt()).min(1.0 / 3.0)
}

/// By the power of the summed phases of successive dates, in boxes. Each sum takes every second pixel,
/// since neighbours share their speckle.
fn stays_coherent(reader: &mut StackReader, around: Rect) -> Result<bool> {
    let phases = reader
        .read(around)?
        .view()
        .mapv(|it| if is_data(it) { it / it.norm() } else { Complex32::ZERO });
    let pairs =
        &phases.slice(s![1.., .., ..]) * &phases.slice(s![..-1, .., ..]).mapv(|it| it.conj());
    let (mut power, mut count) = (0.0, 0.0);
    for pair in pairs.outer_iter() {
        for part in pair.axis_chunks_iter(Axis(0), BOX) {
            for part in
                part.axis_chunks_iter(Axis(1), BOX).filter(|it| it.nrows().min(it.ncols()) > 2)
            {
                for (row, col) in Rect::whole(Shape::square(2)).positions() {
                    let taken = part.slice(s![row..; 2, col..; 2]);
                    (power, count) = (
                        power + taken.sum().norm_sqr(),
                        count + taken.fold(0.0, |sum, it| sum + it.norm_sqr()),
                    );
                }
            }
        }
    }
    Ok(power >= LEAST_POWER * count)
}

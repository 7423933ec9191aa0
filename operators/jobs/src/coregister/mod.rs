//! `coregister`: one pass finds each date's offsets, and another resamples it.

mod report;
mod resampling;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_insar::{Complex32, FindOffsets, Warp};
use swathflow_kernels::coregister::WORKSPACE_BYTES;
use swathflow_raster::output::{Destination, Layer, Rasters};
use swathflow_raster::source::{Date, FillSearch, Flattening, Stack};
use swathflow_tiles::{Error, Grid, Rect, Result, Shape, bail};

use super::estimates::{Estimates, slc};
use super::stack::OpenStack;
use super::step::{manifest, radar_tags};
use super::{Contents, Job, Options, Output, Resources, Run, StackOptions, Step};
use resampling::Resampler;

const BLOCK: Shape = Shape::square(128);
/// Large beside the kernel, whose reach is read again for each tile.
const TILE: usize = 256;

/// Align the SLCs of a stack with one of them, and resample them to its grid
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(mut_arg("flatten", |arg| arg.hide(true)), mut_arg("flattened", |arg| arg.hide(true)))]
pub struct CoregisterJob {
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The date whose grid the others are put on [default: the first]
    #[arg(long, value_name = "D")]
    pub reference: Option<Date>,
    /// The stack.
    #[command(flatten)]
    #[serde(flatten)]
    pub stack: StackOptions,
}

impl Job for CoregisterJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if self.stack.flatten.is_some() || self.stack.flattened {
            return Err(Error::usage(
                "`coregister` leaves the phase as it is; give --flatten or --flattened to the command that reads its output",
            ));
        }
        let (slcs, warnings) = self.stack.list_for("coregister", &self.output)?;
        let mut images = Stack::open_apart(&slcs)?;
        let fills = FillSearch::new(self.stack.nodata);
        images.iter_mut().for_each(|image| image.fills = fills.clone());
        let least = self.stack.min_coverage.unwrap_or(swathflow_raster::source::LEAST_COVERAGE);
        Stack::check_coverage_apart(&images, least, resources.workers)?;
        let dates = Vec::from_iter(slcs.iter().map(|slc| slc.date));
        let reference = self.reference_among(&dates)?;
        let mut grid = Stack::open(&slcs[reference..=reference], options.crop)?;
        options.narrow(&mut grid.extent, &grid.frame)?;
        grid.fills = fills.clone();
        grid.mask = self.stack.mask_on(&grid)?;
        images[reference].mask = grid.mask.clone();

        let opened = Vec::from_iter(images.iter().cloned().map(OpenStack::new));
        let of_dates =
            opened.iter().flat_map(|image| &image.inputs).chain(&self.stack.choice.dates);
        let inputs = Vec::from_iter(std::collections::BTreeSet::from_iter(of_dates.cloned()));
        let wavelength = self.stack.wavelength.or(opened.iter().find_map(|image| image.wavelength));
        let (area, size) = (grid.extent.crop, grid.extent.size());
        let layer = |date: &Date| {
            Layer::new::<Complex32>(format!("{date}.slc.tif"), "SLC on the reference date's grid")
                .tag("DATE", date)
                .tag("REFERENCE_DATE", dates[reference])
                .tag(Flattening::TAG, Flattening::No)
        };
        let rasters = Rasters {
            size,
            block: BLOCK,
            georeferencing: grid.frame.georeferencing.cropped(area),
            tags: radar_tags(wavelength, grid.files[0].looks_left),
            layers: dates.iter().map(layer).collect(),
        };
        let tiles = Grid::new(
            size,
            Shape::square(options.tile.map_or(TILE, |edge| edge as usize)).within(size),
        );
        let extents = images.iter().map(|image| image.extent);
        let finding = Estimates::plan(dates.len() - 1, WORKSPACE_BYTES, extents, resources)?;
        let images = Arc::<[_]>::from(images);
        let resampler = Resampler::plan(&images, grid, &tiles, resources)?;
        let (parameters, resources) =
            (Self { reference: Some(dates[reference]), ..self.clone() }, *resources);
        Ok(Step {
            manifest: manifest("coregister", &parameters, options, &inputs),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Annotated(rasters, vec![report::FILE.to_owned()]),
            }],
            tiles,
            memory: finding.footprint.total(&resources).max(resampler.footprint.total(&resources)),
            resumable: true,
            facts: [("dates".to_owned(), dates.len().into())].into(),
            warnings,
            work: Box::new(move |run| {
                let warps = find_warps(run, finding, &images, reference, area, resources)?;
                resampler.run(run, warps)
            }),
        }
        .reporting_fills(fills))
    }
}

impl CoregisterJob {
    fn reference_among(&self, dates: &[Date]) -> Result<usize> {
        let Some(wanted) = self.reference else { return Ok(0) };
        match Vec::from_iter((0..dates.len()).filter(|&at| dates[at].matches(&wanted)))[..] {
            [at] => Ok(at),
            [] => bail!("--reference names {wanted}, which is not a date of the stack"),
            [at, ..] => bail!(
                "--reference names {wanted}, which has several acquisitions; add the time, as in {}",
                dates[at]
            ),
        }
    }
}

/// Each date's warp, which it reports. The reference's is a copy.
fn find_warps(
    run: &mut Run,
    pass: Estimates,
    images: &Arc<[Stack]>,
    reference: usize,
    area: Rect,
    resources: Resources,
) -> Result<Vec<Warp>> {
    let (shared, other) = (Arc::clone(images), move |at: usize| at + usize::from(at >= reference));
    let found = pass.run(run, "finding offsets", resources, move |numbers, status| {
        let images = Arc::clone(&shared);
        numbers.find_offsets(area, resources.simd, status, move |&at| {
            Ok([reference, other(at)].map(|date| slc(images[date].clone(), &resources)))
        })
    })?;
    let unmatched = (0..found.len()).filter(|&at| found[at].is_none()).map(|at| &images[other(at)]);
    if let unmatched @ [first, ..] = &Vec::from_iter(unmatched)[..] {
        let dates =
            Vec::from_iter(unmatched.iter().map(|image| image.dates[0].to_string())).join(",");
        bail!(
            "no offsets fit {dates}: too few patches of {} match the reference {}; check that they show the same ground, or use --exclude {dates} or another --reference",
            first.files[0].path.display(),
            images[reference].files[0].path.display()
        );
    }
    let found = Vec::from_iter(found.into_iter().flatten());
    let dated =
        found.iter().enumerate().map(|(at, found)| (other(at), images[other(at)].dates[0], found));
    report::record(run, images[reference].dates[0], dated)?;
    let mut warps = Vec::from_iter(found.into_iter().map(|found| found.warp));
    warps.insert(reference, Warp::default());
    Ok(warps)
}

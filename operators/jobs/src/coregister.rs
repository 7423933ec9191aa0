//! `coregister`: one pass finds each date's offsets, and another resamples it.

use std::collections::BTreeSet;

use swathflow_formats::{DateOffsets, OffsetsFile};
use swathflow_insar::{Alignment, Complex32, Coregistration, SlcSource, Warp};
use swathflow_raster::source::{Date, Flattening, LEAST_COVERAGE, Stack};

use crate::prelude::*;
use crate::stack::OpenStack;
use crate::{MapOptions, ProductOptions, StackOptions};

/// The default edge of a tile. It is large beside the kernel, whose halo is read again for each tile.
const TILE: usize = 256;

/// Put the SLCs of a stack on the grid of one of them, or raw Sentinel-1 products on a map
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
    /// The DEM and the orbits, if the inputs are raw products.
    #[command(flatten)]
    #[serde(flatten)]
    pub products: ProductOptions,
    /// The map, if the inputs are raw products.
    #[command(flatten)]
    #[serde(flatten)]
    pub map: MapOptions,
}

impl Job for CoregisterJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        if !self.products.dem.is_empty()
            && (self.reference.is_some()
                || self.stack.masking.mask.is_some()
                || options.crop.is_some())
        {
            return Err(Error::usage(
                "raw products go on a map, so --reference, --mask and --crop do not apply; --bbox chooses the ground",
            ));
        }
        if let Some(products) = self.products.open(&self.stack, &self.map, options, resources)? {
            return products.step(&self.output, options, resources);
        }
        if self.stack.flatten.is_some() || self.stack.flattened {
            return Err(Error::usage(
                "`coregister` leaves the phase as it is; give --flatten or --flattened to the command that reads its output",
            ));
        }
        let (slcs, warnings) = self.stack.list_for("coregister", &self.output)?;
        if self.map.crs.is_some() || self.map.spacing.is_some() {
            return Err(Error::usage(
                "--crs and --spacing are for raw products; a stack keeps the grid of its reference",
            ));
        }
        let mut images = Stack::open_apart(&slcs)?;
        let fills = self.stack.masking.fills.search();
        images.iter_mut().for_each(|image| image.fills = fills.clone());
        let least = self.stack.min_coverage.unwrap_or(LEAST_COVERAGE);
        let sampled = images.clone();
        let dates = Vec::from_iter(slcs.iter().map(|slc| slc.date));
        let reference = self.reference_among(&dates)?;
        let mut grid = Stack::open(&slcs[reference..=reference], options.crop)?;
        options.narrow(&mut grid.extent, &grid.frame)?;
        grid.fills = fills.clone();
        grid.mask = self.stack.masking.open(&grid.frame)?;
        images[reference].mask = grid.mask.clone();

        let opened = Vec::from_iter(images.iter().cloned().map(OpenStack::new));
        let of_dates =
            opened.iter().flat_map(|image| &image.inputs).chain(&self.stack.choice.dates);
        let inputs = Vec::from_iter(BTreeSet::from_iter(of_dates.cloned()));
        let wavelength = self.stack.wavelength.or(opened.iter().find_map(|image| image.wavelength));
        let (area, size) = (grid.extent.crop, grid.extent.size());
        let layer = |(index, date): (usize, &Date)| {
            Layer::new::<Complex32>(format!("{date}.slc.tif"), "SLC on the reference date's grid")
                .holding(Coregistration::SLC.at(index))
                .tag("DATE", date)
                .tag("REFERENCE_DATE", dates[reference])
                .tag(Flattening::TAG, Flattening::No)
        };
        let rasters = Rasters {
            size,
            block: Coregistration::BLOCK,
            georeferencing: grid.frame.georeferencing.cropped(area),
            tags: radar_tags(wavelength, grid.files[0].looks_left),
            layers: dates.iter().enumerate().map(layer).collect(),
        };
        let tile = Shape::square(options.tile.map_or(TILE, |edge| edge as usize));
        let tiles = Grid::new(size, tile.within(size));
        let source = |image: &Stack| SlcSource {
            extent: image.extent,
            samples: image.source(resources.workers),
        };
        let stack = Coregistration {
            images: images.iter().map(source).collect(),
            reference,
            area,
            mask: grid.mask_source(),
            tiles: tiles.clone(),
            simd: resources.simd,
        };
        let plan = stack.plan(&resources.budget())?;
        let parameters = Self { reference: Some(dates[reference]), ..self.clone() };
        let manifest = manifest("coregister", &parameters, options, &inputs);
        let contents = Contents::Annotated(rasters, vec![OffsetsFile::NAME.to_owned()]);
        let step = Step::new(manifest, Output::folder(&self.output, contents), plan.memory, {
            move |run| {
                let found = plan.find_offsets(run)?;
                let warps = record_offsets(run, &images, reference, found)?;
                let sink = run.sink(0)?;
                plan.resample(run, warps, sink)
            }
        });
        Ok(Step { tiles, warnings, ..step }
            .checking(move |samplers| Stack::check_coverage_apart(&sampled, least, samplers))
            .with_fact("dates", dates.len())
            .reporting_fills(fills))
    }
}

impl CoregisterJob {
    /// Finds the index of the reference date.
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

/// Puts the offsets in the summary, the tags and their own file. Returns each date's warp.
fn record_offsets(
    run: &mut Run,
    images: &[Stack],
    reference: usize,
    found: Vec<(usize, Option<Alignment>)>,
) -> Result<Vec<Warp>> {
    let unmatched = found.iter().filter(|(_, found)| found.is_none()).map(|(at, _)| &images[*at]);
    if let unmatched @ [first, ..] = &Vec::from_iter(unmatched)[..] {
        let dates = Vec::from_iter(unmatched.iter().map(|it| it.dates[0].to_string())).join(",");
        bail!(
            in &first.files[0].path,
            "no offsets fit {dates}: too few patches of {} match the reference {}; check that they show the same ground, or use --exclude {dates} or another --reference",
            first.files[0].path.display(),
            images[reference].files[0].path.display()
        );
    }
    let reference = images[reference].dates[0];
    let mut warps = vec![Warp::default(); images.len()];
    let mut all = Vec::new();
    for (index, alignment) in found.into_iter().filter_map(|(index, found)| Some((index, found?))) {
        let date = images[index].dates[0];
        if !alignment.coherent {
            run.warn(format!("{date} is not coherent with {reference}, and was aligned less finely, by its amplitudes"));
        }
        let offsets = DateOffsets::new(date, &alignment);
        offsets.tags().into_iter().for_each(|(key, value)| run.tag_layer(index, &key, value));
        all.push(offsets);
        warps[index] = alignment.warp;
    }
    run.fact("reference", reference.to_string());
    run.fact("offsets", serde_json::json!(all));
    run.attach_bytes(OffsetsFile::NAME, OffsetsFile::new(reference, all).text())?;
    Ok(warps)
}

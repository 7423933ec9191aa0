//! The bursts of a stack, each with its place in the result. Most stacks have one.

use swathflow_formats::DatedFile;
use swathflow_raster::source::{GeoGrid, Geometry, Stack};
use swathflow_tiles::{Rect, Result, bail};

use super::parameters::DisplacementJob;
use crate::Options;
use crate::stack::OpenStack;

#[derive(Clone)]
pub struct Burst {
    /// The burst's name, if the stack has several.
    pub name: Option<String>,
    /// The stack, cropped to whole cells of the result's stride.
    pub input: OpenStack,
    /// The burst's place, in the result's pixels.
    pub place: Rect,
    pub files: Vec<DatedFile>,
}

impl Burst {
    pub fn crop(&self) -> Option<Rect> {
        let Stack { extent, frame, .. } = &self.input.stack;
        Some(extent.crop).filter(|crop| *crop != Rect::whole(frame.size))
    }
}

/// Opens the bursts that reach into the part that is wanted, and the geometry of the result's grid.
pub fn open(job: &DisplacementJob, options: &Options) -> Result<(Vec<Burst>, Geometry)> {
    let (given, output, stride) =
        (&job.link.common.stack, &job.link.common.output, job.link.linking.stride);
    let listing = given.list()?;
    let (passes, is_geocoded_here) = (listing.passes()?, listing.is_geocoded_here());
    let stacked = passes.iter().flatten().find(|dated| dated.slc.has_stacked_bursts);
    if let Some(dated) = stacked.filter(|_| options.crop.is_none()) {
        bail!(
            in dated.path(),
            "{} has not been through TOPSAR-Deburst, and phase cannot be unwrapped across its bursts; deburst it, or --crop one burst",
            dated.path().display()
        );
    }
    let open = |slcs: &Vec<_>| {
        swathflow_formats::check_listed(slcs, &given.inputs, "displacement", output)?;
        given.open_listed(slcs, listing.warnings(), &options.with_crop(None))
    };
    let inputs = passes.iter().map(open).collect::<Result<Vec<_>>>()?;
    let frames = Vec::from_iter(inputs.iter().map(|it| &it.stack.frame));
    let is_mosaic = frames.len() > 1;
    if is_mosaic && !frames.iter().all(|it| it.is_on_map()) {
        // In radar coordinates, nothing says how they fit together.
        listing.slcs()?;
    }
    let (frame, places) = GeoGrid::around(&frames)?;
    let geometry = options.geometry_of(&frame)?;
    let crop = options.part_of(&geometry)?;
    let mut bursts = Vec::new();
    for ((mut input, place), slcs) in inputs.into_iter().zip(places).zip(&passes) {
        let Some(own) = place.intersect(&crop).map(|it| it.relative_to(&crop)) else { continue };
        let (top, left) = (own.top.div_ceil(stride.rows), own.left.div_ceil(stride.cols));
        let cells =
            Rect { top, left, bottom: own.bottom / stride.rows, right: own.right / stride.cols };
        given.spare_dates_from(1, &mut input.stack);
        let label = slcs[0].slc.burst.clone();
        if is_mosaic && (cells.bottom <= top || cells.right <= left) {
            continue;
        }
        if let Some(label) = label.as_ref().filter(|it| geometry.lacks_burst(it)) {
            bail!(
                "the geometry has no CSLC-S1-STATIC file for the burst {label}; add it, or give --no-geometry"
            );
        }
        let pixels = if is_mosaic { cells.times(stride) } else { own };
        if is_mosaic {
            // A burst is a slanting strip in its rectangle, of which a part may have little or nothing.
            (input.sampled, input.may_be_blank) = (Some(input.stack.clone()), true);
            if given.min_coverage.is_none() && is_geocoded_here {
                input.least_coverage = 0.0;
            }
        }
        input.stack.extent.crop = Rect::at(
            crop.top + pixels.top - place.top,
            crop.left + pixels.left - place.left,
            pixels.shape(),
        );
        bursts.push(Burst {
            name: is_mosaic.then(|| label.unwrap_or("unnamed".to_owned())),
            input,
            place: cells,
            files: DatedFile::of_slcs(slcs),
        });
    }
    if bursts.is_empty() {
        bail!("no burst of {} has a pixel in {crop}", frame.name);
    }
    Ok((bursts, geometry.on(&frame.part(crop, stride))?))
}

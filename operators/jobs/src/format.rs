//! `--format`. Jobs plan GeoTIFFs, and this gives their outputs the names of the format that was asked for.

use swathflow_raster::output::{Destination, Format, Rasters};
use swathflow_tiles::{Error, Result};

use super::step::file_name;
use super::{Contents, Options, Output, Step};

/// Renames the rasters of `step` for the format in `options`, or fails if that does not suit it.
pub(super) fn in_format(mut step: Step, options: &Options) -> Result<Step> {
    if options.format != Format::GeoTiff {
        if !options.creation_options.is_empty() {
            let name = options.format.name();
            return Err(Error::usage(format!("--co is for GeoTIFFs, and --format is {name}")));
        }
        if step.outputs.iter().all(|output| output.rasters().is_empty()) {
            let command = &step.manifest.command;
            return Err(Error::usage(format!(
                "`{command}` writes no raster for --format to apply to"
            )));
        }
    }
    step.outputs.iter_mut().try_for_each(|output| rename(output, options.format))?;
    Ok(step)
}

fn rename(output: &mut Output, format: Format) -> Result<()> {
    let (images, attached): (&mut [Rasters], &mut [String]) = match &mut output.contents {
        Contents::Rasters(rasters) => (std::slice::from_mut(rasters), &mut []),
        Contents::Annotated(rasters, names) => (std::slice::from_mut(rasters), names),
        Contents::Images(images) => (images, &mut []),
        Contents::Attached(_) | Contents::Scratch(_) | Contents::Other => return Ok(()),
    };
    if let Destination::File(path) = &output.destination {
        format.check_extension(path)?;
        file_name(path, format.extension())?;
    }
    let layers = images.iter_mut().flat_map(|image| &mut image.layers);
    for name in layers.map(|layer| &mut layer.name).chain(attached) {
        *name = format.rename(name);
    }
    Ok(())
}

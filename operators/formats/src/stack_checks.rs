//! Checks that a stack suits the command that is to read it.

use std::path::{Path, PathBuf};

use swathflow_raster::source::{DatedSlc, Flattening, Sourced, Stack};
use swathflow_raster::vsi::{self, resolved};
use swathflow_tiles::{Result, bail};

/// Checks the `slcs` that were found in `inputs`, for a `command` that pairs them and writes the folder `output`.
///
/// # Errors
///
/// Fails if there is only one date, or if `output` holds the stack.
pub fn check_listed(
    slcs: &[DatedSlc],
    inputs: &[PathBuf],
    command: &str,
    output: &Path,
) -> Result<()> {
    if let [only] = slcs {
        // A file that is no SLC should be refused for that, and not for lacking a second date.
        Stack::open(slcs, None)?;
        bail!(
            "`{command}` needs at least two dates, and the stack has only {}",
            only.path().display()
        );
    }
    // Dated results beside the inputs would be taken for part of the stack next time.
    let holds_stack = |output: PathBuf| {
        slcs.iter().any(|slc| resolved(slc.path()).parent() == Some(&output))
            || inputs.iter().any(|input| vsi::canonical(input).is_ok_and(|it| it == output))
    };
    if vsi::canonical(output).is_ok_and(holds_stack) {
        bail!("{} holds the stack itself; write the results to another folder", output.display());
    }
    Ok(())
}

/// Checks that `command` may average over windows of `stack`.
///
/// # Errors
///
/// Fails if the stack is known to hold fringes, which the windows would average away.
pub fn check_flattened(stack: &Stack, command: &str) -> Result<()> {
    let unflattened = stack.files.iter().find(|file| file.flattening == Some(Flattening::No));
    match unflattened.filter(|_| stack.flattening == Some(Flattening::No)) {
        Some(file) => bail!(
            in &file.path,
            "{} is not flattened, by its tags or its format, and `{command}` would average across its flat-earth and topographic fringes; give --flatten DIR, or --flattened if it has none",
            file.path.display()
        ),
        None => Ok(()),
    }
}

/// Refuses the `blank` dates of `stack`, which would silently blank every result that they are part of.
///
/// # Errors
///
/// Always fails, and names the first such file.
pub fn refuse_blank_dates(stack: &Stack, blank: &[usize]) -> Result<()> {
    let path = &stack.files[blank[0]].path;
    let name = path.display();
    if blank.len() == stack.files.len() {
        let masked = if stack.mask.is_some() { " that --mask keeps" } else { "" };
        bail!(in path, "{name} has no pixel with data{masked}, in {}", stack.extent.crop);
    }
    if stack.dates.is_empty() {
        bail!(in path, "{name} has no data at all; move it out of its folder");
    }
    let dates = Vec::from_iter(blank.iter().map(|&date| stack.dates[date].to_string()));
    bail!(in path, "{name} has no data at all; use --exclude {}", dates.join(","))
}

/// Returns a warning if the wavelength that was `given` is not the files' `own`.
pub fn wavelength_warning(given: Option<f64>, own: Option<&Sourced<f64>>) -> Option<String> {
    let (given, Sourced { value, source }) = given.zip(own)?;
    ((given / value - 1.0).abs() > 0.01)
        .then(|| format!("--wavelength {given} is used, although {source} gives {value} m"))
}

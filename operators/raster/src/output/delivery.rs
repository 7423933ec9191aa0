//! Publishing what another program has made.

use super::destination::{PIXEL_SIDECARS, set_aside};
use super::header::with_suffix;
use super::place::{move_in, remove, sync_folder};
use crate::prelude::*;

/// Publishes the local file `made` at `to`, with the files beside it that are named after it, and
/// returns their paths. Each appears whole.
///
/// # Errors
///
/// Fails if a sidecar would replace a file that is not `is_ours`, or if a file cannot be written.
pub fn deliver(made: &Path, to: &Path, is_ours: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let failed = || format!("cannot write {}", to.display());
    let folder = to.parent().unwrap_or(Path::new(""));
    let prefix = format!("{}.", made.file_stem().unwrap_or_default().to_string_lossy());
    let mut files = vsi::list(made.parent().unwrap_or(Path::new("")))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_owned();
    files.retain(|file| {
        file != made && file.is_file() && name(file).to_string_lossy().starts_with(&prefix)
    });
    let mut targets = files.iter().map(|file| folder.join(name(file)));
    if let Some(foreign) = targets.find(|target| vsi::stat(target).is_some() && !is_ours(target)) {
        bail!("{} exists, and this workflow did not write it; move it", foreign.display());
    }
    let stale = PIXEL_SIDECARS.into_iter().filter(|end| !is_ours(&with_suffix(to, end)));
    crate::check_inside(to)?;
    set_aside(to, &Vec::from_iter(stale))?;
    // The earlier header goes first and the new one comes after its data, as when a step publishes.
    for header in files.iter().filter(|file| file.extension().is_some_and(|end| end == "hdr")) {
        remove(&folder.join(name(header)))?;
    }
    let mut delivered = Vec::new();
    for file in [made.to_owned()].into_iter().chain(files) {
        let target = folder.join(name(&file));
        crate::check_inside(&target)?;
        if vsi::is_on_store(&target) {
            move_in(&file, &target)?;
        } else {
            let here = Path::new(".").join(folder);
            std::fs::create_dir_all(&here).context(failed)?;
            let copy =
                tempfile::Builder::new().prefix(".swathflow-").tempfile_in(here).context(failed)?;
            std::fs::copy(&file, copy.path())
                .and_then(|_| copy.as_file().sync_all())
                .context(failed)?;
            copy.persist(&target).context(failed)?;
        }
        delivered.push(target);
    }
    sync_folder(folder);
    Ok(delivered)
}

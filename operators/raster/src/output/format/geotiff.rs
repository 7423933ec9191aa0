//! GeoTIFF. A staged file is one already, and is copied only for the user's creation options.

use gdal::vsi;

use super::Definition;
use crate::gdal_calls::{create_copy, options};
use crate::output::Rasters;
use crate::output::header::{header, layout, try_on_sample};
use crate::prelude::*;

pub(super) const DEFINITION: Definition = Definition {
    names: &["GTiff", "GeoTIFF"],
    help: "GTiff",
    extensions: &["tif", "tiff"],
    header: None,
    creation_options: &[("BIGTIFF", "IF_SAFER")],
    annotate: None,
    check: None,
};

/// Copies `from` with the creation options `asked`, and otherwise in compressed tiles of `block`.
pub(in crate::output) fn copy_with(
    from: &Dataset,
    to: &Path,
    block: Shape,
    asked: &[(String, String)],
) -> Fallible<()> {
    let is_asked = |key: &str, value: Option<&str>| {
        asked.iter().any(|(k, v)| {
            k.eq_ignore_ascii_case(key) && value.is_none_or(|value| v.eq_ignore_ascii_case(value))
        })
    };
    let striped = ["NO", "FALSE", "OFF", "0"].into_iter().any(|no| is_asked("TILED", Some(no)));
    let layout = layout(block);
    let tiling = layout.iter().map(|(key, value)| (*key, &value[..]));
    let tiling = tiling.filter(|(key, _)| !(striped && key.starts_with("BLOCK")));
    let defaults = tiling.chain(DEFINITION.creation_options.iter().copied());
    let defaults = defaults.filter(|(key, _)| !is_asked(key, None));
    let options = options(defaults.chain(asked.iter().map(|(key, value)| (&key[..], &value[..]))))?;
    Ok(create_copy("GTiff", from, to, &options)?.close()?)
}

/// Tries the creation options `asked` on a small file of each sample type.
pub(super) fn check_options(rasters: &Rasters, asked: &[(String, String)]) -> Result<()> {
    let mut tried = Vec::new();
    for layer in rasters.layers.iter().filter(|_| !asked.is_empty()) {
        if tried.contains(&layer.sample_type) {
            continue;
        }
        tried.push(layer.sample_type);
        let outcome = try_on_sample(rasters, layer, |sample, folder| {
            copy_with(sample, &folder.join("copy.tif"), rasters.block, asked)?;
            let has_own_sidecar = header(rasters, layer).is_ok_and(|it| it.sidecar.is_some());
            match vsi::read_dir(folder, false)?.len() > 1 + usize::from(has_own_sidecar) {
                true => {
                    Err("they need a second file beside it; use gdal_translate on the result"
                        .into())
                }
                false => Ok(()),
            }
        });
        outcome
            .map_err(|cause| Error::usage(format!("--co does not suit {}: {cause}", layer.name)))?;
    }
    Ok(())
}

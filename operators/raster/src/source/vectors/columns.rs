//! The columns of a vector file, without its geometries.

use gdal::vector::LayerAccess;

use super::layer::{choose_layer, files_of, listed, open_vectors, split_layer};
use crate::prelude::*;

/// Finds the column `name` among the `titles` of the table at `path`, in any case if none has it exactly.
///
/// # Errors
///
/// Fails if there is no such column.
pub fn find_column(titles: &[String], name: &str, path: &Path) -> Result<usize> {
    let in_any_case = || titles.iter().position(|title| title.eq_ignore_ascii_case(name));
    match titles.iter().position(|title| title == name).or_else(in_any_case) {
        Some(at) => Ok(at),
        None => refuse!(path, "has no column `{name}`; it has {}", listed(titles)),
    }
}

/// Calls `visit` with the texts of the two columns `wanted` in each row of the vector file `path`. Returns
/// the files that it has read.
///
/// # Errors
///
/// Fails if the file cannot be read or lacks a column, or if `visit` does.
pub fn for_each_row(
    path: &Path,
    wanted: [&str; 2],
    visit: &mut dyn FnMut([&str; 2]) -> Result<()>,
) -> Result<Vec<PathBuf>> {
    let (file, name) = split_layer(path);
    let dataset = open_vectors(&file)?;
    let mut layer = choose_layer(&dataset, &file, name.as_deref())?;
    let titles = Vec::from_iter(layer.defn().fields().map(|field| field.name()));
    let [one, other] =
        [find_column(&titles, wanted[0], path)?, find_column(&titles, wanted[1], path)?];
    let visited = catch_gdal_errors(|| {
        for row in layer.features() {
            let fields = [row.field_as_string(one)?, row.field_as_string(other)?];
            if let Err(error) =
                visit(fields.each_ref().map(|it| it.as_deref().unwrap_or("").trim()))
            {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    });
    visited.context_in(path, || format!("cannot read {}", path.display()))??;
    Ok(files_of(&dataset, &file))
}

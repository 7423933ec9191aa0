//! The files of an earlier run that stay as they are, so that a new date costs only itself.

use super::place::{PathKind, find};
use super::{Contents, Destination, Format, MANIFEST, Manifest, Output, Rasters};
use crate::prelude::*;

impl Manifest {
    /// The tag of a layer that holds a checksum of all that its file is made from.
    pub const RECIPE: &str = "SWATHFLOW_RECIPE";
}

impl Output {
    /// Enters the [recipes](Manifest::RECIPE) of its images in `manifest`. If it `may_keep` any, those that an earlier
    /// run has made from the same recipes move from this output to the manifest's files, and are not written again.
    ///
    /// # Errors
    ///
    /// Fails if the earlier manifest cannot be read.
    pub fn keep_unchanged(&mut self, manifest: &mut Manifest, may_keep: bool) -> Result<()> {
        let Contents::Images(images, _) = &mut self.contents else { return Ok(()) };
        let creation_options =
            manifest.parameters.get("co").map(ToString::to_string).unwrap_or_default();
        for layer in images.iter().flat_map(|image| &image.layers) {
            let Some(recipe) = layer.tagged(Manifest::RECIPE) else { continue };
            let recipe = format!("{recipe}{creation_options}");
            manifest.recipes.extend(
                Format::files_of(&layer.name).into_iter().map(|name| (name, recipe.clone())),
            );
        }
        if !may_keep || manifest.recipes.is_empty() {
            return Ok(());
        }
        let unchanged = self.destination.unchanged_files(&manifest.recipes)?;
        let files = |image: &Rasters| {
            Vec::from_iter(image.layers.iter().flat_map(|it| Format::files_of(&it.name)))
        };
        for image in images
            .extract_if(.., |image| files(image).iter().all(|name| unchanged.contains_key(name)))
        {
            manifest
                .files
                .extend(files(&image).into_iter().map(|name| (name.clone(), unchanged[&name])));
        }
        Ok(())
    }
}

impl Destination {
    /// Returns the length of each whole file here that was made from its one of `recipes`.
    fn unchanged_files(&self, recipes: &BTreeMap<String, String>) -> Result<BTreeMap<String, u64>> {
        // The record of a commit that was cut short has the lengths of only the files that it kept.
        let finished = Manifest::read(&self.folder().join(MANIFEST))?;
        let Some(made) =
            finished.map_or_else(|| Manifest::read(&self.publishing()), |it| Ok(Some(it)))?
        else {
            return Ok(BTreeMap::new());
        };
        let is_unchanged = |(name, bytes): &(String, u64)| {
            recipes.get(name).is_some_and(|recipe| made.recipes.get(name) == Some(recipe))
                && *bytes > 0
                && find(&self.folder().join(name))
                    .is_ok_and(|found| found == PathKind::File(*bytes))
        };
        Ok(made.files.clone().into_iter().filter(is_unchanged).collect())
    }

    /// Fails unless the files that the plan `wanted` keeps are still as it found them.
    pub(super) fn check_kept(&self, wanted: &Manifest) -> Result<()> {
        if wanted.files.is_empty() {
            return Ok(());
        }
        let unchanged = self.unchanged_files(&wanted.recipes)?;
        if !wanted.files.keys().all(|name| unchanged.contains_key(name)) {
            bail!(
                "{} was changed by another run just now; give the command again",
                self.folder().display()
            );
        }
        Ok(())
    }
}

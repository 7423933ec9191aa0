//! The colours and names of a raster's classes.

use gdal::cpl::CslStringList;
use gdal::raster::{ColorEntry, ColorTable, PaletteInterpretation};

use super::Layer;
use crate::gdal_calls::succeeded;
use crate::prelude::*;

/// Returns the colour of `class`. Hues step by the golden angle, so that near numbers look different.
fn colour(class: u32) -> ColorEntry {
    let hue = (f64::from(class) * 0.618_033_988_75).fract() * 6.0;
    let brightest = [230.0, 190.0, 150.0][class as usize % 3];
    let [red, green, blue] = [5.0, 3.0, 1.0].map(|start: f64| {
        let turn = (start + hue) % 6.0;
        (brightest * (1.0 - 0.65 * turn.min(4.0 - turn).clamp(0.0, 1.0))) as i16
    });
    ColorEntry::rgba(red, green, blue, 255)
}

/// Gives `dataset` a colour table and category names, if `layer` has [classes](Layer::with_classes) that
/// fit one.
pub(super) fn set_legend(dataset: &Dataset, layer: &Layer) -> Fallible<()> {
    let classes = BTreeMap::from_iter(layer.classes());
    let has_palette = layer.bands == 1 && [u8::TYPE, u16::TYPE].contains(&layer.sample_type);
    let Some(&last) = classes.keys().last().filter(|_| has_palette) else { return Ok(()) };
    let (mut band, mut table) =
        (dataset.rasterband(1)?, ColorTable::new(PaletteInterpretation::Rgba));
    classes.keys().for_each(|&class| table.set_color_entry(class as u16, &colour(class)));
    band.set_color_table(&table);
    if classes.iter().all(|(class, name)| class.to_string() == *name) {
        return Ok(());
    }
    let mut names = CslStringList::new();
    (0..=last)
        .try_for_each(|class| names.add_string(classes.get(&class).copied().unwrap_or("")))?;
    // SAFETY: the band is open, and GDAL copies the list.
    succeeded(unsafe { gdal_sys::GDALSetRasterCategoryNames(band.c_rasterband(), names.as_ptr()) })
}

//! The options that `segment` and `merge` share, which choose a scene's bands and pixels.

use swathflow_raster::source::{Labels, Scene, Selection};
use swathflow_slic::ImageSource;

use crate::masking::NodataOption;
use crate::prelude::*;
use crate::regions::image_source;

/// The options that choose the bands and pixels of a scene.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Input")]
#[serde(rename_all = "kebab-case")]
pub struct SceneOptions {
    /// Only these bands, by name or by number from 1 through all the files [default: all but alpha]
    #[arg(long, value_name = "B,...", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bands: Vec<String>,
    /// The value that is no data.
    #[command(flatten)]
    #[serde(flatten)]
    pub fills: NodataOption,
    /// Keep only the pixels within these polygons, where this raster is not 0, or that Landsat's QA_PIXEL or
    /// Sentinel-2's SCL finds clear; of several, each is for the bands of its date
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_count")]
    pub mask: Vec<PathBuf>,
    /// Drop the pixels where the mask has one of these classes, and keep the rest, 0 included
    #[arg(long, value_name = "V,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(requires = "mask")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mask_values: Vec<f64>,
    /// Polygons, or a raster of zones, whose borders nothing may cross
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag", skip_serializing_if = "Option::is_none")]
    pub borders: Option<PathBuf>,
}

fn as_count<S: serde::Serializer>(masks: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    match masks {
        [] | [_] => as_flag(&masks.first(), serializer),
        several => serializer.serialize_u64(several.len() as u64),
    }
}

/// A scene with its masks, as the input of a pass.
pub(crate) struct OpenScene {
    pub scene: Arc<Scene>,
    pub image: ImageSource,
    /// Every file that it is read from.
    pub files: Vec<PathBuf>,
    /// The bytes that the borders take in each process.
    pub reserved: usize,
}

impl SceneOptions {
    /// Returns the choice of bands, on the files' own grid.
    pub(crate) fn selection(&self, crop: Option<Rect>) -> Selection {
        Selection { bands: self.bands.clone(), fills: self.fills.search(), resolution: None, crop }
    }

    /// Lays the masks and the borders over `scene`. With `db`, its values will be taken for powers.
    pub(crate) fn apply(&self, mut scene: Scene, db: bool, readers: usize) -> Result<OpenScene> {
        if db && (1..scene.bands.len()).contains(&scene.complex_bands()) {
            bail!(
                "complex bands are read in decibels already, so --db cannot suit them and the others"
            );
        }
        scene.mask_with(&self.mask, &self.mask_values)?;
        scene.readers = readers;
        let over = |path: &PathBuf| Labels::over(path, &scene.frame, Some(scene.extent.crop), None);
        let borders = self.borders.as_ref().map(over).transpose()?;
        let (mut files, scene) = (scene.files(), Arc::new(scene));
        files.extend(borders.iter().flat_map(Labels::files).cloned());
        let image =
            ImageSource { zones: borders.as_ref().map(Labels::source), ..image_source(&scene) };
        Ok(OpenScene { scene, image, files, reserved: borders.as_ref().map_or(0, Labels::bytes) })
    }
}

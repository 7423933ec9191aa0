//! The description of one output raster.

use swathflow_tiles::LayerId;

use crate::{SampleType, Stored};

/// One output file.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The result of a stage that the file holds.
    pub id: LayerId,
    /// The file's path within the destination.
    pub name: String,
    /// The type of the samples.
    pub sample_type: SampleType,
    /// The number of bands.
    pub bands: usize,
    /// The bands' descriptions, or none.
    pub band_names: Vec<String>,
    /// The value that marks no data.
    pub nodata: Option<f64>,
    /// The metadata of this file alone.
    pub tags: Vec<(String, String)>,
    /// Whether the file gets overviews and statistics, if it is a GeoTIFF.
    pub has_overviews: bool,
}

impl Layer {
    /// The tag that gives the period of values that repeat, such as days of the year.
    pub const PERIOD: &str = "PERIOD";

    /// Creates a layer of one band of `P`, described by `description`. No data is NaN for floats,
    /// and else 0.
    pub fn new<P: Stored>(name: impl Into<String>, description: &str) -> Self {
        let nodata = Some(if [f32::TYPE, f64::TYPE].contains(&P::TYPE) { f64::NAN } else { 0.0 });
        Self {
            id: LayerId::new("unnamed"),
            name: name.into(),
            sample_type: P::TYPE,
            bands: 1,
            band_names: Vec::new(),
            nodata,
            tags: Vec::new(),
            has_overviews: false,
        }
        .tag("DESCRIPTION", description)
    }

    /// Assigns the result `id` to this file, to which a [`FileSink`](crate::output::FileSink) then writes it.
    pub fn holding(self, id: LayerId) -> Self {
        Self { id, ..self }
    }

    /// Adds one item of metadata.
    pub fn tag(mut self, key: &str, value: impl ToString) -> Self {
        self.tags.push((key.to_owned(), value.to_string()));
        self
    }

    /// Returns the tag that holds the name of `class`.
    pub(crate) fn class_tag(class: u32) -> String {
        format!("CLASS_{class}")
    }

    /// Marks the values as `classes`, each with its name. A file of 8 or 16 bits then gets a colour table.
    pub fn with_classes(self, classes: impl IntoIterator<Item = (u32, String)>) -> Self {
        let marked = self.tag("CLASSES", "whole numbers");
        classes
            .into_iter()
            .fold(marked, |layer, (class, name)| layer.tag(&Self::class_tag(class), name))
    }

    /// Lists the classes that [`with_classes`](Self::with_classes) has named.
    pub(crate) fn classes(&self) -> impl Iterator<Item = (u32, &str)> {
        self.tags
            .iter()
            .filter_map(|(key, name)| Some((key.strip_prefix("CLASS_")?.parse().ok()?, &name[..])))
    }

    /// Returns the value of the tag `key`.
    pub fn tagged(&self, key: &str) -> Option<&str> {
        self.tags.iter().rfind(|it| it.0 == key).map(|it| &it.1[..])
    }

    /// Lists the descriptions of the bands: their names or, for one band without a name, that of the file.
    pub(crate) fn band_descriptions(&self) -> impl Iterator<Item = &str> {
        let own =
            self.tagged("DESCRIPTION").filter(|_| self.bands == 1 && self.band_names.is_empty());
        self.band_names.iter().map(String::as_str).chain(own)
    }

    /// Tells whether values may be averaged, which classes, periodic values and complex samples may not.
    pub fn is_continuous(&self) -> bool {
        [f32::TYPE, f64::TYPE].contains(&self.sample_type)
            && self.tagged("CLASSES").or(self.tagged(Self::PERIOD)).is_none()
            && self.tagged("DESCRIPTION") != Some("wrapped phase")
    }

    /// Returns the size of a pixel in bytes, over all bands.
    pub fn bytes_per_pixel(&self) -> usize {
        self.bands * self.sample_type.bytes()
    }
}

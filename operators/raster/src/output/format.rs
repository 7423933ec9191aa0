use std::path::Path;

/// How rasters are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// `NAME.tif`.
    #[default]
    GeoTiff,
    /// Band-sequential `NAME.img`, with `NAME.hdr` and GDAL's `NAME.img.aux.xml`.
    Envi,
}

impl Format {
    /// That of the output `name`.
    pub fn of(name: &str) -> Self {
        let is_envi =
            Path::new(name).extension().is_some_and(|end| end.eq_ignore_ascii_case("img"));
        if is_envi { Self::Envi } else { Self::GeoTiff }
    }

    /// Whether `name` ends as a raster in one of the formats may.
    pub fn is_raster(name: impl AsRef<Path>) -> bool {
        let end = name.as_ref().extension().unwrap_or_default();
        ["tif", "tiff", "img"].iter().any(|known| end.eq_ignore_ascii_case(known))
    }

    /// How its rasters' names end.
    pub fn extension(self) -> &'static str {
        match self {
            Self::GeoTiff => "tif",
            Self::Envi => "img",
        }
    }

    /// What the GeoTIFF `name` is called in this format. Any other name stays.
    pub fn rename(self, name: &str) -> String {
        name.strip_suffix(".tif")
            .map_or(name.to_owned(), |stem| format!("{stem}.{}", self.extension()))
    }

    /// The files that make up the output `name`, in the order in which they are published.
    pub fn files_of(name: &str) -> Vec<String> {
        match Self::header_of(name) {
            Some(header) => vec![format!("{name}.aux.xml"), name.to_owned(), header],
            None => vec![name.to_owned()],
        }
    }

    /// The file without which nothing can open the output `name`, if it has one.
    pub(super) fn header_of(name: &str) -> Option<String> {
        (Self::of(name) == Self::Envi)
            .then(|| Path::new(name).with_extension("hdr").to_string_lossy().into_owned())
    }
}

impl std::str::FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.to_lowercase() {
            "gtiff" | "geotiff" => Ok(Self::GeoTiff),
            "envi" => Ok(Self::Envi),
            _ => Err("expected GTiff or ENVI"),
        }
    }
}

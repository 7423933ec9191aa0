//! One complex image, described in the same way whatever its format.

use std::path::PathBuf;

use swathflow_tiles::Error;

use super::folders::name;
use super::{Address, Date, Flattening, Sourced};

/// What two real bands hold of a complex image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Parts {
    /// The real and the imaginary part.
    Iq,
    /// The amplitude, and the phase in radians.
    AmplitudePhase,
}

/// What is known of whether an image is on the grid of its stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Alignment {
    /// Nothing.
    #[default]
    Unknown,
    /// It was resampled to that grid.
    Resampled,
    /// It was not resampled, and so is on that grid only if it is the reference.
    Original,
    /// It is on another grid.
    Unaligned,
    /// It is a Sentinel-1 TOPS product that no processor has aligned.
    RawTops,
}

/// Why a file may be no date of the stack. Its neighbours decide.
#[derive(Clone, Debug, PartialEq)]
pub enum SlcDefect {
    /// It is not complex.
    Real,
    /// It cannot be opened.
    Unreadable(Error),
    /// It is a band without a date.
    UndatedBand,
}

/// One polarisation of one burst of one acquisition.
#[derive(Clone, Debug, Default)]
pub struct Slc {
    /// The processor or the kind of file.
    pub format: &'static str,
    /// Its samples, or the first of their two parts.
    pub address: Address,
    /// When it was taken.
    pub taken: Option<Sourced<Date>>,
    /// In metres, if its format gives it other than by a tag.
    pub wavelength: Option<Sourced<f64>>,
    /// The perpendicular baseline in metres, positive above the line of sight of the processor's reference.
    pub baseline: Option<Sourced<f64>>,
    /// Whether the radar is known to look to the left.
    pub looks_left: bool,
    /// Whether it is a TOPS swath whose bursts lie one below the other, with their shared ground twice.
    pub has_stacked_bursts: bool,
    /// What its format implies.
    pub flattening: Option<Flattening>,
    /// As in `VV`.
    pub polarisation: Option<String>,
    /// The number of its relative orbit.
    pub track: Option<String>,
    /// Its burst, swath or frame, where a date may have several.
    pub burst: Option<String>,
    /// The second part of its samples.
    pub second: Option<(Address, Parts)>,
    /// Whether it is on the grid of its stack.
    pub alignment: Alignment,
    /// The row and column of its first pixel in the image that all were resampled to.
    pub corner: Option<[i64; 2]>,
    /// In metres, for an image that may not have been resampled. Those on one grid have the same.
    pub near_range: Option<f64>,
    /// When the processor says that it made it.
    pub produced: Option<Date>,
    /// Whether it is a band of a file that holds a whole stack.
    pub is_one_of_many: bool,
    /// The files that it is only a view of.
    pub views: Vec<PathBuf>,
    /// Why it may be no date of the stack.
    pub defect: Option<SlcDefect>,
    /// What the user should know of it.
    pub warning: Option<String>,
}

impl Slc {
    /// With the date and the polarisation that the name of its file gives.
    pub fn named(format: &'static str, address: Address) -> Self {
        let name = name(&address.path);
        let mut words =
            name.split(|letter: char| !letter.is_ascii_alphanumeric()).map(str::to_uppercase);
        Self {
            taken: Date::in_name(&name).map(|date| Sourced::new(date, "the name", &address.path)),
            polarisation: words.find(|word| ["VV", "VH", "HH", "HV"].contains(&&**word)),
            format,
            address,
            ..Self::default()
        }
    }

    /// The same with its `parts` in the first two bands.
    pub fn in_two_bands(self, parts: Parts) -> Self {
        Self {
            second: Some((self.address.at_band(2), parts)),
            address: self.address.at_band(1),
            ..self
        }
    }

    /// A header knows better than a name, but the user should hear if they differ.
    pub fn set_header_date(&mut self, own: Sourced<Date>) {
        if let Some(named) = self.taken.as_ref().filter(|named| named.value.day != own.value.day) {
            self.warning = Some(format!(
                "{} is taken to be of {}, by {}, although its name has {}",
                self.address.path.display(),
                own.value,
                own.source,
                named.value
            ));
        }
        self.taken = Some(own);
    }

    /// Whether its format says that it is not on the grid of the other dates.
    pub fn is_unaligned(&self) -> bool {
        self.alignment == Alignment::Unaligned
    }
}

/// An image with its name in a stack.
#[derive(Clone, Debug)]
pub struct DatedSlc {
    /// It has a time only if another acquisition shares the day.
    pub date: Date,
    /// The image.
    pub slc: Slc,
}

impl DatedSlc {
    /// A complex file that GDAL opens.
    pub fn new(date: Date, path: &std::path::Path) -> Self {
        Self { date, slc: Slc::named("GDAL", path.into()) }
    }

    /// The file of its samples.
    pub fn path(&self) -> &std::path::Path {
        &self.slc.address.path
    }
}

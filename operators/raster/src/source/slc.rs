//! One complex image, described in the same way whatever its format.

use super::folders::name;
use super::{Address, Date, Flattening, Sourced};
use crate::prelude::*;

/// The way that two real bands hold a complex image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Parts {
    /// The real and the imaginary part.
    Iq,
    /// The amplitude, and the phase in radians.
    AmplitudePhase,
}

/// The state of an image's coregistration to its stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Alignment {
    /// The format does not say.
    #[default]
    Unknown,
    /// The image was resampled to the stack's grid.
    Resampled,
    /// The image was not resampled, and so is on the stack's grid only if it is the reference.
    Original,
    /// The image is on another grid.
    Unaligned,
    /// The image is a Sentinel-1 TOPS product that no processor has aligned.
    RawTops,
}

/// A reason why a file may not be a date of the stack. The other files decide whether it is ignored
/// or refused.
#[derive(Clone, Debug, PartialEq)]
pub enum SlcDefect {
    /// The file is not complex.
    Real,
    /// The file cannot be opened.
    Unreadable(Error),
    /// The image is a band without a date.
    UndatedBand,
}

/// One polarisation of one burst of one acquisition.
#[derive(Clone, Debug, Default)]
pub struct Slc {
    /// The processor or the kind of file.
    pub format: &'static str,
    /// The address of the samples, or of the first of their two parts.
    pub address: Address,
    /// The time of acquisition.
    pub taken: Option<Sourced<Date>>,
    /// The wavelength in metres, if the format gives it other than by a tag.
    pub wavelength: Option<Sourced<f64>>,
    /// The perpendicular baseline in metres, positive above the line of sight of the processor's reference.
    pub baseline: Option<Sourced<f64>>,
    /// Whether the radar is known to look to the left.
    pub looks_left: bool,
    /// Whether the image is a TOPS swath whose bursts lie one below the other, with their shared
    /// ground twice.
    pub has_stacked_bursts: bool,
    /// The flattening that the format implies.
    pub flattening: Option<Flattening>,
    /// The polarisation, such as `VV`.
    pub polarisation: Option<String>,
    /// The number of the relative orbit.
    pub track: Option<String>,
    /// The burst, swath or frame, where a date may have several.
    pub burst: Option<String>,
    /// The second part of the samples, if they are stored as two real bands.
    pub second: Option<(Address, Parts)>,
    /// The state of the coregistration.
    pub alignment: Alignment,
    /// The row and column of the first pixel in the image that all dates were resampled to.
    pub corner: Option<[i64; 2]>,
    /// The slant range of the first column in metres, for an image that may not have been
    /// resampled. Images on one grid have the same.
    pub near_range: Option<f64>,
    /// The time of production, according to the processor.
    pub produced: Option<Date>,
    /// Whether the image is a band of a file that holds a whole stack.
    pub is_one_of_many: bool,
    /// Whether the date has no data at all. The address is then another date's, and only gives the grid.
    pub is_absent: bool,
    /// The source files, if the image is a VRT.
    pub views: Vec<PathBuf>,
    /// The reason why the image may not be a date of the stack.
    pub defect: Option<SlcDefect>,
    /// A warning for the user.
    pub warning: Option<String>,
}

impl Slc {
    /// Creates an SLC with the date and the polarisation that the name of its file gives.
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

    /// Reads the samples as `parts` in the first two bands.
    pub fn in_two_bands(self, parts: Parts) -> Self {
        let second = Some((self.address.at_band(2), parts));
        Self { address: self.address.at_band(1), second, ..self }
    }

    /// Sets the date that a header gives, with a warning if the file's name has another day.
    pub fn set_header_date(&mut self, own: Sourced<Date>) {
        if let Some(named) = self.taken.as_ref().filter(|named| named.value.day != own.value.day) {
            let (Sourced { value, source }, file) = (&own, self.address.path.display());
            self.warning = Some(format!(
                "{file} is taken to be of {value}, by {source}, although its name has {}",
                named.value
            ));
        }
        self.taken = Some(own);
    }

    /// Tells whether the format says that the image is not on the grid of the other dates.
    pub fn is_unaligned(&self) -> bool {
        self.alignment == Alignment::Unaligned
    }
}

/// An image, with the date that names it in a stack.
#[derive(Clone, Debug)]
pub struct DatedSlc {
    /// The date, which has a time only if another acquisition shares the day.
    pub date: Date,
    /// The image's description.
    pub slc: Slc,
}

impl DatedSlc {
    /// Returns the file of the samples.
    pub fn path(&self) -> &Path {
        &self.slc.address.path
    }
}

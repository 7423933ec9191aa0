//! The names of the metadata items that results carry, and that later commands read back.

use jiff::civil::Time;

use crate::prelude::*;

/// The row and column of the pixel that all motion is relative to, as `ROW,COL`.
pub const REFERENCE_PIXEL: &str = "REFERENCE_PIXEL";

/// The longitude and latitude of that pixel in degrees, as `LON,LAT`.
pub const REFERENCE_LONLAT: &str = "REFERENCE_LONLAT";

/// The UTC at which an image, or a result's first date, was taken, as in `2023-09-04T05:12:33`.
pub const START_TIME: &str = "START_TIME";

/// The delays that were removed from a result, such as `tides, troposphere by height`.
pub const CORRECTIONS: &str = "CORRECTIONS";

/// The incidence in degrees, where one stands for all pixels.
pub const INCIDENCE: &str = "INCIDENCE_DEGREES";

/// The direction of flight in degrees clockwise from north, where one stands for all pixels.
pub const HEADING: &str = "HEADING_DEGREES";

/// The slant range in the middle of the scene, in metres.
pub const SLANT_RANGE: &str = "SLANT_RANGE_METRES";

/// The velocity that was added to refer a result to GNSS, in metres per year.
pub const GNSS_TIE: &str = "GNSS_TIE_METRES_PER_YEAR";

/// Reads the time of day from the [`START_TIME`] of the raster at `path`.
pub fn start_time_of(path: &Path) -> Option<Time> {
    Date::from_stamp(&tagged(path, START_TIME)?)?.time
}

/// Parses a pixel that is written as `ROW,COL`, as in [`REFERENCE_PIXEL`].
pub fn parse_pixel(text: &str) -> Option<(usize, usize)> {
    let index = |text: &str| Some(text.trim().parse::<u32>().ok()? as usize);
    let (row, col) = text.split_once(',')?;
    index(row).zip(index(col))
}

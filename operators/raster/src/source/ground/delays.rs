//! A folder with a raster of delays for each date, such as GACOS gives.

use super::{Geometry, ResampledRaster};
use crate::prelude::*;
use crate::source::address::{RawLayout, checked_size};
use crate::source::folders::{Folders, extension, lower_name, name};
use crate::source::sampling::{Interpolation, is_on};
use crate::source::text::KeyValues;
use crate::source::{Address, Date, RealRaster};

/// The largest plausible delay. The whole atmosphere at a low angle gives less,
/// and the ionosphere at L band seldom more.
const MOST_METRES: f64 = 30.0;

/// One raster in metres for each date of a stack.
#[derive(Clone, Debug)]
pub struct Delays {
    /// The rasters, in the order of the dates.
    pub rasters: Vec<ResampledRaster>,
    /// Whether all rasters are named as GACOS names its zenith delays.
    pub are_gacos: bool,
    /// A warning, if a raster lacks some of the ground.
    pub warning: Option<String>,
}

fn is_gacos(path: &Path) -> bool {
    [".ztd", ".ztd.tif"].iter().any(|end| lower_name(path).ends_with(end))
}

/// Describes little-endian floats on the grid in degrees that an `.rsc` file gives.
fn raw_gacos(path: &Path, folders: &Folders) -> Result<Address> {
    let Some(rsc) = folders.appended(path, "rsc") else {
        refuse!(path, "has no .rsc file beside it")
    };
    let keys = KeyValues::read(&rsc)?;
    let size = checked_size(keys.required("FILE_LENGTH")?, keys.required("WIDTH")?, &rsc)?;
    let [left, width, top, height] =
        ["X_FIRST", "X_STEP", "Y_FIRST", "Y_STEP"].map(|key| keys.required(key));
    let transform = GeoTransform::axis_aligned(left?, width?, top?, height?);
    let raw = Address::raw(path, RawLayout::new(size, f32::TYPE, false), &rsc);
    Ok(Address { georeferencing: Georeferencing::on_map(transform, Some(4326)), ..raw })
}

impl Delays {
    /// Finds each of `dates` in `folder`, and checks it on the ground of `geometry`.
    ///
    /// # Errors
    ///
    /// Fails if a date has no raster or two, or if one cannot be read, lacks much of the scene or
    /// is not in metres.
    pub fn open(folder: &Path, dates: &[Date], geometry: &Geometry) -> Result<Self> {
        let folders = Folders::default();
        let mut files = folders.list(folder)?;
        files.retain(|path| match &*extension(path) {
            "ztd" => folders.appended(path, "tif").is_none(),
            "nc" | "grd" => true,
            _ => folders.is_raster(path) && !folders.is_vrt_header(path),
        });
        let dated = Vec::from_iter(
            files.iter().filter_map(|path| Some((Date::in_name(&name(path))?, path))),
        );
        let of = |date: &Date| {
            Vec::from_iter(dated.iter().filter(|it| it.0.matches(date)).map(|it| it.1))
        };
        let missing =
            Vec::from_iter(dates.iter().filter(|date| of(date).is_empty()).map(Date::to_string));
        if !missing.is_empty() {
            bail!(
                in folder,
                "{} has no correction for {1}; add a raster named after each date, or use --exclude {1}",
                folder.display(),
                missing.join(",")
            );
        }
        let mut delays = Self {
            rasters: Vec::new(),
            are_gacos: dates.iter().all(|it| is_gacos(of(it)[0])),
            warning: None,
        };
        let (mut reader, probes) = (geometry.reader(), geometry.probes_on_ground(16)?);
        for date in dates {
            let path = match of(date)[..] {
                [one, other, ..] => {
                    let other = other.display();
                    refuse!(one, "and {other} are both corrections for {date}; move one")
                }
                ref only => only[0],
            };
            let is_raw = extension(path) == "ztd";
            let address = if is_raw { raw_gacos(path, &folders)? } else { path.into() };
            let address = Address { fill: is_gacos(path).then_some(0.0), ..address };
            let resampled = geometry.resample(RealRaster::at(address, "a correction")?)?;
            let shown = path.display();
            let size = resampled.raster.file().size;
            let values = reader.at(&resampled, &probes, Interpolation::Nearest)?;
            let positions = reader.positions_in(&resampled, &probes)?;
            let is_outside = positions.iter().any(|it| !is_on(*it, size, resampled.beyond()));
            let blank = values.iter().filter(|it| it.is_nan()).count();
            let percent = |count: usize| (100 * count).div_ceil(probes.len());
            if is_outside || 2 * blank > probes.len() {
                refuse!(
                    path,
                    "lacks about {}% of the scene; give a wider correction, or work on a part with --bbox",
                    percent(blank)
                );
            }
            if let Some(huge) = values.iter().find(|it| it.abs() > MOST_METRES) {
                refuse!(
                    path,
                    "holds {huge}, and a correction is in metres; check its unit and its no-data value"
                );
            }
            if blank > 0 {
                delays.warning = Some(format!(
                    "{shown} has no data on about {}% of the scene, which loses that date",
                    percent(blank)
                ));
            }
            delays.rasters.push(resampled);
        }
        Ok(delays)
    }

    /// Lists every file that the delays depend on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.rasters.iter().flat_map(|it| &it.raster.file().files)
    }
}

//! What the files of an unwrapped pair mean in each processor's format.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Result, bail};

use super::folders::{Folders, extension, lower_name, parent};
use super::formats::{gamma, isce, roi_pac};
use super::pair_listing::dates_in_name;
use super::{Address, Date, Fact, RasterFile};
use crate::Stored;
use crate::gdal_calls::{open, tag};

/// One real layer of a pair, described in the same way whatever its format.
pub(super) struct PairLayer {
    pub format: &'static str,
    pub address: Address,
    /// In the file's order.
    pub dates: Option<Fact<[Date; 2]>>,
    /// If its format gives it other than by a tag.
    pub wavelength: Option<Fact<f64>>,
    /// If it is tagged with one.
    pub unit: Option<String>,
}

/// Reads what the files of a folder share once.
#[derive(Default)]
pub(super) struct PairFormats {
    pub folders: Folders,
    gamma: HashMap<PathBuf, gamma::Parameters>,
}

impl PairFormats {
    pub fn describe(&mut self, path: &Path) -> Result<PairLayer> {
        let (folders, named) = (&self.folders, dates_in_name(path));
        let binary =
            if extension(path) == "vrt" { path.with_extension("") } else { path.to_owned() };
        let is_raw = ["unw", "cor", "cc", "conncomp", "geo"].contains(&&*extension(&binary));
        let beside = |suffix: &str| folders.appended(&binary, suffix).filter(|_| is_raw);
        let mut layer = PairLayer {
            format: "GDAL",
            address: path.into(),
            dates: None,
            wavelength: None,
            unit: None,
        };
        let mut own = None;
        if let Some(rsc) = beside("rsc") {
            let (dates, wavelength) = roi_pac::facts(&rsc);
            (layer.format, layer.wavelength) = ("ROI_PAC", wavelength);
            own = dates.map(|dates| Fact::new(dates, "DATE12", &rsc));
        }
        if beside("xml").or(beside("vrt")).is_some() {
            (layer.format, layer.address) =
                ("ISCE2", (&isce::best_opened(&binary, folders)).into());
            layer.wavelength = layer.wavelength.or_else(|| isce::wavelength(path, folders));
        }
        if is_raw && layer.format == "GDAL" && open(path).is_err() {
            let near = || gamma::Parameters::near(path, folders);
            let parameters = self.gamma.entry(parent(path)).or_insert_with(near);
            if let Some(address) = parameters.floats(path)? {
                (layer.format, layer.address) = ("GAMMA", address);
                layer.wavelength = named.and_then(|[first, _]| parameters.wavelength(first));
            }
        }
        let (file, dataset) = RasterFile::open(layer.address.clone())?;
        match (layer.format, &*file.driver) {
            ("GDAL", "GTiff") => layer.format = "GeoTIFF",
            ("GDAL", "ENVI") => layer.format = "ENVI",
            ("ROI_PAC" | "ISCE2", _) => {
                // The first of two bands is an amplitude.
                layer.address.band = (file.bands == 2).then_some(2);
                layer.address.fill = Some(0.0);
            }
            _ => {}
        }
        // LiCSAR and HyP3 are made by GAMMA, and their files may have no tags.
        let own_name = lower_name(path);
        if [".geo.unw.tif", "_unw_phase.tif"].iter().any(|end| own_name.ends_with(end)) {
            layer.address.fill = Some(0.0);
        }
        if own_name.ends_with(".geo.cc.tif") && file.sample_type == u8::TYPE {
            layer.address.scale = Some(1.0 / 255.0);
        }
        layer.unit = tag(&dataset, "UNITS").or_else(|| tag(&dataset, "DATA_UNITS"));
        let date = |key: &str| tag(&dataset, key)?.parse::<Date>().ok();
        let tagged = date("FIRST_DATE").zip(date("SECOND_DATE"));
        let own = own.or(tagged.map(|it| Fact::new(it.into(), "FIRST_DATE and SECOND_DATE", path)));
        if let Some((Fact { value: [first, second], source }, [one, other])) =
            own.as_ref().zip(named)
            && !(first.matches(&one) && second.matches(&other))
        {
            bail!(
                "{} is tagged with other dates than its name has: {first} and {second}, by {source}",
                path.display()
            );
        }
        layer.dates = named.map(|dates| Fact::new(dates, "the name", path)).or(own);
        Ok(layer)
    }
}

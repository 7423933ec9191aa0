//! SARscape: ENVI files, with facts in their header and in an `.sml` file.

use crate::prelude::*;

/// Adds what SARscape's header and `.sml` file say.
pub(super) fn add_facts(slc: &mut Slc, folders: &Folders) {
    let path = slc.address.path.clone();
    // GDAL drops a description that has an equals sign.
    let header = folders.sidecar(&path, "hdr").and_then(|header| read_text(&header).ok());
    let acquired = header.and_then(|text| {
        let stamp = text.split_once("ACQUISITION TIME")?.1.trim_start_matches([' ', '=']);
        Date::find_all(stamp).next().filter(|(_, place)| place.start == 0)
    });
    if let Some((date, _)) = acquired {
        slc.set_header_date(Sourced::new(date, "ACQUISITION TIME in the header", &path));
        slc.format = "SARscape";
    }
    if let Some(sml) = folders.sidecar(&path, "sml") {
        let text = read_text(&sml).unwrap_or_default();
        let metres = roxmltree::Document::parse(text.trim_start()).ok().and_then(|document| {
            let is_it =
                |node: &roxmltree::Node| node.tag_name().name().eq_ignore_ascii_case("wavelength");
            document.descendants().find(is_it)?.text()?.trim().parse().ok()
        });
        slc.wavelength = metres.and_then(|metres| Sourced::wavelength(metres, "Wavelength", &sml));
        slc.address.headers.push(sml);
        slc.format = "SARscape";
    }
    let is_resampled = |name: &str| name.ends_with("_rsp");
    if is_resampled(&lower_name(&path)) {
        slc.alignment = Alignment::Resampled;
    } else if !folders.matching(&parent(&path), is_resampled).is_empty() {
        slc.alignment = Alignment::Original;
    }
}

//! The ENVI headers that SARscape writes.

use crate::opening::file_list;
use crate::prelude::*;
use crate::source::Address;
use crate::source::address::{Access, RawLayout, checked_size};

/// Returns a better address for a header that GDAL misreads: SARscape's declares floats for complex
/// integers, and spells its offset in one word.
pub(in crate::source) fn corrected(
    address: &Address,
    dataset: &Dataset,
) -> Result<Option<Address>> {
    if dataset.driver().short_name() != "ENVI" {
        return Ok(None);
    }
    let item = |key: &str| dataset.metadata_item(key, "ENVI");
    let number = |key: &str| item(key)?.trim().parse::<i64>().ok();
    // GDAL keeps the low 32 bits of these.
    let size =
        checked_size(number("lines").unwrap_or(1), number("samples").unwrap_or(1), &address.path)?;
    let is_complex_short =
        item("read_procedures").is_some_and(|names| names.contains("complex_shortint"));
    let offset = number("headeroffset").filter(|&bytes| bytes != 0);
    if !is_complex_short && offset.is_none() {
        return Ok(None);
    }
    let (Ok(file_header), 1) =
        (offset.or(number("header_offset")).unwrap_or(0).try_into(), dataset.raster_count())
    else {
        refuse!(
            address.path,
            "has a SARscape header with several bands or a bad offset, which cannot be read"
        );
    };
    let stored =
        if is_complex_short { SampleType::COMPLEX_I16 } else { SampleType::of_band(dataset, 1) };
    let layout = RawLayout::new(size, stored, number("byte_order") == Some(1));
    Ok(Some(Address {
        access: Access::Raw(RawLayout { file_header, ..layout }),
        headers: file_list(dataset).into_iter().skip(1).collect(),
        georeferencing: Some(crate::Georeferencing::of(dataset)),
        fill: dataset.rasterband(1).ok().and_then(|band| band.no_data_value()),
        ..address.clone()
    }))
}

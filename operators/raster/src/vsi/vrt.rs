//! The source files that a VRT names.

use std::path::Path;

use roxmltree::{Document, Node};

/// One mention of a source file in a VRT.
pub(crate) struct VrtSource<'a> {
    /// The element that holds the name.
    pub node: Node<'a, 'a>,
    /// The band, source or overview around that element.
    pub owner: Node<'a, 'a>,
    pub name: &'a str,
    /// The folder that a relative name counts from.
    pub base: &'a Path,
    pub is_relative_to_vrt: bool,
    /// Whether the file holds the samples of a raw band.
    pub is_raw: bool,
}

/// Lists the sources of the VRT `document`, which lies in `folder`.
pub(crate) fn vrt_sources<'a>(
    document: &'a Document,
    folder: &'a Path,
) -> impl Iterator<Item = VrtSource<'a>> {
    let is_source =
        |node: &Node| ["SourceFilename", "SourceDataset"].contains(&node.tag_name().name());
    document.descendants().filter(is_source).map(move |node| {
        let owner = node.parent().unwrap_or(node);
        let is_raw = owner.attribute("subClass") == Some("VRTRawRasterBand");
        // GDAL reads the attribute in any case.
        let flag = node.attributes().find(|it| it.name().eq_ignore_ascii_case("relativeToVRT"));
        let is_relative_to_vrt = flag.map_or(is_raw, |flag| flag.value() != "0");
        let base = if is_relative_to_vrt { folder } else { Path::new("") };
        let name = node.text().unwrap_or_default();
        VrtSource { node, owner, name, base, is_relative_to_vrt, is_raw }
    })
}

//! GDAL's connection strings, which name a part or a view of a file.

use std::path::{Path, PathBuf};

/// A name such as `NETCDF:"a.nc":z`, `vrt://a.tif?bands=1` or `DERIVED_SUBDATASET:PHASE:a.slc`.
#[derive(Debug, PartialEq)]
pub(crate) struct Connection<'a> {
    before: &'a str,
    /// The file that it reads.
    pub file: PathBuf,
    after: &'a str,
}

impl<'a> Connection<'a> {
    /// Finds the existing file within `name`, counting a relative one from `folder`.
    pub fn parse(name: &'a Path, folder: &Path) -> Option<Self> {
        let name = name.to_str()?;
        let (driver, _) = name.split_once(':')?;
        let is_driver = driver.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_driver || folder.join(name).exists() {
            return None;
        }
        let after = |marks: &'static [char]| name.match_indices(marks).map(|(at, _)| at + 1);
        let is_view = name.starts_with("vrt://");
        let end = name.rfind('?').filter(|_| is_view).unwrap_or(name.len());
        let quoted = after(&['"']).next().zip(name.rfind('"'));
        let starts = is_view.then_some("vrt://".len()).into_iter().chain(after(&[':']));
        let ends = [Some(end), name[..end].rfind(':')];
        let bare = starts.flat_map(|start| ends.into_iter().flatten().map(move |end| (start, end)));
        let mut spans = quoted.into_iter().chain(bare).filter(|(start, end)| start < end);
        let file = |start: usize, end: usize| folder.join(&name[start..end]);
        let (start, end) = spans.find(|&(start, end)| super::is_file(&file(start, end)))?;
        Some(Self { before: &name[..start], file: file(start, end), after: &name[end..] })
    }

    /// Returns the same name with `file` in the place of its own.
    pub fn with_file(&self, file: &Path) -> PathBuf {
        format!("{}{}{}", self.before, file.display(), self.after).into()
    }
}

#[test]
fn finds_the_file_in_each_form_of_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.nc"), "").unwrap();
    let renamed = |name: &str| {
        Connection::parse(name.as_ref(), folder.path()).map(|it| it.with_file("b.nc".as_ref()))
    };
    for name in [
        r#"NETCDF:"a.nc":z"#,
        "NETCDF:a.nc:z",
        "HDF5:a.nc://z",
        "vrt://a.nc",
        "vrt://a.nc?a_srs=EPSG:4326",
        r#"vrt://NETCDF:"a.nc":z?bands=1"#,
        "DERIVED_SUBDATASET:PHASE:a.nc",
    ] {
        assert_eq!(renamed(name), Some(name.replace("a.nc", "b.nc").into()));
    }
    assert_eq!((renamed("a.nc"), renamed("NETCDF:c.nc:z")), (None, None));
}

//! The names that users, this program and GDAL each give a file on an object store.

use std::ffi::{CString, OsStr};
use std::path::Component;
use std::sync::LazyLock;

use regex_lite::Regex;
use swathflow_store::Fault;

use crate::gdal_calls::c_path;
use crate::prelude::*;

/// The prefix, in place of `/vsi`, that makes GDAL read through [`plugin`](super::plugin).
pub(super) const PREFIX: &str = "/vsistore/";
/// The prefix, before an absolute path, that makes GDAL read through [`checked`](mod@super::checked).
pub(super) const CHECKED_PREFIX: &str = "/vsichecked";
const S3: &str = "/vsistore/s3/";

/// Converts the address of an object store within `given` to a path under [`PREFIX`].
pub(super) fn store_path(given: &OsStr) -> Result<PathBuf> {
    let known = [("s3://", S3), ("/vsis3/", S3), ("/vsiwebhdfs/", "/vsistore/webhdfs/")];
    let text = given.to_str().unwrap_or_default();
    // A local folder may be called `vsis3` too.
    let starts_path =
        |before: &str| ["", "-o"].contains(&before) || before.ends_with(['=', '"', ':', '{', '/']);
    let found = known.into_iter().find_map(|(theirs, ours)| {
        Some((text.split_once(theirs).filter(|(before, _)| starts_path(before))?, ours))
    });
    let Some(((before, rest), ours)) = found else { return Ok(given.into()) };
    if ours != S3 && !rest.contains("/webhdfs/v1") {
        return Err(Error::usage("a path on HDFS is /vsiwebhdfs/http://HOST:PORT/webhdfs/v1/PATH"));
    }
    let bucket = rest.split('/').next().unwrap_or_default();
    if ours == S3 && (bucket.is_empty() || bucket.contains([':', '@', '?'])) {
        // It may hold a secret, so it is not repeated.
        return Err(Error::usage(
            "an object is named s3://BUCKET/KEY; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the host in AWS_ENDPOINT_URL",
        ));
    }
    Ok(format!("{before}{ours}{rest}").into())
}

/// Returns `text` with its paths as users write them, less the passwords and signatures that a URL
/// can hold.
pub fn shown(text: &str) -> String {
    static PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(://?)[^\s/:]+:[^\s/]*@").expect("the pattern is valid"));
    static QUERY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(https?:/[^\s?"]+|/vsicurl)\?[^\s"']*"#).expect("the pattern is valid")
    });
    let text = PASSWORD.replace_all(text, "$1");
    let text = QUERY.replace_all(&text, "$1").replace(&format!("{CHECKED_PREFIX}/"), "/");
    text.replace(S3, "s3://").replace(PREFIX, "/vsi")
}

/// Tells whether `path` is one that [`path_of`](super::path_of) gives for an object store.
pub fn is_on_store(path: &Path) -> bool {
    path.starts_with(PREFIX)
}

/// Tells whether `path` is on S3, the only kind of object store that is written to.
pub fn is_on_s3(path: &Path) -> bool {
    path.starts_with(S3)
}

/// Returns how far a tidied `path` lies below its bucket or HDFS's root, or `None` if it lies above.
pub(super) fn depth(path: &Path) -> Option<usize> {
    match is_on_s3(path) {
        true => path.strip_prefix(S3).ok()?.components().count().checked_sub(1),
        false => Some(path.to_str()?.split_once("/webhdfs/v1")?.1.matches('/').count()),
    }
}

/// Removes `.`, `..` and spare slashes, which an object store would take as part of the name.
pub(crate) fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    match tidy.to_str().filter(|_| !is_on_s3(path)) {
        Some(url) => url.replacen(":/", "://", 1).into(),
        None => tidy,
    }
}

/// Returns the bucket of a `path` on S3, and its key there.
pub(super) fn bucket_and_key(path: &Path) -> Result<(String, String), Fault> {
    let path = tidied(path);
    let name = path.to_str().and_then(|path| path.strip_prefix(S3));
    let name = name.ok_or_else(|| Fault::Permanent("no object can have that name".to_owned()))?;
    let (bucket, key) = name.split_once('/').unwrap_or((name, ""));
    Ok((bucket.to_owned(), key.to_owned()))
}

/// Tells whether the extension of `file` is that of a format that is not raw. Its driver notices a short
/// read itself, and may need a real path.
pub(super) fn is_self_checking(file: &Path) -> bool {
    const EXTENSIONS: [&str; 15] = [
        "tif", "tiff", "jp2", "png", "jpg", "jpeg", "gpkg", "nc", "nc4", "cdf", "grd", "h5",
        "hdf5", "he5", "hdf",
    ];
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Returns the name that GDAL's own handler has for `path`.
pub(super) fn native(path: &Path) -> Result<CString, Fault> {
    if !is_on_store(path) {
        return c_path(path).map_err(Fault::Permanent);
    }
    let name = tidied(path).to_string_lossy().replacen(PREFIX, "/vsi", 1);
    c_path(Path::new(&name)).map_err(Fault::Permanent)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vsi::path_of;

    #[test]
    fn names_go_to_gdal_tidied_and_come_back_as_they_were_written() {
        for (given, gdal) in [
            ("s3://b/a é//./c/../d.tif", "/vsis3/b/a é/d.tif"),
            ("/vsiwebhdfs/http://h:1/webhdfs/v1/a/", "/vsiwebhdfs/http://h:1/webhdfs/v1/a"),
        ] {
            let path = path_of(given.as_ref()).unwrap();
            assert_eq!(native(&path).unwrap().to_str(), Ok(gdal));
            assert_eq!(shown(path.to_str().unwrap()), given);
        }
        assert_eq!(path_of("a/vsis3/b".as_ref()), Ok("a/vsis3/b".into()));
    }

    #[test]
    fn credentials_are_not_shown() {
        assert_eq!(
            shown("cannot open /vsicurl/https://me:pw@h/a.tif?X-Amz-Signature=1 or b@c?"),
            "cannot open /vsicurl/https://h/a.tif or b@c?"
        );
        assert!(!path_of("s3://id:pw/x@b/k".as_ref()).unwrap_err().to_string().contains("pw"));
    }
}

//! Sets GDAL up for our file systems, before the first path that may lead through them is used.

use std::ffi::OsStr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use gdal::config::{get_config_option, set_config_option};

use super::checked::checked_calls;
use super::names::{CHECKED_PREFIX, PREFIX, store_path};
use super::plugin::{add_handler, store_calls};
use crate::prelude::*;

static IS_USED: AtomicBool = AtomicBool::new(false);

/// Returns the bytes for GDAL's cache of downloads and for one part of an upload, once an object
/// store has been named.
///
/// That cache serves the whole process, so every job in the process counts it. No result depends on this.
pub fn store_bytes() -> usize {
    if IS_USED.load(Ordering::Relaxed) { 32 << 20 } else { 0 }
}

/// Converts a path that a user wrote. `s3://`, `/vsis3/` and `/vsiwebhdfs/` lead to an object
/// store, also within the name of a subdataset. Anything else is unchanged.
///
/// # Errors
///
/// Fails if an address on S3 or HDFS is malformed.
pub fn path_of(given: &OsStr) -> Result<PathBuf> {
    let path = translated(given)?;
    IS_USED.fetch_or(path != given, Ordering::Relaxed);
    Ok(path)
}

/// Converts a name that is met during a plan, which must not change the [`store_bytes`] of the next.
pub(crate) fn translated(given: &OsStr) -> Result<PathBuf> {
    // Also for a local path: a VRT's sources may lie on a store.
    install();
    store_path(given)
}

/// Makes our prefixes known to GDAL, and gives its requests the settings that the user has not.
/// GDAL keeps both for the whole process.
pub(crate) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        configure();
        add_handler(PREFIX, store_calls);
        add_handler(&format!("{CHECKED_PREFIX}/"), checked_calls);
    });
}

fn configure() {
    let setting = |key: &str| get_config_option(key, "").ok().filter(|value| !value.is_empty());
    let mut defaults = vec![
        // Without these, a silent store is waited for without end.
        ("GDAL_HTTP_CONNECTTIMEOUT", "10"),
        ("GDAL_HTTP_LOW_SPEED_TIME", "30"),
        ("GDAL_HTTP_LOW_SPEED_LIMIT", "1"),
        // Repeats one part of an upload, where we could only repeat all of it.
        ("GDAL_HTTP_MAX_RETRY", "3"),
        ("GDAL_HTTP_RETRY_DELAY", "0.1"),
        // An archived date must fail, and not be left out of its stack.
        ("CPL_VSIL_CURL_IGNORE_STORAGE_CLASSES", "NONE"),
    ];
    // GDAL lacks the variables of Amazon's own tools, and would send such a user's requests to Amazon.
    let url = setting("AWS_ENDPOINT_URL_S3").or(setting("AWS_ENDPOINT_URL"));
    if let Some(url) = url.as_ref().filter(|_| setting("AWS_S3_ENDPOINT").is_none()) {
        let (scheme, host) = url.split_once("://").unwrap_or(("https", url));
        defaults.extend([
            ("AWS_S3_ENDPOINT", host.trim_end_matches('/')),
            ("AWS_HTTPS", if scheme.eq_ignore_ascii_case("http") { "NO" } else { "YES" }),
            ("AWS_VIRTUAL_HOSTING", "FALSE"),
        ]);
    }
    for (key, value) in defaults.into_iter().filter(|(key, _)| setting(key).is_none()) {
        drop(set_config_option(key, value));
    }
}

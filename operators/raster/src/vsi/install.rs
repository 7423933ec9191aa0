//! Sets GDAL up for our file systems, before the first path that may lead through them is used.

use std::ffi::OsStr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use gdal::config::{get_config_option, set_config_option};
use swathflow_store::{Client, Endpoint};

use super::checked::checked_calls;
use super::names::{CHECKED_PREFIX, PREFIX, store_path};
use super::plugin::{add_handler, store_calls};
use super::s3::settings;
use crate::prelude::*;

static IS_USED: AtomicBool = AtomicBool::new(false);

/// Returns the bytes for cached downloads and for the parts of an upload, once an object store has been named.
///
/// Every job in the process then counts them. No result depends on this.
pub fn store_bytes() -> usize {
    if IS_USED.load(Ordering::Relaxed) { Client::BYTES } else { 0 }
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
        // For the prefixes that are left to GDAL.
        ("GDAL_HTTP_MAX_RETRY", "3"),
        ("GDAL_HTTP_RETRY_DELAY", "0.1"),
    ];
    // GDAL may follow a `/vsis3/` name within a file by itself, and must not send that request to Amazon.
    let Endpoint { host, is_https, is_virtual_hosted } = Endpoint::new(&settings(""));
    if setting("AWS_ENDPOINT_URL_S3").or(setting("AWS_ENDPOINT_URL")).is_some() {
        let switch = |is_on| if is_on { "YES" } else { "NO" };
        defaults.extend([
            ("AWS_S3_ENDPOINT", &*host),
            ("AWS_HTTPS", switch(is_https)),
            ("AWS_VIRTUAL_HOSTING", switch(is_virtual_hosted)),
        ]);
    }
    for (key, value) in defaults.into_iter().filter(|(key, _)| setting(key).is_none()) {
        drop(set_config_option(key, value));
    }
}

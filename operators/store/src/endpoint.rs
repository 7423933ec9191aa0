//! The address of an object store.

use crate::fault::{Fault, Result};
use crate::settings::Settings;

/// The host to which requests go, and how they name their bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The host, with any port and path.
    pub host: String,
    /// Whether requests use TLS.
    pub is_https: bool,
    /// Whether the bucket is named in the host, and not in the path.
    pub is_virtual_hosted: bool,
}

impl Endpoint {
    /// Finds the endpoint in GDAL's `AWS_S3_ENDPOINT`, or else in `AWS_ENDPOINT_URL_S3` or
    /// `AWS_ENDPOINT_URL`. Without them it is Amazon's.
    pub fn new(settings: &Settings) -> Self {
        let of_gdal = settings.get("AWS_S3_ENDPOINT");
        let url = settings.first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        let is_virtual_hosted = of_gdal.is_some() || url.is_none();
        let address = of_gdal.or(url).unwrap_or_else(|| "s3.amazonaws.com".to_owned());
        let (scheme, host) = address.split_once("://").unwrap_or(("https", &address));
        Self {
            host: host.trim_end_matches('/').to_owned(),
            is_https: !scheme.eq_ignore_ascii_case("http")
                && settings.switch("AWS_HTTPS").unwrap_or(true),
            is_virtual_hosted: settings.switch("AWS_VIRTUAL_HOSTING").unwrap_or(is_virtual_hosted),
        }
    }

    /// Returns the URL of `bucket`, which lies in `region`.
    pub(crate) fn url_of(&self, bucket: &str, region: &str) -> Result<String> {
        let scheme = if self.is_https { "https" } else { "http" };
        let of_amazon =
            self.host.strip_prefix("s3").and_then(|it| it.strip_suffix(".amazonaws.com"));
        // Amazon has a host for each region, and others, such as `s3-fips`, that must not be left.
        let is_regional = |middle: &str| {
            middle.is_empty() || middle.starts_with('.') && middle.matches('.').count() == 1
        };
        let host = match of_amazon.is_some_and(is_regional) {
            true => amazon_host("s3", region),
            false => self.host.clone(),
        };
        // A certificate's wildcard covers no dot, and a host has no capitals.
        let fits_host = !bucket.contains(|it: char| it == '.' || it.is_ascii_uppercase());
        let url = match self.is_virtual_hosted && fits_host {
            true => format!("{scheme}://{bucket}.{host}"),
            false => format!("{scheme}://{host}/{bucket}"),
        };
        let is_valid = reqwest::Url::parse(&url).is_ok() && url.parse::<http::Uri>().is_ok();
        match is_valid && !host.contains(['@', '?', '#']) {
            true => Ok(url),
            // It may hold a secret, so it is not repeated.
            false => Err(Fault::permanent(
                "the store's address is not valid; check AWS_ENDPOINT_URL, or AWS_S3_ENDPOINT and AWS_VIRTUAL_HOSTING",
            )),
        }
    }
}

/// Returns the host of Amazon's `service` in `region`.
pub(crate) fn amazon_host(service: &str, region: &str) -> String {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("{service}.{region}.amazonaws.com{country}")
}

#[test]
fn each_way_to_name_a_store_gives_its_url() {
    let url = |bucket, pairs: &[(&str, &str)]| {
        Endpoint::new(&Settings::of(pairs)).url_of(bucket, "eu-west-1").ok()
    };
    let standard = ("AWS_ENDPOINT_URL", "http://a:1/");
    for (bucket, pairs, expected) in [
        ("b", &[][..], "https://b.s3.eu-west-1.amazonaws.com"),
        ("b.c", &[], "https://s3.eu-west-1.amazonaws.com/b.c"),
        ("b", &[standard], "http://a:1/b"),
        ("b", &[standard, ("AWS_ENDPOINT_URL_S3", "https://c")], "https://c/b"),
        ("b", &[standard, ("AWS_S3_ENDPOINT", "c")], "https://b.c"),
        (
            "b",
            &[("AWS_S3_ENDPOINT", "c:2"), ("AWS_HTTPS", "NO"), ("AWS_VIRTUAL_HOSTING", "FALSE")],
            "http://c:2/b",
        ),
        (
            "b",
            &[("AWS_S3_ENDPOINT", "s3.us-east-2.amazonaws.com")],
            "https://b.s3.eu-west-1.amazonaws.com",
        ),
    ] {
        assert_eq!(url(bucket, pairs).as_deref(), Some(expected));
    }
    for address in ["http://a b", "http://me:secret@a", "http://a:port"] {
        assert_eq!(url("b", &[("AWS_ENDPOINT_URL", address)]), None);
    }
}

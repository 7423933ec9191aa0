//! The library's client of one bucket, in whichever region that turns out to be.

use std::sync::Mutex;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ClientOptions, RetryConfig};

use crate::credentials::Identity;
use crate::endpoint::Endpoint;
use crate::fault::{AnyError, Fault, Refusal, Result, cause};
use crate::runtime::lock;
use crate::settings::Settings;
use crate::transport::Transport;

/// The types under which a browser shows an object.
const CONTENT_TYPES: [(&str, &str); 8] = [
    ("csv", "text/csv"),
    ("html", "text/html"),
    ("json", "application/json"),
    ("png", "image/png"),
    ("tif", "image/tiff"),
    ("tiff", "image/tiff"),
    ("txt", "text/plain"),
    ("xml", "application/xml"),
];

pub(crate) struct Connection {
    bucket: String,
    endpoint: Endpoint,
    builder: AmazonS3Builder,
    /// The region, and the client that signs for it.
    current: Mutex<(String, AmazonS3)>,
}

impl Connection {
    pub fn new(bucket: &str, settings: &Settings) -> Result<Self> {
        if !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)) {
            return Err(Fault::permanent("no bucket can have that name"));
        }
        let endpoint = Endpoint::new(settings);
        let Identity { credentials, region } = Identity::find(settings)?;
        let options = (CONTENT_TYPES.into_iter())
            .fold(ClientOptions::new(), |all, (end, it)| all.with_content_type_for_suffix(end, it));
        let builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            // The library then takes our URL as it is.
            .with_virtual_hosted_style_request(true)
            .with_client_options(options)
            .with_http_connector(Transport::new(settings, endpoint.is_https)?)
            // The library's own retries could not be stopped, and would reuse an old signature.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_disable_bulk_delete(true)
            .with_request_payer(settings.switch("AWS_REQUEST_PAYER") == Some(true));
        let builder = match credentials {
            Some(credentials) => builder.with_credentials(credentials),
            None => builder.with_skip_signature(true),
        };
        let client = build(&builder, endpoint.url_of(bucket, &region)?, &region)?;
        Ok(Self { bucket: bucket.to_owned(), endpoint, builder, current: (region, client).into() })
    }

    /// Makes one attempt at `request`, and another if the store says that the bucket lies elsewhere.
    pub async fn attempt<T, F: Future<Output = Result<T, AnyError>>>(
        &self,
        request: &impl Fn(AmazonS3) -> F,
    ) -> Result<T> {
        let (tried, client) = lock(&self.current).clone();
        let error = match request(client).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let named = cause::<Refusal>(&*error).and_then(|refusal| refusal.region.clone());
        let Some(region) = named.filter(|region| *region != tried) else {
            return Err(Fault::of(&*error));
        };
        let client = build(&self.builder, self.endpoint.url_of(&self.bucket, &region)?, &region)?;
        *lock(&self.current) = (region, client.clone());
        request(client).await.map_err(|error| Fault::of(&*error))
    }
}

fn build(builder: &AmazonS3Builder, url: String, region: &str) -> Result<AmazonS3> {
    let built = builder.clone().with_endpoint(url).with_region(region).build();
    built.map_err(|error| Fault::Permanent(error.to_string()))
}

//! Sends the library's requests, and turns each answer that is no success into an error with its status.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Method;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use reqwest::redirect::Policy;
use reqwest::{Certificate, NoProxy, Proxy};
use tokio::time::{Instant, timeout, timeout_at};

use crate::answer::{checked_listing, refusal};
use crate::fault::{AnyError, Fault, Result};
use crate::runtime::lock;
use crate::settings::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest time in which no byte moves. A large part on a slow link may take longer in all.
const SILENCE: Duration = Duration::from_secs(30);
/// The size of the pieces in which a body is sent, each of which shows progress.
const PIECE: usize = 64 << 10;

/// A pool of HTTP connections.
#[derive(Clone, Debug)]
pub(crate) struct Transport(reqwest::Client);

/// Gives TLS its algorithms, unless an embedder has.
#[allow(deprecated, reason = "ring lacks post-quantum algorithms, but is far lighter to build")]
pub(crate) fn choose_cryptography() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

impl Transport {
    pub fn new(settings: &Settings, is_https: bool) -> Result<Self> {
        choose_cryptography();
        // Amazon sends a request on to its bucket's region, where it needs a new signature.
        let redirects = Policy::custom(|attempt| {
            let is_amazon =
                |url: &reqwest::Url| url.domain().is_some_and(|it| it.contains(".amazonaws."));
            match attempt.previous().len() > 5 || attempt.previous().iter().any(is_amazon) {
                true => attempt.stop(),
                false => attempt.follow(),
            }
        });
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("swathflow/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .https_only(is_https)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(Duration::from_secs(15))
            .redirect(redirects);

        let bundle = settings.first(&["AWS_CA_BUNDLE", "GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE"]);
        if !is_https {
            // The system's certificates take time to load, and it may have none.
            builder = builder.tls_certs_only([]);
        } else if settings.switch("GDAL_HTTP_UNSAFESSL") == Some(true) {
            builder = builder.tls_danger_accept_invalid_certs(true);
        } else if let Some(path) = bundle {
            let read =
                std::fs::read(&path).ok().and_then(|it| Certificate::from_pem_bundle(&it).ok());
            let certificates = read.filter(|all| !all.is_empty());
            let unreadable =
                || Fault::Permanent(format!("no certificates can be read from {path}"));
            builder = builder.tls_certs_only(certificates.ok_or_else(unreadable)?);
        }

        let proxy = settings.get("GDAL_HTTPS_PROXY").filter(|_| is_https);
        if let Some(address) = proxy.or_else(|| settings.get("GDAL_HTTP_PROXY")) {
            let invalid = |_| Fault::permanent("the proxy's address is not valid");
            let mut proxy = Proxy::all(address).map_err(invalid)?.no_proxy(NoProxy::from_env());
            let account = settings.get("GDAL_HTTP_PROXYUSERPWD").unwrap_or_default();
            if let Some((user, password)) = account.split_once(':') {
                proxy = proxy.basic_auth(user, password);
            }
            builder = builder.proxy(proxy);
        }
        builder.build().map(Self).map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Fault::Permanent(format!("no connection can be set up: {cause}"))
        })
    }

    /// Sends `request`, and waits for the head of its answer.
    async fn send(&self, request: HttpRequest) -> Result<reqwest::Response, AnyError> {
        let (head, body) = request.into_parts();
        let mut request = self.0.request(head.method, head.uri.to_string()).build()?;
        *request.headers_mut() = head.headers;
        let moved = Arc::new(Mutex::new(Instant::now()));
        // `is_empty` has it the wrong way round for an upload in object_store 0.14.
        if body.content_length() > 0 {
            request
                .headers_mut()
                .insert(http::header::CONTENT_LENGTH, body.content_length().into());
            let bytes = body.collect().await?.to_bytes();
            let moved = Arc::clone(&moved);
            let pieces = stream::iter((0..bytes.len()).step_by(PIECE)).map(move |start| {
                *lock(&moved) = Instant::now();
                Ok::<_, Infallible>(bytes.slice(start..bytes.len().min(start + PIECE)))
            });
            *request.body_mut() = Some(reqwest::Body::wrap_stream(pieces));
        }
        let mut answer = pin!(self.0.execute(request));
        loop {
            let deadline = *lock(&moved) + SILENCE;
            if deadline <= Instant::now() {
                return Err(silence().into());
            }
            if let Ok(answer) = timeout_at(deadline, &mut answer).await {
                return Ok(answer.map_err(reqwest::Error::without_url)?);
            }
        }
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, AnyError> {
        let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type="));
        let is_download = request.method() == Method::GET && !is_listing;
        let (head, body) = http::Response::from(self.send(request).await?).into_parts();
        let frames = stream::unfold(body, |mut body| async move {
            let frame: Result<Frame<Bytes>, AnyError> = match timeout(SILENCE, body.frame()).await {
                Ok(frame) => frame?.map_err(|error| error.without_url().into()),
                Err(_) => Err(silence().into()),
            };
            Some((frame.map_err(http_error), body))
        });
        let body = HttpResponseBody::new(StreamBody::new(frames.fuse()));
        if is_download && head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let body = body.bytes().await?;
        if let Some(refusal) = refusal(&head, &body) {
            return Err(refusal.into());
        }
        let body = if is_listing { checked_listing(&body)? } else { body };
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

fn silence() -> Fault {
    Fault::Transient(format!("the store is silent for {} s", SILENCE.as_secs()))
}

fn http_error(cause: AnyError) -> HttpError {
    HttpError::new_boxed(HttpErrorKind::Unknown, cause)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.exchange(request).await.map_err(http_error)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

//! Credentials that expire: those of a role, of the cloud host, and of a profile's program.

use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use jiff::Timestamp;
use object_store::aws::AmazonS3ConfigKey as Key;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpClient;
use object_store::{CredentialProvider, RetryConfig};

use crate::answer::element;
use crate::endpoint::amazon_host;
use crate::fault::{AnyError, Fault, Result};
use crate::settings::Settings;
use crate::transport::{Transport, choose_cryptography};

/// Credentials are renewed when they have fewer seconds left.
const MARGIN: i64 = 300;

/// Returns `credential`, unless it cannot go into a header.
pub(crate) fn checked(credential: AwsCredential) -> Result<AwsCredential> {
    let fits = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
    match fits(&credential.key_id) && credential.token.as_ref().is_none_or(fits) {
        true => Ok(credential),
        false => Err(Fault::permanent("the key's ID or token has a character that none can have")),
    }
}

/// Gives new credentials, and the time at which they expire.
#[async_trait]
trait Issuer: Send + Sync + 'static {
    async fn issue(&self) -> Result<(Arc<AwsCredential>, Timestamp)>;
}

/// Keeps an issuer's credentials until they are about to expire.
struct Renewed<I> {
    issuer: I,
    current: tokio::sync::Mutex<Option<(Arc<AwsCredential>, Timestamp)>>,
}

fn renewed(issuer: impl Issuer) -> AwsCredentialProvider {
    Arc::new(Renewed { issuer, current: None.into() })
}

impl<I> Debug for Renewed<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Renewed")
    }
}

#[async_trait]
impl<I: Issuer> CredentialProvider for Renewed<I> {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let soon = Timestamp::now().as_second() + MARGIN;
        if let Some((credential, _)) = current.as_ref().filter(|it| it.1.as_second() > soon) {
            return Ok(Arc::clone(credential));
        }
        let failed =
            |fault: Fault| object_store::Error::Generic { store: "S3", source: fault.into() };
        Ok(Arc::clone(&current.insert(self.issuer.issue().await.map_err(failed)?).0))
    }
}

/// Reads credentials by the names that STS and `credential_process` share.
fn parse(field: impl Fn(&str) -> Option<String>) -> Option<(Arc<AwsCredential>, Timestamp)> {
    let credential = AwsCredential {
        key_id: field("AccessKeyId")?,
        secret_key: field("SecretAccessKey")?,
        token: field("SessionToken"),
    };
    let expiry = field("Expiration").map_or(Some(Timestamp::MAX), |time| time.parse().ok())?;
    Some((Arc::new(checked(credential).ok()?), expiry))
}

/// A role, and the Security Token Service that grants it.
pub(crate) struct Sts {
    client: HttpClient,
    url: reqwest::Url,
    region: String,
    role: String,
    session: String,
}

enum Proof {
    Keys { source: AwsCredentialProvider, external_id: Option<String> },
    TokenFile(String),
}

impl Sts {
    pub fn new(
        settings: &Settings,
        region: &str,
        role: String,
        session: Option<String>,
    ) -> Result<Self> {
        let url = (settings.first(&["AWS_ENDPOINT_URL_STS", "CPL_AWS_STS_ROOT_URL"]))
            .unwrap_or_else(|| format!("https://{}", amazon_host("sts", region)));
        let url = (reqwest::Url::parse(&url).ok())
            .ok_or_else(|| Fault::permanent("AWS_ENDPOINT_URL_STS is not a URL"))?;
        Ok(Self {
            client: HttpClient::new(Transport::new(settings, url.scheme() == "https")?),
            url,
            region: region.to_owned(),
            role,
            session: session.unwrap_or_else(|| "swathflow".to_owned()),
        })
    }

    /// Assumes the role with the credentials of `source`.
    pub fn with_keys(
        self,
        source: AwsCredentialProvider,
        external_id: Option<String>,
    ) -> AwsCredentialProvider {
        renewed((self, Proof::Keys { source, external_id }))
    }

    /// Assumes the role with the OpenID Connect token in `file`.
    pub fn with_web_identity(self, file: String) -> AwsCredentialProvider {
        renewed((self, Proof::TokenFile(file)))
    }

    async fn ask(&self, proof: &Proof) -> Result<(Arc<AwsCredential>, Timestamp), AnyError> {
        let (action, extra, signer) = match proof {
            Proof::Keys { source, external_id } => {
                let extra = external_id.clone().map(|id| ("ExternalId", id));
                ("AssumeRole", extra, Some(source.get_credential().await?))
            }
            Proof::TokenFile(file) => {
                let unreadable = |cause| Fault::Permanent(format!("{file} is unreadable: {cause}"));
                let token = std::fs::read_to_string(file).map_err(unreadable)?.trim().to_owned();
                ("AssumeRoleWithWebIdentity", Some(("WebIdentityToken", token)), None)
            }
        };
        let mut form = self.url.clone();
        (form.query_pairs_mut())
            .extend_pairs([("Action", action), ("Version", "2011-06-15")])
            .extend_pairs([("RoleArn", &self.role), ("RoleSessionName", &self.session)])
            .extend_pairs(extra);
        let mut request = http::Request::post(self.url.as_str())
            .header(http::header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.query().unwrap_or_default().to_owned().into())?;
        if let Some(signer) = signer {
            AwsAuthorizer::new(&signer, "sts", &self.region).try_authorize(&mut request, None)?;
        }
        let answer = self.client.execute(request).await?.into_body().bytes().await?;
        let document = roxmltree::Document::parse(str::from_utf8(&answer)?)?;
        Ok(parse(|name| element(document.root(), name).map(str::to_owned))
            .ok_or_else(Fault::no_answer)?)
    }
}

#[async_trait]
impl Issuer for (Sts, Proof) {
    async fn issue(&self) -> Result<(Arc<AwsCredential>, Timestamp)> {
        let (sts, proof) = self;
        sts.ask(proof).await.map_err(|error| {
            let fault = Fault::of(&*error);
            let said = format!("the role {} cannot be assumed: {fault}", sts.role);
            match fault {
                Fault::Transient(_) => Fault::Transient(said),
                _ => Fault::Permanent(said),
            }
        })
    }
}

struct Process(String);

/// Takes credentials from what the shell's `command` prints.
pub(crate) fn of_process(command: String) -> AwsCredentialProvider {
    renewed(Process(command))
}

#[async_trait]
impl Issuer for Process {
    async fn issue(&self) -> Result<(Arc<AwsCredential>, Timestamp)> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &self.0]).stdin(Stdio::null());
        let output = tokio::task::spawn_blocking(move || shell.output()).await;
        let output = output.ok().and_then(Result::ok).filter(|it| it.status.success());
        let printed =
            output.and_then(|it| serde_json::from_slice::<serde_json::Value>(&it.stdout).ok());
        (printed.and_then(|json| parse(|name| json[name].as_str().map(str::to_owned))))
            .ok_or_else(|| Fault::permanent("the profile's credential_process gives no keys"))
    }
}

struct Host {
    /// The library's source, which renews the credentials itself.
    source: AwsCredentialProvider,
    has_answered: AtomicBool,
}

fn no_keys() -> Fault {
    Fault::permanent(
        "there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_NO_SIGN_REQUEST=YES for public data",
    )
}

/// Takes the credentials of the role that this pod, container or instance has.
pub(crate) fn of_host(settings: &Settings, region: &str) -> Result<AwsCredentialProvider> {
    let web_identity =
        settings.get("AWS_ROLE_ARN").zip(settings.get("AWS_WEB_IDENTITY_TOKEN_FILE"));
    if let Some((role, file)) = web_identity {
        let session = settings.get("AWS_ROLE_SESSION_NAME");
        return Ok(Sts::new(settings, region, role, session)?.with_web_identity(file));
    }
    let [task, pod, token, instance] = [
        &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"][..],
        &["AWS_CONTAINER_CREDENTIALS_FULL_URI"],
        &["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
        &["AWS_EC2_METADATA_SERVICE_ENDPOINT", "CPL_AWS_EC2_API_ROOT_URL"],
    ]
    .map(|names| settings.first(names));
    let is_container = task.is_some() || pod.is_some() && token.is_some();
    if !is_container && settings.switch("AWS_EC2_METADATA_DISABLED") == Some(true) {
        return Err(no_keys());
    }
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    let mut builder =
        AmazonS3Builder::new().with_bucket_name("any").with_imdsv1_fallback().with_retry(retry);
    for (key, value) in [
        (Key::ContainerCredentialsRelativeUri, task),
        (Key::ContainerCredentialsFullUri, pod),
        (Key::ContainerAuthorizationTokenFile, token),
        (Key::MetadataEndpoint, instance.map(|url| url.trim_end_matches('/').to_owned())),
    ] {
        builder = value.into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    choose_cryptography();
    let source = Arc::clone(builder.build().map_err(|_| no_keys())?.credentials());
    Ok(renewed(Host { source, has_answered: false.into() }))
}

#[async_trait]
impl Issuer for Host {
    async fn issue(&self) -> Result<(Arc<AwsCredential>, Timestamp)> {
        let credential = self.source.get_credential().await;
        match (credential, self.has_answered.load(Relaxed)) {
            (Ok(credential), _) => {
                self.has_answered.store(true, Relaxed);
                Ok((credential, Timestamp::MIN))
            }
            (Err(_), true) => Err(Fault::Transient("the host's role is not renewed".to_owned())),
            (Err(_), false) => Err(no_keys()),
        }
    }
}

//! Finds the credentials with which requests are signed.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};

use crate::fault::{Fault, Result};
use crate::profile::{Profile, read_profiles};
use crate::roles::{self, Sts};
use crate::settings::Settings;

/// Who signs requests, and for which region at first.
pub(crate) struct Identity {
    /// The source of credentials, or `None` for requests without a signature.
    pub credentials: Option<AwsCredentialProvider>,
    pub region: String,
}

impl Identity {
    /// Takes the credentials from the variables, or else from a profile, or else from the host's role.
    pub fn find(settings: &Settings) -> Result<Self> {
        let is_unsigned = settings.switch("AWS_NO_SIGN_REQUEST") == Some(true);
        let key_id = settings.get("AWS_ACCESS_KEY_ID");
        let secret_key = settings.get("AWS_SECRET_ACCESS_KEY");
        let needs_profile = !is_unsigned && key_id.is_none() && secret_key.is_none();
        let profiles = if needs_profile { read_profiles(settings)? } else { BTreeMap::new() };
        let chosen = settings.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]);
        let name = chosen.as_deref().unwrap_or("default");

        let region = (settings.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .or_else(|| profiles.get(name)?.get("region").cloned())
            .unwrap_or_else(|| "us-east-1".to_owned());
        if !region.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)) {
            return Err(Fault::permanent("the region is not valid; check AWS_REGION"));
        }
        let credentials = match (key_id, secret_key) {
            _ if is_unsigned => None,
            (Some(key_id), Some(secret_key)) => {
                Some(fixed(key_id, secret_key, settings.get("AWS_SESSION_TOKEN"))?)
            }
            (None, None) if chosen.is_some() && !profiles.contains_key(name) => {
                return Err(Fault::Permanent(format!("~/.aws/ has no profile {name}")));
            }
            (None, None) => Some(match of_profile(name, &profiles, settings, &region, 0)? {
                Some(credentials) => credentials,
                None => roles::of_host(settings, &region)?,
            }),
            _ => {
                return Err(Fault::permanent(
                    "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set",
                ));
            }
        };
        Ok(Self { credentials, region })
    }
}

fn fixed(
    key_id: String,
    secret_key: String,
    token: Option<String>,
) -> Result<AwsCredentialProvider> {
    Ok(Arc::new(StaticCredentialProvider::new(roles::checked(AwsCredential {
        key_id,
        secret_key,
        token,
    })?)))
}

/// Returns the credentials that the profile `name` gives, if any. `depth` roles lead to it.
fn of_profile(
    name: &str,
    profiles: &BTreeMap<String, Profile>,
    settings: &Settings,
    region: &str,
    depth: usize,
) -> Result<Option<AwsCredentialProvider>> {
    let value = |key: &str| profiles.get(name)?.get(key).filter(|it| !it.is_empty()).cloned();
    let refuse = |why: &str| Fault::Permanent(format!("the profile {name} in ~/.aws/ {why}"));
    let keys = value("aws_access_key_id").zip(value("aws_secret_access_key"));
    let own = keys.map(|(id, secret)| fixed(id, secret, value("aws_session_token"))).transpose()?;
    let Some(role) = value("role_arn").filter(|_| depth == 0 || own.is_none()) else {
        return match (own, value("credential_process")) {
            (Some(own), _) => Ok(Some(own)),
            (None, Some(command)) => Ok(Some(roles::of_process(command))),
            _ if value("sso_account_id").is_some() => Err(refuse(
                "uses single sign-on; set the variables that `aws configure export-credentials --format env` prints",
            )),
            _ => Ok(None),
        };
    };
    let sts = Sts::new(settings, region, role, value("role_session_name"))?;
    if let Some(file) = value("web_identity_token_file") {
        return Ok(Some(sts.with_web_identity(file)));
    }
    let source = match value("source_profile") {
        _ if depth > profiles.len() => return Err(refuse("is its own source")),
        Some(source) if source == name => own,
        Some(source) => of_profile(&source, profiles, settings, region, depth + 1)?,
        None => value("credential_source").map(|_| roles::of_host(settings, region)).transpose()?,
    };
    let source = source.ok_or_else(|| refuse("names a role, and no source of keys for it"))?;
    Ok(Some(sts.with_keys(source, value("external_id"))))
}

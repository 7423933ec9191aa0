//! Each source of credentials, with mocks of the services that issue them.

use std::io::Read;

use super::relay::{Fate, relay, reply, serve};
use super::seaweed::{KEY, SECRET, Store};
use crate::prelude::*;

const LINE: &str = "info @/stack";

/// Serves the tests' keys as STS and an instance's metadata service do, and returns the port.
fn issuer() -> u16 {
    serve(on_loopback(), |head, mut request| {
        let length = head.split_once("content-length: ").and_then(|(_, it)| it.lines().next());
        let mut form = String::new();
        (&mut request)
            .take(length.map_or(0, |it| it.parse().unwrap()))
            .read_to_string(&mut form)?;
        let is_proven = head.contains("Credential=source/") || form.contains("Token=proof");
        let expiry = "2999-01-01T00:00:00Z";
        let (status, body) = match head.split(' ').nth(1).unwrap() {
            "/" if is_proven && form.contains("RoleArn=reader") => (
                "200 OK",
                format!(
                    "<R><AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey><Expiration>{expiry}</Expiration></R>"
                ),
            ),
            "/" => ("403 Forbidden", "<R><Error><Code>AccessDenied</Code></Error></R>".to_owned()),
            path if path.ends_with("/reader") => {
                let keys = json!({ "AccessKeyId": "of-instance", "SecretAccessKey": SECRET, "Token": "t", "Expiration": expiry });
                ("200 OK", keys.to_string())
            }
            _ => ("200 OK", "reader".to_owned()),
        };
        reply(request.get_mut(), status, body.as_bytes())
    })
}

#[test]
fn profiles_and_roles_give_credentials() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 20x30 --dates 2");
    store.folder.create_dir(".aws");
    store.folder.put("token", "proof\n");
    store
        .folder
        .put("keys.json", json!({ "AccessKeyId": KEY, "SecretAccessKey": SECRET }).to_string());
    store.folder.put(
        ".aws/credentials",
        format!(
            "[default]\naws_access_key_id = {KEY}\naws_secret_access_key={SECRET}\n
            [source]\naws_access_key_id = source\naws_secret_access_key = any"
        ),
    );
    store.folder.put(
        ".aws/config",
        "[profile role]\nrole_arn = reader\nsource_profile = source
        [profile refused]\nrole_arn = writer\nsource_profile = source
        [profile program]\ncredential_process = cat keys.json",
    );
    let issuer = format!("http://127.0.0.1:{}", issuer());
    let start = |port, variables: &str| {
        let setup = format!(
            "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; export HOME=. AWS_ENDPOINT_URL_STS={issuer} AWS_EC2_METADATA_SERVICE_ENDPOINT={issuer} {variables}"
        );
        store.start_via(port, &setup, LINE)
    };
    for variables in [
        "",
        "AWS_PROFILE=role",
        "AWS_PROFILE=program",
        "HOME=none AWS_ROLE_ARN=reader AWS_WEB_IDENTITY_TOKEN_FILE=token",
    ] {
        succeeded(start(store.port, variables));
    }
    // The store knows no session tokens, so this one only tells who asks.
    let telling = relay(on_loopback(), store.port, |head| match head.contains("Credential=") {
        false => Fate::Refused(400, "Unsigned"),
        true if head.contains("=of-instance/") => Fate::Refused(400, "OfInstance"),
        true => Fate::Served,
    });
    for (variables, words) in [
        ("AWS_PROFILE=refused", "role writer cannot be assumed"),
        ("AWS_PROFILE=absent", "no profile absent"),
        ("HOME=none AWS_EC2_METADATA_DISABLED=true", "there are no keys"),
        ("HOME=none", "OfInstance"),
        ("AWS_NO_SIGN_REQUEST=YES", "Unsigned"),
    ] {
        failed(start(telling, variables), 1, &[words]);
    }
}

#[test]
fn a_bucket_is_followed_to_its_region_and_the_requester_pays() {
    let Some(store) = Store::new() else { return };
    store.run("simulate stack -o @/stack --size 20x30 --dates 2");
    let port = relay(on_loopback(), store.port, |head| match head.contains("/eu-north-1/s3/") {
        false => Fate::Refused(301, "PermanentRedirect</Code><Region>eu-north-1</Region><Code>"),
        true if head.contains("x-amz-request-payer: requester") => Fate::Served,
        true => Fate::Refused(403, "AccessDenied"),
    });
    succeeded(store.start_via(port, "export AWS_REQUEST_PAYER=requester", LINE));
    failed(store.start_via(port, "", LINE), 1, &["denies access"]);
}

//! Checks S3's XML answers, in which the library would miss a failure.

use bytes::Bytes;
use object_store::path::Path;
use roxmltree::{Document, Node};

use crate::fault::{AnyError, Fault, Refusal, Result};

/// Returns the text of the first element called `name` within `node`.
pub(crate) fn element<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|it| it.tag_name().name() == name)?.text()
}

fn parse(body: &[u8]) -> Option<Document<'_>> {
    // A store sends spaces while it joins the parts of an upload.
    Document::parse(str::from_utf8(body).ok()?.trim_start()).ok()
}

/// Returns the refusal that an answer is, if it is one. S3 can put one under a status of success.
pub(crate) fn refusal(head: &http::response::Parts, body: &[u8]) -> Option<Refusal> {
    let document = parse(body);
    let is_error = |it: &Document| it.root_element().tag_name().name() == "Error";
    if head.status.is_success() && !document.as_ref().is_some_and(is_error) {
        return None;
    }
    let word = |text: Option<&str>| {
        let is_word = |text: &&str| {
            (1..64).contains(&text.len())
                && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        text.filter(is_word).map(str::to_owned)
    };
    let stated = |name| element(document.as_ref()?.root(), name);
    let region = head.headers.get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
    Some(Refusal {
        status: head.status.as_u16(),
        code: word(stated("Code")),
        region: word(region.or(stated("Region"))),
    })
}

/// Checks that `body` is one page of a listing, and leaves out the names that no path can have,
/// such as `a//b`. The library would take any XML for an empty folder, and fail on one such name.
pub(crate) fn checked_listing(body: &[u8]) -> Result<Bytes, AnyError> {
    let document = parse(body).ok_or_else(Fault::no_answer)?;
    let root = document.root_element();
    if root.tag_name().name() != "ListBucketResult" {
        return Err(Fault::no_answer().into());
    }
    let is_truncated = element(root, "IsTruncated") == Some("true");
    if is_truncated && element(root, "NextContinuationToken").is_none() {
        return Err(Fault::permanent("the store lists only the start of the folder").into());
    }
    let mut kept = document.input_text().to_owned();
    for entry in root.children().rev() {
        let name = match entry.tag_name().name() {
            "Contents" => element(entry, "Key"),
            "CommonPrefixes" => element(entry, "Prefix"),
            _ => None,
        };
        if name.is_some_and(|name| Path::parse(name).is_err()) {
            kept.replace_range(entry.range(), "");
        }
    }
    Ok(kept.into())
}

#[test]
fn a_listing_is_whole_and_has_only_names_that_can_be_asked_for() {
    let listing = |entries: &str| format!("<ListBucketResult>{entries}</ListBucketResult>");
    let good = "<Contents><Key>a/b é&amp;%2F#?</Key></Contents>";
    let bad = "<Contents><Key>a/Icon&#13;</Key></Contents><CommonPrefixes><Prefix>a//</Prefix></CommonPrefixes>";
    assert_eq!(
        checked_listing(listing(&[bad, good, bad].concat()).as_bytes()).unwrap(),
        listing(good)
    );
    for body in ["", "<html>Sign in</html>", &listing("<IsTruncated>true</IsTruncated>")] {
        assert!(checked_listing(body.as_bytes()).is_err(), "{body}");
    }
}

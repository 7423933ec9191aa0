//! Why a request failed.

use std::error::Error;

use object_store::client::HttpError;

/// The reason why a request to an object store failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Another attempt may succeed.
    #[error("{0}")]
    Transient(String),
    /// Another attempt would fail too.
    #[error("{0}")]
    Permanent(String),
    /// Access is denied. A store also says so of an absent object, to those who may not list its folder.
    #[error("the store denies access; check the keys and what they may do")]
    Denied,
    /// The object was replaced or removed after it was opened.
    #[error("it changed while it was being read; give the command again")]
    Changed,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// The error of one attempt. Its text may hold credentials, so only its [`Fault`] is shown.
pub(crate) type AnyError = Box<dyn Error + Send + Sync>;

impl Fault {
    /// Returns the fault for an answer that is missing or makes no sense.
    pub fn no_answer() -> Self {
        Self::Transient("the store gives no proper answer".to_owned())
    }

    pub(crate) fn permanent(cause: impl Into<String>) -> Self {
        Self::Permanent(cause.into())
    }

    /// Classifies the error of an attempt.
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(fault) = cause::<Self>(error) {
            return fault.clone();
        }
        if let Some(refusal) = cause::<Refusal>(error) {
            return refusal.fault();
        }
        let root = cause::<HttpError>(error).and_then(|error| causes(error).last());
        match root.map(ToString::to_string) {
            Some(text) if text.contains("certificate") => {
                Self::Permanent(format!("the store is not trusted: {text}"))
            }
            Some(text) => Self::Transient(format!("the connection to the store fails: {text}")),
            None => Self::no_answer(),
        }
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// Finds the first `E` among `error` and its causes.
pub(crate) fn cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// A store's answer that it did not do what was asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the store answers {}", code.clone().unwrap_or_else(|| format!("with the status {status}")))]
pub(crate) struct Refusal {
    pub status: u16,
    /// The code in S3's error document. The rest of that can repeat our credentials.
    pub code: Option<String>,
    /// The region of the bucket, if the store names it.
    pub region: Option<String>,
}

impl Refusal {
    /// Returns the HTTP status with which the store refused, if that is what `error` is.
    pub fn status_of(error: &(dyn Error + 'static)) -> Option<u16> {
        cause::<Self>(error).map(|refusal| refusal.status)
    }

    /// Tells whether `error` says that the bucket has no such object.
    pub fn is_absence(error: &(dyn Error + 'static)) -> bool {
        cause::<Self>(error).is_some_and(|Self { status, code, .. }| {
            *status == 404 && code.as_ref().is_none_or(|code| code == "NoSuchKey")
        })
    }

    fn fault(&self) -> Fault {
        // These come with a status of 400 or 409.
        const PASSING: [&str; 6] = [
            "BadDigest",
            "ConditionalRequestConflict",
            "IncompleteBody",
            "OperationAborted",
            "RequestTimeout",
            "XAmzContentSHA256Mismatch",
        ];
        let said = self.to_string();
        match (self.status, self.code.as_deref()) {
            (401 | 403, None) | (_, Some("AccessDenied")) => Fault::Denied,
            (501, _) => Fault::Permanent(said),
            (200 | 408 | 429 | 500.., _) => Fault::Transient(said),
            (_, Some(code)) if PASSING.contains(&code) => Fault::Transient(said),
            _ => Fault::Permanent(said),
        }
    }
}

#[test]
fn the_status_decides_whether_to_try_again() {
    let fault = |status, code: Option<&str>| {
        Fault::of(&Refusal { status, code: code.map(str::to_owned), region: None })
    };
    for status in [200, 408, 429, 500, 502, 503, 504] {
        for code in [None, Some("OfOneVendor")] {
            assert!(matches!(fault(status, code), Fault::Transient(_)), "{status}");
        }
    }
    assert!(matches!(fault(400, Some("RequestTimeout")), Fault::Transient(_)));
    assert_eq!(
        [fault(403, None), fault(403, Some("AccessDenied"))],
        [Fault::Denied, Fault::Denied]
    );
    for (status, code) in [(403, "InvalidObjectState"), (404, "NoSuchBucket"), (501, "Not")] {
        assert_eq!(
            fault(status, Some(code)),
            Fault::Permanent(format!("the store answers {code}"))
        );
    }
}

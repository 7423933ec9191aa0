//! Why a request to an object store failed.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};

use gdal_sys::CPLErr;

use crate::gdal_calls::{text, with_setting};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fault {
    /// Another attempt may succeed.
    Transient(String),
    Permanent(String),
    /// Also what a store says of an absent file, to those who may not list its folder.
    Denied,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Transient(cause) | Self::Permanent(cause) => cause,
            Self::Denied => "the store denies access; check the keys and what they may do",
        })
    }
}

impl std::error::Error for Fault {}

impl Fault {
    pub fn no_answer() -> Self {
        Self::Transient("the store gives no proper answer".to_owned())
    }

    /// Parses S3's error document. Only its code is kept, since the rest can repeat our credentials.
    fn of_answer(answer: &str) -> Option<Self> {
        let code = answer.split_once("<Code>")?.1.split_once('<')?.0;
        let said = format!("the store answers {code}");
        Some(match code {
            "AccessDenied" => Self::Denied,
            "InternalError" | "ServiceUnavailable" | "SlowDown" | "RequestTimeout"
            | "OperationAborted" | "BadDigest" | "IncompleteBody" | "NoSuchUpload" => {
                Self::Transient(said)
            }
            // MinIO's codes for the statuses 503 and 429.
            "SlowDownRead" | "SlowDownWrite" | "XMinioServerNotInitialized" | "TooManyRequests" => {
                Self::Transient(said)
            }
            // GDAL understands a whole answer with this code, so this one was cut.
            "NoSuchKey" => Self::no_answer(),
            _ => Self::Permanent(said),
        })
    }

    /// Tells whether GDAL's file layer has had an error within [`quietly`].
    pub fn was_met() -> bool {
        VSIGetLastErrorNo() != 0
    }

    /// Classifies the last error of GDAL's file layer on this thread. An absent file gives `None`.
    pub fn of_last_error() -> Option<Self> {
        // SAFETY: the message is a C string that this thread owns.
        let message = unsafe { text(VSIGetLastErrorMsg()) };
        let permanent = |cause: &str| Some(Self::Permanent(cause.to_owned()));
        let has_status =
            |status: &str| message.starts_with(&format!("HTTP response code: {status}"));
        // The numbers are those of `cpl_vsi_error.h`.
        match VSIGetLastErrorNo() {
            8 => None,
            2 if has_status("404") => None,
            2 if has_status("401") || has_status("403") => Some(Self::Denied),
            2 if message.contains("certificate") => permanent(&message),
            2 => Some(Self::Transient(message)),
            6 => Some(Self::Denied),
            7 => permanent("the store answers NoSuchBucket"),
            9 => permanent(
                "there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_NO_SIGN_REQUEST=YES for public data",
            ),
            10 => permanent("the store answers SignatureDoesNotMatch"),
            5 if !message.contains(['<', ':']) => Some(Self::Transient(message)),
            _ => Some(Self::of_answer(&message).unwrap_or_else(Self::no_answer)),
        }
    }
}

// The bindings lack `cpl_vsi_error.h`.
unsafe extern "C" {
    pub(super) safe fn VSIErrorReset();
    safe fn VSIGetLastErrorNo() -> c_int;
    safe fn VSIGetLastErrorMsg() -> *const c_char;
}

thread_local! {
    static CAPTURED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" fn capture(class: CPLErr::Type, _: c_int, message: *const c_char) {
    // SAFETY: GDAL passes a C string.
    let message = unsafe { text(message) };
    if class >= CPLErr::CE_Failure || message.starts_with("S3: ") {
        CAPTURED.with_borrow_mut(|captured| captured.push(message));
    }
}

/// Runs `calls`, and keeps their failures from any caller that would take them as final.
pub(super) fn quietly<T>(calls: impl FnOnce() -> T) -> T {
    CAPTURED.take();
    VSIErrorReset();
    // SAFETY: the handler is a plain function, and the stack of handlers is this thread's own.
    unsafe { gdal_sys::CPLPushErrorHandler(Some(capture)) };
    let outcome = calls();
    // SAFETY: pops what was pushed above, and forgets this thread's last error.
    unsafe {
        gdal_sys::CPLPopErrorHandler();
        gdal_sys::CPLErrorReset();
    }
    outcome
}

/// Runs `calls` [`quietly`], and also returns the fault that they met. GDAL tells of a failed
/// listing, and of why a write failed, only in its debugging messages.
pub(super) fn capture_debug_log<T>(calls: impl FnOnce() -> T) -> (T, Option<Fault>) {
    let outcome = with_setting("CPL_DEBUG", "S3", || quietly(calls));
    let captured = CAPTURED.take();
    let fault = captured.iter().find_map(|line| Fault::of_answer(line)).or_else(|| {
        match Fault::was_met() {
            true => Fault::of_last_error(),
            false => captured.first().map(|_| Fault::no_answer()),
        }
    });
    (outcome, fault)
}

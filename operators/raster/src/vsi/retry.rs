//! Why a request to a store failed, and whether to make it again.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use gdal::config::{clear_thread_local_config_option, set_thread_local_config_option};
use gdal_sys::CPLErr;
use swathflow_tiles::{Error, Result, Status};

use crate::gdal_calls::text;
use crate::lock;

const PATIENCE_VARIABLE: &str = "SWATHFLOW_STORE_PATIENCE";
const PATIENCE_SECONDS: u64 = 60;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fault {
    /// Another attempt may succeed.
    Transient(String),
    Lasting(String),
    /// Also what a store says of an absent file, to those who may not list its folder.
    Denied,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Transient(cause) | Self::Lasting(cause) => cause,
            Self::Denied => "the store denies access; check the keys and what they may do",
        })
    }
}

impl std::error::Error for Fault {}

impl Fault {
    pub fn no_answer() -> Self {
        Self::Transient("the store gives no proper answer".to_owned())
    }

    /// From S3's error document. Only its code is kept, since the rest can repeat our keys.
    fn of_answer(answer: &str) -> Option<Self> {
        let code = answer.split_once("<Code>")?.1.split_once('<')?.0;
        let said = format!("the store answers {code}");
        Some(match code {
            "AccessDenied" => Self::Denied,
            "InternalError" | "ServiceUnavailable" | "SlowDown" | "RequestTimeout"
            | "OperationAborted" | "BadDigest" | "IncompleteBody" | "NoSuchUpload" => {
                Self::Transient(said)
            }
            // GDAL understands a whole answer with this code, so this one was cut.
            "NoSuchKey" => Self::no_answer(),
            _ => Self::Lasting(said),
        })
    }

    /// Whether GDAL's file layer has had an error within [`quietly`].
    pub fn was_met() -> bool {
        VSIGetLastErrorNo() != 0
    }

    /// From the last error of GDAL's file layer on this thread, which is `None` for an absent file.
    pub fn of_last_error() -> Option<Self> {
        // SAFETY: the message is a C string that this thread owns.
        let message = unsafe { text(VSIGetLastErrorMsg()) };
        let lasting = |cause: &str| Some(Self::Lasting(cause.to_owned()));
        let has_status =
            |status: &str| message.starts_with(&format!("HTTP response code: {status}"));
        // The numbers are those of `cpl_vsi_error.h`.
        match VSIGetLastErrorNo() {
            8 => None,
            2 if has_status("404") => None,
            2 if has_status("401") || has_status("403") => Some(Self::Denied),
            2 if message.contains("certificate") => lasting(&message),
            2 => Some(Self::Transient(message)),
            6 => Some(Self::Denied),
            7 => lasting("the store answers NoSuchBucket"),
            9 => lasting(
                "there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_NO_SIGN_REQUEST=YES for public data",
            ),
            10 => lasting("the store answers SignatureDoesNotMatch"),
            5 if !message.contains(['<', ':']) => Some(Self::Transient(message)),
            _ => Some(Self::of_answer(&message).unwrap_or_else(Self::no_answer)),
        }
    }
}

// The bindings lack `cpl_vsi_error.h`.
unsafe extern "C" {
    safe fn VSIErrorReset();
    safe fn VSIGetLastErrorNo() -> c_int;
    safe fn VSIGetLastErrorMsg() -> *const c_char;
}

thread_local! {
    static HEARD: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" fn hear(class: CPLErr::Type, _: c_int, message: *const c_char) {
    // SAFETY: GDAL passes a C string.
    let message = unsafe { text(message) };
    if class >= CPLErr::CE_Failure || message.starts_with("S3: ") {
        HEARD.with_borrow_mut(|heard| heard.push(message));
    }
}

/// Runs `calls`, and keeps their failures from any caller that would take them as final.
pub(super) fn quietly<T>(calls: impl FnOnce() -> T) -> T {
    HEARD.take();
    VSIErrorReset();
    // SAFETY: the handler is a plain function, and the stack of handlers is this thread's own.
    unsafe { gdal_sys::CPLPushErrorHandler(Some(hear)) };
    let outcome = calls();
    // SAFETY: pops what was pushed above, and forgets this thread's last error.
    unsafe {
        gdal_sys::CPLPopErrorHandler();
        gdal_sys::CPLErrorReset();
    }
    outcome
}

/// The same, with the fault that they met. GDAL tells of a failed listing, and of why a write failed,
/// only in its debugging messages.
pub(super) fn capture_debug_log<T>(calls: impl FnOnce() -> T) -> (T, Option<Fault>) {
    drop(set_thread_local_config_option("CPL_DEBUG", "S3"));
    let outcome = quietly(calls);
    drop(clear_thread_local_config_option("CPL_DEBUG"));
    let heard = HEARD.take();
    let fault =
        heard.iter().find_map(|line| Fault::of_answer(line)).or_else(|| match Fault::was_met() {
            true => Fault::of_last_error(),
            false => heard.first().map(|_| Fault::no_answer()),
        });
    (outcome, fault)
}

/// What the requests of one job share.
#[derive(Default)]
struct Job {
    status: Status,
    /// The first read that failed for good. Many callers take that for an absent file.
    failure: Option<Error>,
    denial: Option<String>,
    /// Whether a request was given up because the job was stopping.
    gave_way: bool,
}

static JOB: Mutex<Option<Job>> = Mutex::new(None);

fn with_job<T>(action: impl FnOnce(&mut Job) -> T) -> T {
    action(lock(&JOB).get_or_insert_default())
}

pub(super) fn begin(status: &Status) {
    *lock(&JOB) = Some(Job { status: status.clone(), ..Job::default() });
}

pub(super) fn is_stopping() -> bool {
    with_job(|job| {
        job.gave_way |= job.status.has_failed();
        job.gave_way || job.failure.is_some()
    })
}

/// `outcome`, unless a store could not be read on the way to it. A file that could not be reached looks
/// absent, to GDAL and to [`stat`](super::stat), so no outcome counts until it has passed here.
pub fn check_io_errors<T>(outcome: Result<T>) -> Result<T> {
    with_job(|job| match (outcome, &job.failure, &job.denial) {
        (_, Some(failure), _) => Err(failure.clone()),
        // Requests were cut short by the error that is the one to report.
        (Err(error), ..) if job.gave_way => job.status.check().and(Err(error)),
        (Err(error), _, Some(denied))
            if error.is_about_files() && !error.to_string().contains("denies access") =>
        {
            let message = format!("{error}; the store denies access to {denied}");
            Err(error.reworded(message))
        }
        (outcome, ..) => outcome,
    })
}

/// Fails the job for a read of `path` whose failure cannot be returned.
pub(super) fn end_job(path: &Path, fault: &Fault) {
    let failure = Error::failed(format!("cannot read {}: {fault}", path.display()));
    let (status, failure) =
        with_job(|job| (job.status.clone(), job.failure.get_or_insert(failure).clone()));
    status.fail(failure);
}

/// Repeats `attempt` with growing pauses while its faults may pass, and the job goes on.
pub(super) fn retry<T>(mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let (mut pause, mut first_failure) = (FIRST_PAUSE, None);
    loop {
        let outcome = attempt();
        // GDAL would give it as the reason why a driver does not know the file.
        VSIErrorReset();
        let cause = match outcome {
            Err(Fault::Transient(cause)) => cause,
            outcome => return outcome,
        };
        let seconds =
            std::env::var(PATIENCE_VARIABLE).map_or(Ok(PATIENCE_SECONDS), |text| text.parse());
        let seconds = seconds.map_err(|_| {
            Fault::Lasting(format!(
                "{cause}, and {PATIENCE_VARIABLE} is not a whole number of seconds"
            ))
        })?;
        if first_failure.get_or_insert_with(Instant::now).elapsed().as_secs() >= seconds {
            return Err(Fault::Transient(format!("{cause} (tried for {seconds} s)")));
        }
        let until = Instant::now() + pause;
        while Instant::now() < until {
            if is_stopping() {
                return Err(Fault::Transient(cause));
            }
            std::thread::sleep(FIRST_PAUSE);
        }
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}

/// The same for reading `path`. Its failure is kept for [`check_io_errors`].
pub(super) fn retry_reading<T>(
    path: &Path,
    attempt: impl FnMut() -> Result<T, Fault>,
) -> Result<T, Fault> {
    // Each further request to a store that has gone silent would wait for its time-out.
    if let Some(failure) = with_job(|job| job.failure.clone()) {
        return Err(Fault::Lasting(failure.to_string()));
    }
    retry(attempt).inspect_err(|fault| {
        with_job(|job| match fault {
            Fault::Denied => drop(job.denial.get_or_insert(path.display().to_string())),
            // It was cut short by another error, which is the one to report.
            _ if job.status.has_failed() => {}
            _ => {
                let failure = Error::failed(format!("cannot read {}: {fault}", path.display()));
                job.failure.get_or_insert(failure);
            }
        })
    })
}

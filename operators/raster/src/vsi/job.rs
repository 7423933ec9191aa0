//! The state that the reads of one job share: its failures, its client of S3, and what it has listed.
//!
//! GDAL calls our file systems on the thread that reads, so each thread knows the job that it works for.

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex, Weak};
use std::time::Duration;

use swathflow_store::{Client, Fault, Retry};

use super::object::{Listing, Object};
use crate::prelude::*;

const RETRY_TIMEOUT_VARIABLE: &str = "SWATHFLOW_STORE_PATIENCE";
const RETRY_TIMEOUT_SECONDS: u64 = 60;

/// A handle to the read failures and directory listings of one job, which no other job sees.
///
/// [`begin`] makes one for the calling thread. Pass it on to each thread that reads for the same job.
///
/// Threads that belong to no job share one handle for the whole process. GDAL starts such a thread to
/// read remote netCDF. Nothing tells which job a failure there belongs to, so it fails them all.
#[derive(Clone)]
pub struct JobIo(Arc<Mutex<JobState>>);

#[derive(Default)]
pub(super) struct JobState {
    status: Status,
    /// The first read that failed for good. Many callers take that for an absent file.
    failure: Option<Error>,
    /// The failure that is a reason to make no more requests.
    outage: Option<Error>,
    denial: Option<String>,
    /// Whether a file was replaced or removed between two reads.
    has_met_change: bool,
    /// Whether a request was given up because the job was stopping.
    gave_way: bool,
    client: Option<Arc<Client>>,
    /// The listing of each folder, or `None` for one that is too long or that we may not list.
    pub listed: BTreeMap<PathBuf, Option<Arc<Listing>>>,
    pub probed: BTreeMap<PathBuf, Result<Option<Object>, Fault>>,
}

/// The state of the threads that belong to no job, and the jobs that their failures go to.
static NO_JOB: LazyLock<JobIo> = LazyLock::new(|| JobIo(Arc::default()));
static JOBS: Mutex<Vec<Weak<Mutex<JobState>>>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT: RefCell<JobIo> = RefCell::new(NO_JOB.clone());
}

impl JobIo {
    /// Returns the handle of the job that this thread works for.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Makes this thread work for the job from now on.
    pub fn enter(&self) {
        CURRENT.set(self.clone());
    }
}

/// Starts a job on this thread, with no failures and no listings. Once `status` fails, no request is retried.
///
/// It also empties GDAL's cache of downloads. The whole process shares that, so other jobs download again.
pub fn begin(status: &Status) {
    let job =
        JobIo(Arc::new(Mutex::new(JobState { status: status.clone(), ..JobState::default() })));
    job.enter();
    let mut jobs = lock(&JOBS);
    jobs.retain(|other| other.strong_count() > 0);
    jobs.push(Arc::downgrade(&job.0));
    // The threads of no job start afresh too, but one of them may be yet to hear of its failure.
    let mut rest = lock(&NO_JOB.0);
    *rest = JobState { failure: rest.failure.take(), ..JobState::default() };
    // SAFETY: takes nothing.
    unsafe { gdal_sys::VSICurlClearCache() }
}

pub(super) fn with_job<T>(action: impl FnOnce(&mut JobState) -> T) -> T {
    action(&mut lock(&JobIo::current().0))
}

impl JobState {
    fn is_stopping(&mut self) -> bool {
        self.gave_way |= self.status.has_failed();
        self.gave_way || self.outage.is_some()
    }
}

pub(super) fn is_stopping() -> bool {
    with_job(JobState::is_stopping)
}

/// Tells whether a file on a store has changed between two reads of this thread's job.
pub fn has_met_change() -> bool {
    with_job(|job| job.has_met_change)
}

/// Returns `outcome`, unless a read of this thread's job has failed.
///
/// A file that could not be reached looks absent, to GDAL and to [`stat`](super::stat), so no outcome
/// counts until it has passed here.
///
/// # Errors
///
/// Fails with the job's first failed read, or else with the error of `outcome`.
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

/// Records a failed read of `path`, and returns the status and the first failure of each job that it fails.
fn record_failure(path: &Path, fault: &Fault) -> Vec<(Status, Error)> {
    let error = Error::failed(format!("cannot read {}: {fault}", path.display())).in_file(path);
    let mut failed = vec![JobIo::current().0];
    if Arc::ptr_eq(&failed[0], &NO_JOB.0) {
        failed.extend(lock(&JOBS).iter().filter_map(Weak::upgrade));
    }
    let record = |job: &Arc<Mutex<JobState>>| {
        let mut job = lock(job);
        match fault {
            Fault::Changed => job.has_met_change = true,
            _ => _ = job.outage.get_or_insert(error.clone()),
        }
        (job.status.clone(), job.failure.get_or_insert(error.clone()).clone())
    };
    failed.iter().map(record).collect()
}

/// Stops the job for a read of `path` whose failure cannot be returned.
pub(super) fn end_job(path: &Path, fault: &Fault) {
    record_failure(path, fault).into_iter().for_each(|(status, failure)| status.fail(failure));
}

/// Returns the limits within which this thread's job repeats a request.
pub(super) fn retry() -> Result<Retry, Fault> {
    let given = std::env::var(RETRY_TIMEOUT_VARIABLE).ok().filter(|text| !text.is_empty());
    let seconds = given.map_or(Ok(RETRY_TIMEOUT_SECONDS), |text| text.parse()).map_err(|_| {
        Fault::Permanent(format!("{RETRY_TIMEOUT_VARIABLE} is not a whole number of seconds"))
    })?;
    // The job holds its client, which holds this.
    let job = Arc::downgrade(&JobIo::current().0);
    let is_stopping = move || job.upgrade().is_some_and(|job| lock(&job).is_stopping());
    Ok(Retry::new(Duration::from_secs(seconds), is_stopping))
}

/// Returns the client of S3 that this thread's job has.
pub(super) fn client() -> Result<Arc<Client>, Fault> {
    with_job(|job| match &job.client {
        Some(client) => Ok(Arc::clone(client)),
        None => Ok(Arc::clone(job.client.insert(Arc::new(Client::new(retry()?))))),
    })
}

/// Runs `read` of `path`, and keeps its failure for [`check_io_errors`].
pub(super) fn reading<T>(path: &Path, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    // Each further request to a store that has gone silent would wait for its time-out.
    if let Some(failure) = with_job(|job| job.outage.clone()) {
        return Err(Fault::Permanent(failure.to_string()));
    }
    read().inspect_err(|fault| match fault {
        Fault::Denied => with_job(|job| _ = job.denial.get_or_insert(path.display().to_string())),
        // It was cut short by another error, which is the one to report.
        _ if with_job(|job| job.status.has_failed()) => {}
        _ => drop(record_failure(path, fault)),
    })
}

#[test]
fn a_failed_read_reaches_its_own_job_or_else_every_job() {
    let fail = || end_job("a.nc".as_ref(), &Fault::no_answer());
    let on_thread = |work: &(dyn Fn() + Sync)| std::thread::scope(|all| drop(all.spawn(work)));
    let status = Status::default();
    begin(&status);
    on_thread(&|| {
        begin(&Status::default());
        let job = JobIo::current();
        on_thread(&|| {
            job.enter();
            fail();
        });
        on_thread(&|| begin(&Status::default()));
        assert_eq!(check_io_errors(Ok(())).unwrap_err().file(), Some("a.nc".as_ref()));
    });
    assert_eq!(check_io_errors(Ok(())), Ok(()));
    on_thread(&fail);
    assert!(status.has_failed() && check_io_errors(Ok(())).is_err());
    on_thread(&|| begin(&Status::default()));
    on_thread(&|| assert!(check_io_errors(Ok(())).is_err()));
}

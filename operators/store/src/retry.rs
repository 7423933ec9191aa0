//! Repeats requests whose faults may pass.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::time::sleep;

use crate::fault::{Fault, Result};
use crate::runtime::block_on;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// The time that an attempt still gets once the work is stopping, so that it can clean up.
const GRACE: Duration = Duration::from_secs(5);

/// The limits within which a failed request is repeated.
#[derive(Clone)]
pub struct Retry {
    timeout: Duration,
    is_stopping: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Retry {
    /// Repeats each request for `timeout` from its first failure, and only until `is_stopping`.
    pub fn new(timeout: Duration, is_stopping: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { timeout, is_stopping: Arc::new(is_stopping) }
    }

    /// Repeats `attempt` with growing pauses while its faults are [transient](Fault::Transient).
    ///
    /// # Errors
    ///
    /// Fails with the last fault of `attempt`.
    pub fn run<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        block_on(self.repeat(|| std::future::ready(attempt())))
    }

    /// Returns these limits with a timeout of at most `longest`.
    pub(crate) fn within(&self, longest: Duration) -> Self {
        Self { timeout: self.timeout.min(longest), ..self.clone() }
    }

    /// Fails if the work is stopping.
    pub(crate) fn check(&self) -> Result<()> {
        if (self.is_stopping)() { Err(stopped()) } else { Ok(()) }
    }

    pub(crate) async fn repeat<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut pause = FIRST_PAUSE;
        let mut first_failure = None;
        loop {
            let cause = match self.unless_stopped(GRACE, attempt()).await {
                Some(Err(Fault::Transient(cause))) => cause,
                Some(outcome) => return outcome,
                None => return Err(stopped()),
            };
            let left = (self.timeout)
                .saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                let seconds = self.timeout.as_secs();
                return Err(Fault::Transient(format!("{cause} (tried for {seconds} s)")));
            }
            // Hosts that were refused together must not come back together.
            let share = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            let wait = sleep(pause.mul_f64(0.5 + share).min(left));
            self.unless_stopped(Duration::ZERO, wait).await;
            if (self.is_stopping)() {
                return Err(Fault::Transient(cause));
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Awaits `work`, and gives it up `grace` after a stop is noticed.
    async fn unless_stopped<F: Future>(&self, grace: Duration, work: F) -> Option<F::Output> {
        let stop = async {
            loop {
                sleep(2 * FIRST_PAUSE).await;
                if (self.is_stopping)() {
                    return sleep(grace).await;
                }
            }
        };
        match select(pin!(work), pin!(stop)).await {
            Either::Left((outcome, _)) => Some(outcome),
            Either::Right(_) => None,
        }
    }
}

fn stopped() -> Fault {
    Fault::permanent("the run was stopped")
}

#[test]
fn only_transient_faults_are_repeated_and_only_while_the_work_goes_on() {
    let attempts = |seconds, is_stopping, fault: Fault| {
        let mut count = 0;
        drop(Retry::new(Duration::from_secs(seconds), move || is_stopping).run(|| {
            count += 1;
            if count < 3 { Err(fault.clone()) } else { Ok(()) }
        }));
        count
    };
    assert_eq!(attempts(60, false, Fault::no_answer()), 3);
    assert_eq!(attempts(60, false, Fault::Denied), 1);
    assert_eq!(attempts(60, true, Fault::no_answer()), 1);
    assert_eq!(attempts(0, false, Fault::no_answer()), 1);
}

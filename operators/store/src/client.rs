//! The buckets that one job uses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::bucket::{Bucket, Shared};
use crate::fault::Result;
use crate::retry::Retry;
use crate::runtime::lock;
use crate::settings::Settings;

/// The connections, cached pages and upload buffers of one job.
pub struct Client {
    shared: Arc<Shared>,
    buckets: Mutex<BTreeMap<String, Bucket>>,
}

impl Client {
    /// The bytes that a client holds with one [`Upload`](crate::Upload) of up to 40 GiB open: 8 MiB of
    /// pages, four parts of 5 MiB, and the buffers of its connections.
    pub const BYTES: usize = 32 << 20;

    /// Creates a client that repeats its requests as `retry` allows.
    pub fn new(retry: Retry) -> Self {
        Self { shared: Arc::new(Shared::new(retry)), buckets: Mutex::default() }
    }

    /// Returns the bucket `name`. Only the first call for it reads `settings`, and none makes a request.
    ///
    /// # Errors
    ///
    /// Fails if the name, a setting or a profile is not valid.
    pub fn bucket(&self, name: &str, settings: &Settings) -> Result<Bucket> {
        let mut buckets = lock(&self.buckets);
        if !buckets.contains_key(name) {
            buckets.insert(name.to_owned(), Bucket::new(name, settings, &self.shared)?);
        }
        Ok(buckets[name].clone())
    }
}

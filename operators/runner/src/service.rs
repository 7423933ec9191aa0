//! Requests that any thread of any process makes of process 0, which answers whatever its workers are doing.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swathflow_tiles::{Context, Error, Result, Status};

use crate::util::{MISMATCH, decode, encode, lock};

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    service: u64,
    call: u64,
    value: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    call: u64,
    value: Result<Vec<u8>>,
}

type Handler = Arc<Mutex<dyn FnMut(usize, Vec<u8>) -> Result<Vec<u8>> + Send>>;

/// The way in which a process other than process 0 sends its requests.
pub(crate) type Post = Box<dyn Fn(Request) + Send + Sync>;

/// One process's handlers, and its calls that await a reply.
#[derive(Default)]
pub(crate) struct Switchboard {
    services: AtomicU64,
    calls: AtomicU64,
    handlers: Mutex<HashMap<u64, Handler>>,
    waiting: Mutex<HashMap<u64, Sender<Result<Vec<u8>>>>>,
}

impl Switchboard {
    pub fn new(status: &Status) -> Arc<Self> {
        let switchboard = Arc::<Self>::default();
        let shared = Arc::clone(&switchboard);
        status.on_failure(move || lock(&shared.waiting).clear());
        switchboard
    }

    pub fn answer(&self, rank: usize, Request { service, call, value }: Request) -> Reply {
        let handler = lock(&self.handlers).get(&service).cloned().ok_or(Error::failed(MISMATCH));
        Reply { call, value: handler.and_then(|handler| lock(&handler)(rank, value)) }
    }

    pub fn deliver(&self, Reply { call, value }: Reply) {
        lock(&self.waiting).remove(&call).inspect(|caller| drop(caller.send(value)));
    }
}

/// A handle with which any thread asks process 0 a `Q`, and gets an `A`. See [`Cluster::serve`](crate::Cluster::serve).
pub struct Service<Q, A> {
    id: u64,
    switchboard: Arc<Switchboard>,
    post: Option<Post>,
    status: Status,
    types: PhantomData<fn(Q) -> A>,
}

impl<Q: Serialize + DeserializeOwned, A: Serialize + DeserializeOwned> Service<Q, A> {
    pub(crate) fn new(
        switchboard: &Arc<Switchboard>,
        post: Option<Post>,
        status: &Status,
        mut handler: impl FnMut(usize, Q) -> A + Send + 'static,
    ) -> Self {
        let id = switchboard.services.fetch_add(1, Relaxed);
        let handler = move |rank, request: Vec<u8>| Ok(encode(&handler(rank, decode(&request)?)));
        if post.is_none() {
            lock(&switchboard.handlers).insert(id, Arc::new(Mutex::new(handler)));
        }
        Self {
            id,
            switchboard: Arc::clone(switchboard),
            post,
            status: status.clone(),
            types: PhantomData,
        }
    }

    /// Waits for the answer to `request`.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn call(&self, request: Q) -> Result<A> {
        let call = self.switchboard.calls.fetch_add(1, Relaxed);
        let request = Request { service: self.id, call, value: encode(&request) };
        let answer = match &self.post {
            None => self.switchboard.answer(0, request).value,
            Some(post) => {
                let (caller, reply) = mpsc::channel();
                lock(&self.switchboard.waiting).insert(call, caller);
                self.status.check()?;
                post(request);
                reply
                    .recv()
                    .or_else(|cause| self.status.check().and(Err(cause).context(|| MISMATCH)))?
            }
        };
        decode(&answer?)
    }
}

impl<Q, A> Drop for Service<Q, A> {
    fn drop(&mut self) {
        lock(&self.switchboard.handlers).remove(&self.id);
    }
}

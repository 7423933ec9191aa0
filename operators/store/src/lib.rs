//! A blocking client of S3 object stores, on the `object_store` crate.
//!
//! A read gives every byte or fails, only the store's own answer makes an object absent, and an object
//! appears whole or not at all. Requests that may yet succeed are repeated as a [`Retry`] allows. No
//! [`Fault`] holds credentials.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use swathflow_store::{Client, Retry, Settings};
//!
//! let client = Client::new(Retry::new(Duration::from_secs(60), || false));
//! let bucket = client.bucket("radar", &Settings::new(|name| std::env::var(name).ok()))?;
//! bucket.put("notes/a.txt", b"one".to_vec())?;
//! assert_eq!(bucket.get("notes/a.txt")?, Some(b"one".to_vec()));
//! # Ok::<(), swathflow_store::Fault>(())
//! ```

#![forbid(unsafe_code)]

mod answer;
mod bucket;
mod cache;
mod client;
mod connection;
mod credentials;
mod endpoint;
mod fault;
mod profile;
mod ranges;
mod reader;
mod retry;
mod roles;
mod runtime;
mod settings;
mod transport;
mod upload;

pub use bucket::{Bucket, Entry, Metadata};
pub use client::Client;
pub use endpoint::Endpoint;
pub use fault::Fault;
pub use reader::Reader;
pub use retry::Retry;
pub use settings::Settings;
pub use upload::Upload;

//! Listing, reading, writing and removing whole objects.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::sync::Semaphore;

use crate::cache::PageCache;
use crate::connection::Connection;
use crate::fault::{AnyError, Fault, Refusal, Result};
use crate::retry::Retry;
use crate::runtime::block_on;
use crate::settings::Settings;

/// The most requests that one call has under way.
pub(crate) const SIDE_BY_SIDE: usize = 8;
/// The most bytes that the parts of all uploads have under way.
pub(crate) const UPLOADING_BYTES: usize = 15 << 20;

/// What a store says of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// The length in bytes.
    pub bytes: u64,
    /// The time of the last change, in seconds since 1970.
    pub modified: i64,
    /// The ETag, without quotes. It changes with the contents.
    pub tag: Option<String>,
}

impl From<ObjectMeta> for Metadata {
    fn from(object: ObjectMeta) -> Self {
        let tag = object.e_tag.map(|tag| tag.trim_matches('"').to_owned());
        Self {
            bytes: object.size,
            modified: object.last_modified.timestamp(),
            tag: tag.filter(|tag| !tag.is_empty()),
        }
    }
}

/// An entry of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// An object.
    File(Metadata),
    /// The common start of some objects' keys.
    Folder,
}

/// The state that a client's buckets share.
pub(crate) struct Shared {
    pub retry: Retry,
    pub pages: Mutex<PageCache>,
    /// A permit for each of the [`UPLOADING_BYTES`].
    pub uploading: Arc<Semaphore>,
}

impl Shared {
    pub fn new(retry: Retry) -> Self {
        Self { retry, pages: Mutex::default(), uploading: Semaphore::new(UPLOADING_BYTES).into() }
    }
}

/// One version of an object, which all of its readers share.
pub(crate) struct Version {
    /// The number under which its pages are cached.
    pub number: u64,
    pub path: Path,
    pub listed: Metadata,
    /// The length and ETag of the first read. Some stores give another ETag in a listing.
    pub served: OnceLock<(u64, Option<String>)>,
}

/// A bucket of an object store. Its clones share their connections.
///
/// A key has no empty part, no part `.` or `..`, and no control character.
#[derive(Clone)]
pub struct Bucket {
    pub(crate) connection: Arc<Connection>,
    pub(crate) shared: Arc<Shared>,
    /// The version of each object that was opened last.
    pub(crate) versions: Arc<Mutex<BTreeMap<String, Arc<Version>>>>,
    /// The most entries in one page of a listing.
    page_entries: usize,
}

pub(crate) fn path_of(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Fault::permanent("no object can have that name"))
}

/// Turns the store's answer that there is no such object into `None`.
fn if_present<T>(outcome: object_store::Result<T>) -> Result<Option<T>, AnyError> {
    match outcome {
        Err(error) if Refusal::is_absence(&error) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

async fn download(s3: &AmazonS3, path: &Path) -> Result<Option<Bytes>, AnyError> {
    let Some(answer) = if_present(s3.get(path).await)? else { return Ok(None) };
    Ok(Some(answer.bytes().await?))
}

impl Bucket {
    pub(crate) fn new(name: &str, settings: &Settings, shared: &Arc<Shared>) -> Result<Self> {
        let page_entries = settings.get("AWS_MAX_KEYS").and_then(|it| it.parse().ok());
        Ok(Self {
            connection: Arc::new(Connection::new(name, settings)?),
            shared: Arc::clone(shared),
            versions: Arc::default(),
            page_entries: page_entries.unwrap_or(1000_usize).clamp(1, 1000),
        })
    }

    /// Makes `request` until it succeeds, or may not be repeated.
    pub(crate) async fn call<T, F: Future<Output = Result<T, AnyError>>>(
        &self,
        request: impl Fn(AmazonS3) -> F,
    ) -> Result<T> {
        self.shared.retry.repeat(|| self.connection.attempt(&request)).await
    }

    /// Returns the metadata of the object `key`, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// Fails if the request is refused or times out.
    pub fn head(&self, key: &str) -> Result<Option<Metadata>> {
        let path = &path_of(key)?;
        Ok(block_on(self.call(|s3| async move { if_present(s3.head(path).await) }))?
            .map(Into::into))
    }

    /// Lists the entries of `folder` by name: all of them, or at least `enough`.
    ///
    /// # Errors
    ///
    /// Fails if a request is refused or times out.
    pub fn list(&self, folder: &str, enough: usize) -> Result<BTreeMap<String, Entry>> {
        let folder = path_of(folder)?;
        let prefix = &if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") };
        // Some tools mark a folder by an object with the folder's own name and a slash.
        let name = |path: &Path| {
            path.as_ref().strip_prefix(prefix).filter(|it| !it.is_empty()).map(str::to_owned)
        };
        let mut entries = BTreeMap::new();
        let mut page_token = None;
        loop {
            let options = &PaginatedListOptions {
                delimiter: Some("/".into()),
                max_keys: Some(self.page_entries.min(enough.saturating_add(1))),
                page_token,
                ..PaginatedListOptions::default()
            };
            let page = block_on(self.call(|s3| async move {
                Ok(s3.list_paginated(Some(prefix), options.clone()).await?)
            }))?;
            for folder in page.result.common_prefixes.iter().filter_map(name) {
                entries.entry(folder).or_insert(Entry::Folder);
            }
            let files = page.result.objects.into_iter();
            entries
                .extend(files.filter_map(|it| Some((name(&it.location)?, Entry::File(it.into())))));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() || entries.len() >= enough {
                return Ok(entries);
            }
        }
    }

    /// Reads all of the object `key`, or returns `None` if there is none.
    ///
    /// # Errors
    ///
    /// Fails if the request is refused or times out.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let path = &path_of(key)?;
        Ok(block_on(self.call(|s3| async move { download(&s3, path).await }))?.map(Vec::from))
    }

    /// Stores `bytes` as the object `key`, in one request.
    ///
    /// # Errors
    ///
    /// Fails if the request is refused or times out.
    pub fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        let path = &path_of(key)?;
        let bytes = &Bytes::from(bytes);
        block_on(
            self.call(|s3| async move { Ok(s3.put(path, bytes.clone().into()).await.map(drop)?) }),
        )
    }

    /// Stores `bytes` as the object `key` unless there is one, and tells whether `key` now holds `bytes`.
    ///
    /// Of callers with different bytes, one succeeds. On a store without conditional writes, two that
    /// come at the same moment both can.
    ///
    /// # Errors
    ///
    /// Fails if a request is refused or times out.
    pub fn put_if_absent(&self, key: &str, bytes: Vec<u8>) -> Result<bool> {
        let path = &path_of(key)?;
        let bytes = &Bytes::from(bytes);
        block_on(self.call(|s3| async move {
            // A store may ignore the condition, and an earlier attempt may have lost only its answer.
            if let Some(found) = download(&s3, path).await? {
                return Ok(found == bytes);
            }
            let created = s3.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await;
            let Err(error) = created else { return Ok(true) };
            match Refusal::status_of(&error) {
                Some(304 | 409 | 412) => {}
                Some(501) => drop(s3.put(path, bytes.clone().into()).await?),
                _ => return Err(error.into()),
            }
            Ok(download(&s3, path).await?.ok_or_else(Fault::no_answer)? == bytes)
        }))
    }

    /// Copies the object `from` to `to`, within the store.
    ///
    /// # Errors
    ///
    /// Fails if there is no such object, or if the request is refused or times out.
    pub fn copy(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (&path_of(from)?, &path_of(to)?);
        block_on(self.call(|s3| async move { Ok(s3.copy(from, to).await?) }))
    }

    /// Removes those of the objects `keys` that exist, several at a time.
    ///
    /// # Errors
    ///
    /// Fails if a request is refused or times out.
    pub fn remove(&self, keys: &[String]) -> Result<()> {
        let remove = async |key: &String| {
            let path = &path_of(key)?;
            self.call(|s3| async move { if_present(s3.delete(path).await).map(drop) }).await
        };
        block_on(stream::iter(keys).map(Ok).try_for_each_concurrent(SIDE_BY_SIDE, remove))
    }
}

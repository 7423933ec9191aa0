//! Writes an object as a stream, in parts that go up side by side.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, ObjectStore};
use tokio::task::JoinSet;

use crate::bucket::{Bucket, UPLOADING_BYTES, path_of};
use crate::fault::{Fault, Result};
use crate::runtime::{RUNTIME, block_on};

/// S3's limits.
const SMALLEST_PART: usize = 5 << 20;
const MOST_PARTS: usize = 10_000;
/// The longest that giving up is retried, as the error that led to it waits.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

/// An object that is being written. Nothing shows unless it is [finished](Self::finish), and dropping it
/// removes its parts.
///
/// It holds the part that is being filled. Those under way count against a limit for the whole client.
pub struct Upload {
    bucket: Bucket,
    path: Path,
    part_bytes: usize,
    filling: Vec<u8>,
    multipart: Option<Multipart>,
    /// The first failure, after which the stream has a hole.
    fault: Option<Fault>,
}

struct Multipart {
    id: String,
    /// A random text in the object's metadata, which tells it from any other with its key.
    mark: String,
    sending: JoinSet<Result<(usize, PartId)>>,
    sent: Vec<(usize, PartId)>,
}

fn mark_attribute() -> Attribute {
    Attribute::Metadata("swathflow-upload".into())
}

impl Bucket {
    /// Starts the object `key`. It may grow to 48 GiB, or to a tenth more than `expected_bytes`.
    ///
    /// # Errors
    ///
    /// Fails if no object can have that key.
    pub fn upload(&self, key: &str, expected_bytes: u64) -> Result<Upload> {
        let part_bytes = (expected_bytes.div_ceil(9000) as usize).max(SMALLEST_PART);
        Ok(Upload {
            bucket: self.clone(),
            path: path_of(key)?,
            part_bytes,
            filling: Vec::with_capacity(part_bytes.min(expected_bytes as usize)),
            multipart: None,
            fault: None,
        })
    }
}

impl Upload {
    /// Makes the object appear whole, in the place of any older one.
    ///
    /// # Errors
    ///
    /// Fails if a write has failed, if a request is refused or times out, or if the work is stopping.
    pub fn finish(mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)?;
        if self.multipart.is_none() {
            return self.bucket.put(self.path.as_ref(), std::mem::take(&mut self.filling));
        }
        block_on(self.send_part())?;
        if let Some(multipart) = &mut self.multipart {
            block_on(multipart.complete(&self.bucket, &self.path))?;
        }
        self.multipart = None;
        Ok(())
    }

    /// Starts to send the part that was being filled, once there is room for it.
    async fn send_part(&mut self) -> Result<()> {
        self.bucket.shared.retry.check()?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(Multipart::create(&self.bucket, &self.path).await?),
        };
        let bytes = Bytes::from(std::mem::take(&mut self.filling));
        let room = Arc::clone(&self.bucket.shared.uploading)
            .acquire_many_owned(bytes.len().min(UPLOADING_BYTES) as u32)
            .await;
        while let Some(part) = multipart.sending.try_join_next() {
            multipart.sent.push(part.map_err(lost)??);
        }
        let index = multipart.sent.len() + multipart.sending.len();
        if index == MOST_PARTS {
            return Err(Fault::permanent("it has more parts than a store takes"));
        }
        let bucket = self.bucket.clone();
        let path = self.path.clone();
        let id = multipart.id.clone();
        let send = async move {
            let _room = room;
            let (path, id, bytes) = (&path, &id, &bytes);
            let put = bucket.call(|s3| async move {
                Ok(s3.put_part(path, id, index, bytes.clone().into()).await?)
            });
            Ok((index, put.await?))
        };
        multipart.sending.spawn_on(send, RUNTIME.handle());
        Ok(())
    }
}

fn lost(cause: tokio::task::JoinError) -> Fault {
    Fault::Permanent(format!("a part was not sent: {cause}"))
}

impl Multipart {
    async fn create(bucket: &Bucket, path: &Path) -> Result<Self> {
        let random = getrandom::u64().map_err(|cause| Fault::Permanent(cause.to_string()))?;
        let mark = format!("{random:016x}");
        let attributes = &Attributes::from_iter([(mark_attribute(), mark.clone())]);
        let create = bucket.call(|s3| async move {
            Ok(s3.create_multipart_opts(path, attributes.clone().into()).await?)
        });
        Ok(Self { id: create.await?, mark, sending: JoinSet::new(), sent: Vec::new() })
    }

    async fn complete(&mut self, bucket: &Bucket, path: &Path) -> Result<()> {
        while let Some(part) = self.sending.join_next().await {
            self.sent.push(part.map_err(lost)??);
        }
        self.sent.sort_by_key(|(index, _)| *index);
        let parts = &Vec::from_iter(self.sent.iter().map(|(_, part)| part.clone()));
        let id = &self.id;
        let complete = bucket
            .call(|s3| async move { Ok(s3.complete_multipart(path, id, parts.clone()).await?) });
        let Err(fault) = complete.await else { return Ok(()) };
        // An attempt that lost only its answer leaves the next one no upload to complete.
        let head = |s3: AmazonS3| async move {
            Ok(s3.get_opts(path, GetOptions::new().with_head(true)).await?.attributes)
        };
        let retry = bucket.shared.retry.within(ABORT_TIMEOUT);
        let found = retry.repeat(|| bucket.connection.attempt(&head)).await.unwrap_or_default();
        let is_ours = found.get(&mark_attribute()).is_some_and(|mark| **mark == *self.mark);
        if is_ours { Ok(()) } else { Err(fault) }
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full part waits for the next byte, so that the last one is never empty.
        if self.fault.is_none() && self.filling.len() == self.part_bytes && !bytes.is_empty() {
            self.fault = block_on(self.send_part()).err();
        }
        if let Some(fault) = &self.fault {
            return Err(io::Error::other(fault.clone()));
        }
        let taken = bytes.len().min(self.part_bytes - self.filling.len());
        if self.filling.len() + taken > self.filling.capacity() {
            self.filling.reserve_exact(self.part_bytes - self.filling.len());
        }
        self.filling.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(Multipart { id, mut sending, .. }) = self.multipart.take() else { return };
        let (path, id) = (&self.path, &id);
        let abort = |s3: AmazonS3| async move { Ok(s3.abort_multipart(path, id).await?) };
        let retry = self.bucket.shared.retry.within(ABORT_TIMEOUT);
        block_on(async {
            sending.shutdown().await;
            drop(retry.repeat(|| self.bucket.connection.attempt(&abort)).await);
        });
    }
}

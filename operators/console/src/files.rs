//! The file manager.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::sync::PoisonError;

use axum::body::Body;
use futures_util::StreamExt;
use swathflow_raster::output;
use swathflow_raster::source::read_text;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use crate::prelude::*;
use crate::sidecars;
use crate::state::{Console, PathQuery, Reply, Shared, blocking, refuse};

pub(super) fn list(console: &Console, PathQuery { path }: PathQuery) -> Reply<Json<Value>> {
    let entry = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        let found = vsi::stat(path).filter(|_| check_inside(path).is_ok())?;
        let vsi::Stat { bytes, modified, is_folder } = found;
        Some(json!({ "name": name, "folder": is_folder, "bytes": bytes, "modified": modified }))
    };
    let paths = vsi::list(&console.existing(&path)?.0)?;
    Ok(Json(paths.iter().filter_map(|path| entry(path)).collect()))
}

pub(super) fn stat(console: &Console, PathQuery { path }: PathQuery) -> Reply<Json<Value>> {
    let vsi::Stat { bytes, modified, is_folder } = console.existing(&path)?.1;
    Ok(Json(json!({ "folder": is_folder, "bytes": bytes, "modified": modified })))
}

/// Returns what `swathflow info` finds, or why it finds nothing.
pub(super) fn info(console: &Console, PathQuery { path }: PathQuery) -> Reply<Json<Value>> {
    let (found, reason) = console.ask(&["info", "--json"], &path)?;
    let found = Vec::<Value>::from_iter(found.lines().flat_map(serde_json::from_str));
    Ok(Json(json!({ "found": found, "reason": reason })))
}

pub(super) async fn download(
    State(console): Shared,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Reply<impl IntoResponse> {
    let (file, bytes) = blocking(console, move |console| {
        let (place, found) = console.existing(&path)?;
        let failed = || format!("cannot read {path}");
        if found.is_folder {
            refuse!(BAD_REQUEST, "`{path}` is a folder");
        }
        if !vsi::is_on_store(&place) {
            return Ok((File::open(place).context(failed)?, found.bytes));
        }
        let copy = tempfile::NamedTempFile::new_in(&console.scratch).context(failed)?;
        vsi::copy_to_disk(&place, copy.path()).context(failed)?;
        Ok((copy.reopen().context(failed)?, found.bytes))
    })
    .await?;
    // Never as a page, which would run with the console's rights.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
        (header::CONTENT_LENGTH, bytes.to_string()),
    ];
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18);
    Ok((headers, Body::from_stream(pieces)))
}

#[derive(Deserialize)]
pub(super) struct Upload {
    path: String,
    #[serde(default)]
    replace: bool,
}

impl Console {
    fn check_free(&self, path: &str, may_replace: bool) -> Reply<PathBuf> {
        match self.existing(path) {
            Ok((place, found)) if may_replace && !found.is_folder => Ok(place),
            Ok(_) => refuse!(CONFLICT, "`{path}` exists"),
            Err(_) => self.resolve(path),
        }
    }

    /// Moves `from` to `path`, and its `sidecars` to their places. A workflow must have only the programs that are allowed.
    fn place(
        &self,
        from: &Path,
        sidecars: &[(PathBuf, PathBuf)],
        text: impl FnOnce() -> Option<String>,
        path: &str,
        may_replace: bool,
    ) -> Reply<()> {
        let _alone = self.placing.lock().unwrap_or_else(PoisonError::into_inner);
        let to = self.check_free(path, may_replace)?;
        if let Some(text) = path.to_lowercase().ends_with(".toml").then(text).flatten()
            && let Err(error) = self.confinement.check_programs(&text, &to)
        {
            refuse!(FORBIDDEN, "{error}");
        }
        if vsi::is_file(&to) {
            output::set_aside(&to, &output::PIXEL_SIDECARS)?;
        }
        for (_, taken) in sidecars {
            self.check_free(&self.relative(&taken.to_string_lossy()), false)?;
        }
        output::move_in(from, &to)?;
        Ok(sidecars.iter().try_for_each(|(from, to)| output::move_in(from, to))?)
    }
}

/// Streams the body to a hidden file, which gets its name once it is whole.
pub(super) async fn upload(
    State(console): Shared,
    Query(Upload { path, replace }): Query<Upload>,
    headers: HeaderMap,
    body: Body,
) -> Reply<()> {
    let limit = bytesize::ByteSize(console.max_upload);
    let check_size = |bytes: u64| match bytes > console.max_upload {
        true => {
            refuse!(PAYLOAD_TOO_LARGE, "`{path}` is larger than --max-upload, which is {limit}")
        }
        false => Ok(()),
    };
    let declared =
        headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    check_size(declared.unwrap_or(0))?;
    let wanted = path.clone();
    let failed = || format!("cannot write {path}");
    let partial = blocking(Arc::clone(&console), move |console| {
        let place = console.check_free(&wanted, replace)?;
        let folder =
            place.ancestors().skip(1).find(|it| it.is_dir()).filter(|_| !vsi::is_on_store(&place));
        let mut builder = tempfile::Builder::new();
        builder.prefix(".swathflow-").permissions(PermissionsExt::from_mode(0o666));
        let partial = builder.tempfile_in(folder.unwrap_or(console.scratch.path()));
        Ok(partial.context(|| format!("cannot write {wanted}"))?)
    })
    .await?;
    let mut file = tokio::fs::File::from_std(partial.reopen().context(failed)?);
    let mut pieces = body.into_data_stream();
    let mut bytes = 0;
    while let Some(piece) = pieces.next().await {
        let piece = piece.context(failed)?;
        bytes += piece.len() as u64;
        check_size(bytes)?;
        file.write_all(&piece).await.context(failed)?;
    }
    file.flush().await.and(file.sync_all().await).context(failed)?;
    blocking(Arc::clone(&console), move |console| {
        let text = || {
            read_text(partial.path()).ok().or_else(|| std::fs::read_to_string(partial.path()).ok())
        };
        console.place(partial.path(), &[], text, &path, replace)
    })
    .await
}

pub(super) fn make_folder(console: &Console, PathQuery { path }: PathQuery) -> Reply<()> {
    let place = console.check_free(&path, false)?;
    match vsi::is_on_store(&place) {
        // An object store has a folder once it has a file in it.
        true => Ok(vsi::store::touch(&place.join(".keep"))?),
        false => Ok(std::fs::create_dir_all(place).context(|| format!("cannot make {path}"))?),
    }
}

#[derive(Deserialize)]
pub(super) struct Rename {
    path: String,
    to: String,
}

fn not_the_root(path: &str) -> Reply<&str> {
    if path.is_empty() { refuse!(FORBIDDEN, "the folder that is served stays") } else { Ok(path) }
}

pub(super) fn rename(console: &Console, Rename { path, to }: Rename) -> Reply<()> {
    let (from, found) = console.existing(not_the_root(&path)?)?;
    console.check_idle(&from)?;
    if found.is_folder && vsi::is_on_store(&from) {
        refuse!(BAD_REQUEST, "an object store cannot rename a folder");
    }
    let place = console.resolve(&to)?;
    if found.is_folder && place != from && place.starts_with(&from) {
        refuse!(BAD_REQUEST, "`{path}` cannot be moved into itself");
    }
    let sidecars = if found.is_folder { Vec::new() } else { sidecars::moves(&from, &place) };
    console.place(&from, &sidecars, || read_text(&from).ok(), &to, false)
}

#[derive(Deserialize)]
pub(super) struct Delete {
    path: String,
    #[serde(default)]
    recursive: bool,
}

pub(super) fn delete(console: &Console, Delete { path, recursive }: Delete) -> Reply<()> {
    let (place, found) = console.existing(not_the_root(&path)?)?;
    console.check_idle(&place)?;
    match (found.is_folder, recursive) {
        (false, _) => {
            output::remove(&place)?;
            output::set_aside(&place, &output::PIXEL_SIDECARS)?
        }
        (_, false) => refuse!(CONFLICT, "`{path}` is a folder, and needs recursive=true"),
        _ if vsi::is_on_store(&place) => vsi::store::remove_all(&place)?,
        _ => std::fs::remove_dir_all(place).context(|| format!("cannot delete {path}"))?,
    }
    Ok(())
}

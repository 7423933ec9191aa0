use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use swathflow_tiles::{Context, Grid, Result};

use super::files::StagedFile;
use super::journal::{Entry, Journal};
use super::workspace::Workspace;
use super::{Block, Destination, Manifest, Rasters};

const JOURNAL: &str = "journal";
const OTHER: &str = "other";

/// Files that are complete and synced, each with its name in the destination.
pub struct Finished(Vec<(PathBuf, String)>);

/// The unfinished files of one step, in a hidden folder beside where they will go.
///
/// It holds a lock, so a second run on the same output is refused. However the step ends, call
/// [`tidy`](Self::tidy).
pub struct Staging {
    destination: Destination,
    workspace: Workspace,
    begun: OnceLock<Begun>,
}

struct Begun {
    blocks: Grid,
    files: Vec<StagedFile>,
    ledger: Mutex<Ledger>,
    journal: Option<Mutex<Journal>>,
}

struct Ledger {
    unjournalled: Vec<Entry>,
    /// How many blocks the journal has in each row of blocks, over all files.
    journalled: Vec<usize>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Staging {
    /// Takes the lock on `destination`.
    pub fn claim(destination: &Destination) -> Result<Self> {
        Ok(Self {
            destination: destination.clone(),
            workspace: Workspace::claim(destination)?,
            begun: OnceLock::new(),
        })
    }

    /// Starts the files, once, and returns the first row of pixels that is still wanted. With a
    /// `fingerprint` the blocks are journalled, and the rows of blocks that an earlier run with the
    /// same one finished are kept.
    pub fn begin(&self, rasters: &Arc<Rasters>, fingerprint: Option<&str>) -> Result<usize> {
        let (path, blocks) = (self.workspace.folder.join(JOURNAL), rasters.blocks());
        let files: Vec<_> = (0..rasters.layers.len())
            .map(|layer| StagedFile::new(rasters, layer, &self.workspace, &self.destination))
            .collect();
        let (across, lengths) =
            (blocks.shape().cols, Vec::from_iter(files.iter().map(StagedFile::length)));
        let mut kept =
            fingerprint.map(|fingerprint| Journal::read(&path, fingerprint)).unwrap_or_default();
        kept.retain(|&(layer, id, span)| {
            blocks.ids().contains(&id)
                && lengths.get(layer).is_some_and(|&length| span.end() <= length)
        });
        let mut journalled = vec![0; blocks.shape().rows];
        kept.iter().for_each(|(_, id, _)| journalled[id / across] += 1);
        // The last row is always made again, so that there is a dataflow to run.
        let rows = journalled
            .iter()
            .take_while(|&&count| count == across * files.len())
            .count()
            .min(journalled.len() - 1);
        journalled[rows..].fill(0);
        kept.retain(|(_, id, _)| id / across < rows);
        kept.sort_by_key(|(layer, ..)| *layer);

        let start = || {
            // The journal goes first, so that it never lists a block that is gone.
            let journal = Journal::start(&path, fingerprint.unwrap_or_default(), &kept)
                .context(|| self.cannot_write())?;
            let per_file = rows * across;
            files
                .iter()
                .enumerate()
                .try_for_each(|(layer, file)| file.start(&kept[layer * per_file..][..per_file]))?;
            Ok(fingerprint.map(|_| Mutex::new(journal)))
        };
        let journal = start().inspect_err(|_| {
            if rows == 0 {
                self.workspace.remove()
            }
        })?;
        let ledger = Mutex::new(Ledger { unjournalled: Vec::new(), journalled });
        Ok(self
            .begun
            .get_or_init(|| Begun { blocks, files, ledger, journal })
            .blocks
            .rect(rows * across)
            .top)
    }

    fn begun(&self) -> &Begun {
        self.begun.get().expect("the files were begun")
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.destination.path().display())
    }

    pub(super) fn append(&self, block: &Block) -> Result<()> {
        let Begun { blocks, files, ledger, .. } = self.begun();
        let id = blocks.tile_at(block.rect.top, block.rect.left);
        let span = files[block.layer].append(id, &block.bytes)?;
        lock(ledger).unjournalled.push((block.layer, id, span));
        Ok(())
    }

    /// Syncs the blocks stored since the last call, and then journals them. Workers go on meanwhile.
    pub fn checkpoint(&self) -> Result<()> {
        let Some(Begun { blocks, files, ledger, journal }) = self.begun.get() else {
            return Ok(());
        };
        let entries = std::mem::take(&mut lock(ledger).unjournalled);
        let Some(journal) = journal.as_ref().filter(|_| !entries.is_empty()) else { return Ok(()) };
        BTreeSet::from_iter(entries.iter().map(|(layer, ..)| *layer))
            .into_iter()
            .try_for_each(|layer| files[layer].sync())?;
        lock(journal).record(&entries).context(|| self.cannot_write())?;
        let mut ledger = lock(ledger);
        entries.iter().for_each(|(_, id, _)| ledger.journalled[id / blocks.shape().cols] += 1);
        Ok(())
    }

    /// Where to make a file that is not written in blocks. It has the destination's own name, in an
    /// empty folder.
    pub fn other_file(&self) -> Result<PathBuf> {
        let folder = self.workspace.folder.join(OTHER);
        drop(std::fs::remove_dir_all(&folder));
        std::fs::create_dir(&folder).context(|| self.cannot_write())?;
        Ok(folder.join(self.file_name()))
    }

    /// Writes a small file, and adds it to `finished` as `name`.
    pub fn add_file(&self, finished: &mut Finished, name: &str, text: &str) -> Result<()> {
        let path = self.workspace.folder.join(name);
        std::fs::write(&path, text)
            .and_then(|()| File::open(&path)?.sync_all())
            .context(|| self.cannot_write())?;
        finished.0.push((path, name.to_owned()));
        Ok(())
    }

    fn file_name(&self) -> String {
        self.destination.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Completes the files, and copies them if there are `creation_options`. Nothing is published yet.
    pub fn finish(&self, creation_options: &[(String, String)]) -> Result<Finished> {
        let files = match self.begun.get() {
            Some(begun) => begun
                .files
                .iter()
                .map(|file| file.finish(creation_options))
                .collect::<Result<Vec<_>>>()?
                .concat(),
            None => {
                vec![(self.workspace.folder.join(OTHER).join(self.file_name()), self.file_name())]
            }
        };
        for (path, _) in &files {
            File::open(path).and_then(|file| file.sync_all()).context(|| self.cannot_write())?;
        }
        Ok(Finished(files))
    }

    /// A file that exists for as long as this does, by which other processes can tell if they see it.
    pub fn mark(&self) -> Result<PathBuf> {
        std::path::absolute(self.workspace.lock_file()).context(|| self.cannot_write())
    }

    /// Completes the first raster, so that it can be read where it is, and returns its path.
    pub fn seal(&self) -> Result<PathBuf> {
        let (path, _) = self.begun().files[0].finish(&[])?.pop().expect("the raster comes last");
        std::path::absolute(path).context(|| self.cannot_write())
    }

    /// Moves the files to their destination.
    pub fn publish(&self, finished: &Finished, manifest: &Manifest) -> Result<()> {
        self.destination.publish(&finished.0, manifest)?;
        self.begun.get().inspect(|begun| lock(&begun.ledger).journalled[0] = 0);
        Ok(())
    }

    /// Removes the hidden folder, unless a later run can continue from it. This is not left to `Drop`,
    /// since workers that are still stopping may keep the value alive.
    pub fn tidy(&self) {
        let worth_keeping = match self.begun.get() {
            Some(begun) => {
                lock(&begun.ledger).journalled[0] == begun.blocks.shape().cols * begun.files.len()
            }
            None => self.workspace.folder.join(JOURNAL).exists(),
        };
        if !worth_keeping {
            self.workspace.remove();
        }
    }
}

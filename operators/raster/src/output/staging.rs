use std::fs::File;
use std::sync::{Mutex, OnceLock};

use super::files::StagedFile;
use super::header::with_suffix;
use super::journal::{Entry, Journal, checksum};
use super::lease::Lease;
use super::workspace::Workspace;
use super::{Destination, Format, Manifest, Rasters};
use crate::prelude::*;

const JOURNAL: &str = "journal";
const ATTACHED: &str = "attached";
const OTHER: &str = "other";

/// Files that are complete and synced, each with its name in the destination.
pub struct CompletedFiles(Vec<(PathBuf, String)>);

/// The unfinished files of one step, in a hidden folder beside where they will go or, if that is
/// a store, on this host.
///
/// It holds a lock, so a second run on the same output is refused. However the step ends, call
/// [`tidy`](Self::tidy).
pub struct Staging {
    destination: Destination,
    workspace: Workspace,
    lease: Option<Lease>,
    begun: OnceLock<Begun>,
    attached: Mutex<Vec<(PathBuf, String)>>,
}

struct Begun {
    files: Vec<StagedFile>,
    units: Units,
    ledger: Mutex<Ledger>,
    journal: Option<Mutex<Journal>>,
}

/// The units that a later run either keeps whole or makes again.
enum Units {
    /// Rows of this many blocks, over all files.
    Rows(usize),
    /// Images, by the one that each file belongs to.
    Images(Vec<usize>),
}

impl Units {
    fn of(&self, &(file, id, ..): &Entry) -> usize {
        match self {
            Self::Rows(across) => id / across,
            Self::Images(images) => images[file],
        }
    }
}

struct Ledger {
    unjournalled: Vec<Entry>,
    /// The number of each unit's blocks that the journal lacks.
    lacking: Vec<usize>,
}

impl Staging {
    /// Takes the lock on `destination`.
    ///
    /// # Errors
    ///
    /// Fails if another run has the lock, or if the hidden folder cannot be made.
    pub fn claim(destination: &Destination) -> Result<Self> {
        let workspace = Workspace::claim(destination)?;
        let take =
            || Lease::take(destination.hidden_folder(), &workspace.folder, destination.path());
        let lease = destination.is_on_store().then(take).transpose().inspect_err(|_| {
            if !workspace.folder.join(JOURNAL).exists() {
                workspace.remove()
            }
        })?;
        Ok(Self {
            destination: destination.clone(),
            workspace,
            lease,
            begun: OnceLock::new(),
            attached: Mutex::default(),
        })
    }

    /// Starts the files, once, and returns the first row of pixels that is still wanted. With a
    /// `fingerprint` the blocks are journalled, and the rows of blocks that an earlier run with the
    /// same one finished are kept.
    ///
    /// # Errors
    ///
    /// Fails if the files or the journal cannot be written.
    pub fn begin(&self, rasters: &Arc<Rasters>, fingerprint: Option<&str>) -> Result<usize> {
        let Shape { rows, cols } = rasters.blocks().shape();
        let blocks_in_rows = vec![cols * rasters.layers.len(); rows];
        // The last row is always made again, so that there is a dataflow to run.
        let choose = |whole: &mut [bool]| {
            let first_wanted = whole.iter().position(|whole| !whole).unwrap_or(rows - 1);
            whole[first_wanted..].fill(false);
        };
        let images = std::slice::from_ref(rasters);
        let kept = self.start(images, Units::Rows(cols), blocks_in_rows, fingerprint, choose)?;
        Ok(kept.iter().filter(|&&kept| kept).count() * rasters.block.rows)
    }

    /// Starts the files of `images`, which are made one by one and may differ in their grids. Their
    /// layers are numbered through. Returns which of them an earlier run finished.
    ///
    /// # Errors
    ///
    /// Fails if the files or the journal cannot be written.
    pub fn begin_images(
        &self,
        images: &[Arc<Rasters>],
        fingerprint: Option<&str>,
    ) -> Result<Vec<bool>> {
        let units = (0..images.len()).flat_map(|at| vec![at; images[at].layers.len()]).collect();
        let blocks = images.iter().map(|image| image.blocks().ids().len() * image.layers.len());
        self.start(images, Units::Images(units), blocks.collect(), fingerprint, |_| {})
    }

    /// Starts the files and the journal. `lacking` has the number of blocks in each unit. Of the
    /// units that are whole, those that `choose` leaves set are kept.
    fn start(
        &self,
        images: &[Arc<Rasters>],
        units: Units,
        mut lacking: Vec<usize>,
        fingerprint: Option<&str>,
        choose: impl FnOnce(&mut [bool]),
    ) -> Result<Vec<bool>> {
        let path = self.workspace.folder.join(JOURNAL);
        let layers = images.iter().flat_map(|it| (0..it.layers.len()).map(move |at| (it, at)));
        let staged = |(number, (image, layer))| {
            let path = self.workspace.folder.join(format!("{number}.tif"));
            StagedFile::new(image, layer, path, &self.destination)
        };
        let files = Vec::from_iter(layers.enumerate().map(staged));
        let mut entries =
            fingerprint.map(|fingerprint| Journal::read(&path, fingerprint)).unwrap_or_default();
        entries.retain(|entry| files.get(entry.0).is_some_and(|file| file.holds(entry)));
        let mut found = vec![0; lacking.len()];
        entries.iter().for_each(|entry| found[units.of(entry)] += 1);
        let mut kept = Vec::from_iter(found.iter().zip(&lacking).map(|(found, all)| found == all));
        choose(&mut kept);
        entries.retain(|entry| kept[units.of(entry)]);
        entries.iter().for_each(|entry| lacking[units.of(entry)] -= 1);
        entries.sort_by_key(|(file, ..)| *file);

        let start = || {
            // The journal goes first, so that it never lists a block that is gone.
            let journal = Journal::start(&path, fingerprint.unwrap_or_default(), &entries)
                .context(|| self.cannot_write())?;
            let before = |number: usize| entries.partition_point(|(file, ..)| *file < number);
            for (number, file) in files.iter().enumerate() {
                file.start(&entries[before(number)..before(number + 1)])?;
            }
            Ok(fingerprint.map(|_| Mutex::new(journal)))
        };
        let journal = start().inspect_err(|_| {
            if entries.is_empty() {
                self.workspace.remove()
            }
        })?;
        let ledger = Mutex::new(Ledger { unjournalled: Vec::new(), lacking });
        self.begun.get_or_init(|| Begun { files, units, ledger, journal });
        Ok(kept)
    }

    fn begun(&self) -> &Begun {
        self.begun.get().expect("the files were begun")
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.destination.path().display())
    }

    pub(super) fn append(&self, layer: usize, block: Rect, bytes: &[u8]) -> Result<()> {
        let Begun { files, ledger, .. } = self.begun();
        let id = files[layer].blocks.tile_at(block.top, block.left);
        let entry = (layer, id, checksum(bytes), files[layer].append(id, bytes)?);
        lock(ledger).unjournalled.push(entry);
        Ok(())
    }

    /// Syncs the blocks stored since the last call, and then journals them. Workers go on meanwhile.
    ///
    /// # Errors
    ///
    /// Fails if a file or the journal cannot be written.
    pub fn checkpoint(&self) -> Result<()> {
        let Some(Begun { files, units, ledger, journal }) = self.begun.get() else { return Ok(()) };
        let entries = std::mem::take(&mut lock(ledger).unjournalled);
        let Some(journal) = journal.as_ref().filter(|_| !entries.is_empty()) else { return Ok(()) };
        let layers = BTreeSet::from_iter(entries.iter().map(|(layer, ..)| *layer));
        layers.into_iter().try_for_each(|layer| files[layer].sync())?;
        lock(journal).record(&entries).context(|| self.cannot_write())?;
        let mut ledger = lock(ledger);
        entries.iter().for_each(|entry| ledger.lacking[units.of(entry)] -= 1);
        Ok(())
    }

    /// Returns the path for a file that is never published, and lasts as long as the journal.
    pub fn private_file(&self, name: &str) -> PathBuf {
        self.workspace.folder.join(name)
    }

    /// Returns the path at which to make a file that is not written in blocks. It has the
    /// destination's own name, in an empty folder.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be made.
    pub fn other_file(&self) -> Result<PathBuf> {
        let folder = self.workspace.folder.join(OTHER);
        drop(std::fs::remove_dir_all(&folder));
        std::fs::create_dir(&folder).context(|| self.cannot_write())?;
        Ok(folder.join(self.file_name()))
    }

    /// Returns the path at which to make a file that is to be `name` in the destination's folder.
    ///
    /// # Errors
    ///
    /// Fails if its folder cannot be made.
    pub fn attach(&self, name: &str) -> Result<PathBuf> {
        let path = self.place_for(name)?;
        lock(&self.attached).push((path.clone(), name.to_owned()));
        Ok(path)
    }

    /// Attaches a copy of the raster `from`. A GeoTIFF must be copied from one.
    ///
    /// # Errors
    ///
    /// Fails if `from` cannot be read, or the copy cannot be written.
    pub fn attach_raster(&self, format: Format, name: &str, from: &Path) -> Result<()> {
        let cannot_copy = || format!("cannot copy {}", from.display());
        match format.for_file(name) {
            Format::GeoTiff => vsi::copy_to_disk(from, &self.attach(name)?).context(cannot_copy)?,
            other => {
                let files =
                    other.convert(from, &self.place_for(name)?, name).context(cannot_copy)?;
                lock(&self.attached).extend(files);
            }
        }
        Ok(())
    }

    fn place_for(&self, name: &str) -> Result<PathBuf> {
        let path = self.workspace.folder.join(ATTACHED).join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).context(|| self.cannot_write())?;
        Ok(path)
    }

    fn file_name(&self) -> String {
        self.destination.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Completes the files, and copies them if their format or `creation_options` need it. Nothing
    /// is published yet.
    ///
    /// # Errors
    ///
    /// Fails if a block is missing, or a file cannot be written.
    pub fn finish(
        &self,
        format: Format,
        creation_options: &[(String, String)],
    ) -> Result<CompletedFiles> {
        let attached = lock(&self.attached);
        let mut files = Vec::new();
        for file in self.begun.get().iter().flat_map(|begun| &begun.files) {
            files.extend(file.finish(format, creation_options)?);
        }
        if self.begun.get().is_none() && attached.is_empty() {
            let name = self.file_name();
            files.push((self.workspace.folder.join(OTHER).join(&name), name));
        }
        files.extend_from_slice(&attached);
        for (path, _) in &files {
            File::open(path).and_then(|file| file.sync_all()).context(|| self.cannot_write())?;
        }
        Ok(CompletedFiles(files))
    }

    /// Returns a file that exists while the lock is held, by which other processes can tell if they
    /// see this folder.
    ///
    /// # Errors
    ///
    /// Fails if the working directory cannot be found.
    pub fn mark(&self) -> Result<PathBuf> {
        std::path::absolute(self.workspace.lock_file()).context(|| self.cannot_write())
    }

    /// Completes the raster of `layer`, so that it can be read where it is, and returns its path.
    ///
    /// # Errors
    ///
    /// Fails if a block is missing, or the file cannot be written.
    pub fn seal(&self, layer: usize) -> Result<PathBuf> {
        std::path::absolute(self.begun().files[layer].seal()?).context(|| self.cannot_write())
    }

    /// Completes the raster of `layer`, and returns a path that other hosts can read: that of a
    /// copy, if the destination is on an object store.
    ///
    /// # Errors
    ///
    /// Fails if a block is missing, or the file cannot be written or uploaded.
    pub fn share(&self, layer: usize) -> Result<PathBuf> {
        let sealed = self.seal(layer)?;
        let Some(lease) = &self.lease else { return Ok(sealed) };
        let copy = lease.shared(&format!("{layer}.tif"));
        let [sidecar, its_copy] = [&sealed, &copy].map(|path| with_suffix(path, ".aux.xml"));
        match sidecar.exists() {
            true => vsi::store::upload(&sidecar, &its_copy)?,
            false => vsi::store::remove(&its_copy)?,
        }
        vsi::store::upload(&sealed, &copy).map(|()| copy)
    }

    /// Moves the files of all of a step's `outputs` to their destinations.
    ///
    /// # Errors
    ///
    /// Fails if a lock was lost, or a file cannot be moved.
    pub fn publish(outputs: &[(&Self, CompletedFiles)], manifest: &Manifest) -> Result<()> {
        for (staging, CompletedFiles(files)) in outputs {
            staging.lease.as_ref().map_or(Ok(()), Lease::check)?;
            staging.destination.announce(&staging.workspace.folder, files, manifest)?;
        }
        for (staging, CompletedFiles(files)) in outputs {
            staging.destination.publish(&staging.workspace.folder, files)?;
        }
        outputs.iter().try_for_each(|(staging, _)| staging.destination.conclude())?;
        outputs.iter().for_each(|(staging, _)| staging.forget_progress());
        Ok(())
    }

    /// Lets [`tidy`](Self::tidy) remove what was stored. Call it once no more blocks will come.
    pub fn forget_progress(&self) {
        self.begun.get().inspect(|begun| lock(&begun.ledger).lacking.clear());
    }

    /// Gives up the lock on a store, and removes what was shared there.
    pub fn leave_store(&self) {
        self.lease.as_ref().inspect(|lease| lease.release());
    }

    /// Removes the hidden folder, unless a later run can continue from it. This is not left to `Drop`,
    /// since workers that are still stopping may keep the value alive.
    pub fn tidy(&self) {
        self.leave_store();
        let worth_keeping = match self.begun.get() {
            Some(begun) => lock(&begun.ledger).lacking.contains(&0),
            None => self.workspace.folder.join(JOURNAL).exists(),
        };
        if !worth_keeping {
            self.workspace.remove();
        }
    }
}

//! Changes the index in a folder in one step, or not at all.
//!
//! New segments are written beside the old ones, and one Tantivy commit swaps them. Until then
//! readers see the old index, and so does everyone after a failure or a kill.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tantivy::directory::error::LockError;
use tantivy::index::SegmentMeta;
use tantivy::indexer::NoMergePolicy;
use tantivy::{IndexWriter, TantivyError};

use crate::checked::Checksums;
use crate::commit::{Commit, META};
use crate::schema::Fields;
use crate::{Index, IndexInfo};

/// The least that Tantivy accepts. Its writer only holds the lock and commits.
const WRITER_MEMORY: usize = 15_000_000;
const JOURNAL: &str = "expansions.resume";
/// What a folder holds beside that before its first segment is written.
const FIRST_FILES: [&str; 3] = [
    ".managed.json",
    ".tantivy-writer.lock",
    ".tantivy-meta.lock",
];

/// An index folder that no other process may change meanwhile.
pub struct IndexFolder {
    pub(super) path: PathBuf,
    writer: IndexWriter,
    /// After the writer, so that it runs when that has let go.
    leftovers: Leftovers,
}

/// What to remove if nothing is committed.
struct Leftovers {
    files: Vec<PathBuf>,
    folder: Option<PathBuf>,
}

impl IndexFolder {
    /// Locks the index at `path`, or starts one if nothing or an empty folder is there. A folder
    /// that holds anything else is refused.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        let (name, fields, existed) = (path.display(), Fields::new(), path.exists());
        let is_new = !existed || is_unused(path);
        let index = if is_new {
            fs::create_dir_all(path)
                .map_err(TantivyError::from)
                .and_then(|()| tantivy::Index::create_in_dir(path, fields.schema))
                .with_context(|| format!("cannot create an index in {name}"))?
        } else {
            fields.open_index(path).with_context(|| {
                format!("will not overwrite {name}; choose a new or empty folder")
            })?
        };
        let writer = match index.writer_with_num_threads(1, WRITER_MEMORY) {
            Err(TantivyError::LockFailure(LockError::LockBusy, _)) => {
                bail!("another process is writing to {name}; wait for it to finish")
            }
            Err(TantivyError::LockFailure(LockError::IoError(error), _)) => {
                bail!("cannot write to {name}: {error}")
            }
            writer => writer?,
        };
        // A search reads each term once however many segments hold it, so merging would not pay.
        writer.set_merge_policy(Box::new(NoMergePolicy));
        // By name, since the user may put files of their own here during a long build.
        let files = [META].iter().chain(&FIRST_FILES).filter(|_| is_new);
        let folder = Self {
            path: path.to_owned(),
            writer,
            leftovers: Leftovers {
                files: files.map(|file| path.join(file)).collect(),
                folder: (!existed).then(|| path.to_owned()),
            },
        };
        // A killed build's segments may be what fills the disk.
        folder.remove_unused_segments();
        Ok(folder)
    }

    /// Locks the index at `path`, which must be there.
    pub fn open(path: &Path) -> Result<Self> {
        (Fields::new().open_index(path))
            .with_context(|| format!("cannot open the index {}", path.display()))?;
        Self::open_or_create(path)
    }

    /// The index as it stands, unless no build has finished here.
    pub fn current(&self) -> Result<Option<Index>> {
        let is_built = self.tantivy().load_metas()?.payload.is_some();
        is_built.then(|| Index::open(&self.path)).transpose()
    }

    /// The place for a [`Journal`](crate::Journal) of this index's builds.
    pub fn journal_path(&self) -> PathBuf {
        self.path.join(JOURNAL)
    }

    pub(super) fn tantivy(&self) -> &tantivy::Index {
        self.writer.index()
    }

    /// Makes `segments` the whole index.
    pub(super) fn replace(&mut self, segments: Vec<SegmentMeta>, info: IndexInfo) -> Result<()> {
        let checksums = Checksums::of(&self.path, &segments)?;
        let payload = Commit { info, checksums }.to_payload(&segments)?;
        self.writer.delete_all_documents()?;
        for segment in segments {
            self.writer.add_segment(segment)?;
        }
        self.commit(&payload)
    }

    pub(super) fn commit(&mut self, payload: &str) -> Result<()> {
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(payload);
        commit
            .commit()
            .with_context(|| format!("cannot write to {}", self.path.display()))?;
        self.leftovers.files.clear();
        self.leftovers.folder = None;
        Ok(())
    }

    /// Whatever resists is removed by the next build.
    pub(super) fn remove_unused_segments(&self) {
        let _ = self.writer.garbage_collect_files().wait();
    }
}

/// Whether a folder is empty, or holds only what a build leaves that ends before its `meta.json`.
fn is_unused(path: &Path) -> bool {
    let is_ours = |name: &str| {
        // Tantivy's temporary files.
        FIRST_FILES.contains(&name)
            || name == JOURNAL
            || (name.starts_with(".tmp") && name.len() == 10)
    };
    fs::read_dir(path).is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| is_ours(&entry.file_name().to_string_lossy())))
    })
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for file in &self.files {
            let _ = fs::remove_file(file);
        }
        if let Some(folder) = &self.folder {
            let _ = fs::remove_dir(folder);
        }
    }
}

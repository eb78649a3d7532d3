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
use tantivy::{Index, IndexWriter, TantivyError};

use crate::IndexInfo;
use crate::schema::Fields;

/// The least that Tantivy accepts. Its writer only holds the lock and commits.
const WRITER_MEMORY: usize = 15_000_000;

/// What was at the path before.
enum Before {
    Nothing,
    EmptyFolder,
    Index,
}

/// An index folder that no other process may change meanwhile.
pub struct LockedFolder {
    path: PathBuf,
    before: Before,
    writer: IndexWriter,
}

impl LockedFolder {
    /// Locks the index at `path`, or starts one if nothing or an empty folder is there.
    pub fn open_or_create(path: &Path, fields: &Fields) -> Result<Self> {
        let name = path.display();
        let before = match fs::read_dir(path).map(|mut entries| entries.next()) {
            Ok(None) => Before::EmptyFolder,
            _ if path.exists() => Before::Index,
            _ => Before::Nothing,
        };
        let index = if let Before::Index = before {
            fields.open_index(path).with_context(|| {
                format!("will not overwrite {name}; choose a new or empty folder")
            })?
        } else {
            fs::create_dir_all(path)
                .map_err(TantivyError::from)
                .and_then(|()| Index::create_in_dir(path, fields.schema.clone()))
                .with_context(|| format!("cannot create an index in {name}"))?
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
        Ok(Self {
            path: path.to_owned(),
            before,
            writer,
        })
    }

    pub fn index(&self) -> &Index {
        self.writer.index()
    }

    /// Makes `segments` the whole index.
    pub fn replace(self, segments: Vec<SegmentMeta>, info: &IndexInfo) -> Result<()> {
        self.writer.delete_all_documents()?;
        for segment in segments {
            self.writer.add_segment(segment)?;
        }
        self.commit(info)
    }

    pub fn commit(mut self, info: &IndexInfo) -> Result<()> {
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(info)?);
        commit
            .commit()
            .with_context(|| format!("cannot write to {}", self.path.display()))?;
        self.writer.garbage_collect_files().wait()?;
        Ok(self.writer.wait_merging_threads()?)
    }

    /// Removes what a failed build wrote. Whatever resists is removed by the next build.
    pub fn abandon(self) {
        let _ = self.writer.garbage_collect_files().wait();
        drop(self.writer);
        if let Before::Index = self.before {
            return;
        }
        // By name, since the user may have put files of their own here during a long build.
        for file in [
            "meta.json",
            ".managed.json",
            ".tantivy-writer.lock",
            ".tantivy-meta.lock",
        ] {
            let _ = fs::remove_file(self.path.join(file));
        }
        if let Before::Nothing = self.before {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

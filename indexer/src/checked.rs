//! Reads an index's files so that damage is an error. Tantivy trusts its files, and panics or
//! misreads; its own checksums cover whole files, which a search has no time to read.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tantivy::HasLen;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    Directory, FileHandle, MmapDirectory, OwnedBytes, WatchCallback, WatchHandle, WritePtr,
};
use tantivy::index::SegmentComponent::{FastFields, FieldNorms, Positions, Postings, Store, Terms};
use tantivy::index::SegmentMeta;

/// The bytes that share a checksum.
const BLOCK: usize = 1 << 18;

/// Each file's length, and the checksum of each of its blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checksums(BTreeMap<PathBuf, (usize, Vec<u32>)>);

impl Checksums {
    /// Reads the files of `segments`.
    pub fn of(folder: &Path, segments: &[SegmentMeta]) -> Result<Self> {
        let directory = MmapDirectory::open(folder)?;
        let paths = segments.iter().flat_map(|segment| {
            [Terms, Postings, Positions, FieldNorms, FastFields, Store]
                .map(|part| segment.relative_path(part))
        });
        let files = paths.map(|path| {
            let bytes = directory.open_read(&path)?.read_bytes()?;
            let blocks = bytes.par_chunks(BLOCK).map(crc32fast::hash);
            Ok((path, (bytes.len(), blocks.collect())))
        });
        files.collect::<Result<_>>().map(Self)
    }
}

/// A folder whose files are checked block by block, when a block is first read.
#[derive(Clone, Debug)]
pub struct CheckedDirectory {
    files: BTreeMap<PathBuf, Arc<CheckedFile>>,
    /// The `meta.json` that lists them. The one in the folder may be replaced at any time.
    meta: Vec<u8>,
}

#[derive(Debug)]
struct CheckedFile {
    path: PathBuf,
    bytes: OwnedBytes,
    /// Each block's checksum, and whether it has been found right.
    blocks: Vec<(u32, AtomicBool)>,
}

fn damaged(path: &Path) -> io::Error {
    let name = path.display();
    io::Error::other(format!(
        "the index's file {name} is damaged; build it again"
    ))
}

impl CheckedDirectory {
    pub fn open(folder: &Path, meta: Vec<u8>, checksums: Checksums) -> Result<Self> {
        let directory = MmapDirectory::open(folder)?;
        let files = checksums.0.into_iter().map(|(path, (length, blocks))| {
            let bytes = match directory.open_read(&path) {
                Ok(file) if file.len() == length => file.read_bytes()?,
                Err(error @ OpenReadError::IoError { .. }) => return Err(error.into()),
                _ => return Err(damaged(&path).into()),
            };
            let file = CheckedFile {
                path: path.clone(),
                bytes,
                blocks: blocks.into_iter().map(|sum| (sum, false.into())).collect(),
            };
            Ok((path, Arc::new(file)))
        });
        Ok(Self {
            files: files.collect::<Result<_>>()?,
            meta,
        })
    }

    /// Checks every block.
    pub fn check(&self) -> io::Result<()> {
        (self.files.par_iter()).try_for_each(|(_, file)| file.read_bytes(0..file.len()).map(drop))
    }
}

impl HasLen for CheckedFile {
    fn len(&self) -> usize {
        self.bytes.len()
    }
}

impl FileHandle for CheckedFile {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        for block in range.start / BLOCK..range.end.div_ceil(BLOCK) {
            let (checksum, is_checked) = &self.blocks[block];
            if !is_checked.load(Ordering::Relaxed) {
                let bytes = &self.bytes[block * BLOCK..self.len().min((block + 1) * BLOCK)];
                if crc32fast::hash(bytes) != *checksum {
                    return Err(damaged(&self.path));
                }
                is_checked.store(true, Ordering::Relaxed);
            }
        }
        Ok(self.bytes.slice(range))
    }
}

impl Directory for CheckedDirectory {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        match self.files.get(path) {
            Some(file) => Ok(file.clone()),
            None => Err(OpenReadError::FileDoesNotExist(path.to_owned())),
        }
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.files.contains_key(path))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        match path == Path::new(crate::commit::META) {
            true => Ok(self.meta.clone()),
            false => Err(OpenReadError::FileDoesNotExist(path.to_owned())),
        }
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError {
            io_error: Arc::new(io::ErrorKind::ReadOnlyFilesystem.into()),
            filepath: path.to_owned(),
        })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        let error = io::ErrorKind::ReadOnlyFilesystem.into();
        Err(OpenWriteError::wrap_io_error(error, path.to_owned()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }
}

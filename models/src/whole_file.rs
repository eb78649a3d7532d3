//! Files that readers see either whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::download::sha256;

/// Lets `write` fill a hidden file beside `path`, and then puts that in its place.
///
/// After an error, whatever was at `path` is still there.
pub fn write_whole<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let create = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let prefix = format!(".kpindex-partial-{:.8}-", sha256(name));
        remove_abandoned(folder, &prefix);
        // Not `NamedTempFile::new`, whose files only their owner may read.
        let partial = tempfile::Builder::new()
            .prefix(&prefix)
            .make_in(folder, |path| File::create_new(path))?;
        // Where there are no locks, nothing is taken for abandoned either.
        let _ = partial.as_file().try_lock();
        // A private file stays private.
        if let Ok(old) = fs::metadata(path) {
            partial.as_file().set_permissions(old.permissions())?;
        }
        io::Result::Ok(partial)
    };
    let partial = create().with_context(cannot_write)?;
    let file = partial.as_file();
    let value = write(&mut NamedFile { file, path })?;
    file.sync_all().with_context(cannot_write)?;
    partial.persist(path).with_context(cannot_write)?;
    Ok(value)
}

/// Removes what killed writers left. A living one locks its file before it writes to it.
fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder.join("."))
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && entry
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Says in its errors which file it is, since a command may write to several disks.
struct NamedFile<'a> {
    file: &'a File,
    path: &'a Path,
}

impl Write for NamedFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| {
            let message = format!("cannot write {}: {error}", self.path.display());
            io::Error::new(error.kind(), message)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

//! Files that readers see either whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Lets `write` fill a hidden file beside `path`, and then puts that in its place.
///
/// After an error, whatever was at `path` is still there.
pub fn write_whole<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let create = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        // Not `NamedTempFile::new`, whose files only their owner may read.
        let partial = tempfile::Builder::new()
            .prefix(".kpindex-partial-")
            .make_in(folder, |path| File::create_new(path))?;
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

//! The file of the records that `--skip-invalid` passed over.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use kpindex_indexer::{InvalidRecord, Shard};
use serde_json::{Map, Value};

use crate::output::{counted, ensure_not_input, note, resolve, write_json_line};

/// Shared with the thread that reads the corpus.
#[derive(Clone)]
pub struct InvalidLog {
    path: PathBuf,
    written: Arc<Mutex<Written>>,
}

#[derive(Default)]
struct Written {
    /// Created for the first record, and unbuffered, so that a long run can be watched.
    file: Option<File>,
    count: u64,
    first: Option<String>,
}

impl InvalidLog {
    /// `output` is the index or the file that the command writes.
    pub fn new(
        named: Option<&Path>,
        output: Option<&Path>,
        shard: Option<Shard>,
        inputs: &[impl AsRef<Path>],
    ) -> Result<Self> {
        let path = named.map_or_else(|| default_path(output, shard), Path::to_owned);
        ensure_not_input(&path, inputs)?;
        ensure!(
            output.is_none_or(|output| !resolve(&path).starts_with(resolve(output))),
            "{} is the output, or in it; name another --invalid-file",
            path.display()
        );
        // Checked now, and not at the first invalid record, which may be hours away.
        ensure!(
            named.is_none() || !path.is_dir() && resolve(&path).parent().is_some_and(Path::is_dir),
            "cannot write {}: it is a folder, or its folder does not exist",
            path.display()
        );
        Ok(Self {
            path,
            written: Arc::default(),
        })
    }

    fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, record: &InvalidRecord) -> Result<()> {
        let mut written = self.written();
        written.count += 1;
        written.first.get_or_insert_with(|| record.to_string());
        let mut write = || {
            let mut line = Vec::new();
            write_json_line(&mut line, record)?;
            let file = match written.file.take() {
                Some(file) => file,
                None => {
                    // The folders above a new index may not be there yet.
                    resolve(&self.path)
                        .parent()
                        .map(fs::create_dir_all)
                        .transpose()?;
                    File::create(&self.path)?
                }
            };
            anyhow::Ok(written.file.insert(file).write_all(&line)?)
        };
        write().with_context(|| {
            let path = self.path.display();
            format!("cannot write {path} (--invalid-file names another)")
        })
    }

    /// Tells the user, and returns the count for a JSON summary.
    pub fn finish(self) -> Result<Map<String, Value>> {
        let (written, path) = (self.written(), self.path.display());
        let mut summary = Map::from_iter([("invalid".into(), written.count.into())]);
        if let Some(first) = &written.first {
            let records = counted(written.count, "invalid record");
            note(format_args!(
                "warning: skipped {records}, listed in {path}; the first is {first}"
            ));
            summary.insert("invalid_file".into(), path.to_string().into());
        } else if self.path.is_file() {
            // An earlier run's list would pass for this one's.
            File::create(&self.path).with_context(|| format!("cannot empty {path}"))?;
        }
        Ok(summary)
    }
}

/// Beside the output, or else in the working folder, where shards must not share one.
fn default_path(output: Option<&Path>, shard: Option<Shard>) -> PathBuf {
    let is_stored = |path: &&Path| {
        !path.starts_with("/dev/stdout") && (!path.exists() || path.is_file() || path.is_dir())
    };
    let mut path = match (output.filter(is_stored), shard.map(Shard::place)) {
        (Some(output), _) => match output.file_name() {
            Some(name) => output.with_file_name(name),
            None => resolve(output),
        },
        (None, Some((index, count))) => format!("kpindex-{index}-of-{count}").into(),
        (None, None) => "kpindex".into(),
    };
    path.as_mut_os_string().push(InvalidRecord::FILE_ENDING);
    path
}

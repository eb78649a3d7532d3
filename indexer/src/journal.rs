//! Keeps what the model has said of each document, so that an interrupted run need not ask again.
//!
//! A record is found by the title and text that it is of, so changed input cannot be given a stale
//! one. The file begins with the model's fingerprint, and starts afresh under another.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crc32fast::hash as checksum;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use crate::Document;

const MAGIC: &str = "kpindex journal ";
/// What a kill can lose. A run that fails sooner leaves no file behind.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// What a power cut can lose.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);
/// Far above a real record; a longer one is damage.
const MAX_RECORD_BYTES: u32 = 1 << 24;

type Documents = Box<dyn Iterator<Item = Result<Document>> + Send>;
type Key = [u8; 16];

/// A file of expansions that one process at a time adds to.
pub struct Journal {
    path: PathBuf,
    state: Arc<Mutex<State>>,
}

struct State {
    file: File,
    /// Where the records of earlier runs are.
    earlier: FxHashMap<Key, u64>,
    /// Whether the file has any record.
    is_used: bool,
    unwritten: Vec<u8>,
    /// When the first of those came.
    waiting_since: Instant,
    synced: Instant,
    restored: u64,
}

impl Journal {
    /// Opens or creates the journal at `path`. `fingerprint` names the model and its settings.
    pub fn open(path: &Path, fingerprint: &str) -> Result<Self> {
        let name = path.display();
        let mut options = File::options();
        options.read(true).append(true).create(true);
        // It tells what the documents are about, and only this user's next run needs it.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = (options.open(path)).with_context(|| format!("cannot write {name}"))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another process is writing to {name}; wait for it to finish");
        }
        let version = env!("CARGO_PKG_VERSION");
        let header = format!("{MAGIC}{version} {:x}\n", Sha256::digest(fingerprint));
        let earlier =
            recover(&mut file, &header).with_context(|| format!("cannot write {name}"))?;
        let state = State {
            file,
            is_used: !earlier.is_empty(),
            earlier,
            unwritten: Vec::new(),
            waiting_since: Instant::now(),
            synced: Instant::now(),
            restored: 0,
        };
        Ok(Self {
            path: path.to_owned(),
            state: Arc::new(Mutex::new(state)),
        })
    }

    /// Gives the unexpanded of `documents` what earlier runs found, passes all through `expand`,
    /// and records what that adds. `expand` must keep the order, and leave expanded ones alone.
    pub fn around(
        &self,
        documents: Documents,
        expand: impl FnOnce(Documents) -> Result<Documents>,
    ) -> Result<Documents> {
        let (to_record, keys) = crossbeam_channel::unbounded();
        let (before, after, path) = (self.state.clone(), self.state.clone(), self.path.clone());
        let restored = documents.map(move |document| {
            let mut document = document?;
            let mut key = (!document.expanded).then(|| key(&document));
            if key.map_or(Ok(false), |key| lock(&before).restore(key, &mut document))? {
                key = None;
            }
            // Fails only when the results are no longer wanted.
            let _ = to_record.send(key);
            Ok(document)
        });
        Ok(Box::new(expand(Box::new(restored))?.map(move |document| {
            let document = document?;
            if let Ok(Some(key)) = keys.try_recv() {
                (lock(&after).record(key, &document))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Ok(document)
        })))
    }

    /// Removes the file, once the result is safe. Returns how many documents it spared the model.
    pub fn finish(self) -> u64 {
        let mut state = lock(&self.state);
        state.is_used = false;
        state.restored
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if !lock(&self.state).is_used {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn restore(&mut self, key: Key, document: &mut Document) -> Result<bool> {
        let Some(&offset) = self.earlier.get(&key) else {
            return Ok(false);
        };
        self.file.seek(SeekFrom::Start(offset))?;
        let record = read_record(&mut self.file)?.context("the journal has changed")?;
        (document.present, document.absent, document.vector) =
            serde_json::from_slice(&record[size_of::<Key>()..])?;
        document.expanded = true;
        self.restored += 1;
        Ok(true)
    }

    fn record(&mut self, key: Key, document: &Document) -> io::Result<()> {
        let mut record = key.to_vec();
        let expansion = (&document.present, &document.absent, &document.vector);
        serde_json::to_writer(&mut record, &expansion)?;
        if self.unwritten.is_empty() && !self.is_used {
            self.waiting_since = Instant::now();
        }
        self.unwritten.extend((record.len() as u32).to_le_bytes());
        self.unwritten.extend(checksum(&record).to_le_bytes());
        self.unwritten.extend(record);
        if self.waiting_since.elapsed() >= WRITE_INTERVAL {
            (self.is_used, self.waiting_since) = (true, Instant::now());
            self.file.write_all(&std::mem::take(&mut self.unwritten))?;
        }
        if self.synced.elapsed() >= SYNC_INTERVAL {
            self.synced = Instant::now();
            self.file.sync_data()?;
        }
        Ok(())
    }
}

/// Finds the whole records under `header`, and cuts off the rest.
fn recover(file: &mut File, header: &str) -> Result<FxHashMap<Key, u64>> {
    let (mut reader, mut start) = (BufReader::new(&*file), Vec::new());
    (reader.by_ref().take(header.len() as u64)).read_to_end(&mut start)?;
    ensure!(
        start.iter().zip(MAGIC.bytes()).all(|(&a, b)| a == b),
        "another file is there; move it away"
    );
    let (mut records, mut end) = (FxHashMap::default(), header.len() as u64);
    if start != header.as_bytes() {
        file.set_len(0)?;
        file.write_all(header.as_bytes())?;
        return Ok(records);
    }
    while let Some(record) = read_record(&mut reader)?
        && let Some(&key) = record.first_chunk()
    {
        records.insert(key, end);
        end += 8 + record.len() as u64;
    }
    file.set_len(end)?;
    Ok(records)
}

/// `None` at the end, and for a record that is cut short or damaged.
fn read_record(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut read = |length: u32| {
        let mut bytes = Vec::with_capacity(length as usize);
        (input.by_ref().take(length.into()).read_to_end(&mut bytes)).map(|_| bytes)
    };
    let head = read(8)?;
    let &[length, expected] = head.as_chunks().0 else {
        return Ok(None);
    };
    let record = read(u32::from_le_bytes(length).min(MAX_RECORD_BYTES))?;
    Ok((checksum(&record).to_le_bytes() == expected).then_some(record))
}

fn key(document: &Document) -> Key {
    let digest = Sha256::new()
        .chain_update((document.title.len() as u64).to_le_bytes())
        .chain_update(&document.title)
        .chain_update(&document.text)
        .finalize();
    std::array::from_fn(|byte| digest[byte])
}

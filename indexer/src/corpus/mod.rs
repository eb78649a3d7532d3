//! Streams documents from JSONL, TREC and BibTeX files and from folders of them.

mod bibtex;
mod trec;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

use crate::{Document, Lines};

const CORPUS_EXTENSIONS: &[&str] = &["jsonl", "ndjson", "json", "trec", "sgml", "bib", "gz"];

type Documents = Box<dyn Iterator<Item = Result<Document>> + Send>;

/// The documents of some files, in order. The iterator ends after its first error.
pub struct Corpus {
    files: Vec<PathBuf>,
    passed_over: Vec<PathBuf>,
    excluded: HashSet<String>,
    opened: usize,
    bytes_read: Arc<AtomicU64>,
    current: Documents,
}

impl Corpus {
    /// Lists the files behind `paths`: files, folders, or `-` for standard input.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut corpus = Self {
            files: Vec::new(),
            passed_over: Vec::new(),
            excluded: HashSet::new(),
            opened: 0,
            bytes_read: Arc::default(),
            current: Box::new(std::iter::empty()),
        };
        for path in paths.iter().map(AsRef::as_ref) {
            let name = path.display();
            if path.is_dir() {
                let before = corpus.files.len();
                corpus.add_folder(path)?;
                ensure!(
                    corpus.files.len() > before,
                    "{name} holds no corpus file (.{})",
                    CORPUS_EXTENSIONS.join(", .")
                );
            } else {
                // Checked now, so that a typing slip does not surface after hours of work.
                if path != Path::new("-") {
                    fs::metadata(path).with_context(|| format!("cannot open {name}"))?;
                }
                corpus.files.push(path.to_owned());
            }
        }
        Ok(corpus)
    }

    /// Leaves out the documents whose ids are in the file `list`, one a line, if there is one.
    pub fn excluding(mut self, list: Option<&Path>) -> Result<Self> {
        if let Some(list) = list {
            let ids = Lines::open(list)?.read_rest()?;
            self.excluded
                .extend(ids.lines().map(|id| id.trim().to_owned()));
        }
        Ok(self)
    }

    /// The files that are read.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The files in the given folders that are not read.
    pub fn passed_over(&self) -> &[PathBuf] {
        &self.passed_over
    }

    /// A gauge of the share of the files' bytes that has been read, unless one is a pipe.
    pub fn share_read(&self) -> Option<impl Fn() -> f64 + Send + Sync + use<>> {
        let size = |path| {
            fs::metadata(path)
                .ok()
                .filter(|file| file.is_file())
                .map(|file| file.len())
        };
        let total = self.files.iter().map(size).sum::<Option<u64>>()?.max(1);
        let bytes_read = Arc::clone(&self.bytes_read);
        Some(move || bytes_read.load(Ordering::Relaxed) as f64 / total as f64)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let mut entries: Vec<PathBuf> = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .with_context(|| format!("cannot list {}", folder.display()))?;
        entries.retain(|path| !file_name(path).starts_with('.'));
        entries.sort();
        // In a BEIR folder the queries look just like documents.
        let is_beir = entries
            .iter()
            .any(|path| file_name(path).starts_with("corpus.jsonl"));
        for path in entries {
            let name = file_name(&path);
            let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
            if path.is_dir() {
                self.add_folder(&path)?;
            } else if CORPUS_EXTENSIONS.contains(&extension)
                && !(is_beir && name.starts_with("queries."))
            {
                self.files.push(path);
            } else {
                self.passed_over.push(path);
            }
        }
        Ok(())
    }

    fn next_document(&mut self) -> Result<Option<Document>> {
        loop {
            match self.current.next().transpose()? {
                Some(document) if self.excluded.contains(&document.id) => {}
                Some(document) => return Ok(Some(document)),
                None if self.opened == self.files.len() => return Ok(None),
                None => {
                    self.current =
                        read_file(&self.files[self.opened], Arc::clone(&self.bytes_read))?;
                    self.opened += 1;
                }
            }
        }
    }
}

impl Iterator for Corpus {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_document();
        if !matches!(next, Ok(Some(_))) {
            self.opened = self.files.len();
            self.current = Box::new(std::iter::empty());
        }
        next.transpose()
    }
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

/// Picks the reader by the first line, since pipes and TREC files have no telling name.
fn read_file(path: &Path, bytes_read: Arc<AtomicU64>) -> Result<Documents> {
    let mut lines = Lines::open_counting(path, bytes_read)?;
    let first = lines.peek()?.and_then(|line| line.chars().next());
    let is_bibtex = file_name(path).trim_end_matches(".gz").ends_with(".bib");
    if is_bibtex || matches!(first, Some('@' | '%')) {
        return Ok(Box::new(bibtex::read(&mut lines)?.into_iter().map(Ok)));
    }
    let read_next = if first == Some('<') {
        trec::read_next
    } else {
        read_json_line
    };
    Ok(Box::new(std::iter::from_fn(move || {
        read_next(&mut lines).transpose()
    })))
}

fn read_json_line(lines: &mut Lines) -> Result<Option<Document>> {
    if !lines.advance()? {
        return Ok(None);
    }
    let document = Document::from_json(lines.current()).map_err(|error| lines.error(error))?;
    Ok(Some(document))
}

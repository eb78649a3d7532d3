//! Streams documents from files of every format, and from folders of them.
//!
//! A format's reader yields records as its file names their fields; `names` makes documents of them.

mod bibtex;
mod blocks;
mod cells;
mod format;
pub(crate) mod input;
pub(crate) mod json;
mod json_values;
pub(crate) mod limits;
mod listing;
mod markup;
pub(crate) mod names;
mod parquet;
mod reader;
mod shard;
mod table;
mod text;
mod trec;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, fs};

use anyhow::{Result, bail};
use serde::Serialize;

use self::format::FileName;
pub use self::format::Format;
use self::input::Input;
use self::listing::Listing;
pub use self::names::FieldNames;
use self::names::Found;
use self::reader::{Reader, Record};
pub use self::shard::Shard;
use crate::{Document, Lines};

/// How a corpus is read. By default all of it is, as its files' names and contents suggest.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format of every file.
    pub format: Option<Format>,
    /// The fields that hold the id, the title and the text.
    pub names: FieldNames,
    /// The names of the columns of tables that have no header.
    pub columns: Vec<String>,
    /// The only part to read.
    pub shard: Option<Shard>,
}

/// A record that is no document.
#[derive(Clone, Debug, Serialize)]
pub struct InvalidRecord {
    /// Its file, as the user named it.
    pub file: String,
    /// Its line, or its row in a Parquet file, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: String,
    /// Its text; only the start, if it is over the limit.
    pub record: String,
}

impl InvalidRecord {
    /// In a folder, a file whose name ends so is a list of these, and no part of the corpus.
    pub const FILE_ENDING: &str = ".invalid.jsonl";
}

impl fmt::Display for InvalidRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}: {}", self.file, self.line, self.cause)
    }
}

type InvalidHandler = Box<dyn FnMut(&InvalidRecord) -> Result<()> + Send>;

type IdFilter = Box<dyn Fn(&str) -> bool + Send>;

struct OpenFile {
    name: String,
    short_name: String,
    reader: Box<dyn Reader>,
    records: u64,
    /// Whether the format itself says which field is the text.
    has_fixed_names: bool,
}

/// The documents of some files, in order. The iterator ends after its first error.
pub struct Corpus {
    listing: Listing,
    options: ReadOptions,
    id_filters: Vec<IdFilter>,
    on_invalid: Option<InvalidHandler>,
    bytes_read: Arc<AtomicU64>,
    opened: usize,
    current: Option<OpenFile>,
    has_ended: bool,
    found: Found,
    first_invalid: Option<String>,
    /// The size and name of the largest string that a document without a text field has.
    largest_unread: (usize, String),
    unread_text: Arc<OnceLock<String>>,
}

impl Corpus {
    /// Lists the files behind `paths`: files, folders, or `-` for standard input.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::open_with(paths, ReadOptions::default())
    }

    /// As [`open`](Self::open), for files that need telling how to be read.
    pub fn open_with(paths: &[impl AsRef<Path>], options: ReadOptions) -> Result<Self> {
        Ok(Self {
            listing: Listing::new(paths, options.format)?,
            options,
            id_filters: Vec::new(),
            on_invalid: None,
            bytes_read: Arc::default(),
            opened: 0,
            current: None,
            has_ended: false,
            found: Found::default(),
            first_invalid: None,
            largest_unread: Default::default(),
            unread_text: Arc::default(),
        })
    }

    /// Leaves out the documents whose ids are in the file `list`, one a line, if there is one.
    pub fn excluding(self, list: Option<&Path>) -> Result<Self> {
        let Some(list) = list else { return Ok(self) };
        let ids = Lines::open(list)?.read_rest()?;
        let excluded: HashSet<String> = ids.lines().map(|id| id.trim().to_owned()).collect();
        Ok(self.keeping(move |id| !excluded.contains(id)))
    }

    /// Leaves out the documents whose ids fail `keeps`.
    pub fn keeping(mut self, keeps: impl Fn(&str) -> bool + Send + 'static) -> Self {
        self.id_filters.push(Box::new(keeps));
        self
    }

    /// Hands each invalid record to `report` and goes on. It is still an error if a file cannot
    /// be read to its end, or if no record is valid.
    pub fn skipping_invalid(
        mut self,
        report: impl FnMut(&InvalidRecord) -> Result<()> + Send + 'static,
    ) -> Self {
        self.on_invalid = Some(Box::new(report));
        self
    }

    /// The files that are read.
    pub fn files(&self) -> &[PathBuf] {
        &self.listing.files
    }

    /// The files in the given folders that are not read.
    pub fn passed_over(&self) -> &[PathBuf] {
        &self.listing.passed_over
    }

    /// Once the corpus is read: if no record had a text field, another that seems to be one.
    pub fn unread_text(&self) -> Arc<OnceLock<String>> {
        Arc::clone(&self.unread_text)
    }

    /// A gauge of the share of the files' bytes that has been read, unless one is a pipe.
    pub fn share_read(&self) -> Option<impl Fn() -> f64 + Send + Sync + use<>> {
        let size = |path| {
            fs::metadata(path)
                .ok()
                .filter(|file| file.is_file())
                .map(|file| file.len())
        };
        let total = self.files().iter().map(size).sum::<Option<u64>>()?.max(1);
        let bytes_read = Arc::clone(&self.bytes_read);
        Some(move || (bytes_read.load(Ordering::Relaxed) as f64 / total as f64).min(1.0))
    }

    fn open_file(&self, path: &Path) -> Result<OpenFile> {
        let bytes_read = || Arc::clone(&self.bytes_read);
        let input = Input::open(path, bytes_read())?;
        let (name, short_name) = (input.name.clone(), self.listing.short_name(path));
        let (file_name, names) = (FileName::of(path), &self.options.names);
        let format = (self.options.format).unwrap_or_else(|| Format::of(&file_name, &input, names));
        let reader: Box<dyn Reader> = match format {
            Format::Json => {
                let is_jsonl = matches!(file_name.extension(), "jsonl" | "ndjson");
                Box::new(json::JsonReader::new(input, is_jsonl, names))
            }
            Format::Table => Box::new(table::TableReader::new(input, &self.options)?),
            Format::Parquet => Box::new(parquet::ParquetReader::new(input, path, bytes_read())?),
            Format::Trec => Box::new(trec::TrecReader::new(Lines::new(input))),
            Format::Bibtex => Box::new(bibtex::BibtexReader::new(Lines::new(input))),
            Format::Text | Format::Markdown => {
                let is_markdown =
                    [Some(format), file_name.format()].contains(&Some(Format::Markdown));
                Box::new(text::TextReader::new(
                    input,
                    short_name.clone(),
                    is_markdown,
                ))
            }
        };
        Ok(OpenFile {
            name,
            short_name,
            reader,
            records: 0,
            has_fixed_names: matches!(format, Format::Trec | Format::Bibtex),
        })
    }

    fn next_document(&mut self) -> Result<Option<Document>> {
        loop {
            let Some(mut file) = self.current.take() else {
                let Some(path) = self.files().get(self.opened) else {
                    return self.check_whole().map(|()| None);
                };
                self.current = Some(self.open_file(path)?);
                self.opened += 1;
                continue;
            };
            let Some(record) = file.reader.next_record()? else {
                continue;
            };
            file.records += 1;
            let document = match record.and_then(|record| self.make_document(record, &file)) {
                Ok(document) => Some(document),
                Err(cause) => self.reject(&file, &cause).map(|()| None)?,
            };
            self.current = Some(file);
            if let Some(document) = document
                && self.is_in_shard(&document.id)
                && self.id_filters.iter().all(|keeps| keeps(&document.id))
            {
                return Ok(Some(document));
            }
        }
    }

    fn make_document(&mut self, record: Record, file: &OpenFile) -> Result<Document> {
        let names = &self.options.names;
        let (mut document, found) = Document::from_record(record, names)?;
        names.require_content(&found, &document)?;
        if document.id.is_empty() {
            document.id = file.place();
        }
        self.found.add(found);
        if !self.found.has_text() && !file.has_fixed_names {
            for (name, value) in &document.fields {
                let size = value.as_str().map_or(0, str::len);
                if size > self.largest_unread.0.max(document.title.len()) {
                    self.largest_unread = (size, name.clone());
                }
            }
        }
        Ok(document)
    }

    fn is_in_shard(&self, id: &str) -> bool {
        self.options.shard.is_none_or(|shard| shard.holds(id))
    }

    fn reject(&mut self, file: &OpenFile, cause: &anyhow::Error) -> Result<()> {
        let invalid = InvalidRecord {
            file: file.name.clone(),
            line: file.reader.line(),
            cause: format!("{cause:#}"),
            record: file.reader.source(),
        };
        // It may have no id, and exactly one shard is to report it.
        let is_ours = self.is_in_shard(&file.place());
        let Some(report) = &mut self.on_invalid else {
            bail!(invalid);
        };
        self.first_invalid
            .get_or_insert_with(|| invalid.to_string());
        if is_ours { report(&invalid) } else { Ok(()) }
    }

    /// Catches the mistakes that no single record shows.
    fn check_whole(&self) -> Result<()> {
        if self.found == Found::default() {
            if let Some(first) = &self.first_invalid {
                bail!("no record is valid; the first is {first}");
            }
        } else if let Some(name) = self.options.names.never_found(self.found) {
            bail!("no record has the field `{name}`");
        } else if !self.found.has_text() && self.largest_unread.0 > 0 {
            self.unread_text
                .get_or_init(|| self.largest_unread.1.clone());
        }
        Ok(())
    }
}

impl OpenFile {
    /// The last record's file and number.
    fn place(&self) -> String {
        format!("{}:{}", self.short_name, self.records)
    }
}

impl Iterator for Corpus {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.next_document();
        self.has_ended = !matches!(next, Ok(Some(_)));
        next.transpose()
    }
}

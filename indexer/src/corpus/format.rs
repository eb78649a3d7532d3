//! The formats, and how a file's is told.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::input::Input;
use super::names::FieldNames;
use super::{parquet, table, trec};

/// A way in which a file holds documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON objects: one a line, in an array, or as Elasticsearch exports them.
    Json,
    /// CSV or TSV.
    Table,
    /// Apache Parquet.
    Parquet,
    /// TREC's `<DOC>` elements.
    Trec,
    /// BibTeX entries.
    Bibtex,
    /// One document of plain text.
    Text,
    /// One document of Markdown.
    Markdown,
}

/// The names of the formats, which are also the extensions of their files.
const NAMES: &[(&str, Format)] = &[
    ("jsonl", Format::Json),
    ("ndjson", Format::Json),
    ("json", Format::Json),
    ("csv", Format::Table),
    ("tsv", Format::Table),
    ("parquet", Format::Parquet),
    ("trec", Format::Trec),
    ("sgml", Format::Trec),
    ("bib", Format::Bibtex),
    ("bibtex", Format::Bibtex),
    ("txt", Format::Text),
    ("text", Format::Text),
    ("md", Format::Markdown),
    ("markdown", Format::Markdown),
];
const COMPRESSIONS: [&str; 3] = [".gz", ".zst", ".zstd"];

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        found
            .map(|&(_, format)| format)
            .context("expected jsonl, json, csv, tsv, parquet, trec, bibtex, text or markdown")
    }
}

/// A file's name in lower case.
pub struct FileName {
    /// Without an ending such as `.gz`.
    pub plain: String,
    pub is_compressed: bool,
}

impl FileName {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        let plain = COMPRESSIONS.iter().find_map(|end| name.strip_suffix(end));
        Self {
            is_compressed: plain.is_some(),
            plain: plain.unwrap_or(&name).to_owned(),
        }
    }

    pub fn extension(&self) -> &str {
        self.plain.rsplit_once('.').map_or("", |(_, end)| end)
    }

    pub fn format(&self) -> Option<Format> {
        self.extension().parse().ok()
    }
}

impl Format {
    pub(super) fn is_one_document(self) -> bool {
        matches!(self, Self::Text | Self::Markdown)
    }

    /// The content counts where the name says little: pipes and TREC files have no telling
    /// name, and anything may be saved as `.txt`.
    pub(super) fn of(name: &FileName, input: &Input, names: &FieldNames) -> Self {
        let line = input.first_line();
        match (name.format(), line.chars().next()) {
            (Some(Self::Text), _) if trec::opens(&line) => Self::Trec,
            (Some(Self::Text), _) if line.starts_with("{\"") => Self::Json,
            (Some(Self::Text), _) if table::is_header(&line, names) => Self::Table,
            (Some(format), _) if !matches!(format, Self::Json | Self::Trec) => format,
            _ if input.head.starts_with(parquet::MAGIC) => Self::Parquet,
            (_, Some('{' | '[')) => Self::Json,
            (_, Some('<')) => Self::Trec,
            (_, Some('@' | '%')) => Self::Bibtex,
            (format, _) => format.unwrap_or(Self::Table),
        }
    }
}

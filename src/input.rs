//! The options that say how a corpus is read, which several commands share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use clap::Args;
use kpindex_indexer::{Corpus, FieldNames, Format, ReadOptions, Shard};
use serde_json::{Map, Value};

use crate::invalid::InvalidLog;
use crate::output::{counted, note};

#[derive(Args)]
#[command(next_help_heading = "Input options")]
pub struct InputOptions {
    /// jsonl, json, csv, tsv, parquet, trec, bibtex, text or markdown [default: by name and content]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// The field that holds the id; a.b is a nested field [default: _id, id, docid and the like]
    #[arg(long, value_name = "NAME")]
    id_field: Option<String>,
    /// Make each id from the file's name and the record's number
    #[arg(long, conflicts_with = "id_field")]
    generate_ids: bool,
    /// The field that holds the title [default: title]
    #[arg(long, value_name = "NAME")]
    title_field: Option<String>,
    /// The fields that hold the text, joined in this order [default: text, contents, abstract or body]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    text_field: Vec<String>,
    /// The columns of a table that has no header, such as id,url,title,text
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    columns: Vec<String>,
    /// Go on after an invalid record, and write it to OUTPUT.invalid.jsonl, beside the output
    #[arg(long)]
    skip_invalid: bool,
    /// As --skip-invalid, but write the records to this file
    #[arg(long, value_name = "FILE")]
    invalid_file: Option<PathBuf>,
    /// Read only part I of N, from 0/N; a document's id decides its part
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// A list of the ids of documents to leave out, one a line
    #[arg(long, value_name = "FILE")]
    exclude: Option<PathBuf>,
}

/// What reading a corpus has come across.
pub struct InputReport {
    invalid: Option<InvalidLog>,
    unread_text: Arc<OnceLock<String>>,
}

impl InputOptions {
    /// `output` is the index or the file that the command writes, if there is one.
    pub fn open(&self, paths: &[PathBuf], output: Option<&Path>) -> Result<(Corpus, InputReport)> {
        let options = ReadOptions {
            format: self.input_format,
            names: FieldNames {
                id: self.id_field.clone(),
                generates_ids: self.generate_ids,
                title: self.title_field.clone(),
                text: self.text_field.clone(),
            },
            columns: self.columns.clone(),
            shard: self.shard,
        };
        let mut corpus = open_with(paths, self.exclude.as_deref(), options)?;
        let mut report = InputReport {
            invalid: None,
            unread_text: corpus.unread_text(),
        };
        if self.skip_invalid || self.invalid_file.is_some() {
            let inputs: Vec<&PathBuf> = corpus.files().iter().chain(&self.exclude).collect();
            let log = InvalidLog::new(self.invalid_file.as_deref(), output, self.shard, &inputs)?;
            report.invalid = Some(log.clone());
            corpus = corpus.skipping_invalid(move |record| log.add(record));
        }
        Ok((corpus, report))
    }
}

impl InputReport {
    /// Tells the user, once the corpus is read. Returns the counts for a JSON summary.
    pub fn finish(self) -> Result<Map<String, Value>> {
        if let Some(name) = self.unread_text.get() {
            note(format_args!(
                "warning: no record has a text field, so only titles were read; if `{name}` is the text, add --text-field {name}"
            ));
        }
        self.invalid.map_or(Ok(Map::new()), InvalidLog::finish)
    }
}

/// Opens the corpus that the user named, and says which files of its folders are not read.
pub fn open_corpus(paths: &[PathBuf], exclude: Option<&Path>) -> Result<Corpus> {
    open_with(paths, exclude, ReadOptions::default())
}

fn open_with(paths: &[PathBuf], exclude: Option<&Path>, options: ReadOptions) -> Result<Corpus> {
    let corpus = Corpus::open_with(paths, options)?.excluding(exclude)?;
    if let Some(first) = corpus.passed_over().first() {
        let files = counted(corpus.passed_over().len() as u64, "file");
        note(format_args!(
            "note: passing over {files} of another kind, such as {}; any file that you name is read",
            first.display()
        ));
    }
    Ok(corpus)
}

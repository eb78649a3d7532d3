//! The options that say how a corpus is read, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use kpindex_indexer::Corpus;
use serde_json::{Map, Value};

use crate::output::{counted, note};

#[derive(Args)]
#[command(next_help_heading = "Input options")]
pub struct InputOptions {
    /// A list of the ids of documents to leave out, one a line
    #[arg(long, value_name = "FILE")]
    exclude: Option<PathBuf>,
}

/// What reading a corpus has come across.
pub struct InputReport;

impl InputOptions {
    /// `output` is the index or the file that the command writes, if there is one.
    pub fn open(&self, paths: &[PathBuf], _output: Option<&Path>) -> Result<(Corpus, InputReport)> {
        Ok((open_corpus(paths, self.exclude.as_deref())?, InputReport))
    }
}

impl InputReport {
    /// Tells the user, once the corpus is read. Returns the counts for a JSON summary.
    pub fn finish(self) -> Result<Map<String, Value>> {
        Ok(Map::new())
    }
}

/// Opens the corpus that the user named, and says which files of its folders are not read.
pub fn open_corpus(paths: &[PathBuf], exclude: Option<&Path>) -> Result<Corpus> {
    let corpus = Corpus::open(paths)?.excluding(exclude)?;
    if let Some(first) = corpus.passed_over().first() {
        let files = counted(corpus.passed_over().len() as u64, "file");
        note(format_args!(
            "note: passing over {files} not named as a corpus, such as {}",
            first.display()
        ));
    }
    Ok(corpus)
}

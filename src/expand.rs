//! `kpindex expand`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use kpindex_indexer::{Document, ExpandOptions, Journal};
use serde_json::json;

use crate::generator::{Documents, GeneratorKind, ModelOptions};
use crate::input::InputOptions;
use crate::options::Common;
use crate::output::{
    counted, ensure_not_input, note, print_json, resolve, write_buffered, write_file,
    write_json_line,
};
use crate::progress::Progress;
use crate::resume;

#[derive(Args)]
pub struct Options {
    /// JSON, CSV, TSV, Parquet, TREC, BibTeX or text files, plain, .gz or .zst; folders of them; or - for standard input
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    corpus: Vec<PathBuf>,
    /// Expand this one text instead of a corpus
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// The title of --text
    #[arg(long, requires = "text", allow_hyphen_values = true)]
    title: Option<String>,
    /// The JSONL file to write, compressed if it ends in .gz or .zst [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What proposes the keyphrases
    #[arg(long, value_enum, default_value_t)]
    generator: GeneratorKind,
    /// Take the keywords from each document's own `keyphrases`, to measure an upper bound
    #[arg(long, conflicts_with = "text")]
    gold_keywords: bool,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    model: ModelOptions,
}

impl Options {
    /// Beside the output, if that is a file.
    fn journal(&self) -> Result<Option<Journal>> {
        let is_file = |path: &&PathBuf| match path.exists() {
            true => path.is_file() && !path.starts_with("/dev"),
            false => resolve(path).parent().is_some_and(Path::is_dir),
        };
        let output = self
            .output
            .as_ref()
            .filter(is_file)
            .filter(|_| !self.gold_keywords);
        (output.zip(resume::fingerprint(&self.model, self.generator)?))
            .map(|(path, model)| {
                Journal::open(&resolve(path).with_added_extension("resume"), &model)
            })
            .transpose()
    }

    /// Runs the model on all documents, even those that are expanded already.
    fn expand(&self, documents: Documents, journal: Option<&Journal>) -> Result<Documents> {
        if journal.is_none() {
            let settings = ExpandOptions {
                gold_keywords: self.gold_keywords,
                ..ExpandOptions::default()
            };
            return self.model.expand(self.generator, documents, settings);
        }
        let documents = documents.map(|document| {
            Ok(Document {
                expanded: false,
                ..document?
            })
        });
        resume::expand(&self.model, self.generator, Box::new(documents), journal)
    }
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let (corpus, report) = options
        .input
        .open(&options.corpus, options.output.as_deref())?;
    let inputs = corpus.files().to_vec();
    let mut progress = Progress::reading("expanding", &corpus);
    let documents: Documents = match options.text.clone() {
        None => Box::new(corpus),
        Some(text) => {
            let title = options.title.clone().unwrap_or_default();
            Box::new(std::iter::once(Ok(Document {
                id: "1".into(),
                title,
                text,
                ..Document::default()
            })))
        }
    };
    if let Some(path) = &options.output {
        ensure_not_input(path, &inputs)?;
    }
    let journal = options.journal()?;
    // Lines of JSON are not one value.
    let as_array = common.json && options.output.is_none() && options.text.is_none();
    let is_for_reading =
        options.output.is_none() && (options.text.is_some() || io::stdout().is_terminal());
    let write = |output: &mut dyn Write| {
        let (mut count, mut present, mut absent) = (0, 0, 0);
        for document in options.expand(documents, journal.as_ref())? {
            let mut document = document?;
            if is_for_reading {
                document.vector.clear();
            }
            if as_array {
                output.write_all(if count == 0 { b"[" } else { b"," })?;
            }
            write_json_line(output, &document)?;
            count += 1;
            present += document.present.len() as u64;
            absent += document.absent.len() as u64;
            progress.advance(1);
        }
        if as_array {
            output.write_all(if count == 0 { b"[]\n" } else { b"]\n" })?;
        }
        Ok((count, present, absent))
    };
    let (count, present, absent) = match &options.output {
        Some(path) => write_file(path, &inputs, write)?,
        None => write_buffered(io::stdout().lock(), write)?,
    };
    let seconds = progress.finish();
    let resumed = resume::finish(journal);
    let read = report.finish()?;
    if common.json && options.output.is_some() {
        let mut value = json!({
            "documents": count, "present": present, "absent": absent, "resumed": resumed,
            "seconds": seconds, "documents_per_second": count as f64 / seconds,
        });
        read.into_iter()
            .for_each(|(name, count)| value[name] = count);
        return print_json(&value);
    }
    note(format_args!(
        "expanded {} with {} and {}, in {seconds:.1} s ({})",
        counted(count, "document"),
        counted(present, "present phrase"),
        counted(absent, "absent phrase"),
        progress.rate(),
    ));
    Ok(())
}

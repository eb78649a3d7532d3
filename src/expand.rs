//! `kpindex expand`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kpindex_indexer::{Document, ExpandOptions};
use serde_json::json;

use crate::generator::{Documents, GeneratorKind, ModelOptions};
use crate::input::InputOptions;
use crate::options::Common;
use crate::output::{counted, note, print_json, write_buffered, write_file, write_json_line};
use crate::progress::Progress;

#[derive(Args)]
pub struct Options {
    /// JSONL, TREC or BibTeX files, plain or .gz; folders of them; or - for standard input
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    corpus: Vec<PathBuf>,
    /// Expand this one text instead of a corpus
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// The title of --text
    #[arg(long, requires = "text", allow_hyphen_values = true)]
    title: Option<String>,
    /// The JSONL file to write, through gzip if it ends in .gz [default: standard output]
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
    // Lines of JSON are not one value.
    let as_array = common.json && options.output.is_none() && options.text.is_none();
    let is_for_reading =
        options.output.is_none() && (options.text.is_some() || io::stdout().is_terminal());
    let write = |output: &mut dyn Write| {
        let settings = ExpandOptions {
            gold_keywords: options.gold_keywords,
            ..ExpandOptions::default()
        };
        let (mut count, mut present, mut absent) = (0, 0, 0);
        for document in options
            .model
            .expand(options.generator, documents, settings)?
        {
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
    let read = report.finish()?;
    if common.json && options.output.is_some() {
        let mut value = json!({
            "documents": count, "present": present, "absent": absent,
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

//! `kpindex build`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use kpindex_indexer::{
    BlockList, BuildOptions, BuildSummary, ExpandOptions, KeyphraseClass, Preset, Source, Stemmer,
    Weighing, build,
};
use serde_json::json;

use crate::generator::{GeneratorKind, ModelOptions};
use crate::input::InputOptions;
use crate::options::Common;
use crate::output::{counted, note, print_json, write_file, write_json_line};
use crate::progress::Progress;

#[derive(Args)]
pub struct Options {
    /// JSONL, TREC or BibTeX files, plain or .gz; folders of them; or - for standard input
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The folder for the index: new, empty, or an index to replace
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// What proposes the keyphrases
    #[arg(long, value_enum, default_value_t)]
    generator: GeneratorKind,
    /// How documents are indexed and ranked: default (the best that we know) or paper (Anserini's)
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// porter (Lucene's), or a Snowball language such as german
    #[arg(long, value_name = "NAME", default_value = "porter")]
    stemmer: Stemmer,
    /// Also index the documents' own keyphrases: all, present, reordered, mixed, unseen
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    author_keyphrases: Vec<KeyphraseClass>,
    /// A list of phrases never to add, one a line
    #[arg(long, value_name = "FILE")]
    block: Option<PathBuf>,
    /// A field, such as a tenant's id: documents borrow terms only from those with the same value
    #[arg(long, value_name = "NAME")]
    group_field: Option<String>,
    /// Sources of term weights to leave out: phrases, neighbours, predictor, emphasis
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    without: Vec<Source>,
    /// Also write the expanded documents, from which a later build needs no second model run
    #[arg(long, value_name = "FILE")]
    save_expansions: Option<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    ensure!(
        matches!(options.stemmer, Stemmer::Porter | Stemmer::English)
            || options.generator == GeneratorKind::None
            || !options.model.is_built_in(),
        "the built-in model knows English only; with this --stemmer, add --generator none or name a --model"
    );
    let (corpus, report) = options.input.open(&options.corpus, Some(&options.index))?;
    let analyzer = options.preset.analyzer(options.stemmer);
    let blocked = options
        .block
        .as_ref()
        .map(|path| BlockList::read(path, &analyzer))
        .transpose()?;
    let settings = BuildOptions {
        weighing: Weighing {
            without: options.without.clone(),
            group_field: options.group_field.clone(),
            blocked: blocked.unwrap_or_default(),
        },
        preset: options.preset,
        stemmer: options.stemmer,
        generator: options.generator.to_string(),
        author_keyphrases: options.author_keyphrases.clone(),
        threads: common.threads(),
        ..BuildOptions::default()
    };
    let mut progress = Progress::reading("indexing", &corpus);
    let inputs = corpus.files().to_vec();
    let expansion = ExpandOptions {
        keep_expanded: true,
        ..ExpandOptions::default()
    };
    let documents = options
        .model
        .expand(options.generator, Box::new(corpus), expansion)?;
    let index = |mut copy: Option<&mut dyn Write>| {
        // Moved in, so that the model is freed as soon as the last document is read.
        let (mut documents, progress, mut has_vectors) = (documents, &mut progress, false);
        let documents = std::iter::from_fn(move || {
            let Some(document) = documents.next() else {
                if has_vectors && options.preset == Preset::Default {
                    progress.note("weighing terms by the whole corpus");
                }
                return None;
            };
            Some(document.and_then(|document| {
                if let Some(copy) = &mut copy {
                    write_json_line(copy, &document)?;
                }
                has_vectors |= !document.vector.is_empty();
                progress.advance(1);
                Ok(document)
            }))
        });
        build(&options.index, documents, &settings)
    };
    let summary = match &options.save_expansions {
        Some(path) => write_file(path, &inputs, |copy| index(Some(copy)))?,
        None => index(None)?,
    };
    let seconds = progress.finish();
    let read = report.finish()?;
    warn_of_oddities(&summary);
    if common.json {
        let mut value = json!(summary);
        value["seconds"] = json!(seconds);
        value["documents_per_second"] = json!(summary.documents as f64 / seconds);
        read.into_iter()
            .for_each(|(name, count)| value[name] = count);
        return print_json(&value);
    }
    note(format_args!(
        "indexed {} into {}, {} added, in {seconds:.1} s ({})",
        counted(summary.documents, "document"),
        options.index.display(),
        counted(summary.phrases, "phrase"),
        progress.rate(),
    ));
    Ok(())
}

fn warn_of_oddities(summary: &BuildSummary) {
    if let Some(id) = &summary.first_repeated {
        let documents = counted(summary.repeated, "document");
        note(format_args!(
            "warning: left out {documents} whose id an earlier one has, such as `{id}`"
        ));
    }
    if summary.empty > 0 {
        note(format_args!(
            "warning: {} without title or text",
            counted(summary.empty, "document")
        ));
    }
}

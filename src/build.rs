//! `kpindex build`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use kpindex_indexer::{
    BlockList, BuildOptions, BuildSummary, IndexFolder, IndexInfo, Journal, KeyphraseClass, Preset,
    Source, Stemmer, Update, Weighing,
};
use serde_json::json;

use crate::generator::{Documents, GeneratorKind, ModelOptions};
use crate::input::InputOptions;
use crate::options::Common;
use crate::output::{counted, note, print_json, write_file, write_json_line};
use crate::progress::Progress;
use crate::resume;

#[derive(Args)]
pub struct Options {
    /// JSON, CSV, TSV, Parquet, TREC, BibTeX or text files, plain, .gz or .zst; folders of them; or - for standard input
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The folder for the index: new, empty, or an index to replace
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// Add and replace documents by id. Options that are not given stay as the index has them
    #[arg(long)]
    update: bool,
    /// What proposes the keyphrases [default: mask-predict]
    #[arg(long, value_enum)]
    generator: Option<GeneratorKind>,
    /// How documents are indexed and ranked: default (the best that we know) or paper (Anserini's)
    #[arg(long)]
    preset: Option<Preset>,
    /// porter (Lucene's, the default), or a Snowball language such as german
    #[arg(long, value_name = "NAME")]
    stemmer: Option<Stemmer>,
    /// A field in which some documents have keyphrases: they are indexed, and the others learn from them
    #[arg(long, value_name = "NAME")]
    keyphrase_field: Option<String>,
    /// Fields that your own Tantivy queries can filter by
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    filter_field: Vec<String>,
    /// Also index the documents' own keyphrases: all, present, reordered, mixed, unseen
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    author_keyphrases: Vec<KeyphraseClass>,
    /// A list of phrases never to add, one a line
    #[arg(long, value_name = "FILE")]
    block: Option<PathBuf>,
    /// A field, such as a tenant's id: documents borrow terms only from those with the same value
    #[arg(long, value_name = "NAME")]
    group_field: Option<String>,
    /// Sources of term weights to leave out: phrases, pairs, neighbours, predictor, emphasis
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

impl Options {
    /// The options that are given, over those of the index to be updated, or else the defaults.
    fn settings(&self, old: Option<&IndexInfo>) -> Result<(GeneratorKind, BuildOptions)> {
        fn given_or<T: Clone>(given: &[T], old: Vec<T>) -> Vec<T> {
            if given.is_empty() {
                old
            } else {
                given.to_vec()
            }
        }

        let base = old.map(BuildOptions::of).unwrap_or_default();
        let generator = match (self.generator, old) {
            (None, Some(old)) => GeneratorKind::from_str(&old.generator, true).map_err(|_| {
                anyhow!("the index's generator is unknown; name one with --generator")
            })?,
            (given, _) => given.unwrap_or_default(),
        };
        let model = resume::fingerprint(&self.model, generator)?;
        if let Some((new, old)) = model.as_ref().zip(base.model.as_ref()) {
            ensure!(
                new == old,
                "the index was built with another generator or model ({old}, not {new}); give the same model options, or build it anew without --update"
            );
        }
        let preset = self.preset.unwrap_or(base.preset);
        let stemmer = self.stemmer.unwrap_or(base.stemmer);
        ensure!(
            old.is_none() || (preset, stemmer) == (base.preset, base.stemmer),
            "--update cannot change an index's --preset or --stemmer; build it anew"
        );
        ensure!(
            matches!(stemmer, Stemmer::Porter | Stemmer::English)
                || generator == GeneratorKind::None
                || !self.model.is_built_in(),
            "the built-in model knows English only; with this --stemmer, add --generator none or name a --model"
        );
        ensure!(
            self.keyphrase_field.is_none() || preset == Preset::Default,
            "--keyphrase-field needs --preset default; --author-keyphrases works with any"
        );
        let read = |path: &PathBuf| BlockList::read(path, &preset.analyzer(stemmer));
        let blocked = self.block.as_ref().map(read).transpose()?;
        let settings = BuildOptions {
            weighing: Weighing {
                without: given_or(&self.without, base.weighing.without),
                group_field: self.group_field.clone().or(base.weighing.group_field),
                keyphrase_field: self
                    .keyphrase_field
                    .clone()
                    .or(base.weighing.keyphrase_field),
                blocked: blocked.unwrap_or(base.weighing.blocked),
            },
            preset,
            stemmer,
            // Ready expansions can be added with no model, and the index is still that model's.
            generator: match (&model, &base.model) {
                (None, Some(_)) => base.generator,
                _ => generator.to_string(),
            },
            model: model.or(base.model),
            author_keyphrases: given_or(&self.author_keyphrases, base.author_keyphrases),
            filter_fields: given_or(&self.filter_field, base.filter_fields),
            ..base
        };
        Ok((generator, settings))
    }
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let (corpus, report) = options.input.open(&options.corpus, Some(&options.index))?;
    let mut folder = IndexFolder::open_or_create(&options.index)?;
    let old = match options.update {
        true => folder.current()?,
        false => None,
    };
    let (generator, settings) = options.settings(old.as_ref().map(|old| old.info()))?;
    let journal = (settings.model.as_ref())
        .filter(|_| generator != GeneratorKind::None)
        .map(|model| Journal::open(&folder.journal_path(), model))
        .transpose()?;
    let mut progress = Progress::reading("indexing", &corpus);
    let inputs = corpus.files().to_vec();
    let update = old.map(Update::new);
    let documents: Documents = match &update {
        Some(update) => Box::new(update.merge(corpus)),
        None => Box::new(corpus),
    };
    let documents = resume::expand(&options.model, generator, documents, journal.as_ref())?;
    let index = |mut copy: Option<&mut dyn Write>| {
        // Moved in, so that the model is freed as soon as the last document is read.
        let (mut documents, progress, mut has_vectors) = (documents, &mut progress, false);
        let settings = &settings;
        let documents = std::iter::from_fn(move || {
            let Some(document) = documents.next() else {
                if has_vectors && settings.preset == Preset::Default {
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
        folder.build(documents, settings)
    };
    let summary = match &options.save_expansions {
        Some(path) => write_file(path, &inputs, |copy| index(Some(copy)))?,
        None => index(None)?,
    };
    let seconds = progress.finish();
    let resumed = resume::finish(journal);
    let changes = update.as_ref().map(Update::changes);
    let read = report.finish()?;
    warn_of_oddities(&summary);
    if common.json {
        let mut value = json!(summary);
        value["resumed"] = json!(resumed);
        if let Some(changes) = changes {
            value["update"] = json!(changes);
        }
        value["seconds"] = json!(seconds);
        value["documents_per_second"] = json!(summary.documents as f64 / seconds);
        read.into_iter()
            .for_each(|(name, count)| value[name] = count);
        return print_json(&value);
    }
    if let Some(changes) = changes {
        note(format_args!(
            "updated: {} added, {} replaced, {} unchanged",
            changes.added, changes.replaced, changes.unchanged
        ));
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
    if (1..summary.documents).contains(&summary.expanded) {
        let documents = counted(summary.documents - summary.expanded, "document");
        note(format_args!(
            "warning: {documents} not expanded, unlike the others; --generator names a model to run"
        ));
    }
    if summary.empty > 0 {
        note(format_args!(
            "warning: {} without title or text",
            counted(summary.empty, "document")
        ));
    }
}

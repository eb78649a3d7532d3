//! Builds an index from a stream of documents, in bounded memory and on several threads.

mod folder;
mod inverter;
mod segment;
mod vocabulary;

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, Sender};
pub use folder::IndexFolder;
use rustc_hash::FxHashSet;
use segment::SegmentBuilder;
pub(crate) use segment::body_texts;
use serde::Serialize;
use tantivy::index::SegmentMeta;
pub(crate) use vocabulary::{TermNumber, Vocabulary};

use crate::commit::Commit;
use crate::schema::Fields;
use crate::settings::FORMAT_VERSION;
use crate::weigh::{Weighed, Weighing, weigh};
use crate::{Analyzer, Document, IndexInfo, KeyphraseClass, Preset, Ranking, Stemmer};

/// One reader cannot feed more threads than this.
const MAX_THREADS: usize = 8;
const BATCH_BYTES: usize = 1 << 18;

/// How to build an index.
#[derive(Clone, Debug)]
pub struct BuildOptions {
    /// How generated phrases enter the index.
    pub preset: Preset,
    /// The stemmer for documents and queries.
    pub stemmer: Stemmer,
    /// The name of the generator that expands the documents, for the record.
    pub generator: String,
    /// The fingerprint of that generator's model and settings, by which an update knows them.
    pub model: Option<String>,
    /// The documents' other fields that Tantivy queries can filter by.
    pub filter_fields: Vec<String>,
    /// The ranking that searches start from, if not the preset's.
    pub ranking: Option<Ranking>,
    /// The classes of each document's own `keyphrases` to append to its text.
    pub author_keyphrases: Vec<KeyphraseClass>,
    /// What expansion adds.
    pub weighing: Weighing,
    /// How many threads may index.
    pub threads: NonZeroUsize,
    /// Roughly how many bytes those threads may hold together before they write segments.
    pub memory: usize,
}

impl BuildOptions {
    /// The options that built an index.
    pub fn of(info: &IndexInfo) -> Self {
        Self {
            preset: info.preset,
            stemmer: info.analyzer.stemmer,
            generator: info.generator.clone(),
            model: info.model.clone(),
            filter_fields: info.filter_fields.clone(),
            ranking: Some(info.ranking),
            author_keyphrases: info.author_keyphrases.clone(),
            weighing: info.weighing.clone(),
            ..Self::default()
        }
    }

    fn analyzer(&self) -> Analyzer {
        self.preset.analyzer(self.stemmer)
    }
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            preset: Preset::default(),
            stemmer: Stemmer::default(),
            generator: "none".to_owned(),
            model: None,
            filter_fields: Vec::new(),
            ranking: None,
            author_keyphrases: Vec::new(),
            weighing: Weighing::default(),
            threads: NonZeroUsize::new(rayon::current_num_threads()).unwrap_or(NonZeroUsize::MIN),
            memory: 256 << 20,
        }
    }
}

/// What a build did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BuildSummary {
    /// Documents in the index.
    pub documents: u64,
    /// Those of them with neither title nor text.
    pub empty: u64,
    /// Those of them that a generator has seen.
    pub expanded: u64,
    /// Generated absent phrases added.
    pub phrases: u64,
    /// Documents that have keyphrases in the field that was named for them.
    pub labelled: u64,
    /// Documents left out because an earlier one had their id.
    pub repeated: u64,
    /// The first such id.
    pub first_repeated: Option<String>,
}

/// Replaces the index at `path` by one of `documents`, with the absent phrases that they carry.
///
/// On any error the folder stays as it was. A folder that holds anything but a kpindex index is
/// refused before the first document is asked for.
pub fn build(
    path: &Path,
    documents: impl IntoIterator<Item = Result<Document>>,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    IndexFolder::open_or_create(path)?.build(documents, options)
}

impl IndexFolder {
    /// As [`build`], in a folder that is locked already.
    pub fn build(
        &mut self,
        documents: impl IntoIterator<Item = Result<Document>>,
        options: &BuildOptions,
    ) -> Result<BuildSummary> {
        let mut documents = documents.into_iter().peekable();
        ensure!(documents.peek().is_some(), "the corpus holds no documents");
        self.write(documents, options, |summary| {
            if let Some(name) = &options.weighing.keyphrase_field {
                ensure!(
                    summary.labelled > 0,
                    "no document has keyphrases in `{name}`"
                );
            }
            Ok(())
        })
    }

    /// Indexes any documents, even none, and commits them if their summary passes `check`.
    pub(crate) fn write(
        &mut self,
        documents: impl Iterator<Item = Result<Document>>,
        options: &BuildOptions,
        check: impl FnOnce(&BuildSummary) -> Result<()>,
    ) -> Result<BuildSummary> {
        let (fields, index) = (Fields::new(), self.tantivy());
        let mut info = IndexInfo {
            format_version: FORMAT_VERSION,
            preset: options.preset,
            analyzer: options.analyzer(),
            generator: options.generator.clone(),
            model: options.model.clone(),
            author_keyphrases: options.author_keyphrases.clone(),
            filter_fields: options.filter_fields.clone(),
            weighing: options.weighing.clone(),
            empty_documents: 0,
            expanded_documents: 0,
            phrases: 0,
            ranking: options.ranking.unwrap_or(options.preset.ranking()),
        };
        let threads = options.threads.get().min(MAX_THREADS);
        let written = thread::scope(|scope| {
            let (sender, receiver) = crossbeam_channel::bounded(4 * threads);
            let start_segment = || SegmentBuilder::new(index, &fields, &info);
            let workers: Vec<_> = std::iter::repeat_n(receiver, threads)
                .map(|batches| {
                    scope.spawn(move || {
                        write_segments(batches, start_segment, options.memory / threads)
                    })
                })
                .collect();
            let summary = send_batches(documents, options, &self.path, sender, || {
                workers.iter().any(|worker| worker.is_finished())
            });
            let mut segments = Vec::new();
            for worker in workers {
                let written = worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                segments.extend(written.context("cannot write the index")?);
            }
            anyhow::Ok((summary?, segments))
        });
        let committed = written.and_then(|(summary, segments)| {
            info.empty_documents = summary.empty;
            info.expanded_documents = summary.expanded;
            info.phrases = summary.phrases;
            check(&summary)?;
            self.replace(segments, info)?;
            Ok(summary)
        });
        self.remove_unused_segments();
        committed
    }
}

/// Makes `ranking` the one that searches of the index in `folder` start from.
pub fn store_ranking(folder: &Path, ranking: Ranking) -> Result<()> {
    ranking.check()?;
    let mut folder = IndexFolder::open(folder)?;
    let meta = folder.tantivy().load_metas()?;
    let mut commit = Commit::read(&meta)?;
    commit.info.ranking = ranking;
    folder.commit(&commit.to_payload(&meta.segments)?)
}

/// Stops early when a worker has failed; that worker's error is the one to report.
fn send_batches(
    documents: impl IntoIterator<Item = Result<Document>>,
    options: &BuildOptions,
    folder: &Path,
    sender: Sender<Vec<Weighed>>,
    worker_failed: impl Fn() -> bool,
) -> Result<BuildSummary> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let mut send = |weighed: Weighed| {
        let Weighed {
            document, weights, ..
        } = &weighed;
        bytes += size_of::<Weighed>()
            + document.title.len()
            + document.text.len()
            + size_of_val(&weights[..]);
        batch.push(weighed);
        if bytes >= BATCH_BYTES {
            ensure!(
                !worker_failed() && sender.send(std::mem::take(&mut batch)).is_ok(),
                "a thread stopped indexing"
            );
            bytes = 0;
        }
        Ok(())
    };
    let mut summary = BuildSummary::default();
    let mut documents = admit(documents, options, &mut summary);
    match options.preset {
        Preset::Default => weigh(
            documents,
            &options.weighing,
            options.analyzer(),
            folder,
            send,
        )?,
        Preset::Paper => {
            documents.try_for_each(|document| send(document?.into()))?;
            drop(documents);
        }
    }
    let _ = sender.send(batch);
    Ok(summary)
}

/// Leaves out repeated ids and blocked phrases, and counts what remains.
fn admit(
    documents: impl IntoIterator<Item = Result<Document>>,
    options: &BuildOptions,
    summary: &mut BuildSummary,
) -> impl Iterator<Item = Result<Document>> {
    // 128-bit hashes stand in for the ids: a fraction of their size, with no collision in practice.
    let hashers = [RandomState::new(), RandomState::new()];
    let mut seen = FxHashSet::default();
    let mut admit = move |mut document: Document| {
        if !seen.insert(
            hashers
                .each_ref()
                .map(|hasher| hasher.hash_one(&document.id)),
        ) {
            summary.repeated += 1;
            summary.first_repeated.get_or_insert(document.id);
            return Ok(None);
        }
        let mut absent = std::mem::take(&mut document.absent);
        (options.weighing.blocked).remove_phrases(&mut absent, &document, &options.analyzer());
        document.absent = absent;
        summary.labelled += u64::from(!options.weighing.labels(&document)?.is_empty());
        summary.documents += 1;
        summary.empty +=
            u64::from(document.title.trim().is_empty() && document.text.trim().is_empty());
        summary.expanded += u64::from(document.expanded);
        summary.phrases += document.absent.len() as u64;
        Ok(Some(document))
    };
    documents
        .into_iter()
        .filter_map(move |document| document.and_then(&mut admit).transpose())
}

fn write_segments<'a>(
    batches: Receiver<Vec<Weighed>>,
    start_segment: impl Fn() -> Result<SegmentBuilder<'a>>,
    memory: usize,
) -> Result<Vec<SegmentMeta>> {
    let mut segments = Vec::new();
    let mut documents = batches.into_iter().flatten().peekable();
    while documents.peek().is_some() {
        let mut segment = start_segment()?;
        for document in documents.by_ref() {
            segment.add(&document)?;
            if segment.memory() >= memory {
                break;
            }
        }
        segments.push(segment.finish()?);
    }
    Ok(segments)
}

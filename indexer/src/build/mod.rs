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
use folder::LockedFolder;
use rustc_hash::FxHashSet;
use segment::SegmentBuilder;
pub(crate) use segment::body_texts;
use serde::Serialize;
use tantivy::index::SegmentMeta;

use crate::schema::Fields;
use crate::settings::FORMAT_VERSION;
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
    /// The classes of each document's own `keyphrases` to append to its text.
    pub author_keyphrases: Vec<KeyphraseClass>,
    /// How many threads may index.
    pub threads: NonZeroUsize,
    /// Roughly how many bytes those threads may hold together before they write segments.
    pub memory: usize,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            preset: Preset::default(),
            stemmer: Stemmer::default(),
            generator: "none".to_owned(),
            author_keyphrases: Vec::new(),
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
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
    /// Generated absent phrases added.
    pub phrases: u64,
    /// Documents left out because an earlier one had their id.
    pub repeated: u64,
    /// The first such id.
    pub first_repeated: Option<String>,
}

/// Replaces the index in `folder` by one of `documents`, with the absent phrases that they carry.
///
/// On any error the folder stays as it was. A folder that holds anything but a kpindex index is
/// refused before the first document is asked for.
pub fn build(
    folder: &Path,
    documents: impl IntoIterator<Item = Result<Document>>,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    let fields = Fields::new();
    let folder = LockedFolder::open_or_create(folder, &fields)?;
    let mut info = IndexInfo {
        format_version: FORMAT_VERSION,
        preset: options.preset,
        analyzer: Analyzer {
            stemmer: options.stemmer,
            composes_accents: options.preset != Preset::Paper,
        },
        generator: options.generator.clone(),
        author_keyphrases: options.author_keyphrases.clone(),
        empty_documents: 0,
        phrases: 0,
        ranking: options.preset.ranking(),
    };
    let threads = options.threads.get().min(MAX_THREADS);
    let written = thread::scope(|scope| {
        let (sender, receiver) = crossbeam_channel::bounded(4 * threads);
        let workers: Vec<_> = std::iter::repeat_n(receiver, threads)
            .map(|batches| {
                scope.spawn(|| {
                    let start_segment = || SegmentBuilder::new(folder.index(), &fields, &info);
                    write_segments(batches, start_segment, options.memory / threads)
                })
            })
            .collect();
        let summary = send_batches(documents, sender, || {
            workers.iter().any(|worker| worker.is_finished())
        });
        let mut segments = Vec::new();
        for worker in workers {
            let written = worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            segments.extend(written.context("cannot write the index")?);
        }
        Ok((summary?, segments))
    });
    match written {
        Ok((summary, segments)) => {
            info.empty_documents = summary.empty;
            info.phrases = summary.phrases;
            folder.replace(segments, &info)?;
            Ok(summary)
        }
        Err(error) => {
            folder.abandon();
            Err(error)
        }
    }
}

/// Makes `ranking` the one that searches of the index in `folder` start from.
pub fn store_ranking(folder: &Path, ranking: Ranking) -> Result<()> {
    ranking.check()?;
    let fields = Fields::new();
    fields
        .open_index(folder)
        .with_context(|| format!("cannot open the index {}", folder.display()))?;
    let folder = LockedFolder::open_or_create(folder, &fields)?;
    let info = IndexInfo::from_payload(folder.index().load_metas()?.payload.as_deref())?;
    folder.commit(&IndexInfo { ranking, ..info })
}

/// Stops early when a worker has failed; that worker has the error to report.
fn send_batches(
    documents: impl IntoIterator<Item = Result<Document>>,
    sender: Sender<Vec<Document>>,
    worker_failed: impl Fn() -> bool,
) -> Result<BuildSummary> {
    let mut summary = BuildSummary::default();
    // 128-bit hashes stand in for the ids: a fraction of their size, with no collision in practice.
    let hashers = [RandomState::new(), RandomState::new()];
    let mut seen = FxHashSet::default();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for document in documents {
        let document = document?;
        if !seen.insert(
            hashers
                .each_ref()
                .map(|hasher| hasher.hash_one(&document.id)),
        ) {
            summary.repeated += 1;
            summary.first_repeated.get_or_insert(document.id);
            continue;
        }
        summary.documents += 1;
        summary.empty +=
            u64::from(document.title.trim().is_empty() && document.text.trim().is_empty());
        summary.phrases += document.absent.len() as u64;
        bytes += size_of::<Document>() + document.title.len() + document.text.len();
        batch.push(document);
        if bytes >= BATCH_BYTES {
            if worker_failed() || sender.send(std::mem::take(&mut batch)).is_err() {
                return Ok(summary);
            }
            bytes = 0;
        }
    }
    ensure!(summary.documents > 0, "the corpus holds no documents");
    let _ = sender.send(batch);
    Ok(summary)
}

fn write_segments<'a>(
    batches: Receiver<Vec<Document>>,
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

//! Runs a model over documents in memory, as users would run it.

use anyhow::Result;
use kpindex_models::expansion::{Expansion, Generators};
use kpindex_models::generator::Request;
use kpindex_models::metrics::Scores;
use kpindex_models::one2seq::remember_documents;
use kpindex_models::words::StemmedText;

use crate::workers::Workers;
use crate::{LabelledDocument, REMEMBERED_BYTES};

/// Chunks for each worker between two reports of progress.
const CHUNKS_AT_ONCE: usize = 4;

/// Each document's expansion, found on rayon's threads. `advance` is told how many more are done.
pub fn predict(
    generators: &Generators,
    documents: &[LabelledDocument],
    mut advance: impl FnMut(usize),
) -> Result<Vec<Expansion>> {
    remember_documents(REMEMBERED_BYTES);
    let requests = documents.iter().map(|document| Request {
        title: &document.title,
        text: &document.text,
        ..Request::default()
    });
    let requests: Vec<Request> = requests.collect();
    let device = generators.device();
    let chunks: Vec<_> = requests.chunks(device.chunk_size()).collect();
    let count = device.workers(rayon::current_num_threads());
    let mut workers = Workers::with(count.min(chunks.len()), |_| generators.worker())?;
    let mut expansions = Vec::new();
    for chunks in chunks.chunks(CHUNKS_AT_ONCE * count) {
        for found in workers.map(chunks, |worker, chunk| worker.expand(chunk))? {
            advance(found.len());
            expansions.extend(found);
        }
    }
    Ok(expansions)
}

/// The mean scores of `expansions` against the keyphrases of their `documents`.
pub fn score(documents: &[LabelledDocument], expansions: &[Expansion]) -> Scores {
    let mut scores = Scores::default();
    for (document, expansion) in documents.iter().zip(expansions) {
        let predicted = expansion.keyphrases.ranked().into_iter();
        scores.add(
            &StemmedText::new(&document.title, &document.text),
            &document.keyphrases,
            predicted.map(|scored| scored.phrase.as_str()),
        );
    }
    scores
}

/// Each document's F1@O of all phrases, for a paired test.
pub fn score_each(documents: &[LabelledDocument], expansions: &[Expansion]) -> Vec<f64> {
    let pairs = documents.chunks(1).zip(expansions.chunks(1));
    pairs
        .map(|(document, expansion)| score(document, expansion).all.f1_at_o)
        .collect()
}

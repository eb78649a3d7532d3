//! The per-corpus step: which terms each document gains, and how its own terms are reweighted.
//!
//! BM25 gives a term a share, from 0 to 1, of its idf. Every weight here is an amount added to that
//! share, so expansion changes neither a document's length nor any term's idf.

mod block;
mod neighbours;
mod pool;
mod predictor;
mod spool;
mod weight;

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
pub use block::BlockList;
use pool::Pool;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use spool::Spool;
pub use weight::{Origin, TermWeight};

use crate::settings::parse_name;
use crate::{Analyzer, Document};

/// What a phrase of score 1 adds to a term that the document lacks, and to one that it has.
pub(crate) const ABSENT_PHRASE_WEIGHT: f32 = 0.5;
pub(crate) const PRESENT_PHRASE_WEIGHT: f32 = 0.1;
/// Documents whose weights are computed together, in one matrix product.
const BLOCK: usize = 256;

/// A source of term weights, which can be left out to measure what it contributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The generated phrases.
    Phrases,
    /// Absent terms from the nearest documents.
    Neighbours,
    /// Absent terms that the document's vector predicts.
    Predictor,
    /// Weights for the document's own terms, by their closeness to its meaning.
    Emphasis,
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_name(name)
    }
}

/// Limits on what is added to a document.
#[derive(Clone, Debug, Default)]
pub struct Weighing {
    /// Sources to leave out.
    pub without: Vec<Source>,
    /// A field, such as a tenant's id. Documents learn only from those with the same value.
    pub group_field: Option<String>,
    /// Phrases never to add.
    pub blocked: BlockList,
}

impl Weighing {
    fn uses(&self, source: Source) -> bool {
        !self.without.contains(&source)
    }
}

/// A document with the weights that the corpus gives its terms.
pub(crate) struct Weighed {
    pub document: Document,
    pub weights: Vec<(Arc<str>, TermWeight)>,
}

impl From<Document> for Weighed {
    fn from(document: Document) -> Self {
        Self {
            document,
            weights: Vec::new(),
        }
    }
}

impl Weighed {
    /// The corpus's weights plus those of the phrases, without what is blocked. `has` tells
    /// whether the document itself holds a term.
    pub fn all_weights(
        &self,
        weighing: &Weighing,
        analyzer: &Analyzer,
        has: impl Fn(&str) -> bool,
    ) -> FxHashMap<Arc<str>, TermWeight> {
        let mut weights: FxHashMap<Arc<str>, TermWeight> = FxHashMap::default();
        if weighing.uses(Source::Phrases) {
            let Document {
                present, absent, ..
            } = &self.document;
            for phrase in present.iter().chain(absent) {
                for term in analyzer.terms(&phrase.phrase) {
                    let factor = if has(&term) {
                        PRESENT_PHRASE_WEIGHT
                    } else {
                        ABSENT_PHRASE_WEIGHT
                    };
                    let weight = weights.entry(term.into()).or_insert(TermWeight {
                        share: 0.0,
                        origin: Origin::Document,
                    });
                    weight.share = weight.share.max(factor * phrase.score.clamp(0.0, 1.0));
                }
            }
        }
        for (term, weight) in &self.weights {
            let of_phrases = weights.get(term).map_or(0.0, |weight| weight.share);
            weights.insert(
                term.clone(),
                TermWeight {
                    share: weight.share + of_phrases,
                    ..*weight
                },
            );
        }
        weights.retain(|term, weight| !weight.is_negligible() || !has(term));
        weighing.blocked.remove_terms(&mut weights, has);
        weights
    }
}

/// Hands each document to `emit` with its weights. Those with a vector wait in a file in `folder`
/// until all have been read.
pub(crate) fn weigh(
    documents: impl Iterator<Item = Result<Document>>,
    weighing: &Weighing,
    analyzer: Analyzer,
    folder: &Path,
    mut emit: impl FnMut(Weighed) -> Result<()>,
) -> Result<()> {
    let needs_corpus = [Source::Neighbours, Source::Predictor, Source::Emphasis]
        .iter()
        .any(|&source| weighing.uses(source));
    let mut spool = Spool::new(folder, weighing.group_field.as_deref())?;
    for document in documents {
        match document? {
            document if needs_corpus && !document.vector.is_empty() => spool.push(&document)?,
            document => emit(document.into())?,
        }
    }
    let (mut reader, pools) = spool.into_pools()?;
    for places in pools {
        if places.len() < pool::MIN_DOCUMENTS {
            places
                .iter()
                .try_for_each(|&place| emit(reader.read(place)?.into()))?;
            continue;
        }
        let pool = Pool::fit(places.iter().map(|&place| reader.read(place)), analyzer)?;
        let blocks: Vec<_> = (0..places.len())
            .step_by(BLOCK)
            .map(|start| start..places.len().min(start + BLOCK))
            .collect();
        let mut places = places.iter();
        for blocks in blocks.chunks(8 * rayon::current_num_threads()) {
            let weights: Vec<_> = blocks
                .par_iter()
                .flat_map_iter(|block| pool.weights(block.clone(), weighing))
                .collect();
            for (weights, &place) in weights.into_iter().zip(&mut places) {
                emit(Weighed {
                    document: reader.read(place)?,
                    weights,
                })?;
            }
        }
    }
    Ok(())
}

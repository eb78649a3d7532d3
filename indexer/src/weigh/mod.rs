//! The per-corpus step: which terms each document gains, and how its own terms are reweighted.
//!
//! BM25 gives a term a share, from 0 to 1, of its idf. Every weight here is an amount added to that
//! share, so expansion changes neither a document's length nor any term's idf.

mod block;
mod formula;
mod neighbours;
mod phrases;
mod pool;
mod predictor;
mod spool;
mod terms;
mod vectors;
mod weight;

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
pub use block::BlockList;
pub(crate) use formula::PHRASE_WEIGHTS;
use formula::{Formula, LABEL_WEIGHTS};
pub(crate) use phrases::merged;
use pool::Pool;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use spool::Spool;
pub use weight::{Origin, TermWeight};

use crate::build::{TermNumber, Vocabulary};
use crate::settings::parse_name;
use crate::{Analyzer, Document, ScoredPhrase};

/// A rarer term or phrase, such as a name or an account number, never spreads to another document.
const MIN_DOCUMENTS: usize = 3;
/// Documents whose weights are computed together, in one matrix product.
const BLOCK: usize = 256;

/// A source of term weights, which can be left out to measure what it contributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The terms of the generated phrases, and how often the corpus's phrases have a term.
    Phrases,
    /// The word pairs of the corpus's generated phrases, matched as phrases.
    Pairs,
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

/// What is added to a document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weighing {
    /// Sources to leave out.
    pub without: Vec<Source>,
    /// A field, such as a tenant's id. Documents learn only from those with the same value.
    pub group_field: Option<String>,
    /// A field in which some documents have keyphrases. The others learn from them.
    pub keyphrase_field: Option<String>,
    /// Phrases never to add.
    pub blocked: BlockList,
}

impl Weighing {
    fn uses(&self, source: Source) -> bool {
        !self.without.contains(&source)
    }

    /// The keyphrases that the user gave a document.
    pub(crate) fn labels<'a>(&self, document: &'a Document) -> Result<Vec<&'a str>> {
        (self.keyphrase_field.as_ref()).map_or(Ok(Vec::new()), |name| document.phrases_in(name))
    }
}

/// A document with the weights that the corpus gives its terms.
pub(crate) struct Weighed {
    pub document: Document,
    pub weights: Vec<(Arc<str>, TermWeight)>,
    /// The absent phrases that the corpus proposes for it.
    pub proposed: Vec<ScoredPhrase>,
}

impl From<Document> for Weighed {
    fn from(document: Document) -> Self {
        Self {
            document,
            weights: Vec::new(),
            proposed: Vec::new(),
        }
    }
}

impl Weighed {
    /// The corpus's weights plus those of the phrases and labels, without what is blocked. `has`
    /// tells whether the document itself holds a term.
    pub fn all_weights(
        &self,
        weighing: &Weighing,
        vocabulary: &mut Vocabulary,
        has: impl Fn(TermNumber) -> bool,
    ) -> Result<FxHashMap<TermNumber, TermWeight>> {
        let Document {
            present, absent, ..
        } = &self.document;
        let phrases = (present.iter().chain(absent).chain(&self.proposed))
            .filter(|_| weighing.uses(Source::Phrases))
            .map(|scored| {
                let score = scored.score.clamp(0.0, 1.0);
                (&*scored.phrase, PHRASE_WEIGHTS.map(|full| full * score))
            });
        let labels = weighing.labels(&self.document)?.into_iter();
        let mut weights: FxHashMap<TermNumber, TermWeight> = FxHashMap::default();
        weights.reserve(self.weights.len());
        let mut terms = Vec::new();
        for (phrase, shares) in phrases.chain(labels.map(|label| (label, LABEL_WEIGHTS))) {
            vocabulary.analyse(phrase, &mut terms);
            for &term in &terms {
                let weight = weights.entry(term).or_insert(TermWeight {
                    share: 0.0,
                    origin: Origin::Document,
                });
                weight.share = weight.share.max(shares[usize::from(has(term))]);
            }
        }
        for (term, weight) in &self.weights {
            let entry = weights.entry(vocabulary.number(term));
            let sum = entry.and_modify(|sum| sum.share += weight.share);
            sum.or_insert(*weight).origin = weight.origin;
        }
        weights.retain(|&term, weight| !weight.is_negligible() || !has(term));
        weighing.blocked.remove_terms(&mut weights, vocabulary, has);
        Ok(weights)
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
    let mut spool = Spool::new(folder, weighing.group_field.as_deref())?;
    for document in documents {
        match document? {
            document if !document.vector.is_empty() => spool.push(&document)?,
            document => emit(document.into())?,
        }
    }
    let (reader, pools) = spool.into_pools()?;
    for places in pools {
        let documents = places.iter().map(|place| reader.read(place));
        if places.len() < MIN_DOCUMENTS {
            documents
                .into_iter()
                .try_for_each(|document| emit(document?.into()))?;
            continue;
        }
        let pool = Pool::fit(documents, weighing, analyzer)?;
        let formula = Formula::new(&pool.terms, weighing);
        let blocks: Vec<_> = (0..).step_by(BLOCK).zip(places.chunks(BLOCK)).collect();
        for blocks in blocks.chunks(4 * rayon::current_num_threads()) {
            let weighed = blocks.par_iter().map(|&(start, places)| {
                let documents = places.iter().map(|place| reader.read(place));
                let documents = documents.collect::<Result<_>>()?;
                pool.weigh(start..start + places.len(), documents, &formula, weighing)
            });
            let weighed: Vec<Vec<Weighed>> = weighed.collect::<Result<_>>()?;
            weighed.into_iter().flatten().try_for_each(&mut emit)?;
        }
    }
    Ok(())
}

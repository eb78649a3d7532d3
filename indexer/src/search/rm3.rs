//! RM3 pseudo-relevance feedback, with Anserini's filters, tie rules and precision.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Query, Searcher};
use crate::DocNumber;
use crate::analyzer::is_pair;
use crate::build::body_texts;

/// A term in a larger share of the documents is too common to be added.
const MAX_DOCUMENT_SHARE: f32 = 0.1;
const TERM_LENGTHS: std::ops::RangeInclusive<usize> = 2..=20;

/// The parameters of RM3. The defaults are Anserini's.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rm3 {
    /// How many of the first hits give terms.
    pub documents: usize,
    /// How many terms each of them gives, and how many are added in the end.
    pub terms: usize,
    /// The share of the weight that the original query keeps.
    pub original_weight: f32,
}

impl Default for Rm3 {
    fn default() -> Self {
        Self {
            documents: 10,
            terms: 10,
            original_weight: 0.5,
        }
    }
}

/// A query after feedback.
#[derive(Clone, Debug)]
pub struct Feedback {
    /// The query to search with.
    pub query: Query,
    /// Why feedback gave no term, if it gave none.
    pub nothing_added: Option<NoFeedback>,
}

/// Why RM3 could add no term to a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoFeedback {
    /// The query matches nothing.
    NoHits,
    /// The index is so small that every term counts as common.
    TooFewDocuments,
    /// The first hits have no term that passes the filters.
    NoUsableTerm,
}

impl fmt::Display for NoFeedback {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoHits => "no document matches the query",
            Self::TooFewDocuments => {
                "it takes only terms that occur in at most 10% of the documents, and the index has fewer than 10 documents"
            }
            Self::NoUsableTerm => {
                "every term of the first hits occurs in more than 10% of the documents, or is not 2 to 20 characters from a-z and 0-9"
            }
        })
    }
}

impl Searcher<'_> {
    /// Searches once and mixes the first hits' most frequent terms into the query.
    pub fn feedback(&self, query: &Query, rm3: Rm3) -> Result<Feedback> {
        ensure!(
            rm3.documents > 0 && rm3.terms > 0,
            "RM3 needs at least one document and one term"
        );
        ensure!(
            (0.0..=1.0).contains(&rm3.original_weight),
            "RM3's original weight must be from 0 to 1, not {}",
            rm3.original_weight
        );
        let hits = self.search(query, rm3.documents)?;
        let mut weighted = Vec::new();
        for hit in &hits {
            let terms = self.feedback_terms(hit.document, rm3.terms)?;
            let total: f32 = terms.iter().map(|(_, frequency)| frequency).sum();
            weighted.extend(
                terms
                    .into_iter()
                    .map(|(term, frequency)| (term, frequency / total * hit.score)),
            );
        }
        let mut added = heaviest_first(weighted);
        added.truncate(rm3.terms);
        let nothing_added = added.is_empty().then(|| match hits.len() {
            0 => NoFeedback::NoHits,
            _ if self.is_too_common(1) => NoFeedback::TooFewDocuments,
            _ => NoFeedback::NoUsableTerm,
        });
        let original = normalised(query.terms.clone(), rm3.original_weight);
        let query = Query::from_terms(original.chain(normalised(added, 1.0 - rm3.original_weight)));
        Ok(Feedback {
            query,
            nothing_added,
        })
    }

    /// A document's most frequent usable terms. Tantivy has no term vectors, so it is analysed again.
    fn feedback_terms(&self, document: DocNumber, wanted: usize) -> Result<Vec<(String, f32)>> {
        let info = self.index().info();
        let document = self.index().document(document)?;
        let body = body_texts(&document, info)?
            .into_iter()
            .map(|text| (text, 1.0));
        let texts = body.chain([(document.title.as_str(), self.bm25.ranking.title_weight)]);
        let occurrences = texts.flat_map(|(text, weight)| {
            let terms = info.analyzer.terms(text).into_iter();
            terms
                .filter(|term| is_plain(term))
                .map(move |term| (term, weight))
        });
        let mut kept = Vec::new();
        for (term, frequency) in heaviest_first(occurrences) {
            if kept.len() == wanted {
                break;
            }
            if !self.is_too_common(self.index().document_frequency(&term)?) {
                kept.push((term, frequency));
            }
        }
        Ok(kept)
    }

    fn is_too_common(&self, documents: u32) -> bool {
        // Anserini does not index empty documents, so they do not count.
        let all = u64::from(self.index().len()) - self.index().info().empty_documents;
        documents as f32 / all as f32 > MAX_DOCUMENT_SHARE
    }
}

fn is_plain(term: &str) -> bool {
    TERM_LENGTHS.contains(&term.len()) && term.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Adds up equal terms. Among equal weights the term that sorts first comes first.
fn heaviest_first(terms: impl IntoIterator<Item = (String, f32)>) -> Vec<(String, f32)> {
    let mut terms = Query::from_terms(terms).terms;
    terms.sort_by(|one, other| other.1.total_cmp(&one.1));
    terms
}

/// Scales the weights so that they add up to `share`. Pairs ride along, as most match nothing.
fn normalised(terms: Vec<(String, f32)>, share: f32) -> impl Iterator<Item = (String, f32)> {
    let total: f64 = terms
        .iter()
        .filter(|(term, _)| !is_pair(term))
        .map(|&(_, weight)| f64::from(weight))
        .sum();
    terms
        .into_iter()
        .map(move |(term, weight)| (term, share * (f64::from(weight) / total) as f32))
}

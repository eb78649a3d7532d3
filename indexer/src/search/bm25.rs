//! Lucene's BM25, in its precision and order of operations, so that scores agree to the last bit.

use std::ops::Range;

use anyhow::Result;
use tantivy::fieldnorm::FieldNormReader;

use crate::analyzer::is_pair;
use crate::{DocNumber, Index, Ranking, TermWeight};

/// However far expansion lowers a term, a document that has it still matches.
const LEAST_SHARE: f32 = 1.0 / 1024.0;

/// What a document has of a term: 1 + tf / (k1 × length norm). It does not depend on the query.
#[derive(Clone, Copy, Debug)]
pub struct Strength(f32);

impl Strength {
    /// The strength that earns `share` of a term's weight.
    fn earning(share: f32) -> Self {
        Self(1.0 / (1.0 - share))
    }

    /// The score for a term whose weight is its idf times its boost in the query.
    #[inline]
    pub fn score(self, weight: f32) -> f32 {
        weight - weight / self.0
    }
}

pub struct Bm25<'a> {
    pub index: &'a Index,
    pub ranking: Ranking,
    documents_with_terms: u32,
    /// For each document, 1 / (k1 × length norm).
    inverse_norms: Vec<f32>,
}

impl<'a> Bm25<'a> {
    pub fn new(index: &'a Index, ranking: Ranking) -> Self {
        let title_weight = ranking.title_weight;
        let weighted = |&(all, title): &(u32, u32)| {
            f64::from(all) + f64::from(title_weight - 1.0) * f64::from(title)
        };
        let documents_with_terms = index.lengths.iter().filter(|(all, _)| *all > 0).count() as u32;
        let total: f64 = index.lengths.iter().map(weighted).sum();
        let average = (total / f64::from(documents_with_terms)) as f32;
        // Lucene keeps a length in one byte, and scores by what is left of it.
        let by_norm: [f32; 256] = std::array::from_fn(|norm| {
            let length = FieldNormReader::id_to_fieldnorm(norm as u8) as f32;
            1.0 / ranking.length_norm(length, average)
        });
        let norm = |lengths| FieldNormReader::fieldnorm_to_id((weighted(lengths) + 0.5) as u32);
        let inverse_norms = index
            .lengths
            .iter()
            .map(|lengths| by_norm[usize::from(norm(lengths))])
            .collect();
        Self {
            index,
            ranking,
            documents_with_terms,
            inverse_norms,
        }
    }

    /// The idf of a term that so many documents have.
    pub fn idf(&self, holders: usize) -> f32 {
        idf(self.documents_with_terms.max(1) as usize, holders)
    }

    /// How many documents of `segments` have a term, and those that match it, in order.
    pub fn matches(
        &self,
        term: &str,
        segments: Range<usize>,
    ) -> Result<(usize, Vec<(DocNumber, Strength)>)> {
        let Ranking {
            title_weight,
            expansion_weight,
            ..
        } = self.ranking;
        let fields = &self.index.fields;
        let postings_if = |wanted: bool, field| match wanted {
            true => self.index.postings(field, term, segments.clone()),
            false => Ok(Vec::new()),
        };
        let in_contents = postings_if(!is_pair(term), fields.contents)?;
        let mut in_title =
            postings_if(title_weight != 1.0 && !in_contents.is_empty(), fields.title)?
                .into_iter()
                .peekable();
        let mut matches: Vec<_> = in_contents
            .iter()
            .map(|&(document, count)| {
                let title_count = in_title
                    .next_if(|&(next, _)| next == document)
                    .map_or(0, |(_, count)| count);
                let frequency = count as f32 + (title_weight - 1.0) * title_count as f32;
                (
                    document,
                    Strength(1.0 + frequency * self.inverse_norms[document as usize]),
                )
            })
            .collect();
        let weights = postings_if(expansion_weight > 0.0, fields.weights)?;
        let holders = if is_pair(term) {
            weights.len()
        } else {
            in_contents.len()
        };
        if !weights.is_empty() {
            matches = add_weights(matches, &weights, expansion_weight);
        }
        Ok((holders, matches))
    }
}

/// Merges two lists that are in document order.
fn add_weights(
    own: Vec<(DocNumber, Strength)>,
    weights: &[(DocNumber, u32)],
    factor: f32,
) -> Vec<(DocNumber, Strength)> {
    let mut merged = Vec::with_capacity(own.len() + weights.len());
    let mut own = own.into_iter().peekable();
    for &(document, frequency) in weights {
        merged.extend(std::iter::from_fn(|| {
            own.next_if(|&(next, _)| next < document)
        }));
        let share = own
            .next_if(|&(next, _)| next == document)
            .map_or(0.0, |(_, strength)| strength.score(1.0));
        let share = share + factor * TermWeight::share_of(frequency);
        merged.push((document, Strength::earning(share.max(LEAST_SHARE))));
    }
    merged.extend(own);
    merged
}

/// The idf of a term that is in `matching` of `all` documents.
pub fn idf(all: usize, matching: usize) -> f32 {
    let (all, matching) = (all as f64, matching as f64);
    (1.0 + (all - matching + 0.5) / (matching + 0.5)).ln() as f32
}

//! Lucene's BM25, in its precision and order of operations, so that scores agree to the last bit.

use anyhow::Result;
use tantivy::fieldnorm::FieldNormReader;

use crate::schema::FULL_WEIGHT;
use crate::{DocNumber, Index, Ranking};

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
        let Ranking {
            k1,
            b,
            title_weight,
            ..
        } = ranking;
        let weighted = |&(all, title): &(u32, u32)| {
            f64::from(all) + f64::from(title_weight - 1.0) * f64::from(title)
        };
        let documents_with_terms = index.lengths.iter().filter(|(all, _)| *all > 0).count() as u32;
        let total: f64 = index.lengths.iter().map(weighted).sum();
        let average = (total / f64::from(documents_with_terms)) as f32;
        // Lucene keeps a length in one byte, and scores by what is left of it.
        let by_norm: [f32; 256] = std::array::from_fn(|norm| {
            let length = FieldNormReader::id_to_fieldnorm(norm as u8) as f32;
            1.0 / (k1 * ((1.0 - b) + b * length / average))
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

    /// A term's idf, and the documents that match it, in order.
    pub fn matches(&self, term: &str) -> Result<(f32, Vec<(DocNumber, Strength)>)> {
        let Ranking {
            title_weight,
            absent_weight,
            ..
        } = self.ranking;
        let fields = &self.index.fields;
        let postings_if = |wanted: bool, field| match wanted {
            true => self.index.postings(field, term),
            false => Ok(Vec::new()),
        };
        let in_contents = self.index.postings(fields.contents, term)?;
        let mut in_title = postings_if(title_weight != 1.0, fields.title)?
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
        let added = postings_if(absent_weight > 0.0, fields.absent)?;
        if !added.is_empty() {
            matches.extend(added.iter().map(|&(document, weight)| {
                (
                    document,
                    Strength::earning(absent_weight * (weight as f32 / FULL_WEIGHT as f32)),
                )
            }));
            // The stable sort, because it merges the two sorted runs.
            matches.sort_by_key(|&(document, _)| document);
        }
        Ok((self.idf(in_contents.len()), matches))
    }

    fn idf(&self, documents: usize) -> f32 {
        let (all, matching) = (f64::from(self.documents_with_terms), documents as f64);
        (1.0 + (all - matching + 0.5) / (matching + 0.5)).ln() as f32
    }
}

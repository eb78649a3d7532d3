//! The index turned round: each document's scores by term, for other engines to take over.

use anyhow::Result;

use super::bm25::Bm25;
use crate::{DocNumber, Index};

/// What a query that has a term once gives a document, under the index's ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TermScore<'a> {
    /// The analysed term, or two adjacent ones joined by a space, which a query has wherever
    /// they are adjacent in it.
    pub term: &'a str,
    /// BM25's score for the document's text.
    pub text: f32,
    /// What expansion adds. It can be negative, but the sum is always above 0.
    pub expansion: f32,
}

impl Index {
    /// Calls `each` with every document in turn, and the scores of all terms that it matches.
    /// One segment's scores are in memory at a time.
    pub fn expansion_scores(
        &self,
        mut each: impl FnMut(DocNumber, &[TermScore]) -> Result<()>,
    ) -> Result<()> {
        let ranking = self.info().ranking;
        let [plain, expanded] = [ranking.with(None, None, None, Some(0.0)), ranking]
            .map(|ranking| Bm25::new(self, ranking));
        for (segment, (_, numbers)) in self.segments().enumerate() {
            let terms = self.terms(segment)?;
            let mut scores = vec![Vec::new(); numbers.len()];
            for term in &terms {
                let idf = expanded.idf(self.document_frequency(term)? as usize);
                let (_, own) = plain.matches(term, segment..segment + 1)?;
                let mut own = own.into_iter().peekable();
                for (document, strength) in expanded.matches(term, segment..segment + 1)?.1 {
                    let text = (own.next_if(|&(next, _)| next == document))
                        .map_or(0.0, |(_, strength)| strength.score(idf));
                    scores[(document - numbers.start) as usize].push(TermScore {
                        term,
                        text,
                        expansion: strength.score(idf) - text,
                    });
                }
            }
            (numbers.zip(scores)).try_for_each(|(document, scores)| each(document, &scores))?;
        }
        Ok(())
    }
}

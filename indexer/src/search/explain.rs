//! Says what each query term gave to a hit, and where the document has it.

use anyhow::Result;
use serde::Serialize;

use super::{Query, Searcher};
use crate::analyzer::pair;
use crate::{DocNumber, TermWeight, author_keyphrases};

/// One term's part in a document's score.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TermShare {
    /// The term, as stemmed, or two that are matched as a phrase.
    pub term: String,
    /// What it adds to the score.
    pub score: f32,
    /// Its boost in the query.
    pub boost: f32,
    /// Its idf.
    pub idf: f32,
    /// How often the title has it.
    pub in_title: usize,
    /// How often the text has it.
    pub in_text: usize,
    /// How often the indexed author keyphrases have it.
    pub in_author_keyphrases: usize,
    /// The generated phrases that brought it, if the document itself lacks it.
    pub generated: Vec<String>,
    /// What expansion adds to it, before the expansion weight.
    pub expansion: Option<TermWeight>,
}

impl Searcher<'_> {
    /// The query terms that a document matches, largest share first.
    pub fn explain(&self, query: &Query, document: DocNumber) -> Result<Vec<TermShare>> {
        let info = self.index().info();
        let analyzer = &info.analyzer;
        let stored = self.index().document(document)?;
        let mut keyphrases = author_keyphrases::select(&stored, &info.author_keyphrases, analyzer)?;
        keyphrases.extend(info.weighing.labels(&stored)?);
        let parts = [&stored.title, &stored.text, &keyphrases.join("\n")].map(|text| {
            let terms = analyzer.terms(text);
            [terms.windows(2).map(pair).collect(), terms].concat()
        });
        let mut shares = Vec::new();
        for (list, (term, boost)) in self.term_lists(query)?.iter().zip(&query.terms) {
            let Some(strength) = list.strength(document) else {
                continue;
            };
            let counts = parts
                .each_ref()
                .map(|terms| terms.iter().filter(|&other| other == term).count());
            let phrases = stored.absent.iter().map(|phrase| &phrase.phrase);
            let generated =
                phrases.filter(|phrase| counts == [0; 3] && analyzer.terms(phrase).contains(term));
            let [in_title, in_text, in_author_keyphrases] = counts;
            shares.push(TermShare {
                term: term.clone(),
                score: strength.score(boost * list.idf),
                boost: *boost,
                idf: list.idf,
                in_title,
                in_text,
                in_author_keyphrases,
                generated: generated.cloned().collect(),
                expansion: self
                    .index()
                    .term_weight(term, document)?
                    .filter(|_| self.bm25.ranking.expansion_weight > 0.0),
            });
        }
        shares.sort_by(|one, other| other.score.total_cmp(&one.score));
        Ok(shares)
    }
}

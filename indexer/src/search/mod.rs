//! Ranks the documents of an index with BM25.

mod bm25;
mod estimates;
mod explain;
mod forward;
mod rm3;
mod tantivy_query;
mod term_list;
#[cfg(test)]
mod tests;
mod top;

use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use bm25::Bm25;
pub(crate) use bm25::idf;
pub use explain::TermShare;
pub use forward::TermScore;
pub use rm3::{Feedback, NoFeedback, Rm3};
use rustc_hash::FxHashMap;
pub use tantivy_query::TantivyQuery;
use term_list::TermList;

use crate::analyzer::pair;
use crate::{DocNumber, Index, Ranking};

/// When the decoded terms of a searcher outgrow this, it forgets them all and starts again.
const CACHE_BYTES: usize = 1 << 30;

/// A bag of analysed terms and pairs of them, any of which may match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// Distinct and sorted, each with a boost above 0.
    terms: Vec<(String, f32)>,
}

impl Query {
    /// Adds up the boosts of equal terms.
    fn from_terms(terms: impl IntoIterator<Item = (String, f32)>) -> Self {
        let mut terms: Vec<_> = terms
            .into_iter()
            .filter(|&(_, boost)| boost > 0.0)
            .collect();
        terms.sort_by(|one, other| one.0.cmp(&other.0));
        terms.dedup_by(|repeat, kept| {
            let is_repeat = repeat.0 == kept.0;
            if is_repeat {
                kept.1 += repeat.1;
            }
            is_repeat
        });
        Self { terms }
    }

    /// The terms with their boosts.
    pub fn terms(&self) -> &[(String, f32)] {
        &self.terms
    }
}

/// A document that a query found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The document, for [`Index::id`] and [`Index::document`].
    pub document: DocNumber,
    /// Its BM25 score.
    pub score: f32,
}

#[derive(Default)]
struct Cache {
    lists: FxHashMap<String, Arc<TermList>>,
    bytes: usize,
}

/// Searches an index under one ranking, from any number of threads.
///
/// It keeps the terms that it has decoded, so one searcher should serve many queries.
pub struct Searcher<'a> {
    bm25: Bm25<'a>,
    cache: RwLock<Cache>,
}

impl<'a> Searcher<'a> {
    /// Fails if a parameter of `ranking` is out of range.
    pub fn new(index: &'a Index, ranking: Ranking) -> Result<Self> {
        ranking.check()?;
        Ok(Self {
            bm25: Bm25::new(index, ranking),
            cache: RwLock::default(),
        })
    }

    /// The index that is searched.
    pub fn index(&self) -> &'a Index {
        self.bm25.index
    }

    /// Analyses any text into a query. No character has a special meaning.
    pub fn query(&self, text: &str) -> Query {
        let info = self.index().info();
        let mut terms = info.analyzer.terms(text);
        if info.has_weighted_terms() && self.bm25.ranking.expansion_weight > 0.0 {
            terms.extend(terms.windows(2).map(pair).collect::<Vec<_>>());
        }
        Query::from_terms(terms.into_iter().map(|term| (term, 1.0)))
    }

    /// The best `hits` documents; equal scores are ordered by id.
    pub fn search(&self, query: &Query, hits: usize) -> Result<Vec<Hit>> {
        self.with_clauses(query, |clauses| top::top_hits(self.index(), clauses, hits))
    }

    fn with_clauses<T>(&self, query: &Query, rank: impl FnOnce(&[top::Clause]) -> T) -> Result<T> {
        let lists = self.term_lists(query)?;
        let clauses: Vec<top::Clause> = lists
            .iter()
            .zip(&query.terms)
            .filter(|(list, _)| !list.is_empty())
            .map(|(list, (_, boost))| (&**list, boost * list.idf))
            .collect();
        Ok(rank(&clauses))
    }

    fn term_lists(&self, query: &Query) -> Result<Vec<Arc<TermList>>> {
        let cached: Vec<_> = {
            let cache = self.cache.read().unwrap_or_else(PoisonError::into_inner);
            query
                .terms
                .iter()
                .map(|(term, _)| cache.lists.get(term).cloned())
                .collect()
        };
        let terms = cached.into_iter().zip(&query.terms);
        terms
            .map(|(list, (term, _))| list.map_or_else(|| self.decode(term), Ok))
            .collect()
    }

    fn decode(&self, term: &str) -> Result<Arc<TermList>> {
        let (holders, matches) = self.bm25.matches(term, 0..self.index().segments().len())?;
        let idf = self.bm25.idf(holders);
        let list = Arc::new(TermList::new(idf, &matches, self.index().len() as usize));
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        if cache
            .lists
            .insert(term.to_owned(), Arc::clone(&list))
            .is_none()
        {
            cache.bytes += term.len() + list.memory();
        }
        Ok(list)
    }
}

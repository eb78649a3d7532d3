//! Our ranking as a query of Tantivy's, for programs that add filters and collectors of their own.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tantivy::index::SegmentId;
use tantivy::query::{EnableScoring, Explanation, Scorer, Weight};
use tantivy::{DocId, DocSet, Score, SegmentReader, TERMINATED, TantivyError};

use super::{Query, Searcher, top};

/// The documents of a segment that match, in order, with their scores.
type Matches = Arc<[(DocId, Score)]>;

/// A [`tantivy::query::Query`] with the matches and scores of [`Searcher::search`].
///
/// It serves Tantivy searchers of the same commit as the [`Index`](crate::Index) that made it, and
/// gives an error in any other.
#[derive(Clone, Debug)]
pub struct TantivyQuery(FxHashMap<SegmentId, Matches>);

impl Searcher<'_> {
    /// Scores every match of `query`, for Tantivy to filter and collect.
    pub fn tantivy_query(&self, query: &Query) -> Result<TantivyQuery> {
        let index = self.index();
        let (documents, scores) = self.with_clauses(query, |all| top::all_scores(index, all))?;
        let segments = index.segments().map(|(id, numbers)| {
            let place = |number| documents.partition_point(|&document| document < number);
            let matches = (place(numbers.start)..place(numbers.end))
                .map(|at| (documents[at] - numbers.start, scores[at] as Score));
            (id, matches.collect())
        });
        Ok(TantivyQuery(segments.collect()))
    }
}

impl tantivy::query::Query for TantivyQuery {
    fn weight(&self, _: EnableScoring) -> tantivy::Result<Box<dyn Weight>> {
        Ok(Box::new(self.clone()))
    }
}

impl Weight for TantivyQuery {
    fn scorer(&self, reader: &SegmentReader, boost: Score) -> tantivy::Result<Box<dyn Scorer>> {
        let matches = self.0.get(&reader.segment_id()).ok_or_else(|| {
            let message = "the kpindex query is of another index or build; open both again";
            TantivyError::InvalidArgument(message.into())
        })?;
        Ok(Box::new(Cursor {
            matches: matches.clone(),
            place: 0,
            boost,
        }))
    }

    fn explain(&self, reader: &SegmentReader, document: DocId) -> tantivy::Result<Explanation> {
        let mut scorer = self.scorer(reader, 1.0)?;
        match scorer.seek(document) == document {
            true => Ok(Explanation::new("BM25 with expansion", scorer.score())),
            false => Err(TantivyError::InvalidArgument(format!(
                "document {document} does not match"
            ))),
        }
    }
}

struct Cursor {
    matches: Matches,
    place: usize,
    boost: Score,
}

impl DocSet for Cursor {
    fn advance(&mut self) -> DocId {
        self.place = self.matches.len().min(self.place + 1);
        self.doc()
    }

    fn seek(&mut self, target: DocId) -> DocId {
        self.place += self.matches[self.place..].partition_point(|&(other, _)| other < target);
        self.doc()
    }

    fn doc(&self) -> DocId {
        (self.matches.get(self.place)).map_or(TERMINATED, |&(document, _)| document)
    }

    fn size_hint(&self) -> u32 {
        self.matches.len() as u32
    }
}

impl Scorer for Cursor {
    fn score(&mut self) -> Score {
        (self.matches.get(self.place)).map_or(0.0, |&(_, score)| self.boost * score)
    }
}

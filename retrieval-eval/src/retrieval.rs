//! Searches many topics in parallel.

use anyhow::Result;
use kpindex_indexer::{Hit, NoFeedback, Query, Rm3, Searcher};
use rayon::prelude::*;

use crate::Topic;

/// How each topic is searched.
#[derive(Clone, Copy, Debug)]
pub struct Retrieval {
    /// The most documents to return.
    pub hits: usize,
    /// Feedback before the final search, if wanted.
    pub rm3: Option<Rm3>,
}

/// What a search found.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The query of the final search.
    pub query: Query,
    /// Best first.
    pub hits: Vec<Hit>,
    /// Why RM3 added no term, if it was asked to and added none.
    pub nothing_added: Option<NoFeedback>,
}

impl Retrieval {
    /// The depth of a TREC run.
    pub const RUN_DEPTH: usize = 1000;

    /// Searches for one text.
    pub fn answer(&self, searcher: &Searcher, text: &str) -> Result<Answer> {
        let (mut query, mut nothing_added) = (searcher.query(text), None);
        if let Some(rm3) = self.rm3 {
            let feedback = searcher.feedback(&query, rm3)?;
            (query, nothing_added) = (feedback.query, feedback.nothing_added);
        }
        Ok(Answer {
            hits: searcher.search(&query, self.hits)?,
            query,
            nothing_added,
        })
    }

    /// Searches for every topic on Rayon's threads. The answers are in the topics' order.
    pub fn answer_all(&self, searcher: &Searcher, topics: &[Topic]) -> Result<Vec<Answer>> {
        topics
            .par_iter()
            .map(|topic| self.answer(searcher, &topic.text))
            .collect()
    }
}

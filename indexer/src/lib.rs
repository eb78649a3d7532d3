//! Reads, expands, indexes and searches documents with Tantivy.
//!
//! A [`Corpus`] yields [`Document`]s, [`build`] writes any stream of them to a folder, and a
//! [`Searcher`] ranks the documents of the [`Index`] there with Lucene's BM25.

#![warn(missing_docs)]

mod analyzer;
mod author_keyphrases;
mod build;
mod corpus;
mod document;
mod expand;
mod export;
mod index;
mod journal;
mod lines;
mod revise;
mod schema;
mod search;
mod settings;
mod weigh;

pub use analyzer::{Analyzer, Stemmer};
pub use author_keyphrases::KeyphraseClass;
pub use build::{BuildOptions, BuildSummary, IndexFolder, build, store_ranking};
pub use corpus::{Corpus, FieldNames, Format, InvalidRecord, ReadOptions, Shard};
pub use document::Document;
pub use expand::{ExpandOptions, Expanded, expand};
pub use export::{ExportFormat, ExportSummary, export};
pub use index::{DocNumber, Index};
pub use journal::Journal;
pub use kpindex_models::phrase::ScoredPhrase;
pub use lines::Lines;
pub use revise::{Changes, Deletion, Update, delete};
pub use search::{
    Feedback, Hit, NoFeedback, Query, Rm3, Searcher, TantivyQuery, TermScore, TermShare,
};
pub use settings::{IndexInfo, Preset, Ranking};
/// The version of Tantivy that [`TantivyQuery`] is for.
pub use tantivy;
pub use weigh::{BlockList, Origin, Source, TermWeight, Weighing};

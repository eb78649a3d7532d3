//! Reads, expands, indexes and searches documents with Tantivy.
//!
//! A [`Corpus`] yields [`Document`]s, [`build`] writes any stream of them to a folder, and a
//! [`Searcher`] ranks the documents of the [`Index`] there with Lucene's BM25.
//! [`expand_by_default`] adds keyphrases on the way, and [`Searcher::tantivy_query`] hands the
//! ranking to a Tantivy program. The crate's `examples` show both.

#![warn(missing_docs)]

mod analyzer;
mod author_keyphrases;
mod build;
mod built_in;
mod checked;
mod commit;
mod corpus;
mod document;
mod expand;
mod export;
mod ids;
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
pub use built_in::expand_by_default;
pub use corpus::{Corpus, FieldNames, Format, InvalidRecord, ReadOptions, Shard};
pub use document::Document;
pub use expand::{ExpandOptions, Expanded, expand};
pub use export::{ExportFormat, ExportSummary, export};
pub use index::{DocNumber, Index};
pub use journal::Journal;
pub use kpindex_models::phrase::ScoredPhrase;
pub use kpindex_models::runtime::disable_telemetry;
pub use lines::Lines;
pub use revise::{Changes, Deletion, Update, delete};
pub use search::{
    Feedback, Hit, NoFeedback, Query, Rm3, Searcher, TantivyQuery, TermScore, TermShare,
};
pub use settings::{IndexInfo, Preset, Ranking};
/// The version of Tantivy that [`TantivyQuery`] is for.
pub use tantivy;
pub use weigh::{BlockList, Origin, Source, TermWeight, Weighing};

//! Retrieval experiments: topics, runs, metrics and significance. Also what needs both an index
//! and training: the data of recipes, and adaptation with its check.
//!
//! Runs are written as Anserini writes them and evaluated as trec_eval evaluates them.

#![warn(missing_docs)]

pub mod adapt;
mod evaluation;
mod metric;
mod qrels;
mod report;
pub mod reproduce;
mod retrieval;
mod rows;
mod run;
mod significance;
mod topics;
pub mod training;
mod tuning;

pub use evaluation::{Evaluation, RunScores, Scores};
pub use metric::Metric;
pub use qrels::Qrels;
pub use report::html_report;
pub use retrieval::{Answer, Retrieval};
pub use run::{Run, write_run};
pub use significance::{Comparison, Test};
pub use topics::{Topic, TopicField, Topics};
pub use tuning::{Tuning, candidate_rankings, tune};

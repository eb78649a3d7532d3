//! Options that several commands share, so that a flag means the same everywhere.

use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;

use anyhow::Result;
use clap::Args;
use kpindex_retrieval_eval::{Topic, TopicField, Topics};

use crate::output::note;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Print one JSON value, and nothing else, on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Common {
    pub fn threads(&self) -> NonZeroUsize {
        self.threads
            .or_else(|| thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }
}

#[derive(Args)]
pub struct TopicFields {
    /// The parts of a TREC topic that make the query: title, description, narrative
    /// [default: title, or description where topics share their titles]
    #[arg(long, value_name = "FIELD", value_delimiter = ',', requires = "topics")]
    topic_field: Vec<TopicField>,
}

impl TopicFields {
    pub fn read(&self, path: &Path) -> Result<Vec<Topic>> {
        let topics = Topics::read(path, &self.topic_field)?;
        if topics.chose_descriptions {
            note(
                "note: the queries are the descriptions, since most topics have no title of their own; --topic-field chooses",
            );
        }
        Ok(topics.list)
    }
}

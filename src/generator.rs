//! The generators that `build` and `reproduce` can run.

use std::fmt;
use std::io::Write;

use anyhow::{Result, bail};
use clap::ValueEnum;
use kpindex_indexer::Corpus;
use kpindex_retrieval_eval::reproduce::Expander;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Generator {
    /// Run no model; documents that are already expanded keep their phrases
    #[default]
    None,
}

impl fmt::Display for Generator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Expands corpora for `reproduce`.
pub struct ModelExpander;

impl Expander for ModelExpander {
    fn fingerprint(&mut self, generator: &str) -> Result<String> {
        bail!("there is no generator named `{generator}`")
    }

    fn expand(&mut self, generator: &str, _corpus: Corpus, _output: &mut dyn Write) -> Result<()> {
        bail!("there is no generator named `{generator}`")
    }
}

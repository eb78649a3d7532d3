//! Expanded corpora, computed once and kept.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kpindex_indexer::Corpus;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Collection;

/// Runs the generators that experiments name.
pub trait Expander {
    /// A text that changes whenever the generator's output would: its model, its settings.
    fn fingerprint(&mut self, generator: &str) -> Result<String>;

    /// Writes every document of `corpus`, expanded, as a line of JSON.
    fn expand(&mut self, generator: &str, corpus: Corpus, output: &mut dyn Write) -> Result<()>;
}

/// The file in `cache` that holds the expanded corpus, which is written if it is not there.
pub fn expanded_corpus(
    collection: &Collection,
    generator: &str,
    expander: &mut dyn Expander,
    cache: &Path,
) -> Result<PathBuf> {
    let corpus = Corpus::open(&collection.corpus)?.excluding(collection.exclude.as_deref())?;
    let mut key = Sha256::new();
    key.update(format!(
        "{generator}\n{}\n",
        expander.fingerprint(generator)?
    ));
    for path in corpus.files().iter().chain(&collection.exclude) {
        let bytes = File::open(path)
            .and_then(|mut file| io::copy(&mut file, &mut key))
            .with_context(|| format!("cannot read {}", path.display()))?;
        key.update(bytes.to_le_bytes());
    }
    let path = cache.join(format!("expanded-{:.16x}.jsonl", key.finalize()));
    if !path.exists() {
        // Under another name until it is whole, so that a killed run leaves nothing to be trusted.
        let mut partial = fs::create_dir_all(cache)
            .and_then(|()| NamedTempFile::new_in(cache))
            .map(BufWriter::new)
            .with_context(|| format!("cannot write to {}", cache.display()))?;
        expander.expand(generator, corpus, &mut partial)?;
        partial.into_inner()?.persist(&path)?;
    }
    Ok(path)
}

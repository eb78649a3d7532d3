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
    let corpus = collection.read(&collection.corpus)?;
    let mut key = Sha256::new();
    let (version, one_in) = (env!("CARGO_PKG_VERSION"), collection.one_in);
    let fingerprint = expander.fingerprint(generator)?;
    key.update(format!("{version} {generator} {one_in:?}\n{fingerprint}\n"));
    let judgements = one_in.map(|_| &collection.qrels);
    for path in corpus
        .files()
        .iter()
        .chain(&collection.exclude)
        .chain(judgements)
    {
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

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    /// Copies the documents, and fails after that if its model is "broken".
    struct Copier {
        model: &'static str,
        calls: usize,
    }

    impl Expander for Copier {
        fn fingerprint(&mut self, _: &str) -> Result<String> {
            Ok(self.model.to_owned())
        }

        fn expand(&mut self, _: &str, corpus: Corpus, output: &mut dyn Write) -> Result<()> {
            self.calls += 1;
            for document in corpus {
                writeln!(output, "{}", serde_json::to_string(&document?)?)?;
            }
            ensure!(self.model != "broken");
            Ok(())
        }
    }

    #[test]
    fn expands_again_only_when_the_corpus_or_the_model_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let (corpus, cache) = (
            folder.path().join("corpus.jsonl"),
            folder.path().join("cache"),
        );
        let collection = Collection {
            corpus: vec![corpus.clone()],
            exclude: None,
            one_in: None,
            topics: PathBuf::new(),
            topic_fields: Vec::new(),
            qrels: PathBuf::new(),
        };
        for (text, model, calls) in [
            ("a", "one", 1),
            ("a", "one", 0),
            ("b", "one", 1),
            ("b", "two", 1),
            ("a", "broken", 1),
            ("a", "broken", 1),
        ] {
            let line = format!("{{\"id\":\"1\",\"title\":\"\",\"text\":\"{text}\"}}\n");
            fs::write(&corpus, &line).unwrap();
            let mut copier = Copier { model, calls: 0 };
            let path = expanded_corpus(&collection, "copy", &mut copier, &cache);
            assert_eq!(copier.calls, calls);
            assert_eq!(
                path.ok().map(|path| fs::read_to_string(path).unwrap()),
                (model != "broken").then_some(line)
            );
        }
    }
}

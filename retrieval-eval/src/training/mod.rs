//! Reads the documents that a recipe names.

mod wikipedia;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kpindex_indexer::{Corpus, Document};
use kpindex_training::LabelledDocument;
use kpindex_training::recipe::{Recipe, Stage};

/// A recipe's documents.
#[expect(missing_docs)]
pub struct RecipeData {
    pub train: Vec<LabelledDocument>,
    pub valid: Vec<LabelledDocument>,
}

impl RecipeData {
    /// The recipe's paths start from `folder`.
    pub fn read(recipe: &Recipe, folder: &Path) -> Result<Self> {
        let data = &recipe.data;
        let [train, valid] = [&data.train, &data.valid].map(|paths| paths.below(folder));
        ensure!(
            !train.is_empty(),
            "the recipe names no `train` under [data]"
        );
        Ok(Self {
            train: match recipe.stage {
                Stage::PreTraining => wikipedia::read_passages(&train, recipe)?,
                Stage::Adaptation => {
                    let documents = part(&train, data.skip, data.limit)?;
                    documents
                        .map(|document| document.map(unlabelled))
                        .collect::<Result<_>>()?
                }
                Stage::FineTuning => read_labelled(&train, data.skip, data.limit)?,
            },
            valid: match valid.is_empty() {
                true => Vec::new(),
                false => read_labelled(&valid, data.valid_skip, data.valid_limit)?,
            },
        })
    }
}

fn part(
    paths: &[PathBuf],
    skip: usize,
    limit: Option<usize>,
) -> Result<impl Iterator<Item = Result<Document>>> {
    // An error among the skipped documents is still one.
    let numbered = Corpus::open(paths)?.enumerate();
    let after = numbered.filter(move |(number, document)| *number >= skip || document.is_err());
    Ok(after
        .map(|(_, document)| document)
        .take(limit.unwrap_or(usize::MAX)))
}

fn unlabelled(Document { title, text, .. }: Document) -> LabelledDocument {
    LabelledDocument {
        title,
        text,
        keyphrases: Vec::new(),
    }
}

pub(crate) fn labelled(document: Document) -> Result<LabelledDocument> {
    Ok(LabelledDocument {
        keyphrases: document.keyphrases()?,
        ..unlabelled(document)
    })
}

/// Up to `limit` documents after the first `skip`, less those without keyphrases, which would
/// teach that nothing is one.
pub fn read_labelled(
    paths: &[PathBuf],
    skip: usize,
    limit: Option<usize>,
) -> Result<Vec<LabelledDocument>> {
    let mut documents: Vec<_> = part(paths, skip, limit)?
        .map(|document| labelled(document?))
        .collect::<Result<_>>()?;
    documents.retain(|document| !document.keyphrases.is_empty());
    ensure!(
        !documents.is_empty(),
        "no document of {} has `keyphrases`",
        listed(paths)
    );
    Ok(documents)
}

fn listed(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    names.join(", ")
}

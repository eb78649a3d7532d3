//! Writes an index's documents for other search engines, with all that expansion added to them.
//!
//! From an index and not from expanded documents, since the weights are fitted to the corpus.

mod anserini;
mod engine;
mod parts;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::parts::Parts;
use crate::build::body_texts;
use crate::{Document, Index, IndexInfo, Preset};

/// The engine to write for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// OpenSearch 3 and later: bulk files, a mapping and a query template.
    OpenSearch,
    /// The same for Elasticsearch, and for OpenSearch before version 3.
    Elasticsearch,
    /// Anserini's JSON collections.
    Anserini,
}

/// What an export wrote.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExportSummary {
    /// The number of documents.
    pub documents: u64,
    /// The number of files that hold them.
    pub parts: u64,
}

impl ExportFormat {
    /// Whether an export in some format has a file of this name.
    pub fn writes(name: &str) -> bool {
        [engine::MAPPING, engine::TEMPLATE].contains(&name)
            || engine::PARTS.matches(name)
            || anserini::PARTS.matches(name)
    }
}

/// Writes `index` into the empty `folder`, and calls `on_document` after each document.
///
/// Unless `with_expansion`, the documents are written as they would be without a model.
pub fn export(
    index: &Index,
    folder: &Path,
    format: ExportFormat,
    with_expansion: bool,
    mut on_document: impl FnMut(),
) -> Result<ExportSummary> {
    let mut info = index.info().clone();
    if !with_expansion {
        info.ranking.expansion_weight = 0.0;
    }
    let info = &info;
    ensure!(
        with_expansion || info.preset != Preset::Paper || info.phrases == 0,
        "the paper preset mixed this index's phrases into its text, so they cannot be left out"
    );
    let is_anserini = format == ExportFormat::Anserini;
    if !is_anserini {
        for (name, contents) in [
            (engine::MAPPING, engine::mapping(info, format)?),
            (engine::TEMPLATE, engine::template(info)),
        ] {
            fs::write(folder.join(name), format!("{contents:#}\n"))?;
        }
    }
    let mut parts = Parts::new(
        folder,
        if is_anserini {
            anserini::PARTS
        } else {
            engine::PARTS
        },
    );
    index.expansion_scores(|number, scores| {
        let (mut document, mut scores) = (index.document(number)?, scores.to_vec());
        if !with_expansion {
            (document.present, document.absent) = Default::default();
            scores.iter_mut().for_each(|score| score.expansion = 0.0);
        }
        let lines = match is_anserini {
            true => anserini::line(&document, &scores, info),
            false => engine::bulk_lines(&document, &scores, info),
        };
        on_document();
        parts.write(&lines.with_context(|| format!("document {:.100}", document.id))?)
    })?;
    Ok(ExportSummary {
        documents: index.len().into(),
        parts: parts.finish()?,
    })
}

/// The phrases that the index searches as part of the document's text.
fn appended_phrases<'a>(document: &'a Document, info: &IndexInfo) -> Result<Vec<&'a str>> {
    let mut texts = body_texts(document, info)?;
    texts.retain(|&text| !std::ptr::eq(text, document.text.as_str()));
    Ok(texts)
}

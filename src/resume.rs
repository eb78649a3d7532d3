//! Runs the model so that an interrupted command can take up its work again.

use anyhow::Result;
use kpindex_indexer::{ExpandOptions, Journal};
use kpindex_retrieval_eval::reproduce::Expander;

use crate::generator::{Documents, GeneratorKind, ModelOptions};
use crate::output::{counted, note};

/// What tells one model and its settings from another, unless no model runs.
pub fn fingerprint(mut model: &ModelOptions, kind: GeneratorKind) -> Result<Option<String>> {
    let runs = kind != GeneratorKind::None;
    runs.then(|| model.fingerprint(&kind.to_string()))
        .transpose()
}

/// Expands the documents that are not expanded yet, here or in the `journal`.
pub fn expand(
    model: &ModelOptions,
    kind: GeneratorKind,
    documents: Documents,
    journal: Option<&Journal>,
) -> Result<Documents> {
    let options = ExpandOptions {
        keep_expanded: true,
        ..ExpandOptions::default()
    };
    let Some(journal) = journal else {
        return model.expand(kind, documents, options);
    };
    journal.around(documents, |documents| {
        model.expand(kind, documents, options)
    })
}

/// Removes the journal. Returns how many documents came from it.
pub fn finish(journal: Option<Journal>) -> u64 {
    let resumed = journal.map_or(0, Journal::finish);
    if resumed > 0 {
        let documents = counted(resumed, "document");
        note(format_args!(
            "resumed: an earlier run had expanded {documents}"
        ));
    }
    resumed
}

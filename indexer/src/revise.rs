//! Adds, replaces and deletes documents. The index is written anew from the documents that it
//! stores, so the result is that of a fresh build, and the model sees only new text.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::{BuildOptions, DocNumber, Document, Index, IndexFolder};

/// What an update did with the documents that it was given.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Changes {
    /// Those with a new id.
    pub added: u64,
    /// Those that differ from the stored document with their id.
    pub replaced: u64,
    /// Those that do not.
    pub unchanged: u64,
}

/// An update of an index in progress.
#[derive(Clone)]
pub struct Update {
    old: Arc<Index>,
    /// The changes so far, and which stored documents they have reached.
    progress: Arc<Mutex<(Changes, Vec<bool>)>>,
}

impl Update {
    /// Takes the [current](IndexFolder::current) index of a folder.
    pub fn new(old: Index) -> Self {
        let reached = vec![false; old.len() as usize];
        Self {
            old: Arc::new(old),
            progress: Arc::new(Mutex::new((Changes::default(), reached))),
        }
    }

    /// All documents of the new index: `documents`, with their stored expansions where the title
    /// and text are the same, and then the stored ones that they do not replace.
    pub fn merge<I>(&self, documents: I) -> impl Iterator<Item = Result<Document>> + use<I>
    where
        I: Iterator<Item = Result<Document>>,
    {
        let (given, kept, old) = (self.clone(), self.clone(), self.old.clone());
        let kept = (0..old.len()).filter(move |&number| !kept.progress().1[number as usize]);
        documents
            .map(move |document| given.compare(document?))
            .chain(kept.map(move |number| old.source_document(number)))
    }

    /// The changes so far.
    pub fn changes(&self) -> Changes {
        self.progress().0
    }

    fn progress(&self) -> std::sync::MutexGuard<'_, (Changes, Vec<bool>)> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn compare(&self, document: Document) -> Result<Document> {
        let (changes, reached) = &mut *self.progress();
        let Some(number) = self.old.find(&document.id) else {
            changes.added += 1;
            return Ok(document);
        };
        reached[number as usize] = true;
        let stored = self.old.source_document(number)?;
        let has_same_text = stored.title == document.title && stored.text == document.text;
        match has_same_text && stored.fields == document.fields {
            true => changes.unchanged += 1,
            false => changes.replaced += 1,
        }
        Ok(match has_same_text && !document.expanded {
            true => Document {
                fields: document.fields,
                ..stored
            },
            false => document,
        })
    }
}

/// What a deletion did.
#[derive(Clone, Debug, Serialize)]
pub struct Deletion {
    /// How many documents it removed.
    pub deleted: usize,
    /// How many are left.
    pub documents: usize,
    /// The ids that the index did not have.
    pub missing: Vec<String>,
}

/// Removes the documents with `ids` from the index at `path`, and all that others learnt from them.
pub fn delete(path: &Path, ids: &[String]) -> Result<Deletion> {
    let mut folder = IndexFolder::open(path)?;
    let old = (folder.current()?).context("the index's build has not finished")?;
    let deleted: FxHashSet<DocNumber> = ids.iter().filter_map(|id| old.find(id)).collect();
    if !deleted.is_empty() {
        let kept = (0..old.len()).filter(|number| !deleted.contains(number));
        let documents = kept.map(|number| old.source_document(number));
        folder.write(documents, &BuildOptions::of(old.info()), |_| Ok(()))?;
    }
    let missing = ids.iter().filter(|id| old.find(id).is_none());
    Ok(Deletion {
        deleted: deleted.len(),
        documents: old.len() as usize - deleted.len(),
        missing: missing.cloned().collect(),
    })
}

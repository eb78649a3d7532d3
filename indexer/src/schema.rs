//! The fields of the Tantivy index, which are the same under every preset.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tantivy::TantivyDocument;
use tantivy::schema::{
    FAST, Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value,
};

use crate::{Document, ScoredPhrase};

/// The names of the fast fields. The lengths are exact, unlike Tantivy's field norms, so that the
/// title can be weighted at search time.
pub const ID: &str = "id";
pub const LENGTH: &str = "length";
pub const TITLE_LENGTH: &str = "title_length";

#[derive(Clone)]
pub struct Fields {
    pub schema: Schema,
    /// The terms of the title, the text and any appended phrases.
    pub contents: Field,
    /// The terms of the title once more, and the title as stored.
    pub title: Field,
    /// What expansion adds to terms: each frequency is a [`TermWeight`](crate::TermWeight).
    pub weights: Field,
    pub length: Field,
    pub title_length: Field,
    id: Field,
    text: Field,
    other_fields: Field,
    phrases: Field,
    vector: Field,
    filters: Field,
}

impl Fields {
    pub fn new() -> Self {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("kpindex")
            .set_index_option(IndexRecordOption::WithFreqs);
        let searched = TextOptions::default().set_indexing_options(indexing);
        let mut schema = Schema::builder();
        Self {
            contents: schema.add_text_field("contents", searched.clone()),
            title: schema.add_text_field("title", searched.clone() | STORED),
            weights: schema.add_text_field("weights", searched),
            length: schema.add_u64_field(LENGTH, FAST),
            title_length: schema.add_u64_field(TITLE_LENGTH, FAST),
            id: schema.add_text_field(ID, FAST | STORED),
            text: schema.add_text_field("text", STORED),
            other_fields: schema.add_text_field("fields", STORED),
            phrases: schema.add_text_field("phrases", STORED),
            vector: schema.add_bytes_field("vector", STORED),
            filters: schema.add_json_field("filters", FAST),
            schema: schema.build(),
        }
    }

    /// Opens the Tantivy index in `folder`, if it is one of ours.
    pub fn open_index(&self, folder: &Path) -> Result<tantivy::Index> {
        ensure!(
            folder.exists(),
            "there is no such folder; `kpindex build` makes an index"
        );
        ensure!(
            folder.join("meta.json").is_file(),
            "it is not a kpindex index"
        );
        let index = tantivy::Index::open_in_dir(folder)
            .ok()
            .context("its meta.json is unreadable, damaged or another program's")?;
        ensure!(
            index.schema() == self.schema,
            "it is a Tantivy index that this kpindex did not build"
        );
        Ok(index)
    }

    /// `proposed` are the absent phrases that the corpus gives the document.
    pub fn store(&self, document: &Document, proposed: &[ScoredPhrase]) -> Result<TantivyDocument> {
        let mut stored = TantivyDocument::with_capacity(document.text.len() + 512);
        stored.add_text(self.id, &document.id);
        stored.add_text(self.title, &document.title);
        stored.add_text(self.text, &document.text);
        if !document.fields.is_empty() {
            stored.add_text(self.other_fields, serde_json::to_string(&document.fields)?);
        }
        if document.expanded || !document.absent.is_empty() {
            stored.add_text(
                self.phrases,
                serde_json::to_string(&(&document.present, &document.absent, proposed))?,
            );
        }
        if !document.vector.is_empty() {
            stored.add_bytes(self.vector, bytemuck::cast_slice(&document.vector));
        }
        Ok(stored)
    }

    pub fn add_filters(&self, record: &mut TantivyDocument, document: &Document, names: &[String]) {
        let value = |name: &String| Some((name.clone(), document.field(name)?.clone().into()));
        if !names.is_empty() {
            record.add_object(self.filters, names.iter().filter_map(value).collect());
        }
    }

    /// The reverse of [`Self::store`].
    pub fn restore(&self, stored: &TantivyDocument) -> Result<(Document, Vec<ScoredPhrase>)> {
        let get = |field| stored.get_first(field).and_then(|value| value.as_str());
        let text_of = |field| get(field).unwrap_or_default().to_owned();
        let phrases = get(self.phrases).map(serde_json::from_str).transpose()?;
        let expanded = phrases.is_some();
        let (present, absent, proposed) = phrases.unwrap_or_default();
        let vector = (stored.get_first(self.vector)).and_then(|value| value.as_bytes());
        let document = Document {
            id: text_of(self.id),
            title: text_of(self.title),
            text: text_of(self.text),
            fields: get(self.other_fields)
                .map(serde_json::from_str)
                .transpose()?
                .unwrap_or_default(),
            present,
            absent,
            expanded,
            vector: bytemuck::cast_slice(vector.unwrap_or_default()).to_vec(),
        };
        Ok((document, proposed))
    }
}

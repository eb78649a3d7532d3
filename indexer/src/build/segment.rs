//! Writes one Tantivy segment through Tantivy's serialisers.
//!
//! Tantivy's own segment writer learns a frequency only by being given the term that many times,
//! which is too slow for quantised weights, and it hashes every term again after the analyzer.

use anyhow::Result;
use tantivy::directory::TerminatingWrite;
use tantivy::fastfield::FastFieldsWriter;
use tantivy::fieldnorm::FieldNormsSerializer;
use tantivy::index::{SegmentComponent, SegmentMeta};
use tantivy::postings::InvertedIndexSerializer;
use tantivy::store::StoreWriter;
use tantivy::{Index, Segment};

use super::inverter::Inverter;
use super::vocabulary::{TermNumber, Vocabulary};
use crate::schema::Fields;
use crate::weigh::Weighed;
use crate::{Document, IndexInfo, Preset, author_keyphrases};

/// Rough costs in memory, at their peak while the segment is written.
const BYTES_PER_POSTING: usize = 16;
const BYTES_PER_TERM: usize = 200;
const BYTES_PER_DOCUMENT: usize = 150;

pub struct SegmentBuilder<'a> {
    segment: Segment,
    fields: &'a Fields,
    info: &'a IndexInfo,
    documents: u32,
    vocabulary: Vocabulary,
    terms: Vec<TermNumber>,
    contents: Inverter,
    title: Inverter,
    weights: Inverter,
    columns: FastFieldsWriter,
    store: StoreWriter,
}

impl<'a> SegmentBuilder<'a> {
    pub fn new(index: &Index, fields: &'a Fields, info: &'a IndexInfo) -> Result<Self> {
        let segment = index.new_segment();
        let settings = index.settings();
        let compress_on_own_thread = false;
        let store = StoreWriter::new(
            segment.open_write(SegmentComponent::Store)?,
            settings.docstore_compression,
            settings.docstore_blocksize,
            compress_on_own_thread,
        )?;
        Ok(Self {
            segment,
            fields,
            info,
            documents: 0,
            vocabulary: Vocabulary::new(info.analyzer),
            terms: Vec::new(),
            contents: Inverter::default(),
            title: Inverter::default(),
            weights: Inverter::default(),
            columns: FastFieldsWriter::from_schema_and_tokenizer_manager(
                &fields.schema,
                index.fast_field_tokenizer().clone(),
            )?,
            store,
        })
    }

    pub fn add(&mut self, weighed: &Weighed) -> Result<()> {
        let document = &weighed.document;
        self.vocabulary.analyse(&document.title, &mut self.terms);
        self.title.count(&self.terms);
        self.contents.count(&self.terms);
        for text in body_texts(document, self.info)? {
            self.vocabulary.analyse(text, &mut self.terms);
            self.contents.count(&self.terms);
        }
        if self.info.preset == Preset::Default {
            self.add_weights(weighed)?;
        }
        self.weights.end_document();
        let mut record = self.fields.store(document, &weighed.proposed)?;
        (self.fields).add_filters(&mut record, document, &self.info.filter_fields);
        record.add_u64(self.fields.length, self.contents.end_document().into());
        record.add_u64(self.fields.title_length, self.title.end_document().into());
        self.columns.add_document(&record)?;
        self.store.store(&record, &self.fields.schema)?;
        self.documents += 1;
        Ok(())
    }

    fn add_weights(&mut self, weighed: &Weighed) -> Result<()> {
        let has = |term| self.contents.has(term);
        for (term, weight) in weighed.all_weights(&self.info.weighing, &mut self.vocabulary, has)? {
            *self.weights.frequency(term) = weight.to_frequency();
        }
        Ok(())
    }

    pub fn memory(&self) -> usize {
        (self.contents.len() + self.title.len() + self.weights.len()) * BYTES_PER_POSTING
            + self.vocabulary.len() * BYTES_PER_TERM
            + self.documents as usize * BYTES_PER_DOCUMENT
    }

    pub fn finish(mut self) -> Result<SegmentMeta> {
        let terms = self.vocabulary.into_sorted();
        let mut postings = InvertedIndexSerializer::open(&self.segment)?;
        let mut norms = FieldNormsSerializer::from_write(
            self.segment.open_write(SegmentComponent::FieldNorms)?,
        )?;
        for (field, inverter) in [
            (self.fields.contents, self.contents),
            (self.fields.title, self.title),
            (self.fields.weights, self.weights),
        ] {
            inverter.write(field, &terms, &mut postings, &mut norms)?;
        }
        postings.close()?;
        norms.close()?;
        let mut columns = self.segment.open_write(SegmentComponent::FastFields)?;
        self.columns.serialize(&mut columns, None)?;
        columns.terminate()?;
        self.store.close()?;
        Ok(self.segment.with_max_doc(self.documents).meta().clone())
    }
}

/// What `contents` holds beside the title: the text, and the phrases that are appended to it.
pub fn body_texts<'a>(document: &'a Document, info: &IndexInfo) -> Result<Vec<&'a str>> {
    let mut texts = author_keyphrases::select(document, &info.author_keyphrases, &info.analyzer)?;
    texts.push(&document.text);
    if info.preset == Preset::Paper {
        texts.extend(document.absent.iter().map(|phrase| phrase.phrase.as_str()));
    }
    Ok(texts)
}

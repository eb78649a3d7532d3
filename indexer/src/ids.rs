//! The ids of an index's documents.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use tantivy::SegmentReader;

use crate::DocNumber;
use crate::schema::ID;

/// All ids, in memory: Tantivy's dictionary decodes a block for each, too slow for 1,000 hits.
#[derive(Default)]
pub struct Ids {
    text: String,
    /// For each document, where its id is in `text`.
    spans: Vec<Range<usize>>,
    /// The documents in the byte order of their ids, and each one's place in that order.
    sorted: OnceLock<(Vec<DocNumber>, Vec<u32>)>,
}

impl Ids {
    pub fn add_segment(&mut self, reader: &SegmentReader) -> Result<()> {
        let column = reader.fast_fields().str(ID)?.context("it has no ids")?;
        let mut spans = Vec::with_capacity(column.num_terms());
        let mut text = std::mem::take(&mut self.text).into_bytes();
        let mut ids = column.dictionary().stream()?;
        while ids.advance() {
            spans.push(text.len()..text.len() + ids.key().len());
            text.extend_from_slice(ids.key());
        }
        self.text = String::from_utf8(text)?;
        self.spans.reserve(spans.len());
        for ordinal in column.ords().values.iter() {
            let span = spans.get(ordinal as usize).context("an id is missing")?;
            self.spans.push(span.clone());
        }
        Ok(())
    }

    fn sorted(&self) -> &(Vec<DocNumber>, Vec<u32>) {
        self.sorted.get_or_init(|| {
            let mut order: Vec<DocNumber> = (0..self.spans.len() as DocNumber).collect();
            // Each segment's ids are sorted in `text`, and the stable sort merges such runs quickly.
            order.sort_unstable_by_key(|&document| self.spans[document as usize].start);
            order.sort_by_key(|&document| self.get(document));
            let mut ranks = vec![0; order.len()];
            for (rank, &document) in (0..).zip(&order) {
                ranks[document as usize] = rank;
            }
            (order, ranks)
        })
    }

    /// For each document, the place of its id in byte order.
    pub fn ranks(&self) -> &[u32] {
        &self.sorted().1
    }

    pub fn find(&self, id: &str) -> Option<DocNumber> {
        let (order, _) = self.sorted();
        let place = order.binary_search_by_key(&id, |&document| self.get(document));
        Some(order[place.ok()?])
    }

    #[inline]
    pub fn get(&self, document: DocNumber) -> &str {
        &self.text[self.spans[document as usize].clone()]
    }
}

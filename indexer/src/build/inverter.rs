//! Collects one field's term frequencies by document, and writes them out by term.

use std::sync::Arc;

use anyhow::Result;
use tantivy::directory::FileSlice;
use tantivy::fieldnorm::{FieldNormReader, FieldNormsSerializer};
use tantivy::postings::InvertedIndexSerializer;
use tantivy::schema::Field;

use super::vocabulary::TermNumber;

#[derive(Default)]
pub struct Inverter {
    /// Each document's distinct terms with their frequencies, one document after another.
    entries: Vec<(TermNumber, u32)>,
    /// Where each finished document's entries end.
    ends: Vec<u32>,
    /// Where the current document's entries start.
    start: u32,
    /// For each term, the position after its latest entry.
    latest: Vec<u32>,
    norms: Vec<u8>,
    total_length: u64,
}

impl Inverter {
    /// The frequency of `term` in the current document, which the caller must leave above 0.
    #[inline]
    pub fn frequency(&mut self, term: TermNumber) -> &mut u32 {
        if self.latest.len() <= term as usize {
            self.latest.resize(term as usize + 1, 0);
        }
        let latest = &mut self.latest[term as usize];
        if *latest <= self.start {
            self.entries.push((term, 0));
            *latest = self.entries.len() as u32;
        }
        &mut self.entries[*latest as usize - 1].1
    }

    pub fn count(&mut self, terms: &[TermNumber]) {
        for &term in terms {
            *self.frequency(term) += 1;
        }
    }

    /// Whether the current document has `term`.
    pub fn has(&self, term: TermNumber) -> bool {
        self.latest
            .get(term as usize)
            .is_some_and(|&latest| latest > self.start)
    }

    /// Ends the current document and returns its length.
    pub fn end_document(&mut self) -> u32 {
        let length = self.entries[self.start as usize..]
            .iter()
            .map(|&(_, frequency)| frequency)
            .sum();
        self.start = self.entries.len() as u32;
        self.ends.push(self.start);
        self.norms.push(FieldNormReader::fieldnorm_to_id(length));
        self.total_length += u64::from(length);
        length
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn write(
        self,
        field: Field,
        sorted_terms: &[(Arc<str>, TermNumber)],
        index: &mut InvertedIndexSerializer,
        norms: &mut FieldNormsSerializer,
    ) -> Result<()> {
        let (bounds, postings) = self.by_term(sorted_terms.len());
        norms.serialize_field(field, &self.norms)?;
        let norms = FieldNormReader::open(FileSlice::from(self.norms))?;
        let mut writer = index.new_field(field, self.total_length, Some(norms))?;
        for (term, number) in sorted_terms {
            let number = *number as usize;
            let postings = &postings[bounds[number] as usize..bounds[number + 1] as usize];
            if !postings.is_empty() {
                writer.new_term(term.as_bytes(), postings.len() as u32, true)?;
                for &(document, frequency) in postings {
                    writer.write_doc(document, frequency, &[]);
                }
                writer.close_term()?;
            }
        }
        Ok(writer.close()?)
    }

    /// A counting sort into (document, frequency) pairs, with the bounds of each term's pairs.
    fn by_term(&self, terms: usize) -> (Vec<u32>, Vec<(u32, u32)>) {
        let mut bounds = vec![0; terms + 1];
        for &(term, _) in &self.entries {
            bounds[term as usize + 1] += 1;
        }
        for term in 0..terms {
            bounds[term + 1] += bounds[term];
        }
        let mut free = bounds.clone();
        let mut postings = vec![(0, 0); self.entries.len()];
        let mut start = 0;
        for (document, &end) in (0..).zip(&self.ends) {
            for &(term, frequency) in &self.entries[start..end as usize] {
                let free = &mut free[term as usize];
                postings[*free as usize] = (document, frequency);
                *free += 1;
            }
            start = end as usize;
        }
        (bounds, postings)
    }
}

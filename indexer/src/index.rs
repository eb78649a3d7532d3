//! An index opened for reading, with its documents numbered across segments.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tantivy::DocSet;
use tantivy::index::SegmentId;
use tantivy::postings::Postings;
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::store::StoreReader;
use tantivy::{InvertedIndexReader, SegmentReader};

use crate::analyzer::is_pair;
use crate::checked::CheckedDirectory;
use crate::commit::{Commit, META};
use crate::ids::Ids;
use crate::schema::{Fields, LENGTH, TITLE_LENGTH};
use crate::weigh::merged;
use crate::{Document, IndexInfo, ScoredPhrase, TermWeight};

/// A document's place in an open [`Index`], from 0. It differs from one build to the next.
pub type DocNumber = u32;

struct Segment {
    id: SegmentId,
    first: DocNumber,
    end: DocNumber,
    store: StoreReader,
    searched: [(Field, Arc<InvertedIndexReader>); 3],
}

impl Segment {
    fn searched(&self, field: Field) -> &InvertedIndexReader {
        let found = self
            .searched
            .iter()
            .find(|(searched, _)| *searched == field);
        &found.expect("only searched fields are asked for").1
    }
}

/// A snapshot of an index; later builds do not change it.
pub struct Index {
    info: IndexInfo,
    pub(crate) fields: Fields,
    directory: CheckedDirectory,
    segments: Vec<Segment>,
    /// Each document's number of terms, and how many of them are in the title.
    pub(crate) lengths: Vec<(u32, u32)>,
    ids: Ids,
}

impl Index {
    /// Opens the index in `folder`, which may be write-protected.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::read(folder).with_context(|| format!("cannot open the index {}", folder.display()))
    }

    fn read(folder: &Path) -> Result<Self> {
        let read_meta = || fs::read(folder.join(META)).unwrap_or_default();
        loop {
            let meta = read_meta();
            let index = Self::read_commit(folder, meta.clone());
            // A build that commits meanwhile removes the files that were being opened.
            if read_meta() == meta {
                return index;
            }
        }
    }

    fn read_commit(folder: &Path, meta_json: Vec<u8>) -> Result<Self> {
        let fields = Fields::new();
        let Commit { info, checksums } = Commit::read(&fields.open_index(folder)?.load_metas()?)?;
        let directory = CheckedDirectory::open(folder, meta_json, checksums)?;
        let tantivy = tantivy::Index::open(directory.clone())?;
        let mut index = Self {
            info,
            fields,
            directory,
            segments: Vec::new(),
            lengths: Vec::new(),
            ids: Ids::default(),
        };
        for segment in tantivy.searchable_segments()? {
            ensure!(
                !segment.meta().has_deletes(),
                "another program deleted documents from it; build it again"
            );
            // Tantivy would bury the cause in its own message.
            (index.add_segment(&segment)).or_else(|error| index.check().and(Err(error)))?;
        }
        Ok(index)
    }

    /// Checks every file for damage. Otherwise a part is checked when it is first read.
    pub fn check(&self) -> Result<()> {
        Ok(self.directory.check()?)
    }

    fn add_segment(&mut self, segment: &tantivy::Segment) -> Result<()> {
        let reader = &SegmentReader::open(segment)?;
        let searched = |field| reader.inverted_index(field).map(|terms| (field, terms));
        let Fields {
            contents,
            title,
            weights,
            ..
        } = self.fields;
        self.segments.push(Segment {
            id: segment.id(),
            first: self.len(),
            end: self.len() + reader.max_doc(),
            // No cache: hits are scattered, and threads would queue for it.
            store: reader.get_store_reader(0)?,
            searched: [searched(contents)?, searched(title)?, searched(weights)?],
        });
        let columns = reader.fast_fields();
        let (lengths, title_lengths) = (columns.u64(LENGTH)?, columns.u64(TITLE_LENGTH)?);
        let lengths = lengths.values.iter().zip(title_lengths.values.iter());
        self.lengths
            .extend(lengths.map(|(all, title)| (all as u32, title as u32)));
        self.ids.add_segment(reader)
    }

    /// How the index was built, and its ranking.
    pub fn info(&self) -> &IndexInfo {
        &self.info
    }

    /// Whether every document has been deleted.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The number of documents.
    pub fn len(&self) -> u32 {
        self.lengths.len() as u32
    }

    /// A document's id.
    #[inline]
    pub fn id(&self, document: DocNumber) -> &str {
        self.ids.get(document)
    }

    /// The document with `id`.
    pub fn find(&self, id: &str) -> Option<DocNumber> {
        self.ids.find(id)
    }

    /// For each document, the place of its id among all ids in byte order, which breaks ties.
    pub(crate) fn id_ranks(&self) -> &[u32] {
        self.ids.ranks()
    }

    /// A document. Its absent phrases include those that the corpus proposed.
    pub fn document(&self, document: DocNumber) -> Result<Document> {
        let (mut document, proposed) = self.stored(document)?;
        document.absent = merged(document.absent, proposed);
        Ok(document)
    }

    /// A document as it was given to the build.
    pub(crate) fn source_document(&self, document: DocNumber) -> Result<Document> {
        Ok(self.stored(document)?.0)
    }

    fn stored(&self, document: DocNumber) -> Result<(Document, Vec<ScoredPhrase>)> {
        let segment = self.segment_of(document);
        let stored = segment.store.get(document - segment.first)?;
        self.fields.restore(&stored)
    }

    /// Each segment with the numbers of its documents.
    pub(crate) fn segments(&self) -> impl ExactSizeIterator<Item = (SegmentId, Range<DocNumber>)> {
        (self.segments.iter()).map(|segment| (segment.id, segment.first..segment.end))
    }

    /// The terms that a segment's documents match, sorted.
    pub(crate) fn terms(&self, segment: usize) -> Result<Vec<String>> {
        let mut terms = Vec::new();
        for field in [self.fields.contents, self.fields.weights] {
            let mut stream = self.segments[segment].searched(field).terms().stream()?;
            while stream.advance() {
                terms.push(str::from_utf8(stream.key())?.to_owned());
            }
        }
        terms.sort();
        terms.dedup();
        Ok(terms)
    }

    /// How many documents have `term` in their own text.
    pub(crate) fn document_frequency(&self, term: &str) -> Result<u32> {
        // No document gains a pair that its text lacks.
        let field = match is_pair(term) {
            true => self.fields.weights,
            false => self.fields.contents,
        };
        let mut frequency = 0;
        for segment in &self.segments {
            let found = segment.searched(field).terms().get(term)?;
            frequency += found.map_or(0, |term| term.doc_freq);
        }
        Ok(frequency)
    }

    /// What expansion adds to `term` in a document.
    pub(crate) fn term_weight(
        &self,
        term: &str,
        document: DocNumber,
    ) -> Result<Option<TermWeight>> {
        let segment = self.segment_of(document);
        let reader = segment.searched(self.fields.weights);
        let Some(term) = reader.terms().get(term)? else {
            return Ok(None);
        };
        let mut postings =
            reader.read_postings_from_terminfo(&term, IndexRecordOption::WithFreqs)?;
        let wanted = document - segment.first;
        let is_there = postings.doc() <= wanted && postings.seek(wanted) == wanted;
        Ok(is_there.then(|| TermWeight::from_frequency(postings.term_freq())))
    }

    fn segment_of(&self, document: DocNumber) -> &Segment {
        &self.segments[self
            .segments
            .partition_point(|segment| segment.first <= document)
            - 1]
    }

    /// The documents of `segments` that have `term` in `field`, in order, with its frequency.
    pub(crate) fn postings(
        &self,
        field: Field,
        term: &str,
        segments: Range<usize>,
    ) -> Result<Vec<(DocNumber, u32)>> {
        let mut postings = Vec::new();
        for segment in &self.segments[segments] {
            let reader = segment.searched(field);
            let Some(term) = reader.terms().get(term)? else {
                continue;
            };
            postings.reserve(term.doc_freq as usize);
            let mut blocks =
                reader.read_block_postings_from_terminfo(&term, IndexRecordOption::WithFreqs)?;
            while !blocks.docs().is_empty() {
                let block = blocks.docs().iter().zip(blocks.freqs());
                postings.extend(
                    block.map(|(&document, &frequency)| (segment.first + document, frequency)),
                );
                blocks.advance();
            }
        }
        Ok(postings)
    }
}

//! An index opened for reading, with its documents numbered across segments.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tantivy::DocSet;
use tantivy::index::{IndexMeta, SegmentComponent, SegmentId};
use tantivy::postings::Postings;
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::store::StoreReader;
use tantivy::{InvertedIndexReader, SegmentReader};

use crate::analyzer::is_pair;
use crate::schema::{Fields, ID, LENGTH, TITLE_LENGTH};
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
        let ids =
            |commit: &IndexMeta| -> Vec<_> { commit.segments.iter().map(|s| s.id()).collect() };
        loop {
            let tantivy = Fields::new().open_index(folder)?;
            let commit = tantivy.load_metas()?;
            let segments = ids(&commit);
            let index = Self::read_commit(&tantivy, commit);
            // A build that commits meanwhile removes the files that were being opened.
            if index.is_ok() || ids(&tantivy.load_metas()?) == segments {
                return index;
            }
        }
    }

    fn read_commit(tantivy: &tantivy::Index, commit: IndexMeta) -> Result<Self> {
        let mut index = Self {
            info: IndexInfo::of_commit(&commit)?,
            fields: Fields::new(),
            segments: Vec::new(),
            lengths: Vec::new(),
            ids: Ids::default(),
        };
        for segment in commit.segments {
            ensure!(
                !segment.has_deletes(),
                "another program deleted documents from it; build it again"
            );
            index
                .add_segment(&tantivy.segment(segment))
                .context("it is damaged; build it again")?;
        }
        index.ids.rank();
        Ok(index)
    }

    fn add_segment(&mut self, segment: &tantivy::Segment) -> Result<()> {
        use SegmentComponent::{FastFields, FieldNorms, Positions, Postings, Store, Terms};

        // Tantivy trusts its files, and panics or misreads when one is damaged.
        for component in [Terms, Postings, Positions, FieldNorms, FastFields, Store] {
            let path = segment.relative_path(component);
            let is_intact = segment
                .index()
                .directory()
                .validate_checksum(&path)
                .unwrap_or(false);
            ensure!(is_intact, "{} is missing or has changed", path.display());
        }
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
        let order = &self.ids.order;
        let place = order.binary_search_by_key(&id, |&document| self.id(document));
        Some(order[place.ok()?])
    }

    /// The place of a document's id among all ids in byte order, which breaks ties.
    pub(crate) fn id_rank(&self, document: DocNumber) -> u32 {
        self.ids.ranks[document as usize]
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
        let stored = segment
            .store
            .get(document - segment.first)
            .context("the index is damaged; build it again")?;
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

/// All ids, in memory: Tantivy's dictionary decodes a block for each, too slow for 1,000 hits.
#[derive(Default)]
struct Ids {
    text: String,
    /// For each document, where its id is in `text`.
    spans: Vec<Range<usize>>,
    /// For each document, the place of its id in byte order.
    ranks: Vec<u32>,
    /// The documents in that order.
    order: Vec<DocNumber>,
}

impl Ids {
    fn add_segment(&mut self, reader: &SegmentReader) -> Result<()> {
        let column = reader.fast_fields().str(ID)?.context("it has no ids")?;
        let mut spans = Vec::new();
        let mut ids = column.dictionary().stream()?;
        while ids.advance() {
            let start = self.text.len();
            self.text.push_str(str::from_utf8(ids.key())?);
            spans.push(start..self.text.len());
        }
        for ordinal in column.ords().values.iter() {
            self.spans.push(
                spans
                    .get(ordinal as usize)
                    .context("an id is missing")?
                    .clone(),
            );
        }
        Ok(())
    }

    fn rank(&mut self) {
        let mut order: Vec<DocNumber> = (0..self.spans.len() as DocNumber).collect();
        // Each segment's ids are sorted in `text`, and the stable sort merges such runs quickly.
        order.sort_unstable_by_key(|&document| self.spans[document as usize].start);
        order.sort_by_key(|&document| self.get(document));
        self.ranks = vec![0; order.len()];
        for (rank, &document) in (0..).zip(&order) {
            self.ranks[document as usize] = rank;
        }
        self.order = order;
    }

    #[inline]
    fn get(&self, document: DocNumber) -> &str {
        &self.text[self.spans[document as usize].clone()]
    }
}

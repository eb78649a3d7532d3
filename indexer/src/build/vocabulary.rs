//! Numbers the terms of a segment, analysing each spelling only once.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Analyzer;
use crate::analyzer::for_each_word;

pub type TermNumber = u32;

/// A word of up to 16 bytes, padded with zeros, which compares and hashes as two integers.
type PackedWord = (u64, u64);

/// Stands where a stop word's term would.
const NO_TERM: TermNumber = TermNumber::MAX;
/// Stands for every word that is too long to pack, and is never remembered.
const TOO_LONG: PackedWord = (0, 0);

#[derive(Default)]
pub struct Vocabulary {
    analyzer: Analyzer,
    numbers: FxHashMap<Arc<str>, TermNumber>,
    terms: Vec<Arc<str>>,
    short_words: FxHashMap<PackedWord, TermNumber>,
    words: Vec<Range<usize>>,
}

impl Vocabulary {
    pub fn new(analyzer: Analyzer) -> Self {
        Self {
            analyzer,
            ..Self::default()
        }
    }

    /// Replaces `terms` by the numbers of the terms of `text`.
    pub fn analyse(&mut self, text: &str, terms: &mut Vec<TermNumber>) {
        // Finding words is full of unpredictable branches. Kept apart from them, and with no
        // branch for stop words, the look-ups can wait for memory side by side.
        let mut words = std::mem::take(&mut self.words);
        for_each_word(text, |word| words.push(word));
        terms.resize(words.len(), NO_TERM);
        let mut count = 0;
        for word in words.drain(..) {
            let packed = pack(text.as_bytes(), word.clone());
            let term = match self.short_words.get(&packed) {
                Some(&term) => term,
                None => self.add(&text[word], packed),
            };
            terms[count] = term;
            count += usize::from(term != NO_TERM);
        }
        terms.truncate(count);
        self.words = words;
    }

    #[cold]
    fn add(&mut self, word: &str, packed: PackedWord) -> TermNumber {
        let term = self
            .analyzer
            .term(word)
            .map_or(NO_TERM, |term| self.number(&term));
        if packed != TOO_LONG {
            self.short_words.insert(packed, term);
        }
        term
    }

    /// The number of an analysed term, if it has one yet.
    pub fn find(&self, term: &str) -> Option<TermNumber> {
        self.numbers.get(term).copied()
    }

    /// The number of an analysed term.
    pub fn number(&mut self, term: &str) -> TermNumber {
        self.find(term).unwrap_or_else(|| {
            let (term, number) = (Arc::<str>::from(term), self.terms.len() as TermNumber);
            self.terms.push(term.clone());
            self.numbers.insert(term, number);
            number
        })
    }

    pub fn term(&self, number: TermNumber) -> &str {
        &self.terms[number as usize]
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    /// The terms in the order of a term dictionary.
    pub fn into_sorted(self) -> Vec<(Arc<str>, TermNumber)> {
        let mut terms: Vec<_> = self.numbers.into_iter().collect();
        terms.sort_unstable();
        terms
    }
}

#[inline]
fn pack(text: &[u8], word: Range<usize>) -> PackedWord {
    let Some(padding) = 16_usize.checked_sub(word.len()) else {
        return TOO_LONG;
    };
    // Reading past the word and masking is far faster than a copy of varying length.
    let bytes = text[word.start..]
        .first_chunk()
        .copied()
        .unwrap_or_else(|| {
            let mut bytes = [0; 16];
            bytes[..word.len()].copy_from_slice(&text[word]);
            bytes
        });
    let packed = u128::from_le_bytes(bytes) & (u128::MAX >> (8 * padding));
    (packed as u64, (packed >> 64) as u64)
}

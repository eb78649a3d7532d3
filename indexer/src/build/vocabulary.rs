//! Numbers the terms of a segment, analysing each spelling only once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::Analyzer;
use crate::analyzer::for_each_word;

pub type TermNumber = u32;

/// A word of up to 16 bytes, padded with zeros, which compares and hashes as two integers.
type PackedWord = (u64, u64);

pub struct Vocabulary {
    analyzer: Analyzer,
    numbers: FxHashMap<String, TermNumber>,
    /// `None` for a stop word.
    short_words: FxHashMap<PackedWord, Option<TermNumber>>,
}

impl Vocabulary {
    pub fn new(analyzer: Analyzer) -> Self {
        Self {
            analyzer,
            numbers: FxHashMap::default(),
            short_words: FxHashMap::default(),
        }
    }

    /// Replaces `terms` by the numbers of the terms of `text`.
    pub fn analyse(&mut self, text: &str, terms: &mut Vec<TermNumber>) {
        terms.clear();
        for_each_word(text, |word| {
            let packed = pack(text.as_bytes(), word.clone());
            let term = match packed.and_then(|packed| self.short_words.get(&packed)) {
                Some(&term) => term,
                None => self.add(&text[word], packed),
            };
            terms.extend(term);
        });
    }

    #[cold]
    fn add(&mut self, word: &str, packed: Option<PackedWord>) -> Option<TermNumber> {
        let next = self.numbers.len() as TermNumber;
        let term = self
            .analyzer
            .term(word)
            .map(|term| *self.numbers.entry(term).or_insert(next));
        self.short_words.extend(packed.map(|packed| (packed, term)));
        term
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    /// The terms in the order of a term dictionary.
    pub fn into_sorted(self) -> Vec<(String, TermNumber)> {
        let mut terms: Vec<_> = self.numbers.into_iter().collect();
        terms.sort_unstable();
        terms
    }
}

#[inline]
fn pack(text: &[u8], word: Range<usize>) -> Option<PackedWord> {
    let padding = 16_usize.checked_sub(word.len())?;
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
    Some((packed as u64, (packed >> 64) as u64))
}

//! Chooses the pieces of a passage that the network reads. Its time grows with their number, and
//! the start of a text with the most telling of its later words says nearly as much as the whole.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::network::batch::Placed;
use crate::tokenizer::{Passage, Word};

/// A passage counts as at most so long, which is what sentence encoders read.
pub const COUNTED_PIECES: usize = 256;
/// Budgets are multiples of this, so that documents share batches without padding.
const BUDGET_STEP: usize = 8;
/// The share of the budget that goes to the start of the passage.
const LEAD_SHARE: f32 = 0.6;
/// So far into the passage, a word is worth half.
const HALF_WORTH_AT: f32 = 150.0;
const WORTH_OF_NUMBERS: f32 = 0.3;

/// How much of a passage is read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skim {
    /// The share of its pieces.
    pub share: f32,
    /// But never fewer than so many.
    pub least: usize,
}

impl Skim {
    pub(crate) fn check(self) -> Result<()> {
        ensure!(
            self.share > 0.0 && self.share <= 1.0,
            "the share of a document that is read must be above 0 and at most 1"
        );
        ensure!(self.least >= 8, "skim.least must be 8 or more");
        Ok(())
    }

    fn budget(self, pieces: usize) -> usize {
        let share = self.share * pieces.min(COUNTED_PIECES) as f32;
        match self.share < 1.0 {
            true => (share / BUDGET_STEP as f32).round() as usize * BUDGET_STEP,
            false => share as usize,
        }
        .max(self.least)
    }
}

/// How rare each piece is in the training documents: a digit a piece, which counts the halvings
/// of the share of them that have it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rarity(String);

impl Rarity {
    /// Counts the documents that have each piece.
    pub fn count<'a>(documents: impl Iterator<Item = &'a [u32]>) -> Self {
        let (mut counts, mut total) = (Vec::new(), 0.0f32);
        for pieces in documents {
            let mut pieces = pieces.to_vec();
            pieces.sort_unstable();
            pieces.dedup();
            let needed = pieces.last().map_or(0, |&last| last as usize + 1);
            counts.resize(counts.len().max(needed), 0.0f32);
            pieces.iter().for_each(|&at| counts[at as usize] += 1.0);
            total += 1.0;
        }
        let digit = |count: &f32| char::from(b'0' + (total / count).log2().round().min(9.0) as u8);
        Self(counts.iter().map(digit).collect())
    }

    /// That of the rarest of some pieces, from 0 to 9.
    pub fn of(&self, pieces: &[u32]) -> f32 {
        let digit = |&piece: &u32| self.0.as_bytes().get(piece as usize).unwrap_or(&b'9');
        let rarest = pieces.iter().map(digit).max();
        rarest.map_or(0.0, |digit| digit.saturating_sub(b'0').into())
    }
}

/// What the network reads of a passage.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// The pieces, each with its position in the passage, so that the network sees the gaps.
    pub tokens: Vec<Placed>,
    /// How many words are read from the start without a gap.
    pub lead_words: usize,
}

impl Excerpt {
    /// Without a `skim`, all of the passage.
    pub fn new(passage: &Passage, skim: Option<Skim>, rarity: &Rarity) -> Self {
        let length = passage.pieces.len();
        let budget = skim.map_or(length, |skim| skim.budget(length).min(length));
        let mut is_read = vec![budget == length; length];
        if budget < length {
            choose(passage, budget, rarity, &mut is_read);
        }
        let mut tokens: Vec<Placed> = (passage.pieces.iter().zip(0..).zip(&is_read))
            .filter(|&(_, &is_read)| is_read)
            .map(|((&piece, position), _)| Placed { piece, position })
            .collect();
        // The end marker follows the last piece that is read.
        if let [.., last, end] = &mut tokens[..] {
            end.position = last.position + 1;
        }
        let lead = is_read.iter().take_while(|&&is_read| is_read).count();
        Self {
            tokens,
            lead_words: (passage.words).partition_point(|word| word.pieces.end <= lead),
        }
    }

    /// The token that begins `word`, if that is read.
    pub fn token_of(&self, word: &Word) -> Option<usize> {
        let start = word.pieces.start as u32;
        let inner = &self.tokens[..self.tokens.len() - 1];
        inner.binary_search_by_key(&start, |at| at.position).ok()
    }
}

/// Marks exactly `budget` pieces: the markers, the lead, and the telling words that it lacks.
fn choose(passage: &Passage, budget: usize, rarity: &Rarity, is_read: &mut [bool]) {
    let lead = (LEAD_SHARE * budget as f32) as usize;
    is_read[..lead].fill(true);
    is_read[is_read.len() - 1] = true;
    let mut left = budget - lead - 1;

    let mut by_stem: FxHashMap<&str, (&Word, f32)> = FxHashMap::default();
    for word in passage.words.iter().filter(|word| word.is_content) {
        by_stem.entry(&word.stem).or_insert((word, 0.0)).1 += 1.0;
    }
    let later = by_stem
        .into_values()
        .filter(|(word, _)| word.pieces.end > lead);
    let mut later: Vec<(f32, &Word)> = later
        .map(|(word, count)| (count * worth(passage, word, rarity), word))
        .collect();
    later.sort_by(|a, b| (b.0.total_cmp(&a.0)).then(a.1.pieces.start.cmp(&b.1.pieces.start)));
    for (_, word) in later {
        let pieces = &mut is_read[word.pieces.clone()];
        let missing = pieces.iter().filter(|&&is_read| !is_read).count();
        if missing <= left {
            pieces.fill(true);
            left -= missing;
        }
    }
    let unread = is_read.iter_mut().filter(|is_read| !**is_read);
    unread.take(left).for_each(|is_read| *is_read = true);
}

/// What one occurrence of a word tells, for the pieces that it costs.
fn worth(passage: &Passage, word: &Word, rarity: &Rarity) -> f32 {
    let kind = match word.stem.bytes().all(|byte| byte.is_ascii_digit()) {
        true => WORTH_OF_NUMBERS,
        false => 1.0,
    };
    let cost = (word.pieces.len() as f32).powf(0.3);
    let lateness = 1.0 + word.pieces.start as f32 / HALF_WORTH_AT;
    kind * rarity.of(passage.pieces_of(word)) / (cost * lateness)
}

//! A document as One2Seq reads it, with the plain facts about each piece that guide copying. Two
//! layers would need far more training to work those out for themselves.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Markers;
use crate::tokenizer::Passage;
use crate::words::StemmedText;

/// The features that depend on the document alone.
const FIXED: usize = 9;
/// With those that depend on the target so far.
pub(super) const FEATURES: usize = FIXED + 4;
/// Bounds the counting in a long document.
const COUNTED_RUNS: usize = 10_000;

/// The part of a document that the model reads.
pub struct Source {
    /// Its pieces and words.
    pub passage: Passage,
    /// For each feature, a number for each piece.
    fixed: [Vec<f32>; FIXED],
}

impl Source {
    /// Words are counted in the whole `document`, beyond the passage.
    pub fn new(passage: Passage, document: &StemmedText) -> Self {
        let mut counts: FxHashMap<&str, f32> = FxHashMap::default();
        for stems in document.runs(2).take(COUNTED_RUNS) {
            *counts.entry(stems).or_default() += 1.0;
        }
        let frequency = |stems: &str| counts.get(stems).map_or(0.0, |count| count.ln());
        let words = &passage.words;
        let pairs: Vec<f32> = words
            .windows(2)
            .map(|pair| match pair[0].is_content && pair[1].is_content {
                true => frequency(&format!("{} {}", pair[0].stem, pair[1].stem)),
                false => 0.0,
            })
            .collect();
        let title: FxHashSet<&str> = words[..passage.title_words]
            .iter()
            .map(|word| word.stem.as_str())
            .collect();
        let mut fixed = std::array::from_fn(|_| vec![0.0; passage.pieces.len()]);
        for (number, word) in words.iter().enumerate() {
            let pair =
                |first: Option<usize>| first.and_then(|at| pairs.get(at)).copied().unwrap_or(0.0);
            for piece in word.pieces.clone() {
                let features: [f32; FIXED] = [
                    1.0,
                    (piece == word.pieces.start).into(),
                    word.is_content.into(),
                    (number < passage.title_words).into(),
                    (word.is_content && title.contains(word.stem.as_str())).into(),
                    if word.is_content {
                        frequency(&word.stem)
                    } else {
                        0.0
                    },
                    pair(Some(number)),
                    pair(number.checked_sub(1)),
                    (number as f32).ln_1p() / 4.0,
                ];
                for (row, feature) in fixed.iter_mut().zip(features) {
                    row[piece] = feature;
                }
            }
        }
        Self { passage, fixed }
    }

    /// Writes the features of copying each piece after `target`, a padded row for each feature.
    pub(super) fn write_features(&self, target: &[u32], markers: &Markers, rows: &mut [f32]) {
        let (pieces, length) = (&self.passage.pieces, rows.len() / FEATURES);
        for (row, fixed) in rows.chunks_mut(length).zip(&self.fixed) {
            row[..fixed.len()].copy_from_slice(fixed);
        }
        let mut earlier = markers.phrases(target);
        let current = earlier.next_back().unwrap_or_default();
        let earlier: Vec<&[u32]> = earlier.collect();
        let repeats: Vec<u32> = earlier
            .iter()
            .filter_map(|phrase| phrase.strip_prefix(current)?.first().copied())
            .collect();
        let written = earlier.concat();
        for (at, piece) in pieces.iter().enumerate() {
            let follows = !current.is_empty() && pieces[..at].last() == current.last();
            let features = [
                follows,
                follows && pieces[..at].ends_with(current),
                written.contains(piece),
                repeats.contains(piece),
            ];
            for (feature, holds) in (FIXED..FEATURES).zip(features) {
                rows[feature * length + at] = holds.into();
            }
        }
    }
}

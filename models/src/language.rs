//! The languages that a model knows. In any other, its phrases and its vector would be noise.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::tokenizer::Passage;

/// Text is suspect only if the tokenizer must break up this share of its words. Trigrams alone
/// take many a technical title for Latin or French.
const BROKEN_WORDS: f32 = 0.25;
/// A language is known if this share of the training documents is in it.
const LEAST_SHARE: f32 = 0.05;
/// How many training documents are looked at.
const SAMPLE: usize = 500;

/// ISO 639-3 codes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Languages(BTreeSet<String>);

impl Default for Languages {
    fn default() -> Self {
        Self([whatlang::Lang::Eng.code().to_owned()].into())
    }
}

fn language_of(text: &str) -> Option<&'static str> {
    let found = whatlang::detect(text).filter(whatlang::Info::is_reliable)?;
    Some(found.lang().code())
}

impl Languages {
    /// Adds the languages of a model's training texts.
    pub fn learn<'a>(&mut self, texts: impl ExactSizeIterator<Item = &'a str>) {
        let stride = texts.len().div_ceil(SAMPLE).max(1);
        let mut found: Vec<_> = texts.step_by(stride).map(language_of).collect();
        found.sort_unstable();
        for same in found.chunk_by(|a, b| a == b) {
            if same.len() as f32 >= LEAST_SHARE * found.len() as f32 {
                self.0.extend(same[0].map(str::to_owned));
            }
        }
    }

    /// Whether a passage has words of substance, and is not clearly in another language.
    pub(crate) fn understand(&self, passage: &Passage) -> bool {
        let words = &passage.words;
        let broken = words
            .iter()
            .filter(|word| word.pieces.len() > 1 || !word.stem.is_ascii());
        words.iter().any(|word| word.is_content)
            && ((broken.count() as f32) < BROKEN_WORDS * words.len() as f32
                || language_of(&passage.text).is_none_or(|code| self.0.contains(code)))
    }
}

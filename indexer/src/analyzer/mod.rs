//! Turns text into index terms as Anserini's `DefaultEnglishAnalyzer` does.

mod words;

use std::str::FromStr;

use anyhow::Result;
use kpindex_models::porter;
use rust_stemmers::Algorithm;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
pub(crate) use words::for_each_word;

use crate::settings::parse_name;

/// Lucene's Porter stemmer, or the Snowball stemmer of a language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Stemmer {
    #[default]
    Porter,
    Arabic,
    Danish,
    Dutch,
    English,
    Finnish,
    French,
    German,
    Greek,
    Hungarian,
    Italian,
    Norwegian,
    Portuguese,
    Romanian,
    Russian,
    Spanish,
    Swedish,
    Tamil,
    Turkish,
}

impl Stemmer {
    fn snowball(self) -> Option<Algorithm> {
        Some(match self {
            Self::Porter => return None,
            Self::Arabic => Algorithm::Arabic,
            Self::Danish => Algorithm::Danish,
            Self::Dutch => Algorithm::Dutch,
            Self::English => Algorithm::English,
            Self::Finnish => Algorithm::Finnish,
            Self::French => Algorithm::French,
            Self::German => Algorithm::German,
            Self::Greek => Algorithm::Greek,
            Self::Hungarian => Algorithm::Hungarian,
            Self::Italian => Algorithm::Italian,
            Self::Norwegian => Algorithm::Norwegian,
            Self::Portuguese => Algorithm::Portuguese,
            Self::Romanian => Algorithm::Romanian,
            Self::Russian => Algorithm::Russian,
            Self::Spanish => Algorithm::Spanish,
            Self::Swedish => Algorithm::Swedish,
            Self::Tamil => Algorithm::Tamil,
            Self::Turkish => Algorithm::Turkish,
        })
    }
}

impl FromStr for Stemmer {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_name(name)
    }
}

/// Splits text into words, drops possessives, lower-cases, drops stop words and stems.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Analyzer {
    /// The stemmer. The stop words are English, so other languages keep every word.
    pub stemmer: Stemmer,
    /// Whether a letter followed by a combining accent equals the accented letter, as it does
    /// to a reader but not to Lucene.
    pub composes_accents: bool,
}

impl Analyzer {
    /// The terms of `text`, in order.
    pub fn terms(&self, text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        for_each_word(text, |word| terms.extend(self.term(&text[word])));
        terms
    }

    /// The stems of all the words of `text`, stop words included.
    pub fn stems(&self, text: &str) -> Vec<String> {
        let mut stems = Vec::new();
        for_each_word(text, |word| {
            stems.push(self.stem(self.normalise(&text[word])))
        });
        stems
    }

    /// The term for one word, unless that is a stop word.
    pub(crate) fn term(&self, word: &str) -> Option<String> {
        let word = self.normalise(word);
        let is_english = matches!(self.stemmer, Stemmer::Porter | Stemmer::English);
        (!(is_english && is_stop_word(&word))).then(|| self.stem(word))
    }

    fn normalise(&self, word: &str) -> String {
        let without_possessive = word
            .strip_suffix(['s', 'S'])
            .and_then(|word| word.strip_suffix(['\'', '\u{2019}', '\u{ff07}']));
        let word = without_possessive.unwrap_or(word);
        // One character for one, without context, as Java does: `İ` gives `i`, a final `Σ` `σ`.
        let lower_case = |character: char| character.to_lowercase().next();
        if word.is_ascii() {
            word.to_ascii_lowercase()
        } else if self.composes_accents {
            word.nfc().filter_map(lower_case).collect()
        } else {
            word.chars().filter_map(lower_case).collect()
        }
    }

    fn stem(&self, mut word: String) -> String {
        match self.stemmer.snowball() {
            Some(language) => rust_stemmers::Stemmer::create(language)
                .stem(&word)
                .into_owned(),
            None => {
                porter::stem_in_place(&mut word);
                word
            }
        }
    }
}

/// The term for two adjacent terms. No other has a space.
pub(crate) fn pair(terms: &[String]) -> String {
    terms.join(" ")
}

pub(crate) fn is_pair(term: &str) -> bool {
    term.contains(' ')
}

#[rustfmt::skip]
fn is_stop_word(word: &str) -> bool {
    matches!(
        word,
        "a" | "an" | "and" | "are" | "as" | "at" | "be" | "but" | "by" | "for" | "if" | "in"
            | "into" | "is" | "it" | "no" | "not" | "of" | "on" | "or" | "such" | "that" | "the"
            | "their" | "then" | "there" | "these" | "they" | "this" | "to" | "was" | "will"
            | "with"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_lucenes_terms() {
        for (text, expected) in [
            ("The user's Queries, and its being", "user queri it be"),
            (
                "U.S.A. don't don’t a:b cs.mit.edu i.e.",
                "u.s.a don't don’t a:b cs.mit.edu i.",
            ),
            (
                "3.14 1,000 1;2 v2.0 802.11b 10:30 x.1 1990's",
                "3.14 1,000 1;2 v2.0 802.11b 10 30 x 1 1990 s",
            ),
            ("C++ C# e-mail x@y __ snake_id", "c c e mail x y snake_id"),
            ("H₂O x² ½ ① ©2020 ★ ™ c¸d", "h o x © 2020 ★ ™ c d"),
            ("İZMİR ΟΔΟΣ JOHN’S co\u{ad}op", "izmir οδοσ john co\u{ad}op"),
            (
                "漢字ひら カタカナ 한국어 ภาษาไทย",
                "漢 字 ひ ら カタカナ 한국어 ภาษาไทย",
            ),
        ] {
            assert_eq!(Analyzer::default().terms(text).join(" "), expected);
        }
    }

    #[test]
    fn cuts_long_words_into_pieces() {
        let terms = Analyzer::default().terms(&"x".repeat(600));
        assert_eq!(
            terms.iter().map(String::len).collect::<Vec<_>>(),
            [255, 255, 90]
        );
    }
}

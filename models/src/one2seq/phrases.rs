//! From what a search found to a document's keyphrases.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Search;
use super::search::Found;
use crate::decode::Keyphrases;
use crate::phrase::ScoredPhrase;
use crate::porter;
use crate::tokenizer::{Passage, Tokenizer, Word};
use crate::words::{self, StemmedText};

/// A wider beam's phrases must score this much. Greedy search has only those that it chose.
const MIN_SCORE: f32 = 0.01;
const MAX_WORDS: usize = 8;

/// A phrase's score is the best probability that any hypothesis gave it.
pub(super) fn keyphrases(
    found: &[Found],
    tokenizer: &Tokenizer,
    (passage, document): (&Passage, &StemmedText),
    search: Search,
) -> Result<Keyphrases> {
    let mut scores: BTreeMap<&[u32], f32> = BTreeMap::new();
    for phrase in found
        .iter()
        .filter(|phrase| phrase.probability >= MIN_SCORE || search.beam == 1)
    {
        let best = scores.entry(&phrase.pieces).or_default();
        *best = best.max(phrase.probability.min(1.0));
    }
    let mut phrases = Vec::new();
    for (pieces, score) in scores {
        phrases.extend(
            spelt(pieces, tokenizer, passage)?.map(|phrase| ScoredPhrase { phrase, score }),
        );
    }
    Ok(Keyphrases::select(phrases, document, search.max_phrases))
}

/// Whether a word is one of the passage's, copied only in part or with a stray ending.
fn is_miscopied(word: &str, tokenizer: &Tokenizer, passage: &Passage) -> Result<bool> {
    const STRAY_BYTES: usize = 2;
    let stem = porter::stem(word);
    let is_near = |other: &Word| {
        let other = passage.text[other.bytes.clone()].to_lowercase();
        other.starts_with(word)
            || word
                .strip_prefix(&other)
                .is_some_and(|rest| rest.len() <= STRAY_BYTES)
    };
    Ok(passage.words.iter().all(|other| other.stem != stem)
        && tokenizer.pieces(&format!(" {word}"))?.len() > 1
        && passage.words.iter().any(is_near))
}

/// The phrase as the document has it, or else as the tokenizer does; nothing if it is ill-formed.
fn spelt(pieces: &[u32], tokenizer: &Tokenizer, passage: &Passage) -> Result<Option<String>> {
    let text = tokenizer.text(pieces)?;
    let words: Vec<String> = words::lower_case(&text).collect();
    let is_content =
        |word: Option<&String>| word.is_some_and(|word| !words::is_function_word(word));
    let is_whole = text.trim_start().starts_with(char::is_alphanumeric)
        && text.contains(char::is_alphabetic)
        && !text.contains(char::REPLACEMENT_CHARACTER)
        && is_content(words.first())
        && is_content(words.last());
    let stutters = words.windows(2).any(|pair| pair[0] == pair[1]);
    if !is_whole || stutters || words.len() > MAX_WORDS {
        return Ok(None);
    }
    for word in &words {
        if is_miscopied(word, tokenizer, passage)? {
            return Ok(None);
        }
    }
    let own = || {
        text.trim()
            .trim_end_matches(['.', ',', '-', '(', ' '])
            .replace(" - ", "-")
    };
    Ok(Some(
        passage
            .spelling(&words::stems(&text))
            .map_or_else(own, str::to_owned),
    ))
}

//! What the three tasks should say of a document with keyphrases.

use anyhow::Result;
use kpindex_models::network::Tag;
use kpindex_models::network::batch::Placed;
use kpindex_models::porter;
use kpindex_models::predictor::Settings;
use kpindex_models::prompt::{Prompt, Template};
use kpindex_models::skim::{Excerpt, Rarity};
use kpindex_models::tokenizer::{Passage, Tokenizer, Word};
use kpindex_models::words::{self, StemmedText};
use rand::Rng;
use rand::seq::SliceRandom;
use rustc_hash::FxHashMap;

use crate::LabelledDocument;

/// A document with its labels.
pub(crate) struct Example {
    /// What the network reads of it.
    pub tokens: Vec<Placed>,
    /// All of its passage.
    pub pieces: Vec<u32>,
    pub tags: Vec<WordTags>,
    /// The document's words that are part of an absent keyphrase, each stem once.
    keywords: Vec<Word>,
    absent: Vec<AbsentPhrase>,
}

/// Both taggers' classes for the word that begins at `token`.
pub(crate) struct WordTags {
    pub token: usize,
    pub present: Tag,
    pub keyword: Tag,
}

/// Each word's stem and pieces.
struct AbsentPhrase(Vec<(String, Vec<u32>)>);

/// One of the ways to prompt for an example.
pub(crate) struct Sample {
    pub prompt: Prompt,
    /// For each mask, its piece or `[NULL]`.
    pub fill: Vec<Option<u32>>,
}

impl Example {
    pub fn new(
        document: &LabelledDocument,
        tokenizer: &Tokenizer,
        settings: &Settings,
        rarity: &Rarity,
    ) -> Result<Self> {
        let passage = tokenizer.passage(&document.title, &document.text, settings.window)?;
        let excerpt = Excerpt::new(&passage, settings.skim, rarity);
        let stemmed = StemmedText::new(&document.title, &document.text);
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for phrase in &document.keyphrases {
            let stems = words::stems(phrase);
            if stemmed.contains(&stems) {
                present.push(stems);
            } else if !stems.is_empty() {
                let words = words::lower_case(phrase)
                    .map(|word| Ok((porter::stem(&word), tokenizer.pieces(&word)?)));
                absent.push(AbsentPhrase(words.collect::<Result<_>>()?));
            }
        }

        let is_keyword = |word: &Word| {
            word.is_content && absent.iter().any(|phrase| phrase.position(word).is_some())
        };
        let mut keywords: Vec<Word> = Vec::new();
        let mut tags: Vec<WordTags> = Vec::new();
        let mut present = present_tags(&passage, &present);
        lend_tags(
            &passage.words[excerpt.lead_words..],
            &mut present[excerpt.lead_words..],
        );
        for (word, present) in passage.words.iter().zip(present) {
            let Some(token) = excerpt.token_of(word) else {
                continue;
            };
            let follows_keyword = word.continues
                && tags
                    .last()
                    .is_some_and(|before| before.keyword != Tag::Outside);
            let keyword = match (is_keyword(word), follows_keyword) {
                (false, _) => Tag::Outside,
                (true, false) => Tag::Begin,
                (true, true) => Tag::Inside,
            };
            if keyword != Tag::Outside && keywords.iter().all(|known| known.stem != word.stem) {
                keywords.push(word.clone());
            }
            tags.push(WordTags {
                token,
                present,
                keyword,
            });
        }
        Ok(Self {
            tokens: excerpt.tokens,
            pieces: passage.pieces,
            tags,
            keywords,
            absent,
        })
    }

    /// The pieces of every absent keyphrase.
    pub fn absent_pieces(&self) -> impl Iterator<Item = u32> + '_ {
        self.absent
            .iter()
            .flat_map(|phrase| phrase.pieces(0..phrase.0.len()))
    }

    /// Shuffles the keywords, and draws a phrase for each. The NK-Prompt takes the phrases that
    /// have none of the prompted keywords, as many as fit.
    pub fn sample(&self, template: &Template, rng: &mut impl Rng) -> Sample {
        let mut keywords: Vec<&Word> = self.keywords.iter().collect();
        keywords.shuffle(rng);
        let mut phrases: Vec<&AbsentPhrase> = self.absent.iter().collect();
        phrases.shuffle(rng);
        let prompt = template.prompt(
            keywords
                .iter()
                .map(|word| &self.pieces[word.pieces.clone()]),
        );
        keywords.truncate(prompt.keywords);

        let mut fill = Vec::new();
        for keyword in &keywords {
            let sides = phrases.iter().filter_map(|phrase| {
                let at = phrase.position(keyword)?;
                Some((phrase.pieces(0..at), phrase.pieces(at + 1..phrase.0.len())))
            });
            let overflows = |(left, right): &(Vec<u32>, Vec<u32>)| {
                left.len().max(right.len()) > template.settings.side_masks
            };
            let (left, right) = sides
                .min_by_key(overflows)
                .expect("a keyword is part of a phrase");
            fill.extend(template.keyword_fill(&left, &right));
        }
        for phrase in phrases
            .iter()
            .filter(|phrase| keywords.iter().all(|word| phrase.position(word).is_none()))
        {
            let is_first = fill.len() + template.settings.other_masks == prompt.masks.len();
            let separator = if is_first {
                &[][..]
            } else {
                &template.separator
            };
            let pieces = [separator, &phrase.pieces(0..phrase.0.len())].concat();
            if fill.len() + pieces.len() <= prompt.masks.len() {
                fill.extend(pieces.into_iter().map(Some));
            }
        }
        fill.resize(prompt.masks.len(), None);
        Sample { prompt, fill }
    }
}

impl AbsentPhrase {
    fn position(&self, word: &Word) -> Option<usize> {
        self.0.iter().position(|(stem, _)| *stem == word.stem)
    }

    fn pieces(&self, words: std::ops::Range<usize>) -> Vec<u32> {
        self.0[words]
            .iter()
            .flat_map(|(_, pieces)| pieces)
            .copied()
            .collect()
    }
}

/// Past the lead a word is read once for all its occurrences, so it takes the tag of a later one
/// that is in a phrase.
fn lend_tags(words: &[Word], tags: &mut [Tag]) {
    let mut later: FxHashMap<&str, Tag> = FxHashMap::default();
    for (word, tag) in words.iter().zip(tags).rev() {
        match *tag {
            Tag::Outside if word.is_content => *tag = *later.get(&*word.stem).unwrap_or(tag),
            _ => drop(later.insert(&word.stem, *tag)),
        }
    }
}

/// Tags every occurrence of the phrases. Of two that overlap, the earlier and then the longer wins.
fn present_tags(passage: &Passage, phrase_stems: &[String]) -> Vec<Tag> {
    let phrases: Vec<Vec<&str>> = phrase_stems
        .iter()
        .map(|stems| stems.split(' ').collect())
        .collect();
    let mut tags = Vec::with_capacity(passage.words.len());
    while tags.len() < passage.words.len() {
        let rest = &passage.words[tags.len()..];
        let occurs = |stems: &&Vec<&str>| {
            rest.iter()
                .take(stems.len())
                .map(|word| word.stem.as_str())
                .eq(stems.iter().copied())
        };
        match phrases.iter().filter(occurs).map(Vec::len).max() {
            Some(length) => {
                tags.extend((0..length).map(|at| if at == 0 { Tag::Begin } else { Tag::Inside }))
            }
            None => tags.push(Tag::Outside),
        }
    }
    tags
}

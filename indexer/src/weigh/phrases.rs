//! The bank of a pool's own keyphrases. Neighbours propose them to each other, and their word
//! pairs are matched as phrases.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use kpindex_models::words::{StemmedText, stems};
use rustc_hash::{FxHashMap, FxHashSet};

use super::MIN_DOCUMENTS;
use crate::analyzer::pair;
use crate::build::Vocabulary;
use crate::{Analyzer, Document, ScoredPhrase};

/// How far a vote of 1 takes a score towards 1, for a generated phrase and for a user's own.
const TRUST: [f32; 2] = [0.25, 0.8];
/// The weight below which labelled neighbours do not speak for all.
const QUORUM: f32 = 0.3;
const MIN_SCORE: f32 = 0.03;
const MAX_PROPOSALS: usize = 5;

struct Phrase {
    /// As its first document spells it.
    text: Box<str>,
    stems: Arc<str>,
    /// The documents that hold it as a keyphrase, in their text or their labels.
    holders: usize,
}

#[derive(Default)]
pub struct PhraseBank {
    phrases: Vec<Phrase>,
    numbers: FxHashMap<Arc<str>, u32>,
    /// Each document's phrases with their scores, and whether those are its labels.
    documents: Vec<(Vec<(u32, f32)>, bool)>,
    /// The term of each pair of adjacent terms of a phrase, by the pair's own terms.
    pairs: FxHashMap<String, FxHashMap<String, Arc<str>>>,
}

impl PhraseBank {
    /// A document's `labels`, if it has any, take the place of its generated phrases.
    pub fn add(&mut self, document: &Document, labels: &[&str], analyzer: &Analyzer) {
        let generated = document.present.iter();
        let generated = generated.map(|phrase| (&*phrase.phrase, phrase.score.clamp(0.0, 1.0)));
        let own: Vec<(&str, f32)> = match labels {
            [] => generated.collect(),
            _ => labels.iter().map(|&label| (label, 1.0)).collect(),
        };
        let mut phrases: Vec<(u32, f32)> = (own.into_iter())
            .map(|(text, score)| (self.number(text, analyzer), score))
            .collect();
        phrases.sort_by_key(|&(number, _)| number);
        phrases.dedup_by_key(|&mut (number, _)| number);
        for &(number, _) in &phrases {
            self.phrases[number as usize].holders += 1;
        }
        self.documents.push((phrases, !labels.is_empty()));
    }

    fn number(&mut self, text: &str, analyzer: &Analyzer) -> u32 {
        *(self.numbers.entry(stems(text).into())).or_insert_with_key(|stems| {
            for terms in analyzer.terms(text).windows(2) {
                let seconds = self.pairs.entry(terms[0].clone()).or_default();
                (seconds.entry(terms[1].clone())).or_insert_with(|| pair(terms).into());
            }
            self.phrases.push(Phrase {
                text: text.into(),
                stems: stems.clone(),
                holders: 0,
            });
            self.phrases.len() as u32 - 1
        })
    }

    /// The bank's word pairs that are in a document's title or text.
    pub fn pairs_in(&self, document: &Document, vocabulary: &mut Vocabulary) -> Vec<Arc<str>> {
        let (mut found, mut numbers) = (FxHashSet::default(), Vec::new());
        for text in [&document.title, &document.text] {
            vocabulary.analyse(text, &mut numbers);
            let known = numbers.windows(2).filter_map(|numbers| {
                let seconds = self.pairs.get(vocabulary.term(numbers[0]))?;
                seconds.get(vocabulary.term(numbers[1]))
            });
            found.extend(known);
        }
        found.into_iter().cloned().collect()
    }

    /// The phrases that a document lacks and its weighted `neighbours` have, best first. One that
    /// the model generated too keeps its spelling, and its score rises.
    pub fn proposals(&self, document: &Document, neighbours: &[(usize, f32)]) -> Vec<ScoredPhrase> {
        let labelled = neighbours
            .iter()
            .filter(|(other, _)| self.documents[*other].1);
        let labelled = labelled.map(|(_, weight)| weight).sum::<f32>().max(QUORUM);
        let mut votes: BTreeMap<u32, f32> = BTreeMap::new();
        for &(neighbour, weight) in neighbours {
            let (phrases, is_labelled) = &self.documents[neighbour];
            let trust = match is_labelled {
                true => TRUST[1] / labelled,
                false => TRUST[0],
            };
            for &(number, score) in phrases {
                *votes.entry(number).or_default() += trust * weight * score;
            }
        }
        let text = LazyCell::new(|| StemmedText::new(&document.title, &document.text));
        let generated: FxHashMap<String, &ScoredPhrase> = (document.absent.iter())
            .map(|phrase| (stems(&phrase.phrase), phrase))
            .collect();
        let proposals = votes.into_iter().filter_map(|(number, vote)| {
            let phrase = &self.phrases[number as usize];
            let (spelling, score) = (generated.get(&*phrase.stems))
                .map_or((&*phrase.text, 0.0), |own| (&own.phrase, own.score));
            let score = score + vote.min(1.0) * (1.0 - score);
            let is_wanted = phrase.holders >= MIN_DOCUMENTS && score >= MIN_SCORE;
            (is_wanted && !phrase.stems.is_empty() && !text.contains(&phrase.stems)).then(|| {
                ScoredPhrase {
                    phrase: spelling.to_owned(),
                    score: (score * 1e3).round() / 1e3,
                }
            })
        });
        let mut proposals: Vec<ScoredPhrase> = proposals.collect();
        proposals.sort_by(|a, b| b.score.total_cmp(&a.score));
        proposals.truncate(MAX_PROPOSALS);
        proposals
    }
}

/// A document's generated absent phrases together with what its corpus proposed, best first.
pub fn merged(mut generated: Vec<ScoredPhrase>, proposed: Vec<ScoredPhrase>) -> Vec<ScoredPhrase> {
    if !proposed.is_empty() {
        generated.retain(|own| proposed.iter().all(|other| other.phrase != own.phrase));
        generated.extend(proposed);
        generated.sort_by(|a, b| b.score.total_cmp(&a.score));
    }
    generated
}

//! From the network's outputs to keyphrases.

mod absent;
mod company;
mod free;
mod present;

use std::str::FromStr;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::model::Model;
use crate::neighbours::Poll;
use crate::network::Tag;
use crate::passes::TagProbabilities;
use crate::phrase::ScoredPhrase;
use crate::ranker::Ranker;
use crate::tokenizer::{Passage, Word};
use crate::words::{self, StemmedText};

/// The most phrases of each kind.
const MAX_PHRASES: usize = 10;
/// The least probability under [`Decoding::Ranked`].
const MIN_PROBABILITY: f32 = 0.01;
/// Beyond the first few, a present phrase and an absent one must be this likely.
const FIRST_PHRASES: usize = 5;
const MIN_LATER_PROBABILITY: [f32; 2] = [0.25, 0.05];

/// The tags of a word that was not thought worth reading.
const UNREAD: TagProbabilities = [0.994, 0.003, 0.003];

/// How phrases are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// As in the paper: the tagger's spans, and the likeliest piece at each mask.
    Paper,
    /// The tagger's spans, and the phrases of the bank that fill the masks best.
    Bank,
    /// The candidates of the tagger, the masks and the nearest training documents, ranked together.
    #[default]
    Ranked,
}

impl FromStr for Decoding {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "paper" => Self::Paper,
            "bank" => Self::Bank,
            "ranked" => Self::Ranked,
            _ => bail!("expected paper, bank or ranked"),
        })
    }
}

/// What [`Decoding::Ranked`] fits on validation documents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    /// Ranks present candidates.
    pub present: Ranker,
    /// Ranks absent candidates.
    pub absent: Ranker,
    /// The closeness to the training data at which a document gets no absent phrase, and that
    /// from which it counts as being of their field. Between them, scores are scaled.
    pub familiar: [f32; 2],
}

/// A document's keyphrases, best first, no two with the same stems.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keyphrases {
    /// Those that the document holds.
    pub present: Vec<ScoredPhrase>,
    /// Those that it lacks.
    pub absent: Vec<ScoredPhrase>,
}

/// A phrase that may be a keyphrase.
#[expect(missing_docs)]
pub struct Candidate {
    pub phrase: String,
    pub stems: String,
    pub features: Vec<f32>,
}

/// Everything that the network says of a document.
pub struct Reading {
    pub(crate) passage: Passage,
    pub(crate) stemmed: StemmedText,
    /// How many words the network read before the first gap.
    pub(crate) lead_words: usize,
    /// For each word, unless none with its stem was read.
    pub(crate) present: Vec<Option<TagProbabilities>>,
    /// For each word, the probability that it is a keyword.
    pub(crate) keyword: Vec<f32>,
    /// The words that have a K-Prompt, in its order.
    pub(crate) prompted: Vec<usize>,
    /// The log probability of each class at each mask.
    pub(crate) masks: Vec<f32>,
    pub(crate) poll: Poll,
    /// The document's vector, of length 1.
    pub vector: Vec<f32>,
}

impl Reading {
    /// The mean cosine to the nearest training documents.
    pub fn closeness(&self) -> f32 {
        self.poll.closeness
    }

    /// How far the document is of the training data's field, from 0 to 1. The ranker has seen that
    /// field only, and would be as sure of itself in any other.
    pub(crate) fn familiarity(&self, model: &Model) -> f32 {
        let [none, full] = model.calibration.familiar;
        ((self.closeness() - none) / (full - none).max(f32::EPSILON)).clamp(0.0, 1.0)
    }

    /// The present and the absent candidates that [`Decoding::Ranked`] chooses from.
    pub fn candidates(&self, model: &Model) -> [Vec<Candidate>; 2] {
        let absent = match self.familiarity(model) > 0.0 {
            true => absent::candidates(self, model),
            false => Vec::new(),
        };
        [present::candidates(self, model), absent]
    }

    /// Chooses the keyphrases.
    pub fn decode(&self, model: &Model, decoding: Decoding) -> Result<Keyphrases> {
        let (present, absent) = match decoding {
            Decoding::Paper => (present::tagged(self), free::phrases(self, model)?),
            Decoding::Bank => (present::tagged(self), absent::best_fills(self, model)),
            Decoding::Ranked => {
                let (rankers, familiarity) = (&model.calibration, self.familiarity(model));
                let [present, absent] = self.candidates(model);
                let [later_present, later_absent] = MIN_LATER_PROBABILITY;
                (
                    rank(present, &rankers.present, 1.0, later_present),
                    rank(absent, &rankers.absent, familiarity, later_absent),
                )
            }
        };
        Ok(Keyphrases {
            present: self.finish(present, true),
            absent: self.finish(absent, false),
        })
    }

    fn finish(&self, mut phrases: Vec<ScoredPhrase>, present: bool) -> Vec<ScoredPhrase> {
        phrases.sort_by(|a, b| {
            b.score
                .total_cmp(&a.score)
                .then_with(|| a.phrase.cmp(&b.phrase))
        });
        let mut seen = FxHashSet::default();
        let kept = phrases.into_iter().filter(|scored| {
            let stems = words::stems(&scored.phrase);
            !stems.is_empty() && self.stemmed.contains(&stems) == present && seen.insert(stems)
        });
        let rounded = |scored: ScoredPhrase| ScoredPhrase {
            score: (scored.score.min(1.0) * 1e4).round() / 1e4,
            ..scored
        };
        kept.take(MAX_PHRASES).map(rounded).collect()
    }

    /// Each prompted word with its keyword probability and its masks' log probabilities, and
    /// then the NK-Prompt's masks.
    fn prompts<'a>(&'a self, model: &Model) -> (Vec<(&'a Word, f32, Masks<'a>)>, Masks<'a>) {
        let classes = model.predictor.vocabulary.size();
        let size = model.predictor.settings.prompt.keyword_masks() * classes;
        let (keywords, other) = self.masks.split_at(self.prompted.len() * size);
        let keywords = self.prompted.iter().zip(keywords.chunks(size));
        let keywords = keywords.map(|(&word, masks)| {
            (
                &self.passage.words[word],
                self.keyword[word],
                masks.chunks(classes).collect(),
            )
        });
        (keywords.collect(), other.chunks(classes).collect())
    }

    /// The probability that a word is part of a present keyphrase.
    fn in_phrase(&self, word: usize) -> f32 {
        1.0 - self.tags(word)[Tag::Outside as usize]
    }

    /// The present-keyphrase tagger's verdict on a word.
    fn tags(&self, word: usize) -> TagProbabilities {
        self.present[word].unwrap_or(UNREAD)
    }
}

/// For each mask of a prompt, the log probability of each class.
type Masks<'a> = Vec<&'a [f32]>;

/// The likely enough candidates, best first.
fn rank(
    candidates: Vec<Candidate>,
    ranker: &Ranker,
    factor: f32,
    min_later: f32,
) -> Vec<ScoredPhrase> {
    let scored = candidates.into_iter().map(|candidate| ScoredPhrase {
        score: factor * ranker.probability(&candidate.features),
        phrase: candidate.phrase,
    });
    let mut likely: Vec<_> = scored
        .filter(|scored| scored.score >= MIN_PROBABILITY)
        .collect();
    likely.sort_by(|a, b| b.score.total_cmp(&a.score));
    let later = likely.partition_point(|scored| scored.score >= min_later);
    likely.truncate(later.max(FIRST_PHRASES));
    likely
}

/// The `count` items of the highest scores, best first; ties go to the lower item.
pub fn best(scored: impl Iterator<Item = (usize, f32)>, count: usize) -> Vec<usize> {
    let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let mut scored: Vec<_> = scored.collect();
    if scored.len() > count {
        scored.select_nth_unstable_by(count, order);
        scored.truncate(count);
    }
    scored.sort_by(order);
    scored.into_iter().map(|(item, _)| item).collect()
}

/// A logarithm for features, which levels off near 0 instead of diverging.
fn soft_log(probability: f32) -> f32 {
    (probability + 1e-4).ln()
}

fn flag(condition: bool) -> f32 {
    condition.into()
}

/// The features that both kinds of candidate have: what the bank and the neighbours know of it.
fn shared_features(
    reading: &Reading,
    bank: &crate::bank::Bank,
    phrase: Option<usize>,
    words: usize,
) -> [f32; 14] {
    let counts = phrase.map(|phrase| &bank.stored.phrases[phrase]);
    let [present, absent, occurrences] = counts
        .map_or([0; 3], |p| [p.present, p.absent, p.occurrences])
        .map(|count| count as f32);
    let vote = reading.poll.vote(phrase);
    [
        flag(phrase.is_some()),
        present.ln_1p(),
        absent.ln_1p(),
        occurrences.ln_1p(),
        counts.map_or(0.1, crate::bank::Phrase::keyness),
        soft_log(vote.shares[0]),
        soft_log(vote.shares[1]),
        vote.voters.ln_1p(),
        vote.best_cosine,
        reading.closeness(),
        (reading.passage.words.len() as f32).ln_1p(),
        flag(words == 1),
        flag(words == 2),
        flag(words > 3),
    ]
}

//! Absent keyphrases, constrained to the bank. Filling each mask on its own often spells no
//! phrase at all; scoring whole phrases against the same masks cannot go wrong in that way.

use rustc_hash::FxHashMap;

use super::company::Company;
use super::{Candidate, MAX_PHRASES, Masks, Reading, best, shared_features, soft_log};
use crate::bank::Fill;
use crate::model::Model;
use crate::phrase::ScoredPhrase;
use crate::prompt::MaskVocabulary;

/// How many candidates the K-Prompts, the NK-Prompt and the neighbours each propose.
const PROPOSALS: (usize, usize, usize) = (30, 10, 40);

/// How well a phrase fills the masks.
#[derive(Clone, Copy, Default)]
struct Fit {
    /// Over its keywords, the sum of the keyword's probability times the phrase's share among
    /// that keyword's phrases.
    share: f32,
    /// The same with the plain probability of the fill in place of the share.
    probability: f32,
}

/// The fit of each phrase to the K-Prompts, and its probability as the NK-Prompt's first.
struct Fits {
    keyword: FxHashMap<usize, Fit>,
    /// In the order of the bank's phrases.
    other: Vec<(usize, f32)>,
}

impl Fits {
    fn new(reading: &Reading, model: &Model) -> Self {
        let (keyword_prompts, other_masks) = reading.prompts(model);
        let mut keyword: FxHashMap<usize, Fit> = FxHashMap::default();
        for (word, keyword_probability, masks) in keyword_prompts {
            let fills = model.bank.keyword_fills(&word.stem);
            let probabilities: Vec<f32> = fills
                .iter()
                .map(|fill| log_probability(fill, &masks).exp())
                .collect();
            let total = probabilities.iter().sum::<f32>().max(f32::MIN_POSITIVE);
            for (fill, probability) in fills.iter().zip(probabilities) {
                let fit = keyword.entry(fill.phrase).or_default();
                fit.share += keyword_probability * probability / total;
                fit.probability += keyword_probability * probability;
            }
        }
        let separator = model
            .predictor
            .vocabulary
            .class(model.predictor.template.separator.first().copied());
        let ends: Vec<f32> = other_masks
            .iter()
            .map(|mask| (mask[MaskVocabulary::NULL].exp() + mask[separator].exp()).ln())
            .collect();
        let other = model.bank.other_fills.iter().map(|fill| {
            (
                fill.phrase,
                log_probability(fill, &other_masks) + ends.get(fill.classes.len()).unwrap_or(&0.0),
            )
        });
        Self {
            keyword,
            other: other.collect(),
        }
    }

    fn keyword(&self, phrase: usize) -> Fit {
        self.keyword.get(&phrase).copied().unwrap_or_default()
    }

    fn other(&self, phrase: usize) -> f32 {
        self.other
            .binary_search_by_key(&phrase, |(phrase, _)| *phrase)
            .map_or(0.0, |at| self.other[at].1.exp())
    }

    /// The phrases that fit best and that the document lacks, and those of `others` that it lacks.
    fn proposals(&self, reading: &Reading, model: &Model, others: Vec<usize>) -> Vec<usize> {
        let of_keywords = best(
            self.keyword
                .iter()
                .map(|(&phrase, fit)| (phrase, fit.share)),
            PROPOSALS.0,
        );
        let mut phrases = [
            of_keywords,
            best(self.other.iter().copied(), PROPOSALS.1),
            others,
        ]
        .concat();
        phrases.sort_unstable();
        phrases.dedup();
        phrases.retain(|&phrase| !reading.stemmed.contains(&model.bank.stems[phrase]));
        phrases
    }
}

fn log_probability(fill: &Fill, masks: &Masks) -> f32 {
    fill.classes
        .iter()
        .zip(masks)
        .map(|(&class, mask)| mask[class])
        .sum()
}

/// The bank's phrases, by the masks alone.
pub(super) fn best_fills(reading: &Reading, model: &Model) -> Vec<ScoredPhrase> {
    let fits = Fits::new(reading, model);
    let score = |phrase| fits.keyword(phrase).share + fits.other(phrase);
    let scored = fits
        .proposals(reading, model, Vec::new())
        .into_iter()
        .map(|phrase| (phrase, score(phrase)));
    let phrases = best(scored, MAX_PHRASES).into_iter();
    phrases
        .map(|phrase| ScoredPhrase {
            phrase: model.bank.stored.phrases[phrase].text.clone(),
            score: score(phrase),
        })
        .collect()
}

/// The phrases that the masks or the neighbours propose.
pub(super) fn candidates(reading: &Reading, model: &Model) -> Vec<Candidate> {
    let (bank, fits) = (&model.bank, Fits::new(reading, model));
    // For each stem, its best keyword probability, and its best of being in a present keyphrase.
    let mut tagged: FxHashMap<&str, [f32; 2]> = FxHashMap::default();
    for (number, word) in reading.passage.words.iter().enumerate() {
        let [keyword, present] = tagged.entry(&word.stem).or_default();
        (*keyword, *present) = (
            keyword.max(reading.keyword[number]),
            present.max(reading.in_phrase(number)),
        );
    }
    let company = Company::new(reading, bank);
    let mut favourites = reading.poll.favourites(PROPOSALS.2);
    favourites.extend(company.favourites(PROPOSALS.2));
    let proposals = fits.proposals(reading, model, favourites);
    let candidates = proposals.into_iter().map(|phrase| {
        let stems: Vec<&str> = bank.stems[phrase].split(' ').collect();
        let over_words = |measure: &dyn Fn(&str) -> f32| {
            let values: Vec<f32> = stems.iter().map(|stem| measure(stem)).collect();
            let mean = values.iter().sum::<f32>() / values.len() as f32;
            [
                values.iter().copied().fold(f32::MAX, f32::min),
                mean,
                values.iter().copied().fold(0.0, f32::max),
            ]
        };
        let fit = fits.keyword(phrase);
        let mut features = vec![
            soft_log(fit.share),
            soft_log(10.0 * fit.probability),
            soft_log(100.0 * fits.other(phrase)),
        ];
        for tagger in 0..2 {
            features.extend(over_words(&|stem| {
                tagged
                    .get(stem)
                    .map_or(0.0, |probabilities| probabilities[tagger])
            }));
        }
        features.extend(over_words(&|stem| {
            (reading.stemmed.count(stem) as f32).ln_1p()
        }));
        features.extend(company.features(phrase));
        features.extend(shared_features(reading, bank, Some(phrase), stems.len()));
        Candidate {
            phrase: bank.stored.phrases[phrase].text.clone(),
            stems: bank.stems[phrase].clone(),
            features,
        }
    });
    candidates.collect()
}

//! From what the corpus says of a term and a document to a weight. The constants were fitted by
//! gradient descent on a ranking loss over development topics.

use kpindex_models::decode::best;

use super::terms::{Term, Terms};
use super::{Origin, Source, TermWeight, Weighing};

/// What a phrase of score 1 adds to a term that the document lacks, and to one that it has.
pub const PHRASE_WEIGHTS: [f32; 2] = [0.3, 0.08];
/// The same for one of the document's labels, which stands in for a mention in the text.
pub const LABEL_WEIGHTS: [f32; 2] = [0.4, 0.1];
/// The weight of a word pair of the phrase bank, where a document has it.
pub const PAIR_WEIGHT: f32 = 0.11;

const NEIGHBOUR_WEIGHT: f32 = 1.15;
const PREDICTOR_WEIGHT: f32 = 0.55;
/// The closeness that chance gives in a large corpus.
const CHANCE_CLOSENESS: f32 = 0.04;
/// What all documents have of a term says nothing about one of them.
const MEAN_SHARE_WEIGHT: f32 = 1.3;
/// What an added term's weight levels off at.
const MAX_ADDED_SHARE: f32 = 0.7;
const MAX_ADDED_TERMS: usize = 120;
/// Queries have common terms more often, so a term's claim to a place grows as this power of its
/// document frequency.
const COMMONNESS: f32 = 0.4;
/// A term that would add less to a score is not worth its place in the index.
const MIN_ADDED_SCORE: f32 = 0.1;

const KEYNESS_WEIGHT: f32 = 0.65;
const CLOSENESS_WEIGHT: f32 = 0.23;
/// Closeness and keyness say much of what repeating a term does, so repeats count for less.
const SATURATION: f32 = 0.5;
/// The usual cosine between two documents that share a rare term.
const RARE_COHESION: f32 = 0.15;

pub struct Formula<'a> {
    terms: &'a Terms,
    weighing: &'a Weighing,
    /// For each spreading term: what is taken off its weight, the least weight that is worth
    /// storing, and what a weight of 1 is worth.
    prices: Vec<[f32; 3]>,
}

impl<'a> Formula<'a> {
    pub fn new(terms: &'a Terms, weighing: &'a Weighing) -> Self {
        let price = |term: &Term| {
            [
                MEAN_SHARE_WEIGHT * term.mean_share,
                MIN_ADDED_SCORE / term.idf,
                term.idf * (term.holders as f32).powf(COMMONNESS),
            ]
        };
        Self {
            terms,
            weighing,
            prices: terms.all[..terms.spreading].iter().map(price).collect(),
        }
    }

    fn factor(&self, source: Source, weight: f32) -> f32 {
        weight * f32::from(self.weighing.uses(source))
    }

    /// The terms that a document gains. `closeness` is its cosine to each fitted term.
    pub fn added(
        &self,
        document: usize,
        closeness: &[f32],
        neighbours: &[(usize, f32)],
    ) -> impl Iterator<Item = (usize, TermWeight)> {
        let chance = CHANCE_CLOSENESS.max((self.terms.documents.len() as f32).sqrt().recip());
        let trust = self.factor(Source::Predictor, PREDICTOR_WEIGHT);
        let predicted = move |closeness: &f32| trust * (closeness - chance).max(0.0);
        let mut shares: Vec<f32> = closeness.iter().map(predicted).collect();
        shares.resize(self.prices.len(), 0.0);
        for &(neighbour, weight) in neighbours {
            let weight = self.factor(Source::Neighbours, NEIGHBOUR_WEIGHT * weight);
            for posting in self.terms.spreading(neighbour) {
                shares[posting.term()] += weight * posting.share;
            }
        }
        for posting in self.terms.spreading(document) {
            shares[posting.term()] = 0.0;
        }
        let claims = (shares.iter().zip(&self.prices).enumerate())
            .filter(|(_, (share, [common, least, _]))| *share - common >= *least)
            .map(|(term, (share, [common, _, worth]))| (term, (share - common) * worth));
        best(claims, MAX_ADDED_TERMS).into_iter().map(move |term| {
            let share = shares[term] - self.prices[term][0];
            let weight = TermWeight {
                share: MAX_ADDED_SHARE * (share / MAX_ADDED_SHARE).tanh(),
                origin: match closeness.get(term).map_or(0.0, predicted) > shares[term] / 2.0 {
                    true => Origin::Predictor,
                    false => Origin::Neighbours,
                },
            };
            (term, weight)
        })
    }

    /// Raises the terms of a document that are central to it, and lowers the incidental.
    pub fn own(
        &self,
        document: usize,
        closeness: &[f32],
    ) -> impl Iterator<Item = (usize, TermWeight)> {
        self.terms.documents[document].iter().map(move |posting| {
            let (term, share) = (&self.terms.all[posting.term()], posting.share);
            let closeness = closeness.get(posting.term()).copied().unwrap_or_else(|| {
                (RARE_COHESION + (1.0 - RARE_COHESION) / term.holders as f32).sqrt()
            });
            let emphasis = CLOSENESS_WEIGHT * closeness - SATURATION * share * share;
            let keyness = KEYNESS_WEIGHT * share * term.keyness.sqrt();
            let weight = TermWeight {
                share: self.factor(Source::Emphasis, emphasis)
                    + self.factor(Source::Phrases, keyness),
                origin: Origin::Document,
            };
            (posting.term(), weight)
        })
    }
}
